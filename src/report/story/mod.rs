//! The explanation of a finding: a short, numbered story, cut from a trace by the cause graph.

mod cut;
mod harm;
mod phrase;
mod recent;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::recent::RecentStories;
use crate::{
    api::Time,
    events::{Action, Cluster, Fact, Step},
    explore::{self, Schedule},
    judge::Violation,
    plan::Plan,
    play::{History, Observation, Watcher},
    scenario::format::is_default,
};

/// A finding later than this step gets no story, since the trace would not fit in memory.
const LONGEST_TRACE: u32 = 500_000;

/// One line of a story.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoryLine {
    /// Simulated seconds from the start.
    pub at: f64,
    /// The step's number in the trace.
    pub step: u32,
    /// Such as `kueue/scheduler`.
    pub actor: String,
    pub kind: LineKind,
    pub text: String,
    /// It is the write that does the harm. A story has one such line at most.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    /// A request that was carried out.
    Write,
    Refused,
    Empty,
    /// The schedule held an action back.
    Delay,
    /// The schedule put in a fault.
    Fault,
    /// Something inside one process, such as a reconcile that wrote nothing.
    Local,
}

/// A step with what it did.
#[derive(Clone)]
struct TracedStep {
    step: Step,
    at: f64,
    was_held: bool,
    facts: Vec<Fact>,
    /// What the schedule held back right after it.
    holds: Vec<(f64, Action)>,
}

/// Keeps the steps of a run up to the last one that a story needs. Step `n` is entry `n - 1`.
pub struct Recorder {
    entries: Vec<TracedStep>,
    last: u32,
}

impl Watcher for Recorder {
    fn is_tracing(&self) -> bool {
        true
    }

    fn has_seen_enough(&self) -> bool {
        self.entries.len() >= self.last as usize
    }

    fn stepped(&mut self, &Observation { event, cluster, was_held, .. }: &Observation) {
        if event.step.id <= self.last {
            self.entries.push(TracedStep {
                step: event.step,
                at: cluster.elapsed().as_secs_f64(),
                was_held,
                facts: event.facts.clone(),
                holds: Vec::new(),
            });
        }
    }

    fn held(&mut self, cluster: &Cluster, action: &Action, at: Time) {
        if let Some(entry) = self.entries.last_mut().filter(|entry| entry.step.id < self.last) {
            entry.holds.push(((at - cluster.began()).as_secs_f64(), *action));
        }
    }
}

/// Which schedule a story is about.
#[derive(Clone, Copy)]
pub enum Played<'a> {
    /// The ordinary schedule, or its perturbation by a seed.
    Seed(Option<u64>),
    Schedule(&'a Schedule),
    /// A run on real binaries.
    History(&'a History),
}

/// Plays a schedule again, with tracing, and gives the story of each violation that it showed.
pub fn tell(plan: &Arc<Plan>, played: Played, violations: &[Violation]) -> Vec<Vec<StoryLine>> {
    let steps = violations.iter().map(|violation| violation.step).filter(|step| *step <= LONGEST_TRACE);
    let mut recorder = Recorder { entries: Vec::new(), last: steps.max().unwrap_or(0) };
    match played {
        _ if recorder.last == 0 => {}
        Played::Seed(seed) => drop(explore::play(plan, seed, &mut recorder)),
        Played::Schedule(schedule) => drop(explore::follow(plan, schedule, &mut recorder)),
        Played::History(history) => drop(history.replay(&mut recorder)),
    }
    let story = |it: &Violation| recorder.entries.get(..it.step as usize).map(|trace| cut::story(trace, it));
    violations.iter().map(|violation| story(violation).unwrap_or_default()).collect()
}
