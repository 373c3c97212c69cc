//! Event handlers: `addJob`, `updateJob`, `deleteJob`, `addPod`, `updatePod` and `deletePod`.

use std::{collections::BTreeSet, time::Duration};

use super::{
    BATCH_PERIOD, ORPHANS, SHARED_BACKOFF,
    claim::selects,
    member::has_finalizer,
    memory::{self, JobMemory},
    orphans,
};
use crate::{
    api::{Job, Key, Kind, Phase, Pod, Typed, seconds},
    apiserver::Read,
    releases::{K8sGate, Kcm},
    runtime::{Cache, Local, WatchEvent},
};

/// The Jobs with a selector of their own, so that finding who may adopt a Pod scans no others.
#[derive(Clone, Default, Hash)]
struct ManualSelectors(BTreeSet<Key>);

pub fn on_job(local: &mut Local, event: WatchEvent<Job>) {
    let key = event.object().key();
    if event.object().spec.manual_selector == Some(true) {
        let known = &mut local.memory::<ManualSelectors>().0;
        if event.after().is_some() {
            known.insert(key)
        } else {
            known.remove(&key)
        };
    }
    match event {
        WatchEvent::Added(_) => local.own_queue().add(key),
        WatchEvent::Updated { old, new } => update_job(local, old, new),
        WatchEvent::Deleted(job) => delete_job(local, job),
    }
}

fn update_job(local: &mut Local, old: &Job, new: &Job) {
    let key = new.key();
    if new.is_finished() {
        // A cache never goes back, so what guards against a stale one is of no more use, unless the name is reused.
        if local.find(key).is_some_and(|cached| cached.meta().uid == new.meta.uid) {
            memory::with(local, key, |record| {
                *record = JobMemory { expected: record.expected, failures: record.failures, ..JobMemory::default() };
            });
        }
        if local.has(Kcm::FinishQueuesOrphans) {
            orphans::enqueue_label_selector(local, new);
        }
        if local.has(Kcm::OrphansBySelector) {
            return;
        }
    }
    let is_urgent = old.meta.generation != new.meta.generation || !local.has(Kcm::SeparateBackoffs);
    local.own_queue().add_soon(key, if is_urgent { Duration::ZERO } else { BATCH_PERIOD });
    let deadline = new
        .spec
        .active_deadline_seconds
        .filter(|_| old.spec.active_deadline_seconds != new.spec.active_deadline_seconds);
    if let Some((started, deadline)) = new.status.start_time.zip(deadline) {
        let left = started.time() + seconds(deadline) - local.now();
        local.own_queue().add_later(key, left);
    }
}

fn delete_job(local: &mut Local, job: &Job) {
    let (key, release) = (job.key(), local.release());
    local.own_queue().add(key);
    if release.has(Kcm::OrphanFinalizersRemoved) {
        orphans::enqueue_label_selector(local, job);
    }
    memory::with(local, key, |record| {
        record.finished.take_if(|uid| *uid == job.meta.uid);
        record.wrote.take_if(|wrote| wrote.uid == job.meta.uid);
        if release.has(Kcm::DeletionDropsBackoff) {
            record.failures = Default::default();
        }
        if release.has(Kcm::DeletionDropsExpectations) {
            record.expected = None;
        }
    });
}

/// The cached Job that controls a Pod.
pub fn resolve_controller_ref<'a>(cache: &'a Cache, pod: &Pod) -> Option<&'a Job> {
    let reference = pod.meta.controller().filter(|reference| reference.kind == "Job")?;
    cache.get::<Job>(pod.meta.namespace, reference.name).filter(|job| job.meta.uid == reference.uid)
}

pub fn on_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let (cache, pod) = (local.cache, event.object());
    if event.after().is_none() || pod.meta.is_deleting() {
        return delete_pod(local, pod, event.after().is_none());
    }
    let old = event.before();
    let has_failed = |pod: &Pod| pod.status.phase == Phase::Failed;
    let backs_off =
        has_failed(pod) && old.is_some_and(|old| !has_failed(old) || !cache.has(Kcm::BackoffSurvivesCleanSync));
    let former = old.filter(|old| old.meta.controller() != pod.meta.controller());
    for job in [former, Some(pod)].into_iter().flatten().filter_map(|version| resolve_controller_ref(&cache, version)) {
        if old.is_none() {
            memory::with(local, job.key(), |record| record.observe(1, 0));
        } else if !has_finalizer(pod) {
            memory::with(local, job.key(), |record| record.releasing.remove(&pod.meta.uid));
        }
        enqueue(local, job.key(), backs_off);
    }
    if pod.meta.controller().is_some() {
        return;
    }
    if has_finalizer(pod) && cache.has(Kcm::OrphanFinalizersRemoved) {
        local.queue(ORPHANS).add(pod.key());
    }
    if former.is_some() || old.is_none_or(|old| old.meta.labels != pod.meta.labels) {
        get_pod_jobs(local, pod).into_iter().for_each(|job| enqueue(local, job, backs_off));
    }
}

/// Every event of a Pod that has a deletion timestamp comes here, so one Pod can meet several expected deletions.
fn delete_pod(local: &mut Local, pod: &Pod, is_gone: bool) {
    let (cache, leaks) = (local.cache, !local.has(Kcm::OrphanFinalizersRemoved));
    let Some(job) = resolve_controller_ref(&cache, pod).filter(|job| leaks || !job.is_finished()) else {
        if has_finalizer(pod) && (!leaks || pod.meta.controller().is_some()) {
            local.queue(ORPHANS).add(pod.key());
        }
        return;
    };
    memory::with(local, job.key(), |record| {
        record.observe(0, 1);
        if is_gone || !has_finalizer(pod) {
            record.releasing.remove(&pod.meta.uid);
        }
    });
    enqueue(local, job.key(), false);
}

/// A generated selector matches only Pods that were made from that Job's template.
fn get_pod_jobs(local: &mut Local, pod: &Pod) -> Vec<Key> {
    let (cache, namespace) = (local.cache, pod.meta.namespace);
    let named = pod.meta.labels.get("job-name").map(|name| Key::new(Kind::Job, namespace, *name));
    let candidates = local.memory::<ManualSelectors>().0.iter().copied().filter(|key| key.namespace == namespace);
    candidates
        .chain(named)
        .filter(|key| cache.get::<Job>(namespace, key.name).is_some_and(|job| selects(job, pod)))
        .collect()
}

fn enqueue(local: &mut Local, job: Key, backs_off: bool) {
    let shares_backoff = !local.has(Kcm::SeparateBackoffs);
    let batch = if shares_backoff && !local.has(K8sGate::JobReadyPods) { Duration::ZERO } else { BATCH_PERIOD };
    if shares_backoff && backs_off {
        let least = if local.has(Kcm::BackoffSurvivesCleanSync) { batch } else { Duration::ZERO };
        enqueue_by_retry_count(local, job, least);
    } else {
        local.own_queue().add_soon(job, batch);
    }
}

/// `getBackoff`: waits as long as the last rate-limited retry did, or `otherwise` if there was none.
pub fn enqueue_by_retry_count(local: &mut Local, job: Key, otherwise: Duration) {
    let mut queue = local.own_queue();
    let delay = super::backoff::delay(SHARED_BACKOFF, queue.failures(job)).unwrap_or(otherwise);
    queue.add_soon(job, delay);
}
