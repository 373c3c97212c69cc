//! The MPI operator's promises.

use super::OperatorChecks;
use crate::{
    api::{Condition, MPI_LAUNCHER, MPI_WORKER, MPIJob, Object, Phase, Pod, Typed},
    apiserver::{Index, Read},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::STATUS_IS_TRUTHFUL,
        jobs::{
            convergence::{Lag, miscount, stale_suspension, unfinished},
            counting::check_bound,
            family::{self, Family},
            finality,
            running::{check_suspension, report_children},
            tally::Tally,
        },
    },
    releases::Component,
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
        check_suspension(cx, family);
        let workers = || family::dependents::<Pod>(cx.store, self);
        let wanted = self.spec.mpi_replica_specs.get(MPI_WORKER).and_then(|workers| workers.replicas).unwrap_or(0);
        if self.is_suspended() {
            let active = workers().filter(|pod| pod.is_active()).count();
            if active > 0 {
                report_children(cx, family, active, 0, "active worker");
            }
        } else if (workers().count() as i64) < wanted.into() {
            report_children(cx, family, workers().count(), wanted.into(), "worker");
        } else if family.children.is_empty() && self.spec.launcher_creation_policy != "WaitForWorkersReady" {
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

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &Tally) {
        let active = self.status.replica_statuses.iter().map(|(_, status)| i64::from(status.active)).sum();
        check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("active Pod", active), (tally.started, "run"));
    }

    fn contradiction(&self, _: &CheckContext, _: &Object, outcome: &Condition, tally: &Tally) -> Option<String> {
        finality::of_parent(outcome, tally, 1)
    }

    fn rewrites_status(&self) -> bool {
        self.is_finished()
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
