//! Building objects of the kinds that the model stores without reading.

use serde_json::Value;

use super::{Meta, Other, OtherSpec, Resource};

impl Other {
    /// An object of the core API group, from its top-level fields.
    pub fn core<'a>(kind: &str, meta: Meta, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let spec = OtherSpec { api_version: "v1".into(), kind: kind.into(), fields };
        Resource { meta, spec: spec.into(), status: Default::default() }.into()
    }
}
