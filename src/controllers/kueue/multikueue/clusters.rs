//! The controller that connects to each worker, and connects again when a watch has ended.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    admission_check::{Activity, set_active},
    options,
};
use crate::{
    api::{Key, Kind, KueueConfig, MultiKueueCluster, Str, Time, Typed, text},
    apiserver::Error,
    controllers::kueue::manager::controller,
    releases::{KueueClusters, KueueGate},
    runtime::{Client, Connections, Ctx, Local, Next, Program, Sharing, View, WatchEvent},
};

const NAME: &str = "multikueue-cluster";
const RETRY_INCREMENT: Duration = Duration::from_secs(5);
const RETRY_MAX_STEPS: u32 = 7;

#[derive(Clone, Default, Hash)]
pub struct RemoteClients {
    pub by_name: BTreeMap<Str, RemoteClient>,
    /// When the controller began its work, from which the garbage collector counts.
    pub began: Option<Time>,
}

#[derive(Clone, Copy, Hash)]
pub struct RemoteClient {
    /// `None` while it is connected.
    pub lost_since: Option<Time>,
    failed_attempts: u32,
    next_attempt: Time,
}

pub fn client_of(view: &View, cluster: Str) -> Option<RemoteClient> {
    view.memory::<RemoteClients>()?.by_name.get(&cluster).copied()
}

pub fn is_connected(view: &View, cluster: Str) -> bool {
    client_of(view, cluster).is_some_and(|client| client.lost_since.is_none())
}

pub fn install(program: &mut Program, workers: &[Str]) {
    let (config, has) = (program.config::<KueueConfig>(), |behaviour| program.release.has(behaviour));
    let client = if program.release.has(KueueGate::MultiKueueReuseClientConnectionConfigForWorkers) {
        let sharing = if has(KueueClusters::WorkerClientSharesLimit) { Sharing::All } else { Sharing::PerKind };
        Client::of_rest_config(NAME, config.qps, config.burst, sharing)
    } else {
        Client::of_rest_config(NAME, 0.0, 0, Sharing::PerKind)
    };
    let outage = outage(options(config).worker_lost_timeout);
    program.connections = Some(Connections { client, outage, on_watch_end });
    let workers: Arc<[Str]> = workers.into();
    let reconcile = move |cx, key: Key| reconcile(cx, key, workers.contains(&key.name));
    controller(program, NAME, Kind::MultiKueueCluster, reconcile).watch_if(
        |_, event: WatchEvent<MultiKueueCluster>| match event {
            WatchEvent::Updated { old, new } => new.meta.is_deleting() || old.meta.generation != new.meta.generation,
            _ => true,
        },
        |local, event| local.enqueue_request(event.object().key()),
    );
}

fn retry_after(failed_attempts: u32) -> Duration {
    RETRY_INCREMENT * (1 << (failed_attempts.clamp(1, RETRY_MAX_STEPS) - 1))
}

/// Long enough for every Workload to be taken from the worker. It ends just before an attempt to connect, so that the
/// steps go on with a manager that is about to find the worker again.
fn outage(worker_lost_timeout: Duration) -> Duration {
    let mut attempts = (1..).scan(Duration::ZERO, |at, failed| {
        *at += retry_after(failed);
        Some(*at)
    });
    let least = worker_lost_timeout.min(Duration::from_secs(24 * 3600)) + Duration::from_secs(30);
    attempts.find(|at| *at > least).unwrap_or(least) - Duration::from_secs(1)
}

fn mark_disconnected(local: &mut Local, cluster: Str) {
    let now = local.now();
    if let Some(client) = local.memory::<RemoteClients>().by_name.get_mut(&cluster) {
        client.lost_since.get_or_insert(now);
    }
    local.wake_dormant();
}

fn on_watch_end(local: &mut Local, cluster: Str) {
    mark_disconnected(local, cluster);
    local.queue(NAME).add(Key::cluster(Kind::MultiKueueCluster, cluster));
}

async fn reconcile(cx: Ctx, key: Key, is_worker: bool) -> Result<Next, Error> {
    let Some(cluster) = cx.load::<MultiKueueCluster>(key).filter(|cluster| !cluster.meta.is_deleting()) else {
        if is_worker {
            cx.in_cluster(key.name).close_watches();
            cx.effect(|local| {
                local.memory::<RemoteClients>().by_name.remove(&key.name);
                local.wake_dormant();
            });
        }
        return Ok(Next::Done);
    };
    if !is_worker {
        let secret = cluster.spec.secret().unwrap_or_default();
        let message = text!("load client config failed: Secret {secret:?} not found");
        return update_status(&cx, cluster, (false, "BadKubeConfig", message)).await.map(|()| Next::Done);
    }
    let (now, client) = cx.effect(|local| find_or_create_remote_client(local, key.name));
    if client.lost_since.is_some() && now < client.next_attempt {
        return Ok(Next::After(client.next_attempt - now));
    }
    if client.lost_since.is_some()
        && let Err(error) = cx.in_cluster(key.name).open_watches(|local| mark_connected(local, key.name)).await
    {
        let wait = cx.effect(|local| increase_failed_attempts(local, key.name));
        update_status(&cx, cluster, (false, "ClientConnectionFailed", error.to_string().into())).await?;
        if client.failed_attempts < RETRY_MAX_STEPS {
            return Ok(Next::After(wait));
        }
        cx.effect(|local| local.own_queue().add_dormant(key, wait));
        return Ok(Next::Done);
    }
    let updated = update_status(&cx, cluster, (true, "Active", "Connected".into())).await;
    updated.or_else(Error::ignore_not_found).map(|()| Next::Done)
}

fn find_or_create_remote_client(local: &mut Local, cluster: Str) -> (Time, RemoteClient) {
    let (now, clients) = (local.now(), local.memory::<RemoteClients>());
    clients.began.get_or_insert(now);
    let fresh = RemoteClient { lost_since: Some(now), failed_attempts: 0, next_attempt: now };
    (now, *clients.by_name.entry(cluster).or_insert(fresh))
}

fn mark_connected(local: &mut Local, cluster: Str) {
    let client = RemoteClient { lost_since: None, failed_attempts: 0, next_attempt: Time::default() };
    local.memory::<RemoteClients>().by_name.insert(cluster, client);
    local.wake_dormant();
}

/// Returns the wait for the next attempt.
fn increase_failed_attempts(local: &mut Local, cluster: Str) -> Duration {
    let (now, mut client) = find_or_create_remote_client(local, cluster);
    client.failed_attempts = (client.failed_attempts + 1).min(RETRY_MAX_STEPS);
    client.next_attempt = now + retry_after(client.failed_attempts);
    local.memory::<RemoteClients>().by_name.insert(cluster, client);
    client.next_attempt - now
}

async fn update_status(cx: &Ctx, mut cluster: MultiKueueCluster, activity: Activity) -> Result<(), Error> {
    let (generation, observes) = (cluster.meta.generation, cx.has(KueueClusters::ClusterGenerationObserved));
    if set_active(cx, &mut cluster.status.conditions, activity, generation, observes) {
        cx.update_status(&cluster).await?;
    }
    Ok(())
}
