//! Kueue's Configuration, and the rules of its own kinds: what its CRDs default and check, and its webhooks.

mod config;
mod defaults;
mod multikueue_schema;
mod provisioning_schema;
mod queue_schema;
mod queue_webhooks;
mod schema;
mod workload_schema;
mod workload_webhook;

pub use self::config::{configure, configured_gates};
use self::schema::Schema;
use crate::{
    api::{Kind, OfKind, RESOURCE_IN_USE, Typed},
    apiserver::{Error, FieldErrors, Reason, Review, Stage},
    releases::{KueueCore, Release},
    runtime::{Program, View, Webhook},
};

pub fn install(program: &mut Program) {
    for &kind in Kind::MODELLED {
        if let Some(version) = program.release.stored_version(kind) {
            program.stores(kind, version);
        }
    }
    if !program.release.has(KueueCore::CohortObjects) {
        let missing = || Error::new(Reason::NotFound, "the server could not find the requested resource");
        program.webhook(Webhook::for_kind("CRD", Stage::Default, Kind::Cohort, move |_, _| Err(missing())));
    }
    crd(program, defaults::workload, workload_schema::check);
    crd(program, defaults::cluster_queue, queue_schema::cluster_queue);
    crd(program, defaults::local_queue, queue_schema::local_queue);
    crd(program, defaults::cohort, queue_schema::cohort);
    crd(program, defaults::flavor, queue_schema::flavor);
    crd(program, defaults::topology, queue_schema::topology);
    crd(program, defaults::admission_check, queue_schema::admission_check);
    crd(program, defaults::provisioning_config, provisioning_schema::config);
    crd(program, |_, _| (), provisioning_schema::request);
    crd(program, multikueue_schema::default_cluster, multikueue_schema::cluster);
    crd(program, |_, _| (), multikueue_schema::config);

    program.webhook(Webhook::new("mworkload.kb.io", Stage::Mutate, workload_webhook::default).create_only());
    program
        .webhook(Webhook::new("vworkload.kb.io", Stage::Validate, workload_webhook::validate_workload).with_status());
    program.webhook(protecting("mclusterqueue.kb.io", Kind::ClusterQueue));
    program.webhook(protecting("mresourceflavor.kb.io", Kind::ResourceFlavor));
    program.webhook(validating("vclusterqueue.kb.io", queue_webhooks::validate_cluster_queue));
    program.webhook(validating("vcohort.kb.io", queue_webhooks::validate_cohort));
    program.webhook(validating("vresourceflavor.kb.io", queue_webhooks::validate_resource_flavor));
}

/// Installs what the API server does for one CRD, whether or not Kueue runs.
fn crd<T: OfKind>(program: &mut Program, default: fn(&Release, &mut T), check: fn(&mut Schema, Option<&T>, &T)) {
    let default = move |view: &View, review: &mut Review<T>| {
        default(view.release(), review.new);
        Ok(())
    };
    let check = move |view: &View, review: &mut Review<T>| {
        let mut schema = Schema::new(view.release());
        check(&mut schema, review.old, review.new);
        schema.finish(review.new.key())
    };
    program.webhook(Webhook::new("CRD", Stage::Default, default).with_status());
    program.webhook(Webhook::new("CRD", Stage::Schema, check).with_status());
}

/// The mutating webhook that gives a new object its finalizer.
fn protecting(name: &'static str, kind: Kind) -> Webhook {
    let rule = |_: &View, review: &mut Review| {
        review.new.meta_mut().add_finalizer(RESOURCE_IN_USE);
        Ok(())
    };
    Webhook::for_kind(name, Stage::Mutate, kind, rule).create_only()
}

fn validating<T: OfKind>(name: &'static str, check: fn(&Release, Option<&T>, &T, &mut FieldErrors)) -> Webhook {
    Webhook::new(name, Stage::Validate, move |view, review| {
        let mut errors = FieldErrors::default();
        check(view.release(), review.old, review.new, &mut errors);
        errors.into_denial()
    })
}
