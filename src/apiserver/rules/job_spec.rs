//! Validation of a Job's spec, on create and again on update: `ValidateJobSpec`.

use super::{
    job_policies, pod_spec, syntax,
    value::{Json, non_negative, one_of, too_long},
};
use crate::{
    api::JobSpec,
    apiserver::{FieldErrors, formats},
    releases::Release,
};

const LARGEST_INDEXED: i32 = 100_000;
/// With per-index limits and more completions than [`LARGEST_INDEXED`], the index lists must stay short.
const LARGEST_WITH_MANY_COMPLETIONS: i32 = 10_000;
const LONGEST_MANAGER: usize = 63;

pub fn validate(release: &Release, old: Option<&JobSpec>, spec: &JobSpec, errors: &mut FieldErrors) {
    non_negative("spec.parallelism", spec.parallelism, errors);
    non_negative("spec.completions", spec.completions, errors);
    non_negative("spec.activeDeadlineSeconds", spec.active_deadline_seconds, errors);
    non_negative("spec.backoffLimit", spec.backoff_limit, errors);
    non_negative("spec.ttlSecondsAfterFinished", spec.ttl_seconds_after_finished, errors);
    non_negative("spec.backoffLimitPerIndex", spec.backoff_limit_per_index, errors);
    non_negative("spec.maxFailedIndexes", spec.max_failed_indexes, errors);
    if spec.max_failed_indexes.is_some() && spec.backoff_limit_per_index.is_none() {
        errors.required("spec.backoffLimitPerIndex", "when maxFailedIndexes is specified");
    }
    if let Some(manager) = spec.managed_by {
        validate_manager(&manager, errors);
    }
    validate_completion_mode(spec, errors);
    job_policies::validate(release, spec, errors);
    job_policies::validate_scheduling(old, spec, errors);
    validate_template(old, spec, errors);
    let Some(selector) = &spec.selector else {
        errors.required("spec.selector", "");
        return report_mismatch(spec, errors);
    };
    if old.is_none_or(|old| old.selector != spec.selector) {
        syntax::check_selector("spec.selector", selector, errors);
    }
    if !selector.matches(&spec.template.meta.labels) {
        report_mismatch(spec, errors);
    }
}

fn report_mismatch(spec: &JobSpec, errors: &mut FieldErrors) {
    let labels = Json(&spec.template.meta.labels);
    errors.invalid("spec.template.metadata.labels", labels, "`selector` does not match template `labels`");
}

/// `IsDomainPrefixedPath`.
fn validate_manager(manager: &str, errors: &mut FieldErrors) {
    let path = "spec.managedBy";
    if manager.is_empty() {
        return errors.required(path, "");
    }
    for (part, problem) in formats::domain_prefixed_path(manager) {
        errors.invalid(path, part, problem);
    }
    if manager.len() > LONGEST_MANAGER {
        too_long(path, LONGEST_MANAGER, errors);
    }
}

fn validate_completion_mode(spec: &JobSpec, errors: &mut FieldErrors) {
    match spec.completion_mode.unwrap_or_default().as_str() {
        "Indexed" => validate_indexed(spec, errors),
        "NonIndexed" => {
            let limits =
                [("backoffLimitPerIndex", spec.backoff_limit_per_index), ("maxFailedIndexes", spec.max_failed_indexes)];
            for (field, limit) in limits.into_iter().filter(|(_, limit)| limit.is_some()) {
                errors.invalid(format_args!("spec.{field}"), Json(limit), "requires indexed completion mode");
            }
        }
        other => errors.unsupported("spec.completionMode", other, &["NonIndexed", "Indexed"]),
    }
}

fn validate_indexed(spec: &JobSpec, errors: &mut FieldErrors) {
    let (parallelism, failed) =
        (("spec.parallelism", spec.parallelism), ("spec.maxFailedIndexes", spec.max_failed_indexes));
    let cap = |(path, value): (&str, Option<i32>), largest: i32, when: &str, errors: &mut FieldErrors| {
        if let Some(value) = value.filter(|value| *value > largest) {
            errors.invalid(path, value, format_args!("must be less than or equal to {largest}{when}"));
        }
    };
    if spec.completions.is_none() {
        errors.required("spec.completions", "when completion mode is Indexed");
    }
    cap(parallelism, LARGEST_INDEXED, " when completion mode is Indexed", errors);
    if spec.completions.is_some() && spec.max_failed_indexes > spec.completions {
        errors.invalid(failed.0, Json(failed.1), "must be less than or equal to completions");
    }
    cap(failed, LARGEST_INDEXED, "", errors);
    if spec.completions > Some(LARGEST_INDEXED) && spec.backoff_limit_per_index.is_some() {
        if spec.max_failed_indexes.is_none() {
            errors.required(failed.0, format_args!("must be specified when completions is above {LARGEST_INDEXED}"));
        }
        let when = format!(" when completions are above {LARGEST_INDEXED} and used with backoff limit per index");
        cap(parallelism, LARGEST_WITH_MANY_COMPLETIONS, &when, errors);
        cap(failed, LARGEST_WITH_MANY_COMPLETIONS, &when, errors);
    }
}

fn validate_template(old: Option<&JobSpec>, spec: &JobSpec, errors: &mut FieldErrors) {
    let template = &spec.template;
    if old.is_none_or(|old| old.template.meta != template.meta) {
        syntax::check_labels("spec.template.labels", &template.meta.labels, errors);
        syntax::check_annotations("spec.template.annotations", &template.meta.annotations, errors);
    }
    if old.is_none_or(|old| old.template.spec != template.spec) {
        pod_spec::validate("spec.template.spec", &template.spec, errors);
    }
    let path = "spec.template.spec.restartPolicy";
    match template.spec.restart_policy.as_str() {
        "Always" => errors.required(path, "valid values: \"OnFailure\", \"Never\""),
        "OnFailure" if spec.pod_failure_policy.is_some() => {
            errors.invalid(path, "OnFailure", "only \"Never\" is supported when podFailurePolicy is specified");
        }
        policy => one_of(path, policy, &["OnFailure", "Never"], errors),
    }
}
