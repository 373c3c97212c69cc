//! The result of a hunt.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    known::Provenance,
    merge::Share,
    render::{Block, Document, Report, Table, Tone, junit::Case, plural, summary},
    run::{self, Found},
    search::quoted,
};
use crate::{
    explore::is_mostly_skipped,
    hunt::Coverage,
    play::{Caveats, Verdict},
    scenario::format::is_default,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caught {
    #[serde(flatten)]
    pub found: Found,
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The file that shows it: a scenario for `run`, or where it needs delays or a fault, a witness for `replay`.
    pub scenario: String,
    /// The same path, when it is a witness.
    #[serde(default, skip_serializing_if = "is_default")]
    pub witness: Option<String>,
    /// `nothing` when the ordinary schedule shows it, `delays`, or `fault`.
    pub needs: String,
    pub decisions: Vec<String>,
    /// The other invariants that break in the same run.
    pub also: Vec<String>,
    /// How many generated scenarios showed it.
    pub count: u64,
    pub queues: usize,
    pub jobs: usize,
    /// What `merge` needs to tell findings apart and to choose between their scenarios.
    pub signature: String,
    pub rank: (u64, usize, usize, u64),
    /// In the result of a shard, the content of the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: Option<String>,
}

/// What was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HuntBounds {
    pub runs: u64,
    pub seed: u64,
    pub schedules: u32,
    pub faults: u32,
    pub settings: Vec<String>,
    pub against: Vec<String>,
    pub config: Vec<String>,
    /// Findings are told apart by their causes, as a file of known ones needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_cause: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HuntReport {
    pub format: u32,
    pub hunt: HuntBounds,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Share>,
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    pub violations: Vec<Caught>,
    #[serde(flatten)]
    pub caveats: Caveats,
    pub scenarios: u64,
    /// Generated scenarios that could not be made to run.
    pub skipped: u64,
    /// Those that met a limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limited: u64,
    pub schedules: u64,
    pub steps: u64,
    pub coverage: Coverage,
}

impl Caught {
    fn document(&self, against: &[String], is_full: bool) -> Document<'_> {
        let mut document = self.found.document();
        document.retain(|block| is_full || self.found.bug_report.is_some() || !matches!(block, Block::Story(_)));
        document.extend(self.provenance.document());
        document.extend((!self.decisions.is_empty()).then(|| Block::List(self.decisions.clone())));
        let also =
            if self.also.is_empty() { String::new() } else { format!(" It also breaks {}.", self.also.join(", ")) };
        let (seen, queues, jobs) =
            (plural(self.count, "scenario"), plural(self.queues, "queue"), plural(self.jobs, "job"));
        document.push(Block::paragraph(format!("Seen in {seen}; shrunk to {queues} and {jobs}.{also}")));
        let command =
            format!("reconsim {} {}", if self.witness.is_some() { "replay" } else { "run" }, quoted(&self.scenario));
        document.extend((!against.is_empty()).then(|| Block::Command(format!("{command} {}", against.join(" ")))));
        document.push(Block::Command(command));
        document
    }
}

impl HuntReport {
    /// Why a hunt that ran to its end and found nothing is still no pass.
    pub fn shortcoming(&self) -> Option<String> {
        let Self { limited, skipped, scenarios, .. } = *self;
        let generated = skipped.saturating_add(scenarios);
        let skipping = || format!("{skipped} of the {generated} generated scenarios could not run");
        let limit = (limited > 0).then(|| format!("{limited} scenarios met the limit on steps"));
        limit.or(is_mostly_skipped(skipped, generated).then(skipping))
    }

    /// Sets the verdict. `cut_short` is why it did less than it was asked to.
    pub fn conclude(&mut self, cut_short: Option<String>) {
        self.limit = cut_short.or(self.shortcoming());
        let broken = self.violations.iter().filter(|it| !it.found.accepted).map(|it| it.found.invariant.as_str());
        (self.verdict, _) = Verdict::of(broken, &BTreeSet::new(), self.limit.is_none() && self.caveats.allow_a_pass());
    }

    fn tally(&self) -> String {
        match self.violations.iter().filter(|it| it.found.accepted).count() {
            0 => plural(self.violations.len(), "finding"),
            known => format!("{}, and {known} known", plural(self.violations.len() - known, "new finding")),
        }
    }

    fn coverage(&self, is_full: bool) -> Document<'_> {
        let Coverage { behaviours, behaviours_not_reached, refusals, eviction_reasons } = &self.coverage;
        let reasons = Vec::from_iter(eviction_reasons.keys().map(String::as_str)).join(", ");
        let summary = format!(
            "{} of the {} behaviours that were tried changed a run, it met {}, and the eviction reasons were: {}.",
            behaviours.len(),
            behaviours.len() + behaviours_not_reached.len(),
            plural(refusals.len(), "refusal"),
            if reasons.is_empty() { "none" } else { &reasons },
        );
        let mut document = vec![Block::heading("What the hunt reached"), Block::paragraph(summary)];
        if !is_full {
            document.push(Block::Footnote("--full lists them, and tells the story of each finding.".into()));
            return document;
        }
        let table = |name, counts: &BTreeMap<String, u64>| {
            Table::new([name, "scenarios"], counts.iter().map(|(name, count)| [name.into(), count.to_string().into()]))
        };
        document.extend(table("behaviour", behaviours).section("Behaviours", usize::MAX));
        document.extend(table("refusal", refusals).section("Refusals", usize::MAX));
        document.extend(table("reason", eviction_reasons).section("Evictions", usize::MAX));
        let missed = Vec::from_iter(behaviours_not_reached.iter().map(String::as_str)).join(", ");
        document.extend([Block::heading("Behaviours that changed nothing"), Block::paragraph(missed)]);
        document
    }
}

impl HuntReport {
    fn new_first(&self) -> impl Iterator<Item = &Caught> {
        self.violations.iter().sorted_by_key(|caught| caught.found.accepted)
    }

    fn around<'a>(&'a self, findings: Document<'a>, is_full: bool) -> Document<'a> {
        let HuntBounds { seed, settings, .. } = &self.hunt;
        let verdict = run::tone(self.verdict, self.verdict == Verdict::Holds).on(self.tally());
        let (scenarios, schedules) = (plural(self.scenarios, "scenario"), plural(self.schedules, "schedule"));
        let detail = [format!("{scenarios}, {schedules}, seed {seed}")].into_iter().chain(settings.iter().cloned());
        let mut document =
            vec![Block::Title { name: "hunt".into(), verdict, detail: Vec::from_iter(detail).join(" ") }];
        document
            .extend(self.limit.iter().map(|limit| Block::Paragraph(Tone::Warning.on(format!("Cut short: {limit}.")))));
        document.extend(findings);
        // A hunt has no scenario in which to waive a gap.
        let caveats = self.caveats.document(is_full).into_iter().filter(|block| !matches!(block, Block::Paragraph(_)));
        let flags = self.caveats.open_gaps().map(|gap| format!("--waive {}", quoted(&gap.name))).unique().join(" ");
        let advice = format!("If the answer does not depend on what is not modelled, add: {flags}");
        document.extend(caveats.chain((!flags.is_empty()).then(|| Block::paragraph(advice))));
        document.extend(self.coverage(is_full));
        document
    }
}

impl Report for HuntReport {
    fn document(&self, is_full: bool) -> Document<'_> {
        self.around(self.new_first().flat_map(|caught| caught.document(&self.hunt.against, is_full)).collect(), is_full)
    }

    fn page(&self) -> Document<'_> {
        let entries = self.new_first().map(|it @ Caught { found, needs, count, .. }| {
            let row = [
                found.standing(&[]),
                (&found.invariant).into(),
                (&found.object).into(),
                needs.into(),
                count.to_string().into(),
            ];
            (row, it.document(&self.hunt.against, true))
        });
        self.around(summary(["", "invariant", "object", "needs", "scenarios"], "invariant", entries), true)
    }

    fn cases(&self) -> Vec<Case> {
        let problem = match self.verdict {
            Verdict::Holds => None,
            Verdict::Inconclusive => self.limit.as_deref().or(self.caveats.reason()).map(Into::into),
            Verdict::Violated => Some(self.tally()),
        };
        vec![Case::new("hunt", self.verdict, problem, &self.document(true))]
    }
}
