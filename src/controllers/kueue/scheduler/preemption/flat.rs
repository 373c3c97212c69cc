//! Preemption in the releases that treat a cohort as a flat list of ClusterQueues.

use std::collections::{BTreeMap, VecDeque};

use super::{FAIR_SHARING, PreemptionContext, WHILE_BORROWING, fair::allows};
use crate::{
    api::PreemptionStrategy,
    controllers::kueue::{
        cache::{DominantResourceShare, NodeId},
        scheduler::snapshot::PreemptionTarget,
    },
    releases::KueueCore,
};

/// Each ClusterQueue's candidates, first victim first.
type ByQueue<'a> = BTreeMap<NodeId, VecDeque<PreemptionTarget<'a>>>;

fn by_queue(candidates: Vec<PreemptionTarget>) -> ByQueue {
    let mut queues = ByQueue::new();
    candidates.into_iter().for_each(|candidate| queues.entry(candidate.node).or_default().push_back(candidate));
    queues
}

impl<'a> PreemptionContext<'_, 'a> {
    /// The older `getTargets`.
    pub(super) fn flat_classical_preemptions(&mut self) -> Vec<PreemptionTarget<'a>> {
        let (own, threshold, mut candidates) =
            (self.applicant.node, self.applicant.borrowing_threshold(), self.find_candidates());
        candidates.sort_by_key(|candidate| self.candidates_ordering(candidate));
        let has_others = candidates.iter().any(|candidate| candidate.node != own);
        if has_others && self.queue_under_nominal_in_resources_needing_preemption() {
            let victims = self.minimal_preemptions(&candidates, threshold.is_some());
            if !victims.is_empty() || threshold.is_some() {
                return victims;
            }
        }
        candidates.retain(|candidate| candidate.node == own || candidate.is_below(threshold));
        self.minimal_preemptions(&candidates, true)
    }

    /// Taking another queue's Workload at or above the threshold ends the right to borrow.
    fn minimal_preemptions(
        &mut self,
        candidates: &[PreemptionTarget<'a>],
        mut may_borrow: bool,
    ) -> Vec<PreemptionTarget<'a>> {
        let has_room = candidates.iter().any(|&(mut candidate)| {
            if candidate.node != self.applicant.node {
                if !self.cq_is_borrowing(candidate.node) {
                    return false;
                }
                if candidate.is_below(self.applicant.borrowing_threshold()) {
                    candidate.reason = WHILE_BORROWING;
                } else {
                    may_borrow = false;
                }
            }
            self.take(candidate, may_borrow)
        });
        self.fill_back_workloads(has_room, may_borrow)
    }

    /// The older `fairPreemptions`.
    pub(super) fn flat_fair_preemptions(&mut self) -> Vec<PreemptionTarget<'a>> {
        let mut spared = Vec::new();
        let has_room = match self.snapshot.config.preemption_strategies[..] {
            [first, second, ..] => self.flat_first_pass(first, &mut spared) || self.flat_second_pass(second, spared),
            [only] => self.flat_first_pass(only, &mut spared),
            [] => false,
        };
        self.fill_back_workloads(has_room, true)
    }

    fn share_with_preemptor(&mut self) -> DominantResourceShare {
        let (own, release) = (self.applicant.node, self.snapshot.release);
        self.snapshot
            .ledger
            .simulate_usage_addition(own, self.requests, |ledger| ledger.dominant_resource_share(own, release))
    }

    /// The queue with the highest share, and on a tie the one with the earlier candidate.
    fn richest(&self, queues: &ByQueue) -> Option<NodeId> {
        let fronts = queues.values().filter_map(|candidates| candidates.front());
        let richer = |a: &&PreemptionTarget, b: &&PreemptionTarget| {
            self.share(a.node)
                .compare_drs(self.share(b.node))
                .then(self.candidates_ordering(b).cmp(&self.candidates_ordering(a)))
        };
        fronts.max_by(richer).map(|candidate| candidate.node)
    }

    fn flat_first_pass(&mut self, strategy: PreemptionStrategy, spared: &mut Vec<PreemptionTarget<'a>>) -> bool {
        let (own, release, mut queues) = (self.applicant.node, self.snapshot.release, by_queue(self.find_candidates()));
        let threshold =
            self.applicant.borrowing_threshold().filter(|_| !release.has(KueueCore::FairSharingIgnoresThreshold));
        while let Some(queue) = self.richest(&queues) {
            let (preemptor, before) = (self.share_with_preemptor(), self.share(queue));
            let mut candidates = queues.remove(&queue).unwrap_or_default();
            while let Some(mut candidate) = candidates.pop_front() {
                if queue != own {
                    let after = self.snapshot.ledger.simulate_usage_removal(queue, &candidate.reserving.usage, |it| {
                        it.dominant_resource_share(queue, release)
                    });
                    let is_fair = allows(strategy, preemptor, before, after);
                    if !is_fair && !candidate.is_below(threshold) {
                        spared.push(candidate);
                        continue;
                    }
                    candidate.reason = if is_fair { FAIR_SHARING } else { WHILE_BORROWING };
                }
                if self.take(candidate, true) {
                    return true;
                }
                if queue == own || self.cq_is_borrowing(queue) {
                    queues.insert(queue, candidates);
                }
                break;
            }
        }
        false
    }

    fn flat_second_pass(&mut self, strategy: PreemptionStrategy, spared: Vec<PreemptionTarget<'a>>) -> bool {
        let (preemptor, mut queues) = (self.share_with_preemptor(), by_queue(spared));
        while let Some(queue) = self.richest(&queues) {
            let candidate = queues.remove(&queue).and_then(|mut candidates| candidates.pop_front());
            let victim =
                candidate.filter(|_| allows(strategy, preemptor, self.share(queue), DominantResourceShare::default()));
            if victim.is_some_and(|victim| self.take(PreemptionTarget { reason: FAIR_SHARING, ..victim }, true)) {
                return true;
            }
        }
        false
    }
}
