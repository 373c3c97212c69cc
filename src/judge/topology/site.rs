//! The Nodes of one flavor, arranged by the levels of its Topology.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    api::{HOSTNAME, List, Lookup, Node, PodSpec, ResourceFlavor, Str, Toleration, Topology, digest},
    apiserver::{Read, Store},
    judge::quota::usage::QuotaAmount,
};

/// Stands for a domain of the lowest level, as an assignment names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LeafId(u128);

impl LeafId {
    pub fn of(values: &[Str]) -> Self {
        Self(digest(&values))
    }
}

/// A domain of the lowest level. It has several Nodes only if that level is not the host.
#[derive(Clone)]
pub struct Leaf {
    pub id: LeafId,
    /// Its label at each level, highest first.
    pub path: Vec<Str>,
    /// Also those that can take no Pod for now.
    pub nodes: Vec<Node>,
}

#[derive(Clone)]
pub struct Site {
    pub flavor: Str,
    pub levels: List<Str>,
    /// In order of path, so that the leaves of each domain are next to each other.
    pub leaves: Vec<Leaf>,
    tolerations: List<Toleration>,
    positions: Lookup<LeafId, usize>,
}

impl Site {
    /// The site of each flavor that names a stored Topology.
    pub fn all(store: &Store) -> Vec<Self> {
        let nodes = Vec::from_iter(store.list::<Node>());
        let site = |flavor: &ResourceFlavor| Some(Self::new(flavor, store.named(flavor.spec.topology_name?)?, &nodes));
        store.list().filter_map(site).collect()
    }

    fn new(flavor: &ResourceFlavor, topology: &Topology, nodes: &[&Node]) -> Self {
        let (levels, mut by_path) = (topology.levels(), BTreeMap::<Vec<Str>, Vec<Node>>::new());
        for node in nodes.iter().filter(|node| node.has_labels(&flavor.spec.node_labels)) {
            let path = levels.iter().map(|level| node.meta.labels.get(level).copied()).collect::<Option<_>>();
            path.into_iter().for_each(|path| by_path.entry(path).or_default().push((*node).clone()));
        }
        let (tolerations, leaves, positions) = (flavor.spec.tolerations.clone(), Vec::new(), Lookup::default());
        let mut site = Self { flavor: flavor.meta.name, levels, leaves, tolerations, positions };
        let named_from = if site.has_hosts() { site.levels.len() - 1 } else { 0 };
        for (path, nodes) in by_path {
            let id = LeafId::of(&path[named_from..]);
            site.positions.insert(id, site.leaves.len());
            site.leaves.push(Leaf { id, path, nodes });
        }
        site
    }

    /// Whether the lowest level is the host.
    pub fn has_hosts(&self) -> bool {
        self.levels.last().is_some_and(|level| *level == HOSTNAME)
    }

    /// How many labels of a path name a domain of this level.
    pub fn depth(&self, level: Str) -> Option<usize> {
        self.levels.iter().position(|own| *own == level).map(|at| at + 1)
    }

    pub fn leaf(&self, id: LeafId) -> Option<&Leaf> {
        self.positions.get(&id).map(|at| &self.leaves[*at])
    }

    /// Whether a Node has a taint that neither a Pod nor the flavor tolerates.
    pub fn is_tainted(&self, node: &Node, pod: &PodSpec) -> bool {
        !node.spec.taints.is_empty()
            && node.untolerated_taint(&[&pod.tolerations[..], &self.tolerations[..]].concat()).is_some()
    }

    /// What keeps a Pod off a Node, whatever room there is.
    pub fn repels(&self, node: &Node, pod: &PodSpec) -> Option<&'static str> {
        let required = pod.node_affinity().and_then(|affinity| affinity.required.as_ref());
        if !node.is_schedulable() {
            Some("is cordoned or not ready")
        } else if self.is_tainted(node, pod) {
            Some("has a taint that the Pods do not tolerate")
        } else if !node.has_labels(&pod.node_selector) || required.is_some_and(|it| !it.matches(node)) {
            Some("does not match the node selector or affinity of the Pods")
        } else {
            None
        }
    }

    /// Such as `host-1`, or `block-1/rack-2` where that is needed to tell it from others.
    pub fn name(&self, path: &[Str]) -> String {
        let is_host = self.has_hosts() && path.len() == self.levels.len();
        path[if is_host { path.len() - 1 } else { 0 }..].iter().join("/")
    }
}

impl Leaf {
    pub fn schedulable(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_schedulable())
    }

    pub fn resources(&self) -> impl Iterator<Item = Str> {
        self.nodes.iter().flat_map(|node| node.status.allocatable.keys()).sorted_unstable().dedup()
    }

    pub fn allocatable(&self, resource: Str) -> QuotaAmount {
        self.schedulable().map(|node| allocatable(node, resource)).sum()
    }
}

pub fn allocatable(node: &Node, resource: Str) -> QuotaAmount {
    node.status.allocatable.get(&resource).map_or(0, |quantity| quantity.amount(&resource).into())
}
