//! Which of a Workload's pod sets a ProvisioningRequest asks for, and with which templates.

use crate::{
    api::{Container, PodSet, PodSetAssignment, PodSpec, PodTemplate, ProvisioningRequestConfigSpec, Workload},
    apiserver::Error,
    controllers::kueue::{jobs::from_assignment, workload::use_limits_as_missing_requests_in_pod},
    releases::{KueueCore, Release},
    runtime::View,
};

/// `MergedPodSet`: the first of some pod sets that count as one, and the Pods of them all.
pub struct NeededPods<'a> {
    pub pod_set: &'a PodSet,
    assignment: &'a PodSetAssignment,
    pub count: i32,
}

/// `requiredPodSets`, each with its assignment.
pub fn required<'a>(
    workload: &'a Workload,
    config: &ProvisioningRequestConfigSpec,
    release: &Release,
) -> Vec<NeededPods<'a>> {
    let managed = &config.managed_resources;
    let uses_managed = |container: &Container| {
        let resources = &container.resources;
        managed.iter().any(|name| resources.requests.contains(name) || resources.limits.contains(name))
    };
    let needed = |pod_set: &'a PodSet| {
        let assignments = &workload.status.admission.as_ref()?.pod_set_assignments;
        let (assignment, pod) = (assignments.iter().find(|it| it.name == pod_set.name)?, &pod_set.template.spec);
        let count = assignment.count.unwrap_or(pod_set.count);
        let has_pods = count.min(pod_set.count) > 0 || !release.has(KueueCore::EmptyPodSetsNotProvisioned);
        let is_managed = managed.is_empty() || pod.init_containers.iter().chain(&pod.containers).any(uses_managed);
        (has_pods && is_managed).then_some(NeededPods { pod_set, assignment, count })
    };
    workload.spec.pod_sets.iter().filter_map(needed).collect()
}

pub fn merge_pod_sets<'a>(pod_sets: Vec<NeededPods<'a>>, policy: &str) -> Vec<NeededPods<'a>> {
    let can_merge = |a: &PodTemplate, b: &PodTemplate| match policy {
        "IdenticalPodTemplates" => a == b,
        "IdenticalWorkloadSchedulingRequirements" => have_same_requirements(&a.spec, &b.spec),
        _ => false,
    };
    let mut merged = Vec::<NeededPods>::new();
    for next in pod_sets {
        match merged.iter_mut().find(|earlier| can_merge(&earlier.pod_set.template, &next.pod_set.template)) {
            Some(earlier) => earlier.count = earlier.count.saturating_add(next.count),
            None => merged.push(next),
        }
    }
    merged
}

/// `arePodSetsSimilar`.
fn have_same_requirements(a: &PodSpec, b: &PodSpec) -> bool {
    let same_requests = |a: &[Container], b: &[Container]| {
        a.iter().map(|it| &it.resources.requests).eq(b.iter().map(|it| &it.resources.requests))
    };
    same_requests(&a.containers, &b.containers)
        && same_requests(&a.init_containers, &b.init_containers)
        && (&a.resources, &a.node_selector, &a.tolerations) == (&b.resources, &b.node_selector, &b.tolerations)
        && (&a.affinity, a.rest.get("resourceClaims")) == (&b.affinity, b.rest.get("resourceClaims"))
}

impl NeededPods<'_> {
    /// The template that the autoscaler is shown: the pod set's own, held to the Nodes of its flavors.
    pub fn build_pod_template(&self, view: &View) -> Result<PodTemplate, Error> {
        let mut template = self.pod_set.template.clone();
        let info = from_assignment(view, self.assignment, self.pod_set)?;
        info.merge_into(&mut template).map_err(|why| Error::local(why.to_string()))?;
        use_limits_as_missing_requests_in_pod(&mut template.spec);
        Ok(template)
    }
}
