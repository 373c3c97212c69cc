//! `finished-is-true-and-final`: an outcome has a cause, stays, stands alone, and ends the making of children.

use super::{family, identity, operators, tally::JobTally};
use crate::{
    api::{Condition, Job, Kind, Object, Typed, Workload},
    events::Exchange,
    judge::{context::CheckContext, finding::FINISHED_IS_TRUE_AND_FINAL, progress::timers},
    kinds,
};

/// Judges a write by a controller.
pub fn check_update(cx: &CheckContext, exchange: &Exchange, old: &Object, new: &Object) {
    let Some((was, is)) = old.conditions().zip(new.conditions()).filter(|(was, is)| was != is) else { return };
    let (terminal, running): (&[&str], _) = match kinds::describe(new.kind()).and_then(|it| it.outcomes) {
        Some(outcomes) => (&[outcomes.succeeded, outcomes.failed], outcomes.contradicting),
        None if new.kind() == Kind::Workload => (&["Finished"], &[]),
        None => return,
    };
    let flag = |rule: &str, what: String| {
        let message = format!("{}, which {what}.", cx.sent(exchange));
        cx.flag(FINISHED_IS_TRUE_AND_FINAL, rule, new.key(), message.clone());
        message
    };
    if let Some(removed) = terminal.iter().find(|name| was.is_true(name) && !is.is_true(name)) {
        flag("outcome removed", format!("took back {removed}=True, stored at {}", cx.since(old, removed)));
    }
    let mut standing = terminal.iter().chain(running).filter(|name| is.is_true(name));
    if let (Some(one), Some(other)) = (standing.next(), standing.next()) {
        flag("outcome contradicted", format!("left {one}=True beside {other}=True"));
    }
    // A Job's outcome is decided when its interim condition is stored, and its spec may change afterwards.
    let decisions = || terminal.iter().chain(&["SuccessCriteriaMet", "FailureTarget"]);
    // The Pods of a job that another controller runs are elsewhere.
    if !decisions().any(|name| was.is_true(name))
        && !family::is_foreign(new)
        && let Some(outcome) = decisions().find_map(|name| is.find_true(name))
        && let Some(truth) = contradiction(cx, old, new, outcome)
    {
        let Condition { r#type, reason, .. } = outcome;
        let message =
            flag(&format!("{type} without cause ({reason})"), format!("set {type}=True ({reason}), although {truth}"));
        identity::check_inherited(cx, new, &message);
    }
}

/// What shows that the stated reason for an outcome has never held.
fn contradiction(cx: &CheckContext, old: &Object, new: &Object, outcome: &Condition) -> Option<String> {
    if let Object::Workload(workload) = new {
        return of_workload(cx, workload, outcome);
    }
    operators::of(new)?.contradiction(cx, old, outcome, cx.past.tallies.of(new.meta())?)
}

/// The same for a job that ends as its child Jobs do, of which this many must complete.
pub fn of_parent(outcome: &Condition, tally: &JobTally, needed: i64) -> Option<String> {
    if outcome.r#type == "Failed" {
        return (tally.failed_jobs + tally.lost == 0).then(|| "none of its own Jobs or Pods had failed".to_owned());
    }
    (tally.complete_jobs < needed)
        .then(|| format!("only {} of {needed} of its own Jobs had completed", tally.complete_jobs))
}

pub fn of_failed_job(cx: &CheckContext, old: &Job, job: &Job, outcome: &Condition, tally: &JobTally) -> Option<String> {
    let needed = match outcome.reason.as_str() {
        "DeadlineExceeded" => {
            let due = [old, job].into_iter().filter_map(timers::deadline).min();
            let is_early = due.is_none_or(|due| cx.is_before(due));
            return is_early.then(|| "its active deadline had not passed".to_owned());
        }
        "BackoffLimitExceeded" if tally.has_restarts => 0,
        "BackoffLimitExceeded" => i64::from(job.spec.backoff_limit.unwrap_or(0)) + 1,
        _ => 1,
    };
    let failures = tally.failures();
    (failures < needed).then(|| format!("only {failures} of the {needed} Pods that it takes had failed"))
}

fn of_workload(cx: &CheckContext, workload: &Workload, outcome: &Condition) -> Option<String> {
    let job = family::owner(cx.store, &workload.meta).filter(|job| !job.meta().is_deleting())?;
    match outcome.reason.as_str() {
        "OwnerNotFound" => Some(format!("{} has existed since {}", job.key(), cx.at(job.meta().creation_timestamp))),
        "Succeeded" | "Failed" if !job.has_ended() && !family::is_foreign(job) => {
            Some(format!("{} is not finished", job.key()))
        }
        _ => None,
    }
}

/// Judges an object that a controller has created.
pub fn check_child(cx: &CheckContext, exchange: &Exchange, child: &Object) {
    if !matches!(child.kind(), Kind::Pod | Kind::Job) {
        return;
    }
    let Some(job) = family::owner(cx.store, child.meta()).filter(|job| job.has_ended()) else { return };
    // A job keeps its tally only while its controller alone writes its status, so that is who finished it.
    if exchange.is_by(family::operator(job.kind())) && cx.past.tallies.of(job.meta()).is_some() {
        let (name, at) = job.outcome().map(|it| (it.r#type, it.last_transition_time)).unwrap_or_default();
        let message = format!(
            "{} for {}, although it had itself stored {name}=True on that at {}.",
            cx.sent(exchange),
            job.key(),
            cx.at(at)
        );
        cx.flag(FINISHED_IS_TRUE_AND_FINAL, "child created after the finish", job.key(), message);
    }
}
