//! Nodes, and which of them a Pod's spec allows.

use super::{Conditions, Labels, List, Node, NodeSelector, NodeSelectorTerm, ResourceList, Str, Taint, Toleration};

/// The label that names a Node, and the lowest level that a Topology can have.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// What a Pod is bound to while the cluster has no Nodes.
pub const NO_NODE: &str = "node";

record! {
    pub struct NodeSpec {
        taints: List<Taint>,
        unschedulable: bool,
    }

    pub struct NodeStatus {
        capacity: ResourceList,
        allocatable: ResourceList,
        conditions: Conditions,
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    /// Ready and not cordoned.
    pub fn is_schedulable(&self) -> bool {
        self.is_ready() && !self.spec.unschedulable
    }

    /// Whether it has each label of a node selector.
    pub fn has_labels(&self, selector: &Labels) -> bool {
        selector.iter().all(|(key, value)| self.meta.labels.get(&key) == Some(value))
    }

    /// What assignments call it.
    pub fn hostname(&self) -> Str {
        self.meta.labels.get(HOSTNAME).copied().unwrap_or(self.meta.name)
    }

    /// The taints that keep Pods off it.
    pub fn scheduling_taints(&self) -> impl Iterator<Item = &Taint> {
        self.spec.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule")
    }

    /// The first taint that keeps a Pod with these tolerations from being placed on it.
    pub fn untolerated_taint(&self, tolerations: &[Toleration]) -> Option<&Taint> {
        self.scheduling_taints().find(|taint| !tolerations.iter().any(|toleration| toleration.tolerates(taint, true)))
    }
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(node))
    }
}

impl NodeSelectorTerm {
    /// A term with no requirements matches nothing.
    pub fn matches(&self, node: &Node) -> bool {
        let fields = || Labels::from_iter([("metadata.name".into(), node.meta.name)]);
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|requirement| requirement.matches(&node.meta.labels))
            && self.match_fields.iter().all(|requirement| requirement.matches(&fields()))
    }
}
