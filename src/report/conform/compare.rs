//! Tells a difference from noise.
//!
//! Each side has several runs: the model's under different seeds, and the real ones. They differ in something only if
//! no run of one side matches any run of the other. So a further real run can clear a difference, and never add one.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::{Sighting, sighting};
use crate::{judge::NAMES, plan::Plan};

/// client-go drops the Events of an object once it has sent this many.
const EVENT_BURST: u64 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    /// A response, or an object in a snapshot or at the end.
    State,
    /// Whether the steps could be played, and whether the cluster came to rest.
    Progress,
    Invariant,
    Churn,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub aspect: Aspect,
    pub name: String,
    pub model: String,
    pub real: String,
}

pub fn distinct(values: impl Iterator<Item = Value>) -> Vec<Value> {
    values.fold(Vec::new(), |mut seen, value| {
        seen.extend((!seen.contains(&value)).then_some(value));
        seen
    })
}

/// The least and the most of one count.
pub fn range(runs: &[Sighting], name: &str) -> (u64, u64) {
    let counts = || runs.iter().map(|run| run.churn.get(name).copied().unwrap_or(0));
    (counts().min().unwrap_or(0), counts().max().unwrap_or(0))
}

fn alternatives(values: &[Value]) -> String {
    let words = values.iter().map(|value| if value.is_null() { "absent".into() } else { value.to_string() });
    Vec::from_iter(words).join(" or ")
}

/// The facts in which the real runs differ from one another.
pub fn noise(real: &[Sighting]) -> Vec<String> {
    let names = BTreeSet::from_iter(real.iter().flat_map(Sighting::names)).into_iter();
    names.filter(|name| distinct(real.iter().map(|run| run.fact(name))).len() > 1).cloned().collect()
}

/// First things first.
pub fn differences(plan: &Plan, model: &[Sighting], real: &[Sighting]) -> Vec<Difference> {
    let is_whole = |runs: &[Sighting]| runs.iter().any(|run| run.end.is_some());
    let mut found = states(plan, model, real, is_whole(model) && is_whole(real));
    found.extend(progress(model, real));
    found.extend(invariants(plan, model, real));
    if is_whole(model) && is_whole(real) {
        found.extend(churn(model, real));
    }
    found
}

/// Where a side stopped early, only what both sides got to is compared.
fn states(plan: &Plan, model: &[Sighting], real: &[Sighting], are_whole: bool) -> Vec<Difference> {
    let reach = |runs: &[Sighting]| runs.iter().flat_map(Sighting::names).map(|name| sighting::place(plan, name)).max();
    let last = if are_whole { Some(usize::MAX) } else { reach(model).min(reach(real)) };
    let names = model.iter().chain(real).flat_map(Sighting::names);
    let placed = BTreeSet::from_iter(BTreeSet::from_iter(names).into_iter().map(|it| (sighting::place(plan, it), it)));
    let compare = |(_, name): (usize, &String)| {
        let [model, real] = [model, real].map(|runs| distinct(runs.iter().map(|run| run.fact(name))));
        let is_shared = model.iter().any(|value| real.contains(value));
        let [model, real] = [model, real].map(|values| alternatives(&values));
        (!is_shared).then(|| Difference { aspect: Aspect::State, name: name.clone(), model, real })
    };
    placed.into_iter().filter(|(place, _)| Some(*place) <= last).filter_map(compare).collect()
}

/// A refusal that stands is rest to a proxy and a loop to the model, so only the model's rest must be matched.
fn progress(model: &[Sighting], real: &[Sighting]) -> Option<Difference> {
    let is_whole = |runs: &[Sighting]| runs.iter().any(|run| run.end.is_some());
    let is_restless = model.iter().all(|run| run.has_rested) && !real.iter().any(|run| run.has_rested);
    let [model_ends, real_ends] = [model, real].map(|runs| runs.first()?.report.limit.clone());
    let [model_ends, real_ends] =
        [model_ends, real_ends].map(|limit| limit.unwrap_or_else(|| "plays every step".into()));
    let difference =
        Difference { aspect: Aspect::Progress, name: "the run".into(), model: model_ends, real: real_ends };
    (is_restless || is_whole(model) != is_whole(real)).then_some(difference)
}

fn invariants(plan: &Plan, model: &[Sighting], real: &[Sighting]) -> Vec<Difference> {
    let always = |runs: &[Sighting], name: &str| {
        let messages: Option<Vec<_>> = runs.iter().map(|run| run.breach(name)).collect();
        messages?.first().map(|message| (*message).to_owned())
    };
    let never = |runs: &[Sighting], name: &str| runs.iter().all(|run| run.breach(name).is_none());
    let is_judged = |name: &str| {
        real.iter().all(|run| run.has_rested && run.report.not_judged.iter().all(|it| it.invariant != name))
    };
    let names =
        NAMES.iter().copied().chain([crate::plan::EXPECTATION]).chain(plan.rules.iter().map(|it| it.name.as_str()));
    let compare = |name: &str| {
        let (model, real) = match (always(model, name), always(real, name)) {
            (_, Some(message)) if never(model, name) => ("holds".to_owned(), message),
            (Some(message), _) if never(real, name) && is_judged(name) => (message, "holds".to_owned()),
            _ => return None,
        };
        Some(Difference { aspect: Aspect::Invariant, name: name.into(), model, real })
    };
    names.filter_map(compare).collect()
}

/// Whether `more` exceeds `fewer` by more than timing explains.
fn is_beyond_tolerance(name: &str, fewer: u64, more: u64) -> bool {
    let (least, share) = match name.split(' ').next() {
        Some("events") => (0, 0),
        Some("writes" | "denied") => (4, 2),
        // These depend on which of two goroutines runs first.
        _ => (6, 4),
    };
    more > fewer + least.max(fewer * share / 4)
}

fn churn(model: &[Sighting], real: &[Sighting]) -> Vec<Difference> {
    let names = BTreeSet::from_iter(model.iter().chain(real).flat_map(|run| run.churn.keys()));
    let words = |(least, most)| if least == most { format!("{least}") } else { format!("{least} to {most}") };
    let drops_events = real.iter().any(|run| run.report.churn.events.values().sum::<u64>() >= EVENT_BURST);
    let compare = |name: &String| {
        let (model, real) = (range(model, name), range(real, name));
        let is_short = is_beyond_tolerance(name, real.1, model.0) && !(drops_events && name.starts_with("events"));
        let is_apart = is_short || is_beyond_tolerance(name, model.1, real.0);
        is_apart.then(|| Difference {
            aspect: Aspect::Churn,
            name: name.clone(),
            model: words(model),
            real: words(real),
        })
    };
    names.into_iter().filter_map(compare).collect()
}
