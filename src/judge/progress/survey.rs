//! One pass over what has changed, for everything that must hold at rest: in a settled state, or throughout a loop.

use super::{changes::SurveyScope, timers};
use crate::{
    api::{ClusterQueue, Kind, Object, Typed, Workload},
    apiserver::Read,
    judge::{
        context::CheckContext,
        finding::PendingViolation,
        jobs::{
            convergence, description,
            family::{self, Family},
            finalizers, groups, operators, running, template,
        },
        quota::{admission, eviction, fair_usage, ledger, namespace, pending, provisioning, reclaim, usage},
        topology::{failures, pods},
    },
    kinds::{self, Queueing},
    releases::Component,
};

/// The demands that are unmet now, kept apart from the context's findings.
pub fn unmet(cx: &CheckContext, scope: &SurveyScope) -> Vec<PendingViolation> {
    let apart = cx.apart();
    check(&apart, scope);
    apart.findings.into_inner()
}

/// Drops the demands that have been met since they were found.
pub fn retain_unmet(cx: &CheckContext, demands: &mut Vec<PendingViolation>) {
    if !demands.is_empty() {
        let unmet = unmet(cx, &SurveyScope::around(cx.store, demands.iter().map(|demand| demand.object)));
        let unmet = std::collections::BTreeSet::from_iter(unmet.iter().map(PendingViolation::identity));
        demands.retain(|demand| unmet.contains(&demand.identity()));
    }
}

pub fn check(cx: &CheckContext, scope: &SurveyScope) {
    if !cx.runs(Component::ApiServer) {
        return;
    }
    let objects = |kind: Kind| match scope.is_everything {
        true => cx.store.all(kind),
        false => scope.objects.iter().filter(|key| key.kind == kind).filter_map(|key| cx.store.find(*key)).collect(),
    };
    kinds::job_kinds().flat_map(objects).for_each(|job| check_job(cx, job));
    objects(Kind::Pod).into_iter().for_each(|pod| check_pod(cx, pod));
    if !cx.store.table(Kind::ResourceQuota).is_empty() {
        cx.store.list().for_each(|quota| namespace::check_status(cx, quota));
    }
    if cx.kueue().is_none() {
        return;
    }
    objects(Kind::Workload).into_iter().filter_map(Object::to).for_each(|workload| check_workload(cx, workload));
    let queues: Vec<&ClusterQueue> = match scope.is_everything {
        true => cx.store.list().collect(),
        false => scope.queues.iter().filter_map(|name| cx.store.named(*name)).collect(),
    };
    ledger::check(cx, scope, &queues);
    pending::check(cx, scope, &queues);
    for queue in queues {
        finalizers::check_queue(cx, queue);
        convergence::check_queue(cx, queue);
        fair_usage::check_penalties(cx, queue);
    }
    if scope.is_everything {
        finalizers::check_quota_objects(cx);
        provisioning::check_admission_checks(cx);
    }
}

fn check_job(cx: &CheckContext, job: &Object) {
    if job.meta().is_deleting() {
        return finalizers::check_collection(cx, job);
    }
    if job.has_ended() {
        if !family::is_foreign(job) && cx.runs(family::operator(job.kind())) {
            operators::of(job).into_iter().for_each(|checks| checks.check_clean_up(cx));
        }
        return timers::check_finished(cx, job);
    }
    let family = Family::of(cx, job);
    match kinds::describe(job.kind()).filter(|_| family.is_managed).map(|description| description.queueing) {
        Some(Queueing::Whole) => check_queued_whole(cx, &family),
        Some(Queueing::InGroups(groups)) if !family::is_foreign(job) => groups::check_job(cx, &family, groups(job)),
        _ => {}
    }
    if !family::is_foreign(job) && cx.runs(family::operator(job.kind())) {
        operators::of(job).into_iter().for_each(|job| job.check_children(cx, &family));
        convergence::check_job(cx, &family);
        timers::check_deadline(cx, job);
    }
}

fn check_queued_whole(cx: &CheckContext, family: &Family) {
    pending::check_job(cx, family);
    running::check_admitted(cx, family);
    admission::check_job(cx, family);
    template::check_job(cx, family);
    description::check_job(cx, family);
    reclaim::check_job(cx, family);
    convergence::check_readiness(cx, family);
    timers::check_deactivated(cx, family);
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
    provisioning::check_workload(cx, workload);
    if workload.is_finished() {
        return timers::check_finished_workload(cx, workload);
    }
    convergence::check_workload(cx, workload);
    timers::check_workload(cx, workload);
    if usage::holds_quota(workload) {
        eviction::check_holder(cx, workload);
        admission::check_group(cx, workload);
        reclaim::check_group(cx, workload);
    }
    if workload.topology_assignments().next().is_some() && running::may_run(workload) {
        let own = pods::of(cx, workload);
        pods::check(cx, workload, &own);
        failures::check(cx, workload, &own);
    }
}
