//! The Node controller, which tells each Workload of its failed Nodes, and fails the Pods that wait for one in vain.

use std::{collections::BTreeSet, time::Duration};

use super::flavor_controller::notify_node_update;
use crate::{
    api::{
        Condition, HOSTNAME, Key, Kind, Node, Phase, Pod, ResourceFlavor, Str, TOPOLOGY_GATE, Toleration, Typed,
        UnhealthyNode, WORKLOAD, Workload, text,
    },
    apiserver::{Error, Index, Lock, Part},
    controllers::kueue::{
        manager::leader_aware,
        state,
        workload::{Eviction, NODE_FAILURES, evict, patch_admission_status},
    },
    releases::{KueueGate, KueueTas},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

/// How long a Node may be not ready, where a time and not its Pods' end decides.
const NODE_FAILURE_DELAY: Duration = Duration::from_secs(30);
const RECONCILE_BATCH_PERIOD: Duration = Duration::from_millis(100);
const TERMINATED: &str = "Pod terminated by Kueue NodeController due to node taint";

pub fn install(program: &mut Program) {
    leader_aware(program, "tas-node", Kind::Node, reconcile).watch(on_node).watch_if(
        |cache, event| host_concerned_by(cache, event.object()).is_some(),
        |local, event| {
            if let Some(host) = host_concerned_by(local, event.object()) {
                local.own_queue().add_soon(Key::cluster(Kind::Node, host), RECONCILE_BATCH_PERIOD);
            }
        },
    );
}

fn on_node(local: &mut Local, event: WatchEvent<Node>) {
    state::change(local, |state, local| {
        state.quota.sync_node(event.object().meta.name, event.after());
        notify_node_update(state, local, event);
    });
    let (by_label, heeds_taints) =
        (local.has(KueueTas::NodesFoundByHostname), local.has(KueueGate::TASReplaceNodeOnNodeTaints));
    let host = |node: &Node| if by_label { node.hostname() } else { node.meta.name };
    let health = |node: &Node| (host(node), node.is_ready(), heeds_taints.then(|| node.spec.taints.clone()));
    if local.has(KueueGate::TASFailedNodeReplacement) && event.before().map(health) != event.after().map(health) {
        for node in event.before().into_iter().chain(event.after()) {
            local.enqueue_request(Key::cluster(Kind::Node, host(node)));
        }
    }
}

/// The host that a Pod waits for, or on which it has stopped.
fn host_concerned_by(cache: &Cache, pod: &Pod) -> Option<Str> {
    let selected = pod.spec.node_selector.get(HOSTNAME).copied().filter(|host| !host.is_empty());
    match pod.spec.node_name {
        _ if !pod.is_topology_aware() => None,
        unbound if unbound.is_empty() => selected,
        _ if pod.is_active() => None,
        bound => selected.filter(|_| cache.has(KueueTas::NodesFoundByHostname)).or(Some(bound)),
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let host = key.name;
    let node =
        if cx.has(KueueTas::NodesFoundByHostname) { cx.select(Index::Host(host)).pop() } else { cx.load::<Node>(key) };
    let ready = node.as_ref().and_then(|node| node.status.conditions.find("Ready"));
    let grace =
        ready.filter(|it| !it.is_true()).map(|it| it.last_transition_time.time() + NODE_FAILURE_DELAY - cx.now());
    if let Some(left) = grace.filter(|left| !left.is_zero() && !cx.has(KueueGate::TASReplaceNodeOnPodTermination)) {
        return Ok(Next::After(left));
    }
    let assigned = cx.select::<Workload>(Index::Host(host));
    let mut workloads =
        BTreeSet::from_iter(assigned.iter().filter(|it| it.is_admitted() && is_running(it)).map(Typed::key));
    let reconciler = NodeReconciler { cx: &cx, host };
    let Some(node) = node.as_ref().filter(|_| ready.is_some()) else {
        return reconciler.handle_unhealthy_node(&workloads).await.map(|_| Next::Done);
    };
    if grace == Some(Duration::ZERO) && cx.has(KueueGate::TASReplaceNodeDueToNotReadyOverFixedTime) {
        workloads = &workloads - &reconciler.handle_unhealthy_node(&workloads).await?;
    }
    reconciler.reconcile_workloads_on_node(node, workloads).await.map(|()| Next::Done)
}

fn is_running(workload: &Workload) -> bool {
    !workload.is_finished() && !workload.is_evicted()
}

fn workload_of(pod: &Pod) -> Option<Key> {
    Some(Key::new(Kind::Workload, pod.meta.namespace, *pod.meta.annotations.get(WORKLOAD)?))
}

/// What a host means for one Workload.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    None,
    /// It has failed once the Pods on it have stopped, and no more can be bound to it.
    Draining,
    Failed,
}

struct NodeReconciler<'a> {
    cx: &'a Ctx,
    host: Str,
}

impl NodeReconciler<'_> {
    async fn reconcile_workloads_on_node(&self, node: &Node, mut workloads: BTreeSet<Key>) -> Result<(), Error> {
        let cx = self.cx;
        let selecting = cx.select::<Pod>(Index::Host(self.host));
        let late = BTreeSet::from_iter(selecting.iter().filter_map(workload_of).filter(|key| !workloads.contains(key)));
        workloads.extend(late.into_iter().filter(|key| cx.load::<Workload>(*key).is_some_and(|it| is_running(&it))));
        let (mut unhealthy, mut stranded) = (BTreeSet::new(), BTreeSet::new());
        for workload in workloads.iter().filter_map(|key| cx.load::<Workload>(*key)) {
            let trouble = workload.is_assigned_to(self.host).then(|| self.trouble(node, &workload));
            let is_unhealthy = match trouble {
                Some(Trouble::Draining) => !self.has_progressing_pods(node, &workload),
                trouble => trouble == Some(Trouble::Failed),
            };
            unhealthy.extend(is_unhealthy.then(|| workload.key()));
            stranded.extend(trouble.is_none_or(|it| it == Trouble::Draining).then(|| workload.key()));
        }
        let evicted = self.handle_unhealthy_node(&unhealthy).await?;
        self.handle_healthy_node(&(&workloads - &unhealthy)).await?;
        let is_stranded = |pod: &&Pod| {
            workload_of(pod).is_some_and(|key| stranded.contains(&key) && !evicted.contains(&key))
                && pod.spec.node_name.is_empty()
                && pod.status.phase == Phase::Pending
                && !pod.spec.has_gate(TOPOLOGY_GATE)
        };
        for pod in selecting.iter().filter(is_stranded) {
            self.mark_pod_failed(pod.clone()).await.or_else(Error::ignore_not_found)?;
        }
        Ok(())
    }

    fn trouble(&self, node: &Node, workload: &Workload) -> Trouble {
        let unusable =
            if self.cx.has(KueueGate::TASReplaceNodeOnPodTermination) { Trouble::Draining } else { Trouble::Failed };
        if !node.is_ready() {
            return unusable;
        }
        if !self.cx.has(KueueGate::TASReplaceNodeOnNodeTaints) || node.scheduling_taints().next().is_none() {
            return Trouble::None;
        }
        let mut worst = Trouble::None;
        for tolerations in self.effective_tolerations(workload) {
            for taint in node.scheduling_taints() {
                let matching = tolerations.iter().filter(|toleration| toleration.tolerates(taint, false));
                let mildest =
                    matching.map(|it| it.toleration_seconds.map_or(Trouble::None, |_| Trouble::Draining)).min();
                worst = worst.max(mildest.unwrap_or(unusable));
            }
        }
        worst
    }

    /// For each pod set on the host, its own with those that its flavors and admission checks add.
    fn effective_tolerations(&self, workload: &Workload) -> Vec<Vec<Toleration>> {
        let here = workload.topology_assignments().filter(|(_, it)| it.hosts().iter().any(|it| it.name() == self.host));
        let mut all = Vec::new();
        for (assigned, _) in here {
            let own = workload
                .spec
                .pod_sets
                .iter()
                .filter(|it| it.name == assigned.name)
                .map(|it| &it.template.spec.tolerations);
            let updates = workload.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
            let added = updates.filter(|it| it.name == assigned.name).map(|it| &it.tolerations);
            let flavors =
                Vec::from_iter(assigned.flavors.iter().filter_map(|(_, name)| self.cx.named::<ResourceFlavor>(*name)));
            all.push(
                own.chain(added).chain(flavors.iter().map(|it| &it.spec.tolerations)).flatten().cloned().collect(),
            );
        }
        all
    }

    /// In older releases the selector by Node replaces the one by Workload, so any Pod of the namespace counts.
    fn has_progressing_pods(&self, node: &Node, workload: &Workload) -> bool {
        let (namespace, name) = (workload.meta.namespace, node.meta.name);
        let is_own_only = self.cx.has(KueueTas::ReplacementAwaitsOwnPods);
        let index = if is_own_only { Index::Workload(namespace, workload.meta.name) } else { Index::Node(name) };
        let pods = self.cx.select::<Pod>(index);
        pods.iter().any(|pod| pod.is_active() && (pod.meta.namespace, pod.spec.node_name) == (namespace, name))
    }

    /// One failed Node can be replaced, and a second evicts the Workload. Returns those that are evicted.
    async fn handle_unhealthy_node(&self, workloads: &BTreeSet<Key>) -> Result<BTreeSet<Key>, Error> {
        let (mut evicted, mut outcome) = (BTreeSet::new(), Ok(()));
        for key in workloads {
            let Some(mut workload) = self.cx.load::<Workload>(*key) else { continue };
            let written = if workload.is_evicted() {
                evicted.insert(*key);
                continue;
            } else if workload.has_unhealthy_node(self.host) {
                continue;
            } else if workload.status.unhealthy_nodes.is_empty() {
                workload.status.unhealthy_nodes.push(UnhealthyNode { name: self.host, ..UnhealthyNode::default() });
                patch_admission_status(self.cx, &workload, Lock::Version).await
            } else {
                let names = format!("{}, {}", workload.unhealthy_node_names().join(", "), self.host);
                let message =
                    text!("Workload eviction triggered due to multiple TAS assigned node failures, including: {names}");
                evicted.insert(*key);
                evict(self.cx, workload, Eviction { reason: NODE_FAILURES, cause: Str::EMPTY, message }, Lock::Version)
                    .await
            };
            outcome = outcome.and(written.map(drop));
        }
        outcome.map(|()| evicted)
    }

    async fn handle_healthy_node(&self, workloads: &BTreeSet<Key>) -> Result<(), Error> {
        let mut outcome = Ok(());
        for key in workloads {
            if let Some(mut workload) = self.cx.load::<Workload>(*key).filter(|it| it.has_unhealthy_node(self.host)) {
                workload.status.unhealthy_nodes.retain(|node| node.name != self.host);
                outcome = outcome.and(patch_admission_status(self.cx, &workload, Lock::Version).await.map(drop));
            }
        }
        outcome
    }

    async fn mark_pod_failed(&self, mut pod: Pod) -> Result<(), Error> {
        let now = self.cx.now().stamp();
        pod.status.phase = Phase::Failed;
        pod.status.conditions.push(Condition::new(
            "TerminatedByKueue",
            true,
            "UnschedulableOnAssignedNode",
            TERMINATED,
            now,
        ));
        self.cx.patch(Part::Status, &pod).await?;
        self.cx.event(pod.key(), "PodTerminatedByKueue", TERMINATED);
        Ok(())
    }
}
