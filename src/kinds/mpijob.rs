//! The MPIJob.

use std::hash::Hash;

use serde_json::{Value, json};

use super::{AnyJob, Described, Description, ManagedBy, Outcomes, Queueing, Recipe};
use crate::{
    api::{Digester, Kind, MPI_CONTROLLER, MPI_WORKER, MPIJob, Object, PodTemplate, Stamp, Str, Typed},
    releases::Component,
};

impl Described for MPIJob {
    const DESCRIPTION: Description = Description {
        kind: Kind::MPIJob,
        operator: Component::MpiOperator,
        framework: Some("kubeflow.org/mpijob"),
        queueing: Queueing::Whole,
        outcomes: Some(Outcomes { succeeded: "Succeeded", failed: "Failed", contradicting: &["Running"] }),
        children: &[Kind::Pod, Kind::Job],
        unmodelled: &[],
        recipe: Recipe {
            spec,
            suspend: Some(|suspend| json!({"runPolicy": {"suspend": suspend}})),
            resize: Some(|pods| json!({"mpiReplicaSpecs": {"Worker": {"replicas": pods}}})),
        },
    };
}

fn spec(pods: i64, pod: &Value, _: &mut dyn FnMut(f64) -> bool) -> Value {
    let mut pod = pod.clone();
    pod.as_object_mut().and_then(|fields| fields.remove("restartPolicy"));
    let role = |replicas| json!({"replicas": replicas, "template": {"spec": pod}});
    json!({"runPolicy": {"cleanPodPolicy": "Running"}, "mpiReplicaSpecs": {"Launcher": role(1), "Worker": role(pods)}})
}

impl AnyJob for MPIJob {
    fn templates(&self) -> Vec<&PodTemplate> {
        self.spec.mpi_replica_specs.iter().map(|(_, role)| &role.template).collect()
    }

    fn edit_templates(&mut self, edit: &mut dyn FnMut(Str, &mut PodTemplate)) {
        for (role, replicas) in self.spec.mpi_replica_specs.clone().iter() {
            let mut replicas = replicas.clone();
            edit(role, &mut replicas.template);
            self.spec.mpi_replica_specs.insert(role, replicas);
        }
    }

    /// The launcher is a Job, and the workers are Pods.
    fn pod_set_of(&self, child: &Object) -> Option<usize> {
        Some(usize::from(child.kind() == Kind::Pod))
    }

    fn pods_wanted(&self) -> i64 {
        self.spec.mpi_replica_specs.iter().map(|(_, role)| i64::from(role.replicas.unwrap_or(1))).sum()
    }

    fn resize(&mut self, pods: i32) {
        if let Some(mut workers) = self.spec.mpi_replica_specs.get(MPI_WORKER).cloned() {
            workers.replicas = Some(pods);
            self.spec.mpi_replica_specs.insert(MPI_WORKER, workers);
        }
    }

    fn suspension(&self) -> Option<bool> {
        Some(self.is_suspended())
    }

    fn managed_by(&mut self) -> Option<ManagedBy<'_>> {
        Some(ManagedBy {
            field: &mut self.spec.run_policy.managed_by,
            path: "spec.runPolicy.managedBy",
            own: MPI_CONTROLLER,
        })
    }

    fn is_foreign(&self) -> bool {
        self.spec.run_policy.managed_by.is_some_and(|manager| manager != MPI_CONTROLLER)
    }

    fn reports_active(&self) -> bool {
        self.status.replica_statuses.iter().any(|(_, status)| status.active > 0)
    }

    fn priority_class(&self) -> Option<Str> {
        self.spec.run_policy.scheduling_policy.as_ref().map(|policy| policy.priority_class)
    }

    /// Its `ttlSecondsAfterFinished` is passed on to the launcher, and deletes only that.
    fn time_to_live(&self) -> Option<i32> {
        None
    }

    fn latest_time(&self) -> Option<Stamp> {
        self.status.start_time.max(self.status.completion_time)
    }

    fn hash_progress(&self, state: &mut Digester) {
        (self.spec.run_policy.suspend, &self.status.replica_statuses).hash(state);
    }
}
