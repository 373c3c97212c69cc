//! How far a run got, and when it was at rest, in terms that another run of the same plan can be compared with.

use std::{ops::RangeInclusive, time::Duration};

use super::{Backend, Run};
use crate::api::Time;

/// A point in a scenario's steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// How many steps the user has left behind, or is waiting out. It is one more once all are over.
    pub position: usize,
    /// The time since that changed.
    pub after: Duration,
}

#[derive(Default)]
pub struct Pace {
    now: Moment,
    step_began: Option<Time>,
    rests: Vec<RangeInclusive<Moment>>,
    is_at_rest: bool,
}

impl Pace {
    /// To be called after each action, and when the run has ended.
    pub fn note<B: Backend>(&mut self, run: &Run<B>) -> Moment {
        let (position, at) = (run.position() + usize::from(run.is_in_tail()), run.event().step.at);
        let began = self.step_began.filter(|_| position == self.now.position).unwrap_or(at);
        self.step_began = Some(began);
        self.mark(Moment { position, after: at - began }, run.event().is_settled);
        self.now
    }

    /// A rest lasts up to the action that ends it.
    pub fn mark(&mut self, now: Moment, is_at_rest: bool) {
        match self.rests.last_mut().filter(|_| self.is_at_rest) {
            Some(rest) => *rest = *rest.start()..=now,
            None => self.rests.extend(is_at_rest.then_some(now..=now)),
        }
        (self.now, self.is_at_rest) = (now, is_at_rest);
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn rests(&self) -> &[RangeInclusive<Moment>] {
        &self.rests
    }
}
