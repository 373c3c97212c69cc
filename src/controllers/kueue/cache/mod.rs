//! The scheduler's cache: the quota objects, and the Workloads that hold quota.

mod departed;
mod ledger;
#[cfg(test)]
mod properties;
mod readiness;
mod reserving_workloads;
mod tree;

use std::collections::BTreeMap;

use self::{
    departed::DepartedNode,
    tree::{NodeSpec, QuotaTree},
};
pub use self::{
    ledger::{DominantResourceShare, QuotaLedger},
    reserving_workloads::{ReservingWorkload, ReservingWorkloads, UsageTotals, VictimRank},
    tree::{NodeId, quotas},
};
use super::{
    tas::{TasCache, TasSnapshot, TopologyUsage},
    workload::{CheckRules, Info, Usage},
};
use crate::{
    api::{
        ClusterQueue, ClusterQueueSpec, CohortSpec, Key, Kind, List, Lookup, Node, ResourceFlavorSpec, Shared, Str,
        Typed, Unhashed, Workload,
    },
    apiserver::{Index, Read},
    releases::{KueueCore, KueueGate, Release},
    runtime::Cache,
};

#[derive(Clone, Debug, Default, Hash)]
pub struct CachedQueue {
    pub spec: Shared<ClusterQueueSpec>,
    pub reserving_workloads: ReservingWorkloads,
    pub is_active: bool,
    pub is_terminating: bool,
    /// Its ancestors form a cycle, in a release to which that makes it inactive.
    is_below_cycle: bool,
    /// A cycle cut `updateClusterQueue` short before it had ever set the namespace selector.
    pub lacks_selector: bool,
    /// How often a reserving Workload has left or changed.
    releases: Unhashed<u64>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct CachedCheck {
    pub is_active: bool,
    /// It is left empty in a release whose rules for MultiKueue's checks are not modelled.
    pub controller: Str,
}

fn has_same_quota(old: &ClusterQueueSpec, new: &ClusterQueueSpec) -> bool {
    old.cohort_name == new.cohort_name && old.resource_groups == new.resource_groups
}

#[derive(Clone, Debug, Default, Hash)]
pub struct QuotaCache {
    queues: Lookup<Str, Shared<CachedQueue>>,
    cohorts: BTreeMap<Str, Shared<CohortSpec>>,
    /// The top of each of those cohorts' trees, or `None` under a cycle.
    roots: Unhashed<Shared<Lookup<Str, Option<Str>>>>,
    departed: Vec<DepartedNode>,
    flavors: Lookup<Str, Shared<ResourceFlavorSpec>>,
    tas: Shared<TasCache>,
    checks: Lookup<Str, CachedCheck>,
    reserving_workloads: Unhashed<Lookup<Key, Shared<ReservingWorkload>>>,
    /// How many reserving Workloads lack `PodsReady=True`.
    unready: usize,
    /// Built when it is next needed after a change of quota.
    ledger: Unhashed<Option<QuotaLedger>>,
    /// How often quota has changed.
    epoch: Unhashed<u64>,
    /// Something changed that could change the outcome of a scheduling cycle.
    pub is_stirred: bool,
}

impl QuotaCache {
    pub fn queue(&self, name: Str) -> Option<&CachedQueue> {
        self.queues.get(&name).map(|queue| &**queue)
    }

    /// Every ClusterQueue, by name. This sorts, so it is for events of quota objects only.
    pub fn queues(&self) -> impl Iterator<Item = (Str, &CachedQueue)> {
        self.queues.sorted().into_iter().map(|(name, queue)| (*name, &**queue))
    }

    pub fn cluster_queue_active(&self, name: Str) -> bool {
        self.queue(name).is_some_and(|queue| queue.is_active)
    }

    pub fn flavor(&self, name: Str) -> Option<&ResourceFlavorSpec> {
        self.flavors.get(&name).map(|flavor| &**flavor)
    }

    pub fn tas(&self) -> &TasCache {
        &self.tas
    }

    pub fn change_tas<R>(&mut self, change: impl FnOnce(&mut TasCache) -> R) -> R {
        self.is_stirred = true;
        change(&mut self.tas)
    }

    pub fn tas_snapshot(&mut self, release: &Release) -> TasSnapshot {
        TasCache::snapshot(&mut self.tas, release)
    }

    pub fn sync_node(&mut self, name: Str, node: Option<&Node>) {
        self.is_stirred |= self.tas.sync_node(name, node);
    }

    /// Returns the flavors that name it.
    pub fn set_topology(&mut self, name: Str, levels: Option<List<Str>>) -> Vec<Str> {
        self.change_tas(|tas| tas.set_topology(name, levels));
        let flavors = self.tas.flavors_of_topology(name);
        flavors.iter().for_each(|flavor| _ = self.refresh_users(Key::cluster(Kind::ResourceFlavor, *flavor)));
        flavors
    }

    pub fn reserving_workload(&self, key: Key) -> Option<&Shared<ReservingWorkload>> {
        self.reserving_workloads.0.get(&key)
    }

    pub fn pods_ready_for_all_admitted_workloads(&self) -> bool {
        self.unready == 0
    }

    /// `AllocatableResourceGeneration`, which rises whenever a queue may have gained room.
    pub fn allocatable_resource_generation(&self, queue: &CachedQueue) -> u64 {
        self.epoch.0 + queue.releases.0
    }

    /// `ClusterQueuesUsingFlavor` or `ClusterQueuesUsingAdmissionCheck`.
    pub fn cluster_queues_using(&self, used: Key) -> Vec<Str> {
        self.queues().filter(|(_, queue)| dependencies(&queue.spec).any(|it| it == used)).map(|it| it.0).collect()
    }

    /// A cohort and its ancestors, nearest first. `None` if they form a cycle.
    pub fn lineage(&self, cohort: Str) -> Option<Vec<Str>> {
        self.root(cohort).map(|_| self.ancestry(cohort).collect())
    }

    /// The top of a cohort's tree. `None` if its ancestors form a cycle.
    pub fn root(&self, cohort: Str) -> Option<Str> {
        self.roots.0.get(&cohort).copied().unwrap_or(Some(cohort))
    }

    /// This has no end under a cycle.
    fn ancestry(&self, cohort: Str) -> impl Iterator<Item = Str> {
        let parent = |name: &Str| self.cohorts.get(name).map(|cohort| cohort.parent_name);
        std::iter::successors(Some(cohort), parent).take_while(|name| !name.is_empty())
    }

    fn find_roots(&self) -> Lookup<Str, Option<Str>> {
        let mut roots = Lookup::default();
        for cohort in self.cohorts.keys() {
            let (mut path, mut root) = (Vec::new(), None);
            for name in self.ancestry(*cohort) {
                root = roots.get(&name).copied().unwrap_or(Some(name));
                if roots.contains(&name) {
                    break;
                }
                // To meet it again on this way up is to have gone round a cycle.
                roots.insert(name, None);
                path.push(name);
            }
            path.into_iter().for_each(|name| _ = roots.insert(name, root));
        }
        roots
    }

    /// The nominal quota of each cohort together with everything under it.
    pub fn capacities(&self) -> BTreeMap<Str, Usage> {
        let queues = self.queues().map(|(_, queue)| (queue.spec.cohort_name, &queue.spec.resource_groups[..]));
        let cohorts = self.cohorts.iter().map(|(name, cohort)| (*name, &cohort.resource_groups[..]));
        let departed = self.departed.iter().map(|node| (node.parent, &node.groups[..]));
        let mut capacities = BTreeMap::<Str, Usage>::new();
        for (lowest, groups) in queues.chain(cohorts).chain(departed) {
            for cohort in self.lineage(lowest).unwrap_or_default() {
                let capacity = capacities.entry(cohort).or_default();
                quotas(groups)
                    .for_each(|(fr, quota)| capacity.add(fr, quota.nominal_quota.amount(&fr.resource).into()));
            }
        }
        capacities
    }

    pub fn ledger(&mut self, release: &Release) -> &QuotaLedger {
        let ledger = self.ledger.0.take().unwrap_or_else(|| self.build_ledger(release));
        self.ledger.0.insert(ledger)
    }

    fn build_ledger(&self, release: &Release) -> QuotaLedger {
        let queues = self.queues().map(|(name, queue)| NodeSpec {
            name,
            parent: queue.spec.cohort_name,
            groups: &queue.spec.resource_groups,
            sharing: &queue.spec.fair_sharing,
            usage: Some(&queue.reserving_workloads.totals().reserved),
            is_active: queue.is_active,
            contributes: queue.is_active || release.has(KueueCore::InactiveQueueLends),
        });
        let cohorts = self.cohorts.iter().map(|(name, cohort)| NodeSpec {
            name: *name,
            parent: cohort.parent_name,
            groups: &cohort.resource_groups,
            sharing: &cohort.fair_sharing,
            usage: None,
            is_active: true,
            contributes: true,
        });
        let departed = self.departed.iter().map(|node| NodeSpec {
            name: node.name,
            parent: node.parent,
            groups: &node.groups,
            sharing: &None,
            usage: Some(&node.usage),
            is_active: false,
            contributes: true,
        });
        let sources = Vec::from_iter(queues.chain(cohorts).chain(departed));
        let mut ledger = QuotaLedger::new(QuotaTree::new(&sources, release.has(KueueGate::LendingLimit)));
        for (node, usage) in sources.iter().enumerate().filter_map(|(node, source)| Some((node, source.usage?))) {
            ledger.add_usage(node, usage);
        }
        ledger
    }

    fn quota_changed(&mut self) {
        (self.ledger.0, self.is_stirred) = (None, true);
        self.epoch.0 += 1;
    }

    /// `AddClusterQueue`, which charges it for the reservations that the informer shows.
    pub fn add_cluster_queue(&mut self, cache: &Cache, queue: &ClusterQueue) {
        let lacks_selector = !cache.has(KueueCore::SelectorSetBelowCycle);
        self.queues.insert(queue.meta.name, Shared::new(CachedQueue { lacks_selector, ..CachedQueue::default() }));
        self.set_selector(queue);
        self.update_cluster_queue(cache.release(), queue);
        for workload in cache.select::<Workload>(Index::ClusterQueue(queue.meta.name)) {
            if !workload.is_finished() || !cache.has(KueueCore::FinishedWorkloadNotCharged) {
                self.add_or_update_workload(cache, workload.clone());
            }
        }
    }

    /// What any update of a ClusterQueue does, even of its metadata, unless it changes the quota below a cycle.
    pub fn set_selector(&mut self, queue: &ClusterQueue) {
        let Some(cached) = self.queue(queue.meta.name).filter(|cached| cached.lacks_selector) else { return };
        let fails = !has_same_quota(&cached.spec, &queue.spec) && self.root(queue.spec.cohort_name).is_none();
        if let Some(cached) = self.queues.get_mut(&queue.meta.name) {
            cached.lacks_selector = fails;
        }
    }

    pub fn update_cluster_queue(&mut self, release: &Release, queue: &ClusterQueue) {
        let is_below_cycle = self.is_below_cycle(release, &queue.spec);
        let Some(cached) = self.queues.get_mut(&queue.meta.name) else { return };
        let old = std::mem::replace(&mut cached.spec, queue.spec.clone());
        cached.is_below_cycle = is_below_cycle;
        if !has_same_quota(&old, &queue.spec) {
            self.update_cohort_tree_resources(old.cohort_name);
            self.update_cohort_tree_resources(queue.spec.cohort_name);
        }
        self.update_queue_status(queue.meta.name);
        self.quota_changed();
    }

    fn is_below_cycle(&self, release: &Release, queue: &ClusterQueueSpec) -> bool {
        release.has(KueueCore::CohortCycleDeactivatesQueue) && self.root(queue.cohort_name).is_none()
    }

    /// Drops what deleted nodes have left in a cohort's tree.
    fn update_cohort_tree_resources(&mut self, cohort: Str) {
        if self.departed.is_empty() {
            return;
        }
        let mut departed = std::mem::take(&mut self.departed);
        let root = |cohort| self.root(cohort).filter(|root| !root.is_empty());
        departed.retain(|node| root(node.parent) != root(cohort));
        self.departed = departed;
        self.quota_changed();
    }

    /// Keeps what a node that is about to be deleted gives its cohort.
    fn leave_quota_behind(&mut self, release: &Release, node: impl FnOnce(&QuotaTree) -> Option<&NodeId>) {
        let ledger = self.ledger(release);
        let departed = node(&ledger.tree).and_then(|id| DepartedNode::of(ledger, *id));
        self.departed.extend(departed);
    }

    /// A cohort that has no object ends with its last member, and takes with it what was left there.
    fn forget_empty_cohorts(&mut self) {
        let mut departed = std::mem::take(&mut self.departed);
        departed.retain(|DepartedNode { parent, .. }| {
            self.cohorts.iter().any(|(name, cohort)| name == parent || cohort.parent_name == *parent)
                || self.queues().any(|(_, queue)| queue.spec.cohort_name == *parent)
        });
        self.departed = departed;
    }

    pub fn terminate_cluster_queue(&mut self, name: Str) {
        if let Some(queue) = self.queues.get_mut(&name).filter(|queue| !queue.is_terminating) {
            queue.is_terminating = true;
            self.update_queue_status(name);
        }
    }

    pub fn delete_cluster_queue(&mut self, release: &Release, name: Str) {
        if !release.has(KueueCore::QueueDeletionRecomputesCohort) {
            self.leave_quota_behind(release, |tree| tree.queues.get(&name));
        } else if let Some(queue) = self.queue(name) {
            self.update_cohort_tree_resources(queue.spec.cohort_name);
        }
        for reserving in self.queues.remove(&name).iter().flat_map(|queue| queue.reserving_workloads.iter()) {
            self.reserving_workloads.0.remove(&reserving.workload().key());
            self.uncount(reserving);
        }
        self.forget_empty_cohorts();
        self.quota_changed();
    }

    /// Returns the ClusterQueues that have come to be below a cycle, or no longer are.
    pub fn set_cohort(&mut self, release: &Release, name: Str, spec: Option<Shared<CohortSpec>>) -> Vec<Str> {
        // Upstream recomputes the tree on every reconcile, which makes each Workload start its flavor search again.
        self.epoch.0 += 1;
        if spec.is_none() && self.cohorts.contains_key(&name) && !release.has(KueueCore::CohortDeletionRecomputesParent)
        {
            self.leave_quota_behind(release, |tree| tree.cohorts.get(&name));
        } else {
            self.update_cohort_tree_resources(name);
            self.update_cohort_tree_resources(spec.as_ref().map_or(name, |spec| spec.parent_name));
        }
        if self.cohorts.get(&name) == spec.as_ref() {
            return Vec::new();
        }
        self.cohorts.remove(&name);
        self.cohorts.extend(spec.map(|spec| (name, spec)));
        self.roots.0 = self.find_roots().into();
        self.forget_empty_cohorts();
        self.quota_changed();
        if release.has(KueueCore::CohortCycleDeactivatesQueue) { self.follow_cycles(release) } else { Vec::new() }
    }

    fn follow_cycles(&mut self, release: &Release) -> Vec<Str> {
        let changed =
            self.queues().filter(|(_, queue)| queue.is_below_cycle != self.is_below_cycle(release, &queue.spec));
        let changed = Vec::from_iter(changed.map(|(name, _)| name));
        for name in &changed {
            self.queues.get_mut(name).into_iter().for_each(|queue| queue.is_below_cycle ^= true);
            self.update_queue_status(*name);
        }
        changed
    }

    /// Returns the ClusterQueues that this makes active.
    pub fn set_flavor(&mut self, name: Str, spec: Option<Shared<ResourceFlavorSpec>>) -> Vec<Str> {
        match spec {
            Some(spec) => self.flavors.insert(name, spec),
            None => self.flavors.remove(&name),
        };
        self.is_stirred = true;
        self.refresh_users(Key::cluster(Kind::ResourceFlavor, name))
    }

    /// Returns the ClusterQueues that this makes active.
    pub fn set_check(&mut self, name: Str, check: Option<CachedCheck>) -> Vec<Str> {
        match check {
            Some(check) => self.checks.insert(name, check),
            None => self.checks.remove(&name),
        };
        self.refresh_users(Key::cluster(Kind::AdmissionCheck, name))
    }

    fn refresh_users(&mut self, used: Key) -> Vec<Str> {
        self.cluster_queues_using(used).into_iter().filter(|name| self.update_queue_status(*name)).collect()
    }

    /// Returns whether the queue became active.
    fn update_queue_status(&mut self, name: Str) -> bool {
        let is_active = self.queue(name).is_some_and(|it| !it.is_terminating && self.impediments(it).is_empty());
        let Some(queue) = self.queues.get_mut(&name).filter(|queue| queue.is_active != is_active) else { return false };
        queue.is_active = is_active;
        self.quota_changed();
        is_active
    }

    /// Returns whether the Workload now holds quota here.
    pub fn add_or_update_workload(&mut self, cache: &Cache, workload: Workload) -> bool {
        let key = workload.key();
        let holds =
            workload.is_reserved() && (workload.is_active() || !cache.has(KueueCore::InactiveWorkloadNotCharged));
        let Some(name) = workload.admitted_to().filter(|name| holds && self.queues.contains(name)) else {
            self.delete_workload(key);
            return false;
        };
        let info = Info::new(cache, workload);
        let room = TopologyUsage::of(cache, &info);
        let reserving = ReservingWorkload::new(info, name, room);
        let reserving =
            Shared::new(self.queue(name).expect("it was just seen").reserving_workloads.sharing_usage(reserving));
        let was_stirred = self.is_stirred;
        let old = self.delete_workload(key);
        let is_alike = old.is_some_and(|old| {
            (old.queue, old.rank, &old.usage) == (name, reserving.rank, &reserving.usage) && old.room == reserving.room
        });
        self.is_stirred = was_stirred || !is_alike;
        if let Some(ledger) = &mut self.ledger.0 {
            let node = ledger.tree.queues.get(&name).copied();
            match node.filter(|node| reserving.usage.iter().all(|(fr, _)| ledger.tree.cell(*node, fr).is_some())) {
                Some(node) => ledger.add_usage(node, &reserving.usage),
                None => self.ledger.0 = None,
            }
        }
        self.unready += usize::from(!reserving.is_ready);
        if !reserving.room.is_empty() {
            self.tas.add_workload(key, reserving.room.clone());
        }
        self.queues.get_mut(&name).into_iter().for_each(|queue| queue.reserving_workloads.insert(reserving.clone()));
        self.reserving_workloads.0.insert(key, reserving);
        true
    }

    pub fn delete_workload(&mut self, key: Key) -> Option<Shared<ReservingWorkload>> {
        let reserving = self.reserving_workloads.0.remove(&key)?;
        let queue = self.queues.get_mut(&reserving.queue)?;
        queue.reserving_workloads.remove(&reserving);
        queue.releases.0 += 1;
        if let Some(ledger) = &mut self.ledger.0
            && let Some(&node) = ledger.tree.queues.get(&reserving.queue)
        {
            ledger.remove_usage(node, &reserving.usage);
        }
        self.uncount(&reserving);
        self.is_stirred = true;
        Some(reserving)
    }

    /// Takes a Workload out of the totals that span all queues.
    fn uncount(&mut self, reserving: &ReservingWorkload) {
        self.unready -= usize::from(!reserving.is_ready);
        if !reserving.room.is_empty() {
            self.tas.remove_workload(reserving.workload().key());
        }
    }
}

/// The ResourceFlavors and AdmissionChecks that a ClusterQueue names.
pub fn dependencies(spec: &ClusterQueueSpec) -> impl Iterator<Item = Key> {
    let flavors = spec.resource_groups.iter().flat_map(|group| &group.flavors);
    let flavors = flavors.map(|flavor| Key::cluster(Kind::ResourceFlavor, flavor.name));
    flavors.chain(CheckRules(spec).names().map(|name| Key::cluster(Kind::AdmissionCheck, name)))
}

/// Whether a `stopPolicy` stops admission.
pub fn is_stopped(policy: Str) -> bool {
    !matches!(policy.as_str(), "" | "None")
}
