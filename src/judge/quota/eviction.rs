//! `eviction-completes`: an evicted Workload gives its quota up, and a preemptor does not wait for nobody.

use super::usage;
use crate::{
    api::{Object, Typed, Workload},
    judge::{
        context::CheckContext,
        finding::EVICTION_COMPLETES,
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
