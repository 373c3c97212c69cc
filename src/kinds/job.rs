//! The batch/v1 Job.

use std::hash::Hash;

use serde_json::json;

use super::{AnyJob, Described, Description, ManagedBy, Outcomes, Queueing, Recipe};
use crate::{
    api::{Digester, Job, Kind, Object, PodTemplate, Stamp, Str},
    releases::Component,
};

impl Described for Job {
    const DESCRIPTION: Description = Description {
        kind: Kind::Job,
        operator: Component::ControllerManager,
        framework: Some("batch/job"),
        queueing: Queueing::Whole,
        outcomes: Some(Outcomes { succeeded: "Complete", failed: "Failed", contradicting: &[] }),
        children: &[Kind::Pod],
        unmodelled: &[("JobSpec", "scheduling", "gang scheduling")],
        recipe: Recipe {
            spec: |pods, pod, _| json!({"parallelism": pods, "completions": pods, "template": {"spec": pod}}),
            suspend: Some(|suspend| json!({"suspend": suspend})),
            resize: Some(|pods| json!({"parallelism": pods})),
        },
    };
}

impl AnyJob for Job {
    fn templates(&self) -> Vec<&PodTemplate> {
        vec![&self.spec.template]
    }

    fn edit_templates(&mut self, edit: &mut dyn FnMut(Str, &mut PodTemplate)) {
        edit("main".into(), &mut self.spec.template);
    }

    fn pod_set_of(&self, _: &Object) -> Option<usize> {
        Some(0)
    }

    fn pods_wanted(&self) -> i64 {
        self.spec.pod_count().into()
    }

    fn resize(&mut self, pods: i32) {
        (self.spec.parallelism, self.spec.completions) = (Some(pods), Some(pods));
    }

    fn suspension(&self) -> Option<bool> {
        Some(self.spec.is_suspended())
    }

    fn managed_by(&mut self) -> Option<ManagedBy<'_>> {
        Some(ManagedBy {
            field: &mut self.spec.managed_by,
            path: "spec.managedBy",
            own: crate::api::BUILT_IN_JOB_CONTROLLER,
        })
    }

    fn is_foreign(&self) -> bool {
        self.spec.is_foreign()
    }

    fn reports_active(&self) -> bool {
        self.status.active > 0
    }

    fn priority_class(&self) -> Option<Str> {
        None
    }

    fn time_to_live(&self) -> Option<i32> {
        self.spec.ttl_seconds_after_finished
    }

    fn latest_time(&self) -> Option<Stamp> {
        self.status.start_time.max(self.status.completion_time)
    }

    fn hash_progress(&self, state: &mut Digester) {
        let status = &self.status;
        (self.spec.suspend, self.spec.parallelism, &self.meta.annotations).hash(state);
        (status.active, status.ready, status.terminating, status.succeeded, status.failed).hash(state);
    }
}
