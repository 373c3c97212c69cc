//! The batch/Job integration: Kueue's `jobs/job` package.

use std::sync::LazyLock;

use super::{
    generic::{GenericJob, JobEnding, StopOrder},
    marks::{self, is_true},
    podset::{BadPodSets, PodSetInfo},
    topology_request, webhook,
};
use crate::{
    api::{Job, PodSet, ReclaimablePods, Shared, Str, TopologyRequest, Typed},
    apiserver::{Error, FieldErrors, Part},
    releases::{KueueGate, KueueJobs, Release},
    runtime::{Ctx, View},
};

pub const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
pub const EQUAL_COMPLETIONS: &str = "kueue.x-k8s.io/job-completions-equal-parallelism";
/// Set from the first write of a stop to the last.
pub const STOPPING: &str = "kueue.x-k8s.io/stopping";
pub const MAIN_POD_SET: &str = "main";

const JOB_NAME: &str = "batch.kubernetes.io/job-name";
/// The template labels that the API server adds, and that must survive a restore.
pub const GENERATED_LABELS: [&str; 4] = ["job-name", "controller-uid", JOB_NAME, "batch.kubernetes.io/controller-uid"];

pub static RANKS: LazyLock<Shared<TopologyRequest>> =
    LazyLock::new(|| topology_request::indexed_by("batch.kubernetes.io/job-completion-index"));

impl GenericJob for Job {
    const CONTROLLER: &'static str = "job";
    const WEBHOOKS: [&'static str; 2] = ["mjob.kb.io", "vjob.kb.io"];
    const API_VERSION: &'static str = "batch/v1";
    const REVALIDATES_ON_UPDATE: bool = true;

    fn takes_prebuilt_workload(_: &Release) -> bool {
        true
    }

    fn forget_unknown_fields(&mut self, release: &Release) {
        self.spec.forget_fields(release.unknown_fields);
    }

    fn suspended(&self) -> bool {
        self.spec.is_suspended() && !is_true(&self.meta.annotations, STOPPING)
    }

    fn suspend(&mut self) {
        if !self.spec.is_suspended() {
            self.spec.suspend = Some(true);
        }
    }

    fn is_active(&self) -> bool {
        self.status.active != 0
    }

    fn finished(&self) -> Option<JobEnding> {
        let mut conditions = self.status.conditions.iter().filter(|condition| condition.is_true());
        let end = conditions.find(|condition| matches!(condition.r#type.as_str(), "Complete" | "Failed"))?;
        Some(JobEnding { success: end.r#type == "Complete", message: end.message })
    }

    fn pods_ready(&self, release: &Release) -> bool {
        let status = &self.status;
        let uncounted = status.uncounted_terminated_pods.as_ref();
        let uncounted = uncounted.filter(|_| release.has(KueueJobs::PodsReadyCountsUncounted));
        let done = i64::from(status.succeeded) + uncounted.map_or(0, |pods| pods.succeeded.len() as i64);
        done + i64::from(status.ready.unwrap_or(0)) >= self.spec.pod_count().into()
    }

    fn pod_sets(&self, release: &Release) -> Vec<PodSet> {
        let mut template = self.spec.template.clone();
        let keeps_name = release.has(KueueGate::PropagateBatchJobLabelsToWorkload);
        for label in GENERATED_LABELS.into_iter().filter(|label| !(keeps_name && *label == JOB_NAME)) {
            template.meta.labels.remove(label);
        }
        let (count, min_count) = (self.spec.pod_count(), min_pods_count(self));
        let topology_request = topology_request::build(&template.meta.annotations, &RANKS, release);
        vec![PodSet { name: MAIN_POD_SET.into(), template, count, min_count, topology_request, ..PodSet::default() }]
    }

    fn run_with_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) -> Result<(), BadPodSets> {
        BadPodSets::check_len(1, infos, release)?;
        self.spec.suspend = Some(false);
        if min_pods_count(self).is_some() {
            resize(self, infos[0].count);
        }
        infos[0].merge_into(&mut self.spec.template)
    }

    fn restore_pod_sets_info(&mut self, infos: &[PodSetInfo], _: &Release) {
        let Some(mut info) = infos.first().cloned() else { return };
        if min_pods_count(self).is_some() && self.spec.parallelism != Some(info.count) {
            resize(self, info.count);
        }
        for label in GENERATED_LABELS {
            if let Some(value) = self.spec.template.meta.labels.get(label) {
                info.labels.insert(label, *value);
            }
        }
        info.restore_pod_spec(&mut self.spec.template);
    }

    fn reclaimable_pods(&self, release: &Release) -> Option<Vec<ReclaimablePods>> {
        let parallelism = self.spec.parallelism.unwrap_or(1);
        let completions = self.spec.completions.unwrap_or(parallelism);
        let by_index = release.has(KueueJobs::ReclaimableByIndex);
        let done = if by_index && self.spec.is_indexed() {
            let failed = self.status.failed_indexes.filter(|_| release.has(KueueJobs::ReclaimableFailedIndexes));
            terminal_indexes_count([self.status.completed_indexes, failed.unwrap_or_default()], completions)
        } else {
            self.status.succeeded
        };
        let remaining = completions.saturating_sub(done).max(if by_index { 0 } else { i32::MIN });
        let reserved =
            if release.has(KueueJobs::ReclaimableWithinPodCount) { self.spec.pod_count() } else { parallelism };
        let count = reserved.saturating_sub(remaining);
        let reclaims = parallelism != 1 && done > 0 && count > 0;
        Some(Vec::from_iter(reclaims.then(|| ReclaimablePods {
            name: MAIN_POD_SET.into(),
            count,
            ..Default::default()
        })))
    }

    /// Three writes, because the API server lets a template change only while the Job is suspended with no start time.
    async fn stop(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error> {
        let is_resumable = cx.has(KueueJobs::JobStopResumable);
        let was_running = !self.suspended();
        let key = self.key();
        let announce = || was_running.then(|| cx.event(key, "Stopped", stop.message));
        if was_running {
            self.suspend();
            if is_resumable {
                self.meta.annotations.insert(STOPPING, "true");
            }
            *self = cx.patch(Part::Main, self).await.map_err(|error| error.context("suspend"))?;
        }
        if self.status.start_time.is_some() {
            self.status.start_time = None;
            *self = cx.patch(Part::Status, self).await.map_err(|error| {
                announce();
                error.context("reset status")
            })?;
        }
        let suspended = self.clone();
        self.restore_pod_sets_info(&stop.infos, cx.release());
        self.meta.annotations.remove(STOPPING);
        if is_resumable || *self != suspended {
            *self = cx.patch(Part::Main, self).await.map_err(|error| error.context("restore info"))?;
        }
        announce();
        Ok(())
    }

    fn validate(view: &View, old: Option<&Self>, new: &Self, errors: &mut FieldErrors) {
        webhook::batch::validate(view, old, new, errors);
    }
}

/// `minPodsCount`, which wraps as Go's conversion does.
fn min_pods_count(job: &Job) -> Option<i32> {
    Some(job.meta.annotations.get(MIN_PARALLELISM)?.parse::<i64>().ok()? as i32)
}

pub fn sync_completion_with_parallelism(job: &Job) -> bool {
    job.meta.annotations.get(EQUAL_COMPLETIONS).is_some_and(|value| marks::parse_bool(value) == Ok(true))
}

fn resize(job: &mut Job, parallelism: i32) {
    job.spec.parallelism = Some(parallelism);
    if sync_completion_with_parallelism(job) {
        job.spec.completions = Some(parallelism);
    }
}

/// How many indexes below `completions` are in either list.
fn terminal_indexes_count(lists: [Str; 2], completions: i32) -> i32 {
    let interval = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some((first.parse::<i32>().ok()?, last.parse::<i32>().ok()?.saturating_add(1).min(completions)))
    };
    let mut intervals: Vec<_> = lists.iter().flat_map(|list| list.split(',')).filter_map(interval).collect();
    intervals.sort_unstable();
    let (mut count, mut reached) = (0, 0);
    for (first, end) in intervals {
        count += end.saturating_sub(first.max(reached)).max(0);
        reached = reached.max(end);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_counts_once_and_only_below_completions() {
        assert_eq!(terminal_indexes_count(["0-3,7,9-20".into(), "2-4".into()], 10), 7);
        assert_eq!(terminal_indexes_count(["0-2147483647".into(), "x,5-1".into()], i32::MAX), i32::MAX);
    }
}
