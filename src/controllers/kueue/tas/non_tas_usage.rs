//! The controller that counts the room taken by Pods without an assignment, and retries Workloads when they leave.

use std::{collections::BTreeSet, time::Duration};

use super::usage::single_pod_requests;
use crate::{
    api::{Key, Kind, Node, Pod, Str, Time, Typed},
    apiserver::{Error, Read},
    controllers::{
        kueue::{core::notify_retry_inadmissible, manager::controller, state},
        placement::takes_room,
    },
    releases::KueueTas,
    runtime::{Cache, Ctx, Next, Program, Standby, WatchEvent},
};

const DRAINER: &str = "tas-freed-nodes";
const REQUEUE_BATCH_INTERVAL: Duration = Duration::from_secs(10);
/// The ticker starts with the manager. In the recordings it ticks one second after the first step.
const FIRST_TICK: Duration = Duration::from_secs(1);

/// The Nodes on which room has been freed since the last tick.
#[derive(Clone, Default, Hash)]
struct FreedNodes(BTreeSet<Str>);

pub fn install(program: &mut Program) {
    controller(program, "tas-non-tas-usage", Kind::Pod, reconcile)
        .on_standby(Standby::Works)
        .watch_if(changes_usage, |local, event| local.enqueue_request(event.object().key()));
    controller(program, DRAINER, Kind::Namespace, drain_pending_nodes).priority_queue(false).on_standby(Standby::Works);
}

/// `belongsToNonTASCache`.
fn is_counted(pod: &Pod) -> bool {
    takes_room(pod) && !pod.is_topology_aware()
}

fn changes_usage(cache: &Cache, event: WatchEvent<Pod>) -> bool {
    match event {
        WatchEvent::Added(pod) => is_counted(pod),
        WatchEvent::Updated { old, new } if is_counted(old) && is_counted(new) => {
            let place = |pod: &Pod| (pod.spec.node_name, single_pod_requests(&pod.spec, cache.release()));
            old.spec != new.spec && place(old) != place(new) && cache.has(KueueTas::MovedPodRecounted)
        }
        WatchEvent::Updated { old, new } => is_counted(old) != is_counted(new),
        WatchEvent::Deleted(pod) => !pod.spec.node_name.is_empty() && !pod.is_topology_aware(),
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let pod = cx.load::<Pod>(key).filter(is_counted);
    state::effect(&cx, |state, local| {
        let place = pod.as_ref().map(|pod| (pod.spec.node_name, single_pod_requests(&pod.spec, local.release())));
        let freed = state.quota.change_tas(|tas| tas.set_non_tas_pod(key, place));
        if let Some(node) = freed.filter(|_| local.has(KueueTas::FreedNodeWakes)) {
            local.memory::<FreedNodes>().0.insert(node);
            let delay = until_next_tick(local.cache.now());
            local.queue(DRAINER).add_soon(Key::cluster(Kind::Other("Requeue".into()), "tick".into()), delay);
        }
    });
    Ok(Next::Done)
}

fn until_next_tick(now: Time) -> Duration {
    let since_last = (now.0 - (Time::START + FIRST_TICK).0).rem_euclid(REQUEUE_BATCH_INTERVAL.as_nanos() as i64);
    REQUEUE_BATCH_INTERVAL - Duration::from_nanos(since_last as u64)
}

async fn drain_pending_nodes(cx: Ctx, _: Key) -> Result<Next, Error> {
    state::effect(&cx, |state, local| {
        let (FreedNodes(names), cache) = (std::mem::take(local.memory()), local.cache);
        let nodes = names.into_iter().filter_map(|name| cache.named::<Node>(name));
        for flavor in BTreeSet::from_iter(nodes.flat_map(|node| state.quota.tas().flavors_of_node(node))) {
            for queue in state.quota.cluster_queues_using(Key::cluster(Kind::ResourceFlavor, flavor)) {
                notify_retry_inadmissible(state, local, queue);
            }
        }
    });
    Ok(Next::Done)
}
