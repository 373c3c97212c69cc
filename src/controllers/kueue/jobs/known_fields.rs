//! The fields that are newer than the Go types a Kueue release was built with, and so are lost when it decodes.

use crate::{
    api::{JobSetSpec, List, Object, PodSpec, Shared, Str},
    releases::{KueueJobs, Release},
};

/// The minor version of the `k8s.io/api` that a release was built with.
fn known_minor(release: &Release) -> u16 {
    use KueueJobs::{Types131, Types132, Types133, Types134, Types135, Types136};
    let newer = [Types131, Types132, Types133, Types134, Types135, Types136];
    30 + newer.into_iter().take_while(|types| release.has(*types)).count() as u16
}

/// A Pod spec as this release decodes it.
pub fn known_part(spec: &Shared<PodSpec>, release: &Release) -> Shared<PodSpec> {
    let mut known = spec.clone();
    known.forget_after(known_minor(release));
    known
}

/// Removes from an object what this release of Kueue does not know.
pub fn forget(release: &Release, object: &mut Object) {
    match object {
        Object::JobSet(set) => forget_in_jobset(&mut set.spec, release),
        Object::MPIJob(job) => {
            let roles = job.spec.mpi_replica_specs.iter().map(|(role, spec)| {
                let mut spec = spec.clone();
                spec.template.spec.forget_after(known_minor(release));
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
        Object::Job(job) => job.spec.forget_after(known_minor(release)),
        Object::Pod(pod) => pod.spec.forget_after(known_minor(release)),
        _ => {}
    }
}

fn forget_in_jobset(spec: &mut JobSetSpec, release: &Release) {
    for job in spec.replicated_jobs.iter_mut() {
        job.template.spec.forget_after(known_minor(release));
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
