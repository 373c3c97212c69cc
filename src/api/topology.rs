//! Kueue's Topology, what a pod set asks of one, and where its Pods are assigned.

use super::{HOSTNAME, List, Pod, PodSet, PodSetAssignment, Str, Topology, Workload};

/// The scheduling gate that holds a Pod until it has been given its domain.
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";
pub const REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";
pub const PREFERRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-preferred-topology";
pub const UNCONSTRAINED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
pub const SLICE_TOPOLOGY: &str = "kueue.x-k8s.io/podset-slice-required-topology";
pub const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
pub const SLICE_CONSTRAINTS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
pub const POD_SET_GROUP: &str = "kueue.x-k8s.io/podset-group-name";
/// The index of a pod set's first Pod, if that is not zero.
pub const POD_INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";

record! {
    pub struct TopologySpec {
        levels: List<TopologyLevel>,
    }

    pub struct TopologyLevel {
        node_label: Str,
    }

    pub struct TopologyRequest {
        required: Option<Str>,
        preferred: Option<Str>,
        unconstrained: Option<bool>,
        pod_index_label: Option<Str>,
        sub_group_index_label: Option<Str>,
        sub_group_count: Option<i32>,
        pod_set_group_name: Option<Str>,
        pod_set_slice_required_topology: Option<Str>,
        pod_set_slice_size: Option<i32>,
        podset_slice_required_topology_constraints: List<SliceConstraint>,
    }

    /// Each run of `size` Pods must lie within one domain of this level.
    pub struct SliceConstraint {
        topology: Str,
        size: i32,
    }

    pub struct UnhealthyNode {
        name: Str,
    }
}

/// Where a pod set's Pods go, in the shape of v1beta1. `topology_wire` has the JSON of both versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TopologyAssignment {
    /// Only the hostname, if the Topology ends with that, and otherwise all its levels.
    pub levels: List<Str>,
    pub domains: List<DomainAssignment>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct DomainAssignment {
    /// One for each level of the assignment.
    pub values: List<Str>,
    pub count: i32,
}

impl Topology {
    /// The Node label of each level, highest first.
    pub fn levels(&self) -> List<Str> {
        self.spec.levels.iter().map(|level| level.node_label).collect()
    }
}

impl TopologyRequest {
    /// The layers of slices, outermost first, in whichever way they are written.
    pub fn slices(&self) -> List<SliceConstraint> {
        match self.pod_set_slice_required_topology {
            Some(topology) if self.podset_slice_required_topology_constraints.is_empty() => {
                let size = self.pod_set_slice_size.unwrap_or(0);
                vec![SliceConstraint { topology, size, ..SliceConstraint::default() }].into()
            }
            _ => self.podset_slice_required_topology_constraints.clone(),
        }
    }

    /// Whether it asks for a placement, and does not only say how Pods are numbered.
    pub fn is_explicit(&self) -> bool {
        self.required.or(self.preferred).or(self.pod_set_slice_required_topology).is_some()
            || self.unconstrained.is_some()
            || self.pod_set_slice_size.is_some()
            || !self.podset_slice_required_topology_constraints.is_empty()
    }
}

impl DomainAssignment {
    /// The value of the lowest level.
    pub fn name(&self) -> Str {
        self.values.last().copied().unwrap_or_default()
    }
}

impl TopologyAssignment {
    /// The domains, if they are single hosts.
    pub fn hosts(&self) -> &[DomainAssignment] {
        if self.levels.last().is_some_and(|level| *level == HOSTNAME) { &self.domains } else { &[] }
    }
}

impl Pod {
    /// `IsTAS`: whether its room is counted by its Workload's assignment, and not by the Node that it is bound to.
    pub fn is_topology_aware(&self) -> bool {
        let keys = [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY, SLICE_TOPOLOGY, SLICE_CONSTRAINTS];
        self.meta.annotations.keys().any(|key| keys.contains(&key.as_str()))
    }
}

impl PodSet {
    pub fn group_name(&self) -> Option<Str> {
        self.topology_request.as_ref()?.pod_set_group_name
    }
}

impl Workload {
    /// The hosts that its admission gives Pods, once for each pod set.
    pub fn assigned_hosts(&self) -> impl Iterator<Item = Str> {
        let hosts = self.topology_assignments().flat_map(|(_, assignment)| assignment.hosts());
        hosts.filter(|host| host.count > 0).map(DomainAssignment::name)
    }

    /// Each pod set that its admission assigns to domains.
    pub fn topology_assignments(&self) -> impl Iterator<Item = (&PodSetAssignment, &TopologyAssignment)> {
        let pod_sets = self.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        pod_sets.filter_map(|pod_set| Some((pod_set, pod_set.topology_assignment.as_ref()?)))
    }
}
