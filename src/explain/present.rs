//! The jobs that are not running now, whether or not they ever did.

use std::collections::BTreeMap;

use super::{Cause, job, job_of, outside, queue::Queues};
use crate::{
    api::{Key, Kind, Object, Phase, Pod, QUEUE_NAME, Typed, Workload},
    apiserver::{Read, Store},
    events::Cluster,
};

/// Each job with its stored objects: itself, its Workloads, its child Jobs and its Pods.
pub struct Jobs<'a> {
    cluster: &'a Cluster,
    members: BTreeMap<Key, Vec<&'a Object>>,
    queues: Queues<'a>,
}

/// Where a job stands.
#[derive(Clone, Debug)]
pub enum JobState {
    Running,
    /// It has ended, is being deleted, asks for no Pods or is not there.
    Over,
    Waiting(Cause),
}

impl<'a> Jobs<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (store, mut members) = (&cluster.store, BTreeMap::<_, Vec<_>>::new());
        for object in Kind::MODELLED.iter().filter(|kind| kind.is_work()).flat_map(|kind| store.all(*kind)) {
            members.entry(job_of(store, object)).or_default().push(object);
        }
        members.retain(|job, members| match job.kind {
            Kind::Pod => members.iter().any(|it| is_batch(it)),
            // Its Pods speak for it, if it has any.
            kind if kind.is_serving() => {
                members.iter().any(|it| it.meta().labels.contains(QUEUE_NAME))
                    && !members.iter().any(|it| shows_running(it, false))
            }
            _ => true,
        });
        Self { cluster, members, queues: Queues::new(cluster) }
    }

    pub fn keys(&self) -> Vec<Key> {
        self.members.keys().copied().collect()
    }

    pub fn members(&self, job: Key) -> &[&'a Object] {
        self.members.get(&job).map_or(&[], Vec::as_slice)
    }

    /// The Workload that stands for a job now.
    pub fn workload(&self, job: Key) -> Option<&'a Workload> {
        job::workload(self.members(job))
    }

    pub fn state(&mut self, job: Key) -> JobState {
        let members = Vec::from_iter(self.members(job).iter().copied().filter(|it| !it.meta().is_deleting()));
        let own = self.members(job).iter().find(|it| it.key() == job);
        let is_over = |own: &&Object| {
            own.has_ended() || own.meta().is_deleting() || own.as_job().is_some_and(|it| it.pods_wanted() == 0)
        };
        if own.is_some_and(is_over) || members.iter().all(|it| it.has_ended()) {
            return JobState::Over;
        }
        if let Some(cause) = outside::blocked_pods(&members) {
            return JobState::Waiting(cause);
        }
        if members.iter().any(|it| shows_running(it, members.len() == 1)) {
            return JobState::Running;
        }
        let cause = job::cause(self.cluster, &mut self.queues, job, &members);
        JobState::Waiting(refined(&self.cluster.store, cause, &members))
    }
}

/// A Pod that is no part of a job counts only if Kueue queues it, or if it stands alone behind a gate.
fn is_batch(object: &Object) -> bool {
    object.to::<Pod>().is_none_or(|pod| {
        pod.meta.labels.contains(QUEUE_NAME) || pod.meta.controller().is_none() && !pod.spec.scheduling_gates.is_empty()
    })
}

/// A Workload speaks for a job only if nothing else of that job is stored.
fn shows_running(object: &Object, is_alone: bool) -> bool {
    match object {
        Object::Pod(pod) => pod.is_active() && pod.spec.scheduling_gates.is_empty(),
        Object::Workload(workload) => is_alone && workload.is_admitted(),
        _ => object.as_job().is_some_and(|job| job.reports_active()),
    }
}

/// What only a job that has run before, or a real cluster, can add to a cause that says little.
fn refined(store: &Store, cause: Cause, members: &[&Object]) -> Cause {
    let evicted = job::workload(members).filter(|it| it.is_reserved() && it.is_evicted());
    let mut pods = members.iter().filter_map(|it| it.to::<Pod>());
    let failed = pods.rfind(|pod| pod.status.phase == Phase::Failed);
    match cause {
        Cause::NotResumed if evicted.is_some() => Cause::NotReleased,
        Cause::NoPods => failed.map_or(cause, |pod| Cause::PodFailed(pod.key())),
        Cause::NoWorkload | Cause::NotResumed => outside::reported(store, members).unwrap_or(cause),
        cause => cause,
    }
}
