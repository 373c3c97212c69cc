//! Objects as the types of an older `k8s.io/api` decode them: without the fields that came later.

use super::{JobSpec, Object, PodSpec, Shared};

/// Applies an edit, but keeps the value shared if it changes nothing.
fn edit<T: Clone + PartialEq>(shared: &mut Shared<T>, change: impl FnOnce(&mut T)) {
    let mut value = T::clone(shared);
    change(&mut value);
    if value != **shared {
        *shared = value.into();
    }
}

impl Shared<PodSpec> {
    /// Drops the fields that Kubernetes 1.`minor` does not have.
    pub fn forget_after(&mut self, minor: u16) {
        edit(self, |spec| {
            if minor < 26 {
                spec.scheduling_gates = Default::default();
                spec.rest.remove("resourceClaims");
            }
            if minor < 28 {
                spec.init_containers.iter_mut().for_each(|container| container.restart_policy = Default::default());
            }
            if minor < 32 {
                spec.resources = None;
            }
        });
    }
}

impl Shared<JobSpec> {
    /// Drops the fields that Kubernetes 1.`minor` does not have.
    pub fn forget_after(&mut self, minor: u16) {
        edit(self, |spec| {
            if minor < 28 {
                (spec.backoff_limit_per_index, spec.max_failed_indexes, spec.pod_replacement_policy) =
                    (None, None, None);
            }
            if minor < 30 {
                (spec.success_policy, spec.managed_by) = (None, None);
            }
            spec.template.spec.forget_after(minor);
        });
    }
}

impl Object {
    /// Drops the fields of a Job or a Pod that Kubernetes 1.`minor` does not have.
    pub fn forget_after(&mut self, minor: u16) {
        match self {
            Self::Job(job) => edit(job, |job| {
                job.spec.forget_after(minor);
                if minor < 28 {
                    (job.status.terminating, job.status.failed_indexes) = (None, None);
                }
            }),
            Self::Pod(pod) => edit(pod, |pod| pod.spec.forget_after(minor)),
            _ => {}
        }
    }
}
