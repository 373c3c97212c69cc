//! The Job controller, from `pkg/controller/job`.
//!
//! `handlers` turn watch events into queued keys. One `sync` then claims Pods, looks for an `outcome`, lets `manage`
//! create or delete Pods, and has `tracking` count finished ones into the status.

mod backoff;
mod claim;
mod events;
mod failure_policy;
mod handlers;
mod indexed;
mod intervals;
mod legacy;
mod manage;
mod member;
mod memory;
mod orphans;
mod outcome;
mod pod_control;
mod sync;
mod tracking;

use std::time::Duration;

use crate::{
    releases::Kcm,
    runtime::{Backoff, Client, Program},
};

const JOBS: &str = "job";
const ORPHANS: &str = "job-orphan";
/// Events within this time of the first give one sync.
const BATCH_PERIOD: Duration = Duration::from_secs(1);
const API_BACKOFF: Backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(60));
/// What serves both API errors and Pod failures without [`Kcm::SeparateBackoffs`].
const SHARED_BACKOFF: Backoff = Backoff::exponential(Duration::from_secs(10), Duration::from_secs(360));

/// The configuration of a program that runs this controller.
#[derive(Clone, Copy)]
pub struct JobControllerConfig {
    pub client: Client,
    pub workers: usize,
}

/// Adds the controller's two work queues, which share one client.
pub fn register(program: &mut Program) {
    let JobControllerConfig { client, workers } = *program.config();
    let backoff = if program.release.has(Kcm::SeparateBackoffs) { API_BACKOFF } else { SHARED_BACKOFF };
    let orphan_workers = if program.release.has(Kcm::OrphansBySelector) { workers } else { 1 };
    program
        .controller(JOBS, sync::sync_job)
        .workers(workers)
        .backoff(backoff)
        .client(client)
        .awaits_handlers(false)
        .watch(handlers::on_job)
        .watch_if(|_, event| !event.is_repeat(), handlers::on_pod);
    program.controller(ORPHANS, orphans::sync_orphan_pod).workers(orphan_workers).backoff(backoff).client(client);
}
