//! Preemption in the releases that treat a cohort as a flat list of ClusterQueues.

use super::{
    FAIR_SHARING, Hunt, WHILE_BORROWING,
    fair::{ByQueue, allows, by_queue},
};
use crate::{
    api::PreemptionStrategy,
    controllers::kueue::{
        cache::{NodeId, Share},
        scheduler::snapshot::Target,
    },
    releases::KueueCore,
};

impl<'a> Hunt<'_, 'a> {
    /// The older `getTargets`.
    pub(super) fn flat_classic(&mut self) -> Vec<Target<'a>> {
        let (own, threshold, mut candidates) =
            (self.applicant.node, self.applicant.borrowing_threshold(), self.candidates());
        candidates.sort_by_key(|candidate| self.order(candidate));
        let has_others = candidates.iter().any(|candidate| candidate.node != own);
        if has_others && self.is_under_nominal() {
            let victims = self.minimal(&candidates, threshold.is_some());
            if !victims.is_empty() || threshold.is_some() {
                return victims;
            }
        }
        candidates.retain(|candidate| candidate.node == own || candidate.is_below(threshold));
        self.minimal(&candidates, true)
    }

    /// `minimalPreemptions`. Taking another queue's Workload at or above the threshold ends the right to borrow.
    fn minimal(&mut self, candidates: &[Target<'a>], mut may_borrow: bool) -> Vec<Target<'a>> {
        let has_room = candidates.iter().any(|&(mut candidate)| {
            if candidate.node != self.applicant.node {
                if !self.is_borrowing(candidate.node) {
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
        self.conclude(has_room, may_borrow)
    }

    /// The older `fairPreemptions`.
    pub(super) fn flat_fair(&mut self) -> Vec<Target<'a>> {
        let mut spared = Vec::new();
        let has_room = match self.snapshot.config.preemption_strategies[..] {
            [first, second, ..] => self.flat_first_pass(first, &mut spared) || self.flat_second_pass(second, spared),
            [only] => self.flat_first_pass(only, &mut spared),
            [] => false,
        };
        self.conclude(has_room, true)
    }

    fn share_with_preemptor(&mut self) -> Share {
        let (own, release) = (self.applicant.node, self.snapshot.release);
        self.snapshot.ledger.with(own, self.requests, |ledger| ledger.share(own, release))
    }

    /// The queue with the highest share, and on a tie the one with the earlier candidate.
    fn richest(&self, queues: &ByQueue) -> Option<NodeId> {
        let fronts = queues.values().filter_map(|candidates| candidates.front());
        let richer = |a: &&Target, b: &&Target| {
            self.share(a.node).compare(self.share(b.node)).then(self.order(b).cmp(&self.order(a)))
        };
        fronts.max_by(richer).map(|candidate| candidate.node)
    }

    fn flat_first_pass(&mut self, strategy: PreemptionStrategy, spared: &mut Vec<Target<'a>>) -> bool {
        let (own, release, mut queues) = (self.applicant.node, self.snapshot.release, by_queue(self.candidates()));
        let threshold =
            self.applicant.borrowing_threshold().filter(|_| release.has(KueueCore::FairSharingHonoursThreshold));
        while let Some(queue) = self.richest(&queues) {
            let (preemptor, before) = (self.share_with_preemptor(), self.share(queue));
            let mut candidates = queues.remove(&queue).unwrap_or_default();
            while let Some(mut candidate) = candidates.pop_front() {
                if queue != own {
                    let after =
                        self.snapshot.ledger.without(queue, &candidate.holder.usage, |it| it.share(queue, release));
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
                if queue == own || self.is_borrowing(queue) {
                    queues.insert(queue, candidates);
                }
                break;
            }
        }
        false
    }

    fn flat_second_pass(&mut self, strategy: PreemptionStrategy, spared: Vec<Target<'a>>) -> bool {
        let (preemptor, mut queues) = (self.share_with_preemptor(), by_queue(spared));
        while let Some(queue) = self.richest(&queues) {
            let candidate = queues.remove(&queue).and_then(|mut candidates| candidates.pop_front());
            let victim = candidate.filter(|_| allows(strategy, preemptor, self.share(queue), Share::default()));
            if victim.is_some_and(|victim| self.take(Target { reason: FAIR_SHARING, ..victim }, true)) {
                return true;
            }
        }
        false
    }
}
