//! The mutating and validating webhooks of every kind of job.

pub mod batch;
pub mod rules;
mod scale_out;

use self::rules::Reviewed;
use super::{
    elastic::ELASTIC_GATE,
    gates,
    generic::GenericJob,
    known_fields,
    marks::{self, PRIORITY_CLASS},
    scope::{self, DEFAULT},
};
use crate::{
    api::{Job, Kind, Meta, Object, QUEUE_NAME, WorkloadPriorityClass},
    apiserver::{Error, FieldErrors, Read, Review, Stage},
    releases::{KueueGate, KueueJobs},
    runtime::{Program, View, Webhook},
};

/// Adds a kind's two webhooks. The mutating one runs on create only.
pub fn install<J: GenericJob>(program: &mut Program, default: fn(&View, &mut J) -> Result<(), Error>) {
    let [mutating, validating] = J::WEBHOOKS;
    let mutate = move |view: &View, review: &mut Review| {
        if view.has(KueueJobs::WebhookDropsUnknownFields) {
            known_fields::forget(view.release(), review.new);
        }
        J::cast_mut(review.new).map_or(Ok(()), |job| default(view, job))?;
        if let Object::Job(job) = review.new {
            gate_if_elastic(view, job);
        }
        Ok(())
    };
    program.webhook(Webhook::for_kind(mutating, Stage::Mutate, Some(J::KIND), mutate).create_only());
    program.webhook(Webhook::new(validating, Stage::Validate, validate::<J>));
}

/// `BaseWebhook.Default`.
pub fn default<J: GenericJob>(view: &View, job: &mut J) -> Result<(), Error> {
    let is_selected =
        || !view.has(KueueJobs::DefaultQueueRespectsSelector) || scope::selects_namespace(view, job.meta().namespace);
    if needs_default_queue(view, job.meta()) && !scope::has_integrated_owner(view, job.meta()) && is_selected() {
        job.meta_mut().labels.insert(QUEUE_NAME, DEFAULT);
    }
    default_priority_class(view, job.meta_mut());
    if scope::starts_suspended(view, job.meta())? {
        job.suspend();
    }
    Ok(())
}

pub fn needs_default_queue(view: &View, job: &Meta) -> bool {
    view.has(KueueGate::LocalQueueDefaulting)
        && !scope::has_queue(view, job)
        && scope::has_default_queue(view, job.namespace)
}

/// `ApplyDefaultWorkloadPriorityClass`.
pub fn default_priority_class(view: &View, job: &mut Meta) {
    if view.has(KueueGate::WorkloadPriorityClassDefaulting)
        && marks::priority_class(job).is_empty()
        && !scope::has_integrated_owner(view, job)
        && view.named::<WorkloadPriorityClass>(DEFAULT.into()).is_some()
    {
        job.labels.insert(PRIORITY_CLASS, DEFAULT);
    }
}

/// `applyWorkloadSliceSchedulingGate`.
fn gate_if_elastic(view: &View, job: &mut Job) {
    if marks::is_elastic(&job.meta, view.release()) {
        gates::add(&mut job.spec.template.spec, ELASTIC_GATE);
    }
}

fn validate<J: GenericJob>(view: &View, review: &mut Review<J>) -> Result<(), Error> {
    fn reviewed<J: GenericJob>(job: &J) -> Reviewed<'_> {
        Reviewed { kind: J::KIND, api_version: J::API_VERSION, meta: job.meta(), suspended: job.suspended() }
    }
    let (old, new, mut errors) = (review.old, &*review.new, FieldErrors::default());
    if old.is_none() || matches!(J::KIND, Kind::Job | Kind::JobSet) {
        rules::on_create(reviewed(new), view.release(), &mut errors);
    }
    J::validate(view, old, new, &mut errors);
    if let Some(old) = old {
        let has_default_queue = || scope::has_default_queue(view, new.meta().namespace);
        rules::on_update(reviewed(old), reviewed(new), has_default_queue, view.release(), &mut errors);
        if view.has(KueueJobs::DenyScaleOutBeyondQuota) {
            scale_out::validate(view, old, new, &mut errors);
        }
    }
    errors.into_denial()
}
