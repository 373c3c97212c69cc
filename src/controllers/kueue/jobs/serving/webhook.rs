//! What the webhooks of the serving kinds have in common. Unlike a job's, the mutating one runs on updates too.

use serde_json::Value;

use super::super::{
    marks::{self, ELASTIC_JOB, PRIORITY_CLASS},
    pod::spec_shape,
    scope, timeouts,
    webhook::{
        apply_default_labels,
        rules::{check_admission_gates, path, validate_as_crd_name},
    },
};
use crate::{
    api::{Labels, Meta, OfKind, PodSpec, QUEUE_NAME},
    apiserver::{Error, FieldErrors, Json, Review, Stage},
    releases::{KueueGate, Release},
    runtime::{Program, View, Webhook},
};

pub trait ServingWebhook: OfKind {
    /// The names of the mutating and the validating webhook.
    const WEBHOOKS: [&'static str; 2];

    /// Whether it is part of a set that another integration queues.
    fn is_managed_by_another_framework(&self) -> bool {
        false
    }

    fn ready_replicas(&self) -> i32;

    /// Makes the Pods of a queued set wait for their admission.
    fn mark_templates(&mut self, view: &View);

    /// The rules of this kind alone.
    fn validate(&self, view: &View, errors: &mut FieldErrors);

    /// What may not change while Kueue queues it.
    fn validate_queued_update(&self, view: &View, old: &Self, errors: &mut FieldErrors);
}

pub fn install<S: ServingWebhook>(program: &mut Program) {
    let [mutating, validating] = S::WEBHOOKS;
    program.webhook(Webhook::new(mutating, Stage::Mutate, default::<S>));
    program.webhook(Webhook::new(validating, Stage::Validate, validate::<S>));
}

/// The garbage collector must be able to release an object whose owner has gone.
fn should_be_suspended(view: &View, meta: &Meta) -> Result<bool, Error> {
    let is_let_go = meta.is_deleting() && view.has(KueueGate::SkipAncestorCheckForDeletedWorkloads);
    Ok(!is_let_go && scope::workload_should_be_suspended(view, meta)?)
}

fn default<S: ServingWebhook>(view: &View, review: &mut Review<S>) -> Result<(), Error> {
    let set = &mut *review.new;
    if !set.is_managed_by_another_framework() {
        apply_default_labels(view, set.meta_mut());
        if should_be_suspended(view, set.meta())? {
            set.mark_templates(view);
        }
    }
    Ok(())
}

/// Copies the queue and the priority class, if the set names them.
pub fn pass_on_labels(set: &Meta, labels: &mut Labels) {
    for key in [QUEUE_NAME, PRIORITY_CLASS].into_iter().filter(|key| !set.labels.value(key).is_empty()) {
        labels.insert(key, set.labels.value(key));
    }
}

fn validate<S: ServingWebhook>(view: &View, review: &mut Review<S>) -> Result<(), Error> {
    let (old, set, mut errors) = (review.old, &*review.new, FieldErrors::default());
    if set.is_managed_by_another_framework() {
        return Ok(());
    }
    let meta = set.meta();
    validate_as_crd_name("labels", &meta.labels, QUEUE_NAME, &mut errors);
    if marks::is_elastic(meta, view.release()) {
        let why =
            format_args!("elastic job is not supported for \"{}, Kind={}\"", S::KIND.newest_version(), S::KIND.name());
        errors.forbidden(path("annotations", ELASTIC_JOB), why);
    }
    set.validate(view, &mut errors);
    if let Some(old) = old {
        validate_labels(old.meta(), meta, old.ready_replicas() == 0, &mut errors);
    }
    check_admission_gates(view.release(), old.map(S::meta), meta, &mut errors);
    timeouts::validate(view.config(), old.map(S::meta), meta, &mut errors);
    if let Some(old) = old
        && should_be_suspended(view, meta)?
    {
        set.validate_queued_update(view, old, &mut errors);
    }
    errors.into_denial()
}

/// A set counts as suspended for as long as none of its replicas is ready, even if it has been admitted.
fn validate_labels(old: &Meta, new: &Meta, is_suspended: bool, errors: &mut FieldErrors) {
    let [was, is] = [old, new].map(|meta| meta.labels.value(QUEUE_NAME));
    if was != is && (!is_suspended || is.is_empty()) {
        errors.immutable(path("labels", QUEUE_NAME), is);
    }
    let [was, is] = [old, new].map(marks::workload_priority_class_name);
    let why = match (was.is_empty(), is.is_empty()) {
        (true, false) if !is_suspended => "WorkloadPriorityClass cannot be added to a non-suspended workload",
        (false, true) => "WorkloadPriorityClass cannot be removed from a workload",
        _ => return,
    };
    errors.invalid(path("labels", PRIORITY_CLASS), is, why);
}

/// `ValidateImmutablePodGroupPodSpec`: what a Pod's role is made from must stay as the Workload has it.
pub fn validate_immutable_shape(path: &str, [old, new]: [&PodSpec; 2], release: &Release, errors: &mut FieldErrors) {
    let [old, new] = [old, new].map(|spec| spec_shape(spec, release));
    let mut compare = |path: String, old: &Value, new: &Value| {
        if old != new {
            errors.immutable(path, Json(new));
        }
    };
    let added = new.as_object().into_iter().flatten().map(|(field, _)| field);
    for field in added.chain(old.as_object().into_iter().flatten().map(|(field, _)| field)) {
        match (&old[field], &new[field]) {
            (Value::Array(was), Value::Array(is)) if field.ends_with("ontainers") && was.len() == is.len() => {
                for (at, (was, is)) in was.iter().zip(is).enumerate() {
                    compare(format!("{path}.{field}[{at}].ports"), &was["ports"], &is["ports"]);
                    let [was, is] = [was, is].map(|container| &container["resources"]["requests"]);
                    compare(format!("{path}.{field}[{at}].resources.requests"), was, is);
                }
            }
            (was, is) => compare(format!("{path}.{field}"), was, is),
        }
    }
}
