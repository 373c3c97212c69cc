//! The checker's own ledger: what stored Workloads are charged and which of them wait, kept up write by write.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use super::tree::Tree;
use crate::{
    api::{Key, Lookup, Object, PodSet, Quantity, Shared, Stamp, Str, Time, Typed, Workload},
    events::Cluster,
};

/// One resource of one flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub flavor: Str,
    pub resource: Str,
}

/// Wide enough that no product of a quantity and a count overflows.
pub type Amount = i128;

/// Sorts the Workloads of a LocalQueue by priority and age. The last part is the name.
type Place = (Reverse<i32>, Stamp, Str);

/// All of it follows from the store, so none of it is hashed.
#[derive(Clone, Default)]
pub struct UsageTotals {
    usage: Shared<Lookup<(Str, Slot), Amount>>,
    /// By the namespace and name of the LocalQueue.
    waiting: Shared<Lookup<(Str, Str), BTreeSet<Place>>>,
    tree: Arc<OnceLock<Tree>>,
    pub last_change: Time,
}

impl UsageTotals {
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

    pub fn forget_tree(&mut self) {
        if self.tree.get().is_some() || Arc::strong_count(&self.tree) > 1 {
            self.tree = Arc::default();
        }
    }

    pub fn tree(&self, cluster: &Cluster) -> &Tree {
        self.tree.get_or_init(|| Tree::new(cluster))
    }

    pub fn usage(&self, queue: Str, slot: Slot) -> Amount {
        self.usage.get(&(queue, slot)).copied().unwrap_or(0)
    }

    /// Every sum that was ever charged, in order.
    pub fn usages(&self) -> impl Iterator<Item = (Str, Slot, Amount)> {
        self.usage.sorted().into_iter().map(|((queue, slot), amount)| (*queue, *slot, *amount))
    }

    /// The unfinished Workloads without quota in a LocalQueue, by priority and then by age.
    pub fn waiting(&self, queue: Key) -> impl Iterator<Item = Str> {
        self.waiting.get(&(queue.namespace, queue.name)).into_iter().flatten().map(|place| place.2)
    }

    fn enter_workload(&mut self, old: Option<&Workload>, new: Option<&Workload>) {
        let (was, is) = (old.and_then(place), new.and_then(place));
        if was != is {
            if let Some((queue, place)) = was {
                self.waiting.entry(queue).or_default().remove(&place);
            }
            if let Some((queue, place)) = is {
                self.waiting.entry(queue).or_default().insert(place);
            }
        }
        let (old, new) = (old.filter(|it| is_charged(it)), new.filter(|it| is_charged(it)));
        if old.map(terms) == new.map(terms) {
            return;
        }
        for (workload, sign) in old.map(|it| (it, -1)).into_iter().chain(new.map(|it| (it, 1))) {
            for (slot, amount) in charges(workload) {
                *self.usage.entry((queue_of(workload), slot)).or_default() += sign * amount;
            }
        }
    }
}

/// What a charge is computed from.
fn terms(workload: &Workload) -> impl PartialEq {
    (&workload.status.admission, &workload.status.reclaimable_pods, &workload.spec.pod_sets)
}

fn place(workload: &Workload) -> Option<((Str, Str), Place)> {
    let meta = workload.meta();
    let place = (Reverse(workload.priority()), meta.creation_timestamp, meta.name);
    (!workload.is_reserved() && !workload.is_finished()).then_some(((meta.namespace, workload.spec.queue_name), place))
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
pub fn charges(workload: &Workload) -> impl Iterator<Item = (Slot, Amount)> {
    let assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    assignments.flat_map(move |assignment| {
        let set = workload.spec.pod_sets.iter().find(|set| set.name == assignment.name);
        let (admitted, needed) =
            set.map_or((0, 0), |set| (assignment.count.unwrap_or(set.count), needed_count(workload, set)));
        assignment.resource_usage.iter().map(move |(resource, quantity)| {
            let whole = Amount::from(quantity.amount(&resource));
            let amount = if needed < admitted { whole / Amount::from(admitted) * Amount::from(needed) } else { whole };
            (Slot { flavor: assignment.flavors.value(&resource), resource }, amount)
        })
    })
}

pub fn charge(workload: &Workload, slot: Slot) -> Amount {
    charges(workload).filter(|(charged, _)| *charged == slot).map(|(_, amount)| amount).sum()
}

impl Slot {
    pub fn quantity(self, amount: Amount) -> Quantity {
        Quantity::of(&self.resource, amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// Such as `3 cpu of flavor spot`.
    pub fn describe(self, amount: Amount) -> String {
        format!("{} {} of flavor {}", self.quantity(amount), self.resource, self.flavor)
    }
}
