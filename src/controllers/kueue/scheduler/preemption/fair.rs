//! Fair-sharing preemption in a cohort tree: `fairPreemptions`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{FAIR_SHARING, Hunt};
use crate::{
    api::PreemptionStrategy,
    controllers::kueue::{
        cache::{NodeId, Share},
        scheduler::snapshot::Target,
    },
    releases::KueueGate,
};

/// Each ClusterQueue's candidates, first victim first.
pub(super) type ByQueue<'a> = BTreeMap<NodeId, VecDeque<Target<'a>>>;

pub(super) fn by_queue(candidates: Vec<Target>) -> ByQueue {
    let mut queues = ByQueue::new();
    candidates.into_iter().for_each(|candidate| queues.entry(candidate.node).or_default().push_back(candidate));
    queues
}

/// Whether a strategy allows a preemption, given the preemptor's new share and the target's old and new ones.
pub(super) fn allows(strategy: PreemptionStrategy, preemptor: Share, before: Share, after: Share) -> bool {
    match strategy {
        PreemptionStrategy::LessThanOrEqualToFinalShare => preemptor.compare(after).is_le(),
        PreemptionStrategy::LessThanInitialShare => preemptor.compare(before).is_lt(),
    }
}

/// `TargetClusterQueueOrdering`.
struct Descent<'a> {
    queues: ByQueue<'a>,
    pruned: BTreeSet<NodeId>,
}

impl<'a> Descent<'a> {
    fn new(candidates: Vec<Target<'a>>) -> Self {
        Self { queues: by_queue(candidates), pruned: BTreeSet::new() }
    }

    fn first(&self, queue: NodeId) -> Option<&Target<'a>> {
        self.queues.get(&queue)?.front()
    }

    fn pop(&mut self, queue: NodeId) -> Option<Target<'a>> {
        self.queues.get_mut(&queue)?.pop_front()
    }
}

impl<'a> Hunt<'_, 'a> {
    pub(super) fn fair(&mut self) -> Vec<Target<'a>> {
        let (candidates, strategies) = (self.candidates(), &self.snapshot.config.preemption_strategies);
        let Some(&first) = strategies.first().filter(|_| !candidates.is_empty()) else { return Vec::new() };
        // Shares are compared as they would be with the preemptor admitted.
        self.snapshot.ledger.add(self.applicant.node, self.requests);
        let mut spared = Vec::new();
        let has_room =
            self.first_pass(candidates, first, &mut spared) || strategies.len() > 1 && self.second_pass(spared);
        self.snapshot.ledger.remove(self.applicant.node, self.requests);
        self.conclude(has_room, true)
    }

    /// `runFirstFsStrategy`.
    fn first_pass(
        &mut self,
        candidates: Vec<Target<'a>>,
        strategy: PreemptionStrategy,
        spared: &mut Vec<Target<'a>>,
    ) -> bool {
        let (own, release) = (self.applicant.node, self.snapshot.release);
        let is_entitled = release.has(KueueGate::FairSharingPreemptWithinNominal) && !self.is_borrowing(own);
        let mut descent = Descent::new(candidates);
        while let Some(queue) = self.next_queue(&mut descent) {
            let mut victim = None;
            if queue == own || is_entitled {
                victim = descent.pop(queue);
            } else {
                let (ours, theirs) = self.rivals(queue);
                let (preemptor, before) = (self.share(ours), self.share(theirs));
                while let Some(candidate) = descent.pop(queue) {
                    let after =
                        self.snapshot.ledger.without(queue, &candidate.holder.usage, |it| it.share(theirs, release));
                    if allows(strategy, preemptor, before, after) {
                        victim = Some(Target { reason: FAIR_SHARING, ..candidate });
                        break;
                    }
                    spared.push(candidate);
                }
            }
            if victim.is_some_and(|victim| self.take_beside_preemptor(victim)) {
                return true;
            }
        }
        false
    }

    /// `runSecondFsStrategy`, which takes at most one Workload from each queue.
    fn second_pass(&mut self, candidates: Vec<Target<'a>>) -> bool {
        let mut descent = Descent::new(candidates);
        while let Some(queue) = self.next_queue(&mut descent) {
            let (ours, theirs) = self.rivals(queue);
            let victim = descent.pop(queue).filter(|_| self.share(ours).compare(self.share(theirs)).is_lt());
            if victim.is_some_and(|victim| self.take_beside_preemptor(Target { reason: FAIR_SHARING, ..victim })) {
                return true;
            }
            descent.pruned.insert(queue);
        }
        false
    }

    /// [`Hunt::take`] while the snapshot counts the preemptor: `workloadFitsForFairSharing`.
    fn take_beside_preemptor(&mut self, victim: Target<'a>) -> bool {
        self.snapshot.ledger.remove(self.applicant.node, self.requests);
        let has_room = self.take(victim, true);
        self.snapshot.ledger.add(self.applicant.node, self.requests);
        has_room
    }

    pub(super) fn share(&self, node: NodeId) -> Share {
        self.ledger().share(node, self.snapshot.release)
    }

    /// `getAlmostLCAs`: the children of the lowest common cohort that lead to the preemptor and to another queue.
    fn rivals(&self, queue: NodeId) -> (NodeId, NodeId) {
        let (own, tree) = (self.applicant.node, &self.ledger().tree);
        let sibling = |theirs| tree.lineage(own).find(|ours| tree.nodes[*ours].parent == self.snapshot.parent(theirs));
        tree.lineage(queue).find_map(|theirs| Some((sibling(theirs)?, theirs))).unwrap_or((own, queue))
    }

    /// `Iter` and `nextTarget`: goes down from the root, each time into the child with the highest share.
    fn next_queue(&self, descent: &mut Descent<'a>) -> Option<NodeId> {
        let tree = &self.ledger().tree;
        let root = tree.root(self.applicant.node);
        let mut node = root;
        while !descent.pruned.contains(&root) {
            if tree.nodes[node].is_queue && descent.first(node).is_some() {
                return Some(node);
            }
            node = self.highest_child(node, descent).unwrap_or_else(|| {
                descent.pruned.insert(node);
                root
            });
        }
        None
    }

    /// A cohort wins a tie with a queue, and between queues the one with the earlier candidate does.
    fn highest_child(&self, cohort: NodeId, descent: &mut Descent<'a>) -> Option<NodeId> {
        let tree = &self.ledger().tree;
        let mut standing = Vec::new();
        for &child in &tree.nodes[cohort].children {
            let first = descent.first(child).map(|candidate| self.order(candidate));
            if descent.pruned.contains(&child) || tree.nodes[child].is_queue && first.is_none() {
                continue;
            }
            let share = self.share(child);
            if share.borrows || tree.lineage(self.applicant.node).any(|node| node == child) {
                standing.push((child, share, first));
            } else {
                descent.pruned.insert(child);
            }
        }
        standing.into_iter().max_by(|a, b| a.1.compare(b.1).then(b.2.cmp(&a.2))).map(|(child, ..)| child)
    }
}
