//! Generates Nodes and their Topology, what jobs ask of it, and what befalls the Nodes.

use serde_json::{Value, json};

use super::{
    Dice, Offerings, actions, object,
    queues::{KUEUE, with_spec},
};
use crate::{
    api::{
        HOSTNAME, POD_SET_GROUP, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, SLICE_CONSTRAINTS, SLICE_SIZE, SLICE_TOPOLOGY,
        UNCONSTRAINED_TOPOLOGY,
    },
    hunt::case::CaseStep,
    releases::KueueGate,
};

pub const SITE: &str = "a site";
pub const NODE_FAILURES: &str = "Node failures";
pub const OTHER_PODS: &str = "Pods that Kueue does not place";
const BLOCK: &str = "example.com/block";
const RACK: &str = "example.com/rack";

fn readiness(is_ready: bool) -> Value {
    let status = if is_ready { "True" } else { "False" };
    json!([{"type": "Ready", "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z"}])
}

/// A ready Node, with its name as its hostname.
pub fn node(name: &str, labels: Value, mut allocatable: Value) -> Value {
    let mut node = object("v1", "Node", name);
    allocatable["pods"] = 110.into();
    node["metadata"]["labels"] = labels;
    node["metadata"]["labels"][HOSTNAME] = name.into();
    node["status"] = json!({"allocatable": allocatable, "conditions": readiness(true)});
    node
}

/// A Topology, the flavors, and up to nine Nodes. A second flavor has Nodes of its own, shares the first one's, or has
/// no Topology.
pub fn setup(dice: &mut Dice, flavors: &[&str], resources: &[&str], offerings: &mut Offerings) -> Vec<Value> {
    let levels = dice.pick(&[
        &[BLOCK, RACK, HOSTNAME][..],
        &[BLOCK, RACK, HOSTNAME],
        &[RACK, HOSTNAME],
        &[RACK, HOSTNAME],
        &[BLOCK, RACK],
    ]);
    let spec = json!({"levels": Vec::from_iter(levels.iter().map(|level| json!({"nodeLabel": level})))});
    let mut objects = vec![with_spec(object(KUEUE, "Topology", "site"), spec)];
    let pools = &flavors[..if dice.has("flavors that share Nodes", 0.4) { 1 } else { flavors.len() }];
    for (at, name) in flavors.iter().enumerate() {
        let mut spec = json!({"nodeLabels": {"pool": pools[at % pools.len()]}});
        if at == 0 || !dice.has("a flavor with no Topology", 0.3) {
            spec["topologyName"] = "site".into();
        }
        objects.push(with_spec(object(KUEUE, "ResourceFlavor", name), spec));
    }
    let usual = dice.number(1, 4);
    for rack in 0..dice.number(1, 3) {
        let labels = json!({BLOCK: format!("b{}", rack / 2), RACK: format!("r{rack}"), "pool": dice.pick(pools)});
        for host in 0..dice.number(1, 3) {
            let size = if dice.uses("Nodes of different sizes", 0.5) { dice.number(1, 4) } else { usual };
            let allocatable = resources.iter().map(|resource| (*resource, size)).collect();
            offerings.nodes.push(node(&format!("r{rack}h{host}"), labels.clone(), allocatable));
        }
    }
    offerings.node_labels.push((RACK.into(), "r0".into()));
    offerings.levels = levels.iter().map(|level| (*level).into()).collect();
    objects.into_iter().chain(offerings.nodes.clone()).collect()
}

/// The metadata of each Pod or Pod template in an object.
fn pod_metadata<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        pod if pod["spec"]["containers"].is_array() => found.push(&mut pod["metadata"]),
        Value::Object(fields) => fields.values_mut().for_each(|field| pod_metadata(field, found)),
        Value::Array(items) => items.iter_mut().for_each(|item| pod_metadata(item, found)),
        _ => {}
    }
}

fn slices(dice: &mut Dice, levels: &[String], pods: i64) -> Vec<(&'static str, String)> {
    let sizes = Vec::from_iter((1..=pods).filter(|size| pods % size == 0));
    let size = if dice.uses("a short last slice", 0.1) { dice.number(1, pods) } else { dice.pick(&sizes) };
    if levels.len() > 1
        && dice.supports(|it| it.has(KueueGate::TASMultiLayerTopology))
        && dice.uses("layers of slices", 0.4)
    {
        let inner = if size % 2 == 0 { 2 } else { 1 };
        let layers =
            json!([{"topology": levels[levels.len() - 2], "size": size}, {"topology": levels.last(), "size": inner}]);
        return vec![(SLICE_CONSTRAINTS, layers.to_string())];
    }
    vec![(SLICE_TOPOLOGY, dice.pick(levels)), (SLICE_SIZE, size.to_string())]
}

/// Adds a topology request to a job, or to the Pods of a group. `pods` is the size of its last pod set.
pub fn request(dice: &mut Dice, levels: &[String], objects: &mut [Value], pods: i64) {
    let depth = dice.number(0, levels.len() as i64 - 1) as usize;
    let mode = dice.pick(&[REQUIRED_TOPOLOGY, REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY, ""]);
    let names_level = mode == REQUIRED_TOPOLOGY || mode == PREFERRED_TOPOLOGY;
    let value = if names_level { levels[depth].clone() } else { "true".into() };
    let (is_one_set, mut metadata) = (objects.len() > 1, Vec::new());
    objects.iter_mut().for_each(|object| pod_metadata(object, &mut metadata));
    let (mut common, mut of_last) = (Vec::from_iter((!mode.is_empty()).then_some((mode, value))), Vec::new());
    if names_level && !is_one_set && metadata.len() == 2 && dice.uses("groups of pod sets", 0.7) {
        common.push((POD_SET_GROUP, "all".into()));
    } else if mode != UNCONSTRAINED_TOPOLOGY && !is_one_set && dice.uses("slices", 0.5) {
        of_last = slices(dice, &levels[depth..], pods);
    }
    for (at, meta) in metadata.into_iter().rev().enumerate() {
        for (key, value) in common.iter().chain(of_last.iter().filter(|_| at == 0)) {
            meta["annotations"][key] = value.as_str().into();
        }
    }
}

/// Takes a Node away in one of several ways, and usually brings it back.
pub fn fail_node(dice: &mut Dice, offerings: &Offerings) -> Vec<CaseStep> {
    let node = dice.pick(&offerings.nodes);
    let target = format!("node/{}", node["metadata"]["name"].as_str().unwrap_or_default());
    let patch = |spec| CaseStep::Patch(target.clone(), json!({"spec": spec}));
    let report =
        |is_ready| CaseStep::PatchStatus(target.clone(), json!({"status": {"conditions": readiness(is_ready)}}));
    let taint = json!({"key": "example.com/repair", "effect": dice.pick(&["NoSchedule", "NoExecute"])});
    let (there, back) = match dice.number(0, 5) {
        0 | 1 => (CaseStep::Delete(target.clone()), CaseStep::Create(vec![node])),
        2 | 3 => (report(false), report(true)),
        4 => (patch(json!({"taints": [taint]})), patch(json!({"taints": null}))),
        _ => (patch(json!({"unschedulable": true})), patch(json!({"unschedulable": false}))),
    };
    if dice.chance(0.5) { vec![there] } else { actions::there_and_back(dice, there, back) }
}

/// A Pod that takes room on one Node.
pub fn other_pod(dice: &mut Dice, name: &str, offerings: &Offerings) -> CaseStep {
    let container = json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": dice.number(1, 2)}}});
    let host = json!({HOSTNAME: dice.pick(&offerings.nodes)["metadata"]["name"]});
    let spec = json!({"restartPolicy": "Never", "nodeSelector": host, "containers": [container]});
    CaseStep::Create(vec![with_spec(object("v1", "Pod", name), spec)])
}
