//! The Workload controller's event handlers, which keep the queues and the cache in step with stored Workloads.

use super::requeuer::notify_retry_inadmissible;
use crate::{
    api::{ClusterQueue, Key, Kind, LimitRange, LocalQueue, RuntimeClass, Typed, Workload},
    apiserver::{Error, Index, Read},
    controllers::kueue::{
        fair_admission,
        state::{self, SharedState},
        watchers::notify_workload_update,
        workload::{LifecycleStatus, adjust_resources},
    },
    releases::{KueueCore, KueueGate},
    runtime::{Arrival, Builder, Cache, Ctx, Local, Next, WatchEvent},
};

/// The controller whose timers stand for upstream's `time.AfterFunc` at the end of a requeue backoff.
pub const BACKOFF_TIMERS: &str = "workload-backoff";

pub fn watch(builder: Builder) -> Builder {
    builder
        .watch(|local, event| state::change(local, |state, local| on_workload(state, local, event)))
        .watch_if(alters_cluster_queue, queue_reconcile_for_workloads_of_cluster_queue)
        .watch_if(alters_local_queue, |local, event| {
            queue_reconcile_for_workloads_of_local_queue(local, event.object())
        })
        .watch(on_limit_range)
        .watch(|local, event: WatchEvent<RuntimeClass>| {
            let name = event.object().meta.name;
            queue_reconcile_for_pending(local, |it| {
                it.spec.pod_sets.iter().any(|pod_set| pod_set.template.spec.runtime_class_name == name)
            });
        })
}

fn on_workload(state: &mut SharedState, local: &mut Local, event: WatchEvent<Workload>) {
    match event {
        WatchEvent::Added(workload) if workload.is_finished() => {}
        WatchEvent::Added(workload) if workload.is_reserved() => charge(state, local, workload),
        WatchEvent::Added(workload) => enqueue(state, local, workload),
        WatchEvent::Updated { old, new } => {
            on_update(state, local, old, new);
            fair_admission::on_workload(state, local, old, new);
        }
        // That release leaves it to the reconcile. A leader's follows at once, and a standby's drops the key.
        WatchEvent::Deleted(workload)
            if !local.has(KueueCore::StandbyForgetsDeletedWorkloads) && local.is_standby() =>
        {
            state.deleted.insert(workload.key(), workload.clone());
            return local.enqueue_request(workload.key());
        }
        WatchEvent::Deleted(workload) => {
            // The last copy that the cache had may be older than a reservation.
            let is_state_unknown = local.arrival == Arrival::Relisted;
            if !is_state_unknown || local.has(KueueCore::EvictionExpectationOutlivesEvent) {
                state.forget_eviction(workload);
            }
            if workload.is_reserved() || is_state_unknown || local.has(KueueCore::DeletionAlwaysWakes) {
                release(state, local, workload);
            }
            state.queues.delete_workload(workload);
            fair_admission::drop_entry_penalty(state, local, workload);
        }
    }
    if let Some(workload) = event.after() {
        state.queues.queue_second_pass_if_needed(local, workload, 0);
    }
    notify_workload_update(state, local, event.before().unwrap_or(event.object()));
    if let WatchEvent::Updated { old, new } = event
        && old.spec.queue_name != new.spec.queue_name
    {
        notify_workload_update(state, local, new);
    }
    local.enqueue_request(event.object().key());
}

pub fn delete_workload_from_caches(state: &mut SharedState, local: &mut Local, key: Key) {
    if let Some(workload) = state.deleted.remove(&key) {
        release(state, local, &workload);
        state.queues.delete_workload(&workload);
        notify_workload_update(state, local, &workload);
    }
}

fn on_update(state: &mut SharedState, local: &mut Local, old: &Workload, new: &Workload) {
    if !local.has(KueueCore::EvictionExpectationOutlivesEvent) && new.is_evicted() && !old.is_evicted() {
        state.forget_eviction(new);
    }
    if old.spec.queue_name != new.spec.queue_name {
        state.queues.delete_workload(old);
    }
    match (old.lifecycle_status(), new.lifecycle_status()) {
        // A deactivated Workload's quota is free at once, while its job is still running.
        (_, stage) if stage == LifecycleStatus::Finished || !new.is_active() => {
            state.queues.delete_workload(new);
            release(state, local, new);
        }
        (LifecycleStatus::Pending, LifecycleStatus::Pending)
            if new.is_on_hold() && local.has(KueueCore::HeldWorkloadNotQueued) =>
        {
            state.queues.delete_workload(new);
        }
        (LifecycleStatus::Pending, LifecycleStatus::Pending) => enqueue(state, local, new),
        (LifecycleStatus::Pending, _) => {
            state.queues.delete_workload(new);
            charge(state, local, new);
        }
        (LifecycleStatus::QuotaReserved | LifecycleStatus::Admitted, LifecycleStatus::Pending) => {
            state.quota.delete_workload(new.key());
            state.queues.second_pass.delete(new.key());
            match new.requeue_at().map(|at| at.time() - local.now()).filter(|backoff| !backoff.is_zero()) {
                None => enqueue(state, local, new),
                Some(_) if local.has(KueueCore::DelayedCheckRetries) => {}
                Some(backoff) => local.queue(BACKOFF_TIMERS).add_later(new.key(), backoff),
            }
            queue_associated_inadmissible_workloads_after(state, local, new);
        }
        _ => {
            charge(state, local, new);
            if may_make_room(local, old, new) {
                queue_associated_inadmissible_workloads_after(state, local, new);
            }
        }
    }
}

/// Whether an update of a Workload that holds quota may let a parked one in.
fn may_make_room(cache: &Cache, old: &Workload, new: &Workload) -> bool {
    let counts = || old.spec.pod_sets.iter().zip(&new.spec.pod_sets).map(|(old, new)| new.count.cmp(&old.count));
    let is_scaled_down = || counts().any(|change| change.is_lt()) && !counts().any(|change| change.is_gt());
    let class_is =
        |it: &Workload, kind: Kind| it.spec.priority_class_ref.as_ref().is_some_and(|it| it.kind == kind.name());
    let is_reprioritised = || {
        let priority = |it: &Workload| it.effective_priority(cache.has(KueueGate::PriorityBoost));
        (priority(old), &old.spec.priority_class_ref) != (priority(new), &new.spec.priority_class_ref)
            && !class_is(old, Kind::PriorityClass)
            && class_is(new, Kind::WorkloadPriorityClass)
    };
    old.is_admitted() && new.is_admitted() && old.status.reclaimable_pods != new.status.reclaimable_pods
        || cache.has(KueueGate::ElasticJobsViaWorkloadSlices) && is_scaled_down()
        || cache.has(KueueCore::PriorityChangeWakes) && is_reprioritised()
}

fn enqueue(state: &mut SharedState, cache: &Cache, workload: &Workload) {
    add_or_update_workload(state, cache, adjust_resources(cache, workload));
}

/// `AddOrUpdateWorkload` of the queue manager.
pub fn add_or_update_workload(state: &mut SharedState, cache: &Cache, workload: Workload) {
    if state.queues.add_or_update_workload(cache, workload.clone()) {
        state.forget_eviction(&workload);
    }
}

/// The charge follows from the admission, so the copy needs no defaults.
fn charge(state: &mut SharedState, cache: &Cache, workload: &Workload) {
    state.quota.add_or_update_workload(cache, workload.clone());
}

fn release(state: &mut SharedState, local: &mut Local, workload: &Workload) {
    state.quota.delete_workload(workload.key());
    queue_associated_inadmissible_workloads_after(state, local, workload);
}

/// It finds the cohort through the LocalQueue, so one that is stopped
/// or gone wakes nothing.
fn queue_associated_inadmissible_workloads_after(state: &mut SharedState, local: &mut Local, workload: &Workload) {
    if let Some(name) = state.queues.cluster_queue_for_workload(workload) {
        notify_retry_inadmissible(state, local, name);
    }
}

/// Queues a Workload whose requeue backoff has run out.
pub async fn end_backoff(cx: Ctx, key: Key) -> Result<Next, Error> {
    if let Some(workload) =
        cx.load::<Workload>(key).filter(|workload| workload.lifecycle_status() == LifecycleStatus::Pending)
    {
        state::effect(&cx, |state, local| enqueue(state, local, &workload));
    }
    Ok(Next::Done)
}

pub async fn begin_second_pass(cx: Ctx, key: Key) -> Result<Next, Error> {
    state::effect(&cx, |state, local| state.queues.queue_second_pass(local, key));
    Ok(Next::Done)
}

fn on_limit_range(local: &mut Local, event: WatchEvent<LimitRange>) {
    let (cache, namespace) = (local.cache, event.object().meta.namespace);
    queue_reconcile_for_pending(local, |it| it.meta.namespace == namespace);
    let [old, new] = [event.before(), event.after()].map(|it| it.map_or(&[][..], |range| &range.spec.limits[..]));
    if old != new && local.has(KueueCore::LimitRangeEditWakes) {
        // `retryInadmissibleForNamespace`.
        state::change(local, |state, local| {
            for workload in cache.list::<Workload>().filter(|it| it.meta.namespace == namespace && !it.is_reserved()) {
                queue_associated_inadmissible_workloads_after(state, local, workload);
            }
        });
    }
}

/// `resourceUpdatesHandler`: gives pending Workloads the defaults that now apply. Such changes are rare, so it scans.
fn queue_reconcile_for_pending(local: &mut Local, is_concerned: impl Fn(&Workload) -> bool) {
    let cache = local.cache;
    state::change(local, |state, _| {
        for workload in cache.list::<Workload>().filter(|it| !it.is_reserved() && is_concerned(it)) {
            enqueue(state, &cache, workload);
        }
    });
}

fn alters_cluster_queue(_: &Cache, event: WatchEvent<ClusterQueue>) -> bool {
    let WatchEvent::Updated { old, new } = event else { return true };
    new.meta.is_deleting()
        || old.spec.stop_policy != new.spec.stop_policy
        || old.spec.admission_checks != new.spec.admission_checks
        || old.spec.admission_checks_strategy != new.spec.admission_checks_strategy
}

fn alters_local_queue(_: &Cache, event: WatchEvent<LocalQueue>) -> bool {
    !matches!(event, WatchEvent::Updated { old, new } if !new.meta.is_deleting() && old.spec.stop_policy == new.spec.stop_policy)
}

fn queue_reconcile_for_workloads_of_cluster_queue(local: &mut Local, event: WatchEvent<ClusterQueue>) {
    let cache = local.cache;
    cache
        .select(Index::ClusterQueue(event.object().meta.name))
        .for_each(|queue| queue_reconcile_for_workloads_of_local_queue(local, queue));
}

fn queue_reconcile_for_workloads_of_local_queue(local: &mut Local, queue: &LocalQueue) {
    let cache = local.cache;
    for workload in cache.select::<Workload>(Index::LocalQueue(queue.meta.namespace, queue.meta.name)) {
        local.own_queue().add(workload.key());
    }
}
