//! `finalizers-drain`: no controller keeps a finalizer once its reason is gone.

use crate::judge::jobs::family::{self, MANAGED};
use crate::{
    api::{
        AdmissionCheck, ClusterQueue, JOB_TRACKING_FINALIZER, Job, Kind, Meta, Object, Pod, RESOURCE_IN_USE,
        ResourceFlavor, Stamp, Typed, Workload,
    },
    apiserver::{Index, Read},
    judge::{context::CheckContext, finding::FINALIZERS_DRAIN, quota::fit},
    releases::Component,
};

fn report(cx: &CheckContext, debtor: Component, object: &impl Typed, finalizer: &str, although: &str) {
    let (key, meta) = (object.key(), object.meta());
    let state = match meta.deletion_timestamp {
        Some(Stamp(due)) => {
            format!("deleted at {}", cx.at(Stamp(due - meta.deletion_grace_period_seconds.unwrap_or(0))))
        }
        None => format!("created at {}", cx.at(meta.creation_timestamp)),
    };
    let message = format!("{key}, {state}, keeps the finalizer {finalizer}, although {although}.");
    cx.owed(debtor, FINALIZERS_DRAIN, &format!("{finalizer} kept although {although}"), key, message);
}

pub fn check_tracking(cx: &CheckContext, pod: &Pod) {
    if !pod.meta.has_finalizer(JOB_TRACKING_FINALIZER) || pod.meta.controller().is_some_and(|it| it.kind != "Job") {
        return;
    }
    let although = match family::owner(cx.store, &pod.meta).and_then(Object::to::<Job>) {
        None => "its Job is gone",
        Some(job) if job.spec.is_foreign() => return,
        Some(job) if job.is_finished() => "its Job is finished",
        // A failed Pod carries its index's failure count until its replacement exists.
        Some(job) if job.spec.backoff_limit_per_index.is_some() && pod.status.phase == crate::api::Phase::Failed => {
            return;
        }
        Some(_) if pod.is_terminal() => "it has ended and can be counted",
        Some(_) => return,
    };
    report(cx, Component::ControllerManager, pod, JOB_TRACKING_FINALIZER, although);
}

/// A member of an unfinished group waits for its replacement, or for the rest of the group.
pub fn check_managed_pod(cx: &CheckContext, object: &Object, pod: &Pod) {
    if !pod.meta.has_finalizer(MANAGED) {
        return;
    }
    if family::group_key(&pod.meta).is_none() && pod.is_terminal() {
        report(cx, Component::Kueue, pod, MANAGED, "it has ended");
    } else if !pod.is_active() && family::workloads(cx.store, object).any(Workload::is_finished) {
        report(cx, Component::Kueue, pod, MANAGED, "its Workload is finished");
    }
}

pub fn check_workload(cx: &CheckContext, workload: &Workload) {
    let (meta, Some(config)) = (&workload.meta, cx.kueue()) else { return };
    let is_integrated = || meta.owner_references.iter().all(|owner| config.integrates(owner.key(meta.namespace).kind));
    if !(meta.is_deleting() || workload.is_finished()) || !meta.has_finalizer(RESOURCE_IN_USE) || !is_integrated() {
        return;
    }
    let mut members = family::members(cx.store, workload).peekable();
    let although = match members.peek().copied() {
        None if meta.is_deleting() => "its job is gone",
        Some(_) if !members.all(|job| family::is_managed(cx, job)) => return,
        // A slice that was replaced keeps its finalizer while its job runs on.
        Some(job) if family::is_elastic(job.meta()) && !job.has_ended() => return,
        Some(_) if workload.is_finished() => "it is finished",
        Some(_) if meta.is_deleting() && meta.controller().is_some_and(|owner| owner.kind != "Pod") => {
            "it is being deleted"
        }
        _ => return,
    };
    report(cx, Component::Kueue, workload, RESOURCE_IN_USE, although);
}

fn is_held(meta: &Meta) -> bool {
    meta.is_deleting() && meta.has_finalizer(RESOURCE_IN_USE)
}

pub fn check_queue(cx: &CheckContext, queue: &ClusterQueue) {
    if is_held(&queue.meta) && cx.totals.holdings(queue.meta.name).reserving.count == 0 {
        report(cx, Component::Kueue, queue, RESOURCE_IN_USE, "no Workload holds quota in it");
    }
}

pub fn check_quota_objects(cx: &CheckContext) {
    let is_used = |uses: &dyn Fn(&ClusterQueue) -> bool| cx.store.list().any(uses);
    for flavor in cx.store.list::<ResourceFlavor>().filter(|flavor| is_held(&flavor.meta)) {
        if !is_used(&|queue| fit::flavor_names(queue).any(|name| name == flavor.meta.name)) {
            report(cx, Component::Kueue, flavor, RESOURCE_IN_USE, "no ClusterQueue uses it");
        }
    }
    for check in cx.store.list::<AdmissionCheck>().filter(|check| is_held(&check.meta)) {
        if !is_used(&|queue| fit::check_names(queue).any(|name| name == check.meta.name)) {
            report(cx, Component::Kueue, check, RESOURCE_IN_USE, "no ClusterQueue uses it");
        }
    }
}

/// Judges a job that is being deleted, whose propagation finalizers are the garbage collector's.
pub fn check_collection(cx: &CheckContext, job: &Object) {
    let is_own = |it: &Object| it.meta().owner_references.iter().any(|owner| owner.uid == job.meta().uid);
    let kinds = Kind::MODELLED.iter().copied().chain([Kind::Other(crate::api::Str::EMPTY)]);
    let mut held = ["foregroundDeletion", "orphan"].into_iter().filter(|name| job.meta().has_finalizer(name));
    if let Some(finalizer) = held.next()
        && !kinds.flat_map(|kind| cx.store.indexed(kind, Index::Owner(job.key()))).any(is_own)
    {
        report(cx, Component::ControllerManager, job, finalizer, "it has no dependents left");
    }
}
