//! What qualifies a verdict: warnings, waiting jobs, and the gaps that keep a run in which nothing broke from being a pass.

use serde::{Deserialize, Serialize};

use super::{End, Outcome, Waiting};
use crate::{input::Warning, plan::Plan, scenario::format::is_default};

/// Something that the model left out, or that the scenario meant to test and did not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// What a scenario lists under `waive`.
    pub name: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waived: bool,
    /// It is about a step, rule or policy that had nothing to act on, which another schedule may give it.
    #[serde(skip)]
    is_of_schedule: bool,
}

impl Gap {
    pub fn new(name: &str, message: String, waived: bool) -> Self {
        Self { name: name.into(), message, waived, is_of_schedule: false }
    }
}

/// Every result has these fields. Results that earlier releases saved lack them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Caveats {
    /// The message of each gap is among them.
    pub warnings: Vec<String>,
    pub gaps: Vec<Gap>,
    pub waiting: Vec<Waiting>,
}

impl Caveats {
    /// What is known before a run.
    pub fn of_plan(plan: &Plan) -> Self {
        let mut caveats = Self::default();
        plan.warnings.iter().for_each(|warning| caveats.add(plan, warning));
        caveats
    }

    pub fn of_run(plan: &Plan, outcome: &Outcome) -> Self {
        let mut caveats = Self { waiting: outcome.waiting.clone(), ..Self::of_plan(plan) };
        outcome.warnings.iter().for_each(|warning| caveats.add(plan, warning));
        let known = caveats.gaps.len();
        outcome.unused.iter().for_each(|warning| caveats.add(plan, warning));
        caveats.gaps[known..].iter_mut().for_each(|gap| gap.is_of_schedule = true);
        caveats
    }

    /// Notes have no bearing on a result, and are left out.
    pub fn add(&mut self, plan: &Plan, warning: &Warning) {
        let message = warning.to_string();
        if warning.is_note() || self.warnings.contains(&message) {
            return;
        }
        if let Some(name) = warning.weight.name() {
            let waived = plan.scenario.file.waive.iter().any(|it| it == name);
            self.gaps.push(Gap::new(name, message.clone(), waived));
        }
        self.warnings.push(message);
    }

    /// Takes in another schedule of a search, which has tested whatever one of its schedules has.
    pub fn narrow(&mut self, end: Option<&End>, unused: &[Warning]) {
        if end == Some(&End::Judged) {
            self.close(|gap| gap.is_of_schedule && !unused.iter().any(|it| it.to_string() == gap.message));
        }
    }

    /// Takes in another shard of the same search.
    pub fn intersect(&mut self, other: &Self) {
        self.close(|gap| !other.warnings.contains(&gap.message));
    }

    pub fn close(&mut self, is_closed: impl Fn(&Gap) -> bool) {
        for gap in self.gaps.extract_if(.., |gap| is_closed(gap)) {
            self.warnings.retain(|message| *message != gap.message);
        }
    }

    /// The gaps that are not waived.
    pub fn open_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| !gap.waived)
    }

    /// Whether a run in which nothing broke is a pass.
    pub fn allow_a_pass(&self) -> bool {
        self.open_gaps().next().is_none()
    }
}
