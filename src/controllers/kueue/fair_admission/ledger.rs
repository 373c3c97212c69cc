//! What Kueue remembers of each LocalQueue's usage.

use std::collections::BTreeMap;

use super::amounts::{self, Decay};
use crate::{
    api::{Key, LocalQueue, Lookup, Quantity, ResourceList, Shared, Time},
    apiserver::Read,
    releases::KueueCore,
    runtime::Cache,
};

/// A usage divided by its weight, as a number that sorts. The default is that of no usage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UsageRank(i64);

impl UsageRank {
    pub const LEAST: Self = Self(i64::MIN);

    /// `cmp.Compare` puts NaN before every number.
    fn of(usage: f64) -> Self {
        let magnitude = usage.abs().to_bits() as i64;
        if usage.is_nan() { Self::LEAST } else { Self(if usage < 0.0 { -magnitude } else { magnitude }) }
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub struct UsageLedgerEntry {
    pub consumed: ResourceList,
    /// When `consumed` was last decayed. Older releases keep penalties apart, so a penalty alone sets none.
    pub(super) last_update: Option<Time>,
    /// The history in the LocalQueue's status has been taken in.
    pub(super) is_status_accounted: bool,
    pub pending_penalty: ResourceList,
    /// What each Workload has added to that. Older releases keep only the sum.
    pub(super) penalty_records: BTreeMap<Key, ResourceList>,
}

impl UsageLedgerEntry {
    pub(super) fn has_pending_penalty(&self) -> bool {
        self.pending_penalty.iter().any(|(_, amount)| amount.nanos() != 0)
    }

    /// `can_owe` lets a pending penalty fall below zero.
    pub(super) fn subtract_penalty(&mut self, penalty: &ResourceList, can_owe: bool) {
        amounts::add(&mut self.pending_penalty, amounts::each(penalty).map(|(resource, amount)| (resource, -amount)));
        let is_left = |amount: &Quantity| amount.nanos() > 0 || can_owe && amount.is_negative();
        self.pending_penalty = amounts::each(&self.pending_penalty).filter(|(_, amount)| is_left(amount)).collect();
    }

    /// `WithoutPenalty`: removes a Workload's record, and returns it.
    pub(super) fn take_penalty(&mut self, workload: Key) -> ResourceList {
        let penalty = self.penalty_records.remove(&workload).unwrap_or_default();
        self.subtract_penalty(&penalty, false);
        penalty
    }

    /// Brings the history up to a time, as if `held` had been held since the last. It never goes back in time.
    pub(super) fn decay_until(&mut self, now: Time, held: &ResourceList, decay: Decay) {
        let since = self.last_update.unwrap_or(now);
        self.consumed = decay.calculate_decayed_consumed(&self.consumed, held, now - since);
        self.last_update = Some(now.max(since));
    }
}

/// By the key of the LocalQueue.
#[derive(Clone, Debug, Default, Hash)]
pub struct AfsUsageLedger(Lookup<Key, Shared<UsageLedgerEntry>>);

impl AfsUsageLedger {
    pub fn get(&self, local_queue: Key) -> Option<&UsageLedgerEntry> {
        self.0.get(&local_queue).map(|entry| &**entry)
    }

    pub(super) fn get_mut(&mut self, local_queue: Key) -> Option<&mut UsageLedgerEntry> {
        self.0.get_mut(&local_queue).map(|entry| &mut **entry)
    }

    pub(super) fn entry(&mut self, local_queue: Key) -> &mut UsageLedgerEntry {
        self.0.entry(local_queue).or_default()
    }

    pub fn delete(&mut self, local_queue: Key) {
        self.0.remove(&local_queue);
    }

    /// `CalcLocalQueueFSUsage`.
    pub fn rank(&self, cache: &Cache, local_queue: Key) -> UsageRank {
        let Some(config) = super::config(cache) else { return UsageRank::default() };
        let stored = cache.get::<LocalQueue>(local_queue.namespace, local_queue.name);
        let weight = stored.map_or(1.0, |queue| queue.spec.weight());
        if weight <= 0.0 && cache.has(KueueCore::ZeroWeightQueueLast) {
            return UsageRank::of(f64::INFINITY);
        }
        let mut all = ResourceList::default();
        if let Some(entry) = self.get(local_queue) {
            amounts::add(&mut all, amounts::each(&entry.consumed).chain(amounts::each(&entry.pending_penalty)));
        }
        let weighed = all.iter().map(|(name, it)| config.resource_weights.get(&name).unwrap_or(&1.0) * it.as_double());
        UsageRank::of(weighed.sum::<f64>() / weight)
    }
}
