//! Replays a schedule by the names of its decisions.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{
    Point, Schedule, ScheduleDecision, Until,
    driver::{Choice, Driver, Policy},
};
use crate::{
    backend::simulator::{Offer, Run},
    events::Step,
    plan::Plan,
    play::{Outcome, Watcher},
};

pub struct Replayed {
    pub outcome: Outcome,
    /// What was done. It is the schedule that was asked for, unless some decision did not apply.
    pub schedule: Schedule,
    /// The decisions, by position, whose action never came up or whose end was not as written.
    pub unapplied: Vec<usize>,
}

pub struct Follower<'a> {
    decisions: &'a [ScheduleDecision],
    /// The ends of delays that have gone by. A delay until something that has already happened is none.
    passed: FxHashSet<Point>,
}

impl<'a> Follower<'a> {
    pub fn new(schedule: &'a Schedule) -> Self {
        Self { decisions: &schedule.decisions, passed: FxHashSet::default() }
    }

    fn until(&self, point: Point) -> Option<Until> {
        self.decisions.iter().find_map(|decision| match *decision {
            ScheduleDecision::Delay(at, until) if at == point => Some(until),
            _ => None,
        })
    }

    fn ends_a_delay(&self, point: Point) -> bool {
        let ends = |it: &ScheduleDecision| matches!(it, ScheduleDecision::Delay(_, Until::After(end) | Until::Reached(end)) if *end == point);
        self.decisions.iter().any(ends)
    }
}

impl Policy for Follower<'_> {
    fn choose(&mut self, offer: &Offer, point: Point, run: &Run) -> Choice {
        let is_over = |until| matches!(until, Until::After(end) | Until::Reached(end) if self.passed.contains(&end));
        if let Some(until) = self.until(point).filter(|until| offer.can_wait && !is_over(*until)) {
            return Choice::Hold(until.limit());
        }
        if self.ends_a_delay(point) {
            self.passed.insert(point);
        }
        let fault = self.decisions.iter().find_map(|decision| match *decision {
            ScheduleDecision::Fault(at, fault) if at == point && run.possible_faults(offer).contains(&fault) => {
                Some(fault)
            }
            _ => None,
        });
        fault.map_or(Choice::Go, Choice::Fail)
    }

    fn release(&mut self, driver: &Driver, _: Option<&Step>) -> Option<Point> {
        let has_ended = |until| match (until, driver.last) {
            (Until::Reached(end), Until::After(last)) => end == last,
            (until, last) => until == last,
        };
        driver.held().map(|held| held.point).find(|point| self.until(*point).is_some_and(has_ended))
    }
}

/// Plays a schedule. Decisions that no longer apply are passed over.
pub fn follow(plan: &Arc<Plan>, schedule: &Schedule, watcher: &mut impl Watcher) -> Replayed {
    let mut driver = Driver::new(plan, &schedule.setup);
    driver.run.record(watcher.is_tracing());
    finish(driver, schedule, watcher)
}

pub(super) fn finish(mut driver: Driver, schedule: &Schedule, watcher: &mut impl Watcher) -> Replayed {
    driver.finish(&mut Follower::new(schedule), watcher);
    let is_missing = |at: &usize| !driver.schedule.decisions.contains(&schedule.decisions[*at]);
    let unapplied = (0..schedule.decisions.len()).filter(is_missing).collect();
    Replayed { outcome: driver.run.outcome(), schedule: driver.schedule, unapplied }
}
