//! Classic preemption in a cohort tree: `classicalPreemptions`.

use super::{Hunt, RECLAMATION, WHILE_BORROWING};
use crate::controllers::kueue::{cache::NodeId, scheduler::snapshot::Target};

/// In the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    /// The request fits the quota of a subtree that the candidate is outside of.
    Hierarchy,
    Priority,
    SameQueue,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    target: Target<'a>,
    class: Class,
    /// The lowest cohort that has both it and the preemptor.
    ancestor: NodeId,
}

impl<'a> Hunt<'_, 'a> {
    pub(super) fn classic(&mut self) -> Vec<Target<'a>> {
        let own = self.applicant.node;
        let mut candidates = self.candidates_in_cohort();
        let has_others = !candidates.is_empty();
        let has_hierarchy = candidates.iter().any(|candidate| candidate.class == Class::Hierarchy);
        let same_queue =
            self.candidates_in(own).map(|target| Candidate { target, class: Class::SameQueue, ancestor: own });
        candidates.extend(same_queue);
        candidates.sort_by_key(|it| (it.target.holder.rank.is_unevicted, it.class, it.target.holder.rank));
        let is_forbidden = self.applicant.borrowing_threshold().is_none();
        let attempts: &[bool] = if !has_others || is_forbidden && !self.is_under_nominal() {
            &[true]
        } else if is_forbidden && !has_hierarchy {
            &[false, true]
        } else {
            &[true, false]
        };
        for &may_borrow in attempts {
            let has_room =
                candidates.iter().any(|it| self.is_valid(it, may_borrow) && self.take(it.target, may_borrow));
            let victims = self.conclude(has_room, may_borrow);
            if has_room {
                return victims;
            }
        }
        Vec::new()
    }

    /// `candidateIsValid`: another queue gives up only what it, and each cohort on the way to it, still borrows.
    fn is_valid(&self, Candidate { target, class, ancestor }: &Candidate, may_borrow: bool) -> bool {
        let mut branch = self.ledger().tree.lineage(target.node).take_while(|node| node != ancestor);
        !(may_borrow && *class == Class::Priority && target.reason == RECLAMATION)
            && branch.all(|it| self.is_borrowing(it))
    }

    /// `collectCandidatesForHierarchicalReclaim`.
    fn candidates_in_cohort(&self) -> Vec<Candidate<'a>> {
        let mut found = Vec::new();
        if !self.applicant.reclaims() {
            return found;
        }
        let (ledger, threshold) = (self.ledger(), self.applicant.borrowing_threshold());
        let (mut remaining, mut has_advantage) = (self.requests.clone(), false);
        for below in ledger.tree.lineage(self.applicant.node) {
            let Some(ancestor) = self.snapshot.parent(below) else { break };
            has_advantage |= remaining.iter().all(|(fr, amount)| !ledger.standing(below, fr).borrows_with(amount));
            remaining = remaining.map(|fr, amount| (amount - ledger.standing(below, fr).spare).max(0));
            let class = if has_advantage { Class::Hierarchy } else { Class::Priority };
            for mut target in self.borrowers_under(ancestor, below).into_iter().flat_map(|it| self.candidates_in(it)) {
                if !has_advantage && threshold.is_some_and(|below| i64::from(target.holder.rank.priority) < below) {
                    target.reason = WHILE_BORROWING;
                }
                found.push(Candidate { target, class, ancestor });
            }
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
