//! Another place for the Pods of a failed Node, beside those that stay: `findReplacementAssignment`.

use super::{
    placement::{path_text, pods_by_domain, put_tail_last},
    request::{Layout, PodSetRequest},
    snapshot::{Misfit, Search},
    tree::TopologyTree,
};
use crate::{
    api::{DomainAssignment, SliceConstraint, TopologyAssignment, TopologyRequest, Workload},
    releases::{KueueGate, KueueTas},
};

impl Search<'_> {
    /// The pod set's whole assignment after the repair, if it has one.
    pub(super) fn replace(
        &mut self,
        workload: &Workload,
        request: &PodSetRequest,
    ) -> Result<Option<TopologyAssignment>, Misfit> {
        let Some((_, old)) = workload.topology_assignments().find(|(it, _)| it.name == request.name) else {
            return Ok(None);
        };
        if workload.is_owned_by_single_pod() && self.release.has(KueueGate::SkipReassignmentForPodOwnedWorkloads) {
            return Ok(Some(old.clone()));
        }
        let (failed, tree) = (workload.status.unhealthy_nodes[0].name, self.site.tree.clone());
        let misfit = |reason| Misfit { at: request.at, reason };
        let (lost, kept): (Vec<_>, Vec<_>) = old.domains.iter().cloned().partition(|domain| domain.name() == failed);
        if let Some(stale) = kept.iter().find(|domain| tree.find(&domain.values).is_none()) {
            return Err(misfit(format!(
                "Cannot replace the node, because the existing topologyAssignment is invalid, as it contains the stale \
                 domain {}",
                stale.values.first().copied().unwrap_or_default()
            )));
        }
        let mut missing = PodSetRequest { count: lost.last().map_or(0, |domain| domain.count), ..request.clone() };
        let layout = Layout::new(&tree, &request.topology, missing.count, self.release).map_err(misfit)?;
        let within = self.required_replacement_domain(&layout, &kept);
        if within.is_none()
            && layout.is_required
            && !kept.is_empty()
            && self.release.has(KueueTas::ReplacementNeedsDomain)
        {
            let why = "required topology domain of the remaining assignment cannot be determined";
            return Err(misfit(format!("cannot replace the node: {why}")));
        }
        if within.is_some() && missing.count % layout.slice_size() != 0 {
            keep_dividing_layer(&mut missing.topology, missing.count);
        }
        let found = self.place(&missing, None, within.as_deref())?.workers;
        if found.domains.is_empty() {
            return Err(misfit(format!("cannot find replacement assignment for unhealthy node: {failed}")));
        }
        self.assume(request, &found);
        let mut domains = merge(&tree, kept, &found.domains);
        if self.release.has(KueueGate::TASPartialSlices) && !put_tail_last(&tree, &layout, &mut domains) {
            return Err(misfit(format!("cannot replace the node {failed} without splitting a PodSet slice")));
        }
        Ok(Some(TopologyAssignment { levels: found.levels, domains: domains.into() }))
    }

    /// The domain of the innermost slice that the failure broke, or else the one that the pod set requires.
    fn required_replacement_domain(&self, layout: &Layout, kept: &[DomainAssignment]) -> Option<String> {
        let (tree, missing) = (&self.site.tree, layout.count);
        let is_broken = |(_, size): &&(usize, i32)| missing % size != 0;
        let domain = match layout.layers.iter().rfind(is_broken).filter(|_| missing % layout.slice_size() != 0) {
            Some(&(level, size)) => {
                let counts = pods_by_domain(tree, kept, level);
                let total = counts.iter().fold(missing, |total, (_, pods)| total.saturating_add(*pods));
                let tail = if self.release.has(KueueGate::TASPartialSlices) { total % size } else { 0 };
                let last = counts.last()?.0;
                counts
                    .iter()
                    .find(|(id, pods)| pods.saturating_add(missing) % size == if *id == last { tail } else { 0 })?
                    .0
            }
            None => tree.ancestor(tree.find(&kept.first().filter(|_| layout.is_required)?.values)?, layout.level),
        };
        // Upstream knows a host by its name alone, and so finds no path that leads to it.
        let domain = &tree.domains[domain];
        Some(path_text(if domain.name.is_empty() { &domain.path } else { &domain.name }))
    }
}

/// Part of a slice is placed in the innermost slices that divide it, or else Pod by Pod.
fn keep_dividing_layer(request: &mut TopologyRequest, count: i32) {
    let layer = request.slices().iter().rfind(|layer| count % layer.size == 0).cloned();
    request.podset_slice_required_topology_constraints = Default::default();
    request.pod_set_slice_required_topology = layer.as_ref().map(|layer| layer.topology);
    request.pod_set_slice_size = Some(layer.map_or(1, |SliceConstraint { size, .. }| size));
}

/// `mergeTopologyAssignments`.
fn merge(tree: &TopologyTree, mut domains: Vec<DomainAssignment>, added: &[DomainAssignment]) -> Vec<DomainAssignment> {
    for new in added {
        match domains.iter_mut().find(|domain| domain.values == new.values) {
            Some(domain) => domain.count = domain.count.saturating_add(new.count),
            None => domains.push(new.clone()),
        }
    }
    domains.sort_by_cached_key(|domain| tree.find(&domain.values).map(|id| path_text(&tree.domains[id].path)));
    domains
}
