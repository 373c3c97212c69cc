//! Turns parsed values into objects, which share the parts that are equal.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::{Remark, coverage, foreign, schema};
use crate::api::{
    Labels, Object, Str, Typed, digest,
    schema::TYPES,
    wire::{self, DecodeError},
};

#[derive(Default)]
pub struct Decoder {
    /// An object for each spec that was read, by the digest of its text. An equal one is not checked or decoded again.
    specs: FxHashMap<u128, Object>,
    labels: FxHashSet<Labels>,
}

impl Decoder {
    /// The object and its API version.
    pub fn decode(&mut self, mut value: Value, remarks: &mut Vec<Remark>) -> Result<(Object, Str), DecodeError> {
        foreign::refuse(&value)?;
        let (kind, api_version) = wire::identify(&value)?;
        if let Some(meta) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            meta.remove("managedFields");
        }
        let spec = value.get("spec").filter(|_| wire::has_spec(kind)).map(|spec| digest(&(kind, api_version, spec)));
        let twin = spec.and_then(|spec| self.specs.get(&spec));
        if let (Some(_), Some(fields)) = (twin, value.as_object_mut()) {
            fields.remove("spec");
        }
        let is_policy = api_version.starts_with("admissionregistration.k8s.io/") && TYPES.contains_key(kind.name());
        if is_policy || !kind.versions().is_empty() {
            schema::check(kind.name(), &api_version, &value, remarks);
        }
        let mut object = wire::decode(value)?;
        match (twin, spec) {
            (Some(twin), _) => object.copy_spec(twin),
            (None, Some(spec)) => drop(self.specs.insert(spec, object.clone())),
            (None, None) => {}
        }
        if let Object::Other(other) = &object {
            coverage::misnamed(other).map_or(Ok(()), Err)?;
            remarks.extend(coverage::of_kind(other));
        }
        let meta = object.meta_mut();
        if !kind.is_namespaced() {
            meta.namespace = Str::EMPTY;
        } else if meta.namespace.is_empty() {
            meta.namespace = "default".into();
        }
        for labels in [&mut meta.labels, &mut meta.annotations] {
            match self.labels.get(labels) {
                Some(equal) => *labels = equal.clone(),
                None => drop(self.labels.insert(labels.clone())),
            }
        }
        Ok((object, api_version))
    }
}
