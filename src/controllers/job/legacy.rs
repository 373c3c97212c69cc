//! Counting without finalizers, as controllers before 1.27 do for a Job that lacks the tracking annotation.

use super::{member::has_finalizer, pod_control, sync::SyncContext};
use crate::{
    api::{JOB_TRACKING_FINALIZER, Job, text},
    apiserver::{Error, Lock, Part},
    releases::{K8sGate, Kcm},
    runtime::Ctx,
};

/// With the gate off, the annotation is removed so that turning it on changes nothing.
pub async fn tracking_uncounted_pods(cx: &Ctx, job: &Job) -> Result<bool, Error> {
    if cx.has(Kcm::AlwaysTracksByFinalizer) {
        return Ok(true);
    }
    let is_annotated = job.meta.annotations.contains(JOB_TRACKING_FINALIZER);
    if !is_annotated || cx.has(K8sGate::JobTrackingWithFinalizers) {
        return Ok(is_annotated);
    }
    let remove = |job: &mut Job| {
        job.meta.annotations.remove(JOB_TRACKING_FINALIZER);
    };
    cx.edit(Part::Main, job, Lock::None, remove).await.map(|_| false)
}

impl SyncContext {
    /// The counters are those of the Pods that exist, so a Pod that is removed is forgotten.
    pub async fn record_untracked(&mut self, is_stale: bool) -> Result<(), Error> {
        let held = self.pods.iter().filter(|pod| has_finalizer(pod));
        let released = self.cx.all(held.map(|pod| pod_control::remove_finalizer(&self.cx, pod))).await;
        released.into_iter().try_for_each(|result| result.or_else(Error::ignore_not_found))?;
        let status = &mut self.job.status;
        if !is_stale && self.outcome.is_none() && (status.succeeded, status.failed) == (self.succeeded, self.failed) {
            return Ok(());
        }
        (status.succeeded, status.failed, status.uncounted_terminated_pods) = (self.succeeded, self.failed, None);
        status.completed_indexes = text!("{}", self.indexes.succeeded);
        let finished = self.enact_job_finished();
        self.write_status().await?;
        finished.into_iter().for_each(|outcome| self.record_job_finished(outcome));
        Ok(())
    }
}
