//! Says why a job is not running, from the stored objects and Kueue's configuration alone.
//!
//! It needs no history and no look inside a process, so it serves a run of the model, a real cluster and a dump alike.
//! Where the checker's arithmetic finds no cause, it passes on what Kueue says.

mod cause;
mod job;
mod outside;
mod present;
mod queue;
mod room;
mod traits;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use self::queue::Queues;
pub use self::{
    cause::{Cause, Shortage},
    job::PRIORITY_CLASS,
    present::{JobState, Jobs},
    traits::{Traits, traits},
};
use crate::{
    api::{Key, Kind, Object, POD_GROUP_NAME, QUEUE_NAME, SUSPENDING_PARENT, Typed},
    apiserver::{Index, Read, Store},
    events::Cluster,
    releases::Component,
};

/// Owner references can form a cycle, and no modelled chain is as long as this.
const MOST_OWNERS: usize = 6;

/// The job that an object is part of: its topmost owner that is work, or for a Pod group the key of its Workload.
/// A Pod that Kueue gates for a serving kind waits by itself or with its group, and so is no part of that owner.
pub fn job_of(store: &Store, object: &Object) -> Key {
    let owner = |object: &&Object| {
        let (meta, reference) = (object.meta(), object.meta().controller()?);
        let is_apart = || {
            object.kind() == Kind::Pod
                && (meta.labels.contains(QUEUE_NAME) || meta.annotations.contains(SUSPENDING_PARENT))
        };
        let is_whole = |kind: Kind| kind.is_work() && !(kind.is_serving() && is_apart());
        store.find(reference.key(meta.namespace)).filter(|it| is_whole(it.kind()) && it.meta().uid == reference.uid)
    };
    let top = std::iter::successors(Some(object), owner).take(MOST_OWNERS).last().unwrap_or(object);
    let meta = top.meta();
    let group = meta.annotations.get(POD_GROUP_NAME).or(meta.labels.get(POD_GROUP_NAME));
    group.filter(|_| top.kind() == Kind::Pod).map_or(top.key(), |name| Key::new(Kind::Workload, meta.namespace, *name))
}

/// Whether an object shows that its job has started: it has a Pod that may be scheduled, or it has ended. Where
/// nothing would create Pods, admission is the start.
pub fn shows_start(cluster: &Cluster, object: &Object) -> bool {
    match object {
        Object::Pod(pod) => pod.spec.scheduling_gates.is_empty() || pod.is_terminal(),
        Object::Workload(workload)
            if workload.meta.controller().is_none_or(|it| !it.key(workload.meta.namespace).kind.is_work()) =>
        {
            workload.is_admitted() || workload.is_finished()
        }
        Object::Workload(workload) => cluster.state(Component::ControllerManager).is_none() && workload.is_admitted(),
        _ => object.as_job().is_some_and(|job| {
            // A Deployment's old ReplicaSets ask for nothing too, and say nothing of its start.
            let is_idle = || object.meta().controller().is_none() && (job.pods_wanted() == 0 || job.is_foreign());
            job.reports_active() || object.has_ended() || object.kind().is_serving() && is_idle()
        }),
    }
}

/// Each job that is stored, shows no start and is not passed over, with the root cause, in order of key.
pub fn waiting(cluster: &Cluster, is_passed_over: impl Fn(Key) -> bool) -> Vec<(Key, Cause)> {
    let store = &cluster.store;
    let (mut members, mut started) = (BTreeMap::<Key, Vec<&Object>>::new(), FxHashSet::default());
    for object in Kind::MODELLED.iter().filter(|kind| kind.is_work()).flat_map(|kind| store.all(*kind)) {
        let job = job_of(store, object);
        if is_passed_over(job) || shows_start(cluster, object) || job == object.key() && object.meta().is_deleting() {
            started.insert(job);
        } else if !object.meta().is_deleting() {
            members.entry(job).or_default().push(object);
        }
    }
    members.retain(|job, _| !started.contains(job));
    if members.is_empty() {
        return Vec::new();
    }
    let mut queues = Queues::new(cluster);
    members.into_iter().map(|(key, members)| (key, job::cause(cluster, &mut queues, key, &members))).collect()
}

/// Why a job had not started when it was deleted, while its Workloads are still stored.
pub fn deleted(cluster: &Cluster, job: &Object) -> Cause {
    let workloads = cluster.store.indexed(Kind::Workload, Index::Owner(job.key()));
    job::cause(cluster, &mut Queues::new(cluster), job.key(), &Vec::from_iter([job].into_iter().chain(workloads)))
}
