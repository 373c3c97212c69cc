//! The result of a search.

use serde::{Deserialize, Serialize};

use super::{
    known::Provenance,
    merge::Share,
    render::{Block, Document, Report, Tone, junit::Case, plural, summary},
    run::{Found, Subject},
    timeline::Timeline,
};
use crate::{
    explore::{Exploration, Noted, SearchFinding, is_mostly_skipped},
    plan::Plan,
    play::{Caveats, Verdict},
    scenario::format::is_default,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Witnessed {
    #[serde(flatten)]
    pub found: Found,
    #[serde(flatten)]
    pub provenance: Provenance,
    /// The path of the witness file.
    pub witness: String,
    /// `nothing` when the ordinary schedule shows it, `delays`, or `fault`.
    pub needs: String,
    /// The departures from the ordinary schedule, after shrinking.
    pub decisions: Vec<String>,
    /// How many schedules showed it, and the number of the first.
    pub count: u64,
    pub first: u64,
    /// What `merge` needs to tell findings apart and to choose between their witnesses.
    pub signature: String,
    pub rank: ((usize, usize, bool), u64),
    /// In the result of a shard, so that the result is all that has to be collected, and where the file could not be
    /// written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub witness_text: Option<String>,
    #[serde(skip)]
    pub timeline: Option<Timeline>,
}

/// What was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SearchBounds {
    Sampled { runs: u64, seed: u64, faults: u32 },
    Exhaustive { delays: u8, faults: u8 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchReport {
    #[serde(flatten)]
    pub subject: Subject,
    pub search: SearchBounds,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Share>,
    pub verdict: Verdict,
    pub as_expected: bool,
    /// Why the search, or some schedule of it, ended early.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    pub violations: Vec<Witnessed>,
    #[serde(flatten)]
    pub caveats: Caveats,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Noted>,
    pub exhausted: bool,
    pub schedules: u64,
    pub skipped: u64,
    /// Why the first of those was skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<Noted>,
    pub states: u64,
    pub steps: u64,
}

impl Witnessed {
    pub fn new(plan: &Plan, finding: &SearchFinding) -> Self {
        Self {
            found: Found::new(plan, &finding.violation),
            provenance: Provenance { cause: finding.cause.clone(), ..Provenance::default() },
            witness: String::new(),
            needs: finding.schedule.needs().into(),
            decisions: finding.schedule.departures(),
            count: finding.count,
            first: finding.first,
            signature: finding.violation.signature.clone(),
            rank: finding.rank,
            witness_text: None,
            timeline: None,
        }
    }

    fn document(&self, is_full: bool) -> Document<'_> {
        let needs = match self.needs.as_str() {
            "nothing" => "It shows on the ordinary schedule.",
            "delays" => "It needs no fault, only this:",
            _ => "It needs a fault:",
        };
        let mut document = self.found.document();
        document.retain(|block| is_full || self.provenance.known.is_none() || !matches!(block, Block::Story(_)));
        document.extend(self.provenance.document());
        document.push(Block::paragraph(needs));
        document.extend((!self.decisions.is_empty()).then(|| Block::List(self.decisions.clone())));
        document.push(Block::paragraph(format!("Seen in {}. Repeat it with:", plural(self.count, "schedule"))));
        document.push(Block::Command(format!("reconsim replay {}", quoted(&self.witness))));
        document.extend(self.timeline.iter().map(Block::Timeline));
        document
    }
}

/// A path as one word of a shell command.
pub fn quoted(path: &str) -> String {
    // Only a NUL cannot be quoted, and no path has one.
    shlex::try_quote(path).unwrap_or_default().into_owned()
}

impl SearchReport {
    pub fn new(plan: &Plan, search: SearchBounds, exploration: &Exploration, violations: Vec<Witnessed>) -> Self {
        let (verdict, as_expected) = exploration.verdict(plan);
        Self {
            subject: Subject::new(plan),
            search,
            shard: None,
            verdict,
            as_expected,
            limit: exploration.cut_short.clone().or(exploration.limit.clone()),
            violations,
            caveats: exploration.caveats.clone(),
            notes: Vec::from_iter(exploration.note.clone()),
            exhausted: exploration.exhausted,
            schedules: exploration.schedules,
            skipped: exploration.skipped,
            skip: exploration.skip.clone(),
            states: exploration.states.unwrap_or(0),
            steps: exploration.steps,
        }
    }

    /// For a search that has kept causes apart, as `merge` then must. In a gate only what is new counts, whatever
    /// invariants the scenario expects to break.
    pub fn tell_apart_by_cause(&mut self, is_gate: bool) {
        for Witnessed { signature, provenance, .. } in &mut self.violations {
            signature.extend(provenance.cause.iter().map(|cause| format!(" ({cause})")));
        }
        if is_gate {
            self.subject.expected.clear();
            self.conclude();
        }
    }

    /// Sets the verdict by the findings that are listed.
    pub fn conclude(&mut self) {
        let broken = self.violations.iter().filter(|it| !it.found.accepted).map(|it| it.found.invariant.as_str());
        let expected = self.subject.expected.iter().cloned().collect();
        (self.verdict, self.as_expected) =
            Verdict::of(broken, &expected, self.limit.is_none() && self.caveats.allow_a_pass());
    }

    /// How much was searched, in a sentence or two.
    pub fn extent(&self) -> String {
        let Self { schedules, skipped, states, steps, .. } = self;
        let extent = match self.search {
            SearchBounds::Sampled { seed, faults, .. } => {
                let (schedules, faults) = (plural(schedules, "schedule"), plural(faults, "fault"));
                format!("Sampled {schedules} with seed {seed} and at most {faults}")
            }
            SearchBounds::Exhaustive { delays, faults } => {
                let how = if self.exhausted { "Exhausted within these bounds" } else { "Not exhausted" };
                format!("{how}: {} and {}, {states} states", plural(delays, "delay"), plural(faults, "fault"))
            }
        };
        let limit = self.limit.as_ref().map(|limit| format!(" Cut short: {limit}.")).unwrap_or_default();
        format!("{extent} ({steps} steps, {skipped} schedules skipped).{limit}")
    }
}

impl SearchReport {
    /// Those that fail it come first.
    fn ranked(&self) -> Vec<&Witnessed> {
        let mut findings = Vec::from_iter(&self.violations);
        findings.sort_by_key(|it| self.subject.rank(&it.found));
        findings
    }

    fn around<'a>(&self, findings: Document<'a>, is_full: bool) -> Document<'a> {
        let summary = self.caveats.summary(self.violations.iter().filter(|it| it.found.accepted).count());
        let mut document = vec![self.subject.title(self.verdict, self.as_expected, &summary)];
        document
            .push(Block::Paragraph(if self.limit.is_some() { Tone::Warning } else { Tone::Plain }.on(self.extent())));
        document.extend(findings);
        document.extend(self.caveats.document(is_full));
        let skip = self.skip.iter().filter(|_| is_full || is_mostly_skipped(self.skipped, self.schedules));
        document.extend(skip.map(|it| Block::paragraph(format!("The first step that was skipped: {}", it.message))));
        let note =
            |it: &Noted| Block::paragraph(format!("Note, from {}: {}", plural(it.count, "schedule"), it.message));
        document.extend(self.notes.iter().map(note));
        document
    }
}

impl Report for SearchReport {
    fn document(&self, is_full: bool) -> Document<'_> {
        let (mut left, mut findings) = (self.ranked(), Vec::new());
        while !left.is_empty() {
            let first = left.remove(0);
            let others = left.extract_if(.., |it| !is_full && it.decisions == first.decisions);
            findings.extend(first.document(is_full).into_iter().chain(Found::others(others.map(|it| &it.found))));
        }
        self.around(findings, is_full)
    }

    fn page(&self) -> Document<'_> {
        let entries = self.ranked().into_iter().map(|it @ Witnessed { found, needs, count, .. }| {
            let standing = found.standing(&self.subject.expected);
            (
                [standing, (&found.invariant).into(), (&found.object).into(), needs.into(), count.to_string().into()],
                it.document(true),
            )
        });
        self.around(summary(["", "invariant", "object", "needs", "schedules"], "invariant", entries), true)
    }

    fn cases(&self) -> Vec<Case> {
        let found = self.violations.iter().map(|it| &it.found);
        let reason = self.limit.as_deref().or(self.caveats.reason().filter(|_| self.verdict == Verdict::Inconclusive));
        let problem = (!self.as_expected).then(|| self.subject.complaint(self.verdict, found, reason));
        vec![Case::new(&self.subject.scenario, self.verdict, problem, &self.document(true))]
    }
}
