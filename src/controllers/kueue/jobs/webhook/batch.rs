//! The rules that `vjob.kb.io` has for a batch/Job alone. They apply with or without a queue name.

use super::{
    super::{
        batch::{EQUAL_COMPLETIONS, MIN_PARALLELISM, sync_completion_with_parallelism},
        generic::GenericJob,
        marks,
        topology_request::is_mentioned,
    },
    rules::path,
    topology::TemplateRules,
};
use crate::{
    api::{Job, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY},
    apiserver::FieldErrors,
    releases::{KueueGate, KueueJobs, Release},
    runtime::View,
};

pub fn validate(view: &View, old: Option<&Job>, new: &Job, errors: &mut FieldErrors) {
    validate_partial_admission_create(old, new, view.release(), errors);
    validate_sync_completion_create(new, view.release(), errors);
    if let Some(old) = old {
        validate_partial_admission_update(old, new, view.release(), errors);
    }
    if view.has(KueueGate::TopologyAwareScheduling) && is_mentioned(&new.spec.template.meta.annotations) {
        validate_topology_request(new, view.release(), errors);
    }
}

fn validate_topology_request(job: &Job, release: &Release, errors: &mut FieldErrors) {
    let (path, annotations) = ("spec.template.metadata", &job.spec.template.meta.annotations);
    let rules = TemplateRules { path, annotations, release };
    rules.validate_request(errors);
    for (key, mode) in [(REQUIRED_TOPOLOGY, "required"), (PREFERRED_TOPOLOGY, "preferred")] {
        if annotations.contains(key) && marks::is_elastic(&job.meta, release) {
            errors.forbidden(
                format_args!("{path}.annotations.{key}"),
                format_args!("{mode} topology is not supported with elastic jobs"),
            );
        }
    }
    rules.validate_against_count(job.spec.pod_count(), errors);
}

/// `validatePartialAdmissionCreate`, where an update runs it.
fn validate_partial_admission_create(old: Option<&Job>, job: &Job, release: &Release, errors: &mut FieldErrors) {
    let Some(text) = job.meta.annotations.get(MIN_PARALLELISM) else { return };
    let is_unchanged = old.is_some_and(|old| old.meta.annotations.value(MIN_PARALLELISM) == *text);
    if is_unchanged && release.has(KueueJobs::MinParallelismCheckedOnChange) {
        return;
    }
    let (at, pods) = (path("annotations", MIN_PARALLELISM), job.spec.pod_count());
    match marks::atoi(text) {
        Err(why) => errors.invalid(&at, text, why),
        Ok(minimum)
            if minimum <= 0
                || minimum as i32 >= pods
                || minimum >= pods.into() && release.has(KueueJobs::MinParallelismFitsInt32) =>
        {
            errors.invalid(&at, minimum, format!("should be between 0 and {}", i64::from(pods) - 1));
        }
        Ok(_) => {}
    }
    if release.has(KueueJobs::ElasticUseValidated) && marks::is_elastic(&job.meta, release) {
        errors.invalid(at, text, "partial admission and elastic job cannot be used together");
    }
}

fn validate_sync_completion_create(job: &Job, release: &Release, errors: &mut FieldErrors) {
    let Some(text) = job.meta.annotations.get(EQUAL_COMPLETIONS) else { return };
    let at = path("annotations", EQUAL_COMPLETIONS);
    match marks::parse_bool(text) {
        Err(why) => return errors.invalid(at, text, why),
        Ok(false) => return,
        Ok(true) => {}
    }
    if !job.spec.is_indexed() {
        errors.invalid(&at, text, "should not be enabled for NonIndexed jobs");
    }
    if job.spec.parallelism.unwrap_or(1) != job.spec.completions.unwrap_or(1) {
        let typo = if release.has(KueueJobs::EqualCompletionsRefusalSpelt) { "" } else { "is " };
        let why = format!("should be equal to parallelism when {EQUAL_COMPLETIONS} {typo}annotation is true");
        let value = job.spec.completions.map_or("null".to_owned(), |completions| completions.to_string());
        errors.invalid("spec.completions", format_args!("{value}"), why);
    }
}

fn validate_partial_admission_update(old: &Job, new: &Job, release: &Release, errors: &mut FieldErrors) {
    let was_stopped =
        if release.has(KueueJobs::ParallelismRestoreAllowed) { old.spec.is_suspended() } else { old.suspended() };
    if !was_stopped && old.spec.parallelism != new.spec.parallelism && old.meta.annotations.contains(MIN_PARALLELISM) {
        let why = "cannot change when partial admission is enabled and the job is not suspended";
        errors.forbidden("spec.parallelism", why);
    }
    if !old.suspended()
        && !new.suspended()
        && sync_completion_with_parallelism(old) != sync_completion_with_parallelism(new)
    {
        errors.forbidden(path("annotations", EQUAL_COMPLETIONS), "field is immutable while the job is not suspended");
    }
}
