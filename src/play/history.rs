//! The events of a run that cannot be played again, kept so that stories and timelines can go over it.

use super::{Observation, Outcome, Watcher};
use crate::{
    api::Time,
    events::{Cluster, Event},
    judge::Violation,
};

struct Recorded {
    event: Event,
    was_held: bool,
    /// How many violations had been found by then.
    found: usize,
}

/// Watches a run to make its [`History`].
#[derive(Default)]
pub struct Recorder {
    entries: Vec<Recorded>,
    violations: Vec<Violation>,
}

pub struct History {
    began: Time,
    recorded: Recorder,
    pub outcome: Outcome,
}

impl Watcher for Recorder {
    fn stepped(&mut self, &Observation { event, violations, was_held, .. }: &Observation) {
        self.violations.extend_from_slice(&violations[self.violations.len()..]);
        self.entries.push(Recorded { event: event.clone(), was_held, found: violations.len() });
    }
}

impl Recorder {
    pub fn finish(self, began: Time, outcome: Outcome) -> History {
        History { began, recorded: self, outcome }
    }
}

impl History {
    /// Shows a watcher what it would have seen at the time.
    pub fn replay(&self, watcher: &mut impl Watcher) -> Outcome {
        let mut cluster = Cluster::new(self.began);
        for &Recorded { ref event, was_held, found } in &self.recorded.entries {
            cluster.apply(event);
            let violations = &self.recorded.violations[..found];
            watcher.stepped(&Observation { event, cluster: &cluster, violations, was_held });
        }
        self.outcome.clone()
    }
}
