//! The time limits on a Workload: until its Pods are ready, on its execution, and on its retention.

use std::time::Duration;

use crate::{
    api::{KueueConfig, Stamp, Str, Time, Typed, WaitForPodsReady, Workload, seconds, text},
    apiserver::{DeleteOptions, Error, Lock},
    controllers::kueue::workload::{Eviction, StatusWriter, delete, evict, patch_admission_status},
    releases::{KueueCore, Release},
    runtime::{Ctx, Next},
};

/// What the Workload waits for, and until when.
fn admitted_not_ready_workload(
    workload: &Workload,
    config: &WaitForPodsReady,
    release: &Release,
) -> Option<(&'static str, Time)> {
    let conditions = &workload.status.conditions;
    let admitted_at = conditions.find_true("Admitted")?.last_transition_time;
    let to_start = |since: Stamp| Some(("WaitForStart", since.time() + config.timeout));
    match conditions.find("PodsReady") {
        None => to_start(admitted_at),
        Some(ready) if ready.is_true() => None,
        Some(ready) if !release.has(KueueCore::PodsReadyRecovery) => {
            to_start(admitted_at.max(ready.last_transition_time))
        }
        Some(ready) => match ready.reason.as_str() {
            "WaitForScheduling" if config.unscheduled_timeout.is_some() => {
                let limit = config.unscheduled_timeout.filter(|_| workload.pods_scheduled() == Some(false));
                Some(("WaitForScheduling", admitted_at.time() + limit.unwrap_or(Duration::MAX).min(config.timeout)))
            }
            "WaitForStart" | "PodsReady" | "WaitForScheduling" => to_start(admitted_at),
            "WaitForRecovery" => {
                Some(("WaitForRecovery", ready.last_transition_time.time() + config.recovery_timeout?))
            }
            _ => None,
        },
    }
}

/// Returns how long is left, or zero. A write updates the copy.
async fn reconcile_not_ready_timeout(cx: &Ctx, workload: &mut Workload) -> Result<Duration, Error> {
    let config =
        cx.config::<KueueConfig>().wait_for_pods_ready.filter(|_| workload.is_active() && !workload.is_evicted());
    let deadline =
        config.and_then(|config| admitted_not_ready_workload(workload, &config.for_workload(workload), cx.release()));
    let Some((config, (cause, deadline))) = config.zip(deadline) else { return Ok(Duration::ZERO) };
    let now = cx.now();
    if now < deadline {
        return Ok(deadline - now);
    }
    let mut timed_out = workload.clone();
    let count = workload.status.requeue_state.as_ref().and_then(|state| state.count).unwrap_or(0).saturating_add(1);
    if config.backoff_limit_count.is_some_and(|limit| count > limit) {
        let message = "exceeding the maximum number of re-queuing retries";
        if StatusWriter::of(cx).set(&mut timed_out, "DeactivationTarget", true, "RequeuingLimitExceeded", message) {
            *workload = patch_admission_status(cx, &timed_out, Lock::Version).await?;
        }
        return Ok(Duration::ZERO);
    }
    let backoff = config.backoff_base.saturating_mul(1 << (count - 1).clamp(0, 31)).min(config.backoff_max);
    let state = timed_out.status.requeue_state.get_or_insert_default();
    (state.count, state.requeue_at) = (Some(count), state.requeue_at.max(Some((now + backoff).stamp())));
    let message = text!("Exceeded the PodsReady timeout {}", workload.key().path());
    *workload =
        evict(cx, timed_out, Eviction { reason: "PodsReadyTimeout", cause: Str::from(cause), message }, Lock::Version)
            .await?;
    Ok(Duration::ZERO)
}

/// Returns how long is left, or zero.
async fn reconcile_max_execution_time(cx: &Ctx, mut workload: Workload) -> Result<Duration, Error> {
    let is_enforced = cx.has(KueueCore::ExecutionTimeAccumulated)
        && (workload.is_active() || !cx.has(KueueCore::RejectionReachesEvicted));
    let limit = workload.spec.maximum_execution_time_seconds.filter(|_| is_enforced);
    let Some((limit, admitted)) = limit.zip(workload.status.conditions.find_true("Admitted")) else {
        return Ok(Duration::ZERO);
    };
    let past = workload.status.accumulated_past_execution_time_seconds.unwrap_or(0);
    let left = admitted.last_transition_time.time() + seconds(limit.saturating_sub(past)) - cx.now();
    if left.is_zero() && !workload.status.conditions.is_true("DeactivationTarget") {
        const REASON: &str = "MaximumExecutionTimeExceeded";
        StatusWriter::of(cx).set(
            &mut workload,
            "DeactivationTarget",
            true,
            REASON,
            "exceeding the maximum execution time",
        );
        workload.status.accumulated_past_execution_time_seconds = None;
        patch_admission_status(cx, &workload, Lock::Version).await?;
        cx.event(workload.key(), REASON, format_args!("The maximum execution time ({limit}s) exceeded"));
    }
    Ok(left)
}

/// Enforces the limits on a Workload that holds quota, and comes back when the next is due.
pub async fn enforce(cx: &Ctx, mut workload: Workload) -> Result<Next, Error> {
    let waits =
        [reconcile_not_ready_timeout(cx, &mut workload).await?, reconcile_max_execution_time(cx, workload).await?];
    Ok(waits.into_iter().filter(|wait| !wait.is_zero()).min().map_or(Next::Done, Next::After))
}

/// Deletes a finished Workload after `objectRetentionPolicies.workloads.afterFinished`.
pub async fn retain(cx: &Ctx, workload: &Workload, finished_at: Stamp) -> Result<Next, Error> {
    let Some(retention) = cx.config::<KueueConfig>().retention.after_finished else { return Ok(Next::Done) };
    let left = finished_at.time() + retention - cx.now();
    if !left.is_zero() {
        return Ok(Next::After(left));
    }
    let is_requested = if cx.has(KueueCore::OwnerlessWorkloadFinished) {
        delete(cx, workload).await?
    } else {
        cx.delete(workload.key(), DeleteOptions::default()).await.map(|()| true)?
    };
    if is_requested {
        cx.event(workload.key(), "Deleted", "Deleted finished workload due to elapsed retention");
    }
    Ok(Next::Done)
}
