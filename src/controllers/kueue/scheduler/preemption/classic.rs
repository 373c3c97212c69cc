//! Classic preemption in a cohort tree: `classicalPreemptions`.
//!
//! Upstream sorts all candidates. Here each queue's are in order already, so they are merged only as far as needed.

use super::{Hunt, WHILE_BORROWING};
use crate::controllers::kueue::{cache::NodeId, scheduler::snapshot::Target};

/// In the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    /// The request fits the quota of a subtree that the candidate is outside of.
    Hierarchy,
    Priority,
    SameQueue,
}

/// A ClusterQueue with candidates.
#[derive(Clone, Copy)]
struct Source {
    queue: NodeId,
    class: Class,
    /// The lowest node that has both it and the preemptor's queue.
    ancestor: NodeId,
}

impl<'a> Hunt<'_, 'a> {
    pub(super) fn classic(&mut self) -> Vec<Target<'a>> {
        let own = self.applicant.node;
        let mut sources = self.sources_in_cohort();
        let is_forbidden = self.applicant.borrowing_threshold().is_none();
        let attempts: &[bool] = if sources.is_empty() || is_forbidden && !self.is_under_nominal() {
            &[true]
        } else if is_forbidden && !sources.iter().any(|source| source.class == Class::Hierarchy) {
            &[false, true]
        } else {
            &[true, false]
        };
        sources.push(Source { queue: own, class: Class::SameQueue, ancestor: own });
        for &may_borrow in attempts {
            let has_room = self.attempt(&sources, may_borrow);
            let victims = self.conclude(has_room, may_borrow);
            if has_room {
                return victims;
            }
        }
        Vec::new()
    }

    /// Takes candidates in order until the requests fit, which it returns.
    fn attempt(&mut self, sources: &[Source], may_borrow: bool) -> bool {
        let threshold = self.applicant.borrowing_threshold();
        // A preemptor that borrows has only the threshold to justify a victim of class `Priority`.
        let justify = move |class, target: Target<'a>| match class {
            Class::Priority if target.is_below(threshold) => Some(Target { reason: WHILE_BORROWING, ..target }),
            Class::Priority if may_borrow => None,
            _ => Some(target),
        };
        let usable = sources.iter().filter(|it| it.class != Class::Priority || !may_borrow || threshold.is_some());
        let mut streams = Vec::from_iter(usable.map(|&source| {
            (source, self.candidates_in(source.queue).filter_map(move |it| justify(source.class, it)).peekable())
        }));
        loop {
            streams.retain(|(source, _)| self.still_borrows(source));
            let fronts = streams.iter_mut().filter_map(|(source, stream)| {
                let rank = stream.peek()?.holder.rank;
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

    /// `candidateIsValid`: another queue gives up only what it, and each cohort on the way to it, still borrows.
    fn still_borrows(&self, source: &Source) -> bool {
        self.ledger().tree.lineage(source.queue).take_while(|it| *it != source.ancestor).all(|it| self.is_borrowing(it))
    }

    /// `collectCandidatesForHierarchicalReclaim`.
    fn sources_in_cohort(&self) -> Vec<Source> {
        let (ledger, mut found) = (self.ledger(), Vec::new());
        if !self.applicant.reclaims() {
            return found;
        }
        let (mut remaining, mut has_advantage) = (self.requests.clone(), false);
        for below in ledger.tree.lineage(self.applicant.node) {
            let Some(ancestor) = self.snapshot.parent(below) else { break };
            has_advantage |= remaining.iter().all(|(fr, amount)| !ledger.standing(below, fr).borrows_with(amount));
            remaining = remaining.map(|fr, amount| (amount - ledger.standing(below, fr).spare).max(0));
            let class = if has_advantage { Class::Hierarchy } else { Class::Priority };
            let queues = self.borrowers_under(ancestor, below).into_iter();
            let offering = queues.filter(|queue| self.candidates_in(*queue).next().is_some());
            found.extend(offering.map(|queue| Source { queue, class, ancestor }));
        }
        found
    }

    /// The ClusterQueues that a cohort reaches through children that borrow, leaving out one child.
    fn borrowers_under(&self, cohort: NodeId, skipped: NodeId) -> Vec<NodeId> {
        let nodes = &self.ledger().tree.nodes;
        let (mut queues, mut open) = (Vec::new(), vec![cohort]);
        while let Some(cohort) = open.pop() {
            for &child in nodes[cohort].children.iter().filter(|child| **child != skipped && self.is_borrowing(**child))
            {
                if nodes[child].is_queue { queues.push(child) } else { open.push(child) }
            }
        }
        queues
    }
}
