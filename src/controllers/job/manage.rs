//! Creating and deleting Pods: `manageJob` and `deleteActivePods`. One sync never does both.

use std::time::Duration;

use super::{
    BATCH_PERIOD,
    member::{JobPod, has_finalizer},
    memory, pod_control,
    sync::{SyncContext, tally},
};
use crate::{
    api::{JOB_TRACKING_FINALIZER, Meta, Pod, Resource, Typed, text},
    apiserver::Error,
    releases::Kcm,
};

const MOST_PER_SYNC: usize = 500;

impl SyncContext {
    pub async fn manage_job(&mut self) -> Result<(), Error> {
        if self.job.spec.is_suspended() {
            return self.delete_job_pods(self.active_pods_for_removal(0)).await;
        }
        let parallelism = self.job.spec.parallelism.unwrap_or(1);
        let wanted = match self.job.spec.completions {
            Some(completions) => completions.saturating_sub(self.succeeded).min(parallelism).max(0),
            None if self.succeeded > 0 => self.active,
            None => parallelism,
        };
        let mut surplus = self.active_pods_for_removal(wanted);
        if !surplus.is_empty() {
            surplus.truncate(MOST_PER_SYNC);
            return self.delete_job_pods(surplus).await;
        }
        let lingering = if self.only_replace_failed_pods() { self.terminating } else { 0 };
        let Ok(missing @ 1..) = usize::try_from(wanted - self.active - lingering) else { return Ok(()) };
        match self.new_pods(missing.min(MOST_PER_SYNC)) {
            Ok(pods) => self.start(pods).await,
            Err(wait) => {
                self.back_off(wait);
                Ok(())
            }
        }
    }

    /// Pods with no valid index or a duplicate one, and then those that have come least far.
    fn active_pods_for_removal(&self, wanted: i32) -> Vec<JobPod> {
        let is_indexed = self.job.spec.is_indexed();
        if !is_indexed && self.active <= wanted {
            return Vec::new();
        }
        let (mut kept, mut removed): (Vec<_>, Vec<_>) =
            self.pods.iter().filter(|pod| pod.is_active()).partition(|pod| self.is_valid(pod));
        if is_indexed {
            let mut twins = std::mem::take(&mut kept);
            for group in twins.chunk_by_mut(|a, b| a.index == b.index) {
                group.sort_by_key(|pod| pod.progress());
                kept.extend(group.last());
                removed.extend(&group[..group.len() - 1]);
            }
        }
        let excess = kept.len().saturating_sub(wanted as usize);
        if excess > 0 {
            kept.sort_by_cached_key(|pod| pod.progress());
        }
        removed.into_iter().chain(kept.into_iter().take(excess)).cloned().collect()
    }

    /// Each Pod loses its finalizer first, so it is never counted.
    async fn delete_job_pods(&mut self, pods: Vec<JobPod>) -> Result<(), Error> {
        let (cx, key) = (&self.cx, self.job.key());
        memory::update(cx, key, |record| record.expect(0, pods.len(), self.now));
        let removals = pods.iter().map(async |pod| {
            let released = if has_finalizer(pod) { pod_control::remove_finalizer(cx, pod).await } else { Ok(()) };
            let was_sent = released.is_ok();
            let result = if was_sent { pod_control::delete(cx, key, pod).await } else { released };
            if result.is_err() {
                memory::update(cx, key, |record| record.observe(0, 1));
            }
            (was_sent && pod.is_ready(), result)
        });
        let results = cx.all(removals).await;
        self.discount(results)
    }

    /// `deleteActivePods`, for a Job with an outcome. The outcome waits if any Pod may be left.
    pub async fn delete_active_pods(&mut self, is_satisfied: bool) -> Result<(), Error> {
        let (cx, key, active) = (&self.cx, self.job.key(), self.active);
        let pods = self.pods.iter().filter(|pod| pod.is_active());
        let results = cx.all(pods.map(async |pod| (pod.is_ready(), pod_control::delete(cx, key, pod).await))).await;
        let result = self.discount(results);
        if !self.tracks {
            (self.active, self.failed) = (0, self.failed + active);
        } else if result.is_err() || !is_satisfied {
            self.outcome = None;
        }
        result
    }

    /// Takes deleted Pods out of the counts. Each result says whether its Pod was ready.
    fn discount(&mut self, results: Vec<(bool, Result<(), Error>)>) -> Result<(), Error> {
        let ready = tally(results.iter().filter(|(was_ready, _)| *was_ready));
        let results = Vec::from_iter(results.into_iter().map(|(_, result)| result.or_else(Error::ignore_not_found)));
        let deleted = tally(results.iter().flatten());
        self.active -= deleted;
        if self.cx.has(Kcm::FinishAwaitsTermination) {
            (self.ready, self.terminating) = (self.ready - ready, self.terminating + deleted);
        }
        results.into_iter().collect()
    }

    /// The Pods to create now, or how long the failure backoff has left to run.
    fn new_pods(&self, count: usize) -> Result<Vec<Pod>, Duration> {
        let wait = self.failures.get_remaining_time(self.cx.release(), self.now);
        if self.indexes.failed.is_none() && !wait.is_zero() {
            return Err(wait);
        }
        let pod = self.get_pod_from_template();
        if !self.job.spec.is_indexed() {
            return Ok(vec![pod; count]);
        }
        let with_index = |index| {
            let mut pod = pod.clone();
            self.assign_index(&mut pod, index);
            pod
        };
        Ok(self.first_pending_indexes(count)?.into_iter().map(with_index).collect())
    }

    fn back_off(&mut self, wait: Duration) {
        let least = if self.cx.has(Kcm::SeparateBackoffs) { BATCH_PERIOD } else { Duration::ZERO };
        self.cx.effect(|local| local.own_queue().add_later(self.job.key(), wait.max(least)));
        if !self.cx.has(Kcm::ActiveCountedDuringBackoff) {
            self.active = 0;
        }
    }

    fn get_pod_from_template(&self) -> Pod {
        let template = &self.job.spec.template;
        let mut meta = Meta {
            generate_name: text!("{}-", self.job.meta.name),
            namespace: self.job.meta.namespace,
            labels: template.meta.labels.clone(),
            annotations: template.meta.annotations.clone(),
            finalizers: template.meta.finalizers.clone(),
            owner_references: vec![self.job.controller_reference("batch/v1")].into(),
            ..Meta::default()
        };
        if self.tracks {
            meta.add_finalizer(JOB_TRACKING_FINALIZER);
        }
        Pod::new(Resource { meta, spec: template.spec.clone(), status: Default::default() })
    }

    /// Slow start: batches of 1, 2, 4 and so on, until one has an error.
    async fn start(&mut self, pods: Vec<Pod>) -> Result<(), Error> {
        let (cx, key) = (&self.cx, self.job.key());
        memory::update(cx, key, |record| record.expect(pods.len(), 0, self.now));
        let (mut pods, mut batch) = (pods.into_iter(), 1);
        while pods.len() > 0 {
            let create = async |pod| {
                let created = pod_control::create(cx, key, pod).await;
                created.inspect_err(|_| memory::update(cx, key, |record| record.observe(1, 0)))
            };
            let results = cx.all(pods.by_ref().take(batch).map(&create)).await;
            self.active += tally(results.iter().flatten());
            if let Some(error) = results.into_iter().find_map(Result::err) {
                memory::update(cx, key, |record| record.observe(pods.len(), 0));
                return Err(error);
            }
            batch *= 2;
        }
        Ok(())
    }
}
