//! Finds the cause of each violation of each schedule, so that a rare cause is not folded into a common one.

use std::{cell::OnceCell, sync::Arc};

use super::{
    FindingCause, Schedule, Stop, findings::is_same, follow, play, schedule::is_same_object, shrink::shrink_on_object,
};
use crate::{
    judge::{Violation, rules::UNREACHED},
    plan::{EXPECTATION, Plan},
};

/// A violation with a schedule that shows it.
#[derive(Clone, Debug)]
pub struct Shown {
    pub violation: Violation,
    pub schedule: Schedule,
    /// Where this is known, the schedule has been shrunk.
    pub cause: Option<FindingCause>,
}

impl Shown {
    pub fn undiagnosed(violations: &[Violation], schedule: &Schedule) -> Vec<Self> {
        violations.iter().map(|it| Self { violation: it.clone(), schedule: schedule.clone(), cause: None }).collect()
    }
}

pub struct Diagnoser<'a> {
    plan: &'a Arc<Plan>,
    stop: Stop<'a>,
    /// The violations of the ordinary schedule, which most other schedules repeat, each with its cause once asked for.
    ordinary: OnceCell<Vec<(Violation, OnceCell<FindingCause>)>>,
}

impl<'a> Diagnoser<'a> {
    pub fn new(plan: &'a Arc<Plan>, stop: Stop<'a>) -> Self {
        Self { plan, stop, ordinary: OnceCell::new() }
    }

    fn in_ordinary(&self, violation: &Violation) -> Option<&(Violation, OnceCell<FindingCause>)> {
        let violations = || play(self.plan, None, &mut self.stop.watcher()).violations.into_iter();
        let ordinary = self.ordinary.get_or_init(|| violations().map(|it| (it, OnceCell::new())).collect());
        ordinary.iter().find(|(it, _)| is_same(self.plan, it, violation) && is_same_object(it.object, violation.object))
    }

    /// `None` if the time ran out, since a cause that is only half traced would pass for a new one.
    pub fn diagnose(&self, violation: &Violation, schedule: &Schedule) -> Option<Shown> {
        let ordinary = Schedule::default();
        let (violation, schedule, cause) = match self.in_ordinary(violation) {
            Some((own, cause)) => {
                (own.clone(), ordinary.clone(), cause.get_or_init(|| self.cause(own, &ordinary)).clone())
            }
            None if violation.signature == UNREACHED => {
                (violation.clone(), schedule.clone(), self.cause(violation, &ordinary))
            }
            None => {
                let (violation, schedule) = shrink_on_object(self.plan, violation, schedule, self.stop);
                let cause = self.cause(&violation, &schedule);
                (violation, schedule, cause)
            }
        };
        (!self.stop.is_due()).then_some(Shown { violation, schedule, cause: Some(cause) })
    }

    /// The cause of a finding whose schedule has been shrunk. A step's expectation that fails once a race has broken an
    /// invariant is one more symptom of that.
    pub fn cause(&self, violation: &Violation, schedule: &Schedule) -> FindingCause {
        if violation.invariant == EXPECTATION && *schedule != Schedule::default() {
            let all = follow(self.plan, schedule, &mut self.stop.watcher()).outcome.violations;
            let earlier =
                all.iter().filter(|it| it.invariant != EXPECTATION && (1..=violation.step).contains(&it.step));
            let mut new = earlier.filter(|it| self.in_ordinary(it).is_none() && self.plan.acceptance(it).is_none());
            if let Some(root) = new.next() {
                let (root, schedule) = shrink_on_object(self.plan, root, schedule, self.stop);
                return FindingCause::of(self.plan, &root, &schedule, self.stop);
            }
        }
        FindingCause::of(self.plan, violation, schedule, self.stop)
    }

    /// Each violation of a run, with its cause if `by_cause`.
    pub fn examine(&self, violations: &[Violation], schedule: &Schedule, by_cause: bool) -> Option<Vec<Shown>> {
        if by_cause {
            violations.iter().map(|violation| self.diagnose(violation, schedule)).collect()
        } else {
            Some(Shown::undiagnosed(violations, schedule))
        }
    }

    /// Whether this plan shows a cause on a schedule that was found under another.
    pub fn shows(&self, cause: &FindingCause, schedule: &Schedule) -> bool {
        let replayed = follow(self.plan, schedule, &mut self.stop.watcher());
        let alike = replayed.outcome.violations.iter().filter(|it| it.invariant == cause.invariant);
        alike
            .filter_map(|it| self.diagnose(it, &replayed.schedule)?.cause)
            .any(|own| own.covers(cause) || cause.covers(&own))
    }
}
