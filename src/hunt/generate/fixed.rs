//! The user's own queues and flavors, which a hunt keeps as they are.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    Dice, JobDestination, Offerings, object,
    queues::{self, KUEUE, with_spec},
    site,
};
use crate::{
    api::{
        AdmissionCheck, ClusterQueue, Kind, LocalQueue, Node, Object, Quantity, ResourceFlavor, Str, Topology, Typed,
        wire,
    },
    hunt::case::CaseStep,
    manifest::Document,
};

/// A request is one or two units, and a queue's quota about this many.
const UNITS_IN_A_QUOTA: i64 = 5;

pub struct Fixed {
    objects: Arc<[Value]>,
    /// The AdmissionChecks whose controller the steps play.
    checks: Vec<String>,
    pub(super) has_provisioning: bool,
    offerings: Offerings,
    pub(super) config: Value,
}

/// The object as it would be submitted.
fn manifest(object: &Object) -> Value {
    let mut value = wire::encode(object, object.kind().newest_version());
    let meta = value["metadata"].take();
    value["metadata"] = ["name", "namespace", "labels"]
        .into_iter()
        .filter_map(|field| Some((field, meta.get(field)?.clone())))
        .collect();
    if object.kind() != Kind::Node {
        value.as_object_mut().and_then(|fields| fields.remove("status"));
    }
    value
}

/// A unit is a share of the queue's quota, or where it has none, of the largest quota that any queue has. Two units fit
/// on the largest Node.
fn resources(queue: &ClusterQueue, all: &[&ClusterQueue], nodes: &[&Node]) -> Vec<(String, i64)> {
    let largest = |queue: &ClusterQueue, name| {
        let quotas =
            queue.spec.resource_groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| &flavor.resources);
        quotas.filter(|quota| quota.name == name).map(|quota| quota.nominal_quota.milli()).max().unwrap_or(0)
    };
    let names =
        queue.spec.resource_groups.iter().flat_map(|group| &group.covered_resources).filter(|name| **name != "pods");
    let unit = |name: Str| {
        let own = Some(largest(queue, name)).filter(|quota| *quota > 0);
        let quota = own.unwrap_or_else(|| all.iter().map(|other| largest(other, name)).max().unwrap_or(0));
        let on_node = nodes.iter().filter_map(|node| node.status.allocatable.get(&name)).map(|it| it.milli() / 2).max();
        ((quota / UNITS_IN_A_QUOTA).min(on_node.unwrap_or(i64::MAX)) / 1000).max(1) * 1000
    };
    names.map(|name| (name.to_string(), unit(*name))).collect()
}

/// For a flavor with a Topology, four Nodes in two domains of each level above the host. Each has three of the largest
/// unit that any job asks for.
fn made_up_nodes(flavor: &ResourceFlavor, topology: &Topology, destinations: &[JobDestination]) -> Vec<Value> {
    let units = destinations.iter().flat_map(|it| &it.resources).sorted_by_key(|(_, unit)| *unit);
    let room = |(name, unit): &(String, i64)| {
        let thousandths = unit.saturating_mul(3);
        (name.clone(), json!(Quantity::of(name, if name == "cpu" { thousandths } else { thousandths / 1000 })))
    };
    let allocatable = Value::from_iter(units.map(room));
    let node = |number: usize| {
        let mut labels = Value::from_iter(topology.levels().iter().map(|it| (it.as_str(), format!("d{}", number / 2))));
        json_patch::merge(&mut labels, &json!(flavor.spec.node_labels));
        site::node(&format!("{}-{number}", flavor.meta.name), labels, allocatable.clone())
    };
    (0..4).map(node).collect()
}

impl Fixed {
    /// Jobs among the documents are left out. A ClusterQueue with no LocalQueue gets one, in a namespace that it selects.
    pub fn new(documents: &[Document]) -> Result<Self, String> {
        let all = || documents.iter().map(|document| &document.object);
        let queues: Vec<_> = all().filter_map(ClusterQueue::cast).collect();
        let nodes: Vec<_> = all().filter_map(Node::cast).collect();
        let names = |kind| Vec::from_iter(all().filter(|it| it.kind() == kind).map(|it| it.meta().name.to_string()));
        let mut declared = BTreeSet::from_iter(names(Kind::Namespace).into_iter().chain(["default".into()]));
        let (mut first, mut last, mut offerings) = (Vec::new(), Vec::new(), Offerings::default());
        for queue in &queues {
            let (cluster_queue, resources) = (queue.meta.name.to_string(), resources(queue, &queues, &nodes));
            let labels = queue.spec.namespace_selector.as_ref().map(|it| it.match_labels.clone()).unwrap_or_default();
            let locals = all().filter_map(LocalQueue::cast).filter(|it| it.spec.cluster_queue == queue.meta.name);
            let mut places = Vec::from_iter(locals.map(|it| (it.meta.namespace.to_string(), it.meta.name.to_string())));
            if places.is_empty() {
                let selected =
                    labels.get("kubernetes.io/metadata.name").map_or(cluster_queue.clone(), |name| name.to_string());
                let namespace = if labels.is_empty() { "default".into() } else { selected };
                let mut local =
                    with_spec(object(KUEUE, "LocalQueue", &cluster_queue), json!({"clusterQueue": cluster_queue}));
                local["metadata"]["namespace"] = namespace.as_str().into();
                last.push(local);
                places.push((namespace, cluster_queue.clone()));
            }
            for (namespace, name) in places {
                let made =
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}});
                first.extend(declared.insert(namespace.clone()).then_some(made));
                let (cluster_queue, resources) = (cluster_queue.clone(), resources.clone());
                offerings.destinations.push(JobDestination { namespace, name, cluster_queue, resources });
            }
        }
        if offerings.destinations.is_empty() {
            return Err("there is no ClusterQueue in the files of --config".into());
        }
        for flavor in all().filter_map(ResourceFlavor::cast) {
            let mut topologies = all().filter_map(Topology::cast);
            let Some(topology) = topologies.find(|it| Some(it.meta.name) == flavor.spec.topology_name) else {
                continue;
            };
            offerings.levels = topology.levels().iter().map(Str::to_string).collect();
            offerings.nodes.extend(
                made_up_nodes(flavor, topology, &offerings.destinations).into_iter().filter(|_| nodes.is_empty()),
            );
        }
        first.extend(offerings.nodes.clone());
        let labels = all().filter_map(ResourceFlavor::cast).flat_map(|flavor| flavor.spec.node_labels.iter());
        offerings.node_labels = labels.map(|(name, value)| (name.to_string(), value.to_string())).collect();
        (offerings.priority_classes, offerings.pod_priority_classes) =
            (names(Kind::WorkloadPriorityClass), names(Kind::PriorityClass));
        offerings.pod_priority_classes.retain(|name| !name.starts_with("system-"));
        let is_built_in = |it: &Object| {
            it.meta().name.starts_with("system-") || it.kind() == Kind::Namespace && it.meta().name == "default"
        };
        let mut kept = Vec::from_iter(all().filter(|it| it.kind() <= Kind::LocalQueue && !is_built_in(it)));
        kept.sort_by_key(|it| it.kind());
        let objects = first.into_iter().chain(kept.into_iter().map(manifest)).chain(last).collect();
        let config = all().find_map(crate::manifest::kueue_configuration).unwrap_or_else(|| json!({}));
        let checks = all().filter_map(|it| it.to::<AdmissionCheck>());
        let (provisioning, checks): (Vec<_>, Vec<_>) = checks.partition(|check| check.is_provisioning());
        let checks = checks.iter().map(|check| check.meta.name.to_string()).collect();
        Ok(Self { objects, checks, has_provisioning: !provisioning.is_empty(), offerings, config })
    }

    pub(super) fn has_topology(&self) -> bool {
        !self.offerings.levels.is_empty()
    }

    /// Priorities are the submitter's choice, so some are made up where the files have none.
    pub(super) fn setup(&self, dice: &mut Dice) -> (Vec<CaseStep>, Offerings) {
        let (mut steps, mut offerings) = (vec![CaseStep::Keep(self.objects.clone())], self.offerings.clone());
        steps.extend(self.checks.iter().map(|check| queues::activate(check)));
        if offerings.priority_classes.is_empty() && offerings.pod_priority_classes.is_empty() {
            steps.extend(
                Some(queues::priority_classes(dice, &mut offerings)).filter(|it| !it.is_empty()).map(CaseStep::Create),
            );
        }
        (steps, offerings)
    }
}
