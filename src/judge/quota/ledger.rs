//! `ledger-agrees`: at rest, Kueue's memory and its queues' statuses are what the stored Workloads add up to.

use std::collections::BTreeMap;

use super::{
    fit,
    holdings::{ChargeSum, Holdings},
    pending,
    usage::{self, QuotaAmount, QuotaSlot},
};
use crate::{
    api::{ClusterQueue, FlavorUsage, Key, Kind, Lookup, QueueStatus, ResourceUsage, Str, Typed, Workload},
    apiserver::Read,
    events::{Insight, ReportedMemory, Topic},
    judge::{context::CheckContext, evidence, finding::LEDGER_AGREES, progress::changes::SurveyScope},
    releases::Component,
};

/// Judges these ClusterQueues and their LocalQueues at rest.
pub fn check(cx: &CheckContext, scope: &SurveyScope, queues: &[&ClusterQueue]) {
    // While a deactivated holder has yet to stop, whether Kueue counts it depends on whether it has restarted.
    let sure = Vec::from_iter(queues.iter().copied().filter(|it| cx.totals.holdings(it.meta.name).inactive == 0));
    let insight = cx.insight.filter(|_| cx.can_judge(&evidence::MEMORY_AGREES));
    if let Some(beliefs) = insight.and_then(|insight| recall(insight, scope)) {
        check_beliefs(cx, &beliefs);
        check_usage(cx, &sure, &beliefs);
        check_queued(cx, scope, queues, &beliefs);
    }
    sure.into_iter().for_each(|queue| check_statuses(cx, queue));
}

/// The part of Kueue's memory that is about what the survey looks at.
fn recall(insight: &dyn Insight, scope: &SurveyScope) -> Option<Vec<ReportedMemory>> {
    let mut beliefs =
        insight.memory(Component::Kueue, if scope.is_everything { Topic::All } else { Topic::Awaited })?;
    let usages = scope.queues.iter().map(|queue| Topic::Usage(*queue));
    for topic in usages.chain(scope.queued.iter().map(|&(queue, workload)| Topic::Waiting { queue, workload })) {
        beliefs.extend(insight.memory(Component::Kueue, topic)?);
    }
    Some(beliefs)
}

fn report(cx: &CheckContext, rule: &str, object: Key, message: String) {
    cx.owed(Component::Kueue, LEDGER_AGREES, rule, object, format!("At {} {message}", cx.now()));
}

fn check_beliefs(cx: &CheckContext, beliefs: &[ReportedMemory]) {
    for belief in beliefs {
        match *belief {
            ReportedMemory::Usage { .. } | ReportedMemory::LocalUsage { .. } => {}
            ReportedMemory::Capacity { cohort, flavor, resource, amount } => {
                check_capacity(cx, cohort, QuotaSlot { flavor, resource }, amount.into());
            }
            ReportedMemory::Pending { queue, workload, .. } => check_entry(cx, queue, workload),
            ReportedMemory::Awaiting { object, what } => check_awaited(cx, object, what),
        }
    }
}

fn check_usage(cx: &CheckContext, queues: &[&ClusterQueue], beliefs: &[ReportedMemory]) {
    let mut usages = BTreeMap::<_, (QuotaAmount, QuotaAmount)>::new();
    for name in queues.iter().map(|queue| queue.meta.name) {
        let charged = cx.totals.holdings(name).reserving.amounts.iter();
        usages.extend(charged.map(|(slot, amount)| ((name, *slot), (0, *amount))));
    }
    for belief in beliefs {
        if let ReportedMemory::Usage { queue, flavor, resource, amount } = *belief {
            usages.entry((queue, QuotaSlot { flavor, resource })).or_default().0 += QuotaAmount::from(amount);
        }
    }
    for ((queue, slot), (believed, stored)) in usages {
        if believed != stored.min(i64::MAX.into()) && queues.iter().any(|it| it.meta.name == queue) {
            let (believed, stored) = (slot.describe(believed), slot.quantity(stored));
            let message = format!(
                "Kueue counts {believed} as used in clusterqueue/{queue}, whose Workloads are charged {stored}."
            );
            report(cx, "usage in memory", Key::cluster(Kind::ClusterQueue, queue), message);
        }
    }
}

fn check_queued(cx: &CheckContext, scope: &SurveyScope, queues: &[&ClusterQueue], beliefs: &[ReportedMemory]) {
    let mut entries = Lookup::<Key, Vec<Str>>::default();
    for belief in beliefs {
        if let ReportedMemory::Pending { queue, workload, .. } = *belief {
            entries.entry(workload).or_default().push(queue);
        }
    }
    for queue in queues {
        let name = queue.meta.name;
        let all = fit::local_queues(cx.store, queue).take_while(|_| scope.is_everything).flat_map(|local| {
            let places = cx.totals.backlog(local.key()).active.iter();
            places.map(|place| Key::new(Kind::Workload, local.meta.namespace, place.2))
        });
        for key in all.chain(scope.queued_in(name)) {
            let found = entries.get(&key).map_or(&[][..], Vec::as_slice);
            let is_due = |it: &Workload| fit::is_requeued(it) && pending::is_eligible(cx, it, queue);
            if found != [name] && cx.store.get(key.namespace, key.name).is_some_and(is_due) {
                let message =
                    format!("{key} should wait once in clusterqueue/{name}, and Kueue's memory has it in {found:?}.");
                report(cx, "not queued exactly once", key, message);
            }
        }
    }
}

fn check_capacity(cx: &CheckContext, cohort: Str, slot: QuotaSlot, believed: QuotaAmount) {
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

fn check_statuses(cx: &CheckContext, queue: &ClusterQueue) {
    let name = queue.meta.name;
    let locals = Vec::from_iter(fit::local_queues(cx.store, queue).map(|local| {
        let backlog = cx.totals.backlog(local.key());
        let is_fed = backlog.queued > 0 && fit::feeds(cx.store, local, queue);
        (local, if is_fed { backlog.queued } else { 0 }, backlog.count)
    }));
    // Kueue leaves the status of a queue alone once it is being deleted.
    if !queue.meta.is_deleting() {
        let pending = locals.iter().fold((0, 0), |sum, (_, fewest, most)| (sum.0 + fewest, sum.1 + most));
        check_status(cx, queue.key(), &queue.status, cx.totals.holdings(name), pending);
        check_borrowed(cx, queue);
    }
    for (local, fewest, most) in locals.into_iter().filter(|(local, ..)| !local.meta.is_deleting()) {
        // A LocalQueue does not count the head that the scheduler is examining, which may be at any time.
        let pending = (fewest.saturating_sub(1), most);
        check_status(cx, local.key(), &local.status, cx.totals.local_holdings(name, local.key()), pending);
    }
}

fn check_borrowed(cx: &CheckContext, queue: &ClusterQueue) {
    for flavor in queue.status.flavors_reservation.iter().filter(|_| !queue.spec.cohort_name.is_empty()) {
        for ResourceUsage { name, total, borrowed, .. } in &flavor.resources {
            let slot = QuotaSlot { flavor: flavor.name, resource: *name };
            let due = (QuotaAmount::from(total.amount(name)) - cx.tree().nominal(queue.meta.name, slot)).max(0);
            let shown = QuotaAmount::from(borrowed.unwrap_or_default().amount(name));
            if shown != due {
                let (key, shown, due) = (queue.key(), slot.describe(shown), slot.quantity(due));
                let message =
                    format!("{key} shows {shown} as borrowed, where its total is {due} above its nominal quota.");
                report(cx, "status.flavorsReservation.borrowed", key, message);
            }
        }
    }
}

/// `pending` bounds the count, because releases differ on Workloads that are in backoff or held.
fn check_status(cx: &CheckContext, key: Key, status: &QueueStatus, holdings: &Holdings, pending: (usize, usize)) {
    let Holdings { reserving, admitted, .. } = holdings;
    let exactly = |sum: &ChargeSum| (sum.count as usize, sum.count as usize);
    let counts = [
        ("pendingWorkloads", status.pending_workloads, pending),
        ("reservingWorkloads", status.reserving_workloads, exactly(reserving)),
        ("admittedWorkloads", status.admitted_workloads, exactly(admitted)),
    ];
    let wrong_count = counts.into_iter().find_map(|(field, shown, (fewest, most))| {
        let shown = usize::try_from(shown.unwrap_or(0)).unwrap_or(0);
        let nearest = shown.clamp(fewest, most);
        (nearest != shown).then(|| (field, shown.to_string(), nearest.to_string()))
    });
    let wrong = wrong_count
        .or_else(|| wrong_total("flavorsReservation", &status.flavors_reservation, reserving))
        .or_else(|| wrong_total("flavorsUsage", &status.flavors_usage, admitted));
    if let Some((field, shown, stored)) = wrong {
        let message = format!("status.{field} of {key} shows {shown}, where the stored Workloads add up to {stored}.");
        report(cx, &format!("status.{field}"), key, message);
    }
}

fn wrong_total(field: &'static str, shown: &[FlavorUsage], sum: &ChargeSum) -> Option<(&'static str, String, String)> {
    shown.iter().flat_map(|flavor| flavor.resources.iter().map(move |it| (flavor.name, it))).find_map(
        |(flavor, usage)| {
            let slot = QuotaSlot { flavor, resource: usage.name };
            let stored = slot.quantity(sum.of(slot));
            (stored != usage.total)
                .then(|| (field, slot.describe(usage.total.amount(&usage.name).into()), stored.to_string()))
        },
    )
}
