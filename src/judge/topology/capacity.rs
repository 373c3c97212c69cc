//! `capacity-respected`: what is newly assigned to a domain fits there, beside all that it holds already.

use super::{
    occupancy::{self, Occupancy, RoomClaim},
    room::SiteView,
    site::{Leaf, LeafId},
};
use crate::{
    api::{Str, Typed, Workload},
    apiserver::Read,
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{CAPACITY_RESPECTED, several},
        quota::usage::{self, QuotaAmount},
    },
};

const RIVALS_NAMED: usize = 3;

/// Judges a write by Kueue, which the books have already taken in.
pub fn check(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let Some(occupancy) = &cx.totals.occupancy else { return };
    let recent = &cx.past.recent;
    if occupancy::holds_same_room(Some(old), Some(new)) || recent.rules_edited || !recent.knew_quota(new.key()) {
        return;
    }
    for claim in occupancy.claims(new.key()) {
        let Some(site) = occupancy.site(cx.store, claim.flavor) else { continue };
        let view = SiteView::new(cx.cluster, site, Some(occupancy));
        let leaves = claim.leaves().filter(|(leaf, _)| pods_in(old, *leaf) < pods_in(new, *leaf));
        let leaves = leaves.filter_map(|(leaf, pods)| Some((site.leaf(leaf)?, pods)));
        for (leaf, pods) in leaves.filter(|(leaf, _)| recent.knew_leaf(site, leaf)) {
            if let Some((rule, what)) = excess(cx, occupancy, &view, new, claim, leaf) {
                let (pods, name) = (several(pods, "Pod"), site.name(&leaf.path));
                let message = format!("{}, which assigned {pods} to {name}. {what}", cx.sent(exchange));
                return cx.flag(CAPACITY_RESPECTED, rule, new.key(), message);
            }
        }
    }
}

/// How many Pods a Workload that holds quota has in a leaf.
pub fn pods_in(workload: &Workload, leaf: LeafId) -> i64 {
    let domains = workload.topology_assignments().filter(|_| usage::holds_quota(workload)).flat_map(|it| &it.1.domains);
    domains.filter(|domain| LeafId::of(&domain.values) == leaf).map(|domain| i64::from(domain.count)).sum()
}

fn excess(
    cx: &CheckContext,
    occupancy: &Occupancy,
    view: &SiteView,
    workload: &Workload,
    claim: &RoomClaim,
    leaf: &Leaf,
) -> Option<(&'static str, String)> {
    // A leaf with no Node that can take Pods is left to `topology-respected`.
    occupancy.usage(leaf.id).filter(|usage| usage.doubts == 0).and(leaf.schedulable().next())?;
    let left = |resource: Str| leaf.schedulable().map(|node| view.left_on(node, resource)).sum::<QuotaAmount>();
    let mut resources = claim.each.amounts.iter().map(|(resource, _)| *resource);
    let resource = resources.find(|resource| view.assigned(leaf, *resource) > left(*resource))?;
    let (assigned, whole) = (view.assigned(leaf, resource), leaf.allocatable(resource));
    let rule = if assigned > whole { "assigned more than a domain has" } else { "assigned room that other Pods take" };
    let quantity = |amount| usage::quantity(resource, amount);
    let mut what = format!("That has {} {resource}, and {} is now assigned", quantity(whole), quantity(assigned));
    if left(resource) < whole {
        what += &format!(" while other Pods take {}", quantity(whole - left(resource)));
    }
    let is_rival = |it: &&Workload| it.key() != workload.key() && usage::is_charged(it) && pods_in(it, leaf.id) > 0;
    let rivals = Vec::from_iter(cx.store.list().filter(is_rival).take(RIVALS_NAMED).map(|it| it.key().to_string()));
    what.extend((!rivals.is_empty()).then(|| format!(". It is shared with {}", rivals.join(" and "))));
    Some((rule, what + "."))
}
