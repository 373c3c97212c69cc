//! A Deployment's counts and conditions, and the deadline of its progress.

use std::time::Duration;

use super::{super::replica_set::REPLICA_FAILURE, DeploymentSync};
use crate::{
    api::{Condition, Conditions, Deployment, DeploymentStatus, Str, Time, Truth, seconds, text},
    apiserver::Error,
    runtime::Next,
};

pub const PROGRESSING: &str = "Progressing";
const ROLLED_OUT: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

/// `SetDeploymentCondition`, which passes over a change of the message alone.
fn set_condition(conditions: &mut Conditions, mut new: Condition) {
    if let Some(old) = conditions.find(&new.r#type).filter(|old| old.status == new.status) {
        if old.reason == new.reason {
            return;
        }
        new.last_transition_time = old.last_transition_time;
    }
    conditions.unset(&new.r#type);
    conditions.push(new);
}

impl DeploymentSync<'_> {
    fn condition(&self, r#type: &str, status: Truth, reason: &str, message: Str) -> Condition {
        let now = self.cx.now().stamp();
        Condition { status, last_update_time: Some(now), ..Condition::new(r#type, true, reason, message, now) }
    }

    fn progress_deadline(&self) -> Option<Duration> {
        self.deployment.spec.progress_deadline_seconds.filter(|deadline| *deadline != i32::MAX).map(seconds)
    }

    pub(super) fn set_progress(&mut self, status: Truth, reason: &str, message: Str) {
        if self.progress_deadline().is_some() {
            let condition = self.condition(PROGRESSING, status, reason, message);
            set_condition(&mut self.deployment.status.conditions, condition);
        }
    }

    fn progress_reason(&self) -> &'static str {
        self.deployment.status.conditions.find(PROGRESSING).map_or("", |condition| condition.reason.as_str())
    }

    pub(super) async fn write_if_changed(&self, before: &Deployment) -> Result<(), Error> {
        if self.deployment == *before { Ok(()) } else { self.cx.update_status(&self.deployment).await.map(drop) }
    }

    /// The time of a pause does not count towards the deadline.
    pub(super) async fn check_paused_conditions(&mut self) -> Result<(), Error> {
        let before = self.deployment.clone();
        match (before.spec.paused, self.progress_reason()) {
            (_, TIMED_OUT) => {}
            (true, _) => self.set_progress(Truth::Unknown, PAUSED, "Deployment is paused".into()),
            (false, PAUSED) => self.set_progress(Truth::Unknown, "DeploymentResumed", "Deployment is resumed".into()),
            (false, _) => {}
        }
        self.write_if_changed(&before).await
    }

    fn calculate_status(&self) -> DeploymentStatus {
        let available = self.sum(|set| set.status.available_replicas);
        let mut status = DeploymentStatus {
            observed_generation: self.deployment.meta.generation,
            replicas: self.sum(|set| set.status.replicas),
            updated_replicas: self.new.as_ref().map_or(0, |set| set.status.replicas),
            ready_replicas: self.sum(|set| set.status.ready_replicas),
            available_replicas: available,
            unavailable_replicas: (self.sum(|set| set.spec.count()) - available).max(0),
            ..self.deployment.status.clone()
        };
        let is_enough = available >= self.min_available();
        let (reason, message) = match is_enough {
            true => ("MinimumReplicasAvailable", "Deployment has minimum availability."),
            false => ("MinimumReplicasUnavailable", "Deployment does not have minimum availability."),
        };
        set_condition(&mut status.conditions, self.condition("Available", is_enough.into(), reason, message.into()));
        status
    }

    /// `DeploymentComplete`.
    pub(super) fn is_complete(&self, status: &DeploymentStatus) -> bool {
        [status.updated_replicas, status.replicas, status.available_replicas] == [self.replicas(); 3]
            && status.observed_generation >= self.deployment.meta.generation
    }

    async fn write_status(&mut self, status: DeploymentStatus) -> Result<Next, Error> {
        let before = self.deployment.clone();
        self.deployment.status = status;
        self.write_if_changed(&before).await.map(|()| Next::Done)
    }

    pub(super) async fn sync_deployment_status(&mut self) -> Result<Next, Error> {
        self.write_status(self.calculate_status()).await
    }

    pub(super) async fn sync_rollout_status(&mut self) -> Result<Next, Error> {
        let mut status = self.calculate_status();
        if self.progress_deadline().is_none() {
            status.conditions.unset(PROGRESSING);
        } else if status.replicas != status.updated_replicas || self.progress_reason() != ROLLED_OUT {
            self.judge_progress(&mut status);
        }
        let mut sets = self.new.iter().chain(&self.old);
        match sets.find_map(|set| set.status.conditions.find(REPLICA_FAILURE)) {
            Some(failure) => {
                let copy = Condition { last_update_time: Some(failure.last_transition_time), ..failure.clone() };
                set_condition(&mut status.conditions, copy);
            }
            None => _ = status.conditions.unset(REPLICA_FAILURE),
        }
        if status != self.deployment.status {
            return self.write_status(status).await;
        }
        // `requeueStuckDeployment`.
        let due = self.times_out_at().filter(|_| !self.is_complete(&status));
        Ok(due.map_or(Next::Done, |due| Next::After(due - self.cx.now() + Duration::from_secs(1))))
    }

    /// `None` once the rollout has ended either way.
    fn times_out_at(&self) -> Option<Time> {
        let progress = self.deployment.status.conditions.find(PROGRESSING)?;
        let is_open = ![ROLLED_OUT, TIMED_OUT].contains(&progress.reason.as_str());
        Some(progress.last_update_time?.time() + self.progress_deadline()?).filter(|_| is_open)
    }

    fn judge_progress(&self, status: &mut DeploymentStatus) {
        let old = &self.deployment.status;
        let subject = match &self.new {
            Some(set) => format!("ReplicaSet {:?}", set.meta.name),
            None => format!("Deployment {:?}", self.deployment.meta.name),
        };
        let progress = |is_well: bool, reason, what| {
            self.condition(PROGRESSING, is_well.into(), reason, text!("{subject} {what}."))
        };
        let has_moved = status.updated_replicas > old.updated_replicas
            || status.replicas - status.updated_replicas < old.replicas - old.updated_replicas
            || status.ready_replicas > old.ready_replicas
            || status.available_replicas > old.available_replicas;
        if self.is_complete(status) {
            set_condition(&mut status.conditions, progress(true, ROLLED_OUT, "has successfully progressed"));
        } else if has_moved {
            // Each move restarts the deadline, so this is written even if the reason stays.
            let mut moved = progress(true, "ReplicaSetUpdated", "is progressing");
            if let Some(before) = old.conditions.find_true(PROGRESSING) {
                moved.last_transition_time = before.last_transition_time;
            }
            status.conditions.unset(PROGRESSING);
            status.conditions.push(moved);
        } else if self.times_out_at().is_some_and(|due| due < self.cx.now()) {
            set_condition(&mut status.conditions, progress(false, TIMED_OUT, "has timed out progressing"));
        }
    }
}
