//! How to search a scenario's schedules.

use std::{sync::Arc, time::Duration};

use crate::{
    explore::{self, Bounds, Control, Exploration, Sampling, Shard, Stop},
    input::InputError,
    plan::Plan,
};

#[derive(Clone, Copy, Debug)]
enum Extent {
    Runs(u64),
    Delays(u8),
}

/// The settings of [`Scenario::explore`](crate::Scenario::explore).
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    extent: Extent,
    seed: u64,
    faults: u8,
    threads: usize,
    first: bool,
    time: Option<Duration>,
}

impl Search {
    /// Samples this many schedules, the ordinary one first.
    pub fn sample(runs: u64) -> Self {
        Self { extent: Extent::Runs(runs.max(1)), seed: 0, faults: 0, threads: 1, first: false, time: None }
    }

    /// Visits every schedule with at most this many delays.
    pub fn exhaustive(delays: u8) -> Self {
        Self { extent: Extent::Delays(delays), ..Self::sample(1) }
    }

    /// Chooses the sample. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The most faults in one schedule. The default is none.
    pub fn faults(self, faults: u8) -> Self {
        Self { faults, ..self }
    }

    /// How many threads search. The default is one, and the result does not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Stops at the first finding that the scenario does not accept.
    pub fn first(self) -> Self {
        Self { first: true, ..self }
    }

    /// Ends the search as inconclusive after this much real time.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    pub(super) fn run(&self, plan: &Arc<Plan>) -> Result<Exploration, InputError> {
        let Self { seed, faults, first, threads, .. } = *self;
        let control = Control { stop: Stop::new(self.time, None), ..Control::threads(threads) };
        let mut exploration = match self.extent {
            Extent::Runs(runs) => explore::sample(
                plan,
                &Sampling { runs, seed, faults: faults.into(), shard: Shard::WHOLE, first },
                &control,
            )?,
            Extent::Delays(delays) => {
                explore::exhaust(plan, &Bounds { first, ..Bounds::new(delays, faults) }, &control)?
            }
        };
        exploration.shrink(plan, threads, control.stop.extended());
        Ok(exploration)
    }
}
