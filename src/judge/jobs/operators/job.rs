//! The Job controller's promises.

use super::OperatorChecks;
use crate::{
    api::{Condition, Job, Object},
    events::Exchange,
    judge::{
        context::CheckContext,
        jobs::{
            convergence::{self, Lag},
            counting,
            family::Family,
            finality, running,
            tally::Tally,
        },
    },
};

impl OperatorChecks for Job {
    fn check_children(&self, cx: &CheckContext, family: &Family) {
        if !running::has_outcome(self) {
            running::check_pod_count(cx, family, self);
        }
    }

    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag {
        convergence::due_outcome(cx, family, self).or_else(|| convergence::stale_job_status(family, self))
    }

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &Tally) {
        counting::check_job_counts(cx, exchange, self, tally);
        if self.is_finished() && exchange.old::<Job>().is_some_and(|old| !old.is_finished()) {
            counting::check_final_counts(cx, exchange, self);
        }
    }

    fn contradiction(&self, cx: &CheckContext, old: &Object, outcome: &Condition, tally: &Tally) -> Option<String> {
        if outcome.r#type.starts_with("Fail") {
            return finality::of_failed_job(cx, old.to()?, self, outcome, tally);
        }
        let needed = if outcome.reason == "SuccessPolicy" { 1 } else { self.spec.completions.unwrap_or(1) };
        (tally.succeeded < needed.into()).then(|| format!("only {} of {needed} Pods had succeeded", tally.succeeded))
    }

    fn rewrites_status(&self) -> bool {
        false
    }
}
