//! `ensureOneWorkload`: finding the Workload that describes a job, and doing away with those that do not.

use super::{
    super::workload::{self, finish, remove_finalizer},
    build, elastic,
    generic::StopReason,
    marks, priority, reconciler,
    subject::{Halt, Matching, Subject},
};
use crate::{
    api::{ADMISSION_GATED_BY, Str, Typed, Workload},
    apiserver::{DeleteOptions, Error, Part},
    releases::{KueueCore, KueueGate, KueueJobs},
    runtime::Ctx,
};

/// The job's Workload, if it has one that fits it.
pub async fn one_workload(cx: &Ctx, job: &mut impl Subject) -> Result<Option<Workload>, Halt> {
    if let Some(name) = marks::prebuilt_workload(job.meta(), cx.release()) {
        return Ok(prebuilt(cx, job, name).await?);
    }
    if marks::is_elastic(job.meta(), cx.release())
        && let elastic::Slice::Fitting(slice) = elastic::ensure_slices(cx, job).await?
    {
        return Ok(slice);
    }
    let Matching { matched, mut surplus } = job.find_matching(cx).await?;
    let is_updatable = matched.is_none() && job.suspended() && surplus.first().is_some_and(|it| !it.is_reserved());
    let to_update = is_updatable.then(|| surplus.remove(0));
    if matched.is_none() && !job.suspended() && job.outcome(cx).is_none() {
        let (workload, message) = match &surplus[..] {
            [only] => (Some(only), "No matching Workload; restoring pod templates according to existent Workload"),
            _ => (None, "Missing Workload; unable to restore pod templates"),
        };
        let stopped = reconciler::stop(cx, job, workload, StopReason::NoMatchingWorkload, message).await;
        stopped.map_err(|error| error.context("stopping job with no matching workload"))?;
    }
    delete_surplus(cx, job, surplus, matched.is_some()).await?;
    if let Some(mut workload) = to_update {
        update_in_place(cx, job, &mut workload).await?;
        return Ok(Some(workload));
    }
    let Some(mut workload) = matched else { return Ok(None) };
    sync_admission_gates(cx, job, &mut workload).await?;
    priority::sync(cx, job, std::slice::from_mut(&mut workload)).await?;
    Ok(Some(workload))
}

/// `constructWorkload` and `prepareWorkload`.
pub async fn prepare(cx: &Ctx, job: &mut impl Subject) -> Result<Workload, Halt> {
    let mut workload = job.construct(cx).await?;
    build::set_priority(cx, job.meta(), job.priority_class(), &mut workload.spec)?;
    if marks::is_elastic(job.meta(), cx.release()) {
        elastic::link_slice(cx, job.key(), &mut workload)?;
    }
    Ok(workload)
}

/// `updateWorkloadToMatchJob`.
pub async fn update_in_place(cx: &Ctx, job: &mut impl Subject, workload: &mut Workload) -> Result<(), Halt> {
    let mut spec = prepare(cx, job).await?.spec.clone();
    let keeps_active = !cx.has(KueueJobs::UpdateReactivates) && !marks::is_elastic(job.meta(), cx.release());
    spec.active = if keeps_active { workload.spec.active } else { None };
    workload.spec = spec;
    *workload = cx.update(workload).await.map_err(|error| error.context("updating existed workload"))?;
    let path = workload.key().path();
    cx.event(job.key(), "UpdatedWorkload", format_args!("Updated not matching Workload for suspended job: {path}"));
    Ok(())
}

/// Adopts the Workload that the job names. One that does not describe the job is finished, and never replaced.
async fn prebuilt(cx: &Ctx, job: &impl Subject, name: Str) -> Result<Option<Workload>, Error> {
    let is_free = |it: &Workload| it.meta.controller().is_none_or(|owner| owner.uid == job.meta().uid);
    let Some(mut workload) = cx.get(job.meta().namespace, name).filter(is_free) else { return Ok(None) };
    job.adopt(cx, &mut workload).await?;
    let is_later_slice = marks::is_elastic(job.meta(), cx.release()) && elastic::predecessor(&workload).is_some();
    if is_later_slice || job.is_equivalent(cx, &workload)? {
        return Ok(Some(workload));
    }
    if !cx.has(KueueCore::FinishedByAdmissionManager) {
        // These releases apply the condition on every reconcile, over whatever finished the Workload before.
        workload.status.conditions.unset("Finished");
    }
    finish(cx, &workload, "OutOfSync", "The prebuilt workload is out of sync with its user job").await?;
    Ok(None)
}

/// Any deletion ends the reconcile with an error, so that it runs again on a fresher cache.
async fn delete_surplus(cx: &Ctx, job: &impl Subject, surplus: Vec<Workload>, has_match: bool) -> Result<(), Error> {
    let (count, mut deleted_any) = (surplus.len(), false);
    for workload in surplus {
        match delete(cx, &workload).await {
            Ok(true) => {
                deleted_any = true;
                let path = workload.key().path();
                cx.event(job.key(), "DeletedWorkload", format_args!("Deleted not matching Workload: {path}"));
            }
            Ok(false) => {}
            Err(error) => error.context("deleting not matching workload").ignore_not_found()?,
        }
    }
    let what = if has_match { "extra workloads" } else { "no matching workloads" };
    if deleted_any { Err(Error::local(format!("{what}: deleted {count} workloads"))) } else { Ok(()) }
}

/// Returns whether a delete was sent.
async fn delete(cx: &Ctx, workload: &Workload) -> Result<bool, Error> {
    if cx.has(KueueJobs::DeletingWorkloadLeftAlone) {
        return workload::delete(cx, workload).await;
    }
    remove_finalizer(cx, workload).await.or_else(Error::ignore_not_found)?;
    cx.delete(workload.key(), DeleteOptions::default()).await.map(|()| true)
}

/// `UpdateAdmissionGatedBy`.
async fn sync_admission_gates(cx: &Ctx, job: &impl Subject, workload: &mut Workload) -> Result<(), Error> {
    let gates = job.meta().annotations.value(ADMISSION_GATED_BY);
    if cx.has(KueueGate::AdmissionGatedBy) && gates != workload.meta.annotations.value(ADMISSION_GATED_BY) {
        build::copy_admission_gates(job.meta(), &mut workload.meta);
        *workload = cx.patch(Part::Main, workload).await?;
        cx.event(job.key(), "UpdatedWorkload", format_args!("Updated workload AdmissionGatedBy to {gates:?}"));
    }
    Ok(())
}
