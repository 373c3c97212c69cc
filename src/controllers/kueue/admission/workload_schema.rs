//! The schema and CEL rules of the Workload CRD. They run on every write, so each part is checked only if it changed.

use super::schema::Schema;
use crate::{
    api::{Stamp, Workload, WorkloadSpec, WorkloadStatus},
    releases::{KueueApi, KueueTas},
};

const ROOT: &str = "<nil>";
const IMMUTABLE: &str = "field is immutable";

pub fn check(schema: &mut Schema, old: Option<&Workload>, new: &Workload) {
    if old.is_none_or(|old| old.spec != new.spec) {
        spec(schema, &new.spec);
        if let Some(old) = old.filter(|old| old.is_reserved()) {
            while_reserved(schema, old, new);
        }
    }
    if let Some(old) = old {
        status(schema, &old.status, &new.status);
        super::multikueue_schema::workload_status(schema, &old.status, &new.status);
    }
    let admission = new.status.admission.as_ref();
    let is_uneven = admission.is_some_and(|admission| admission.pod_set_assignments.len() != new.spec.pod_sets.len());
    let message = "podSetAssignments must have the same number of podSets as the spec";
    schema.rule(ROOT, "object", !(is_uneven && new.is_reserved()), message);
}

fn most_pod_sets(schema: &Schema) -> usize {
    let limits = [(KueueApi::EighteenPodSets, 18), (KueueApi::TenPodSets, 10)];
    limits.into_iter().find(|(behaviour, _)| schema.release.has(*behaviour)).map_or(8, |(_, most)| most)
}

fn spec(schema: &mut Schema, spec: &WorkloadSpec) {
    schema.size("spec.podSets", spec.pod_sets.len(), 1..=most_pod_sets(schema));
    schema.unique("spec.podSets", "name", &spec.pod_sets, |pod_set| pod_set.name);
    for (at, pod_set) in spec.pod_sets.iter().enumerate() {
        let path = format_args!("spec.podSets[{at}]");
        schema.pod_set_name(format_args!("{path}.name"), pod_set.name);
        schema.minimum(format_args!("{path}.count"), Some(pod_set.count), 0);
        schema.minimum(
            format_args!("{path}.minCount"),
            pod_set.min_count,
            i32::from(!schema.release.has(KueueApi::ZeroMinCount)),
        );
        let request = pod_set.topology_request.as_ref().filter(|_| schema.release.has(KueueTas::SliceSizeInSchema));
        schema.minimum(
            format_args!("{path}.topologyRequest.podSetSliceSize"),
            request.and_then(|it| it.pod_set_slice_size),
            1,
        );
        let fits = pod_set.min_count.is_none_or(|least| least <= pod_set.count);
        schema.rule(path, "object", fits, "minCount should be positive and less or equal to count");
    }
    schema.reference("spec.queueName", spec.queue_name);
    schema.minimum("spec.maximumExecutionTimeSeconds", spec.maximum_execution_time_seconds, 1);
    let Some(class) = &spec.priority_class_ref else { return };
    if !schema.release.has(KueueApi::V1Beta2Served) {
        schema.reference("spec.priorityClassName", class.name);
        let message = "priority should not be nil when priorityClassName is set";
        return schema.rule("spec", "object", spec.priority.is_some(), message);
    }
    let path = "spec.priorityClassRef";
    schema.rule("spec", "object", spec.priority.is_some(), "priority should not be nil when priorityClassRef is set");
    for (field, value) in [("group", class.group), ("kind", class.kind), ("name", class.name)] {
        schema.required(format_args!("{path}.{field}"), !value.is_empty());
    }
    schema.reference(format_args!("{path}.name"), class.name);
    let (groups, kinds) = (["kueue.x-k8s.io", "scheduling.k8s.io"], ["WorkloadPriorityClass", "PriorityClass"]);
    schema.one_of(format_args!("{path}.group"), class.group, &groups);
    schema.one_of(format_args!("{path}.kind"), class.kind, &kinds);
    let messages = [
        "only the WorkloadPriorityClass kind is allowed for the kueue.x-k8s.io group",
        "only the PriorityClass kind is allowed for the scheduling.k8s.io group",
    ];
    for (at, message) in messages.into_iter().enumerate() {
        schema.rule(path, "object", class.group != groups[at] || class.kind == kinds[at], message);
    }
}

/// The transition rules, which fix parts of the spec once quota is reserved.
fn while_reserved(schema: &mut Schema, old: &Workload, new: &Workload) {
    let (release, was, is) = (schema.release, &old.spec, &new.spec);
    let is_v1beta2 = release.has(KueueApi::V1Beta2Served);
    let mut rule =
        |holds, v1beta1, v1beta2| schema.rule(ROOT, "object", holds, if is_v1beta2 { v1beta2 } else { v1beta1 });
    match (&was.priority_class_ref, &is.priority_class_ref) {
        (Some(was), Some(is)) => {
            rule(was.group == is.group, IMMUTABLE, "priorityClassRef.group is immutable while workload quota reserved");
            rule(was.kind == is.kind, IMMUTABLE, "priorityClassRef.kind is immutable while workload quota reserved");
            rule(
                was.name == is.name || is_v1beta2 && is.kind != "PriorityClass",
                IMMUTABLE,
                "priorityClassRef.name is immutable for scheduling.k8s.io/priorityclass while workload quota reserved",
            );
        }
        (was, is) => rule(was == is, IMMUTABLE, "priorityClassRef is immutable while workload quota reserved"),
    }
    let is_one_sided = was.queue_name.is_empty() || is.queue_name.is_empty();
    rule(
        was.queue_name == is.queue_name || is_one_sided && !release.has(KueueApi::QueueNameNotAddable),
        IMMUTABLE,
        "queueName is immutable while workload quota reserved",
    );
    rule(
        !old.is_admitted() || was.maximum_execution_time_seconds == is.maximum_execution_time_seconds,
        "maximumExecutionTimeSeconds is immutable while admitted",
        "maximumExecutionTimeSeconds is immutable while workload quota reserved",
    );
}

fn status(schema: &mut Schema, was: &WorkloadStatus, is: &WorkloadStatus) {
    if was.conditions != is.conditions {
        schema.conditions(&is.conditions);
    }
    if let Some(admission) = is.admission.as_ref().filter(|_| was.admission != is.admission) {
        let (path, assignments) = ("status.admission.podSetAssignments", &admission.pod_set_assignments);
        schema.required("status.admission.clusterQueue", !admission.cluster_queue.is_empty());
        schema.reference("status.admission.clusterQueue", admission.cluster_queue);
        schema.unique(path, "name", assignments, |assignment| assignment.name);
        for (at, assignment) in assignments.iter().enumerate() {
            schema.minimum(format_args!("{path}[{at}].count"), assignment.count, 0);
            let is_empty = assignment.topology_assignment.as_ref().is_some_and(|it| it.domains.is_empty());
            schema.required(format_args!("{path}[{at}].topologyAssignment.slices"), !is_empty);
        }
    }
    schema.minimum("status.requeueState.count", is.requeue_state.as_ref().and_then(|state| state.count), 0);
    schema.unique("status.reclaimablePods", "name", &is.reclaimable_pods, |pods| pods.name);
    for (at, pods) in is.reclaimable_pods.iter().enumerate() {
        schema.minimum(format_args!("status.reclaimablePods[{at}].count"), Some(pods.count), 0);
    }
    if was.admission_checks != is.admission_checks {
        checks(schema, is);
    }
}

fn checks(schema: &mut Schema, status: &WorkloadStatus) {
    schema.size("status.admissionChecks", status.admission_checks.len(), 0..=8);
    schema.unique("status.admissionChecks", "name", &status.admission_checks, |check| check.name);
    for (at, check) in status.admission_checks.iter().enumerate() {
        let path = format_args!("status.admissionChecks[{at}]");
        schema.required(format_args!("{path}.lastTransitionTime"), check.last_transition_time != Stamp(0));
        schema.required(format_args!("{path}.name"), !check.name.is_empty());
        schema.required(format_args!("{path}.state"), !check.state.is_empty());
        schema.one_of(format_args!("{path}.state"), check.state, &["Pending", "Ready", "Retry", "Rejected"]);
        schema.minimum(format_args!("{path}.requeueAfterSeconds"), check.requeue_after_seconds, 0);
        schema.minimum(format_args!("{path}.retryCount"), check.retry_count, 0);
        schema.size(format_args!("{path}.podSetUpdates"), check.pod_set_updates.len(), 0..=most_pod_sets(schema));
        for (at, update) in check.pod_set_updates.iter().enumerate() {
            schema.required(format_args!("{path}.podSetUpdates[{at}].name"), !update.name.is_empty());
            schema.tolerations(format_args!("{path}.podSetUpdates[{at}].tolerations"), &update.tolerations);
        }
    }
}
