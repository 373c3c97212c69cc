//! Real runs of one scenario as an `observed.json`, which `tests/recordings/README.md` describes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Sighting, compare::range};

const FORMAT: u32 = 1;
const LONGEST_MESSAGE: usize = 400;

/// One entry to a line, so that two recordings can be compared with `diff`.
fn section(name: &str, entries: BTreeMap<&String, Value>) -> String {
    let lines = Vec::from_iter(entries.iter().map(|(key, value)| format!("\n  {}: {value}", json!(key))));
    format!(" \"{name}\": {{{}\n }}", lines.join(","))
}

pub fn write(runs: &[Sighting]) -> String {
    let (mut state, mut varies) = (BTreeMap::new(), BTreeMap::new());
    for name in runs.iter().flat_map(|run| run.state.keys()) {
        match super::compare::distinct(runs.iter().map(|run| run.fact(name))).as_slice() {
            [value] => state.insert(name, value.clone()),
            values => varies.insert(name, json!(values)),
        };
    }
    let counted = BTreeSet::from_iter(runs.iter().flat_map(|run| run.churn.keys()));
    let churn = counted.into_iter().map(|name| (name, json!(range(runs, name))));
    let responses = runs.iter().take(1).flat_map(|run| &run.report.responses).filter(|(_, it)| !it.message.is_empty());
    let messages =
        responses.map(|(label, it)| (label, json!(String::from_iter(it.message.chars().take(LONGEST_MESSAGE)))));
    let fields = [
        format!(" \"format\": {FORMAT}"),
        format!(" \"runs\": {}", runs.len()),
        format!(" \"cluster\": {}", json!(runs.first().map(|run| &run.report.subject.cluster))),
        section("state", state),
        section("varies", varies),
        section("churn", churn.collect()),
        section("messages", messages.collect()),
    ];
    format!("{{\n{}\n}}\n", fields.join(",\n"))
}
