//! Checks and ways of printing a value that the rules of several kinds share.

use std::fmt::{self, Debug, Display};

use serde::Serialize;
use serde_json::{Value, json};

use crate::apiserver::FieldErrors;

/// Prints as JSON where an error shows a value.
pub struct Json<T>(pub T);

impl<T: Serialize> Debug for Json<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", json!(self.0))
    }
}

/// The merge patch from one value to another. Upstream prints a whole template, which hides what was refused.
pub fn difference(old: &impl Serialize, new: &impl Serialize) -> Json<Value> {
    fn between(old: &Value, new: &Value) -> Value {
        let (Value::Object(was), Value::Object(is)) = (old, new) else { return new.clone() };
        let changed = was.keys().chain(is.keys()).filter(|key| old[key] != new[key]);
        changed.map(|key| (key.clone(), between(&old[key], &new[key]))).collect()
    }
    Json(between(&json!(old), &json!(new)))
}

/// `ValidateImmutableField`.
pub fn unchanged<T: PartialEq + Serialize>(path: impl Display, old: &T, new: &T, errors: &mut FieldErrors) {
    if old != new {
        errors.immutable(path, Json(new));
    }
}

/// `ValidateNonnegativeField`.
pub fn non_negative(path: impl Display, value: Option<impl Into<i64>>, errors: &mut FieldErrors) {
    if let Some(value) = value.map(Into::into).filter(|value| *value < 0) {
        errors.invalid(path, value, "must be greater than or equal to 0");
    }
}

pub fn one_of(path: impl Display, value: &str, supported: &[&str], errors: &mut FieldErrors) {
    if !supported.contains(&value) {
        errors.unsupported(path, value, supported);
    }
}

pub fn at_most(path: impl Display, count: usize, limit: usize, errors: &mut FieldErrors) {
    if count > limit {
        errors.too_many(path, count, limit);
    }
}

pub fn too_long(path: impl Display, limit: usize, errors: &mut FieldErrors) {
    errors.push(path, "Too long", format_args!("may not be more than {limit} bytes"));
}
