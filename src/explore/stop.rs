//! When work must end: at a deadline, or on an interruption.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use crate::play::{End, Observation, Outcome, Watcher};

/// Reading the clock costs about a tenth of a step, so a run reads it once in this many.
const STEPS_PER_LOOK: u32 = 16;

/// When work must end. Once it is due, it stays so.
#[derive(Clone, Copy, Debug)]
pub struct Stop<'a> {
    deadline: Option<Instant>,
    /// Set from outside, to the moment of an interruption.
    interrupted: Option<&'a OnceLock<Instant>>,
    /// How long work may go on after either.
    grace: Duration,
}

impl<'a> Stop<'a> {
    pub const NEVER: Self = Self { deadline: None, interrupted: None, grace: Duration::ZERO };

    /// The time counts from now.
    pub fn new(time: Option<Duration>, interrupted: Option<&'a OnceLock<Instant>>) -> Self {
        Self { deadline: time.and_then(|time| Instant::now().checked_add(time)), interrupted, ..Self::NEVER }
    }

    /// The stop for the next phase of the work, which has a little time even if this phase used up all. A search is
    /// followed by two, shrinking and telling, so that all is over within a second.
    pub fn extended(self) -> Self {
        Self { grace: self.grace + Duration::from_millis(300), ..self }
    }

    /// The same stop, but due after this long from now if that is sooner.
    pub fn sooner(self, time: Option<Duration>) -> Self {
        let own = time.and_then(|time| Instant::now().checked_add(time));
        Self { deadline: self.deadline.into_iter().chain(own).min(), ..self }
    }

    /// The stop for a first part of the work, which gets this share of the time that is left.
    pub fn share(self, share: f64) -> Self {
        let now = Instant::now();
        Self { deadline: self.deadline.map(|deadline| now + (deadline - now).mul_f64(share)), ..self }
    }

    fn has_passed(&self, moment: Option<Instant>) -> bool {
        moment.is_some_and(|moment| Instant::now().checked_duration_since(moment) >= Some(self.grace))
    }

    pub fn is_interrupted(&self) -> bool {
        self.has_passed(self.interrupted.and_then(OnceLock::get).copied())
    }

    pub fn is_due(&self) -> bool {
        self.is_interrupted() || self.has_passed(self.deadline)
    }

    /// What to say of work that was cut short.
    pub fn reason(&self) -> String {
        if self.is_interrupted() { "interrupted" } else { "the time budget ran out" }.into()
    }

    /// Whether a run under [`Stop::watcher`] was ended by it.
    pub fn has_cut(&self, outcome: &Outcome) -> bool {
        matches!(outcome.end, End::Limit(_)) && self.is_due()
    }

    /// Ends a run in the middle.
    pub fn watcher(self) -> StopWatcher<'a> {
        StopWatcher { stop: self, steps: 0, is_due: false }
    }

    /// Whether a search should end now, to leave time for shrinking what it has found. It should if it cannot finish
    /// anyway, and then it gives up a quarter of its time at most. `shrinking` is in turns, as `done` and `total` are.
    pub fn is_time_to_shrink(&self, began: Instant, done: u64, total: u64, shrinking: u64) -> bool {
        let Some(deadline) = self.deadline else { return false };
        let now = Instant::now();
        let (spent, left) = ((now - began).as_secs_f64(), (deadline - now).as_secs_f64());
        let time_for = |turns: u64| spent / done.max(1) as f64 * turns as f64;
        left < time_for(shrinking).min((spent + left) / 4.0) && 2.0 * left < time_for(total - done)
    }
}

pub struct StopWatcher<'a> {
    stop: Stop<'a>,
    steps: u32,
    is_due: bool,
}

impl Watcher for StopWatcher<'_> {
    fn has_seen_enough(&self) -> bool {
        self.is_due
    }

    fn stepped(&mut self, _: &Observation) {
        self.steps += 1;
        self.is_due |= self.steps.is_multiple_of(STEPS_PER_LOOK) && self.stop.is_due();
    }
}
