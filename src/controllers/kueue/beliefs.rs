//! What Kueue's memory holds, in the words of the invariants.

use super::{
    jobs,
    state::SharedState,
    workload::{FlavorResource, clamp},
};
use crate::{api::Belief, runtime::View};

/// What the invariants may compare with stored objects.
pub fn beliefs(view: &View) -> Vec<Belief> {
    let SharedState { quota, queues, evictions, .. } = SharedState::of(view);
    let mut beliefs = Vec::new();
    for (queue, cached) in quota.queues() {
        let used = cached.reserving_workloads.totals().reserved.iter().filter(|(_, amount)| *amount != 0);
        beliefs.extend(used.map(|(FlavorResource { flavor, resource }, it)| Belief::Usage {
            queue,
            flavor,
            resource,
            amount: clamp(it),
        }));
    }
    for (cohort, capacity) in quota.capacities() {
        let belief = |(FlavorResource { flavor, resource }, it)| Belief::Capacity {
            cohort,
            flavor,
            resource,
            amount: clamp(it),
        };
        beliefs.extend(capacity.iter().map(belief));
    }
    let pending = queues.census().filter(|(_, workload, _)| quota.reserving_workload(*workload).is_none());
    beliefs.extend(pending.map(|(queue, workload, is_parked)| Belief::Pending { queue, workload, is_parked }));
    // A record matters only while its Workload could be chosen again.
    let awaited = evictions
        .keys()
        .filter(|key| quota.reserving_workload(**key).is_some_and(|reserving| reserving.rank.is_unevicted));
    beliefs.extend(awaited.map(|key| Belief::Awaiting { object: *key, what: "eviction" }));
    beliefs.extend(jobs::beliefs(view));
    beliefs
}
