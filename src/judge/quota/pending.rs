//! `fitting-work-is-admitted`: nothing waits that fits, and every managed job has a Workload to wait with.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    backlog::QueuePlace,
    eviction, fair_usage,
    fit::{self, Demand},
    order,
    room::{QuotaPool, WayIn},
    usage,
};
use crate::{
    api::{ClusterQueue, LocalQueue, Object, Pod, Str, Typed, Workload},
    apiserver::{Index, Read},
    events::{Evidence, ReportedMemory, Topic},
    judge::{
        context::CheckContext,
        finding::FITTING_WORK_IS_ADMITTED,
        jobs::family::{self, Family},
        progress::changes::SurveyScope,
    },
    releases::Component,
};

/// Judges at rest the cohorts of these ClusterQueues.
pub fn check(cx: &CheckContext, scope: &SurveyScope, queues: &[&ClusterQueue]) {
    let blocks = cx.kueue().and_then(|config| config.wait_for_pods_ready).is_some_and(|it| it.block_admission);
    if blocks && cx.totals.unready().next().is_some() {
        return;
    }
    // Under `blockAdmission` any holder may have kept every queue waiting, and so may one that had room on Nodes.
    let is_unblocked = blocks && !scope.freed.is_empty() || scope.has_freed_room;
    let queues = if is_unblocked { &Vec::from_iter(cx.store.list()) } else { queues };
    let mut roots = BTreeSet::new();
    for queue in queues.iter().filter(|queue| cx.tree().root(queue.meta.name).is_some_and(|root| roots.insert(root))) {
        check_pool(cx, scope, queue.meta.name, scope.is_everything || is_unblocked);
    }
}

fn check_pool(cx: &CheckContext, scope: &SurveyScope, member: Str, is_freed: bool) {
    let relatives = cx.tree().relatives(member);
    let is_waited_for = |name: &Str| cx.store.named(*name).is_some_and(|queue| has_backlog(cx, queue));
    // A preemptor keeps capacity back for itself until its victims have gone.
    if relatives.iter().any(|name| cx.totals.holdings(*name).leaving > 0) || !relatives.iter().any(is_waited_for) {
        return;
    }
    let pool = QuotaPool::around(cx, member);
    // So does a blocked head, in every cycle.
    let strict = Vec::from_iter(pool.queues.iter().filter(|queue| fit::is_strict(queue)));
    let blocking = Vec::from_iter(strict.iter().filter(|queue| has_backlog(cx, queue)).map(|it| it.meta.name));
    let is_freed = is_freed
        || relatives.iter().any(|name| scope.freed.contains(name))
        || strict.iter().any(|queue| scope.queues.contains(&queue.meta.name));
    for queue in pool.queues.iter().filter(|it| pool.is_open(it) && blocking.iter().all(|name| *name == it.meta.name)) {
        match fit::is_strict(queue) {
            true if is_freed => check_heads(cx, &pool, queue),
            true => {}
            false if is_freed => check_backlog(cx, &pool, queue),
            false => check_arrivals(cx, scope, &pool, queue),
        }
    }
}

pub fn has_backlog(cx: &CheckContext, queue: &ClusterQueue) -> bool {
    fit::local_queues(cx.store, queue).any(|local| cx.totals.backlog(local.key()).count > 0)
}

fn stored<'a>(
    cx: &CheckContext<'a>,
    local: &LocalQueue,
    places: &'a BTreeSet<QueuePlace>,
) -> impl Iterator<Item = &'a Workload> + use<'a> {
    let (store, namespace) = (cx.store, local.meta.namespace);
    places.iter().filter_map(move |place| store.get(namespace, place.2))
}

/// A Workload that does not fit speaks for the younger ones of its shape.
fn check_backlog(cx: &CheckContext, pool: &QuotaPool, queue: &ClusterQueue) {
    let mut fitting = Vec::new();
    for local in fit::local_queues(cx.store, queue) {
        let shapes = &cx.totals.backlog(local.key()).by_shape;
        for alike in shapes.values().take_while(|_| fit::feeds(cx.store, local, queue)) {
            let tried = stored(cx, local, alike).map_while(|it| Some((it, pool.way_in(queue, it)?)));
            fitting.extend(tried.filter(|(workload, _)| fit::wants_quota(workload, cx.cluster.now())));
        }
    }
    fitting.sort_by_key(|(it, _)| (Reverse(cx.totals.priority(it)), it.meta.creation_timestamp, it.key()));
    fitting.into_iter().for_each(|(workload, way)| report(cx, workload, queue.meta.name, way));
}

/// While no quota is freed, only a Workload that has changed can have come to fit.
fn check_arrivals(cx: &CheckContext, scope: &SurveyScope, pool: &QuotaPool, queue: &ClusterQueue) {
    let changed = scope.queued_in(queue.meta.name).filter_map(|key| cx.store.find(key)?.to::<Workload>());
    for workload in changed.filter(|workload| is_eligible(cx, workload, queue)) {
        pool.way_in(queue, workload).into_iter().for_each(|way| report(cx, workload, queue.meta.name, way));
    }
}

pub fn is_eligible(cx: &CheckContext, workload: &Workload, queue: &ClusterQueue) -> bool {
    let local = cx.store.find(usage::local_queue_of(workload)).and_then(Object::to::<LocalQueue>);
    fit::wants_quota(workload, cx.cluster.now())
        && local.is_some_and(|it| it.spec.cluster_queue == queue.meta.name && fit::feeds(cx.store, it, queue))
}

/// Whichever of several tied Workloads is the head of a StrictFIFO queue must fit, even one that is not surely eligible.
/// Where usage comes first, the head of any LocalQueue may be that of the queue.
fn check_heads(cx: &CheckContext, pool: &QuotaPool, queue: &ClusterQueue) {
    let locals = Vec::from_iter(fit::local_queues(cx.store, queue));
    let rivals = locals.chunks(if fair_usage::applies(cx, queue) { 1 } else { locals.len().max(1) });
    let heads = Vec::from_iter(rivals.flat_map(|locals| possible_heads(cx, queue, locals)));
    if heads.iter().all(|head| !fit::is_requeued(head) || pool.way_in(queue, head).is_some()) {
        for head in heads.into_iter().filter(|head| is_eligible(cx, head, queue)) {
            pool.way_in(queue, head).into_iter().for_each(|way| report(cx, head, queue.meta.name, way));
        }
    }
}

/// The Workloads that may be the first of these LocalQueues, by priority and age.
fn possible_heads<'a>(cx: &CheckContext<'a>, queue: &ClusterQueue, locals: &[&LocalQueue]) -> Vec<&'a Workload> {
    let locals = || locals.iter().copied();
    let active = |local: &LocalQueue| stored(cx, local, &cx.totals.backlog(local.key()).active);
    // No Workload sorts before its creation, so the search of a LocalQueue ends with the first that sorts by it.
    let mut front = None;
    for local in locals().filter(|local| fit::feeds(cx.store, local, queue)) {
        for workload in active(local).filter(|it| fit::wants_quota(it, cx.cluster.now())) {
            let latest = order::queue_times(cx, workload).1;
            front = front.into_iter().chain([(Reverse(cx.totals.priority(workload)), latest)]).min();
            if latest <= workload.meta.creation_timestamp {
                break;
            }
        }
    }
    let Some(front) = front else { return Vec::new() };
    let is_early = |it: &&Workload| (Reverse(cx.totals.priority(it)), it.meta.creation_timestamp) <= front;
    let can_lead = |it: &&Workload| (Reverse(cx.totals.priority(it)), order::queue_times(cx, it).0) <= front;
    locals().flat_map(|local| active(local).take_while(is_early)).filter(can_lead).collect()
}

fn report(cx: &CheckContext, workload: &Workload, queue: Str, (way, demand): (WayIn, Demand)) {
    let preempts = way == WayIn::Preemption;
    if preempts && workload.has_closed_preemption_gate() {
        return;
    }
    let key = workload.key();
    let asked: Vec<_> = demand.iter().map(|(slot, amount)| slot.describe(*amount)).collect();
    let asked = if asked.is_empty() { "nothing".to_owned() } else { asked.join(" and ") };
    let how = match way {
        WayIn::FreeQuota => "fits the free quota",
        WayIn::FreeRoom => "fits the free quota and a domain",
        WayIn::Preemption => "would fit after preemptions that its policy permits",
    };
    let memory =
        cx.insight.and_then(|insight| insight.memory(Component::Kueue, Topic::Waiting { queue, workload: key }));
    let parking = memory.into_iter().flatten().find_map(|belief| match belief {
        ReportedMemory::Pending { workload, is_parked, .. } if workload == key => Some(is_parked),
        _ => None,
    });
    let (rule, place) = match (workload.status.conditions.find("Requeued").filter(|it| !it.is_true()), parking) {
        (Some(requeued), _) => ("never requeued", format!("It is held by Requeued=False ({}).", requeued.reason)),
        (_, Some(true)) => ("parked", "Kueue has parked it as inadmissible.".to_owned()),
        (_, Some(false)) => ("passed over", "It is in Kueue's queue.".to_owned()),
        (_, None) if !cx.knows(Evidence::Memory) => ("pending", "Kueue does not take it up.".to_owned()),
        (_, None) => ("not queued", "It is in none of Kueue's queues.".to_owned()),
    };
    let message = format!(
        "{key} has been pending since {}, although it asks clusterqueue/{queue} for {asked} and {how}. {place}",
        cx.since(workload, "QuotaReserved"),
    );
    cx.owed_with_room(Component::Kueue, FITTING_WORK_IS_ADMITTED, &format!("{how}, but is {rule}"), key, message);
    if preempts {
        eviction::check_preemptor(cx, workload);
    }
}

/// Judges a managed job at rest.
pub fn check_job(cx: &CheckContext, family: &Family) {
    // Kueue makes a Workload only once the job has stopped.
    if family.unfinished_workloads().next().is_none() && !family::reports_active(family.job) {
        report_unqueued(cx, family.job, family.workloads.first().copied());
    }
}

/// Judges at rest a Pod that Kueue queues by itself or in a group.
pub fn check_pod(cx: &CheckContext, object: &Object, pod: &Pod) {
    if !pod.is_active() || family::workloads(cx.store, object).any(|workload| !workload.is_finished()) {
        return;
    }
    let is_complete = |group: crate::api::Key| {
        let total = pod.meta.annotations.value("kueue.x-k8s.io/pod-group-total-count");
        let members = || cx.store.select::<Pod>(Index::PodGroup(group.namespace, group.name));
        let agrees = |member: &Pod| {
            member.is_active()
                && member.meta.annotations.value("kueue.x-k8s.io/pod-group-total-count") == total
                && member.meta.labels.value(crate::api::QUEUE_NAME) == pod.meta.labels.value(crate::api::QUEUE_NAME)
        };
        let may_have = |count| members().size_hint().1.is_none_or(|most| most >= count);
        // The first member speaks for the group, which is counted only once the index has enough for it.
        members().next().is_some_and(|first| first.same(pod))
            && total.parse().is_ok_and(|total| may_have(total) && members().count() == total)
            && members().all(agrees)
    };
    if family::is_gated(pod) && family::group_key(&pod.meta).is_none_or(is_complete) {
        report_unqueued(cx, object, family::workloads(cx.store, object).next());
    }
}

fn report_unqueued(cx: &CheckContext, job: &Object, finished: Option<&Workload>) {
    let verdict = finished.and_then(|workload| workload.status.conditions.find("Finished"));
    let is_given_up = verdict.is_some_and(|it| it.reason == "FailedToStart" || it.reason == "OutOfSync")
        || finished.is_some_and(|workload| cx.past.is_set_from_outside(workload, "Finished"));
    if is_given_up || family::is_prebuilt(job.meta()) || family::lacks_priority_class(cx, job) {
        return;
    }
    let (key, created) = (job.key(), cx.at(job.meta().creation_timestamp));
    let (rule, state) = match finished.zip(verdict) {
        Some((workload, verdict)) => {
            let at = cx.at(verdict.last_transition_time);
            ("its Workload is finished", format!("its {} was finished at {at} ({})", workload.key(), verdict.reason))
        }
        None => ("has no Workload", "it has no Workload".to_owned()),
    };
    let message = format!("{key}, created at {created}, is unfinished and can never be admitted: {state}.");
    cx.owed_with_room(Component::Kueue, FITTING_WORK_IS_ADMITTED, rule, key, message);
}
