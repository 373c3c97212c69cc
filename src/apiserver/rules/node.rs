//! The Node strategy: its default, and the rules for taints and amounts.

use super::syntax;
use crate::{api::Node, apiserver::FieldErrors};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// `SetDefaults_NodeStatus`.
pub fn default(node: &mut Node) {
    if node.status.allocatable.is_empty() && !node.status.capacity.is_empty() {
        node.status.allocatable = node.status.capacity.clone();
    }
}

/// `ValidateNode`, which reports taints under `metadata`.
pub fn validate(node: &Node, errors: &mut FieldErrors) {
    for (at, taint) in node.spec.taints.iter().enumerate() {
        let path = format!("metadata.taints[{at}]");
        syntax::check(format_args!("{path}.key"), &taint.key, syntax::qualified_name, errors);
        syntax::check(format_args!("{path}.value"), &taint.value, syntax::label_value, errors);
        if taint.effect.is_empty() {
            errors.required(format_args!("{path}.effect"), "");
        } else if !EFFECTS.contains(&taint.effect.as_str()) {
            errors.unsupported(format_args!("{path}.effect"), taint.effect, &EFFECTS);
        }
        if node.spec.taints[..at].iter().any(|earlier| (earlier.key, earlier.effect) == (taint.key, taint.effect)) {
            errors.push(
                &path,
                format_args!("Duplicate value: {:?}", taint.key),
                "taints must be unique by key and effect pair",
            );
        }
    }
    for (field, list) in [("capacity", &node.status.capacity), ("allocatable", &node.status.allocatable)] {
        for (name, amount) in list.iter().filter(|(_, amount)| amount.is_negative()) {
            errors.invalid(
                format_args!("status.{field}.{name}"),
                amount.to_string(),
                "must be greater than or equal to 0",
            );
        }
    }
}
