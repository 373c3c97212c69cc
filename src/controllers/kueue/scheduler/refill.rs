//! `FairSharingRefill`: a ClusterQueue whose head is admitted sends its next Workload into the same cycle.

use std::cell::OnceCell;

use crate::{
    api::{Key, KueueConfig},
    controllers::kueue::queue::{Head, QueueManager},
    releases::KueueGate,
    runtime::Cache,
};

/// How many Workloads all the queues together may add to one cycle.
const BUDGET: usize = 8;

/// The heads that join a cycle late, each with the Workload whose admission let it in. It has a cell for each that may.
pub struct Successors(Vec<OnceCell<(Key, Head)>>);

impl Successors {
    pub fn new(cache: &Cache) -> Self {
        let blocks = || cache.config::<KueueConfig>().wait_for_pods_ready.is_some_and(|it| it.block_admission);
        let budget = if cache.has(KueueGate::FairSharingRefill) && !blocks() { BUDGET } else { 0 };
        Self(vec![OnceCell::new(); budget])
    }

    /// Takes the next Workload of an admitted head's queue, while the budget lasts.
    pub fn take(&self, queues: &mut QueueManager, admitted: &Head) -> Option<&Head> {
        let cell = self.0.iter().find(|cell| cell.get().is_none())?;
        let head = queues.pop_from(admitted.queue)?;
        Some(&cell.get_or_init(|| (admitted.pending.key(), head)).1)
    }

    pub fn taken(&self) -> impl Iterator<Item = &(Key, Head)> {
        self.0.iter().map_while(OnceCell::get)
    }
}
