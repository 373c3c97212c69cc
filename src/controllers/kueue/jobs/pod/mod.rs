//! The `pod` integration. A Pod cannot be suspended, so it is gated to wait and deleted to stop.

mod group;
mod members;
mod role;
mod single;
mod webhook;

use self::group::PodGroup;
pub use self::role::{ROLE_HASH, spec_shape};
use super::{
    super::manager::controller,
    awaited::Awaited,
    generic::GenericJob,
    marks::{self, is_true},
    reconciler,
};
use crate::{
    api::{Key, Kind, KueueConfig, POD_GROUP_NAME, Pod, SUSPENDING_PARENT, Str, TOPOLOGY_GATE, Typed, Workload},
    apiserver::Error,
    releases::{KueueGate, KueueJobs, Release},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

/// Both the label that marks a Pod as Kueue's, and Kueue's finalizer on it.
pub const MANAGED: &str = "kueue.x-k8s.io/managed";
pub const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
pub const GROUP_TOTAL_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
const RETRIABLE_IN_GROUP: &str = "kueue.x-k8s.io/retriable-in-group";
pub const SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
const GROUP_POD_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
pub const FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
/// Names the label that holds the Pod's index in its group.
pub const INDEX_LABEL_NAME: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
pub const IS_GROUP_WORKLOAD: &str = "kueue.x-k8s.io/is-group-workload";

pub fn install(program: &mut Program) {
    if !program.config::<KueueConfig>().integrates(Kind::Pod) {
        return;
    }
    super::webhook::install::<Pod>(program, webhook::default);
    // Upstream also queues every other Pod, and skips it at once.
    let is_ours = |cache: &Cache, event: WatchEvent<Pod>| {
        let mut versions = event.before().into_iter().chain(event.after());
        versions.any(|pod| is_managed(pod) || get_pod_group_name(pod, cache.release()).is_some())
    };
    controller(program, Pod::CONTROLLER, Kind::Pod, reconcile)
        .watch_if(is_ours, queue_reconcile_for_pod)
        .watch_if(|cache, event| woken_by(cache, event).is_some(), on_workload);
}

fn is_managed(pod: &Pod) -> bool {
    is_true(&pod.meta.labels, MANAGED)
}

/// `Skip`.
fn is_skipped(cx: &Ctx, pod: &Pod) -> bool {
    !is_managed(pod)
        || cx.config::<KueueConfig>().integrations.pods_need_parent && !pod.meta.annotations.contains(SUSPENDING_PARENT)
}

fn get_pod_group_name(pod: &Pod, release: &Release) -> Option<Str> {
    marks::identifier(&pod.meta, POD_GROUP_NAME, release)
}

/// A group's key in the work queue is that of its Workload, which has its name.
fn group_key(pod: &Pod, release: &Release) -> Option<Key> {
    get_pod_group_name(pod, release).map(|name| Key::new(Kind::Workload, pod.meta.namespace, name))
}

fn group_total_count(pod: &Pod) -> Result<i64, String> {
    let text = pod.meta.annotations.get(GROUP_TOTAL_COUNT);
    let text = text.ok_or_else(|| format!("failed to extract '{GROUP_TOTAL_COUNT}' annotation"))?;
    match marks::atoi(text)? {
        ..=0 => Err(format!(
            "incorrect annotation value '{GROUP_TOTAL_COUNT}={text}': group total count should be greater than zero"
        )),
        count => Ok(count),
    }
}

fn is_unretriable_pod(pod: &Pod) -> bool {
    pod.meta.annotations.value(RETRIABLE_IN_GROUP) == "false"
}

fn is_group_workload(workload: &Workload) -> bool {
    is_true(&workload.meta.annotations, IS_GROUP_WORKLOAD)
}

/// `podEventHandler`.
fn queue_reconcile_for_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let pod = event.object();
    let group = group_key(pod, local.release());
    if let Some(group) = group.filter(|_| event.after().is_none_or(|pod| !pod.meta.has_finalizer(MANAGED))) {
        Awaited::Finalized.observed_uid(local, group, pod);
    }
    local.own_queue().add(group.unwrap_or(pod.key()));
}

fn on_workload(local: &mut Local, event: WatchEvent<Workload>) {
    if let Some(key) = woken_by(local, event) {
        local.own_queue().add(key);
    }
}

/// `workloadHandler`.
fn woken_by(cache: &Cache, event: WatchEvent<Workload>) -> Option<Key> {
    let (workload, is_removed) = (event.object(), event.after().is_none());
    if is_removed && !cache.has(KueueJobs::WorkloadDeletionWakesPods) {
        return None;
    }
    if is_group_workload(workload) {
        return (!workload.meta.owner_references.is_empty()).then(|| workload.key());
    }
    // A Workload that is not a group's may have been blocking a group of its name.
    let blocked = (is_removed && cache.has(KueueGate::PodIntegrationValidateGroupOwner)).then(|| workload.key());
    workload.meta.controller_key().filter(|owner| owner.kind == Kind::Pod).or(blocked)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    if key.kind == Kind::Workload {
        return PodGroup::reconcile(&cx, key).await;
    }
    match cx.load::<Pod>(key) {
        Some(pod) if get_pod_group_name(&pod, cx.release()).is_some() => {
            Err(Error::local("event handler error: got a single pod reconcile request for a pod group"))
        }
        Some(pod) if is_skipped(&cx, &pod) => Ok(Next::Done),
        pod => reconciler::reconcile_generic_job(&cx, key, pod).await,
    }
}
