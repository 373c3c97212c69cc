//! Gated fields and validation that a Pod and a Pod template share.

use std::fmt::Display;

use super::{resources, syntax, value::one_of};
use crate::{
    api::{Affinity, Container, NodeAffinity, PodSpec, Requirement, Rest, Shared, Str, Toleration},
    apiserver::FieldErrors,
    releases::{K8sGate, Release},
};

/// Containers, then init containers. An empty list is left unallocated.
pub fn containers_mut(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    let lists = [&mut spec.containers, &mut spec.init_containers];
    lists.into_iter().filter(|list| !list.is_empty()).flat_map(|list| list.iter_mut())
}

/// `dropDisabledFields`: a field whose gate is off is dropped, unless the stored spec has it.
pub fn drop_gated_fields(release: &Release, old: Option<&PodSpec>, spec: &mut Shared<PodSpec>) {
    let drops = |gate: K8sGate, spec: &PodSpec, has: fn(&PodSpec) -> bool| {
        !release.has(gate) && has(spec) && !old.is_some_and(has)
    };
    if drops(K8sGate::PodSchedulingReadiness, spec, |spec| !spec.scheduling_gates.is_empty()) {
        spec.scheduling_gates.clear();
    }
    if drops(K8sGate::SidecarContainers, spec, |spec| spec.init_containers.iter().any(Container::is_sidecar)) {
        spec.init_containers.iter_mut().for_each(|container| container.restart_policy = Str::EMPTY);
    }
    if drops(K8sGate::PodLevelResources, spec, |spec| spec.resources.is_some()) {
        spec.resources = None;
    }
}

/// The affinity of `spec` with the node affinity of `source`, so that comparing the two ignores node affinity.
pub fn affinity_with_nodes_of(spec: &PodSpec, source: &PodSpec) -> Option<Shared<Affinity>> {
    let rest = spec.affinity.as_ref().map_or_else(Rest::default, |affinity| affinity.rest.clone());
    (source.affinity.is_some() || !rest.is_empty())
        .then(|| Affinity { node_affinity: source.node_affinity().cloned(), rest }.into())
}

/// `ValidatePodSpec`, for the fields that the model reads.
pub fn validate(path: &str, spec: &PodSpec, errors: &mut FieldErrors) {
    if spec.containers.is_empty() {
        errors.required(format_args!("{path}.containers"), "");
    }
    validate_containers(path, spec, errors);
    one_of(format_args!("{path}.restartPolicy"), &spec.restart_policy, &["Always", "OnFailure", "Never"], errors);
    syntax::check_labels(format_args!("{path}.nodeSelector"), &spec.node_selector, errors);
    if let Some(affinity) = spec.node_affinity() {
        validate_node_affinity(path, affinity, errors);
    }
    for (at, gate) in spec.scheduling_gates.iter().enumerate() {
        let path = format_args!("{path}.schedulingGates[{at}]");
        syntax::check(path, &gate.name, syntax::qualified_name, errors);
        if spec.scheduling_gates[..at].contains(gate) {
            errors.duplicate(path, gate.name);
        }
    }
    let subdomain: fn(&str) -> _ = syntax::dns_subdomain;
    let names = [
        ("nodeName", spec.node_name, subdomain),
        ("hostname", spec.hostname, syntax::dns_label),
        ("subdomain", spec.subdomain, syntax::dns_label),
        ("priorityClassName", spec.priority_class_name, subdomain),
        ("runtimeClassName", spec.runtime_class_name, subdomain),
    ];
    for (field, name, rule) in names.into_iter().filter(|(_, name, _)| !name.is_empty()) {
        syntax::check(format_args!("{path}.{field}"), &name, rule, errors);
    }
    for (at, toleration) in spec.tolerations.iter().enumerate() {
        validate_toleration(format_args!("{path}.tolerations[{at}]"), toleration, errors);
    }
    if let Some(requirements) = &spec.resources {
        resources::validate(format_args!("{path}.resources"), requirements, errors);
    }
}

fn validate_containers(path: &str, spec: &PodSpec, errors: &mut FieldErrors) {
    for (position, container) in spec.all_containers().enumerate() {
        let init = position.checked_sub(spec.containers.len());
        let (list, at) = init.map_or(("containers", position), |at| ("initContainers", at));
        let path = format_args!("{path}.{list}[{at}]");
        let name = format_args!("{path}.name");
        if container.name.is_empty() {
            errors.required(name, "");
        } else {
            syntax::check(name, &container.name, syntax::dns_label, errors);
        }
        if container.image.is_empty() {
            errors.required(format_args!("{path}.image"), "");
        }
        let policies = ["Always", "IfNotPresent", "Never"];
        one_of(format_args!("{path}.imagePullPolicy"), &container.image_pull_policy, &policies, errors);
        resources::validate(format_args!("{path}.resources"), &container.resources, errors);
        if spec.all_containers().take(position).any(|earlier| earlier.name == container.name) {
            errors.duplicate(name, container.name);
        }
    }
}

fn validate_node_affinity(path: &str, affinity: &NodeAffinity, errors: &mut FieldErrors) {
    let Some(required) = &affinity.required else { return };
    let path =
        format_args!("{path}.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
    if required.node_selector_terms.is_empty() {
        errors.required(path, "must have at least one node selector term");
    }
    for (term_at, term) in required.node_selector_terms.iter().enumerate() {
        for (at, requirement) in term.match_expressions.iter().enumerate() {
            validate_requirement(format_args!("{path}[{term_at}].matchExpressions[{at}]"), requirement, errors);
        }
    }
}

/// `ValidateNodeSelectorRequirement`.
fn validate_requirement(path: impl Display, requirement: &Requirement, errors: &mut FieldErrors) {
    let values = format_args!("{path}.values");
    match (requirement.operator.as_str(), requirement.values.len()) {
        ("In" | "NotIn", 1..) | ("Exists" | "DoesNotExist", 0) | ("Gt" | "Lt", 1) => {}
        ("In" | "NotIn", _) => errors.required(values, "must be specified when `operator` is 'In' or 'NotIn'"),
        ("Exists" | "DoesNotExist", _) => {
            errors.forbidden(values, "may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
        }
        ("Gt" | "Lt", _) => errors.required(values, "must be specified single value when `operator` is 'Lt' or 'Gt'"),
        (other, _) => errors.invalid(format_args!("{path}.operator"), other, "not a valid selector operator"),
    }
    syntax::check(format_args!("{path}.key"), &requirement.key, syntax::qualified_name, errors);
}

/// `ValidateTolerations`.
fn validate_toleration(path: impl Display, toleration: &Toleration, errors: &mut FieldErrors) {
    let (operator, effect) = (format_args!("{path}.operator"), format_args!("{path}.effect"));
    if !toleration.key.is_empty() {
        syntax::check(format_args!("{path}.key"), &toleration.key, syntax::qualified_name, errors);
    } else if toleration.operator != "Exists" {
        let detail = "operator must be Exists when `key` is empty, which means \"match all values and all keys\"";
        errors.invalid(operator, toleration.operator, detail);
    }
    if toleration.toleration_seconds.is_some() && toleration.effect != "NoExecute" {
        errors.invalid(effect, toleration.effect, "effect must be 'NoExecute' when `tolerationSeconds` is set");
    }
    match toleration.operator.as_str() {
        "" | "Equal" => syntax::check(operator, &toleration.value, syntax::label_value, errors),
        "Exists" if toleration.value.is_empty() => {}
        "Exists" => errors.invalid(operator, toleration.value, "value must be empty when `operator` is 'Exists'"),
        other => errors.unsupported(operator, other, &["Equal", "Exists"]),
    }
    if !toleration.effect.is_empty() {
        one_of(effect, &toleration.effect, &["NoSchedule", "PreferNoSchedule", "NoExecute"], errors);
    }
}
