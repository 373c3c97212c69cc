//! One flavor's domains with the room that is left in them: `TASFlavorSnapshot`. A clone shares it all until it changes.

use std::sync::Arc;

use super::{
    placement::Estimates,
    tree::{DomainId, TopologyTree},
    usage::{PodRequests, TopologyUsage},
};
use crate::{
    api::{List, Node, ResourceFlavorSpec, Shared, Str},
    releases::Release,
};

#[derive(Clone, Debug)]
pub struct Site {
    pub flavor: Str,
    pub spec: Shared<ResourceFlavorSpec>,
    pub tree: Arc<TopologyTree>,
    /// What the Nodes can allocate, less what Pods without an assignment take.
    pub free: Arc<Vec<i64>>,
    /// What assignments hold.
    pub used: Arc<Vec<i64>>,
    /// What has been worked out from `free` alone.
    pub estimates: Estimates,
}

impl Site {
    pub fn new(
        flavor: Str,
        spec: Shared<ResourceFlavorSpec>,
        levels: List<Str>,
        nodes: &[&Node],
        release: &Release,
    ) -> Self {
        let tree = TopologyTree::new(levels, nodes, release);
        let mut free = tree.zeros();
        for node in nodes {
            for id in tree.rows_of_node(node.meta.name) {
                for (cell, resource) in free[id * tree.resources.len()..].iter_mut().zip(&tree.resources) {
                    *cell =
                        cell.saturating_add(node.status.allocatable.get(resource).map_or(0, |it| it.amount(resource)));
                }
            }
        }
        let used = tree.zeros().into();
        Self { flavor, spec, tree: tree.into(), free: free.into(), used, estimates: Estimates::default() }
    }

    /// Counts a Pod that has no assignment in, or with a `sign` of -1 out.
    pub fn add_non_tas_usage(&mut self, node: Str, requests: &PodRequests, sign: i32) {
        for id in self.tree.rows_of_node(node) {
            self.tree.add(Arc::make_mut(&mut self.free).as_mut_slice(), id, requests, -sign);
            self.estimates = Estimates::default();
        }
    }

    /// A domain that has lost its Nodes, or that belongs to another flavor, is passed over.
    pub fn add_usage(&mut self, usage: &TopologyUsage, sign: i32) {
        for domain in &usage.domains {
            if let Some(id) = self.tree.find(&domain.values) {
                self.add_pods(id, &usage.requests, domain.count.wrapping_mul(sign));
            }
        }
    }

    pub fn add_pods(&mut self, id: DomainId, requests: &PodRequests, pods: i32) {
        self.tree.add(Arc::make_mut(&mut self.used).as_mut_slice(), id, requests, pods);
    }

    /// `Fits`: whether each domain, taken by itself, has room for its Pods.
    pub fn fits(&self, usage: &TopologyUsage) -> bool {
        let demand = Demand::new(&self.tree, &usage.requests);
        let count = |id| i64::from(demand.count_in(self.row(&self.used, id), None));
        usage.domains.iter().all(|domain| {
            self.tree.find(&domain.values).is_some_and(|id| {
                let on_nodes = self.tree.has_added_level().then(|| self.tree.children(id).map(count).sum::<i64>());
                count(id).min(on_nodes.unwrap_or(i64::MAX)) >= domain.count.into()
            })
        })
    }

    /// What is left in a domain. A table of usage that is empty stands for none.
    pub fn row<'a>(&'a self, used: &'a [i64], id: DomainId) -> Remainder<'a> {
        let cells = id * self.tree.resources.len()..(id + 1) * self.tree.resources.len();
        Remainder { used: used.get(cells.clone()).unwrap_or_default(), free: &self.free[cells] }
    }
}

#[derive(Clone, Copy)]
pub struct Remainder<'a> {
    free: &'a [i64],
    used: &'a [i64],
}

/// One Pod's requests, each with its column. A resource that no Node has lacks one.
pub struct Demand(Vec<(Str, Option<usize>, i64)>);

impl Demand {
    pub fn new(tree: &TopologyTree, requests: &PodRequests) -> Self {
        Self(requests.iter().map(|&(resource, amount)| (resource, tree.column(resource), amount)).collect())
    }

    /// How many such Pods fit, perhaps beside one other.
    pub fn count_in(&self, left: Remainder, beside: Option<&Self>) -> i32 {
        self.counts(left, beside).map(|(count, _)| count).min().unwrap_or(0)
    }

    /// The first resource that is too scarce for even one.
    pub fn limiting_resource(&self, left: Remainder) -> Option<Str> {
        self.counts(left, None).find(|(count, _)| *count == 0).map(|(_, resource)| resource)
    }

    fn counts(&self, left: Remainder, beside: Option<&Self>) -> impl Iterator<Item = (i32, Str)> {
        self.0.iter().map(move |&(resource, column, amount)| {
            let taken = beside.and_then(|other| other.0.iter().find(|it| it.0 == resource)).map_or(0, |it| it.2);
            let room = column.map_or(0, |at| left.free[at].saturating_sub(left.used.get(at).copied().unwrap_or(0)));
            ((room.saturating_sub(taken) / amount).clamp(0, i32::MAX.into()) as i32, resource)
        })
    }
}
