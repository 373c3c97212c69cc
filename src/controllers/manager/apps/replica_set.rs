//! The ReplicaSet controller, from `pkg/controller/replicaset`.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use super::{
    claim::{self, Selecting},
    count, delete, is_available, load, pod_from_template, slow_start_batch, until_available,
};
use crate::{
    api::{Condition, Key, LabelSelector, Lookup, Phase, Pod, ReplicaSet, ReplicaSetStatus, Stamp, Str, Time, Typed},
    apiserver::{Error, Index, Read},
    runtime::{Builder, Cache, Ctx, Local, Next, WatchEvent},
};

pub const REPLICA_FAILURE: &str = "ReplicaFailure";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The most Pods that one sync creates or deletes.
const BURST_REPLICAS: usize = 500;
const EXPECTATIONS_EXPIRE: Duration = Duration::from_secs(300);

/// `UIDTrackingControllerExpectations`: by ReplicaSet, the writes that were sent and not yet seen.
#[derive(Clone, Default, Hash)]
struct Expectations(Lookup<Key, Expected>);

#[derive(Clone, Default, Hash)]
struct Expected {
    creations: usize,
    deletions: BTreeSet<Str>,
    since: Time,
}

impl Expectations {
    fn lower(&mut self, set: Key, change: impl FnOnce(&mut Expected)) {
        let Some(expected) = self.0.get_mut(&set) else { return };
        change(expected);
        if expected.creations == 0 && expected.deletions.is_empty() {
            self.0.remove(&set);
        }
    }

    fn creations_observed(&mut self, set: Key, count: usize) {
        self.lower(set, |expected| expected.creations = expected.creations.saturating_sub(count));
    }

    fn deletion_observed(&mut self, set: Key, pod: &Pod) {
        self.lower(set, |expected| _ = expected.deletions.remove(&pod.meta.name));
    }
}

impl Selecting for ReplicaSet {
    fn selector(&self) -> Option<&LabelSelector> {
        self.spec.selector.as_ref()
    }
}

pub fn watch(builder: Builder) {
    builder.watch(on_replica_set).watch_if(claim::may_wake::<ReplicaSet, Pod>, on_pod);
}

fn on_replica_set(local: &mut Local, event: WatchEvent<ReplicaSet>) {
    let key = event.object().key();
    if event.before().is_some_and(|old| event.after().is_none_or(|new| new.meta.uid != old.meta.uid)) {
        local.memory::<Expectations>().0.remove(&key);
    }
    local.own_queue().add(key);
}

fn on_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let (cache, pod) = (local.cache, event.object());
    if let Some(set) = claim::controller_of::<ReplicaSet>(&cache, &pod.meta).map(Typed::key) {
        if event.after().is_none_or(|pod| pod.meta.is_deleting()) {
            local.memory::<Expectations>().deletion_observed(set, pod);
        } else if event.before().is_none() {
            local.memory::<Expectations>().creations_observed(set, 1);
        }
    }
    claim::wake_owners::<ReplicaSet, Pod>(local, event);
}

pub async fn sync_replica_set(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(set) = load::<ReplicaSet>(&cx, key) else { return Ok(Next::Done) };
    let is_waiting = cx.read(|view| {
        let expected = view.memory::<Expectations>().and_then(|all| all.0.get(&key));
        expected.is_some_and(|expected| view.now() - expected.since <= EXPECTATIONS_EXPIRE)
    });
    let pods = claim::claim(&cx, &set, Pod::is_active).await?;
    let managed = if is_waiting || set.meta.is_deleting() { Ok(()) } else { manage_replicas(&cx, &set, &pods).await };
    let now = cx.now();
    update_replica_set_status(&cx, &set, calculate_status(&set, &pods, managed.as_ref().err(), now)).await?;
    managed.map(|()| until_available(&pods, set.spec.min_ready_seconds, now).map_or(Next::Done, Next::After))
}

async fn manage_replicas(cx: &Ctx, set: &ReplicaSet, pods: &[Pod]) -> Result<(), Error> {
    let wanted = usize::try_from(set.spec.count()).unwrap_or(0);
    let change = wanted.abs_diff(pods.len()).min(BURST_REPLICAS);
    match wanted.cmp(&pods.len()) {
        std::cmp::Ordering::Greater => create_pods(cx, set, change).await,
        std::cmp::Ordering::Less => delete_pods(cx, set, &get_pods_to_delete(cx, set, pods)[..change]).await,
        std::cmp::Ordering::Equal => Ok(()),
    }
}

fn expect(cx: &Ctx, set: Key, creations: usize, deleted: &[Pod]) {
    cx.effect(|local| {
        let (deletions, since) = (deleted.iter().map(|pod| pod.meta.name).collect(), local.now());
        local.memory::<Expectations>().0.insert(set, Expected { creations, deletions, since });
    });
}

async fn create_pods(cx: &Ctx, set: &ReplicaSet, count: usize) -> Result<(), Error> {
    let (key, pod) = (set.key(), pod_from_template(&set.spec.template, set));
    expect(cx, key, count, &[]);
    let create = async |_: &()| {
        let created = cx.create(&pod).await;
        match &created {
            Ok(pod) => cx.event(key, "SuccessfulCreate", format_args!("Created pod: {}", pod.meta.name)),
            Err(error) => cx.event(key, "FailedCreate", format_args!("Error creating: {error}")),
        }
        created.map(drop)
    };
    let (successes, result) = slow_start_batch(&vec![(); count], create, cx).await;
    cx.memory(|all: &mut Expectations| all.creations_observed(key, count - successes));
    result
}

async fn delete_pods(cx: &Ctx, set: &ReplicaSet, pods: &[Pod]) -> Result<(), Error> {
    let key = set.key();
    expect(cx, key, 0, pods);
    let remove = async |pod: &Pod| {
        let Err(error) = delete(cx, pod).await else {
            cx.event(key, "SuccessfulDelete", format_args!("Deleted pod: {}", pod.meta.name));
            return Ok(());
        };
        cx.memory(|all: &mut Expectations| all.deletion_observed(key, pod));
        error
            .ignore_not_found()
            .inspect_err(|error| cx.event(key, "FailedDelete", format_args!("Error deleting: {error}")))
    };
    cx.all(pods.iter().map(remove)).await.into_iter().collect()
}

/// `ActivePodsWithRanks`: the Pods in the order in which they go. Ages count only by their power of two.
fn get_pods_to_delete(cx: &Ctx, set: &ReplicaSet, pods: &[Pod]) -> Vec<Pod> {
    let (crowding, now) = (cx.read(|view| related_pods_by_node(view, set)), cx.now());
    let age = |since: Stamp| (now - since.time()).as_nanos().checked_ilog2();
    let mut sorted = pods.to_vec();
    sorted.sort_by_cached_key(|pod| {
        let cost = pod.meta.annotations.value(DELETION_COST).parse::<i32>().unwrap_or(0);
        let ready_for = pod.status.conditions.find_true("Ready").map(|ready| age(ready.last_transition_time));
        let progress = (!pod.spec.node_name.is_empty(), pod.status.phase == Phase::Running, pod.is_ready());
        let crowd = Reverse(crowding.get(&pod.spec.node_name).copied());
        (progress, cost, crowd, ready_for, age(pod.meta.creation_timestamp), pod.meta.uid)
    });
    sorted
}

/// `getIndirectlyRelatedPods`: how many active Pods each Node has of all the ReplicaSets of this one's Deployment.
fn related_pods_by_node(cache: &Cache, set: &ReplicaSet) -> Lookup<Str, usize> {
    let mut counts = Lookup::default();
    let siblings = set.meta.controller_key().into_iter().flat_map(|it| cache.select::<ReplicaSet>(Index::Owner(it)));
    for pod in siblings.flat_map(|it| cache.select::<Pod>(Index::Owner(it.key()))).filter(|pod| pod.is_active()) {
        *counts.entry(pod.spec.node_name).or_default() += 1;
    }
    counts
}

/// It counts the Pods that the sync began with.
fn calculate_status(set: &ReplicaSet, pods: &[Pod], failure: Option<&Error>, now: Time) -> ReplicaSetStatus {
    let has_labels =
        |pod: &&Pod| set.spec.template.meta.labels.iter().all(|(key, it)| pod.meta.labels.get(&key) == Some(it));
    let mut status = ReplicaSetStatus {
        replicas: count(pods.iter()),
        fully_labeled_replicas: count(pods.iter().filter(has_labels)),
        ready_replicas: count(pods.iter().filter(|pod| pod.is_ready())),
        available_replicas: count(pods.iter().filter(|pod| is_available(pod, set.spec.min_ready_seconds, now))),
        observed_generation: set.meta.generation,
        ..set.status.clone()
    };
    match failure {
        None => _ = status.conditions.unset(REPLICA_FAILURE),
        Some(error) if status.conditions.find(REPLICA_FAILURE).is_none() => {
            let reason = if status.replicas < set.spec.count() { "FailedCreate" } else { "FailedDelete" };
            status.conditions.push(Condition::new(REPLICA_FAILURE, true, reason, &*error.message, now.stamp()));
        }
        Some(_) => {}
    }
    status
}

/// A failed write is tried once more, on what is stored.
async fn update_replica_set_status(cx: &Ctx, set: &ReplicaSet, status: ReplicaSetStatus) -> Result<(), Error> {
    let write = async |mut set: ReplicaSet| {
        set.status = status.clone();
        cx.update_status(&set).await.map(drop)
    };
    if status == set.status || write(set.clone()).await.is_ok() {
        return Ok(());
    }
    write(cx.fetch(set.key()).await?).await
}
