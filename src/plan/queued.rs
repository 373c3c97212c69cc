//! Whether a scenario has work for Kueue's Pod integration, which is left off otherwise.

use serde_json::Value;

use super::{
    Scenario,
    script::{self, Ask, Op},
};
use crate::{
    api::{Kind, Object, QUEUE_NAME, Typed},
    apiserver::Body,
};

/// Whether the Pods of a job with no queue of its own name one.
pub fn queues_its_pods(object: &Object) -> bool {
    let templates = object.as_job().map(|job| job.templates()).unwrap_or_default();
    !object.meta().labels.contains(QUEUE_NAME) && templates.iter().any(|it| it.meta.labels.contains(QUEUE_NAME))
}

fn labels_a_pod(op: &Op) -> bool {
    let Op::Ask(Ask::Change(target, _, body), _) = op else { return false };
    (target.kind() == Kind::Pod || target.kind().is_serving())
        && match body {
            Body::MergePatch(patch) => patch["metadata"]["labels"][QUEUE_NAME].is_string(),
            Body::JsonPatch(patch) => patch.to_string().contains("queue-name"),
            _ => false,
        }
}

/// A Pod has a queue label, or would get one or need none under this `config` of Kueue.
pub fn has_queued_pods(scenario: &Scenario, config: Option<&Value>) -> bool {
    let lines = script::nested(&scenario.lines);
    let documents = || scenario.state.iter().chain(lines.iter().flat_map(|line| line.op.documents()));
    let objects = || documents().map(|document| &document.object);
    let needs_no_label = config.is_some_and(|config| config["manageJobsWithoutQueueName"] == true)
        || objects().any(|it| it.kind() == Kind::LocalQueue && it.meta().name == "default");
    let is_queued = |object: &Object| match object {
        Object::Pod(pod) => pod.meta.labels.contains(QUEUE_NAME) || needs_no_label && pod.meta.controller().is_none(),
        set if set.kind().is_serving() && (needs_no_label || set.meta().labels.contains(QUEUE_NAME)) => true,
        job => queues_its_pods(job),
    };
    objects().any(is_queued) || lines.iter().any(|line| labels_a_pod(&line.op))
}
