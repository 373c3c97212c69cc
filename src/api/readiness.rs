//! What a job or a Workload says of its own readiness, beyond the condition `PodsReady`.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Meta, WaitForPodsReady, Workload, seconds};

/// The annotation with a job's or a Workload's own timeouts.
pub const WAIT_FOR_PODS_READY: &str = "kueue.x-k8s.io/wait-for-pods-ready";
/// The annotation with the number of a Pod group's members that need not be ready.
pub const GROUP_MAX_NOT_READY: &str = "kueue.x-k8s.io/pod-group-max-not-ready-count";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadTimeouts {
    pub timeout_seconds: i64,
    pub recovery_timeout_seconds: Option<i64>,
}

impl WorkloadTimeouts {
    /// Reads the annotation. `None` if it is absent or empty.
    pub fn of(meta: &Meta) -> Result<Option<Self>, String> {
        let text = meta.annotations.value(WAIT_FOR_PODS_READY);
        let read = || serde_json::from_value(serde_json::from_str::<Map<String, Value>>(&text)?.into());
        (!text.is_empty()).then(read).transpose().map_err(|error: serde_json::Error| error.to_string())
    }
}

impl WaitForPodsReady {
    /// `determineTimeouts`: these rules, with the timeouts that a Workload has of its own.
    pub fn for_workload(mut self, workload: &Workload) -> Self {
        let own = self.max_timeout_on_workload.and_then(|_| WorkloadTimeouts::of(&workload.meta).ok()?);
        if let Some(own) = own.filter(|own| own.timeout_seconds > 0) {
            self.timeout = seconds(own.timeout_seconds);
            if let Some(recovery) = own.recovery_timeout_seconds {
                self.recovery_timeout = (recovery > 0).then(|| seconds(recovery));
            }
        }
        self
    }

    /// How many members of a group of `total` need not be ready, by one member's annotation.
    pub fn max_not_ready(self, member: &Meta, total: i64) -> i64 {
        let count = member.annotations.value(GROUP_MAX_NOT_READY).parse().ok();
        count.filter(|count| self.has_max_not_ready && (0..total).contains(count)).unwrap_or(0)
    }
}

impl Workload {
    /// `CurrentPodsScheduledCondition`: whether all its Pods have had Nodes, if Kueue has looked since this admission.
    pub fn pods_scheduled(&self) -> Option<bool> {
        let conditions = &self.status.conditions;
        let (admitted, seen) = (conditions.find_true("Admitted")?, conditions.find("PodsScheduled")?);
        let reason = if seen.is_true() { "AllRequiredPodsScheduled" } else { "WaitForScheduling" };
        (seen.reason == reason && seen.last_transition_time > admitted.last_transition_time).then(|| seen.is_true())
    }
}
