//! `JobReconciler.ReconcileGenericJob`: the steps that keep a job and its Workload in line, in upstream's order.

use std::time::Duration;

use super::{
    super::workload::{
        StatusWriter, UnadmittedReason, finalize_orphaned_workload, finish, patch_admission_status, remove_finalizer,
    },
    admitted::{self, StartError},
    composable::{ComposableJob, EarlyExit, SingleObjectJob},
    elastic, ensure,
    generic::{GenericJob, StopOrder, StopReason},
    marks,
    podset::PodSetInfo,
    priority, progress,
    scope::{self, AncestorError, Management},
    status,
};
use crate::{
    api::{Condition, Key, Kind, KueueConfig, Workload},
    apiserver::{DeleteOptions, Error, Index, Lock, Part, Propagation, Reason},
    releases::{KueueCore, KueueGate, KueueJobs},
    runtime::{Ctx, Next},
};

/// The reconciler of every kind of job that is one object.
pub async fn reconcile<J: GenericJob>(cx: Ctx, key: Key) -> Result<Next, Error> {
    reconcile_generic_job(&cx, key, cx.load::<J>(key)).await
}

pub async fn reconcile_generic_job<J: GenericJob>(cx: &Ctx, key: Key, job: Option<J>) -> Result<Next, Error> {
    let mut job = match job {
        Some(job) if !job.meta().is_deleting() => job,
        mut gone => {
            let mut workloads = cx.select::<Workload>(Index::Owner(key));
            if let Some(job) = gone.take_if(|_| cx.has(KueueJobs::WorkloadsOutliveDeletingJob)) {
                job.finalize(cx).await.or_else(Error::ignore_not_found)?;
                // A deletion in the foreground waits for the Workloads that the garbage collector has deleted.
                workloads.retain(|workload| workload.meta.is_deleting());
            }
            finalize_workloads(cx, workloads).await?;
            if let Some(job) = gone {
                job.finalize(cx).await.or_else(Error::ignore_not_found)?;
            }
            return Ok(Next::Done);
        }
    };
    match cx.read(|view| scope::management(view, J::KIND, job.meta())) {
        Management::TopLevel => return manage(cx, &mut SingleObjectJob(job)).await,
        Management::Child { may_run: false }
            if !cx.has(KueueGate::SkipChildJobSuspension) && job.finished().is_none() && !job.suspended() =>
        {
            job.suspend();
            cx.patch(Part::Main, &job).await?;
            cx.event(key, "Suspended", "Kueue managed child job suspended");
        }
        Management::Child { .. } | Management::Unmanaged => {}
        Management::Unknown(error) => {
            if matches!(error, AncestorError::TooDeep) {
                cx.event(key, "JobNestingTooDeep", scope::too_deep_message());
            }
            return Err(error.into());
        }
    }
    Ok(Next::Done)
}

/// `finalizeWorkloads`, for a job that is gone or being deleted. Deleting them is the garbage collector's work.
pub async fn finalize_workloads(cx: &Ctx, workloads: impl IntoIterator<Item = Workload>) -> Result<(), Error> {
    let finishes = cx.has(KueueJobs::JobFinishesOrphans) && cx.has(KueueGate::FinishOrphanedWorkloads);
    for workload in workloads {
        finalize_orphaned_workload(cx, &workload, finishes && workload.meta.controller().is_some()).await?;
    }
    Ok(())
}

/// Everything that follows for a job that Kueue manages and that has no ancestor.
pub async fn manage(cx: &Ctx, job: &mut impl ComposableJob) -> Result<Next, Error> {
    let steps = async {
        match ensure::ensure_one_workload(cx, job).await? {
            Some(workload) => with_workload(cx, job, workload).await,
            None if job.finished(cx).is_some() => Ok(job.finalize(cx).await.map(|()| Next::Done)?),
            None => handle_job_with_no_workload(cx, job).await,
        }
    };
    match steps.await {
        Ok(next) => Ok(next),
        Err(EarlyExit::GiveUp) => Ok(Next::Done),
        Err(EarlyExit::Retry(error)) => Err(error),
    }
}

pub async fn stop_job(
    cx: &Ctx,
    job: &mut impl ComposableJob,
    workload: Option<&Workload>,
    reason: StopReason,
    message: &'static str,
) -> Result<(), Error> {
    let pod_sets = workload.into_iter().flat_map(|workload| &workload.spec.pod_sets);
    let infos = pod_sets.map(|pod_set| PodSetInfo::from_pod_set(pod_set, cx.release())).collect();
    job.stop(cx, &StopOrder { reason, message, infos }).await
}

async fn handle_job_with_no_workload(cx: &Ctx, job: &mut impl ComposableJob) -> Result<Next, EarlyExit> {
    let is_prebuilt = marks::prebuilt_workload_name_for(job.meta(), cx.release()).is_some();
    if is_prebuilt {
        stop_job(cx, job, None, StopReason::NoMatchingWorkload, "missing workload").await?;
    }
    if job.is_active(cx) && !marks::is_elastic(job.meta(), cx.release()) {
        return Ok(Next::Done);
    }
    if is_prebuilt {
        let retries = cx.has(KueueJobs::MissingPrebuiltRetried);
        return if retries { Err(Error::local("prebuilt workload not found").into()) } else { Ok(Next::Done) };
    }
    let workload = ensure::prepare_workload(cx, job).await?;
    match cx.create(&workload).await {
        Err(error) if error.reason == Reason::AlreadyExists && !cx.has(KueueJobs::CreateRetriedWithBackoff) => {
            return Ok(Next::Soon(Duration::from_nanos(1)));
        }
        created => drop(created?),
    }
    let (namespace, name) = (workload.meta.namespace, workload.meta.name);
    cx.event(job.key(), "CreatedWorkload", format_args!("Created Workload: {namespace}/{name}"));
    Ok(Next::Done)
}

async fn with_workload(cx: &Ctx, job: &mut impl ComposableJob, mut workload: Workload) -> Result<Next, EarlyExit> {
    let workload = &mut workload;
    if let Some(condition) = job.custom_workload_conditions(cx, workload) {
        status::set_condition_and_update(cx, workload, condition).await?;
    } else if workload.is_finished() {
        job.finalize(cx).await?;
        announce_finish(cx, job, workload);
        remove_finalizer(cx, workload).await?;
    } else if workload.meta.is_deleting() {
        stop_job(cx, job, Some(workload), StopReason::WorkloadDeleted, "Workload is deleted").await?;
        remove_finalizer(cx, workload).await?;
    } else if let Some(outcome) = job.finished(cx) {
        let reason = if outcome.success { "Succeeded" } else { "Failed" };
        finish(cx, workload, reason, &outcome.message).await.map(drop).or_else(Error::ignore_not_found)?;
        announce_finish(cx, job, workload);
        job.finalize(cx).await?;
    } else if progress::report(cx, job, workload).await?.is_break() {
        // The write's own event brings the next reconcile.
    } else if let Some(eviction) = workload.status.conditions.find_true("Evicted").cloned() {
        return Ok(evict(cx, job, workload, &eviction).await?);
    } else {
        follow_admission(cx, job, workload).await?;
    }
    Ok(Next::Done)
}

fn announce_finish(cx: &Ctx, job: &impl ComposableJob, workload: &Workload) {
    let (namespace, name) = (workload.meta.namespace, workload.meta.name);
    cx.event(job.key(), "FinishedWorkload", format_args!("Workload '{namespace}/{name}' is declared finished"));
}

/// Stops the job of an evicted Workload, and gives up the quota once no Pod is active.
async fn evict(
    cx: &Ctx,
    job: &mut impl ComposableJob,
    workload: &mut Workload,
    eviction: &Condition,
) -> Result<Next, Error> {
    stop_job(cx, job, Some(workload), StopReason::Evicted(eviction.reason), eviction.message.as_str()).await?;
    if workload.is_reserved() && !job.is_active(cx) {
        clear_admission_after_eviction(cx, workload, eviction).await?;
    }
    handle_workload_after_deactivated_policy(cx, job, workload, eviction).await
}

pub async fn clear_admission_after_eviction(
    cx: &Ctx,
    workload: &mut Workload,
    eviction: &Condition,
) -> Result<(), Error> {
    let is_single_pod = workload.meta.controller_key().is_some_and(|owner| owner.kind == Kind::Pod);
    let requeues = match eviction.reason.as_str() {
        _ if is_single_pod && cx.has(KueueGate::SkipReassignmentForPodOwnedWorkloads) => false,
        "AdmissionCheck" => !cx.has(KueueCore::CheckEvictionBacksOff),
        reason => reason == "Preempted" || reason == "NodeFailures",
    };
    let writer = StatusWriter::of(cx);
    writer.set(workload, "Requeued", requeues, eviction.reason, eviction.message);
    let reason = UnadmittedReason::PendingEvaluation.with_fallback("Pending", cx.release());
    writer.unset_quota_reservation_with_condition(workload, reason, eviction.message);
    patch_admission_status(cx, workload, Lock::Version)
        .await
        .map(drop)
        .map_err(|error| error.context("clearing admission"))
}

async fn handle_workload_after_deactivated_policy(
    cx: &Ctx,
    job: &impl ComposableJob,
    workload: &Workload,
    eviction: &Condition,
) -> Result<Next, Error> {
    let is_kueues_doing = !workload.is_active() && eviction.reason.starts_with("DeactivatedDueTo");
    let retention = cx.config::<KueueConfig>().retention.after_deactivated_by_kueue;
    let Some(retention) = retention.filter(|_| is_kueues_doing) else { return Ok(Next::Done) };
    let left = eviction.last_transition_time.time() + retention - cx.now();
    if !left.is_zero() {
        return Ok(Next::After(left));
    }
    match cx.delete(job.key(), DeleteOptions::propagating(Propagation::Background)).await {
        Ok(()) => {
            cx.event(job.key(), "Deleted", "Deleted job: deactivation retention period expired");
            job.finalize(cx).await?;
        }
        Err(error) => error.ignore_not_found()?,
    }
    Ok(Next::Done)
}

/// Makes the job run exactly when its Workload is admitted.
async fn follow_admission(cx: &Ctx, job: &mut impl ComposableJob, workload: &mut Workload) -> Result<(), EarlyExit> {
    let is_elastic = marks::is_elastic(job.meta(), cx.release());
    match (job.suspended(), workload.is_admitted()) {
        (true, true) => start_job(cx, job, workload).await?,
        (true, false) => keep_waiting(cx, job, workload).await?,
        (false, false) if !is_elastic => {
            stop_job(cx, job, Some(workload), StopReason::NotAdmitted, "Not admitted by cluster queue").await?;
        }
        (false, true) if is_elastic && elastic::is_ungated_by_job_reconciler(cx.release()) => {
            elastic::start_workload_slice_pods(cx, job.key()).await?
        }
        (false, _) => {}
    }
    Ok(())
}

/// A refusal by a webhook is retried without end, while the Workload keeps its quota.
async fn start_job(cx: &Ctx, job: &mut impl ComposableJob, workload: &Workload) -> Result<(), Error> {
    let queue = workload.admitted_to().unwrap_or_default();
    let started = match cx.read(|view| admitted::get_pod_sets_info_from_status(view, workload)) {
        Ok(infos) => job.run(cx, &infos, queue).await,
        Err(error) => Err(error),
    };
    match started {
        Ok(()) => Ok(()),
        Err(StartError::Retry(error)) => Err(error),
        Err(StartError::Permanent(why)) => finish(cx, workload, "FailedToStart", &why.0).await.map(drop),
    }
}

async fn keep_waiting(cx: &Ctx, job: &mut impl ComposableJob, workload: &mut Workload) -> Result<(), EarlyExit> {
    let checks = workload.status.admission_checks.iter().filter(|_| workload.is_reserved());
    let pending = checks.filter(|check| check.state == "Pending" && !check.message.is_empty());
    let notes: Vec<_> = pending.map(|check| format!("{}: {}", check.name, check.message)).collect();
    if !notes.is_empty() {
        job.members().into_iter().for_each(|member| cx.event(member, "UpdatedAdmissionCheck", notes.join("; ")));
    }
    let queue = marks::queue_name_for_object(job.meta(), cx.release());
    if workload.spec.queue_name != queue && job.follows_queue_name(cx) {
        workload.spec.queue_name = queue;
        cx.update(workload).await?;
    } else if priority::needs_rebuild(cx, job.meta(), workload) {
        ensure::update_workload_to_match_job(cx, job, workload).await?;
    }
    Ok(())
}
