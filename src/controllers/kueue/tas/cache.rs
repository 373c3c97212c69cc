//! What the scheduler's cache knows of Topologies, Nodes and the room in use: `tasCache`.

use std::collections::BTreeMap;

use super::{
    site::Site,
    snapshot::TasSnapshot,
    usage::{PodRequests, TopologyUsage},
};
use crate::{
    api::{Key, List, Lookup, Node, ResourceFlavorSpec, Shared, Str, Unhashed},
    releases::{KueueGate, KueueTas, Release},
};

#[derive(Clone, Debug, Default, Hash)]
pub struct TasCache {
    /// The levels of each Topology.
    topologies: BTreeMap<Str, List<Str>>,
    /// The flavors that name one.
    flavors: BTreeMap<Str, Shared<ResourceFlavorSpec>>,
    /// The Nodes that are ready and not cordoned.
    nodes: Shared<Lookup<Str, Node>>,
    /// The Node and the requests of each Pod that runs without an assignment.
    non_tas_pods: Lookup<Key, (Str, PodRequests)>,
    workloads: Lookup<Key, List<TopologyUsage>>,
    /// Built when it is next needed after a change of Nodes, flavors or Topologies.
    sites: Unhashed<Option<TasSnapshot>>,
}

impl TasCache {
    pub fn is_tas_flavor(&self, name: Str) -> bool {
        self.flavors.contains_key(&name)
    }

    /// The Topology that a flavor names, if there is none of that name.
    pub fn missing_topology(&self, flavor: Str) -> Option<Str> {
        self.flavors.get(&flavor)?.topology_name.filter(|name| !self.topologies.contains_key(name))
    }

    pub fn flavors_of_topology(&self, topology: Str) -> Vec<Str> {
        self.flavors.iter().filter(|(_, spec)| spec.topology_name == Some(topology)).map(|(name, _)| *name).collect()
    }

    /// The flavors whose labels and levels a Node has.
    pub fn flavors_of_node(&self, node: &Node) -> Vec<Str> {
        self.complete_flavors().filter(|(_, spec, levels)| matches_flavor(node, spec, levels)).map(|it| it.0).collect()
    }

    fn complete_flavors(&self) -> impl Iterator<Item = (Str, &Shared<ResourceFlavorSpec>, &List<Str>)> {
        let flavors = self.flavors.iter();
        flavors.filter_map(|(name, spec)| Some((*name, spec, self.topologies.get(&spec.topology_name?)?)))
    }

    pub fn set_topology(&mut self, name: Str, levels: Option<List<Str>>) {
        self.topologies.remove(&name);
        self.topologies.extend(levels.filter(|levels| !levels.is_empty()).map(|levels| (name, levels)));
        self.sites.0 = None;
    }

    pub fn set_flavor(&mut self, name: Str, spec: Option<Shared<ResourceFlavorSpec>>, release: &Release) {
        if spec.is_none() && !release.has(KueueTas::RecreatedFlavorCharged) {
            self.forget_usage_of_flavor(name);
        }
        self.flavors.remove(&name);
        self.flavors.extend(spec.map(|spec| (name, spec)));
        self.sites.0 = None;
    }

    /// A Workload is counted again only at its next change.
    fn forget_usage_of_flavor(&mut self, name: Str) {
        for key in Vec::from_iter(self.workloads.sorted().into_iter().map(|(key, _)| *key)) {
            self.workloads.entry(key).or_default().retain(|usage| usage.flavor != name);
        }
    }

    /// `SyncNode`. Returns whether that changes anything for the scheduler.
    pub fn sync_node(&mut self, name: Str, node: Option<&Node>) -> bool {
        let node = node.filter(|node| node.is_schedulable());
        let essence =
            |node: &Node| (node.meta.labels.clone(), node.spec.taints.clone(), node.status.allocatable.clone());
        if self.nodes.get(&name).map(essence) == node.map(essence) {
            return false;
        }
        match node {
            Some(node) => self.nodes.insert(name, node.clone()),
            None => self.nodes.remove(&name),
        };
        self.sites.0 = None;
        true
    }

    /// Returns the Node on which that frees room.
    pub fn set_non_tas_pod(&mut self, key: Key, place: Option<(Str, PodRequests)>) -> Option<Str> {
        let old = self.non_tas_pods.remove(&key);
        for (sign, place) in [(-1, &old), (1, &place)] {
            if let Some(((node, requests), sites)) = place.as_ref().zip(self.sites.0.as_mut()) {
                sites.add_non_tas_usage(*node, requests, sign);
            }
        }
        let freed = old.filter(|old| Some(old) != place.as_ref()).map(|(node, _)| node);
        place.into_iter().for_each(|place| _ = self.non_tas_pods.insert(key, place));
        freed
    }

    pub fn add_workload(&mut self, key: Key, usage: List<TopologyUsage>) {
        self.sites.0.iter_mut().for_each(|sites| sites.add_reserved_usage(&usage, 1));
        self.workloads.insert(key, usage);
    }

    pub fn remove_workload(&mut self, key: Key) {
        if let Some((usage, sites)) = self.workloads.remove(&key).zip(self.sites.0.as_mut()) {
            sites.add_reserved_usage(&usage, -1);
        }
    }

    /// A cache with no such flavor, or with its sites at hand, is left unchanged and so keeps its hash.
    pub fn snapshot(cache: &mut Shared<Self>, release: &Release) -> TasSnapshot {
        if cache.sites.0.is_none() && !cache.flavors.is_empty() {
            let sites = cache.build_sites(release);
            cache.sites.0 = Some(sites);
        }
        cache.sites.0.clone().unwrap_or_default()
    }

    fn build_sites(&self, release: &Release) -> TasSnapshot {
        let nodes = self.nodes.sorted();
        let site = |(name, spec, levels): (Str, &Shared<ResourceFlavorSpec>, &List<Str>)| {
            let own = nodes.iter().map(|(_, node)| *node).filter(|node| matches_flavor(node, spec, levels));
            Site::new(name, spec.clone(), levels.clone(), &Vec::from_iter(own), release)
        };
        let shares_hosts = release.has(KueueGate::TASHandleOverlappingFlavors);
        let mut sites = TasSnapshot::new(self.complete_flavors().map(site).collect(), shares_hosts);
        for (_, (node, requests)) in self.non_tas_pods.sorted() {
            sites.add_non_tas_usage(*node, requests, 1);
        }
        self.workloads.sorted().into_iter().for_each(|(_, usage)| sites.add_reserved_usage(usage, 1));
        sites
    }
}

/// `NodeMatchesFlavor`, to which a missing label equals an empty one.
fn matches_flavor(node: &Node, flavor: &ResourceFlavorSpec, levels: &[Str]) -> bool {
    flavor.node_labels.iter().all(|(key, value)| node.meta.labels.value(&key) == *value)
        && levels.iter().all(|level| node.meta.labels.contains(level))
}
