//! The schemas and CEL rules of the CRDs that define quota.
//!
//! A spec that a write leaves as it was is not checked again, as with the API server's ratcheting.

use super::schema::Schema;
use crate::{
    api::{
        AdmissionCheck, ClusterQueue, ClusterQueueSpec, Cohort, HOSTNAME, LocalQueue, QueueStatus, ResourceFlavor,
        ResourceGroup, Str, Topology,
    },
    releases::{KueueApi, KueueCore, KueueTas},
};

const STOP_POLICIES: [&str; 3] = ["None", "Hold", "HoldAndDrain"];

fn width(is_wide: bool) -> usize {
    if is_wide { 64 } else { 16 }
}

pub fn cluster_queue(schema: &mut Schema, old: Option<&ClusterQueue>, new: &ClusterQueue) {
    status(schema, &new.status, width(schema.release.has(KueueApi::WideResourceGroups)));
    if old.is_some_and(|old| old.spec == new.spec) {
        return;
    }
    let spec = &*new.spec;
    let cohort = if schema.release.has(KueueCore::V1Beta2Storage) { "spec.cohortName" } else { "spec.cohort" };
    schema.reference(cohort, spec.cohort_name);
    let mut quotas = spec.resource_groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| &flavor.resources);
    let can_borrow = !spec.cohort_name.is_empty() || quotas.all(|quota| quota.borrowing_limit.is_none());
    schema.rule("spec", "object", can_borrow, "borrowingLimit must be nil when cohort is empty");
    resource_groups(schema, &spec.resource_groups);
    schema.one_of("spec.queueingStrategy", spec.queueing_strategy, &["StrictFIFO", "BestEffortFIFO"]);
    schema.one_of("spec.stopPolicy", spec.stop_policy, &STOP_POLICIES);
    fungibility(schema, spec);
    preemption(schema, spec);
    let (path, checks) =
        ("spec.admissionChecksStrategy.admissionChecks", &spec.admission_checks_strategy.admission_checks);
    if schema.release.has(KueueCore::V1Beta2Storage) {
        schema.size(path, checks.len(), 0..=64);
        schema.unique(path, "name", checks, |check| check.name);
    }
    for (at, check) in checks.iter().enumerate() {
        schema.required(format_args!("{path}[{at}].name"), !check.name.is_empty());
        if schema.release.has(KueueCore::V1Beta2Storage) {
            schema.unique(format_args!("{path}[{at}].onFlavors"), "", &check.on_flavors, |flavor| *flavor);
        }
        for (index, flavor) in check.on_flavors.iter().enumerate() {
            schema.reference(format_args!("{path}[{at}].onFlavors[{index}]"), *flavor);
        }
    }
}

fn fungibility(schema: &mut Schema, spec: &ClusterQueueSpec) {
    let (path, fungibility) = ("spec.flavorFungibility", &spec.flavor_fungibility);
    let choices = [
        ("whenCanBorrow", fungibility.when_can_borrow, "Borrow"),
        ("whenCanPreempt", fungibility.when_can_preempt, "Preempt"),
    ];
    // The model holds v1beta2's word for stopping, whichever version the object came in.
    for (field, value, old_word) in choices.into_iter().filter(|(_, value, _)| *value != "MayStopSearch") {
        let stop = if schema.release.has(KueueApi::V1Beta2Served) { "MayStopSearch" } else { old_word };
        schema.one_of(format_args!("{path}.{field}"), value, &[stop, "TryNextFlavor"]);
    }
    let preferences = ["BorrowingOverPreemption", "PreemptionOverBorrowing"];
    schema.one_of(format_args!("{path}.preference"), fungibility.preference, &preferences);
    let has_choice = fungibility.preference.is_empty() || choices.iter().all(|(_, value, _)| *value == "TryNextFlavor");
    let message = "preference can only be set when both whenCanBorrow and whenCanPreempt are TryNextFlavor";
    schema.rule(path, "object", has_choice, message);
}

fn preemption(schema: &mut Schema, spec: &ClusterQueueSpec) {
    let (path, preemption) = ("spec.preemption", &spec.preemption);
    let (reclaim, borrow) = (preemption.reclaim_within_cohort, preemption.borrow_within_cohort.policy);
    let within = ["Never", "LowerPriority", "LowerOrNewerEqualPriority"];
    schema.one_of(format_args!("{path}.withinClusterQueue"), preemption.within_cluster_queue, &within);
    schema.one_of(format_args!("{path}.reclaimWithinCohort"), reclaim, &["Never", "LowerPriority", "Any"]);
    schema.one_of(format_args!("{path}.borrowWithinCohort.policy"), borrow, &within[..2]);
    let message = "reclaimWithinCohort=Never and borrowWithinCohort.Policy!=Never";
    schema.rule(path, "object", reclaim != "Never" || borrow == "Never", message);
}

fn resource_groups(schema: &mut Schema, groups: &[ResourceGroup]) {
    let most = width(schema.release.has(KueueApi::WideResourceGroups));
    schema.size("spec.resourceGroups", groups.len(), 0..=16);
    for (at, group) in groups.iter().enumerate() {
        let (path, covered) = (format_args!("spec.resourceGroups[{at}]"), group.covered_resources.len());
        for (field, count) in [("coveredResources", covered), ("flavors", group.flavors.len())] {
            schema.required(format_args!("{path}.{field}"), count > 0);
            schema.size(format_args!("{path}.{field}"), count, 0..=most);
        }
        schema.unique(format_args!("{path}.flavors"), "name", &group.flavors, |flavor| flavor.name);
        let is_square = group.flavors.iter().all(|flavor| flavor.resources.len() == covered);
        schema.rule(
            path,
            "object",
            is_square,
            "flavors must have the same number of resources as the coveredResources",
        );
        for (at, flavor) in group.flavors.iter().enumerate() {
            let path = format_args!("{path}.flavors[{at}]");
            schema.required(format_args!("{path}.name"), !flavor.name.is_empty());
            schema.reference(format_args!("{path}.name"), flavor.name);
            schema.required(format_args!("{path}.resources"), !flavor.resources.is_empty());
            schema.size(format_args!("{path}.resources"), flavor.resources.len(), 0..=most);
            schema.unique(format_args!("{path}.resources"), "name", &flavor.resources, |quota| quota.name);
        }
    }
}

/// A queue can be allowed more flavors than its status can list, and then every status write fails.
fn status(schema: &mut Schema, status: &QueueStatus, most: usize) {
    for (field, flavors) in
        [("flavorsReservation", &status.flavors_reservation), ("flavorsUsage", &status.flavors_usage)]
    {
        schema.size(format_args!("status.{field}"), flavors.len(), 0..=most);
        for (at, flavor) in flavors.iter().enumerate() {
            schema.size(format_args!("status.{field}[{at}].resources"), flavor.resources.len(), 0..=most);
        }
    }
}

pub fn local_queue(schema: &mut Schema, old: Option<&LocalQueue>, new: &LocalQueue) {
    status(schema, &new.status, width(schema.release.has(KueueApi::WideLocalQueueStatus)));
    if old.is_some_and(|old| old.spec == new.spec) {
        return;
    }
    let (was, is) = (old.map(|old| old.spec.cluster_queue).unwrap_or_default(), new.spec.cluster_queue);
    schema.reference("spec.clusterQueue", is);
    // A transition rule on a field runs only when the old and the new object both have it.
    schema.rule("spec.clusterQueue", "string", was.is_empty() || is.is_empty() || was == is, "field is immutable");
    schema.one_of("spec.stopPolicy", new.spec.stop_policy, &STOP_POLICIES);
}

pub fn cohort(schema: &mut Schema, old: Option<&Cohort>, new: &Cohort) {
    if old.is_none_or(|old| old.spec != new.spec) {
        let parent = if schema.release.has(KueueCore::CohortGraduated) { "spec.parentName" } else { "spec.parent" };
        schema.reference(parent, new.spec.parent_name);
        resource_groups(schema, &new.spec.resource_groups);
    }
}

pub fn flavor(schema: &mut Schema, old: Option<&ResourceFlavor>, new: &ResourceFlavor) {
    let spec = &new.spec;
    let has_nodes = spec.topology_name.is_none() || !spec.node_labels.is_empty();
    schema.rule(
        "spec",
        "object",
        has_nodes,
        "no such key: nodeLabels evaluating rule: at least one nodeLabel is required when topology is set",
    );
    if let Some(was) = old.map(|old| &old.spec).filter(|was| was.topology_name.is_some()) {
        let is_editable = schema.release.has(KueueTas::TopologiesEditable);
        let mut rule = |holds, message| schema.rule("spec", "object", holds, message);
        rule(is_editable || was.node_labels == spec.node_labels, "nodeLabels are immutable when topologyName is set");
        rule(is_editable || was.tolerations == spec.tolerations, "tolerations are immutable when topologyName is set");
        rule(was.topology_name == spec.topology_name, "topologyName is immutable when topologyName is set");
    }
    schema.reference("spec.topologyName", spec.topology_name.unwrap_or_default());
    schema.size("spec.nodeLabels", spec.node_labels.len(), 0..=8);
    schema.size("spec.nodeTaints", spec.node_taints.len(), 0..=8);
    schema.effects("spec.nodeTaints", spec.node_taints.iter().map(|taint| taint.effect));
    schema.tolerations("spec.tolerations", &spec.tolerations);
}

pub fn topology(schema: &mut Schema, old: Option<&Topology>, new: &Topology) {
    let (path, levels) = ("spec.levels", new.levels());
    schema.required(path, !levels.is_empty());
    schema.size(path, levels.len(), 0..=16);
    for (at, label) in levels.iter().enumerate() {
        schema.label_name(format_args!("{path}[{at}].nodeLabel"), *label);
    }
    let ends_with_hosts = |levels: &[Str]| levels.last().is_some_and(|level| *level == HOSTNAME);
    match old.map(Topology::levels).filter(|was| *was != levels) {
        Some(was) if schema.release.has(KueueTas::TopologiesEditable) => {
            let why = "levels are mutable only when kubernetes.io/hostname is the lowest level both before and after the change";
            schema.rule(path, "array", ends_with_hosts(&was) && ends_with_hosts(&levels), why);
        }
        was => schema.rule(path, "array", was.is_none(), "field is immutable"),
    }
    schema.rule(
        path,
        "array",
        levels.iter().enumerate().take(16).all(|(at, it)| !levels[..at].contains(it)),
        "must be unique",
    );
    let why = "the kubernetes.io/hostname label can only be used at the lowest level of topology";
    schema.rule(path, "array", ends_with_hosts(&levels) || levels.iter().all(|level| *level != HOSTNAME), why);
}

pub fn admission_check(schema: &mut Schema, old: Option<&AdmissionCheck>, new: &AdmissionCheck) {
    let (path, controller) = ("spec.controllerName", new.spec.controller_name);
    schema.required(path, !controller.is_empty());
    schema.rule(path, "string", old.is_none_or(|old| old.spec.controller_name == controller), "field is immutable");
    if let Some(parameters) = &new.spec.parameters {
        for (field, value) in [("apiGroup", parameters.api_group), ("kind", parameters.kind), ("name", parameters.name)]
        {
            schema.required(format_args!("spec.parameters.{field}"), !value.is_empty());
        }
    }
    schema.conditions(&new.status.conditions);
}
