//! The Workloads that hold quota in one ClusterQueue, and their totals.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    api::{Lookup, Shared, Stamp, Str, Unhashed, Workload},
    controllers::kueue::workload::{Amount, Info, Usage},
};

/// A Workload with a reservation, stored or only assumed.
#[derive(Clone, Debug, Hash)]
pub struct Holder {
    pub info: Info,
    pub queue: Str,
    pub usage: Usage,
    pub rank: VictimRank,
    pub is_admitted: bool,
    pub is_ready: bool,
}

/// `CandidatesOrdering` within one ClusterQueue: the first is the first to be preempted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VictimRank {
    pub is_unevicted: bool,
    pub priority: i32,
    reserved_at: Reverse<Stamp>,
    uid: Str,
}

impl Holder {
    pub fn new(info: Info, queue: Str) -> Self {
        let workload = &info.workload;
        let reserved = workload.status.conditions.find("QuotaReserved");
        let rank = VictimRank {
            is_unevicted: !workload.is_evicted(),
            priority: workload.priority(),
            reserved_at: Reverse(reserved.map(|it| it.last_transition_time).unwrap_or_default()),
            uid: workload.meta.uid,
        };
        let (is_admitted, is_ready) = (workload.is_admitted(), workload.status.conditions.is_true("PodsReady"));
        Self { usage: info.usage(), info, queue, rank, is_admitted, is_ready }
    }

    pub fn workload(&self) -> &Workload {
        &self.info.workload
    }
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub reserved: Usage,
    pub admitted: Usage,
    pub reserving_count: i32,
    pub admitted_count: i32,
}

impl Totals {
    fn count(&mut self, holder: &Holder, sign: i32) {
        self.reserved.add_all(&holder.usage, Amount::from(sign));
        self.reserving_count += sign;
        if holder.is_admitted {
            self.admitted.add_all(&holder.usage, Amount::from(sign));
            self.admitted_count += sign;
        }
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Holders {
    ranked: BTreeMap<VictimRank, Shared<Holder>>,
    totals: Unhashed<Totals>,
    /// By the namespace and name of the LocalQueue.
    local_totals: Unhashed<Lookup<(Str, Str), Totals>>,
}

impl Holders {
    /// In the order in which they would be preempted.
    pub fn iter(&self) -> impl Iterator<Item = &Shared<Holder>> {
        self.ranked.values()
    }

    /// Those in which a preemptor's policy may find victims: the evicted, and the rest up to a priority.
    pub fn up_to(&self, priority: i64) -> impl Iterator<Item = &Shared<Holder>> {
        self.iter().take_while(move |it| !it.rank.is_unevicted || i64::from(it.rank.priority) <= priority)
    }

    pub fn totals(&self) -> &Totals {
        &self.totals.0
    }

    pub fn local_totals(&self, namespace: Str, name: Str) -> Option<&Totals> {
        self.local_totals.0.get(&(namespace, name))
    }

    pub(super) fn insert(&mut self, holder: Shared<Holder>) {
        self.count(&holder, 1);
        self.ranked.insert(holder.rank, holder);
    }

    pub(super) fn remove(&mut self, holder: &Holder) {
        self.count(holder, -1);
        self.ranked.remove(&holder.rank);
    }

    fn count(&mut self, holder: &Holder, sign: i32) {
        let workload = holder.workload();
        self.totals.0.count(holder, sign);
        self.local_totals.0.entry((workload.meta.namespace, workload.spec.queue_name)).or_default().count(holder, sign);
    }
}
