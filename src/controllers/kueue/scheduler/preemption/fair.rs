//! Fair-sharing preemption in a cohort tree: `fairPreemptions`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{FAIR_SHARING, PreemptionContext};
use crate::{
    api::{PreemptionStrategy, Typed},
    controllers::kueue::{
        cache::{DominantResourceShare, NodeId},
        scheduler::snapshot::PreemptionTarget,
    },
    releases::{KueueCore, KueueGate},
};

/// Each ClusterQueue's candidates, first victim first.
pub(super) type ByQueue<'a> = BTreeMap<NodeId, VecDeque<PreemptionTarget<'a>>>;

pub(super) fn by_queue(candidates: Vec<PreemptionTarget>) -> ByQueue {
    let mut queues = ByQueue::new();
    candidates.into_iter().for_each(|candidate| queues.entry(candidate.node).or_default().push_back(candidate));
    queues
}

/// Whether a strategy allows a preemption, given the preemptor's new share and the target's old and new ones.
pub(super) fn allows(
    strategy: PreemptionStrategy,
    preemptor: DominantResourceShare,
    before: DominantResourceShare,
    after: DominantResourceShare,
) -> bool {
    match strategy {
        PreemptionStrategy::LessThanOrEqualToFinalShare => preemptor.compare_drs(after).is_le(),
        PreemptionStrategy::LessThanInitialShare => preemptor.compare_drs(before).is_lt(),
    }
}

struct TargetClusterQueueOrdering<'a> {
    queues: ByQueue<'a>,
    pruned: BTreeSet<NodeId>,
}

impl<'a> TargetClusterQueueOrdering<'a> {
    fn new(candidates: Vec<PreemptionTarget<'a>>) -> Self {
        Self { queues: by_queue(candidates), pruned: BTreeSet::new() }
    }

    fn first(&self, queue: NodeId) -> Option<&PreemptionTarget<'a>> {
        self.queues.get(&queue)?.front()
    }

    fn pop(&mut self, queue: NodeId) -> Option<PreemptionTarget<'a>> {
        self.queues.get_mut(&queue)?.pop_front()
    }
}

impl<'a> PreemptionContext<'_, 'a> {
    pub(super) fn fair_preemptions(&mut self) -> Vec<PreemptionTarget<'a>> {
        let (candidates, strategies) = (self.find_candidates(), &self.snapshot.config.preemption_strategies);
        let Some(&first) = strategies.first().filter(|_| !candidates.is_empty()) else { return Vec::new() };
        // Shares are compared as they would be with the preemptor admitted.
        self.snapshot.ledger.add_usage(self.applicant.node, self.requests);
        let mut spared = Vec::new();
        let has_room = self.run_first_fs_strategy(candidates, first, &mut spared)
            || self.may_reevaluate() && self.run_first_fs_strategy(std::mem::take(&mut spared), first, &mut spared)
            || strategies.len() > 1 && self.run_second_fs_strategy(spared);
        self.snapshot.ledger.remove_usage(self.applicant.node, self.requests);
        // Once a queue without a cohort has run out of candidates, older releases go on to look at its cohort.
        let is_alone = self.snapshot.parent(self.applicant.node).is_none();
        if !has_room && is_alone && !self.snapshot.has(KueueCore::OrderingEndsWithoutCohort) {
            self.snapshot.panic.set(Some((self.applicant.info.workload.key(), "TargetClusterQueueOrdering.Iter")));
        }
        self.fill_back_workloads(has_room, true)
    }

    /// A victim in the preemptor's own queue lowers its share, after which those that were spared may be fair game.
    fn may_reevaluate(&self) -> bool {
        self.snapshot.has(KueueGate::FairSharingReevaluatePreemptionCandidates)
            && self.taken.iter().any(|victim| victim.node == self.applicant.node)
    }

    fn run_first_fs_strategy(
        &mut self,
        candidates: Vec<PreemptionTarget<'a>>,
        strategy: PreemptionStrategy,
        spared: &mut Vec<PreemptionTarget<'a>>,
    ) -> bool {
        let (own, release) = (self.applicant.node, self.snapshot.release);
        let is_entitled = release.has(KueueGate::FairSharingPreemptWithinNominal) && !self.cq_is_borrowing(own);
        let mut ordering = TargetClusterQueueOrdering::new(candidates);
        while let Some(queue) = self.next_target(&mut ordering) {
            let mut victim = None;
            if queue == own || is_entitled {
                victim = ordering.pop(queue);
            } else {
                let (ours, theirs) = self.get_almost_lcas(queue);
                let (preemptor, before) = (self.share(ours), self.share(theirs));
                while let Some(candidate) = ordering.pop(queue) {
                    let after = self.snapshot.ledger.simulate_usage_removal(queue, &candidate.reserving.usage, |it| {
                        it.dominant_resource_share(theirs, release)
                    });
                    if allows(strategy, preemptor, before, after) {
                        victim = Some(PreemptionTarget { reason: FAIR_SHARING, ..candidate });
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
    fn run_second_fs_strategy(&mut self, candidates: Vec<PreemptionTarget<'a>>) -> bool {
        let mut ordering = TargetClusterQueueOrdering::new(candidates);
        while let Some(queue) = self.next_target(&mut ordering) {
            let (ours, theirs) = self.get_almost_lcas(queue);
            let victim = ordering.pop(queue).filter(|_| self.share(ours).compare_drs(self.share(theirs)).is_lt());
            if victim
                .is_some_and(|victim| self.take_beside_preemptor(PreemptionTarget { reason: FAIR_SHARING, ..victim }))
            {
                return true;
            }
            ordering.pruned.insert(queue);
        }
        false
    }

    /// [`PreemptionContext::take`] while the snapshot counts the preemptor: `workloadFitsForFairSharing`.
    fn take_beside_preemptor(&mut self, victim: PreemptionTarget<'a>) -> bool {
        self.snapshot.ledger.remove_usage(self.applicant.node, self.requests);
        let has_room = self.take(victim, true);
        self.snapshot.ledger.add_usage(self.applicant.node, self.requests);
        has_room
    }

    pub(super) fn share(&self, node: NodeId) -> DominantResourceShare {
        self.ledger().dominant_resource_share(node, self.snapshot.release)
    }

    /// The children of the lowest common cohort that lead to the preemptor and to another queue.
    fn get_almost_lcas(&self, queue: NodeId) -> (NodeId, NodeId) {
        let (own, tree) = (self.applicant.node, &self.ledger().tree);
        let sibling =
            |theirs| tree.path_self_to_root(own).find(|ours| tree.nodes[*ours].parent == self.snapshot.parent(theirs));
        tree.path_self_to_root(queue).find_map(|theirs| Some((sibling(theirs)?, theirs))).unwrap_or((own, queue))
    }

    /// `Iter` and `nextTarget`: goes down from the root, each time into the child with the highest share.
    fn next_target(&self, ordering: &mut TargetClusterQueueOrdering<'a>) -> Option<NodeId> {
        let tree = &self.ledger().tree;
        let root = tree.root(self.applicant.node);
        let mut node = root;
        while !ordering.pruned.contains(&root) {
            if tree.nodes[node].is_queue && ordering.first(node).is_some() {
                return Some(node);
            }
            node = self.highest_child(node, ordering).unwrap_or_else(|| {
                ordering.pruned.insert(node);
                root
            });
        }
        None
    }

    /// A cohort wins a tie with a queue, and between queues the one with the earlier candidate does.
    fn highest_child(&self, cohort: NodeId, ordering: &mut TargetClusterQueueOrdering<'a>) -> Option<NodeId> {
        let tree = &self.ledger().tree;
        let mut standing = Vec::new();
        for &child in &tree.nodes[cohort].children {
            let first = ordering.first(child).map(|candidate| self.candidates_ordering(candidate));
            if ordering.pruned.contains(&child) || tree.nodes[child].is_queue && first.is_none() {
                continue;
            }
            let share = self.share(child);
            if share.borrows || tree.path_self_to_root(self.applicant.node).any(|node| node == child) {
                standing.push((child, share, first));
            } else {
                ordering.pruned.insert(child);
            }
        }
        standing.into_iter().max_by(|a, b| a.1.compare_drs(b.1).then(b.2.cmp(&a.2))).map(|(child, ..)| child)
    }
}
