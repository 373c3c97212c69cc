//! Generates flavors, cohorts, queues, priority classes and Kueue's configuration.

use serde_json::{Value, json};

use super::{Dice, JobDestination, Offerings, admission, has_cohort_objects, object, site};
use crate::{hunt::case::CaseStep, releases::KueueApi};

pub const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
pub const CHECK: &str = "check";
pub const CHECKS: &str = "admission checks";
pub const PODS_READY: &str = "waitForPodsReady";
pub const POD_PRIORITIES: &str = "Pod priority classes";
const FAIR_SHARING: &str = "fair sharing";

pub fn config(dice: &mut Dice) -> Value {
    let mut config = json!({});
    let is_older = !dice.supports(|release| release.has(KueueApi::V1Beta2Served));
    if dice.has(FAIR_SHARING, 0.4) {
        let both = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
        config["fairSharing"] =
            json!({"preemptionStrategies": dice.pick(&[&both[..], &both[..], &both[..1], &both[1..]])});
    }
    if dice.has(PODS_READY, 0.15) {
        let requeuing = json!({"backoffLimitCount": 2, "backoffBaseSeconds": 2});
        config["waitForPodsReady"] =
            json!({"timeout": "10s", "blockAdmission": dice.chance(0.5), "requeuingStrategy": requeuing});
    }
    if let Some(sections) = config.as_object_mut().filter(|_| is_older) {
        sections.values_mut().for_each(|section| section["enable"] = true.into());
    }
    admission::configure(dice, &mut config);
    config
}

pub fn priority_classes(dice: &mut Dice, offerings: &mut Offerings) -> Vec<Value> {
    let mut objects = Vec::new();
    let count = if dice.has("priorities", 0.85) { dice.number(2, 5) } else { 0 };
    for value in (1..=count).map(|level| 10 * level) {
        let (api_version, kind, names) = match dice.uses(POD_PRIORITIES, 0.25) {
            true => ("scheduling.k8s.io/v1", "PriorityClass", &mut offerings.pod_priority_classes),
            false => (KUEUE, "WorkloadPriorityClass", &mut offerings.priority_classes),
        };
        let mut class = object(api_version, kind, &format!("p{value}"));
        class["value"] = value.into();
        names.push(format!("p{value}"));
        objects.push(class);
    }
    objects
}

/// What every queue of a case has in common.
struct Shape {
    resources: Vec<&'static str>,
    flavors: Vec<&'static str>,
    cohorts: Vec<&'static str>,
}

fn resource_groups(dice: &mut Dice, shape: &Shape, has_limits: bool) -> Value {
    let is_ample = dice.has(site::SITE, 0.0) && dice.has("more quota than room", 0.6);
    let mut quota = |name: &&str| {
        let nominal = dice.number(0, 7) + if is_ample { 12 } else { 0 };
        let mut quota = json!({"name": name, "nominalQuota": nominal});
        if has_limits && dice.uses("borrowing limits", 0.3) {
            quota["borrowingLimit"] = dice.number(0, 4).into();
        }
        if has_limits && dice.uses("lending limits", 0.25) {
            quota["lendingLimit"] = dice.number(0, nominal).into();
        }
        quota
    };
    let flavors = shape
        .flavors
        .iter()
        .map(|name| json!({"name": name, "resources": Vec::from_iter(shape.resources.iter().map(&mut quota))}));
    json!([{"coveredResources": shape.resources, "flavors": Vec::from_iter(flavors)}])
}

fn preemption(dice: &mut Dice) -> Value {
    let within = dice.pick(&["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"]);
    let reclaim = dice.pick(&["Never", "LowerPriority", "Any", "Any"]);
    let mut preemption = json!({"withinClusterQueue": within, "reclaimWithinCohort": reclaim});
    if reclaim != "Never" && !dice.has(FAIR_SHARING, 0.4) && dice.uses("borrowWithinCohort", 0.6) {
        preemption["borrowWithinCohort"] = json!({"policy": "LowerPriority"});
        if dice.chance(0.3) {
            preemption["borrowWithinCohort"]["maxPriorityThreshold"] = (10 * dice.number(1, 4)).into();
        }
    }
    preemption
}

fn cluster_queue(dice: &mut Dice, name: &str, shape: &Shape) -> Value {
    let cohort = (!shape.cohorts.is_empty()).then(|| dice.pick(&shape.cohorts));
    let mut spec = json!({"namespaceSelector": {}, "resourceGroups": resource_groups(dice, shape, cohort.is_some())});
    if let Some(cohort) = cohort {
        spec["cohortName"] = cohort.into();
    }
    if dice.has("preemption", 0.85) {
        spec["preemption"] = preemption(dice);
    }
    if dice.uses("StrictFIFO", 0.25) {
        spec["queueingStrategy"] = "StrictFIFO".into();
    }
    if dice.has(FAIR_SHARING, 0.4) && dice.uses("weights", 0.7) {
        spec["fairSharing"] = json!({"weight": dice.number(2, 3)});
    }
    if shape.flavors.len() > 1 && dice.uses("fungibility", 0.6) {
        let choices = ["MayStopSearch", "TryNextFlavor"];
        spec["flavorFungibility"] =
            json!({"whenCanBorrow": dice.pick(&choices), "whenCanPreempt": dice.pick(&choices)});
    }
    if dice.uses(CHECKS, 0.12) {
        spec["admissionChecksStrategy"] = json!({"admissionChecks": [{"name": CHECK}]});
    }
    with_spec(object(KUEUE, "ClusterQueue", name), spec)
}

pub fn with_spec(mut object: Value, spec: Value) -> Value {
    object["spec"] = spec;
    object
}

/// A root with two children, some with quota of their own.
fn cohort_tree(dice: &mut Dice, shape: &mut Shape) -> Vec<Value> {
    shape.cohorts = vec!["all", "left", "left", "right", "right"];
    let cohorts = ["all", "left", "right"].map(|name| {
        let mut spec = if name == "all" { json!({}) } else { json!({"parentName": "all"}) };
        if dice.chance(0.35) {
            spec["resourceGroups"] = resource_groups(dice, shape, name != "all");
        }
        with_spec(object(KUEUE, "Cohort", name), spec)
    });
    cohorts.into()
}

/// Makes an AdmissionCheck active, as its controller would.
pub fn activate(check: &str) -> CaseStep {
    let condition = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    CaseStep::PatchStatus(format!("admissioncheck/{check}"), json!({"status": {"conditions": [condition]}}))
}

pub fn setup(dice: &mut Dice) -> (Vec<CaseStep>, Offerings) {
    let mut offerings = Offerings::default();
    let mut objects = priority_classes(dice, &mut offerings);
    let mut shape = Shape { resources: vec!["cpu"], flavors: vec!["default"], cohorts: Vec::new() };
    shape.resources.extend(dice.has("two resources", 0.3).then_some("example.com/gpu"));
    shape.flavors.extend(dice.has("two flavors", 0.3).then_some("spot"));
    let has_site = dice.has(site::SITE, 0.0);
    if has_site {
        objects.extend(site::setup(dice, &shape.flavors, &shape.resources, &mut offerings));
    }
    for name in shape.flavors.iter().filter(|_| !has_site) {
        let flavor = object(KUEUE, "ResourceFlavor", name);
        let is_labelled = dice.has("node labels", 0.4);
        offerings.node_labels.extend(is_labelled.then(|| ("pool".into(), (*name).into())));
        objects.push(if is_labelled { with_spec(flavor, json!({"nodeLabels": {"pool": name}})) } else { flavor });
    }
    let names = &["a", "b", "c", "d"][..dice.pick(&[1, 2, 2, 2, 3, 3, 4])];
    shape.cohorts.extend((names.len() > 1 && dice.has("cohort", 0.92)).then_some("all"));
    if names.len() > 1 && dice.supports(has_cohort_objects) && dice.has("cohort tree", 0.2) {
        objects.extend(cohort_tree(dice, &mut shape));
    }
    for name in names {
        objects.push(cluster_queue(dice, name, &shape));
        objects.push(with_spec(object(KUEUE, "LocalQueue", name), json!({"clusterQueue": name})));
        let (name, resources) = ((*name).to_owned(), shape.resources.iter().map(|it| ((*it).into(), 1000)).collect());
        offerings.destinations.push(JobDestination {
            namespace: "default".into(),
            cluster_queue: name.clone(),
            name,
            resources,
        });
    }
    admission::share_by_usage(dice, &mut objects, &mut offerings);
    if dice.has(admission::PROVISIONING, 0.0) {
        objects.splice(..0, admission::provisioning_check(dice));
        return (vec![CaseStep::Create(objects)], offerings);
    }
    offerings.has_check = dice.has(CHECKS, 0.12);
    objects.extend(
        offerings
            .has_check
            .then(|| with_spec(object(KUEUE, "AdmissionCheck", CHECK), json!({"controllerName": "example.com/check"}))),
    );
    ([CaseStep::Create(objects)].into_iter().chain(offerings.has_check.then(|| activate(CHECK))).collect(), offerings)
}
