//! Validation errors in the form of apimachinery's `field.ErrorList`.

use std::fmt::{self, Debug, Display};

use super::{Error, Reason};
use crate::api::Key;

/// What is wrong with an object. Values print with `{:?}`, so text is quoted and a number is not.
#[derive(Debug, Default)]
pub struct FieldErrors(Vec<String>);

impl FieldErrors {
    pub fn invalid(&mut self, path: impl Display, value: impl Debug, detail: impl Display) {
        self.push(path, format_args!("Invalid value: {value:?}"), detail);
    }

    pub fn immutable(&mut self, path: impl Display, value: impl Debug) {
        self.invalid(path, value, "field is immutable");
    }

    pub fn forbidden(&mut self, path: impl Display, detail: impl Display) {
        self.push(path, "Forbidden", detail);
    }

    pub fn required(&mut self, path: impl Display, detail: impl Display) {
        self.push(path, "Required value", detail);
    }

    pub fn unsupported(&mut self, path: impl Display, value: impl Debug, supported: &[&str]) {
        let supported: Vec<_> = supported.iter().map(|value| format!("{value:?}")).collect();
        self.push(
            path,
            format_args!("Unsupported value: {value:?}"),
            format_args!("supported values: {}", supported.join(", ")),
        );
    }

    pub fn duplicate(&mut self, path: impl Display, value: impl Debug) {
        self.push(path, format_args!("Duplicate value: {value:?}"), "");
    }

    pub fn too_many(&mut self, path: impl Display, count: usize, limit: usize) {
        self.push(path, format_args!("Too many: {count}"), format_args!("must have at most {limit} items"));
    }

    /// An error of any type, such as `Too long`. A repeat is dropped, as in an aggregate.
    pub fn push(&mut self, path: impl Display, kind: impl Display, detail: impl Display) {
        let error = format!("{path}: {kind}: {detail}").trim_end_matches(": ").to_owned();
        if !self.0.contains(&error) {
            self.0.push(error);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The 422 of built-in validation or of a CRD's schema.
    pub fn into_invalid(self, key: Key) -> Result<(), Error> {
        if self.is_empty() {
            return Ok(());
        }
        Err(Error::new(
            Reason::Invalid,
            format!("{} {:?} is invalid: {self}", key.kind.qualify(key.kind.name()), key.name),
        ))
    }

    /// The 403 of a controller-runtime webhook.
    pub fn into_denial(self) -> Result<(), Error> {
        if self.is_empty() { Ok(()) } else { Err(Error::new(Reason::Forbidden, self.to_string())) }
    }
}

impl Display for FieldErrors {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0[..] {
            [only] => f.write_str(only),
            several => write!(f, "[{}]", several.join(", ")),
        }
    }
}
