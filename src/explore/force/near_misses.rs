//! Chooses what is worth playing on real binaries: the model's findings, and then the most varied near misses.
//!
//! A program that differs from the model goes wrong where the model's version had to take care: where it read something
//! stale, lost a conflict, or met an object in an unusual state. So the orders that count are those which put
//! controllers in situations that the ordinary schedule does not.

use std::{collections::BTreeSet, fmt, sync::Arc};

use rand::{
    SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;

use super::{
    Forced, Unforced,
    chronicle::Chronicle,
    force, options,
    rehearsal::{play_slowly, went_as_written},
    script::Script,
    text,
};
use crate::{
    api::Kind,
    apiserver::Part,
    events::{Actor, Effect, Exchange, Fact, Stale},
    explore::{Control, Exploration, Sampling, Schedule, Stop, in_order, map_in_order, play, standing::Standing},
    judge::{Violation, rules::UNREACHED},
    plan::Plan,
    play::{History, Observation, Watcher},
    releases::Component,
};

/// No more near misses than this are played in the model, however long the search for findings was.
const MOST_CANDIDATES: u64 = 5_000;

/// A near miss is played this many times with slow requests, and must come about in all, since a real run is costly.
const SLOW_RUNS: u32 = 10;

/// A scenario to play on real binaries.
#[derive(Clone, Debug)]
pub struct Trial {
    pub forced: Forced,
    /// What it is meant to bring about, in words.
    pub why: String,
    /// The model's finding, unless it is a near miss or the ordinary schedule.
    pub predicted: Option<Violation>,
    pub aim: Option<Aim>,
}

/// What a near miss is meant to bring about.
#[derive(Clone, Debug)]
pub struct Aim(Situation);

impl Aim {
    /// Whether a run on real binaries is known to have missed it. What a controller read cannot be seen there, nor
    /// always which of a process's controllers wrote.
    pub fn is_missed(&self, history: &History) -> bool {
        let mut seen = Situations::default();
        history.replay(&mut seen);
        let unnamed = self.0.clone().by_any_controller();
        matches!(self.0, Situation::Write { .. }) && !seen.0.contains(&self.0) && !seen.0.contains(&unnamed)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Trials {
    /// Best first.
    pub chosen: Vec<Trial>,
    /// The model's findings that cannot be tried.
    pub unforced: Vec<(Violation, Unforced)>,
}

/// What a controller did, and to or with what, without names or numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Situation {
    Write {
        actor: Actor,
        verb: &'static str,
        kind: Kind,
        part: Part,
        result: &'static str,
        before: Standing,
        after: Standing,
    },
    StaleRead {
        actor: Actor,
        kind: Kind,
        has_written: bool,
        seen: Standing,
        stored: Standing,
    },
}

impl Situation {
    fn of_write(exchange: &Exchange) -> Self {
        let result = match &exchange.outcome {
            _ if exchange.reply_lost => "loses its reply",
            Effect::Refused(error) if error.is_conflict() => "conflicts",
            Effect::Refused(error) if error.is_not_found() => "finds nothing",
            Effect::Refused(_) => "is refused",
            Effect::Empty => "changes nothing",
            Effect::Read | Effect::Stored | Effect::Removed | Effect::Unknown => "lands",
        };
        let (actor, verb, kind, part) =
            (exchange.actor, exchange.request.verb(), exchange.key.kind, exchange.request.part);
        let [before, after] = [&exchange.before, &exchange.after].map(|it| Standing::of(it.as_ref()));
        Self::Write { actor, verb, kind, part, result, before, after }
    }

    fn of_read(actor: Actor, has_written: bool, Stale { key, seen, stored }: &Stale) -> Self {
        let [seen, stored] = [seen, stored].map(|it| Standing::of(it.as_ref()));
        Self::StaleRead { actor, kind: key.kind, has_written, seen, stored }
    }

    fn by_any_controller(mut self) -> Self {
        let (Self::Write { actor, .. } | Self::StaleRead { actor, .. }) = &mut self;
        actor.controller = "";
        self
    }

    /// A write that only a precondition stopped is the nearest miss, and then a view that is wrong in what matters. A
    /// queue's status only mirrors other objects.
    fn weight(&self) -> u32 {
        match self {
            Self::Write { kind, .. } | Self::StaleRead { kind, .. } if kind.is_queue() => 1,
            Self::Write { result: "conflicts" | "finds nothing", .. } => 12,
            Self::StaleRead { seen, stored, .. } if seen != stored => 8,
            Self::Write { .. } => 4,
            Self::StaleRead { .. } => 2,
        }
    }
}

impl fmt::Display for Situation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Write { actor, verb, kind, result, before, .. } => {
                write!(f, "the {verb} by {actor} {result} when its {} is {before}", kind.name())
            }
            Self::StaleRead { actor, kind, seen, stored, .. } => {
                write!(f, "{actor} sees an old {} ({seen}) while the stored one is {stored}", kind.name())
            }
        }
    }
}

/// The situations of a run.
#[derive(Default)]
struct Situations(BTreeSet<Situation>);

impl Watcher for Situations {
    fn is_tracing(&self) -> bool {
        true
    }

    fn stepped(&mut self, Observation { event, .. }: &Observation) {
        if matches!(event.step.action.actor.component, Component::User | Component::Kubelet) {
            return;
        }
        for fact in &event.facts {
            match fact {
                Fact::Exchange(exchange) if exchange.request.is_write() => {
                    _ = self.0.insert(Situation::of_write(exchange))
                }
                Fact::Ended { actor, writes, stale: Some(stale), .. } => {
                    self.0.extend(stale.iter().map(|it| Situation::of_read(*actor, *writes > 0, it)));
                }
                _ => {}
            }
        }
    }
}

/// What comes about under a script, on the ordinary schedule or with slow requests. Nothing does if a step lapses.
fn situations(plan: &Plan, script: &Script, slow: Option<u32>, stop: Stop) -> BTreeSet<Situation> {
    let Some(plan) = script.apply(plan) else { return BTreeSet::new() };
    let mut watchers = (Situations::default(), stop.watcher());
    let outcome = match slow {
        Some(seed) => play_slowly(&plan, seed, &mut watchers),
        None => play(&plan, None, &mut watchers),
    };
    if went_as_written(&outcome) { watchers.0.0 } else { BTreeSet::new() }
}

/// Each single hold and fault in a seeded order, and then pairs of a hold and either.
fn candidates(chronicle: &Chronicle, sampling: &Sampling) -> Vec<Script> {
    let (mut rng, holds) = (ChaCha8Rng::seed_from_u64(sampling.seed), options::single_holds(chronicle, |_| true));
    let faults = if sampling.faults > 0 { options::single_faults(chronicle) } else { Vec::new() };
    let mut singles = [&holds[..], &faults].concat();
    singles.shuffle(&mut rng);
    let pairs = std::iter::from_fn(|| Some(holds.choose(&mut rng)?.with(singles.choose(&mut rng)?)));
    singles.iter().cloned().chain(pairs).take(sampling.runs.min(MOST_CANDIDATES) as usize).collect()
}

/// Takes the candidate that brings about the most that is new, for its number of steps, again and again.
fn near_misses(plan: &Arc<Plan>, sampling: &Sampling, count: usize, control: &Control) -> Vec<Trial> {
    let stop = control.stop;
    let ordinary = situations(plan, &Script::default(), None, stop);
    let (scripts, mut left) = (candidates(&Chronicle::of(plan, &Schedule::default(), stop), sampling), Vec::new());
    let unusual = |(): &mut (), at| &situations(plan, &scripts[at as usize], None, stop) - &ordinary;
    in_order(
        control,
        scripts.len() as u64,
        || (),
        unusual,
        |at, unusual| {
            left.push((&scripts[at as usize], unusual, 0));
            true
        },
    );
    let (mut covered, mut chosen) = (BTreeSet::new(), Vec::new());
    while chosen.len() < count && !stop.extended().is_due() {
        let worth = |(script, unusual, _): &(&Script, BTreeSet<Situation>, _)| {
            100 * unusual.difference(&covered).map(Situation::weight).sum::<u32>() / (script.0.len() as u32).max(2)
        };
        let best = (0..left.len()).rev().max_by_key(|at| worth(&left[*at])).filter(|at| worth(&left[*at]) > 0);
        let Some(best) = best else { break };
        let (script, unusual, slow_runs) = &mut left[best];
        if *slow_runs < SLOW_RUNS {
            // Only what also comes about with slow requests counts, so the candidate competes again with that.
            *unusual = &*unusual & &situations(plan, script, Some(*slow_runs), stop.extended());
            *slow_runs += 1;
            continue;
        }
        let aim = unusual.difference(&covered).max_by_key(|it| it.weight());
        let forced = text::forced(plan, script, None, 1.0).ok();
        chosen.extend(forced.zip(aim).map(|(forced, aim)| Trial {
            forced,
            why: format!("near miss: {aim}"),
            predicted: None,
            aim: Some(Aim(aim.clone())),
        }));
        covered.append(unusual);
    }
    chosen
}

/// At most `count` scenarios: those that force the shrunk findings of a search, steadiest first, then the ordinary
/// schedule, then near misses. There are fewer if no other order brings about anything new.
pub fn trials(
    plan: &Arc<Plan>,
    exploration: &Exploration,
    sampling: &Sampling,
    count: usize,
    control: &Control,
) -> Trials {
    let mut findings = Vec::from_iter(&exploration.findings);
    findings.retain(|it| it.violation.signature != UNREACHED && plan.acceptance(&it.violation).is_none());
    let forced = map_in_order(control.threads, &findings, |it| force(plan, &it.violation, &it.schedule, control.stop));
    let mut trials = Trials::default();
    for (violation, forced) in findings.iter().map(|it| it.violation.clone()).zip(forced) {
        match forced {
            Ok(forced) => {
                let why = format!("the model breaks {}", violation.invariant);
                trials.chosen.push(Trial { forced, why, predicted: Some(violation), aim: None });
            }
            Err(unforced) => trials.unforced.push((violation, unforced)),
        }
    }
    let chosen = &mut trials.chosen;
    chosen.sort_by(|a, b| b.forced.steadiness.total_cmp(&a.forced.steadiness));
    let ordinary = text::forced(plan, &Script::default(), None, 1.0).ok();
    chosen.extend(ordinary.map(|forced| Trial {
        forced,
        why: "the ordinary schedule".into(),
        predicted: None,
        aim: None,
    }));
    let mut texts = BTreeSet::new();
    chosen.retain(|it| texts.insert(it.forced.scenario.source.text.clone()));
    if chosen.len() < count {
        chosen.extend(near_misses(plan, sampling, count - chosen.len(), control));
    }
    chosen.truncate(count);
    trials
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{api::Time, explore::Shard, plan::Scenario, play::Recorder, scenario::Settings};

    #[test]
    fn near_misses_follow_the_ordinary_schedule_and_each_forces_something_else() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios/kueue/preempt-and-resume.ron");
        let plan = Plan::new(&Scenario::open(&path).unwrap(), &Settings::default()).unwrap();
        let sampling = Sampling { runs: 25, seed: 0, faults: 0, shard: Shard::WHOLE, first: false };
        let chosen = trials(&plan, &Exploration::default(), &sampling, 4, &Control::threads(1)).chosen;
        assert_eq!(Vec::from_iter(chosen.iter().map(|it| it.forced.added.is_empty())), [true, false, false, false]);
        assert_eq!(BTreeSet::from_iter(chosen.iter().map(|it| &it.why)).len(), 4);
        let history = |plan: &Arc<Plan>| {
            let mut recorder = Recorder::default();
            let outcome = play(plan, None, &mut recorder);
            recorder.finish(Time::START, outcome)
        };
        assert!(chosen[1].aim.as_ref().unwrap().is_missed(&history(&plan)));
        for Trial { forced, aim, .. } in chosen {
            let history = history(&Plan::new(&forced.scenario, &Settings::default()).unwrap());
            assert_eq!(forced.lapse(&history.outcome), None);
            assert!(aim.is_none_or(|aim| !aim.is_missed(&history)));
        }
    }
}
