//! Indexed Jobs, with their per-index limits: `indexed_job_utils.go`.

use std::{collections::BTreeMap, time::Duration};

use super::{
    backoff::BackoffRecord,
    failure_policy::PolicyVerdict,
    intervals::Intervals,
    member::{JobPod, annotated_count, has_finalizer},
    sync::SyncContext,
};
use crate::{
    api::{COMPLETION_INDEX, Pod, text},
    releases::K8sGate,
};

const FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_COUNT: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
/// A generated name leaves room for five random characters.
const LONGEST_PREFIX: usize = 58;

/// All empty for a Job that is not Indexed.
#[derive(Default)]
pub struct Indexes {
    /// What the status already lists.
    pub recorded: Intervals,
    pub succeeded: Intervals,
    /// `None` without a per-index limit.
    pub failed: Option<Intervals>,
    /// For each index that awaits a replacement, its last failed Pod, which keeps its finalizer until then.
    pub awaiting: BTreeMap<i32, JobPod>,
}

/// How many earlier Pods of this index failed: those that counted, and those that were ignored.
fn earlier_failures(pod: &Pod) -> (i32, i32) {
    (annotated_count(pod, FAILURE_COUNT).unwrap_or(0), annotated_count(pod, IGNORED_COUNT).unwrap_or(0))
}

fn attempt(pod: &Pod) -> u32 {
    let (counted, ignored) = earlier_failures(pod);
    counted.unsigned_abs() + ignored.unsigned_abs() + 1
}

impl SyncContext {
    pub fn completions(&self) -> i32 {
        self.job.spec.completions.unwrap_or(0)
    }

    fn indexes_where(&self, wanted: impl Fn(&JobPod) -> bool) -> impl Iterator<Item = i32> {
        self.pods.iter().filter(move |pod| wanted(pod)).filter_map(|pod| pod.index)
    }

    /// `calculateSucceededIndexes` and `calculateFailedIndexes`.
    pub fn count_indexes(&mut self) {
        let (status, completions) = (&self.job.status, self.completions());
        let recorded = Intervals::parse(if self.tracks { &status.completed_indexes } else { "" }, completions);
        let succeeded =
            recorded.with(self.indexes_where(|pod| pod.has_succeeded() && (has_finalizer(pod) || !self.tracks)));
        let limit = self.job.spec.backoff_limit_per_index.filter(|_| self.cx.has(K8sGate::JobBackoffLimitPerIndex));
        let failed = limit.map(|limit| {
            let known = Intervals::parse(&status.failed_indexes.unwrap_or_default(), completions);
            known.with(
                self.indexes_where(|pod| pod.has_failed && has_finalizer(pod) && self.is_index_failed(pod, limit)),
            )
        });
        let awaiting =
            failed.as_ref().map(|failed| self.get_pods_with_delayed_deletion_per_index(&succeeded.union(failed)));
        self.succeeded = succeeded.count();
        self.indexes = Indexes { recorded, succeeded, failed, awaiting: awaiting.unwrap_or_default() };
    }

    fn is_index_failed(&self, pod: &JobPod, limit: i32) -> bool {
        match self.verdict(pod) {
            PolicyVerdict::FailIndex => true,
            PolicyVerdict::Ignore => false,
            PolicyVerdict::Count | PolicyVerdict::FailJob(_) => earlier_failures(pod).0 >= limit,
        }
    }

    fn get_pods_with_delayed_deletion_per_index(&self, decided: &Intervals) -> BTreeMap<i32, JobPod> {
        let settled = decided.with(self.indexes_where(|pod| pod.is_active()));
        let mut awaiting = BTreeMap::new();
        for pod in self.pods.iter().filter(|pod| pod.is_tracked && pod.has_failed) {
            let Some(index) = pod.index.filter(|index| !settled.contains(*index)) else { continue };
            let is_later =
                |other: &JobPod| attempt(other) <= attempt(pod) && self.finished_at(other) <= self.finished_at(pod);
            if awaiting.get(&index).is_none_or(is_later) {
                awaiting.insert(index, pod.clone());
            }
        }
        awaiting
    }

    /// `firstPendingIndexes`, less those in backoff. If that leaves none, the error is the shortest wait.
    pub fn first_pending_indexes(&self, count: usize) -> Result<Vec<i32>, Duration> {
        let waits_for_end = self.only_replace_failed_pods();
        let busy = self.indexes_where(|pod| pod.is_active() || waits_for_end && pod.is_terminating());
        let taken = self.indexes.succeeded.with(busy).union(&self.indexes.failed.clone().unwrap_or_default());
        let wait = |index: &i32| {
            let failures = |pod: &JobPod| BackoffRecord { count: attempt(pod), last: self.finished_at(pod) };
            self.indexes
                .awaiting
                .get(index)
                .map(failures)
                .unwrap_or_default()
                .get_remaining_time(self.cx.release(), self.now)
        };
        let (ready, waiting): (Vec<i32>, Vec<i32>) =
            taken.missing(self.completions()).take(count).partition(|index| wait(index).is_zero());
        waiting.iter().map(wait).min().filter(|_| ready.is_empty()).map_or(Ok(ready), Err)
    }

    /// Gives a new Pod its index, and the failure counts of the Pod that it replaces.
    pub fn assign_index(&self, pod: &mut Pod, index: i32) {
        let (name, number) = (self.job.meta.name, text!("{index}"));
        let stem: String = name.chars().take(LONGEST_PREFIX - number.len() - 2).collect();
        pod.meta.generate_name = text!("{stem}-{index}-");
        pod.spec.hostname = text!("{name}-{index}");
        pod.meta.annotations.insert(COMPLETION_INDEX, number);
        if self.cx.has(K8sGate::PodIndexLabel) {
            pod.meta.labels.insert(COMPLETION_INDEX, number);
        }
        if self.indexes.failed.is_none() {
            return;
        }
        let (counted, ignored) = self.indexes.awaiting.get(&index).map_or((0, 0), |replaced| {
            let ((counted, ignored), ignores) =
                (earlier_failures(replaced), self.verdict(replaced) == PolicyVerdict::Ignore);
            (counted.saturating_add((!ignores).into()), ignored.saturating_add(ignores.into()))
        });
        pod.meta.annotations.insert(FAILURE_COUNT, counted.to_string());
        if ignored > 0 {
            pod.meta.annotations.insert(IGNORED_COUNT, ignored.to_string());
        }
    }
}
