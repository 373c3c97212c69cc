//! One sync of a Job, in order: `syncJob`.

use std::{collections::BTreeSet, time::Duration};

use super::{
    backoff::{self, BackoffRecord},
    claim, events,
    failure_policy::PolicyVerdict,
    handlers,
    indexed::Indexes,
    legacy,
    member::{JobPod, completion_index, has_finalizer},
    memory::{self, JobMemory},
    outcome::JobOutcome,
};
use crate::{
    api::{Condition, Job, Key, Phase, Pod, Str, Time, Typed},
    apiserver::Error,
    releases::{K8sGate, Kcm},
    runtime::{Ctx, Local, Next},
};

/// `syncJobCtx`: what one sync has worked out so far.
pub struct SyncContext {
    pub cx: Ctx,
    /// The cached Job, with the status that is yet to be written.
    pub job: Job,
    pub now: Time,
    /// Whether Pods are counted by finalizer, as they always are from 1.27.
    pub tracks: bool,
    pub pods: Vec<JobPod>,
    /// These three are adjusted for the sync's own requests before the cache shows them.
    pub active: i32,
    pub ready: i32,
    pub terminating: i32,
    pub succeeded: i32,
    pub failed: i32,
    pub failures: BackoffRecord,
    pub indexes: Indexes,
    pub outcome: Option<JobOutcome>,
}

/// What memory holds when a sync begins. Expectations are read before the Pods are.
#[derive(Clone, Hash)]
struct Recalled {
    now: Time,
    is_satisfied: bool,
    releasing: BTreeSet<Str>,
    failures: BackoffRecord,
}

pub async fn sync_job(cx: Ctx, key: Key) -> Result<Next, Error> {
    let is_behind = |local: &mut Local| {
        memory::with(local, key, |record| record.wrote).is_some_and(|wrote| !wrote.is_cached(local))
    };
    if cx.has(K8sGate::StaleControllerConsistencyJob) && cx.effect(is_behind) {
        return Ok(Next::Requeue);
    }
    let Some(job) = cx.load::<Job>(key) else {
        memory::update(&cx, key, |record| *record = JobMemory::default());
        return Ok(Next::Skipped);
    };
    if job.spec.is_foreign() && cx.has(K8sGate::JobManagedBy) {
        return Ok(Next::Skipped);
    }
    if job.is_finished() {
        memory::update(&cx, key, |record| *record = JobMemory { expected: record.expected, ..JobMemory::default() });
        return Ok(Next::Skipped);
    }
    let Some(recalled) = cx.effect(|local| recall(local, &job)) else { return Ok(Next::Skipped) };
    let tracks = legacy::tracking_uncounted_pods(&cx, &job).await?;
    let pods = claim::pods(&cx, &job, tracks).await?;
    SyncContext::new(cx, job, tracks, pods, &recalled).run(recalled.is_satisfied).await
}

/// `None` for a Job that this process has finished, although the cache does not show that yet.
fn recall(local: &mut Local, job: &Job) -> Option<Recalled> {
    let now = local.now();
    events::send(local, 0);
    memory::with(local, job.key(), |record| {
        let (is_satisfied, failures) = (record.satisfied_expectations(now), record.failures);
        let recalled = Recalled { now, is_satisfied, releasing: record.releasing.clone(), failures };
        (record.finished != Some(job.meta.uid)).then_some(recalled)
    })
}

/// Counts saturate, because a user can write any number into a status.
pub fn tally<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}

impl SyncContext {
    fn new(cx: Ctx, job: Job, tracks: bool, pods: Vec<Pod>, recalled: &Recalled) -> Self {
        let mut sync = Self {
            cx,
            job,
            now: recalled.now,
            tracks,
            pods: Vec::new(),
            active: tally(pods.iter().filter(|pod| pod.is_active())),
            ready: tally(pods.iter().filter(|pod| pod.is_active() && pod.is_ready())),
            terminating: 0,
            succeeded: 0,
            failed: 0,
            failures: recalled.failures,
            indexes: Indexes::default(),
            outcome: None,
        };
        let (is_indexed, deletion_fails) = (sync.job.spec.is_indexed(), sync.deletion_is_failure());
        let members = pods.into_iter().map(|pod| JobPod {
            index: is_indexed.then(|| completion_index(&pod, sync.completions())).flatten(),
            is_tracked: !tracks || has_finalizer(&pod) && !recalled.releasing.contains(&pod.meta.uid),
            has_failed: pod.status.phase == Phase::Failed
                || deletion_fails && pod.meta.is_deleting() && !pod.is_terminal(),
            pod,
        });
        sync.pods = members.collect();
        sync.pods.sort_by_key(|pod| pod.index);
        sync.terminating = tally(sync.pods.iter().filter(|pod| pod.is_terminating()));
        sync.count_finished();
        if is_indexed {
            sync.count_indexes();
        }
        sync
    }

    pub fn only_replace_failed_pods(&self) -> bool {
        let asked = self.job.spec.pod_replacement_policy.is_some_and(|policy| policy == "Failed");
        asked && self.cx.has(K8sGate::JobPodReplacementPolicy)
            || self.failure_policy().is_some() && self.cx.has(Kcm::PolicyAwaitsTermination)
    }

    /// Whether a Pod has failed as soon as someone else deletes it.
    fn deletion_is_failure(&self) -> bool {
        let awaits_verdict = self.failure_policy().is_some()
            && self.cx.has(K8sGate::PodDisruptionConditions)
            && self.cx.has(Kcm::PolicyJudgesEndedPods);
        self.tracks && !awaits_verdict && !self.only_replace_failed_pods()
    }

    pub fn finished_at(&self, pod: &Pod) -> Time {
        backoff::get_finished_time(self.cx.release(), pod, self.now)
    }

    /// Each total is the status counter, the uncounted list, and the Pods that are in neither yet.
    fn count_finished(&mut self) {
        let status = if self.tracks { self.job.status.clone() } else { Default::default() };
        let uncounted = status.uncounted_terminated_pods.unwrap_or_default();
        let newly = |listed: &[Str], has_ended: fn(&JobPod) -> bool| -> Vec<&JobPod> {
            let countable = self.pods.iter().filter(|pod| pod.is_tracked && self.is_valid(pod));
            countable.filter(|pod| has_ended(pod) && !listed.contains(&pod.meta.uid)).collect()
        };
        let succeeded = newly(&uncounted.succeeded, JobPod::has_succeeded);
        let failed = newly(&uncounted.failed, |pod| pod.has_failed);
        let counts = |pod: &&&JobPod| self.verdict(pod) != PolicyVerdict::Ignore;
        let delaying = failed.iter().filter(|pod| self.cx.has(Kcm::BackoffFromFinishTime) || counts(pod));
        let failures = self.failures.new_backoff_record(
            succeeded.iter().map(|pod| self.finished_at(pod)),
            delaying.map(|pod| self.finished_at(pod)),
        );
        let (succeeded, failed) = (tally(&succeeded), tally(failed.iter().filter(counts)));
        self.succeeded = status.succeeded.saturating_add(tally(&uncounted.succeeded) + succeeded);
        self.failed = status.failed.saturating_add(tally(&uncounted.failed) + failed);
        if self.cx.has(Kcm::BackoffByFailureRecord) {
            self.failures = failures;
        }
    }

    /// A Pod of an Indexed Job counts only if it has one of the Job's indexes.
    pub fn is_valid(&self, pod: &JobPod) -> bool {
        pod.index.is_some() || !self.job.spec.is_indexed()
    }

    async fn run(mut self, is_satisfied: bool) -> Result<Next, Error> {
        let before = self.job.status.clone();
        let starts = before.start_time.is_none() && !self.job.spec.is_suspended();
        if starts {
            self.job.status.start_time = Some(self.now.stamp());
        }
        self.outcome = self.find_outcome(starts);
        let (mut managed, mut suspension_changed) = (Ok(()), false);
        if self.outcome.is_some() {
            managed = self.delete_active_pods(is_satisfied).await;
        } else {
            let manages = is_satisfied && !self.job.meta.is_deleting();
            if manages {
                managed = self.manage_job().await;
            }
            self.outcome = self.completions_reached();
            suspension_changed = manages && self.outcome.is_none() && self.update_suspended();
        }
        let is_stale = self.update_counts() || suspension_changed;
        let written = if self.tracks {
            self.track_job_status_and_remove_finalizers(is_stale).await
        } else {
            self.record_untracked(is_stale).await
        };
        if self.cx.has(Kcm::SeparateBackoffs) {
            return written.and(managed).map(|()| Next::Done);
        }
        let forgets = self.succeeded > before.succeeded || suspension_changed;
        self.retry_with_shared_backoff(written, managed, self.failed > before.failed, forgets)
    }

    /// Before 1.28 the queue's retry count is also the backoff for Pod failures, so what resets it matters.
    fn retry_with_shared_backoff(
        &self,
        written: Result<(), Error>,
        managed: Result<(), Error>,
        has_new_failure: bool,
        forgets: bool,
    ) -> Result<Next, Error> {
        let always_forgets = !self.cx.has(Kcm::BackoffSurvivesCleanSync) || self.cx.has(Kcm::BackoffByFailureRecord);
        let next = |forgets: bool| if forgets || always_forgets { Next::Done } else { Next::Keep };
        match written {
            Err(error) if error.is_conflict() && self.tracks && self.cx.has(Kcm::BackoffSurvivesCleanSync) => {
                self.cx.effect(|local| handlers::enqueue_by_retry_count(local, self.job.key(), Duration::ZERO));
                Ok(next(false))
            }
            Err(error) => Err(error),
            Ok(()) if has_new_failure && !self.job.is_finished() => Ok(Next::Requeue),
            Ok(()) => managed.map(|()| next(forgets)),
        }
    }

    /// Brings the `Suspended` condition into line with the spec. The Event comes first, and repeats if the write fails.
    fn update_suspended(&mut self) -> bool {
        let suspended = self.job.spec.is_suspended();
        let (event, reason, message) = if suspended {
            ("Suspended", "JobSuspended", "Job suspended")
        } else {
            ("Resumed", "JobResumed", "Job resumed")
        };
        let is_current = match self.job.status.conditions.find("Suspended") {
            Some(old) => old.status == suspended.into() && old.reason == reason && old.message == message,
            None => !suspended,
        };
        if is_current {
            return false;
        }
        let now = self.set_condition("Suspended", suspended, reason.into(), message.into()).stamp();
        events::emit(&self.cx, self.job.key(), event, message);
        if !suspended {
            self.job.status.start_time = Some(now);
        } else if self.cx.has(K8sGate::MutableSchedulingDirectivesForSuspendedJobs) {
            self.job.status.start_time = None;
        }
        true
    }

    /// Replaces or appends a condition, and returns the time that it bears.
    pub fn set_condition(&mut self, r#type: &str, status: bool, reason: Str, message: Str) -> Time {
        let now = self.cx.now();
        let new = Condition {
            last_probe_time: Some(now.stamp()),
            ..Condition::new(r#type, status, reason, message, now.stamp())
        };
        let conditions = &mut self.job.status.conditions;
        match conditions.iter_mut().find(|old| old.r#type == new.r#type) {
            Some(old) => *old = new,
            None => conditions.push(new),
        }
        now
    }

    /// Puts the counts of Pods into the status, and returns whether that calls for a write.
    fn update_counts(&mut self) -> bool {
        let ready = self.cx.has(K8sGate::JobReadyPods).then_some(self.ready);
        let terminating = self.cx.has(K8sGate::JobPodReplacementPolicy).then_some(self.terminating);
        let compares_terminating = self.cx.has(Kcm::TerminatingFlushed);
        let status = &mut self.job.status;
        let changed = (status.active, status.ready) != (self.active, ready)
            || compares_terminating && status.terminating != terminating;
        (status.active, status.ready, status.terminating) = (self.active, ready, terminating);
        changed
    }
}
