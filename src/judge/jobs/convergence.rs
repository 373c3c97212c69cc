//! `status-converges`: at rest each status is what the stored objects imply, and whatever is done is finished.

use super::{
    family::{self, Family},
    identity, indexes, operators, running,
};
use crate::{
    api::{ClusterQueue, Job, Key, LocalQueue, Object, Pod, ResourceFlavor, Typed, Workload},
    apiserver::Read,
    judge::{
        context::CheckContext,
        finding::STATUS_CONVERGES,
        quota::{fit, usage},
    },
    releases::{Component, K8sGate},
};

/// A rule, and how an object breaks it.
pub type Lag = Option<(&'static str, String)>;

fn report(cx: &CheckContext, debtor: Component, key: Key, lag: Lag) {
    if let Some((rule, what)) = lag {
        // These operators give up a sync, and its status with it, at a create that is refused.
        let gives_up = matches!(debtor, Component::JobSet | Component::MpiOperator);
        let owed = if gives_up { CheckContext::owed_with_room } else { CheckContext::owed };
        owed(cx, debtor, STATUS_CONVERGES, rule, key, format!("At {} {key} {what}.", cx.now()));
    }
}

pub fn miscount(field: &'static str, shown: i32, real: usize) -> Lag {
    (usize::try_from(shown) != Ok(real)).then(|| (field, format!("shows {shown} in {field}, where there are {real}")))
}

pub fn unfinished(because: &str) -> Lag {
    Some(("not finished", format!("is not finished, although {because}")))
}

pub fn stale_suspension(job: &Object) -> Lag {
    let (is_suspended, shown) = (family::is_suspended(job), job.conditions()?.is_true("Suspended"));
    (is_suspended != shown).then(|| {
        let state = if shown { "is not suspended, but shows" } else { "is suspended, but does not show" };
        ("condition Suspended", format!("{state} Suspended=True"))
    })
}

/// Judges an unfinished job that its built-in controller or operator is responsible for.
pub fn check_job(cx: &CheckContext, family: &Family) {
    let lag = operators::of(family.job).and_then(|job| job.stale_status(cx, family));
    if let (Object::Job(job), Some((_, what))) = (family.job, &lag) {
        identity::check_idle(cx, job, &format!("At {} {} {what}.", cx.now(), job.key()));
    }
    report(cx, family::operator(family.job.kind()), family.key(), lag);
}

pub fn due_outcome(cx: &CheckContext, family: &Family, job: &Job) -> Lag {
    let (spec, status) = (&job.spec, &job.status);
    let has = |gate| cx.has(Component::ControllerManager, gate);
    let failed_indexes = indexes::count(&status.failed_indexes.unwrap_or_default());
    let is_met = |rule: &crate::api::SuccessRule| match rule.succeeded_indexes {
        Some(wanted) => {
            let needed = rule.succeeded_count.map_or_else(|| indexes::count(&wanted), i64::from);
            indexes::overlap(&wanted, &status.completed_indexes) >= needed
        }
        None => rule.succeeded_count.is_some_and(|needed| status.succeeded >= needed),
    };
    let is_idle = !family.pods().any(Pod::is_active);
    if family.pods().any(family::is_terminating) {
        None
    } else if running::has_outcome(job) {
        unfinished("its outcome is decided and no Pod of it is terminating")
    } else if status.succeeded >= spec.completions.unwrap_or(1) && is_idle {
        unfinished("all the Pods that it needs have succeeded")
    } else if spec.backoff_limit.is_some_and(|limit| status.failed > limit) {
        unfinished("its backoff limit is exceeded")
    } else if spec.max_failed_indexes.is_some_and(|most| failed_indexes > most.into())
        && has(K8sGate::JobBackoffLimitPerIndex)
    {
        unfinished("too many of its indexes have failed")
    } else if failed_indexes > 0
        && spec.completions.is_some_and(|all| failed_indexes + i64::from(status.succeeded) == i64::from(all))
    {
        unfinished("each of its indexes has succeeded or failed")
    } else if spec.success_policy.as_ref().is_some_and(|it| it.rules.iter().any(is_met))
        && has(K8sGate::JobSuccessPolicy)
    {
        unfinished("its success policy is met")
    } else {
        None
    }
}

pub fn stale_job_status(family: &Family, job: &Job) -> Lag {
    let (status, count) = (&job.status, |test: fn(&Pod) -> bool| family.pods().filter(|pod| test(pod)).count());
    let uncounted =
        status.uncounted_terminated_pods.as_ref().map_or(0, |pods| pods.succeeded.len() + pods.failed.len());
    miscount("status.active", status.active, count(Pod::is_active))
        .or_else(|| miscount("status.ready", status.ready?, count(|pod| pod.is_active() && pod.is_ready())))
        .or_else(|| miscount("status.terminating", status.terminating?, count(family::is_terminating)))
        .or_else(|| {
            (uncounted > 0).then(|| ("uncounted Pods", format!("has left {uncounted} in uncountedTerminatedPods")))
        })
        .or_else(|| stale_suspension(family.job).filter(|_| !running::has_outcome(job)))
}

/// Judges what a managed Job's Workload says of its Pods.
pub fn check_readiness(cx: &CheckContext, family: &Family) {
    let Some(job) = family.job.to::<Job>().filter(|job| !job.spec.is_suspended() && !family::is_elastic(&job.meta))
    else {
        return;
    };
    let is_watched = cx.kueue().is_some_and(|config| config.wait_for_pods_ready.is_some());
    let is_ready = job.status.ready.unwrap_or(0).saturating_add(job.status.succeeded) >= job.spec.pod_count();
    let is_behind = |it: &&&Workload| running::may_run(it) && !it.status.conditions.is_true("PodsReady");
    if let Some(workload) = family.workloads.iter().find(is_behind).filter(|_| is_watched && is_ready) {
        let what = format!("does not show PodsReady=True, although all the Pods of {} are ready", job.key());
        report(cx, Component::Kueue, workload.key(), Some(("condition PodsReady", what)));
    }
}

/// Judges an unfinished Workload.
pub fn check_workload(cx: &CheckContext, workload: &Workload) {
    let is_done = |job: &&Object| job.has_ended() && !job.meta().is_deleting() && family::is_managed(cx, job);
    let lag = match family::owner(cx.store, &workload.meta).filter(is_done) {
        _ if workload.meta.is_deleting() => None,
        Some(job) => unfinished(&format!("{} is", job.key())),
        None if usage::holds_quota(workload) && !workload.is_evicted() => stale_holder(cx, workload),
        None => None,
    };
    report(cx, Component::Kueue, workload.key(), lag);
}

fn stale_holder(cx: &CheckContext, workload: &Workload) -> Lag {
    let unevicted = |because: &str| Some(("not evicted", format!("has not been evicted, although {because}")));
    let checks = || workload.status.admission_checks.iter().map(|check| check.state);
    let queue = cx.store.named::<ClusterQueue>(usage::queue_of(workload));
    let local = cx.store.get::<LocalQueue>(workload.meta.namespace, workload.spec.queue_name);
    let policies = [queue.map(|it| it.spec.stop_policy), local.map(|it| it.spec.stop_policy)];
    if !workload.is_active() {
        unevicted("it is deactivated")
    } else if checks().any(|state| state == "Retry" || state == "Rejected") {
        unevicted("an admission check has failed")
    } else if policies.into_iter().flatten().any(|policy| policy == "HoldAndDrain") {
        unevicted("its queue is being drained")
    } else if !workload.is_admitted() && policies.into_iter().flatten().any(fit::is_stopped) {
        Some(("reservation kept", "keeps its reservation, although its queue is stopped".to_owned()))
    } else if !workload.is_admitted() && checks().all(|state| state == "Ready") {
        Some(("not admitted", "is not admitted, although it holds quota and every check is ready".to_owned()))
    } else {
        None
    }
}

pub fn check_queue(cx: &CheckContext, queue: &ClusterQueue) {
    let is_active = queue.status.conditions.is_true("Active");
    for local in fit::local_queues(cx.store, queue).filter(|it| !it.meta.is_deleting() && !queue.meta.is_deleting()) {
        let what =
            match (local.status.conditions.is_true("Active"), is_active && !fit::is_stopped(local.spec.stop_policy)) {
                (true, false) => "shows Active=True, although it is stopped or its ClusterQueue is not active",
                (false, true) => "does not show Active=True, although its ClusterQueue does",
                _ => continue,
            };
        report(cx, Component::Kueue, local.key(), Some(("condition Active", what.to_owned())));
    }
    let lacks_flavor = || fit::flavor_names(queue).any(|name| cx.store.named::<ResourceFlavor>(name).is_none());
    let what = match is_active {
        _ if queue.meta.is_deleting() => return,
        false if fit::is_open(cx.store, queue) && cx.tree().root(queue.meta.name).is_some() => {
            "does not show Active=True, although it has all that it needs"
        }
        true if lacks_flavor() || fit::is_stopped(queue.spec.stop_policy) => "shows Active=True, but cannot admit",
        _ => return,
    };
    report(cx, Component::Kueue, queue.key(), Some(("condition Active", what.to_owned())));
}
