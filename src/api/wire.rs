//! Objects to and from their Kubernetes JSON form. This belongs at the edges, never in the step loop.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
};
use serde_json::{Value, json};

use super::{Kind, Object, Other, OtherSpec, Resource, Shared, Str, Typed, Word, schema, v1beta1};

/// A field that does not have the type its kind gives it.
#[derive(Clone, Debug)]
pub struct DecodeError {
    /// Such as `spec.template.spec.containers[0].name`.
    pub path: String,
    pub message: String,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

/// An object's kind and API version. In a version that the model does not know, it is of another kind.
pub fn identify(object: &Value) -> Result<(Kind, Str), DecodeError> {
    let text = |field: &str| match object[field].as_str() {
        Some(text) if !text.is_empty() => Ok(Str::from(text)),
        _ => Err(DecodeError { path: field.into(), message: "every object needs this field, as text".into() }),
    };
    let (api_version, name) = (text("apiVersion")?, text("kind")?);
    let kind = Kind::of(&api_version, name);
    Ok((if kind.versions().contains(&api_version.as_str()) { kind } else { Kind::Other(name) }, api_version))
}

/// The known name that a misspelt one most likely stands for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase().replace(['_', '-'], "");
    let known = known.into_iter().filter(|name| name.len().abs_diff(word.len()) <= name.len() / 2);
    let distances = known.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    distances.filter(|(distance, name)| *distance <= name.len().div_ceil(4)).min().map(|(_, name)| name)
}

/// Reads an object in any API version of its kind.
pub fn decode(mut value: Value) -> Result<Object, DecodeError> {
    tidy(&mut value);
    let (kind, api_version) = identify(&value)?;
    if !kind.versions().is_empty() {
        schema::omit_empty(kind.name(), &mut value);
    }
    if v1beta1::applies(&api_version) {
        v1beta1::upgrade(kind, &mut value);
    } else if kind == Kind::ClusterQueue {
        v1beta1::prune(&mut value);
    }
    let mut take = |field| value.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_else(|| json!({}));
    let (meta, status, _, _) = (take("metadata"), take("status"), take("apiVersion"), take("kind"));
    let (spec_path, spec) = if has_spec(kind) { ("spec", take("spec")) } else { ("", value) };
    Object::from_parts(kind, Parts { api_version, meta, spec_path, spec, status })
}

/// Writes an object as that API version of its kind would show it.
pub fn encode(object: &Object, api_version: &str) -> Value {
    let (kind, parts) = (object.kind(), object.to_parts());
    let mut value = if has_spec(kind) { json!({"spec": parts.spec}) } else { parts.spec };
    value["apiVersion"] = object.to::<Other>().map_or(api_version, |other| &other.spec.api_version).into();
    value["kind"] = kind.name().into();
    value["metadata"] = parts.meta;
    if object.conditions().is_some() || parts.status != json!({}) {
        value["status"] = parts.status;
    }
    if v1beta1::applies(api_version) {
        v1beta1::downgrade(kind, &mut value);
    } else if kind == Kind::ClusterQueue {
        v1beta1::convert_checks(&mut value);
    }
    value
}

/// Reads a part of an object, or a configuration, naming the field at fault under `root`.
pub fn decode_at<T: DeserializeOwned>(root: &str, value: Value) -> Result<T, DecodeError> {
    // Keeping track of the path is costly, so it is done only to place an error.
    T::deserialize(&value).or_else(|_| serde_path_to_error::deserialize(value)).map_err(|error| DecodeError {
        path: format!("{root}.{}", error.path()).trim_matches('.').to_owned(),
        message: error.into_inner().to_string(),
    })
}

/// Whether the kind keeps its fields under `spec`, and not at the top level.
pub fn has_spec(kind: Kind) -> bool {
    !matches!(
        kind,
        Kind::PriorityClass
            | Kind::WorkloadPriorityClass
            | Kind::RuntimeClass
            | Kind::ControllerRevision
            | Kind::Other(_)
    )
}

/// To the API server a null field is an absent one, and kubectl sends `3.0` as `3`.
pub fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// An object as the model holds it, in no API version, so that reading it back loses nothing.
impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let api_version = self.to::<Other>().map_or(Str::EMPTY, |other| other.spec.api_version);
        (self.kind(), Parts { api_version, ..self.to_parts() }).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, parts) = Deserialize::deserialize(deserializer)?;
        Self::from_parts(kind, parts).map_err(de::Error::custom)
    }
}

/// An object taken apart, on its way to or from JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Parts {
    api_version: Str,
    meta: Value,
    #[serde(skip)]
    spec_path: Word,
    spec: Value,
    status: Value,
}

impl Parts {
    pub fn of(meta: &impl Serialize, spec: &impl Serialize, status: &impl Serialize) -> Self {
        Self { api_version: Str::EMPTY, meta: json!(meta), spec_path: "", spec: json!(spec), status: json!(status) }
    }

    pub fn decode<S: DeserializeOwned, T: DeserializeOwned>(self) -> Result<Shared<Resource<S, T>>, DecodeError> {
        Ok(Shared::new(Resource {
            meta: decode_at("metadata", self.meta)?,
            spec: decode_at(self.spec_path, self.spec)?,
            status: decode_at("status", self.status)?,
        }))
    }

    pub fn decode_other(self, kind: Str) -> Result<Other, DecodeError> {
        Ok(Shared::new(Resource {
            meta: decode_at("metadata", self.meta)?,
            spec: OtherSpec { api_version: self.api_version, kind, fields: decode_at("", self.spec)? }.into(),
            status: decode_at("status", self.status)?,
        }))
    }
}
