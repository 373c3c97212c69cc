//! One pass over the store for everything that must hold at rest: in a settled state, or throughout a loop.

use super::timers;
use crate::{
    api::{Kind, Object, Typed, Workload},
    apiserver::Read,
    judge::{
        context::CheckContext,
        finding::Breach,
        jobs::{
            convergence,
            family::{self, Family},
            finalizers, operators, running, template,
        },
        quota::{admission, eviction, ledger, pending, usage},
    },
    kinds,
    releases::Component,
};

/// The demands that are unmet now, kept apart from the cx's findings.
pub fn unmet(cx: &CheckContext) -> Vec<Breach> {
    let apart = cx.apart();
    check(&apart);
    apart.findings.into_inner()
}

pub fn check(cx: &CheckContext) {
    if !cx.runs(Component::ApiServer) {
        return;
    }
    for job in kinds::job_kinds().flat_map(|kind| cx.store.all(kind)) {
        check_job(cx, job);
    }
    for object in cx.store.all(Kind::Pod) {
        check_pod(cx, object);
    }
    if cx.kueue().is_some() {
        let workloads: Vec<&Workload> = cx.store.list().collect();
        workloads.iter().for_each(|workload| check_workload(cx, workload));
        let queues = ledger::Queues::read(cx, &workloads);
        ledger::check(cx, &queues);
        pending::check(cx, &queues);
        finalizers::check_quota_objects(cx, &queues);
        convergence::check_queues(cx, &queues);
    }
}

fn check_job(cx: &CheckContext, job: &Object) {
    if job.meta().is_deleting() {
        return finalizers::check_collection(cx, job);
    }
    if family::is_finished(job) {
        return timers::check_finished(cx, job);
    }
    let family = Family::of(cx, job);
    if family.is_managed {
        pending::check_job(cx, &family);
        running::check_admitted(cx, &family);
        admission::check_job(cx, &family);
        template::check_job(cx, &family);
        convergence::check_readiness(cx, &family);
    }
    if !family::is_foreign(job) && cx.runs(family::operator(job.kind())) {
        operators::of(job).into_iter().for_each(|job| job.check_children(cx, &family));
        convergence::check_job(cx, &family);
        timers::check_deadline(cx, job);
    }
}

fn check_pod(cx: &CheckContext, object: &Object) {
    let Object::Pod(pod) = object else { return };
    finalizers::check_tracking(cx, pod);
    if pod.meta.labels.contains(family::MANAGED) && family::is_managed(cx, object) {
        pending::check_pod(cx, object, pod);
        running::check_pod(cx, object, pod);
        admission::check_pod(cx, object, pod);
        finalizers::check_managed_pod(cx, object, pod);
    }
}

fn check_workload(cx: &CheckContext, workload: &Workload) {
    finalizers::check_workload(cx, workload);
    if workload.is_finished() {
        return;
    }
    convergence::check_workload(cx, workload);
    timers::check_workload(cx, workload);
    if usage::holds_quota(workload) {
        eviction::check_holder(cx, workload);
        admission::check_group(cx, workload);
    }
}
