//! What one reconcile acts on: a job that is one object, or a group of Pods.

use super::{
    admitted::{self, StartError},
    build,
    generic::{GenericJob, Outcome, Stop},
    podset::PodSetInfo,
};
use crate::{
    api::{Condition, Key, Meta, PodSet, ReclaimablePods, Str, Workload},
    apiserver::{Error, Index, Part},
    runtime::Ctx,
};

/// Why a reconcile ends early.
pub enum Halt {
    Retry(Error),
    /// An `UnretryableError`: only a change to the job can help.
    GiveUp,
}

impl From<Error> for Halt {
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
pub trait Subject {
    /// The object that Events are about. For a group this is its first Pod.
    fn key(&self) -> Key;
    fn meta(&self) -> &Meta;
    fn suspended(&self) -> bool;
    fn active(&self, cx: &Ctx) -> bool;
    fn outcome(&self, cx: &Ctx) -> Option<Outcome>;
    fn pods_ready(&self, cx: &Ctx) -> bool;
    fn pod_sets(&self, cx: &Ctx) -> Result<Vec<PodSet>, Error>;
    fn reclaimable_pods(&self, cx: &Ctx) -> Option<Vec<ReclaimablePods>>;
    fn is_equivalent(&self, cx: &Ctx, workload: &Workload) -> Result<bool, Error>;
    async fn find_matching(&mut self, cx: &Ctx) -> Result<Matching, Halt>;
    /// A new Workload, with no priority yet.
    async fn construct(&mut self, cx: &Ctx) -> Result<Workload, Halt>;
    /// Becomes the owner of a Workload, if it is not yet.
    async fn adopt(&self, cx: &Ctx, workload: &mut Workload) -> Result<(), Error>;
    async fn start(&mut self, cx: &Ctx, infos: &[PodSetInfo], queue: Str) -> Result<(), StartError>;
    async fn stop(&mut self, cx: &Ctx, stop: &Stop) -> Result<(), Error>;
    async fn finalize(&self, cx: &Ctx) -> Result<(), Error>;

    fn priority_class(&self) -> Option<Str> {
        None
    }

    /// `ForEach`.
    fn members(&self) -> Vec<Key> {
        vec![self.key()]
    }

    /// `CustomWorkloadConditions`, when the Workload does not show them yet.
    fn own_condition(&self, _cx: &Ctx, _workload: &Workload) -> Option<Condition> {
        None
    }

    /// Whether a waiting Workload moves when the queue name changes.
    fn follows_queue_name(&self, _cx: &Ctx) -> bool {
        true
    }
}

/// A job that is one object.
pub struct Single<J>(pub J);

pub fn announce_start(cx: &Ctx, object: Key, queue: Str) {
    cx.event(object, "Started", format_args!("Admitted by clusterQueue {queue}"));
}

impl<J: GenericJob> Subject for Single<J> {
    fn key(&self) -> Key {
        self.0.key()
    }

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn suspended(&self) -> bool {
        self.0.suspended()
    }

    fn active(&self, _: &Ctx) -> bool {
        self.0.active()
    }

    fn outcome(&self, _: &Ctx) -> Option<Outcome> {
        self.0.outcome()
    }

    fn pods_ready(&self, cx: &Ctx) -> bool {
        self.0.pods_ready(cx.release())
    }

    fn pod_sets(&self, cx: &Ctx) -> Result<Vec<PodSet>, Error> {
        Ok(build::normalise(self.0.pod_sets(cx.release()), cx.release()))
    }

    fn reclaimable_pods(&self, cx: &Ctx) -> Option<Vec<ReclaimablePods>> {
        self.0.reclaimable_pods(cx.release())
    }

    fn priority_class(&self) -> Option<Str> {
        self.0.priority_class()
    }

    fn is_equivalent(&self, cx: &Ctx, workload: &Workload) -> Result<bool, Error> {
        Ok(admitted::is_equivalent(cx, self.meta(), self.suspended(), &self.pod_sets(cx)?, workload))
    }

    /// `FindMatchingWorkloads`.
    async fn find_matching(&mut self, cx: &Ctx) -> Result<Matching, Halt> {
        let mut matching = Matching::default();
        for workload in cx.select::<Workload>(Index::Owner(self.key())) {
            if matching.matched.is_none() && self.is_equivalent(cx, &workload)? {
                matching.matched = Some(workload);
            } else {
                matching.surplus.push(workload);
            }
        }
        Ok(matching)
    }

    /// `ConstructWorkload`.
    async fn construct(&mut self, cx: &Ctx) -> Result<Workload, Halt> {
        let name = build::workload_name(J::KIND, self.meta(), cx.release());
        let mut workload = build::new_workload(cx, name, self.meta(), self.pod_sets(cx)?);
        build::set_controller(&mut workload, self.0.controller_reference(J::API_VERSION));
        Ok(workload)
    }

    /// `EnsurePrebuiltWorkloadOwnership`.
    async fn adopt(&self, cx: &Ctx, workload: &mut Workload) -> Result<(), Error> {
        if workload.meta.controller().is_none() {
            build::set_controller(workload, self.0.controller_reference(J::API_VERSION));
            *workload = cx.update(workload).await?;
        }
        Ok(())
    }

    async fn start(&mut self, cx: &Ctx, infos: &[PodSetInfo], queue: Str) -> Result<(), StartError> {
        self.0.run(infos, cx.release())?;
        self.0 = cx.patch(Part::Main, &self.0).await?;
        announce_start(cx, self.key(), queue);
        Ok(())
    }

    async fn stop(&mut self, cx: &Ctx, stop: &Stop) -> Result<(), Error> {
        self.0.stop(cx, stop).await
    }

    async fn finalize(&self, cx: &Ctx) -> Result<(), Error> {
        self.0.finalize(cx).await
    }
}
