//! Whether a Workload may be admitted, what it asks for, and whether that surely fits.

use super::usage::{self, Amount, Slot};
use crate::{
    api::{
        AdmissionCheck, ClusterQueue, Container, LimitRange, LocalQueue, Namespace, PodSet, PodSpec, REPLACEMENT_FOR,
        Requirement, ResourceFlavor, ResourceGroup, Str, Time, Workload,
    },
    apiserver::Read,
    judge::{context::CheckContext, progress::timers},
};

/// Amounts by slot, each slot once.
pub type Demand = Vec<(Slot, Amount)>;

pub fn is_stopped(policy: Str) -> bool {
    !matches!(policy.as_str(), "" | "None")
}

pub fn flavor_names(queue: &ClusterQueue) -> impl Iterator<Item = Str> {
    queue.spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| flavor.name)
}

pub fn check_names(queue: &ClusterQueue) -> impl Iterator<Item = Str> {
    let rules = queue.spec.admission_checks_strategy.admission_checks.iter().map(|rule| rule.name);
    rules.chain(queue.spec.admission_checks.iter().copied())
}

/// Whether a ClusterQueue has everything it refers to, and nothing that the model leaves out.
pub fn is_open(view: &impl Read, queue: &ClusterQueue) -> bool {
    let is_plain = |flavor: &ResourceFlavor| !flavor.spec.rest.contains("topologyName");
    let is_active = |check: &AdmissionCheck| check.status.conditions.is_true("Active");
    !queue.meta.is_deleting()
        && !is_stopped(queue.spec.stop_policy)
        && flavor_names(queue).all(|name| view.named(name).is_some_and(is_plain))
        && check_names(queue).all(|name| view.named(name).is_some_and(is_active))
}

/// Whether a LocalQueue passes its Workloads on to this ClusterQueue, and that accepts their namespace.
pub fn feeds(view: &impl Read, local: &LocalQueue, queue: &ClusterQueue) -> bool {
    let selects = |namespace: &Namespace| {
        queue.spec.namespace_selector.as_ref().is_some_and(|selector| selector.matches(&namespace.meta.labels))
    };
    !is_stopped(local.spec.stop_policy)
        && !local.meta.is_deleting()
        && view.named(local.meta.namespace).is_some_and(selects)
}

/// The part of eligibility that depends on the Workload alone.
pub fn wants_quota(workload: &Workload, now: Time) -> bool {
    let status = &workload.status;
    let is_on_hold = status.conditions.find("QuotaReserved").is_some_and(|it| it.is_true() || it.reason == "OnHold");
    workload.is_active()
        && !is_on_hold
        && !workload.is_finished()
        && !workload.meta.is_deleting()
        && workload.meta.annotations.value("kueue.x-k8s.io/admission-gated-by").is_empty()
        && !status.conditions.is_true("WaitingForReplacementPods")
        && !status.admission_checks.iter().any(|check| check.state == "Retry" || check.state == "Rejected")
        && timers::requeue_time(workload).is_none_or(|due| due + std::time::Duration::from_secs(3) < now)
}

/// Whether Kueue itself regards any backoff of the Workload as over.
pub fn is_requeued(workload: &Workload) -> bool {
    !workload.status.conditions.is_false("Requeued") && timers::requeue_time(workload).is_none()
}

/// What a Workload asks for at its smallest, by pod set. It is `None` where defaults or rules that the checker does
/// not apply could change that.
fn requests(cx: &CheckContext, workload: &Workload, queue: &ClusterQueue) -> Option<Vec<Vec<(Str, Amount)>>> {
    let rules = &cx.kueue()?.resources;
    let has_limit_range = cx.store.list::<LimitRange>().any(|range| range.meta.namespace == workload.meta.namespace);
    let is_slice = workload.meta.annotations.contains(REPLACEMENT_FOR);
    if has_limit_range || is_slice || !rules.transformations.is_empty() {
        return None;
    }
    let covered = queue.spec.resource_groups.iter().flat_map(|group| &group.covered_resources);
    let pods = covered.copied().find(|resource| *resource == "pods");
    let of_set = |set: &PodSet| {
        let needed = usage::needed_count(workload, set);
        let count = Amount::from(set.min_count.map_or(needed, |least| if needed < set.count { needed } else { least }));
        let each = pod_request(&set.template.spec)?.into_iter().chain(pods.map(|pods| (pods, 1)));
        let is_counted = |name: Str| !rules.exclude_prefixes.iter().any(|prefix| name.starts_with(prefix.as_str()));
        Some(each.filter(|(name, _)| is_counted(*name)).map(|(name, amount)| (name, amount * count)).collect())
    };
    workload.spec.pod_sets.iter().map(of_set).collect()
}

/// Init containers run one at a time, beside the sidecars that started before them.
fn pod_request(pod: &PodSpec) -> Option<Vec<(Str, Amount)>> {
    if pod.resources.is_some() || !pod.runtime_class_name.is_empty() || pod.rest.contains("resourceClaims") {
        return None;
    }
    let containers = || pod.containers.iter().chain(&pod.init_containers).map(|container| &container.resources);
    let is_invalid = |it: &crate::api::Requirements| {
        it.requests.iter().any(|(name, request)| it.limits.get(&name).is_some_and(|limit| limit < request))
    };
    if containers().any(is_invalid) {
        return None;
    }
    let mut names: Vec<Str> = containers().flat_map(|it| it.requests.keys().chain(it.limits.keys())).collect();
    names.extend(pod.overhead.keys());
    names.sort_unstable();
    names.dedup();
    let total = |name: Str| {
        let of = |container: &Container| {
            let quantity = container.resources.requests.get(&name).or(container.resources.limits.get(&name));
            quantity.map_or(0, |quantity| Amount::from(quantity.amount(&name)))
        };
        let (mut sidecars, mut peak) = (0, 0);
        for container in &pod.init_containers {
            peak = peak.max(sidecars + of(container));
            sidecars += if container.restart_policy == "Always" { of(container) } else { 0 };
        }
        let overhead = pod.overhead.get(&name).map_or(0, |quantity| Amount::from(quantity.amount(&name)));
        (name, peak.max(sidecars + pod.containers.iter().map(of).sum::<Amount>()) + overhead)
    };
    Some(names.into_iter().map(total).collect())
}

/// Whether a flavor passes the strictest reading of taints and node affinity that any release has had.
fn suits(cx: &CheckContext, group: &ResourceGroup, flavor: Str, pod: &PodSpec) -> bool {
    let labels = |name| cx.store.named::<ResourceFlavor>(name).map(|flavor| &flavor.spec.node_labels);
    let Some(flavor) = cx.store.named::<ResourceFlavor>(flavor) else { return false };
    let is_known = |key: Str| group.flavors.iter().filter_map(|it| labels(it.name)).any(|known| known.contains(&key));
    let own = &flavor.spec.node_labels;
    let is_met = |requirement: &Requirement| !is_known(requirement.key) || requirement.matches(own);
    let required = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref()?.required.as_ref());
    let mut taints = flavor.spec.node_taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    taints.all(|taint| pod.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
        && pod.node_selector.iter().all(|(key, value)| !is_known(key) || own.get(&key) == Some(value))
        && required.is_none_or(|it| it.node_selector_terms.iter().any(|term| term.match_expressions.iter().all(is_met)))
}

/// What a Workload would be charged, if some flavor of each resource group passes `has_room` whichever flavors the
/// earlier pod sets are given. Then no order of trying flavors can miss a fit.
pub fn placement(
    cx: &CheckContext,
    workload: &Workload,
    queue: &ClusterQueue,
    has_room: &dyn Fn(Slot, Amount) -> bool,
) -> Option<Demand> {
    let (requests, groups) = (requests(cx, workload, queue)?, &queue.spec.resource_groups);
    let is_covered = |name: &Str| groups.iter().any(|group| group.covered_resources.contains(name));
    if !requests.iter().flatten().all(|(name, _)| is_covered(name)) {
        return None;
    }
    let mut demand = Demand::new();
    for (position, set) in workload.spec.pod_sets.iter().enumerate() {
        for group in groups {
            let asked = || requests[position].iter().filter(|(name, _)| group.covered_resources.contains(name));
            let at_worst = |flavor: Str, resource: Str| {
                let sets = workload.spec.pod_sets.iter().zip(&requests).take(position + 1);
                let rivals = sets.filter(|(set, _)| may_suit(cx, flavor, &set.template.spec));
                rivals.flat_map(|(_, asked)| asked).filter(|it| it.0 == resource).map(|it| it.1).sum()
            };
            let is_enough = |flavor: Str| {
                suits(cx, group, flavor, &set.template.spec)
                    && asked().all(|&(resource, _)| has_room(Slot { flavor, resource }, at_worst(flavor, resource)))
            };
            if asked().next().is_some() {
                let flavor = group.flavors.iter().map(|flavor| flavor.name).find(|flavor| is_enough(*flavor))?;
                asked().for_each(|&(resource, amount)| add(&mut demand, Slot { flavor, resource }, amount));
            }
        }
    }
    Some(demand)
}

/// False only where every release rules the flavor out.
fn may_suit(cx: &CheckContext, flavor: Str, pod: &PodSpec) -> bool {
    cx.store.named::<ResourceFlavor>(flavor).is_none_or(|flavor| {
        pod.node_selector.iter().all(|(key, value)| flavor.spec.node_labels.get(&key).is_none_or(|own| own == value))
    })
}

fn add(demand: &mut Demand, slot: Slot, amount: Amount) {
    match demand.iter_mut().find(|(known, _)| *known == slot) {
        Some((_, sum)) => *sum += amount,
        None => demand.push((slot, amount)),
    }
}
