//! Turns a schedule into a scenario whose own steps force its order, so that any back end can play it.
//!
//! A schedule may delay an action inside a controller, and counts the model's own retries. A proxy sees neither. So
//! each such delay is first traded for one of a request, a reply or a watch event ([`visible`]). The decisions then
//! become `Hold` and `Fail` steps that begin and end at the user's steps or on what has been stored ([`options`]).
//! Every candidate is played in the model, and the one that best survives slow requests is kept ([`rehearsal`]).

mod chronicle;
mod near_misses;
mod options;
mod rehearsal;
mod script;
mod text;
mod visible;

use std::{fmt, sync::Arc};

use self::{chronicle::Chronicle, rehearsal::Rehearsal, script::Script};
pub use self::{
    near_misses::{Aim, Trial, trials},
    rehearsal::play_slowly,
};
use super::{Schedule, Stop, follow};
use crate::{
    input::InputError,
    judge::Violation,
    plan::{Plan, Scenario},
    play::{End, Outcome, Setup},
};

/// Steps that show a finding in this share of slow runs need no warning.
const STEADY: f64 = 0.9;

/// A scenario that forces an order by its own steps. It has its settings and its files in it.
#[derive(Clone, Debug)]
pub struct Forced {
    pub scenario: Arc<Scenario>,
    /// The steps that were added, each with its line.
    pub added: Vec<(usize, String)>,
    /// The share of runs with slow requests, from 0 to 1, in which the model still showed what was forced.
    pub steadiness: f64,
}

/// Why no steps were found that force a finding.
#[derive(Clone, Debug)]
pub enum Unforced {
    /// The schedule itself no longer shows it.
    NotShown,
    /// Nothing that can be done from outside a process stands in for this departure.
    Departure(String),
    Stopped(String),
    /// The limit on effort was met first.
    TooLong,
    Unwritable(InputError),
}

impl fmt::Display for Unforced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotShown => write!(f, "the schedule does not show its finding in the model"),
            Self::Departure(it) => write!(f, "no hold of a request, a reply or a watch was found to stand for: {it}"),
            Self::Stopped(reason) => write!(f, "{reason} before the steps that force the order were found"),
            Self::TooLong => write!(f, "the scenario is too long to search for the steps that force the order"),
            Self::Unwritable(error) => write!(f, "the steps that force the order make no scenario: {error}"),
        }
    }
}

impl Forced {
    /// What to tell a user if the steps leave something to chance.
    pub fn caution(&self) -> Option<String> {
        let share = 100.0 * self.steadiness;
        (self.steadiness < STEADY).then(|| {
            format!(
                "the steps leave some timing to chance: with slow requests, {share:.0}% of the model's runs show it"
            )
        })
    }

    /// Names the added step that a run did not carry out as it was meant, so that the order was not forced.
    pub fn lapse(&self, outcome: &Outcome) -> Option<String> {
        let added = |line: Option<usize>| self.added.iter().find(|(own, _)| Some(*own) == line).map(|(_, step)| step);
        let idle = outcome.unused.iter().find_map(|it| added(it.line)).map(|step| format!("{step} matched no action"));
        let missed = match &outcome.end {
            End::Skipped(error) => added(error.line).map(|step| format!("{step} never came true: {}", error.message)),
            _ => None,
        };
        idle.or(missed).map(|lapse| format!("the order was not forced: {lapse}"))
    }
}

/// Finds the steps that force a finding which a schedule shows.
pub fn force(plan: &Arc<Plan>, violation: &Violation, schedule: &Schedule, stop: Stop) -> Result<Forced, Unforced> {
    let (base, schedule) = straightened(plan, schedule, stop);
    let mut rehearsal = Rehearsal::new(&base, violation, stop);
    if rehearsal.follow(&schedule).is_none() {
        return Err(if stop.is_due() { Unforced::Stopped(stop.reason()) } else { Unforced::NotShown });
    }
    rehearsal.attempt(&Script::default());
    let equivalents = visible::equivalents(&mut rehearsal, &schedule);
    let ordinary = rehearsal.chronicle(&Schedule::default());
    let mut backdrop = None;
    for equivalent in equivalents.iter().flatten().filter(|it| !it.decisions.is_empty()) {
        if rehearsal.is_over() {
            break;
        }
        let chronicle = rehearsal.chronicle(equivalent);
        if rehearsal.choose_among(&options::for_schedule(&chronicle, equivalent, violation)) {
            rehearsal.steady_with(&options::settles(&chronicle));
            backdrop = Some(chronicle);
        }
    }
    if rehearsal.best().is_none() {
        rehearsal.add_one_of(&Script::default(), &options::single_holds(&ordinary, |_| true));
    }
    // What is left to chance is the order of something that the schedule did not have to delay.
    rehearsal.steady_with(&options::supports(backdrop.as_ref().unwrap_or(&ordinary), violation));
    match rehearsal.conclude() {
        Some((script, steadiness)) => text::forced(&base, &script, Some(violation), steadiness),
        None if stop.is_due() => Err(Unforced::Stopped(stop.reason())),
        None if schedule == Schedule::default() => Err(Unforced::TooLong),
        None => Err(Unforced::Departure(equivalents.err().unwrap_or_else(|| schedule.departures().join("; ")))),
    }
}

/// The plan with the steps that a schedule plays, in its order, and the schedule for that plan.
fn straightened(plan: &Arc<Plan>, schedule: &Schedule, stop: Stop) -> (Arc<Plan>, Schedule) {
    let order = schedule.setup.order(plan);
    let whole = script::rearranged(plan, order.iter().map(|at| (Some(*at), plan.lines[*at].clone())));
    let schedule = Schedule { setup: Setup { orders: Vec::new(), ..schedule.setup }, ..schedule.clone() };
    if !matches!(follow(&whole, &schedule, &mut stop.watcher()).outcome.end, End::Skipped(_)) {
        return (whole, schedule);
    }
    // A race can take away what a later step needs, and a scenario in which a step fails is not a valid one.
    let reached = Chronicle::of(&whole, &schedule, stop).moments.last().map_or(0, |last| last.position);
    let lines = whole.lines.iter().take(reached).enumerate().map(|(at, line)| (Some(at), line.clone()));
    (script::rearranged(&whole, lines), schedule)
}
