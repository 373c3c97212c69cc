//! The ClusterQueue controller.

use super::{
    cohort, dependencies,
    queue_status::{QueueStatusUpdate, update_status_if_changed, weighted_share},
    requeuer::notify_retry_inadmissible,
};
use crate::{
    api::{ClusterQueue, Condition, Key, Kind, Namespace, RESOURCE_IN_USE, Typed},
    apiserver::Error,
    controllers::kueue::{
        manager::{CLUSTER_QUEUE_CONTROLLER, conclude, leader_aware},
        queue::selects,
        state::{self, SharedState},
    },
    releases::KueueCore,
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    leader_aware(program, CLUSTER_QUEUE_CONTROLLER, Kind::ClusterQueue, reconcile)
        .watch(|local, event| state::change(local, |state, local| on_event(state, local, event)))
        .watch_if(
            |_, event| matches!(event, WatchEvent::Updated { .. }),
            |local, event| state::change(local, |state, local| on_namespace(state, local, event)),
        );
}

fn on_event(state: &mut SharedState, local: &mut Local, event: WatchEvent<ClusterQueue>) {
    let name = event.object().meta.name;
    local.enqueue_request(event.object().key());
    match event {
        WatchEvent::Added(queue) => {
            state.quota.add_cluster_queue(local, queue);
            state.queues.add_cluster_queue(local, queue);
            notify_retry_inadmissible(state, local, name);
        }
        WatchEvent::Updated { new, .. } if new.meta.is_deleting() => return,
        WatchEvent::Updated { old, new } => {
            state.quota.set_selector(new);
            if old.spec != new.spec {
                state.quota.update_cluster_queue(local.release(), new);
                state.queues.update_cluster_queue(new);
                notify_retry_inadmissible(state, local, name);
            }
            state.queues.is_signalled |=
                !old.status.conditions.is_true("Active") && new.status.conditions.is_true("Active");
        }
        WatchEvent::Deleted(_) => {
            state.quota.delete_cluster_queue(local.release(), name);
            state.queues.delete_cluster_queue(name);
        }
    }
    dependencies::notify_cluster_queue_update(state, local, event);
    cohort::on_cluster_queue(state, local, event.object());
}

/// `cqNamespaceHandler`: retries the queues that have come to select a namespace.
fn on_namespace(state: &mut SharedState, local: &mut Local, event: WatchEvent<Namespace>) {
    let WatchEvent::Updated { old, new } = event else { return };
    if state.quota.queues().any(|(_, queue)| queue.lacks_selector) {
        return local.crash(new.key(), "Cache.MatchingClusterQueues");
    }
    let gained = state.quota.queues().filter(|(_, queue)| selects(&queue.spec, new) && !selects(&queue.spec, old));
    for name in Vec::from_iter(gained.map(|(name, _)| name)) {
        notify_retry_inadmissible(state, local, name);
    }
    state.quota.is_stirred = true;
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(mut queue) = cx.load::<ClusterQueue>(key) else { return Ok(Next::Done) };
    let is_held = queue.meta.has_finalizer(RESOURCE_IN_USE);
    if queue.meta.is_deleting() {
        let is_empty = state::effect(&cx, |state, _| {
            state.quota.terminate_cluster_queue(key.name);
            state.quota.queue(key.name).is_none_or(|cached| cached.reserving_workloads.totals().reserving_count == 0)
        });
        if is_held && is_empty {
            queue.meta.remove_finalizer(RESOURCE_IN_USE);
            return conclude(cx.update(&queue).await);
        }
        if is_held && !cx.has(KueueCore::TerminatingStatusWritten) {
            return Ok(Next::Done);
        }
    } else if !is_held {
        queue.meta.add_finalizer(RESOURCE_IN_USE);
        match cx.update(&queue).await {
            Ok(stored) => queue = stored,
            failed => return conclude(failed),
        }
    }
    let updated = state::effect(&cx, |state, local| updated_status(state, local, &queue));
    let updated = updated.ok_or_else(|| Error::local("clusterQueue doesn't exist"))?;
    conclude(update_status_if_changed(&cx, &queue, &updated).await)
}

/// `updateCqStatusIfChanged`.
fn updated_status(state: &mut SharedState, cache: &Cache, queue: &ClusterQueue) -> Option<ClusterQueue> {
    let (name, mut updated) = (queue.meta.name, queue.clone());
    updated.status.fair_sharing = weighted_share(state, cache, Kind::ClusterQueue, name);
    let cached = state.quota.queue(name)?;
    let (reason, message) = state.quota.cluster_queue_readiness(cached, cache.release());
    let report = QueueStatusUpdate {
        active: Condition::new("Active", cached.is_active, reason, message, cache.now().stamp()),
        pending: state.queues.pending_in_cluster_queue(name)?,
        usage: Some((&cached.spec, cached.reserving_workloads.totals())),
        shows_borrowing: true,
    };
    report.write(&mut updated.status, queue.meta.generation);
    Some(updated)
}
