//! What each kind's own controller promises. The checks that hold for every kind are in the parent module.

mod job;
mod jobset;
mod mpijob;
mod serving;

use super::{
    convergence::Lag,
    family::{self, Family},
    tally::JobTally,
};
use crate::{
    api::{Condition, Key, Object, Typed},
    events::Exchange,
    judge::{context::CheckContext, finding::POLICIES_ARE_OBEYED},
    kinds::with_job_kinds,
};

/// Nothing here has a default, so that no kind of job goes unjudged.
pub trait OperatorChecks {
    /// `admitted-work-runs`: an unfinished job at rest has the children that it should.
    fn check_children(&self, cx: &CheckContext, family: &Family);

    /// `status-converges`: how the status of an unfinished job at rest differs from what its children imply.
    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag;

    /// `status-is-truthful`: the status that the controller has just written shows no more than has happened.
    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &JobTally);

    /// `finished-is-true-and-final`: what shows that the stated reason for a new outcome has never held.
    fn contradiction(&self, cx: &CheckContext, old: &Object, outcome: &Condition, tally: &JobTally) -> Option<String>;

    /// `policies-are-obeyed`: the controller has just created or resumed this child, and may.
    fn check_child(&self, cx: &CheckContext, exchange: &Exchange, child: &Object, tally: &JobTally);

    /// `policies-are-obeyed`: a finished job at rest has stopped the children that it should.
    fn check_clean_up(&self, cx: &CheckContext);

    /// `unused-quota-is-released`: how many Pods of a pod set it can still use, going by its status. `None` until some
    /// are done.
    fn pods_left(&self, pod_set: usize) -> Option<i64>;

    /// `unmanaged-work-is-untouched`: whether the installed controller knows the way in which this job is foreign.
    fn obeys_managed_by(&self, cx: &CheckContext) -> bool;
}

/// Judges an object that a controller has created or resumed.
pub fn check_child(cx: &CheckContext, exchange: &Exchange, child: &Object) {
    let job = family::owner(cx.store, child.meta()).filter(|job| exchange.is_by(family::operator(job.kind())));
    if let Some((checks, tally)) = job.and_then(|job| of(job).zip(cx.past.tallies.of(job.meta()))) {
        checks.check_child(cx, exchange, child, tally);
    }
}

/// Reports a write that goes against a field of the job.
fn flag_policy(cx: &CheckContext, exchange: &Exchange, job: Key, field: &str, what: &str) {
    cx.flag(POLICIES_ARE_OBEYED, field, job, format!("{}, although {what}.", cx.sent(exchange)));
}

/// Reports a state at rest that goes against a field of the job.
fn owe_policy(cx: &CheckContext, job: Key, field: &str, what: &str) {
    cx.owed(family::operator(job.kind), POLICIES_ARE_OBEYED, field, job, format!("At {} {job} {what}.", cx.now()));
}

macro_rules! dispatch {
    ($($kind:ident),*) => {
        /// `None` for an object that is not a job.
        pub fn of(object: &Object) -> Option<&dyn OperatorChecks> {
            match object {
                $(Object::$kind(job) => Some(job),)*
                _ => None,
            }
        }
    };
}

with_job_kinds!(dispatch);
