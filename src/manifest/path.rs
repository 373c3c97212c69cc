//! Checks the path of an assertion. An absent field equals any zero, so a misspelt one would pass for ever.

use serde_json::Value;

use super::{Remark, coverage, schema};
use crate::{
    api::{Kind, schema::TYPES, wire::nearest},
    input::Weight,
};

/// Splits `a.b[c].d` into its parts. What stands in brackets may have dots, as a label's name does.
pub fn path_parts(path: &str) -> impl Iterator<Item = &str> {
    path.split_inclusive(']').flat_map(|piece| {
        let (dotted, bracketed) = piece.split_once('[').unwrap_or((piece, ""));
        dotted.split('.').chain([bracketed.trim_end_matches(']')]).filter(|part| !part.is_empty())
    })
}

/// What is wrong with a path into an object of this kind, in every release.
pub fn check_path(kind: Kind, parts: &[&str]) -> Option<Remark> {
    if matches!(kind, Kind::Other(_)) {
        return None;
    }
    let (mut shape, mut types) = (kind.name(), Vec::new());
    for (at, &part) in parts.iter().enumerate() {
        let (path, before) = (parts[..=at].join("."), parts[..at].last().copied().unwrap_or_default());
        let mistake = |why: String| {
            let message = format!("no {} has {path}{why}", kind.name());
            Some(Remark { path: path.clone(), message, weight: Weight::Mistake(part.into()) })
        };
        shape = if let Some(item) = schema::item_of(shape) {
            if let Some(meant) = misspelt_condition(kind, part).filter(|_| item == "Condition") {
                return mistake(format!("; did you mean {meant}?"));
            }
            if at + 1 == parts.len() && schema::field_of(item, part).is_some() {
                return mistake(format!("; {before} is a list, so choose an item, as in {before}[0].{part}"));
            }
            item
        } else if let Some(entry) = schema::entry_of(shape) {
            match coverage::of_key(kind.name(), before, part, &Value::Null) {
                Some((Weight::Mistake(_), why)) if types.last() == Some(&"ObjectMeta") => {
                    return mistake(format!(", which {why}"));
                }
                _ => entry,
            }
        } else if let Some(fields) = TYPES.get(shape) {
            types.push(shape);
            let Some(field) = schema::field_of(shape, part) else {
                return mistake(schema::advice(&types, part, fields.iter().map(|it| it.name)).unwrap_or_default());
            };
            field.shape
        } else if shape == "any" {
            return None;
        } else {
            return mistake(format!("; {before} has no fields, and a key with dots in it goes in brackets"));
        };
    }
    None
}

/// The types of condition that upstream's controllers set on a kind.
pub fn conditions(kind: Kind) -> impl Iterator<Item = &'static str> {
    TYPES.get(&*format!("{}Conditions", kind.name())).into_iter().flatten().map(|it| it.name)
}

fn misspelt_condition(kind: Kind, name: &str) -> Option<&'static str> {
    nearest(name, conditions(kind)).filter(|_| conditions(kind).all(|it| it != name))
}
