//! Gives a step's patch the checks that a manifest gets.

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{Remark, coverage, schema};
use crate::{
    api::Kind,
    apiserver::{Body, Part},
    input::Weight,
};

/// What is misspelt, of the wrong type or not modelled in a patch. With `may_be_idle` it may write only what the API
/// server leaves alone, as a test of that would.
pub fn check_patch(kind: Kind, part: Part, body: &Body, may_be_idle: bool) -> Vec<Remark> {
    let fragments = match body {
        Body::MergePatch(patch) => vec![(**patch).clone()],
        Body::JsonPatch(patch) => patch.iter().map(|operation| fragment(kind, operation)).collect(),
        _ => Vec::new(),
    };
    if let Kind::Other(name) = kind {
        return Vec::from_iter(fragments.iter().find_map(|fragment| coverage::of_other_patch(&name, fragment)));
    }
    let mut remarks = Vec::new();
    fragments.iter().for_each(|fragment| schema::check_fragment(kind.name(), fragment, &mut remarks));
    let (ignored, advice) = match part {
        Part::Status => ("spec", "a patch of the status leaves the spec alone; use Patch"),
        _ => ("status", "a patch of the main resource leaves the status alone; use PatchStatus"),
    };
    let writes_only_that = |it: &Value| it.as_object().is_some_and(|fields| fields.keys().eq([ignored]));
    if !may_be_idle && !fragments.is_empty() && fragments.iter().all(writes_only_that) {
        remarks.push(Remark { path: ignored.into(), message: advice.into(), weight: Weight::Mistake(ignored.into()) });
    }
    remarks
}

/// An operation as a merge patch of the same field.
fn fragment(kind: Kind, operation: &PatchOperation) -> Value {
    let value = match operation {
        PatchOperation::Add(add) => add.value.clone(),
        PatchOperation::Replace(replace) => replace.value.clone(),
        _ => Value::Null,
    };
    let parts = Vec::from_iter(operation.path().tokens().take(DEEPEST).map(|token| token.decoded().into_owned()));
    nest(kind.name(), &parts, value)
}

/// No field lies deeper than this.
pub const DEEPEST: usize = 32;

fn nest(shape: &str, parts: &[String], leaf: Value) -> Value {
    let Some((first, rest)) = parts.split_first() else { return leaf };
    if let Some(item) = schema::item_of(shape) {
        return json!([nest(item, rest, leaf)]);
    }
    let inner = schema::entry_of(shape).or(schema::field_of(shape, first).map(|field| field.shape));
    json!({first: nest(inner.unwrap_or("any"), rest, leaf)})
}
