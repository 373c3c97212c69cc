//! The reasons that `QuotaReserved=False` gives for a Workload's wait.

use crate::releases::{KueueGate, Release};

/// The first four are in rising order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UnadmittedReason {
    TopologyPlacementFailed,
    WaitingForQuota,
    ExceedsMaxQuota,
    NoMatchingFlavor,
    WaitingForPreemptedWorkloads,
    WaitingForPodsReady,
    PendingEvaluation,
    Misconfigured,
    Suspended,
    AdmissionGated,
}

impl UnadmittedReason {
    /// `schedulerSetReasons`, which the Workload controller leaves as they are.
    pub const SET_BY_SCHEDULER: [Self; 7] = [
        Self::TopologyPlacementFailed,
        Self::WaitingForQuota,
        Self::ExceedsMaxQuota,
        Self::NoMatchingFlavor,
        Self::WaitingForPreemptedWorkloads,
        Self::WaitingForPodsReady,
        Self::PendingEvaluation,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::TopologyPlacementFailed => "TopologyPlacementFailed",
            Self::WaitingForQuota => "WaitingForQuota",
            Self::ExceedsMaxQuota => "ExceedsMaxQuota",
            Self::NoMatchingFlavor => "NoMatchingFlavor",
            Self::WaitingForPreemptedWorkloads => "WaitingForPreemptedWorkloads",
            Self::WaitingForPodsReady => "WaitingForPodsReady",
            Self::PendingEvaluation => "PendingEvaluation",
            Self::Misconfigured => "Misconfigured",
            Self::Suspended => "Suspended",
            Self::AdmissionGated => "AdmissionGated",
        }
    }

    /// `UnadmittedWorkloadReasonWithFallback`.
    pub fn with_fallback(self, fallback: &'static str, release: &Release) -> &'static str {
        if release.has(KueueGate::UnadmittedWorkloadsObservability) { self.name() } else { fallback }
    }
}
