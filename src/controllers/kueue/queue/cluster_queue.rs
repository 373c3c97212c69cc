//! The pending Workloads of one ClusterQueue: its heap, its inadmissible set, and the head in flight.
//!
//! Workloads of one shape and namespace are parked and woken together, so they are kept together, and moving them
//! costs no more than the smaller of the two sets involved.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{PendingWorkload, RequeueReason};
use crate::{
    api::{ClusterQueueSpec, Key, Kind, Lookup, Meta, Namespace, Shared, Stamp, Str, Time, Typed, Workload},
    apiserver::Read,
    controllers::kueue::{fair_admission::UsageRank, workload::UnadmittedReason},
    releases::{KueueCore, KueueGate},
    runtime::Cache,
};

/// `baseCompareFunc`, but for the sticky Workload. Releases that leave ties to the heap's layout get the UID too,
/// whose order a search varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct QueuePosition {
    priority: Reverse<i64>,
    queued_at: Time,
    uid: Str,
    namespace: Str,
    name: Str,
}

impl QueuePosition {
    fn of(queued: &PendingWorkload) -> Self {
        let (workload, queued_at) = (queued.workload(), queued.info.queued_at);
        let Meta { uid, namespace, name, .. } = workload.meta;
        Self { priority: Reverse(queued.info.priority), queued_at, uid, namespace, name }
    }

    fn key(self) -> Key {
        Key { kind: Kind::Workload, namespace: self.namespace, name: self.name }
    }
}

/// A shape, a namespace, and the name of a LocalQueue where its usage counts.
type ClassId = (u64, Str, Str);

#[derive(Clone, Debug, Default, Hash)]
struct EquivalenceClass {
    heap: BTreeSet<QueuePosition>,
    parked: BTreeSet<QueuePosition>,
}

fn pour(from: &mut BTreeSet<QueuePosition>, into: &mut BTreeSet<QueuePosition>) {
    if from.len() > into.len() {
        std::mem::swap(from, into);
    }
    into.extend(std::mem::take(from));
}

/// The opposite of `backoffWaitingTimeExpired`.
fn is_backing_off(workload: &Workload, now: Time) -> bool {
    workload.held_back_by().is_some() || workload.requeue_at().is_some_and(|at| at.time() > now)
}

/// Whether `PushOrUpdate` takes an update of a parked Workload for a reason to try it again.
fn deserves_retry(old: &PendingWorkload, new: &PendingWorkload) -> bool {
    let is_boosted = old.info.priority != new.info.priority;
    let (evaluated, old, new) = (old.evaluated_generation, old.workload(), new.workload());
    let differs = |r#type| old.status.conditions.find(r#type) != new.status.conditions.find(r#type);
    evaluated.is_some_and(|generation| generation != new.meta.generation)
        || is_boosted
        || old.spec != new.spec
        || old.status.reclaimable_pods != new.status.reclaimable_pods
        || differs("Evicted")
        || differs("Requeued")
}

#[derive(Clone, Debug, Default, Hash)]
pub struct ClusterQueue {
    pub spec: Shared<ClusterQueueSpec>,
    /// All but the head in flight. One that is in no group is in backoff.
    entries: Lookup<Key, Shared<PendingWorkload>>,
    groups: BTreeMap<ClassId, EquivalenceClass>,
    /// The first of each group's heap, after the usage of its LocalQueue.
    fronts: BTreeSet<(UsageRank, QueuePosition)>,
    /// By the namespace and name of the LocalQueue. `None` unless it admits by usage, which upstream decides once, when
    /// it first sees the ClusterQueue.
    usages: Option<BTreeMap<(Str, Str), UsageRank>>,
    /// The groups that have parked Workloads.
    parked_groups: BTreeSet<ClassId>,
    /// Those whose backoff ends with time alone.
    timed: BTreeSet<(Stamp, QueuePosition)>,
    /// The shapes whose later arrivals are parked too, until the next wake, each with the reason.
    parked_shapes: BTreeMap<u64, UnadmittedReason>,
    in_flight: Option<Shared<PendingWorkload>>,
    /// The Workload whose victims are stopping, and the generation that chose them. In BestEffortFIFO it stays the head.
    preemptor: Option<(Key, i64)>,
    pub(super) is_woken_since_pop: bool,
}

impl ClusterQueue {
    pub fn new(admits_by_usage: bool) -> Self {
        Self { usages: admits_by_usage.then(BTreeMap::new), ..Self::default() }
    }

    /// Moves the Workloads of a LocalQueue to the place that its usage gives them.
    pub fn set_usage(&mut self, Key { namespace, name, .. }: Key, usage: UsageRank) {
        let Some(usages) = &mut self.usages else { return };
        let old = usages.insert((namespace, name), usage).unwrap_or_default();
        let own = self.groups.iter().take_while(|_| old != usage).filter(|(id, _)| (id.1, id.2) == (namespace, name));
        for front in own.filter_map(|(_, group)| group.heap.first()) {
            self.fronts.remove(&(old, *front));
            self.fronts.insert((usage, *front));
        }
    }

    fn usage_of(&self, (_, namespace, name): ClassId) -> UsageRank {
        self.usages.as_ref().and_then(|usages| usages.get(&(namespace, name))).copied().unwrap_or_default()
    }

    fn group_of(&self, queued: &PendingWorkload) -> ClassId {
        let workload = queued.workload();
        (
            queued.shape,
            workload.meta.namespace,
            if self.usages.is_some() { workload.spec.queue_name } else { Str::EMPTY },
        )
    }

    pub fn pending_total(&self) -> usize {
        self.entries.len() + usize::from(self.in_flight.is_some())
    }

    pub fn has_head(&self) -> bool {
        !self.fronts.is_empty()
    }

    /// Whether a pop would do anything.
    pub fn is_live(&self) -> bool {
        self.has_head() || self.in_flight.is_some()
    }

    pub fn head(&self) -> Option<&Shared<PendingWorkload>> {
        let &(least_usage, first) = self.fronts.first()?;
        let sticky = self.preemptor.filter(|_| !self.is_strict());
        let sticky = sticky.and_then(|(key, _)| self.entries.get(&key)).filter(|queued| self.is_in_heap(queued));
        // Usage is compared before anything else, so a preemptor keeps its place only among its equals in that.
        let sticky = sticky.filter(|queued| self.usage_of(self.group_of(queued)) <= least_usage);
        sticky.or_else(|| self.entries.get(&first.key()))
    }

    pub fn is_preemptor(&self, queued: &PendingWorkload) -> bool {
        self.preemptor == Some((queued.key(), queued.workload().meta.generation))
    }

    /// Why a Workload is parked, if it is for the sake of another of its shape.
    pub fn get_no_fit_reason(&self, key: Key) -> Option<UnadmittedReason> {
        let queued = self.entries.get(&key).filter(|queued| !self.is_in_heap(queued))?;
        self.parked_shapes.get(&queued.shape).copied()
    }

    pub fn forget_inflight(&mut self, key: Key) {
        self.in_flight.take_if(|head| head.key() == key);
    }

    pub fn tracked_info(&self, key: Key) -> Option<&Shared<PendingWorkload>> {
        self.entries.get(&key).or(self.in_flight.as_ref().filter(|head| head.key() == key))
    }

    /// Every Workload, and whether it is inadmissible.
    pub fn census(&self) -> impl Iterator<Item = (Key, bool)> {
        let waiting = self.entries.sorted().into_iter().map(|(key, queued)| (*key, !self.is_in_heap(queued)));
        waiting.chain(self.in_flight.iter().map(|head| (head.key(), false)))
    }

    /// One Workload's part of the census.
    pub fn is_parked(&self, key: Key) -> Option<bool> {
        self.tracked_info(key).map(|pending| self.entries.contains(&key) && !self.is_in_heap(pending))
    }

    pub fn pop(&mut self) -> Option<Shared<PendingWorkload>> {
        self.is_woken_since_pop = false;
        self.in_flight = self.head().map(|head| head.key()).and_then(|key| self.take(key));
        self.in_flight.clone()
    }

    /// A second pop in one cycle. Wake-ups since the first still count.
    pub fn pop_mid_cycle(&mut self) -> Option<Shared<PendingWorkload>> {
        self.in_flight = self.take(self.head()?.key());
        self.in_flight.clone()
    }

    pub fn push_or_update(&mut self, cache: &Cache, queued: Shared<PendingWorkload>) {
        let key = queued.key();
        if self.in_flight.as_ref().is_some_and(|head| head.key() == key) {
            if cache.has(KueueCore::InFlightHeadKeptOut) {
                return;
            }
            self.in_flight = None;
        }
        let was_in_heap = self.entries.get(&key).is_some_and(|old| self.is_in_heap(old));
        let stays_parked = self.take(key).is_some_and(|old| {
            !deserves_retry(&old, &queued)
                && old.workload().has_closed_preemption_gate() == queued.workload().has_closed_preemption_gate()
        });
        let is_doomed = !self.is_strict() && self.parked_shapes.contains_key(&queued.shape);
        if !was_in_heap && (stays_parked || is_doomed || is_backing_off(queued.workload(), cache.now())) {
            self.insert_inadmissible(queued, cache.now());
        } else {
            self.push_to_heap(queued);
        }
    }

    /// `AddFromLocalQueue`, for one Workload. It takes no notice of backoff.
    pub fn add_from_local_queue(&mut self, queued: Shared<PendingWorkload>) {
        if self.tracked_info(queued.key()).is_none() {
            self.push_to_heap(queued);
        }
    }

    /// Returns whether the Workload is in the heap afterwards.
    pub fn requeue_if_not_present(
        &mut self,
        cache: &Cache,
        queued: Shared<PendingWorkload>,
        reason: RequeueReason,
    ) -> bool {
        let (key, shape) = (queued.key(), queued.shape);
        if reason == RequeueReason::PendingPreemption && cache.has(KueueCore::StickyPreemptor) {
            self.preemptor = Some((key, queued.evaluated_generation.unwrap_or(queued.workload().meta.generation)));
        } else if reason == RequeueReason::PreemptionFailed && cache.has(KueueCore::FailedPreemptorLosesPlace) {
            self.preemptor.take_if(|(preemptor, _)| *preemptor == key);
        }
        self.forget_inflight(key);
        let is_immediate = match reason {
            RequeueReason::NamespaceMismatch => false,
            RequeueReason::Invalid | RequeueReason::NoQuota(_) | RequeueReason::PreemptionGated => self.is_strict(),
            RequeueReason::Retry | RequeueReason::PendingPreemption | RequeueReason::PreemptionFailed => true,
        };
        let has_news = self.is_woken_since_pop && cache.has(KueueCore::RequeueNoticedWhileInFlight);
        if (is_immediate || has_news || queued.progress.is_some()) && !is_backing_off(queued.workload(), cache.now()) {
            let newest = self.take(key).unwrap_or(queued);
            self.push_to_heap(newest);
            return true;
        }
        if let Some(present) = self.entries.get(&key) {
            return self.is_in_heap(present);
        }
        self.insert_inadmissible(queued, cache.now());
        let shared_reason = match reason {
            RequeueReason::NoQuota(why) => Some(why),
            _ => (!is_immediate && !cache.has(KueueCore::ShapeParkedOnlyForQuota))
                .then_some(UnadmittedReason::PendingEvaluation),
        };
        if let Some(why) =
            shared_reason.filter(|_| cache.has(KueueGate::SchedulingEquivalenceHashing) && !self.is_strict())
        {
            self.handle_inadmissible_hash(shape, why);
        }
        false
    }

    pub fn delete(&mut self, key: Key) {
        self.take(key);
        self.forget_inflight(key);
        self.preemptor.take_if(|(preemptor, _)| *preemptor == key);
    }

    /// Returns whether any Workload moved to the heap.
    pub fn queue_inadmissible_workloads(&mut self, cache: &Cache) -> bool {
        self.is_woken_since_pop = true;
        self.parked_shapes.clear();
        while let Some(&(_, rank)) = self.timed.first().filter(|(at, _)| at.time() <= cache.now()) {
            self.timed.pop_first();
            self.take(rank.key()).into_iter().for_each(|queued| self.insert_inadmissible(queued, cache.now()));
        }
        let is_selected = |id: &ClassId| cache.named::<Namespace>(id.1).is_some_and(|it| selects(&self.spec, it));
        let woken = Vec::from_iter(self.parked_groups.iter().copied().filter(is_selected));
        for &id in &woken {
            self.regroup(id, |group| pour(&mut group.parked, &mut group.heap));
        }
        !woken.is_empty()
    }

    fn handle_inadmissible_hash(&mut self, shape: u64, reason: UnadmittedReason) {
        self.parked_shapes.insert(shape, reason);
        let alike = self.groups.range((shape, Str::EMPTY, Str::EMPTY)..).take_while(|(id, _)| id.0 == shape);
        for id in Vec::from_iter(alike.filter(|(_, group)| !group.heap.is_empty()).map(|(id, _)| *id)) {
            self.regroup(id, |group| pour(&mut group.heap, &mut group.parked));
        }
    }

    fn is_strict(&self) -> bool {
        self.spec.queueing_strategy == "StrictFIFO"
    }

    fn is_in_heap(&self, queued: &PendingWorkload) -> bool {
        self.groups.get(&self.group_of(queued)).is_some_and(|group| group.heap.contains(&QueuePosition::of(queued)))
    }

    fn push_to_heap(&mut self, queued: Shared<PendingWorkload>) {
        self.regroup(self.group_of(&queued), |group| group.heap.insert(QueuePosition::of(&queued)));
        self.entries.insert(queued.key(), queued);
    }

    fn insert_inadmissible(&mut self, queued: Shared<PendingWorkload>, now: Time) {
        let (workload, rank) = (queued.workload(), QueuePosition::of(&queued));
        if !is_backing_off(workload, now) {
            self.regroup(self.group_of(&queued), |group| group.parked.insert(rank));
        } else if workload.held_back_by().is_none() {
            self.timed.extend(workload.requeue_at().map(|at| (at, rank)));
        }
        self.entries.insert(workload.key(), queued);
    }

    fn take(&mut self, key: Key) -> Option<Shared<PendingWorkload>> {
        let queued = self.entries.remove(&key)?;
        let rank = QueuePosition::of(&queued);
        self.regroup(self.group_of(&queued), |group| group.heap.remove(&rank) || group.parked.remove(&rank));
        if let Some(at) = queued.workload().requeue_at() {
            self.timed.remove(&(at, rank));
        }
        Some(queued)
    }

    /// Changes a group, and keeps the sets that index the groups in step.
    fn regroup<R>(&mut self, id: ClassId, change: impl FnOnce(&mut EquivalenceClass) -> R) {
        let group = self.groups.entry(id).or_default();
        let (old_front, had_parked) = (group.heap.first().copied(), !group.parked.is_empty());
        change(group);
        let (front, has_parked) = (group.heap.first().copied(), !group.parked.is_empty());
        if front != old_front {
            let usage = self.usage_of(id);
            old_front.inspect(|old| _ = self.fronts.remove(&(usage, *old)));
            self.fronts.extend(front.map(|front| (usage, front)));
        }
        if has_parked && !had_parked {
            self.parked_groups.insert(id);
        } else if had_parked && !has_parked {
            self.parked_groups.remove(&id);
        }
        if front.is_none() && !has_parked {
            self.groups.remove(&id);
        }
    }
}

/// Whether a ClusterQueue takes Workloads from a namespace. With no selector it takes none.
pub fn selects(queue: &ClusterQueueSpec, namespace: &Namespace) -> bool {
    queue.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&namespace.meta.labels))
}
