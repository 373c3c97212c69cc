//! What makes the Workload controller look at a Workload: changes in the manager at once, and in workers in batches.

use std::collections::BTreeMap;

use super::{collector, config_users, options, workload::reconcile};
use crate::{
    api::{AdmissionCheck, Key, Kind, KueueConfig, MULTIKUEUE_ORIGIN, MultiKueueConfig, Object, Str, Typed, Workload},
    apiserver::Read,
    controllers::kueue::{jobs::prebuilt_workload_name_for, manager::controller, watchers::UPDATES_BATCH_PERIOD},
    kinds,
    releases::KueueClusters,
    runtime::{Arrival, Cache, Local, Program, WatchEvent},
};

/// `deletedWlCache`: the last state of each Workload whose copies may still have to go.
#[derive(Clone, Default, Hash)]
pub struct DeletedWorkloads(pub BTreeMap<Key, Workload>);

pub fn install(program: &mut Program, workers: &[Str]) {
    let jobs = kinds::job_kinds()
        .filter(|kind| kinds::is_dispatchable(*kind) && program.config::<KueueConfig>().integrates(*kind));
    let kinds = Vec::from_iter([Kind::Workload].into_iter().chain(jobs));
    let mut builder = controller(program, "multikueue-workload", Kind::Workload, reconcile)
        .watch(on_workload)
        .watch_if(alters_workers, |local, event| {
            let checks = config_users(local, event.object().meta.name);
            checks.into_iter().for_each(|check| queue_workloads_for_admission_check(local, check));
        })
        .watch_if(names_new_config, |local, event| {
            queue_workloads_for_admission_check(local, event.object().meta.name)
        });
    for (&worker, &kind) in workers.iter().flat_map(|worker| kinds.iter().map(move |kind| (worker, kind))) {
        builder = builder.watch_remote(worker, kind, is_own, move |local, event| on_remote(local, worker, event));
    }
}

fn on_workload(local: &mut Local, event: WatchEvent<Workload>) {
    if let WatchEvent::Deleted(workload) = event
        && local.arrival != Arrival::Relisted
    {
        local.memory::<DeletedWorkloads>().0.insert(workload.key(), workload.clone());
    }
    local.enqueue_request(event.object().key());
}

fn alters_workers(_: &Cache, event: WatchEvent<MultiKueueConfig>) -> bool {
    event.before().is_some_and(|old| event.after().is_none_or(|new| new.spec.clusters != old.spec.clusters))
}

fn names_new_config(cache: &Cache, event: WatchEvent<AdmissionCheck>) -> bool {
    let is_new = |new: &AdmissionCheck| event.before().is_none_or(|old| old.spec.parameters != new.spec.parameters);
    cache.has(KueueClusters::NewConfigRequeues) && event.after().is_some_and(|new| new.is_multikueue() && is_new(new))
}

/// Such changes are rare, so it scans.
fn queue_workloads_for_admission_check(local: &mut Local, check: Str) {
    let cache = local.cache;
    for workload in cache.list::<Workload>().filter(|it| it.status.admission_checks.iter().any(|it| it.name == check)) {
        local.own_queue().add_soon(workload.key(), UPDATES_BATCH_PERIOD);
    }
}

/// The label selector of the watches.
fn is_own(cache: &Cache, event: WatchEvent<Object>) -> bool {
    let origin = options(cache.config()).origin;
    event.before().into_iter().chain(event.after()).any(|it| it.meta().labels.value(MULTIKUEUE_ORIGIN) == origin)
}

fn on_remote(local: &mut Local, worker: Str, event: WatchEvent<Object>) {
    let (meta, is_workload) = (event.object().meta(), event.object().kind() == Kind::Workload);
    let name = if is_workload { Some(meta.name) } else { prebuilt_workload_name_for(meta, local.release()) };
    let Some(key) = name.map(|name| Key::new(Kind::Workload, meta.namespace, name)) else { return };
    if local.find(key).is_some() {
        local.own_queue().add_soon(key, UPDATES_BATCH_PERIOD);
    }
    if is_workload && event.after().is_some() && collector::is_garbage(local, key) {
        collector::plan_look(local, worker);
    }
}
