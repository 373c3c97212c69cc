//! `failed-nodes-are-replaced`: a Workload does not keep its place on a Node that has failed.

use super::{
    occupancy,
    site::{LeafId, Site},
};
use crate::{
    api::{Kind, Node, Pod, PodSet, Str, Typed, Workload},
    apiserver::Read,
    judge::{context::CheckContext, finding::FAILED_NODES_ARE_REPLACED, jobs::family},
    releases::{Component, KueueGate},
};

fn has(cx: &CheckContext, gate: KueueGate) -> bool {
    cx.has(Component::Kueue, gate)
}

/// Judges at rest a Workload whose job may run.
pub fn check(cx: &CheckContext, workload: &Workload, pods: &[(Str, &Pod)]) {
    // Such a Workload ends with its Pod, so it has no use for another Node.
    let is_single_pod = matches!(&workload.meta.owner_references[..], [only] if only.kind == Kind::Pod.name());
    if !has(cx, KueueGate::TASFailedNodeReplacement) || is_single_pod {
        return;
    }
    let found = workload.topology_assignments().find_map(|(assigned, assignment)| {
        let site = cx.totals.occupancy.as_ref()?.site(cx.store, occupancy::topology_flavor(cx.store, assigned)?)?;
        let set = occupancy::pod_set(workload, assigned)?;
        let mut hosts = assignment.hosts().iter().filter(|host| !is_awaited(cx, workload, host.name()));
        hosts.find_map(|host| Some((host.name(), failure(cx, site, workload, set, host.name(), pods)?)))
    });
    let Some((host, state)) = found else { return };
    let is_noticed = workload.status.unhealthy_nodes.iter().any(|node| node.name == host);
    if is_noticed && is_retried(cx, workload) {
        return;
    }
    let (rule, sequel) = match is_noticed {
        true => ("marked but kept", "Kueue has marked it as unhealthy, and has neither replaced it nor evicted"),
        false => ("not noticed", "Kueue has not marked it as unhealthy, replaced it or evicted"),
    };
    let key = workload.key();
    let message = format!("{key} is assigned to {host}, which {state}. {sequel} the Workload.");
    cx.owed(Component::Kueue, FAILED_NODES_ARE_REPLACED, rule, key, message);
}

/// A second pass whose write failed, and was not denied, comes again after a backoff.
fn is_retried(cx: &CheckContext, workload: &Workload) -> bool {
    let failure = cx.past.refusals.latest(family::root(cx.store, workload.key()));
    failure.is_some_and(|it| !it.is_denial())
        && (cx.insight.is_none() || cx.next_wake_up(Component::Kueue, workload.key()).is_some())
}

/// Without `TASFailedNodeReplacementFailFast`, Kueue goes on looking for a replacement for as long as it takes.
fn is_awaited(cx: &CheckContext, workload: &Workload, host: Str) -> bool {
    !has(cx, KueueGate::TASFailedNodeReplacementFailFast)
        && workload.status.unhealthy_nodes.iter().any(|node| node.name == host)
}

/// How a host has failed, by the rules that need no timer.
fn failure(
    cx: &CheckContext,
    site: &Site,
    workload: &Workload,
    set: &PodSet,
    host: Str,
    pods: &[(Str, &Pod)],
) -> Option<&'static str> {
    let leaf = site.leaf(LeafId::of(&[host]));
    let Some(node) = leaf.map(|leaf| &leaf.nodes[0]).or_else(|| cx.store.named::<Node>(host)) else {
        return Some("is gone");
    };
    let waits_for_pods = has(cx, KueueGate::TASReplaceNodeOnPodTermination);
    let has_pods = || pods.iter().any(|(_, pod)| pod.is_active() && pod.spec.node_name == node.meta.name);
    // An admission check may have given the Pods more tolerations.
    let is_tainted = || {
        has(cx, KueueGate::TASReplaceNodeOnNodeTaints)
            && site.is_tainted(node, &set.template.spec)
            && workload.status.admission_checks.iter().all(|check| check.pod_set_updates.is_empty())
    };
    if !node.is_ready() {
        (waits_for_pods && !has_pods()).then_some("is not ready and runs none of its Pods")
    } else {
        (is_tainted() && !(waits_for_pods && has_pods())).then_some("has a taint that its Pods do not tolerate")
    }
}
