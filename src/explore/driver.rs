//! Steps a run under a policy, and writes down each departure from the ordinary schedule.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{Point, Schedule, ScheduleDecision, Until, schedule};
use crate::{
    api::Str,
    backend::simulator::{Offer, Run},
    events::{Fault, Step},
    plan::Plan,
    play::{Setup, Watcher},
    runtime::Lane,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Go,
    Hold(Duration),
    Fail(Fault),
}

/// A delay under way.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub lane: Lane,
    pub point: Point,
    pub is_released: bool,
    /// Its place among the decisions.
    decision: usize,
}

/// Picks the next action.
pub trait Policy {
    fn choose(&mut self, offer: &Offer, point: Point, run: &Run) -> Choice;

    /// Asked after each action has happened (`step`) or been held, and again after each release, while any delay is
    /// under way. Names one to end now.
    fn release(&mut self, driver: &Driver, step: Option<&Step>) -> Option<Point>;
}

#[derive(Clone)]
pub struct Driver<R = Run> {
    pub run: R,
    pub schedule: Schedule,
    /// What has just happened or been held.
    pub last: Until,
    held: Vec<Held>,
    counts: FxHashMap<Str, u32>,
}

#[cfg(test)]
impl<R> Driver<R> {
    pub fn map<T>(&self, convert: impl FnOnce(&R) -> T) -> Driver<T> {
        let (schedule, held, counts) = (self.schedule.clone(), self.held.clone(), self.counts.clone());
        Driver { run: convert(&self.run), schedule, last: self.last, held, counts }
    }
}

impl Driver {
    pub fn new(plan: &Arc<Plan>, setup: &Setup) -> Self {
        let schedule = Schedule { setup: setup.clone(), decisions: Vec::new() };
        let mut run = Run::new(plan, setup);
        if *setup != Setup::default() {
            run.perturb();
        }
        Self { run, schedule, last: Until::LONGEST, held: Vec::new(), counts: FxHashMap::default() }
    }

    /// The delays that have not ended, oldest first.
    pub fn held(&self) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(|held| !held.is_released)
    }

    /// Runs to the end, or until the watcher has seen enough.
    pub fn finish(&mut self, policy: &mut impl Policy, watcher: &mut impl Watcher) {
        while !watcher.has_seen_enough() && self.advance(policy, watcher) {}
    }

    /// Lets the policy deal with one offer. Returns false once the run has ended.
    pub fn advance(&mut self, policy: &mut impl Policy, watcher: &mut impl Watcher) -> bool {
        let Some(offer) = self.run.offer() else { return false };
        let point = self.identify(&offer);
        let choice = policy.choose(&offer, point, &self.run);
        let step = self.apply(&offer, point, choice);
        match &step {
            Some(_) => self.run.show(watcher, offer.was_held),
            None => watcher.held(self.run.cluster(), &offer.action, self.run.world().now()),
        }
        while self.held().next().is_some()
            && let Some(point) = policy.release(self, step.as_ref())
        {
            self.release(point);
        }
        true
    }

    /// Names what is on offer. An action keeps its name through a delay.
    pub fn identify(&mut self, offer: &Offer) -> Point {
        if let Some(at) = self.held.iter().position(|held| held.lane == offer.lane) {
            let held = self.held.remove(at);
            if offer.was_held {
                return held.point;
            }
        }
        let name = schedule::name(&offer.action);
        let count = self.counts.entry(name).or_default();
        *count += 1;
        Point(name, *count)
    }

    /// Plays the ordinary schedule up to the first of these decisions.
    pub fn approach(&mut self, decisions: &[ScheduleDecision]) {
        while let Some(offer) = self.run.offer() {
            let name = schedule::name(&offer.action);
            let next = Point(name, self.counts.get(&name).map_or(1, |count| count + 1));
            if decisions.iter().any(|decision| decision.mentions(next)) {
                return;
            }
            let point = self.identify(&offer);
            self.apply(&offer, point, Choice::Go);
        }
    }

    pub fn apply(&mut self, offer: &Offer, point: Point, choice: Choice) -> Option<Step> {
        let decisions = &mut self.schedule.decisions;
        let fault = match choice {
            Choice::Go => None,
            Choice::Fail(fault) => {
                decisions.push(ScheduleDecision::Fault(point, fault));
                self.run.perturb();
                Some(fault)
            }
            Choice::Hold(limit) => {
                let micros = Until::Micros(limit.as_micros() as u64);
                self.held.push(Held { lane: offer.lane, point, is_released: false, decision: decisions.len() });
                decisions.push(ScheduleDecision::Delay(point, micros));
                self.run.perturb();
                self.run.hold(micros.limit());
                self.last = Until::Reached(point);
                return None;
            }
        };
        self.last = Until::After(point);
        Some(self.run.take(offer, fault))
    }

    /// Ends a delay, so that its action is the next on offer.
    pub fn release(&mut self, point: Point) {
        let Some(held) = self.held.iter_mut().find(|held| held.point == point) else { return };
        held.is_released = true;
        if self.run.release(held.lane) {
            self.schedule.decisions[held.decision] = ScheduleDecision::Delay(point, self.last);
        }
    }
}
