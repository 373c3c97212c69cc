//! The result of one schedule.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::saved::FORMAT;
use super::{
    bug::BugReport,
    gate::{Change, Checked, Spent},
    measure::{
        Measured,
        churn::{Churn, Count, total},
        jobs::Job,
        queueing::Queueing,
        series::Series,
        site::LevelUse,
        site_map::SiteMap,
    },
    queueing,
    render::{Block, Document, Report, Table, Text, Tone, junit::Case, plural},
    story, tables,
    timeline::Timeline,
    topology,
};
use crate::{
    api::wire,
    backend::real::Binary,
    judge::{self, Unjudged, Violation},
    plan::Plan,
    play::{Caveats, End, Outcome, Response, Verdict},
    scenario::{
        budget::{Metric, Scope},
        format::is_default,
    },
};

/// What a result is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub format: u32,
    pub scenario: String,
    /// The version of each component at the start.
    pub cluster: BTreeMap<String, String>,
    /// The real binaries that ran, if it was not the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub real: BTreeMap<String, Binary>,
    /// The flags that changed the scenario.
    pub settings: Vec<String>,
    /// The invariants that the scenario expects to break.
    pub expected: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub invariant: String,
    pub message: String,
    pub object: String,
    /// Simulated seconds from the start.
    pub at: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub story: Vec<story::StoryLine>,
    #[serde(skip)]
    pub bug_report: Option<Box<BugReport>>,
}

/// Something worth knowing that breaks no invariant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunNote {
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunReport {
    #[serde(flatten)]
    pub subject: Subject,
    /// The scenario's file, in a run of several.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: Option<u64>,
    pub verdict: Verdict,
    /// Whether just the expected invariants broke. Budgets and baselines are judged apart.
    pub as_expected: bool,
    /// Why the run ended before it could be judged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    pub violations: Vec<Found>,
    #[serde(flatten)]
    pub caveats: Caveats,
    /// The checks for which the events lacked the evidence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_judged: Vec<Unjudged>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<RunNote>,
    /// For a replay, the decisions that no longer apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unapplied: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<Spent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Checked>,
    pub responses: BTreeMap<String, Response>,
    pub snapshots: BTreeMap<String, Vec<Value>>,
    pub churn: Churn,
    /// The total of each metric after the end of the last step, where `churn` ends. Budgets count both.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_last_step: BTreeMap<Metric, f64>,
    #[serde(skip)]
    pub late: Vec<Count>,
    pub queueing: Queueing,
    pub series: Series,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topology: Vec<LevelUse>,
    #[serde(skip)]
    pub site_map: SiteMap,
    /// Simulated seconds to the end of the last step.
    pub seconds: f64,
    /// The work of the whole run, which is the same on any machine.
    pub steps: u32,
    pub requests: u64,
    #[serde(skip)]
    pub jobs: Vec<Job>,
    #[serde(skip)]
    pub timeline: Option<Timeline>,
}

/// Red for what fails a run, and yellow for what needs a look but was expected or could not be judged.
pub fn tone(verdict: Verdict, as_expected: bool) -> Tone {
    match (verdict, as_expected) {
        (Verdict::Holds, true) => Tone::Good,
        (Verdict::Inconclusive, _) | (_, true) => Tone::Warning,
        (_, false) => Tone::Bad,
    }
}

impl Subject {
    pub fn new(plan: &Plan) -> Self {
        Self {
            format: FORMAT,
            scenario: plan.scenario.name().into(),
            cluster: plan.versions().map(|(component, version)| (component.to_string(), version)).collect(),
            real: BTreeMap::new(),
            settings: plan.settings.flags(),
            expected: plan.expected.iter().cloned().collect(),
        }
    }

    pub fn versions(&self) -> String {
        let name = |(component, version)| match self.real.get(component) {
            Some(binary) => format!("real {component} {}", binary.version),
            None => format!("{component} {version}"),
        };
        Vec::from_iter(self.cluster.iter().map(name)).join(", ")
    }

    /// The flags whose effect the versions do not show.
    pub fn switches(&self) -> impl Iterator<Item = &str> {
        let is_version = |flag: &str| self.cluster.keys().any(|it| flag.starts_with(&format!("--set {it}=")));
        self.settings.iter().map(String::as_str).filter(move |flag| !is_version(flag))
    }

    /// The versions and the switches.
    pub fn setting(&self) -> String {
        self.switches().fold(self.versions(), |text, flag| format!("{text}, {flag}"))
    }

    fn judgement(&self, verdict: Verdict, as_expected: bool) -> String {
        match (as_expected, self.expected.is_empty()) {
            (_, true) => verdict.to_string(),
            (true, false) => format!("{verdict}, as the scenario expects"),
            (false, false) => {
                format!("{verdict}, but the scenario expects just {} to break", self.expected.join(" and "))
            }
        }
    }

    /// `summary` is that of the result's [`Caveats`].
    pub fn title<'a>(&self, verdict: Verdict, as_expected: bool, summary: &str) -> Block<'a> {
        let verdict = tone(verdict, as_expected).on(self.judgement(verdict, as_expected) + summary);
        Block::Title { name: self.scenario.clone(), verdict, detail: self.setting() }
    }

    /// Sorts findings so that those that fail a run come first.
    pub fn rank(&self, found: &Found) -> (bool, bool) {
        (found.accepted, self.expected.contains(&found.invariant))
    }

    /// Why an outcome is not the expected one, in a line.
    pub fn complaint<'a>(
        &self,
        verdict: Verdict,
        found: impl Iterator<Item = &'a Found>,
        limit: Option<&str>,
    ) -> String {
        let mut unexpected = found.filter(|it| !it.accepted && !self.expected.contains(&it.invariant));
        match (unexpected.next(), limit) {
            (Some(found), _) => format!("{}: {}", found.invariant, found.message),
            (None, Some(limit)) => format!("{verdict}: {limit}"),
            (None, None) => self.judgement(verdict, false),
        }
    }
}

impl Found {
    pub fn new(plan: &Plan, violation: &Violation) -> Self {
        Self {
            invariant: violation.invariant.into(),
            message: violation.message.clone(),
            object: violation.object.to_string(),
            at: violation.at.as_secs_f64(),
            accepted: plan.acceptance(violation).is_some(),
            story: Vec::new(),
            bug_report: None,
        }
    }

    fn name(&self) -> String {
        format!("{}{}", self.invariant, if self.accepted { " (accepted)" } else { "" })
    }

    /// Whether it fails a result in which these invariants are expected to break, for a row of a summary.
    pub fn standing(&self, expected: &[String]) -> Text {
        match () {
            () if self.accepted => Tone::Warning.on("accepted"),
            () if expected.contains(&self.invariant) => Tone::Warning.on("expected"),
            () => Tone::Bad.on("FAIL"),
        }
    }

    /// A list of the findings that came with one whose story has been told.
    pub fn others<'a>(found: impl Iterator<Item = &'a Self>) -> Document<'a> {
        let lines = Vec::from_iter(found.map(|it| format!("{}: {}", it.name(), it.message)));
        let heading = Block::heading("Also broken on this schedule (--full tells each story)");
        if lines.is_empty() { Vec::new() } else { vec![heading, Block::List(lines)] }
    }

    pub fn document(&self) -> Document<'_> {
        let heading = if self.accepted { Tone::Warning } else { Tone::Bad }.on(self.name());
        if let Some(report) = &self.bug_report {
            return [Block::Heading(heading)].into_iter().chain(report.document(self)).collect();
        }
        let story = (!self.story.is_empty()).then_some(Block::Story(&self.story));
        [Block::Heading(heading), Block::paragraph(&self.message)].into_iter().chain(story).collect()
    }
}

impl RunReport {
    pub fn new(plan: &Plan, outcome: &Outcome, measured: Measured) -> Self {
        let caveats = Caveats::of_run(plan, outcome);
        let (verdict, as_expected) = plan.verdict(&outcome.violations, outcome.end == End::Judged, &caveats);
        let snapshots = outcome.snapshots.iter().map(|(name, objects)| {
            (name.clone(), objects.iter().map(|(object, version)| wire::encode(object, version)).collect())
        });
        let late = Metric::all().map(|metric| (metric, total(&measured.late, metric, &Scope::default())));
        Self {
            subject: Subject::new(plan),
            path: None,
            seed: None,
            verdict,
            as_expected,
            limit: match &outcome.end {
                End::Judged => None,
                End::Skipped(error) => Some(format!("a step was skipped: {error}")),
                End::Broken(why) => Some(why.clone()),
                End::Limit(limit) => Some(limit.to_string()),
            },
            violations: outcome.violations.iter().map(|violation| Found::new(plan, violation)).collect(),
            caveats,
            notes: outcome.note.iter().map(|message| RunNote { message: message.clone() }).collect(),
            not_judged: judge::unjudged(outcome.evidence),
            unapplied: Vec::new(),
            budgets: Vec::new(),
            baseline: None,
            responses: outcome.responses.iter().cloned().collect(),
            snapshots: snapshots.collect(),
            churn: measured.churn,
            after_last_step: late.filter(|(_, value)| *value > 0.0).collect(),
            late: measured.late,
            queueing: measured.queueing,
            series: measured.series,
            topology: measured.topology,
            site_map: measured.site_map,
            seconds: outcome.duration.as_secs_f64(),
            steps: outcome.steps,
            requests: measured.requests,
            jobs: measured.ledger.jobs,
            timeline: None,
        }
    }

    /// Holds the whole run to its scenario's budgets.
    pub fn spend(&mut self, plan: &Plan) {
        let (counts, jobs) = ([self.counts(), self.late.clone()].concat(), self.jobs.len());
        self.budgets = plan.budgets.iter().map(|budget| Spent::new(budget, &counts, jobs)).collect();
    }

    /// The churn and the work counts.
    pub fn counts(&self) -> Vec<Count> {
        let work = [(Metric::WorkSteps, self.steps.into()), (Metric::WorkRequests, self.requests as f64)];
        let mut counts = self.churn.counts();
        counts.extend(work.map(|(metric, value)| Count { scope: Scope::default(), metric, value }));
        counts
    }

    /// The total of each metric, and the queueing figures of the whole cluster.
    pub fn figures(&self) -> Vec<(String, f64)> {
        let counts = self.counts();
        let totals = Metric::all().map(|metric| (metric.name().into(), total(&counts, metric, &Scope::default())));
        totals.chain(self.queueing.figures()).collect()
    }

    /// Each budget that was exceeded, and each count that grew beyond the baseline.
    pub fn overruns(&self) -> Vec<String> {
        let budgets = self.budgets.iter().filter(|it| it.exceeded).map(Spent::complaint);
        budgets.chain(self.baseline.iter().flat_map(|it| &it.regressions).map(Change::complaint)).collect()
    }

    /// Why the run does not pass, in a line.
    pub fn problem(&self) -> Option<String> {
        let limit = self.limit.as_ref().or(self.unapplied.first()).map(String::as_str);
        let limit = limit.or(self.caveats.reason().filter(|_| self.verdict == Verdict::Inconclusive));
        let unexpected =
            (!self.as_expected).then(|| self.subject.complaint(self.verdict, self.violations.iter(), limit));
        unexpected.or(self.overruns().into_iter().next())
    }

    /// What qualifies the verdict, for the line that gives it.
    pub fn summary(&self) -> String {
        self.caveats.summary(self.violations.iter().filter(|it| it.accepted).count())
    }

    /// The verdict, with all that decided it.
    pub fn findings(&self, is_full: bool) -> Document<'_> {
        let checks = Vec::from_iter(self.not_judged.iter().map(Unjudged::to_string));
        let unjudged =
            (!checks.is_empty()).then(|| vec![Block::heading("Not judged, for lack of evidence"), Block::List(checks)]);
        self.findings_beside(is_full, unjudged.unwrap_or_default())
    }

    /// The same, with another account of what was not judged.
    pub fn findings_beside<'a>(&'a self, is_full: bool, unjudged: Document<'a>) -> Document<'a> {
        let mut title = self.subject.title(self.verdict, self.as_expected, &self.summary());
        if let Block::Title { verdict, detail, .. } = &mut title {
            let overruns = self.overruns().len();
            if overruns > 0 {
                *verdict =
                    Tone::Bad.on(format!("{}; churn is too high in {}", verdict.text, plural(overruns, "count")));
            }
            detail.extend(self.seed.map(|seed| format!(", --seed {seed}")));
            detail.extend(self.path.iter().map(|path| format!(" ({path})")));
        }
        let remarks = self.limit.iter().chain(&self.unapplied).map(|remark| Block::Paragraph(Tone::Warning.on(remark)));
        let mut document = Vec::from_iter([title].into_iter().chain(remarks));
        // One fault often breaks several invariants, so one story leads: the first that is not expected.
        let mut found = Vec::from_iter(&self.violations);
        found.sort_by_key(|it| self.subject.rank(it));
        let (first, others) = found.split_at(found.len().min(1));
        document.extend(first.iter().flat_map(|it| it.document()));
        document.extend(self.timeline.iter().map(Block::Timeline));
        if is_full {
            document.extend(others.iter().flat_map(|it| it.document()));
        } else {
            document.extend(Found::others(others.iter().copied()));
        }
        document.extend(self.caveats.document(is_full));
        document.extend(self.notes.iter().map(|note| Block::paragraph(format!("Note: {}", note.message))));
        document.extend(unjudged);
        document.extend(Spent::section(&self.budgets, is_full));
        document.extend(self.baseline.iter().flat_map(|checked| checked.section(is_full)));
        document
    }

    pub fn name(&self) -> String {
        self.seed.iter().fold(self.subject.scenario.clone(), |name, seed| format!("{name} (seed {seed})"))
    }
}

impl Report for RunReport {
    fn document(&self, is_full: bool) -> Document<'_> {
        let mut document = self.findings(is_full);
        let responses = self.responses.iter().map(|(label, it)| {
            let code = if it.code < 300 { Tone::Good } else { Tone::Warning }.on(it.code.to_string());
            [label.into(), code, (&it.message).into()]
        });
        document.extend(Table::new(["step", "code", "message"], responses).section("Responses", usize::MAX));
        // The periods are named only where they give different figures.
        let [early, whole] = ["up to the end of the last step", "in the whole run"]
            .map(|period| if self.after_last_step.is_empty() { String::new() } else { format!(" {period}") });
        document.extend(tables::churn(&self.churn, &self.series, &early, is_full));
        document.extend(queueing::document(&self.queueing, &self.series, &whole, is_full));
        document.extend(topology::document(&self.topology, &self.site_map, is_full));
        let (steps, requests) = (plural(self.steps, "step"), plural(self.requests, "request"));
        let hint = if is_full { "" } else { " --full shows every table." };
        let clock = if self.subject.real.is_empty() { "simulated" } else { "real" };
        let work =
            format!("The scenario took {:.1} {clock} seconds. Work{whole}: {steps}, {requests}.{hint}", self.seconds);
        document.push(Block::Footnote(work));
        document
    }

    fn page(&self) -> Document<'_> {
        let mut document = self.document(true);
        let footnote = document.pop();
        document.extend(queueing::queues(&self.series).into_iter().chain(footnote));
        document
    }

    fn cases(&self) -> Vec<Case> {
        vec![Case::new(&self.name(), self.verdict, self.problem(), &self.findings(true))]
    }
}
