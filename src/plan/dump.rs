//! Starts a run from what `kubectl get -o yaml` printed, with status, UIDs and timestamps as they were.

use std::{collections::BTreeSet, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use crate::{
    api::{
        Condition, Job, Key, Kind, Meta, Namespace, Object, Other, OtherSpec, OwnerReference, QUEUE_NAME, Resource,
        SET_ASIDE, Stamp, Str, Time, Typed, Workload, digest, text, wire,
    },
    apiserver::{Read, system_priority_classes},
    input::{Warning, Weight},
    manifest::Document,
    runtime::World,
};

/// A second after the last thing that the dump shows to have happened.
pub fn start_time(documents: &[Document]) -> Time {
    let newest = documents.iter().map(|document| newest(&document.object)).max().filter(|at| *at > Stamp(0));
    newest.map_or(Time::START, |at| at.time() + Duration::from_secs(1))
}

/// Deadlines, such as `requeueAt` and the end of a grace period, lie ahead and do not count.
fn newest(object: &Object) -> Stamp {
    let meta = object.meta();
    let grace = meta.deletion_grace_period_seconds.unwrap_or(0);
    let deleted = meta.deletion_timestamp.map(|due| Stamp(due.0.saturating_sub(grace)));
    let conditions = object.conditions().into_iter().flatten();
    let transitions =
        conditions.flat_map(|it| [Some(it.last_transition_time), it.last_probe_time, it.last_update_time]);
    let own = match object {
        Object::Workload(it) => it.status.admission_checks.iter().map(|check| check.last_transition_time).max(),
        Object::Pod(pod) => {
            let states = pod.status.container_statuses.iter().map(|container| &container.state);
            let started = states.clone().filter_map(|state| Some(state.running.as_ref()?.started_at));
            started.chain(states.filter_map(|state| state.terminated.as_ref()?.finished_at)).max()
        }
        _ => object.as_job().and_then(|job| job.latest_time()),
    };
    transitions.chain([deleted, own]).flatten().fold(meta.creation_timestamp, Stamp::max)
}

/// Stores the objects, oldest first, with no admission. Call it before any component has started.
///
/// A namespace that the dump leaves out is made up, and so is an owner of an unmodelled or a serving kind, without which the
/// garbage collector would take its Jobs and Pods.
pub fn restore(world: &mut World, documents: &[Document]) {
    let now = world.now();
    let mut objects: Vec<_> = documents.iter().map(|document| &document.object).collect();
    objects.sort_by_key(|object| (object.meta().creation_timestamp, object.kind()));
    let put = |world: &mut World, mut object: Object| {
        let key = object.key();
        let meta = object.meta_mut();
        if meta.uid.is_empty() {
            meta.uid = text!("{:032x}", digest(&key));
        }
        if meta.creation_timestamp == Stamp(0) {
            meta.creation_timestamp = now.stamp();
        }
        meta.generation = meta.generation.max(1);
        world.store.put(key, Some(object), now, 0);
    };
    objects.iter().for_each(|object| put(world, (*object).clone()));
    for implied in objects.into_iter().flat_map(implied) {
        if world.store.find(implied.key()).is_none() {
            put(world, implied);
        }
    }
}

/// What every cluster has from the start.
pub fn built_in() -> impl Iterator<Item = Object> {
    [namespace("default".into())].into_iter().chain(system_priority_classes().map(Object::from))
}

/// A Namespace as the API server would have stored it.
pub fn namespace(name: Str) -> Object {
    let mut namespace = Namespace::default();
    namespace.meta.name = name;
    namespace.meta.labels.insert("kubernetes.io/metadata.name", name);
    namespace.into()
}

/// An object that restricts nothing. `None` for a kind of which there is no such thing.
pub fn stand_in(key: Key, priority: i32) -> Option<Object> {
    let mut object = match key.kind {
        Kind::Namespace => return Some(namespace(key.name)),
        Kind::PriorityClass | Kind::WorkloadPriorityClass => json!({"value": priority}),
        Kind::RuntimeClass => json!({"handler": "runc"}),
        Kind::ResourceFlavor => json!({}),
        Kind::ProvisioningRequestConfig => {
            json!({"spec": {"provisioningClassName": "check-capacity.autoscaling.x-k8s.io"}})
        }
        Kind::AdmissionCheck => json!({"spec": {"controllerName": "example.com/check"}, "status": {"conditions": [
            Condition::new("Active", true, "Active", "The check is active", Time::START.stamp()),
        ]}}),
        _ => return None,
    };
    let head =
        json!({"apiVersion": key.kind.newest_version(), "kind": key.kind.name(), "metadata": {"name": key.name}});
    json_patch::merge(&mut object, &head);
    wire::decode(object).ok()
}

/// Whether a dump may leave out an owner of this kind. One that runs nothing then stands in for it.
fn is_implied(kind: Kind) -> bool {
    matches!(kind, Kind::Other(_)) || kind.is_serving()
}

/// Sets aside each object of a serving kind that has had children of a kind that the dump lacks, since its controller
/// would create them again. Most dumps have no ReplicaSets and no ControllerRevisions.
pub fn set_aside(documents: &mut [Document], warnings: &mut Vec<Warning>) {
    if !documents.iter().any(|it| it.object.kind().is_serving()) {
        return;
    }
    let kinds = FxHashSet::from_iter(documents.iter().map(|it| it.object.kind()));
    for Document { object, file, line, .. } in documents.iter_mut().filter(|it| it.object.kind().is_serving()) {
        let lacking = object.kind().with_descendants().into_iter().find(|kind| !kinds.contains(kind));
        let has_run = object.as_job().is_some_and(|job| job.reports_active()) || object.kind() == Kind::StatefulSet;
        let Some(lacking) = lacking.filter(|_| has_run) else { continue };
        object.meta_mut().annotations.insert(SET_ASIDE, "true");
        if object.meta().labels.contains(QUEUE_NAME) {
            let message = format!("{} is left as it is, since the state has no {}", object.key(), lacking.plural());
            warnings.push(Warning::new(file, Some(*line), message).leaving_gap(object.kind().name()));
        }
    }
}

/// The namespace of an object, and those of its owners that a dump may leave out.
fn implied(object: &Object) -> impl Iterator<Item = Object> {
    let (meta, namespace) = (object.meta(), object.meta().namespace);
    let home = (!namespace.is_empty()).then(|| self::namespace(namespace));
    let foreign = meta.owner_references.iter().filter(move |it| is_implied(it.key(namespace).kind));
    home.into_iter().chain(foreign.map(move |owner| {
        let mut meta = Meta { name: owner.name, namespace, uid: owner.uid, ..Meta::default() };
        let empty = json!({"apiVersion": owner.api_version, "kind": owner.kind, "spec": {"replicas": 0}});
        if let Some(mut set) = wire::decode(empty).ok().filter(|it| it.kind().is_serving()) {
            meta.annotations.insert(SET_ASIDE, "true");
            *set.meta_mut() = meta;
            return set;
        }
        let spec = OtherSpec { api_version: owner.api_version, kind: owner.kind, ..OtherSpec::default() };
        Other::new(Resource { meta, spec: spec.into(), status: Default::default() }).into()
    }))
}

/// Warns of what a dump lacks, since the controllers will act on its absence. `warnings` has those from reading it.
pub fn review(documents: &[Document], warnings: &mut Vec<Warning>) {
    // Nobody typed a dump, so what looks like a slip may be a field of a newer release.
    for warning in warnings.iter_mut() {
        if let Weight::Mistake(name) = &warning.weight {
            warning.weight = Weight::Gap(name.clone());
        }
    }
    let metas = || documents.iter().map(|document| (document.object.key(), document.object.meta()));
    let uids: FxHashMap<Key, _> = metas().map(|(key, meta)| (key, meta.uid)).collect();
    let owners = metas().flat_map(|(key, meta)| meta.owner_references.iter().map(move |owner| (owner.uid, key.kind)));
    let owners: FxHashSet<_> = owners.collect();
    let has_workloads = uids.keys().any(|key| key.kind == Kind::Workload);
    let mut said = BTreeSet::new();
    for Document { object, file, line, .. } in documents {
        let meta = object.meta();
        if let Some(kind) = unmodelled_job(object).filter(|kind| said.insert((object.kind(), kind.as_str()))) {
            let message =
                format!("{} is of a {kind}, which is not modelled: nothing starts, stops or ends it", object.key());
            warnings.push(Warning::new(file, Some(*line), message).leaving_gap(kind.as_str()));
        }
        let is_missing = |key: &Key| key.kind.is_serving() && !uids.contains_key(key);
        if let Some(owner) = meta.controller_key().filter(|it| is_missing(it) && meta.labels.contains(QUEUE_NAME))
            && said.insert((object.kind(), owner.kind.name()))
        {
            let message = format!("{} is of {owner}, which is not in the state, so nothing replaces it", object.key());
            warnings.push(Warning::new(file, Some(*line), message));
        }
        let mut keys = meta.owner_references.iter().map(|owner| owner.key(meta.namespace));
        let is_orphan = keys.any(|key| !is_implied(key.kind) && !uids.contains_key(&key));
        let is_running = object.to::<Job>().is_some_and(|job| job.status.active > 0);
        let gaps = [
            (meta.uid.is_empty(), "has no UID, so it is not from a cluster and gets no defaults; Apply it instead"),
            (is_orphan, "has an owner that is not in the state, so the garbage collector will delete it"),
            (
                is_running && !owners.contains(&(meta.uid, Kind::Pod)),
                "is running, but its Pods are not in the state, so they will be created again",
            ),
            (
                is_running && !has_workloads && meta.labels.contains(QUEUE_NAME),
                "is running, but no Workload is in the state, so Kueue will stop it and queue it again",
            ),
        ];
        for (_, gap) in gaps.into_iter().filter(|(applies, gap)| *applies && said.insert((object.kind(), *gap))) {
            warnings.push(Warning::new(file, Some(*line), format!("{} {gap}", object.key())));
        }
    }
}

/// The kind of an unfinished Workload's job, if that is not modelled.
fn unmodelled_job(object: &Object) -> Option<Str> {
    let meta = &object.to::<Workload>().filter(|workload| !workload.is_finished())?.meta;
    let is_unmodelled = |owner: &&OwnerReference| matches!(owner.key(meta.namespace).kind, Kind::Other(_));
    meta.owner_references.iter().find(is_unmodelled).map(|owner| owner.kind)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest;

    #[test]
    fn each_gap_in_a_dump_is_named() {
        let text = include_str!("../../tests/scenarios/kueue-api/dump.yaml");
        let whole = manifest::read(text, "dump.yaml", 1, &mut Vec::new()).unwrap();
        let without = |kind| {
            let (part, mut said) = (whole.iter().filter(|it| it.object.kind() != kind), Vec::new());
            review(&Vec::from_iter(part.cloned()), &mut said);
            String::from_iter(said.into_iter().map(|warning| warning.message))
        };
        assert_eq!(without(Kind::Namespace), "");
        assert!(without(Kind::Pod).contains("its Pods are not in the state"));
        assert!(without(Kind::Workload).contains("no Workload is in the state"));
        assert!(without(Kind::Job).contains("the garbage collector will delete it"));
    }
}
