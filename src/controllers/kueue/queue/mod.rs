//! The queue manager: which Workloads wait in which LocalQueue and ClusterQueue.

mod cluster_queue;
mod second_pass;

use std::collections::BTreeSet;

use self::{cluster_queue::ClusterQueue, second_pass::SecondPassQueue};
pub use self::{cluster_queue::selects, second_pass::SECOND_PASS_TIMERS};
use super::{
    fair_admission::{self, UsageRank},
    workload::{Info, UnadmittedReason, adjust_resources, validate_resources},
};
use crate::{
    api::{self, ClusterQueueSpec, Key, Kind, Lookup, Namespace, Shared, Str, Typed, Unhashed, Workload, text},
    apiserver::{Index, Read},
    releases::{KueueCore, KueueGate},
    runtime::Cache,
};

/// A pending Workload.
#[derive(Clone, Debug, Hash)]
pub struct PendingWorkload {
    pub info: Info,
    /// Zero for all where Workloads are not parked by shape.
    shape: u64,
    pub progress: Option<AssignmentClusterQueueState>,
    /// The generation that the scheduler last examined, until the next update.
    evaluated_generation: Option<i64>,
}

/// `AssignmentClusterQueueState`, while it leaves some flavors to try.
#[derive(Clone, Debug, Hash)]
pub struct AssignmentClusterQueueState {
    /// For a pod set and a resource, the position of the first flavor that has not been tried.
    pub next_flavors: Vec<(usize, Str, usize)>,
    pub generation: Unhashed<u64>,
    pub cycle: Unhashed<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RequeueReason {
    Invalid,
    NamespaceMismatch,
    /// It does not fit, and there is nothing to preempt.
    NoQuota(UnadmittedReason),
    /// It was nominated, and then skipped or failed.
    Retry,
    PendingPreemption,
    PreemptionFailed,
    PreemptionGated,
}

impl PendingWorkload {
    fn new(cache: &Cache, info: Info) -> Self {
        let shape = if cache.has(KueueGate::SchedulingEquivalenceHashing) {
            info.compute_scheduling_hash(cache.release())
        } else {
            0
        };
        Self { info, shape, progress: None, evaluated_generation: None }
    }

    pub fn workload(&self) -> &Workload {
        &self.info.workload
    }

    pub fn key(&self) -> Key {
        self.workload().key()
    }

    /// `Info.Update`: the head as the informer now has it.
    fn updated(&self, cache: &Cache, stored: &Workload) -> Self {
        let adjusts = cache.has(KueueCore::RequeueAdjustsResources);
        let workload = if adjusts { adjust_resources(cache, stored) } else { stored.clone() };
        let examined = self.workload();
        let is_alike =
            workload.spec == examined.spec && workload.status.reclaimable_pods == examined.status.reclaimable_pods;
        let info = if is_alike || !cache.has(KueueCore::RequeueRecomputesRequests) {
            Info::with_requests(cache, workload, self.info.pod_sets.clone())
        } else {
            Info::new(cache, workload)
        };
        // Where the stored copy is not adjusted, the new shape lacks the requests that defaults gave the old one.
        let keeps_shape = is_alike && info.priority == self.info.priority;
        let mut fresh = if keeps_shape { Self { info, ..self.clone() } } else { Self::new(cache, info) };
        fresh.progress = self.progress.clone().filter(|_| fresh.shape == self.shape);
        fresh.evaluated_generation = cache.has(KueueCore::InFlightHeadKeptOut).then_some(examined.meta.generation);
        fresh
    }
}

#[derive(Clone, Debug, Hash)]
struct LocalQueue {
    cluster_queue: Str,
    /// Its pending Workloads, but for a head in flight.
    items: Lookup<Key, Shared<PendingWorkload>>,
    usage: UsageRank,
}

/// A Workload that has been popped for a scheduling cycle.
#[derive(Clone, Debug, Hash)]
pub struct Head {
    pub queue: Str,
    pub pending: Shared<PendingWorkload>,
    /// It has had victims evicted, and waits for their quota.
    pub is_preemptor: bool,
    /// `SecondPassIteration`. Zero for a Workload that holds no quota.
    pub second_pass: u32,
}

/// What keeps a Workload out of a ClusterQueue whatever its quota: how it is requeued, and the message.
pub fn validate_admissibility(
    cache: &Cache,
    queue: &ClusterQueueSpec,
    workload: &Workload,
) -> Result<(), (RequeueReason, Str)> {
    let name = workload.meta.namespace;
    let Some(namespace) = cache.named::<Namespace>(name) else {
        return Err((RequeueReason::Invalid, text!("workload namespace {name:?} does not exist")));
    };
    if !selects(queue, namespace) {
        let initial = if cache.has(KueueCore::NamespaceMessageLowerCase) { 'w' } else { 'W' };
        return Err((
            RequeueReason::NamespaceMismatch,
            text!("{initial}orkload namespace doesn't match ClusterQueue selector"),
        ));
    }
    validate_resources(cache, workload).map_err(|message| (RequeueReason::Invalid, message.into()))
}

/// What became of a head that the scheduler gave back.
pub struct RequeueResult {
    /// The newest copy that the manager has seen.
    pub info: Info,
    /// It is in the heap, just as it was before the cycle.
    pub is_as_before: bool,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct QueueManager {
    cluster_queues: Lookup<Str, Shared<ClusterQueue>>,
    /// The LocalQueues that are not stopped.
    local_queues: Lookup<Key, Shared<LocalQueue>>,
    /// The ClusterQueues with a head, in the heap or in flight.
    live: BTreeSet<Str>,
    pub second_pass: SecondPassQueue,
    /// Upstream would have signalled its condition variable, on which an idle scheduler waits.
    pub is_signalled: bool,
    /// Some ClusterQueue's head has changed.
    pub is_stirred: bool,
}

/// The key of a Workload's LocalQueue.
pub fn local_queue_of(workload: &Workload) -> Key {
    Key { kind: Kind::LocalQueue, namespace: workload.meta.namespace, name: workload.spec.queue_name }
}

impl QueueManager {
    /// The ClusterQueue that a LocalQueue points to, if the LocalQueue is known and not stopped.
    pub fn cluster_queue_from_local_queue(&self, local_queue: Key) -> Option<Str> {
        self.local_queues.get(&local_queue).map(|local| local.cluster_queue)
    }

    /// `ClusterQueueForWorkload`, when that ClusterQueue is known too.
    pub fn cluster_queue_for_workload(&self, workload: &Workload) -> Option<Str> {
        self.cluster_queue_from_local_queue(local_queue_of(workload)).filter(|name| self.cluster_queues.contains(name))
    }

    pub fn get_no_fit_reason(&self, workload: &Workload) -> Option<UnadmittedReason> {
        self.cluster_queues.get(&self.cluster_queue_for_workload(workload)?)?.get_no_fit_reason(workload.key())
    }

    pub fn pending_in_cluster_queue(&self, name: Str) -> Option<usize> {
        self.cluster_queues.get(&name).map(|queue| queue.pending_total())
    }

    pub fn pending_in_local_queue(&self, key: Key) -> Option<usize> {
        self.local_queues.get(&key).map(|local| local.items.len())
    }

    /// Every pending Workload with its ClusterQueue, and whether it is inadmissible.
    pub fn census(&self) -> impl Iterator<Item = (Str, Key, bool)> {
        let cluster_queues = self.cluster_queues.sorted().into_iter();
        cluster_queues.flat_map(|(name, queue)| queue.census().map(|(key, is_parked)| (*name, key, is_parked)))
    }

    /// Whether a Workload is inadmissible in this ClusterQueue. `None` if it is not pending there.
    pub fn is_parked(&self, name: Str, workload: Key) -> Option<bool> {
        self.cluster_queues.get(&name)?.is_parked(workload)
    }

    pub fn add_cluster_queue(&mut self, cache: &Cache, queue: &api::ClusterQueue) {
        self.cluster_queues
            .insert(queue.meta.name, ClusterQueue::new(fair_admission::admits_by_usage(cache, &queue.spec)).into());
        self.update_cluster_queue(queue);
        for local_queue in cache.select::<api::LocalQueue>(Index::ClusterQueue(queue.meta.name)) {
            if let Some(usage) = self.local_queues.get(&local_queue.key()).map(|local| local.usage) {
                self.set_usage(local_queue.key(), usage);
            }
            self.adopt_items(local_queue.key());
        }
    }

    pub fn set_usage(&mut self, local_queue: Key, usage: UsageRank) {
        let Some(local) = self.local_queues.get_mut(&local_queue) else { return };
        if local.usage != usage {
            local.usage = usage;
        }
        let name = local.cluster_queue;
        self.edit(name, |queue| queue.set_usage(local_queue, usage));
    }

    pub fn update_cluster_queue(&mut self, queue: &api::ClusterQueue) {
        self.edit(queue.meta.name, |pending| pending.spec = queue.spec.clone());
    }

    pub fn delete_cluster_queue(&mut self, name: Str) {
        self.cluster_queues.remove(&name);
        self.live.remove(&name);
    }

    /// `AddLocalQueue`, which takes in the pending Workloads that the informer shows.
    pub fn add_local_queue(&mut self, cache: &Cache, queue: &api::LocalQueue) {
        let mut items = Lookup::default();
        for workload in cache.select::<Workload>(Index::LocalQueue(queue.meta.namespace, queue.meta.name)) {
            if workload.is_admissible(cache.release()) {
                let info = Info::new(cache, adjust_resources(cache, workload));
                items.insert(workload.key(), PendingWorkload::new(cache, info).into());
            }
        }
        self.local_queues.insert(
            queue.key(),
            LocalQueue { cluster_queue: queue.spec.cluster_queue, items, usage: UsageRank::default() }.into(),
        );
        self.adopt_items(queue.key());
    }

    pub fn delete_local_queue(&mut self, key: Key) {
        if let Some(local) = self.local_queues.remove(&key) {
            self.edit(local.cluster_queue, |queue| local.items.sorted().into_iter().for_each(|it| queue.delete(*it.0)));
        }
    }

    fn adopt_items(&mut self, local_queue: Key) {
        let Some(local) = self.local_queues.get(&local_queue).filter(|local| !local.items.is_empty()).cloned() else {
            return;
        };
        self.edit(local.cluster_queue, |queue| {
            local.items.sorted().into_iter().for_each(|it| queue.add_from_local_queue(it.1.clone()))
        });
        self.is_signalled = true;
    }

    /// Returns whether the Workload reached a ClusterQueue.
    pub fn add_or_update_workload(&mut self, cache: &Cache, workload: Workload) -> bool {
        let local = self.local_queues.get_mut(&local_queue_of(&workload));
        let Some(local) = local.filter(|_| workload.is_admissible(cache.release())) else { return false };
        let (key, name) = (workload.key(), local.cluster_queue);
        let mut queued = PendingWorkload::new(cache, Info::new(cache, workload));
        if cache.has(KueueGate::FlavorFungibilityPreserveScanProgress) {
            let tracked = self.cluster_queues.get(&name).and_then(|queue| queue.tracked_info(key));
            queued.progress = tracked.filter(|old| old.shape == queued.shape).and_then(|old| old.progress.clone());
        }
        let queued = Shared::new(queued);
        local.items.insert(key, queued.clone());
        let is_queued = self.edit(name, |queue| queue.push_or_update(cache, queued)).is_some();
        self.is_signalled |= is_queued;
        is_queued
    }

    pub fn delete_workload(&mut self, workload: &Workload) {
        self.second_pass.delete(workload.key());
        let Some(local) = self.local_queues.get_mut(&local_queue_of(workload)) else { return };
        let (key, name) = (workload.key(), local.cluster_queue);
        local.items.remove(&key);
        self.edit(name, |queue| queue.delete(key));
    }

    /// Moves a ClusterQueue's inadmissible Workloads back to its heap.
    pub fn queue_inadmissible_workloads(&mut self, cache: &Cache, name: Str) {
        self.is_signalled |= self.edit(name, |queue| queue.queue_inadmissible_workloads(cache)) == Some(true);
    }

    pub fn has_heads(&self, is_active: impl Fn(Str) -> bool) -> bool {
        self.second_pass.has_heads()
            || self
                .live
                .iter()
                .any(|name| is_active(*name) && self.cluster_queues.get(name).is_some_and(|queue| queue.has_head()))
    }

    /// Pops one Workload from each active ClusterQueue that has any.
    pub fn heads(&mut self, is_active: impl Fn(Str) -> bool) -> Vec<Head> {
        let mut heads = self.second_pass.take_all_ready();
        self.live.retain(|&name| {
            let Some(queue) = self.cluster_queues.get_mut(&name).filter(|_| is_active(name)) else { return true };
            let Some(head) = queue.pop() else { return false };
            self.local_queues
                .get_mut(&local_queue_of(head.workload()))
                .and_then(|local| local.items.remove(&head.key()));
            heads.push(Head { queue: name, is_preemptor: queue.is_preemptor(&head), pending: head, second_pass: 0 });
            true
        });
        heads
    }

    /// Pops another Workload from a ClusterQueue whose head the running cycle admits.
    pub fn pop_from(&mut self, name: Str) -> Option<Head> {
        let pending = self.edit(name, ClusterQueue::pop_mid_cycle)??;
        if let Some(local) = self.local_queues.get_mut(&local_queue_of(pending.workload())) {
            local.items.remove(&pending.key());
        }
        Some(Head {
            queue: name,
            is_preemptor: self.cluster_queues.get(&name)?.is_preemptor(&pending),
            pending,
            second_pass: 0,
        })
    }

    pub fn requeue_workload(&mut self, cache: &Cache, head: &Head, reason: RequeueReason) -> RequeueResult {
        let (origin, head) = (head.queue, &head.pending);
        let is_wanted = |stored: &&Workload| {
            !stored.is_reserved()
                && (stored.is_admissible(cache.release()) || !cache.has(KueueCore::RequeueChecksAdmissible))
        };
        let stored = cache.find(head.key()).and_then(Workload::cast).filter(is_wanted);
        let stays = stored.is_some_and(|stored| self.cluster_queue_for_workload(stored) == Some(origin));
        if !stays && cache.has(KueueCore::DroppedHeadForgotten) {
            self.edit(origin, |queue| queue.forget_inflight(head.key()));
        }
        let Some((stored, local)) = stored.and_then(|it| Some((it, self.local_queues.get_mut(&local_queue_of(it))?)))
        else {
            return RequeueResult { info: head.info.clone(), is_as_before: false };
        };
        let (fresh, name) = (Shared::new(head.updated(cache, stored)), local.cluster_queue);
        let is_unchanged = stored.meta.resource_version == head.workload().meta.resource_version;
        local.items.insert(head.key(), fresh.clone());
        // A head that only returns to its place is no news to the scheduler, unless it returns because of a wake-up:
        // the next cycle may park it, and go on to what is behind it.
        let was_stirred =
            self.is_stirred || self.cluster_queues.get(&name).is_some_and(|queue| queue.is_woken_since_pop);
        let is_head = |queue: &mut ClusterQueue| {
            queue.requeue_if_not_present(cache, fresh.clone(), reason)
                && queue.head().is_some_and(|head| head.same(&fresh))
        };
        let is_as_before = self.edit(name, is_head) == Some(true) && is_unchanged;
        (self.is_stirred, self.is_signalled) = (was_stirred || !is_as_before, true);
        RequeueResult { info: fresh.info.clone(), is_as_before }
    }

    /// Changes a ClusterQueue's queue, and notices if that gives it another head.
    fn edit<R>(&mut self, name: Str, change: impl FnOnce(&mut ClusterQueue) -> R) -> Option<R> {
        let queue = &mut **self.cluster_queues.get_mut(&name)?;
        let (old_head, was_live) = (queue.head().cloned(), queue.is_live());
        let result = change(queue);
        self.is_stirred |= match (old_head, queue.head()) {
            (Some(old), Some(new)) => !old.same(new),
            (old, new) => old.is_some() || new.is_some(),
        };
        if queue.is_live() && !was_live {
            self.live.insert(name);
        } else if was_live && !queue.is_live() {
            self.live.remove(&name);
        }
        Some(result)
    }
}
