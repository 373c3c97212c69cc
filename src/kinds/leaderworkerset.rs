//! The LeaderWorkerSet.

use std::hash::Hash;

use serde_json::{Value, json};

use super::{AnyJob, Described, Description, Groups, Queueing, Recipe, deployment::serving, serving_pod};
use crate::{
    api::{Digester, Kind, LeaderWorkerSet, Object, PodTemplate, Stamp, Str},
    releases::Component,
};

impl Described for LeaderWorkerSet {
    const DESCRIPTION: Description = Description {
        kind: Kind::LeaderWorkerSet,
        operator: Component::Lws,
        framework: Some("leaderworkerset.x-k8s.io/leaderworkerset"),
        queueing: Queueing::InGroups(|set| {
            let (count, size) = set.to::<Self>().map_or((0, 0), |set| (set.spec.count(), set.spec.size()));
            Groups { count, size }
        }),
        outcomes: None,
        children: &[Kind::StatefulSet],
        unmodelled: &[("LeaderWorkerTemplate", "subGroupPolicy", "subgroups")],
        recipe: Recipe { spec, suspend: None, resize: Some(|groups| json!({"replicas": groups})) },
    };
}

fn spec(pods: i64, pod: &Value, chance: &mut dyn FnMut(f64) -> bool) -> Value {
    let size = if pods % 2 == 0 { 2 } else { 1 };
    let template = json!({"spec": serving_pod(pod)});
    let mut spec = json!({"replicas": pods / size, "leaderWorkerTemplate": {"size": size, "workerTemplate": template}});
    if size > 1 && chance(0.5) {
        spec["leaderWorkerTemplate"]["leaderTemplate"] = template;
    }
    if chance(0.3) {
        spec["rolloutStrategy"] = json!({"rollingUpdateConfiguration": {"maxSurge": 1}});
    }
    spec
}

impl AnyJob for LeaderWorkerSet {
    fn templates(&self) -> Vec<&PodTemplate> {
        let own = &self.spec.leader_worker_template;
        own.leader_template.iter().chain([&own.worker_template]).collect()
    }

    fn edit_templates(&mut self, edit: &mut dyn FnMut(Str, &mut PodTemplate)) {
        let own = &mut self.spec.leader_worker_template;
        own.leader_template.iter_mut().for_each(|leader| edit("leader".into(), leader));
        edit(if own.leader_template.is_some() { "worker" } else { "main" }.into(), &mut own.worker_template);
    }

    /// It controls only the StatefulSet of its leaders.
    fn pod_set_of(&self, _: &Object) -> Option<usize> {
        Some(0)
    }

    fn pods_wanted(&self) -> i64 {
        i64::from(self.spec.count()) * i64::from(self.spec.size())
    }

    fn resize(&mut self, pods: i32) {
        self.spec.leader_worker_template.size = Some(pods);
    }

    serving!();

    fn hash_progress(&self, state: &mut Digester) {
        (self.spec.replicas, self.status.replicas, self.status.ready_replicas, self.status.updated_replicas)
            .hash(state);
    }
}
