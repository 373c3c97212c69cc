//! Shrinks a schedule to the fewest departures that still give the same finding.

use std::sync::Arc;

use super::{
    Schedule, ScheduleDecision, Stop, Until, driver::Driver, findings::is_same, follow, schedule::is_same_object,
};
use crate::{judge::Violation, plan::Plan, play::Setup};

/// Shrinking stops after this many steps of simulation, so that a huge scenario still gets an answer.
const EFFORT: u64 = 4_000_000;

/// About how many schedules are played to shrink one.
pub const TYPICAL_REPLAYS: u64 = 100;

/// Above this many decisions, trading their ends in pairs costs too much.
const FEW: usize = 10;

struct ScheduleShrinker<'a> {
    plan: &'a Arc<Plan>,
    violation: Violation,
    keeps_object: bool,
    best: Schedule,
    /// A run just before the first decision. Those of its setup all begin so, since no candidate has an earlier one.
    start: Option<Driver>,
    effort: u64,
    stop: Stop<'a>,
}

/// Returns the finding as the smaller schedule shows it, on whichever object, and that schedule.
pub fn shrink(plan: &Arc<Plan>, violation: &Violation, schedule: &Schedule, stop: Stop) -> (Violation, Schedule) {
    ScheduleShrinker {
        plan,
        violation: violation.clone(),
        keeps_object: false,
        best: schedule.clone(),
        start: None,
        effort: 0,
        stop,
    }
    .run()
}

/// The same, but the finding stays on its object, since another may have the same symptom from a simpler cause.
pub fn shrink_on_object(
    plan: &Arc<Plan>,
    violation: &Violation,
    schedule: &Schedule,
    stop: Stop,
) -> (Violation, Schedule) {
    ScheduleShrinker {
        plan,
        violation: violation.clone(),
        keeps_object: true,
        best: schedule.clone(),
        start: None,
        effort: 0,
        stop,
    }
    .run()
}

impl ScheduleShrinker<'_> {
    fn run(mut self) -> (Violation, Schedule) {
        if self.best != Schedule::default() && !self.attempt(Schedule::default()) {
            while self.simplify_setup() | self.drop_decisions() || self.merge_delays() || self.trade_fault() {}
        }
        (self.violation, self.best)
    }

    /// Keeps what the candidate really did, if that shows the finding and is no larger.
    fn attempt(&mut self, candidate: Schedule) -> bool {
        if self.effort > EFFORT || self.stop.is_due() {
            return false;
        }
        let replayed = follow::finish(self.start(&candidate.setup), &candidate, &mut self.stop.watcher());
        self.effort += u64::from(replayed.outcome.steps);
        let is_on_object = |it: &Violation| !self.keeps_object || is_same_object(it.object, self.violation.object);
        let shown = replayed
            .outcome
            .violations
            .into_iter()
            .filter(is_on_object)
            .find(|it| is_same(self.plan, it, &self.violation));
        shown.map(|violation| (self.violation, self.best) = (violation, replayed.schedule)).is_some()
    }

    fn start(&mut self, setup: &Setup) -> Driver {
        let fresh = || Driver::new(self.plan, setup);
        if *setup != self.best.setup || self.best.decisions.is_empty() {
            return fresh();
        }
        self.start.take_if(|start| start.schedule.setup != *setup);
        let approach = || {
            let mut driver = fresh();
            driver.approach(&self.best.decisions);
            driver
        };
        self.start.get_or_insert_with(approach).clone()
    }

    fn attempt_decisions(&mut self, decisions: Vec<ScheduleDecision>) -> bool {
        self.attempt(Schedule { setup: self.best.setup.clone(), decisions })
    }

    fn simplify_setup(&mut self) -> bool {
        let simplifications: [fn(&mut Setup); 4] =
            [|it| it.orders.clear(), |it| it.phase = 0, |it| it.ties = 0, |it| it.instant = false];
        simplifications.into_iter().fold(false, |any, simplify| {
            let mut candidate = self.best.clone();
            simplify(&mut candidate.setup);
            (candidate != self.best && self.attempt(candidate)) | any
        })
    }

    /// Delta debugging: drops halves, then quarters, down to single decisions.
    fn drop_decisions(&mut self) -> bool {
        let before = self.best.decisions.len();
        let mut size = before.div_ceil(2);
        while size > 0 {
            let mut end = self.best.decisions.len();
            while end > 0 {
                let start = end.saturating_sub(size);
                self.attempt_decisions(without(&self.best.decisions, start..end));
                end = start.min(self.best.decisions.len());
            }
            size /= 2;
        }
        self.best.decisions.len() < before
    }

    /// A request that fails is sent again, so a fault may matter only as a delay.
    fn trade_fault(&mut self) -> bool {
        let decisions = self.best.decisions.clone();
        decisions.iter().enumerate().any(|(at, decision)| {
            let ScheduleDecision::Fault(point, _) = *decision else { return false };
            [10_000, 200_000, 2_000_000].into_iter().any(|micros| {
                let mut candidate = decisions.clone();
                candidate[at] = ScheduleDecision::Delay(point, Until::Micros(micros));
                self.attempt_decisions(candidate)
            })
        })
    }

    /// Two delays are often one longer one: drops a decision, and gives another its end, or the longest.
    fn merge_delays(&mut self) -> bool {
        let decisions = self.best.decisions.clone();
        let pairs = (0..decisions.len()).flat_map(|dropped| (0..decisions.len()).map(move |kept| (dropped, kept)));
        decisions.len() <= FEW
            && pairs.filter(|(dropped, kept)| dropped != kept).any(|(dropped, kept)| {
                let (ScheduleDecision::Delay(_, inherited), ScheduleDecision::Delay(point, _)) =
                    (decisions[dropped], decisions[kept])
                else {
                    return false;
                };
                [inherited, Until::Micros(200_000), Until::Micros(2_000_000), Until::LONGEST].into_iter().any(|until| {
                    let mut candidate = decisions.clone();
                    candidate[kept] = ScheduleDecision::Delay(point, until);
                    candidate.remove(dropped);
                    self.attempt_decisions(candidate)
                })
            })
    }
}

/// A delay that lasted until a dropped one ended now lasts until what that one waited for.
fn without(decisions: &[ScheduleDecision], dropped: std::ops::Range<usize>) -> Vec<ScheduleDecision> {
    let mut kept = [&decisions[..dropped.start], &decisions[dropped.end..]].concat();
    for decision in &mut kept {
        for gone in decisions[dropped.clone()].iter().rev() {
            if let (ScheduleDecision::Delay(_, until), ScheduleDecision::Delay(point, end)) = (&mut *decision, gone)
                && *until == Until::After(*point)
            {
                *until = *end;
            }
        }
    }
    kept
}
