//! How many Pods of a pod set the domains of a site have room for.

use super::{
    occupancy::{Amounts, LeafUsage, Occupancy, RoomClaim},
    site::{self, Leaf, LeafId, Site},
};
use crate::{
    api::{ClusterQueue, Lookup, Node, PodSet, ResourceFlavor, Str, TopologyRequest},
    apiserver::{Read, Store},
    events::Cluster,
    judge::quota::{fit, usage::QuotaAmount},
    releases::{Component, KueueGate},
};

/// What is taken to be in use on a site.
pub struct SiteView<'a> {
    pub site: &'a Site,
    /// `None` for a site with nothing on it.
    occupancy: Option<&'a Occupancy>,
    /// The flavor whose assignments count, if not all do.
    flavor: Option<Str>,
    /// What is assumed to have been given back.
    freed: Lookup<LeafId, LeafUsage>,
    /// A leaf of several Nodes has only the room that is sure to be on one of them, and not what they add up to.
    pub is_by_node: bool,
}

/// The most that one domain has room for.
pub struct Roomiest<'a> {
    /// Empty for the whole site.
    pub path: &'a [Str],
    /// In whole slices, if any are asked for.
    pub pods: QuotaAmount,
}

fn has(cluster: &Cluster, gate: KueueGate) -> bool {
    cluster.installation(Component::Kueue).is_some_and(|kueue| kueue.release.has(gate))
}

/// The name of a flavor's Topology, if Kueue heeds it.
pub fn topology_of(cluster: &Cluster, flavor: Str) -> Option<Str> {
    let name = cluster.store.named::<ResourceFlavor>(flavor)?.spec.topology_name;
    name.filter(|_| has(cluster, KueueGate::TopologyAwareScheduling))
}

pub fn explicit_request(set: &PodSet) -> Option<&TopologyRequest> {
    set.topology_request.as_deref().filter(|request| request.is_explicit())
}

/// Whether a flavor serves what a pod set asks of a topology. Pods that ask nothing get a flavor with a Topology only
/// in a queue that has no other.
pub fn serves(cluster: &Cluster, queue: &ClusterQueue, flavor: Str, set: &PodSet) -> bool {
    let request = explicit_request(set).filter(|_| has(cluster, KueueGate::TopologyAwareScheduling));
    match (topology_of(cluster, flavor), request) {
        (None, request) => request.is_none(),
        (Some(_), None) => fit::flavor_names(queue).all(|name| topology_of(cluster, name).is_some()),
        (Some(topology), Some(request)) => has_levels(&cluster.store, topology, request),
    }
}

fn has_levels(store: &Store, topology: Str, request: &TopologyRequest) -> bool {
    let (levels, slices) =
        (store.named(topology).map(crate::api::Topology::levels).unwrap_or_default(), request.slices());
    let asked =
        Vec::from_iter(request.required.or(request.preferred).into_iter().chain(slices.iter().map(|it| it.topology)));
    asked.iter().all(|level| levels.contains(level)) && (!asked.is_empty() || request.unconstrained == Some(true))
}

impl<'a> SiteView<'a> {
    pub fn new(cluster: &Cluster, site: &'a Site, occupancy: Option<&'a Occupancy>) -> Self {
        let is_shared = site.has_hosts() && has(cluster, KueueGate::TASHandleOverlappingFlavors);
        let flavor = (!is_shared).then_some(site.flavor);
        Self { site, occupancy, flavor, freed: Lookup::default(), is_by_node: false }
    }

    pub fn free(&mut self, claims: &[RoomClaim]) {
        for claim in claims {
            claim.leaves().for_each(|(leaf, pods)| self.freed.entry(leaf).or_default().add(claim, pods, 1));
        }
    }

    pub fn assigned(&self, leaf: &Leaf, resource: Str) -> QuotaAmount {
        let of = |usage: Option<&LeafUsage>| usage.map_or(0, |usage| usage.of(self.flavor, resource));
        of(self.occupancy.and_then(|it| it.usage(leaf.id))) - of(self.freed.get(&leaf.id))
    }

    /// What the Pods that Kueue did not place leave of a Node.
    pub fn left_on(&self, node: &Node, resource: Str) -> QuotaAmount {
        site::allocatable(node, resource) - self.occupancy.map_or(0, |it| it.taken_by_others(node.meta.name, resource))
    }

    /// `None` if the request names a level that the site lacks, or its slices do not nest.
    pub fn roomiest(&self, set: &PodSet, each: &Amounts) -> Option<Roomiest<'a>> {
        let (site, request) = (self.site, set.topology_request.as_deref());
        let top = request.and_then(|it| it.required).map_or(Some(0), |level| site.depth(level))?;
        let slices = request.map(TopologyRequest::slices).unwrap_or_default();
        let layers = slices.iter().map(|it| Some((site.depth(it.topology)?, QuotaAmount::from(it.size))));
        let layers: Vec<_> = layers.collect::<Option<_>>()?;
        let preferred = request.and_then(|it| site.depth(it.preferred?)).unwrap_or(0);
        let are_nested = layers.iter().all(|(depth, size)| *depth >= top.max(preferred) && *size > 0)
            && layers.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 % pair[1].1 == 0);
        are_nested.then_some(())?;
        let domains = domains(&site.leaves, top);
        let rooms = domains.map(|it| Roomiest { path: &it[0].path[..top], pods: self.pods_in(it, &layers, set, each) });
        Some(rooms.min_by_key(|room| -room.pods).unwrap_or(Roomiest { path: &[], pods: 0 }))
    }

    /// Each layer has the depth of its level and the size of its slices.
    fn pods_in(&self, leaves: &[Leaf], layers: &[(usize, QuotaAmount)], set: &PodSet, each: &Amounts) -> QuotaAmount {
        match layers {
            [] => leaves.iter().map(|leaf| self.pods_in_leaf(leaf, set, each)).sum(),
            [(depth, size), inner @ ..] => {
                domains(leaves, *depth).map(|domain| self.pods_in(domain, inner, set, each) / size * size).sum()
            }
        }
    }

    fn pods_in_leaf(&self, leaf: &Leaf, set: &PodSet, each: &Amounts) -> QuotaAmount {
        let pods_in = |left: &dyn Fn(Str) -> QuotaAmount| {
            let counts =
                each.iter().map(|&(resource, amount)| (left(resource) - self.assigned(leaf, resource)) / amount);
            counts.min().unwrap_or(0).max(0)
        };
        let pooled = || pods_in(&|resource| leaf.schedulable().map(|node| self.left_on(node, resource)).sum());
        // An assignment does not say on which of a leaf's Nodes its Pods are, so each is taken to have them all.
        let by_node = || {
            let open = leaf.nodes.iter().filter(|node| self.site.repels(node, &set.template.spec).is_none());
            open.map(|node| pods_in(&|resource| self.left_on(node, resource))).sum()
        };
        match (self.site.has_hosts(), self.is_by_node) {
            (true, _) => by_node(),
            (false, true) => pooled().min(by_node()),
            (false, false) => pooled(),
        }
    }
}

/// The leaves of each domain at a depth.
fn domains(leaves: &[Leaf], depth: usize) -> impl Iterator<Item = &[Leaf]> {
    leaves.chunk_by(move |one, other| one.path[..depth] == other.path[..depth])
}
