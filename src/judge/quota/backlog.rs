//! The Workloads that wait in one LocalQueue, kept so that no check need go through them all.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{fit, requests, usage};
use crate::api::{REPLACEMENT_FOR, Stamp, Str, Workload, digest};

/// Sorts Workloads by priority and age. The last part is the name.
pub type QueuePlace = (Reverse<i64>, Stamp, Str);

/// The unfinished Workloads without quota.
#[derive(Clone, Default)]
pub struct Backlog {
    pub count: usize,
    /// How many of them every release counts as pending.
    pub queued: usize,
    pub active: BTreeSet<QueuePlace>,
    /// Those that want quota, now or after a backoff. Workloads of one shape fit in the same states.
    pub by_shape: BTreeMap<u128, BTreeSet<QueuePlace>>,
}

/// How a waiting Workload is filed.
#[derive(Clone, Copy, PartialEq)]
pub struct BacklogEntry {
    local_queue: Str,
    place: QueuePlace,
    is_active: bool,
    is_candidate: bool,
    is_requeued: bool,
}

impl BacklogEntry {
    pub fn of(workload: &Workload, priority: i64) -> Option<Self> {
        (!workload.is_reserved() && !workload.is_finished()).then(|| Self {
            local_queue: workload.spec.queue_name,
            place: (Reverse(priority), workload.meta.creation_timestamp, workload.meta.name),
            is_active: workload.is_active(),
            is_candidate: fit::is_candidate(workload),
            is_requeued: fit::is_requeued(workload),
        })
    }
}

impl Backlog {
    pub fn insert(&mut self, entry: BacklogEntry, workload: &Workload) {
        self.count += 1;
        self.queued += usize::from(entry.is_candidate && entry.is_requeued);
        self.active.extend(entry.is_active.then_some(entry.place));
        if entry.is_candidate {
            self.by_shape.entry(shape(entry, workload)).or_default().insert(entry.place);
        }
    }

    pub fn remove(&mut self, entry: BacklogEntry, workload: &Workload) {
        self.count -= 1;
        self.queued -= usize::from(entry.is_candidate && entry.is_requeued);
        self.active.remove(&entry.place);
        let shape = shape(entry, workload);
        if self.by_shape.get_mut(&shape).is_some_and(|alike| alike.remove(&entry.place) && alike.is_empty()) {
            self.by_shape.remove(&shape);
        }
    }
}

/// Whether two versions of a Workload surely have one shape.
pub fn keeps_shape(old: &Workload, new: &Workload) -> bool {
    (&old.spec, &old.status.reclaimable_pods, &old.meta.annotations)
        == (&new.spec, &new.status.reclaimable_pods, &new.meta.annotations)
}

/// Stands for all that decides whether a Workload fits, apart from its age.
fn shape(entry: BacklogEntry, workload: &Workload) -> u128 {
    let start = digest(&(entry.place.0, workload.meta.annotations.get(REPLACEMENT_FOR)));
    workload.spec.pod_sets.iter().fold(start, |earlier, set| {
        let pod = &set.template.spec;
        let counts = (set.count, set.min_count, usage::needed_count(workload, set));
        let place = (&pod.node_selector, &pod.tolerations, &pod.affinity, &set.topology_request);
        digest(&(earlier, counts, requests::shape(pod), place))
    })
}
