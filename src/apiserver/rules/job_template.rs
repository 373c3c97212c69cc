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
    let predates_gates = !release.has(Api::TemplateGatesExist);
    let gated = if release.has(Api::VariantTemplateTrustsCondition) {
        condition && drained
    } else if release.has(Api::VariantTemplateLegacyOrNew) {
        legacy || strict
    } else if release.has(Api::VariantTemplateOneGate) {
        strict
    } else if predates_gates || !release.has(Api::TemplateTwoGates) {
        return Open { directives: legacy, resources: false };
    } else {
        strict || release.has(Api::TemplateRepaired) && legacy && drained
    };
    // A proposal that is tried on a release without the gates is in force.
    let resources = predates_gates || release.has(K8sGate::MutablePodResourcesForSuspendedJobs);
    let directives = if release.has(Api::VariantTemplateOneGate) {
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
        if release.has(Api::SchedulingGatesOpenDirectives) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::{Condition, Stamp},
        releases::{Component, behaviours},
    };

    /// Suspended Jobs: whether each has a `startTime`, whether it has `Suspended=True`, and its active Pods.
    const STATES: [(bool, bool, i32); 6] =
        [(false, false, 0), (false, true, 0), (true, false, 1), (false, false, 1), (true, true, 0), (true, true, 1)];

    /// For each state, `d` if directives are open and `r` if resources are.
    fn table(version: &str, rule: &str) -> String {
        let mut release = Release::new(Component::ApiServer, Component::ApiServer.version(version).unwrap());
        behaviours().filter(|it| it.name == rule).for_each(|it| release.set_behaviour(it, true));
        let cell = |(started, condition, active): (bool, bool, i32)| {
            let mut job = Job::default();
            (job.spec.suspend, job.status.active) = (Some(true), active);
            job.status.start_time = started.then_some(Stamp(1));
            job.status.conditions.set(Condition::new("Suspended", condition, "", "", Stamp(1)));
            let open = open_parts(&release, &job);
            format!("{}{}", if open.directives { 'd' } else { '-' }, if open.resources { 'r' } else { '-' })
        };
        STATES.map(cell).join(" ")
    }

    #[test]
    fn the_legacy_rule_looks_only_at_start_time() {
        for (version, rule) in [("1.25", ""), ("1.35", ""), ("1.37", "template-rule-legacy")] {
            assert_eq!(table(version, rule), "d- d- -- d- -- --", "{version}");
        }
    }

    #[test]
    fn the_gates_replace_the_legacy_rule() {
        assert_eq!(table("1.36.1", ""), "-- dr -- -- dr --");
        assert_eq!(table("1.37", "template-rule-one-gate"), "-- dr -- -- dr --");
    }

    #[test]
    fn the_repair_is_still_stricter_than_legacy_or_new() {
        assert_eq!(table("1.36.2", ""), "dr dr -- -- dr --");
        assert_eq!(table("1.36.2", "template-rule-legacy-or-new"), "dr dr -- dr dr --");
    }
}
