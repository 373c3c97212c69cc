//! `ensureOneWorkload`: finding the Workload that describes a job, and doing away with those that do not.

use super::{
    super::workload::{self, finish, remove_finalizer},
    build,
    composable::{ComposableJob, EarlyExit, Matching},
    elastic,
    generic::StopReason,
    marks, priority, reconciler, timeouts,
};
use crate::{
    api::{ADMISSION_GATED_BY, Str, Typed, Workload},
    apiserver::{DeleteOptions, Error, Part},
    releases::{KueueCore, KueueGate, KueueJobs},
    runtime::Ctx,
};

/// The job's Workload, if it has one that fits it.
pub async fn ensure_one_workload(cx: &Ctx, job: &mut impl ComposableJob) -> Result<Option<Workload>, EarlyExit> {
    if let Some(name) = marks::prebuilt_workload_name_for(job.meta(), cx.release()) {
        return Ok(ensure_prebuilt_workload_in_sync(cx, job, name).await?);
    }
    if marks::is_elastic(job.meta(), cx.release())
        && let elastic::Slice::Fitting(mut slice) = elastic::ensure_workload_slices(cx, job).await?
    {
        if let Some(slice) = &mut slice {
            timeouts::update(cx, job, slice).await?;
        }
        return Ok(slice);
    }
    let Matching { matched, mut surplus } = job.find_matching_workloads(cx).await?;
    let is_updatable = matched.is_none() && job.suspended() && surplus.first().is_some_and(|it| !it.is_reserved());
    let to_update = is_updatable.then(|| surplus.remove(0));
    if matched.is_none() && !job.suspended() && job.finished(cx).is_none() {
        let (workload, message) = match &surplus[..] {
            [only] => (Some(only), "No matching Workload; restoring pod templates according to existent Workload"),
            _ => (None, "Missing Workload; unable to restore pod templates"),
        };
        let stopped = reconciler::stop_job(cx, job, workload, StopReason::NoMatchingWorkload, message).await;
        stopped.map_err(|error| error.context("stopping job with no matching workload"))?;
    }
    delete_surplus(cx, job, surplus, matched.is_some()).await?;
    if let Some(mut workload) = to_update {
        update_workload_to_match_job(cx, job, &mut workload).await?;
        return Ok(Some(workload));
    }
    let Some(mut workload) = matched else { return Ok(None) };
    update_admission_gated_by(cx, job, &mut workload).await?;
    priority::update_workload_priorities(cx, job, std::slice::from_mut(&mut workload)).await?;
    timeouts::update(cx, job, &mut workload).await?;
    Ok(Some(workload))
}

/// `constructWorkload` and `prepareWorkload`.
pub async fn prepare_workload(cx: &Ctx, job: &mut impl ComposableJob) -> Result<Workload, EarlyExit> {
    let mut workload = job.construct_workload(cx).await?;
    if cx.has(KueueGate::WorkloadLevelWaitForPodsReady) {
        timeouts::propagate(job.meta(), &mut workload.meta)?;
    }
    build::prepare_workload_priority(cx, job, &mut workload.spec)?;
    if marks::is_elastic(job.meta(), cx.release()) {
        elastic::prepare_workload_slice(cx, job.key(), &mut workload)?;
    }
    Ok(workload)
}

pub async fn update_workload_to_match_job(
    cx: &Ctx,
    job: &mut impl ComposableJob,
    workload: &mut Workload,
) -> Result<(), EarlyExit> {
    let mut spec = prepare_workload(cx, job).await?.spec.clone();
    let keeps_active = cx.has(KueueJobs::UpdateKeepsActive) && !marks::is_elastic(job.meta(), cx.release());
    spec.active = if keeps_active { workload.spec.active } else { None };
    workload.spec = spec;
    *workload = cx.update(workload).await.map_err(|error| error.context("updating existed workload"))?;
    let path = workload.key().path();
    cx.event(job.key(), "UpdatedWorkload", format_args!("Updated not matching Workload for suspended job: {path}"));
    Ok(())
}

/// Adopts the Workload that the job names. One that does not describe the job is finished, and never replaced.
async fn ensure_prebuilt_workload_in_sync(
    cx: &Ctx,
    job: &impl ComposableJob,
    name: Str,
) -> Result<Option<Workload>, Error> {
    let is_free = |it: &Workload| it.meta.controller().is_none_or(|owner| owner.uid == job.meta().uid);
    let Some(mut workload) = cx.get(job.meta().namespace, name).filter(is_free) else { return Ok(None) };
    job.ensure_workload_ownership(cx, &mut workload).await?;
    let is_later_slice =
        marks::is_elastic(job.meta(), cx.release()) && elastic::replacement_for_key(&workload).is_some();
    if is_later_slice || job.equivalent_to_workload(cx, &workload)? {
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
async fn delete_surplus(
    cx: &Ctx,
    job: &impl ComposableJob,
    surplus: Vec<Workload>,
    has_match: bool,
) -> Result<(), Error> {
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

async fn update_admission_gated_by(cx: &Ctx, job: &impl ComposableJob, workload: &mut Workload) -> Result<(), Error> {
    let gates = job.meta().annotations.value(ADMISSION_GATED_BY);
    if cx.has(KueueGate::AdmissionGatedBy) && gates != workload.meta.annotations.value(ADMISSION_GATED_BY) {
        build::propagate_admission_gated_by_annotation(job.meta(), &mut workload.meta);
        *workload = cx.patch(Part::Main, workload).await?;
        cx.event(job.key(), "UpdatedWorkload", format_args!("Updated workload AdmissionGatedBy to {gates:?}"));
    }
    Ok(())
}
