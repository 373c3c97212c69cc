//! `eviction-completes`: an evicted Workload gives its quota up, and a preemptor does not wait for nobody.

use super::usage;
use crate::{
    api::{ClusterQueue, LocalQueue, Object, Typed, Workload},
    apiserver::Read,
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{EVICTION_COMPLETES, STATUS_IS_TRUTHFUL},
        jobs::family::{self, Family},
    },
    releases::Component,
};

/// Judges at rest a Workload that holds quota.
pub fn check_holder(cx: &CheckContext, workload: &Workload) {
    let Some(evicted) = workload.status.conditions.find_true("Evicted") else { return };
    let members: Vec<_> = family::members(cx.store, workload).collect();
    // Whoever runs a Workload that Kueue has no integration for must release its quota too.
    if members.is_empty() || !members.iter().all(|job| family::is_managed(cx, job) && can_stop(cx, job)) {
        return;
    }
    let message = format!(
        "{} was evicted at {} ({}) and still holds its quota in clusterqueue/{}.",
        workload.key(),
        cx.at(evicted.last_transition_time),
        evicted.reason,
        usage::queue_of(workload),
    );
    cx.owed(Component::Kueue, EVICTION_COMPLETES, "evicted but holds quota", workload.key(), message);
}

/// Judges a write by Kueue. Only `HoldAndDrain` stops what has been admitted.
pub fn check_cause(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let Some(evicted) = new.status.conditions.find_true("Evicted").filter(|_| !old.is_evicted()) else { return };
    let policy = match evicted.reason.as_str() {
        _ if cx.past.recent.rules_edited => None,
        "ClusterQueueStopped" => cx.store.named::<ClusterQueue>(usage::queue_of(old)).map(|it| it.spec.stop_policy),
        "LocalQueueStopped" => {
            cx.store.get::<LocalQueue>(old.meta.namespace, old.spec.queue_name).map(|it| it.spec.stop_policy)
        }
        _ => None,
    };
    if policy.is_some_and(|policy| policy != "HoldAndDrain") {
        let (sent, reason) = (cx.sent(exchange), evicted.reason);
        let message = format!("{sent}, which evicted it as {reason}, although that queue is not being drained.");
        cx.flag(STATUS_IS_TRUTHFUL, "evicted from a queue that is not drained", new.key(), message);
    }
}

/// Whether nothing outside Kueue keeps a job from reporting that it has stopped.
fn can_stop(cx: &CheckContext, job: &Object) -> bool {
    match job {
        Object::Pod(pod) => !family::is_terminating(pod),
        _ => {
            let family = Family::of(cx, job);
            !family::reports_active(job) || family.is_operated(cx) && !family.pods().any(family::is_terminating)
        }
    }
}

/// Judges a Workload that could preempt its way in, while nothing that shares its quota is being evicted.
pub fn check_preemptor(cx: &CheckContext, workload: &Workload) {
    let waits = workload.status.conditions.find("QuotaReserved").map(|condition| condition.message);
    if waits.is_some_and(|message| message.contains("Pending the preemption")) {
        let message = format!(
            "{}, pending since {}, is reported as waiting for a preemption, but no victim's eviction is stored.",
            workload.key(),
            cx.since(workload, "QuotaReserved"),
        );
        cx.owed(Component::Kueue, EVICTION_COMPLETES, "waits for no victim", workload.key(), message);
    }
}
