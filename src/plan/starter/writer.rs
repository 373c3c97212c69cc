//! Writes objects into a scenario as a user would have submitted them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    api::{Key, Kind, Object, Str, Typed, wire},
    redact,
    scenario::format::raw_string,
};

const DECLARED: [&str; 6] = ["name", "generateName", "namespace", "labels", "annotations", "finalizers"];

/// It has the API version in which each kind is to be written.
#[derive(Default)]
pub struct Writer(pub BTreeMap<Kind, Str>);

/// A value as YAML in a raw string, indented for a scenario.
pub fn block(value: &Value) -> String {
    let lines = String::from_iter(redact::yaml(value).lines().map(|line| format!("            {line}\n")));
    raw_string(&format!("\n{lines}        "))
}

impl Writer {
    pub fn encoded(&self, object: &Object) -> Value {
        wire::encode(object, self.0.get(&object.kind()).map_or(object.kind().newest_version(), |it| it.as_str()))
    }

    /// An object without what the API server keeps in it.
    pub fn declared(&self, object: &Object) -> Value {
        let mut value = self.encoded(object);
        value.as_object_mut().and_then(|fields| fields.remove("status"));
        value["metadata"].as_object_mut().into_iter().for_each(|it| it.retain(|name, _| DECLARED.contains(&&**name)));
        value
    }

    /// The key is the one that the object got, so that later steps find it.
    pub fn create(&self, object: &Object, key: Key) -> String {
        let mut object = object.clone();
        (object.meta_mut().namespace, object.meta_mut().name) = (key.namespace, key.name);
        format!("Create({})", block(&self.declared(&object)))
    }
}
