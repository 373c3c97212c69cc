//! What the bodies of a request and of its response say.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{clients, entry::Entry};
use crate::{
    api::{Key, Kind, Object, Time, Typed, Workload, wire},
    apiserver::{Body, DeleteOptions},
    events::{Actor, attribution},
    redact::Redactor,
    releases::Component,
};

/// The fields of a container that bear on scheduling. The others can make up most of a log.
const CONTAINER_FIELDS: [&str; 4] = ["name", "image", "resources", "restartPolicy"];

/// An entry whose bodies have been redacted.
pub struct Seen {
    pub at: Time,
    pub entry: Entry,
    pub key: Key,
    pub sent: Value,
    pub returned: Value,
}

/// Whether the response shows an object that the request removed.
pub fn is_gone(Seen { entry, returned, .. }: &Seen) -> bool {
    let meta = &returned["metadata"];
    let is_held = meta["finalizers"][0].is_string() || meta["deletionGracePeriodSeconds"].as_f64() > Some(0.0);
    if meta["deletionTimestamp"].is_string() { !is_held } else { entry.verb == "delete" }
}

/// Of Pods, only those of jobs, those that Kueue queues and those with no owner are stored.
pub fn is_batch(object: &Value) -> bool {
    let (meta, owner) = (&object["metadata"], &object["metadata"]["ownerReferences"][0]);
    let kind = owner["apiVersion"].as_str().zip(owner["kind"].as_str()).map(|(api, kind)| Kind::of(api, kind.into()));
    object["kind"] != "Pod" || kind.is_none_or(Kind::is_batch_job) || meta["labels"]["kueue.x-k8s.io/managed"] == "true"
}

/// Drops the parts of Pod specs that no invariant reads.
pub fn slim(value: &mut Value, redactor: &mut Redactor) {
    match value {
        Value::Object(fields) => {
            fields.remove("volumes").into_iter().for_each(|volumes| redactor.forget("volumes", volumes));
            for (name, field) in fields {
                if name != "containers" && name != "initContainers" {
                    slim(field, redactor);
                    continue;
                }
                for container in field.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                    container.retain(|name, field| {
                        let is_read = CONTAINER_FIELDS.contains(&name.as_str());
                        if !is_read {
                            redactor.forget(name, field.take());
                        }
                        is_read
                    });
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| slim(item, redactor)),
        _ => {}
    }
}

/// A Workload after a write of which only the request is known. Kueue applies whole statuses, so that is near enough
/// to follow admissions and evictions.
pub fn estimate(key: Key, stored: Option<&Workload>, sent: &Value) -> Option<Workload> {
    let mut whole = json!({"apiVersion": key.kind.newest_version(), "kind": key.kind.name()});
    json_patch::merge(&mut whole, sent);
    let sent = wire::decode(whole).ok()?.to::<Workload>()?.clone();
    let mut workload = stored.cloned().unwrap_or_else(|| sent.clone());
    (workload.meta.namespace, workload.meta.name) = (key.namespace, key.name);
    if !sent.meta.uid.is_empty() {
        workload.meta.uid = sent.meta.uid;
    }
    if sent.status.conditions.find("QuotaReserved").is_some() {
        workload.status.admission =
            sent.status.admission.clone().or(workload.status.admission.take()).filter(|_| sent.is_reserved());
    }
    sent.status.conditions.iter().for_each(|condition| _ = workload.status.conditions.set(condition.clone()));
    Some(workload)
}

pub fn actor(component: Component, Seen { entry, sent, .. }: &Seen, stored: Option<&Object>) -> Actor {
    if [Component::User, Component::Kubelet].contains(&component) {
        return Actor { component, controller: if component == Component::Kubelet { "pods" } else { "" } };
    }
    let agent = if entry.user.starts_with("system:serviceaccount:") { &entry.user } else { &entry.agent };
    let request = [&entry.verb, &entry.target.resource, &entry.target.subresource].map(String::as_str);
    attribution::of_request(component, agent, request, sent, stored)
}

/// What a controller sent is taken to be what was stored, which spares reading it.
pub fn body(Seen { entry, key, mut sent, .. }: Seen, actor: Actor, after: Option<&Object>) -> Body {
    let mut whole = || {
        let known = after.filter(|_| clients::is_modelled(actor) || sent.is_null()).cloned();
        let meta = json!({"name": key.name, "generateName": sent["metadata"]["generateName"]});
        let bare = json!({"apiVersion": entry.target.group_version(), "kind": key.kind.name(), "metadata": meta});
        let read = || wire::decode(sent.take()).ok().filter(|it| it.kind() == key.kind);
        known.or_else(read).or_else(|| wire::decode(bare).ok())
    };
    let body = match entry.verb.as_str() {
        "get" => Some(Body::Get),
        "create" if entry.target.subresource.is_empty() => whole().map(Body::Create),
        "update" => whole().map(|sent| Body::Update { sent, meant: None }),
        "delete" => Some(Body::Delete(DeleteOptions {
            propagation: serde_json::from_value(sent["propagationPolicy"].take()).ok(),
            ..DeleteOptions::default()
        })),
        _ if sent.is_array() => serde_json::from_value(sent.take()).ok().map(|it| Body::JsonPatch(Arc::new(it))),
        _ => None,
    };
    body.unwrap_or_else(|| Body::MergePatch(Arc::new(sent)))
}
