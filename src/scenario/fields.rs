//! Splits a scenario into its fields, whichever they are, so that it can be written again with some of them changed.

use std::fmt;

use ron::value::RawValue;
use serde::{Deserialize, Deserializer, de};

/// The name and text of each field, in the order in which they are written.
pub struct Fields<'a>(pub Vec<(String, &'a str)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a scenario")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = entries.next_entry::<String, &RawValue>()? {
            self.0.push((name, value.trim().get_ron()));
        }
        Ok(self)
    }
}
