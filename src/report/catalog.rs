//! The version table, for people and for programs.

use serde::Serialize;

use super::{run::FORMAT, table::table};
use crate::releases::{self, Behaviour, Component, Release, Version};

#[derive(Serialize)]
pub struct Behaviours {
    format: u32,
    behaviours: Vec<BehaviourRow>,
}

#[derive(Serialize)]
struct BehaviourRow {
    name: &'static str,
    component: &'static str,
    about: &'static str,
    /// Ranges such as `0.12..0.13.7`, whose end is left out. Empty for a proposal.
    releases: &'static str,
    upstream: &'static str,
    /// `recording` or `source`.
    confirmed_by: &'static str,
    recording: &'static str,
}

impl Behaviours {
    pub fn new(filter: &str, at: Option<(Component, Version)>) -> Self {
        let (filter, release) =
            (filter.to_lowercase(), at.map(|(component, version)| Release::new(component, version)));
        let is_wanted = |it: &&Behaviour| {
            [it.name, it.component.name(), it.about].iter().any(|text| text.to_lowercase().contains(&filter))
                && release.as_ref().is_none_or(|release| release.has_behaviour(it))
        };
        let rows = releases::behaviours().filter(is_wanted).map(|it| BehaviourRow {
            name: it.name,
            component: it.component.name(),
            about: it.about,
            releases: it.releases,
            upstream: it.upstream,
            confirmed_by: if it.recording.is_empty() { "source" } else { "recording" },
            recording: it.recording,
        });
        Self { format: FORMAT, behaviours: rows.collect() }
    }

    pub fn text(&self) -> String {
        let entries = self.behaviours.iter().map(|row| {
            let releases = if row.releases.is_empty() { "no release" } else { row.releases };
            let evidence =
                if row.recording.is_empty() { "source only".into() } else { format!("recording {}", row.recording) };
            let facts = [&format!("{} {releases}", row.component), row.upstream, &evidence];
            let facts = Vec::from_iter(facts.into_iter().filter(|fact| !fact.is_empty())).join("; ");
            format!("{}\n    {}\n    {facts}\n", row.name, row.about)
        });
        let count = self.behaviours.len();
        entries.collect::<String>()
            + &format!("\n{count} behaviours. A range such as 0.12..0.13.7 leaves out its end.\n")
    }
}

#[derive(Serialize)]
pub struct Releases {
    format: u32,
    components: Vec<ComponentRow>,
}

#[derive(Serialize)]
struct ComponentRow {
    name: &'static str,
    releases: Vec<String>,
    gates: Vec<GateRow>,
}

#[derive(Serialize)]
struct GateRow {
    name: &'static str,
    settable: &'static str,
    on_by_default: &'static str,
    modelled: bool,
}

impl Releases {
    pub fn new(only: Option<Component>) -> Self {
        let rows = Component::VERSIONED.into_iter().filter(|it| only.is_none_or(|only| only == *it)).map(|component| {
            let gates = releases::gates(component).map(|gate| GateRow {
                name: gate.name,
                settable: gate.settable,
                on_by_default: gate.on,
                modelled: gate.modelled,
            });
            let releases = component.releases().iter().map(Version::to_string).collect();
            ComponentRow { name: component.name(), releases, gates: gates.collect() }
        });
        Self { format: FORMAT, components: rows.collect() }
    }

    pub fn text(&self, with_gates: bool) -> String {
        let branch = |release: &String| Vec::from_iter(release.split('.').take(2)).join(".");
        let rows = self.components.iter().map(|component| {
            let branches = component.releases.chunk_by(|a, b| branch(a) == branch(b)).map(|patches| match patches {
                [first, .., last] if *last != branch(last) => format!("{first}..={last}"),
                [_, .., last] => format!("{last}.*"),
                only => only.concat(),
            });
            let lines: Vec<_> = Vec::from_iter(branches).chunks(4).map(|line| line.join("  ")).collect();
            [component.name.to_owned(), lines.join("\n")]
        });
        let gates = self.components.iter().flat_map(|component| &component.gates).map(|gate| {
            [gate.name, gate.settable, gate.on_by_default, if gate.modelled { "yes" } else { "no" }].map(str::to_owned)
        });
        let gates = with_gates.then(|| table(["feature gate", "can be set in", "on by default in", "modelled"], gates));
        table(["component", "releases"], rows) + &gates.unwrap_or_default()
    }
}
