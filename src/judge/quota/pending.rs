//! `fitting-work-is-admitted`: nothing waits that fits, and every managed job has a Workload to wait with.

use super::{
    eviction,
    fit::{self, Demand},
    ledger::{Queue, Queues},
    order,
    usage::{self, Amount, Slot},
};
use crate::{
    api::{Belief, Object, Pod, PriorityClass, Str, Typed, Workload, WorkloadPriorityClass},
    apiserver::{Index, Read},
    events::Evidence,
    judge::{
        context::CheckContext,
        finding::FITTING_WORK_IS_ADMITTED,
        jobs::family::{self, Family},
    },
    releases::Component,
};

/// How many of a queue's Workloads are tried in one survey, which bounds its cost under a backlog.
const DEPTH: usize = 128;

pub fn check(cx: &CheckContext, queues: &Queues) {
    let blocks = cx.kueue().and_then(|config| config.wait_for_pods_ready).is_some_and(|it| it.block_admission);
    let holders = || queues.all().flat_map(|queue| &queue.holders);
    if blocks && holders().any(|holder| !holder.status.conditions.is_true("PodsReady")) {
        return;
    }
    for queue in queues.all().filter(|queue| queue.is_open && !queue.eligible.is_empty()) {
        let relatives: Vec<_> = cx.tree().relatives(queue.name()).into_iter().filter_map(|it| queues.get(it)).collect();
        // A blocked head keeps capacity back for itself in every cycle, and so does a preemptor until its victims go.
        let keeps_back = |other: &&Queue| {
            other.name() != queue.name() && other.is_strict() && !other.waiting.is_empty()
                || other.holders.iter().any(|holder| holder.is_evicted() || !holder.is_active())
        };
        if !relatives.iter().any(keeps_back) {
            check_queue(cx, queue, &relatives);
        }
    }
}

fn check_queue(cx: &CheckContext, queue: &Queue, relatives: &[&Queue]) {
    let fits = |workload: &Workload| {
        let free = free_quota(cx, workload, queue, relatives).map(|demand| (demand, false));
        free.or_else(|| after_preemption(cx, workload, queue, relatives).map(|demand| (demand, true)))
    };
    let can_lead =
        |workload: &&&Workload| !queue.eligible.iter().take(DEPTH).any(|it| order::is_ahead(cx, it, workload));
    // Whichever of several tied Workloads is the head must fit, even one that is not surely eligible.
    let is_blocked = || {
        let mut heads = queue.waiting.iter().filter(|it| it.is_active() && fit::is_requeued(it)).filter(can_lead);
        queue.waiting.len() > DEPTH || heads.any(|head| fits(head).is_none())
    };
    if queue.is_strict() && is_blocked() {
        return;
    }
    let mut candidates = queue.eligible.iter().take(DEPTH).filter(|it| !queue.is_strict() || can_lead(it));
    if let Some((workload, (demand, preempts))) = candidates.find_map(|it| Some((*it, fits(it)?))) {
        report(cx, workload, queue.name(), &demand, preempts);
    }
}

fn free_quota(cx: &CheckContext, workload: &Workload, queue: &Queue, relatives: &[&Queue]) -> Option<Demand> {
    fit::placement(cx, workload, queue.object, &|slot, amount| {
        amount <= room(cx, queue, relatives, slot, &|name| cx.totals.usage(name, slot))
    })
}

/// Old releases leave a queue that is not active out of its cohort, so its quota cannot be counted on.
fn room(cx: &CheckContext, queue: &Queue, relatives: &[&Queue], slot: Slot, usage: &dyn Fn(Str) -> Amount) -> Amount {
    let has_closed = relatives.iter().any(|other| !other.is_open);
    let is_closed = |name| has_closed && relatives.iter().any(|other| other.name() == name && !other.is_open);
    let usage = |name| if is_closed(name) { usage(name).max(cx.tree().nominal(name, slot)) } else { usage(name) };
    cx.tree().headroom(queue.name(), slot, &usage).map_or(-1, |room| room.max(0))
}

/// Considers only the preemptions that every release makes: of one flavor, for a Workload that ends up within its
/// queue's nominal quota, from lower priorities in that queue or else from the borrowers of a flat cohort.
fn after_preemption(cx: &CheckContext, workload: &Workload, queue: &Queue, relatives: &[&Queue]) -> Option<Demand> {
    let (spec, tree) = (&queue.object.spec, cx.tree());
    if spec.resource_groups.iter().any(|group| group.flavors.len() > 1) {
        return None;
    }
    let is_lower = |holder: &&&Workload| holder.priority() < workload.priority();
    let fits_with = |usage: &dyn Fn(Str, Slot) -> Amount| {
        fit::placement(cx, workload, queue.object, &|slot, amount| {
            usage(queue.name(), slot) + amount <= tree.nominal(queue.name(), slot)
                && amount <= room(cx, queue, relatives, slot, &|name| usage(name, slot))
        })
    };
    let within = || {
        fits_with(&|name, slot| {
            let victims = queue.holders.iter().filter(is_lower).filter(|_| name == queue.name());
            cx.totals.usage(name, slot) - victims.map(|victim| usage::charge(victim, slot)).sum::<Amount>()
        })
    };
    let mut others = relatives.iter().filter(|other| other.name() != queue.name());
    let may_reclaim = tree.is_flat(queue.name())
        && !cx.kueue()?.fair_sharing()
        && match spec.preemption.reclaim_within_cohort.as_str() {
            "Any" => others.all(|other| other.is_open),
            "LowerPriority" => others.all(|other| other.is_open && other.holders.iter().all(|it| is_lower(&it))),
            _ => false,
        };
    let reclaim = || {
        fits_with(&|name, slot| match cx.totals.usage(name, slot) {
            own if name == queue.name() => own,
            other => other.min(tree.nominal(name, slot)),
        })
    };
    let may_preempt = spec.preemption.within_cluster_queue.starts_with("Lower");
    may_preempt.then(within).flatten().or_else(|| may_reclaim.then(reclaim).flatten())
}

fn report(cx: &CheckContext, workload: &Workload, queue: Str, demand: &Demand, preempts: bool) {
    let key = workload.key();
    let asked: Vec<_> = demand.iter().map(|(slot, amount)| slot.describe(*amount)).collect();
    let asked = if asked.is_empty() { "nothing".to_owned() } else { asked.join(" and ") };
    let how = if preempts { "would fit after preemptions that its policy permits" } else { "fits the free quota" };
    let memory = cx.insight.and_then(|insight| insight.memory(Component::Kueue));
    let parking = memory.into_iter().flatten().find_map(|belief| match belief {
        Belief::Pending { workload, is_parked, .. } if workload == key => Some(is_parked),
        _ => None,
    });
    let (rule, place) = match (workload.status.conditions.find("Requeued").filter(|it| !it.is_true()), parking) {
        (Some(requeued), _) => ("never requeued", format!("It is held by Requeued=False ({}).", requeued.reason)),
        (_, Some(true)) => ("parked", "Kueue has parked it as inadmissible.".to_owned()),
        (_, Some(false)) => ("passed over", "It is in Kueue's queue.".to_owned()),
        (_, None) if !cx.knows(Evidence::Memory) => ("pending", "Kueue does not take it up.".to_owned()),
        (_, None) => ("not queued", "It is in none of Kueue's queues.".to_owned()),
    };
    let message = format!(
        "{key} has been pending since {}, although it asks clusterqueue/{queue} for {asked} and {how}. {place}",
        cx.since(workload, "QuotaReserved"),
    );
    cx.owed(Component::Kueue, FITTING_WORK_IS_ADMITTED, &format!("{how}, but is {rule}"), key, message);
    if preempts {
        eviction::check_preemptor(cx, workload);
    }
}

/// Judges a managed job at rest.
pub fn check_job(cx: &CheckContext, family: &Family) {
    // Kueue makes a Workload only once the job has stopped.
    if family.unfinished_workloads().next().is_none() && !family::reports_active(family.job) {
        report_unqueued(cx, family.job, family.workloads.first().copied());
    }
}

/// Judges at rest a Pod that Kueue queues by itself or in a group.
pub fn check_pod(cx: &CheckContext, object: &Object, pod: &Pod) {
    if !pod.is_active() || family::workloads(cx.store, object).any(|workload| !workload.is_finished()) {
        return;
    }
    let is_complete = |group: crate::api::Key| {
        let total = pod.meta.annotations.value("kueue.x-k8s.io/pod-group-total-count");
        let members: Vec<&Pod> = cx.store.select(Index::PodGroup(group.namespace, group.name)).collect();
        let agrees = |member: &&Pod| {
            member.is_active()
                && member.meta.annotations.value("kueue.x-k8s.io/pod-group-total-count") == total
                && member.meta.labels.value(crate::api::QUEUE_NAME) == pod.meta.labels.value(crate::api::QUEUE_NAME)
        };
        // The first member speaks for the group.
        members.first().is_some_and(|first| first.same(pod))
            && total.parse() == Ok(members.len())
            && members.iter().all(agrees)
    };
    if family::is_gated(pod) && family::group_key(&pod.meta).is_none_or(is_complete) {
        report_unqueued(cx, object, family::workloads(cx.store, object).next());
    }
}

fn report_unqueued(cx: &CheckContext, job: &Object, finished: Option<&Workload>) {
    let verdict = finished.and_then(|workload| workload.status.conditions.find("Finished"));
    let is_given_up = verdict.is_some_and(|it| it.reason == "FailedToStart" || it.reason == "OutOfSync")
        || finished.is_some_and(|workload| cx.past.is_set_from_outside(workload, "Finished"));
    if is_given_up || family::is_prebuilt(job.meta()) || lacks_priority_class(cx, job) {
        return;
    }
    let (key, created) = (job.key(), cx.at(job.meta().creation_timestamp));
    let (rule, state) = match finished.zip(verdict) {
        Some((workload, verdict)) => {
            let at = cx.at(verdict.last_transition_time);
            ("its Workload is finished", format!("its {} was finished at {at} ({})", workload.key(), verdict.reason))
        }
        None => ("has no Workload", "it has no Workload".to_owned()),
    };
    let message = format!("{key}, created at {created}, is unfinished and can never be admitted: {state}.");
    cx.owed(Component::Kueue, FITTING_WORK_IS_ADMITTED, rule, key, message);
}

/// Kueue waits for a class that a job names, as it is documented to.
fn lacks_priority_class(cx: &CheckContext, job: &Object) -> bool {
    if let Some(name) = job.meta().labels.get("kueue.x-k8s.io/priority-class") {
        return cx.store.named::<WorkloadPriorityClass>(*name).is_none();
    }
    let of_templates = family::templates(job).into_iter().map(|template| template.spec.priority_class_name);
    let own = job.to().map_or_else(|| job.as_job()?.priority_class(), |pod: &Pod| Some(pod.spec.priority_class_name));
    of_templates.chain(own).any(|name| !name.is_empty() && cx.store.named::<PriorityClass>(name).is_none())
}
