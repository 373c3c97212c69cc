//! What one cycle decides on: the cache as it stands, with a private copy of usage.

use std::cell::Cell;

use crate::{
    api::{ClusterQueueSpec, Key, KueueConfig, Str},
    apiserver::Read,
    controllers::kueue::{
        cache::{CachedQueue, NodeId, QuotaCache, QuotaLedger, ReservingWorkload},
        tas::TasSnapshot,
        workload::{Amount, Info, Usage},
    },
    controllers::kueue::{
        fair_admission::{self, AfsUsageLedger},
        queue::local_queue_of,
    },
    releases::{KueueCore, Release, Switch},
    runtime::Cache,
};

pub struct CacheSnapshot<'a> {
    pub quota: &'a QuotaCache,
    pub ledger: QuotaLedger,
    pub tas: TasSnapshot,
    pub release: &'a Release,
    pub config: &'a KueueConfig,
    pub usages: &'a AfsUsageLedger,
    /// The informers, from which the weights of LocalQueues are read.
    pub cache: Cache<'a>,
    /// The UIDs of the Workloads that [`CacheSnapshot::simulate_workload_removal`] has taken out.
    pub removed: Vec<Str>,
    /// The victims that the attempt under way has found for single resources, which often are all that it needs.
    pub simulated: Vec<(Usage, Vec<PreemptionTarget<'a>>)>,
    /// The head for which upstream's search for victims has panicked, and the function in which it did.
    pub panic: &'a Cell<Option<(Key, &'static str)>>,
}

/// A head, in the ClusterQueue that it waits in.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub info: &'a Info,
    pub node: NodeId,
    pub spec: &'a ClusterQueueSpec,
    /// Each flavor of the queue has a Topology, so a pod set needs a place whether or not it asks for one.
    pub is_tas_only: bool,
}

/// A Workload whose quota a head would take.
#[derive(Clone, Copy)]
pub struct PreemptionTarget<'a> {
    pub reserving: &'a ReservingWorkload,
    /// Its usage, so that a pass over thousands of victims need not reach into each.
    pub usage: &'a Usage,
    pub node: NodeId,
    /// The reason of its condition `Preempted`. Empty for a slice that the head replaces.
    pub reason: &'static str,
}

impl<'a> PreemptionTarget<'a> {
    pub fn new(reserving: &'a ReservingWorkload, node: NodeId, reason: &'static str) -> Self {
        Self { reserving, usage: &reserving.usage, node, reason }
    }
}

impl<'a> CacheSnapshot<'a> {
    pub fn has(&self, switch: impl Switch) -> bool {
        self.release.has(switch)
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.ledger.tree.nodes[node].parent
    }

    pub fn name(&self, node: NodeId) -> Str {
        self.ledger.tree.nodes[node].name
    }

    pub fn queue(&self, node: NodeId) -> Option<&'a CachedQueue> {
        self.quota.queue(self.name(node))
    }

    pub fn build_cq_path(&self, node: NodeId) -> String {
        self.ledger
            .tree
            .path_self_to_root(node)
            .fold(String::new(), |below, node| format!("/{}{below}", self.name(node)))
    }

    /// Answers a question as if these Workloads had neither usage nor a place among the candidates.
    pub fn simulate_workload_removal<R>(
        &mut self,
        targets: &[PreemptionTarget],
        ask: impl FnOnce(&mut Self) -> R,
    ) -> R {
        targets.iter().for_each(|target| self.ledger.remove_usage(target.node, &target.reserving.usage));
        self.removed.extend(targets.iter().map(|target| target.reserving.rank.uid));
        let answer = self.simulate_room_of(targets, ask);
        self.removed.clear();
        targets.iter().for_each(|target| self.ledger.add_usage(target.node, &target.reserving.usage));
        answer
    }

    /// Answers a question as if these Workloads had left their Nodes.
    pub fn simulate_room_of<R>(&mut self, targets: &[PreemptionTarget], ask: impl FnOnce(&mut Self) -> R) -> R {
        targets.iter().for_each(|target| self.tas.add_usage(&target.reserving.room, -1, self.release));
        let answer = ask(self);
        targets.iter().for_each(|target| self.tas.add_usage(&target.reserving.room, 1, self.release));
        answer
    }

    /// Answers a question of a preemptor's queue as if its targets were gone.
    pub fn simulate_workload_usage_removal<R>(
        &mut self,
        queue: NodeId,
        targets: &[PreemptionTarget],
        ask: impl FnOnce(&QuotaLedger) -> R,
    ) -> R {
        let is_misplaced = !self.has(KueueCore::VictimsRemovedWhereTheyRun);
        let usages =
            Vec::from_iter(usage_by_queue(targets).map(|(own, it)| (if is_misplaced { queue } else { own }, it)));
        usages.iter().for_each(|(node, usage)| self.ledger.remove_usage(*node, usage));
        let answer = ask(&self.ledger);
        usages.iter().for_each(|(node, usage)| self.ledger.add_usage(*node, usage));
        answer
    }
}

/// Whether an older release fails to take the snapshot, for want of a LocalQueue's weight. The heads are then lost.
pub fn misses_local_queue(quota: &QuotaCache, cache: &Cache) -> bool {
    if cache.has(KueueCore::MissingLocalQueueWeighsOne) || fair_admission::config(cache).is_none() {
        return false;
    }
    let by_usage = quota.queues().filter(|(_, queue)| queue.is_active && queue.spec.admits_by_usage());
    let mut holders = by_usage.flat_map(|(_, queue)| queue.reserving_workloads.iter());
    holders.any(|holder| cache.find(local_queue_of(holder.workload())).is_none())
}

/// The usage of each run of targets that are in one ClusterQueue.
pub fn usage_by_queue(targets: &[PreemptionTarget]) -> impl Iterator<Item = (NodeId, Usage)> {
    targets.chunk_by(|a, b| a.node == b.node).map(|run| {
        let mut total = Usage::default();
        let alike = run.chunk_by(|a, b| is_same_usage(a.usage, b.usage));
        alike.for_each(|alike| total.add_all(alike[0].usage, alike.len() as Amount));
        (run[0].node, total)
    })
}

/// Alike Workloads mostly share one value.
pub fn is_same_usage(a: &Usage, b: &Usage) -> bool {
    std::ptr::eq(a, b) || a == b
}
