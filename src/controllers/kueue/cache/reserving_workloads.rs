//! The Workloads that hold quota in one ClusterQueue, and their totals.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    api::{List, Lookup, Shared, Stamp, Str, Unhashed, Workload},
    controllers::kueue::{
        tas::TopologyUsage,
        workload::{Amount, Info, Usage},
    },
};

/// A Workload with a reservation, stored or only assumed.
#[derive(Clone, Debug, Hash)]
pub struct ReservingWorkload {
    pub info: Info,
    pub queue: Str,
    /// Alike Workloads share it, so that a pass over thousands of victims stays in the processor's cache.
    pub usage: Shared<Usage>,
    /// What it holds of Nodes.
    pub room: List<TopologyUsage>,
    pub rank: VictimRank,
    pub is_admitted: bool,
    pub is_ready: bool,
}

/// `CandidatesOrdering` within one ClusterQueue: the first is the first to be preempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VictimRank {
    pub is_unevicted: bool,
    pub priority: i64,
    reserved_at: Reverse<Stamp>,
    pub uid: Str,
}

impl ReservingWorkload {
    pub fn new(info: Info, queue: Str, room: List<TopologyUsage>) -> Self {
        let workload = &info.workload;
        let reserved = workload.status.conditions.find("QuotaReserved");
        let rank = VictimRank {
            is_unevicted: !workload.is_evicted(),
            priority: info.priority,
            reserved_at: Reverse(reserved.map(|it| it.last_transition_time).unwrap_or_default()),
            uid: workload.meta.uid,
        };
        let (is_admitted, is_ready) = (workload.is_admitted(), workload.status.conditions.is_true("PodsReady"));
        Self { usage: info.flavor_resource_usage().into(), info, queue, room, rank, is_admitted, is_ready }
    }

    pub fn workload(&self) -> &Workload {
        &self.info.workload
    }
}

#[derive(Clone, Debug, Default)]
pub struct UsageTotals {
    pub reserved: Usage,
    pub admitted: Usage,
    pub reserving_count: i32,
    pub admitted_count: i32,
}

impl UsageTotals {
    fn count(&mut self, reserving: &ReservingWorkload, sign: i32) {
        self.reserved.add_all(&reserving.usage, Amount::from(sign));
        self.reserving_count += sign;
        if reserving.is_admitted {
            self.admitted.add_all(&reserving.usage, Amount::from(sign));
            self.admitted_count += sign;
        }
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub struct ReservingWorkloads {
    ranked: BTreeMap<VictimRank, Shared<ReservingWorkload>>,
    totals: Unhashed<UsageTotals>,
    /// By the namespace and name of the LocalQueue.
    local_totals: Unhashed<Lookup<(Str, Str), UsageTotals>>,
}

impl ReservingWorkloads {
    /// In the order in which they would be preempted.
    pub fn iter(&self) -> impl Iterator<Item = &Shared<ReservingWorkload>> {
        self.ranked.values()
    }

    /// Those in which a preemptor's policy may find victims: the evicted, and the rest up to a priority.
    pub fn up_to(&self, priority: i64) -> impl Iterator<Item = &Shared<ReservingWorkload>> {
        let reached = self.ranked.iter().take_while(move |(rank, _)| !rank.is_unevicted || rank.priority <= priority);
        reached.map(|(_, reserving)| reserving)
    }

    /// The same Workload, sharing its usage with the one whose place is next if that is equal.
    pub(super) fn sharing_usage(&self, new: ReservingWorkload) -> ReservingWorkload {
        let next = self.ranked.range(new.rank..).chain(self.ranked.last_key_value()).next();
        let usage = next.map(|(_, it)| &it.usage).filter(|usage| **usage == new.usage).unwrap_or(&new.usage).clone();
        ReservingWorkload { usage, ..new }
    }

    pub fn totals(&self) -> &UsageTotals {
        &self.totals.0
    }

    pub fn local_totals(&self, namespace: Str, name: Str) -> Option<&UsageTotals> {
        self.local_totals.0.get(&(namespace, name))
    }

    pub(super) fn insert(&mut self, reserving: Shared<ReservingWorkload>) {
        self.count(&reserving, 1);
        self.ranked.insert(reserving.rank, reserving);
    }

    pub(super) fn remove(&mut self, reserving: &ReservingWorkload) {
        self.count(reserving, -1);
        self.ranked.remove(&reserving.rank);
    }

    fn count(&mut self, reserving: &ReservingWorkload, sign: i32) {
        let workload = reserving.workload();
        self.totals.0.count(reserving, sign);
        self.local_totals
            .0
            .entry((workload.meta.namespace, workload.spec.queue_name))
            .or_default()
            .count(reserving, sign);
    }
}
