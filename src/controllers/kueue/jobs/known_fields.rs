//! The fields that are newer than the Go types a Kueue release was built with, and so are lost when it decodes.

use crate::{
    api::{JobSetSpec, List, Object, PodSpec, Shared, Str},
    releases::{KueueJobs, Release},
};

/// A Pod spec as this release decodes it.
pub fn known_part(spec: &Shared<PodSpec>, release: &Release) -> Shared<PodSpec> {
    let mut known = spec.clone();
    known.forget_fields(release.unknown_fields);
    known
}

/// Removes from an object what this release of Kueue does not know.
pub fn forget(release: &Release, object: &mut Object) {
    match object {
        Object::JobSet(set) => forget_in_jobset(&mut set.spec, release),
        Object::MPIJob(job) => {
            let roles = job.spec.mpi_replica_specs.iter().map(|(role, spec)| {
                let mut spec = spec.clone();
                spec.template.spec.forget_fields(release.unknown_fields);
                (role, spec)
            });
            job.spec.mpi_replica_specs = roles.collect();
            if !release.has(KueueJobs::Types131) {
                job.spec.run_policy.managed_by = None;
            }
        }
        Object::Workload(workload) => {
            for at in 0..workload.spec.pod_sets.len() {
                let spec = &workload.spec.pod_sets[at].template.spec;
                let known = known_part(spec, release);
                if !known.same(spec) {
                    workload.spec.pod_sets[at].template.spec = known;
                }
            }
        }
        Object::Job(job) => job.spec.forget_fields(release.unknown_fields),
        Object::Pod(pod) => pod.spec.forget_fields(release.unknown_fields),
        _ => {}
    }
}

fn forget_in_jobset(spec: &mut JobSetSpec, release: &Release) {
    for job in spec.replicated_jobs.iter_mut() {
        job.template.spec.forget_fields(release.unknown_fields);
        if !release.has(KueueJobs::Types132) {
            job.depends_on = List::default();
        }
        if !release.has(KueueJobs::Types134) {
            reset(&mut job.group_name, "default");
        }
    }
    if !release.has(KueueJobs::Types131) {
        spec.coordinator = None;
        spec.network.iter_mut().for_each(|network| network.publish_not_ready_addresses = None);
        if let Some(policy) = &mut spec.failure_policy {
            policy.rules = List::default();
            reset(&mut policy.restart_strategy, "Recreate");
        }
    }
}

/// Loses a field to which the CRD, if it has the field at all, gives a default again.
fn reset(field: &mut Str, default: &str) {
    if !field.is_empty() {
        *field = default.into();
    }
}
