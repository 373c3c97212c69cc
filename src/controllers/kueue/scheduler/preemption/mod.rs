//! Choosing victims: the policies, and what classic and fair-sharing preemption have in common.

mod classic;
mod fair;
mod flat;
mod ordering;

use std::{cmp::Reverse, collections::BTreeMap, iter::Peekable, time::Duration};

use itertools::{Either, Itertools};

use super::snapshot::{Applicant, CacheSnapshot, PreemptionTarget, is_same_usage, usage_by_queue};
use crate::{
    api::{Key, Str},
    controllers::kueue::{
        cache::{NodeId, QuotaLedger, ReservingWorkload, VictimRank},
        fair_admission::{self, UsageRank},
        queue::local_queue_of,
        tas::{Occupancy, PodSetRequest},
        workload::{FlavorResource, Usage},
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
pub fn human_readable_preemption_reason(reason: &str, capitalises: bool) -> &'static str {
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
        let (rule, own) = (&self.spec.preemption.borrow_within_cohort, self.info.priority);
        allows_any(rule.policy).then(|| rule.max_priority_threshold.map_or(own, |most| own.min(i64::from(most) + 1)))
    }
}

impl PreemptionTarget<'_> {
    fn is_below(self, threshold: Option<i64>) -> bool {
        threshold.is_some_and(|threshold| self.reserving.rank.priority < threshold)
    }
}

impl<'a> CacheSnapshot<'a> {
    /// The Workloads to preempt so that these requests fit and these pod sets have room, or none if no choice will do.
    pub fn get_targets(
        &mut self,
        applicant: Applicant,
        needs: &[FlavorResource],
        requests: &Usage,
        to_place: &[PodSetRequest],
    ) -> Vec<PreemptionTarget<'a>> {
        if !applicant.reclaims() && !allows_any(applicant.spec.preemption.within_cluster_queue) {
            return Vec::new();
        }
        let (is_fair, is_hierarchical) = if self.config.fair_sharing() {
            (true, self.has(KueueCore::HierarchicalFairSharing))
        } else {
            (false, self.has(KueueCore::HierarchicalPreemption))
        };
        let mut context = PreemptionContext { snapshot: self, applicant, needs, requests, to_place, taken: Vec::new() };
        match (is_fair, is_hierarchical) {
            (true, true) => context.fair_preemptions(),
            (true, false) => context.flat_fair_preemptions(),
            (false, true) => context.classical_preemptions(),
            (false, false) => context.flat_classical_preemptions(),
        }
    }
}

/// The first is the first to be preempted.
type CandidateOrder = (bool, bool, VictimRank);

/// `preemptionCtx`, with the victims so far. Their usage is out of the snapshot until they are filled back.
struct PreemptionContext<'s, 'a> {
    snapshot: &'s mut CacheSnapshot<'a>,
    applicant: Applicant<'s>,
    /// The flavors and resources that need preemption.
    needs: &'s [FlavorResource],
    requests: &'s Usage,
    to_place: &'s [PodSetRequest],
    taken: Vec<PreemptionTarget<'a>>,
}

impl<'s, 'a> PreemptionContext<'s, 'a> {
    fn ledger(&self) -> &QuotaLedger {
        &self.snapshot.ledger
    }

    fn cq_is_borrowing(&self, node: NodeId) -> bool {
        self.ledger().borrows_any(node, self.needs)
    }

    fn queue_under_nominal_in_resources_needing_preemption(&self) -> bool {
        self.needs.iter().all(|fr| !self.ledger().quota_for(self.applicant.node, *fr).borrowing_with(1))
    }

    /// The Workloads of a ClusterQueue that use something needed and pass `SatisfiesPreemptionPolicy`, first victim
    /// first.
    fn find_candidates_for_policy(&self, node: NodeId) -> impl Iterator<Item = PreemptionTarget<'a>> + use<'s, 'a> {
        let (Applicant { info, spec, .. }, needs) = (self.applicant, self.needs);
        let (policy, reason) = if node == self.applicant.node {
            (spec.preemption.within_cluster_queue, IN_QUEUE)
        } else {
            (spec.preemption.reclaim_within_cohort, RECLAMATION)
        };
        let (priority, takes_newer) = (info.priority, policy == "LowerOrNewerEqualPriority");
        let ceiling = if policy == "Any" { i64::MAX } else { priority - i64::from(!takes_newer) };
        let margin =
            if self.snapshot.has(KueueGate::SchedulerTimestampPreemptionBuffer) { NEWER_BY } else { Duration::ZERO };
        let is_allowed = move |reserving: &ReservingWorkload| match reserving.rank.priority {
            equal if equal == priority && takes_newer => reserving.info.queued_at - info.queued_at > margin,
            other => other <= ceiling,
        };
        let queue = self.snapshot.queue(node).filter(|_| allows_any(policy));
        let reserving_workloads = queue.into_iter().flat_map(move |queue| queue.reserving_workloads.up_to(ceiling));
        let removed = self.snapshot.removed.clone();
        let candidates = reserving_workloads
            .filter(move |it| {
                is_allowed(it) && !removed.contains(&it.rank.uid) && needs.iter().any(|fr| it.usage.find(*fr).is_some())
            })
            .map(move |reserving| PreemptionTarget::new(reserving, node, reason));
        match queue.filter(|queue| fair_admission::admits_by_usage(&self.snapshot.cache, &queue.spec)) {
            Some(_) => Either::Left(self.by_local_queue_usage(candidates.collect()).into_iter()),
            None => Either::Right(candidates),
        }
    }

    /// Puts the candidates of the LocalQueue that has used the most first, whatever their priority.
    fn by_local_queue_usage(&self, mut candidates: Vec<PreemptionTarget<'a>>) -> Vec<PreemptionTarget<'a>> {
        let CacheSnapshot { usages, cache, .. } = &*self.snapshot;
        let identity = |queue: Key| match cache.has(KueueCore::VictimQueuesToldByNamespace) {
            true => queue,
            false => Key { namespace: Str::EMPTY, ..queue },
        };
        let mut ranks = BTreeMap::<Key, UsageRank>::new();
        for queue in candidates.iter().map(|it| local_queue_of(it.reserving.workload())) {
            let rank = usages.rank(cache, queue);
            ranks.entry(identity(queue)).and_modify(|most| *most = rank.max(*most)).or_insert(rank);
        }
        candidates.sort_by_key(|PreemptionTarget { reserving, .. }| {
            (reserving.rank.is_unevicted, Reverse(ranks[&identity(local_queue_of(reserving.workload()))]))
        });
        candidates
    }

    fn candidates_ordering(&self, target: &PreemptionTarget) -> CandidateOrder {
        (target.reserving.rank.is_unevicted, target.node == self.applicant.node, target.reserving.rank)
    }

    /// From its own queue, and from every queue of the tree that borrows.
    fn find_candidates(&self) -> Vec<PreemptionTarget<'a>> {
        let (own, tree) = (self.applicant.node, &self.ledger().tree);
        let mut queues = tree.subtree_cluster_queues(if self.applicant.reclaims() { tree.root(own) } else { own });
        queues.retain(|queue| *queue == own || self.cq_is_borrowing(*queue));
        queues.into_iter().flat_map(|queue| self.find_candidates_for_policy(queue)).collect()
    }

    fn workload_fits(&self, may_borrow: bool) -> bool {
        let (node, ledger) = (self.applicant.node, self.ledger());
        let borrows = || self.requests.iter().any(|(fr, amount)| ledger.quota_for(node, fr).borrowing_with(amount));
        ledger.fits(node, self.requests) && (may_borrow || !borrows()) && self.has_room()
    }

    fn has_room(&self) -> bool {
        let (tas, workload, release) = (&self.snapshot.tas, &self.applicant.info.workload, self.snapshot.release);
        self.to_place.is_empty()
            || tas.find_topology_assignments(workload, self.to_place, Occupancy::Simulated, release).is_ok()
    }

    fn remove_workload(&mut self, PreemptionTarget { node, reserving, .. }: PreemptionTarget) {
        self.snapshot.ledger.remove_usage(node, &reserving.usage);
        self.count_room(reserving, -1);
    }

    fn add_workload(&mut self, PreemptionTarget { node, reserving, .. }: PreemptionTarget) {
        self.snapshot.ledger.add_usage(node, &reserving.usage);
        self.count_room(reserving, 1);
    }

    /// A question about quota alone leaves the sites as they are.
    fn count_room(&mut self, reserving: &ReservingWorkload, sign: i32) {
        if !self.to_place.is_empty() {
            self.snapshot.tas.add_usage(&reserving.room, sign, self.snapshot.release);
        }
    }

    /// Adds a victim. Returns whether the requests then fit.
    fn take(&mut self, target: PreemptionTarget<'a>, may_borrow: bool) -> bool {
        self.remove_workload(target);
        self.taken.push(target);
        self.workload_fits(may_borrow)
    }

    /// Adds victims for as long as all that they use is still less than is lacking, so that no fit need be tried.
    fn take_too_few(&mut self, candidates: &mut Peekable<impl Iterator<Item = PreemptionTarget<'a>>>) {
        let lacks =
            self.requests.iter().map(|(fr, amount)| (fr, amount - self.ledger().available(self.applicant.node, fr)));
        let Some((fr, mut lack)) = lacks.max_by_key(|(_, lack)| *lack) else { return };
        let earlier = self.taken.len();
        self.taken.extend(candidates.peeking_take_while(|candidate| {
            lack -= candidate.usage.get(fr);
            lack > 0
        }));
        self.count_taken(earlier, -1);
    }

    /// Puts the victims from this one on back into the snapshot, or with -1 takes them out.
    fn count_taken(&mut self, first: usize, sign: i32) {
        let (CacheSnapshot { ledger, tas, release, .. }, victims) = (&mut *self.snapshot, &self.taken[first..]);
        let count = if sign > 0 { QuotaLedger::add_usage } else { QuotaLedger::remove_usage };
        usage_by_queue(victims).for_each(|(node, usage)| count(ledger, node, &usage));
        if !self.to_place.is_empty() {
            victims.iter().for_each(|victim| tas.add_usage(&victim.reserving.room, sign, release));
        }
    }

    /// `fillBackWorkloads` and `restoreSnapshot`: spares each victim that turns out not to be needed.
    fn fill_back_workloads(&mut self, has_room: bool, may_borrow: bool) -> Vec<PreemptionTarget<'a>> {
        // Room only shrinks, so a victim is needed if one that uses the same quota was.
        let mut needed = None;
        for at in (0..self.taken.len().saturating_sub(1)).rev().filter(|_| has_room) {
            let victim = self.taken[at];
            let likeness = Some((victim.node, victim.usage)).filter(|_| self.to_place.is_empty());
            if likeness.zip(needed).is_some_and(|(own, (node, usage))| own.0 == node && is_same_usage(own.1, usage)) {
                continue;
            }
            self.add_workload(victim);
            if self.workload_fits(may_borrow) {
                self.taken.swap_remove(at);
            } else {
                self.remove_workload(victim);
                needed = likeness;
            }
        }
        self.count_taken(0, 1);
        let victims = std::mem::take(&mut self.taken);
        if has_room { victims } else { Vec::new() }
    }
}
