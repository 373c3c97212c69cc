//! What JobSet's validating webhook lets an update change.

use super::schema::served;
use crate::{
    api::{JOBSET_MANAGED_BY_LABEL, JobSet, JobSpec, PodTemplate, ReplicatedJob, Typed},
    apiserver::{Error, FieldErrors, Reason},
    releases::{JobSetBehaviour as B, JobSetGate, Release},
};

/// Undoes each change that is allowed, and then expects the old replicated jobs.
pub fn validate_update(old: &JobSet, new: &JobSet, release: &Release) -> Result<(), Error> {
    let old = &served(old, release);
    let mut errors = FieldErrors::default();
    let is_editable = old.is_suspended() || new.is_suspended() && release.has(B::SuspendAndRestoreAllowed);
    let mut undone = new.spec.replicated_jobs.clone();
    if undone != old.spec.replicated_jobs {
        for (at, replicated) in undone.iter_mut().enumerate() {
            let was = if !release.has(B::UpdateChecksLength) {
                old.spec.replicated_jobs.get(at)
            } else {
                old.replicated_job(replicated.name)
            };
            match was {
                None if is_editable && !release.has(B::UpdateChecksLength) => return Err(index_panic(at)),
                None => {}
                Some(was) => {
                    if release.has(JobSetGate::ElasticJobSet) && replicated.template.spec.is_indexed() {
                        undo_scaling(at, was, &mut replicated.template.spec, old.is_finished(), &mut errors);
                    }
                    if is_editable {
                        undo_scheduling(&was.template.spec.template, &mut replicated.template.spec.template, release);
                    }
                }
            }
        }
    }
    if undone != old.spec.replicated_jobs {
        errors.immutable("spec.replicatedJobs", Vec::from_iter(undone.iter().map(|replicated| replicated.name)));
    }
    check_manager(old, new, release, &mut errors);
    if release.has(B::RefusesAsInvalid) { errors.into_invalid(new.key()) } else { errors.into_denial() }
}

/// The crash of Go code that reads one past the end of a list.
fn index_panic(length: usize) -> Error {
    Error::new(Reason::Internal, format!("runtime error: index out of range [{length}] with length {length}"))
}

fn undo_scheduling(old: &PodTemplate, new: &mut PodTemplate, release: &Release) {
    new.spec.node_selector = old.spec.node_selector.clone();
    if release.has(B::PodMetadataMutable) {
        new.meta.labels = old.meta.labels.clone();
        new.meta.annotations = old.meta.annotations.clone();
        new.spec.tolerations = old.spec.tolerations.clone();
    }
    if release.has(B::GatesMutable) {
        new.spec.scheduling_gates = old.spec.scheduling_gates.clone();
    }
}

fn undo_scaling(at: usize, old: &ReplicatedJob, new: &mut JobSpec, is_finished: bool, errors: &mut FieldErrors) {
    let old = &old.template.spec;
    if (old.parallelism, old.completions) == (new.parallelism, new.completions) {
        return;
    }
    let path = format!("spec.replicatedJobs[{at}].template.spec");
    if is_finished {
        let why = "Cannot mutate parallelism or completions when JobSet is in a terminal state (Completed or Failed)";
        errors.forbidden(path, why);
    } else {
        let fields =
            [("parallelism", old.parallelism, new.parallelism), ("completions", old.completions, new.completions)];
        for (field, was, is) in fields {
            if let Some(count) = is.filter(|count| was != is && *count < 1) {
                errors.invalid(format_args!("{path}.{field}"), count, format_args!("{field} must be >= 1"));
            }
        }
        if let Some((_, completions)) = new.parallelism.zip(new.completions).filter(|(a, b)| a != b) {
            let why = "completions must be equal to parallelism for Elastic Indexed Jobs";
            errors.invalid(format_args!("{path}.completions"), completions, why);
        }
    }
    (new.parallelism, new.completions) = (old.parallelism, old.completions);
}

fn check_manager(old: &JobSet, new: &JobSet, release: &Release, errors: &mut FieldErrors) {
    let label = |set: &JobSet| set.meta.labels.value(JOBSET_MANAGED_BY_LABEL);
    if !release.has(B::NoManagedByLabel) && label(old) != label(new) {
        errors.immutable(format_args!("metadata.labels[{JOBSET_MANAGED_BY_LABEL}]"), label(new));
    }
    if old.spec.managed_by != new.spec.managed_by {
        let path = if release.has(B::ManagedByOptional) { "spec.managedBy" } else { "spec.labels[managedBy]" };
        errors.immutable(path, new.spec.managed_by.unwrap_or_else(|| "null".into()));
    }
}
