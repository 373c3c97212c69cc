//! `runs-only-when-admitted`: Pods run under an admission, and quota is kept for as long as they do.

use super::usage;
use crate::{
    api::{Key, Object, Pod, REPLACEMENT_FOR, Typed, Workload},
    apiserver::{Index, Read},
    events::{Evidence, Exchange},
    judge::{
        context::CheckContext,
        evidence,
        finding::{RUNS_ONLY_WHEN_ADMITTED, several},
        jobs::family::{self, Family},
    },
    releases::Component,
};

/// Judges a write by Kueue to a job or a Pod.
pub fn check_start(cx: &CheckContext, exchange: &Exchange, old: &Object, new: &Object) {
    if !family::is_suspended(old) || family::is_suspended(new) {
        return;
    }
    // The Pods of an elastic Job are let in under the Job's Workload.
    let was_admitted = |job: &Object| {
        let recent = &cx.past.recent.unadmitted;
        family::workloads(cx.store, job).any(|workload| workload.is_admitted())
            || [Some(job.key()), family::group_key(job.meta())].iter().flatten().any(|key| recent.contains(key))
    };
    let is_orphan =
        cx.store.find(family::root(cx.store, new.key())).is_some_and(|top| top.meta().controller().is_some());
    // The Workload of a group, or a prebuilt one, can be older than what it starts.
    let is_own = || {
        family::group_key(new.meta()).is_none() && !family::is_prebuilt(new.meta()) && new.meta().controller().is_none()
    };
    let is_known = cx.knows(Evidence::Past) || cx.knows_life_of(new.meta()) && is_own();
    if is_known && !was_admitted(new) && !is_orphan && !family::owner(cx.store, new.meta()).is_some_and(was_admitted) {
        let message = format!("{}, which started it, but no Workload of it has been admitted.", cx.sent(exchange));
        cx.flag(RUNS_ONLY_WHEN_ADMITTED, "started without an admission", new.key(), message);
    }
}

/// Judges a write by Kueue to a Workload.
pub fn check_release(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    if !old.is_admitted() || new.is_reserved() || new.is_finished() || !cx.can_judge(&evidence::EARLY_RELEASE) {
        return;
    }
    let is_busy = |job: &&Object| {
        // The Pods of a serving kind are members too, and its own status only follows them.
        family::reports_active(job)
            && !job.kind().is_serving()
            && !job.has_ended()
            && !cx.past.recent.activated.contains(&job.key())
    };
    if let Some(job) = family::members(cx.store, new).find(is_busy) {
        let message = format!(
            "{}, which gave up the quota of {}, but that has reported active Pods without a break since it started.",
            cx.sent(exchange),
            job.key()
        );
        cx.flag(RUNS_ONLY_WHEN_ADMITTED, "quota given up under active Pods", new.key(), message);
    }
}

/// Judges a managed job at rest.
pub fn check_job(cx: &CheckContext, family: &Family) {
    if !family.is_operated(cx) || !family.pods().any(family::is_live) {
        return;
    }
    let live = |position| family.pods.iter().filter(|(at, pod)| *at == position && family::is_live(pod)).count();
    // An elastic slice takes over the running Pods as soon as it has quota, before its admission checks have passed.
    let covers_pods = |it: &Workload| it.is_admitted() || it.meta.annotations.contains(REPLACEMENT_FOR);
    let mut admitted = family.unfinished_workloads().filter(|it| covers_pods(it) && usage::holds_quota(it));
    let (Some(workload), None) = (admitted.next(), admitted.next()) else {
        return report_unadmitted(cx, family.key(), family.pods().filter(|pod| family::is_live(pod)));
    };
    for (position, set) in workload.spec.pod_sets.iter().enumerate() {
        let (live, admitted) = (live(position), usage::admitted_count(workload, set));
        report_excess(cx, family.key(), workload, live, admitted.into());
        let charged = usage::needed_count(workload, set);
        if live as i64 > charged.into() && live as i64 <= admitted.into() && charged < set.count {
            report_reclaimed(cx, family.key(), workload, live, charged);
        }
    }
}

fn report_reclaimed(cx: &CheckContext, job: Key, workload: &Workload, live: usize, charged: i32) {
    let (live, key) = (several(live, "live Pod"), workload.key());
    let message =
        format!("At {} {job} has {live}, but {key} keeps quota for {charged}, the rest being reclaimable.", cx.now());
    cx.owed(Component::Kueue, RUNS_ONLY_WHEN_ADMITTED, "live Pods whose quota was reclaimed", job, message);
}

/// Judges at rest a Pod that Kueue queues by itself or in a group.
pub fn check_pod(cx: &CheckContext, object: &Object, pod: &Pod) {
    if family::is_live(pod) && !family::workloads(cx.store, object).any(|it| it.is_admitted() && !it.is_finished()) {
        report_unadmitted(cx, pod.key(), [pod].into_iter());
    }
}

/// Judges at rest the Workload of a Pod group.
pub fn check_group(cx: &CheckContext, workload: &Workload) {
    let members = cx.store.select::<Pod>(Index::PodGroup(workload.meta.namespace, workload.meta.name));
    let live = members.filter(|pod| family::is_live(pod) && pod.meta.labels.contains(family::MANAGED)).count();
    report_excess(cx, workload.key(), workload, live, usage::admitted_pods(workload));
}

fn report_unadmitted<'a>(cx: &CheckContext, job: Key, pods: impl Iterator<Item = &'a Pod>) {
    let created: Vec<_> = pods.map(|pod| pod.meta.creation_timestamp).collect();
    let message = format!(
        "{job} has {}, the oldest created at {}, without exactly one admitted Workload that holds quota.",
        several(created.len(), "live Pod"),
        cx.at(created.iter().copied().min().unwrap_or_default()),
    );
    cx.owed(Component::Kueue, RUNS_ONLY_WHEN_ADMITTED, "live Pods without an admission", job, message);
}

fn report_excess(cx: &CheckContext, job: Key, workload: &Workload, live: usize, admitted: i64) {
    if live as i64 > admitted {
        let message = format!(
            "{job} has {} where {} was admitted, at {}, for {admitted}.",
            several(live, "live Pod"),
            workload.key(),
            cx.since(workload, "Admitted"),
        );
        cx.owed(Component::Kueue, RUNS_ONLY_WHEN_ADMITTED, "more live Pods than were admitted", job, message);
    }
}
