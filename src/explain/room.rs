//! Why a Workload whose quota is free finds no room in a topology domain.

use std::fmt;

use itertools::Itertools;

use super::Cause;
use crate::{
    api::{ClusterQueue, PodSet, Str, Workload},
    events::Cluster,
    judge::arithmetic::{self, Footprint, Occupancy, QuotaAmount, SiteView},
};

/// What the Nodes of one flavor lack for one pod set.
#[derive(Clone, Debug)]
pub struct RoomShortage {
    pub flavor: Str,
    /// The level of which it requires one domain.
    pub level: Option<Str>,
    pub pods: QuotaAmount,
    /// The size and level of its outermost slices.
    pub slices: Option<(i32, Str)>,
    /// The most Pods that one domain, or else the whole site, has room for.
    pub room: QuotaAmount,
    /// That domain, where there is one.
    pub roomiest: String,
}

/// The first pod set for which no flavor has room, even with its other pod sets left aside. `if_empty` asks the same of
/// Nodes with nothing on them.
pub fn cause(
    cluster: &Cluster,
    occupancy: &Occupancy,
    workload: &Workload,
    queue: &ClusterQueue,
    if_empty: bool,
) -> Option<Cause> {
    workload.spec.pod_sets.iter().find_map(|set| {
        let each = Footprint::of(&cluster.store, workload, set).amounts;
        let groups = queue.spec.resource_groups.iter();
        let groups = groups.filter(|group| each.iter().any(|(resource, _)| group.covered_resources.contains(resource)));
        let suitable = groups.flat_map(|group| &group.flavors).map(|flavor| flavor.name).filter(|flavor| {
            arithmetic::serves(cluster, queue, *flavor, set)
                && arithmetic::may_suit(&cluster.store, *flavor, &set.template.spec)
        });
        let site = |flavor| occupancy.site(&cluster.store, arithmetic::topology_of(cluster, flavor).map(|_| flavor)?);
        let sites = suitable.map(site).collect::<Option<Vec<_>>>().filter(|sites| !sites.is_empty())?;
        if sites.iter().all(|site| site.leaves.is_empty()) {
            // A dump may lack only its Nodes, so what its quota shows comes first.
            return (!if_empty).then(|| Cause::NoNodes(sites.iter().map(|site| site.flavor).collect()));
        }
        let views = sites.into_iter().map(|site| SiteView::new(cluster, site, (!if_empty).then_some(occupancy)));
        let shortages = views.map(|view| shortage(&view, workload, set, &each)).collect::<Option<_>>()?;
        Some(Cause::NoRoom { pod_set: set.name, shortages, if_empty })
    })
}

fn shortage(view: &SiteView, workload: &Workload, set: &PodSet, each: &arithmetic::Amounts) -> Option<RoomShortage> {
    let (roomiest, request) = (view.roomiest(set, each)?, arithmetic::explicit_request(set));
    let slices = request.and_then(|request| request.slices().first().map(|it| (it.size, it.topology)));
    let pods = arithmetic::least_count(workload, set);
    // A short last slice may fit where no whole one does.
    let in_whole_slices = pods - pods % slices.map_or(1, |(size, _)| size.into());
    (roomiest.pods < in_whole_slices).then(|| RoomShortage {
        flavor: view.site.flavor,
        level: request.and_then(|request| request.required),
        pods,
        slices,
        room: roomiest.pods,
        roomiest: view.site.name(roomiest.path),
    })
}

/// What a pod set asks of a topology, if no flavor of the queue offers it.
pub fn unserved(cluster: &Cluster, queue: &ClusterQueue, set: &PodSet) -> Option<Cause> {
    let request = arithmetic::explicit_request(set)?;
    let slices = request.slices();
    let levels = request.required.or(request.preferred).into_iter().chain(slices.iter().map(|it| it.topology));
    let is_served = arithmetic::flavor_names(queue).any(|flavor| arithmetic::serves(cluster, queue, flavor, set));
    (!is_served).then(|| Cause::NoTopology { queue: queue.meta.name, levels: levels.unique().collect() })
}

impl fmt::Display for RoomShortage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { flavor, level, pods, slices, room, roomiest } = self;
        write!(f, "room for {pods} Pod{}", if *pods == 1 { "" } else { "s" })?;
        level.iter().try_for_each(|level| write!(f, " in one {level}"))?;
        slices.iter().try_for_each(|(size, level)| write!(f, ", in slices of {size} to a {level},"))?;
        match level {
            _ if *room == 0 => write!(f, " of flavor {flavor}, which has none"),
            Some(_) => write!(f, " of flavor {flavor}, where {roomiest} has the most, for {room}"),
            None => write!(f, " of flavor {flavor}, whose Nodes have room for {room}"),
        }
    }
}
