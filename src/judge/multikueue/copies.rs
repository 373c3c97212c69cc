//! Finds what the workers have of one of the manager's Workloads.

use crate::{
    api::{
        AdmissionCheck, AdmissionCheckState, Key, Kind, MULTIKUEUE_ORIGIN, MultiKueueCluster, MultiKueueConfig, Object,
        Str, Typed, Workload,
    },
    apiserver::{Index, Read},
    events::Cluster,
    judge::{context::CheckContext, jobs::family},
    kinds,
    releases::Component,
};

const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";

pub struct Copies<'a> {
    pub local: Option<&'a Workload>,
    pub check: Option<&'a AdmissionCheckState>,
    /// One for each worker that the manager is to use for it, and can.
    pub in_workers: Vec<WorkerCopy<'a>>,
}

pub struct WorkerCopy<'a> {
    pub cluster: Str,
    pub workload: Option<&'a Workload>,
    pub job: Option<&'a Object>,
}

/// The key of the manager's Workload that an object of any cluster bears on.
pub fn workload_of(cx: &CheckContext, object: &Object) -> Option<Key> {
    let meta = object.meta();
    let prebuilt = || meta.annotations.get(PREBUILT).or(meta.labels.get(PREBUILT));
    match object.kind() {
        Kind::Workload => Some(object.key()),
        kind if !kind.is_job() => None,
        _ => match prebuilt() {
            Some(name) => Some(Key::new(Kind::Workload, meta.namespace, *name)),
            None => cx.store.indexed(Kind::Workload, Index::Owner(object.key())).next().map(Typed::key),
        },
    }
}

fn is_usable(cx: &CheckContext, worker: &Cluster) -> bool {
    let is_active = |cluster: &MultiKueueCluster| cluster.status.conditions.is_true("Active");
    let is_down = |component| worker.state(component).is_some() && !worker.is_running(component);
    worker.is_reachable()
        && !Component::VERSIONED.into_iter().any(is_down)
        && cx.store.named(worker.name).is_some_and(is_active)
}

impl<'a> Copies<'a> {
    pub fn of(cx: &CheckContext<'a>, key: Key) -> Self {
        let local = cx.store.find(key).and_then(Object::to::<Workload>);
        let mut checks = local.into_iter().flat_map(|workload| &workload.status.admission_checks);
        let found = checks.find_map(|state| {
            Some((state, cx.store.named(state.name).filter(|it: &&AdmissionCheck| it.is_multikueue())?))
        });
        let config =
            found.and_then(|(_, check)| cx.store.named::<MultiKueueConfig>(check.spec.parameters.as_ref()?.name));
        let is_listed = |name| local.is_none() || config.is_some_and(|config| config.spec.clusters.contains(&name));
        let workers = cx.cluster.workers.iter().filter(|worker| is_listed(worker.name) && is_usable(cx, worker));
        let owner = local.and_then(|workload| workload.meta.controller_key());
        let in_workers = workers.map(|worker| WorkerCopy::of(cx, worker, key, owner)).collect();
        Self { local, check: found.map(|(state, _)| state), in_workers }
    }
}

impl<'a> WorkerCopy<'a> {
    fn of(cx: &CheckContext, worker: &'a Cluster, key: Key, owner: Option<Key>) -> Self {
        let origin =
            cx.cluster.installation(Component::Kueue).and_then(|it| Some(it.config.as_ref()?.multi_kueue.origin));
        let is_own =
            |object: &&Object| object.meta().labels.get(MULTIKUEUE_ORIGIN).is_some_and(|it| Some(*it) == origin);
        let workload = worker.store.find(key).filter(is_own).and_then(Object::to::<Workload>);
        // Where no Workload is left to name the job, its name is in the middle of theirs: `job-NAME-HASH`.
        let from_name = || {
            let (kind, name) = key.name.as_str().rsplit_once('-')?.0.split_once('-')?;
            let kind = kinds::job_kinds().find(|it| it.name().eq_ignore_ascii_case(kind))?;
            Some(Key::new(kind, key.namespace, name.into()))
        };
        let job =
            owner.or_else(|| workload?.meta.controller_key()).or_else(from_name).and_then(|job| worker.store.find(job));
        Self { cluster: worker.name, workload, job: job.filter(is_own).filter(|job| workload_of(cx, job) == Some(key)) }
    }

    pub fn is_running(&self) -> bool {
        self.job.is_some_and(|job| !family::is_suspended(job) && !job.has_ended() && !job.meta().is_deleting())
    }

    /// The Workload or else the job, unless its deletion is under way.
    pub fn anything(&self) -> Option<Key> {
        let workload = self.workload.filter(|it| !it.meta.is_deleting()).map(Typed::key);
        workload.or(self.job.filter(|it| !it.meta().is_deleting()).map(Typed::key))
    }
}
