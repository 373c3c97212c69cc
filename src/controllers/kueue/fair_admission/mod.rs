//! Admission fair sharing: a ClusterQueue can admit first from the LocalQueue that has used the least.
//!
//! A LocalQueue's usage is its decayed history, which the LocalQueue controller samples, and the entry penalties of
//! Workloads that the scheduler has just admitted. Everything here does nothing unless Kueue is configured for it.

mod amounts;
mod ledger;
mod penalties;
mod sampling;

pub use self::{
    ledger::{AfsUsageLedger, UsageRank},
    penalties::{drop_entry_penalty, on_workload, push_entry_penalty, roll_back_entry_penalty},
    sampling::sample,
};
use super::state::SharedState;
use crate::{
    api::{AdmissionFairSharing, ClusterQueueSpec, Key, KueueConfig, ResourceList, Str},
    releases::KueueGate,
    runtime::Cache,
};

pub fn config<'a>(cache: &Cache<'a>) -> Option<&'a AdmissionFairSharing> {
    cache.config::<KueueConfig>().admission_fair_sharing.as_ref()
}

pub fn admits_by_usage(cache: &Cache, queue: &ClusterQueueSpec) -> bool {
    queue.admits_by_usage() && config(cache).is_some()
}

/// Tells the queues of a LocalQueue's present usage.
///
/// Upstream's heap compares by the live usage and is only sometimes rebuilt, so for a while it may be out of order.
/// Here it never is.
pub fn reorder(state: &mut SharedState, cache: &Cache, local_queue: Key) {
    if config(cache).is_some() {
        state.queues.set_usage(local_queue, state.usages.rank(cache, local_queue));
    }
}

/// `afsAccountedUsage`: what a LocalQueue holds now. `None` if the cache lacks its ClusterQueue.
fn accounted_usage(state: &SharedState, cache: &Cache, cluster_queue: Str, local_queue: Key) -> Option<ResourceList> {
    let queue = state.quota.queue(cluster_queue)?;
    let is_anchored =
        cache.has(KueueGate::AdmissionFairSharingAnchorAtQuotaReservation) && queue.spec.admits_by_usage();
    let totals = queue.reserving_workloads.local_totals(local_queue.namespace, local_queue.name);
    let held = totals.into_iter().flat_map(|it| if is_anchored { it.reserved.iter() } else { it.admitted.iter() });
    Some(amounts::total(held.map(|(fr, amount)| (fr.resource, amount))))
}
