//! The status that a reconcile is building, and the Events that wait for it to be stored.

use crate::{
    api::{Condition, JobSet, ReplicatedJobStatus, Stamp, Str, Truth},
    releases::{JobSetBehaviour as B, Release},
};

const RESTARTING: &str = "RestartingJobSet";
const IN_PROGRESS: &str = "StartupPolicyInProgress";
const STARTED: &str = "StartupPolicyCompleted";

/// The reconciler's copy of a JobSet, with `statusUpdateOpts`.
pub struct StatusDraft<'a> {
    pub set: JobSet,
    pub release: &'a Release,
    pub now: Stamp,
    /// Whether the status needs a write.
    pub is_changed: bool,
    /// The reason and message of each Event to emit after that write.
    pub events: Vec<(Str, Str)>,
}

impl<'a> StatusDraft<'a> {
    pub fn new(set: JobSet, release: &'a Release, now: Stamp) -> Self {
        Self { set, release, now, is_changed: false, events: Vec::new() }
    }

    pub fn update_replicated_jobs_statuses(&mut self, counts: &[ReplicatedJobStatus]) {
        let mut counts = counts.to_vec();
        if self.release.has(B::SingleStatusWrite) {
            counts.sort_by_key(|counts| std::cmp::Reverse(counts.name));
        }
        let is_capitalised = !self.release.has(B::LowerCaseCounts);
        let status = &self.set.status;
        if counts != **(if is_capitalised { &status.capitalised_status } else { &status.replicated_jobs_status }) {
            let (counts, none) = (counts.into(), Default::default());
            let status = &mut self.set.status;
            (status.capitalised_status, status.replicated_jobs_status) =
                if is_capitalised { (counts, none) } else { (none, counts) };
            self.is_changed = true;
        }
    }

    /// One that would be false is not added.
    fn set_condition(&mut self, r#type: &str, status: bool, reason: &str, message: &str) {
        if status || self.set.status.conditions.find(r#type).is_some() {
            self.put_condition(r#type, status, reason, message);
        }
    }

    fn put_condition(&mut self, r#type: &str, status: bool, reason: &str, message: &str) {
        let is_current = |old: &Condition| {
            let has_text = old.reason == reason && old.message == message;
            old.is_true() == status && (has_text || !self.release.has(B::RestartingCondition))
        };
        if !self.set.status.conditions.find(r#type).is_some_and(is_current) {
            self.set.status.conditions.set(Condition::new(r#type, status, reason, message, self.now));
            let (reason, message) =
                if self.release.has(B::StartupPolicy) { (reason, message) } else { (r#type, reason) };
            self.announce(reason, message);
        }
    }

    /// Asks for a write, and for an Event after it.
    pub fn announce(&mut self, reason: &str, message: &str) {
        self.is_changed = true;
        self.events.push((reason.into(), message.into()));
    }

    pub fn complete(&mut self) {
        let message = "jobset completed successfully";
        self.set_condition("Completed", true, "AllJobsCompleted", message);
        self.set_restarting(false, "JobSetCompleted", message);
        self.set_terminal_state("Completed");
    }

    pub fn fail(&mut self, reason: &str, message: &str) {
        self.set_condition("Failed", true, reason, message);
        self.set_restarting(false, "JobSetFailed", "jobset failed");
        self.set_terminal_state("Failed");
    }

    fn set_terminal_state(&mut self, state: &str) {
        if self.release.has(B::FailureRules) {
            self.set.status.terminal_state = state.into();
        }
    }

    pub fn set_suspended(&mut self) {
        let message = "jobset is suspended";
        self.set_condition("Suspended", true, "SuspendedJobs", message);
        self.set_restarting(false, "JobSetSuspended", message);
    }

    pub fn set_resumed(&mut self) {
        self.set_condition("Suspended", false, "ResumeJobs", "jobset is resumed");
    }

    pub fn set_restarting(&mut self, status: bool, reason: &str, message: &str) {
        if self.release.has(B::RestartingCondition) {
            self.set_condition(RESTARTING, status, reason, message);
        }
    }

    /// Reports how far an in-order start has come.
    pub fn set_started(&mut self, is_done: bool) {
        if !self.release.has(B::SingleStatusWrite) {
            let message = if is_done { "all replicated jobs have started" } else { "startup policy in order starting" };
            return self.put_condition(STARTED, is_done, "StartupPolicyInOrder", message);
        }
        let (r#type, excluded, reason, message) = if is_done {
            (STARTED, IN_PROGRESS, "InOrderStartupPolicyCompleted", "in order startup policy has completed")
        } else {
            (IN_PROGRESS, STARTED, "InOrderStartupPolicyInProgress", "in order startup policy is in progress")
        };
        self.set_condition(r#type, true, reason, message);
        if let Some(at) = self.set.status.conditions.iter().position(|it| it.r#type == excluded && it.is_true()) {
            self.set.status.conditions[at].status = Truth::False;
            self.is_changed = true;
        }
    }
}
