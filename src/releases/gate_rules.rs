//! What Kueue demands of its feature gates beyond their own ranges: locked values, and gates that need others.

use super::{
    Gate, KueueApi,
    KueueGate::{self, *},
    Release, Switch,
    release::covers,
};

/// The releases that still accept a gate, but only as false.
const LOCKED_OFF: [(KueueGate, &str); 3] =
    [(DynamicResourceAllocation, "0.18"), (DRAExtendedResources, "0.18"), (MultiKueueAllowInsecureKubeconfigs, "0.19")];

/// Gates, one that each of them needs, and the releases that refuse to start without it.
const DEPENDENCIES: [(&[KueueGate], KueueGate, &str); 14] = [
    (
        &[
            TASFailedNodeReplacement,
            TASFailedNodeReplacementFailFast,
            TASReplaceNodeOnPodTermination,
            TASReplaceNodeOnNodeTaints,
            TASReplaceNodeDueToNotReadyOverFixedTime,
            TASReplaceMultipleFailedNodes,
            TASBalancedPlacement,
            TASMultiLayerTopology,
            TASProfileMixed,
            TASRespectNodeAffinityPreferred,
            TASGroupedPodSetSlicing,
            TASRejectFalseUnconstrainedTopology,
            TASNodeFeasibilityForAllLevels,
            TASLeaderPodSetFeasibility,
            TASTopologySpreading,
            TASPartialSlices,
            ElasticJobsViaWorkloadSlicesWithTAS,
            KueueDRADeviceFeasibility,
        ],
        TopologyAwareScheduling,
        "..",
    ),
    (&[TASHandleOverlappingFlavors], TopologyAwareScheduling, "0.18.."),
    (&[TASRecomputeAssignmentWithinSchedulingCycle], TopologyAwareScheduling, "0.18.5..0.19, 0.19.1.."),
    (&[SchedulerLibraryIntegration], TopologyAwareScheduling, "0.20.."),
    (
        &[
            TASFailedNodeReplacementFailFast,
            TASReplaceNodeOnPodTermination,
            TASReplaceNodeDueToNotReadyOverFixedTime,
            TASReplaceMultipleFailedNodes,
        ],
        TASFailedNodeReplacement,
        "..",
    ),
    (
        &[
            ElasticJobsViaWorkloadSlicesWithTAS,
            ElasticJobsViaWorkloadSlicesFlavorChangeFromZero,
            ElasticJobsViaWorkloadSlicesForProvisioningRequests,
            MultiKueueRayInTreeAutoscaling,
        ],
        ElasticJobsViaWorkloadSlices,
        "..",
    ),
    (
        &[
            KueueDRAIntegrationExtendedResource,
            KueueDRAIntegrationPartitionableDevices,
            KueueDRAIntegrationConsumableCapacity,
            KueueDRAIntegrationPrioritizedList,
            KueueDRADeviceFeasibility,
        ],
        KueueDRAIntegration,
        "..",
    ),
    (&[KueueDRADeviceFeasibility], TASNodeFeasibilityForAllLevels, ".."),
    (&[KueueDRAIntegrationDeviceTaints], KueueDRADeviceFeasibility, ".."),
    (&[UnadmittedWorkloadsExplicitStatus], UnadmittedWorkloadsObservability, ".."),
    (&[SchedulingEquivalenceHashingIgnorePodSetName], SchedulingEquivalenceHashing, ".."),
    (&[FlavorFungibilityPreserveScanProgress], FlavorFungibility, "0.20.."),
    (&[MultiKueueReuseClientConnectionConfigForWorkers, MultiKueueRayInTreeAutoscaling], MultiKueue, ".."),
    (&[AdmissionFairSharingAnchorAtQuotaReservation], AdmissionFairSharing, ".."),
];

impl Release {
    pub(super) fn locks_off(&self, gate: &Gate) -> bool {
        LOCKED_OFF.iter().any(|(locked, releases)| locked.position() == gate.position && covers(releases, self.version))
    }

    /// Each gate that is on, with one that it needs and that is off.
    pub fn unmet_dependencies(&self) -> Vec<(KueueGate, KueueGate)> {
        let is_checked = |releases| self.has(KueueApi::GateDependenciesChecked) && covers(releases, self.version);
        let unmet = DEPENDENCIES.iter().filter(|(_, needed, releases)| !self.has(*needed) && is_checked(releases));
        let pairs = unmet.flat_map(|(gates, needed, _)| gates.iter().map(|gate| (*gate, *needed)));
        pairs.filter(|(gate, _)| self.has(*gate)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::releases::{Component, gates};

    #[test]
    fn no_release_has_an_unmet_dependency_by_default() {
        for version in Component::Kueue.releases() {
            assert!(Release::new(Component::Kueue, version).unmet_dependencies().is_empty(), "{version}");
        }
    }

    #[test]
    fn a_gate_that_is_locked_to_false_takes_only_false() {
        let mut release = Release::new(Component::Kueue, Component::Kueue.version("0.18.6").unwrap());
        let gate = gates(Component::Kueue).find(|gate| gate.name == "DynamicResourceAllocation").unwrap();
        assert_eq!(release.set_gate(gate, false), Ok(()));
        assert!(release.set_gate(gate, true).unwrap_err().contains("locked to false"));
    }
}
