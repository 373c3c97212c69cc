//! The mutating and validating webhooks of every kind of job.

pub mod batch;
pub mod rules;
mod scale_out;
pub mod topology;

use self::rules::ReviewedJob;
use super::{
    elastic::ELASTIC_GATE,
    gates,
    generic::GenericJob,
    known_fields,
    marks::{self, PRIORITY_CLASS},
    scope::{self, DEFAULT},
    timeouts,
};
use crate::{
    api::{Job, Meta, Object, QUEUE_NAME, WorkloadPriorityClass},
    apiserver::{Error, FieldErrors, Read, Reason, Review, Stage},
    controllers::kueue::{manager::NIL_DEREFERENCE, multikueue},
    releases::{KueueGate, KueueJobs},
    runtime::{Program, View, Webhook},
};

/// Adds a kind's two webhooks. The mutating one runs on create only.
pub fn install<J: GenericJob>(program: &mut Program, default: fn(&View, &mut J) -> Result<(), Error>) {
    let [mutating, validating] = J::WEBHOOKS;
    let mutate = move |view: &View, review: &mut Review| {
        if !view.has(KueueJobs::WebhookKeepsUnknownFields) {
            known_fields::forget(view.release(), review.new);
        }
        J::cast_mut(review.new).map_or(Ok(()), |job| default(view, job))?;
        multikueue::apply_default_for_managed_by(view, review.new);
        if let Object::Job(job) = review.new {
            apply_workload_slice_scheduling_gate(view, job);
        }
        Ok(())
    };
    program.webhook(Webhook::for_kind(mutating, Stage::Mutate, J::KIND, mutate).create_only());
    program.webhook(Webhook::new(validating, Stage::Validate, validate::<J>));
}

/// `BaseWebhook.Default`.
pub fn default<J: GenericJob>(view: &View, job: &mut J) -> Result<(), Error> {
    apply_default_labels(view, job.meta_mut());
    if scope::workload_should_be_suspended(view, job.meta())? {
        job.suspend();
    }
    job.apply_own_defaults(view.release());
    Ok(())
}

/// Gives a job the default queue and the default priority class, where they apply.
pub fn apply_default_labels(view: &View, job: &mut Meta) {
    let is_selected =
        || !view.has(KueueJobs::DefaultQueueRespectsSelector) || scope::namespace_matches_selector(view, job.namespace);
    if default_local_queue_applies(view, job)
        && !scope::is_owner_managed_by_kueue_for_object(view, job)
        && is_selected()
    {
        job.labels.insert(QUEUE_NAME, DEFAULT);
    }
    apply_default_workload_priority_class(view, job);
}

/// [`default`] in a webhook that was set up without the configuration, and with nil for the queue manager.
pub fn default_without_options<J: GenericJob>(view: &View, job: &mut J) -> Result<(), Error> {
    if view.has(KueueGate::LocalQueueDefaulting) {
        return Err(Error::new(Reason::Internal, NIL_DEREFERENCE));
    }
    if scope::has_queue(view, job.meta()) && !scope::is_child(view, job.meta())? {
        job.suspend();
    }
    Ok(())
}

pub fn default_local_queue_applies(view: &View, job: &Meta) -> bool {
    view.has(KueueGate::LocalQueueDefaulting)
        && !scope::has_queue(view, job)
        && scope::default_local_queue_exist(view, job.namespace)
}

pub fn apply_default_workload_priority_class(view: &View, job: &mut Meta) {
    if view.has(KueueGate::WorkloadPriorityClassDefaulting)
        && marks::workload_priority_class_name(job).is_empty()
        && !scope::is_owner_managed_by_kueue_for_object(view, job)
        && (!view.has(KueueJobs::DefaultPriorityRespectsSelector)
            || scope::namespace_matches_selector(view, job.namespace))
        && view.named::<WorkloadPriorityClass>(DEFAULT.into()).is_some()
    {
        job.labels.insert(PRIORITY_CLASS, DEFAULT);
    }
}

fn apply_workload_slice_scheduling_gate(view: &View, job: &mut Job) {
    if marks::is_elastic(&job.meta, view.release()) {
        gates::add(&mut job.spec.template.spec, ELASTIC_GATE);
    }
}

fn validate<J: GenericJob>(view: &View, review: &mut Review<J>) -> Result<(), Error> {
    fn reviewed<J: GenericJob>(job: &J) -> ReviewedJob<'_> {
        ReviewedJob {
            kind: J::KIND,
            api_version: J::API_VERSION,
            takes_prebuilt_workload: J::takes_prebuilt_workload,
            meta: job.meta(),
            suspended: job.suspended(),
        }
    }
    let (old, new, mut errors) = (review.old, &*review.new, FieldErrors::default());
    if old.is_none() || J::REVALIDATES_ON_UPDATE {
        rules::validate_job_on_create(reviewed(new), view.release(), &mut errors);
    }
    let unchecked = old.filter(|_| !J::REVALIDATES_ON_UPDATE).map(|old| old.meta());
    timeouts::validate(view.config(), unchecked, new.meta(), &mut errors);
    J::validate(view, old, new, &mut errors);
    if let Some(old) = old {
        let has_default_queue = || scope::default_local_queue_exist(view, new.meta().namespace);
        rules::validate_job_on_update(reviewed(old), reviewed(new), has_default_queue, view.release(), &mut errors);
        if view.has(KueueJobs::VariantDenyScaleOutBeyondQuota) {
            scale_out::validate(view, old, new, &mut errors);
        }
    }
    errors.into_denial()
}
