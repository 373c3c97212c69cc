//! Keeping a Workload's priority in line with its job's priority class label.

use super::{build, composable::ComposableJob, marks};
use crate::{
    api::{Key, Kind, Meta, PriorityClassRef, Str, Typed, Workload},
    apiserver::Error,
    releases::KueueJobs,
    runtime::Ctx,
};

fn priority_class_name(workload: &Workload) -> Str {
    workload.spec.priority_class_ref.as_ref().map(|class| class.name).unwrap_or_default()
}

/// Whether the label decides this Workload's class. It does not when the class is a Pod PriorityClass.
fn follows_label(cx: &Ctx, workload: &Workload) -> bool {
    match &workload.spec.priority_class_ref {
        Some(class) => class.kind == Kind::WorkloadPriorityClass.name(),
        None if !cx.has(KueueJobs::AddedLabelFollowed) => false,
        None => !(workload.is_reserved() && cx.has(KueueJobs::PriorityReachesSlices)),
    }
}

/// Whether a waiting job's Workload is to be built again for its priority, as releases before [`update_workload_priorities`] did.
pub fn needs_rebuild(cx: &Ctx, job: &Meta, workload: &Workload) -> bool {
    let rebuilds = cx.has(KueueJobs::PriorityLabelMutable) && !cx.has(KueueJobs::PriorityMutableRunning);
    marks::workload_priority_class_name(job) != priority_class_name(workload)
        && (!cx.has(KueueJobs::PodPriorityLeftAlone) || (rebuilds && follows_label(cx, workload)))
}

/// The CRD lets a Workload with quota exchange one WorkloadPriorityClass for another, and change nothing else.
fn priority_ref_transition_allowed(workload: &Workload, wanted: &Option<PriorityClassRef>) -> bool {
    let is_kueues = |class: &Option<PriorityClassRef>| {
        class.as_ref().is_some_and(|it| it.kind == Kind::WorkloadPriorityClass.name())
    };
    let present = &workload.spec.priority_class_ref;
    !workload.is_reserved() || present == wanted || is_kueues(present) && is_kueues(wanted)
}

/// Once one Workload needs a new class, all of them get the class's present value.
pub async fn update_workload_priorities(
    cx: &Ctx,
    job: &impl ComposableJob,
    workloads: &mut [Workload],
) -> Result<(), Error> {
    update_priorities(cx, job.key(), job.meta(), job.priority_class(), workloads).await
}

/// The same for a job that is given by its parts.
pub async fn update_priorities(
    cx: &Ctx,
    job: Key,
    meta: &Meta,
    own_class: Option<Str>,
    workloads: &mut [Workload],
) -> Result<(), Error> {
    let label = marks::workload_priority_class_name(meta);
    let is_behind = |workload: &&Workload| priority_class_name(workload) != label && follows_label(cx, workload);
    let behind = workloads.iter().find(is_behind).filter(|_| cx.has(KueueJobs::PriorityMutableRunning));
    let Some(mut wanted) = behind.map(|workload| workload.spec.clone()) else { return Ok(()) };
    build::prepare_priority(cx, job, meta, own_class, &mut wanted)
        .map_err(|error| error.context("prepare workload priority"))?;
    for workload in workloads.iter_mut().filter(|workload| follows_label(cx, workload)) {
        if (&workload.spec.priority_class_ref, workload.spec.priority) == (&wanted.priority_class_ref, wanted.priority)
        {
            continue;
        }
        if cx.has(KueueJobs::ReservedPriorityRefKept)
            && !priority_ref_transition_allowed(workload, &wanted.priority_class_ref)
        {
            continue;
        }
        workload.spec.priority_class_ref = wanted.priority_class_ref.clone();
        workload.spec.priority = wanted.priority;
        *workload = cx.update(workload).await.map_err(|error| error.context("updating existing workload"))?;
        let path = workload.key().path();
        cx.event(job, "UpdatedWorkload", format_args!("Updated workload priority class: {path}"));
    }
    Ok(())
}
