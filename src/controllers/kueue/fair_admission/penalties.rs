//! An entry penalty's life: the scheduler adds it with a reservation, and a Workload's event settles or drops it.

use super::{
    accounted_usage, admits_by_usage,
    amounts::{self, Decay},
    config, reorder,
};
use crate::{
    api::{ClusterQueueSpec, KueueConfig, LocalQueue, ResourceList, Str, Typed, Workload},
    apiserver::Read,
    controllers::kueue::{
        queue::{Head, local_queue_of},
        state::SharedState,
        watchers::notify_workload_update,
        workload::{Info, LifecycleStatus},
    },
    releases::{KueueCore, KueueGate},
    runtime::{Cache, Local},
};

fn penalty_of(info: &Info, decay: Decay, is_counted: impl Fn(&Str) -> bool) -> ResourceList {
    let requests = info.pod_sets.iter().flat_map(|pod_set| pod_set.requests.iter().copied());
    decay.calculate_entry_penalty(&amounts::total(requests.filter(|(resource, _)| is_counted(resource))))
}

/// `shouldApplyEntryPenalty` and `updateEntryPenalty`, for a head that has just been assumed. Returns the penalty.
pub fn push_entry_penalty(
    state: &mut SharedState,
    local: &mut Local,
    head: &Head,
    queue: &ClusterQueueSpec,
) -> Option<ResourceList> {
    let (cache, workload) = (local.cache, head.pending.workload());
    let decay = Decay { config: config(&cache)?, release: cache.release() };
    if cache.has(KueueCore::PenaltyOnlyByUsage) && (!queue.admits_by_usage() || workload.is_reserved()) {
        return None;
    }
    let ignores_undeclared = cache.config::<KueueConfig>().resources.ignore_undeclared;
    let is_covered = |resource: &Str| queue.resource_groups.iter().any(|it| it.covered_resources.contains(resource));
    let penalty = penalty_of(&head.pending.info, decay, |resource| !ignores_undeclared || is_covered(resource));
    let entry = state.usages.entry(local_queue_of(workload));
    if cache.has(KueueCore::PenaltiesKeptByWorkload) {
        entry.last_update.get_or_insert(cache.now());
        entry.take_penalty(workload.key());
        entry.penalty_records.insert(workload.key(), penalty.clone());
    }
    amounts::add(&mut entry.pending_penalty, amounts::each(&penalty));
    reorder(state, &cache, local_queue_of(workload));
    notify_workload_update(state, local, workload);
    Some(penalty)
}

/// Takes back what [`push_entry_penalty`] has added, for an admission that could not be written.
pub fn roll_back_entry_penalty(state: &mut SharedState, cache: &Cache, workload: &Workload, penalty: &ResourceList) {
    if cache.has(KueueCore::PenaltiesKeptByWorkload) {
        return drop_entry_penalty(state, cache, workload);
    }
    let can_owe = !cache.has(KueueCore::PenaltySettlesAfterChecks);
    state.usages.entry(local_queue_of(workload)).subtract_penalty(penalty, can_owe);
    reorder(state, cache, local_queue_of(workload));
}

/// `SubPenalty`, which does nothing without a record.
pub fn drop_entry_penalty(state: &mut SharedState, cache: &Cache, workload: &Workload) {
    let (key, local_queue) = (workload.key(), local_queue_of(workload));
    if let Some(entry) = state.usages.get_mut(local_queue).filter(|entry| entry.penalty_records.contains_key(&key)) {
        entry.take_penalty(key);
        reorder(state, cache, local_queue);
    }
}

/// `reconcileAfsPenaltiesOnUpdate`, once the cache has taken in the update.
pub fn on_workload(state: &mut SharedState, cache: &Cache, old: &Workload, new: &Workload) {
    let Some(config) = config(cache) else { return };
    if reached_afs_anchor(cache, old, new) {
        update_afs_consumed_usage(state, cache, new, Decay { config, release: cache.release() });
    }
    if old.spec.queue_name != new.spec.queue_name {
        drop_entry_penalty(state, cache, old);
    }
    // An evicted Workload keeps its record, which its next reservation replaces.
    let is_out = |workload: &Workload| !workload.is_active() && !workload.is_reserved();
    if is_out(new) && !is_out(old) || new.is_finished() && !old.is_finished() {
        drop_entry_penalty(state, cache, new);
    }
}

/// Whether a Workload begins to count towards its LocalQueue's usage.
fn reached_afs_anchor(cache: &Cache, old: &Workload, new: &Workload) -> bool {
    if cache.has(KueueGate::AdmissionFairSharingAnchorAtQuotaReservation) {
        let holds_quota = |it: &Workload| it.is_reserved() && it.is_active() && !it.is_finished();
        return holds_quota(new) && !holds_quota(old);
    }
    let comes_in = match old.lifecycle_status() {
        LifecycleStatus::Pending => cache.has(KueueCore::PenaltiesSettle),
        LifecycleStatus::Admitted => false,
        _ => cache.has(KueueCore::PenaltySettlesAfterChecks),
    };
    comes_in && new.is_active() && new.lifecycle_status() == LifecycleStatus::Admitted
}

/// Moves a Workload's penalty into the history. The history also takes what is held now, this Workload included, as
/// held since the last sample.
fn update_afs_consumed_usage(state: &mut SharedState, cache: &Cache, workload: &Workload, decay: Decay) {
    let (local_queue, queue) = (local_queue_of(workload), workload.admitted_to().unwrap_or_default());
    let is_due = state.quota.queue(queue).is_some_and(|cached| admits_by_usage(cache, &cached.spec))
        && cache.get::<LocalQueue>(local_queue.namespace, local_queue.name).is_some();
    let Some(held) = accounted_usage(state, cache, queue, local_queue).filter(|_| is_due) else { return };
    let entry = state.usages.entry(local_queue);
    entry.decay_until(cache.now(), &held, decay);
    let penalty = if cache.has(KueueCore::PenaltiesKeptByWorkload) {
        entry.take_penalty(workload.key())
    } else {
        let penalty = penalty_of(&Info::new(cache, workload.clone()), decay, |_| true);
        entry.subtract_penalty(&penalty, !cache.has(KueueCore::PenaltySettlesAfterChecks));
        penalty
    };
    amounts::add(&mut entry.consumed, amounts::each(&penalty));
    reorder(state, cache, local_queue);
}
