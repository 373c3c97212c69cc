//! The witness: one file with everything that is needed to repeat a schedule.

use std::{collections::BTreeMap, sync::Arc};

use ron::ser::PrettyConfig;
use serde::{Deserialize, Serialize};

use super::{Forced, Schedule, ScheduleDecision, Stop, Unforced, follow, force};
use crate::{
    input::InputError,
    judge::Violation,
    plan::{Plan, Scenario},
    play::Setup,
    scenario::{
        Settings,
        format::is_default,
        source::{Files, Source},
    },
};

/// The newest version of the format.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Witness {
    pub format: u32,
    /// What the schedule showed when it was saved.
    pub invariant: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Settings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Setup,
    pub decisions: Vec<ScheduleDecision>,
    /// It was found with controllers, webhooks or invariants that were added through the library.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_code: bool,
    /// The text of the scenario, and of each file that it names.
    pub scenario: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, String>,
}

impl Witness {
    pub fn new(plan: &Plan, violation: &Violation, schedule: &Schedule) -> Self {
        Self {
            format: FORMAT,
            invariant: violation.invariant.into(),
            message: violation.message.clone(),
            settings: plan.settings.clone(),
            setup: schedule.setup.clone(),
            decisions: schedule.decisions.clone(),
            needs_code: plan.is_extended,
            scenario: plan.scenario.source.text.clone(),
            files: plan.scenario.files.clone(),
        }
    }

    /// Whether a RON file is a witness rather than a scenario.
    pub fn is_in(source: &Source) -> bool {
        source.body().starts_with("Witness")
    }

    pub fn read(source: &Source) -> Result<Self, InputError> {
        source.parse(FORMAT)
    }

    pub fn to_ron(&self) -> String {
        let pretty = PrettyConfig::new().depth_limit(2).escape_strings(false).new_line("\n");
        let fields = ron::ser::to_string_pretty(self, pretty).expect("a witness has only text, numbers and lists");
        format!("// Repeat this schedule with `reconsim replay FILE`.\nWitness{fields}\n")
    }

    /// Says that the decision at this position did not apply.
    pub fn lapse(&self, position: usize) -> String {
        format!("decision {} no longer applies: {}", position + 1, self.decisions[position])
    }

    pub fn schedule(&self) -> Schedule {
        Schedule { setup: self.setup.clone(), decisions: self.decisions.clone() }
    }

    /// The finding as the schedule shows it now. `plan` is the one that [`Witness::plan`] gave.
    pub fn finding(&self, plan: &Arc<Plan>, stop: Stop) -> Option<Violation> {
        let shown = follow(plan, &self.schedule(), &mut stop.watcher()).outcome.violations;
        let own = shown.into_iter().filter(|it| it.invariant == self.invariant);
        own.min_by_key(|it| (it.message != self.message, plan.acceptance(it).is_some()))
    }

    /// A scenario whose own steps force the finding.
    pub fn force(&self, plan: &Arc<Plan>, stop: Stop) -> Result<Forced, Unforced> {
        match self.finding(plan, stop) {
            Some(violation) => force(plan, &violation, &self.schedule(), stop),
            None if stop.is_due() => Err(Unforced::Stopped(stop.reason())),
            None => Err(Unforced::NotShown),
        }
    }

    /// The plan that it was found under, with these settings on top.
    pub fn plan(&self, path: &str, settings: &Settings) -> Result<Arc<Plan>, InputError> {
        if self.needs_code {
            let message = "this witness needs code that was added through the library; use `Scenario::replay` there";
            return Err(InputError::new(path, None, message));
        }
        let source = Source::new(&format!("{path} (scenario)"), &self.scenario);
        let scenario = Scenario::from_witness(source, &Files::Held(self.files.clone()))?;
        Plan::new(&scenario, &self.settings.clone().merged(settings))
    }
}
