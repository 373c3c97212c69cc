//! What Kueue promises of a job whose Pods it queues in groups, such as a StatefulSet. Each Pod is also judged alone.

use super::{
    family::{self, Family, MANAGED},
    running,
};
use crate::{
    api::{Pod, QUEUE_NAME, SUSPENDING_PARENT, TOPOLOGY_GATE, Typed, Workload},
    apiserver::Read,
    events::pods_below,
    judge::{
        context::CheckContext,
        finding::{
            ADMITTED_WORK_RUNS, FITTING_WORK_IS_ADMITTED, UNUSED_QUOTA_IS_RELEASED, WORKLOAD_FOLLOWS_JOB, several,
        },
        quota::usage,
    },
    kinds::{self, Groups},
    releases::Component,
};

/// Judges a managed job at rest.
pub fn check_job(cx: &CheckContext, family: &Family, groups: Groups) {
    let (key, now) = (family.key(), cx.now());
    let framework = kinds::describe(key.kind).and_then(|it| it.framework).unwrap_or_default();
    // The StatefulSets of a LeaderWorkerSet are queued as parts of that.
    if family::templates(family.job).iter().any(|it| it.meta.annotations.value(SUSPENDING_PARENT) != framework) {
        return;
    }
    let owed = |invariant, rule: &str, what: String| {
        let owed =
            if invariant == FITTING_WORK_IS_ADMITTED { CheckContext::owed_with_room } else { CheckContext::owed };
        owed(cx, Component::Kueue, invariant, rule, key, format!("At {now} {key} {what}."))
    };
    let is_own = |workload: &&Workload| workload.meta.owner_references.iter().any(|it| it.uid == family.job.meta().uid);
    let workloads = Vec::from_iter(family.workloads.iter().copied().filter(is_own));
    for workload in workloads.iter().filter(|it| !it.meta.is_deleting()) {
        if let Some((invariant, rule, what)) = fault_of_workload(cx, family, groups, workload) {
            owed(invariant, rule, what);
        }
    }
    if family::lacks_priority_class(cx, family.job) {
        return;
    }
    if (workloads.len() as i64) < i64::from(groups.count) {
        let what = format!("has {} for {}", several(workloads.len(), "Workload"), several(groups.count, "group"));
        return owed(FITTING_WORK_IS_ADMITTED, "has no Workload", what);
    }
    for pod in pods_below(cx.store, key).into_iter().filter(|pod| pod.is_active()) {
        if let Some((invariant, rule, what)) = fault_of_pod(cx, pod) {
            owed(invariant, rule, format!("has {}, which {what}", pod.key()));
        }
    }
}

/// An invariant, a rule of it, and how that is broken.
type Fault = Option<(&'static str, &'static str, String)>;

fn fault_of_workload(cx: &CheckContext, family: &Family, groups: Groups, workload: &Workload) -> Fault {
    let (key, size) = (workload.key(), workload.spec.pod_sets.iter().map(|set| i64::from(set.count)).sum::<i64>());
    let queue = family.job.meta().labels.value(QUEUE_NAME);
    if groups.count == 0 {
        let what =
            || format!("asks for no Pods, but {key} has held quota since {}", cx.since(workload, "QuotaReserved"));
        return usage::is_charged(workload).then(|| (UNUSED_QUOTA_IS_RELEASED, "quota kept for no Pods", what()));
    }
    if let Some(end) = workload.status.conditions.find_true("Finished") {
        let what = format!(
            "can never be admitted: its {key} was finished at {} ({})",
            cx.at(end.last_transition_time),
            end.reason
        );
        let is_kueues = !cx.past.is_set_from_outside(workload, "Finished") && end.reason != "FailedToStart";
        return is_kueues.then_some((FITTING_WORK_IS_ADMITTED, "its Workload is finished", what));
    }
    if size != i64::from(groups.size) {
        let what = format!("has groups of {}, but {key} is for {size}", several(groups.size, "Pod"));
        Some((WORKLOAD_FOLLOWS_JOB, "has a Workload of another size", what))
    } else if workload.status.conditions.find("QuotaReserved").is_some_and(|it| it.reason == "OnHold") {
        Some((FITTING_WORK_IS_ADMITTED, "left on hold", format!("asks for Pods again, but {key} is still on hold")))
    } else if !workload.is_reserved() && workload.spec.queue_name != queue {
        let what = format!("asks for {queue} as queueName, and its {key} waits with {}", workload.spec.queue_name);
        Some((WORKLOAD_FOLLOWS_JOB, "waits with another queueName", what))
    } else {
        None
    }
}

fn fault_of_pod(cx: &CheckContext, pod: &Pod) -> Fault {
    let group = family::group_key(&pod.meta).filter(|_| pod.meta.labels.contains(MANAGED));
    match group.map(|key| (key, cx.store.find(key).and_then(|it| it.to::<Workload>()))) {
        None if family::is_gated(pod) => {
            Some((FITTING_WORK_IS_ADMITTED, "Pod in no group", "is gated and in no group".into()))
        }
        Some((key, None)) if family::is_gated(pod) => Some((
            FITTING_WORK_IS_ADMITTED,
            "Pod without a Workload",
            format!("waits for {key}, and that does not exist"),
        )),
        Some((key, Some(workload)))
            if running::may_run(workload) && workload.topology_assignments().next().is_none() =>
        {
            let what = format!("keeps the gate {TOPOLOGY_GATE}, although {key} is admitted and has no topology");
            (pod.spec.has_gate(TOPOLOGY_GATE) && !family::is_gated(pod)).then_some((
                ADMITTED_WORK_RUNS,
                "admitted but gated",
                what,
            ))
        }
        _ => None,
    }
}
