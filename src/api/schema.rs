//! The fields that the real kinds have, and what a round trip through their Go types does to them.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use super::Quantity;

pub struct Field {
    pub name: &'static str,
    /// The only API version that has it, such as `v1beta1`.
    pub version: Option<&'static str>,
    /// Its type, as `fields.txt` writes it.
    pub shape: &'static str,
    /// Go tells its zero value from its absence.
    keeps_zero: bool,
}

/// The fields of each type, by the type's name. A kind is a type too.
pub static TYPES: LazyLock<FxHashMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let (mut types, mut current) = (FxHashMap::<_, Vec<_>>::default(), "");
    for line in include_str!("fields.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        if !line.starts_with(' ') {
            current = words.next().unwrap_or_default();
        }
        types.entry(current).or_default().extend(words.map(|word| {
            let (name, shape) = word.split_once(':').unwrap_or((word, "text"));
            let (name, version) = name.split_once('@').map_or((name, None), |(name, only)| (name, Some(only)));
            Field { name: name.trim_start_matches('*'), version, shape, keeps_zero: name.starts_with('*') }
        }));
    }
    types
});

/// Makes each PodSpec in a value of this shape what Go would write after reading it, so that `env: []` and
/// `hostNetwork: false` equal their absence. The model's own types do the same for the fields that they list.
pub fn omit_empty(shape: &str, value: &mut Value) {
    visit(shape, value, false);
}

fn visit(shape: &str, value: &mut Value, is_in_pod: bool) {
    let inside = |open, close| shape.strip_prefix(open).and_then(|shape: &str| shape.strip_suffix(close));
    match (inside('[', ']'), inside('{', '}'), value) {
        (Some(shape), _, Value::Array(items)) => items.iter_mut().for_each(|item| visit(shape, item, is_in_pod)),
        (_, Some(shape), Value::Object(map)) => map.values_mut().for_each(|entry| visit(shape, entry, is_in_pod)),
        (.., Value::Object(fields)) => {
            let Some(known) = TYPES.get(shape) else { return };
            let is_in_pod = is_in_pod || shape == "PodSpec";
            fields.retain(|name, value| {
                let Some(field) = known.iter().find(|field| field.name == name) else { return true };
                visit(field.shape, value, is_in_pod);
                !is_in_pod || field.keeps_zero || !is_zero(field.shape, value)
            });
        }
        (.., value) if shape == "quantity" => {
            if let Ok(quantity) = Quantity::deserialize(&*value) {
                *value = quantity.to_string().into();
            }
        }
        _ => {}
    }
}

/// An empty struct is not zero, and nor is a value of the wrong type, which has to be reported.
fn is_zero(shape: &str, value: &Value) -> bool {
    match value {
        Value::Bool(flag) => shape == "bool" && !flag,
        Value::Number(_) => shape == "int" && *value == 0,
        Value::String(text) => shape == "text" && text.is_empty(),
        Value::Array(items) => shape.starts_with('[') && items.is_empty(),
        Value::Object(entries) => shape.starts_with('{') && entries.is_empty(),
        Value::Null => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Kind;

    #[test]
    fn every_modelled_kind_and_every_type_it_names_is_listed() {
        let shapes = TYPES.values().flatten().map(|field| field.shape.trim_matches(['[', ']', '{', '}']));
        for name in shapes.chain(Kind::MODELLED.iter().map(|kind| kind.name())) {
            assert!(["text", "int", "bool", "quantity", "any"].contains(&name) || TYPES.contains_key(name), "{name}");
        }
    }

    #[test]
    fn only_a_pointer_keeps_its_zero_value() {
        let mut job = json!({"spec": {"suspend": false, "template": {"spec": {
            "hostNetwork": false,
            "automountServiceAccountToken": false,
            "volumes": [{"emptyDir": {"medium": ""}}, {"emptyDir": {"sizeLimit": "1024Mi"}}],
            "containers": [{"args": [], "env": [{"name": "A", "value": ""}], "securityContext": {"runAsUser": 0}}],
        }}}});
        omit_empty("Job", &mut job);
        let left = json!({"spec": {"suspend": false, "template": {"spec": {
            "automountServiceAccountToken": false,
            "volumes": [{"emptyDir": {}}, {"emptyDir": {"sizeLimit": "1Gi"}}],
            "containers": [{"env": [{"name": "A"}], "securityContext": {"runAsUser": 0}}],
        }}}});
        assert_eq!(job, left);
    }
}
