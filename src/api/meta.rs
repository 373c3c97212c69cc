//! Object metadata.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Key, Kind, Labels, List, Stamp, Str};

record! {
    pub struct Meta {
        name: Str,
        generate_name: Str,
        namespace: Str,
        uid: Str,
        resource_version: ResourceVersion,
        generation: i64,
        creation_timestamp: Stamp,
        deletion_timestamp: Option<Stamp>,
        deletion_grace_period_seconds: Option<i64>,
        labels: Labels,
        annotations: Labels,
        owner_references: List<OwnerReference>,
        finalizers: List<Str>,
    }

    pub struct OwnerReference {
        api_version: Str,
        kind: Str,
        name: Str,
        uid: Str,
        controller: bool,
        block_owner_deletion: bool,
    }

    /// The metadata of a Pod or Job template.
    pub struct TemplateMeta {
        labels: Labels,
        annotations: Labels,
        finalizers: List<Str>,
    }
}

impl Meta {
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// `metav1.GetControllerOf`.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn controller_key(&self) -> Option<Key> {
        self.controller().map(|owner| owner.key(self.namespace))
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| *finalizer == name)
    }

    /// Returns whether it was absent.
    pub fn add_finalizer(&mut self, name: &str) -> bool {
        let absent = !self.has_finalizer(name);
        if absent {
            self.finalizers.push(name.into());
        }
        absent
    }

    /// Returns whether it was present.
    pub fn remove_finalizer(&mut self, name: &str) -> bool {
        let present = self.has_finalizer(name);
        if present {
            self.finalizers = self.finalizers.iter().copied().filter(|finalizer| *finalizer != name).collect();
        }
        present
    }
}

impl OwnerReference {
    /// The owner's key, given the dependent's namespace.
    pub fn key(&self, namespace: Str) -> Key {
        Key::new(Kind::of(&self.api_version, self.kind), namespace, self.name)
    }
}

/// The store's revision at an object's last write. Zero is "not set".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceVersion(pub u64);

/// The number depends on the order of unrelated writes, so it stays out of fingerprints. They record instead whether
/// each copy that a task holds is the stored version.
impl Hash for ResourceVersion {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Serialize for ResourceVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for ResourceVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            "" => Ok(Self(0)),
            text => text.parse().map(Self).map_err(|_| de::Error::custom(format!("{text:?} is not a resourceVersion"))),
        }
    }
}
