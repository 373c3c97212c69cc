//! What a search has found: each distinct violation once, with the simplest schedule that showed it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Diagnoser, FindingCause, KnownCauses, Schedule, Stop, diagnosis::Shown, map_in_order, shrink};
use crate::{
    input::Warning,
    judge::{Violation, rules::UNREACHED},
    plan::Plan,
    play::{Caveats, End, Outcome, Verdict},
};

#[derive(Clone, Debug)]
pub struct SearchFinding {
    pub violation: Violation,
    pub schedule: Schedule,
    /// It is known once the schedule has been shrunk.
    pub cause: Option<FindingCause>,
    /// The first schedule that showed it, by number.
    pub first: u64,
    /// Orders the schedules that showed it, before shrinking: the size and number of the simplest.
    pub rank: ((usize, usize, bool), u64),
    /// How many schedules showed it.
    pub count: u64,
}

/// Something that breaks no invariant: what the first schedule to show it said, and how many did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Noted {
    pub message: String,
    pub first: u64,
    pub count: u64,
}

impl Noted {
    pub fn join(self, other: Self) -> Self {
        let count = self.count.saturating_add(other.count);
        Self { count, ..std::cmp::min_by_key(self, other, |it| it.first) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Exploration {
    /// In the order in which they were first seen.
    pub findings: Vec<SearchFinding>,
    pub note: Option<Noted>,
    /// Those of the ordinary schedule, less the gaps that another schedule has closed.
    pub caveats: Caveats,
    pub schedules: u64,
    /// Schedules in which a step could not be carried out.
    pub skipped: u64,
    /// Why the first of those was skipped.
    pub skip: Option<Noted>,
    pub steps: u64,
    /// Distinct states, for an exhaustive search.
    pub states: Option<u64>,
    pub exhausted: bool,
    /// Why it did less than it was asked to.
    pub cut_short: Option<String>,
    /// Schedules that met a limit, and the first such limit.
    pub limited: u64,
    pub limit: Option<String>,
}

/// The name of the gap that a search leaves when most of its schedules end at a step that cannot be carried out.
pub const MOSTLY_SKIPPED: &str = "skipped-schedules";

pub fn is_mostly_skipped(skipped: u64, schedules: u64) -> bool {
    skipped > schedules / 2
}

/// A finding that the scenario accepts is never the same as one that it does not, so that it cannot stand for it.
pub fn is_same(plan: &Plan, a: &Violation, b: &Violation) -> bool {
    let is_accepted = |it| plan.acceptance(it).is_some();
    a.invariant == b.invariant && a.signature == b.signature && is_accepted(a) == is_accepted(b)
}

impl Exploration {
    /// Takes in one schedule. One that was stopped on the way is not counted, but what it had broken by then is.
    pub fn add(&mut self, plan: &Plan, number: u64, outcome: &Outcome, schedule: &Schedule, stop: Stop) {
        self.add_shown(plan, number, outcome, Shown::undiagnosed(&outcome.violations, schedule), stop);
    }

    pub(super) fn add_shown(&mut self, plan: &Plan, number: u64, outcome: &Outcome, shown: Vec<Shown>, stop: Stop) {
        self.steps += u64::from(outcome.steps);
        self.caveats.narrow(Some(&outcome.end), &outcome.unused);
        if stop.has_cut(outcome) {
            self.cut_short = Some(stop.reason());
        } else {
            self.add_end(number, &outcome.end, outcome.note.as_deref());
        }
        self.add_findings(plan, number, shown);
    }

    pub(super) fn add_end(&mut self, number: u64, end: &End, note: Option<&str>) {
        self.schedules += 1;
        if let Some(message) = note {
            self.note.get_or_insert_with(|| Noted { message: message.into(), first: number, count: 0 }).count += 1;
        }
        match end {
            // Only real binaries break.
            End::Judged | End::Broken(_) => {}
            End::Skipped(error) => {
                self.skipped += 1;
                self.skip.get_or_insert_with(|| Noted { message: error.to_string(), first: number, count: 0 }).count +=
                    1;
            }
            End::Limit(limit) => {
                self.limited += 1;
                self.limit.get_or_insert_with(|| limit.to_string());
            }
        }
    }

    /// A schedule counts once for each finding, on however many objects it shows it.
    pub(super) fn add_findings(&mut self, plan: &Plan, number: u64, shown: Vec<Shown>) {
        let mut counted = Vec::new();
        for Shown { violation, schedule, cause } in shown {
            let is_alike = |it: &SearchFinding| is_same(plan, &it.violation, &violation) && it.cause == cause;
            let at = self.findings.iter().position(is_alike).unwrap_or(self.findings.len());
            if counted.contains(&at) {
                continue;
            }
            counted.push(at);
            let new =
                SearchFinding { rank: (schedule.size(), number), violation, schedule, cause, first: number, count: 1 };
            match self.findings.get_mut(at) {
                Some(old) if new.rank < old.rank => {
                    *old = SearchFinding { first: old.first, count: old.count + 1, ..new }
                }
                Some(old) => old.count += 1,
                None => self.findings.push(new),
            }
        }
    }

    /// Whether there is a finding that is neither accepted nor known.
    pub fn has_new(&self, plan: &Plan, known: Option<&KnownCauses>) -> bool {
        self.findings.iter().any(|SearchFinding { violation, cause, .. }| {
            let is_known = known.zip(cause.as_ref()).is_some_and(|(known, cause)| known.cover(cause));
            violation.signature != UNREACHED && plan.acceptance(violation).is_none() && !is_known
        })
    }

    /// The causes of the findings that the scenario does not accept.
    pub fn causes<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = FindingCause> {
        self.findings.iter().filter(|it| plan.acceptance(&it.violation).is_none()).filter_map(|it| it.cause.clone())
    }

    /// Judges what takes all the schedules. A `reached` rule holds if any one of them reached it.
    pub(super) fn conclude(&mut self, plan: &Plan) {
        if is_mostly_skipped(self.skipped, self.schedules) {
            let message = "most schedules ended early, at a step that could not be carried out under their delays";
            self.caveats
                .add(plan, &Warning::new(&plan.scenario.source.path, None, message).leaving_gap(MOSTLY_SKIPPED));
        }
        let judged = self.schedules - self.skipped - self.limited;
        self.findings.retain(|finding| finding.violation.signature != UNREACHED || finding.count >= judged);
    }

    /// The verdict, and whether it is what the scenario expects.
    pub fn verdict(&self, plan: &Plan) -> (Verdict, bool) {
        plan.verdict(self.findings.iter().map(|finding| &finding.violation), self.is_complete(), &self.caveats)
    }

    pub fn is_complete(&self) -> bool {
        self.cut_short.is_none() && self.limited == 0
    }

    /// Shrinks every finding's schedule and traces its cause, as far as there is time to.
    pub fn shrink(&mut self, plan: &Arc<Plan>, threads: usize, stop: Stop) {
        self.findings = map_in_order(threads, &self.findings, |finding| {
            if finding.cause.is_some() {
                return finding.clone();
            }
            let (violation, schedule) = shrink(plan, &finding.violation, &finding.schedule, stop);
            let cause = Some(Diagnoser::new(plan, stop).cause(&violation, &schedule)).filter(|_| !stop.is_due());
            SearchFinding { violation, schedule, cause, ..*finding }
        });
    }
}
