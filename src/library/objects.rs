//! Objects as users' code sees them: JSON, named by kind, namespace and name.

use std::fmt;

use serde_json::Value;

use crate::{
    api::{Key, Kind, Object, Str, Typed, wire},
    apiserver::Read,
    events::Cluster,
};

/// Names an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub(super) Key);

/// A kind as manifests spell it.
pub(super) fn kind(name: &str) -> Kind {
    Kind::MODELLED.iter().copied().find(|kind| kind.name() == name).unwrap_or_else(|| Kind::Other(name.into()))
}

/// Code sees each kind in its newest API version, whichever release stores it.
pub(super) fn json(object: &Object) -> Value {
    wire::encode(object, object.kind().newest_version())
}

impl Name {
    /// The kind is spelt as in a manifest, such as `ConfigMap`. The namespace of a cluster-scoped kind is ignored.
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self(Key::new(self::kind(kind), namespace.into(), name.into()))
    }

    /// The name of an object. One with no namespace is in `default`.
    pub fn of(object: &Value) -> Self {
        let field = |name: &str| object["metadata"][name].as_str();
        Self::new(
            object["kind"].as_str().unwrap_or_default(),
            field("namespace").unwrap_or("default"),
            field("name").unwrap_or_default(),
        )
    }

    /// Its kind, such as `Job`.
    pub fn kind(&self) -> &str {
        self.0.kind.name()
    }

    /// Its namespace, which is empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        Str::as_str(self.0.namespace)
    }

    /// Its `metadata.name`.
    pub fn name(&self) -> &str {
        Str::as_str(self.0.name)
    }
}

/// As scenarios write it, such as `job/a`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What the API server has stored, as an [`Invariant`](crate::Invariant) reads it.
pub struct Objects<'a>(pub(super) &'a Cluster);

impl Objects<'_> {
    /// One object.
    pub fn get(&self, name: Name) -> Option<Value> {
        self.0.store.find(name.0).map(json)
    }

    /// Every object of a kind, in order of namespace and name.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let kind = self::kind(kind);
        self.0.store.all(kind).into_iter().filter(|object| object.kind() == kind).map(json).collect()
    }
}
