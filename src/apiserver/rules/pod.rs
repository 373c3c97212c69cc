//! The Pod strategy: defaults, binding, and what an update may change.

use super::{
    pod_defaults, pod_spec, resources,
    value::{Json, difference},
};
use crate::{
    api::{Condition, Container, NodeSelectorTerm, Pod, PodSpec, Shared, Toleration, Typed},
    apiserver::{Error, FieldErrors, Index, Part, Read, Server},
    releases::{Api, K8sGate, Release},
};

const DEADLINE: &str = "activeDeadlineSeconds";

/// `SetDefaults_Pod`. Unlike a template, a Pod takes missing requests from its limits.
pub fn default(release: &Release, spec: &mut Shared<PodSpec>) {
    if !pod_defaults::are_filled(spec) {
        pod_defaults::fill(spec);
    }
    let lacks_request = |container: &Container| {
        container.resources.limits.keys().any(|name| !container.resources.requests.contains(&name))
    };
    if spec.all_containers().any(lacks_request) {
        for container in pod_spec::containers_mut(spec) {
            resources::fill(&mut container.resources.requests, &container.resources.limits);
        }
    }
    let limited = spec.resources.clone().filter(|own| !own.limits.is_empty());
    if let Some(mut own) = limited.filter(|_| release.has(K8sGate::PodLevelResources)) {
        let summed = resources::of_containers(spec, |requirements| &requirements.requests);
        let supported = summed.iter().filter(|(name, _)| *name == "cpu" || *name == "memory");
        resources::fill(&mut own.requests, &supported.map(|(name, amount)| (name, *amount)).collect());
        resources::fill(&mut own.requests, &own.limits);
        spec.resources = Some(own);
    }
}

/// `BindingREST.setPodNodeAndMetadata`.
pub fn check_bindable(pod: &Pod) -> Result<(), Error> {
    let why = if pod.meta.is_deleting() {
        "is being deleted, cannot be assigned to a host".to_owned()
    } else if !pod.spec.node_name.is_empty() {
        format!("is already assigned to node {:?}", pod.spec.node_name)
    } else if !pod.spec.scheduling_gates.is_empty() {
        "has non-empty .spec.schedulingGates".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::conflict(pod.key(), format_args!("pod {} {why}", pod.meta.name)))
}

pub fn prepare(server: &Server, part: Part, old: Option<&Pod>, pod: &mut Pod) {
    match (part, old) {
        (Part::Status, Some(old)) => pod.meta.owner_references = old.meta.owner_references.clone(),
        (Part::Binding, _) => {
            pod.status.conditions.set(Condition::new("PodScheduled", true, "", "", server.now));
            share_spec_with_sibling(server, pod);
        }
        _ => {
            pod_spec::drop_gated_fields(server.release, old.map(|old| &*old.spec), &mut pod.spec);
            if old.is_none() && !pod.spec.scheduling_gates.is_empty() {
                let message = "Scheduling is blocked due to non-empty scheduling gates";
                pod.status.conditions.set(Condition::new(
                    "PodScheduled",
                    false,
                    "SchedulingGated",
                    message,
                    server.now,
                ));
            }
        }
    }
}

/// Binding is the last change to a spec, and the Pods of one owner mostly end up with equal ones.
fn share_spec_with_sibling(server: &Server, pod: &mut Pod) {
    const CANDIDATES: usize = 4;
    let Some(owner) = pod.meta.controller_key() else { return };
    let mut siblings = server.store.select::<Pod>(Index::Owner(owner)).take(CANDIDATES);
    if let Some(twin) = siblings.find(|sibling| sibling.spec == pod.spec) {
        pod.spec = twin.spec.clone();
    }
}

/// `ValidatePodCreate` and `ValidatePodUpdate`.
pub fn validate(release: &Release, old: Option<&Pod>, pod: &Pod, errors: &mut FieldErrors) {
    if old.is_some_and(|old| old.spec == pod.spec) {
        return;
    }
    pod_spec::validate("spec", &pod.spec, errors);
    match old {
        Some(old) => validate_update(release, &old.spec, &pod.spec, errors),
        None if !pod.spec.node_name.is_empty() && !pod.spec.scheduling_gates.is_empty() => {
            errors.forbidden("spec.nodeName", "cannot be set until all schedulingGates have been cleared");
        }
        None => {}
    }
}

fn validate_update(release: &Release, old: &PodSpec, new: &PodSpec, errors: &mut FieldErrors) {
    let lists = [
        ("containers", &old.containers, &new.containers),
        ("initContainers", &old.init_containers, &new.init_containers),
    ];
    if let Some((field, ..)) = lists.iter().find(|(_, was, is)| was.len() != is.len()) {
        return errors.forbidden(format_args!("spec.{field}"), "pod updates may not add or remove containers");
    }
    validate_mutable_fields(old, new, errors);
    // Whatever may change is copied to the old spec, and the rest must then be equal.
    let mut allowed = old.clone();
    for (was, is) in pod_spec::containers_mut(&mut allowed).zip(new.all_containers()) {
        was.image = is.image;
    }
    (allowed.tolerations, allowed.scheduling_gates) = (new.tolerations.clone(), new.scheduling_gates.clone());
    allowed.rest.remove(DEADLINE);
    if let Some(deadline) = new.rest.get(DEADLINE) {
        allowed.rest.insert(DEADLINE, deadline.clone());
    }
    if !old.scheduling_gates.is_empty() && release.has(Api::SchedulingGatesOpenDirectives) {
        validate_narrowing(old, new, errors);
        allowed.node_selector = new.node_selector.clone();
        allowed.affinity = pod_spec::affinity_with_nodes_of(old, new);
    }
    if allowed != *new {
        let detail = format_args!(
            "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,\
             `spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),\
             `spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative) {:?}",
            difference(&allowed, new)
        );
        errors.forbidden("spec", detail);
    }
}

/// A deadline may only shrink, tolerations only grow, and gates only go.
fn validate_mutable_fields(old: &PodSpec, new: &PodSpec, errors: &mut FieldErrors) {
    let deadline = |spec: &PodSpec| spec.rest.get(DEADLINE).and_then(serde_json::Value::as_i64);
    let path = "spec.activeDeadlineSeconds";
    match (deadline(old), deadline(new)) {
        (Some(was), Some(is)) if is > was => errors.invalid(path, is, "must be less than or equal to previous value"),
        (Some(_), None) => errors.invalid(path, Json(()), "must not update from a positive integer to nil value"),
        _ => {}
    }
    let untimed = |toleration: &Toleration| Toleration { toleration_seconds: None, ..toleration.clone() };
    if !old.tolerations.iter().all(|was| new.tolerations.iter().any(|is| untimed(is) == untimed(was))) {
        errors.forbidden("spec.tolerations", "existing toleration can not be modified except its tolerationSeconds");
    }
    for (at, gate) in new.scheduling_gates.iter().enumerate().filter(|(_, gate)| !old.has_gate(&gate.name)) {
        let detail = format_args!("only deletion is allowed, but found new scheduling gate '{}'", gate.name);
        errors.forbidden(format_args!("spec.schedulingGates[{at}].name"), detail);
    }
}

/// `validateNodeSelectorMutation` and `validateNodeAffinityMutation`: a gated Pod's choice of nodes may only narrow.
fn validate_narrowing(old: &PodSpec, new: &PodSpec, errors: &mut FieldErrors) {
    fn terms(spec: &PodSpec) -> &[NodeSelectorTerm] {
        let required = spec.node_affinity().and_then(|affinity| affinity.required.as_ref());
        required.map_or(&[], |required| &required.node_selector_terms)
    }
    if old.node_selector.iter().any(|(key, value)| new.node_selector.get(&key) != Some(value)) {
        let detail = "only additions to spec.nodeSelector are allowed (no mutations or deletions)";
        errors.invalid("spec.nodeSelector", Json(&new.node_selector), detail);
    }
    let path = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
    let (was, is) = (terms(old), terms(new));
    if !was.is_empty() && was.len() != is.len() {
        return errors.invalid(
            path,
            Json(is),
            "no additions/deletions to non-empty NodeSelectorTerms list are allowed",
        );
    }
    for (at, (was, is)) in was.iter().zip(is).enumerate() {
        if !is.match_expressions.starts_with(&was.match_expressions) || !is.match_fields.starts_with(&was.match_fields)
        {
            let detail = "only additions are allowed (no mutations or deletions)";
            errors.invalid(format_args!("{path}[{at}]"), Json(is), detail);
        }
    }
}
