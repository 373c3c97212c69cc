//! How measures, traces and stories look on while a schedule is played.

use crate::{
    api::Time,
    events::{Action, Cluster, Event},
    judge::Violation,
};

/// An event, with the cluster as it left it.
#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub event: &'a Event,
    pub cluster: &'a Cluster,
    /// What the built-in invariants have found so far.
    pub violations: &'a [Violation],
    /// The schedule had chosen to delay this action.
    pub was_held: bool,
}

/// Looks on while a schedule is played. `()` sees nothing.
pub trait Watcher {
    /// Whether it needs Event messages and stale reads, which take time to work out.
    fn is_tracing(&self) -> bool {
        false
    }

    /// Whether the rest of the run is of no use to it, nor its outcome to anyone.
    fn has_seen_enough(&self) -> bool {
        false
    }

    fn stepped(&mut self, _seen: &Observation) {}

    /// The schedule has just delayed this action.
    fn held(&mut self, _cluster: &Cluster, _action: &Action, _at: Time) {}
}

impl Watcher for () {}

impl<A: Watcher, B: Watcher> Watcher for (A, B) {
    fn is_tracing(&self) -> bool {
        self.0.is_tracing() || self.1.is_tracing()
    }

    fn has_seen_enough(&self) -> bool {
        self.0.has_seen_enough() || self.1.has_seen_enough()
    }

    fn stepped(&mut self, seen: &Observation) {
        self.0.stepped(seen);
        self.1.stepped(seen);
    }

    fn held(&mut self, cluster: &Cluster, action: &Action, at: Time) {
        self.0.held(cluster, action, at);
        self.1.held(cluster, action, at);
    }
}

impl<W: Watcher> Watcher for Option<W> {
    fn is_tracing(&self) -> bool {
        self.as_ref().is_some_and(W::is_tracing)
    }

    fn stepped(&mut self, seen: &Observation) {
        self.iter_mut().for_each(|watcher| watcher.stepped(seen));
    }

    fn held(&mut self, cluster: &Cluster, action: &Action, at: Time) {
        self.iter_mut().for_each(|watcher| watcher.held(cluster, action, at));
    }
}
