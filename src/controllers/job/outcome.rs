//! Whether a Job has succeeded or failed, and why. The first test that matches wins.

use super::{failure_policy::PolicyVerdict, intervals::Intervals, sync::SyncContext};
use crate::{
    api::{Phase, Str, SuccessRule, Typed, seconds, text},
    releases::{K8sGate, Kcm},
};

#[derive(Clone, Copy)]
pub struct JobOutcome {
    pub is_success: bool,
    /// Whether `SuccessCriteriaMet` or `FailureTarget` comes before the terminal condition.
    pub has_interim: bool,
    pub reason: Str,
    pub message: Str,
}

impl JobOutcome {
    pub fn interim_condition(self) -> &'static str {
        if self.is_success { "SuccessCriteriaMet" } else { "FailureTarget" }
    }

    pub fn terminal_condition(self) -> &'static str {
        if self.is_success { "Complete" } else { "Failed" }
    }
}

impl SyncContext {
    /// Whether the Job finishes only once no Pod is terminating.
    pub fn delay_terminal_condition(&self) -> bool {
        self.cx.has(Kcm::FinishAwaitsTermination)
            && (self.cx.has(K8sGate::JobManagedBy) || self.cx.has(K8sGate::JobPodReplacementPolicy))
    }

    /// `starts` if this sync has just set `startTime`.
    pub fn find_outcome(&self, starts: bool) -> Option<JobOutcome> {
        self.stored_outcome()
            .or_else(|| self.get_fail_job_message())
            .or_else(|| self.past_backoff_limit())
            .or_else(|| self.past_active_deadline(starts))
            .or_else(|| self.failed_indexes())
            .or_else(|| self.match_success_policy())
    }

    fn failure(&self, reason: &str, message: &str) -> JobOutcome {
        JobOutcome {
            is_success: false,
            has_interim: self.delay_terminal_condition(),
            reason: reason.into(),
            message: message.into(),
        }
    }

    fn stored_outcome(&self) -> Option<JobOutcome> {
        let stored = |r#type: &str, is_known: bool, is_success: bool| {
            let condition = self.job.status.conditions.find_true(r#type).filter(|_| is_known)?;
            Some(JobOutcome { is_success, has_interim: true, reason: condition.reason, message: condition.message })
        };
        stored("SuccessCriteriaMet", self.cx.has(K8sGate::JobSuccessPolicy) || self.delay_terminal_condition(), true)
            .or_else(|| stored("FailureTarget", self.cx.has(K8sGate::JobPodFailurePolicy), false))
    }

    fn get_fail_job_message(&self) -> Option<JobOutcome> {
        self.pods.iter().filter(|pod| pod.has_failed).find_map(|pod| {
            let PolicyVerdict::FailJob(message) = self.verdict(pod) else { return None };
            Some(JobOutcome { has_interim: true, ..self.failure("PodFailurePolicy", &message) })
        })
    }

    /// Failed Pods must exceed the limit, but with `OnFailure` restarts need only reach it.
    fn past_backoff_limit(&self) -> Option<JobOutcome> {
        let (spec, limit) = (&self.job.spec, self.job.spec.backoff_limit.unwrap_or(i32::MAX));
        let is_checked = self.cx.has(Kcm::FinishAwaitsCounting)
            || self.failed > self.job.status.failed && Some(self.active) != spec.parallelism;
        let restarts = || -> i64 {
            let live = self.pods.iter().filter(|pod| matches!(pod.status.phase, Phase::Pending | Phase::Running));
            live.flat_map(|pod| pod.container_statuses()).map(|status| i64::from(status.restart_count)).sum()
        };
        let is_past = is_checked && self.failed > limit
            || spec.template.spec.restart_policy == "OnFailure" && restarts() >= limit.max(1).into();
        is_past.then(|| self.failure("BackoffLimitExceeded", "Job has reached the specified backoff limit"))
    }

    /// If the deadline is still ahead, this sets a timer for it.
    fn past_active_deadline(&self, starts: bool) -> Option<JobOutcome> {
        let deadline = self.job.spec.active_deadline_seconds.filter(|_| !self.job.spec.is_suspended())?;
        let started = if starts { self.now } else { self.job.status.start_time?.time() };
        let left = started + seconds(deadline) - self.now;
        if left.is_zero() {
            return Some(self.failure("DeadlineExceeded", "Job was active longer than specified deadline"));
        }
        if starts || self.cx.has(Kcm::DeadlineTimerRenewed) {
            self.cx.effect(|local| local.own_queue().add_later(self.job.key(), left));
        }
        None
    }

    fn failed_indexes(&self) -> Option<JobOutcome> {
        let failed = self.indexes.failed.as_ref()?.count();
        if self.job.spec.max_failed_indexes.is_some_and(|most| failed > most) {
            let message = "Job has exceeded the specified maximal number of failed indexes";
            return Some(self.failure("MaxFailedIndexesExceeded", message));
        }
        let is_decided = failed.saturating_add(self.succeeded) >= self.completions();
        (failed > 0 && is_decided).then(|| self.failure("FailedIndexes", "Job has failed indexes"))
    }

    fn match_success_policy(&self) -> Option<JobOutcome> {
        let policy = self.job.spec.success_policy.as_ref().filter(|_| self.cx.has(K8sGate::JobSuccessPolicy))?;
        let succeeded = &self.indexes.succeeded;
        let matches = |rule: &SuccessRule| {
            let enough = |count: i32| rule.succeeded_count.is_some_and(|least| count >= least);
            let Some(list) = rule.succeeded_indexes else { return enough(succeeded.count()) };
            let listed = Intervals::parse(&list, self.completions());
            let open = listed.union(succeeded).count() - succeeded.count();
            listed.count() > 0 && (open == 0 || enough(listed.count() - open))
        };
        let at = policy.rules.iter().position(matches).filter(|_| succeeded.count() > 0)?;
        let (reason, message) = ("SuccessPolicy".into(), text!("Matched rules at index {at}"));
        Some(JobOutcome { is_success: true, has_interim: true, reason, message })
    }

    /// Judged after Pods are managed, because no Pod may be active.
    pub fn completions_reached(&self) -> Option<JobOutcome> {
        if self.active > 0 || self.succeeded < self.job.spec.completions.unwrap_or(1) {
            return None;
        }
        let has_reason = self.cx.has(K8sGate::JobSuccessPolicy) && self.cx.has(Kcm::FinishAwaitsTermination);
        let (reason, message) =
            if has_reason { ("CompletionsReached", "Reached expected number of succeeded pods") } else { ("", "") };
        Some(JobOutcome {
            is_success: true,
            has_interim: self.delay_terminal_condition(),
            reason: reason.into(),
            message: message.into(),
        })
    }
}
