//! The parts of a status that ClusterQueues, LocalQueues and Cohorts share.

use crate::{
    api::{
        ClusterQueueSpec, Condition, FairSharingStatus, FlavorQuotas, FlavorUsage, Kind, KueueConfig,
        KueueResourceQuota, List, QueueStatus, ResourceUsage, Str, Typed,
    },
    apiserver::Error,
    controllers::kueue::{
        cache::UsageTotals,
        state::SharedState,
        workload::{FlavorResource, Usage, quantity},
    },
    releases::KueueCore,
    runtime::{Cache, Ctx},
};

/// What the statuses of ClusterQueues and LocalQueues have in common.
pub struct QueueStatusUpdate<'a> {
    pub active: Condition,
    pub pending: usize,
    /// The ClusterQueue, if it is known, and the totals of its reserving Workloads or of one LocalQueue's.
    pub usage: Option<(&'a ClusterQueueSpec, &'a UsageTotals)>,
    pub shows_borrowing: bool,
}

impl QueueStatusUpdate<'_> {
    pub fn write(self, status: &mut QueueStatus, generation: i64) {
        let totals = self.usage.map(|(_, totals)| totals);
        status.flavors_reservation = totals.map(|totals| self.get_usage(&totals.reserved)).unwrap_or_default();
        status.flavors_usage = totals.map(|totals| self.get_usage(&totals.admitted)).unwrap_or_default();
        status.reserving_workloads = Some(totals.map_or(0, |totals| totals.reserving_count));
        status.admitted_workloads = Some(totals.map_or(0, |totals| totals.admitted_count));
        status.pending_workloads = Some(self.pending.try_into().unwrap_or(i32::MAX));
        status.conditions.set(Condition { observed_generation: generation, ..self.active });
    }

    fn get_usage(&self, usage: &Usage) -> List<FlavorUsage> {
        let Some((spec, _)) = self.usage else { return List::default() };
        let resource = |flavor, quota: &KueueResourceQuota| {
            let (name, used) = (quota.name, usage.get(FlavorResource { flavor, resource: quota.name }));
            let beyond =
                if spec.cohort_name.is_empty() { 0 } else { used - i128::from(quota.nominal_quota.amount(&name)) };
            let borrowed = self.shows_borrowing.then(|| quantity(name, beyond.max(0)));
            ResourceUsage { name, total: quantity(name, used), borrowed, ..ResourceUsage::default() }
        };
        let flavor = |FlavorQuotas { name, resources, .. }: &FlavorQuotas| {
            let mut resources = Vec::from_iter(resources.iter().map(|quota| resource(*name, quota)));
            resources.sort_unstable_by_key(|resource| resource.name);
            FlavorUsage { name: *name, resources: resources.into(), ..FlavorUsage::default() }
        };
        spec.resource_groups.iter().flat_map(|group| &group.flavors).map(flavor).collect()
    }
}

/// The `status.fairSharing` of a ClusterQueue or a Cohort.
pub fn weighted_share(state: &mut SharedState, cache: &Cache, kind: Kind, name: Str) -> Option<FairSharingStatus> {
    cache.config::<KueueConfig>().fair_sharing().then(|| {
        let ledger = state.quota.ledger(cache.release());
        let node = if kind == Kind::Cohort { &ledger.tree.cohorts } else { &ledger.tree.queues }.get(&name);
        let weighted_share =
            node.map_or(0, |node| ledger.dominant_resource_share(*node, cache.release()).rounded_weighted_share());
        FairSharingStatus { weighted_share, ..FairSharingStatus::default() }
    })
}

/// Returns the queue as it is then stored. Older releases compare a pointer with a value to look for a change, and so
/// always write.
pub async fn update_status_if_changed<T: Typed + PartialEq>(cx: &Ctx, old: &T, new: &T) -> Result<T, Error> {
    if cx.has(KueueCore::UnchangedQueueStatusSkipped) && old == new {
        return Ok(old.clone());
    }
    cx.update_status(new).await
}
