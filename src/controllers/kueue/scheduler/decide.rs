//! The deciding half of a cycle: `nominate` and `processEntry`, without their writes.
//!
//! A snapshot is private to its cycle, so nothing that happens meanwhile can change these decisions. They are
//! therefore all taken in one step, and carried out in later ones.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{
    assigner::FlavorAssigner,
    assignment::FlavorAssignmentMode,
    cohort_claims::CohortClaims,
    entry::{DEFERRED, EntryAction, NO_LONGER_FITS, NominatedEntry, OVERLAPS, ProcessedEntry, Victim},
    preemption::human_readable_preemption_reason,
    snapshot::{Applicant, CacheSnapshot, PreemptionTarget},
};
use crate::{
    api::{Key, Lookup, Str, Unhashed, text},
    controllers::kueue::{
        cache::VictimRank,
        queue::{AssignmentClusterQueueState, Head, RequeueReason, validate_admissibility},
        workload::{Amount, UnadmittedReason, Usage, matching_checks},
    },
    releases::{KueueCore, KueueGate},
    runtime::Cache,
};

pub struct SchedulingCycle<'a> {
    snapshot: CacheSnapshot<'a>,
    cache: &'a Cache<'a>,
    /// The UID of each Workload whose eviction is expected.
    evictions: &'a BTreeMap<Key, Str>,
    cycle: u64,
    /// The targets of the heads so far.
    preempted: Vec<PreemptionTarget<'a>>,
    cohort_claims: Option<CohortClaims>,
    /// Whether the last head changed the snapshot.
    has_charged: bool,
    /// The heads that were not nominated.
    refused: Vec<ProcessedEntry>,
}

impl<'a> SchedulingCycle<'a> {
    pub fn new(
        snapshot: CacheSnapshot<'a>,
        cache: &'a Cache<'a>,
        evictions: &'a BTreeMap<Key, Str>,
        cycle: u64,
    ) -> Self {
        let cohort_claims = CohortClaims::of(cache.release());
        let (preempted, refused) = Default::default();
        Self { snapshot, cache, evictions, cycle, preempted, cohort_claims, has_charged: false, refused }
    }

    /// The entries in the order in which they are carried out. `refill` gives the head that follows an admitted one
    /// into this cycle, if any does.
    pub fn decide(mut self, heads: &'a [Head], refill: impl FnMut(&Head) -> Option<&'a Head>) -> Vec<ProcessedEntry> {
        let mut nominated = Vec::with_capacity(heads.len());
        nominated.extend(heads.iter().filter_map(|head| self.consider(head)));
        let nominated = self.snapshot.make_classical_iterator(nominated);
        let mut entries = if self.snapshot.holds_tournament() {
            self.process_by_tournament(nominated, refill)
        } else {
            nominated.iter().map(|entry| self.process(entry, false)).collect()
        };
        entries.append(&mut self.refused);
        entries
    }

    /// Nominates a head or refuses it. One that already holds quota is dropped.
    fn consider(&mut self, head: &'a Head) -> Option<NominatedEntry<'a>> {
        let reserving = self.snapshot.quota.reserving_workload(head.pending.key());
        if head.second_pass == 0 && reserving.is_some_and(|it| it.queue == head.queue) {
            return None;
        }
        let nominated = self.nominate(head).map_err(|(reason, shown, message)| {
            let action = EntryAction::Requeue(reason, Some((shown, message)));
            self.refused.push(ProcessedEntry { head: head.clone(), action });
        });
        nominated.ok()
    }

    fn nominate(&mut self, head: &'a Head) -> Result<NominatedEntry<'a>, (RequeueReason, UnadmittedReason, Str)> {
        let (name, workload) = (head.queue, head.pending.workload());
        let (quota, tree) = (self.snapshot.quota, &self.snapshot.ledger.tree);
        if matching_checks(workload, "Retry").chain(matching_checks(workload, "Rejected")).next().is_some() {
            let message = "The workload has failed admission checks".into();
            return Err((RequeueReason::Invalid, UnadmittedReason::PendingEvaluation, message));
        }
        let Some(queue) = quota.queue(name) else {
            return Err((
                RequeueReason::Invalid,
                UnadmittedReason::Misconfigured,
                text!("ClusterQueue {name} not found"),
            ));
        };
        let Some(node) = tree.queues.get(&name).copied().filter(|node| queue.is_active && !tree.nodes[*node].is_cyclic)
        else {
            return Err((
                RequeueReason::Invalid,
                UnadmittedReason::Suspended,
                text!("ClusterQueue {name} is inactive"),
            ));
        };
        validate_admissibility(self.cache, &queue.spec, workload)
            .map_err(|(reason, message)| (reason, UnadmittedReason::Misconfigured, message))?;
        let is_tas_only = self.snapshot.is_tas_only(&queue.spec);
        let applicant = Applicant { info: &head.pending.info, node, spec: &queue.spec, is_tas_only };
        let generation = quota.allocatable_resource_generation(queue);
        // The opposite of `lastAssignmentOutdated`.
        let progress = head.pending.progress.as_ref().filter(|progress| {
            progress.generation.0 == generation
                || self.cache.has(KueueGate::FlavorFungibilityPreserveScanProgress)
                    && self.cycle - progress.cycle.0 <= 1
        });
        let next_flavors = progress.map_or(&[][..], |progress| &progress.next_flavors);
        let (assignment, targets) =
            FlavorAssigner::new(&mut self.snapshot, applicant, next_flavors).get_initial_assignments();
        Ok(NominatedEntry { head, applicant, assignment, targets, generation, is_deferred: false })
    }

    /// `fairSharingIterator`. Upstream replays the tournament for each pick, which matters only if usage changed.
    fn process_by_tournament(
        &mut self,
        mut nominated: Vec<NominatedEntry<'a>>,
        mut refill: impl FnMut(&Head) -> Option<&'a Head>,
    ) -> Vec<ProcessedEntry> {
        let (mut waiting, mut entries, first_heads) = (Lookup::default(), Vec::new(), nominated.len());
        // Upstream keeps one head for each queue, so a second pass gives way to a later head and is requeued unseen.
        for displaced in nominated.iter().enumerate().filter_map(|(at, entry)| waiting.insert(entry.applicant.node, at))
        {
            let NominatedEntry { head, assignment, .. } = &nominated[displaced];
            let shown = (UnadmittedReason::PendingEvaluation, assignment.message().into());
            entries.push(ProcessedEntry {
                head: (*head).clone(),
                action: EntryAction::Requeue(RequeueReason::Invalid, Some(shown)),
            });
        }
        for first in 0..first_heads {
            let node = nominated[first].applicant.node;
            while waiting.contains(&node) {
                let root = self.snapshot.ledger.tree.root(node);
                for at in self.snapshot.run_tournament(root, &nominated, &|queue| waiting.get(&queue).copied()) {
                    waiting.remove(&nominated[at].applicant.node);
                    let entry = self.process(&nominated[at], at >= first_heads);
                    if matches!(entry.action, EntryAction::Admit { .. })
                        && entry.head.second_pass == 0
                        && let Some(successor) = refill(&entry.head).and_then(|head| self.consider(head))
                    {
                        waiting.insert(successor.applicant.node, nominated.len());
                        nominated.push(successor);
                    }
                    entries.push(entry);
                    if std::mem::take(&mut self.has_charged) {
                        break;
                    }
                }
            }
        }
        entries
    }

    /// Decides on a head, and leaves with it the place at which its search for flavors goes on.
    fn process(&mut self, entry: &NominatedEntry<'a>, is_refill: bool) -> ProcessedEntry {
        let updated = self.update_assignment_if_needed(entry);
        let entry = updated.as_ref().unwrap_or(entry);
        let is_put_off = is_refill && (entry.is_deferred || entry.mode() != FlavorAssignmentMode::Fit);
        let action = if is_put_off { entry.put_off() } else { self.process_entry(entry) };
        let keeps_progress = match action {
            _ if is_put_off => false,
            EntryAction::Requeue(RequeueReason::Retry, _) => {
                self.snapshot.has(KueueGate::FlavorFungibilityPreserveScanProgress)
            }
            EntryAction::Preempt { .. } | EntryAction::Requeue(RequeueReason::PendingPreemption, _) => false,
            _ => true,
        };
        let (mut head, next_flavors) = (entry.head.clone(), entry.assignment.next_flavors());
        let progress = (keeps_progress && !next_flavors.is_empty()).then_some(AssignmentClusterQueueState {
            next_flavors,
            generation: Unhashed(entry.generation),
            cycle: Unhashed(self.cycle),
        });
        if progress.is_some() || head.pending.progress.is_some() {
            head.pending.progress = progress;
        }
        ProcessedEntry { head, action }
    }

    /// Assigns again, in the same flavors, for a head whose victims or whose room an earlier head has taken.
    fn update_assignment_if_needed(&mut self, entry: &NominatedEntry<'a>) -> Option<NominatedEntry<'a>> {
        let overlaps = self.snapshot.has(KueueGate::RecomputeAssignmentUponPreemptionTargetsOverlap)
            && self.has_overlapping_targets(entry);
        if !overlaps && !self.has_lost_its_room(entry) {
            return None;
        }
        let gone = if overlaps { &self.preempted[..] } else { &[] };
        let (assignment, targets) = self.snapshot.simulate_workload_removal(gone, |snapshot| {
            FlavorAssigner::new(snapshot, entry.applicant, &[])
                .keeping_flavors_of(&entry.assignment)
                .get_initial_assignments()
        });
        let is_deferred = overlaps && assignment.representative_mode() == FlavorAssignmentMode::Fit;
        Some(NominatedEntry { assignment, targets, is_deferred, ..*entry })
    }

    /// `FitsCheckNoTAS`, in a release that does something about it.
    fn has_lost_its_room(&mut self, entry: &NominatedEntry<'a>) -> bool {
        !entry.assignment.topology_usage.is_empty()
            && self.snapshot.has(KueueGate::TASRecomputeAssignmentWithinSchedulingCycle)
            && self.fits(entry).is_some()
            && !self.has_room(entry)
    }

    fn process_entry(&mut self, entry: &NominatedEntry<'a>) -> EntryAction {
        let skip = |why: &str| {
            EntryAction::Requeue(RequeueReason::Retry, Some((UnadmittedReason::WaitingForQuota, why.into())))
        };
        let is_placed = entry.mode() == FlavorAssignmentMode::Fit && !entry.is_deferred;
        if entry.head.second_pass > 0 && !is_placed && self.snapshot.has(KueueGate::TASFailedNodeReplacementFailFast) {
            return EntryAction::Evict(entry.assignment.message().into());
        }
        if entry.mode() == FlavorAssignmentMode::NoFit {
            return self.follow_assignment(entry);
        }
        if let Some(claims) = &mut self.cohort_claims {
            return claims.claim(&self.snapshot, entry).map_or_else(skip, |()| self.follow_assignment(entry));
        }
        if entry.mode() == FlavorAssignmentMode::Preempt && entry.targets.is_empty() {
            self.reserve_capacity_for_unreclaimable_preempt(entry);
            return self.follow_assignment(entry);
        }
        if entry.mode() == FlavorAssignmentMode::Preempt
            && entry.head.pending.workload().has_closed_preemption_gate()
            && self.snapshot.has(KueueGate::MultiKueueOrchestratedPreemption)
        {
            let shown = (UnadmittedReason::AdmissionGated, "Workload requires preemption, but it's gated".into());
            return EntryAction::Requeue(RequeueReason::PreemptionGated, Some(shown));
        }
        if entry.is_deferred {
            self.charge(entry, &entry.assignment.usage);
            let shown = (UnadmittedReason::WaitingForPreemptedWorkloads, DEFERRED.into());
            return EntryAction::Requeue(RequeueReason::PendingPreemption, Some(shown));
        }
        if self.has_overlapping_targets(entry) {
            return skip(OVERLAPS);
        }
        let Some(usage) = self.fits(entry).filter(|_| self.has_room(entry)) else { return skip(NO_LONGER_FITS) };
        self.preempted.extend(&entry.targets);
        self.charge(entry, &usage);
        self.follow_assignment(entry)
    }

    fn reserve_capacity_for_unreclaimable_preempt(&mut self, entry: &NominatedEntry) {
        let can_always_reclaim = entry.applicant.spec.preemption.reclaim_within_cohort == "Any";
        if !(can_always_reclaim && self.snapshot.has(KueueCore::ReclaimerReservesNothing))
            || self.snapshot.is_prioritized_preemptor(entry)
        {
            self.charge(entry, &entry.resources_to_reserve(&self.snapshot));
        }
    }

    fn has_overlapping_targets(&self, entry: &NominatedEntry) -> bool {
        entry.targets.iter().any(|target| self.is_preempted(target))
    }

    fn is_preempted(&self, target: &PreemptionTarget) -> bool {
        self.preempted.iter().any(|earlier| std::ptr::eq(target.reserving, earlier.reserving))
    }

    /// What to charge for a head, if it fits once all the victims of this cycle are gone.
    fn fits(&mut self, entry: &NominatedEntry<'a>) -> Option<Usage> {
        if !self.snapshot.has(KueueCore::FitRecheckedWithoutVictims) {
            return self.fits_by_net_usage(entry);
        }
        let (node, usage) = (entry.applicant.node, &entry.assignment.usage);
        let gone = self.victims_with(entry);
        self.snapshot
            .simulate_workload_usage_removal(node, &gone, |ledger| ledger.fits(node, usage))
            .then(|| usage.clone())
    }

    /// Whether the domains of its assignment have room once all the victims of this cycle are gone.
    fn has_room(&mut self, entry: &NominatedEntry<'a>) -> bool {
        let usage = &entry.assignment.topology_usage;
        usage.is_empty() || {
            let gone = self.victims_with(entry);
            self.snapshot.simulate_room_of(&gone, |snapshot| snapshot.tas.fits(usage))
        }
    }

    fn victims_with(&self, entry: &NominatedEntry<'a>) -> Vec<PreemptionTarget<'a>> {
        self.preempted.iter().chain(entry.targets.iter().filter(|target| !self.is_preempted(target))).copied().collect()
    }

    /// The older rule, which charges only what a head needs beyond the usage of its own victims.
    fn fits_by_net_usage(
        &self,
        NominatedEntry { applicant, assignment, targets, .. }: &NominatedEntry,
    ) -> Option<Usage> {
        let net = |fr, amount| targets.iter().fold(amount, |net: Amount, it| (net - it.reserving.usage.get(fr)).max(0));
        Some(assignment.usage.map(net)).filter(|usage| self.snapshot.ledger.fits(applicant.node, usage))
    }

    fn charge(&mut self, entry: &NominatedEntry, usage: &Usage) {
        self.snapshot.ledger.add_usage(entry.applicant.node, usage);
        self.snapshot.tas.add_usage(&entry.assignment.topology_usage, 1, self.snapshot.release);
        self.has_charged = true;
    }

    /// What becomes of a head that is not skipped.
    fn follow_assignment(&self, entry: &NominatedEntry) -> EntryAction {
        match entry.mode() {
            FlavorAssignmentMode::Fit => self.admit(entry),
            _ if entry.targets.is_empty() => {
                let why = entry.assignment.resolve_no_fit_reason();
                EntryAction::Requeue(RequeueReason::NoQuota(why), Some((why, entry.assignment.message().into())))
            }
            _ => self.preempt(entry),
        }
    }

    fn admit(&self, NominatedEntry { applicant, assignment, targets, .. }: &NominatedEntry) -> EntryAction {
        EntryAction::Admit {
            admission: assignment.to_api(self.snapshot.name(applicant.node)),
            queue: self.snapshot.queue(applicant.node).map(|queue| queue.spec.clone()).unwrap_or_default(),
            replaces: targets.first().map(|slice| slice.reserving.workload().clone()),
            warning: assignment.zero_count_fallbacks.join(" ").into(),
        }
    }

    fn preempt(&self, NominatedEntry { applicant, assignment, targets, .. }: &NominatedEntry) -> EntryAction {
        let victim = |(position, target): (usize, &PreemptionTarget)| {
            let workload = target.reserving.workload().clone();
            let message = if workload.is_evicted() { Str::EMPTY } else { self.preemption_message(*applicant, target) };
            Victim { position, workload, reason: target.reason, message }
        };
        let expected = FxHashSet::from_iter(self.evictions.values());
        let is_open = |rank: &VictimRank| rank.is_unevicted || expected.contains(&rank.uid);
        let all = targets.iter().filter(|target| !target.reason.is_empty());
        let victims = all.clone().enumerate().filter(|(_, it)| is_open(&it.reserving.rank)).map(victim).collect();
        EntryAction::Preempt { victims, count: all.count(), message: assignment.message().into() }
    }

    /// `preemptionMessage`.
    fn preemption_message(&self, preemptor: Applicant, target: &PreemptionTarget) -> Str {
        let (snapshot, workload) = (&self.snapshot, &preemptor.info.workload);
        let names_job = snapshot.has(KueueCore::PreemptionNamesJob);
        let job =
            if names_job { format!(", JobUID: {}", workload.job_uid().unwrap_or("UNKNOWN")) } else { String::new() };
        let paths = if snapshot.has(KueueCore::PreemptionNamesPaths) {
            format!(
                "; preemptor path: {}; preemptee path: {}",
                snapshot.build_cq_path(preemptor.node),
                snapshot.build_cq_path(target.node)
            )
        } else {
            String::new()
        };
        let why = human_readable_preemption_reason(target.reason, names_job);
        text!("Preempted to accommodate a workload (UID: {}{job}) due to {why}{paths}", workload.meta.uid)
    }
}
