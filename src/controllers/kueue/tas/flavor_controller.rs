//! The controller that retries parked Workloads when a flavor with a Topology, or one of its Nodes, changes.

use crate::{
    api::{Key, Kind, Node, ResourceFlavor, Typed},
    apiserver::Error,
    controllers::kueue::{
        core::notify_retry_inadmissible,
        manager::leader_aware,
        state::{self, SharedState},
        watchers::UPDATES_BATCH_PERIOD,
    },
    releases::{KueueCore, KueueTas},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

const NAME: &str = "tas-resource-flavor";

pub fn install(program: &mut Program) {
    leader_aware(program, NAME, Kind::ResourceFlavor, reconcile)
        .watch_if(may_let_in, |local, event| local.enqueue_request(event.object().key()));
}

fn may_let_in(cache: &Cache, event: WatchEvent<ResourceFlavor>) -> bool {
    let is_news = match event {
        WatchEvent::Updated { old, new } if old.spec.topology_name == new.spec.topology_name => {
            old.spec != new.spec && cache.has(KueueCore::FlavorEditWakes)
        }
        _ => true,
    };
    is_news && event.object().spec.topology_name.is_some()
}

/// `NotifyNodeUpdate`. A heartbeat is no news.
pub fn notify_node_update(state: &SharedState, local: &mut Local, event: WatchEvent<Node>) {
    let properties = |node: &Node| {
        let conditions = Vec::from_iter(node.status.conditions.iter().map(|it| (it.r#type, it.is_true())));
        let marks = (node.meta.labels.clone(), node.meta.annotations.clone());
        (marks, node.spec.taints.clone(), node.spec.unschedulable, node.status.allocatable.clone(), conditions)
    };
    if event.before().map(properties) == event.after().map(properties) {
        return;
    }
    for flavor in event.before().into_iter().chain(event.after()).flat_map(|it| state.quota.tas().flavors_of_node(it)) {
        local.queue(NAME).add_soon(Key::cluster(Kind::ResourceFlavor, flavor), UPDATES_BATCH_PERIOD);
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    if cx.load::<ResourceFlavor>(key).is_some_and(|flavor| flavor.spec.topology_name.is_some()) {
        state::effect(&cx, |state, local| {
            let queues = if local.has(KueueTas::NodeChangeWakesUsersOnly) {
                state.quota.cluster_queues_using(key)
            } else {
                state.quota.queues().filter(|(_, queue)| queue.is_active).map(|(name, _)| name).collect()
            };
            queues.into_iter().for_each(|name| notify_retry_inadmissible(state, local, name));
        });
    }
    Ok(Next::Done)
}
