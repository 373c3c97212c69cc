//! Which process is which.

use std::hash::{Hash, Hasher};

use crate::releases::Component;

/// How many replicas a component can have.
pub const MOST_REPLICAS: u8 = 3;

/// A cluster of a world: the scenario's own, or a worker, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(pub(super) u8);

/// One replica of one component in one cluster. It stays the same through restarts and elections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid {
    pub(super) site: Site,
    pub(super) replica: u8,
    pub(super) component: Component,
}

impl Site {
    pub const HOME: Self = Self(0);
    /// How many places a cluster has in the table of processes.
    pub(super) const SLOTS: usize = Component::COUNT * MOST_REPLICAS as usize;

    /// A component's first replica, which every component of the cluster has.
    pub(super) const fn first(self, component: Component) -> Pid {
        Pid { site: self, replica: 0, component }
    }
}

impl Pid {
    /// Its place in the table of processes. One cluster with no standbys takes only the first few.
    pub(super) fn slot(self) -> usize {
        usize::from(self.site.0) * Site::SLOTS + usize::from(self.replica) * Component::COUNT + self.component as usize
    }
}

impl Hash for Pid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.slot());
    }
}
