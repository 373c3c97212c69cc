//! Choosing victims: the policies, and what classic and fair-sharing preemption have in common.

mod classic;
mod fair;
mod flat;

use std::time::Duration;

use super::snapshot::{Applicant, Snapshot, Target};
use crate::{
    api::Str,
    controllers::kueue::{
        cache::{Holder, Ledger, NodeId},
        workload::{Fr, Usage},
    },
    releases::{KueueCore, KueueGate},
};

const IN_QUEUE: &str = "InClusterQueue";
const RECLAMATION: &str = "InCohortReclamation";
const WHILE_BORROWING: &str = "InCohortReclaimWhileBorrowing";
const FAIR_SHARING: &str = "InCohortFairSharing";

/// `timestampPreemptionBuffer`.
const NEWER_BY: Duration = Duration::from_secs(300);

/// `HumanReadablePreemptionReasons`.
pub fn explain(reason: &str, capitalises: bool) -> &'static str {
    match reason {
        IN_QUEUE => "prioritization in the ClusterQueue",
        RECLAMATION => "reclamation within the cohort",
        WHILE_BORROWING => "reclamation within the cohort while borrowing",
        _ if capitalises => "Fair Sharing within the cohort",
        _ => "fair sharing within the cohort",
    }
}

fn allows_any(policy: Str) -> bool {
    !matches!(policy.as_str(), "" | "Never")
}

impl Applicant<'_> {
    pub fn reclaims(self) -> bool {
        allows_any(self.spec.preemption.reclaim_within_cohort)
    }

    /// Under `borrowWithinCohort`, the priority below which it may preempt in the cohort and still borrow.
    pub fn borrowing_threshold(self) -> Option<i64> {
        let (rule, own) = (&self.spec.preemption.borrow_within_cohort, i64::from(self.info.workload.priority()));
        allows_any(rule.policy).then(|| rule.max_priority_threshold.map_or(own, |most| own.min(i64::from(most) + 1)))
    }
}

impl Target<'_> {
    fn is_below(self, threshold: Option<i64>) -> bool {
        threshold.is_some_and(|threshold| i64::from(self.holder.rank.priority) < threshold)
    }
}

impl<'a> Snapshot<'a> {
    /// `getTargets`: the Workloads to preempt so that these requests fit, or none if no choice will do.
    pub fn targets(&mut self, applicant: Applicant, needs: &[Fr], requests: &Usage) -> Vec<Target<'a>> {
        if !applicant.reclaims() && !allows_any(applicant.spec.preemption.within_cluster_queue) {
            return Vec::new();
        }
        let (is_fair, is_hierarchical) = if self.config.fair_sharing() {
            (true, self.has(KueueCore::HierarchicalFairSharing))
        } else {
            (false, self.has(KueueCore::HierarchicalPreemption))
        };
        let mut hunt = Hunt { snapshot: self, applicant, needs, requests, taken: Vec::new() };
        match (is_fair, is_hierarchical) {
            (true, true) => hunt.fair(),
            (true, false) => hunt.flat_fair(),
            (false, true) => hunt.classic(),
            (false, false) => hunt.flat_classic(),
        }
    }
}

/// `preemptionCtx`, with the victims so far. Their usage is out of the snapshot until the hunt concludes.
struct Hunt<'s, 'a> {
    snapshot: &'s mut Snapshot<'a>,
    applicant: Applicant<'s>,
    /// The flavors and resources that need preemption.
    needs: &'s [Fr],
    requests: &'s Usage,
    taken: Vec<Target<'a>>,
}

impl<'s, 'a> Hunt<'s, 'a> {
    fn ledger(&self) -> &Ledger {
        &self.snapshot.ledger
    }

    fn is_borrowing(&self, node: NodeId) -> bool {
        self.ledger().borrows_any(node, self.needs)
    }

    /// `queueUnderNominalInResourcesNeedingPreemption`.
    fn is_under_nominal(&self) -> bool {
        self.needs.iter().all(|fr| !self.ledger().standing(self.applicant.node, *fr).borrows_with(1))
    }

    /// The Workloads of a ClusterQueue that use something needed and pass `SatisfiesPreemptionPolicy`, first victim
    /// first.
    fn candidates_in(&self, node: NodeId) -> impl Iterator<Item = Target<'a>> + use<'s, 'a> {
        let (Applicant { info, spec, .. }, needs) = (self.applicant, self.needs);
        let (policy, reason) = if node == self.applicant.node {
            (spec.preemption.within_cluster_queue, IN_QUEUE)
        } else {
            (spec.preemption.reclaim_within_cohort, RECLAMATION)
        };
        let (priority, takes_newer) = (i64::from(info.workload.priority()), policy == "LowerOrNewerEqualPriority");
        let ceiling = if policy == "Any" { i64::MAX } else { priority - i64::from(!takes_newer) };
        let margin =
            if self.snapshot.has(KueueGate::SchedulerTimestampPreemptionBuffer) { NEWER_BY } else { Duration::ZERO };
        let is_allowed = move |holder: &Holder| match i64::from(holder.rank.priority) {
            equal if equal == priority && takes_newer => holder.info.queued_at - info.queued_at > margin,
            other => other <= ceiling,
        };
        let queue = self.snapshot.queue(node).filter(|_| allows_any(policy));
        let holders = queue.into_iter().flat_map(move |queue| queue.holders.up_to(ceiling));
        holders
            .filter(move |it| is_allowed(it) && needs.iter().any(|fr| it.usage.find(*fr).is_some()))
            .map(move |holder| Target { holder, node, reason })
    }

    /// `CandidatesOrdering`.
    fn order(&self, target: &Target) -> impl Ord + use<> {
        (target.holder.rank.is_unevicted, target.node == self.applicant.node, target.holder.rank)
    }

    /// `findCandidates`: from its own queue, and from every queue of the tree that borrows.
    fn candidates(&self) -> Vec<Target<'a>> {
        let (own, tree) = (self.applicant.node, &self.ledger().tree);
        let mut queues = tree.queues_under(if self.applicant.reclaims() { tree.root(own) } else { own });
        queues.retain(|queue| *queue == own || self.is_borrowing(*queue));
        queues.into_iter().flat_map(|queue| self.candidates_in(queue)).collect()
    }

    /// `workloadFits`.
    fn fits(&self, may_borrow: bool) -> bool {
        let (node, ledger) = (self.applicant.node, self.ledger());
        let borrows = || self.requests.iter().any(|(fr, amount)| ledger.standing(node, fr).borrows_with(amount));
        ledger.fits(node, self.requests) && (may_borrow || !borrows())
    }

    /// Adds a victim. Returns whether the requests then fit.
    fn take(&mut self, target: Target<'a>, may_borrow: bool) -> bool {
        self.snapshot.ledger.remove(target.node, &target.holder.usage);
        self.taken.push(target);
        self.fits(may_borrow)
    }

    /// `fillBackWorkloads` and `restoreSnapshot`: spares each victim that turns out not to be needed.
    fn conclude(&mut self, has_room: bool, may_borrow: bool) -> Vec<Target<'a>> {
        for at in (0..self.taken.len().saturating_sub(1)).rev().filter(|_| has_room) {
            let Target { node, holder, .. } = self.taken[at];
            self.snapshot.ledger.add(node, &holder.usage);
            if self.fits(may_borrow) {
                self.taken.swap_remove(at);
            } else {
                self.snapshot.ledger.remove(node, &holder.usage);
            }
        }
        let victims = std::mem::take(&mut self.taken);
        victims.iter().for_each(|victim| self.snapshot.ledger.add(victim.node, &victim.holder.usage));
        if has_room { victims } else { Vec::new() }
    }
}
