//! What a Workload's status says of its domains and its failed Nodes.

use crate::api::{Str, TopologyAssignment, TopologyRequest, Workload};

/// The reason of an eviction for Nodes that could not be replaced.
pub const NODE_FAILURES: &str = "NodeFailures";

impl Workload {
    pub fn topology_request(&self, pod_set: Str) -> Option<&TopologyRequest> {
        self.spec.pod_sets.iter().find(|it| it.name == pod_set)?.topology_request.as_deref()
    }

    pub fn is_admitted_by_tas(&self) -> bool {
        self.topology_assignments().next().is_some() && self.is_admitted()
    }

    pub fn is_assigned_to(&self, host: Str) -> bool {
        self.assigned_hosts().any(|assigned| assigned == host)
    }

    pub fn has_unhealthy_node(&self, name: Str) -> bool {
        self.status.unhealthy_nodes.iter().any(|node| node.name == name)
    }

    pub fn unhealthy_node_names(&self) -> Vec<&'static str> {
        self.status.unhealthy_nodes.iter().map(|node| node.name.as_str()).collect()
    }

    pub fn is_unhealthy_in(&self, assignment: &TopologyAssignment) -> bool {
        assignment.domains.iter().any(|domain| self.has_unhealthy_node(domain.name()))
    }

    /// Whether the scheduler has to look at it again although it holds quota.
    pub fn needs_second_pass(&self) -> bool {
        !self.status.unhealthy_nodes.is_empty()
            && self.is_reserved()
            && self.is_admitted()
            && !(self.is_finished() || self.is_evicted())
            && self.topology_assignments().any(|(_, assignment)| self.is_unhealthy_in(assignment))
    }

    /// A Pod cannot move, and its Workload ends with it.
    pub fn is_owned_by_single_pod(&self) -> bool {
        matches!(&self.meta.owner_references[..], [only] if only.kind == "Pod")
            && self.meta.annotations.value("kueue.x-k8s.io/is-group-workload") != "true"
    }
}
