//! One pass over the store for everything that must hold at rest: in a settled state, or throughout a loop.

use super::timers;
use crate::{
    api::{Kind, Object, Typed, Workload},
    apiserver::Read,
    judge::{
        context::Scene,
        finding::Finding,
        jobs::{
            convergence,
            family::{self, Family, JOB_KINDS},
            finalizers, running, template,
        },
        quota::{admission, eviction, ledger, pending, usage},
    },
    releases::Component,
};

/// The demands that are unmet now, kept apart from the scene's findings.
pub fn unmet(scene: &Scene) -> Vec<Finding> {
    let apart = Scene::new(scene.world, scene.past, scene.books);
    check(&apart);
    apart.findings.into_inner()
}

pub fn check(scene: &Scene) {
    if !scene.runs(Component::ApiServer) {
        return;
    }
    for job in JOB_KINDS.into_iter().flat_map(|kind| scene.store.all(kind)) {
        check_job(scene, job);
    }
    for object in scene.store.all(Kind::Pod) {
        check_pod(scene, object);
    }
    if scene.kueue().is_some() {
        let workloads: Vec<&Workload> = scene.store.list().collect();
        workloads.iter().for_each(|workload| check_workload(scene, workload));
        let queues = ledger::Queues::read(scene, &workloads);
        ledger::check(scene, &queues);
        pending::check(scene, &queues);
        finalizers::check_quota_objects(scene, &queues);
        convergence::check_queues(scene, &queues);
    }
}

fn check_job(scene: &Scene, job: &Object) {
    if job.meta().is_deleting() {
        return finalizers::check_collection(scene, job);
    }
    if family::is_finished(job) {
        return timers::check_finished(scene, job);
    }
    let family = Family::of(scene, job);
    if family.is_managed {
        pending::check_job(scene, &family);
        running::check_admitted(scene, &family);
        admission::check_job(scene, &family);
        template::check_job(scene, &family);
        convergence::check_readiness(scene, &family);
    }
    if !family::is_foreign(job) && scene.runs(family::operator(job.kind())) {
        running::check_children(scene, &family);
        convergence::check_job(scene, &family);
        timers::check_deadline(scene, job);
    }
}

fn check_pod(scene: &Scene, object: &Object) {
    let Object::Pod(pod) = object else { return };
    finalizers::check_tracking(scene, pod);
    if pod.meta.labels.contains(family::MANAGED) && family::is_managed(scene, object) {
        pending::check_pod(scene, object, pod);
        running::check_pod(scene, object, pod);
        admission::check_pod(scene, object, pod);
        finalizers::check_managed_pod(scene, object, pod);
    }
}

fn check_workload(scene: &Scene, workload: &Workload) {
    finalizers::check_workload(scene, workload);
    if workload.is_finished() {
        return;
    }
    convergence::check_workload(scene, workload);
    timers::check_workload(scene, workload);
    if usage::holds_quota(workload) {
        eviction::check_holder(scene, workload);
        admission::check_group(scene, workload);
    }
}
