//! `elasticJobUngater`: lets an elastic Job's Pods be scheduled once a slice has quota for them.

use std::time::Duration;

use super::{
    super::{
        super::manager::leader_aware,
        awaited::Awaited,
        gates,
        marks::{self, POD_SET, SLICE_NAME, WORKLOAD, pod_slice_name},
    },
    slices::find_latest_active_workload,
};
use crate::{
    api::{Key, Kind, Pod, Str, Typed, Workload},
    apiserver::{Error, Index, Part, Read},
    releases::{KueueGate, KueueJobs, Release},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

pub const ELASTIC_GATE: &str = "kueue.x-k8s.io/elastic-job";
/// `UpdatesBatchPeriod`.
const BATCH_PERIOD: Duration = Duration::from_secs(1);

pub fn install(program: &mut Program) {
    if program.release.has(KueueGate::ElasticJobsViaWorkloadSlices) && program.release.has(KueueJobs::ElasticUngater) {
        // Upstream takes in every started Pod, and finds nothing to do for one that was never gated.
        let is_elastic = |_: &Cache, event: WatchEvent<Pod>| {
            let pod = event.object();
            pod.meta.annotations.contains(SLICE_NAME) || event.before().unwrap_or(pod).spec.has_gate(ELASTIC_GATE)
        };
        leader_aware(program, "elastic-ungater", Kind::Workload, reconcile)
            .watch_if(|cache, event| event.after().is_some_and(|it| should_ungate(it, cache.release())), on_slice)
            .watch_if(is_elastic, queue_reconcile_for_pod);
    }
}

pub fn is_ungated_by_job_reconciler(release: &Release) -> bool {
    release.has(KueueGate::ElasticJobsViaWorkloadSlices) && !release.has(KueueJobs::ElasticUngater)
}

/// `StartWorkloadSlicePods`, which the job reconciler ran before this controller existed.
pub async fn start_workload_slice_pods(cx: &Ctx, job: Key) -> Result<(), Error> {
    for pod in cx.select::<Pod>(Index::Owner(job)) {
        ungate(cx, &pod).await.map_err(|error| error.context("failed to patch pod"))?;
    }
    Ok(())
}

/// Returns whether the Pod had the gate.
async fn ungate(cx: &Ctx, pod: &Pod) -> Result<bool, Error> {
    let mut pod = pod.clone();
    let was_gated = gates::remove(&mut pod.spec, ELASTIC_GATE);
    if was_gated {
        cx.patch(Part::Main, &pod).await?;
    }
    Ok(was_gated)
}

fn should_ungate(slice: &Workload, release: &Release) -> bool {
    marks::is_elastic(&slice.meta, release)
        && !(slice.is_finished() && release.has(KueueJobs::UngatingCapped))
        && (slice.is_admitted() || (slice.is_reserved() && !release.has(KueueJobs::UngatingFollowsAdmittedSlice)))
}

fn slice_key(namespace: Str, name: Str) -> Key {
    Key::new(Kind::Workload, namespace, name)
}

/// `latestActiveSliceForOwner`, among a job's Workloads.
fn latest_active_slice_for_owner(workloads: Vec<Workload>, release: &Release) -> Option<Workload> {
    find_latest_active_workload(workloads, release).filter(|slice| should_ungate(slice, release))
}

fn active_slice_for_owner(cache: &Cache, job: Option<Key>) -> Option<Key> {
    latest_active_slice_for_owner(cache.select(Index::Owner(job?)).cloned().collect(), cache.release())
        .map(|slice| slice.key())
}

fn on_slice(local: &mut Local, event: WatchEvent<Workload>) {
    let slice = event.object();
    let key = if local.has(KueueJobs::UngatingFollowsAdmittedSlice) {
        active_slice_for_owner(local, slice.meta.controller_key())
    } else if local.has(KueueJobs::UngatingCapped) {
        Some(slice_key(slice.meta.namespace, marks::slice_name(&slice.meta)))
    } else {
        Some(slice.key())
    };
    key.into_iter().for_each(|key| local.own_queue().add(key));
}

fn queue_reconcile_for_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let pod = event.object();
    let named = if local.has(KueueJobs::UngatingCapped) {
        pod_slice_name(pod)
    } else {
        pod.meta.annotations.get(WORKLOAD).copied()
    };
    let Some(named) = named.map(|name| slice_key(pod.meta.namespace, name)) else { return };
    if event.after().is_none_or(|pod| !pod.spec.has_gate(ELASTIC_GATE)) {
        Awaited::Ungated.observed_uid(local, named, pod);
    }
    let key = if local.has(KueueJobs::UngatingFollowsAdmittedSlice) {
        let job = local.find(named).and_then(|slice| slice.meta().controller_key());
        active_slice_for_owner(local, job.or(pod.meta.controller_key()))
    } else {
        Some(named)
    };
    key.into_iter().for_each(|key| local.own_queue().add_soon(key, BATCH_PERIOD));
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some((slice, job)) = slice_in_force(&cx, key) else { return Ok(Next::Done) };
    let (is_capped, chain) = (cx.has(KueueJobs::UngatingCapped), marks::slice_name(&slice.meta));
    let awaited = if is_capped { slice_key(key.namespace, chain) } else { key };
    if !Awaited::Ungated.satisfied(&cx, awaited) {
        return Err(Error::local("pending elastic ungate operations"));
    }
    let mut pods = cx.select::<Pod>(Index::Owner(job));
    pods.retain(|pod| pod_slice_name(pod) == Some(chain));
    if cx.has(KueueJobs::UngatingAddsCheckSelectors) {
        pods = pods.into_iter().filter_map(|pod| refresh_pod_admission(&slice, pod)).collect();
    }
    if is_capped {
        pods = pods_to_ungate(&slice, &pods, cx.release());
    } else {
        pods.retain(|pod| pod.spec.has_gate(ELASTIC_GATE) && pod.meta.annotations.value(WORKLOAD) == key.name);
    }
    Awaited::Ungated.write_each(&cx, awaited, &pods, async |pod| ungate(&cx, pod).await).await?;
    Ok(Next::Done)
}

/// The slice whose quota the Pods would use, and its job.
fn slice_in_force(cx: &Ctx, key: Key) -> Option<(Workload, Key)> {
    let named = cx.load::<Workload>(key)?;
    let job = named.meta.controller_key()?;
    let is_usable = should_ungate(&named, cx.release());
    let latest = || latest_active_slice_for_owner(cx.select(Index::Owner(job)), cx.release());
    let slice = if cx.has(KueueJobs::UngatingFollowsAdmittedSlice) {
        if is_usable && !named.is_evicted() { Some(named) } else { latest().filter(|it| it.meta.name != key.name) }
    } else if cx.has(KueueJobs::UngatingCapped) {
        latest()
    } else {
        is_usable.then_some(named)
    };
    Some((slice?, job))
}

/// A gated Pod may be older than the slice, so it lacks the node selectors that the slice's
/// admission checks chose. `None` when it has others.
fn refresh_pod_admission(slice: &Workload, mut pod: Pod) -> Option<Pod> {
    let (name, is_gated) = (pod.meta.labels.value(POD_SET), pod.spec.has_gate(ELASTIC_GATE));
    let updates = slice.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
    for (key, value) in updates.filter(|it| is_gated && it.name == name).flat_map(|it| it.node_selector.iter()) {
        match pod.spec.node_selector.get(&key) {
            None => pod.spec.node_selector.insert(key, *value),
            Some(own) if own != value => return None,
            Some(_) => {}
        }
    }
    Some(pod)
}

/// As many gated Pods, by name, as the slice has room for beside those already ungated.
fn pods_to_ungate(slice: &Workload, pods: &[Pod], release: &Release) -> Vec<Pod> {
    let counts = |pod: &Pod| !(pod.is_terminal() && release.has(KueueJobs::EndedPodsFreeRoom));
    let mut chosen = Vec::new();
    for pod_set in &slice.spec.pod_sets {
        let members = pods.iter().filter(|pod| counts(pod) && pod.meta.labels.value(POD_SET) == pod_set.name);
        let (gated, ungated): (Vec<_>, Vec<_>) = members.partition(|pod| pod.spec.has_gate(ELASTIC_GATE));
        let room = usize::try_from(pod_set.count).unwrap_or(0).saturating_sub(ungated.len());
        chosen.extend(gated.into_iter().take(room).cloned());
    }
    chosen
}
