//! What the Workload controller says of a Workload that has no quota.

use crate::{
    api::{ClusterQueue, LocalQueue, Str, Workload, text},
    controllers::kueue::{
        cache::is_stopped,
        queue::validate_admissibility,
        state::SharedState,
        workload::{UnadmittedReason, adjust_resources},
    },
    releases::KueueGate,
    runtime::View,
};

/// The queues of a Workload, as the informers and memory have them.
pub struct WorkloadQueues {
    pub local: Option<LocalQueue>,
    /// Empty unless the queue manager knows the LocalQueue.
    pub name: Str,
    /// The ClusterQueue, unless the queue manager does not know it.
    pub cluster: Option<ClusterQueue>,
    pub is_active: bool,
}

impl WorkloadQueues {
    pub fn get_queue_blocker(&self, local_name: Str) -> Option<(UnadmittedReason, Str)> {
        use UnadmittedReason::{Misconfigured, Suspended};
        match &self.local {
            None => Some((Misconfigured, text!("LocalQueue {local_name} doesn't exist"))),
            Some(queue) if is_stopped(queue.spec.stop_policy) => {
                Some((Suspended, text!("LocalQueue {local_name} is inactive")))
            }
            _ if self.cluster.is_none() => Some((Misconfigured, text!("ClusterQueue {} doesn't exist", self.name))),
            _ => (!self.is_active).then(|| (Suspended, text!("ClusterQueue {} is inactive", self.name))),
        }
    }

    /// `resolveGranularUnadmittedQuotaReservedCondition`: a reason and a message, or `None` to leave them as they are.
    pub fn resolve_granular_condition(&self, view: &View, workload: &Workload) -> Option<(&'static str, Str)> {
        if !workload.is_active() {
            return Some(("Deactivated", "The workload is deactivated".into()));
        }
        if workload.is_on_hold() {
            return None;
        }
        if let Some((reason, message)) = self.get_queue_blocker(workload.spec.queue_name) {
            return Some((reason.name(), message));
        }
        if let Err((_, message)) =
            validate_admissibility(view, &self.cluster.as_ref()?.spec, &adjust_resources(view, workload))
        {
            return Some((UnadmittedReason::Misconfigured.name(), message));
        }
        if let Some(gates) = workload.admission_gates(view.release()) {
            return Some(("AdmissionGated", text!("Admission is gated by: {gates}")));
        }
        let shown = workload.status.conditions.find("QuotaReserved");
        if shown.is_none() && !view.has(KueueGate::UnadmittedWorkloadsExplicitStatus) {
            return None;
        }
        let is_unexamined = shown
            .is_none_or(|it| matches!(&*it.reason, "" | "Deactivated" | "PendingEvaluation" | "Suspended" | "Pending"));
        if is_unexamined && let Some(reason) = SharedState::of(view).queues.get_no_fit_reason(workload) {
            let message = "Bypassed scheduling evaluation because an equivalent workload recently failed";
            return Some((reason.name(), message.into()));
        }
        let kept = shown.and_then(|it| {
            let reason = UnadmittedReason::SET_BY_SCHEDULER.into_iter().find(|known| it.reason == known.name())?;
            Some((reason, it.message))
        });
        let (reason, message) = kept.unwrap_or_else(|| {
            (UnadmittedReason::PendingEvaluation, "Workload is pending evaluation in the scheduling queue".into())
        });
        Some((reason.name(), message))
    }
}
