//! The second queue, which removes the tracking finalizer from Pods that no sync will count.

use super::{ORPHANS, handlers::resolve_controller_ref, member::has_finalizer, pod_control};
use crate::{
    api::{Job, Key, Kind, Pod, Typed},
    apiserver::{Error, Index, Read},
    releases::{K8sGate, Kcm},
    runtime::{Cache, Ctx, Local, Next},
};

/// `enqueueLabelSelector`, or `cleanupPodFinalizers` before it. A Job's key in this queue stands for its Pods.
pub fn enqueue_label_selector(local: &mut Local, job: &Job) {
    let cache = local.cache;
    let mut queue = local.queue(ORPHANS);
    if cache.has(Kcm::OrphansBySelector) {
        return queue.add(job.key());
    }
    let is_controlled = |pod: &&Pod| pod.meta.controller().is_some_and(|owner| owner.uid == job.meta.uid);
    for pod in cache.select::<Pod>(Index::Owner(job.key())).filter(is_controlled).filter(|pod| has_finalizer(pod)) {
        queue.add(pod.key());
    }
}

pub async fn sync_orphan_pod(cx: Ctx, key: Key) -> Result<Next, Error> {
    if key.kind == Kind::Pod {
        if let Some(pod) = cx.load::<Pod>(key) {
            handle_single_orphan_pod(&cx, &pod).await?;
        }
        return Ok(Next::Done);
    }
    for pod in cx.select::<Pod>(Index::Owner(key)) {
        if handle_single_orphan_pod(&cx, &pod).await.is_err() && cx.has(Kcm::OrphanErrorRetried) {
            cx.effect(|local| local.own_queue().add_rate_limited(pod.key()));
        }
    }
    Ok(Next::Done)
}

async fn handle_single_orphan_pod(cx: &Ctx, pod: &Pod) -> Result<(), Error> {
    if !has_finalizer(pod) || !cx.read(|view| is_orphan(view, pod)) {
        return Ok(());
    }
    pod_control::remove_finalizer(cx, pod).await.or_else(Error::ignore_not_found)
}

fn is_orphan(cache: &Cache, pod: &Pod) -> bool {
    match resolve_controller_ref(cache, pod) {
        Some(job) => job.is_finished() && !(job.spec.is_foreign() && cache.has(K8sGate::JobManagedBy)),
        None => !cache.has(Kcm::OrphansOfJobsOnly) || pod.meta.controller_key().is_none_or(|key| key.kind == Kind::Job),
    }
}
