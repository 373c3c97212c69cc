//! ClusterQueues and cohorts as a forest, with everything about their quota that usage does not change.

use std::ops::Range;

use crate::{
    api::{FairSharing, KueueResourceQuota, Lookup, Quantity, ResourceGroup, Str},
    controllers::kueue::workload::{Amount, FlavorResource, Usage, accumulate},
};

pub type NodeId = usize;

/// The default fair-sharing weight, which is one, in thousandths.
pub const UNIT_WEIGHT: i64 = 1000;

/// A node's quota for one flavor and resource.
#[derive(Clone, Debug)]
pub struct QuotaCell {
    pub fr: FlavorResource,
    /// Its nominal quota and what its children lend.
    pub subtree: Amount,
    /// `localQuota`: the part of that which it does not lend.
    pub kept: Amount,
    pub borrowing_limit: Option<Amount>,
    /// `potentialAvailable`: the most that it could use if nobody else used any.
    pub potential: Amount,
    /// The parent's cell for the same flavor and resource.
    pub parent: Option<usize>,
    /// Whether some spec in the subtree lists it. If not, it is there for the usage of an earlier spec.
    pub is_listed: bool,
    lending_limit: Option<Amount>,
}

#[derive(Clone, Debug, Default)]
pub struct ResourceNode {
    pub name: Str,
    pub is_queue: bool,
    pub parent: Option<NodeId>,
    /// The children that a snapshot has, which leaves out inactive ClusterQueues.
    pub children: Vec<NodeId>,
    /// For a root, every ClusterQueue of its tree.
    pub members: Vec<Str>,
    /// `getNodeHeight`.
    pub height: u32,
    /// Its ancestors form a cycle, so the scheduler leaves it out.
    pub is_cyclic: bool,
    /// The fair-sharing weight, in thousandths.
    pub weight: i64,
    /// `calculateLendable`, by resource.
    pub lendable: Vec<(Str, Amount)>,
    pub cells: Range<usize>,
}

/// What a tree is built from, for one ClusterQueue or Cohort object.
pub struct NodeSpec<'a> {
    pub name: Str,
    pub parent: Str,
    pub groups: &'a [ResourceGroup],
    pub sharing: &'a Option<FairSharing>,
    /// `None` for a cohort.
    pub usage: Option<&'a Usage>,
    pub is_active: bool,
    /// Whether its quota and usage count in its parent's.
    pub contributes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct QuotaTree {
    pub nodes: Vec<ResourceNode>,
    pub cells: Vec<QuotaCell>,
    pub queues: Lookup<Str, NodeId>,
    pub cohorts: Lookup<Str, NodeId>,
}

impl QuotaCell {
    fn new(fr: FlavorResource) -> Self {
        let (borrowing_limit, lending_limit, parent) = (None, None, None);
        Self { fr, subtree: 0, kept: 0, borrowing_limit, potential: 0, parent, is_listed: false, lending_limit }
    }
}

fn cell_for(cells: &mut Vec<QuotaCell>, fr: FlavorResource) -> &mut QuotaCell {
    let at = cells.iter().position(|cell| cell.fr == fr).unwrap_or_else(|| {
        cells.push(QuotaCell::new(fr));
        cells.len() - 1
    });
    &mut cells[at]
}

/// Each quota that a spec lists.
pub fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (FlavorResource, &KueueResourceQuota)> {
    let flavors = groups.iter().flat_map(|group| &group.flavors);
    flavors.flat_map(|flavor| {
        flavor.resources.iter().map(|it| (FlavorResource { flavor: flavor.name, resource: it.name }, it))
    })
}

fn own_cells(source: &NodeSpec, has_lending_limits: bool) -> Vec<QuotaCell> {
    let mut cells = Vec::new();
    for (fr, quota) in quotas(source.groups) {
        let amount = |quantity: Quantity| Amount::from(quantity.amount(&quota.name));
        let cell = cell_for(&mut cells, fr);
        (cell.subtree, cell.is_listed) = (amount(quota.nominal_quota), true);
        cell.borrowing_limit = quota.borrowing_limit.map(amount);
        cell.lending_limit = quota.lending_limit.filter(|_| has_lending_limits).map(amount);
    }
    for (fr, _) in source.usage.iter().flat_map(|usage| usage.iter()) {
        cell_for(&mut cells, fr);
    }
    cells
}

impl QuotaTree {
    /// The first nodes are the sources, in order. Cohorts that only their members name come after them.
    pub fn new(sources: &[NodeSpec], has_lending_limits: bool) -> Self {
        let mut tree = Self::default();
        for source in sources {
            let id = tree.add(source.name, source.usage.is_some());
            tree.nodes[id].weight =
                source.sharing.as_ref().and_then(|it| it.weight).map_or(UNIT_WEIGHT, |it| it.milli());
        }
        for (id, source) in sources.iter().enumerate().filter(|(_, source)| !source.parent.is_empty()) {
            let parent = tree.cohorts.get(&source.parent).copied();
            tree.nodes[id].parent = Some(parent.unwrap_or_else(|| tree.add(source.parent, false)));
        }
        let top_down = tree.cut_cycles();
        for (id, source) in sources.iter().enumerate().filter(|(_, source)| source.usage.is_some()) {
            let root = tree.root(id);
            tree.nodes[root].members.push(source.name);
            tree.nodes[id].parent.take_if(|_| !source.contributes);
        }
        let mut cells = Vec::from_iter(sources.iter().map(|source| own_cells(source, has_lending_limits)));
        cells.resize(tree.nodes.len(), Vec::new());
        for &id in top_down.iter().rev() {
            tree.accumulate_from_child(id, &mut cells, sources.get(id).is_none_or(|source| source.is_active));
        }
        for &id in &top_down {
            tree.lay_out(id, std::mem::take(&mut cells[id]));
        }
        tree
    }

    /// A node and its ancestors, nearest first.
    pub fn path_self_to_root(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent)
    }

    pub fn root(&self, node: NodeId) -> NodeId {
        self.path_self_to_root(node).last().unwrap_or(node)
    }

    pub fn cell(&self, node: NodeId, fr: FlavorResource) -> Option<usize> {
        self.nodes[node].cells.clone().find(|at| self.cells[*at].fr == fr)
    }

    pub fn subtree_cluster_queues(&self, node: NodeId) -> Vec<NodeId> {
        let (mut queues, mut open) = (Vec::new(), vec![node]);
        while let Some(node) = open.pop() {
            queues.extend(self.nodes[node].is_queue.then_some(node));
            open.extend(&self.nodes[node].children);
        }
        queues
    }

    fn add(&mut self, name: Str, is_queue: bool) -> NodeId {
        let names = if is_queue { &mut self.queues } else { &mut self.cohorts };
        names.insert(name, self.nodes.len());
        self.nodes.push(ResourceNode { name, is_queue, weight: UNIT_WEIGHT, ..ResourceNode::default() });
        self.nodes.len() - 1
    }

    /// Detaches every node whose ancestors never end. Returns all nodes, parents before their children.
    fn cut_cycles(&mut self) -> Vec<NodeId> {
        let longest = self.cohorts.len() + 1;
        let depths =
            Vec::from_iter((0..self.nodes.len()).map(|id| self.path_self_to_root(id).take(longest + 1).count()));
        for (node, _) in self.nodes.iter_mut().zip(&depths).filter(|(_, depth)| **depth > longest) {
            (node.is_cyclic, node.parent) = (true, None);
        }
        let mut order = Vec::from_iter(0..self.nodes.len());
        order.sort_by_key(|id| depths[*id]);
        order
    }

    /// `accumulateFromChild`, once the node has had the same from all its own children.
    fn accumulate_from_child(&mut self, id: NodeId, cells: &mut [Vec<QuotaCell>], is_active: bool) {
        for cell in &mut cells[id] {
            cell.kept = cell.lending_limit.map_or(0, |limit| (cell.subtree - limit).max(0));
        }
        let Some(parent) = self.nodes[id].parent else { return };
        for lent in cells[id].clone() {
            let total = cell_for(&mut cells[parent], lent.fr);
            total.subtree += lent.subtree - lent.kept;
            total.is_listed |= lent.is_listed;
        }
        if is_active {
            self.nodes[parent].height = self.nodes[parent].height.max(self.nodes[id].height + 1);
            self.nodes[parent].children.push(id);
        }
    }

    /// Stores a node's cells, once its parent's are stored.
    fn lay_out(&mut self, id: NodeId, cells: Vec<QuotaCell>) {
        let start = self.cells.len();
        for mut cell in cells {
            cell.parent = self.nodes[id].parent.and_then(|parent| self.cell(parent, cell.fr));
            let limit = cell.borrowing_limit.map_or(Amount::MAX, |limit| cell.subtree + limit);
            cell.potential = cell.parent.map_or(cell.subtree, |at| limit.min(cell.kept + self.cells[at].potential));
            self.cells.push(cell);
        }
        self.nodes[id].cells = start..self.cells.len();
        if self.nodes[id].is_queue {
            return;
        }
        let mut lendable = Vec::new();
        for fr in self.cells[self.nodes[self.root(id)].cells.clone()].iter().map(|cell| cell.fr) {
            let nearest = self.path_self_to_root(id).find_map(|node| self.cell(node, fr));
            accumulate(&mut lendable, fr.resource, nearest.map_or(0, |at| self.cells[at].potential));
        }
        self.nodes[id].lendable = lendable;
    }
}
