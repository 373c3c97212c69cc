//! What makes an MPIJob well formed: the CRD's defaults and schema, and the operator's own defaults and validation.

use crate::{
    api::{MPI_CONTROLLER, MPI_LAUNCHER, MPI_WORKER, MPIJob, MPIJobSpec, ReplicaSpec, RunPolicy, Str, Typed},
    apiserver::{Error, FieldErrors, formats},
    releases::{MpiBehaviour as B, Release},
};

/// The object as this release's CRD reads it, from a request or from storage: pruned, then defaulted.
pub fn served(job: &MPIJob, release: &Release) -> MPIJob {
    let or = |value: Str, default: &str| if value.is_empty() { default.into() } else { value };
    let given = &*job.spec;
    let has_run_policy = given.run_policy != RunPolicy::default();
    let prune = |(role, spec): (Str, &ReplicaSpec)| {
        let mut spec = spec.clone();
        spec.template.spec.forget_fields(release.unknown_fields);
        (role, spec)
    };
    let spec = MPIJobSpec {
        mpi_replica_specs: given.mpi_replica_specs.iter().map(prune).collect(),
        run_policy: RunPolicy {
            suspend: given.run_policy.suspend.or(has_run_policy.then_some(false)),
            managed_by: given.run_policy.managed_by.filter(|_| release.has(B::ManagedBy)),
            ..given.run_policy.clone()
        },
        launcher_creation_policy: match release.has(B::LauncherCreationPolicy) {
            true => or(given.launcher_creation_policy, "AtStartup"),
            false => Str::EMPTY,
        },
        run_launcher_as_worker: release.has(B::LauncherAsWorker).then(|| given.run_launcher_as_worker == Some(true)),
        slots_per_worker: given.slots_per_worker.or(Some(1)),
        mpi_implementation: or(given.mpi_implementation, "OpenMPI"),
        ssh_auth_mount_path: or(given.ssh_auth_mount_path, "/root/.ssh"),
        ..given.clone()
    };
    let mut served = job.clone();
    if spec != *given {
        served.spec = spec.into();
    }
    served
}

/// The OpenAPI schema. Nothing in it is immutable.
pub fn check_schema(job: &MPIJob, release: &Release) -> Result<(), Error> {
    let mut errors = FieldErrors::default();
    let implementations = &["OpenMPI", "Intel", "MPICH"][..if release.has(B::Mpich) { 3 } else { 2 }];
    if !implementations.contains(&job.spec.mpi_implementation.as_str()) {
        errors.unsupported("spec.mpiImplementation", job.spec.mpi_implementation, implementations);
    }
    if job.spec.mpi_replica_specs.is_empty() {
        errors.required("spec.mpiReplicaSpecs", "");
    }
    errors.into_invalid(job.key())
}

/// `replicas` after `SetDefaults_MPIJob`. No `Worker` at all is no workers.
pub fn workers(job: &MPIJob) -> i32 {
    job.spec.mpi_replica_specs.get(MPI_WORKER).and_then(|spec| spec.replicas).unwrap_or(0)
}

/// `restartPolicy` after `SetDefaults_MPIJob`.
pub fn restart_policy(role: &str, spec: &ReplicaSpec) -> Str {
    match (spec.restart_policy.as_str(), role) {
        ("", MPI_LAUNCHER) => "OnFailure".into(),
        ("", _) => "Never".into(),
        _ => spec.restart_policy,
    }
}

/// The operator has no webhook, so this runs in each sync and refuses nothing.
pub fn validate_mpi_job(job: &MPIJob) -> FieldErrors {
    let mut errors = FieldErrors::default();
    let last_host = format!("{}-worker-{}", job.meta.name, workers(job).max(1) - 1);
    let problems = formats::dns_1035_label(&last_host).join(", ");
    if !problems.is_empty() {
        let why = format!("will not able to create pod and service with invalid DNS label {last_host:?}: {problems}");
        errors.invalid("metadata.name", job.meta.name, why);
    }
    if !job.spec.mpi_replica_specs.contains(MPI_LAUNCHER) {
        errors.required("spec.mpiReplicaSpecs[Launcher]", "must have Launcher replica spec");
    }
    for role in [MPI_LAUNCHER, MPI_WORKER] {
        job.spec.mpi_replica_specs.get(role).into_iter().for_each(|spec| validate_role(role, spec, &mut errors));
    }
    validate_policy(&job.spec, &mut errors);
    errors
}

fn validate_role(role: &str, spec: &ReplicaSpec, errors: &mut FieldErrors) {
    let path = |field: &str| format!("spec.mpiReplicaSpecs[{role}].{field}");
    let policies = ["Never", "OnFailure"];
    if !policies.contains(&restart_policy(role, spec).as_str()) {
        errors.unsupported(path("restartPolicy"), spec.restart_policy, &policies);
    }
    if spec.template.spec.containers.is_empty() {
        errors.required(path("template.spec.containers"), "must define at least one container");
    }
    match (role, spec.replicas) {
        (MPI_LAUNCHER, Some(count)) if count != 1 => errors.invalid(path("replicas"), count, "must be 1"),
        (MPI_WORKER, None | Some(..=0)) => {
            errors.invalid(path("replicas"), spec.replicas.unwrap_or(0), "must be greater than or equal to 1");
        }
        _ => {}
    }
}

fn validate_policy(spec: &MPIJobSpec, errors: &mut FieldErrors) {
    let policy = &spec.run_policy;
    let numbers = [
        ("spec.slotsPerWorker", spec.slots_per_worker.map(i64::from)),
        ("spec.runPolicy.ttlSecondsAfterFinished", policy.ttl_seconds_after_finished.map(i64::from)),
        ("spec.runPolicy.activeDeadlineSeconds", policy.active_deadline_seconds),
        ("spec.runPolicy.backoffLimit", policy.backoff_limit.map(i64::from)),
    ];
    for (path, number) in numbers {
        if let Some(negative) = number.filter(|number| *number < 0) {
            errors.invalid(path, negative, "must be greater than or equal to 0");
        }
    }
    let policies = ["All", "None", "Running"];
    if let Some(clean) = policy.clean_pod_policy.filter(|clean| !policies.contains(&clean.as_str())) {
        errors.unsupported("spec.runPolicy.cleanPodPolicy", clean, &policies);
    }
}

pub fn managed_by_external_controller(job: &MPIJob) -> bool {
    job.spec.run_policy.managed_by.is_some_and(|manager| manager != MPI_CONTROLLER)
}
