//! Checks an object of a modelled kind against the fields that the real kind has.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::{Remark, coverage};
use crate::api::{schema::TYPES, wire::nearest};

/// The type and field of each amount that is surely not meant to be left out.
const AMOUNTS: [(&str, &str); 3] =
    [("ResourceQuota", "nominalQuota"), ("WorkloadPriorityClass", "value"), ("PriorityClass", "value")];

/// What is misspelt, of the wrong type or not modelled in an object.
pub fn check(kind: &str, api_version: &str, object: &Value, remarks: &mut Vec<Remark>) {
    Walk { api_version, path: String::new(), remarks }.value(kind, object);
}

struct Walk<'a> {
    api_version: &'a str,
    path: String,
    remarks: &'a mut Vec<Remark>,
}

impl Walk<'_> {
    fn remark(&mut self, message: impl std::fmt::Display) {
        let path = self.path.trim_start_matches('.');
        self.remarks.push(Remark::warning(path, format!("{path} {message}")));
    }

    fn within(&mut self, step: std::fmt::Arguments, visit: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        self.path.write_fmt(step).expect("a String takes any text");
        visit(self);
        self.path.truncate(length);
    }

    fn value(&mut self, shape: &str, value: &Value) {
        let inside = |open, close| shape.strip_prefix(open).and_then(|shape: &str| shape.strip_suffix(close));
        let wanted = match (shape, inside('[', ']'), inside('{', '}'), value) {
            ("any" | "quantity", ..)
            | (.., Value::Null)
            | ("text", .., Value::String(_))
            | ("bool", .., Value::Bool(_)) => return,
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
        self.remark(format_args!("should be {wanted}; a real API server refuses it as it is"));
    }

    fn record(&mut self, name: &str, fields: &Map<String, Value>) {
        let api_version = self.api_version;
        // The alpha version of a kind spells its fields as v1beta1 does.
        let spelling = if api_version.ends_with("v1alpha1") { "v1beta1" } else { api_version };
        let served = || TYPES[name].iter().filter(|field| field.version.is_none_or(|only| spelling.ends_with(only)));
        for (_, field) in AMOUNTS.iter().filter(|it| it.0 == name && fields.get(it.1).is_none_or(Value::is_null)) {
            self.within(format_args!(".{field}"), |walk| walk.remark("is missing, and counts as 0"));
        }
        for (key, value) in fields {
            self.within(format_args!(".{key}"), |walk| match served().find(|field| field.name == key) {
                Some(field) => {
                    if let Some(message) = coverage::of_field(name, key, value) {
                        walk.remark(message);
                    }
                    if let ("ObjectMeta", "labels" | "annotations", Some(entries)) =
                        (name, field.name, value.as_object())
                    {
                        walk.keys(field.name, entries);
                    }
                    walk.value(field.shape, value);
                }
                None => {
                    let advice = advice(name, key, served().map(|field| field.name));
                    walk.remark(format_args!("is not a field of {name} in {api_version}{advice}"));
                }
            });
        }
    }

    fn keys(&mut self, place: &str, entries: &Map<String, Value>) {
        for key in entries.keys() {
            if let Some(message) = coverage::of_key(place, key) {
                self.within(format_args!(".{key}"), |walk| walk.remark(message));
            }
        }
    }
}

/// The likeliest fix for an unknown field: another spelling, or another level of indentation.
fn advice<'a>(name: &str, key: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let has_key = |name: &str| TYPES.get(name).is_some_and(|fields| fields.iter().any(|field| field.name == key));
    let children = TYPES[name].iter().map(|field| (field.name, field.shape.trim_matches(['[', ']'])));
    if let Some(spelling) = nearest(key, known.clone()) {
        format!("; did you mean {spelling}?")
    } else if let Some(version) = TYPES[name].iter().find(|field| field.name == key).and_then(|field| field.version) {
        let stem = |name: &str| name.get(..6).map(str::to_owned);
        let renamed = known.filter(|name| stem(name) == stem(key)).max_by_key(|name| name.len());
        format!(", only in {version}{}", renamed.map(|name| format!("; did you mean {name}?")).unwrap_or_default())
    } else if let Some((child, _)) = children.into_iter().find(|(_, shape)| has_key(shape)) {
        format!("; does it belong under {child}?")
    } else {
        String::new()
    }
}
