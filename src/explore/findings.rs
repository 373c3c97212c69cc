//! What a search has found: each distinct violation once, with the simplest schedule that showed it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Schedule, Stop, map_in_order, shrink};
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
        self.steps += u64::from(outcome.steps);
        self.caveats.narrow(Some(&outcome.end), &outcome.unused);
        if stop.has_cut(outcome) {
            self.cut_short = Some(stop.reason());
        } else {
            self.add_end(number, &outcome.end, outcome.note.as_deref());
        }
        for (at, violation) in outcome.violations.iter().enumerate() {
            if !outcome.violations[..at].iter().any(|earlier| is_same(plan, earlier, violation)) {
                self.add_violation(plan, number, violation, schedule);
            }
        }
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

    pub(super) fn add_violation(&mut self, plan: &Plan, number: u64, violation: &Violation, schedule: &Schedule) {
        let rank = (schedule.size(), number);
        let found = |first, count| SearchFinding {
            violation: violation.clone(),
            schedule: schedule.clone(),
            first,
            rank,
            count,
        };
        match self.findings.iter_mut().find(|known| is_same(plan, &known.violation, violation)) {
            Some(known) if rank < known.rank => *known = found(known.first, known.count + 1),
            Some(known) => known.count += 1,
            None => self.findings.push(found(number, 1)),
        }
    }

    pub fn has_unaccepted(&self, plan: &Plan) -> bool {
        let mut violations = self.findings.iter().map(|finding| &finding.violation);
        violations.any(|violation| violation.signature != UNREACHED && plan.acceptance(violation).is_none())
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

    /// Shrinks every finding's schedule, as far as there is time to.
    pub fn shrink(&mut self, plan: &Arc<Plan>, threads: usize, stop: Stop) {
        self.findings = map_in_order(threads, &self.findings, |finding| {
            let (violation, schedule) = shrink(plan, &finding.violation, &finding.schedule, stop);
            SearchFinding { violation, schedule, ..*finding }
        });
    }
}
