//! Assertions on one field of an object.

use serde_json::Value;

use super::target::Target;
use crate::{
    api::{Typed, wire},
    events::Cluster,
    manifest::{self, Remark, path_parts},
};

/// A field of an object and the value that it should have.
#[derive(Clone, Debug)]
pub struct FieldTest {
    pub target: Target,
    path: String,
    wanted: Value,
}

/// An item of a list is chosen by position, or by its `type` or `name`.
fn child<'a>(value: &'a Value, part: &str) -> &'a Value {
    match (value, part.parse::<usize>()) {
        (Value::Array(_), Ok(position)) => &value[position],
        (Value::Array(items), Err(_)) => {
            items.iter().find(|item| item["type"] == part || item["name"] == part).unwrap_or(&Value::Null)
        }
        _ => &value[part],
    }
}

/// Go leaves a zero out of its JSON, so an absent field equals any zero.
fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

impl FieldTest {
    /// The value is JSON, or else bare text.
    pub fn new(target: Target, path: &str, value: &str) -> Result<Self, String> {
        let roots = ["metadata", "spec", "status", "conditions"];
        if !String::from_iter(path.matches(['[', ']'])).replace("[]", "").is_empty() {
            return Err(format!("the brackets of {path:?} do not match"));
        }
        let path = if path_parts(path).next() == Some(roots[3]) { format!("status.{path}") } else { path.to_owned() };
        let is_rootless = target.plain_key().is_some_and(|key| !wire::has_spec(key.kind));
        if !path_parts(&path).next().is_some_and(|root| is_rootless || roots.contains(&root)) {
            return Err(format!("{path:?} does not start with metadata, spec, status or conditions"));
        }
        Ok(Self { target, path, wanted: serde_json::from_str(value).unwrap_or_else(|_| value.into()) })
    }

    /// What is misspelt in its path.
    pub fn check_path(&self) -> Option<Remark> {
        manifest::check_path(self.target.kind(), &Vec::from_iter(path_parts(&self.path)))
    }

    /// Whether it passes when there is no such object.
    pub fn allows_absence(&self) -> bool {
        self.wanted.is_null()
    }

    /// What is the matter, if anything is. An object that does not exist has only null fields.
    pub fn failure(&self, cluster: &Cluster) -> Option<String> {
        let Self { target, path, wanted } = self;
        let Some(object) = target.find(&cluster.store) else {
            return (!wanted.is_null()).then(|| format!("{target} does not exist, but {path} should be {wanted}"));
        };
        let json = wire::encode(object, cluster.api_version(object.kind()));
        let found = path_parts(path).fold(&json, child);
        // A quantity is text in JSON, and a number in most people's minds.
        let is_equal = found == wanted
            || found.is_null() && is_zero(wanted)
            || wanted.is_number() && found.as_str() == Some(&wanted.to_string());
        (!is_equal).then(|| format!("{target} has {path} = {found}, but it should be {wanted}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prop_assert;

    use super::*;
    use crate::property;

    #[test]
    fn a_path_that_names_no_field_is_refused() {
        for path in ["", ".", "[]", "status]active[", "metadata.labels[a[b]]"] {
            assert!(FieldTest::new("job/a".parse().unwrap(), path, "0").is_err(), "{path}");
        }
    }

    #[test]
    fn any_path_is_refused_or_has_only_whole_parts_below_a_root() {
        const PIECES: [&str; 14] =
            ["spec", "status", "conditions", "metadata", "labels", "a.b/c", ".", ".", "[", "]", "0", "-1", "é", " "];
        property::check(3_000, property::text_of(&PIECES, 8), |path| {
            if let Ok(test) = FieldTest::new("job/a".parse().unwrap(), &path, "1") {
                let parts = Vec::from_iter(path_parts(&test.path));
                prop_assert!(["metadata", "spec", "status"].contains(&parts[0]));
                prop_assert!(parts.iter().all(|part| !part.contains(['[', ']'])));
                test.check_path();
            }
            Ok(())
        });
    }
}
