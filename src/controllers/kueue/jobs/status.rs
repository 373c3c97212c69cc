//! The parts of a Workload's status that the job reconciler applies under field managers of its own.

use crate::{
    api::{Condition, Conditions, ReclaimablePods, Workload},
    apiserver::{Error, Lock, Part},
    releases::KueueJobs,
    runtime::Ctx,
};

impl Conditions {
    /// What a server-side apply of one condition does. Unlike [`Conditions::set`], it moves the transition time.
    pub(super) fn apply(&mut self, condition: &Condition) {
        match self.iter().position(|stored| stored.r#type == condition.r#type) {
            Some(at) => self[at] = condition.clone(),
            None => self.push(condition.clone()),
        }
    }
}

fn lock(cx: &Ctx) -> Lock {
    if cx.has(KueueJobs::JobStatusAppliesLocked) { Lock::Version } else { Lock::Uid }
}

pub async fn set_condition_and_update(cx: &Ctx, workload: &Workload, mut condition: Condition) -> Result<(), Error> {
    condition.observed_generation = workload.meta.generation;
    cx.edit(Part::Status, workload, lock(cx), move |stored| stored.status.conditions.apply(&condition)).await.map(drop)
}

pub async fn update_reclaimable_pods(cx: &Ctx, workload: &Workload, pods: Vec<ReclaimablePods>) -> Result<(), Error> {
    let apply = move |stored: &mut Workload| stored.status.reclaimable_pods = pods.clone().into();
    cx.edit(Part::Status, workload, lock(cx), apply).await.map(drop)
}
