//! What one cycle decides on: the cache as it stands, with a private copy of usage.

use crate::{
    api::{ClusterQueueSpec, KueueConfig, Str},
    controllers::kueue::{
        cache::{CachedQueue, Holder, Ledger, NodeId, QuotaCache},
        workload::Info,
    },
    releases::{KueueCore, Release, Switch},
};

pub struct Snapshot<'a> {
    pub quota: &'a QuotaCache,
    pub ledger: Ledger,
    pub release: &'a Release,
    pub config: &'a KueueConfig,
}

/// A head, in the ClusterQueue that it waits in.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub info: &'a Info,
    pub node: NodeId,
    pub spec: &'a ClusterQueueSpec,
}

/// A Workload whose quota a head would take.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub holder: &'a Holder,
    pub node: NodeId,
    /// The reason of its condition `Preempted`. Empty for a slice that the head replaces.
    pub reason: &'static str,
}

impl<'a> Snapshot<'a> {
    pub fn has(&self, switch: impl Switch) -> bool {
        self.release.has(switch)
    }

    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.ledger.tree.nodes[node].parent
    }

    pub fn name(&self, node: NodeId) -> Str {
        self.ledger.tree.nodes[node].name
    }

    pub fn queue(&self, node: NodeId) -> Option<&'a CachedQueue> {
        self.quota.queue(self.name(node))
    }

    /// `buildCQPath`.
    pub fn path(&self, node: NodeId) -> String {
        self.ledger.tree.lineage(node).fold(String::new(), |below, node| format!("/{}{below}", self.name(node)))
    }

    /// `SimulateWorkloadUsageRemoval`: answers a question of a preemptor's queue as if its targets were gone.
    pub fn after_removing<R>(&mut self, queue: NodeId, targets: &[Target], ask: impl FnOnce(&Ledger) -> R) -> R {
        let is_misplaced = self.has(KueueCore::VictimsRemovedFromOwnQueue);
        let place = |target: &Target| if is_misplaced { queue } else { target.node };
        targets.iter().for_each(|target| self.ledger.remove(place(target), &target.holder.usage));
        let answer = ask(&self.ledger);
        targets.iter().for_each(|target| self.ledger.add(place(target), &target.holder.usage));
        answer
    }
}
