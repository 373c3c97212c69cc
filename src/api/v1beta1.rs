//! Conversion between Kueue's older API versions and the v1beta2 shape that the model uses.

use serde_json::{Value, json};

use super::{Kind, topology_wire};

/// Kind, part, old name, new name.
const RENAMED: [(Kind, &str, &str, &str); 4] = [
    (Kind::ClusterQueue, "spec", "cohort", "cohortName"),
    (Kind::Cohort, "spec", "parent", "parentName"),
    (Kind::LocalQueue, "status", "flavorUsage", "flavorsUsage"),
    (Kind::Workload, "status", "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"),
];

/// Where v1beta2 says `MayStopSearch`, and what v1beta1 says there.
const STOP_SEARCH: [(&str, &str); 2] =
    [("/spec/flavorFungibility/whenCanBorrow", "Borrow"), ("/spec/flavorFungibility/whenCanPreempt", "Preempt")];

pub fn applies(api_version: &str) -> bool {
    matches!(api_version, "kueue.x-k8s.io/v1beta1" | "kueue.x-k8s.io/v1alpha1")
}

/// The part, old name and new name of each field that the object's API version spells the old way.
fn renamed(kind: Kind, object: &Value) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> + use<> {
    // A Cohort's `parent` was renamed between v1alpha1 and v1beta1.
    let applies = kind != Kind::Cohort || object["apiVersion"] == "kueue.x-k8s.io/v1alpha1";
    RENAMED.into_iter().filter(move |row| applies && row.0 == kind).map(|(_, part, old, new)| (part, old, new))
}

/// Drops what only v1beta1 has from a ClusterQueue in v1beta2, as pruning does.
pub fn prune(queue: &mut Value) {
    take(queue, "spec", "admissionChecks");
}

/// Shows in v1beta2 the admission checks of a ClusterQueue that was stored as v1beta1.
pub fn convert_checks(queue: &mut Value) {
    if let Some(Value::Array(names)) = take(queue, "spec", "admissionChecks") {
        let rules: Value = names.into_iter().map(|name| json!({"name": name})).collect();
        queue["spec"]["admissionChecksStrategy"] = json!({"admissionChecks": rules});
    }
}

/// A field in its new spelling is unknown to an old version, and is pruned.
pub fn upgrade(kind: Kind, object: &mut Value) {
    for (part, old, new) in renamed(kind, object) {
        take(object, part, new);
        rename(object, part, old, new);
    }
    if kind == Kind::MultiKueueCluster
        && let Some(config) = take(object, "spec", "kubeConfig")
    {
        object["spec"]["clusterSource"] = json!({"kubeConfig": config});
    }
    for (pointer, old) in STOP_SEARCH {
        replace(object, pointer, old, "MayStopSearch");
    }
    if kind == Kind::Workload {
        take(object, "spec", "priorityClassRef");
        let (name, source) = (take(object, "spec", "priorityClassName"), take(object, "spec", "priorityClassSource"));
        let (group, class) = match source.as_ref().and_then(Value::as_str) {
            Some("kueue.x-k8s.io/workloadpriorityclass") => ("kueue.x-k8s.io", "WorkloadPriorityClass"),
            _ => ("scheduling.k8s.io", "PriorityClass"),
        };
        if let Some(name) = name.filter(|name| name != "") {
            object["spec"]["priorityClassRef"] = json!({"group": group, "kind": class, "name": name});
        }
    }
}

pub fn downgrade(kind: Kind, object: &mut Value) {
    if kind == Kind::MultiKueueCluster
        && let Some(source) = take(object, "spec", "clusterSource")
    {
        object["spec"]["kubeConfig"] = source["kubeConfig"].clone();
    }
    for (part, old, new) in renamed(kind, object) {
        rename(object, part, new, old);
    }
    for (pointer, old) in STOP_SEARCH {
        replace(object, pointer, "MayStopSearch", old);
    }
    topology_wire::list_domains(object);
    if let Some(class) = take(object, "spec", "priorityClassRef") {
        let text = |field: &str| class[field].as_str().unwrap_or_default().to_lowercase();
        object["spec"]["priorityClassSource"] = format!("{}/{}", text("group"), text("kind")).into();
        object["spec"]["priorityClassName"] = class["name"].clone();
    }
}

fn take(object: &mut Value, part: &str, field: &str) -> Option<Value> {
    object.get_mut(part)?.as_object_mut()?.remove(field)
}

fn rename(object: &mut Value, part: &str, from: &str, to: &str) {
    if let Some(value) = take(object, part, from) {
        object[part][to] = value;
    }
}

fn replace(object: &mut Value, pointer: &str, from: &str, to: &str) {
    if let Some(value) = object.pointer_mut(pointer).filter(|value| *value == from) {
        *value = to.into();
    }
}
