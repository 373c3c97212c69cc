//! `timers-fire`: each configured time limit takes effect when it is due, neither before nor by accident after.

use std::time::Duration;

use crate::{
    api::{Job, Key, Object, Stamp, Time, Typed, WaitForPodsReady, Workload, seconds},
    apiserver::Body,
    events::Cluster,
    events::{Exchange, Insight},
    judge::{
        context::CheckContext,
        finding::{PendingViolation, TIMERS_FIRE},
        jobs::{
            family::{self, Family},
            running,
        },
    },
    releases::Component,
};

/// Covers the rounding of timestamps, the batching delays and the jitter of a backoff.
const SLACK: Duration = Duration::from_secs(3);

/// A time limit of one object, and the component that enforces it.
#[derive(Clone, Copy)]
pub struct TimeLimit {
    pub at: Time,
    pub object: Key,
    limit: &'static str,
    component: Component,
}

impl TimeLimit {
    /// Whether no timer at all fires before this limit is overdue.
    pub fn has_no_alarm(self, insight: &dyn Insight) -> bool {
        insight.agenda().next().is_none_or(|next| next.at > self.at + SLACK)
    }

    pub fn slept_through(self, cluster: &Cluster) -> PendingViolation {
        self.finding(cluster, &format!("and had not taken effect by {}", cluster.clock(cluster.now())))
    }

    pub fn never_comes(self, cluster: &Cluster) -> PendingViolation {
        self.finding(cluster, "and never takes effect")
    }

    fn finding(self, cluster: &Cluster, outcome: &str) -> PendingViolation {
        let Self { object, limit, component, .. } = self;
        let message = format!(
            "The {limit} of {object} is due at {} {outcome}: {component} has no timer for it, so only an unrelated \
             event would wake it.",
            cluster.clock(self.at)
        );
        PendingViolation::new(TIMERS_FIRE, &format!("{limit} is late"), object, message)
    }
}

pub fn is_overdue(cluster: &Cluster, due: Time) -> bool {
    cluster.now() > due + SLACK
}

/// Judges at rest a limit that has not taken effect.
pub fn expect(cx: &CheckContext, component: Component, object: Key, limit: &'static str, at: Time) {
    if is_overdue(cx.cluster, at) {
        let message = format!("The {limit} of {object} was due at {} and has not taken effect.", cx.cluster.clock(at));
        cx.owed(component, TIMERS_FIRE, &format!("{limit} is late"), object, message);
    } else if cx.runs(component) {
        cx.limits.borrow_mut().push(TimeLimit { at, object, limit, component });
    }
}

/// The end of a span that begins at a stored time. One that ends after the clock does is no limit.
fn after(start: Stamp, span: Duration) -> Option<Time> {
    Some(start.time() + span).filter(|end| *end + SLACK < Time(i64::MAX))
}

pub fn deadline(job: &Job) -> Option<Time> {
    after(job.status.start_time?, seconds(job.spec.active_deadline_seconds?))
}

fn expiry(job: &Object) -> Option<Time> {
    after(job.outcome()?.last_transition_time, seconds(job.as_job()?.time_to_live()?))
}

/// The limit on an admitted Workload that is not ready.
fn readiness_limit(workload: &Workload, config: WaitForPodsReady) -> Option<(&'static str, Time)> {
    let (admitted, config) = (workload.status.conditions.find_true("Admitted")?, config.for_workload(workload));
    let unscheduled = config.unscheduled_timeout.filter(|limit| *limit < config.timeout);
    let unscheduled = unscheduled.filter(|_| workload.pods_scheduled() == Some(false));
    match workload.status.conditions.find("PodsReady") {
        Some(ready) if ready.is_true() => None,
        Some(ready) if ready.reason == "WaitForRecovery" => {
            Some(("recovery timeout", after(ready.last_transition_time, config.recovery_timeout?)?))
        }
        Some(ready) if ready.reason == "WaitForScheduling" && unscheduled.is_some() => {
            Some(("unscheduled timeout", after(admitted.last_transition_time, unscheduled?)?))
        }
        _ => Some(("PodsReady timeout", after(admitted.last_transition_time, config.timeout)?)),
    }
}

fn execution_limit(workload: &Workload) -> Option<Time> {
    let used = workload.status.accumulated_past_execution_time_seconds.unwrap_or(0);
    let left = i64::from(workload.spec.maximum_execution_time_seconds?) - i64::from(used);
    after(workload.status.conditions.find_true("Admitted")?.last_transition_time, seconds(left))
}

pub fn requeue_time(workload: &Workload) -> Option<Time> {
    after(workload.status.requeue_state.as_ref()?.requeue_at?, Duration::ZERO)
}

fn is_backing_off(workload: &Workload) -> bool {
    workload.status.conditions.find("Requeued").is_some_and(|it| !it.is_true() && it.reason == "PodsReadyTimeout")
}

pub fn check_deadline(cx: &CheckContext, job: &Object) {
    let running = job.to::<Job>().filter(|job| !job.spec.is_suspended() && !running::has_outcome(job));
    if let Some(due) = running.and_then(deadline) {
        expect(cx, Component::ControllerManager, job.key(), "active deadline", due);
    }
}

pub fn check_finished(cx: &CheckContext, job: &Object) {
    if let Some(due) = expiry(job).filter(|_| job.to::<Job>().is_some() || !family::is_foreign(job)) {
        expect(cx, family::operator(job.kind()), job.key(), "time to live", due);
    }
}

/// When `objectRetentionPolicies` has a finished Workload deleted.
fn retention_end(cx: &CheckContext, workload: &Workload) -> Option<Time> {
    let finished = workload.status.conditions.find_true("Finished").filter(|_| !workload.meta.is_deleting())?;
    after(finished.last_transition_time, cx.kueue()?.retention.after_finished?)
}

pub fn check_finished_workload(cx: &CheckContext, workload: &Workload) {
    retention_end(cx, workload)
        .into_iter()
        .for_each(|due| expect(cx, Component::Kueue, workload.key(), "retention", due));
}

/// Judges at rest a managed job, which is deleted some time after Kueue itself has deactivated its Workload.
pub fn check_deactivated(cx: &CheckContext, family: &Family) {
    let Some(retention) = cx.kueue().and_then(|config| config.retention.after_deactivated_by_kueue) else { return };
    for workload in family.unfinished_workloads().filter(|workload| !workload.is_active()) {
        let evicted =
            workload.status.conditions.find_true("Evicted").filter(|it| it.reason.starts_with("DeactivatedDueTo"));
        if let Some(due) = evicted.and_then(|evicted| after(evicted.last_transition_time, retention)) {
            expect(cx, Component::Kueue, family.key(), "retention", due);
        }
    }
}

/// Judges a write by Kueue. Each timeout doubles the backoff up to its maximum, until the limit on requeues is reached.
pub fn check_backoff(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let count = |workload: &Workload| workload.status.requeue_state.as_ref().and_then(|state| state.count);
    let evicted =
        new.status.conditions.find_true("Evicted").filter(|it| it.reason == "PodsReadyTimeout" && !old.is_evicted());
    let (Some(evicted), Some(count), Some(config)) =
        (evicted, count(new), cx.kueue().and_then(|it| it.wait_for_pods_ready))
    else {
        return;
    };
    let backoff = config.backoff_base.saturating_mul(1 << count.saturating_sub(1).clamp(0, 31)).min(config.backoff_max);
    // Upstream adds a jitter of up to one part in 10,000.
    let is_off = |(due, end): &(Time, Time)| *end + SLACK < *due || *end > *due + SLACK + backoff / 10_000;
    let ends =
        after(evicted.last_transition_time, backoff).zip(requeue_time(new)).filter(|_| requeue_time(old).is_none());
    let (rule, what) = match (config.backoff_limit_count.filter(|limit| count > *limit), ends.filter(is_off)) {
        (Some(limit), _) => ("requeued beyond the limit", format!("although backoffLimitCount is {limit}")),
        (_, Some((due, end))) => {
            let [due, end] = [due, end].map(|time| cx.cluster.clock(time));
            ("requeue backoff has another length", format!("until {end}, where the configuration makes it {due}"))
        }
        _ => return,
    };
    cx.flag(TIMERS_FIRE, rule, new.key(), format!("{}, which began backoff number {count} {what}.", cx.sent(exchange)));
}

pub fn check_workload(cx: &CheckContext, workload: &Workload) {
    let expect = |limit, due| expect(cx, Component::Kueue, workload.key(), limit, due);
    if running::may_run(workload) {
        let readiness = cx.kueue().and_then(|config| readiness_limit(workload, config.wait_for_pods_ready?));
        readiness.into_iter().for_each(|(limit, due)| expect(limit, due));
        execution_limit(workload).into_iter().for_each(|due| expect("maximum execution time", due));
    } else if workload.is_active() && !workload.is_reserved() && !workload.meta.is_deleting() {
        requeue_time(workload)
            .filter(|_| is_backing_off(workload))
            .into_iter()
            .for_each(|due| expect("requeue backoff", due));
    }
}

/// Judges a write by a controller that changed or removed an object.
pub fn check_early(cx: &CheckContext, exchange: &Exchange, old: &Object) {
    let enforced = match (old, &exchange.after) {
        (Object::Workload(old), Some(Object::Workload(new))) => enforced_on_workload(cx, old, new),
        _ if matches!(exchange.request.body, Body::Delete(_)) => {
            let is_own = exchange.task() == Some(exchange.key) && exchange.is_by(family::operator(old.kind()));
            expiry(old).filter(|_| is_own && old.meta().owner_references.is_empty()).map(|due| ("time to live", due))
        }
        _ => None,
    };
    if let Some((limit, due)) = enforced.filter(|(_, due)| cx.is_before(*due)) {
        // The limit may have been extended while the request was on its way.
        if old.meta().generation == 1 || old.to::<Workload>().is_some() {
            let (sent, due) = (cx.sent(exchange), cx.cluster.clock(due));
            let message = format!("{sent}, which ended the {limit} of {} although it runs until {due}.", exchange.key);
            cx.flag(TIMERS_FIRE, &format!("{limit} is early"), exchange.key, message);
        }
    }
}

fn enforced_on_workload(cx: &CheckContext, old: &Workload, new: &Workload) -> Option<(&'static str, Time)> {
    let turned = |name| new.status.conditions.find_true(name).filter(|_| !old.status.conditions.is_true(name));
    if turned("Evicted").is_some_and(|evicted| evicted.reason == "PodsReadyTimeout") {
        readiness_limit(old, cx.kueue()?.wait_for_pods_ready?)
    } else if turned("DeactivationTarget").is_some_and(|target| target.reason == "MaximumExecutionTimeExceeded") {
        Some(("maximum execution time", execution_limit(old)?))
    } else if turned("Requeued").is_some_and(|requeued| requeued.reason == "BackoffFinished")
        || turned("QuotaReserved").is_some() && is_backing_off(old)
    {
        Some(("requeue backoff", requeue_time(old)?))
    } else {
        None
    }
}
