//! The queue manager: which Workloads wait in which LocalQueue and ClusterQueue.

mod line;

use std::collections::BTreeSet;

use self::line::Line;
pub use self::line::selects;
use super::workload::{Info, adjust_resources};
use crate::{
    api::{ClusterQueue, Key, Kind, LocalQueue, Lookup, Shared, Str, Typed, Unhashed, Workload},
    apiserver::{Index, Read},
    releases::{KueueCore, KueueGate},
    runtime::Cache,
};

/// A pending Workload.
#[derive(Clone, Debug, Hash)]
pub struct Queued {
    pub info: Info,
    /// Zero for all where Workloads are not parked by shape.
    shape: u64,
    pub progress: Option<Progress>,
    /// The generation that the scheduler last examined, until the next update.
    evaluated_generation: Option<i64>,
}

/// `AssignmentClusterQueueState`, while it leaves some flavors to try.
#[derive(Clone, Debug, Hash)]
pub struct Progress {
    /// For a pod set and a resource, the position of the first flavor that has not been tried.
    pub next_flavors: Vec<(usize, Str, usize)>,
    pub generation: Unhashed<u64>,
    pub cycle: Unhashed<u64>,
}

/// `RequeueReason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Requeue {
    Invalid,
    NamespaceMismatch,
    /// It does not fit, and there is nothing to preempt.
    NoQuota,
    /// It was nominated, and then skipped or failed.
    Retry,
    PendingPreemption,
}

impl Queued {
    fn new(cache: &Cache, info: Info) -> Self {
        let shape = if cache.has(KueueGate::SchedulingEquivalenceHashing) { info.shape() } else { 0 };
        Self { info, shape, progress: None, evaluated_generation: None }
    }

    pub fn workload(&self) -> &Workload {
        &self.info.workload
    }

    pub fn key(&self) -> Key {
        self.workload().key()
    }

    /// `Info.Update`: the head as the informer now has it.
    fn refreshed(&self, cache: &Cache, stored: &Workload) -> Self {
        let adjusts = cache.has(KueueCore::RequeueAdjustsResources);
        let workload = if adjusts { adjust_resources(cache, stored) } else { stored.clone() };
        let examined = self.workload();
        let is_alike =
            workload.spec == examined.spec && workload.status.reclaimable_pods == examined.status.reclaimable_pods;
        let mut fresh = if is_alike || !cache.has(KueueCore::RequeueRecomputesRequests) {
            let info = Info { queued_at: workload.queued_at(cache), pod_sets: self.info.pod_sets.clone(), workload };
            Self { info, ..self.clone() }
        } else {
            Self::new(cache, Info::new(cache, workload))
        };
        fresh.progress = self.progress.clone().filter(|_| fresh.shape == self.shape);
        fresh.evaluated_generation = cache.has(KueueCore::InFlightHeadKeptOut).then_some(examined.meta.generation);
        fresh
    }
}

#[derive(Clone, Debug, Hash)]
struct Inlet {
    cluster_queue: Str,
    /// Its pending Workloads, but for a head in flight.
    items: Lookup<Key, Shared<Queued>>,
}

/// What became of a head that the scheduler gave back.
pub struct Returned {
    /// The newest copy that the manager has seen.
    pub info: Info,
    /// It is in the heap, just as it was before the cycle.
    pub is_as_before: bool,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Queues {
    lines: Lookup<Str, Shared<Line>>,
    /// The LocalQueues that are not stopped.
    inlets: Lookup<Key, Shared<Inlet>>,
    /// The ClusterQueues with a head, in the heap or in flight.
    live: BTreeSet<Str>,
    /// Upstream would have signalled its condition variable, on which an idle scheduler waits.
    pub is_signalled: bool,
    /// Some ClusterQueue's head has changed.
    pub is_stirred: bool,
}

/// The key of a Workload's LocalQueue.
pub fn local_queue_of(workload: &Workload) -> Key {
    Key { kind: Kind::LocalQueue, namespace: workload.meta.namespace, name: workload.spec.queue_name }
}

impl Queues {
    /// The ClusterQueue that a LocalQueue points to, if the LocalQueue is known and not stopped.
    pub fn target(&self, local_queue: Key) -> Option<Str> {
        self.inlets.get(&local_queue).map(|inlet| inlet.cluster_queue)
    }

    /// `ClusterQueueForWorkload`, when that ClusterQueue is known too.
    pub fn cluster_queue_for(&self, workload: &Workload) -> Option<Str> {
        self.target(local_queue_of(workload)).filter(|name| self.lines.contains(name))
    }

    pub fn pending_in_cluster_queue(&self, name: Str) -> Option<usize> {
        self.lines.get(&name).map(|line| line.pending())
    }

    pub fn pending_in_local_queue(&self, key: Key) -> Option<usize> {
        self.inlets.get(&key).map(|inlet| inlet.items.len())
    }

    /// Every pending Workload with its ClusterQueue, and whether it is inadmissible.
    pub fn census(&self) -> impl Iterator<Item = (Str, Key, bool)> {
        let lines = self.lines.sorted().into_iter();
        lines.flat_map(|(name, line)| line.census().map(|(key, is_parked)| (*name, key, is_parked)))
    }

    pub fn add_cluster_queue(&mut self, cache: &Cache, queue: &ClusterQueue) {
        self.lines.insert(queue.meta.name, Shared::default());
        self.update_cluster_queue(queue);
        for local_queue in cache.select::<LocalQueue>(Index::ClusterQueue(queue.meta.name)) {
            self.adopt_items(local_queue.key());
        }
    }

    pub fn update_cluster_queue(&mut self, queue: &ClusterQueue) {
        self.edit(queue.meta.name, |line| line.spec = queue.spec.clone());
    }

    pub fn delete_cluster_queue(&mut self, name: Str) {
        self.lines.remove(&name);
        self.live.remove(&name);
    }

    /// `AddLocalQueue`, which takes in the pending Workloads that the informer shows.
    pub fn add_local_queue(&mut self, cache: &Cache, queue: &LocalQueue) {
        let mut items = Lookup::default();
        for workload in cache.select::<Workload>(Index::LocalQueue(queue.meta.namespace, queue.meta.name)) {
            if workload.is_admissible(cache.release()) {
                let info = Info::new(cache, adjust_resources(cache, workload));
                items.insert(workload.key(), Queued::new(cache, info).into());
            }
        }
        self.inlets.insert(queue.key(), Inlet { cluster_queue: queue.spec.cluster_queue, items }.into());
        self.adopt_items(queue.key());
    }

    pub fn delete_local_queue(&mut self, key: Key) {
        if let Some(inlet) = self.inlets.remove(&key) {
            self.edit(inlet.cluster_queue, |line| inlet.items.sorted().into_iter().for_each(|it| line.delete(*it.0)));
        }
    }

    fn adopt_items(&mut self, local_queue: Key) {
        let Some(inlet) = self.inlets.get(&local_queue).filter(|inlet| !inlet.items.is_empty()).cloned() else {
            return;
        };
        self.edit(inlet.cluster_queue, |line| inlet.items.sorted().into_iter().for_each(|it| line.adopt(it.1.clone())));
        self.is_signalled = true;
    }

    /// `AddOrUpdateWorkload`. Returns whether the Workload reached a ClusterQueue.
    pub fn put_workload(&mut self, cache: &Cache, workload: Workload) -> bool {
        let inlet = self.inlets.get_mut(&local_queue_of(&workload));
        let Some(inlet) = inlet.filter(|_| workload.is_admissible(cache.release())) else { return false };
        let (key, name) = (workload.key(), inlet.cluster_queue);
        let mut queued = Queued::new(cache, Info::new(cache, workload));
        if cache.has(KueueGate::FlavorFungibilityPreserveScanProgress) {
            let tracked = self.lines.get(&name).and_then(|line| line.tracked(key));
            queued.progress = tracked.filter(|old| old.shape == queued.shape).and_then(|old| old.progress.clone());
        }
        let queued = Shared::new(queued);
        inlet.items.insert(key, queued.clone());
        let is_queued = self.edit(name, |line| line.push(cache, queued)).is_some();
        self.is_signalled |= is_queued;
        is_queued
    }

    pub fn delete_workload(&mut self, workload: &Workload) {
        let Some(inlet) = self.inlets.get_mut(&local_queue_of(workload)) else { return };
        let (key, name) = (workload.key(), inlet.cluster_queue);
        inlet.items.remove(&key);
        self.edit(name, |line| line.delete(key));
    }

    /// Moves a ClusterQueue's inadmissible Workloads back to its heap.
    pub fn wake(&mut self, cache: &Cache, name: Str) {
        self.is_signalled |= self.edit(name, |line| line.wake(cache)) == Some(true);
    }

    pub fn has_heads(&self, is_active: impl Fn(Str) -> bool) -> bool {
        self.live.iter().any(|name| is_active(*name) && self.lines.get(name).is_some_and(|line| line.has_head()))
    }

    /// `heads`: pops one Workload from each active ClusterQueue that has any.
    pub fn pop_heads(&mut self, is_active: impl Fn(Str) -> bool) -> Vec<(Str, Shared<Queued>)> {
        let mut heads = Vec::new();
        self.live.retain(|&name| {
            let Some(line) = self.lines.get_mut(&name).filter(|_| is_active(name)) else { return true };
            let Some(head) = line.pop() else { return false };
            self.inlets.get_mut(&local_queue_of(head.workload())).and_then(|inlet| inlet.items.remove(&head.key()));
            heads.push((name, head));
            true
        });
        heads
    }

    /// `RequeueWorkload`.
    pub fn requeue(&mut self, cache: &Cache, head: &Queued, reason: Requeue) -> Returned {
        let is_wanted = |stored: &&Workload| {
            !stored.is_reserved()
                && (stored.is_admissible(cache.release()) || !cache.has(KueueCore::RequeueChecksAdmissible))
        };
        let stored = cache.find(head.key()).and_then(Workload::cast).filter(is_wanted);
        let Some((stored, inlet)) = stored.and_then(|it| Some((it, self.inlets.get_mut(&local_queue_of(it))?))) else {
            return Returned { info: head.info.clone(), is_as_before: false };
        };
        let (fresh, name) = (Shared::new(head.refreshed(cache, stored)), inlet.cluster_queue);
        let is_unchanged = stored.meta.resource_version == head.workload().meta.resource_version;
        inlet.items.insert(head.key(), fresh.clone());
        // A head that only returns to its place is no news to the scheduler, unless it returns because of a wake-up:
        // the next cycle may park it, and go on to what is behind it.
        let was_stirred = self.is_stirred || self.lines.get(&name).is_some_and(|line| line.is_woken_since_pop);
        let is_head = |line: &mut Line| {
            line.requeue(cache, fresh.clone(), reason) && line.head().is_some_and(|head| head.same(&fresh))
        };
        let is_as_before = self.edit(name, is_head) == Some(true) && is_unchanged;
        (self.is_stirred, self.is_signalled) = (was_stirred || !is_as_before, true);
        Returned { info: fresh.info.clone(), is_as_before }
    }

    /// Changes a ClusterQueue's line, and notices if that gives it another head.
    fn edit<R>(&mut self, name: Str, change: impl FnOnce(&mut Line) -> R) -> Option<R> {
        let line = &mut **self.lines.get_mut(&name)?;
        let (old_head, was_live) = (line.head().cloned(), line.is_live());
        let result = change(line);
        self.is_stirred |= match (old_head, line.head()) {
            (Some(old), Some(new)) => !old.same(new),
            (old, new) => old.is_some() || new.is_some(),
        };
        if line.is_live() && !was_live {
            self.live.insert(name);
        } else if was_live && !line.is_live() {
            self.live.remove(&name);
        }
        Some(result)
    }
}
