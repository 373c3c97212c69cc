//! When a suspended Job's Pod template may change, under each rule that shipped or was proposed.

use super::{pod_spec, value::difference};
use crate::{
    api::{Container, Job, List, PodTemplate},
    apiserver::FieldErrors,
    releases::{Api, K8sGate, Release},
};

/// The parts of the template that may change.
struct Open {
    /// Node selector, node affinity, tolerations, scheduling gates, labels and annotations.
    directives: bool,
    /// The requests and limits of containers.
    resources: bool,
}

/// `validationOptionsForJob`. Every test reads the stored Job, never the incoming one.
fn open_parts(release: &Release, stored: &Job) -> Open {
    let (suspended, unstarted) = (stored.spec.is_suspended(), stored.status.start_time.is_none());
    let (condition, drained) = (stored.status.conditions.is_true("Suspended"), stored.status.active == 0);
    let legacy = suspended && unstarted && release.has(K8sGate::JobMutableNodeSchedulingDirectives);
    let strict = suspended && condition && drained;
    let predates_gates = release.has(Api::TemplateLegacy);
    let gated = if release.has(Api::TemplateTrustsCondition) {
        condition && drained
    } else if release.has(Api::TemplateLegacyOrNew) {
        legacy || strict
    } else if release.has(Api::TemplateOneGate) {
        strict
    } else if predates_gates || !release.has(Api::TemplateTwoGates) {
        return Open { directives: legacy, resources: false };
    } else {
        strict || release.has(Api::TemplateRepaired) && legacy && drained
    };
    // A proposal that is tried on a release without the gates is in force.
    let resources = predates_gates || release.has(K8sGate::MutablePodResourcesForSuspendedJobs);
    let directives = if release.has(Api::TemplateOneGate) {
        resources
    } else {
        predates_gates || release.has(K8sGate::MutableSchedulingDirectivesForSuspendedJobs)
    };
    Open { directives: if directives { gated } else { legacy }, resources: resources && gated }
}

/// `validatePodTemplateUpdate`: whatever is open is copied to the stored template, and the rest must then be equal.
pub fn validate_update(release: &Release, stored: &Job, new: &PodTemplate, errors: &mut FieldErrors) {
    if stored.spec.template == *new {
        return;
    }
    let (open, mut allowed) = (open_parts(release, stored), stored.spec.template.clone());
    let spec = &mut *allowed.spec;
    if open.directives {
        (allowed.meta.labels, allowed.meta.annotations) = (new.meta.labels.clone(), new.meta.annotations.clone());
        (spec.node_selector, spec.tolerations) = (new.spec.node_selector.clone(), new.spec.tolerations.clone());
        spec.affinity = pod_spec::affinity_with_nodes_of(spec, &new.spec);
        if !release.has(Api::SchedulingGatesOpenNothing) {
            spec.scheduling_gates = new.spec.scheduling_gates.clone();
        }
    }
    if open.resources {
        copy_resources(&mut spec.containers, &new.spec.containers);
        copy_resources(&mut spec.init_containers, &new.spec.init_containers);
        // Upstream compares only the Pod spec here, so labels and annotations pass even if directives are closed.
        if allowed.spec != new.spec {
            errors.immutable("spec.template.spec", difference(&allowed.spec, &new.spec));
        }
    } else if allowed != *new {
        errors.immutable("spec.template", difference(&allowed, new));
    }
}

fn copy_resources(old: &mut List<Container>, new: &[Container]) {
    for (was, is) in old.iter_mut().zip(new) {
        was.resources = is.resources.clone();
    }
}
