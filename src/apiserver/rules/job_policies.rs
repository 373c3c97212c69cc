//! Validation of a Job's failure, success, replacement and scheduling policies.

use std::fmt::Display;

use super::{
    indexes, syntax,
    value::{Json, at_most, non_negative, one_of, too_long, unchanged},
};
use crate::{
    api::{JobSpec, OnExitCodes, PodFailureRule, SuccessPolicy, SuccessRule},
    apiserver::FieldErrors,
    releases::{Api, Release},
};

const MOST_RULES: usize = 20;
const MOST_EXIT_CODES: usize = 255;
const LONGEST_INDEX_LIST: usize = 64 * 1024;

pub fn validate(release: &Release, spec: &JobSpec, errors: &mut FieldErrors) {
    if let Some(policy) = &spec.pod_failure_policy {
        at_most("spec.podFailurePolicy.rules", policy.rules.len(), MOST_RULES, errors);
        for (at, rule) in policy.rules.iter().enumerate() {
            let path = format_args!("spec.podFailurePolicy.rules[{at}]");
            validate_action(release, format_args!("{path}.action"), spec, rule, errors);
            validate_failure_rule(path, spec, rule, errors);
        }
    }
    if let Some(policy) = &spec.success_policy {
        validate_success_policy(spec, policy, errors);
    }
    if let Some(policy) = spec.pod_replacement_policy {
        let supported: &[&str] =
            if spec.pod_failure_policy.is_some() { &["Failed"] } else { &["Failed", "TerminatingOrFailed"] };
        one_of("spec.podReplacementPolicy", &policy, supported, errors);
    }
}

/// Of `spec.scheduling` only a gang's `minCount` may change, and it may not exceed `parallelism`.
pub fn validate_scheduling(old: Option<&JobSpec>, spec: &JobSpec, errors: &mut FieldErrors) {
    let split = |spec: &JobSpec| {
        let mut scheduling = spec.rest.get("scheduling").cloned();
        let gang = scheduling.as_mut().and_then(|it| it.pointer_mut("/schedulingPolicy/gang")?.as_object_mut());
        (gang.and_then(|gang| gang.remove("minCount")?.as_i64()), scheduling)
    };
    let ((least, fixed), parallelism) = (split(spec), spec.parallelism.unwrap_or(1));
    if let Some(least) = least.filter(|least| *least > parallelism.into()) {
        let detail = format_args!("must not be greater than parallelism ({parallelism})");
        errors.invalid("spec.scheduling.schedulingPolicy.gang.minCount", least, detail);
    }
    if let Some(old) = old {
        unchanged("spec.scheduling", &split(old).1, &fixed, errors);
    }
}

fn required_one_of(path: impl Display, value: &str, supported: &[&str], errors: &mut FieldErrors) {
    if value.is_empty() {
        errors.required(path, format!("valid values: {supported:?}").replace(',', ""));
    } else {
        one_of(path, value, supported, errors);
    }
}

fn validate_action(
    release: &Release,
    path: impl Display,
    spec: &JobSpec,
    rule: &PodFailureRule,
    errors: &mut FieldErrors,
) {
    if !release.has(Api::FailIndexKnown) {
        required_one_of(path, &rule.action, &["Count", "FailJob", "Ignore"], errors);
    } else if rule.action == "FailIndex" && spec.backoff_limit_per_index.is_none() {
        errors.invalid(path, rule.action, "requires the backoffLimitPerIndex to be set");
    } else {
        required_one_of(path, &rule.action, &["Count", "FailIndex", "FailJob", "Ignore"], errors);
    }
}

/// `validatePodFailurePolicyRule`.
fn validate_failure_rule(path: impl Display, spec: &JobSpec, rule: &PodFailureRule, errors: &mut FieldErrors) {
    if let Some(codes) = &rule.on_exit_codes {
        validate_exit_codes(format_args!("{path}.onExitCodes"), spec, codes, errors);
    }
    at_most(format_args!("{path}.onPodConditions"), rule.on_pod_conditions.len(), MOST_RULES, errors);
    for (at, pattern) in rule.on_pod_conditions.iter().enumerate() {
        let path = format_args!("{path}.onPodConditions[{at}]");
        syntax::check(format_args!("{path}.type"), &pattern.r#type, syntax::qualified_name, errors);
        one_of(format_args!("{path}.status"), &pattern.status, &["False", "True", "Unknown"], errors);
    }
    let detail = match (rule.on_exit_codes.is_some(), !rule.on_pod_conditions.is_empty()) {
        (true, true) => "specifying both OnExitCodes and OnPodConditions is not supported",
        (false, false) => "specifying one of OnExitCodes and OnPodConditions is required",
        _ => return,
    };
    errors.push(path, "Invalid value", detail);
}

fn validate_exit_codes(path: impl Display, spec: &JobSpec, codes: &OnExitCodes, errors: &mut FieldErrors) {
    required_one_of(format_args!("{path}.operator"), &codes.operator, &["In", "NotIn"], errors);
    let is_unknown = |name: &_| spec.template.spec.all_containers().all(|container| container.name != *name);
    if let Some(name) = codes.container_name.filter(is_unknown) {
        let detail = "must be one of the container or initContainer names in the pod template";
        errors.invalid(format_args!("{path}.containerName"), name, detail);
    }
    let (path, values) = (format_args!("{path}.values"), &codes.values);
    if values.is_empty() {
        errors.invalid(path, Json(values), "at least one value is required");
    }
    at_most(path, values.len(), MOST_EXIT_CODES, errors);
    for (at, value) in values.iter().enumerate() {
        if *value == 0 && codes.operator == "In" {
            errors.invalid(format_args!("{path}[{at}]"), value, "must not be 0 for the In operator");
        }
        if values[..at].contains(value) {
            errors.duplicate(format_args!("{path}[{at}]"), value);
        }
    }
    if !values.is_sorted() {
        errors.invalid(path, Json(values), "must be ordered");
    }
}

fn validate_success_policy(spec: &JobSpec, policy: &SuccessPolicy, errors: &mut FieldErrors) {
    if !spec.is_indexed() {
        return errors.invalid("spec.successPolicy", Json(policy), "requires indexed completion mode");
    }
    let path = "spec.successPolicy.rules";
    if policy.rules.is_empty() {
        errors.required(path, "at least one rules must be specified when the successPolicy is specified");
    }
    at_most(path, policy.rules.len(), MOST_RULES, errors);
    let Some(completions) = spec.completions else { return };
    for (at, rule) in policy.rules.iter().enumerate() {
        validate_success_rule(format_args!("{path}[{at}]"), rule, completions, errors);
    }
}

fn validate_success_rule(path: impl Display, rule: &SuccessRule, completions: i32, errors: &mut FieldErrors) {
    if rule.succeeded_count.is_none() && rule.succeeded_indexes.is_none() {
        errors.required(&path, "at least one of succeededCount or succeededIndexes must be specified");
    }
    let listed = rule.succeeded_indexes.map(|list| {
        let path = format_args!("{path}.succeededIndexes");
        if list.len() > LONGEST_INDEX_LIST {
            too_long(path, LONGEST_INDEX_LIST, errors);
        }
        let parsed = indexes::parse(&list, completions);
        let parsed =
            parsed.map_err(|why| errors.invalid(path, list, format_args!("error parsing succeededIndexes: {why}")));
        parsed.map_or(0, |runs| runs.iter().map(|run| run.end() - run.start() + 1).sum())
    });
    let Some(count) = rule.succeeded_count else { return };
    let path = format_args!("{path}.succeededCount");
    non_negative(path, Some(count), errors);
    let bounds =
        [(Some(completions), "specified completions"), (listed, "indexes in the specified succeededIndexes field")];
    for (bound, what) in bounds {
        if let Some(bound) = bound.filter(|bound| count > *bound) {
            errors.invalid(path, count, format_args!("must be less than or equal to {bound} (the number of {what})"));
        }
    }
}
