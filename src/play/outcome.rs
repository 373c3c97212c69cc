//! How a run ended, and what it recorded on the way.

use std::{collections::BTreeSet, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Caveats, Waiting};
use crate::{
    api::Object,
    events::Evidence,
    input::{InputError, Warning},
    judge::Violation,
    plan::Plan,
    scenario::limits::Limit,
};

/// What a run or a search concluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// No invariant broke, apart from findings that the scenario accepts.
    Holds,
    /// Nothing broke, but the work was cut short, the model left out something that matters, or part of the scenario
    /// tested nothing.
    Inconclusive,
    /// An invariant broke.
    Violated,
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// Liveness could be judged.
    Judged,
    /// A step could not be carried out.
    Skipped(InputError),
    Limit(Limit),
    /// Real binaries failed, or did not come to rest in time.
    Broken(String),
}

/// The answer to a step in `Try`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Response {
    pub code: u16,
    pub message: String,
}

/// Stored objects, each with the API version that it is stored in.
pub type Snapshot = Vec<(Object, &'static str)>;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub end: End,
    pub violations: Vec<Violation>,
    /// What the events told, which decides the checks that could be made.
    pub evidence: &'static [Evidence],
    pub note: Option<String>,
    pub responses: Vec<(String, Response)>,
    pub snapshots: Vec<(String, Snapshot)>,
    /// The steps, rules and policies that had nothing to act on.
    pub unused: Vec<Warning>,
    /// What else the run showed to be left out or wrongly set up.
    pub warnings: Vec<Warning>,
    /// It is left empty on the other schedules of a search.
    pub waiting: Vec<Waiting>,
    pub steps: u32,
    /// Simulated time to the end of the last step.
    pub duration: Duration,
}

impl Outcome {
    /// That of a run which never began.
    pub fn unplayed(why: String) -> Self {
        let (violations, note, responses, snapshots, unused, steps, duration, waiting, warnings) = Default::default();
        let (end, evidence) = (End::Broken(why), Evidence::ALL);
        Self { end, violations, evidence, note, responses, snapshots, unused, steps, duration, waiting, warnings }
    }
}

impl Plan {
    /// The verdict on some findings, and whether it is what the scenario expects.
    pub fn verdict<'a>(
        &self,
        found: impl IntoIterator<Item = &'a Violation>,
        is_complete: bool,
        caveats: &Caveats,
    ) -> (Verdict, bool) {
        let broken = found.into_iter().filter(|it| self.acceptance(it).is_none()).map(|it| it.invariant);
        Verdict::of(broken, &self.expected, is_complete && caveats.allow_a_pass())
    }
}

impl Verdict {
    /// The verdict when these invariants broke, and whether they are just the expected ones.
    pub(crate) fn of<'a>(
        broken: impl Iterator<Item = &'a str>,
        expected: &BTreeSet<String>,
        is_complete: bool,
    ) -> (Self, bool) {
        let broken: BTreeSet<_> = broken.collect();
        let verdict = match (broken.is_empty(), is_complete) {
            (false, _) => Self::Violated,
            (true, true) => Self::Holds,
            (true, false) => Self::Inconclusive,
        };
        (verdict, verdict != Self::Inconclusive && broken.into_iter().eq(expected.iter().map(String::as_str)))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Holds => "holds",
            Self::Inconclusive => "inconclusive",
            Self::Violated => "violated",
        })
    }
}
