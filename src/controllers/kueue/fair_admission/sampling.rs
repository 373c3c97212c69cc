//! The part of the LocalQueue controller that decays a LocalQueue's history, and shows it in the status.

use std::time::Duration;

use super::{
    accounted_usage,
    amounts::{self, Decay},
    reorder,
};
use crate::{
    api::{AdmissionFairSharing, LocalQueue, ResourceList, Time, Typed, UsageSample},
    apiserver::Error,
    controllers::kueue::state::{self, SharedState},
    releases::KueueCore,
    runtime::{Cache, Ctx, Next},
};

/// A sample that is not yet stored.
#[derive(Clone, Hash)]
struct Sample {
    at: Time,
    held: ResourceList,
    consumed: ResourceList,
}

/// Ends the reconcile of an active LocalQueue, whose status is as given.
pub async fn sample(cx: &Ctx, config: &AdmissionFairSharing, mut queue: LocalQueue) -> Result<Next, Error> {
    let decay = Decay { config, release: cx.release() };
    let wait = state::effect(cx, |state, local| initialize_afs_if_needed(state, local, &queue, config));
    if !wait.is_zero() {
        return Ok(Next::After(wait));
    }
    let sample = state::read(cx, |state, view| take_sample(state, view, &queue, decay));
    let sample = sample.ok_or_else(|| Error::local("cluster queue not found"))?;
    let (consumed_resources, last_update) = (sample.consumed.clone(), sample.at.stamp());
    queue.status.fair_sharing.get_or_insert_default().admission_fair_sharing_status =
        Some(UsageSample { consumed_resources, last_update, ..UsageSample::default() });
    if let Err(error) = cx.update_status(&queue).await {
        return error.ignore_not_found().map(|()| Next::Done);
    }
    state::effect(cx, |state, local| {
        let entry = state.usages.entry(queue.key());
        entry.is_status_accounted |= entry.last_update.is_none();
        // A penalty may have been settled while the write was on its way.
        if entry.last_update.is_some() && !config.half_life.is_zero() && local.has(KueueCore::UsageRestoredFromStatus) {
            entry.decay_until(sample.at, &sample.held, decay);
        } else {
            (entry.consumed, entry.last_update) = (sample.consumed.clone(), Some(sample.at));
        }
        reorder(state, local, queue.key());
    });
    Ok(Next::After(config.sampling_interval))
}

/// Gives the LocalQueue a history if it has none. Returns the time until its next sample is due.
///
/// One is always due while a penalty is pending. So each sample that changes the status then brings on the next.
fn initialize_afs_if_needed(
    state: &mut SharedState,
    cache: &Cache,
    queue: &LocalQueue,
    config: &AdmissionFairSharing,
) -> Duration {
    let (key, shown) = (queue.key(), queue.status.usage_sample());
    let last_update = state.usages.get(key).and_then(|entry| entry.last_update);
    if state.usages.get(key).is_none_or(|entry| !entry.is_status_accounted) {
        let seed = match cache.has(KueueCore::UsageRestoredFromStatus) {
            true => shown.map(|sample| sample.consumed_resources.clone()),
            false => accounted_usage(state, cache, queue.spec.cluster_queue, key).filter(|_| last_update.is_none()),
        };
        let entry = state.usages.entry(key);
        amounts::add(&mut entry.consumed, amounts::each(&seed.unwrap_or_default()));
        (entry.last_update, entry.is_status_accounted) = (last_update.or(Some(cache.now())), true);
        reorder(state, cache, key);
    }
    let is_due = state.usages.get(key).is_some_and(|entry| entry.has_pending_penalty())
        || shown.is_none() && !cache.has(KueueCore::SamplingIgnoresStaleStatus);
    let next = last_update.filter(|_| !is_due).map(|last| last + config.sampling_interval);
    next.map_or(Duration::ZERO, |next| next - cache.now())
}

/// `reconcileConsumedUsage`, up to its write.
fn take_sample(state: &SharedState, cache: &Cache, queue: &LocalQueue, decay: Decay) -> Option<Sample> {
    let at = cache.now();
    if decay.config.half_life.is_zero() {
        return Some(Sample { at, held: ResourceList::default(), consumed: ResourceList::default() });
    }
    let held = accounted_usage(state, cache, queue.spec.cluster_queue, queue.key())?;
    let mut entry = state.usages.get(queue.key())?.clone();
    entry.decay_until(at, &held, decay);
    Some(Sample { at, held, consumed: entry.consumed })
}
