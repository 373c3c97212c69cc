//! Sorting a group's Pods into those it keeps, those in excess and those that have been replaced.

use std::cmp::Reverse;

use super::{
    super::marks::is_true,
    ADMISSION_GATE, MANAGED, SERVING,
    role::{generate_role_hash, get_role_hash},
    single::construct_pod_set,
};
use crate::{
    api::{Phase, Pod, PodSet, Stamp},
    releases::{KueueGate, KueueJobs, Release},
};

/// A group's Pods, measured against its Workload.
#[derive(Default)]
pub struct GroupMembers {
    pub kept: Vec<Pod>,
    /// Runnable Pods beyond their pod set's count.
    pub excess: Vec<Pod>,
    /// Failed Pods whose place another has taken.
    pub replaced: Vec<Pod>,
    /// Whether some pod set has fewer runnable Pods than its count.
    pub is_short: bool,
    /// Whether some pod set has no runnable Pod at all.
    pub lacks_role: bool,
}

pub fn is_pod_runnable_or_succeeded(pod: &Pod, release: &Release) -> bool {
    let has_served = || {
        pod.is_terminal()
            && is_true(&pod.meta.annotations, SERVING)
            && release.has(KueueJobs::EvictedServingPodsFinalized)
    };
    pod.status.phase != Phase::Failed && !(pod.meta.is_deleting() && (pod.spec.node_name.is_empty() || has_served()))
}

impl GroupMembers {
    /// The loop over pod sets in `FindMatchingWorkloads`. A Pod whose role is in none of them is passed over.
    pub fn take(pods: &[Pod], pod_sets: &[PodSet], now: Stamp, release: &Release) -> Self {
        let mut sorted = Self::default();
        for pod_set in pod_sets {
            let count = usize::try_from(pod_set.count).unwrap_or(0);
            let members = pods.iter().filter(|pod| get_role_hash(pod, release) == pod_set.name).cloned();
            let (mut runnable, mut failed): (Vec<_>, Vec<_>) =
                members.partition(|pod| is_pod_runnable_or_succeeded(pod, release));
            sorted.is_short |= runnable.len() < count;
            sorted.lacks_role |= runnable.is_empty() && count > 0;
            sorted.excess.extend(split_off_excess(&mut runnable, count));
            let vacancies = count - runnable.len();
            if failed.len() > vacancies {
                failed.sort_by_key(|pod| {
                    (!pod.meta.has_finalizer(MANAGED), Reverse(last_active_time(pod, now)), pod.meta.creation_timestamp)
                });
                sorted.replaced.extend(failed.split_off(vacancies));
            }
            sorted.kept.extend(runnable.into_iter().chain(failed));
        }
        sorted
    }
}

/// `sortActivePods`: the first to go are those without the finalizer, then the gated, then the newest.
pub fn split_off_excess(runnable: &mut Vec<Pod>, count: usize) -> Vec<Pod> {
    if runnable.len() <= count {
        return Vec::new();
    }
    runnable.sort_by_key(|pod| {
        (!pod.meta.has_finalizer(MANAGED), pod.spec.has_gate(ADMISSION_GATE), pod.meta.creation_timestamp)
    });
    runnable.split_off(count)
}

fn last_active_time(pod: &Pod, now: Stamp) -> Stamp {
    let failure = pod.status.conditions.find("ContainersReady").filter(|it| !it.is_true() && it.reason == "Failed");
    failure.map_or(now, |it| it.last_transition_time).min(pod.meta.deletion_timestamp.unwrap_or(now))
}

/// One pod set for each role among the runnable Pods, in order of hash. Users can give a Pod any hash, so newer
/// releases go by the one that its spec would have.
pub fn construct_group_pod_sets(pods: &[Pod], release: &Release) -> Vec<PodSet> {
    let mut pod_sets: Vec<PodSet> = Vec::new();
    for pod in pods.iter().filter(|pod| is_pod_runnable_or_succeeded(pod, release)) {
        let name = get_role_hash(pod, release);
        match pod_sets.binary_search_by_key(&name, |pod_set| pod_set.name) {
            Ok(at) => pod_sets[at].count += 1,
            Err(at) => pod_sets.insert(at, construct_pod_set(pod, name, 1, release)),
        }
    }
    if release.has(KueueGate::PodGroupSchedulingShapeOrdering) {
        pod_sets.sort_by_cached_key(|pod_set| generate_role_hash(&pod_set.template.spec, release));
    }
    pod_sets
}
