//! A Workload's stage, and the changes to its conditions that make up admission.

use crate::{
    api::{ADMISSION_GATED_BY, Admission, Condition, JOB_UID, KueueConfig, Stamp, Str, Time, Workload, text},
    releases::{KueueCore, KueueGate, Release},
    runtime::{Cache, Ctx},
};

/// `workload.Status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LifecycleStatus {
    Pending,
    QuotaReserved,
    Admitted,
    Finished,
}

/// The reason of an eviction by `spec.active`. One with a cause starts with this.
pub fn deactivated(release: &Release) -> &'static str {
    if release.has(KueueCore::DeactivationReason) { "Deactivated" } else { "InactiveWorkload" }
}

fn truncate_condition_message(message: Str) -> Str {
    const LONGEST: usize = 32 * 1024;
    const SUFFIX: &str = " ...";
    if message.len() <= LONGEST {
        return message;
    }
    let end = (0..=LONGEST - SUFFIX.len()).rfind(|end| message.is_char_boundary(*end)).unwrap_or(0);
    text!("{}{SUFFIX}", &message.as_str()[..end])
}

impl Workload {
    pub fn lifecycle_status(&self) -> LifecycleStatus {
        if self.is_finished() {
            LifecycleStatus::Finished
        } else if self.is_admitted() {
            LifecycleStatus::Admitted
        } else if self.is_reserved() {
            LifecycleStatus::QuotaReserved
        } else {
            LifecycleStatus::Pending
        }
    }

    /// The ClusterQueue of its admission.
    pub fn admitted_to(&self) -> Option<Str> {
        self.status.admission.as_ref().map(|admission| admission.cluster_queue)
    }

    pub fn job_uid(&self) -> Option<&'static str> {
        self.meta.labels.get(JOB_UID).map(|uid| uid.as_str()).filter(|uid| !uid.is_empty())
    }

    pub fn requeue_at(&self) -> Option<Stamp> {
        self.status.requeue_state.as_ref().and_then(|state| state.requeue_at)
    }

    /// The reason of `Requeued=False`.
    pub fn held_back_by(&self) -> Option<Str> {
        self.status.conditions.find("Requeued").filter(|requeued| !requeued.is_true()).map(|requeued| requeued.reason)
    }

    /// The names in its admission-gate annotation, if the feature is on and there are any.
    pub fn admission_gates(&self, release: &Release) -> Option<Str> {
        let gates = self.meta.annotations.value(ADMISSION_GATED_BY);
        (release.has(KueueGate::AdmissionGatedBy) && !gates.is_empty()).then_some(gates)
    }

    pub fn is_on_hold(&self) -> bool {
        self.status.conditions.find("QuotaReserved").is_some_and(|it| !it.is_true() && it.reason == "OnHold")
    }

    /// Whether it belongs in a queue.
    pub fn is_admissible(&self, release: &Release) -> bool {
        let is_held = || self.is_on_hold() || self.status.conditions.is_true("WaitingForReplacementPods");
        let is_kept_out = !self.is_active() && release.has(KueueCore::InactiveWorkloadNotQueued)
            || self.admission_gates(release).is_some()
            || release.has(KueueCore::HeldWorkloadNotQueued) && is_held();
        !(self.is_reserved() || self.is_finished() || is_kept_out)
    }

    pub fn get_queue_order_timestamp(&self, cache: &Cache) -> Time {
        let conditions = &self.status.conditions;
        let Some(evicted) = conditions.find_true("Evicted") else { return self.meta.creation_timestamp.time() };
        let by_eviction = cache.config::<KueueConfig>().wait_for_pods_ready.is_none_or(|it| it.requeue_by_eviction);
        if evicted.reason == "PodsReadyTimeout" && by_eviction
            || evicted.reason == "AdmissionCheck" && cache.has(KueueCore::CheckEvictionBacksOff)
        {
            return evicted.last_transition_time.time();
        }
        // Without priorities in the cohort's order, this keeps the victim behind its preemptor.
        match conditions.find_true("Preempted").filter(|it| it.reason == "InCohortReclaimWhileBorrowing") {
            Some(preempted) if !cache.has(KueueGate::PrioritySortingWithinCohort) => {
                preempted.last_transition_time.time() + std::time::Duration::from_millis(1)
            }
            _ => self.meta.creation_timestamp.time(),
        }
    }
}

/// Changes a Workload's status as one release does at one instant. Each method returns whether it changed anything.
#[derive(Clone, Copy)]
pub struct StatusWriter<'a> {
    pub release: &'a Release,
    pub now: Stamp,
}

impl<'a> StatusWriter<'a> {
    pub fn of(cx: &'a Ctx) -> Self {
        Self { release: cx.release(), now: cx.read(|view| view.now().stamp()) }
    }

    /// Sets any condition, for the Workload's present generation.
    pub fn set(
        self,
        workload: &mut Workload,
        r#type: &str,
        status: bool,
        reason: impl Into<Str>,
        message: impl Into<Str>,
    ) -> bool {
        let condition = Condition::new(r#type, status, reason, truncate_condition_message(message.into()), self.now);
        let mut conditions = workload.status.conditions.clone();
        let changed = conditions.set(Condition { observed_generation: workload.meta.generation, ..condition });
        if changed {
            workload.status.conditions = conditions;
        }
        changed
    }

    pub fn set_quota_reservation(self, workload: &mut Workload, admission: Admission) {
        let message = text!("Quota reserved in ClusterQueue {}", admission.cluster_queue);
        workload.status.admission = Some(admission);
        self.set(workload, "QuotaReserved", true, "QuotaReserved", message);
        for r#type in ["Evicted", "Preempted", super::BLOCKED_ON_GATES] {
            if let Some(previous) = workload.status.conditions.find_true(r#type).map(|it| it.message) {
                self.set(workload, r#type, false, "QuotaReserved", text!("Previously: {previous}"));
            }
        }
    }

    pub fn unset_quota_reservation_with_condition(
        self,
        workload: &mut Workload,
        reason: impl Into<Str>,
        message: impl Into<Str>,
    ) -> bool {
        let had_admission = workload.status.admission.is_some();
        if had_admission {
            workload.status.admission = None;
        }
        self.set(workload, "QuotaReserved", false, reason, message)
            | self.sync_admitted_condition(workload)
            | had_admission
    }

    pub fn sync_admitted_condition(self, workload: &mut Workload) -> bool {
        let is_ready = workload.status.admission_checks.iter().all(|check| check.state == "Ready");
        let admitted_at = workload.status.conditions.find_true("Admitted").map(|it| it.last_transition_time);
        let is_granular = self.release.has(KueueGate::UnadmittedWorkloadsObservability);
        let (admitted, reason, message) = match (workload.is_reserved(), is_ready) {
            (true, true) => (true, "Admitted", "The workload is admitted"),
            (true, false) => {
                let reason = if is_granular { "UnsatisfiedAdmissionChecks" } else { "UnsatisfiedChecks" };
                (false, reason, "The workload has not all checks ready")
            }
            (false, _) if is_granular || is_ready => (false, "NoReservation", "The workload has no reservation"),
            (false, _) => {
                (false, "NoReservationUnsatisfiedChecks", "The workload has no reservation and not all checks ready")
            }
        };
        let is_unseen = || ["QuotaReserved", "Admitted"].iter().all(|it| workload.status.conditions.find(it).is_none());
        let is_explicit = self.release.has(KueueGate::UnadmittedWorkloadsExplicitStatus);
        if if is_granular { is_unseen() && !is_explicit } else { admitted == admitted_at.is_some() } {
            return false;
        }
        if let Some(since) = admitted_at.filter(|_| !admitted && self.release.has(KueueCore::ExecutionTimeAccumulated))
        {
            let past = workload.status.accumulated_past_execution_time_seconds.get_or_insert(0);
            *past = past.saturating_add((self.now.time() - since.time()).as_secs().try_into().unwrap_or(i32::MAX));
        }
        self.set(workload, "Admitted", admitted, reason, message)
    }
}
