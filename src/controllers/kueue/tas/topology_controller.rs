//! The Topology controller, which keeps each Topology until no flavor names it.

use crate::{
    api::{Key, Kind, RESOURCE_IN_USE, ResourceFlavor, Topology, Typed},
    apiserver::Error,
    controllers::kueue::{
        core::{notify_retry_inadmissible, notify_users},
        manager::leader_aware,
        state::{self, SharedState},
        watchers::UPDATES_BATCH_PERIOD,
    },
    runtime::{Ctx, Local, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    leader_aware(program, "tas-topology", Kind::Topology, reconcile)
        .watch(|local, event| state::change(local, |state, local| on_topology(state, local, event)))
        .watch_if(
            |_, event| event.after().is_none(),
            |local, event: WatchEvent<ResourceFlavor>| {
                if let Some(name) = event.object().spec.topology_name {
                    local.own_queue().add_soon(Key::cluster(Kind::Topology, name), UPDATES_BATCH_PERIOD);
                }
            },
        );
}

fn on_topology(state: &mut SharedState, local: &mut Local, event: WatchEvent<Topology>) {
    let (key, levels) = (event.object().key(), event.after().map(Topology::levels));
    local.enqueue_request(key);
    if event.before().map(Topology::levels) == levels {
        return;
    }
    for flavor in state.quota.set_topology(key.name, levels) {
        let flavor = Key::cluster(Kind::ResourceFlavor, flavor);
        notify_users(state, local, flavor);
        for queue in state.quota.cluster_queues_using(flavor).into_iter().filter(|_| event.after().is_some()) {
            notify_retry_inadmissible(state, local, queue);
            state.queues.is_signalled = true;
        }
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(mut topology) = cx.load::<Topology>(key) else { return Ok(Next::Done) };
    let is_changed = if topology.meta.is_deleting() {
        state::read(&cx, |state, _| state.quota.tas().flavors_of_topology(key.name).is_empty())
            && topology.meta.remove_finalizer(RESOURCE_IN_USE)
    } else {
        topology.meta.add_finalizer(RESOURCE_IN_USE)
    };
    if is_changed {
        cx.update(&topology).await?;
    }
    Ok(Next::Done)
}
