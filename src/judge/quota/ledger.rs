//! `ledger-agrees`: at rest, Kueue's memory and its queues' statuses are what the stored Workloads add up to.

use std::collections::BTreeMap;

use super::{
    fit,
    usage::{self, Amount, Slot},
};
use crate::{
    api::{Belief, ClusterQueue, FlavorUsage, Key, Kind, LocalQueue, Lookup, QueueStatus, Str, Typed, Workload},
    apiserver::{Index, Read},
    judge::{context::CheckContext, evidence, finding::LEDGER_AGREES},
    releases::Component,
};

/// A fresh reading of every ClusterQueue, in order of name.
pub struct Queues<'a>(Vec<Queue<'a>>);

pub struct Queue<'a> {
    pub object: &'a ClusterQueue,
    /// It can admit.
    pub is_open: bool,
    pub holders: Vec<&'a Workload>,
    /// Every unfinished Workload without quota in its LocalQueues, by priority and age.
    pub waiting: Vec<&'a Workload>,
    /// Those of them that it could admit, were it open.
    pub eligible: Vec<&'a Workload>,
}

impl<'a> Queues<'a> {
    pub fn read(cx: &CheckContext<'a>, workloads: &[&'a Workload]) -> Self {
        let mut queues = Self(cx.store.list().map(|object| Queue::read(cx, object)).collect());
        for holder in workloads.iter().filter(|workload| usage::holds_quota(workload)) {
            if let Some(position) = queues.position(usage::queue_of(holder)) {
                queues.0[position].holders.push(holder);
            }
        }
        queues
    }

    pub fn all(&self) -> impl Iterator<Item = &Queue<'a>> {
        self.0.iter()
    }

    pub fn get(&self, name: Str) -> Option<&Queue<'a>> {
        self.position(name).map(|position| &self.0[position])
    }

    fn position(&self, name: Str) -> Option<usize> {
        self.0.binary_search_by_key(&name, Queue::name).ok()
    }
}

impl<'a> Queue<'a> {
    fn read(cx: &CheckContext<'a>, object: &'a ClusterQueue) -> Self {
        let (store, name) = (cx.store, object.meta.name);
        let (mut waiting, mut eligible) = (Vec::new(), Vec::new());
        for local in store.select::<LocalQueue>(Index::ClusterQueue(name)) {
            let first = waiting.len();
            waiting.extend(
                cx.totals.waiting(local.key()).filter_map(|it| store.get::<Workload>(local.meta.namespace, it)),
            );
            if waiting.len() > first && fit::feeds(store, local, object) {
                eligible.extend(waiting[first..].iter().filter(|it| fit::wants_quota(it, cx.cluster.now())));
            }
        }
        eligible.sort_by_key(|it: &&Workload| (std::cmp::Reverse(it.priority()), it.meta.creation_timestamp));
        let is_open = fit::is_open(store, object) && cx.tree().root(name).is_some();
        Self { object, is_open, holders: Vec::new(), waiting, eligible }
    }

    pub fn name(&self) -> Str {
        self.object.meta.name
    }

    pub fn is_strict(&self) -> bool {
        self.object.spec.queueing_strategy == "StrictFIFO"
    }

    /// Whether a deactivated holder has yet to stop. Kueue has freed its quota in memory, unless it has restarted.
    fn is_in_doubt(&self) -> bool {
        self.holders.iter().any(|holder| !holder.is_active())
    }
}

pub fn check(cx: &CheckContext, queues: &Queues) {
    let insight = cx.insight.filter(|_| cx.can_judge(&evidence::MEMORY_AGREES));
    if let Some(memory) = insight.and_then(|insight| insight.memory(Component::Kueue)) {
        check_memory(cx, queues, &memory);
    }
    for queue in queues.all().filter(|queue| !queue.is_in_doubt()) {
        let eligible = queue.eligible.iter().filter(|it| fit::is_requeued(it)).count();
        let status = &queue.object.status;
        // Kueue leaves the status of a ClusterQueue alone once it is being deleted.
        if !queue.object.meta.is_deleting() {
            check_status(cx, queue.object.key(), status, &queue.holders, (eligible, queue.waiting.len()));
        }
        for local in cx.store.select::<LocalQueue>(Index::ClusterQueue(queue.name())) {
            check_local_status(cx, queue, local);
        }
    }
}

fn report(cx: &CheckContext, rule: &str, object: Key, message: String) {
    cx.owed(Component::Kueue, LEDGER_AGREES, rule, object, format!("At {} {message}", cx.now()));
}

fn check_memory(cx: &CheckContext, queues: &Queues, beliefs: &[Belief]) {
    let mut usages: BTreeMap<_, _> = cx.totals.usages().map(|(queue, slot, sum)| ((queue, slot), (0, sum))).collect();
    let mut entries = Lookup::<Key, Vec<Str>>::default();
    for belief in beliefs {
        match *belief {
            Belief::Usage { queue, flavor, resource, amount } => {
                usages.entry((queue, Slot { flavor, resource })).or_default().0 += Amount::from(amount);
            }
            Belief::Capacity { cohort, flavor, resource, amount } => {
                check_capacity(cx, cohort, Slot { flavor, resource }, amount.into());
            }
            Belief::Pending { queue, workload, .. } => {
                entries.entry(workload).or_default().push(queue);
                check_entry(cx, queue, workload);
            }
            Belief::Awaiting { object, what } => check_awaited(cx, object, what),
        }
    }
    for ((queue, slot), (believed, stored)) in usages {
        if believed != stored.min(i64::MAX.into()) && queues.get(queue).is_some_and(|queue| !queue.is_in_doubt()) {
            let (believed, stored) = (slot.describe(believed), slot.quantity(stored));
            let message = format!(
                "Kueue counts {believed} as used in clusterqueue/{queue}, whose Workloads are charged {stored}."
            );
            report(cx, "usage in memory", Key::cluster(Kind::ClusterQueue, queue), message);
        }
    }
    for queue in queues.all() {
        for workload in queue.eligible.iter().filter(|it| fit::is_requeued(it)) {
            let found = entries.get(&workload.key()).map_or(&[][..], Vec::as_slice);
            if found != [queue.name()] {
                let (key, name) = (workload.key(), queue.name());
                let message =
                    format!("{key} should wait once in clusterqueue/{name}, and Kueue's memory has it in {found:?}.");
                report(cx, "not queued exactly once", key, message);
            }
        }
    }
}

fn check_capacity(cx: &CheckContext, cohort: Str, slot: Slot, believed: Amount) {
    if let Some(stored) = cx.tree().capacity(cohort, slot).filter(|it| (*it).min(i64::MAX.into()) != believed) {
        let (believed, stored) = (slot.describe(believed), slot.quantity(stored));
        let message =
            format!("Kueue counts {believed} as the quota of cohort {cohort}, where what exists adds up to {stored}.");
        report(cx, "capacity in memory", Key::cluster(Kind::Cohort, cohort), message);
    }
}

fn check_entry(cx: &CheckContext, queue: Str, key: Key) {
    let state = match cx.store.get::<Workload>(key.namespace, key.name) {
        None => "gone",
        Some(workload) if workload.is_finished() => "finished",
        Some(workload) if workload.is_reserved() => "holding quota",
        Some(_) => return,
    };
    let message = format!("Kueue still has {key} waiting in clusterqueue/{queue}, although it is {state}.");
    report(cx, &format!("queued although {state}"), key, message);
}

fn check_awaited(cx: &CheckContext, object: Key, what: &str) {
    let stored = cx.store.find(object).and_then(|found| found.to::<Workload>());
    if !stored.is_some_and(|workload| workload.is_evicted() && usage::holds_quota(workload)) {
        let message = format!("Kueue still has a record of awaited work for {object} ({what}), and none is under way.");
        report(cx, &format!("awaits {what}"), object, message);
    }
}

fn check_local_status(cx: &CheckContext, queue: &Queue, local: &LocalQueue) {
    let is_own = |it: &&&Workload| (it.meta.namespace, it.spec.queue_name) == (local.meta.namespace, local.meta.name);
    let holders: Vec<_> = queue.holders.iter().filter(is_own).copied().collect();
    let eligible = queue.eligible.iter().filter(is_own).filter(|it| fit::is_requeued(it)).count();
    // A LocalQueue does not count the head that the scheduler is examining, which may be at any time.
    let fewest = eligible.saturating_sub(1);
    if !local.meta.is_deleting() {
        check_status(cx, local.key(), &local.status, &holders, (fewest, queue.waiting.iter().filter(is_own).count()));
    }
}

/// `pending` bounds the count, because releases differ on Workloads that are in backoff or held.
fn check_status(cx: &CheckContext, key: Key, status: &QueueStatus, holders: &[&Workload], pending: (usize, usize)) {
    let admitted: Vec<_> = holders.iter().copied().filter(|holder| holder.is_admitted()).collect();
    let counts = [
        ("pendingWorkloads", status.pending_workloads, pending),
        ("reservingWorkloads", status.reserving_workloads, (holders.len(), holders.len())),
        ("admittedWorkloads", status.admitted_workloads, (admitted.len(), admitted.len())),
    ];
    let wrong_count = counts.into_iter().find_map(|(field, shown, (fewest, most))| {
        let shown = usize::try_from(shown.unwrap_or(0)).unwrap_or(0);
        let nearest = shown.clamp(fewest, most);
        (nearest != shown).then(|| (field, shown.to_string(), nearest.to_string()))
    });
    let wrong = wrong_count
        .or_else(|| wrong_total("flavorsReservation", &status.flavors_reservation, holders))
        .or_else(|| wrong_total("flavorsUsage", &status.flavors_usage, &admitted));
    if let Some((field, shown, stored)) = wrong {
        let message = format!("status.{field} of {key} shows {shown}, where the stored Workloads add up to {stored}.");
        report(cx, &format!("status.{field}"), key, message);
    }
}

fn wrong_total(
    field: &'static str,
    shown: &[FlavorUsage],
    holders: &[&Workload],
) -> Option<(&'static str, String, String)> {
    shown.iter().flat_map(|flavor| flavor.resources.iter().map(move |it| (flavor.name, it))).find_map(
        |(flavor, usage)| {
            let slot = Slot { flavor, resource: usage.name };
            let stored = slot.quantity(holders.iter().map(|holder| usage::charge(holder, slot)).sum());
            (stored != usage.total)
                .then(|| (field, slot.describe(usage.total.amount(&usage.name).into()), stored.to_string()))
        },
    )
}
