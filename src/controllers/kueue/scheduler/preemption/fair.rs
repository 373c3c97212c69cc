//! Fair-sharing preemption in a cohort tree: `fairPreemptions`.

use super::{FAIR_SHARING, PreemptionContext, ordering::TargetClusterQueueOrdering};
use crate::{
    api::{PreemptionStrategy, Typed},
    controllers::kueue::{
        cache::{DominantResourceShare, NodeId, QuotaLedger},
        scheduler::snapshot::PreemptionTarget,
    },
    releases::{KueueCore, KueueGate},
};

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
        while let Some(queue) = ordering.next_target(self) {
            let mut victim = None;
            if queue == own || is_entitled {
                victim = ordering.pop(queue);
            } else {
                let (ours, theirs) = self.get_almost_lcas(queue);
                let (preemptor, before) = (self.share(ours), self.share(theirs));
                // No share rises by the loss of a Workload.
                let is_hopeful = allows(strategy, preemptor, before, before);
                while let Some(candidate) = ordering.pop(queue) {
                    let after = |ledger: &mut QuotaLedger| {
                        let share = |it: &QuotaLedger| it.dominant_resource_share(theirs, release);
                        ledger.simulate_usage_removal(queue, &candidate.reserving.usage, share)
                    };
                    if is_hopeful && allows(strategy, preemptor, before, after(&mut self.snapshot.ledger)) {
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
        while let Some(queue) = ordering.next_target(self) {
            let (ours, theirs) = self.get_almost_lcas(queue);
            let victim = ordering.pop(queue).filter(|_| self.share(ours).compare_drs(self.share(theirs)).is_lt());
            if victim
                .is_some_and(|victim| self.take_beside_preemptor(PreemptionTarget { reason: FAIR_SHARING, ..victim }))
            {
                return true;
            }
            ordering.drop_queue(queue);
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
}
