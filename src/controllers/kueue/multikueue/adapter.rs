//! What MultiKueue does to each kind of job: hands it to a worker, and copies its status back.

use super::{not_cached, options};
use crate::{
    api::{Condition, Job, Key, Kind, MULTIKUEUE, MULTIKUEUE_ORIGIN, Meta, Object, QUEUE_NAME, Str, Typed},
    apiserver::{DeleteOptions, Error, Part, Propagation},
    controllers::kueue::{
        jobs::{GENERATED_LABELS, PREBUILT_WORKLOAD},
        state::SharedState,
    },
    kinds::ManagedBy,
    releases::KueueGate,
    runtime::{Ctx, View},
};

fn managed_by(job: &mut Object) -> Option<ManagedBy<'_>> {
    job.as_job_mut()?.managed_by()
}

/// Keeps the manager's own controllers off a job whose ClusterQueue dispatches to workers.
pub fn apply_default_for_managed_by(view: &View, job: &mut Object) {
    let (state, meta) = (SharedState::of(view), job.meta());
    let queue = Key::new(Kind::LocalQueue, meta.namespace, meta.labels.value(QUEUE_NAME));
    let queue = state.queues.cluster_queue_from_local_queue(queue).and_then(|name| state.quota.queue(name));
    if queue.is_some_and(|queue| !state.quota.checks_of(&queue.spec, MULTIKUEUE).is_empty())
        && view.has(KueueGate::MultiKueue)
        && let Some(ManagedBy { field, own, .. }) = managed_by(job)
        && field.is_none_or(|manager| manager == own)
    {
        *field = Some(MULTIKUEUE.into());
    }
}

/// `IsJobManagedByKueue`. Gives the reason if it is not.
pub fn unmanaged_reason(cx: &Ctx, key: Key) -> Result<Option<String>, Error> {
    let mut job = cx.find(key).ok_or_else(|| not_cached(key))?;
    let (manager, path) = managed_by(&mut job).map(|it| (it.field.unwrap_or_default(), it.path)).unwrap_or_default();
    Ok((manager != MULTIKUEUE).then(|| format!("Expecting {path} to be {MULTIKUEUE:?} not {manager:?}")))
}

/// `CloneObjectMetaForCreation`, with the manager's mark.
pub fn remote_meta(cx: &Ctx, local: &Meta) -> Meta {
    let Meta { name, namespace, mut labels, annotations, .. } = local.clone();
    labels.insert(MULTIKUEUE_ORIGIN, options(cx.config()).origin);
    Meta { name, namespace, labels, annotations, ..Meta::default() }
}

pub async fn fetch_if_present<T: Typed>(remote: &Ctx, key: Key) -> Result<Option<T>, Error> {
    remote.fetch(key).await.map(Some).or_else(|error| error.ignore_not_found().map(|()| None))
}

/// Whether the worker's job of this name is the manager's, if there is one.
async fn is_owned(remote: &Ctx, key: Key) -> Result<Option<bool>, Error> {
    let origin = options(remote.config()).origin;
    Ok(fetch_if_present::<Object>(remote, key).await?.map(|job| job.meta().labels.value(MULTIKUEUE_ORIGIN) == origin))
}

pub async fn delete_remote_object_if_owned(remote: &Ctx, key: Key) -> Result<(), Error> {
    if is_owned(remote, key).await? != Some(true) {
        return Ok(());
    }
    remote.delete(key, DeleteOptions::propagating(Propagation::Background)).await.or_else(Error::ignore_not_found)
}

/// `ValidateRemoteObjectOwnership` and `SyncJob`. Returns whether the copy of the status has to wait.
pub async fn sync_job(cx: &Ctx, remote: &Ctx, key: Key, workload: Str) -> Result<bool, Error> {
    if is_owned(remote, key).await? == Some(false) {
        return Err(Error::local("remote object is not owned by MultiKueue"));
    }
    let local = cx.find(key).ok_or_else(|| not_cached(key))?;
    let Some(copy) = fetch_if_present::<Object>(remote, key).await? else {
        return remote.create(&remote_job(cx, local, workload)).await.map(|_| false);
    };
    let mut synced = local.clone();
    let is_deferred = is_suspended(&local) && !is_suspended(&copy) && !copy.has_ended();
    match &mut synced {
        Object::Job(job) if is_deferred => mark_suspended(cx, job),
        synced => synced.copy_status(&copy),
    }
    if key.kind != Kind::Job || synced != local {
        cx.patch(Part::Status, &synced).await?;
    }
    Ok(is_deferred)
}

/// Only of a batch Job, whose status the API server checks against its spec.
fn is_suspended(job: &Object) -> bool {
    job.kind() == Kind::Job && job.as_job().and_then(|job| job.suspension()) == Some(true)
}

fn mark_suspended(cx: &Ctx, job: &mut Job) {
    if !job.status.conditions.is_true("Suspended") {
        let condition =
            Condition::new("Suspended", true, "MultiKueueAdapter", "Set by MultiKueue adapter", cx.now().stamp());
        job.status.conditions.set(condition);
    }
}

fn remote_job(cx: &Ctx, mut job: Object, workload: Str) -> Object {
    const LONGEST_LABEL: usize = 63;
    let mut meta = remote_meta(cx, job.meta());
    let is_annotated = cx.has(KueueGate::WorkloadIdentifierAnnotations) || workload.len() > LONGEST_LABEL;
    if is_annotated { &mut meta.annotations } else { &mut meta.labels }.insert(PREBUILT_WORKLOAD, workload);
    *job.meta_mut() = meta;
    job.clear_status();
    managed_by(&mut job).into_iter().for_each(|it| *it.field = None);
    if let Object::Job(job) = &mut job {
        job.spec.selector = None;
        for label in GENERATED_LABELS.into_iter().filter(|label| *label != "batch.kubernetes.io/job-name") {
            job.spec.template.meta.labels.remove(label);
        }
        if cx.has(KueueGate::MultiKueueBatchJobClearingTTLSecondsAfterFinishedOnWorkerCluster) {
            job.spec.ttl_seconds_after_finished = None;
        }
    }
    job
}
