//! Usage on a quota tree, and the arithmetic of `resource_node.go` and `fair_sharing.go`. A snapshot is a clone.

use std::{cmp::Ordering, sync::Arc};

use super::tree::{Cell, NodeId, Tree};
use crate::{
    controllers::kueue::workload::{Amount, Fr, Usage, accumulate},
    releases::{KueueCore, Release},
};

#[derive(Clone, Debug)]
pub struct Ledger {
    pub tree: Arc<Tree>,
    /// For each of the tree's cells.
    usage: Vec<Amount>,
}

/// One node's quota and usage for one flavor and resource. All are zero where it has no such quota.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// For a ClusterQueue, its nominal quota.
    pub subtree: Amount,
    pub usage: Amount,
    pub borrowing_limit: Option<Amount>,
    pub potential: Amount,
    /// `LocalAvailable`: what is unused of the quota that it does not lend.
    pub spare: Amount,
}

impl Standing {
    /// `BorrowingWith`.
    pub fn borrows_with(self, amount: Amount) -> bool {
        self.usage + amount > self.subtree
    }
}

/// `DRS`: the dominant resource share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    /// It borrows with a weight of zero. The value then orders it among others that do.
    is_infinite: bool,
    value: f64,
    pub borrows: bool,
}

impl Share {
    /// `CompareDRS`.
    pub fn compare(self, other: Self) -> Ordering {
        self.is_infinite.cmp(&other.is_infinite).then(self.value.total_cmp(&other.value))
    }

    /// As a status shows it.
    pub fn rounded(self) -> i64 {
        if self.is_infinite { i64::MAX } else { self.value.ceil() as i64 }
    }
}

impl Ledger {
    pub fn new(tree: Tree) -> Self {
        Self { usage: vec![0; tree.cells.len()], tree: Arc::new(tree) }
    }

    pub fn standing(&self, node: NodeId, fr: Fr) -> Standing {
        self.tree.cell(node, fr).map_or_else(Standing::default, |at| {
            let Cell { subtree, borrowing_limit, potential, kept, .. } = self.tree.cells[at];
            let usage = self.usage[at];
            Standing { subtree, usage, borrowing_limit, potential, spare: (kept - usage).max(0) }
        })
    }

    /// What a node can still use. It is negative after quota has been lowered below usage.
    pub fn balance(&self, node: NodeId, fr: Fr) -> Amount {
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

    pub fn available(&self, node: NodeId, fr: Fr) -> Amount {
        self.balance(node, fr).max(0)
    }

    pub fn fits(&self, node: NodeId, usage: &Usage) -> bool {
        usage.iter().all(|(fr, amount)| amount <= self.available(node, fr))
    }

    /// The opposite of `IsWithinNominalInResources`.
    pub fn borrows_any(&self, node: NodeId, frs: &[Fr]) -> bool {
        frs.iter().any(|fr| self.standing(node, *fr).borrows_with(0))
    }

    /// `addUsage`: whatever exceeds the quota that a node keeps to itself is charged to its parent too.
    pub fn add(&mut self, node: NodeId, usage: &Usage) {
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

    /// `removeUsage`.
    pub fn remove(&mut self, node: NodeId, usage: &Usage) {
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
    pub fn with<R>(&mut self, node: NodeId, usage: &Usage, ask: impl FnOnce(&mut Self) -> R) -> R {
        self.add(node, usage);
        let answer = ask(self);
        self.remove(node, usage);
        answer
    }

    /// Answers a question as if a node did not use this.
    pub fn without<R>(&mut self, node: NodeId, usage: &Usage, ask: impl FnOnce(&Self) -> R) -> R {
        self.remove(node, usage);
        let answer = ask(self);
        self.add(node, usage);
        answer
    }

    /// `FindHeightOfLowestSubtreeThatFits`: how far up a queue must go to borrow an amount, and whether there is
    /// more of the tree above that point.
    pub fn borrow_level(&self, queue: NodeId, fr: Fr, mut amount: Amount) -> (u32, bool) {
        let mut height = 0;
        for id in self.tree.lineage(queue) {
            let (node, standing) = (&self.tree.nodes[id], self.standing(id, fr));
            height = node.height;
            if !standing.borrows_with(amount) {
                return (height, node.parent.is_some());
            }
            amount -= standing.spare;
        }
        (height, false)
    }

    /// What a node uses beyond the quota of its subtree.
    pub fn borrowed(&self, node: NodeId) -> impl Iterator<Item = (Fr, Amount)> {
        let cells = self.tree.nodes[node].cells.clone().map(|at| (&self.tree.cells[at], self.usage[at]));
        cells
            .filter(|(cell, usage)| cell.is_listed && *usage > cell.subtree)
            .map(|(it, usage)| (it.fr, usage - it.subtree))
    }

    /// `dominantResourceShare`.
    pub fn share(&self, id: NodeId, release: &Release) -> Share {
        let node = &self.tree.nodes[id];
        let Some(parent) = node.parent else { return Share::default() };
        let mut borrowed = Vec::new();
        self.borrowed(id).for_each(|(fr, amount)| accumulate(&mut borrowed, fr.resource, amount));
        let lendable = &self.tree.nodes[parent].lendable;
        let fractions = borrowed.iter().filter_map(|(resource, amount)| {
            lendable.iter().find(|(name, total)| name == resource && *total > 0).map(|(_, total)| (*amount, *total))
        });
        let (borrows, is_weightless) = (!borrowed.is_empty(), node.weight <= 0);
        if release.has(KueueCore::PreciseShares) {
            let ratio = fractions.map(|(amount, total)| amount as f64 * 1000.0 / total as f64).fold(0.0, f64::max);
            let value = if is_weightless { ratio } else { ratio / (node.weight as f64 / 1000.0) };
            return Share { is_infinite: is_weightless && ratio > 0.0, value, borrows };
        }
        if is_weightless {
            let is_infinite = borrows || release.has(KueueCore::ZeroWeightAlwaysInfinite);
            return Share { is_infinite, value: 0.0, borrows: is_infinite };
        }
        let ratio = fractions.map(|(amount, total)| amount * 1000 / total).max().unwrap_or(0);
        let least = Amount::from(borrows && release.has(KueueCore::SmallestShareIsOne));
        let value = least.max(ratio * 1000 / Amount::from(node.weight));
        Share { is_infinite: false, value: value as f64, borrows: value > 0 }
    }
}
