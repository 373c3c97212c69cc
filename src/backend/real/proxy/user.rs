//! The requests of a scenario's steps and of the stand-in kubelet, which take the same way as a component's.

use std::sync::Arc;

use hyper::{Method, body::Bytes, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::{
    Lane, Proxy, Resource,
    exchange::{Passage, error},
};
use crate::{
    api::{Key, Kind, Object, Other, Pod, Typed, wire},
    apiserver::{Body, Edit, Error, Lock, Part, Reason, Request},
    backend::real::client::{JSON, MERGE_PATCH},
    events::{Actor, Fault, Role, What},
};

/// The merge patch that turns one value into another.
fn difference(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let dropped = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let changed = changed.map(|(name, value)| (name.clone(), difference(old.get(name).unwrap_or(&Value::Null), value)));
    Value::Object(dropped.chain(changed).collect())
}

/// An edit is applied to what is stored in its own turn, so nothing can come between.
fn edited(edit: &Edit, part: Part, stored: Option<Object>, api_version: &str) -> Value {
    let stored = stored.unwrap_or_else(|| edit.basis.clone());
    let mut new = stored.clone();
    (edit.apply)(&mut new);
    let mut body = match new.to::<Pod>().filter(|_| part == Part::Binding) {
        Some(pod) => {
            json!({"metadata": {"name": pod.meta.name}, "target": {"kind": "Node", "name": pod.spec.node_name}})
        }
        None => difference(&wire::encode(&stored, api_version), &wire::encode(&new, api_version)),
    };
    match edit.lock {
        Lock::None => {}
        Lock::Uid | Lock::StrategicUid => body["metadata"]["uid"] = json!(edit.basis.meta().uid),
        Lock::Version => body["metadata"]["resourceVersion"] = json!(edit.basis.meta().resource_version),
    }
    body
}

fn encode(request: &Request, resource: &Resource, stored: Option<Object>) -> Result<hyper::Request<Bytes>, Error> {
    let whole = |object| wire::encode(object, &resource.api_version);
    let (method, kind, body) = match &request.body {
        Body::Get => (Method::GET, JSON, Value::Null),
        Body::Create(object) => (Method::POST, JSON, whole(object)),
        Body::Update { sent: object, .. } | Body::LockedPatch(object) => (Method::PUT, JSON, whole(object)),
        Body::Edit(edit) => {
            let body = edited(edit, request.part, stored, &resource.api_version);
            if request.part == Part::Binding { (Method::POST, JSON, body) } else { (Method::PATCH, MERGE_PATCH, body) }
        }
        Body::MergePatch(patch) => (Method::PATCH, MERGE_PATCH, Value::clone(patch)),
        Body::JsonPatch(patch) => (Method::PATCH, "application/json-patch+json", json!(**patch)),
        Body::Delete(options) => {
            let preconditions = json!({"uid": options.uid, "resourceVersion": options.version});
            let (policy, grace) = (options.propagation, options.grace_seconds);
            let body =
                json!({"propagationPolicy": policy, "gracePeriodSeconds": grace, "preconditions": preconditions});
            (Method::DELETE, JSON, body)
        }
    };
    let name = if matches!(request.body, Body::Create(_)) { "" } else { &request.key.name };
    let path = format!("{}/{}", resource.path(&request.key.namespace, name), request.part.name());
    let builder = hyper::Request::builder().method(method).uri(path.trim_end_matches('/')).header(CONTENT_TYPE, kind);
    builder.body(body.to_string().into()).map_err(|error| Error::new(Reason::BadRequest, error.to_string()))
}

impl Proxy {
    /// Where an object is served. `object` tells the API version of a kind that is not modelled.
    pub async fn resource(&self, kind: Kind, object: Option<&Object>) -> Result<Option<Resource>, String> {
        let own = object.and_then(Object::to::<Other>).map(|other| other.spec.api_version.to_string());
        self.catalog.find(&self.client, &own.unwrap_or_else(|| self.catalog.api_version(kind)), kind.name()).await
    }

    /// Gives the object as it was left. Only the kubelet's requests have gates, since the user's wait in the run.
    pub async fn submit(
        self: Arc<Self>,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        has_gates: bool,
    ) -> Result<Object, Error> {
        let internal = |why: String| Error::new(Reason::Internal, why);
        let known =
            if let Body::Create(object) = &request.body { Some(object.clone()) } else { self.mirror.get(request.key) };
        let resource = self.resource(request.key.kind, known.as_ref()).await.map_err(internal)?;
        let resource =
            resource.ok_or_else(|| Error::new(Reason::NotFound, "the server could not find the requested resource"))?;
        let (key, verb, part): (Key, _, _) =
            (resource.key(&request.key.namespace, &request.key.name), request.verb(), request.part);
        let (lane, action) = (Lane::new(), |what| self.action(Role::Leader, actor, what, request.target()));
        if has_gates {
            self.pass(lane, action(What::Send(verb, part)), || Some(request.clone())).await.map_err(internal)?;
        }
        let (proxy, sent, passage) =
            (self.clone(), request.clone(), Passage { actor, resource, key, part, verb, fault });
        let landing = tokio::spawn(async move {
            let turn = proxy.mirror.turn(key).await;
            let encoded = encode(&sent, &passage.resource, proxy.mirror.get(key))?;
            proxy.land(&passage, turn, encoded, |_| sent.body).await.map_err(internal)
        });
        let (reply, after) = landing.await.map_err(|error| internal(error.to_string()))??;
        if has_gates {
            self.pass(lane, action(What::Reply(verb, part)), || None).await.map_err(internal)?;
        }
        after.or(known).filter(|_| reply.status().is_success()).ok_or_else(|| error(&reply))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_merges_back_to_the_new_value_and_names_nothing_else() {
        let mut old = json!({"same": 1, "gone": 2, "deep": {"same": 1, "list": [1, 2]}});
        let new = json!({"same": 1, "added": {"a": 3}, "deep": {"same": 1, "list": [2]}});
        let patch = difference(&old, &new);
        assert_eq!(patch, json!({"gone": null, "added": {"a": 3}, "deep": {"list": [2]}}));
        json_patch::merge(&mut old, &patch);
        assert_eq!(old, new);
    }
}
