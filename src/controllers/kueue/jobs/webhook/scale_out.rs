//! The rule that kueue#658 proposed and no release has: a running job may not grow past its ClusterQueue's quota.

use std::collections::BTreeMap;

use super::super::{generic::GenericJob, marks};
use crate::{
    api::{ClusterQueue, Quantity, Str, Workload},
    apiserver::{FieldErrors, Index, Read},
    runtime::View,
};

type FlavorAndResource = (Str, Str);

/// Judges by the cached objects and the nominal quota. It reserves nothing, and counts on no borrowing.
pub fn validate<J: GenericJob>(view: &View, old: &J, new: &J, errors: &mut FieldErrors) {
    if old.suspended() || new.suspended() || marks::is_elastic(new.meta(), view.release()) {
        return;
    }
    let mut workloads = view.select::<Workload>(Index::Owner(new.key())).filter(|it| holds_quota(it));
    let Some(admission) = workloads.find_map(|workload| workload.status.admission.as_ref()) else { return };
    let Some(queue) = view.named::<ClusterQueue>(admission.cluster_queue) else { return };
    let [before, after] = [old, new].map(|job| job.pod_sets(view.release()));
    let mut extra = BTreeMap::<FlavorAndResource, i64>::new();
    for ((assignment, was), is) in admission.pod_set_assignments.iter().zip(before).zip(after) {
        let admitted = i64::from(assignment.count.unwrap_or(was.count));
        let added = i64::from(is.count) - admitted;
        for (resource, usage) in assignment.resource_usage.iter().filter(|_| is.count > was.count) {
            let total = extra.entry((assignment.flavors.value(&resource), resource)).or_default();
            *total = total.saturating_add((usage.amount(&resource) / admitted.max(1)).saturating_mul(added));
        }
    }
    for ((flavor, resource), amount) in extra {
        let lacking = amount.saturating_sub(unused(view, queue, (flavor, resource)));
        if lacking > 0 {
            let (name, lacking) = (queue.meta.name, Quantity::of(&resource, lacking));
            let why = format!("insufficient unused quota for {resource} in flavor {flavor}, {lacking} more needed");
            errors.forbidden("spec", format!("cannot scale out beyond the quota of ClusterQueue {name}: {why}"));
        }
    }
}

fn holds_quota(workload: &Workload) -> bool {
    workload.is_reserved() && !workload.is_finished()
}

fn unused(view: &View, queue: &ClusterQueue, (flavor, resource): FlavorAndResource) -> i64 {
    let flavors = queue.spec.resource_groups.iter().flat_map(|group| &group.flavors);
    let quota = flavors.filter(|it| it.name == flavor).flat_map(|it| &it.resources).find(|it| it.name == resource);
    let reserving_workloads =
        view.select::<Workload>(Index::ClusterQueue(queue.meta.name)).filter(|it| holds_quota(it));
    let assignments =
        reserving_workloads.flat_map(|it| &it.status.admission).flat_map(|admission| &admission.pod_set_assignments);
    let used = assignments
        .filter(|assignment| assignment.flavors.value(&resource) == flavor)
        .filter_map(|assignment| assignment.resource_usage.get(&resource))
        .fold(0, |sum: i64, usage| sum.saturating_add(usage.amount(&resource)));
    quota.map_or(0, |quota| quota.nominal_quota.amount(&resource)).saturating_sub(used).max(0)
}
