//! The MPIJob integration: Kueue's `jobs/mpijob` package.

use super::{
    generic::{GenericJob, JobEnding},
    podset::{BadPodSets, PodSetInfo},
    topology_request::{self, is_mentioned},
    webhook::topology::validate_pod_sets,
};
use crate::{
    api::{MPI_LAUNCHER, MPI_WORKER, MPIJob, POD_INDEX_OFFSET, POD_SET_GROUP, PodSet, ReplicaSpec, Str},
    apiserver::FieldErrors,
    releases::{KueueGate, KueueJobs, KueueTas, Release},
    runtime::View,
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

    fn pod_sets(&self, release: &Release) -> Vec<PodSet> {
        let ranks = topology_request::indexed_by("training.kubeflow.org/replica-index");
        let pod_set = |(role, spec): (&str, ReplicaSpec)| PodSet {
            name: role.to_lowercase().into(),
            topology_request: topology_request::build(&spec.template.meta.annotations, &ranks, release),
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

    fn apply_own_defaults(&mut self, release: &Release) {
        if let Some(offset) = expected_worker_offset(self, release).filter(|offset| !offset.is_empty())
            && let Some(mut worker) = self.spec.mpi_replica_specs.get(MPI_WORKER).cloned()
        {
            worker.template.meta.annotations.insert(POD_INDEX_OFFSET, offset);
            self.spec.mpi_replica_specs.insert(MPI_WORKER, worker);
        }
    }

    fn validate(view: &View, old: Option<&Self>, new: &Self, errors: &mut FieldErrors) {
        let (release, specs) = (view.release(), &new.spec.mpi_replica_specs);
        let path = |role| format!("spec.mpiReplicaSpecs[{role}].template.metadata");
        if specs.iter().any(|(_, spec)| is_mentioned(&spec.template.meta.annotations)) {
            let roles = ordered_replica_types(new);
            validate_pod_sets(&new.pod_sets(release), |at| path(roles[at].0), release, errors);
        }
        let is_guarded = old.is_some() && release.has(KueueTas::IndexOffsetValidated);
        if let Some((expected, worker)) =
            expected_worker_offset(new, release).filter(|_| is_guarded).zip(specs.get(MPI_WORKER))
        {
            let offset = worker.template.meta.annotations.value(POD_INDEX_OFFSET);
            if offset != expected {
                let why = format_args!("must be {expected:?}, the value the defaulting webhook would set");
                errors.invalid(format_args!("{}.annotations[{POD_INDEX_OFFSET}]", path(MPI_WORKER)), offset, why);
            }
        }
    }
}

/// A launcher that also works has index zero. In a group the ungater allows for that by itself.
fn expected_worker_offset(job: &MPIJob, release: &Release) -> Option<&'static str> {
    let is_managed = release.has(KueueGate::TopologyAwareScheduling) && release.has(KueueTas::LauncherShiftsRanks);
    let launcher = job.spec.mpi_replica_specs.get(MPI_LAUNCHER)?;
    let offset = if launcher.template.meta.annotations.contains(POD_SET_GROUP) { "" } else { "1" };
    (is_managed && job.spec.run_launcher_as_worker == Some(true)).then_some(offset)
}
