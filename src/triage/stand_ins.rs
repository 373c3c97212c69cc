//! Objects that take the place of those that a dump lacks, or that a remedy would create.

use serde_json::json;

use crate::api::{Condition, Kind, LabelSelector, Labels, Object, ResourceList, Stamp, Str, wire};

/// The labels that a selector demands.
pub fn labels_for(selector: &LabelSelector) -> Labels {
    let mut labels = selector.match_labels.clone();
    for demand in selector.match_expressions.iter().filter(|it| it.operator == "In" || it.operator == "Exists") {
        labels.insert(demand.key, demand.values.first().copied().unwrap_or("true".into()));
    }
    labels
}

/// A Workload that holds this much of a flavor, and that nothing can preempt.
pub fn holder(name: &str, queue: Str, flavor: Str, usage: &ResourceList, now: Stamp) -> Option<Object> {
    let pod = json!({"containers": [{"name": "main", "image": "unknown", "resources": {"requests": usage}}]});
    let flavors = Labels::from_iter(usage.keys().map(|resource| (resource, flavor)));
    let assignment = json!({"name": "main", "count": 1, "flavors": flavors, "resourceUsage": usage});
    let conditions = ["QuotaReserved", "Admitted", "PodsReady"].map(|it| Condition::new(it, true, it, "", now));
    let workload = json!({
        "apiVersion": Kind::Workload.newest_version(), "kind": "Workload",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"priority": i32::MAX, "podSets": [{"name": "main", "count": 1, "template": {"spec": pod}}]},
        "status": {"conditions": conditions, "admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}},
    });
    wire::decode(workload).ok()
}
