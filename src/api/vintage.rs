//! The fields of Jobs and Pods that a program built on older Kubernetes types loses when it decodes them.

use super::{Container, Job, PodSpec, Shared, Str};

/// The fields that one Kubernetes release added.
#[derive(Clone, Copy, Debug)]
pub enum NewFields {
    /// `schedulingGates`.
    Of126,
    /// Per-index limits, `podReplacementPolicy`, their status, and a container's `restartPolicy`.
    Of128,
    /// `managedBy` and `successPolicy`.
    Of130,
    /// Pod-level `resources`.
    Of132,
}

impl NewFields {
    fn used_by(self, spec: &PodSpec) -> bool {
        match self {
            Self::Of126 => !spec.scheduling_gates.is_empty(),
            Self::Of128 => spec.init_containers.iter().any(|container| !container.restart_policy.is_empty()),
            Self::Of130 => false,
            Self::Of132 => spec.resources.is_some(),
        }
    }

    /// Drops them from a Pod's spec, unless the `stored` one has them. A spec without them is not copied.
    pub fn drop_from_pod(self, spec: &mut Shared<PodSpec>, stored: Option<&PodSpec>) {
        if !self.used_by(spec) || stored.is_some_and(|stored| self.used_by(stored)) {
            return;
        }
        let plain = |container: &mut Container| container.restart_policy = Str::EMPTY;
        match self {
            Self::Of126 => spec.scheduling_gates.clear(),
            Self::Of128 => spec.init_containers.iter_mut().for_each(plain),
            Self::Of130 => {}
            Self::Of132 => spec.resources = None,
        }
    }

    /// Drops them from a Job's template, on the terms of [`NewFields::drop_from_pod`].
    pub fn drop_from_template(self, job: &mut Job, stored: Option<&Job>) {
        if self.used_by(&job.spec.template.spec) {
            self.drop_from_pod(&mut job.spec.template.spec, stored.map(|job| &*job.spec.template.spec));
        }
    }

    pub fn drop_from_job(self, job: &mut Job) {
        self.drop_from_template(job, None);
        let (spec, status) = (&job.spec, &job.status);
        match self {
            Self::Of128 => {
                let limits = spec.backoff_limit_per_index.or(spec.max_failed_indexes);
                let in_status = status.terminating.is_some() || status.failed_indexes.is_some();
                if limits.is_some() || spec.pod_replacement_policy.is_some() {
                    let spec = &mut *job.spec;
                    (spec.backoff_limit_per_index, spec.max_failed_indexes) = (None, None);
                    spec.pod_replacement_policy = None;
                }
                if in_status {
                    (job.status.terminating, job.status.failed_indexes) = (None, None);
                }
            }
            Self::Of130 if spec.managed_by.is_some() || spec.success_policy.is_some() => {
                (job.spec.managed_by, job.spec.success_policy) = (None, None);
            }
            _ => {}
        }
    }
}
