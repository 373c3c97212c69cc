//! What the job reconciler tells a Workload about its job's Pods: how many are reclaimable, and whether all are ready.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{composable::ComposableJob, status};
use crate::{
    api::{Condition, KueueConfig, ReclaimablePods, Workload},
    apiserver::Error,
    releases::{KueueCore, KueueGate, KueueJobs},
    runtime::Ctx,
};

pub const NOT_READY: &str = "Not all pods are ready or succeeded";

/// Makes at most one report, and says whether that ends the reconcile.
pub async fn report(cx: &Ctx, job: &impl ComposableJob, workload: &Workload) -> Result<ControlFlow<()>, Error> {
    if let Some(pods) = changed_reclaimable_pods(cx, job, workload) {
        status::update_reclaimable_pods(cx, workload, pods).await?;
        return Ok(Break(()));
    }
    let Some(config) = cx.config::<KueueConfig>().wait_for_pods_ready else { return Ok(Continue(())) };
    let has_stages = cx.has(KueueCore::PodsReadyRecovery);
    let stored = workload.status.conditions.find("PodsReady");
    let (is_ready, mut reason, message) =
        generate_pods_ready_condition(has_stages, workload.is_admitted(), job.pods_ready(cx), stored);
    if config.unscheduled_timeout.is_some() && reason == "WaitForStart" && workload.pods_scheduled() == Some(false) {
        reason = "WaitForScheduling";
    }
    if stored.is_some_and(|stored| stored.is_true() == is_ready && (!has_stages || stored.reason == reason)) {
        return Ok(Continue(()));
    }
    let condition = Condition::new("PodsReady", is_ready, reason, message, cx.now().stamp());
    let written = status::set_condition_and_update(cx, workload, condition).await;
    if cx.has(KueueJobs::PodsReadyErrorRetried) {
        written.or_else(Error::ignore_not_found)?;
    }
    Ok(if has_stages { Break(()) } else { Continue(()) })
}

fn changed_reclaimable_pods(cx: &Ctx, job: &impl ComposableJob, workload: &Workload) -> Option<Vec<ReclaimablePods>> {
    let is_on = cx.has(KueueGate::ReclaimablePods) || !cx.has(KueueCore::ReclaimablePodsGated);
    let mut pods = job.reclaimable_pods(cx).filter(|_| is_on)?;
    if cx.has(KueueJobs::ReclaimableCapped) {
        for entry in &mut pods {
            let pod_set = workload.spec.pod_sets.iter().find(|pod_set| pod_set.name == entry.name);
            entry.count = pod_set.map_or(entry.count, |pod_set| pod_set.count.min(entry.count));
        }
    }
    let stored = &workload.status.reclaimable_pods;
    (pods.len() != stored.len() || pods.iter().any(|entry| !stored.contains(entry))).then_some(pods)
}

/// Its status, reason and message.
fn generate_pods_ready_condition(
    has_stages: bool,
    is_admitted: bool,
    pods_ready: bool,
    stored: Option<&Condition>,
) -> (bool, &'static str, &'static str) {
    let was_ready = stored.is_some_and(Condition::is_true);
    if !has_stages {
        return match is_admitted && (pods_ready || was_ready) {
            true => (true, "PodsReady", "All pods were ready or succeeded since the workload admission"),
            false => (false, "PodsReady", NOT_READY),
        };
    }
    let stage = stored.map_or("", |stored| stored.reason.as_str());
    if is_admitted && pods_ready {
        let reason = if matches!(stage, "WaitForRecovery" | "Recovered") { "Recovered" } else { "Started" };
        (true, reason, "All pods reached readiness and the workload is running")
    } else if is_admitted && (was_ready || stage == "WaitForRecovery") {
        (false, "WaitForRecovery", "At least one pod has failed, waiting for recovery")
    } else {
        (false, "WaitForStart", NOT_READY)
    }
}
