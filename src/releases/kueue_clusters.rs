//! Behaviours of Kueue's standby replicas.

use super::{Component, Release, release::covers};

/// The releases all of whose differences in what a standby does have a row in the table.
const STANDBYS_ACCOUNTED_FOR: &str = "0.17..";

impl Release {
    /// Whether a run with several replicas of this release can be trusted. Only Kueue's standbys do any work.
    pub fn has_modelled_standby(&self) -> bool {
        self.component != Component::Kueue || covers(STANDBYS_ACCOUNTED_FOR, self.version)
    }
}
