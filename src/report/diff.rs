//! The fields in which two versions of an object differ.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Object, wire};

/// A field that was added, changed or removed. An absent one is null.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    /// Such as `status.conditions[Evicted].status`.
    pub path: String,
    pub before: Value,
    pub after: Value,
}

/// The differences, leaving out what changes with every write.
pub fn between(before: &Object, after: &Object) -> Vec<Difference> {
    let mut differences = Vec::new();
    compare(String::new(), &wire::encode(before, ""), &wire::encode(after, ""), &mut differences);
    differences
}

/// Every field of a new object.
pub fn of_new(object: &Object) -> Vec<Difference> {
    let mut differences = Vec::new();
    compare(String::new(), &Value::Null, &wire::encode(object, ""), &mut differences);
    differences.retain(|it| !matches!(it.path.as_str(), "apiVersion" | "kind"));
    differences
}

/// Every field of an object that was removed.
pub fn of_removed(object: &Object) -> Vec<Difference> {
    of_new(object).into_iter().map(|it| Difference { before: it.after, after: it.before, ..it }).collect()
}

const BOOKKEEPING: [&str; 6] =
    ["resourceVersion", "generation", "observedGeneration", "lastTransitionTime", "lastProbeTime", "lastUpdateTime"];

/// A mapping's fields, or a list's items by their `type` or `name`.
fn children(value: &Value) -> Option<Vec<(String, &Value)>> {
    match value {
        Value::Null => Some(Vec::new()),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str()));
            Some(
                kept.map(|(name, value)| {
                    (if name.contains('.') { format!("[{name}]") } else { format!(".{name}") }, value)
                })
                .collect(),
            )
        }
        Value::Array(items) => items
            .iter()
            .map(|item| Some((format!("[{}]", item["type"].as_str().or(item["name"].as_str())?), item)))
            .collect(),
        _ => None,
    }
}

fn compare(path: String, before: &Value, after: &Value, differences: &mut Vec<Difference>) {
    if before == after {
        return;
    }
    // A new item that has only its name, such as a scheduling gate, has no other field to show it by.
    let is_bare_item = before.is_null() && path.ends_with(']') && after.as_object().is_some_and(|it| it.len() == 1);
    let Some((old, new)) = children(before).zip(children(after)).filter(|_| !after.is_null() && !is_bare_item) else {
        let is_label = [".type", ".name"].iter().any(|field| path.ends_with(&format!("]{field}")));
        let path = path.trim_start_matches('.').to_owned();
        return differences.extend((!is_label).then(|| Difference {
            path,
            before: before.clone(),
            after: after.clone(),
        }));
    };
    for (name, value) in &new {
        let earlier = old.iter().find(|(own, _)| own == name).map_or(&Value::Null, |(_, value)| value);
        compare(format!("{path}{name}"), earlier, value, differences);
    }
    for (name, value) in old.iter().filter(|(name, _)| new.iter().all(|(own, _)| own != name)) {
        compare(format!("{path}{name}"), value, &Value::Null, differences);
    }
}
