//! Makes the Markdown of a finding a bug report that can be filed as it is.

use std::sync::Arc;

use super::{files, output::Presentation};
use crate::{
    explore::{self, Schedule, Stop, Witness},
    judge::{Violation, rules::UNREACHED},
    plan::Plan,
    play::Outcome,
    report::{
        bug::BugReport,
        run::{Found, RunReport},
    },
};

/// A longer run is a load, which nobody could follow in a bug report.
const MOST_STEPS: u32 = 100_000;

impl Presentation {
    pub fn add_bug_report(
        &self,
        found: &mut Found,
        plan: &Arc<Plan>,
        violation: &Violation,
        schedule: &Schedule,
        stop: Stop,
    ) {
        if self.is_markdown() && !found.accepted && violation.step <= MOST_STEPS && violation.signature != UNREACHED {
            let (stem, forced) = (files::slug(plan.scenario.name()), explore::force(plan, violation, schedule, stop));
            let witness = Witness::new(plan, violation, schedule).to_ron();
            found.bug_report = Some(BugReport::new(plan, violation.invariant, &stem, forced, witness).into());
        }
    }

    /// For the finding of one run whose story leads.
    pub fn add_leading_bug_report(
        &self,
        report: &mut RunReport,
        plan: &Arc<Plan>,
        outcome: &Outcome,
        schedule: &Schedule,
    ) {
        let leading = report.violations.iter_mut().min_by_key(|found| report.subject.rank(found));
        if let Some(found) = leading.filter(|_| outcome.steps <= MOST_STEPS)
            && let Some(violation) = outcome.violations.iter().find(|it| it.message == found.message)
        {
            self.add_bug_report(found, plan, violation, schedule, Stop::NEVER);
        }
    }
}
