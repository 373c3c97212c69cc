//! The MPI operator and its CustomResourceDefinition. It has no webhooks.

mod build;
mod launcher;
mod pod_setup;
mod schema;
mod status;
mod sync;
mod workers;

use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::Value;

use self::launcher::EditedInCache;
use crate::{
    api::{Key, Kind, MPIJob, Object, Typed, wire},
    apiserver::{Read, Review, Stage},
    controllers::ConfigWarnings,
    releases::{MpiBehaviour, Release},
    runtime::{Backoff, Cache, Client, Local, Program, Sharing, WatchEvent, Webhook},
};

/// The operator's command-line flags, which a scenario gives as its `config`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", default, deny_unknown_fields, expecting = "a mapping of flags")]
struct Flags {
    threadiness: u16,
    kube_api_qps: u32,
    kube_api_burst: u32,
    controller_queue_rate_limit: NonZeroU32,
    controller_queue_burst: u32,
}

impl Default for Flags {
    fn default() -> Self {
        let controller_queue_rate_limit = const { NonZeroU32::new(10).unwrap() };
        Self {
            threadiness: 2,
            kube_api_qps: 5,
            kube_api_burst: 10,
            controller_queue_rate_limit,
            controller_queue_burst: 100,
        }
    }
}

pub fn program(release: Release, config: Option<&Value>, _warnings: &mut ConfigWarnings) -> Result<Program, String> {
    let flags = config.map(|value| wire::decode_at::<Flags>("mpi-operator config", value.clone()));
    let flags = flags.transpose().map_err(|error| error.to_string())?.unwrap_or_default();
    let (qps, burst) = (flags.kube_api_qps.into(), flags.kube_api_burst);
    let bucket = Some((flags.controller_queue_rate_limit.get().into(), flags.controller_queue_burst));
    let mut program = Program::new(release, ());
    program.forget = Some(|release, object| object.forget_fields(release.unknown_fields));
    program.informers.relist_reports_deletions_first = program.release.has(MpiBehaviour::RelistReportsDeletionsFirst);
    program.stores(Kind::MPIJob, build::API_VERSION);
    program
        .controller("mpijob", sync::sync_handler)
        .workers(flags.threadiness.into())
        .client(Client::of_rest_config("mpi-operator", qps, burst, Sharing::PerClientset))
        .awaits_handlers(false)
        .backoff(Backoff { bucket, ..Backoff::CONTROLLER })
        .watch_if(
            |_, event: WatchEvent<MPIJob>| event.after().is_some(),
            |local, event| enqueue_mpi_job(local, event.object().key()),
        )
        .watch_kind(Kind::Job, may_be_child, handle_object)
        .watch_kind(Kind::Pod, may_be_child, handle_object)
        .watch_kind(Kind::Other("ConfigMap".into()), may_be_child, handle_object);
    program.webhook(Webhook::new("mpijobs.kubeflow.org", Stage::Default, |view, review: &mut Review<MPIJob>| {
        *review.new = schema::served(review.new, view.release());
        Ok(())
    }));
    program.webhook(Webhook::new("mpijobs.kubeflow.org", Stage::Schema, |view, review: &mut Review<MPIJob>| {
        schema::check_schema(review.new, view.release())
    }));
    Ok(program)
}

/// Every event waits as a retry would, so a burst of them batches itself.
fn enqueue_mpi_job(local: &mut Local, key: Key) {
    local.own_queue().add_rate_limited(key);
}

/// Spares the handler the objects of other jobs. A launcher's Pod is known by its label.
fn may_be_child(_: &Cache, event: WatchEvent<Object>) -> bool {
    let meta = event.object().meta();
    !event.is_repeat()
        && meta.controller().is_some_and(|owner| owner.kind == "MPIJob" || meta.labels.contains(build::JOB_ROLE))
}

/// `handleObject`, which looks through a Job to its owner.
fn handle_object(local: &mut Local, event: WatchEvent<Object>) {
    let object = event.object();
    if object.kind() == Kind::Job {
        let cached = local.cache.find(object.key()).and_then(Typed::cast).cloned();
        let edits = &mut local.memory::<EditedInCache>().0;
        if edits.get(&object.key()).is_some_and(|(basis, _)| Some(basis) != cached.as_ref()) {
            edits.remove(&object.key());
        }
    }
    let owner = match object.meta().controller_key() {
        Some(job) if job.kind == Kind::Job => local.find(job).and_then(|job| job.meta().controller_key()),
        owner => owner,
    };
    if let Some(key) = owner.filter(|key| key.kind == Kind::MPIJob && local.find(*key).is_some()) {
        enqueue_mpi_job(local, key);
    }
}
