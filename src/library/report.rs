//! Results and errors.

use std::{fmt, sync::Arc};

use serde_json::Value;

use crate::{
    api::wire,
    explore::{Exploration, Schedule, Stop, Witness},
    input::InputError,
    judge::Violation,
    plan::Plan,
    play::{Caveats, End, Outcome, Snapshot, Verdict},
    report::story::{self, Played},
};

/// A scenario, manifest, setting or witness that cannot be used. It prints with its file and line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(super) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

pub(super) fn bad_input(error: InputError) -> Error {
    Error(error.to_string())
}

/// One broken invariant. It prints with its story.
#[derive(Clone)]
pub struct Finding {
    plan: Arc<Plan>,
    violation: Violation,
    schedule: Schedule,
}

impl Finding {
    /// The name of the invariant.
    pub fn invariant(&self) -> &str {
        self.violation.invariant
    }

    /// Which object is affected, since when, and why.
    pub fn message(&self) -> &str {
        &self.violation.message
    }

    /// Whether the scenario accepts it, so that it does not decide the verdict.
    pub fn is_accepted(&self) -> bool {
        self.plan.acceptance(&self.violation).is_some()
    }

    /// The text of a witness file, for [`Scenario::replay`](crate::Scenario::replay).
    pub fn witness(&self) -> String {
        Witness::new(&self.plan, &self.violation, &self.schedule).to_ron()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let story = story::tell(&self.plan, Played::Schedule(&self.schedule), std::slice::from_ref(&self.violation));
        writeln!(f, "{}: {}", self.invariant(), self.message())?;
        let mut lines = story.iter().flatten().zip(1..);
        lines.try_for_each(|(line, number)| {
            writeln!(f, "  {number:>2}. {:>7.3}s  {} {}", line.at, line.actor, line.text)
        })
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.invariant(), self.message())
    }
}

/// What a run, a search or a replay came to. It prints as the verdict and each finding's story.
#[derive(Clone, Debug)]
pub struct Report {
    verdict: Verdict,
    as_expected: bool,
    findings: Vec<Finding>,
    remarks: Vec<String>,
    caveats: Caveats,
    snapshots: Vec<(String, Snapshot)>,
    schedules: u64,
    steps: u64,
    is_exhausted: bool,
}

impl Report {
    pub(super) fn of_run(plan: &Arc<Plan>, outcome: Outcome, schedule: &Schedule, unapplied: Vec<String>) -> Self {
        let mut exploration = Exploration { caveats: Caveats::of_run(plan, &outcome), ..Exploration::default() };
        exploration.add(plan, 0, &outcome, schedule, Stop::NEVER);
        if let End::Skipped(error) = &outcome.end {
            exploration.cut_short = Some(format!("a step was skipped: {error}"));
        }
        let mut report = Self { snapshots: outcome.snapshots, ..Self::of_search(plan, exploration) };
        report.remarks.extend(unapplied);
        report
    }

    pub(super) fn of_search(plan: &Arc<Plan>, exploration: Exploration) -> Self {
        let (verdict, as_expected) = exploration.verdict(plan);
        let Exploration {
            findings, schedules, steps, exhausted: is_exhausted, cut_short, limit, note, caveats, ..
        } = exploration;
        let findings = findings.into_iter().map(|it| Finding {
            plan: plan.clone(),
            violation: it.violation,
            schedule: it.schedule,
        });
        let notes = plan.warnings.iter().filter(|it| it.is_note()).map(|note| note.to_string());
        let warnings = caveats.warnings.iter().cloned().chain(notes);
        let remarks = warnings.chain(cut_short).chain(limit).chain(note.map(|it| it.message)).collect();
        Self {
            verdict,
            as_expected,
            findings: findings.collect(),
            remarks,
            caveats,
            snapshots: Vec::new(),
            schedules,
            steps,
            is_exhausted,
        }
    }

    /// Whether every invariant held.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Whether just the invariants that the scenario's `expect` names broke, which by default is none.
    pub fn is_as_expected(&self) -> bool {
        self.as_expected
    }

    /// Each distinct finding, in the order in which they were first seen.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Warnings about the input, limits that were met, a witness's decisions that no longer apply, and notes on what
    /// broke no invariant.
    pub fn remarks(&self) -> &[String] {
        &self.remarks
    }

    /// The warnings about the input and the run, each with its file and line.
    pub fn warnings(&self) -> &[String] {
        &self.caveats.warnings
    }

    /// What was not modelled or not tested, and is not waived: the name that would waive each, and its message. With
    /// any of these, a run in which nothing broke is inconclusive.
    pub fn gaps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.caveats.open_gaps().map(|gap| (gap.name.as_str(), gap.message.as_str()))
    }

    /// The jobs that never started, such as `job/a`, each with the root cause. A search gives those of its ordinary
    /// schedule.
    pub fn waiting(&self) -> impl Iterator<Item = (&str, &str)> {
        self.caveats.waiting.iter().map(|job| (job.object.as_str(), job.message.as_str()))
    }

    /// The objects that a `Snapshot` step recorded. A search records none.
    pub fn snapshot(&self, name: &str) -> Option<Vec<Value>> {
        let (_, objects) = self.snapshots.iter().find(|(own, _)| own == name)?;
        Some(objects.iter().map(|(object, version)| wire::encode(object, version)).collect())
    }

    /// How many schedules were played.
    pub fn schedules(&self) -> u64 {
        self.schedules
    }

    /// How many steps were simulated, shrinking left out. It does not depend on the machine.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Whether an exhaustive search visited every schedule within its bounds.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let summary = self.caveats.summary(self.findings.iter().filter(|it| it.is_accepted()).count());
        writeln!(f, "{}{summary} (schedules: {})", self.verdict, self.schedules)?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "{remark}"))?;
        self.waiting().try_for_each(|(job, cause)| writeln!(f, "{job} never started: {cause}"))?;
        self.findings.iter().try_for_each(|finding| write!(f, "\n{finding}"))
    }
}
