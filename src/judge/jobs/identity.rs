//! `identity-isolation`: an object that takes a deleted one's name inherits nothing from it.

use super::family;
use crate::{
    api::{Job, Object, SUSPENDING_PARENT, Typed, Workload},
    apiserver::{Index, Read},
    events::Exchange,
    judge::{context::CheckContext, finding::IDENTITY_ISOLATION},
    releases::Component,
};

/// Such as `It took the name of another Job, which was removed at 3s.`
fn succession(cx: &CheckContext, job: &impl Typed) -> Option<String> {
    let removed = cx.past.tallies.of(job.meta())?.predecessor?;
    Some(format!("It took the name of another {}, which was removed at {}.", job.kind().name(), cx.at(removed)))
}

/// Judges a job whose status shows something that never happened to it, as `message` says.
pub fn check_inherited(cx: &CheckContext, job: &Object, message: &str) {
    if let Some(succession) = succession(cx, job) {
        cx.flag(IDENTITY_ISOLATION, "has its predecessor's status", job.key(), format!("{message} {succession}"));
    }
}

/// Judges at rest a Job that its controller neglects, as `message` says. One that has had Pods has its own reasons.
pub fn check_idle(cx: &CheckContext, job: &Job, message: &str) {
    let is_blocked = cx.past.refusals.latest(family::root(cx.store, job.key())).is_some_and(|it| it.is_denial());
    let is_untouched = cx.past.tallies.of(&job.meta).is_some_and(|tally| tally.pods == 0);
    if let Some(succession) = succession(cx, job).filter(|_| is_untouched && !is_blocked) {
        let (rule, message) = ("waits where a fresh name would not", format!("{message} {succession}"));
        cx.owed(Component::ControllerManager, IDENTITY_ISOLATION, rule, job.key(), message);
    }
}

/// Judges a write by Kueue to a job.
pub fn check_start(cx: &CheckContext, exchange: &Exchange, old: &Object, new: &Object) {
    // The Pods of a serving kind take their predecessors' names and places by design.
    if !family::is_suspended(old)
        || family::is_suspended(new)
        || new.meta().annotations.contains(SUSPENDING_PARENT)
        || family::is_prebuilt(new.meta())
        || !cx.knows_life_of(new.meta())
    {
        return;
    }
    let is_own = |workload: &&Workload| workload.meta.owner_references.iter().any(|it| it.uid == new.meta().uid);
    let workloads = || cx.store.select::<Workload>(Index::Owner(new.key()));
    if let Some(workload) = workloads().find(|it| it.is_admitted()).filter(|_| workloads().find(is_own).is_none()) {
        let message = format!(
            "{}, which started it under the admission of {}. That belongs to an earlier {} of the same name.",
            cx.sent(exchange),
            workload.key(),
            new.kind().name()
        );
        cx.flag(IDENTITY_ISOLATION, "started under its predecessor's Workload", new.key(), message);
    }
}
