//! The checker's own ledger: what stored Workloads are charged and which of them wait, kept up write by write.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, OnceLock},
};

use super::{
    backlog::{self, Backlog, BacklogEntry},
    holdings::Holdings,
    tree::Tree,
};
use crate::{
    api::{Key, Kind, Lookup, Object, PodSet, Quantity, Shared, Str, Time, Typed, Workload},
    apiserver::{Read, Store},
    events::Cluster,
    judge::topology::occupancy::Occupancy,
    releases::{Component, KueueGate},
};

pub const PRIORITY_BOOST: &str = "kueue.x-k8s.io/priority-boost";

/// One resource of one flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaSlot {
    pub flavor: Str,
    pub resource: Str,
}

/// Wide enough that no product of a quantity and a count overflows.
pub type QuotaAmount = i128;

/// All of it follows from the store, so none of it is hashed.
#[derive(Clone, Default)]
pub struct QuotaTotals {
    usage: Shared<Lookup<(Str, QuotaSlot), QuotaAmount>>,
    /// By ClusterQueue, and for a part of that also by LocalQueue.
    holdings: Shared<Lookup<(Str, Option<Key>), Holdings>>,
    backlogs: Shared<Lookup<Key, Backlog>>,
    /// The Workloads that hold quota and do not show `PodsReady=True`.
    unready: Shared<BTreeSet<Key>>,
    /// Kueue adds the boost in a Workload's annotation to its priority.
    boosts: bool,
    tree: Arc<OnceLock<Tree>>,
    pub last_change: Time,
    /// It is kept from the first Topology on.
    pub occupancy: Option<Occupancy>,
    /// When a Pod that Kueue did not place last left a Node.
    pub last_vacancy: Option<Time>,
}

impl QuotaTotals {
    pub fn enter(&mut self, old: Option<&Object>, new: Option<&Object>) {
        match old.or(new) {
            Some(Object::Workload(_)) => self.enter_workload(old.and_then(Object::to), new.and_then(Object::to)),
            Some(Object::ClusterQueue(_) | Object::Cohort(_))
                if old.zip(new).is_none_or(|(old, new)| !old.same_spec(new)) =>
            {
                self.forget_tree();
            }
            _ => {}
        }
    }

    /// Takes in a change of processes, after which Kueue may read the same objects differently.
    pub fn enter_process(&mut self, cluster: &Cluster) {
        self.forget_tree();
        let boosts = cluster.installation(Component::Kueue).is_some_and(|it| it.release.has(KueueGate::PriorityBoost));
        if boosts != self.boosts {
            *self = Self { boosts, last_change: self.last_change, ..Self::default() };
            cluster.store.list().for_each(|workload| self.enter_workload(None, Some(workload)));
        }
    }

    /// The priority by which Kueue orders and preempts.
    pub fn priority(&self, workload: &Workload) -> i64 {
        let boost = self.boosts.then(|| workload.meta.annotations.get(PRIORITY_BOOST)?.parse::<i32>().ok());
        i64::from(workload.priority()) + i64::from(boost.flatten().unwrap_or(0))
    }

    fn forget_tree(&mut self) {
        if self.tree.get().is_some() || Arc::strong_count(&self.tree) > 1 {
            self.tree = Arc::default();
        }
    }

    pub fn tree(&self, cluster: &Cluster) -> &Tree {
        self.tree.get_or_init(|| Tree::new(cluster))
    }

    pub fn usage(&self, queue: Str, slot: QuotaSlot) -> QuotaAmount {
        self.usage.get(&(queue, slot)).copied().unwrap_or(0)
    }

    pub fn holdings(&self, queue: Str) -> &Holdings {
        self.holdings.get(&(queue, None)).unwrap_or(&NO_HOLDINGS)
    }

    pub fn local_holdings(&self, queue: Str, local_queue: Key) -> &Holdings {
        self.holdings.get(&(queue, Some(local_queue))).unwrap_or(&NO_HOLDINGS)
    }

    /// The Workloads that hold quota in a ClusterQueue, lowest priority first.
    pub fn holders<'a>(&'a self, store: &'a Store, queue: Str) -> impl Iterator<Item = &'a Workload> {
        self.holdings(queue).members.iter().filter_map(|(_, key)| store.find(*key)?.to())
    }

    pub fn backlog(&self, local_queue: Key) -> &Backlog {
        self.backlogs.get(&local_queue).unwrap_or(&NO_BACKLOG)
    }

    pub fn unready(&self) -> impl Iterator<Item = Key> {
        self.unready.iter().copied()
    }

    fn enter_workload(&mut self, old: Option<&Workload>, new: Option<&Workload>) {
        self.enter_waiting(old, new);
        let (old, new) = (old.filter(|it| holds_quota(it)), new.filter(|it| holds_quota(it)));
        let unready =
            |it: Option<&Workload>| it.filter(|it| !it.status.conditions.is_true("PodsReady")).map(Typed::key);
        match (unready(old), unready(new)) {
            (Some(key), None) => _ = self.unready.remove(&key),
            (None, Some(key)) => _ = self.unready.insert(key),
            _ => {}
        }
        let [was, is] = [old, new].map(|holder| holder.map(|it| (Holdings::terms(it), self.priority(it))));
        if was != is {
            old.into_iter().for_each(|old| self.enter_holder(old, -1));
            new.into_iter().for_each(|new| self.enter_holder(new, 1));
        }
    }

    fn enter_waiting(&mut self, old: Option<&Workload>, new: Option<&Workload>) {
        let [was, is] = [old, new].map(|it| it.and_then(|it| BacklogEntry::of(it, self.priority(it))));
        if was == is && (is.is_none() || old.zip(new).is_some_and(|(old, new)| backlog::keeps_shape(old, new))) {
            return;
        }
        if let Some((entry, old)) = was.zip(old) {
            self.backlogs.entry(local_queue_of(old)).or_default().remove(entry, old);
        }
        if let Some((entry, new)) = is.zip(new) {
            self.backlogs.entry(local_queue_of(new)).or_default().insert(entry, new);
        }
    }

    fn enter_holder(&mut self, workload: &Workload, sign: i64) {
        let (queue, priority) = (queue_of(workload), self.priority(workload));
        self.holdings.entry((queue, Some(local_queue_of(workload)))).or_default().add(workload, sign);
        let holdings = self.holdings.entry((queue, None)).or_default();
        holdings.add(workload, sign);
        holdings.list((priority, workload.key()), sign > 0);
        for (slot, amount) in charges(workload).filter(|_| workload.is_active()) {
            *self.usage.entry((queue, slot)).or_default() += QuotaAmount::from(sign) * amount;
        }
    }
}

static NO_HOLDINGS: LazyLock<Holdings> = LazyLock::new(Holdings::default);
static NO_BACKLOG: LazyLock<Backlog> = LazyLock::new(Backlog::default);

/// Adds to the entry for a key in a short list.
pub fn accumulate<K: PartialEq>(sums: &mut Vec<(K, QuotaAmount)>, key: K, amount: QuotaAmount) {
    match sums.iter_mut().find(|(known, _)| *known == key) {
        Some((_, sum)) => *sum = sum.saturating_add(amount),
        None => sums.push((key, amount)),
    }
}

pub fn local_queue_of(workload: &Workload) -> Key {
    Key::new(Kind::LocalQueue, workload.meta.namespace, workload.spec.queue_name)
}

pub fn holds_quota(workload: &Workload) -> bool {
    workload.status.admission.is_some() && workload.is_reserved() && !workload.is_finished()
}

/// Kueue frees the quota of a deactivated Workload at once, by design, without waiting for its job to stop.
pub fn is_charged(workload: &Workload) -> bool {
    workload.is_active() && holds_quota(workload)
}

/// The ClusterQueue of a Workload's admission.
pub fn queue_of(workload: &Workload) -> Str {
    workload.status.admission.as_ref().map_or(Str::EMPTY, |admission| admission.cluster_queue)
}

/// How many Pods of a pod set still need quota.
pub fn needed_count(workload: &Workload, set: &PodSet) -> i32 {
    let reclaimable = workload.status.reclaimable_pods.iter().find(|pods| pods.name == set.name);
    set.count.saturating_sub(reclaimable.map_or(0, |pods| pods.count)).max(0)
}

/// How many Pods of a pod set the admission is for.
pub fn admitted_count(workload: &Workload, set: &PodSet) -> i32 {
    let mut assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.find(|assignment| assignment.name == set.name).and_then(|it| it.count).unwrap_or(set.count)
}

/// How many Pods the admission is for, over all pod sets.
pub fn admitted_pods(workload: &Workload) -> i64 {
    workload.spec.pod_sets.iter().map(|set| i64::from(admitted_count(workload, set))).sum()
}

/// How many of those the job still wants. An elastic job that shrinks keeps the old count in its admission.
pub fn still_admitted_pods(workload: &Workload) -> i64 {
    workload.spec.pod_sets.iter().map(|set| i64::from(admitted_count(workload, set).min(set.count))).sum()
}

/// The charge for each resource of each pod set. One slot can come more than once.
pub fn charges(workload: &Workload) -> impl Iterator<Item = (QuotaSlot, QuotaAmount)> {
    let assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.flat_map(move |assignment| {
        let set = workload.spec.pod_sets.iter().find(|set| set.name == assignment.name);
        let (admitted, needed) =
            set.map_or((0, 0), |set| (assignment.count.unwrap_or(set.count), needed_count(workload, set)));
        assignment.resource_usage.iter().map(move |(resource, quantity)| {
            let whole = QuotaAmount::from(quantity.amount(&resource));
            let amount =
                if needed < admitted { whole / QuotaAmount::from(admitted) * QuotaAmount::from(needed) } else { whole };
            (QuotaSlot { flavor: assignment.flavors.value(&resource), resource }, amount)
        })
    })
}

pub fn charge(workload: &Workload, slot: QuotaSlot) -> QuotaAmount {
    charges(workload).filter(|(charged, _)| *charged == slot).map(|(_, amount)| amount).sum()
}

pub fn quantity(resource: Str, amount: QuotaAmount) -> Quantity {
    Quantity::of(&resource, amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

impl QuotaSlot {
    pub fn quantity(self, amount: QuotaAmount) -> Quantity {
        quantity(self.resource, amount)
    }

    /// Such as `3 cpu of flavor spot`.
    pub fn describe(self, amount: QuotaAmount) -> String {
        format!("{} {} of flavor {}", self.quantity(amount), self.resource, self.flavor)
    }
}
