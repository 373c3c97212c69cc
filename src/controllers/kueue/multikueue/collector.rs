//! Deletes from each worker the Workloads that the manager no longer has, with their jobs.
//!
//! Upstream looks once in every interval. A look that finds nothing changes nothing, so only those are played that
//! follow a sign of garbage.

use std::time::Duration;

use super::{
    adapter::delete_remote_object_if_owned,
    clusters::{RemoteClients, is_connected},
    options,
};
use crate::{
    api::{Key, Kind, MULTIKUEUE_ORIGIN, Str, Typed, Workload},
    apiserver::{DeleteOptions, Error, Read},
    controllers::kueue::manager::controller,
    kinds,
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

const NAME: &str = "multikueue-gc";

pub fn install(program: &mut Program) {
    controller(program, NAME, Kind::Namespace, run_gc).priority_queue(false).watch_if(
        |_, event: WatchEvent<Workload>| event.after().is_none_or(|workload| workload.meta.is_deleting()),
        |local, _| {
            let workers = Vec::from_iter(local.memory::<RemoteClients>().by_name.keys().copied());
            workers.into_iter().for_each(|worker| plan_look(local, worker));
        },
    );
}

pub fn is_garbage(cache: &Cache, key: Key) -> bool {
    cache.find(key).is_none_or(|workload| workload.meta().is_deleting())
}

/// Plays the next of the looks at one worker.
pub fn plan_look(local: &mut Local, worker: Str) {
    let (interval, now) = (options(local.config()).gc_interval, local.now());
    let age = now - local.memory::<RemoteClients>().began.unwrap_or(now);
    if let Some(spent) = age.as_nanos().checked_rem(interval.as_nanos()) {
        let wait = interval - Duration::from_nanos(spent as u64);
        local.queue(NAME).add_later(Key::cluster(Kind::MultiKueueCluster, worker), wait);
    }
}

async fn run_gc(cx: Ctx, key: Key) -> Result<Next, Error> {
    // Upstream only logs a failure, and tries again at the next look.
    if cx.read(|view| is_connected(view, key.name)) && collect(&cx, &cx.in_cluster(key.name)).await.is_err() {
        cx.effect(|local| plan_look(local, key.name));
    }
    Ok(Next::Done)
}

async fn collect(cx: &Ctx, remote: &Ctx) -> Result<(), Error> {
    let (origin, mut result) = (options(cx.config()).origin, Ok(()));
    for workload in remote.fetch_all(|it: &Workload| it.meta.labels.value(MULTIKUEUE_ORIGIN) == origin).await? {
        if cx.read(|view| is_garbage(view, workload.key())) {
            if let Some(job) = workload.meta.controller_key().filter(|job| kinds::is_dispatchable(job.kind)) {
                result = result.and(delete_remote_object_if_owned(remote, job).await);
            }
            let deleted = remote.delete(workload.key(), DeleteOptions::default()).await;
            result = result.and(deleted.or_else(Error::ignore_not_found));
        }
    }
    result
}
