//! The validation that jobs of every kind share: `jobframework.ValidateJobOnCreate` and `ValidateJobOnUpdate`.

use std::fmt::Display;

use super::super::marks::{self, ELASTIC_JOB, Identifier, MAX_EXEC_TIME, PREBUILT_WORKLOAD, PRIORITY_CLASS};
use crate::{
    api::{ADMISSION_GATED_BY, Kind, Labels, Meta, QUEUE_NAME},
    apiserver::{FieldErrors, formats},
    releases::{KueueApi, KueueGate, KueueJobs, Release},
};

const LONGEST_GATE: usize = 63;

/// A job as these rules see it.
#[derive(Clone, Copy)]
pub struct ReviewedJob<'a> {
    pub kind: Kind,
    pub api_version: &'static str,
    pub takes_prebuilt_workload: fn(&Release) -> bool,
    pub meta: &'a Meta,
    pub suspended: bool,
}

/// The field path of a label or an annotation.
pub fn path(field: &str, key: &str) -> impl Display {
    format!("metadata.{field}[{key}]")
}

/// `ValidateLabelAsCRDName` and `ValidateAnnotationAsCRDName`.
pub fn validate_as_crd_name(field: &str, entries: &Labels, key: &str, errors: &mut FieldErrors) {
    let Some(value) = entries.get(key) else { return };
    let problems = formats::dns_subdomain(value);
    if !problems.is_empty() {
        errors.invalid(path(field, key), value, problems.join(","));
    }
}

pub fn validate_job_on_create(job: ReviewedJob, release: &Release, errors: &mut FieldErrors) {
    validate_as_crd_name("labels", &job.meta.labels, QUEUE_NAME, errors);
    if !release.has(KueueJobs::QueueLabelOnly) {
        validate_as_crd_name("annotations", &job.meta.annotations, QUEUE_NAME, errors);
    }
    validate_create_for_prebuilt_workload(job, release, errors);
    if let Some(text) = job.meta.labels.get(MAX_EXEC_TIME).filter(|_| release.has(KueueApi::MaximumExecutionTime)) {
        match marks::atoi(text) {
            Err(why) => errors.invalid(path("labels", MAX_EXEC_TIME), text, why),
            Ok(seconds @ ..=0) => errors.invalid(path("labels", MAX_EXEC_TIME), seconds, "should be greater than 0"),
            Ok(_) => {}
        }
    }
    if job.kind != Kind::Job && release.has(KueueJobs::ElasticUseValidated) && marks::is_elastic(job.meta, release) {
        errors.forbidden(path("annotations", ELASTIC_JOB), format!("elastic job is not supported for {}", gvk(job)));
    }
    check_admission_gates(release, None, job.meta, errors);
}

/// `has_default_queue` says whether the namespace has a LocalQueue named `default`.
pub fn validate_job_on_update(
    old: ReviewedJob,
    new: ReviewedJob,
    has_default_queue: impl Fn() -> bool,
    release: &Release,
    errors: &mut FieldErrors,
) {
    let [was, is] = [old, new].map(|job| marks::queue_name_for_object(job.meta, release));
    if !new.suspended && was != is {
        errors.immutable(path("labels", QUEUE_NAME), is);
    }
    let keeps_queue = release.has(KueueJobs::DefaultQueueNotRemovable) && release.has(KueueGate::LocalQueueDefaulting);
    if keeps_queue && is.is_empty() && !was.is_empty() && has_default_queue() {
        errors.invalid(path("labels", QUEUE_NAME), "", "queue-name must not be empty in namespace with default queue");
    }
    validate_update_for_prebuilt_workload(old, new, release, errors);
    let [was, is] = [old, new].map(|job| job.meta.labels.value(MAX_EXEC_TIME));
    if release.has(KueueApi::MaximumExecutionTime) && was != is && !(old.suspended && new.suspended) {
        errors.immutable(path("labels", MAX_EXEC_TIME), is);
    }
    validate_update_for_workload_priority_class_name(old, new, release, errors);
    let [was, is] = [old, new].map(|job| marks::is_elastic(job.meta, release));
    if release.has(KueueJobs::SlicesMarkedElastic) && was != is {
        // The path named a label until the annotation's other rules arrived.
        let field = if release.has(KueueJobs::ElasticUseValidated) { "annotations" } else { "labels" };
        errors.immutable(path(field, ELASTIC_JOB), is);
    }
    check_admission_gates(release, Some(old.meta), new.meta, errors);
}

/// The rules for the `admission-gated-by` annotation, of a job or of a Workload.
pub fn check_admission_gates(release: &Release, old: Option<&Meta>, new: &Meta, errors: &mut FieldErrors) {
    if release.has(KueueGate::AdmissionGatedBy) {
        old.into_iter().for_each(|old| validate_admission_gated_by_annotation_on_update(old, new, errors));
        validate_admission_gated_by_annotation_format(new, errors);
    }
}

/// A `GroupVersionKind` as `%q` prints it.
fn gvk(job: ReviewedJob) -> String {
    let no_group = if job.kind.group().is_empty() { "/" } else { "" };
    format!("\"{no_group}{}, Kind={}\"", job.api_version, job.kind.name())
}

fn validate_create_for_prebuilt_workload(job: ReviewedJob, release: &Release, errors: &mut FieldErrors) {
    let Identifier { field, entries } = Identifier::locate(job.meta, PREBUILT_WORKLOAD, release);
    validate_as_crd_name(field, entries, PREBUILT_WORKLOAD, errors);
    if !(job.takes_prebuilt_workload)(release) && entries.contains(PREBUILT_WORKLOAD) {
        errors.forbidden(path(field, PREBUILT_WORKLOAD), format!("Is not supported for {}", gvk(job)));
    }
}

fn validate_update_for_prebuilt_workload(
    old: ReviewedJob,
    new: ReviewedJob,
    release: &Release,
    errors: &mut FieldErrors,
) {
    if (new.suspended && release.has(KueueJobs::PrebuiltMutableWhileSuspended))
        || (release.has(KueueJobs::SlicesMarkedElastic) && marks::is_elastic(old.meta, release))
    {
        return validate_create_for_prebuilt_workload(new, release, errors);
    }
    let [was, is] = [old, new].map(|job| marks::prebuilt_workload_name_for(job.meta, release).unwrap_or_default());
    if was != is {
        errors.immutable(path(Identifier::locate(new.meta, PREBUILT_WORKLOAD, release).field, PREBUILT_WORKLOAD), is);
    }
}

fn validate_update_for_workload_priority_class_name(
    old: ReviewedJob,
    new: ReviewedJob,
    release: &Release,
    errors: &mut FieldErrors,
) {
    let [was, is] = [old, new].map(|job| marks::workload_priority_class_name(job.meta));
    if was == is {
        return;
    }
    let may_change = match new.suspended {
        true => release.has(KueueJobs::PriorityLabelMutable),
        false => release.has(KueueJobs::PriorityMutableRunning) && !was.is_empty(),
    };
    let is_removed = is.is_empty() && release.has(KueueJobs::PriorityLabelNotRemovable);
    if may_change && !is_removed {
        return;
    }
    let why = match release.has(KueueJobs::PriorityRefusalsExplained) {
        true if is_removed => "WorkloadPriorityClass cannot be removed from a workload",
        true if was.is_empty() => "WorkloadPriorityClass cannot be added to a non-suspended workload",
        _ => "field is immutable",
    };
    errors.invalid(path("labels", PRIORITY_CLASS), is, why);
}

fn gates(meta: &Meta) -> impl Iterator<Item = &'static str> {
    let list = meta.annotations.value(ADMISSION_GATED_BY).as_str();
    list.split(',').map(str::trim).filter(|_| !list.is_empty())
}

fn validate_admission_gated_by_annotation_on_update(old: &Meta, new: &Meta, errors: &mut FieldErrors) {
    if gates(new).any(|gate| gates(old).all(|kept| kept != gate)) {
        let had_none = gates(old).next().is_none();
        let why = if had_none {
            "cannot add admission gate after creation"
        } else {
            "can only remove gates, not add new ones"
        };
        errors.forbidden(path("annotations", ADMISSION_GATED_BY), why);
    }
}

fn validate_admission_gated_by_annotation_format(meta: &Meta, errors: &mut FieldErrors) {
    let list = meta.annotations.value(ADMISSION_GATED_BY);
    for (position, gate) in gates(meta).enumerate() {
        let at = path("annotations", ADMISSION_GATED_BY);
        if gate.is_empty() {
            errors.invalid(at, list, "cannot contain empty gate names");
        } else if gates(meta).take(position).any(|earlier| earlier == gate) {
            errors.invalid(at, list, format!("duplicate gate name: {gate}"));
        } else {
            formats::domain_prefixed_path(gate).into_iter().for_each(|(part, why)| errors.invalid(&at, part, why));
            if gate.len() > LONGEST_GATE {
                errors.push(at, "Too long", format!("may not be more than {LONGEST_GATE} bytes"));
            }
        }
    }
}
