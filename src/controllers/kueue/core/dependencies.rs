//! The ResourceFlavor and AdmissionCheck controllers, which keep each object until no ClusterQueue names it.

use std::time::Duration;

use super::requeuer::notify_retry_inadmissible;
use crate::{
    api::{AdmissionCheck, ClusterQueue, Key, Kind, RESOURCE_IN_USE, ResourceFlavor, Str, Typed},
    apiserver::Error,
    controllers::kueue::{
        cache::{CachedCheck, dependencies},
        manager::{CLUSTER_QUEUE_CONTROLLER, conclude, leader_aware},
        state::{self, SharedState},
        watchers::UPDATES_BATCH_PERIOD,
    },
    releases::{KueueCore, KueueGate},
    runtime::{Ctx, Local, Next, Program, WatchEvent},
};

const FLAVORS: &str = "resourceflavor";
const CHECKS: &str = "admissioncheck";

pub fn install(program: &mut Program) {
    leader_aware(program, FLAVORS, Kind::ResourceFlavor, reconcile)
        .watch(|local, event| state::change(local, |state, local| on_flavor(state, local, event)));
    leader_aware(program, CHECKS, Kind::AdmissionCheck, reconcile)
        .watch(|local, event| state::change(local, |state, local| on_check(state, local, event)));
}

/// An object that is being deleted stays in memory as it was.
fn is_terminating<T: Typed>(event: WatchEvent<T>) -> bool {
    matches!(event, WatchEvent::Updated { new, .. } if new.meta().is_deleting())
}

fn on_flavor(state: &mut SharedState, local: &mut Local, event: WatchEvent<ResourceFlavor>) {
    let key = event.object().key();
    if is_terminating(event) {
        return local.enqueue_request(key);
    }
    if event.object().spec.topology_name.is_some() && local.has(KueueGate::TopologyAwareScheduling) {
        let spec = event.after().map(|flavor| flavor.spec.clone());
        state.quota.change_tas(|tas| tas.set_flavor(key.name, spec, local.release()));
    }
    let mut woken = state.quota.set_flavor(key.name, event.after().map(|flavor| flavor.spec.clone()));
    match event {
        WatchEvent::Added(_) => {
            state.queues.is_signalled |= !woken.is_empty();
            local.enqueue_request(key);
        }
        WatchEvent::Updated { old, new } if old.spec != new.spec && local.has(KueueCore::FlavorEditWakes) => {
            woken = state.quota.cluster_queues_using(key);
        }
        _ => {}
    }
    if !matches!(event, WatchEvent::Updated { .. }) {
        notify_users(state, local, key);
    }
    wake_all(state, local, woken);
}

fn on_check(state: &mut SharedState, local: &mut Local, event: WatchEvent<AdmissionCheck>) {
    let key = event.object().key();
    if !is_terminating(event) {
        let cached = event.after().map(|check| CachedCheck {
            is_active: check.status.conditions.is_true("Active"),
            controller: if local.release().has_modelled_multikueue() { check.spec.controller_name } else { Str::EMPTY },
        });
        let woken = state.quota.set_check(key.name, cached);
        wake_all(state, local, woken);
    }
    if is_terminating(event) || matches!(event, WatchEvent::Added(_)) {
        local.enqueue_request(key);
    }
    notify_users(state, local, key);
}

fn wake_all(state: &mut SharedState, local: &mut Local, queues: Vec<Str>) {
    queues.into_iter().for_each(|name| notify_retry_inadmissible(state, local, name));
}

/// Has the ClusterQueues that name an object reconciled.
pub fn notify_users(state: &SharedState, local: &mut Local, used: Key) {
    let delay = if local.has(KueueCore::DependencyChangesBatched) { UPDATES_BATCH_PERIOD } else { Duration::ZERO };
    for name in state.quota.cluster_queues_using(used) {
        local.queue(CLUSTER_QUEUE_CONTROLLER).add_soon(Key::cluster(Kind::ClusterQueue, name), delay);
    }
}

/// Reconciles what a ClusterQueue was the last to name.
pub fn notify_cluster_queue_update(state: &SharedState, local: &mut Local, event: WatchEvent<ClusterQueue>) {
    let Some(old) = event.before().filter(|old| event.after().is_none_or(|new| new.spec != old.spec)) else { return };
    for used in dependencies(&old.spec).filter(|used| state.quota.cluster_queues_using(*used).is_empty()) {
        local.queue(if used.kind == Kind::ResourceFlavor { FLAVORS } else { CHECKS }).add(used);
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(mut object) = cx.find(key) else { return Ok(Next::Done) };
    let is_changed = if object.meta().is_deleting() {
        state::read(&cx, |state, _| state.quota.cluster_queues_using(key).is_empty())
            && object.meta_mut().remove_finalizer(RESOURCE_IN_USE)
    } else {
        object.meta_mut().add_finalizer(RESOURCE_IN_USE)
    };
    if is_changed { conclude(cx.update(&object).await) } else { Ok(Next::Done) }
}
