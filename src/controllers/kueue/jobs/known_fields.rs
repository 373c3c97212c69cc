//! The fields that are newer than the Go types a Kueue release was built with, and so are lost when it decodes.

use super::Integration;
use crate::{
    api::{Object, PodSpec, Shared, Workload},
    kinds::with_job_kinds,
    releases::Release,
};

/// A Pod spec as this release decodes it.
pub fn known_part(spec: &Shared<PodSpec>, release: &Release) -> Shared<PodSpec> {
    let mut known = spec.clone();
    known.forget_fields(release.unknown_fields);
    known
}

/// Removes from an object what this release of Kueue does not know.
pub fn forget(release: &Release, object: &mut Object) {
    macro_rules! forget_in {
        ($($kind:ident),*) => {
            match object {
                $(Object::$kind(job) => job.forget(release),)*
                Object::Pod(pod) => pod.forget(release),
                Object::Workload(workload) => forget_in_workload(workload, release),
                _ => {}
            }
        };
    }
    with_job_kinds!(forget_in);
}

fn forget_in_workload(workload: &mut Workload, release: &Release) {
    for at in 0..workload.spec.pod_sets.len() {
        let spec = &workload.spec.pod_sets[at].template.spec;
        let known = known_part(spec, release);
        if !known.same(spec) {
            workload.spec.pod_sets[at].template.spec = known;
        }
    }
}
