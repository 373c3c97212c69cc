//! Kueue: its core controllers and scheduler, which share one [`state::State`], its job reconcilers, and its webhooks.

mod admission;
mod cache;
mod core;
mod jobs;
mod queue;
mod scheduler;
mod state;
mod workload;

use std::time::Duration;

pub use admission::configured_gates;
use serde_json::Value;

use self::state::has_local_queue;
use crate::{
    api::{Key, Kind, KueueConfig},
    apiserver::Error,
    releases::{Component, KueueCore, Release},
    runtime::{Backoff, Builder, Client, Ctx, Next, Program, Sharing},
};

/// What `cmd/kueue` sets up, for a release and a fragment of its `Configuration`.
pub fn program(
    release: Release,
    config: Option<&Value>,
    cluster: &[Component],
    warnings: &mut Vec<String>,
) -> Result<Program, String> {
    let (config, remarks) = admission::configure(&release, config, cluster)?;
    warnings.extend(remarks);
    let mut program = Program::new(release, config);
    program.beliefs = Some(state::beliefs);
    admission::install(&mut program);
    core::install(&mut program);
    scheduler::install(&mut program);
    jobs::install(&mut program);
    Ok(program)
}

/// Adds a controller as Kueue's manager would: the workers configured for its kind, and the one shared client.
fn controller<'p, F: Future<Output = Result<Next, Error>> + 'static>(
    program: &'p mut Program,
    name: &'static str,
    kind: Kind,
    reconcile: impl Fn(Ctx, Key) -> F + Send + Sync + 'static,
) -> Builder<'p> {
    let config = program.config::<KueueConfig>();
    let sharing = if program.release.has(KueueCore::ClientLimitPerKind) { Sharing::PerKind } else { Sharing::All };
    let client = Client { name: "kueue", qps: config.qps, burst: config.burst, sharing };
    let (workers, has_priorities) = (config.workers(kind), program.release.has(KueueCore::PriorityWorkQueues));
    let backoff = if has_priorities {
        Backoff::exponential(Duration::from_millis(5), Duration::from_secs(1000))
    } else {
        Backoff::CONTROLLER
    };
    program.controller(name, reconcile).workers(workers).client(client).backoff(backoff).merges_timers(has_priorities)
}
