//! The MPIJob integration: Kueue's `jobs/mpijob` package.

use super::{
    generic::{GenericJob, JobEnding},
    podset::{BadPodSets, PodSetInfo},
};
use crate::{
    api::{MPI_LAUNCHER, MPI_WORKER, MPIJob, PodSet, ReplicaSpec, Str},
    releases::{KueueJobs, Release},
};

/// The roles that the job has, each with its spec.
fn ordered_replica_types(job: &MPIJob) -> Vec<(&'static str, ReplicaSpec)> {
    let with_spec = |role| job.spec.mpi_replica_specs.get(role).map(|spec| (role, spec.clone()));
    [MPI_LAUNCHER, MPI_WORKER].into_iter().filter_map(with_spec).collect()
}

impl GenericJob for MPIJob {
    const CONTROLLER: &'static str = "mpijob";
    const WEBHOOKS: [&'static str; 2] = ["mmpijob.kb.io", "vmpijob.kb.io"];
    const API_VERSION: &'static str = "kubeflow.org/v2beta1";
    const REVALIDATES_ON_UPDATE: bool = false;

    fn takes_prebuilt_workload(release: &Release) -> bool {
        release.has(KueueJobs::PrebuiltMpiJob)
    }

    fn forget_unknown_fields(&mut self, release: &Release) {
        let roles = self.spec.mpi_replica_specs.iter().map(|(role, spec)| {
            let mut spec = spec.clone();
            spec.template.spec.forget_fields(release.unknown_fields);
            (role, spec)
        });
        self.spec.mpi_replica_specs = roles.collect();
        if !release.has(KueueJobs::Types131) {
            self.spec.run_policy.managed_by = None;
        }
    }

    fn suspended(&self) -> bool {
        self.is_suspended()
    }

    fn suspend(&mut self) {
        self.spec.run_policy.suspend = Some(true);
    }

    fn is_active(&self) -> bool {
        self.status.replica_statuses.iter().any(|(_, counts)| counts.active != 0)
    }

    fn finished(&self) -> Option<JobEnding> {
        let mut conditions = self.status.conditions.iter().filter(|condition| condition.is_true());
        let end = conditions.find(|condition| matches!(condition.r#type.as_str(), "Succeeded" | "Failed"))?;
        Some(JobEnding { success: end.r#type == "Succeeded", message: end.message })
    }

    fn pods_ready(&self, _: &Release) -> bool {
        self.status.conditions.is_true("Running")
    }

    fn pod_sets(&self, _: &Release) -> Vec<PodSet> {
        let pod_set = |(role, spec): (&str, ReplicaSpec)| PodSet {
            name: role.to_lowercase().into(),
            template: spec.template,
            count: spec.replicas.unwrap_or(1),
            ..PodSet::default()
        };
        ordered_replica_types(self).into_iter().map(pod_set).collect()
    }

    fn run_with_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) -> Result<(), BadPodSets> {
        let roles = ordered_replica_types(self);
        BadPodSets::check_len(roles.len(), infos, release)?;
        for ((role, mut spec), info) in roles.into_iter().zip(infos) {
            info.merge_into(&mut spec.template)?;
            self.spec.mpi_replica_specs.insert(role, spec);
        }
        self.spec.run_policy.suspend = Some(false);
        Ok(())
    }

    fn restore_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) {
        let roles = ordered_replica_types(self);
        if roles.len() != infos.len() && release.has(KueueJobs::RestoreNeedsSameRoles) {
            return;
        }
        for ((role, mut spec), info) in roles.into_iter().zip(infos) {
            info.restore_pod_spec(&mut spec.template);
            self.spec.mpi_replica_specs.insert(role, spec);
        }
    }

    fn priority_class(&self) -> Option<Str> {
        let policy = self.spec.run_policy.scheduling_policy.as_ref();
        policy.map(|policy| policy.priority_class).filter(|class| !class.is_empty())
    }
}
