//! MultiKueue's objects, and the marks that it leaves on others.

use super::{AdmissionCheck, Conditions, List, Stamp, Str, Workload};

/// An AdmissionCheck's `controllerName`, a job's `managedBy`, and the name of a preemption gate.
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
/// The label by which a manager knows its own objects in a worker.
pub const MULTIKUEUE_ORIGIN: &str = "kueue.x-k8s.io/multikueue-origin";

record! {
    pub struct MultiKueueConfigSpec {
        clusters: List<Str>,
    }

    pub struct MultiKueueClusterSpec {
        cluster_source: ClusterSource,
    }

    pub struct ClusterSource {
        kube_config: Option<KubeConfig>,
    }

    pub struct KubeConfig {
        location: Str,
        location_type: Str,
    }

    pub struct MultiKueueClusterStatus {
        conditions: Conditions,
    }

    pub struct PreemptionGate {
        name: Str,
    }

    pub struct PreemptionGateState {
        name: Str,
        position: Str,
        last_transition_time: Stamp,
    }
}

impl AdmissionCheck {
    pub fn is_multikueue(&self) -> bool {
        self.spec.controller_name == MULTIKUEUE
    }
}

impl MultiKueueClusterSpec {
    /// The Secret that has its kubeconfig, unless that comes from a file or a ClusterProfile.
    pub fn secret(&self) -> Option<Str> {
        let config = self.cluster_source.kube_config.as_ref();
        config.filter(|it| it.location_type.is_empty() || it.location_type == "Secret").map(|it| it.location)
    }
}

impl Workload {
    /// A gate that has no state yet is closed.
    pub fn has_closed_preemption_gate(&self) -> bool {
        self.spec.preemption_gates.iter().any(|gate| self.open_preemption_gate(&gate.name).is_none())
    }

    pub fn open_preemption_gate(&self, name: &str) -> Option<&PreemptionGateState> {
        self.status.preemption_gates.iter().find(|state| state.name == name && state.position == "Open")
    }
}
