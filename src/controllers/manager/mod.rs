//! kube-controller-manager: the Job controller, the garbage collector and the TTL controller, each with its own client.

mod collector;
mod config;
mod graph;
mod ttl;

use std::time::Duration;

use serde_json::Value;

use self::config::Config;
use super::job;
use crate::{
    controllers::ConfigWarnings,
    releases::{K8sGate, Release},
    runtime::{Client, Informers, Program, Sharing},
};

/// Upstream draws its period from between this and twice this.
const MIN_RESYNC_PERIOD: Duration = Duration::from_secs(12 * 60 * 60);

pub fn program(release: Release, config: Option<&Value>, warnings: &mut ConfigWarnings) -> Result<Program, String> {
    let config = Config::read(config, warnings)?;
    let client = |name, qps| Client { name, qps, burst: config.burst, sharing: Sharing::All };
    let mut program = Program::new(
        release,
        job::JobControllerConfig { client: client("job", config.qps), workers: config.job_workers },
    );
    program.forget = Some(|release, object| object.forget_fields(release.unknown_fields));
    let relist_reports_deletions_first = program.release.has(K8sGate::InOrderInformers);
    program.informers = Informers { relist_reports_deletions_first, resync_period: Some(MIN_RESYNC_PERIOD) };
    job::register(&mut program);
    // A deletion takes the collector two requests, so it gets twice the rate.
    let collector = program.controller("garbage-collector", collector::reconcile).workers(config.collector_workers);
    graph::watch(collector.client(client("garbage-collector", 2.0 * config.qps)));
    program
        .controller("ttl", ttl::process_job)
        .workers(config.ttl_workers)
        .awaits_handlers(false)
        .client(client("ttl", config.qps))
        .watch_if(|_, event| event.after().and_then(ttl::expiry).is_some(), ttl::on_job);
    Ok(program)
}
