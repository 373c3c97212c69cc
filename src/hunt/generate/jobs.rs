//! Generates jobs of each kind, and Pod groups.

use serde_json::{Value, json};

use super::{
    Dice, JobDestination, Offerings, can_be_elastic, object,
    queues::{self, with_spec},
    site,
};
use crate::{
    api::{Job, POD_GROUP_NAME, QUEUE_NAME, Quantity},
    kinds::{self, Described, Description, Queueing},
};

pub const POD_GROUPS: &str = "Pod groups";
pub const ELASTIC: &str = "elastic Jobs";
const JOB_POLICIES: &str = "Job policies";
/// The features that have nothing to do with quota arithmetic.
pub fn features() -> impl Iterator<Item = &'static str> {
    let others = [POD_GROUPS, ELASTIC, JOB_POLICIES, queues::CHECKS, queues::PODS_READY];
    kinds::optional().map(|description| description.kind.name()).chain(others)
}

/// A job that has been submitted.
#[derive(Clone)]
pub struct Submitted {
    /// `None` for a Pod group.
    pub kind: Option<&'static Description>,
    pub objects: Vec<Value>,
    pub pods: i64,
    /// The job, or the first Pod of a group, as a step names it.
    pub target: String,
    pub workload: String,
}

fn pod_spec(dice: &mut Dice, destination: &JobDestination, offerings: &Offerings) -> Value {
    let mut resources = json!({"requests": {}});
    for (at, (name, unit)) in destination.resources.iter().enumerate() {
        if at == 0 || dice.chance(0.6) {
            let thousandths = unit.saturating_mul(dice.pick(&[1, 1, 1, 2]));
            let amount = json!(Quantity::of(name, if name == "cpu" { thousandths } else { thousandths / 1000 }));
            resources["requests"][name] = amount.clone();
            if name.contains('/') {
                resources["limits"][name] = amount;
            }
        }
    }
    let mut spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox", "resources": resources}]});
    if !offerings.node_labels.is_empty() && dice.uses("node selectors", 0.3) {
        let (label, value) = dice.pick(&offerings.node_labels);
        spec["nodeSelector"] = json!({label: value});
    }
    if !offerings.pod_priority_classes.is_empty() && dice.chance(0.5) {
        spec["priorityClassName"] = dice.pick(&offerings.pod_priority_classes).into();
    }
    spec
}

fn job(dice: &mut Dice, description: &Description, name: &str, pods: i64, pod: &Value) -> Value {
    let spec = (description.recipe.spec)(pods, pod, &mut |probability| dice.chance(probability));
    with_spec(object(description.kind.newest_version(), description.kind.name(), name), spec)
}

/// A Job, with some of the features that only a Job has.
fn batch_job(dice: &mut Dice, name: &str, pods: i64, pod: &Value) -> Value {
    let mut job = job(dice, &Job::DESCRIPTION, name, pods, pod);
    if dice.supports(can_be_elastic) && dice.uses(ELASTIC, 0.15) {
        job["metadata"]["annotations"] = json!({"kueue.x-k8s.io/elastic-job": "true"});
        job["spec"]["completions"] = 12.into();
    } else if pods > 1 && dice.uses("partial admission", 0.35) {
        job["metadata"]["annotations"] =
            json!({"kueue.x-k8s.io/job-min-parallelism": dice.number(1, pods - 1).to_string()});
    }
    if dice.uses(JOB_POLICIES, 0.4) {
        let (field, value) = dice.pick(&[
            ("completionMode", json!("Indexed")),
            ("completions", json!(2 * pods)),
            ("backoffLimit", json!(0)),
            ("activeDeadlineSeconds", json!(8)),
            ("ttlSecondsAfterFinished", json!(2)),
            ("podReplacementPolicy", json!("Failed")),
        ]);
        job["spec"][field] = value;
    }
    job
}

fn pod_group(name: &str, pods: i64, pod: &Value) -> Vec<Value> {
    let member = |index| {
        let mut member = with_spec(object("v1", "Pod", &format!("{name}-{index}")), pod.clone());
        member["metadata"]["labels"] = json!({POD_GROUP_NAME: name});
        member["metadata"]["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": pods.to_string()});
        member
    };
    (0..pods).map(member).collect()
}

pub fn submit(dice: &mut Dice, name: &str, offerings: &Offerings) -> Submitted {
    let destination = dice.pick(&offerings.destinations);
    let (pod, pods) = (pod_spec(dice, &destination, offerings), dice.pick(&[1, 1, 2, 2, 3, 3, 4]));
    let (kind, mut objects) = match kinds::ALL
        .iter()
        .filter(|it| it.kind.is_custom() || it.kind.is_serving())
        .find(|it| dice.uses(it.kind.name(), 0.2))
    {
        Some(kind) => (Some(kind), vec![job(dice, kind, name, pods, &pod)]),
        None if dice.uses(POD_GROUPS, 0.25) => (None, pod_group(name, pods, &pod)),
        None => (Some(&Job::DESCRIPTION), vec![batch_job(dice, name, pods, &pod)]),
    };
    if !offerings.levels.is_empty() {
        site::request(dice, &offerings.levels, &mut objects, pods);
        // Pods that have an index are given their domains by rank.
        if objects[0]["kind"] == "Job" && dice.uses("ranks", 0.7) {
            objects[0]["spec"]["completionMode"] = "Indexed".into();
        }
    }
    let has_class = !offerings.priority_classes.is_empty() && pod["priorityClassName"].is_null() && dice.chance(0.85);
    let class = has_class.then(|| dice.pick(&offerings.priority_classes));
    let place = if destination.namespace == "default" { String::new() } else { format!("{}/", destination.namespace) };
    for meta in objects.iter_mut().map(|object| &mut object["metadata"]) {
        meta["labels"][QUEUE_NAME] = destination.name.as_str().into();
        class.iter().for_each(|class| meta["labels"]["kueue.x-k8s.io/priority-class"] = class.as_str().into());
        if !place.is_empty() {
            meta["namespace"] = destination.namespace.as_str().into();
        }
    }
    let text = |pointer| objects[0].pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let target = format!("{}/{place}{}", text("/kind").to_lowercase(), text("/metadata/name"));
    let workload = match kind.map(|description| description.queueing) {
        None => format!("workload/{place}{name}"),
        Some(Queueing::EachPod) => format!("workload-of:pod/{place}{name}-*"),
        Some(_) => format!("workload-of:{target}"),
    };
    Submitted { kind, objects, pods, target, workload }
}
