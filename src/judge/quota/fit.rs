//! Whether a Workload may be admitted, what it asks for, and whether that surely fits.

use std::time::Duration;

use super::{
    requests,
    usage::{self, QuotaAmount, QuotaSlot},
};
use crate::{
    api::{
        ADMISSION_GATED_BY, AdmissionCheck, ClusterQueue, LocalQueue, MULTIKUEUE, Namespace, PROVISIONING_CONTROLLER,
        PodSet, PodSpec, REPLACEMENT_FOR, Requirement, ResourceFlavor, ResourceGroup, Str, Time, Topology, Typed,
        Workload,
    },
    apiserver::{Index, Read, Store},
    judge::{context::CheckContext, progress::timers, topology::room},
    releases::{Component, KueueGate},
};

/// How long after the end of its backoff a Workload is surely back in its queue.
pub const REQUEUE_LAG: Duration = Duration::from_secs(3);

/// What each pod set asks for, by resource.
pub type SetRequests = Vec<Vec<(Str, QuotaAmount)>>;

/// Amounts by slot, each slot once.
pub type Demand = Vec<(QuotaSlot, QuotaAmount)>;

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

/// Whether a ClusterQueue has everything it refers to.
pub fn is_open(view: &impl Read, queue: &ClusterQueue) -> bool {
    let is_whole =
        |flavor: &ResourceFlavor| flavor.spec.topology_name.is_none_or(|it| view.named::<Topology>(it).is_some());
    let is_active = |check: &AdmissionCheck| check.status.conditions.is_true("Active");
    !queue.meta.is_deleting()
        && !is_stopped(queue.spec.stop_policy)
        && flavor_names(queue).all(|name| view.named(name).is_some_and(is_whole))
        && check_names(queue).all(|name| view.named(name).is_some_and(is_active))
        && !misuses_multikueue(view, queue)
}

/// A ClusterQueue may have one MultiKueue check, for all its flavors, and then none for provisioning.
fn misuses_multikueue(view: &impl Read, queue: &ClusterQueue) -> bool {
    let having = |controller: &'static str| {
        check_names(queue).filter(move |name| {
            view.named(*name).is_some_and(|it: &AdmissionCheck| it.spec.controller_name == controller)
        })
    };
    let Some(own) = having(MULTIKUEUE).next() else { return false };
    let mut rules = queue.spec.admission_checks_strategy.admission_checks.iter().filter(|rule| rule.name == own);
    having(MULTIKUEUE).chain(having(PROVISIONING_CONTROLLER)).count() > 1
        || rules.any(|it| !it.on_flavors.is_empty() && flavor_names(queue).any(|name| !it.on_flavors.contains(&name)))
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

pub fn local_queues<'a>(store: &'a Store, queue: &ClusterQueue) -> impl Iterator<Item = &'a LocalQueue> + use<'a> {
    store.select(Index::ClusterQueue(queue.meta.name))
}

pub fn is_strict(queue: &ClusterQueue) -> bool {
    queue.spec.queueing_strategy == "StrictFIFO"
}

/// The part of eligibility that depends on the Workload alone.
pub fn wants_quota(workload: &Workload, now: Time) -> bool {
    is_candidate(workload) && timers::requeue_time(workload).is_none_or(|due| due + REQUEUE_LAG < now)
}

/// Whether a Workload wants quota, now or after a backoff.
pub fn is_candidate(workload: &Workload) -> bool {
    let status = &workload.status;
    let is_on_hold = status.conditions.find("QuotaReserved").is_some_and(|it| it.is_true() || it.reason == "OnHold");
    workload.is_active()
        && !is_on_hold
        && !workload.is_finished()
        && !workload.meta.is_deleting()
        && workload.meta.annotations.value(ADMISSION_GATED_BY).is_empty()
        && !status.conditions.is_true("WaitingForReplacementPods")
        && !status.admission_checks.iter().any(|check| check.state == "Retry" || check.state == "Rejected")
}

pub fn is_gated(cx: &CheckContext, workload: &Workload) -> bool {
    !workload.meta.annotations.value(ADMISSION_GATED_BY).is_empty()
        && cx.has(Component::Kueue, KueueGate::AdmissionGatedBy)
}

/// Whether Kueue itself regards any backoff of the Workload as over.
pub fn is_requeued(workload: &Workload) -> bool {
    !workload.status.conditions.is_false("Requeued") && timers::requeue_time(workload).is_none()
}

/// What a Workload asks for at its smallest, under the dearest reading of its Pods. It is `None` unless every reading
/// allows them, and the queue covers all that they ask for. A queue with no resource groups promises nothing, since
/// releases differ on whether it admits a Workload that asks for nothing.
pub fn requests(cx: &CheckContext, workload: &Workload, queue: &ClusterQueue) -> Option<SetRequests> {
    queue.spec.resource_groups.first()?;
    let covered = || queue.spec.resource_groups.iter().flat_map(|group| &group.covered_resources).copied();
    let ignores_undeclared = cx.kueue()?.resources.ignore_undeclared;
    let of_set = |set: &PodSet| {
        let mut each = Vec::from_iter(covered().find(|resource| *resource == "pods").map(|pods| (pods, 1)));
        for reading in requests::readings(cx.cluster, workload.meta.namespace, &set.template.spec)? {
            for (name, amount) in reading.is_allowed.then_some(reading.amounts)? {
                match each.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, most)) => *most = amount.max(*most),
                    None if covered().any(|resource| resource == name) => each.push((name, amount)),
                    None if ignores_undeclared => {}
                    None => return None,
                }
            }
        }
        let count = least_count(workload, set);
        Some(each.into_iter().map(|(name, amount)| (name, amount * count)).collect())
    };
    workload.spec.pod_sets.iter().map(of_set).collect()
}

/// The fewest Pods that a pod set may be admitted with.
pub fn least_count(workload: &Workload, set: &PodSet) -> QuotaAmount {
    let needed = usage::needed_count(workload, set);
    set.min_count.map_or(needed, |least| if needed < set.count { needed } else { least }).into()
}

/// The slice of an elastic job that this one replaces, while that holds quota.
pub fn replaced_slice<'a>(store: &'a Store, workload: &Workload) -> Option<&'a Workload> {
    let (namespace, name) = workload.meta.annotations.get(REPLACEMENT_FOR)?.split_once('/')?;
    let replaced = store.get::<Workload>(workload.meta.namespace, name.into());
    replaced.filter(|it| it.meta.namespace == namespace && it.key() != workload.key() && usage::is_charged(it))
}

/// What a slice adds to the one that it replaces, whose flavors it must keep.
pub fn growth(cx: &CheckContext, workload: &Workload, queue: &ClusterQueue, asked: &SetRequests) -> Option<Demand> {
    let old = replaced_slice(cx.store, workload).filter(|old| usage::queue_of(old) == queue.meta.name)?;
    let (assignments, mut demand) = (&old.status.admission.as_ref()?.pod_set_assignments, Demand::new());
    for (set, asked) in workload.spec.pod_sets.iter().zip(asked) {
        let assignment = assignments.iter().find(|assignment| assignment.name == set.name)?;
        for &(resource, amount) in asked {
            let flavor = *assignment.flavors.get(&resource)?;
            let group = group_of(queue, resource).filter(|group| group.flavors.iter().any(|it| it.name == flavor))?;
            suits(cx.store, group, flavor, &set.template.spec).then_some(())?;
            usage::accumulate(&mut demand, QuotaSlot { flavor, resource }, amount);
        }
    }
    demand.iter_mut().for_each(|(slot, amount)| *amount = (*amount - usage::charge(old, *slot)).max(0));
    Some(demand)
}

pub fn group_of(queue: &ClusterQueue, resource: Str) -> Option<&ResourceGroup> {
    queue.spec.resource_groups.iter().find(|group| group.covered_resources.contains(&resource))
}

/// Whether a flavor passes the strictest reading of taints and node affinity that any release has had.
pub fn suits(store: &Store, group: &ResourceGroup, flavor: Str, pod: &PodSpec) -> bool {
    let labels = |name| store.named::<ResourceFlavor>(name).map(|flavor| &flavor.spec.node_labels);
    let Some(flavor) = store.named::<ResourceFlavor>(flavor) else { return false };
    let is_known = |key: Str| group.flavors.iter().filter_map(|it| labels(it.name)).any(|known| known.contains(&key));
    let own = &flavor.spec.node_labels;
    let is_met = |requirement: &Requirement| !is_known(requirement.key) || requirement.matches(own);
    let required = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref()?.required.as_ref());
    let mut taints = flavor.spec.node_taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    taints.all(|taint| pod.tolerations.iter().any(|toleration| toleration.tolerates(taint, false)))
        && pod.node_selector.iter().all(|(key, value)| !is_known(key) || own.get(&key) == Some(value))
        && required.is_none_or(|it| it.node_selector_terms.iter().any(|term| term.match_expressions.iter().all(is_met)))
}

/// What a Workload would be charged, if some flavor of each resource group passes `has_room` whichever flavors the
/// earlier pod sets are given. Then no order of trying flavors can miss a fit.
pub fn placement(
    cx: &CheckContext,
    workload: &Workload,
    queue: &ClusterQueue,
    requests: &SetRequests,
    has_room: &dyn Fn(QuotaSlot, QuotaAmount) -> bool,
) -> Option<Demand> {
    let (groups, mut demand) = (&queue.spec.resource_groups, Demand::new());
    for (position, set) in workload.spec.pod_sets.iter().enumerate() {
        for group in groups {
            let asked = || requests[position].iter().filter(|(name, _)| group.covered_resources.contains(name));
            let at_worst = |flavor: Str, resource: Str| {
                let sets = workload.spec.pod_sets.iter().zip(requests).take(position + 1);
                let rivals = sets.filter(|(set, _)| may_suit(cx.store, flavor, &set.template.spec));
                rivals.flat_map(|(_, asked)| asked).filter(|it| it.0 == resource).map(|it| it.1).sum()
            };
            let is_enough = |flavor: Str| {
                suits(cx.store, group, flavor, &set.template.spec)
                    && room::serves(cx.cluster, queue, flavor, set)
                    && asked()
                        .all(|&(resource, _)| has_room(QuotaSlot { flavor, resource }, at_worst(flavor, resource)))
            };
            if asked().next().is_some() {
                let flavor = group.flavors.iter().map(|flavor| flavor.name).find(|flavor| is_enough(*flavor))?;
                for &(resource, amount) in asked() {
                    usage::accumulate(&mut demand, QuotaSlot { flavor, resource }, amount);
                }
            }
        }
    }
    Some(demand)
}

/// False only where every release rules the flavor out.
pub fn may_suit(store: &Store, flavor: Str, pod: &PodSpec) -> bool {
    store.named::<ResourceFlavor>(flavor).is_none_or(|flavor| {
        pod.node_selector.iter().all(|(key, value)| flavor.spec.node_labels.get(&key).is_none_or(|own| own == value))
    })
}
