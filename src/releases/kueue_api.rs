//! Behaviours of Kueue's Configuration, its CRDs and the webhooks of its own kinds.

use super::{KueueCore, Release};
use crate::api::Kind;

behaviours! {
    /// Behaviours of Kueue's Configuration, its CRDs and the webhooks of its own kinds.
    enum KueueApi in table 9 for Kueue {
        V1Beta2Served("v1beta2-served", "0.15..", "kueue#7304", "")
            "The API and the Configuration are v1beta2, with its stricter schema and its messages; v1beta1 is converted.",
        TopologyGraduated("topology-graduated", "0.14..", "kueue#6830", "")
            "Topology is served as v1beta1, and no longer as v1alpha1.",
        V1Beta1Dropped("v1beta1-dropped", "0.20..", "kueue#14558", "")
            "The API no longer serves v1beta1.",
        PodsReadyByDefault("pods-ready-by-default", "0.19..", "kueue#11855", "kueue/succeed-and-fail-0.19.2")
            "waitForPodsReady is on, with a timeout of 30 minutes, unless a feature gate turns it off.",
        PodsQueuedByDefault("pod-integration-by-default", "0.16..", "kueue#8096", "")
            "The shipped configuration has the integration for plain Pods.",
        RecoveryTimeout("recovery-timeout", "0.11..", "kueue#4302", "")
            "waitForPodsReady has a `recoveryTimeout`.",
        RecoveryTimeoutByDefault("recovery-timeout-by-default", "0.16..", "kueue#8493", "kueue/pods-ready-recovery-0.19.2")
            "`recoveryTimeout` defaults to `timeout`, and zero turns it off.",
        MultiplyBy("transformation-multiply-by", "0.16..", "kueue#7599", "")
            "A resource transformation can multiply its input by another resource.",
        HigherLimits("higher-client-limits", "0.19..", "kueue#12440", "")
            "The client may send 300 requests a second, not 50, and Workloads and queues have more workers.",
        HighestLimits("highest-client-limits", "0.20..", "kueue#15206", "")
            "The client may send 1,000 requests a second, and as many in a burst.",
        GateDependenciesChecked("gate-dependencies-checked", "0.16.9..0.17, 0.17.4..", "kueue#11781", "")
            "Kueue does not start with a feature gate on while one that it needs is off.",
        ZeroMinCount("zero-min-count", "0.20..", "kueue#14720", "")
            "A pod set's `minCount` may be zero.",
        MaximumExecutionTime("maximum-execution-time-field", "0.9..", "kueue#3184", "")
            "A Workload has `maximumExecutionTimeSeconds`.",
        CohortWeights("cohort-weights", "0.11..", "kueue#4288", "")
            "A Cohort has a fair-sharing weight.",
        CohortLimitNamesParent("cohort-limit-names-parent", "0.12..", "kueue#4473", "")
            "The refusal of a limit on a root Cohort speaks of its parent, not of its cohort.",
        TinyWeightRefused("tiny-weight-refused", "0.12.10..0.13, 0.13.5..", "kueue#6986", "")
            "A fair-sharing weight of 1n, to which every smaller one is rounded, is refused.",
        WideResourceGroups("wide-resource-groups", "0.14..", "kueue#6906", "")
            "A resource group may have 64 flavors and 64 resources, not 16, within totals for the ClusterQueue.",
        WideLocalQueueStatus("wide-local-queue-status", "0.17.5..0.18, 0.18.1..", "kueue#12082", "")
            "A LocalQueue's status may list 64 flavors and resources, not 16.",
        CheckFlavorsValidated("check-flavors-validated", "0.16.6..0.17, 0.17.1..", "kueue#10336", "")
            "An admission check's `onFlavors` must name flavors of the ClusterQueue.",
        TenPodSets("ten-pod-sets", "0.18..", "kueue#11388", "")
            "A Workload may have 10 pod sets, not 8.",
        EighteenPodSets("eighteen-pod-sets", "0.19..", "kueue#12819", "")
            "A Workload may have 18 pod sets.",
        PodSetsComparedSingly("pod-sets-compared-singly", "0.13..", "kueue#5510", "")
            "The refusal of a change to a reserved Workload's pod sets names the pod set.",
        ElasticMinCountRefused("elastic-min-count-refused", "0.18..", "kueue#11300", "")
            "An elastic Workload cannot have a `minCount`.",
        WorkloadLimitsValidated("workload-limits-validated", "0.18.5..0.19, 0.19.1..", "kueue#12838", "")
            "The rules for a Workload's container requests also cover limits and Pod-level resources.",
        ReservationNeedsAdmission("reservation-needs-admission", "0.18.5..0.19, 0.19.1..", "kueue#14014", "")
            "QuotaReserved without `status.admission` is refused with a reason; before, it made the webhook panic.",
        StaleReclaimableKept("stale-reclaimable-kept", "0.17.7..0.18, 0.18.3..", "kueue#12766", "")
            "An elastic Workload may shrink below the count of reclaimable Pods that it already has.",
        ReclaimableShrinksWithSlice("reclaimable-shrinks-with-slice", "0.17.8..0.18, 0.18.4..", "kueue#13044", "")
            "The reclaimable count of an elastic pod set that was scaled down may fall.",
        ReclaimableRefusalSpelt(not "reclaimable-typo", "..0.18.5, 0.19.0..0.19.1", "kueue#14018", "")
            "The refusal of a lower reclaimable count says `less then`.",
        UsageRefusalGivesCount(not "usage-refusal-prints-address", "..0.18.10, 0.19.0..0.19.6", "kueue#15736", "")
            "The refusal of a usage that is no multiple of the count of Pods gives an address in place of that count.",
        QueueNameNotAddable("queue-name-not-addable", "0.18.5..", "kueue#12594", "")
            "A reserved Workload's `queueName` cannot be added or removed, any more than changed.",
    }
}

impl Release {
    /// The API versions in which this release of Kueue serves a kind, newest first. None for a kind that it lacks.
    pub fn served_versions(&self, kind: Kind) -> &'static [&'static str] {
        let versions = kind.versions();
        match kind {
            _ if kind.group() != "kueue.x-k8s.io" => &[],
            Kind::Cohort if !self.has(KueueCore::CohortObjects) => &[],
            Kind::Cohort if !self.has(KueueCore::CohortGraduated) => &versions[2..],
            Kind::Topology if !self.has(KueueApi::TopologyGraduated) => &versions[2..],
            _ if self.has(KueueApi::V1Beta1Dropped) => &versions[..1],
            _ if self.has(KueueApi::V1Beta2Served) => &versions[..2],
            _ => &versions[1..2],
        }
    }

    /// The one of those in which objects are stored.
    pub fn stored_version(&self, kind: Kind) -> Option<&'static str> {
        let served = self.served_versions(kind);
        if self.has(KueueCore::V1Beta2Storage) { served.first() } else { served.last() }.copied()
    }
}
