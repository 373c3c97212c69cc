//! Finding a Job's Pods, adopting and releasing some on the way: `getPodsForJob` and `ClaimPods`.

use super::pod_control;
use crate::{
    api::{JOB_TRACKING_FINALIZER, Job, LabelSelector, Pod, Typed},
    apiserver::{Error, Index, Lock, Read, Reason},
    runtime::Ctx,
};

pub fn selects(job: &Job, pod: &Pod) -> bool {
    job.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
}

fn has_generated_selector(job: &Job) -> bool {
    let is_plain = |it: &LabelSelector| it.match_labels.len() == 1 && it.match_expressions.is_empty();
    job.spec.manual_selector != Some(true) && job.spec.selector.as_ref().is_some_and(is_plain)
}

/// Only a Job that `tracks` Pods by finalizer puts one on a Pod that it adopts.
pub async fn pods(cx: &Ctx, job: &Job, tracks: bool) -> Result<Vec<Pod>, Error> {
    let mut owned = if tracks && has_generated_selector(job) {
        cx.gather(|cache| cache.unspent_pods(job.key(), job.spec.pod_failure_policy.is_some()).cloned().collect())
    } else {
        cx.select::<Pod>(Index::Owner(job.key()))
    };
    owned.retain(|pod| pod.meta.controller().is_some_and(|owner| owner.uid == job.meta.uid));
    let estranged: Vec<Pod> = owned.extract_if(.., |pod| !selects(job, pod)).collect();
    if job.meta.is_deleting() {
        return Ok(owned);
    }
    let strays: Vec<Pod> = cx.read(|view| {
        let ownerless = view.select::<Pod>(Index::Ownerless(job.meta.namespace));
        ownerless.filter(|pod| !pod.meta.is_deleting() && selects(job, pod)).cloned().collect()
    });
    let mut result = Ok(());
    for pod in &estranged {
        result = result.and(release(cx, job, pod).await);
    }
    if !strays.is_empty() {
        recheck_deletion_timestamp(cx, job).await?;
    }
    for mut pod in strays {
        match adopt(cx, job, &pod, tracks).await {
            Ok(()) => {
                if tracks {
                    pod.meta.add_finalizer(JOB_TRACKING_FINALIZER);
                }
                owned.push(pod);
            }
            Err(error) => result = result.and(error.ignore_not_found()),
        }
    }
    result.map(|()| owned)
}

/// A Job that only the cache still shows must not adopt.
async fn recheck_deletion_timestamp(cx: &Ctx, job: &Job) -> Result<(), Error> {
    let fresh: Job = cx.fetch(job.key()).await?;
    if fresh.meta.uid != job.meta.uid || fresh.meta.is_deleting() {
        return Err(Error::local(format!("can't adopt Pods: original Job {} is gone", job.key().path())));
    }
    Ok(())
}

async fn adopt(cx: &Ctx, job: &Job, pod: &Pod, tracks: bool) -> Result<(), Error> {
    let reference = job.controller_reference("batch/v1");
    let change = move |pod: &mut Pod| {
        pod.meta.owner_references.retain(|owner| owner.uid != reference.uid);
        pod.meta.owner_references.push(reference.clone());
        if tracks {
            pod.meta.add_finalizer(JOB_TRACKING_FINALIZER);
        }
    };
    pod_control::patch(cx, pod, Lock::Uid, change).await
}

async fn release(cx: &Ctx, job: &Job, pod: &Pod) -> Result<(), Error> {
    let uid = job.meta.uid;
    let change = move |pod: &mut Pod| {
        pod.meta.owner_references.retain(|owner| owner.uid != uid);
        pod.meta.remove_finalizer(JOB_TRACKING_FINALIZER);
    };
    match pod_control::patch(cx, pod, Lock::Uid, change).await {
        // Another Pod has taken the name.
        Err(error) if error.reason == Reason::Invalid => Ok(()),
        result => result.or_else(Error::ignore_not_found),
    }
}
