//! kube-controller-manager: the Job controller, the garbage collector and the TTL controller, and where a scenario needs
//! them the controllers of the apps kinds and of ResourceQuotas. Each has its own client.

mod apps;
mod collector;
mod config;
mod graph;
mod resource_quota;
mod ttl;

use std::time::Duration;

use serde_json::Value;

use self::{
    apps::{deployment, replica_set, stateful_set},
    config::Config,
};
use super::job;
use crate::{
    api::Kind,
    controllers::ConfigWarnings,
    releases::{K8sGate, Release},
    runtime::{Builder, Client, Informers, Program, Sharing},
};

/// Upstream draws its period from between this and twice this.
const MIN_RESYNC_PERIOD: Duration = Duration::from_secs(12 * 60 * 60);

pub fn program(
    release: Release,
    config: Option<&Value>,
    kinds: &[Kind],
    warnings: &mut ConfigWarnings,
) -> Result<Program, String> {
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
    graph::watch(collector.client(client("garbage-collector", 2.0 * config.qps)), kinds);
    program
        .controller("ttl", ttl::process_job)
        .workers(config.ttl_workers)
        .awaits_handlers(false)
        .client(client("ttl", config.qps))
        .watch_if(|_, event| event.after().and_then(ttl::expiry).is_some(), ttl::on_job);
    let [deployments, replica_sets, stateful_sets, quotas] = config.on_demand_workers;
    if kinds.contains(&Kind::Deployment) {
        let builder = program.controller("deployment", deployment::sync_deployment);
        deployment::watch(configure(builder, client("deployment", config.qps), deployments));
    }
    if kinds.contains(&Kind::ReplicaSet) {
        let builder = program.controller("replicaset", replica_set::sync_replica_set);
        replica_set::watch(configure(builder, client("replicaset", config.qps), replica_sets));
    }
    if kinds.contains(&Kind::StatefulSet) {
        let builder = program.controller("statefulset", stateful_set::sync);
        stateful_set::watch(configure(builder, client("statefulset", config.qps), stateful_sets));
    }
    if kinds.contains(&Kind::ResourceQuota) {
        let builder = program.controller("resourcequota", resource_quota::sync_resource_quota);
        resource_quota::watch(
            configure(builder, client("resourcequota", config.qps), quotas),
            graph::kinds_with(kinds),
        );
    }
    Ok(program)
}

fn configure(builder: Builder, client: Client, workers: usize) -> Builder {
    builder.client(client).workers(workers).awaits_handlers(false)
}
