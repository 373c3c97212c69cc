//! What one reconcile acts on: a job that is one object, or a group of Pods.

use super::{
    admitted::{self, StartError},
    build,
    generic::{GenericJob, JobEnding, StopOrder},
    podset::PodSetInfo,
};
use crate::{
    api::{Condition, JOB_UID, Key, Meta, PodSet, ReclaimablePods, Str, Workload},
    apiserver::{Error, Index, Part},
    controllers::kueue::manager::NIL_DEREFERENCE,
    releases::KueueJobs,
    runtime::Ctx,
};

/// Why a reconcile ends early.
pub enum EarlyExit {
    Retry(Error),
    /// An `UnretryableError`: only a change to the job can help.
    GiveUp,
}

impl From<Error> for EarlyExit {
    fn from(error: Error) -> Self {
        Self::Retry(error)
    }
}

/// The Workload that describes a job, and those of its Workloads that do not.
#[derive(Default)]
pub struct Matching {
    pub matched: Option<Workload>,
    pub surplus: Vec<Workload>,
}

/// `GenericJob` together with `ComposableJob`.
pub trait ComposableJob {
    /// The object that Events are about. For a group this is its first Pod.
    fn key(&self) -> Key;
    fn meta(&self) -> &Meta;
    fn suspended(&self) -> bool;
    fn is_active(&self, cx: &Ctx) -> bool;
    fn finished(&self, cx: &Ctx) -> Option<JobEnding>;
    fn pods_ready(&self, cx: &Ctx) -> bool;
    fn pod_sets(&self, cx: &Ctx) -> Result<Vec<PodSet>, Error>;
    fn reclaimable_pods(&self, cx: &Ctx) -> Option<Vec<ReclaimablePods>>;
    fn equivalent_to_workload(&self, cx: &Ctx, workload: &Workload) -> Result<bool, Error>;
    async fn find_matching_workloads(&mut self, cx: &Ctx) -> Result<Matching, EarlyExit>;
    /// A new Workload, with no priority yet.
    async fn construct_workload(&mut self, cx: &Ctx) -> Result<Workload, EarlyExit>;
    /// Becomes the owner of a Workload, if it is not yet.
    async fn ensure_workload_ownership(&self, cx: &Ctx, workload: &mut Workload) -> Result<(), Error>;
    async fn run(&mut self, cx: &Ctx, infos: &[PodSetInfo], queue: Str) -> Result<(), StartError>;
    async fn stop(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error>;
    async fn finalize(&self, cx: &Ctx) -> Result<(), Error>;

    fn priority_class(&self) -> Option<Str> {
        None
    }

    /// `ForEach`.
    fn members(&self) -> Vec<Key> {
        vec![self.key()]
    }

    /// `CustomWorkloadConditions`, when the Workload does not show them yet.
    fn custom_workload_conditions(&self, _cx: &Ctx, _workload: &Workload) -> Option<Condition> {
        None
    }

    /// Whether a waiting Workload moves when the queue name changes.
    fn follows_queue_name(&self, _cx: &Ctx) -> bool {
        true
    }
}

/// A job that is one object.
pub struct SingleObjectJob<J>(pub J);

pub fn announce_start(cx: &Ctx, object: Key, queue: Str) {
    cx.event(object, "Started", format_args!("Admitted by clusterQueue {queue}"));
}

impl<J: GenericJob> ComposableJob for SingleObjectJob<J> {
    fn key(&self) -> Key {
        self.0.key()
    }

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn suspended(&self) -> bool {
        self.0.suspended()
    }

    fn is_active(&self, _: &Ctx) -> bool {
        self.0.is_active()
    }

    fn finished(&self, _: &Ctx) -> Option<JobEnding> {
        self.0.finished()
    }

    fn pods_ready(&self, cx: &Ctx) -> bool {
        self.0.pods_ready(cx.release())
    }

    fn pod_sets(&self, cx: &Ctx) -> Result<Vec<PodSet>, Error> {
        Ok(build::job_pod_sets(self.0.pod_sets(cx.release()), cx.release()))
    }

    fn reclaimable_pods(&self, cx: &Ctx) -> Option<Vec<ReclaimablePods>> {
        self.0.reclaimable_pods(cx.release())
    }

    fn priority_class(&self) -> Option<Str> {
        self.0.priority_class()
    }

    fn equivalent_to_workload(&self, cx: &Ctx, workload: &Workload) -> Result<bool, Error> {
        Ok(admitted::equivalent_to_workload(cx, self.meta(), self.suspended(), &self.pod_sets(cx)?, workload))
    }

    async fn find_matching_workloads(&mut self, cx: &Ctx) -> Result<Matching, EarlyExit> {
        let mut matching = Matching::default();
        for workload in cx.select::<Workload>(Index::Owner(self.key())) {
            let controller = workload.meta.controller_key();
            if cx.has(KueueJobs::OnlyControlledWorkloadsMatched) && controller != Some(self.key()) {
                continue;
            }
            if controller.is_none() && matching.matched.is_none() {
                return Err(Error::local(NIL_DEREFERENCE).into());
            }
            if matching.matched.is_none() && self.equivalent_to_workload(cx, &workload)? {
                matching.matched = Some(workload);
            } else {
                matching.surplus.push(workload);
            }
        }
        Ok(matching)
    }

    async fn construct_workload(&mut self, cx: &Ctx) -> Result<Workload, EarlyExit> {
        let name = build::new_workload_name(J::KIND, self.meta(), cx.release());
        let mut workload = build::new_workload(cx, name, self.meta(), self.pod_sets(cx)?);
        build::set_controller_reference(&mut workload, self.0.controller_reference(J::API_VERSION));
        self.0.labelled_uid(cx).into_iter().for_each(|uid| workload.meta.labels.insert(JOB_UID, uid));
        Ok(workload)
    }

    /// `EnsurePrebuiltWorkloadOwnership`.
    async fn ensure_workload_ownership(&self, cx: &Ctx, workload: &mut Workload) -> Result<(), Error> {
        if workload.meta.controller().is_none() {
            build::set_controller_reference(workload, self.0.controller_reference(J::API_VERSION));
            *workload = cx.update(workload).await?;
        }
        Ok(())
    }

    async fn run(&mut self, cx: &Ctx, infos: &[PodSetInfo], queue: Str) -> Result<(), StartError> {
        self.0.run_with_pod_sets_info(infos, cx.release())?;
        self.0 = cx.patch(Part::Main, &self.0).await?;
        announce_start(cx, self.key(), queue);
        Ok(())
    }

    async fn stop(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error> {
        self.0.stop(cx, stop).await
    }

    async fn finalize(&self, cx: &Ctx) -> Result<(), Error> {
        self.0.finalize(cx).await
    }
}
