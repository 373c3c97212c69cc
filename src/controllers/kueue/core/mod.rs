//! The controllers of Kueue's own kinds: `pkg/controller/core`.

mod cluster_queue;
mod cohort;
mod dependencies;
mod local_queue;
mod priority_class;
mod requeuer;
mod timeouts;
mod workload;
mod workload_events;

use std::time::Duration;

use super::{
    cache::Totals,
    queue::local_queue_of,
    state::State,
    workload::{Fr, Usage, quantity},
};
use crate::{
    api::{
        ClusterQueueSpec, Condition, FlavorQuotas, FlavorUsage, Key, Kind, List, QueueStatus, ResourceQuota,
        ResourceUsage, Workload,
    },
    apiserver::Error,
    runtime::{Local, Next, Program},
};

/// `UpdatesBatchPeriod`: how long a queue's status waits for more changes.
const BATCH_PERIOD: Duration = Duration::from_secs(1);

pub fn install(program: &mut Program) {
    dependencies::install(program);
    priority_class::install(program);
    local_queue::install(program);
    cohort::install(program);
    cluster_queue::install(program);
    workload::install(program);
    requeuer::install(program);
}

/// `NotifyWorkloadUpdate`: has the statuses of a Workload's queues brought up to date.
pub fn notify_queues(state: &State, local: &mut Local, workload: &Workload) {
    local.queue(local_queue::NAME).add_soon(local_queue_of(workload), BATCH_PERIOD);
    let reserved_in = workload.admitted_to().filter(|_| workload.is_reserved());
    if let Some(name) = reserved_in.or_else(|| state.queues.cluster_queue_for(workload)) {
        local.queue(cluster_queue::NAME).add_soon(Key::cluster(Kind::ClusterQueue, name), BATCH_PERIOD);
    }
}

/// Ends a reconcile with the result of its last request. An object that is gone needs no retry.
fn conclude<T>(result: Result<T, Error>) -> Result<Next, Error> {
    result.map(drop).or_else(Error::ignore_not_found).map(|()| Next::Done)
}

/// What the statuses of ClusterQueues and LocalQueues have in common.
struct Report<'a> {
    active: Condition,
    pending: usize,
    /// The ClusterQueue, if it is known, and the totals of its holders or of one LocalQueue's.
    usage: Option<(&'a ClusterQueueSpec, &'a Totals)>,
    shows_borrowing: bool,
}

impl Report<'_> {
    fn write(self, status: &mut QueueStatus, generation: i64) {
        let totals = self.usage.map(|(_, totals)| totals);
        status.flavors_reservation = totals.map(|totals| self.by_flavor(&totals.reserved)).unwrap_or_default();
        status.flavors_usage = totals.map(|totals| self.by_flavor(&totals.admitted)).unwrap_or_default();
        status.reserving_workloads = Some(totals.map_or(0, |totals| totals.reserving_count));
        status.admitted_workloads = Some(totals.map_or(0, |totals| totals.admitted_count));
        status.pending_workloads = Some(self.pending.try_into().unwrap_or(i32::MAX));
        status.conditions.set(Condition { observed_generation: generation, ..self.active });
    }

    /// `getUsage`.
    fn by_flavor(&self, usage: &Usage) -> List<FlavorUsage> {
        let Some((spec, _)) = self.usage else { return List::default() };
        let resource = |flavor, quota: &ResourceQuota| {
            let (name, used) = (quota.name, usage.get(Fr { flavor, resource: quota.name }));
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
