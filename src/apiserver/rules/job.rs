//! The Job strategy: defaults, gated fields, the generated selector, and what an update may change.

use super::{
    job_spec, job_template, pod_defaults, pod_spec, syntax,
    value::{Json, unchanged},
};
use crate::{
    api::{JOB_TRACKING_FINALIZER, Job, JobSpec, Labels, Str},
    apiserver::FieldErrors,
    releases::{Api, K8sGate, Release},
};

const PREFIXED_UID: &str = "batch.kubernetes.io/controller-uid";
const PREFIXED_NAME: &str = "batch.kubernetes.io/job-name";

/// `SetDefaults_Job`.
pub fn default(release: &Release, job: &mut Job) {
    let mut spec = JobSpec::clone(&job.spec);
    if spec.parallelism.is_none() {
        (spec.parallelism, spec.completions) = (Some(1), spec.completions.or(Some(1)));
    }
    spec.backoff_limit.get_or_insert(if spec.backoff_limit_per_index.is_some() { i32::MAX } else { 6 });
    spec.completion_mode.get_or_insert_with(|| "NonIndexed".into());
    spec.suspend.get_or_insert(false);
    if release.has(Api::ManualSelectorDefaulted) {
        spec.manual_selector.get_or_insert(false);
    }
    if release.has(K8sGate::JobPodReplacementPolicy) {
        let policy = if spec.pod_failure_policy.is_some() { "Failed" } else { "TerminatingOrFailed" };
        spec.pod_replacement_policy.get_or_insert_with(|| policy.into());
    }
    for rule in spec.pod_failure_policy.iter_mut().flat_map(|policy| policy.rules.iter_mut()) {
        let unset = rule.on_pod_conditions.iter_mut().filter(|pattern| pattern.status.is_empty());
        unset.for_each(|pattern| pattern.status = "True".into());
    }
    if !pod_defaults::are_filled(&spec.template.spec) {
        pod_defaults::fill(&mut spec.template.spec);
    }
    if spec != *job.spec {
        job.spec = spec.into();
    }
    inherit_labels(job);
}

fn inherit_labels(job: &mut Job) {
    if job.meta.labels.is_empty() && !job.spec.template.meta.labels.is_empty() {
        job.meta.labels = job.spec.template.meta.labels.clone();
    }
}

/// `PrepareForCreate` and `PrepareForUpdate`.
pub fn prepare(release: &Release, old: Option<&Job>, job: &mut Job) {
    if old.is_none() && job.spec.manual_selector != Some(true) {
        generate_selector(release, job);
    }
    if old.is_none_or(|old| old.spec != job.spec) {
        drop_gated_fields(release, old.map(|old| &*old.spec), &mut job.spec);
        pod_spec::drop_gated_fields(release, old.map(|old| &*old.spec.template.spec), &mut job.spec.template.spec);
    }
    if !release.has(Api::NoTrackingAnnotation) {
        let enabled = release.has(K8sGate::JobTrackingWithFinalizers);
        let had = old.is_some_and(is_annotated);
        if enabled && old.is_none() || had && !release.has(Api::TrackingAnnotationRemovable) {
            job.meta.annotations.insert(JOB_TRACKING_FINALIZER, "");
        } else if !enabled && !had {
            job.meta.annotations.remove(JOB_TRACKING_FINALIZER);
        }
    }
}

fn is_annotated(job: &Job) -> bool {
    job.meta.annotations.contains(JOB_TRACKING_FINALIZER)
}

/// The labels that tie Pods to the Job. The last one is what its selector uses.
fn generated_labels(job: &Job, prefixed: bool) -> impl Iterator<Item = (&'static str, Str)> + use<> {
    let (name, uid) = (job.meta.name, job.meta.uid);
    let labels = [("job-name", name), ("controller-uid", uid), (PREFIXED_NAME, name), (PREFIXED_UID, uid)];
    labels.into_iter().take(if prefixed { 4 } else { 2 })
}

/// `generateSelector`. A label that the user set is kept, for validation to judge.
fn generate_selector(release: &Release, job: &mut Job) {
    let prefixed = release.has(Api::PrefixedLabels);
    let add = |labels: &mut Labels, (key, value): (&str, Str)| {
        if !labels.contains(key) {
            labels.insert(key, value);
        }
    };
    // Labels inherited from the template are the same map upstream, so they gain the generated ones too.
    let inherits = job.meta.labels == job.spec.template.meta.labels;
    generated_labels(job, prefixed).for_each(|label| add(&mut job.spec.template.meta.labels, label));
    if let Some(label) = generated_labels(job, prefixed).last() {
        add(&mut job.spec.selector.get_or_insert_default().match_labels, label);
    }
    if inherits {
        job.meta.labels = job.spec.template.meta.labels.clone();
    }
}

/// A field whose gate is off is dropped, unless the stored Job has it.
fn drop_gated_fields(release: &Release, old: Option<&JobSpec>, spec: &mut JobSpec) {
    let drops = |gate: K8sGate, has: fn(&JobSpec) -> bool| !release.has(gate) && !old.is_some_and(has);
    if drops(K8sGate::JobPodFailurePolicy, |old| old.pod_failure_policy.is_some()) {
        spec.pod_failure_policy = None;
    }
    if drops(K8sGate::JobSuccessPolicy, |old| old.success_policy.is_some()) {
        spec.success_policy = None;
    }
    if drops(K8sGate::JobPodReplacementPolicy, |old| old.pod_replacement_policy.is_some()) {
        spec.pod_replacement_policy = None;
    }
    if drops(K8sGate::JobBackoffLimitPerIndex, |old| old.backoff_limit_per_index.is_some()) {
        spec.backoff_limit_per_index = None;
    }
    if drops(K8sGate::JobBackoffLimitPerIndex, |old| old.max_failed_indexes.is_some()) {
        spec.max_failed_indexes = None;
    }
    if drops(K8sGate::WorkloadWithJob, |old| old.rest.contains("scheduling")) {
        spec.rest.remove("scheduling");
    }
    // These two are dropped only on create. Afterwards they are immutable instead.
    if drops(K8sGate::JobManagedBy, |_| true) {
        spec.managed_by = None;
    }
    if drops(K8sGate::JobBackoffLimitPerIndex, |_| true) && release.has(Api::FailIndexKnown) {
        spec.pod_failure_policy.iter_mut().for_each(|policy| policy.rules.retain(|rule| rule.action != "FailIndex"));
    }
}

/// `ValidateJob`, and `ValidateJobUpdate` after it.
pub fn validate(release: &Release, old: Option<&Job>, job: &Job, errors: &mut FieldErrors) {
    if !release.has(Api::NoTrackingAnnotation) && is_annotated(job) && old.is_some_and(|old| !is_annotated(old)) {
        errors.forbidden(format_args!("metadata.annotations[{JOB_TRACKING_FINALIZER}]"), "cannot add this annotation");
    }
    if old.is_some_and(|old| old.spec == job.spec) {
        return;
    }
    if job.spec.manual_selector != Some(true) && (old.is_none() || !release.has(Api::GeneratedLabelsMutable)) {
        validate_generated_selector(release, old, job, errors);
    }
    job_spec::validate(release, old.map(|old| &*old.spec), &job.spec, errors);
    if let Some(completions @ 1..) = job.spec.completions.filter(|_| job.spec.is_indexed()) {
        let hostname = format!("{}-{}", job.meta.name, completions - 1);
        if !syntax::dns_label(&hostname).is_empty() {
            let detail = format_args!("will not able to create pod with invalid DNS label: {hostname}");
            errors.invalid("metadata.name", job.meta.name, detail);
        }
    }
    if let Some(old) = old {
        validate_update(release, old, &job.spec, errors);
    }
}

/// `validateGeneratedSelector`. A Job from before the prefixed labels need not gain them.
fn validate_generated_selector(release: &Release, old: Option<&Job>, job: &Job, errors: &mut FieldErrors) {
    let Some(selector) = &job.spec.selector else { return };
    let had_prefixed =
        |old: &Job| [PREFIXED_NAME, PREFIXED_UID].iter().all(|key| old.spec.template.meta.labels.contains(key));
    let prefixed = release.has(Api::PrefixedLabels) && old.is_none_or(had_prefixed);
    let labels = &job.spec.template.meta.labels;
    for (key, value) in generated_labels(job, prefixed) {
        let (path, detail) = (format_args!("spec.template.metadata.labels[{key}]"), format_args!("must be '{value}'"));
        match labels.get(key) {
            None => errors.required(path, detail),
            Some(found) if *found != value => errors.invalid(path, Json(labels), detail),
            Some(_) => {}
        }
    }
    if !selector.matches(&generated_labels(job, prefixed).map(|(key, value)| (key.into(), value)).collect()) {
        errors.invalid("spec.selector", Json(selector), "`selector` not auto-generated");
    }
}

/// `ValidateJobSpecUpdate`.
fn validate_update(release: &Release, stored: &Job, new: &JobSpec, errors: &mut FieldErrors) {
    let old = &stored.spec;
    if !new.is_indexed() || !release.has(K8sGate::ElasticIndexedJob) {
        unchanged("spec.completions", &old.completions, &new.completions, errors);
    } else if new.completions.is_some() && ![old.completions, new.parallelism].contains(&new.completions) {
        let detail = "can only be modified in tandem with spec.parallelism";
        errors.invalid("spec.completions", Json(new.completions), detail);
    }
    unchanged("spec.selector", &old.selector, &new.selector, errors);
    job_template::validate_update(release, stored, &new.template, errors);
    unchanged("spec.completionMode", &old.completion_mode, &new.completion_mode, errors);
    unchanged("spec.podFailurePolicy", &old.pod_failure_policy, &new.pod_failure_policy, errors);
    unchanged("spec.backoffLimitPerIndex", &old.backoff_limit_per_index, &new.backoff_limit_per_index, errors);
    unchanged("spec.managedBy", &old.managed_by, &new.managed_by, errors);
    unchanged("spec.successPolicy", &old.success_policy, &new.success_policy, errors);
}

/// Whether the labels that a Job's template got for its selector still name the Job.
pub fn has_generated_labels(labels: &Labels, uid: Str) -> bool {
    labels.value("controller-uid") == uid && (labels.value(PREFIXED_UID) == uid || !labels.contains(PREFIXED_NAME))
}
