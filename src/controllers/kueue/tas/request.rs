//! What one pod set asks of a flavor's domains, and what that comes to in the levels of one Topology.

use super::{
    tree::TopologyTree,
    usage::{PodRequests, single_pod_requests},
};
use crate::{
    api::{Affinity, Labels, List, PodSet, Shared, SliceConstraint, Str, Toleration, TopologyRequest, Workload},
    controllers::kueue::workload::matching_checks,
    releases::{KueueGate, Release},
};

/// `TASPodSetRequests`.
#[derive(Clone, Debug)]
pub struct PodSetRequest {
    /// Its position among the Workload's pod sets.
    pub at: usize,
    pub name: Str,
    pub flavor: Str,
    pub count: i32,
    pub topology: Shared<TopologyRequest>,
    pub pod: PodShape,
}

/// All of a Pod that decides where it can go.
#[derive(Clone, Debug, Hash)]
pub struct PodShape {
    pub requests: PodRequests,
    pub node_selector: Labels,
    pub tolerations: List<Toleration>,
    pub affinity: Option<Shared<Affinity>>,
}

impl PodSetRequest {
    pub fn new(workload: &Workload, at: usize, flavor: Str, count: i32, release: &Release) -> Self {
        let PodSet { name, template, topology_request, .. } = &workload.spec.pod_sets[at];
        let mut pod = PodShape {
            requests: single_pod_requests(&template.spec, release),
            node_selector: template.spec.node_selector.clone(),
            tolerations: template.spec.tolerations.clone(),
            affinity: template.spec.affinity.clone(),
        };
        let updates = matching_checks(workload, "Ready").flat_map(|check| &check.pod_set_updates);
        for update in updates.filter(|update| update.name == *name) {
            pod.node_selector.merge(&update.node_selector);
            pod.tolerations.extend(update.tolerations.iter().cloned());
        }
        Self { at, name: *name, flavor, count, topology: topology_request.clone().unwrap_or_default(), pod }
    }
}

/// How a pod set is to lie in one tree.
#[derive(Clone, Debug, Hash)]
pub struct Layout {
    pub count: i32,
    /// The level at which one domain should hold it all.
    pub level: usize,
    pub is_required: bool,
    pub is_unconstrained: bool,
    /// The level and the size of each layer of slices, outermost first. Without slices, each Pod is one.
    pub layers: Vec<(usize, i32)>,
    /// The Pods of a last slice that is short, in a release that places one.
    pub tail: i32,
}

/// `levelKey`.
fn level_key(tree: &TopologyTree, request: &TopologyRequest) -> Option<Str> {
    let highest = || (!request.slices().is_empty()).then(|| tree.levels[0]);
    let lowest = || (request.unconstrained == Some(true)).then(|| tree.levels[tree.lowest_level()]);
    request.required.or(request.preferred).or_else(highest).or_else(lowest)
}

/// `HasLevel`.
pub fn has_level(tree: &TopologyTree, request: &TopologyRequest) -> bool {
    level_key(tree, request).and_then(|key| tree.level(key)).is_some()
        && request.slices().iter().all(|layer| tree.level(layer.topology).is_some())
}

impl Layout {
    /// A request that asks for nothing is implied, and may go anywhere.
    pub fn new(tree: &TopologyTree, request: &TopologyRequest, count: i32, release: &Release) -> Result<Self, String> {
        let (slices, is_implied) = (request.slices(), !request.is_explicit());
        if slices.iter().any(|layer| layer.size <= 0) {
            return Err("slice topology requested, but slice size not provided".into());
        }
        let key = level_key(tree, request).or(is_implied.then(|| tree.levels[tree.lowest_level()]));
        let key = key.ok_or("topology level not specified")?;
        let level = tree.level(key).ok_or_else(|| format!("no requested topology level: {key}"))?;
        let layers = resolve_layers(tree, &slices)?;
        if level > layers[0].0 {
            return Err(format!("podset slice topology {} is above the podset topology {key}", slices[0].topology));
        }
        let is_sliced_only = request.required.or(request.preferred).is_none() && !slices.is_empty();
        let has_tail = slices.len() == 1 && release.has(KueueGate::TASPartialSlices);
        Ok(Self {
            count,
            level,
            is_required: request.required.is_some(),
            is_unconstrained: is_implied || is_sliced_only || request.unconstrained == Some(true),
            tail: if has_tail { count % layers[0].1 } else { 0 },
            layers,
        })
    }

    pub fn slice_level(&self) -> usize {
        self.layers[0].0
    }

    pub fn slice_size(&self) -> i32 {
        self.layers[0].1
    }

    /// The number of whole slices.
    pub fn slices(&self) -> i32 {
        self.count / self.slice_size()
    }

    /// How many Pods go together into a domain of this level.
    pub fn unit_at(&self, level: usize) -> i32 {
        self.layers.iter().find(|(own, _)| level <= *own).map_or(1, |(_, size)| *size)
    }
}

fn resolve_layers(tree: &TopologyTree, slices: &[SliceConstraint]) -> Result<Vec<(usize, i32)>, String> {
    let mut layers: Vec<(usize, i32)> = Vec::new();
    for &SliceConstraint { topology, size, .. } in slices {
        let what = if layers.is_empty() { "slices" } else { "additional slice layer" };
        let level =
            tree.level(topology).ok_or_else(|| format!("no requested topology level for {what}: {topology}"))?;
        match layers.last() {
            Some(&(outer, _)) if level <= outer => {
                return Err(format!("{what} topology {topology} must be at a lower level than {}", tree.levels[outer]));
            }
            Some(&(_, outer)) if outer % size != 0 => {
                return Err(format!("{what} size {size} must evenly divide parent layer size {outer}"));
            }
            _ => layers.push((level, size)),
        }
    }
    if layers.is_empty() {
        layers.push((tree.lowest_level(), 1));
    }
    Ok(layers)
}
