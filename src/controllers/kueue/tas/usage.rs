//! The room that Pods take on Nodes, which follows from their plain requests whatever quota makes of those.

use crate::{
    api::{DomainAssignment, List, PodSpec, Str},
    controllers::kueue::workload::{Info, adjust_resources, pod_requests},
    releases::{KueueGate, KueueTas, Release},
    runtime::Cache,
};

/// The resource of which each Pod takes one.
pub const PODS: &str = "pods";

/// What one Pod takes, in order of name.
pub type PodRequests = List<(Str, i64)>;

pub fn single_pod_requests(pod: &PodSpec, release: &Release) -> PodRequests {
    let requests = pod_requests(pod, release);
    let mut amounts = Vec::from_iter(requests.iter().map(|(name, quantity)| (name, quantity.amount(&name))));
    amounts.retain(|(_, amount)| *amount > 0);
    amounts.insert(amounts.partition_point(|(name, _)| name.as_str() < PODS), (PODS.into(), 1));
    amounts.into()
}

/// `TASUsage`, for one pod set in one flavor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologyUsage {
    pub flavor: Str,
    pub requests: PodRequests,
    pub domains: List<DomainAssignment>,
}

impl TopologyUsage {
    /// What a Workload's admission holds.
    pub fn of(cache: &Cache, info: &Info) -> List<Self> {
        if info.workload.topology_assignments().next().is_none() || !cache.has(KueueGate::TopologyAwareScheduling) {
            return List::default();
        }
        let workload = adjust_resources(cache, &info.workload);
        let mut usage = Vec::new();
        for (assigned, topology) in workload.topology_assignments() {
            let is_done = info.pod_sets.iter().any(|it| it.name == assigned.name && it.count == 0);
            let pod_set = workload.spec.pod_sets.iter().find(|it| it.name == assigned.name);
            let Some(pod_set) = pod_set.filter(|_| !(is_done && cache.has(KueueTas::FinishedPodSetFreesRoom))) else {
                continue;
            };
            let requests = single_pod_requests(&pod_set.template.spec, cache.release());
            let mut flavors = Vec::from_iter(assigned.flavors.iter().map(|(_, flavor)| *flavor));
            flavors.sort_unstable();
            flavors.dedup();
            let held = |flavor| Self { flavor, requests: requests.clone(), domains: topology.domains.clone() };
            usage.extend(flavors.into_iter().map(held));
        }
        usage.into()
    }
}
