//! `topology-respected`: an assignment places every Pod, on Nodes that can take it, as close together as is required.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    capacity, occupancy, room,
    site::{LeafId, Site},
};
use crate::{
    api::{DomainAssignment, PodSet, PodSetAssignment, Str, TopologyRequest, Typed, Workload},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{TOPOLOGY_RESPECTED, several},
        quota::usage,
    },
    releases::{Component, KueueGate},
};

/// A rule, and how an assignment breaks it.
type Flaw = Option<(&'static str, String)>;

/// Judges a write by Kueue.
pub fn check(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let (recent, admits) = (&cx.past.recent, new.is_admitted() && !old.is_admitted());
    if cx.totals.occupancy.is_none()
        || !admits && occupancy::holds_same_room(Some(old), Some(new))
        || !usage::is_charged(new)
        || recent.rules_edited
        || recent.respecified.contains(&new.key())
        || !cx.has(Component::Kueue, KueueGate::TopologyAwareScheduling)
    {
        return;
    }
    for assigned in new.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments) {
        let Some(set) = occupancy::pod_set(new, assigned) else { continue };
        let flaw = incomplete(new, set, assigned).or_else(|| {
            let site = cx.totals.occupancy.as_ref()?.site(cx.store, occupancy::topology_flavor(cx.store, assigned)?)?;
            // Nodes may have been relabelled under the part of an assignment that is kept.
            let was_apart = || usage::holds_quota(old) && apart(cx, site, old, set).is_some();
            unsuitable(cx, site, old, set, assigned).or_else(|| apart(cx, site, new, set).filter(|_| !was_apart()))
        });
        if let Some((rule, what)) = flaw {
            let message = format!("{}, after which the pod set {} {what}.", cx.sent(exchange), set.name);
            return cx.flag(TOPOLOGY_RESPECTED, rule, new.key(), message);
        }
    }
}

fn incomplete(workload: &Workload, set: &PodSet, assigned: &PodSetAssignment) -> Flaw {
    let count = i64::from(assigned.count.unwrap_or(set.count));
    let Some(assignment) = &assigned.topology_assignment else {
        let is_owed = workload.is_admitted() && count > 0 && room::explicit_request(set).is_some();
        return is_owed.then(|| ("not assigned", "is admitted with no domain, although it asks for a topology".into()));
    };
    let placed: i64 = assignment.domains.iter().map(|domain| i64::from(domain.count)).sum();
    let what = || format!("is admitted for {} and has domains for {placed}", several(count, "Pod"));
    (placed != count).then(|| ("wrong number of Pods assigned", what()))
}

/// Judges the domains that are new to the Workload.
fn unsuitable(cx: &CheckContext, site: &Site, old: &Workload, set: &PodSet, assigned: &PodSetAssignment) -> Flaw {
    let mut domains = assigned.topology_assignment.iter().flat_map(|assignment| &assignment.domains);
    domains.find_map(|domain| {
        let id = Some(LeafId::of(&domain.values)).filter(|id| capacity::pods_in(old, *id) == 0)?;
        let why = match site.leaf(id) {
            None => cx.past.recent.touched_nodes.is_empty().then_some("is no domain of its flavor")?,
            Some(leaf) if !cx.past.recent.knew_leaf(site, leaf) => return None,
            // An admission check may have given the Pods more tolerations.
            Some(leaf)
                if site.has_hosts() && old.status.admission_checks.iter().all(|it| it.pod_set_updates.is_empty()) =>
            {
                site.repels(&leaf.nodes[0], &set.template.spec)?
            }
            Some(leaf) => {
                leaf.schedulable().next().is_none().then_some("has no Node that is ready and not cordoned")?
            }
        };
        Some(("unsuitable domain", format!("is assigned to {}, which {why}", domain.values.iter().join("/"))))
    })
}

/// Holds a pod set to its required level, together with the rest of its group, and to its slices.
fn apart(cx: &CheckContext, site: &Site, workload: &Workload, set: &PodSet) -> Flaw {
    let request = room::explicit_request(set)?;
    let domains_of = |is_wanted: &dyn Fn(&PodSet) -> bool| {
        let sets =
            workload.topology_assignments().filter(|it| occupancy::pod_set(workload, it.0).is_some_and(is_wanted));
        Vec::from_iter(sets.flat_map(|(_, assignment)| &assignment.domains))
    };
    let group = |set: &PodSet| set.topology_request.as_ref()?.pod_set_group_name;
    let own = domains_of(&|other| other.name == set.name);
    let scattered = |rule, with: &str, domains: &[&DomainAssignment]| {
        let level = request.required?;
        let (pods, _) = pods_by_domain(cx, site, level, domains)?;
        let names = pods.keys().map(|path| site.name(path)).join(" and ");
        (pods.len() > 1).then(|| (rule, format!("requires one {level}{with}, and lies in {names}")))
    };
    scattered("required level not kept", "", &own)
        .or_else(|| {
            let name = group(set)?;
            scattered("group not kept together", " with its group", &domains_of(&|other| group(other) == Some(name)))
        })
        .or_else(|| split_slice(cx, site, request, &own))
}

/// Only the last slice may be short.
fn split_slice(cx: &CheckContext, site: &Site, request: &TopologyRequest, domains: &[&DomainAssignment]) -> Flaw {
    request.slices().iter().filter(|layer| layer.size > 0).find_map(|layer| {
        let (pods, true) = pods_by_domain(cx, site, layer.topology, domains)? else { return None };
        let size = i64::from(layer.size);
        let uneven = Vec::from_iter(pods.iter().filter(|(_, pods)| *pods % size != 0));
        let shares = uneven.iter().map(|(path, pods)| format!("{pods} in {}", site.name(path))).join(" and ");
        let what = format!("requires each slice of {size} Pods to lie in one {}, and has {shares}", layer.topology);
        (uneven.len() > 1).then_some(("slice not kept together", what))
    })
}

/// The Pods in each domain of a level, and whether that is all of them. A leaf that is gone, or that Kueue may have
/// seen with other labels, is left out.
fn pods_by_domain<'a>(
    cx: &CheckContext,
    site: &'a Site,
    level: Str,
    domains: &[&DomainAssignment],
) -> Option<(BTreeMap<&'a [Str], i64>, bool)> {
    let (depth, mut pods, mut is_whole) = (site.depth(level)?, BTreeMap::new(), true);
    for domain in domains {
        match site.leaf(LeafId::of(&domain.values)).filter(|leaf| cx.past.recent.knew_leaf(site, leaf)) {
            Some(leaf) => *pods.entry(&leaf.path[..depth]).or_default() += i64::from(domain.count),
            None => is_whole = false,
        }
    }
    Some((pods, is_whole))
}
