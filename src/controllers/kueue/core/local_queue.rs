//! The LocalQueue controller.

use super::queue_status::{QueueStatusUpdate, update_status_if_changed};
use crate::{
    api::{
        ClusterQueue, ClusterQueueSpec, Condition, Key, Kind, KueueConfig, List, LocalQueue, LocalQueueFlavorStatus,
        ResourceGroup, Typed,
    },
    apiserver::{Error, Index, Read},
    controllers::kueue::{
        cache::{UsageTotals, is_stopped},
        fair_admission,
        manager::{LOCAL_QUEUE_CONTROLLER, conclude, leader_aware},
        state::{self, SharedState},
    },
    releases::{KueueCore, KueueGate},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    leader_aware(program, LOCAL_QUEUE_CONTROLLER, Kind::LocalQueue, reconcile)
        .has_routine_timers()
        .watch(|local, event| state::change(local, |state, local| on_event(state, local, event)))
        .watch_if(changes_conditions, on_cluster_queue);
}

/// The queue manager has only the LocalQueues that are not stopped.
fn on_event(state: &mut SharedState, local: &mut Local, event: WatchEvent<LocalQueue>) {
    let key = event.object().key();
    let target = |queue: &LocalQueue| (!is_stopped(queue.spec.stop_policy)).then_some(queue.spec.cluster_queue);
    if event.before().and_then(target) != event.after().and_then(target) {
        state.queues.delete_local_queue(key);
        if let Some(queue) = event.after().filter(|queue| target(queue).is_some()) {
            state.queues.add_local_queue(local, queue);
        }
    }
    if event.after().is_none() {
        state.usages.delete(key);
    }
    fair_admission::reorder(state, local, key);
    local.enqueue_request(key);
}

fn changes_conditions(_: &Cache, event: WatchEvent<ClusterQueue>) -> bool {
    !matches!(event, WatchEvent::Updated { old, new } if old.status.conditions == new.status.conditions)
}

/// `qCQHandler`.
fn on_cluster_queue(local: &mut Local, event: WatchEvent<ClusterQueue>) {
    let cache = local.cache;
    for queue in cache.select::<LocalQueue>(Index::ClusterQueue(event.object().meta.name)) {
        local.own_queue().add(queue.key());
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(queue) = cx.load::<LocalQueue>(key) else { return Ok(Next::Done) };
    let target = cx.named::<ClusterQueue>(queue.spec.cluster_queue);
    let updated = state::read(&cx, |state, view| updated_status(state, view, &queue, target.as_ref()));
    let updated = updated.ok_or_else(|| Error::local("localQueue doesn't exist or inactive"))?;
    let stored = match update_status_if_changed(&cx, &queue, &updated).await {
        Ok(stored) => stored,
        failed => return conclude(failed),
    };
    match &cx.config::<KueueConfig>().admission_fair_sharing {
        Some(config) if stored.status.conditions.is_true("Active") => fair_admission::sample(&cx, config, stored).await,
        _ => Ok(Next::Done),
    }
}

/// `UpdateStatusIfChanged`.
fn updated_status(
    state: &SharedState,
    cache: &Cache,
    queue: &LocalQueue,
    target: Option<&ClusterQueue>,
) -> Option<LocalQueue> {
    const CLOSED: &str = "Can't submit new workloads to clusterQueue";
    let (key, is_stopped) = (queue.key(), is_stopped(queue.spec.stop_policy));
    let (reason, message) = match target.map(|target| target.status.conditions.is_true("Active")) {
        _ if is_stopped => ("Stopped", "LocalQueue is stopped"),
        None => ("ClusterQueueDoesNotExist", CLOSED),
        Some(false) => ("ClusterQueueIsInactive", CLOSED),
        Some(true) if cache.has(KueueCore::LocalQueueReadyMessage) => {
            ("Ready", "Can submit new workloads to localQueue")
        }
        Some(true) => ("Ready", "Can submit new workloads to clusterQueue"),
    };
    let nothing = UsageTotals::default();
    let is_lost = reason == "ClusterQueueDoesNotExist" && cache.has(KueueCore::LostQueueUsageCleared);
    let cached = state.quota.queue(queue.spec.cluster_queue).filter(|_| !is_lost);
    let report = QueueStatusUpdate {
        active: Condition::new("Active", reason == "Ready", reason, message, cache.now().stamp()),
        pending: if is_stopped { 0 } else { state.queues.pending_in_local_queue(key)? },
        usage: cached
            .map(|it| (&*it.spec, it.reserving_workloads.local_totals(key.namespace, key.name).unwrap_or(&nothing))),
        shows_borrowing: false,
    };
    let mut updated = queue.clone();
    report.write(&mut updated.status, queue.meta.generation);
    let exposed = cached.filter(|_| cache.has(KueueGate::ExposeFlavorsInLocalQueue));
    updated.status.flavors = exposed.map(|it| flavors_on_offer(state, &it.spec)).unwrap_or_default();
    Some(updated)
}

fn flavors_on_offer(state: &SharedState, queue: &ClusterQueueSpec) -> List<LocalQueueFlavorStatus> {
    let describe = |name, group: &ResourceGroup| {
        let (flavor, mut resources) = (state.quota.flavor(name), group.covered_resources.to_vec());
        resources.sort_unstable();
        let (node_labels, node_taints) =
            flavor.map(|it| (it.node_labels.clone(), it.node_taints.clone())).unwrap_or_default();
        LocalQueueFlavorStatus { name, resources: resources.into(), node_labels, node_taints, ..Default::default() }
    };
    let groups = queue.resource_groups.iter();
    groups.flat_map(|group| group.flavors.iter().map(move |flavor| describe(flavor.name, group))).collect()
}
