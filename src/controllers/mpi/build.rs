//! The objects that an MPIJob owns.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{
    pod_setup,
    schema::{restart_policy, workers},
};
use crate::{
    api::{
        Job, JobSpec, Labels, MPI_LAUNCHER, MPI_WORKER, MPIJob, Meta, Other, Phase, Pod, PodTemplate, Resource, Str,
        Typed, text,
    },
    apiserver::LARGEST_CONFIG_MAP,
    releases::{MpiBehaviour as B, Release},
};

pub const API_VERSION: &str = "kubeflow.org/v2beta1";
pub const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub const JOB_ROLE: &str = "training.kubeflow.org/job-role";

pub fn launcher_name(job: &MPIJob) -> Str {
    text!("{}-launcher", job.meta.name)
}

pub fn worker_name(job: &MPIJob, index: i32) -> Str {
    text!("{}-worker-{index}", job.meta.name)
}

fn launcher_works(job: &MPIJob) -> bool {
    job.spec.run_launcher_as_worker == Some(true)
}

/// The name of the Service that gives the workers their host names.
fn subdomain(job: &MPIJob, release: &Release) -> Str {
    if release.has(B::SingleService) { job.meta.name } else { text!("{}-worker", job.meta.name) }
}

fn owned_meta(job: &MPIJob, name: Str) -> Meta {
    let mut labels = Labels::default();
    labels.insert("app", job.meta.name);
    let owner_references = vec![job.controller_reference(API_VERSION)].into();
    Meta { name, namespace: job.meta.namespace, labels, owner_references, ..Meta::default() }
}

fn default_labels(job: &MPIJob, role: Option<&str>) -> Labels {
    let mut labels = Labels::default();
    labels.insert("training.kubeflow.org/operator-name", "mpi-operator");
    labels.insert("training.kubeflow.org/job-name", job.meta.name);
    if let Some(role) = role {
        labels.insert(JOB_ROLE, role.to_lowercase());
    }
    labels
}

/// `newJobService`, or with a role, the Service of that role alone.
pub fn new_job_service(job: &MPIJob, role: Option<&str>, release: &Release) -> Other {
    let name = role.map_or(job.meta.name, |role| text!("{}-{}", job.meta.name, role.to_lowercase()));
    let mut spec = json!({"clusterIP": "None", "selector": default_labels(job, role)});
    if launcher_works(job) && release.has(B::PublishNotReady) {
        spec["publishNotReadyAddresses"] = true.into();
    }
    Other::core("Service", owned_meta(job, name), [("spec", spec)])
}

/// `newConfigMap` and `updateDiscoverHostsInConfigMap`. The hostfile stops at a size that the API server refuses.
pub fn new_config_map(job: &MPIJob, pods: &[Pod], release: &Release) -> Other {
    let name = text!("{}-config", job.meta.name);
    let (prefix, domain) = (job.meta.name, format!("{}.{}.svc", subdomain(job, release), job.meta.namespace));
    let separator = if job.spec.mpi_implementation == "OpenMPI" { " slots=" } else { ":" };
    let slots = job.spec.slots_per_worker.unwrap_or(1);
    let launcher = launcher_works(job).then(|| launcher_name(job));
    let hosts =
        launcher.iter().map(Str::to_string).chain((0..workers(job)).map(|index| format!("{prefix}-worker-{index}")));
    let mut hostfile = String::new();
    for host in hosts {
        let _ = writeln!(hostfile, "{host}.{domain}{separator}{slots}");
        if hostfile.len() > LARGEST_CONFIG_MAP {
            break;
        }
    }
    let running = pods.iter().filter(|pod| pod.status.phase == Phase::Running).map(|pod| pod.meta.name);
    let script = launcher.into_iter().chain(running).fold("#!/bin/sh\n".to_owned(), |mut script, host| {
        let _ = writeln!(script, "echo {host}.{domain}");
        script
    });
    let data = json!({"hostfile": hostfile, "discover_hosts.sh": script});
    Other::core("ConfigMap", owned_meta(job, name), [("data", data)])
}

/// `newSSHAuthSecret`, with empty keys.
pub fn new_ssh_auth_secret(job: &MPIJob) -> Other {
    let fields =
        [("type", Value::from("kubernetes.io/ssh-auth")), ("data", json!({"ssh-privatekey": "", "ssh-publickey": ""}))];
    Other::core("Secret", owned_meta(job, text!("{}-ssh", job.meta.name)), fields)
}

fn template(job: &MPIJob, role: &str, host: Str, release: &Release) -> PodTemplate {
    let spec = job.spec.mpi_replica_specs.get(role).cloned().unwrap_or_default();
    let mut template = spec.template.clone();
    template.meta.labels.merge(&default_labels(job, Some(role)));
    template.meta.finalizers = Default::default();
    let pod = &mut *template.spec;
    (pod.hostname, pod.subdomain, pod.restart_policy) = (host, subdomain(job, release), restart_policy(role, &spec));
    template
}

fn launcher_has_index(job: &MPIJob, release: &Release) -> bool {
    launcher_works(job) && release.has(B::LauncherTakesIndexZero)
}

pub fn new_worker(job: &MPIJob, index: i32, release: &Release) -> Pod {
    let name = worker_name(job, index);
    let PodTemplate { mut meta, mut spec, .. } = template(job, MPI_WORKER, name, release);
    pod_setup::set_up_worker(&mut spec, job, release);
    meta.labels.insert(REPLICA_INDEX, text!("{}", index + i32::from(launcher_has_index(job, release))));
    let meta = Meta { labels: meta.labels, annotations: meta.annotations, ..owned_meta(job, name) };
    Resource { meta, spec, status: Default::default() }.into()
}

pub fn new_launcher_pod_template(job: &MPIJob, release: &Release) -> PodTemplate {
    let mut template = template(job, MPI_LAUNCHER, launcher_name(job), release);
    pod_setup::set_up_launcher(&mut template.spec, job);
    if launcher_has_index(job, release) {
        template.meta.labels.insert(REPLICA_INDEX, "0");
    }
    template
}

pub fn new_launcher_job(job: &MPIJob, template: PodTemplate, release: &Release) -> Job {
    let policy = &job.spec.run_policy;
    let spec = JobSpec {
        template,
        suspend: job.is_suspended().then_some(true),
        ttl_seconds_after_finished: policy.ttl_seconds_after_finished,
        active_deadline_seconds: policy.active_deadline_seconds,
        backoff_limit: policy.backoff_limit,
        pod_replacement_policy: release.has(B::LauncherReplacement).then(|| "Failed".into()),
        ..JobSpec::default()
    };
    Resource { meta: owned_meta(job, launcher_name(job)), spec: spec.into(), status: Default::default() }.into()
}
