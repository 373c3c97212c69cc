//! Sets one field of an object or of a configuration, with the checks that the same edit of its file would get.

use serde_json::Value;

use super::{Document, Remark, check_path, objects::Decoder, read_value, schema};
use crate::{
    api::{Object, Typed, schema::TYPES, wire},
    input::Weight,
};

/// A value for the fields at a path, in which `*` stands for every item or entry.
#[derive(Clone, Debug)]
pub struct FieldEdit {
    path: Vec<String>,
    /// As it was typed, which is what a field of text gets, so that `5` and `on` need no quotes.
    text: String,
    value: Value,
}

impl FieldEdit {
    pub fn new(path: Vec<String>, text: &str) -> Result<Self, String> {
        let value = read_value(text, "", 1).map_err(|error| format!("{text:?} is not YAML: {}", error.message))?;
        Ok(Self { path, text: text.into(), value })
    }

    /// Edits a value that has no schema. Returns whether the path led anywhere.
    pub fn apply(&self, root: &mut Value) -> bool {
        self.set("any", &self.path, root)
    }

    /// The edited object, or `None` if the path leads nowhere in it.
    pub fn applied(&self, object: &Object, api_version: &str) -> Result<Option<Object>, String> {
        self.edited(object, api_version).map(wire::decode).transpose().map_err(|error| error.to_string())
    }

    /// The same, and adds to `remarks` what there is to say of the object only now.
    pub fn checked(&self, document: &Document, remarks: &mut Vec<Remark>) -> Result<Option<Object>, String> {
        let Document { object, api_version, .. } = document;
        if let Some(mistake) = check_path(object.kind(), &Vec::from_iter(self.path.iter().map(String::as_str))) {
            return Err(mistake.message);
        }
        let Some(edited) = self.edited(object, api_version) else { return Ok(None) };
        let (mut old, mut new) = (Vec::new(), Vec::new());
        drop(Decoder::default().decode(wire::encode(object, api_version), &mut old));
        let decoded = Decoder::default().decode(edited, &mut new);
        new.retain(|remark| old.iter().all(|it| it.message != remark.message));
        // The schema says how to write the value, which helps more than what the decoder expected.
        if let Some(mistake) = new.iter().find(|it| decoded.is_err() || matches!(it.weight, Weight::Mistake(_))) {
            return Err(mistake.message.clone());
        }
        let (edited, _) = decoded.map_err(|error| error.to_string())?;
        if edited.key() != object.key() {
            return Err("this would make it another object".into());
        }
        remarks.append(&mut new);
        Ok(Some(edited))
    }

    fn edited(&self, object: &Object, api_version: &str) -> Option<Value> {
        let (kind, mut value) = (object.kind().name(), wire::encode(object, api_version));
        // With no schema to tell a new field from a misspelt one, only those that are there can be set.
        let is_known = TYPES.contains_key(kind) || self.path[0] == "metadata" || exists(&self.path, &value);
        (is_known && self.set(kind, &self.path, &mut value)).then_some(value)
    }

    /// A field that is absent is made, and an item of a list never is.
    fn set(&self, shape: &str, path: &[String], at: &mut Value) -> bool {
        let Some((part, rest)) = path.split_first() else {
            match &self.value {
                Value::Bool(_) | Value::Number(_) if shape == "text" => *at = self.text.as_str().into(),
                value => json_patch::merge(at, value),
            }
            return true;
        };
        let field = || schema::field_of(shape, part).map(|field| field.shape);
        let inner = schema::item_of(shape).or(schema::entry_of(shape)).or_else(field).unwrap_or("any");
        let mut found = false;
        match at {
            Value::Array(items) => {
                let chosen = items.iter_mut().enumerate().filter(|(position, item)| is_chosen(part, *position, item));
                chosen.for_each(|(_, item)| found |= self.set(inner, rest, item));
                items.retain(|item| !item.is_null());
            }
            Value::Object(entries) if part == "*" => {
                entries.values_mut().for_each(|it| found |= self.set(inner, rest, it))
            }
            _ if schema::item_of(shape).is_some() || part == "*" => {}
            Value::Null if shape == "any" && part.parse::<usize>().is_ok() => {}
            Value::Null | Value::Object(_) => {
                let mut child = at[part].clone();
                found = self.set(inner, rest, &mut child);
                if found {
                    at[part] = child;
                }
            }
            _ => {}
        }
        found
    }
}

/// An item of a list is chosen by position, or by its `type` or `name`.
fn is_chosen(part: &str, position: usize, item: &Value) -> bool {
    part == "*" || part.parse() == Ok(position) || item["type"] == part || item["name"] == part
}

fn exists(path: &[String], at: &Value) -> bool {
    match (path.split_first(), at) {
        (None, _) => !at.is_null(),
        (Some((part, rest)), Value::Array(items)) => {
            items.iter().enumerate().any(|(position, item)| is_chosen(part, position, item) && exists(rest, item))
        }
        (Some((part, rest)), Value::Object(entries)) => {
            entries.iter().any(|(key, entry)| (part == "*" || part == key) && exists(rest, entry))
        }
        _ => false,
    }
}
