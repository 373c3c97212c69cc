//! The Kubernetes release that added each newer field of a Job or a Pod, and the releases whose types have it.

use super::{Component, JobSetBehaviour, KueueJobs, MpiBehaviour, Release, Switch};
use crate::api::{
    FieldSet,
    NewerField::{self, *},
};

/// By the minor version of `k8s.io/api`.
const ADDED: [(u16, &[NewerField]); 10] = [
    (26, &[SchedulingGates, ResourceClaims]),
    (28, &[Sidecars, BackoffLimitPerIndex, PodReplacementPolicy]),
    (30, &[SuccessPolicy, ManagedBy]),
    (31, &[ResourceClaimNames, ImageVolumes, SupplementalGroupsPolicy]),
    (32, &[PodLevelResources, SeLinuxChangePolicy]),
    (33, &[StopSignal]),
    (34, &[HostnameOverride, PodCertificates, EnvFiles, RestartPolicyRules]),
    (35, &[WorkloadRef]),
    (36, &[SchedulingGroup]),
    (37, &[EvictionResponders, VolumeModes, BindMountOptions, JobScheduling]),
];

impl Release {
    pub(super) fn find_unknown_fields(&self) -> FieldSet {
        let first_unknown = self.first_unknown_minor();
        let unknown = ADDED.iter().filter(|(minor, _)| first_unknown.is_some_and(|first| *minor >= first));
        unknown.flat_map(|(_, fields)| fields.iter().copied()).collect()
    }

    /// The oldest `k8s.io/api` that is newer than the one that this release was built with.
    fn first_unknown_minor(&self) -> Option<u16> {
        use KueueJobs::{Types131, Types132, Types133, Types134, Types135, Types136};
        match self.component {
            Component::ApiServer | Component::ControllerManager => Some(self.version.minor + 1),
            Component::Kueue => self
                .first_lacking([
                    (Types131, 31),
                    (Types132, 32),
                    (Types133, 33),
                    (Types134, 34),
                    (Types135, 35),
                    (Types136, 36),
                ])
                .or(Some(37)),
            Component::JobSet => {
                use JobSetBehaviour::{Types128, Types130, Types132};
                self.first_lacking([(Types128, 28), (Types130, 30), (Types132, 32)])
            }
            Component::MpiOperator => self.first_lacking([(MpiBehaviour::Types126, 26), (MpiBehaviour::Types132, 32)]),
            _ => None,
        }
    }

    fn first_lacking<const N: usize>(&self, types: [(impl Switch, u16); N]) -> Option<u16> {
        types.into_iter().find(|(switch, _)| !self.has(*switch)).map(|(_, minor)| minor)
    }
}
