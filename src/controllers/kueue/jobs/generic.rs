//! What the job reconciler and the job webhooks need to know about a kind of job.

use super::podset::{BadPodSets, PodSetInfo};
use crate::{
    api::{OfKind, PodSet, ReclaimablePods, Str},
    apiserver::{Error, FieldErrors, Part},
    releases::Release,
    runtime::{Ctx, View},
};

/// How a job ended.
#[derive(Clone, Copy, Debug)]
pub struct JobEnding {
    pub success: bool,
    pub message: Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    WorkloadDeleted,
    /// With the reason of the `Evicted` condition.
    Evicted(Str),
    NoMatchingWorkload,
    NotAdmitted,
}

/// An order to stop a job.
pub struct StopOrder {
    pub reason: StopReason,
    /// The text of the `Stopped` Event.
    pub message: &'static str,
    /// What to restore. Empty when there is no Workload.
    pub infos: Vec<PodSetInfo>,
}

/// `jobframework.GenericJob`, for a job that is one object with a suspend field. `release` is always Kueue's.
pub trait GenericJob: OfKind {
    /// The reconciler's name in churn counts, such as `job`.
    const CONTROLLER: &'static str;
    /// The names of the mutating and the validating webhook.
    const WEBHOOKS: [&'static str; 2];
    /// The API version that Kueue is built with, for owner references.
    const API_VERSION: &'static str;
    /// Whether the validating webhook applies the rules for a new job to an updated one too.
    const REVALIDATES_ON_UPDATE: bool;

    /// Whether a job of this kind may name a prebuilt Workload.
    fn takes_prebuilt_workload(release: &Release) -> bool;

    /// Drops the fields that the Go types in this release of Kueue lack.
    fn forget_unknown_fields(&mut self, release: &Release);

    /// Whether Kueue takes the job for stopped.
    fn suspended(&self) -> bool;

    fn suspend(&mut self);

    /// Whether its status reports active Pods.
    fn is_active(&self) -> bool;

    fn finished(&self) -> Option<JobEnding>;

    fn pods_ready(&self, release: &Release) -> bool;

    fn pod_sets(&self, release: &Release) -> Vec<PodSet>;

    /// Unsuspends the job and adds the admission to its templates.
    fn run_with_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) -> Result<(), BadPodSets>;

    fn restore_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release);

    /// `JobWithReclaimablePods`. `None` for a kind that never reports any.
    fn reclaimable_pods(&self, _release: &Release) -> Option<Vec<ReclaimablePods>> {
        None
    }

    /// `JobWithPriorityClass`. `None` takes the class of the first pod set that names one.
    fn priority_class(&self) -> Option<Str> {
        None
    }

    /// What its Workload's `job-uid` label names, if that is not the job itself.
    fn labelled_uid(&self, _cx: &Ctx) -> Option<Str> {
        None
    }

    /// `stopJob`: one patch suspends and restores. Afterwards `self` is the server's last reply.
    async fn stop(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error> {
        if self.suspended() {
            return Ok(());
        }
        self.suspend();
        if !stop.infos.is_empty() {
            self.restore_pod_sets_info(&stop.infos, cx.release());
        }
        *self = cx.patch(Part::Main, self).await?;
        cx.event(self.key(), "Stopped", stop.message);
        Ok(())
    }

    /// `JobWithFinalize`.
    async fn finalize(&self, _cx: &Ctx) -> Result<(), Error> {
        Ok(())
    }

    /// What the mutating webhook does for this kind alone.
    fn apply_own_defaults(&mut self, _release: &Release) {}

    /// The validating webhook's rules for this kind alone.
    fn validate(_view: &View, _old: Option<&Self>, _new: &Self, _errors: &mut FieldErrors) {}
}
