//! Kueue.

mod admission;
mod jobs;
mod workload;

use std::time::Duration;

pub use admission::configured_gates;
use serde_json::Value;

use crate::{
    api::{Key, Kind, KueueConfig},
    apiserver::Error,
    releases::{Component, KueueCore, Release},
    runtime::{Backoff, Builder, Client, Ctx, Next, Program, Sharing},
};

pub fn program(
    release: Release,
    _config: Option<&Value>,
    _cluster: &[Component],
    _warnings: &mut Vec<String>,
) -> Result<Program, String> {
    let mut program = Program::new(release, KueueConfig::default());
    admission::install(&mut program);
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
