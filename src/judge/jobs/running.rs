//! `admitted-work-runs`: an admission starts the job, and each layer below has the children it should.

use super::{
    family::{self, Family},
    identity, indexes,
};
use crate::{
    api::{JOB_TRACKING_FINALIZER, Job, Object, Phase, Pod, Typed, Workload},
    judge::{
        context::CheckContext,
        finding::{ADMITTED_WORK_RUNS, several},
        progress::timers,
        quota::usage,
    },
    releases::Component,
};

/// Whether a Workload's job should be running.
pub fn may_run(workload: &Workload) -> bool {
    workload.is_admitted() && usage::is_charged(workload) && !workload.is_evicted() && !workload.meta.is_deleting()
}

/// Judges a managed job at rest.
pub fn check_admitted(cx: &CheckContext, family: &Family) {
    let Some(workload) = family.workloads.iter().find(|workload| may_run(workload)) else { return };
    if family::is_suspended(family.job) {
        return report_unstarted(cx, family.job, workload, "suspended");
    }
    let admitted = usage::still_admitted_pods(workload);
    let active = || family.pods().filter(|pod| pod.is_active());
    if let Some(pod) = active().find(|pod| family::is_gated(pod))
        && (active().filter(|pod| !family::is_gated(pod)).count() as i64) < admitted
    {
        report_unstarted(cx, &pod.clone().into(), workload, "gated");
    }
}

/// Judges at rest a Pod that Kueue queues by itself or in a group.
pub fn check_pod(cx: &CheckContext, object: &Object, pod: &Pod) {
    if pod.is_active()
        && family::is_gated(pod)
        && let Some(workload) = family::workloads(cx.store, object).find(|workload| may_run(workload))
    {
        report_unstarted(cx, object, workload, "gated");
    }
}

fn report_unstarted(cx: &CheckContext, job: &Object, workload: &Workload, state: &str) {
    let (key, since) = (job.key(), cx.since(workload, "Admitted"));
    let message = format!("{key} is still {state}, although {} has been admitted since {since}.", workload.key());
    cx.owed(Component::Kueue, ADMITTED_WORK_RUNS, &format!("admitted but {state}"), key, message);
}

/// Whether a Job is only waiting for its Pods to end before it finishes.
pub fn has_outcome(job: &Job) -> bool {
    job.status.conditions.is_true("FailureTarget") || job.status.conditions.is_true("SuccessCriteriaMet")
}

pub fn check_pod_count(cx: &CheckContext, family: &Family, job: &Job) {
    let active = family.pods().filter(|pod| pod.is_active()).count() as i64;
    let (fewest, most) = wanted_pods(family, job);
    if (fewest..=most).contains(&active) {
        return;
    }
    let tally = cx.past.tallies.of(&job.meta);
    if active < fewest {
        // The status that the controller cannot store may be an outcome, and then no Pods are wanted.
        if cx.past.refusals.denies(cx.cluster, job.key()) {
            return;
        }
        match tally.map(|tally| tally.backoff_ends()) {
            // The failures of a Job from before the run are not known.
            None if job.status.failed > 0 || job.spec.pod_failure_policy.is_some() => return,
            Some(Some(end)) if !timers::is_overdue(cx.cluster, end) => {
                return timers::expect(cx, Component::ControllerManager, job.key(), "Pod backoff", end);
            }
            _ => {}
        }
    }
    let (state, rule) = match job.spec.is_suspended() {
        true => ("suspended", "suspended with active Pods"),
        false => ("unsuspended", if active < fewest { "too few Pods" } else { "too many Pods" }),
    };
    let message = format!(
        "{} has {} and should have {}. It has been {state} since {}, and no failure of its own makes it wait.",
        job.key(),
        several(active, "active Pod"),
        active.clamp(fewest, most),
        cx.since(job, "Suspended"),
    );
    if active < fewest {
        identity::check_idle(cx, job, &message);
    }
    cx.owed_with_room(Component::ControllerManager, ADMITTED_WORK_RUNS, rule, job.key(), message);
}

/// Bounds on a Job's active Pods. They differ while its status has yet to take in some Pod that has ended.
fn wanted_pods(family: &Family, job: &Job) -> (i64, i64) {
    if job.spec.is_suspended() {
        return (0, 0);
    }
    let count = |test: &dyn Fn(&Pod) -> bool| family.pods().filter(|pod| test(pod)).count() as i64;
    let is_uncounted = |pod: &Pod| pod.is_terminal() && pod.meta.has_finalizer(JOB_TRACKING_FINALIZER);
    let is_per_index = job.spec.backoff_limit_per_index.is_some();
    let ending = count(&|pod| is_uncounted(pod) && (is_per_index || pod.status.phase == Phase::Succeeded))
        + job.status.uncounted_terminated_pods.as_ref().map_or(0, |pods| pods.succeeded.len() as i64);
    let done = i64::from(job.status.succeeded) + indexes::count(&job.status.failed_indexes.unwrap_or_default());
    let parallelism = i64::from(job.spec.parallelism.unwrap_or(1));
    let target = |done: i64| match job.spec.completions {
        Some(completions) => (i64::from(completions) - done).clamp(0, parallelism.max(0)),
        None if done > 0 => 0,
        None => parallelism,
    };
    let waits_for_the_end =
        job.spec.pod_failure_policy.is_some() || job.spec.pod_replacement_policy.is_some_and(|it| it == "Failed");
    let awaited = if waits_for_the_end { count(&family::is_terminating) } else { 0 };
    // A work queue keeps whatever is running at its first success.
    let most = if job.spec.completions.is_some() { target(job.status.succeeded.into()) } else { i64::MAX };
    ((target(done + ending) - awaited).max(0), if done + ending > 0 { most } else { most.min(parallelism) })
}

pub fn check_suspension(cx: &CheckContext, family: &Family, children: &[&Job]) {
    let is_suspended = family::is_suspended(family.job);
    // Kueue holds the children of a job that it has not admitted.
    let is_held_back = family.is_managed && !family.workloads.iter().any(|workload| workload.is_admitted());
    let differs = |child: &&&Job| !child.is_finished() && child.spec.is_suspended() != is_suspended;
    if let Some(child) = children.iter().find(differs).filter(|_| is_suspended || !is_held_back) {
        let (key, state) = (family.key(), if is_suspended { "suspended" } else { "unsuspended" });
        let since = cx.since(family.job, "Suspended");
        let message = format!("{key} has been {state} since {since}, but its {} is not.", child.key());
        cx.owed_with_room(family::operator(key.kind), ADMITTED_WORK_RUNS, &format!("child not {state}"), key, message);
    }
}

pub fn report_children(cx: &CheckContext, family: &Family, found: usize, wanted: i64, noun: &str) {
    let (key, since) = (family.key(), cx.since(family.job, "Suspended"));
    let message = format!("{key} has {} and has needed {wanted} since {since}.", several(found, noun));
    cx.owed_with_room(
        family::operator(key.kind),
        ADMITTED_WORK_RUNS,
        &format!("wrong number of {noun}s"),
        key,
        message,
    );
}
