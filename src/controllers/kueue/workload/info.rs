//! `workload.Info`: a Workload with its requests worked out.

use std::hash::{Hash, Hasher};

use super::requests::{accumulate, per_pod_requests, to_int64};
use crate::{
    api::{
        Digester, KueueConfig, Labels, List, PodSet, PodSetAssignment, PodSetRequest, Quantity, Str, Time, Workload,
    },
    releases::{KueueCore, KueueGate, Release},
    runtime::Cache,
};

/// Millicores for CPU and units for the rest. One request is at most `i64::MAX`, so no sum overflows.
pub type Amount = i128;

/// The nearest amount that upstream's integers can hold.
pub fn clamp(amount: Amount) -> i64 {
    amount.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

pub fn quantity(resource: Str, amount: Amount) -> Quantity {
    Quantity::of(&resource, clamp(amount))
}

/// One resource of one flavor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlavorResource {
    pub flavor: Str,
    pub resource: Str,
}

/// `FlavorResourceQuantities`. It has a few entries, so it is a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Usage(Vec<(FlavorResource, Amount)>);

impl Usage {
    pub fn of(fr: FlavorResource, amount: Amount) -> Self {
        Self(vec![(fr, amount)])
    }

    pub fn find(&self, fr: FlavorResource) -> Option<Amount> {
        self.0.iter().find(|(known, _)| *known == fr).map(|(_, amount)| *amount)
    }

    pub fn get(&self, fr: FlavorResource) -> Amount {
        self.find(fr).unwrap_or(0)
    }

    pub fn add(&mut self, fr: FlavorResource, amount: Amount) {
        accumulate(&mut self.0, fr, amount);
    }

    /// Adds a multiple of another.
    pub fn add_all(&mut self, other: &Self, times: Amount) {
        other.iter().for_each(|(fr, amount)| self.add(fr, amount * times));
    }

    pub fn iter(&self) -> impl Iterator<Item = (FlavorResource, Amount)> {
        self.0.iter().copied()
    }

    pub fn map(&self, change: impl Fn(FlavorResource, Amount) -> Amount) -> Self {
        Self(self.iter().map(|(fr, amount)| (fr, change(fr, amount))).collect())
    }
}

/// The requests of all the Pods of a pod set.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSetResources {
    pub name: Str,
    pub count: i32,
    pub requests: Vec<(Str, Amount)>,
    /// The flavor of each resource, once it is admitted.
    pub flavors: Labels,
}

impl PodSetResources {
    pub fn request(&self, resource: Str) -> Amount {
        self.requests.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| *amount)
    }

    pub fn scaled_to(mut self, count: i32) -> Self {
        if self.count != 0 && self.count != count {
            for (_, amount) in &mut self.requests {
                *amount = (*amount / Amount::from(self.count) * Amount::from(count)).min(i64::MAX.into());
            }
            self.count = count;
        }
        self
    }
}

#[derive(Clone, Debug)]
pub struct Info {
    pub workload: Workload,
    pub pod_sets: List<PodSetResources>,
    pub queued_at: Time,
    /// `EffectivePriority`.
    pub priority: i64,
}

/// The time and the priority follow from the Workload.
impl Hash for Info {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.workload, &self.pod_sets).hash(state);
    }
}

impl Info {
    /// `NewInfo`: the requests of its admission if it has one, and otherwise those of its spec.
    pub fn new(cache: &Cache, workload: Workload) -> Self {
        let pod_sets = match &workload.status.admission {
            Some(admission) => admission
                .pod_set_assignments
                .iter()
                .map(|it| total_requests_from_admission(cache, &workload, it))
                .collect(),
            None => total_requests_from_pod_sets(cache, &workload),
        };
        Self::with_requests(cache, workload, pod_sets)
    }

    pub fn with_requests(cache: &Cache, workload: Workload, pod_sets: List<PodSetResources>) -> Self {
        let priority = workload.effective_priority(cache.has(KueueGate::PriorityBoost));
        Self { pod_sets, queued_at: workload.get_queue_order_timestamp(cache), priority, workload }
    }

    pub fn flavor_resource_usage(&self) -> Usage {
        let mut usage = Usage::default();
        for pod_set in &self.pod_sets {
            for &(resource, amount) in &pod_set.requests {
                usage.add(FlavorResource { flavor: pod_set.flavors.value(&resource), resource }, amount);
            }
        }
        usage
    }

    /// Workloads with equal shapes get the same answer from the scheduler.
    pub fn compute_scheduling_hash(&self, release: &Release) -> u64 {
        let mut state = Digester::default();
        self.priority.hash(&mut state);
        for PodSetResources { name, count, requests, .. } in &self.pod_sets {
            let name = (!release.has(KueueGate::SchedulingEquivalenceHashingIgnorePodSetName)).then_some(name);
            (name, count, release.has(KueueCore::ShapeCoversTotalRequests).then_some(requests)).hash(&mut state);
        }
        for pod_set in &self.workload.spec.pod_sets {
            let pod = &pod_set.template.spec;
            (pod_set.min_count, pod.priority, pod.runtime_class_name, &pod.overhead).hash(&mut state);
            (&pod.node_selector, &pod.affinity, &pod.tolerations, &pod_set.topology_request).hash(&mut state);
            (pod.resources.as_ref().map(|it| &it.requests), pod.rest.get("topologySpreadConstraints")).hash(&mut state);
            pod.init_containers.len().hash(&mut state);
            for container in pod.init_containers.iter().chain(&pod.containers) {
                (&container.resources.requests, container.rest.get("ports")).hash(&mut state);
            }
        }
        state.finish()
    }

    /// Whether the Workload's status already has its [`Info::resource_requests`].
    pub fn shows_requests(&self) -> bool {
        let shown = &self.workload.status.resource_requests;
        let agree = |(shown, own): (&PodSetRequest, &PodSetResources)| {
            (shown.name, shown.resources.len()) == (own.name, own.requests.len())
                && own
                    .requests
                    .iter()
                    .all(|&(name, amount)| shown.resources.get(&name) == Some(&quantity(name, amount)))
        };
        shown.len() == self.pod_sets.len() && shown.iter().zip(&self.pod_sets).all(agree)
    }

    /// What `PropagateResourceRequests` shows in the status.
    pub fn resource_requests(&self) -> List<PodSetRequest> {
        let shown = |pod_set: &PodSetResources| PodSetRequest {
            name: pod_set.name,
            resources: pod_set.requests.iter().map(|&(name, amount)| (name, quantity(name, amount))).collect(),
            ..PodSetRequest::default()
        };
        self.pod_sets.iter().map(shown).collect()
    }
}

fn pod_sets_counts_after_reclaim(cache: &Cache, workload: &Workload, name: Str) -> i32 {
    let count = workload.spec.pod_sets.iter().find(|it| it.name == name).map_or(0, |pod_set| pod_set.count.max(0));
    let is_honoured = cache.has(KueueGate::ReclaimablePods) || !cache.has(KueueCore::ReclaimablePodsGated);
    let reclaimable = workload.status.reclaimable_pods.iter().find(|it| is_honoured && it.name == name);
    count - reclaimable.map_or(0, |pods| pods.count.clamp(0, count))
}

fn total_requests_from_pod_sets(cache: &Cache, workload: &Workload) -> List<PodSetResources> {
    let rules = &cache.config::<KueueConfig>().resources;
    let total = |pod_set: &PodSet| {
        let mut requests = per_pod_requests(&pod_set.template.spec, rules, cache.release());
        requests.sort_unstable_by_key(|(name, _)| fnv(name));
        let count = pod_sets_counts_after_reclaim(cache, workload, pod_set.name);
        let saturates = cache.has(KueueCore::PodSetTotalsSaturate);
        requests.iter_mut().for_each(|(_, amount)| *amount = to_int64(*amount * Amount::from(count), saturates));
        PodSetResources { name: pod_set.name, count, requests, flavors: Labels::default() }
    };
    workload.spec.pod_sets.iter().map(total).collect()
}

/// Recent releases go through resources in the order of this hash. Older ones use Go's map order, which is any.
fn fnv(name: &str) -> u64 {
    name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// `totalRequestsFromAdmission`, for one pod set.
fn total_requests_from_admission(cache: &Cache, workload: &Workload, assignment: &PodSetAssignment) -> PodSetResources {
    let name = assignment.name;
    let full = || workload.spec.pod_sets.iter().find(|it| it.name == name).map_or(0, |pod_set| pod_set.count);
    let resources = PodSetResources {
        name,
        count: assignment.count.unwrap_or_else(full),
        requests: assignment.resource_usage.iter().map(|(name, used)| (name, used.amount(&name).into())).collect(),
        flavors: assignment.flavors.clone(),
    };
    let left = pod_sets_counts_after_reclaim(cache, workload, name);
    if left < resources.count || !cache.has(KueueCore::PartialAdmissionChargedAsAdmitted) {
        resources.scaled_to(left)
    } else {
        resources
    }
}
