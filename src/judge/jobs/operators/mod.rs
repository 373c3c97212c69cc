//! What each kind's own controller promises. The checks that hold for every kind are in the parent module.

mod job;
mod jobset;
mod mpijob;

use super::{convergence::Lag, family::Family, tally::Tally};
use crate::{
    api::{Condition, Object},
    events::Exchange,
    judge::context::CheckContext,
    kinds::with_job_kinds,
};

/// Nothing here has a default, so that no kind of job goes unjudged.
pub trait OperatorChecks {
    /// `admitted-work-runs`: an unfinished job at rest has the children that it should.
    fn check_children(&self, cx: &CheckContext, family: &Family);

    /// `status-converges`: how the status of an unfinished job at rest differs from what its children imply.
    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag;

    /// `status-is-truthful`: the status that the controller has just written shows no more than has happened.
    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &Tally);

    /// `finished-is-true-and-final`: what shows that the stated reason for a new outcome has never held.
    fn contradiction(&self, cx: &CheckContext, old: &Object, outcome: &Condition, tally: &Tally) -> Option<String>;

    /// `no-empty-writes`: whether the controller sends this job's status without comparing it first.
    fn rewrites_status(&self) -> bool;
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
