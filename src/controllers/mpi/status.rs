//! `updateMPIJobStatus`: an MPIJob's conditions and replica counts.

use super::sync::MpiJobSync;
use crate::{
    api::{Condition, Job, MPI_LAUNCHER, MPI_WORKER, Phase, Pod, ReplicaStatus, Str, Truth, Typed, text},
    apiserver::{Error, Index},
    releases::MpiBehaviour as B,
};

fn count(pods: &[Pod], phase: Phase) -> i32 {
    pods.iter().filter(|pod| pod.status.phase == phase).count() as i32
}

impl MpiJobSync<'_> {
    /// Writes the status if this function changes it. What the sync changed earlier is not reason enough.
    pub async fn update_mpi_job_status(&mut self, launcher: Option<&Job>, workers: &[Pod]) -> Result<(), Error> {
        let before = self.job.status.clone();
        self.report_suspension();
        let has_running_launcher = launcher.is_some_and(|launcher| self.report_launcher(launcher));
        let running_workers = self.report_workers(workers);
        self.report_running(has_running_launcher && running_workers as usize == workers.len());
        if self.job.status != before {
            self.cx.update_status(&self.job).await?;
        }
        Ok(())
    }

    fn report_suspension(&mut self) {
        if self.job.is_suspended() {
            if self.set_condition("Suspended", true, "MPIJobSuspended", "MPIJob suspended") {
                self.event("MPIJobSuspended", "MPIJob suspended");
            }
        } else if self.job.status.conditions.find("Suspended").is_some()
            && self.set_condition("Suspended", false, "MPIJobResumed", "MPIJob resumed")
        {
            self.event("MPIJobResumed", "MPIJob resumed");
            self.job.status.start_time = Some(self.cx.now().stamp());
        }
    }

    /// Returns whether the launcher has a Pod in phase Running.
    fn report_launcher(&mut self, launcher: &Job) -> bool {
        let mut pods = self.cx.select::<Pod>(Index::Owner(launcher.key()));
        pods.retain(|pod| pod.meta.controller().is_some_and(|owner| owner.uid == launcher.meta.uid));
        let running = count(&pods, Phase::Running);
        let mut counts = ReplicaStatus { failed: launcher.status.failed, ..Default::default() };
        if launcher.status.conditions.is_true("Complete") {
            counts.succeeded = 1;
            self.job.status.completion_time = self.job.status.completion_time.or(launcher.status.completion_time);
            self.announce("Succeeded", "MPIJobSucceeded", "successfully completed.");
        } else if let Some(failed) = launcher.status.conditions.find_true("Failed") {
            self.update_mpi_job_failed_status(failed, &pods);
        } else {
            counts.active = running;
        }
        self.job.status.replica_statuses.insert(MPI_LAUNCHER, counts);
        running > 0
    }

    fn update_mpi_job_failed_status(&mut self, failed: &Condition, pods: &[Pod]) {
        let mut reason = if failed.reason.is_empty() { "MPIJobFailed".into() } else { failed.reason };
        let mut message = if failed.message.is_empty() { self.sentence("has failed") } else { failed.message };
        let last =
            pods.iter().filter(|pod| pod.status.phase == Phase::Failed).max_by_key(|pod| pod.meta.creation_timestamp);
        if let Some(pod) = last.filter(|_| reason == "BackoffLimitExceeded") {
            let detail = pod.status.rest.get("message").and_then(|message| message.as_str()).unwrap_or_default();
            (reason, message) = (text!("{reason}/{}", pod.status.reason), text!("{message}: {detail}"));
        }
        self.event(reason.as_str(), message);
        self.job.status.completion_time.get_or_insert(self.cx.now().stamp());
        self.set_condition("Failed", true, &reason, &message);
    }

    /// Returns how many are in phase Running.
    fn report_workers(&mut self, workers: &[Pod]) -> i32 {
        let [active, succeeded, failed] =
            [Phase::Running, Phase::Succeeded, Phase::Failed].map(|phase| count(workers, phase));
        self.job
            .status
            .replica_statuses
            .insert(MPI_WORKER, ReplicaStatus { active, succeeded, failed, ..Default::default() });
        let evicted =
            workers.iter().filter(|pod| pod.status.phase == Phase::Failed && pod.status.reason == "Evicted").count();
        if evicted > 0 {
            let message = format!("{evicted}/{} workers are evicted", workers.len());
            self.set_condition("Failed", true, "MPIJobEvicted", &message);
            self.event("MPIJobEvicted", message);
        }
        active
    }

    fn report_running(&mut self, all_run: bool) {
        if self.job.is_suspended() {
            self.set_condition("Running", false, "MPIJobSuspended", &self.sentence("is suspended."));
        } else if self.job.is_finished() && self.cx.has(B::FinishEndsRunning) {
            if self.job.status.conditions.find("Running").is_none() {
                let message = self.sentence("is finished but Running condition was never set.");
                let at = self.job.status.completion_time.unwrap_or(self.cx.now().stamp());
                let never = Condition::new("Running", false, "MPIJobRunning", message, at);
                self.job.status.conditions.push(Condition { last_update_time: Some(at), ..never });
            }
        } else if all_run {
            self.announce("Running", "MPIJobRunning", "is running.");
        }
    }

    fn sentence(&self, predicate: &str) -> Str {
        text!("MPIJob {} {predicate}", self.job.key().path())
    }

    /// Sets a condition to true, and emits its Event even if it was true already.
    pub fn announce(&mut self, r#type: &str, reason: &'static str, predicate: &str) {
        let message = self.sentence(predicate);
        self.set_condition(r#type, true, reason, &message);
        self.event(reason, message);
    }

    /// One with a new status or reason moves to the end. Returns whether it was new.
    fn set_condition(&mut self, r#type: &str, status: bool, reason: &str, message: &str) -> bool {
        let old = self.job.status.conditions.find(r#type).filter(|old| old.status == Truth::from(status));
        if old.is_some_and(|old| old.reason == reason) {
            return false;
        }
        let now = self.cx.now().stamp();
        let since = old.map_or(now, |old| old.last_transition_time);
        let conditions = &mut self.job.status.conditions;
        conditions.unset(r#type);
        if matches!(r#type, "Succeeded" | "Failed") {
            let contradicting = conditions.iter_mut().filter(|other| matches!(&*other.r#type, "Running" | "Failed"));
            contradicting.for_each(|other| other.status = Truth::False);
        }
        conditions
            .push(Condition { last_update_time: Some(now), ..Condition::new(r#type, status, reason, message, since) });
        true
    }
}
