//! Usage on a quota tree, and the arithmetic of `resource_node.go` and `fair_sharing.go`. A snapshot is a clone.

use std::{cmp::Ordering, sync::Arc};

use super::tree::{NodeId, QuotaCell, QuotaTree, UNIT_WEIGHT};
use crate::{
    controllers::kueue::workload::{Amount, FlavorResource, Usage},
    releases::{KueueCore, Release},
};

/// The share of a node of weight one that borrows all that its cohort can lend.
const SHARE_SCALE: Amount = 1000;

#[derive(Clone, Debug)]
pub struct QuotaLedger {
    pub tree: Arc<QuotaTree>,
    /// For each of the tree's cells.
    usage: Vec<Amount>,
}

/// One node's quota and usage for one flavor and resource. All are zero where it has no such quota.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuotaAndUsage {
    /// For a ClusterQueue, its nominal quota.
    pub subtree: Amount,
    pub usage: Amount,
    pub borrowing_limit: Option<Amount>,
    pub potential: Amount,
    /// `LocalAvailable`: what is unused of the quota that it does not lend.
    pub spare: Amount,
}

impl QuotaAndUsage {
    pub fn borrowing_with(self, amount: Amount) -> bool {
        self.usage + amount > self.subtree
    }
}

/// `DRS`: the dominant resource share.
#[derive(Clone, Copy, Debug, Default)]
pub struct DominantResourceShare {
    /// It borrows with a weight of zero. The value then orders it among others that do.
    is_infinite: bool,
    value: f64,
    pub borrows: bool,
}

impl DominantResourceShare {
    pub fn compare_drs(self, other: Self) -> Ordering {
        self.is_infinite.cmp(&other.is_infinite).then(self.value.total_cmp(&other.value))
    }

    /// As a status shows it.
    pub fn rounded_weighted_share(self) -> i64 {
        if self.is_infinite { i64::MAX } else { self.value.ceil() as i64 }
    }
}

impl QuotaLedger {
    pub fn new(tree: QuotaTree) -> Self {
        Self { usage: vec![0; tree.cells.len()], tree: Arc::new(tree) }
    }

    pub fn quota_for(&self, node: NodeId, fr: FlavorResource) -> QuotaAndUsage {
        self.tree.cell(node, fr).map_or_else(QuotaAndUsage::default, |at| {
            let QuotaCell { subtree, borrowing_limit, potential, kept, .. } = self.tree.cells[at];
            let usage = self.usage[at];
            QuotaAndUsage { subtree, usage, borrowing_limit, potential, spare: (kept - usage).max(0) }
        })
    }

    /// What a node can still use. It is negative after quota has been lowered below usage.
    pub fn balance(&self, node: NodeId, fr: FlavorResource) -> Amount {
        let (mut spare, mut most, mut next) = (0, Amount::MAX, self.tree.cell(node, fr));
        while let Some(at) = next {
            let (cell, usage) = (&self.tree.cells[at], self.usage[at]);
            if cell.parent.is_none() {
                return most.min(spare + cell.subtree - usage);
            }
            spare += (cell.kept - usage).max(0);
            if let Some(limit) = cell.borrowing_limit {
                most = most.min(spare + cell.subtree - cell.kept - (usage - cell.kept).max(0) + limit);
            }
            next = cell.parent;
        }
        0
    }

    pub fn available(&self, node: NodeId, fr: FlavorResource) -> Amount {
        self.balance(node, fr).max(0)
    }

    pub fn fits(&self, node: NodeId, usage: &Usage) -> bool {
        usage.iter().all(|(fr, amount)| amount <= self.available(node, fr))
    }

    /// The opposite of `IsWithinNominalInResources`.
    pub fn borrows_any(&self, node: NodeId, frs: &[FlavorResource]) -> bool {
        frs.iter().any(|fr| self.quota_for(node, *fr).borrowing_with(0))
    }

    /// Whatever exceeds the quota that a node keeps to itself is charged to its parent too.
    pub fn add_usage(&mut self, node: NodeId, usage: &Usage) {
        for (fr, mut amount) in usage.iter() {
            let mut next = self.tree.cell(node, fr);
            while let Some(at) = next {
                let cell = &self.tree.cells[at];
                let spare = (cell.kept - self.usage[at]).max(0);
                self.usage[at] += amount;
                amount -= spare;
                next = cell.parent.filter(|_| amount > 0);
            }
        }
    }

    pub fn remove_usage(&mut self, node: NodeId, usage: &Usage) {
        for (fr, mut amount) in usage.iter() {
            let mut next = self.tree.cell(node, fr);
            while let Some(at) = next {
                let cell = &self.tree.cells[at];
                let charged_above = self.usage[at] - cell.kept;
                self.usage[at] -= amount;
                amount = amount.min(charged_above);
                next = cell.parent.filter(|_| charged_above > 0);
            }
        }
    }

    /// Answers a question as if a node also used this.
    pub fn simulate_usage_addition<R>(&mut self, node: NodeId, usage: &Usage, ask: impl FnOnce(&mut Self) -> R) -> R {
        self.add_usage(node, usage);
        let answer = ask(self);
        self.remove_usage(node, usage);
        answer
    }

    /// Answers a question as if a node did not use this.
    pub fn simulate_usage_removal<R>(&mut self, node: NodeId, usage: &Usage, ask: impl FnOnce(&Self) -> R) -> R {
        self.remove_usage(node, usage);
        let answer = ask(self);
        self.add_usage(node, usage);
        answer
    }

    /// How far up a queue must go to borrow an amount, and whether there is
    /// more of the tree above that point.
    pub fn find_height_of_lowest_subtree_that_fits(
        &self,
        queue: NodeId,
        fr: FlavorResource,
        mut amount: Amount,
    ) -> (u32, bool) {
        let mut height = 0;
        for id in self.tree.path_self_to_root(queue) {
            let (node, standing) = (&self.tree.nodes[id], self.quota_for(id, fr));
            height = node.height;
            if !standing.borrowing_with(amount) {
                return (height, node.parent.is_some());
            }
            amount -= standing.spare;
        }
        (height, false)
    }

    /// What a node uses beyond the quota of its subtree.
    pub fn borrowed(&self, node: NodeId) -> impl Iterator<Item = (FlavorResource, Amount)> {
        let cells = self.tree.nodes[node].cells.clone().map(|at| (&self.tree.cells[at], self.usage[at]));
        cells
            .filter(|(cell, usage)| cell.is_listed && *usage > cell.subtree)
            .map(|(it, usage)| (it.fr, usage - it.subtree))
    }

    pub fn dominant_resource_share(&self, id: NodeId, release: &Release) -> DominantResourceShare {
        let node = &self.tree.nodes[id];
        let Some(parent) = node.parent else { return DominantResourceShare::default() };
        let borrows = self.borrowed(id).next().is_some();
        let lendable = self.tree.nodes[parent].lendable.iter().filter(|(_, total)| borrows && *total > 0);
        let borrowed = |resource| self.borrowed(id).filter(|(fr, _)| fr.resource == resource).map(|it| it.1).sum();
        let fractions = lendable.map(|&(resource, total)| (borrowed(resource), total));
        if !release.has(KueueCore::PreciseShares) {
            return truncated_share(fractions, node.weight, borrows, release);
        }
        let ratio =
            fractions.map(|(amount, total)| float(amount) * SHARE_SCALE as f64 / float(total)).fold(0.0, f64::max);
        let is_weightless = node.weight <= 0;
        let value = if is_weightless { ratio } else { ratio / (node.weight as f64 / UNIT_WEIGHT as f64) };
        DominantResourceShare { is_infinite: is_weightless && ratio > 0.0, value, borrows }
    }
}

/// A processor converts 64 bits by itself, and needs a subroutine for more.
fn float(amount: Amount) -> f64 {
    #[cold]
    fn wide(amount: Amount) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |narrow| narrow as f64)
}

/// The share in the releases that compute it in integers, from each resource's borrowed and lendable amounts.
fn truncated_share(
    fractions: impl Iterator<Item = (Amount, Amount)>,
    weight: i64,
    borrows: bool,
    release: &Release,
) -> DominantResourceShare {
    if weight <= 0 {
        let is_infinite = borrows || !release.has(KueueCore::ZeroWeightInfiniteOnlyIfBorrowing);
        return DominantResourceShare { is_infinite, value: 0.0, borrows: is_infinite };
    }
    let ratio = fractions.map(|(amount, total)| amount * SHARE_SCALE / total).max().unwrap_or(0);
    let least = Amount::from(borrows && !release.has(KueueCore::ShareHasNoFloor));
    let value = least.max(ratio * Amount::from(UNIT_WEIGHT) / Amount::from(weight));
    DominantResourceShare { is_infinite: false, value: value as f64, borrows: value > 0 }
}
