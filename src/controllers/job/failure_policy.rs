//! What a `podFailurePolicy` makes of a failed Pod: `matchPodFailurePolicy`.

use super::{member::JobPod, sync::SyncContext};
use crate::{
    api::{OnExitCodes, PodFailurePolicy, PodFailureRule, Str, Typed, text},
    releases::K8sGate,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PolicyVerdict {
    Count,
    Ignore,
    FailIndex,
    /// With the message for the Job's condition.
    FailJob(Str),
}

impl SyncContext {
    pub fn failure_policy(&self) -> Option<&PodFailurePolicy> {
        self.job.spec.pod_failure_policy.as_ref().filter(|_| self.cx.has(K8sGate::JobPodFailurePolicy))
    }

    /// The first rule that matches wins. One whose action this release lacks is passed over.
    pub fn verdict(&self, pod: &JobPod) -> PolicyVerdict {
        let rules = self.failure_policy().into_iter().flat_map(|policy| policy.rules.iter().enumerate());
        let mut matching = rules.filter_map(|(at, rule)| Some((at, rule.action, evidence(rule, pod)?)));
        let verdict = matching.find_map(|(at, action, evidence)| match action.as_str() {
            "Count" => Some(PolicyVerdict::Count),
            "Ignore" => Some(PolicyVerdict::Ignore),
            "FailIndex" if self.cx.has(K8sGate::JobBackoffLimitPerIndex) => Some(PolicyVerdict::FailIndex),
            "FailJob" => Some(PolicyVerdict::FailJob(text!("{evidence} matching FailJob rule at index {at}"))),
            _ => None,
        });
        verdict.unwrap_or(PolicyVerdict::Count)
    }
}

/// What in the Pod matches the rule, as the start of a message.
fn evidence(rule: &PodFailureRule, pod: &JobPod) -> Option<String> {
    if let Some(codes) = &rule.on_exit_codes {
        let (container, code) = matching_exit(codes, pod)?;
        return Some(format!("Container {container} for pod {} failed with exit code {code}", pod.key().path()));
    }
    let condition = pod.status.conditions.iter().find(|condition| {
        let status = format!("{:?}", condition.status);
        rule.on_pod_conditions.iter().any(|pattern| pattern.r#type == condition.r#type && pattern.status == *status)
    })?;
    Some(format!("Pod {} has condition {}", pod.key().path(), condition.r#type))
}

fn matching_exit(codes: &OnExitCodes, pod: &JobPod) -> Option<(Str, i32)> {
    pod.container_statuses()
        .filter(|status| codes.container_name.is_none_or(|name| name == status.name))
        .filter_map(|status| Some((status.name, status.state.terminated.as_ref()?.exit_code)))
        .find(|(_, code)| *code != 0 && codes.values.contains(code) == (codes.operator == "In"))
}
