//! Classic preemption in a cohort tree: `classicalPreemptions`.
//!
//! Upstream sorts all candidates. Here each queue's are in order already, so they are merged only as far as needed.

use super::{PreemptionContext, WHILE_BORROWING};
use crate::controllers::kueue::{cache::NodeId, scheduler::snapshot::PreemptionTarget};

/// In the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CandidateClass {
    /// The request fits the quota of a subtree that the candidate is outside of.
    Hierarchy,
    Priority,
    SameQueue,
}

/// A ClusterQueue with candidates.
#[derive(Clone, Copy)]
struct CandidateQueue {
    queue: NodeId,
    class: CandidateClass,
    /// The lowest node that has both it and the preemptor's queue.
    ancestor: NodeId,
}

impl<'a> PreemptionContext<'_, 'a> {
    pub(super) fn classical_preemptions(&mut self) -> Vec<PreemptionTarget<'a>> {
        let own = self.applicant.node;
        let mut sources = self.collect_candidates_for_hierarchical_reclaim();
        let is_forbidden = self.applicant.borrowing_threshold().is_none();
        let attempts: &[bool] =
            if sources.is_empty() || is_forbidden && !self.queue_under_nominal_in_resources_needing_preemption() {
                &[true]
            } else if is_forbidden && !sources.iter().any(|source| source.class == CandidateClass::Hierarchy) {
                &[false, true]
            } else {
                &[true, false]
            };
        sources.push(CandidateQueue { queue: own, class: CandidateClass::SameQueue, ancestor: own });
        for &may_borrow in attempts {
            let has_room = self.attempt(&sources, may_borrow);
            let victims = self.fill_back_workloads(has_room, may_borrow);
            if has_room {
                return victims;
            }
        }
        Vec::new()
    }

    /// Takes candidates in order until the requests fit, which it returns.
    fn attempt(&mut self, sources: &[CandidateQueue], may_borrow: bool) -> bool {
        let threshold = self.applicant.borrowing_threshold();
        // A preemptor that borrows has only the threshold to justify a victim of class `Priority`.
        let justify = move |class, target: PreemptionTarget<'a>| match class {
            CandidateClass::Priority if target.is_below(threshold) => {
                Some(PreemptionTarget { reason: WHILE_BORROWING, ..target })
            }
            CandidateClass::Priority if may_borrow => None,
            _ => Some(target),
        };
        let usable =
            sources.iter().filter(|it| it.class != CandidateClass::Priority || !may_borrow || threshold.is_some());
        let mut streams = Vec::from_iter(usable.map(|&source| {
            (
                source,
                self.find_candidates_for_policy(source.queue)
                    .filter_map(move |it| justify(source.class, it))
                    .peekable(),
            )
        }));
        loop {
            streams.retain_mut(|(source, stream)| self.candidate_is_valid(source) && stream.peek().is_some());
            if let [(CandidateQueue { class: CandidateClass::SameQueue, .. }, stream)] = &mut streams[..] {
                self.take_too_few(stream);
            }
            let fronts = streams.iter_mut().filter_map(|(source, stream)| {
                let rank = stream.peek()?.reserving.rank;
                Some(((rank.is_unevicted, source.class, rank), stream))
            });
            let Some(target) = fronts.min_by_key(|(order, _)| *order).and_then(|(_, stream)| stream.next()) else {
                return false;
            };
            if self.take(target, may_borrow) {
                return true;
            }
        }
    }

    /// Another queue gives up only what it, and each cohort on the way to it, still borrows.
    fn candidate_is_valid(&self, source: &CandidateQueue) -> bool {
        self.ledger()
            .tree
            .path_self_to_root(source.queue)
            .take_while(|it| *it != source.ancestor)
            .all(|it| self.cq_is_borrowing(it))
    }

    fn collect_candidates_for_hierarchical_reclaim(&self) -> Vec<CandidateQueue> {
        let (ledger, mut found) = (self.ledger(), Vec::new());
        if !self.applicant.reclaims() {
            return found;
        }
        let (mut remaining, mut has_advantage) = (self.requests.clone(), false);
        for below in ledger.tree.path_self_to_root(self.applicant.node) {
            let Some(ancestor) = self.snapshot.parent(below) else { break };
            has_advantage |= remaining.iter().all(|(fr, amount)| !ledger.quota_for(below, fr).borrowing_with(amount));
            remaining = remaining.map(|fr, amount| (amount - ledger.quota_for(below, fr).spare).max(0));
            let class = if has_advantage { CandidateClass::Hierarchy } else { CandidateClass::Priority };
            let queues = self.borrowers_under(ancestor, below).into_iter();
            let offering = queues.filter(|queue| self.find_candidates_for_policy(*queue).next().is_some());
            found.extend(offering.map(|queue| CandidateQueue { queue, class, ancestor }));
        }
        found
    }

    /// The ClusterQueues that a cohort reaches through children that borrow, leaving out one child.
    fn borrowers_under(&self, cohort: NodeId, skipped: NodeId) -> Vec<NodeId> {
        let nodes = &self.ledger().tree.nodes;
        let (mut queues, mut open) = (Vec::new(), vec![cohort]);
        while let Some(cohort) = open.pop() {
            for &child in
                nodes[cohort].children.iter().filter(|child| **child != skipped && self.cq_is_borrowing(**child))
            {
                if nodes[child].is_queue { queues.push(child) } else { open.push(child) }
            }
        }
        queues
    }
}
