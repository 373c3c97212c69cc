//! What must hold at rest between one of the manager's Workloads and its copies.

use super::copies::{Copies, WorkerCopy};
use crate::{
    api::{Dispatcher, Object, Typed, Workload},
    apiserver::Read,
    judge::{
        context::CheckContext,
        finding::{
            FINISHED_IS_TRUE_AND_FINAL, NOTHING_REMOTE_IS_LEFT, QUOTA_AGREES_ACROSS_CLUSTERS, RUNS_IN_ONE_CLUSTER,
            STATUS_CONVERGES,
        },
        jobs::family,
    },
    releases::Component,
};

pub fn check(cx: &CheckContext, local: &Workload, copies: &Copies) {
    let Some(check) = copies.check else { return };
    let (key, job) = (local.key(), local.meta.controller_key().and_then(|job| cx.store.find(job)));
    let owed = |invariant, rule, message| cx.owed(Component::Kueue, invariant, rule, key, message);
    if let [first, second, ..] = Vec::from_iter(copies.in_workers.iter().filter(|it| it.is_running()))[..] {
        owed(
            RUNS_IN_ONE_CLUSTER,
            "at rest",
            format!("The job of {key} runs in both {} and {}.", first.cluster, second.cluster),
        );
    }
    if local.is_finished() || !local.is_reserved() {
        let why = if local.is_finished() { "has finished" } else { "holds no quota" };
        for (worker, left) in copies.in_workers.iter().filter_map(|it| Some((it.cluster, it.anything()?))) {
            owed(
                NOTHING_REMOTE_IS_LEFT,
                why,
                format!("{worker} still has {left}, although {key} {why} in the manager."),
            );
        }
        return job.into_iter().for_each(|job| check_finish(cx, local, job));
    }
    if local.is_evicted() || local.meta.is_deleting() {
        return;
    }
    let admitting = local.status.cluster_name.filter(|_| check.state == "Ready");
    for copy in &copies.in_workers {
        let (worker, holds) = (copy.cluster, copy.workload.filter(|it| it.is_reserved() && !it.is_finished()));
        match (admitting, holds) {
            (Some(admitting), Some(held)) if admitting == worker => check_running(cx, local, job, copy, held),
            (Some(admitting), None) if admitting == worker => {
                let message = format!("{key} holds quota in the manager as admitted by {worker}, where it holds none.");
                owed(QUOTA_AGREES_ACROSS_CLUSTERS, "none in the worker", message);
            }
            (Some(admitting), Some(_)) if copies.in_workers.iter().any(|it| it.cluster == admitting) => {
                let message = format!("{key} holds quota in {worker}, although {admitting} has admitted it.");
                owed(QUOTA_AGREES_ACROSS_CLUSTERS, "in a second worker", message);
            }
            (None, Some(held)) if held.is_admitted() && !held.is_evicted() => {
                let message =
                    format!("{worker} has admitted {key}, whose check is still {} in the manager.", check.state);
                owed(QUOTA_AGREES_ACROSS_CLUSTERS, "admission not taken over", message);
            }
            _ => {}
        }
    }
    let is_due =
        check.state == "Pending" && local.status.admission_checks.iter().all(|it| it == check || it.state == "Ready");
    let offers_to_all = cx.kueue().is_some_and(|config| config.multi_kueue.dispatcher == Dispatcher::AllAtOnce);
    let is_meant = |copy: &&WorkerCopy| offers_to_all || local.status.nominated_cluster_names.contains(&copy.cluster);
    let is_nowhere = || cx.cluster.workers.iter().all(|it| it.store.find(key).is_none_or(|it| it.has_ended()));
    if let Some(first) = copies.in_workers.iter().find(is_meant).filter(|_| is_due && is_nowhere()) {
        let message =
            format!("{key} holds quota in the manager, but waits in no worker, although {} is active.", first.cluster);
        owed(QUOTA_AGREES_ACROSS_CLUSTERS, "not dispatched", message);
    }
}

/// The manager's job ends only by the copy of a status, and no copy follows once its Workload has finished.
fn check_finish(cx: &CheckContext, local: &Workload, job: &Object) {
    let is_stranded = family::is_foreign(job) && !job.has_ended() && !job.meta().is_deleting();
    let is_own = local.meta.controller().is_some_and(|owner| owner.uid == job.meta().uid);
    if let Some(finished) = local.status.conditions.find_true("Finished").filter(|_| is_stranded && is_own) {
        let (key, at) = (local.key(), cx.at(finished.last_transition_time));
        let message = format!(
            "{key} was finished as {} at {at}, but {} has not ended and runs nowhere.",
            finished.reason,
            job.key()
        );
        cx.owed(Component::Kueue, FINISHED_IS_TRUE_AND_FINAL, &format!("remote {}", finished.reason), key, message);
    }
}

fn check_running(cx: &CheckContext, local: &Workload, job: Option<&Object>, copy: &WorkerCopy, held: &Workload) {
    let (key, worker) = (local.key(), copy.cluster);
    let counts = |it: &Workload| Vec::from_iter(it.spec.pod_sets.iter().map(|pod_set| pod_set.count));
    if counts(local) != counts(held) {
        let message =
            format!("{key} asks for {:?} Pods in the manager, and for {:?} in {worker}.", counts(local), counts(held));
        cx.owed(Component::Kueue, QUOTA_AGREES_ACROSS_CLUSTERS, "other counts", key, message);
    }
    match (job.filter(|job| !family::is_suspended(job)), copy.job) {
        (Some(job), None) if held.is_admitted() => {
            let message = format!("{key} holds quota in {worker}, which has no copy of {}.", job.key());
            cx.owed(Component::Kueue, QUOTA_AGREES_ACROSS_CLUSTERS, "no job in the worker", key, message);
        }
        (Some(job), Some(copy)) if !job.same_status(copy) => {
            let message = format!("The status of {} is not that of its copy in {worker}.", job.key());
            cx.owed(Component::Kueue, STATUS_CONVERGES, "remote status", job.key(), message);
        }
        _ => {}
    }
}
