//! What Kueue's memory holds, in the words of the invariants.

use super::{
    cache::QuotaCache,
    jobs,
    state::SharedState,
    workload::{FlavorResource, clamp},
};
use crate::{
    api::{Key, Str},
    events::{ReportedMemory, Topic},
    runtime::View,
};

/// What the invariants may compare with stored objects.
pub fn beliefs(view: &View, topic: Topic) -> Vec<ReportedMemory> {
    let SharedState { quota, queues, evictions, usages, .. } = SharedState::of(view);
    let pending = |(queue, workload, is_parked)| {
        quota.reserving_workload(workload).is_none().then_some(ReportedMemory::Pending { queue, workload, is_parked })
    };
    // A record matters only while its Workload could be chosen again.
    let is_unevicted = |key: &&Key| quota.reserving_workload(**key).is_some_and(|it| it.rank.is_unevicted);
    let evictions =
        evictions.keys().filter(is_unevicted).map(|key| ReportedMemory::Awaiting { object: *key, what: "eviction" });
    let awaited = evictions.chain(jobs::beliefs(view));
    match topic {
        Topic::Usage(queue) => usage(quota, queue).collect(),
        Topic::Waiting { queue, workload } => Vec::from_iter(
            queues.is_parked(queue, workload).and_then(|is_parked| pending((queue, workload, is_parked))),
        ),
        Topic::LocalUsage(queue) => {
            let parts =
                usages.get(queue).into_iter().flat_map(|it| [(&it.consumed, false), (&it.pending_penalty, true)]);
            let each = parts.flat_map(|(amounts, is_penalty)| {
                amounts.iter().map(move |(resource, &amount)| ReportedMemory::LocalUsage {
                    resource,
                    amount,
                    is_penalty,
                })
            });
            each.collect()
        }
        Topic::Awaited => awaited.collect(),
        Topic::All => {
            let usages = quota.queues().flat_map(|(queue, _)| usage(quota, queue));
            usages.chain(capacities(quota)).chain(queues.census().filter_map(pending)).chain(awaited).collect()
        }
    }
}

fn usage(quota: &QuotaCache, queue: Str) -> impl Iterator<Item = ReportedMemory> {
    let reserved =
        quota.queue(queue).into_iter().flat_map(|cached| cached.reserving_workloads.totals().reserved.iter());
    reserved.filter(|(_, amount)| *amount != 0).map(move |(FlavorResource { flavor, resource }, amount)| {
        ReportedMemory::Usage { queue, flavor, resource, amount: clamp(amount) }
    })
}

fn capacities(quota: &QuotaCache) -> Vec<ReportedMemory> {
    let mut beliefs = Vec::new();
    for (cohort, capacity) in quota.capacities() {
        for (FlavorResource { flavor, resource }, amount) in capacity.iter() {
            beliefs.push(ReportedMemory::Capacity { cohort, flavor, resource, amount: clamp(amount) });
        }
    }
    beliefs
}
