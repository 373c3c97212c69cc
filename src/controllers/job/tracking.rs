//! Counting each finished Pod exactly once, and finishing the Job: `trackJobStatusAndRemoveFinalizers`.
//!
//! A Pod's UID is first stored in `uncountedTerminatedPods`. Its finalizer is then removed, and only after that does
//! the UID turn into a counter.

use super::{
    events,
    failure_policy::PolicyVerdict,
    member::JobPod,
    memory,
    outcome::JobOutcome,
    pod_control,
    sync::{SyncContext, tally},
};
use crate::{
    api::{List, Lookup, Str, Typed, UncountedPods, text},
    apiserver::Error,
    releases::{K8sGate, Kcm},
};

/// This keeps the status small.
const MOST_UNCOUNTED: usize = 500;

/// The Pods whose finalizers one sync removes.
#[derive(Default)]
struct Picked {
    pods: Vec<JobPod>,
    new_indexes: usize,
    /// Whether the limit left some for the next sync.
    is_partial: bool,
}

impl SyncContext {
    /// `is_stale` if the stored status needs a write already.
    pub async fn track_job_status_and_remove_finalizers(&mut self, is_stale: bool) -> Result<(), Error> {
        let listed = self.job.status.uncounted_terminated_pods.get_or_insert_default().clone();
        let before = self.job.status.clone();
        let mut held = Lookup::default();
        for pod in self.pods.iter().filter(|pod| pod.is_tracked) {
            held.insert(pod.meta.uid, ());
        }
        self.clean_uncounted_pods_without_finalizers(&held);
        let picked = self.pick(&listed);
        self.record_indexes(picked.new_indexes);
        self.add_interim_condition();
        if is_stale || self.job.status != before {
            self.write_status().await.map_err(|error| error.context("adding uncounted pods to status"))?;
            memory::update(&self.cx, self.job.key(), |record| record.failures = self.failures);
        }
        let released = self.remove_tracking_finalizer_from_pods(&picked.pods, &mut held).await;
        let counted = self.clean_uncounted_pods_without_finalizers(&held);
        let may_finish = released.is_ok() && (!picked.is_partial || !self.cx.has(Kcm::FinishAwaitsCounting));
        let finished = if may_finish { self.enact_job_finished() } else { None };
        if counted || finished.is_some() {
            self.write_status().await.map_err(|error| error.context("removing uncounted pods from status"))?;
        }
        if let Some(outcome) = finished {
            self.record_job_finished(outcome);
        }
        released
    }

    pub async fn write_status(&mut self) -> Result<(), Error> {
        self.job = self.cx.update_status(&self.job).await?;
        if self.cx.has(K8sGate::StaleControllerConsistencyJob) {
            memory::update(&self.cx, self.job.key(), |record| {
                record.wrote_for(self.job.meta.uid).job = self.job.meta.resource_version
            });
        }
        Ok(())
    }

    /// Turns the listed UIDs that no finalizer holds into counters.
    fn clean_uncounted_pods_without_finalizers(&mut self, held: &Lookup<Str, ()>) -> bool {
        if self.job.status.uncounted_terminated_pods.as_ref().is_none_or(UncountedPods::is_empty) {
            return false;
        }
        let status = &mut self.job.status;
        let uncounted = status.uncounted_terminated_pods.get_or_insert_default();
        let drain = |list: &mut List<Str>, counter: &mut i32| {
            let released = tally(list.extract_if(.., |uid| !held.contains(uid)));
            *counter = counter.saturating_add(released);
            released > 0
        };
        drain(&mut uncounted.succeeded, &mut status.succeeded) | drain(&mut uncounted.failed, &mut status.failed)
    }

    fn can_remove_finalizer(&self, pod: &JobPod) -> bool {
        let awaiting = pod.index.and_then(|index| self.indexes.awaiting.get(&index));
        self.job.meta.is_deleting()
            || self.outcome.is_some()
            || pod.has_succeeded()
            || pod.has_failed && awaiting.is_none_or(|kept| kept.meta.uid != pod.meta.uid)
    }

    /// Chooses the Pods to release, and lists those that count and are not `listed` yet.
    fn pick(&mut self, listed: &UncountedPods) -> Picked {
        let mut uncounted = self.job.status.uncounted_terminated_pods.clone().unwrap_or_default();
        let fails_the_rest = self.outcome.is_some_and(|outcome| !(outcome.is_success && outcome.has_interim));
        let mut picked = Picked::default();
        for pod in self.pods.iter().filter(|pod| pod.is_tracked && self.can_remove_finalizer(pod)) {
            picked.pods.push(pod.clone());
            let uid = pod.meta.uid;
            if listed.failed.contains(&uid) || !self.is_valid(pod) {
                continue;
            }
            match (pod.has_succeeded(), pod.index) {
                (true, Some(index)) => picked.new_indexes += usize::from(!self.indexes.recorded.contains(index)),
                (true, None) if listed.succeeded.contains(&uid) => {}
                (true, None) => uncounted.succeeded.push(uid),
                _ if (pod.has_failed || fails_the_rest) && self.verdict(pod) != PolicyVerdict::Ignore => {
                    uncounted.failed.push(uid)
                }
                _ => {}
            }
            picked.is_partial =
                picked.new_indexes + uncounted.succeeded.len() + uncounted.failed.len() >= MOST_UNCOUNTED;
            if picked.is_partial {
                break;
            }
        }
        self.job.status.uncounted_terminated_pods = Some(uncounted);
        picked
    }

    /// The successes of an Indexed Job go straight into its status.
    fn record_indexes(&mut self, new_indexes: usize) {
        if !self.job.spec.is_indexed() || new_indexes == 0 && !self.cx.has(Kcm::IndexesAlwaysWritten) {
            return;
        }
        let status = &mut self.job.status;
        (status.succeeded, status.completed_indexes) = (self.succeeded, text!("{}", self.indexes.succeeded));
        status.failed_indexes = self.indexes.failed.as_ref().map(|failed| text!("{failed}"));
    }

    fn add_interim_condition(&mut self) {
        let Some(outcome) = self.outcome.filter(|outcome| outcome.has_interim) else { return };
        if !self.job.status.conditions.is_true(outcome.interim_condition()) {
            self.set_condition(outcome.interim_condition(), true, outcome.reason, outcome.message);
        }
    }

    /// Each Pod that is released leaves `held`.
    async fn remove_tracking_finalizer_from_pods(
        &self,
        pods: &[JobPod],
        held: &mut Lookup<Str, ()>,
    ) -> Result<(), Error> {
        if pods.is_empty() {
            return Ok(());
        }
        let (cx, key) = (&self.cx, self.job.key());
        if cx.has(Kcm::FinalizerRemovalsExpected) {
            memory::update(cx, key, |record| record.releasing.extend(pods.iter().map(|pod| pod.meta.uid)));
        }
        let removals = pods.iter().map(async |pod| {
            pod_control::remove_finalizer(cx, pod).await.or_else(|error| {
                cx.effect(|local| memory::with(local, key, |record| record.releasing.remove(&pod.meta.uid)));
                error.ignore_not_found()
            })
        });
        let results = cx.all(removals).await;
        for (pod, _) in pods.iter().zip(&results).filter(|(_, result)| result.is_ok()) {
            held.remove(&pod.meta.uid);
        }
        results.into_iter().collect()
    }

    /// Adds the terminal condition, if nothing is left to wait for.
    pub fn enact_job_finished(&mut self) -> Option<JobOutcome> {
        let is_counted = self.job.status.uncounted_terminated_pods.as_ref().is_none_or(UncountedPods::is_empty);
        let outcome =
            self.outcome.filter(|_| is_counted && !(self.delay_terminal_condition() && self.terminating > 0))?;
        let now = self.set_condition(outcome.terminal_condition(), true, outcome.reason, outcome.message);
        if outcome.is_success {
            self.job.status.completion_time = Some(now.stamp());
        }
        Some(outcome)
    }

    /// `recordJobFinished`, once the terminal condition is stored.
    pub fn record_job_finished(&self, outcome: JobOutcome) {
        let (cx, key) = (&self.cx, self.job.key());
        if !outcome.is_success {
            events::emit(cx, key, outcome.reason.as_str(), outcome.message);
        } else {
            if self.job.spec.completions.is_some_and(|completions| self.job.status.succeeded > completions) {
                events::emit(
                    cx,
                    key,
                    "TooManySucceededPods",
                    "Too many succeeded pods running after completion count reached",
                );
            }
            events::emit(cx, key, "Completed", "Job completed");
        }
        if cx.has(Kcm::FinishedJobsRemembered) {
            memory::update(cx, key, |record| record.finished = Some(self.job.meta.uid));
        }
    }
}
