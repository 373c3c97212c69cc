//! What a hunt looks for in one case, and how findings are told apart.

use std::{collections::BTreeSet, sync::Arc};

use super::ending::{Ending, is_cycle};
use crate::{
    explore::{self, Diagnoser, FindingCause, Schedule, Stop},
    judge::Violation,
    plan::Plan,
    play::End,
    scenario::Settings,
};

/// What is hunted.
#[derive(Clone, Debug)]
pub enum Quarry {
    /// Broken invariants.
    Violations,
    /// Differences that these further settings make.
    Differences(Settings),
}

/// Something that a case shows.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub invariant: &'static str,
    /// Equal for sightings of one kind.
    pub symptom: String,
    /// Where findings are told apart by it.
    pub cause: Option<FindingCause>,
    pub message: String,
    /// For a difference in churn, how large it is.
    pub weight: u64,
    pub violation: Option<Violation>,
    /// The other invariants that broke in the same run.
    pub also: Vec<&'static str>,
    pub schedule: Schedule,
}

/// A difference in churn smaller than this is noise from a slightly different order.
const LEAST_CHURN: u64 = 3;

fn is_waste(invariant: &str) -> bool {
    matches!(invariant, "own-writes-accepted" | "no-empty-writes")
}

/// Whether a wasted write is the one that keeps the run from settling.
fn is_endless(waste: &Violation, all: &[Violation]) -> bool {
    fn rule(it: &Violation) -> &str {
        it.signature.trim_start_matches(it.invariant).trim_end_matches(": changes nothing")
    }
    all.iter().any(|it| it.invariant == "settles" && rule(it) == rule(waste))
}

impl Sighting {
    /// One fault usually breaks several invariants in turn, so a run is filed under the first. A preemption loop is
    /// recognised late, and explains whatever came before it. A wasted write names its own cause, so each is filed by
    /// itself too, and one that the run gets over explains nothing else.
    pub fn of(violations: &[Violation], schedule: &Schedule) -> Vec<Self> {
        let lasting = violations.iter().filter(|it| !is_waste(it.invariant) || is_endless(it, violations));
        let sighting = |it: &Violation, also| {
            let end = if is_waste(it.invariant) && is_endless(it, violations) { ", without end" } else { "" };
            let plain = Self::plain(it.invariant, format!("{}{end}", it.signature), it.message.clone());
            Self { violation: Some(it.clone()), also, schedule: schedule.clone(), ..plain }
        };
        let cycle = violations.iter().find(|it| is_cycle(it));
        let first = cycle.or(lasting.clone().next()).map(|first| {
            let also = BTreeSet::from_iter(lasting.map(|it| it.invariant).filter(|it| *it != first.invariant));
            sighting(first, also.into_iter().collect())
        });
        let wasted = violations.iter().filter(|it| is_waste(it.invariant)).map(|it| sighting(it, Vec::new()));
        let mut symptoms = BTreeSet::new();
        first.into_iter().chain(wasted).filter(|it| symptoms.insert(it.symptom.clone())).collect()
    }

    /// Equal for sightings that are listed as one finding.
    pub fn signature(&self) -> String {
        self.cause.iter().fold(self.symptom.clone(), |symptom, cause| format!("{symptom} ({cause})"))
    }

    /// The cause as this schedule has it. A difference between two releases has none but its kind.
    pub fn trace(&self, plan: &Arc<Plan>, stop: Stop) -> FindingCause {
        match &self.violation {
            Some(violation) => FindingCause::of(plan, violation, &self.schedule, stop),
            None => FindingCause {
                invariant: self.invariant.into(),
                check: self.symptom.clone(),
                ..FindingCause::default()
            },
        }
    }

    /// Shrinks the schedule to what the finding needs, and notes the cause.
    pub fn diagnose(&mut self, plan: &Arc<Plan>, stop: Stop) {
        let perturbed = self.violation.as_ref().filter(|_| self.schedule != Schedule::default());
        if let Some(shown) = perturbed.and_then(|it| Diagnoser::new(plan, stop).diagnose(it, &self.schedule)) {
            (self.violation, self.schedule) = (Some(shown.violation), shown.schedule);
        }
        self.cause = Some(self.trace(plan, stop));
    }

    /// Whether it hides whatever another schedule of the same case would show.
    pub fn is_lasting(&self) -> bool {
        !is_waste(self.invariant) || !self.also.is_empty()
    }

    fn plain(invariant: &'static str, symptom: String, message: String) -> Self {
        Self {
            invariant,
            symptom,
            cause: None,
            message,
            weight: 0,
            violation: None,
            also: Vec::new(),
            schedule: Schedule::default(),
        }
    }
}

/// The first way in which two endings differ.
fn ends_differently(own: &Ending, other: &Ending, flags: &str) -> Option<Sighting> {
    let sighting = |symptom, message| Some(Sighting::plain("ends-differently", symptom, message));
    if let End::Skipped(error) = &other.end {
        let cause = other.refusals.difference(&own.refusals).next().cloned().unwrap_or_default();
        return sighting(format!("step {cause}"), format!("With {flags} a step fails: {}.", error.message));
    }
    for (one, another, side) in [(own, other, "without"), (other, own, "with")] {
        if let Some(it) = one.violations.iter().find(|it| !another.broken().contains(it.invariant)) {
            return sighting(
                format!("{side} {}", it.signature),
                format!("{} breaks only {side} {flags}: {}", it.invariant, it.message),
            );
        }
    }
    let mut keys = Vec::from_iter(own.facts.keys().chain(other.facts.keys()));
    keys.sort_by_key(|(object, _)| !object.starts_with("workload"));
    let key @ (object, aspect) = keys.into_iter().find(|key| own.facts.get(key) != other.facts.get(key))?;
    let [before, after] = [own, other].map(|ending| ending.facts.get(key).map_or("absent", String::as_str));
    let kind = object.split(['/', '-']).next().unwrap_or_default();
    sighting(format!("{kind} {aspect}"), format!("{object} ends with {aspect} = {before}, but {after} with {flags}."))
}

/// The counts that differ, when both end alike.
fn churn_differs(own: &Ending, other: &Ending, flags: &str) -> Vec<Sighting> {
    let rows = own.writes.keys().chain(other.writes.keys().filter(|row| !own.writes.contains_key(*row)));
    let sightings = rows.filter_map(|row| {
        let [before, after] = [own, other].map(|ending| ending.writes.get(row).copied().unwrap_or(0));
        let (weight, message) = (before.abs_diff(after), format!("The {row} are {before}, but {after} with {flags}."));
        let is_large = weight >= LEAST_CHURN && 2 * weight >= before.max(after);
        is_large.then(|| Sighting { weight, ..Sighting::plain("churn-differs", row.clone(), message) })
    });
    sightings.collect()
}

impl Quarry {
    /// Plays the ordinary schedule, as far as this quarry needs it.
    pub fn ending(&self, plan: &Arc<Plan>, stop: Stop) -> Ending {
        if matches!(self, Self::Violations) { Ending::up_to_cycle(plan, stop) } else { Ending::of(plan, stop) }
    }

    /// What a plan shows on its ordinary schedule, which ended so.
    pub fn sightings(&self, plan: &Arc<Plan>, ending: &Ending, stop: Stop) -> Vec<Sighting> {
        let Self::Differences(against) = self else {
            return Sighting::of(&ending.violations, &Schedule::default());
        };
        let Ok(other) = Plan::new(&plan.scenario, &plan.settings.clone().merged(against)) else { return Vec::new() };
        let (other, flags) = (Ending::of(&other, stop), against.flags().join(" "));
        let ended = ends_differently(ending, &other, &flags);
        let churn = if ending.facts == other.facts { churn_differs(ending, &other, &flags) } else { Vec::new() };
        ended.into_iter().chain(churn).collect()
    }

    /// What is said of a plan's input, on either side of a comparison, without the lines.
    pub fn warnings(&self, plan: &Plan) -> BTreeSet<String> {
        let other = match self {
            Self::Violations => None,
            Self::Differences(against) => Plan::new(&plan.scenario, &plan.settings.clone().merged(against)).ok(),
        };
        let warnings = [plan].into_iter().chain(other.as_deref()).flat_map(|plan| &plan.warnings);
        warnings.map(|warning| warning.message.clone()).collect()
    }

    /// The same thing in another plan, if that shows it too.
    pub fn sight_again(&self, plan: &Arc<Plan>, known: &Sighting, least: u64, stop: Stop) -> Option<Sighting> {
        let sightings = if known.schedule == Schedule::default() {
            Some(self.ending(plan, stop))
                .filter(|it| !matches!(it.end, End::Skipped(_)))
                .map(|it| self.sightings(plan, &it, stop))?
        } else {
            let replayed = explore::follow(plan, &known.schedule, &mut stop.watcher());
            let is_whole = !matches!(replayed.outcome.end, End::Skipped(_));
            is_whole.then(|| Sighting::of(&replayed.outcome.violations, &replayed.schedule))?
        };
        sightings
            .into_iter()
            .find(|it| (it.invariant, &it.symptom) == (known.invariant, &known.symptom) && it.weight >= least)
            .filter(|it| known.cause.as_ref().is_none_or(|cause| *cause == it.trace(plan, stop)))
            .map(|it| Sighting { cause: known.cause.clone(), ..it })
            .filter(|_| !stop.is_due())
    }
}
