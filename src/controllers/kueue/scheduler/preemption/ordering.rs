//! `TargetClusterQueueOrdering`: from which ClusterQueue fair sharing takes its next victim.
//!
//! It goes down from the root, each time into the child with the highest share. A victim changes only the shares on its
//! own way to the root, so each cohort's other children keep their order.

use std::{
    cmp::{Ordering, Reverse},
    collections::BinaryHeap,
    ops::Range,
};

use super::{CandidateOrder, PreemptionContext};
use crate::{
    api::Lookup,
    controllers::kueue::{
        cache::{DominantResourceShare, NodeId},
        scheduler::snapshot::PreemptionTarget,
    },
};

pub struct TargetClusterQueueOrdering<'a> {
    /// By queue, and in each the first victim first.
    candidates: Vec<PreemptionTarget<'a>>,
    /// The positions of the candidates that each queue has left.
    left: Lookup<NodeId, Range<usize>>,
    /// For each cohort that has been entered, the children that may yet give a victim.
    children: Lookup<NodeId, BinaryHeap<Standing>>,
    /// The last target, which with its ancestors is out of those heaps.
    last: Option<NodeId>,
}

struct Standing {
    share: DominantResourceShare,
    /// A cohort wins a tie with a queue, and between queues the one with the earlier candidate does.
    tie: Reverse<(Option<CandidateOrder>, NodeId)>,
}

impl Ord for Standing {
    fn cmp(&self, other: &Self) -> Ordering {
        self.share.compare_drs(other.share).then_with(|| self.tie.cmp(&other.tie))
    }
}

impl PartialOrd for Standing {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Standing {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Standing {}

impl<'a> TargetClusterQueueOrdering<'a> {
    pub fn new(mut candidates: Vec<PreemptionTarget<'a>>) -> Self {
        candidates.sort_by_key(|candidate| candidate.node);
        let (mut left, mut start) = (Lookup::default(), 0);
        for run in candidates.chunk_by(|a, b| a.node == b.node) {
            left.insert(run[0].node, start..start + run.len());
            start += run.len();
        }
        Self { candidates, left, children: Lookup::default(), last: None }
    }

    pub fn pop(&mut self, queue: NodeId) -> Option<PreemptionTarget<'a>> {
        self.left.get_mut(&queue)?.next().map(|at| self.candidates[at])
    }

    pub fn drop_queue(&mut self, queue: NodeId) {
        self.left.remove(&queue);
    }

    /// `Iter` and `nextTarget`.
    pub fn next_target(&mut self, context: &PreemptionContext) -> Option<NodeId> {
        let tree = &context.ledger().tree;
        for node in self.last.take().into_iter().flat_map(|queue| tree.path_self_to_root(queue)) {
            let standing = self.standing(context, node);
            let siblings = tree.nodes[node].parent.and_then(|parent| self.children.get_mut(&parent));
            siblings.into_iter().zip(standing).for_each(|(siblings, standing)| siblings.push(standing));
        }
        let mut node = tree.root(context.applicant.node);
        while !tree.nodes[node].is_queue {
            if !self.children.contains(&node) {
                let standings = tree.nodes[node].children.iter().filter_map(|child| self.standing(context, *child));
                self.children.insert(node, standings.collect());
            }
            let highest = self.children.get_mut(&node).and_then(BinaryHeap::pop);
            node = highest.map(|standing| standing.tie.0.1).or(tree.nodes[node].parent)?;
        }
        self.last = self.first(node).map(|_| node);
        self.last
    }

    fn first(&self, queue: NodeId) -> Option<&PreemptionTarget<'a>> {
        self.candidates[self.left.get(&queue)?.clone()].first()
    }

    /// `None` for a node that has nothing to give: only one that borrows, or has the preemptor below it, does.
    fn standing(&self, context: &PreemptionContext, node: NodeId) -> Option<Standing> {
        let tree = &context.ledger().tree;
        let first = if tree.nodes[node].is_queue { Some(context.candidates_ordering(self.first(node)?)) } else { None };
        let share = context.share(node);
        let can_give = share.borrows || tree.path_self_to_root(context.applicant.node).any(|own| own == node);
        can_give.then_some(Standing { share, tie: Reverse((first, node)) })
    }
}
