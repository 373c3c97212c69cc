//! Writes a plan with added steps as one scenario file, which needs no flags and no other files.

use std::collections::BTreeMap;

use super::{
    Forced, Unforced,
    script::{MergedStep, Script},
};
use crate::{
    judge::Violation,
    plan::{Plan, Scenario},
    releases::{Component, Release},
    scenario::{
        format::{Member, raw_string},
        settings,
        source::{Files, Source},
    },
};

/// The fields that are written anew. `expect` and `budgets` tell of the ordinary schedule, and are left out.
const REPLACED: [&str; 9] = ["cluster", "with", "without", "set", "steps", "accept", "files", "expect", "budgets"];

const MARK: &str = " // forces the order";

/// With a finding, the scenario fails for as long as that shows.
pub fn forced(plan: &Plan, script: &Script, finding: Option<&Violation>, steadiness: f64) -> Result<Forced, Unforced> {
    let source = &plan.scenario.source;
    let mut text = format!("{}Scenario(\n", &source.text[..source.text.len() - source.body().len()]);
    let kept = source.fields().into_iter().filter(|(name, _)| !REPLACED.contains(&name.as_str()));
    text.extend(kept.map(|(name, value)| format!("    {name}: {value},\n")));
    text += &[cluster(plan), behaviours(plan), edits(plan), "    steps: [\n".into()].concat();
    text.extend(plan.settings.policies.values().map(|policy| format!("        Create({}),\n", raw_string(policy))));
    let mut added = Vec::new();
    for step in script.merge(plan) {
        match step {
            MergedStep::Own(at) => text += &format!("        {},\n", &source.text[plan.lines[at].span.clone()]),
            MergedStep::Added(step) => {
                added.push((text.lines().count() + 1, step.to_string()));
                text += &format!("        {step},{MARK}\n");
            }
        }
    }
    text += &["    ],\n".into(), accepted(plan, finding), files(plan), ")\n".into()].concat();
    let source = Source::new(&format!("{} (forced)", source.path), &text);
    let scenario = Scenario::read(source, &Files::Held(BTreeMap::new())).map_err(Unforced::Unwritable)?;
    Ok(Forced { scenario, added, steadiness })
}

/// A field with a list or a map, one item to a line, or nothing if it has none.
fn field(name: &str, [open, close]: [char; 2], items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("        {item},\n")).collect();
    if items.is_empty() { items } else { format!("    {name}: {open}\n{items}    {close},\n") }
}

fn cluster(plan: &Plan) -> String {
    let mut members = plan.scenario.file.cluster.clone();
    for (name, version) in &plan.settings.set {
        let member = members.entry(name.clone()).or_default();
        member.version.clone_from(version);
        member.gates.retain(|gate, on| can_be_set(name, version, gate, *on).is_some());
    }
    for (name, on) in &plan.settings.gates {
        if let Some((member, gate)) = name.split_once(':').and_then(|(it, gate)| Some((members.get_mut(it)?, gate))) {
            member.gates.insert(gate.into(), *on);
        }
    }
    let written = members.into_iter().map(|(name, Member { version, gates, config, replicas })| {
        let gates = if gates.is_empty() { String::new() } else { format!(", gates: {gates:?}") };
        let config = config.map(|config| format!(", config: {}", raw_string(&config))).unwrap_or_default();
        let replicas = replicas.map(|count| format!(", replicas: {count}")).unwrap_or_default();
        format!("{name:?}: (version: {version:?}{gates}{config}{replicas})")
    });
    field("cluster", ['{', '}'], written)
}

/// `--set` passes over a gate of the file that the other release lacks, which a file cannot.
fn can_be_set(component: &str, version: &str, gate: &str, on: bool) -> Option<()> {
    let component: Component = component.parse().ok()?;
    Release::new(component, component.version(version).ok()?).set_gate(settings::gate(component, gate).ok()?, on).ok()
}

fn behaviours(plan: &Plan) -> String {
    let file = &plan.scenario.file;
    let own = file.with.iter().map(|name| (name, true)).chain(file.without.iter().map(|name| (name, false)));
    let all = BTreeMap::from_iter(own.chain(plan.settings.behaviours.iter().map(|(name, on)| (name, *on))));
    let names = |wanted| all.iter().filter(move |(_, on)| **on == wanted).map(|(name, _)| format!("{name:?}"));
    field("with", ['[', ']'], names(true)) + &field("without", ['[', ']'], names(false))
}

fn edits(plan: &Plan) -> String {
    field("set", ['{', '}'], plan.scenario.file.set.iter().map(|(name, value)| format!("{name:?}: {value:?}")))
}

fn accepted(plan: &Plan, finding: Option<&Violation>) -> String {
    let others = plan
        .scenario
        .file
        .accept
        .iter()
        .filter(|it| !finding.is_some_and(|finding| it.covers(finding.invariant, &finding.message)));
    field("accept", ['[', ']'], others.filter_map(|it| ron::to_string(it).ok()))
}

fn files(plan: &Plan) -> String {
    field("files", ['{', '}'], plan.scenario.files.iter().map(|(name, text)| format!("{name:?}: {}", raw_string(text))))
}
