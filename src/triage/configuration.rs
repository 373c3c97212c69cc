//! Kueue's Configuration, as far as its effects show in a dump that does not have it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::omissions::Contents;
use crate::api::{ClusterQueue, LocalQueue, Str, Workload};

/// The cluster's own timeout is not known, so the model must not evict for one.
const NO_TIMEOUT: &str = "87600h";
/// Nor is its half-life. Under a long one, the order of LocalQueues stays as the dump has it.
const LONG_HALF_LIFE: &str = "168h";

/// The fields that differ from the defaults, in the form that every release reads.
pub fn inferred(contents: &Contents) -> Value {
    let workloads = contents.all::<Workload>().filter(|it| !it.is_finished());
    let blocks = workloads.clone().any(|it| super::said(it).contains("to be in PodsReady condition"));
    let mut configuration =
        json!({"waitForPodsReady": {"enable": true, "timeout": NO_TIMEOUT, "blockAdmission": blocks}});
    if contents.all::<ClusterQueue>().any(|it| it.status.fair_sharing.is_some()) {
        configuration["fairSharing"] = json!({"enable": true});
    }
    if contents.all::<LocalQueue>().any(|it| it.status.usage_sample().is_some()) {
        configuration["admissionFairSharing"] = json!({"usageHalfLifeTime": LONG_HALF_LIFE});
    }
    if workloads.clone().any(|it| it.spec.queue_name.is_empty() && it.meta.controller().is_some()) {
        configuration["manageJobsWithoutQueueName"] = true.into();
    }
    let excluded =
        BTreeSet::from_iter(workloads.flat_map(|it| Vec::from_iter(asked(it).difference(&charged(it)).copied())));
    if !excluded.is_empty() {
        configuration["resources"] = json!({"excludeResourcePrefixes": excluded});
    }
    configuration
}

/// What Kueue has worked out that a Workload needs quota for.
fn charged(workload: &Workload) -> BTreeSet<Str> {
    let status = &workload.status;
    let assigned = status.admission.iter().flat_map(|it| &it.pod_set_assignments).map(|it| &it.resource_usage);
    assigned.chain(status.resource_requests.iter().map(|it| &it.resources)).flat_map(|it| it.keys()).collect()
}

/// What its containers request, if that can be compared with what is charged.
fn asked(workload: &Workload) -> BTreeSet<Str> {
    let is_comparable = !charged(workload).is_empty() && workload.status.reclaimable_pods.is_empty();
    let sets = workload.spec.pod_sets.iter().filter(|set| is_comparable && set.count > 0);
    let resources = sets.flat_map(|set| set.template.spec.all_containers()).map(|it| &it.resources);
    let amounts = resources.flat_map(|it| it.requests.iter().chain(it.limits.iter()));
    amounts.filter(|(_, amount)| amount.nanos() > 0).map(|(name, _)| name).collect()
}

/// Whether a resource is charged in place of another, by a transformation that cannot be worked out.
pub fn shows_transformation(contents: &Contents) -> bool {
    contents.all::<Workload>().filter(|it| !it.is_finished()).any(|workload| {
        let asked = asked(workload);
        // LimitRanges and RuntimeClasses add only to the standard resources.
        let is_standard = |name: &Str| ["cpu", "memory", "pods", "ephemeral-storage"].contains(&name.as_str());
        let amounts = workload.status.resource_requests.iter().flat_map(|it| it.resources.iter());
        let mut added = amounts.filter(|(name, amount)| amount.nanos() > 0 && !asked.contains(name));
        !asked.is_empty() && added.any(|(name, _)| !is_standard(&name))
    })
}
