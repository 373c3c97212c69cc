//! The version table, for people and for programs.

use serde::Serialize;

use super::{run::FORMAT, table::table};
use crate::releases::{self, Behaviour, Component, FixAccount, Release, UpstreamFix, Version};

#[derive(Serialize)]
pub struct Behaviours {
    format: u32,
    behaviours: Vec<BehaviourRow>,
    /// The entries of Kueue's changelogs that were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    fixes: Option<Vec<UpstreamFix>>,
}

#[derive(Serialize)]
pub(super) struct BehaviourRow {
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
            [it.name, it.component.name(), it.about, it.upstream]
                .iter()
                .any(|text| text.to_lowercase().contains(&filter))
                && release.as_ref().is_none_or(|release| release.has_behaviour(it))
        };
        Self {
            format: FORMAT,
            behaviours: releases::behaviours().filter(is_wanted).map(BehaviourRow::of).collect(),
            fixes: None,
        }
    }

    /// What the table knows of a pull request, in any component unless `repository` names one.
    pub fn for_pr(repository: Option<&str>, pr: u32) -> Self {
        let is_kueues = repository.is_none_or(|name| name == "kueue");
        let is_asked = |fix: &UpstreamFix| is_kueues && (fix.pr == pr || fix.cherry_picks.contains(&pr));
        let fixes = Vec::from_iter(releases::kueue_fixes().filter(is_asked));
        let is_wanted = |it: &&Behaviour| {
            it.cites(pr) && repository.is_none_or(|name| it.upstream.starts_with(&format!("{name}#")))
                || fixes.iter().any(|fix| fix.is_modelled_by(it.name))
        };
        let behaviours = releases::behaviours().filter(is_wanted).map(BehaviourRow::of).collect();
        Self { format: FORMAT, behaviours, fixes: Some(fixes) }
    }

    pub fn of_all_fixes() -> Self {
        Self { format: FORMAT, behaviours: Vec::new(), fixes: Some(releases::kueue_fixes().collect()) }
    }

    pub fn text(&self) -> String {
        let entries: String = self.behaviours.iter().map(|row| row.text("")).collect();
        match self.fixes.as_deref() {
            None => format!("{entries}\n{} behaviours. {RANGE_NOTE}\n", self.behaviours.len()),
            Some([]) if entries.is_empty() => {
                "No behaviour cites it, and it is no bug fix in Kueue's changelogs from 0.17 on.\n".into()
            }
            Some(fixes @ ([] | [_])) => fixes.iter().map(fix_text).chain([entries]).collect(),
            Some(fixes) => fixes.iter().map(fix_text).chain([totals(fixes)]).collect(),
        }
    }
}

const RANGE_NOTE: &str = "A range such as 0.12..0.13.7 leaves out its end.";

fn fix_text(UpstreamFix { pr, releases, account, detail, .. }: &UpstreamFix) -> String {
    let account = match account {
        FixAccount::Modelled => "modelled by",
        FixAccount::NoEffect => "without effect on objects or requests:",
        FixAccount::LeftOut => "in a part that is left out:",
        FixAccount::NotModelled => "not modelled:",
    };
    format!("kueue#{pr}, in {}, is {account} {detail}.\n", releases.join(", "))
}

fn totals(fixes: &[UpstreamFix]) -> String {
    let [modelled, unmodelled, no_effect, left_out] =
        [FixAccount::Modelled, FixAccount::NotModelled, FixAccount::NoEffect, FixAccount::LeftOut]
            .map(|account| fixes.iter().filter(|fix| fix.account == account).count());
    format!(
        "\n{} fixes: {modelled} modelled, {unmodelled} not modelled, {no_effect} without effect, {left_out} in parts left out.\n",
        fixes.len()
    )
}

impl BehaviourRow {
    pub(super) fn of(it: &Behaviour) -> Self {
        Self {
            name: it.name,
            component: it.component.name(),
            about: it.about,
            releases: it.releases,
            upstream: it.upstream,
            confirmed_by: if it.recording.is_empty() { "source" } else { "recording" },
            recording: it.recording,
        }
    }

    pub(super) fn text(&self, prefix: &str) -> String {
        let releases = if self.releases.is_empty() { "no release" } else { self.releases };
        let evidence =
            if self.recording.is_empty() { "source only".into() } else { format!("recording {}", self.recording) };
        let facts = [&format!("{} {releases}", self.component), self.upstream, &evidence];
        let facts = Vec::from_iter(facts.into_iter().filter(|fact| !fact.is_empty())).join("; ");
        format!("{prefix}{}\n    {}\n    {facts}\n", self.name, self.about)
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
