//! The controller's requests about Pods, with their Events: `RealPodControl`.

use super::{events, memory};
use crate::{
    api::{JOB_TRACKING_FINALIZER, Key, Pod, Typed},
    apiserver::{DeleteOptions, Error, Lock, Part},
    releases::K8sGate,
    runtime::Ctx,
};

pub async fn create(cx: &Ctx, job: Key, pod: Pod) -> Result<(), Error> {
    let created = cx.create(&pod).await;
    match &created {
        Ok(pod) => events::emit(cx, job, "SuccessfulCreate", format_args!("Created pod: {}", pod.meta.name)),
        Err(error) => events::emit(cx, job, "FailedCreate", format_args!("Error creating: {error}")),
    }
    created.map(|pod| note_write(cx, &pod))
}

pub async fn delete(cx: &Ctx, job: Key, pod: &Pod) -> Result<(), Error> {
    let deleted = cx.delete(pod.key(), DeleteOptions::default()).await;
    match &deleted {
        Ok(()) => events::emit(cx, job, "SuccessfulDelete", format_args!("Deleted pod: {}", pod.meta.name)),
        Err(error) if error.is_not_found() => {}
        Err(error) => events::emit(cx, job, "FailedDelete", format_args!("Error deleting: {error}")),
    }
    deleted
}

/// A strategic merge patch, which carries no resource version.
pub async fn patch(
    cx: &Ctx,
    pod: &Pod,
    lock: Lock,
    change: impl Fn(&mut Pod) + Send + Sync + 'static,
) -> Result<(), Error> {
    cx.edit(Part::Main, pod, lock, change).await.map(|pod| note_write(cx, &pod))
}

pub async fn remove_finalizer(cx: &Ctx, pod: &Pod) -> Result<(), Error> {
    let remove = |pod: &mut Pod| {
        pod.meta.remove_finalizer(JOB_TRACKING_FINALIZER);
    };
    patch(cx, pod, Lock::None, remove).await
}

fn note_write(cx: &Ctx, pod: &Pod) {
    if !cx.has(K8sGate::StaleControllerConsistencyJob) {
        return;
    }
    if let Some(owner) = pod.meta.controller() {
        memory::update(cx, owner.key(pod.meta.namespace), |record| {
            let wrote = record.wrote_for(owner.uid);
            wrote.pod = wrote.pod.max(pod.meta.resource_version);
        });
    }
}
