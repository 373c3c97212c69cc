//! The domains that one flavor's Nodes form: `topologyTree`.

use std::{collections::BTreeMap, ops::Range};

use super::usage::{PODS, PodRequests};
use crate::{
    api::{HOSTNAME, List, Lookup, Node, Str},
    releases::{KueueGate, KueueTas, Release},
};

/// A position in [`TopologyTree::domains`]. Within a level, the order is that of the domains' values.
pub type DomainId = usize;

#[derive(Debug)]
pub struct Domain {
    /// One for each level, down to its own.
    pub path: Vec<Str>,
    /// What an assignment calls it, if it is of the lowest level that the Topology declares.
    pub name: List<Str>,
    pub parent: Option<DomainId>,
    pub children: Range<DomainId>,
    /// The Node, if this is a leaf that stands for one.
    pub node: Option<Node>,
}

/// A table of amounts has one row for each domain, and one column for each of the tree's resources, `pods` first.
#[derive(Debug)]
pub struct TopologyTree {
    /// The labels that the Topology declares.
    pub levels: List<Str>,
    pub domains: Vec<Domain>,
    /// The domains of each level. Newer releases add a level of Nodes below a Topology that has none.
    pub tiers: Vec<Range<DomainId>>,
    pub resources: Vec<Str>,
    named: Lookup<List<Str>, DomainId>,
    leaves: Lookup<Str, DomainId>,
}

impl TopologyTree {
    /// `levels` is not empty, and each Node has all of them.
    pub fn new(levels: List<Str>, nodes: &[&Node], release: &Release) -> Self {
        let (named, leaves) = Default::default();
        let mut tree =
            Self { levels, domains: Vec::new(), tiers: Vec::new(), resources: vec![PODS.into()], named, leaves };
        let has_added_level = !tree.ends_with_hosts() && release.has(KueueGate::TASNodeFeasibilityForAllLevels);
        let groups = tree.group_by_leaf(nodes, has_added_level, release);
        (0..tree.levels.len() + usize::from(has_added_level)).for_each(|level| tree.add_tier(level, groups.keys()));
        for (leaf, members) in tree.leaves().zip(groups.values()) {
            tree.domains[leaf].node = (has_added_level || tree.ends_with_hosts()).then(|| members[0].clone());
            members.iter().for_each(|node| _ = tree.leaves.insert(node.meta.name, leaf));
        }
        let first_named = tree.first_named_level();
        for id in tree.tiers[tree.lowest_level()].clone() {
            tree.domains[id].name = tree.domains[id].path[first_named..].to_vec().into();
            tree.named.insert(tree.domains[id].name.clone(), id);
        }
        for name in nodes.iter().flat_map(|node| node.status.allocatable.keys()) {
            if !tree.resources.contains(&name) {
                tree.resources.push(name);
            }
        }
        tree
    }

    /// Nodes that share a hostname are one leaf, in the place of the first.
    fn group_by_leaf<'a>(
        &self,
        nodes: &[&'a Node],
        has_added_level: bool,
        release: &Release,
    ) -> BTreeMap<Vec<Str>, Vec<&'a Node>> {
        let (mut groups, mut hosts) = (BTreeMap::<_, Vec<_>>::new(), Lookup::<Str, Vec<Str>>::default());
        for &node in nodes {
            let values = self.levels.iter().map(|level| node.meta.labels.value(level));
            let mut path = Vec::from_iter(values.chain(has_added_level.then_some(node.meta.name)));
            if self.ends_with_hosts() {
                let host = node.meta.labels.value(HOSTNAME);
                if path.len() > 1 && path[0] == host && !release.has(KueueTas::DomainsKeptByLevel) {
                    continue;
                }
                path = hosts.entry(host).or_insert(path).clone();
            }
            groups.entry(path).or_default().push(node);
        }
        groups
    }

    fn add_tier<'a>(&mut self, level: usize, paths: impl Iterator<Item = &'a Vec<Str>>) {
        let (start, mut parent) = (self.domains.len(), self.tiers.last().map(|above| above.start));
        for path in paths.map(|path| &path[..=level]) {
            let id = self.domains.len();
            if id > start && self.domains[id - 1].path == path {
                continue;
            }
            if let Some(parent) = &mut parent {
                *parent += usize::from(self.domains[*parent].path != path[..level]);
                let children = &mut self.domains[*parent].children;
                *children = id - children.len()..id + 1;
            }
            self.domains.push(Domain {
                path: path.to_vec(),
                name: List::default(),
                parent,
                children: 0..0,
                node: None,
            });
        }
        self.tiers.push(start..self.domains.len());
    }

    pub fn ends_with_hosts(&self) -> bool {
        self.levels[self.lowest_level()] == HOSTNAME
    }

    /// The lowest level that the Topology declares, whose domains assignments name.
    pub fn lowest_level(&self) -> usize {
        self.levels.len() - 1
    }

    /// An assignment to hosts leaves out the levels above them.
    pub fn first_named_level(&self) -> usize {
        if self.ends_with_hosts() { self.lowest_level() } else { 0 }
    }

    pub fn has_added_level(&self) -> bool {
        self.tiers.len() > self.levels.len()
    }

    pub fn level(&self, label: Str) -> Option<usize> {
        self.levels.iter().position(|level| *level == label)
    }

    pub fn leaves(&self) -> Range<DomainId> {
        self.tiers[self.tiers.len() - 1].clone()
    }

    pub fn children(&self, id: DomainId) -> Range<DomainId> {
        self.domains[id].children.clone()
    }

    /// The domain that an assignment names.
    pub fn find(&self, values: &List<Str>) -> Option<DomainId> {
        self.named.get(values).copied()
    }

    /// The domain itself, or the one that holds it at a higher level.
    pub fn ancestor(&self, mut id: DomainId, level: usize) -> DomainId {
        while let Some(parent) = self.domains[id].parent.filter(|_| self.domains[id].path.len() > level + 1) {
            id = parent;
        }
        id
    }

    /// The rows that count a Node's room: its leaf, and above an added level the domain that assignments name.
    pub fn rows_of_node(&self, name: Str) -> impl Iterator<Item = DomainId> {
        let leaf = self.leaves.get(&name).copied();
        leaf.into_iter().chain(leaf.filter(|_| self.has_added_level()).and_then(|leaf| self.domains[leaf].parent))
    }

    pub fn column(&self, resource: Str) -> Option<usize> {
        self.resources.iter().position(|known| *known == resource)
    }

    pub fn zeros(&self) -> Vec<i64> {
        vec![0; self.domains.len() * self.resources.len()]
    }

    /// Adds some Pods to a row of a table. The sums wrap, so that taking the Pods out again restores it.
    pub fn add(&self, table: &mut [i64], id: DomainId, requests: &PodRequests, pods: i32) {
        for &(resource, amount) in requests {
            if let Some(column) = self.column(resource) {
                let cell = &mut table[id * self.resources.len() + column];
                *cell = cell.wrapping_add(amount.wrapping_mul(pods.into()));
            }
        }
    }
}
