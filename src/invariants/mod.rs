//! The invariants. They read stored objects and the facts of each step, and do their own arithmetic.

use std::time::Duration;

use crate::{
    api::Key,
    runtime::{Fact, Step, World},
};

/// The name of every built-in invariant.
pub const NAMES: [&str; 20] = [
    "quota-respected",
    "runs-only-when-admitted",
    "template-follows-admission",
    "ledger-agrees",
    "queue-order",
    "pods-counted-once",
    "finished-is-true-and-final",
    "no-lost-update",
    "identity-isolation",
    "status-is-truthful",
    "fitting-work-is-admitted",
    "admitted-work-runs",
    "eviction-completes",
    "finalizers-drain",
    "status-converges",
    "timers-fire",
    "own-writes-accepted",
    "no-empty-writes",
    "settles",
    "bounded-evictions",
];

/// One finding.
#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: &'static str,
    pub object: Key,
    pub message: String,
    /// Equal for the same finding in different schedules, and free of object names, times and UIDs.
    pub signature: String,
    /// The step at which it was seen.
    pub step: u32,
    /// The time from the start of the run.
    pub at: Duration,
}

/// Watches one run.
#[derive(Clone, Default, Hash)]
pub struct Judge {
    violations: crate::api::Unhashed<Vec<Violation>>,
}

impl Judge {
    /// Called after every step. The first call also brings the facts of the processes' start, and the store may
    /// already hold a dump's objects.
    pub fn observe(&mut self, _world: &World, _step: &Step, _facts: &[Fact]) {}

    /// Called once, when nothing more will happen or the run is looping.
    pub fn finish(&mut self, _world: &World) {}

    /// Whether the run has gone round a loop and been judged on it, so that going on would show nothing new.
    pub fn is_looping(&self) -> bool {
        false
    }

    /// The findings so far, in the order in which they were made. The list only grows.
    pub fn violations(&self) -> &[Violation] {
        &self.violations.0
    }
}
