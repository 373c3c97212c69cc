//! `pods-follow-assignment`: each Pod is let go, to a domain that has a place for it.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    api::{Object, Pod, Str, TOPOLOGY_GATE, TopologyAssignment, Typed, Workload},
    judge::{
        context::CheckContext,
        finding::{PODS_FOLLOW_ASSIGNMENT, several},
        jobs::family::{self, Family},
    },
    releases::Component,
};

const POD_SET: &str = "kueue.x-k8s.io/podset";

/// The Pods of a Workload that have not ended, each with the name of its pod set.
pub fn of<'a>(cx: &CheckContext<'a>, workload: &'a Workload) -> Vec<(Str, &'a Pod)> {
    let (sets, mut pods) = (&workload.spec.pod_sets, Vec::new());
    for member in family::members(cx.store, workload).filter(|member| family::is_managed(cx, member)) {
        match member {
            Object::Pod(pod) if sets.len() == 1 => pods.push((sets[0].name, pod)),
            Object::Pod(pod) => pods.push((pod.meta.labels.value(POD_SET), pod)),
            job => pods
                .extend(Family::of(cx, job).pods.into_iter().filter_map(|(at, pod)| Some((sets.get(at)?.name, pod)))),
        }
    }
    pods.retain(|(_, pod)| !pod.is_terminal());
    pods
}

/// Judges at rest a Workload whose job may run.
pub fn check(cx: &CheckContext, workload: &Workload, pods: &[(Str, &Pod)]) {
    for (assigned, assignment) in workload.topology_assignments() {
        let own = Vec::from_iter(pods.iter().filter(|(set, _)| *set == assigned.name).map(|(_, pod)| *pod));
        if let Some((rule, what)) = flaw(cx, workload, assignment, &own) {
            let (key, since) = (workload.key(), cx.since(workload, "Admitted"));
            let message = format!("{key} has been admitted since {since}, and {what}.");
            return cx.owed(Component::Kueue, PODS_FOLLOW_ASSIGNMENT, rule, key, message);
        }
    }
}

fn flaw(
    cx: &CheckContext,
    workload: &Workload,
    assignment: &TopologyAssignment,
    pods: &[&Pod],
) -> Option<(&'static str, String)> {
    let places = BTreeMap::from_iter(assignment.domains.iter().map(|it| (it.values.to_vec(), it.count as usize)));
    let mut sent = BTreeMap::<Vec<Str>, Vec<&Pod>>::new();
    for pod in pods.iter().filter(|pod| !is_held(pod)) {
        let selected = assignment.levels.iter().map(|level| pod.spec.node_selector.get(level).copied());
        match selected.collect() {
            Some(domain) => sent.entry(domain).or_default().push(pod),
            None if pod.is_active() => return Some(("Pod sent nowhere", format!("{} selects no domain", pod.key()))),
            None => {}
        }
    }
    // A Pod may outlive the failure of its Node, and stay there after its place has been moved.
    let may_stay = |pod: &Pod| !pod.spec.node_name.is_empty() && cx.past.moved.contains(&workload.meta.uid);
    for (domain, pods) in &sent {
        let (name, mut active) = (domain.iter().join("/"), pods.iter().filter(|pod| pod.is_active()));
        let count = active.clone().count();
        if let Some(places) = places.get(domain).filter(|places| count > **places) {
            let what = format!("{} are sent to {name}, which is assigned {places}", several(count, "Pod"));
            return Some(("too many Pods in a domain", what));
        } else if let Some(pod) = active.find(|pod| !places.contains_key(domain) && !may_stay(pod)) {
            return Some(("Pod sent elsewhere", format!("{} is sent to {name}, which is not assigned", pod.key())));
        }
    }
    let is_waiting = |pod: &&&Pod| pod.is_active() && pod.spec.has_gate(TOPOLOGY_GATE) && !family::is_gated(pod);
    let waiting = pods.iter().find(is_waiting).filter(|_| workload.status.unhealthy_nodes.is_empty())?;
    let (domain, _) = places.iter().find(|(domain, places)| sent.get(*domain).map_or(0, Vec::len) < **places)?;
    let what = format!("{} is still gated, although {} has a place for it", waiting.key(), domain.iter().join("/"));
    Some(("Pod stays gated", what))
}

/// Whether Kueue has yet to let a Pod go.
fn is_held(pod: &Pod) -> bool {
    pod.spec.has_gate(TOPOLOGY_GATE) || family::is_gated(pod)
}
