//! What a Job's `podFailurePolicy` is documented to make of a failed Pod.

use crate::{
    api::{Job, OnExitCodes, OnPodCondition, Phase, Pod, Str},
    events::Cluster,
    releases::{Component, K8sGate, Kcm},
};

/// The action of the first rule that matches. `None` also where the controller does not wait for a Pod to fail.
pub fn action(cluster: &Cluster, job: &Job, pod: &Pod) -> Option<Str> {
    let policy = job.spec.pod_failure_policy.as_ref().filter(|_| pod.status.phase == Phase::Failed)?;
    let release = &cluster.installation(Component::ControllerManager)?.release;
    if !release.has(K8sGate::JobPodFailurePolicy) || !release.has(Kcm::PolicyJudgesEndedPods) && pod.meta.is_deleting()
    {
        return None;
    }
    let mut rules = policy.rules.iter();
    let rule = rules.find(|rule| {
        rule.on_exit_codes.as_ref().is_some_and(|codes| has_exit_code(pod, codes))
            || rule.on_pod_conditions.iter().any(|pattern| has_condition(pod, pattern))
    })?;
    (rule.action != "FailIndex" || release.has(K8sGate::JobBackoffLimitPerIndex)).then_some(rule.action)
}

fn has_exit_code(pod: &Pod, codes: &OnExitCodes) -> bool {
    let containers = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    let named = containers.filter(|container| codes.container_name.is_none_or(|name| name == container.name));
    let mut failures = named.filter_map(|it| it.state.terminated.as_ref()).map(|it| it.exit_code).filter(|it| *it != 0);
    failures.any(|code| codes.values.contains(&code) != (codes.operator == "NotIn"))
}

fn has_condition(pod: &Pod, pattern: &OnPodCondition) -> bool {
    let conditions = &pod.status.conditions;
    match pattern.status.as_str() {
        "False" => conditions.is_false(&pattern.r#type),
        "Unknown" => {
            conditions.find(&pattern.r#type).is_some_and(|it| !it.is_true() && !conditions.is_false(&it.r#type))
        }
        _ => conditions.is_true(&pattern.r#type),
    }
}
