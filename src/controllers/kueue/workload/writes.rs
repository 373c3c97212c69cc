//! The writes that admit, evict, finish and delete a Workload.

use super::{StatusWriter, deactivated};
use crate::{
    api::{
        Admission, AdmissionCheck, AdmissionCheckState, EvictionCount, List, PodSetAssignment, Quantity,
        RESOURCE_IN_USE, Str, Typed, Workload, WorkloadStatus, text,
    },
    apiserver::{DeleteOptions, Error, Lock, Part, Read},
    releases::{KueueCore, KueueGate, Release},
    runtime::Ctx,
};

pub const BLOCKED_ON_GATES: &str = "BlockedOnPreemptionGates";

/// The conditions that only the field manager `kueue-admission` writes, so that an apply without one removes it.
const OWNED: [&str; 7] =
    ["QuotaReserved", "Evicted", "Admitted", "Preempted", "Requeued", "DeactivationTarget", BLOCKED_ON_GATES];

/// Which of the optional parts a release's `kueue-admission` applies carry.
#[derive(Clone, Copy)]
struct AppliedFields {
    checks: bool,
    finished: bool,
    pods_ready: bool,
    canonical_quantities: bool,
    /// The provisioning controller applies every check whole, and so comes to own their counts as well.
    removes_retry_counts: bool,
}

impl AppliedFields {
    fn by(release: &Release) -> Self {
        Self {
            checks: release.has(KueueCore::ChecksResetOnEviction),
            finished: release.has(KueueCore::FinishedByAdmissionManager),
            pods_ready: release.has(KueueCore::AdmissionWriteCarriesPodsReady),
            canonical_quantities: release.has(KueueCore::QuantitiesCanonical),
            removes_retry_counts: true,
        }
    }

    /// What the API server makes of an apply of `sent`.
    fn apply(self, sent: &WorkloadStatus, workload: &mut Workload) {
        // Someone else finishes a Workload that no job owns, and an apply leaves another manager's fields alone.
        let owns_finished = self.finished && !workload.meta.owner_references.is_empty();
        let is_owned = |r#type: Str| OWNED.contains(&r#type.as_str()) || owns_finished && r#type == "Finished";
        let is_carried = |r#type: Str| {
            is_owned(r#type) || self.finished && r#type == "Finished" || self.pods_ready && r#type == "PodsReady"
        };
        let stored = &mut workload.status;
        stored.conditions.retain(|it| !is_owned(it.r#type) || sent.conditions.find(&it.r#type).is_some());
        for condition in sent.conditions.iter().filter(|it| is_carried(it.r#type)) {
            match stored.conditions.iter_mut().find(|it| it.r#type == condition.r#type) {
                Some(old) => *old = condition.clone(),
                None => stored.conditions.push(condition.clone()),
            }
        }
        let respelt = stored.admission.as_ref().filter(|_| sent.admission.is_none() && !self.canonical_quantities);
        stored.admission = respelt.and_then(owned_by_update).or_else(|| sent.admission.clone());
        stored.requeue_state = sent.requeue_state.clone().filter(|it| it.count.is_some() || it.requeue_at.is_some());
        stored.resource_requests =
            if sent.admission.is_some() { Default::default() } else { sent.resource_requests.clone() };
        stored.accumulated_past_execution_time_seconds = sent.accumulated_past_execution_time_seconds;
        stored.scheduling_stats = sent.scheduling_stats.clone();
        stored.unhealthy_nodes = sent.unhealthy_nodes.clone();
        stored.cluster_name = sent.cluster_name;
        stored.nominated_cluster_names = sent.nominated_cluster_names.clone();
        stored.preemption_gates = sent.preemption_gates.clone();
        for check in sent.admission_checks.iter().filter(|_| self.checks) {
            match stored.admission_checks.iter_mut().find(|it| it.name == check.name) {
                Some(old) => apply_check(check, old, self.removes_retry_counts),
                None => stored.admission_checks.push(check.clone()),
            }
        }
    }
}

/// What is left of an admission when the scheduler's field manager gives it up: the quantities that [`update_status`]
/// has spelt differently, and so taken over.
fn owned_by_update(admission: &Admission) -> Option<Admission> {
    // The scheduler sends bytes that are no multiple of 1024 as bare digits, so only a suffix such as M is a change.
    let is_respelt = |(name, used): &(Str, &Quantity)| {
        Quantity::of(name, 0).is_binary() && !used.is_binary() && used.to_string() != used.amount(name).to_string()
    };
    let left = admission.pod_set_assignments.iter().map(|assignment| PodSetAssignment {
        name: assignment.name,
        resource_usage: assignment.resource_usage.iter().filter(is_respelt).map(|(name, used)| (name, *used)).collect(),
        ..PodSetAssignment::default()
    });
    let pod_set_assignments: List<_> = left.filter(|it| !it.resource_usage.is_empty()).collect();
    (!pod_set_assignments.is_empty()).then(|| Admission { pod_set_assignments, ..Admission::default() })
}

/// A PUT of the whole status, with each quantity of the admission as Go spells it after reading it.
pub async fn update_status(cx: &Ctx, mut workload: Workload) -> Result<Workload, Error> {
    if !cx.has(KueueCore::QuantitiesCanonical)
        && let Some(admission) = &mut workload.status.admission
    {
        for assignment in admission.pod_set_assignments.iter_mut() {
            assignment.resource_usage =
                assignment.resource_usage.iter().map(|(name, used)| (name, used.reparsed())).collect();
        }
    }
    cx.update_status(&workload).await
}

/// A check's controller owns its updates and its delay, so they stay when the apply leaves them out.
fn apply_check(sent: &AdmissionCheckState, stored: &mut AdmissionCheckState, removes_retry_count: bool) {
    let old = std::mem::replace(stored, sent.clone());
    stored.requeue_after_seconds = sent.requeue_after_seconds.or(old.requeue_after_seconds);
    stored.retry_count = sent.retry_count.or(old.retry_count.filter(|_| !removes_retry_count));
    if sent.pod_set_updates.is_empty() {
        stored.pod_set_updates = old.pod_set_updates;
    }
}

/// Sends the admission fields as this copy has them. `Lock::Version` is upstream's strict
/// apply and `Lock::Uid` its loose one, which overwrites whatever the copy has not seen.
pub async fn patch_admission_status(cx: &Ctx, workload: &Workload, lock: Lock) -> Result<Workload, Error> {
    let (carried, sent) = (AppliedFields::by(cx.release()), workload.clone());
    let is_merge = cx.has(KueueGate::WorkloadRequestUseMergePatch);
    let is_provisioned = !is_merge && has_provisioning_check(cx, workload);
    let lock = if is_merge { Lock::Version } else { lock };
    let carried = AppliedFields { removes_retry_counts: !is_provisioned, ..carried };
    cx.edit(Part::Status, workload, lock, move |stored| carried.apply(&sent.status, stored)).await
}

fn has_provisioning_check(cx: &Ctx, workload: &Workload) -> bool {
    let checks = &workload.status.admission_checks;
    !checks.is_empty()
        && cx.read(|view| checks.iter().any(|it| view.named(it.name).is_some_and(AdmissionCheck::is_provisioning)))
}

/// Why a Workload is evicted.
#[derive(Clone, Copy)]
pub struct Eviction {
    pub reason: &'static str,
    /// The underlying cause. Empty for none.
    pub cause: Str,
    pub message: Str,
}

impl Eviction {
    /// The reason as the condition gives it.
    fn reason_with_cause(self, release: &Release) -> Str {
        let link = if release.has(KueueCore::DeactivationReason) { "DueTo" } else { "" };
        if self.reason == deactivated(release) && !self.cause.is_empty() {
            text!("{}{link}{}", self.reason, self.cause)
        } else {
            self.reason.into()
        }
    }

    /// `SetEvictedCondition` and `ResetChecksOnEviction`.
    pub fn mark(self, writer: StatusWriter, workload: &mut Workload) {
        writer.set(workload, "Evicted", true, self.reason_with_cause(writer.release), self.message);
        workload.status.unhealthy_nodes = List::default();
        (workload.status.cluster_name, workload.status.nominated_cluster_names) = Default::default();
        if !workload.status.preemption_gates.is_empty() {
            self.close_all_preemption_gates(writer, workload);
        }
        if writer.release.has(KueueCore::ChecksResetOnEviction) && !workload.status.admission_checks.is_empty() {
            reset_checks_on_eviction(writer, workload);
        }
    }

    fn close_all_preemption_gates(self, writer: StatusWriter, workload: &mut Workload) {
        if workload.status.conditions.is_true(BLOCKED_ON_GATES) {
            writer.set(workload, BLOCKED_ON_GATES, false, self.reason_with_cause(writer.release), self.message);
        }
        for gate in workload.status.preemption_gates.iter_mut() {
            (gate.position, gate.last_transition_time) = ("Closed".into(), writer.now);
        }
    }

    /// `prepareForEviction` and `workloadEvictionStateInc`.
    fn prepare_for_eviction(self, writer: StatusWriter, workload: &mut Workload) {
        self.mark(writer, workload);
        if writer.release.has(KueueCore::EvictionsCounted) {
            let (reason, underlying_cause) = (self.reason.into(), self.cause);
            let counts = &mut workload.status.scheduling_stats.evictions;
            match counts.iter_mut().find(|it| (it.reason, it.underlying_cause) == (reason, underlying_cause)) {
                Some(known) => known.count = known.count.saturating_add(1),
                None => counts.push(EvictionCount { reason, underlying_cause, count: 1, ..Default::default() }),
            }
        }
    }

    fn is_announced(self, release: &Release) -> bool {
        match self.reason {
            "Preempted" => release.has(KueueCore::PreemptionEvictionEvent),
            "LocalQueueStopped" => release.has(KueueCore::LocalQueueEvictionEvent),
            _ => true,
        }
    }
}

fn reset_checks_on_eviction(writer: StatusWriter, workload: &mut Workload) {
    for check in workload.status.admission_checks.iter_mut().filter(|check| check.state != "Pending") {
        let is_counted = check.state == "Retry" && writer.release.has(KueueCore::DelayedCheckRetries);
        check.retry_count = is_counted.then(|| check.retry_count.unwrap_or(0).saturating_add(1));
        check.message = text!("Reset to Pending after eviction. Previously: {}", check.state);
        (check.state, check.last_transition_time) = ("Pending".into(), writer.now);
        check.pod_set_updates = Default::default();
    }
}

/// The Workload keeps its quota until its job has stopped.
pub async fn evict(cx: &Ctx, mut workload: Workload, eviction: Eviction, lock: Lock) -> Result<Workload, Error> {
    eviction.prepare_for_eviction(StatusWriter::of(cx), &mut workload);
    let stored = patch_admission_status(cx, &workload, lock).await?;
    if workload.status.admission.is_some() && eviction.is_announced(cx.release()) {
        let reason = text!("EvictedDueTo{}", eviction.reason_with_cause(cx.release()));
        cx.event(workload.key(), reason.as_str(), eviction.message);
    }
    Ok(stored)
}

/// `workload.Finish`, which returns the Workload as it is then stored.
pub async fn finish(cx: &Ctx, workload: &Workload, reason: &str, message: &str) -> Result<Workload, Error> {
    if workload.is_finished() {
        return Ok(workload.clone());
    }
    let (writer, mut finished) = (StatusWriter::of(cx), workload.clone());
    writer.set(&mut finished, "Finished", true, reason, message);
    if !cx.has(KueueCore::FinishingKeepsReservation) {
        release_reservation_on_finish(writer, &mut finished);
    }
    if !cx.has(KueueCore::FinishedByAdmissionManager) {
        return apply_finished_alone(cx, workload, &finished).await;
    }
    patch_admission_status(cx, &finished, Lock::Version).await
}

fn release_reservation_on_finish(writer: StatusWriter, workload: &mut Workload) {
    let was_admitted = workload.is_admitted();
    writer.unset_quota_reservation_with_condition(workload, "Finished", "Workload has finished");
    if was_admitted {
        writer.set(workload, "Admitted", false, "Finished", "Workload has finished");
    }
}

/// The older write, under a field manager of its own and with no resource version.
async fn apply_finished_alone(cx: &Ctx, workload: &Workload, finished: &Workload) -> Result<Workload, Error> {
    let condition = finished.status.conditions.find("Finished").cloned().unwrap_or_default();
    cx.edit(Part::Status, workload, Lock::Uid, move |stored| {
        stored.status.conditions.unset("Finished");
        stored.status.conditions.push(condition.clone());
    })
    .await
}

/// `workload.RemoveFinalizer`, which sends nothing if the finalizer is absent.
pub async fn remove_finalizer(cx: &Ctx, workload: &Workload) -> Result<(), Error> {
    let mut released = workload.clone();
    if workload.meta.has_finalizer(RESOURCE_IN_USE) {
        released.meta.remove_finalizer(RESOURCE_IN_USE);
        cx.update(&released).await?;
    }
    Ok(())
}

/// Returns the Workload as it is then, unless it is gone.
pub async fn finalize_orphaned_workload(
    cx: &Ctx,
    workload: &Workload,
    can_finish: bool,
) -> Result<Option<Workload>, Error> {
    let finalize = async {
        let mut workload = workload.clone();
        if can_finish && !workload.meta.is_deleting() {
            workload = finish(cx, &workload, "OwnerNotFound", "The workload's owner no longer exists").await?;
        }
        if !workload.meta.has_finalizer(RESOURCE_IN_USE) {
            return Ok(workload);
        }
        workload.meta.remove_finalizer(RESOURCE_IN_USE);
        cx.update(&workload).await
    };
    finalize.await.map(Some).or_else(|error| error.ignore_not_found().map(|()| None))
}

/// Returns whether a deletion was asked for, which it is not if one is under way.
pub async fn delete(cx: &Ctx, workload: &Workload) -> Result<bool, Error> {
    remove_finalizer(cx, workload).await?;
    if !workload.meta.is_deleting() {
        cx.delete(workload.key(), DeleteOptions::default()).await?;
    }
    Ok(!workload.meta.is_deleting())
}
