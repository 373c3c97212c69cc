//! The part of `fitting-work-is-admitted` that asks whether a domain surely has room.

use std::time::Duration;

use super::{
    occupancy::{Amounts, Footprint, Occupancy},
    room::{self, SiteView},
};
use crate::{
    api::{ClusterQueue, PodSet, Str, Typed, Workload},
    apiserver::Read,
    judge::{
        context::CheckContext,
        evidence::MISSING_TIMER,
        quota::{
            fit::{self, SetRequests},
            pending,
            usage::{self, QuotaAmount, QuotaSlot},
        },
    },
    releases::{Component, KueueGate},
};

/// Kueue looks every 10 s for room that other Pods have left.
pub const VACANCY_LAG: Duration = Duration::from_secs(13);

/// Whether a pod set of the Workload could be given a flavor with a Topology.
pub fn needs_room(cx: &CheckContext, queue: &ClusterQueue, workload: &Workload) -> bool {
    let mut placed = fit::flavor_names(queue).filter(|flavor| room::topology_of(cx.cluster, *flavor).is_some());
    cx.totals.occupancy.is_some()
        && placed.any(|it| workload.spec.pod_sets.iter().any(|set| room::serves(cx.cluster, queue, it, set)))
}

/// Whether a Workload of another queue may keep room back for itself: a preemptor whose victims have yet to go, or the
/// blocked head of a StrictFIFO queue. Queues share Nodes without sharing a cohort.
pub fn is_room_kept_back(cx: &CheckContext, own: &ClusterQueue) -> bool {
    cx.store.list::<ClusterQueue>().filter(|other| other.meta.name != own.meta.name).any(|other| {
        let is_blocked = fit::is_strict(other) && pending::has_backlog(cx, other);
        (is_blocked || cx.totals.holdings(other.meta.name).leaving > 0)
            && fit::flavor_names(other).any(|flavor| room::topology_of(cx.cluster, flavor).is_some())
    })
}

/// Whether each pod set has room once the victims have gone, in every flavor that it could be given and wherever the
/// earlier pod sets are put. Then no order of trying flavors or domains can miss a fit.
pub fn has_room(
    cx: &CheckContext,
    queue: &ClusterQueue,
    workload: &Workload,
    asked: &SetRequests,
    victims: &[&Workload],
) -> bool {
    let Some(occupancy) = cx.totals.occupancy.as_ref().filter(|_| !awaits_vacancy(cx)) else { return false };
    let mut earlier = Vec::new();
    workload.spec.pod_sets.iter().zip(asked).all(|(set, asked)| {
        let each = Footprint::of(cx.store, workload, set).amounts;
        let want = Want { set, asked, each: &each, count: fit::least_count(workload, set), earlier: &earlier };
        let fits = flavors(cx, queue, set, asked).is_some_and(|all| {
            all.into_iter().all(|flavor| want.fits(cx, occupancy, flavor, victims).unwrap_or(false))
        });
        earlier.push((each, usage::needed_count(workload, set).into()));
        fits
    })
}

/// Whether Kueue may have yet to notice that another Pod has left a Node.
fn awaits_vacancy(cx: &CheckContext) -> bool {
    let Some(due) = cx.totals.last_vacancy.map(|at| at + VACANCY_LAG).filter(|due| cx.cluster.now() < *due) else {
        return false;
    };
    cx.insight.filter(|_| cx.can_judge(&MISSING_TIMER)).is_none_or(|insight| {
        insight.agenda().take_while(|timer| timer.at < due).any(|timer| timer.component == Component::Kueue)
    })
}

/// The flavors with a Topology that a pod set could be given. It is `None` where Kueue needs one and may find none or
/// several, and for a group of pod sets, which Kueue places by a heuristic.
fn flavors(cx: &CheckContext, queue: &ClusterQueue, set: &PodSet, asked: &Amounts) -> Option<Vec<Str>> {
    let groups = queue.spec.resource_groups.iter();
    let groups = Vec::from_iter(groups.filter(|it| asked.iter().any(|(name, _)| it.covered_resources.contains(name))));
    let is_possible = |flavor: &Str| {
        room::topology_of(cx.cluster, *flavor).is_some() && room::serves(cx.cluster, queue, *flavor, set)
    };
    if room::explicit_request(set).is_none() && !fit::flavor_names(queue).any(|flavor| is_possible(&flavor)) {
        return Some(Vec::new());
    }
    let is_grouped = set.topology_request.as_ref().is_some_and(|it| it.pod_set_group_name.is_some());
    let ([group], false) = (&groups[..], is_grouped) else { return None };
    let names = group.flavors.iter().map(|flavor| flavor.name).filter(is_possible);
    Some(names.filter(|flavor| fit::may_suit(cx.store, *flavor, &set.template.spec)).collect())
}

/// What one pod set wants of a site.
struct Want<'a> {
    set: &'a PodSet,
    /// Its quota.
    asked: &'a Amounts,
    each: &'a Amounts,
    count: QuotaAmount,
    /// One Pod of each pod set that is placed before it, and how many there are.
    earlier: &'a [(Amounts, QuotaAmount)],
}

impl Want<'_> {
    fn fits(&self, cx: &CheckContext, occupancy: &Occupancy, flavor: Str, victims: &[&Workload]) -> Option<bool> {
        let mut view = SiteView::new(cx.cluster, occupancy.site(cx.store, flavor)?, Some(occupancy));
        view.is_by_node = cx.has(Component::Kueue, KueueGate::TASNodeFeasibilityForAllLevels);
        // Only a Workload that uses some of the same quota is a candidate for preemption.
        let competes = |victim: &&&Workload| {
            self.asked.iter().any(|&(resource, _)| usage::charge(victim, QuotaSlot { flavor, resource }) > 0)
        };
        victims.iter().filter(competes).for_each(|victim| view.free(occupancy.claims(victim.key())));
        let slices = self.set.topology_request.as_ref().map(|request| request.slices()).unwrap_or_default();
        let slice = slices.first().map_or(1, |outermost| QuotaAmount::from(outermost.size));
        let room = view.roomiest(self.set, self.each)?.pods;
        // Each place that is lost to an earlier pod set can spoil a whole slice.
        let is_whole = slice == 1 || self.count % slice == 0 && self.count == self.set.count.into();
        Some(is_whole && self.count + self.places_lost() * slice <= room)
    }

    /// How many of its Pods the earlier pod sets can displace.
    fn places_lost(&self) -> QuotaAmount {
        let displaced = |other: &Amounts| {
            let shares = self.each.iter().filter_map(|(resource, own)| {
                other.iter().find(|(name, _)| name == resource).map(|(_, amount)| (amount + own - 1) / own)
            });
            shares.max().unwrap_or(0)
        };
        self.earlier.iter().map(|(other, count)| count * displaced(other)).sum()
    }
}
