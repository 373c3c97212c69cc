//! The JobSet.

use std::hash::Hash;

use serde_json::{Value, json};

use super::{AnyJob, Described, Description, ManagedBy, Outcomes, Queueing, Recipe};
use crate::{
    api::{
        Digester, JOBSET_CONTROLLER, JOBSET_MANAGED_BY_LABEL, JobSet, Kind, Object, PodTemplate, REPLICATED_JOB_NAME,
        ReplicatedJob, Stamp, Str, Typed,
    },
    releases::Component,
};

impl Described for JobSet {
    const DESCRIPTION: Description = Description {
        kind: Kind::JobSet,
        operator: Component::JobSet,
        framework: Some("jobset.x-k8s.io/jobset"),
        queueing: Queueing::Whole,
        outcomes: Some(Outcomes { succeeded: "Completed", failed: "Failed", contradicting: &[] }),
        children: &[Kind::Job],
        unmodelled: &[
            ("JobSetSpec", "scheduling", "gang scheduling"),
            ("JobSetSpec", "activeDeadlineSeconds", "a JobSet's own deadline"),
        ],
        recipe: Recipe { spec, suspend: Some(|suspend| json!({"suspend": suspend})), resize: None },
    };
}

fn spec(pods: i64, pod: &Value, chance: &mut dyn FnMut(f64) -> bool) -> Value {
    let replicated = |name, replicas| {
        let template =
            json!({"spec": {"parallelism": 1, "completions": 1, "backoffLimit": 0, "template": {"spec": pod}}});
        json!({"name": name, "replicas": replicas, "template": template})
    };
    let leader = chance(0.4).then(|| replicated("leader", 1));
    let mut spec = json!({"replicatedJobs": Vec::from_iter(leader.into_iter().chain([replicated("workers", pods)]))});
    if chance(0.5) {
        spec["failurePolicy"] = json!({"maxRestarts": 1});
    }
    spec
}

impl AnyJob for JobSet {
    fn templates(&self) -> Vec<&PodTemplate> {
        self.spec.replicated_jobs.iter().map(|replicated| &replicated.template.spec.template).collect()
    }

    fn edit_templates(&mut self, edit: &mut dyn FnMut(Str, &mut PodTemplate)) {
        for replicated in self.spec.replicated_jobs.iter_mut() {
            edit(replicated.name, &mut replicated.template.spec.template);
        }
    }

    fn pod_set_of(&self, child: &Object) -> Option<usize> {
        let name = child.meta().labels.value(REPLICATED_JOB_NAME);
        self.spec.replicated_jobs.iter().position(|replicated| replicated.name == name)
    }

    /// An empty Job counts as one Pod, since it takes as much to simulate.
    fn pods_wanted(&self) -> i64 {
        let pods = |jobs: &ReplicatedJob| i64::from(jobs.count()) * i64::from(jobs.template.spec.pod_count().max(1));
        self.spec.replicated_jobs.iter().map(pods).fold(0, i64::saturating_add)
    }

    fn resize(&mut self, pods: i32) {
        if let Some(last) = self.spec.replicated_jobs.last_mut() {
            (last.template.spec.parallelism, last.template.spec.completions) = (Some(pods), Some(pods));
        }
    }

    fn suspension(&self) -> Option<bool> {
        Some(self.is_suspended())
    }

    fn managed_by(&mut self) -> Option<ManagedBy<'_>> {
        Some(ManagedBy { field: &mut self.spec.managed_by, path: "spec.managedBy", own: JOBSET_CONTROLLER })
    }

    fn is_foreign(&self) -> bool {
        self.spec.managed_by.is_some_and(|manager| manager != JOBSET_CONTROLLER)
            || self.meta.labels.get(JOBSET_MANAGED_BY_LABEL).is_some_and(|manager| *manager != "jobset")
    }

    fn reports_active(&self) -> bool {
        self.status.replicated_jobs_status.iter().any(|status| status.active > 0)
    }

    fn priority_class(&self) -> Option<Str> {
        None
    }

    fn time_to_live(&self) -> Option<i32> {
        self.spec.ttl_seconds_after_finished
    }

    fn latest_time(&self) -> Option<Stamp> {
        None
    }

    fn hash_progress(&self, state: &mut Digester) {
        (self.spec.suspend, self.status.restarts, &self.status.replicated_jobs_status).hash(state);
    }
}
