//! The deciding half of a cycle: `nominate` and `processEntry`, without their writes.
//!
//! A snapshot is private to its cycle, so nothing that happens meanwhile can change these decisions. They are
//! therefore all taken in one step, and carried out in later ones.

use super::{
    assigner::Assigner,
    assignment::{Assignment, Mode},
    preemption::explain,
    snapshot::{Applicant, Snapshot, Target},
};
use crate::{
    api::{Admission, ClusterQueueSpec, Lookup, Namespace, Shared, Str, Unhashed, Workload, text},
    apiserver::Read,
    controllers::kueue::{
        cache::NodeId,
        queue::{Progress, Queued, Requeue, selects},
        workload::{Usage, checks_in, validate_resources},
    },
    releases::{KueueCore, KueueGate},
    runtime::Cache,
};

const NO_LONGER_FITS: &str = "Workload no longer fits after processing another workload";
const OVERLAPS: &str = "Workload has overlapping preemption targets with another workload";
const INVALIDATED: &str = "Workload skipped because its preemption calculations were invalidated by another workload";

/// A head, and what is to be done with it.
#[derive(Clone, Debug, Hash)]
pub struct Entry {
    pub head: Shared<Queued>,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, Hash)]
pub enum Verdict {
    Admit {
        admission: Admission,
        queue: Shared<ClusterQueueSpec>,
        replaces: Option<Workload>,
    },
    Preempt {
        victims: Vec<Victim>,
        message: Str,
    },
    /// It goes back to its queue. The message, if any, goes to its status.
    Requeue(Requeue, Option<Str>),
    /// It is assumed, and needs nothing more of the cycle.
    Assumed,
}

#[derive(Clone, Debug, Hash)]
pub struct Victim {
    pub workload: Workload,
    pub reason: &'static str,
    pub message: Str,
}

/// A head with its flavors and victims.
pub struct Nominee<'a> {
    head: &'a Shared<Queued>,
    pub applicant: Applicant<'a>,
    pub assignment: Assignment<'a>,
    targets: Vec<Target<'a>>,
    generation: u64,
}

/// `cohortsUsage`, by which older releases keep a cycle's heads from sharing quota.
#[derive(Default)]
struct CohortClaims {
    usage: Usage,
    has_acted: bool,
}

pub struct Decider<'a> {
    snapshot: Snapshot<'a>,
    cache: &'a Cache<'a>,
    cycle: u64,
    /// The targets of the heads so far.
    preempted: Vec<Target<'a>>,
    claims: Lookup<NodeId, CohortClaims>,
    /// Whether the last head changed the snapshot.
    has_charged: bool,
}

impl<'a> Decider<'a> {
    pub fn new(snapshot: Snapshot<'a>, cache: &'a Cache<'a>, cycle: u64) -> Self {
        Self { snapshot, cache, cycle, preempted: Vec::new(), claims: Lookup::default(), has_charged: false }
    }

    /// The entries in the order in which they are carried out. A head that already holds quota is dropped.
    pub fn decide(mut self, heads: &'a [(Str, Shared<Queued>)]) -> Vec<Entry> {
        let (mut nominees, mut refused) = (Vec::with_capacity(heads.len()), Vec::new());
        for (queue, head) in heads {
            if self.snapshot.quota.holder(head.key()).is_some_and(|holder| holder.queue == *queue) {
                continue;
            }
            match self.nominate(*queue, head) {
                Ok(nominee) => nominees.push(nominee),
                Err((reason, message)) => {
                    refused.push(Entry { head: head.clone(), verdict: Verdict::Requeue(reason, Some(message)) });
                }
            }
        }
        let nominees = self.snapshot.sort(nominees);
        let mut entries = if self.snapshot.holds_tournament() {
            self.process_by_tournament(&nominees)
        } else {
            nominees.iter().map(|nominee| self.process(nominee)).collect()
        };
        entries.append(&mut refused);
        entries
    }

    fn nominate(&mut self, name: Str, head: &'a Shared<Queued>) -> Result<Nominee<'a>, (Requeue, Str)> {
        let (workload, quota, tree) = (head.workload(), self.snapshot.quota, &self.snapshot.ledger.tree);
        if checks_in(workload, "Retry").chain(checks_in(workload, "Rejected")).next().is_some() {
            return Err((Requeue::Invalid, "The workload has failed admission checks".into()));
        }
        let node = tree.queues.get(&name).copied().filter(|node| !tree.nodes[*node].is_cyclic);
        let Some((node, queue)) = node.zip(quota.queue(name)) else {
            return Err((Requeue::Invalid, text!("ClusterQueue {name} is inactive")));
        };
        let namespace = workload.meta.namespace;
        let Some(namespace) = self.cache.named::<Namespace>(namespace) else {
            return Err((Requeue::Invalid, text!("workload namespace {namespace:?} does not exist")));
        };
        if !selects(&queue.spec, namespace) {
            let initial = if self.cache.has(KueueCore::NamespaceMessageLowerCase) { 'w' } else { 'W' };
            return Err((
                Requeue::NamespaceMismatch,
                text!("{initial}orkload namespace doesn't match ClusterQueue selector"),
            ));
        }
        validate_resources(self.cache, workload).map_err(|message| (Requeue::Invalid, message.into()))?;
        let (applicant, generation) =
            (Applicant { info: &head.info, node, spec: &queue.spec }, quota.generation(queue));
        // The opposite of `lastAssignmentOutdated`.
        let progress = head.progress.as_ref().filter(|progress| {
            progress.generation.0 == generation
                || self.cache.has(KueueGate::FlavorFungibilityPreserveScanProgress)
                    && self.cycle - progress.cycle.0 <= 1
        });
        let next_flavors = progress.map_or(&[][..], |progress| &progress.next_flavors);
        let (assignment, targets) = Assigner::new(&mut self.snapshot, applicant, next_flavors).nominate();
        Ok(Nominee { head, applicant, assignment, targets, generation })
    }

    /// `fairSharingIterator`. Upstream replays the tournament for each pick, which matters only if usage changed.
    fn process_by_tournament(&mut self, nominees: &[Nominee<'a>]) -> Vec<Entry> {
        let (mut waiting, mut entries) = (Lookup::default(), Vec::new());
        nominees.iter().enumerate().for_each(|(at, nominee)| _ = waiting.insert(nominee.applicant.node, at));
        for node in nominees.iter().map(|nominee| nominee.applicant.node) {
            while waiting.contains(&node) {
                let root = self.snapshot.ledger.tree.root(node);
                for at in self.snapshot.tournament(root, nominees, &|queue| waiting.get(&queue).copied()) {
                    waiting.remove(&nominees[at].applicant.node);
                    entries.push(self.process(&nominees[at]));
                    if std::mem::take(&mut self.has_charged) {
                        break;
                    }
                }
            }
        }
        entries
    }

    /// `processEntry`.
    fn process(&mut self, nominee: &Nominee<'a>) -> Entry {
        let (mode, assignment) = (nominee.assignment.mode(), &nominee.assignment);
        let claim = match mode {
            Mode::NoFit => Ok(()),
            _ if self.snapshot.has(KueueCore::CohortSameCycleOveradmission) => self.claim_unless_borrowing(nominee),
            _ if self.snapshot.has(KueueGate::MultiplePreemptions) => self.claim_in_snapshot(nominee),
            _ => self.claim_in_cohort(nominee),
        };
        let (verdict, keeps_progress) = match (claim, mode) {
            (Err(why), _) => {
                let keeps_progress = self.snapshot.has(KueueGate::FlavorFungibilityPreserveScanProgress);
                (Verdict::Requeue(Requeue::Retry, Some(why.into())), keeps_progress)
            }
            (Ok(()), Mode::Fit) => (self.admit(nominee), true),
            _ if nominee.targets.is_empty() => {
                (Verdict::Requeue(Requeue::NoQuota, Some(assignment.message().into())), true)
            }
            _ => (self.preempt(nominee), false),
        };
        let (mut head, next_flavors) = (nominee.head.clone(), assignment.next_flavors());
        let progress = (keeps_progress && !next_flavors.is_empty()).then_some(Progress {
            next_flavors,
            generation: Unhashed(nominee.generation),
            cycle: Unhashed(self.cycle),
        });
        if progress.is_some() || head.progress.is_some() {
            head.progress = progress;
        }
        Entry { head, verdict }
    }

    /// Charges the snapshot for a head, or says why it is skipped.
    fn claim_in_snapshot(&mut self, nominee: &Nominee<'a>) -> Result<(), &'static str> {
        let Nominee { applicant, assignment, targets, .. } = nominee;
        if assignment.mode() == Mode::Preempt && targets.is_empty() {
            let reclaims_at_will = applicant.spec.preemption.reclaim_within_cohort == "Any";
            if !(reclaims_at_will && self.snapshot.has(KueueCore::ReclaimerReservesNothing)) {
                self.charge(applicant.node, &self.reservation(nominee));
            }
            return Ok(());
        }
        if targets.iter().any(|ours| self.preempted.iter().any(|theirs| std::ptr::eq(ours.holder, theirs.holder))) {
            return Err(OVERLAPS);
        }
        let (mut usage, mut gone) = (assignment.usage.clone(), Vec::new());
        if self.snapshot.has(KueueCore::FitRecheckedWithoutVictims) {
            gone.extend(self.preempted.iter().chain(targets));
        } else {
            usage =
                usage.map(|fr, amount| targets.iter().fold(amount, |net, it| (net - it.holder.usage.get(fr)).max(0)));
        }
        if !self.snapshot.after_removing(applicant.node, &gone, |ledger| ledger.fits(applicant.node, &usage)) {
            return Err(NO_LONGER_FITS);
        }
        self.preempted.extend(targets);
        self.charge(applicant.node, &usage);
        Ok(())
    }

    fn charge(&mut self, node: NodeId, usage: &Usage) {
        self.snapshot.ledger.add(node, usage);
        self.has_charged = true;
    }

    /// The same without the gate MultiplePreemptions, when a cohort has at most one preemption in a cycle.
    fn claim_in_cohort(&mut self, nominee: &Nominee) -> Result<(), &'static str> {
        let Some(cohort) = self.snapshot.parent(nominee.applicant.node) else { return Ok(()) };
        let (reservation, fits) = (self.reservation(nominee), nominee.assignment.mode() == Mode::Fit);
        let (claims, ledger) = (self.claims.entry(cohort).or_default(), &self.snapshot.ledger);
        let mut shared =
            nominee.assignment.usage.iter().filter_map(|(fr, ours)| Some((fr, ours + claims.usage.find(fr)?)));
        let room = |fr| ledger.balance(cohort, fr) + ledger.standing(nominee.applicant.node, fr).spare;
        if fits && shared.any(|(fr, sum)| sum > room(fr)) {
            return Err(NO_LONGER_FITS);
        }
        if !fits && claims.has_acted && shared.next().is_some() {
            return Err(INVALIDATED);
        }
        drop(shared);
        claims.usage.add_all(&reservation, 1);
        claims.has_acted |= fits || !nominee.targets.is_empty();
        Ok(())
    }

    /// The oldest rule: a head that does not borrow is taken to be safe, whatever the cohort has had in this cycle.
    fn claim_unless_borrowing(&mut self, nominee: &Nominee) -> Result<(), &'static str> {
        let claims = self.claims.entry(self.snapshot.ledger.tree.root(nominee.applicant.node)).or_default();
        let is_later = std::mem::replace(&mut claims.has_acted, true);
        if is_later && nominee.assignment.borrow_level() > 0 { Err(NO_LONGER_FITS) } else { Ok(()) }
    }

    /// `resourcesToReserve`: what a head that cannot go yet keeps from later ones.
    fn reservation(&self, Nominee { applicant, assignment, .. }: &Nominee) -> Usage {
        assignment.usage.map(|fr, amount| {
            let standing = self.snapshot.ledger.standing(applicant.node, fr);
            let unused = standing.subtree - standing.usage;
            match (assignment.mode(), assignment.borrow_level()) {
                (Mode::Fit, _) => amount,
                (_, 0) => amount.min(unused).max(0),
                _ => standing.borrowing_limit.map_or(amount, |limit| amount.min(unused + limit)),
            }
        })
    }

    fn admit(&self, Nominee { applicant, assignment, targets, .. }: &Nominee) -> Verdict {
        Verdict::Admit {
            admission: assignment.admission(self.snapshot.name(applicant.node)),
            queue: self.snapshot.queue(applicant.node).map(|queue| queue.spec.clone()).unwrap_or_default(),
            replaces: targets.first().map(|slice| slice.holder.workload().clone()),
        }
    }

    fn preempt(&self, Nominee { applicant, assignment, targets, .. }: &Nominee) -> Verdict {
        let victim = |target: &Target| {
            let workload = target.holder.workload().clone();
            let message = if workload.is_evicted() { Str::EMPTY } else { self.preemption_message(*applicant, target) };
            Victim { workload, reason: target.reason, message }
        };
        let victims = targets.iter().filter(|target| !target.reason.is_empty()).map(victim).collect();
        Verdict::Preempt { victims, message: assignment.message().into() }
    }

    /// `preemptionMessage`.
    fn preemption_message(&self, preemptor: Applicant, target: &Target) -> Str {
        let (snapshot, workload) = (&self.snapshot, &preemptor.info.workload);
        let names_job = snapshot.has(KueueCore::PreemptionNamesJob);
        let job =
            if names_job { format!(", JobUID: {}", workload.job_uid().unwrap_or("UNKNOWN")) } else { String::new() };
        let paths = if snapshot.has(KueueCore::PreemptionNamesPaths) {
            format!(
                "; preemptor path: {}; preemptee path: {}",
                snapshot.path(preemptor.node),
                snapshot.path(target.node)
            )
        } else {
            String::new()
        };
        let why = explain(target.reason, names_job);
        text!("Preempted to accommodate a workload (UID: {}{job}) due to {why}{paths}", workload.meta.uid)
    }
}
