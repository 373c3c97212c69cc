//! The MPI operator's promises.

use super::{OperatorChecks, flag_policy, owe_policy};
use crate::{
    api::{Condition, Job, MPI_LAUNCHER, MPI_WORKER, MPIJob, Object, Phase, Pod, Typed},
    apiserver::{Index, Read},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{STATUS_IS_TRUTHFUL, several},
        jobs::{
            convergence::{Lag, miscount, stale_suspension, unfinished},
            counting::check_bound,
            family::{self, Family},
            finality,
            running::{check_suspension, report_children},
            tally::JobTally,
        },
    },
    releases::{Component, MpiBehaviour},
};

impl OperatorChecks for MPIJob {
    fn check_children(&self, cx: &CheckContext, family: &Family) {
        if !is_runnable(self) {
            return;
        }
        let is_clearing = cx.store.select::<Pod>(Index::Owner(self.key())).any(|pod| pod.meta.is_deleting());
        if is_clearing || family.children.iter().any(|it| it.is_finished()) || !cx.runs(Component::ControllerManager) {
            return;
        }
        check_suspension(cx, family, &family.children);
        let workers = || family::dependents::<Pod>(cx.store, self);
        let (wanted, active) = (wanted_workers(self), workers().filter(|pod| pod.is_active()).count());
        let is_ready = !waits_for_workers(cx, self) || workers().all(Pod::is_ready);
        if self.is_suspended() {
            if active > 0 {
                report_children(cx, family, active, 0, "active worker");
            }
        } else if (workers().count() as i64) < wanted {
            report_children(cx, family, workers().count(), wanted, "worker");
        } else if active as i64 > wanted && wanted > 0 {
            report_children(cx, family, active, wanted, "worker");
        } else if family.children.is_empty() && is_ready {
            report_children(cx, family, 0, 1, "launcher");
        }
    }

    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag {
        if !is_runnable(self) {
            return None;
        }
        if family.children.iter().any(|launcher| launcher.is_finished()) {
            return unfinished("its launcher is");
        }
        let workers: Vec<&Pod> = family::dependents(cx.store, self).collect();
        let shown = self.status.replica_statuses.get(MPI_WORKER).map_or(0, |status| status.active);
        let running = workers.iter().filter(|pod| pod.status.phase == Phase::Running).count();
        let is_steady = !self.is_suspended() && !workers.iter().any(|pod| pod.meta.is_deleting());
        miscount("replicaStatuses.Worker.active", shown, running)
            .filter(|_| is_steady)
            .or_else(|| stale_suspension(family.job))
    }

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &JobTally) {
        let active = self.status.replica_statuses.iter().map(|(_, status)| i64::from(status.active)).sum();
        check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("active Pod", active), (tally.started, "run"));
    }

    fn contradiction(&self, _: &CheckContext, _: &Object, outcome: &Condition, tally: &JobTally) -> Option<String> {
        finality::of_parent(outcome, tally, 1)
    }

    fn check_child(&self, cx: &CheckContext, exchange: &Exchange, child: &Object, tally: &JobTally) {
        let Some(launcher) = child.to::<Job>() else { return };
        // After an edit, the operator may be acting on the earlier spec.
        let is_as_made = self.meta.generation == 1;
        let needed = if is_as_made { wanted_workers(self) } else { wanted_workers(self).min(1) };
        if waits_for_workers(cx, self) && !launcher.spec.is_suspended() && tally.started < needed {
            let what = format!(
                "only {} of its {} had ever been ready",
                tally.started,
                several(wanted_workers(self), "worker")
            );
            flag_policy(
                cx,
                exchange,
                self.key(),
                "launcherCreationPolicy",
                &format!("that starts the launcher and {what}"),
            );
        }
        let (asked, own) = (&self.spec.run_policy, &launcher.spec);
        let handed_on = [
            ("backoffLimit", asked.backoff_limit.is_none() || asked.backoff_limit == own.backoff_limit),
            ("activeDeadlineSeconds", asked.active_deadline_seconds == own.active_deadline_seconds),
            ("ttlSecondsAfterFinished", asked.ttl_seconds_after_finished == own.ttl_seconds_after_finished),
        ];
        for (field, _) in handed_on.into_iter().filter(|(_, is_kept)| is_as_made && !is_kept) {
            flag_policy(cx, exchange, self.key(), field, &format!("the launcher lacks its runPolicy.{field}"));
        }
    }

    /// The policy applies once the launcher has ended, which is when the operator sets the completion time.
    fn check_clean_up(&self, cx: &CheckContext) {
        let policy = self.spec.run_policy.clean_pod_policy.filter(|_| self.status.completion_time.is_some());
        let Some(policy) = policy.filter(|_| is_runnable(self)) else { return };
        let is_due = |pod: &&Pod| policy == "All" && !pod.meta.is_deleting() || policy == "Running" && pod.is_active();
        if let Some(pod) = family::dependents::<Pod>(cx.store, self).find(is_due) {
            owe_policy(
                cx,
                self.key(),
                "cleanPodPolicy",
                &format!("is finished and keeps {} under {policy}", pod.key()),
            );
        }
    }

    /// Its workers run for as long as its launcher does.
    fn pods_left(&self, _: usize) -> Option<i64> {
        None
    }

    fn obeys_managed_by(&self, cx: &CheckContext) -> bool {
        cx.has(Component::MpiOperator, MpiBehaviour::ManagedBy)
    }
}

/// The operator ignores an MPIJob that fails its validation, and says so only in an Event.
fn is_runnable(job: &MPIJob) -> bool {
    let roles = &job.spec.mpi_replica_specs;
    roles.get(MPI_LAUNCHER).is_some_and(|launcher| launcher.replicas.unwrap_or(1) == 1)
        && roles.get(MPI_WORKER).is_none_or(|workers| workers.replicas >= Some(1))
        && roles.iter().all(|(_, role)| !role.template.spec.containers.is_empty())
        && !job.status.conditions.is_empty()
}

fn wanted_workers(job: &MPIJob) -> i64 {
    job.spec.mpi_replica_specs.get(MPI_WORKER).and_then(|workers| workers.replicas).unwrap_or(0).into()
}

fn waits_for_workers(cx: &CheckContext, job: &MPIJob) -> bool {
    job.spec.launcher_creation_policy == "WaitForWorkersReady"
        && cx.has(Component::MpiOperator, MpiBehaviour::LauncherCreationPolicy)
}
