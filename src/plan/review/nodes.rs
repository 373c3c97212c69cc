//! What would decide where a Pod goes on real Nodes, and is not modelled.

use serde_json::Value;

use crate::{
    api::{Kind, Pod, Typed, wire},
    input::Warning,
    manifest::{self, Document},
    plan::Plan,
};

/// The fields of a Pod's spec that kube-scheduler must honour and its stand-in does not read.
const CONSTRAINTS: [&str; 3] = ["podAffinity", "podAntiAffinity", "topologySpreadConstraints"];

pub fn review(plan: &Plan) -> Vec<Warning> {
    let documents = || plan.scenario.state.iter().chain(plan.submitted());
    if !documents().any(|it| it.object.kind() == Kind::Node) {
        return Vec::new();
    }
    let is_placed = |it: &&Document| match it.object.to::<Pod>() {
        Some(pod) => pod.spec.node_name.is_empty(),
        None => it.object.kind().is_job(),
    };
    let (mut left, mut warnings) = (CONSTRAINTS.to_vec(), Vec::new());
    for Document { object, file, line, .. } in documents().filter(is_placed) {
        let value = wire::encode(object, object.kind().newest_version());
        let asks = |field: &mut &str| manifest::mentions(&value, &|name, value| name == *field && binds(value));
        for field in left.extract_if(.., asks) {
            let message = format!("{} has {field}, which the placement of Pods on Nodes does not model", object.key());
            warnings.push(Warning::new(file, Some(*line), message).leaving_gap(field));
        }
    }
    warnings
}

/// Whether a constraint can leave a Pod pending, as opposed to being a preference.
fn binds(constraint: &Value) -> bool {
    let required = constraint["requiredDuringSchedulingIgnoredDuringExecution"].as_array();
    required.is_some_and(|terms| !terms.is_empty())
        || constraint.as_array().into_iter().flatten().any(|spread| spread["whenUnsatisfiable"] != "ScheduleAnyway")
}
