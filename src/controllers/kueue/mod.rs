//! Kueue: its core controllers and scheduler, which share one [`state::SharedState`], its job reconcilers, and its webhooks.

mod admission;
mod beliefs;
mod cache;
mod core;
mod fair_admission;
mod jobs;
mod manager;
pub mod multikueue;
mod pace;
mod provisioning;
mod queue;
mod scheduler;
mod state;
mod tas;
mod watchers;
mod workload;

pub use admission::configured_gates;
use serde_json::Value;

use crate::{
    api::Kind,
    controllers::ConfigWarnings,
    releases::{KueueCore, KueueGate, Release},
    runtime::{Informers, Program},
};

/// What `cmd/kueue` sets up, for a release and a fragment of its `Configuration`.
pub fn program(
    release: Release,
    config: Option<&Value>,
    kinds: &[Kind],
    warnings: &mut ConfigWarnings,
) -> Result<Program, String> {
    let (config, remarks) = admission::configure(&release, config, kinds)?;
    warnings.extend(remarks);
    let mut program = Program::new(release, config);
    program.beliefs = Some(beliefs::beliefs);
    let relist_reports_deletions_first = program.release.has(KueueCore::RelistReportsDeletionsFirst);
    program.informers = Informers { relist_reports_deletions_first, resync_period: Some(Informers::SYNC_PERIOD) };
    admission::install(&mut program);
    core::install(&mut program);
    scheduler::install(&mut program);
    jobs::install(&mut program, kinds);
    // Their watch of every Pod would slow a run that can have no assignments.
    if kinds.contains(&Kind::Topology) && program.release.has(KueueGate::TopologyAwareScheduling) {
        tas::install(&mut program);
    }
    if kinds.contains(&Kind::ProvisioningRequest) && program.release.has(KueueGate::ProvisioningACC) {
        provisioning::install(&mut program);
    }
    Ok(program)
}
