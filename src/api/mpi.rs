//! The kubeflow.org/v2beta1 MPIJob.

use super::{Conditions, MPIJob, Map, PodTemplate, Stamp, Str};

/// The role of the one Pod that runs `mpirun`.
pub const MPI_LAUNCHER: &str = "Launcher";
/// The role of the other Pods.
pub const MPI_WORKER: &str = "Worker";
/// The `managedBy` value of the MPI operator itself.
pub const MPI_CONTROLLER: &str = "kubeflow.org/mpi-operator";

record! {
    pub struct MPIJobSpec {
        /// By role: `Launcher` and `Worker`.
        mpi_replica_specs: Map<ReplicaSpec>,
        run_policy: RunPolicy,
        launcher_creation_policy: Str,
        run_launcher_as_worker: Option<bool>,
        slots_per_worker: Option<i32>,
        mpi_implementation: Str,
        ssh_auth_mount_path: Str,
    }

    pub struct ReplicaSpec {
        replicas: Option<i32>,
        restart_policy: Str,
    } always {
        template: PodTemplate,
    }

    pub struct RunPolicy {
        suspend: Option<bool>,
        clean_pod_policy: Option<Str>,
        backoff_limit: Option<i32>,
        active_deadline_seconds: Option<i64>,
        ttl_seconds_after_finished: Option<i32>,
        scheduling_policy: Option<SchedulingPolicy>,
        managed_by: Option<Str>,
    }

    pub struct SchedulingPolicy {
        priority_class: Str,
    }

    pub struct MPIJobStatus {
        conditions: Conditions,
        replica_statuses: Map<ReplicaStatus>,
        start_time: Option<Stamp>,
        completion_time: Option<Stamp>,
    }

    pub struct ReplicaStatus {
        active: i32,
        succeeded: i32,
        failed: i32,
    }
}

impl MPIJob {
    pub fn is_suspended(&self) -> bool {
        self.spec.run_policy.suspend == Some(true)
    }

    pub fn is_finished(&self) -> bool {
        self.status.conditions.is_true("Succeeded") || self.status.conditions.is_true("Failed")
    }
}
