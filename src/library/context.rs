//! What a user's controller can read and send.

use std::{fmt, hash::Hash, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Name,
    objects::{json, kind},
};
use crate::{
    api::{Key, Object, Typed, wire},
    apiserver::{self, Body, DeleteOptions, Part, Propagation, Read, Reason, Request},
    runtime::Ctx,
};

/// A request that failed. Returned from a reconcile, it makes the key retry with backoff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError(pub(super) apiserver::Error);

impl ApiError {
    /// A failure of the controller's own.
    pub fn new(message: &str) -> Self {
        Self(apiserver::Error::local(message))
    }

    /// The HTTP status: 404 for not found, 409 for a conflict or a name that is taken, and so on.
    pub fn code(&self) -> u16 {
        self.0.code()
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for ApiError {}

pub(super) fn decode(mut value: Value) -> Result<Object, apiserver::Error> {
    let namespace = Name::of(&value).0.namespace;
    if let Some(meta) = value.get_mut("metadata").and_then(Value::as_object_mut) {
        meta.insert("namespace".into(), namespace.as_str().into());
    }
    wire::decode(value).map_err(|error| apiserver::Error::new(Reason::BadRequest, error.to_string()))
}

/// A reconcile's only window on the cluster.
///
/// Other actions can happen at every `await`. A search copies the world in mid-reconcile and rebuilds the reconcile
/// by giving it the same answers again, so it must depend on nothing else: no clock, no random numbers, no shared
/// state and no futures but these.
#[derive(Clone)]
pub struct Context {
    pub(super) cx: Ctx,
    pub(super) key: Key,
}

impl Context {
    /// Reads the controller's cache, which may be behind the API server.
    pub fn get(&self, name: Name) -> Option<Value> {
        self.cx.find(name.0).as_ref().map(json)
    }

    /// Every cached object of a kind, in order of namespace and name.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let kind = self::kind(kind);
        let objects =
            self.cx.read(|view| Vec::from_iter(view.all(kind).into_iter().filter(|it| it.kind() == kind).cloned()));
        objects.iter().map(json).collect()
    }

    /// Simulated time since 1970.
    pub fn now(&self) -> Duration {
        self.cx.now() - Default::default()
    }

    /// Reads or changes the process's one value of type `M`, which starts at its default and is lost in a restart.
    pub fn memory<M, R>(&self, change: impl Fn(&mut M) -> R) -> R
    where
        M: Clone + Default + Hash + Send + Sync + 'static,
        R: Clone + Hash + Send + Sync + 'static,
    {
        self.cx.memory(change)
    }

    /// Reconciles this object again after a time.
    pub fn requeue_after(&self, time: Duration) {
        self.cx.effect(|local| local.own_queue().add_later(self.key, time));
    }

    /// Reads the API server itself, past the cache.
    pub async fn fetch(&self, name: Name) -> Result<Value, ApiError> {
        self.send(name.0, Part::Main, Body::Get).await
    }

    /// Creates an object. `generateName` works.
    pub async fn create(&self, object: Value) -> Result<Value, ApiError> {
        let object = decode(object).map_err(ApiError)?;
        self.send(object.key(), Part::Main, Body::Create(object)).await
    }

    /// Replaces an object. It conflicts unless it has the stored `resourceVersion`, or none.
    pub async fn update(&self, object: Value) -> Result<Value, ApiError> {
        self.put(Part::Main, object).await
    }

    /// Replaces an object's status, with the same check as [`Context::update`].
    pub async fn update_status(&self, object: Value) -> Result<Value, ApiError> {
        self.put(Part::Status, object).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, name: Name, patch: Value) -> Result<Value, ApiError> {
        self.send(name.0, Part::Main, Body::MergePatch(Arc::new(patch))).await
    }

    /// Sends a JSON merge patch to the status subresource.
    pub async fn patch_status(&self, name: Name, patch: Value) -> Result<Value, ApiError> {
        self.send(name.0, Part::Status, Body::MergePatch(Arc::new(patch))).await
    }

    /// Deletes an object, and in the background what it owns.
    pub async fn delete(&self, name: Name) -> Result<(), ApiError> {
        self.cx.delete(name.0, DeleteOptions::propagating(Propagation::Background)).await.map_err(ApiError)
    }

    async fn put(&self, part: Part, object: Value) -> Result<Value, ApiError> {
        let sent = decode(object).map_err(ApiError)?;
        self.send(sent.key(), part, Body::Update { sent, meant: None }).await
    }

    async fn send(&self, key: Key, part: Part, body: Body) -> Result<Value, ApiError> {
        self.cx.send(Request { key, part, body }).await.map(|object| json(&object)).map_err(ApiError)
    }
}
