//! `pods-counted-once` and `status-is-truthful`: a status shows no more than has happened, and a final one no less.

use super::{family, identity, indexes, operators, tally::JobTally};
use crate::{
    api::{COMPLETION_INDEX, Job, Kind, Object, Phase, Pod, Typed, Workload},
    apiserver::{Index, Read},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{PODS_COUNTED_ONCE, STATUS_IS_TRUTHFUL, several},
        quota::usage,
    },
    releases::Component,
};

/// Judges a write by a controller.
pub fn check(cx: &CheckContext, exchange: &Exchange, old: &Object, new: &Object) {
    if let (Object::Workload(old), Object::Workload(new)) = (old, new) {
        return check_pods_ready(cx, exchange, old, new);
    }
    if let Some(job) = operators::of(new).filter(|_| exchange.is_by(family::operator(new.kind())))
        && let Some(tally) = cx.past.tallies.of(new.meta())
    {
        job.check_counts(cx, exchange, tally);
    }
}

/// Returns whether the bound holds.
pub fn check_bound(
    cx: &CheckContext,
    exchange: &Exchange,
    invariant: &'static str,
    shown: (&str, i64),
    real: (i64, &str),
) -> bool {
    let ((noun, count), (bound, fate)) = (shown, real);
    if count > bound {
        let (sent, count) = (cx.sent(exchange), several(count, noun));
        let message = format!("{sent}, which counts {count}, although only {bound} of its own ever {fate}.");
        exchange.after.iter().for_each(|job| identity::check_inherited(cx, job, &message));
        cx.flag(invariant, &format!("counts too many {noun}s"), exchange.key, message);
    }
    count <= bound
}

pub fn check_job_counts(cx: &CheckContext, exchange: &Exchange, job: &Job, tally: &JobTally) {
    let (status, uncounted) = (&job.status, job.status.uncounted_terminated_pods.as_ref());
    let succeeded = i64::from(status.succeeded) + uncounted.map_or(0, |pods| pods.succeeded.len() as i64);
    let failed = i64::from(status.failed) + uncounted.map_or(0, |pods| pods.failed.len() as i64);
    // A Job that fails, or is being deleted, counts its unfinished Pods as failed.
    let is_ending =
        job.meta.is_deleting() || ["FailureTarget", "Failed"].iter().any(|it| status.conditions.is_true(it));
    let failed_indexes = indexes::count(&status.failed_indexes.unwrap_or_default());
    let ready = status.ready.unwrap_or(0).into();
    let bounds = [
        (PODS_COUNTED_ONCE, ("succeeded Pod", succeeded), (tally.succeeded, "succeeded")),
        (PODS_COUNTED_ONCE, ("failed Pod", failed), (if is_ending { tally.pods } else { tally.failures() }, "failed")),
        (PODS_COUNTED_ONCE, ("failed completion", failed_indexes), (tally.lost, "failed")),
        (PODS_COUNTED_ONCE, ("finished Pod", succeeded + failed), (tally.pods, "existed")),
        (STATUS_IS_TRUTHFUL, ("active Pod", status.active.into()), (tally.pods, "existed")),
        (STATUS_IS_TRUTHFUL, ("ready Pod", ready), (tally.started, "ran")),
    ];
    if !bounds.into_iter().all(|(invariant, shown, real)| check_bound(cx, exchange, invariant, shown, real)) {
        return;
    }
    // Before 1.31 `ready` still counts the Pods that the same sync has deleted, which is merely old.
    let really_ready = || family::dependents::<Pod>(cx.store, job).filter(|it| it.is_active() && it.is_ready()).count();
    if ready > status.active.into() && really_ready() > status.active.max(0) as usize && !is_ending {
        let (sent, active) = (cx.sent(exchange), several(status.active, "active Pod"));
        let message = format!("{sent}, which reports {active} and {ready} ready, while {} are both.", really_ready());
        cx.flag(STATUS_IS_TRUTHFUL, "more Pods ready than active", job.key(), message);
    }
}

/// A Pod that has ended and that nobody has deleted was not removed by the controller, so it must have been counted.
pub fn check_final_counts(cx: &CheckContext, exchange: &Exchange, job: &Job) {
    let is_accountable = |pod: &&Pod| match pod.status.phase {
        _ if pod.meta.is_deleting() => false,
        Phase::Succeeded => true,
        phase => phase == Phase::Failed && job.spec.pod_failure_policy.is_none(),
    };
    let pods = family::dependents::<Pod>(cx.store, job).filter(is_accountable);
    let ended = if job.spec.is_indexed() {
        let index = |pod: &Pod| pod.meta.annotations.value(COMPLETION_INDEX).parse::<i32>().ok();
        let indexes = pods.filter(|pod| pod.status.phase == Phase::Succeeded).filter_map(index);
        indexes.filter(|index| Some(*index) < job.spec.completions).collect::<std::collections::BTreeSet<_>>().len()
    } else {
        pods.count()
    };
    let counted = i64::from(job.status.succeeded) + i64::from(job.status.failed);
    // A Job that shrinks forgets indexes, and one that meets a success policy does not wait for the others.
    let is_exempt = job.spec.is_indexed() && job.meta.generation > 1 || job.spec.success_policy.is_some();
    if ended as i64 > counted && !is_exempt {
        let (sent, ended) = (cx.sent(exchange), several(ended, "Pod"));
        let message = format!("{sent}, which finished it with {counted} counted, although {ended} of it had ended.");
        cx.flag(PODS_COUNTED_ONCE, "finished with a Pod uncounted", job.key(), message);
    }
}

/// The most members that a Pod group may do without, by any member's word.
fn max_not_ready(cx: &CheckContext, group: &Workload) -> i64 {
    let Some(config) = cx.kueue().and_then(|it| it.wait_for_pods_ready) else { return 0 };
    let total = group.spec.pod_sets.iter().map(|pod_set| i64::from(pod_set.count)).sum();
    let members = cx.store.select::<Pod>(Index::PodGroup(group.meta.namespace, group.meta.name));
    members.map(|pod| config.max_not_ready(&pod.meta, total)).max().unwrap_or(0)
}

fn check_pods_ready(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let is_ready = |workload: &Workload| workload.status.conditions.is_true("PodsReady");
    if is_ready(old) || !is_ready(new) || !new.is_admitted() || !exchange.is_by(Component::Kueue) {
        return;
    }
    let tallies = &cx.past.tallies;
    let started = match family::owner(cx.store, &new.meta) {
        Some(job) if family::is_elastic(job.meta()) || family::is_foreign(job) => None,
        // A child Job can complete without all its Pods having run.
        Some(job) if job.kind() != Kind::Pod => {
            tallies.of(job.meta()).filter(|it| it.complete_jobs == 0).map(|it| it.started)
        }
        _ => tallies.started_in_group(new.key()),
    };
    let admitted = usage::still_admitted_pods(new);
    if let Some(started) = started.filter(|started| *started < admitted && *started + max_not_ready(cx, new) < admitted)
    {
        let message = format!(
            "{}, which set PodsReady=True, although only {started} of the {} admitted had ever been ready.",
            cx.sent(exchange),
            several(admitted, "Pod"),
        );
        cx.flag(STATUS_IS_TRUTHFUL, "PodsReady with Pods missing", new.key(), message);
    }
}
