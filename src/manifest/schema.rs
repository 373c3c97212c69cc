//! Checks an object of a modelled kind, or a patch of one, against the fields that the real kind has.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::{Remark, coverage};
use crate::{
    api::{
        schema::{Field, TYPES},
        wire::nearest,
    },
    input::Weight,
};

/// The type and field of each amount that is surely not meant to be left out.
const AMOUNTS: [(&str, &str); 3] =
    [("KueueResourceQuota", "nominalQuota"), ("WorkloadPriorityClass", "value"), ("PriorityClass", "value")];

/// The types within a PodSpec that bear on quota, admission or a Job's course. The others concern a kubelet.
const READ_IN_PODS: [&str; 9] = [
    "PodSpec",
    "Container",
    "ResourceRequirements",
    "Toleration",
    "Affinity",
    "NodeAffinity",
    "NodeSelector",
    "NodeSelectorTerm",
    "NodeSelectorRequirement",
];

/// What is misspelt, of the wrong type or not modelled in an object. Its status is a controller's work, and is not
/// checked, unless it is a Node's.
pub fn check(kind: &str, api_version: &str, object: &Value, remarks: &mut Vec<Remark>) {
    // The alpha version of a kind spells its fields as v1beta1 does.
    let spelling = if api_version.ends_with("v1alpha1") { "v1beta1" } else { api_version };
    Walk { version: Some((api_version, spelling)), path: String::new(), types: Vec::new(), remarks }
        .value(kind, object);
}

/// The same for a merge patch. Its API version depends on the release, so a field of any version will do.
pub fn check_fragment(kind: &str, fragment: &Value, remarks: &mut Vec<Remark>) {
    Walk { version: None, path: String::new(), types: Vec::new(), remarks }.value(kind, fragment);
}

/// The shape of a list's items.
pub fn item_of(shape: &str) -> Option<&str> {
    shape.strip_prefix('[')?.strip_suffix(']')
}

/// The shape of a map's entries.
pub fn entry_of(shape: &str) -> Option<&str> {
    shape.strip_prefix('{')?.strip_suffix('}')
}

pub fn field_of(type_name: &str, name: &str) -> Option<&'static Field> {
    TYPES.get(type_name)?.iter().find(|field| field.name == name)
}

struct Walk<'a> {
    /// The API version, and the one whose spelling it has. A patch has none.
    version: Option<(&'a str, &'a str)>,
    path: String,
    /// The types on the way to the current value, outermost first.
    types: Vec<&'a str>,
    remarks: &'a mut Vec<Remark>,
}

impl<'a> Walk<'a> {
    fn remark(&mut self, weight: Weight, message: impl std::fmt::Display) {
        let path = self.path.trim_start_matches('.');
        self.remarks.push(Remark { path: path.into(), message: format!("{path} {message}"), weight });
    }

    fn within(&mut self, step: std::fmt::Arguments, visit: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        self.path.write_fmt(step).expect("a String takes any text");
        visit(self);
        self.path.truncate(length);
    }

    fn value(&mut self, shape: &'a str, value: &Value) {
        let wanted = match (shape, item_of(shape), entry_of(shape), value) {
            ("any" | "quantity", ..) | (.., Value::Null) => return,
            ("text", .., Value::String(_)) | ("bool", .., Value::Bool(_)) => return,
            ("int", .., Value::Number(number)) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => return,
            ("text", .., Value::Number(_) | Value::Bool(_)) => "text, in quotes",
            ("text", ..) => "text",
            ("bool", ..) => "true or false, without quotes",
            ("int", ..) => "a whole number, without quotes",
            (_, Some(shape), _, Value::Array(items)) => {
                let each = |(at, item)| self.within(format_args!("[{at}]"), |walk| walk.value(shape, item));
                return items.iter().enumerate().for_each(each);
            }
            (_, Some(_), ..) => "a list",
            (.., Some(shape), Value::Object(entries)) => {
                let each = |(key, entry)| self.within(format_args!(".{key}"), |walk| walk.value(shape, entry));
                return entries.iter().for_each(each);
            }
            (.., Value::Object(fields)) => return self.record(shape, fields),
            _ => "a mapping",
        };
        let field = self.path.rsplit('.').next().and_then(|last| last.split('[').next()).unwrap_or_default();
        self.remark(
            Weight::Gap(field.into()),
            format_args!("should be {wanted}; a real API server refuses it as it is"),
        );
    }

    fn record(&mut self, name: &'a str, fields: &Map<String, Value>) {
        let (is_whole, is_root) = (self.version.is_some(), self.types.is_empty());
        let is_missing = |field| (is_whole || !is_root) && fields.get(field).is_none_or(Value::is_null);
        for (_, field) in AMOUNTS.iter().filter(|it| it.0 == name && is_missing(it.1)) {
            self.within(format_args!(".{field}"), |walk| walk.remark(Weight::Plain, "is missing, and counts as 0"));
        }
        self.types.push(name);
        for (key, value) in
            fields.iter().filter(|(key, _)| !(is_whole && is_root && *key == "status" && name != "Node"))
        {
            self.within(format_args!(".{key}"), |walk| match walk.served(name).find(|field| field.name == key) {
                Some(field) => walk.field(name, field, value),
                None => walk.unknown(name, key, value),
            });
        }
        self.types.pop();
    }

    fn served(&self, name: &str) -> impl Iterator<Item = &'static Field> + Clone + use<'a> {
        let spelling = self.version.map(|(_, spelling)| spelling);
        TYPES[name]
            .iter()
            .filter(move |field| field.version.zip(spelling).is_none_or(|(only, own)| own.ends_with(only)))
    }

    fn field(&mut self, type_name: &str, field: &'static Field, value: &Value) {
        if let Some(message) = coverage::of_field(type_name, field.name, value) {
            self.remark(Weight::Gap(field.name.into()), message);
        }
        if let ("ObjectMeta", "labels" | "annotations", Some(entries)) = (type_name, field.name, value.as_object()) {
            for (key, value) in entries {
                if let Some((weight, message)) = coverage::of_key(self.types[0], field.name, key, value) {
                    self.within(format_args!(".{key}"), |walk| walk.remark(weight, message));
                }
            }
        }
        self.value(field.shape, value);
    }

    /// A field that is like no known one may be from a newer release, and so may matter.
    fn unknown(&mut self, type_name: &str, key: &str, value: &Value) {
        let fix = advice(&self.types, key, self.served(type_name).map(|field| field.name));
        let may_matter = !self.types.contains(&"PodSpec") || READ_IN_PODS.contains(&type_name);
        let weight = match fix {
            Some(_) => Weight::Mistake(key.into()),
            None if may_matter && !coverage::is_unset(value) => Weight::Gap(key.into()),
            None => Weight::Plain,
        };
        let version = self.version.map(|(version, _)| format!(" in {version}")).unwrap_or_default();
        self.remark(weight, format_args!("is not a field of {type_name}{version}{}", fix.unwrap_or_default()));
    }
}

/// The likeliest fix for an unknown field of the last of these types: another spelling, or another indentation.
pub fn advice<'a>(types: &[&str], key: &str, known: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let (name, outer) = types.split_last()?;
    let has_key = |name: &str| field_of(name, key).is_some();
    if let Some(version) = field_of(name, key).and_then(|field| field.version) {
        let stem = |name: &str| name.get(..6).map(str::to_owned);
        let renamed = known.filter(|name| stem(name) == stem(key)).max_by_key(|name| name.len());
        let hint = renamed.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        Some(format!(", only in {version}{hint}"))
    } else if let Some(spelling) = nearest(key, known) {
        Some(format!("; did you mean {spelling}?"))
    } else if let Some(child) = TYPES[name].iter().find(|field| has_key(item_of(field.shape).unwrap_or(field.shape))) {
        Some(format!("; does it belong under {}?", child.name))
    } else {
        outer.iter().rfind(|name| has_key(name)).map(|name| format!("; does it belong further out, in the {name}?"))
    }
}
