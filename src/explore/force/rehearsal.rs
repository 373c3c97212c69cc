//! Plays candidates in the model, and keeps the one that shows a finding most steadily when requests are slow.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    chronicle::{Chronicle, is_visible},
    options::Alternatives,
    script::{ADDED_LINE, Script},
};
use crate::{
    backend::simulator::Run,
    explore::{Schedule, Stop, findings::is_same, follow, play, strategy},
    judge::Violation,
    plan::Plan,
    play::{End, Observation, Outcome, Watcher},
};

/// A candidate is played this many times with slow requests.
const SLOW_RUNS: u32 = 20;

/// A candidate gets this many of them before it can be given up.
const FIRST_RUNS: u32 = 4;

/// The search ends after this many steps of simulation.
const EFFORT: u64 = 3_000_000;

/// How many combinations of alternatives are tried for one that shows the finding at all.
const MOST_COMBINATIONS: usize = 200;

/// A run as on a loaded machine. One in three requests, replies and watch events is up to 100 ms late, and one in
/// eight actions inside a process up to 2 ms. UIDs, and the moment within a second at which it begins, are random.
pub fn play_slowly(plan: &Arc<Plan>, seed: u32, watcher: &mut impl Watcher) -> Outcome {
    let mut rng = ChaCha8Rng::seed_from_u64(seed.into());
    let mut run = Run::new(plan, &strategy::setup(plan, &mut rng));
    run.record(watcher.is_tracing());
    run.perturb();
    while let Some(offer) = run.offer().filter(|_| !watcher.has_seen_enough()) {
        let (odds, micros) = if is_visible(&offer.action) { (3, 100_000) } else { (8, 2_000) };
        if offer.can_wait && !run.is_in_tail() && rng.random_ratio(1, odds) {
            run.hold(Duration::from_micros(rng.random_range(1..micros)));
        } else {
            run.take(&offer, None);
            run.show(watcher, false);
        }
    }
    run.outcome()
}

/// Whether every step was carried out, and every added `Hold` and `Fail` met its action.
pub fn went_as_written(outcome: &Outcome) -> bool {
    !matches!(outcome.end, End::Skipped(_)) && outcome.unused.iter().all(|it| it.line != Some(ADDED_LINE))
}

/// Ends a run once it has shown a finding.
struct Lookout<'a> {
    sought: &'a Violation,
    has_seen: bool,
}

impl Watcher for Lookout<'_> {
    fn has_seen_enough(&self) -> bool {
        self.has_seen
    }

    fn stepped(&mut self, Observation { violations, .. }: &Observation) {
        self.has_seen =
            violations.iter().any(|it| (&it.signature, it.object) == (&self.sought.signature, self.sought.object));
    }
}

pub struct Rehearsal<'a> {
    plan: &'a Arc<Plan>,
    violation: &'a Violation,
    stop: Stop<'a>,
    effort: u64,
    /// With the number of slow runs that showed the finding.
    best: Option<(Script, u32)>,
}

impl<'a> Rehearsal<'a> {
    pub fn new(plan: &'a Arc<Plan>, violation: &'a Violation, stop: Stop<'a>) -> Self {
        Self { plan, violation, stop, effort: 0, best: None }
    }

    pub fn best(&self) -> Option<&(Script, u32)> {
        self.best.as_ref()
    }

    /// Whether there is nothing better to find, or no time to.
    pub fn is_over(&self) -> bool {
        self.best.as_ref().is_some_and(|(_, shown)| *shown == SLOW_RUNS) || self.is_spent()
    }

    fn is_spent(&self) -> bool {
        self.effort > EFFORT || self.stop.is_due()
    }

    fn shows(&mut self, outcome: &Outcome) -> bool {
        self.effort += u64::from(outcome.steps);
        outcome.violations.iter().any(|it| is_same(self.plan, it, self.violation))
    }

    pub fn chronicle(&self, schedule: &Schedule) -> Chronicle {
        Chronicle::of(self.plan, schedule, self.stop)
    }

    /// What a schedule really did, if that shows the finding.
    pub fn follow(&mut self, schedule: &Schedule) -> Option<Schedule> {
        let replayed = follow(self.plan, schedule, &mut self.stop.watcher());
        self.shows(&replayed.outcome).then_some(replayed.schedule)
    }

    /// How many slow runs show the finding, if the ordinary one does and they are at least `least`. A candidate that
    /// begins at less than half that rate is given up.
    fn score(&mut self, script: &Script, least: u32) -> Option<u32> {
        let plan = script.apply(self.plan).filter(|_| !self.is_spent())?;
        let ordinary = play(&plan, None, &mut self.stop.watcher());
        (self.shows(&ordinary) && went_as_written(&ordinary)).then_some(())?;
        (1..=SLOW_RUNS).try_fold(0, |shown, runs| {
            let shown = shown + u32::from(self.shows_slowly(&plan, runs));
            let is_lagging = runs >= FIRST_RUNS && 2 * shown * SLOW_RUNS < least * runs;
            (shown + (SLOW_RUNS - runs) >= least && !is_lagging).then_some(shown)
        })
    }

    fn shows_slowly(&mut self, plan: &Arc<Plan>, seed: u32) -> bool {
        let mut watchers = (Lookout { sought: self.violation, has_seen: false }, self.stop.watcher());
        self.shows(&play_slowly(plan, seed, &mut watchers))
    }

    /// The best script, and the share of slow runs that show the finding under it. These are other runs than those by
    /// which it was chosen, since among many candidates one does well on those by luck.
    pub fn conclude(&mut self) -> Option<(Script, f64)> {
        let (script, chosen_by) = self.best.take()?;
        let plan = script.apply(self.plan)?;
        let shown = (1..=SLOW_RUNS).filter(|seed| self.shows_slowly(&plan, SLOW_RUNS + seed)).count() as u32;
        Some((script, f64::from(if self.stop.is_due() { chosen_by } else { shown }) / f64::from(SLOW_RUNS)))
    }

    fn keep(&mut self, script: &Script, shown: u32) -> bool {
        let is_better = self.best.as_ref().is_none_or(|(_, best)| shown > *best);
        if is_better {
            self.best = Some((script.clone(), shown));
        }
        is_better
    }

    /// Returns whether the script is the best so far.
    pub fn attempt(&mut self, script: &Script) -> bool {
        let least = self.best.as_ref().map_or(0, |(_, shown)| to_beat(*shown));
        self.score(script, least).is_some_and(|shown| self.keep(script, shown))
    }

    /// Tries a script with each addition in turn. Returns whether one made the best so far.
    pub fn add_one_of(&mut self, script: &Script, additions: &[Script]) -> bool {
        additions.iter().fold(false, |any, addition| (!self.is_over() && self.attempt(&script.with(addition))) | any)
    }

    /// Adds to the best script for as long as that makes it steadier, and then leaves out what has become needless.
    pub fn steady_with(&mut self, additions: &[Script]) {
        let mut ends = Vec::new();
        while let Some((script, _)) = self.best.clone()
            && self.add_one_of(&script, additions)
        {
            ends.push(script.0.len());
        }
        for added in ends.windows(2).rev() {
            let Some((mut script, shown)) = self.best.clone() else { return };
            script.0.drain(added[0]..added[1]);
            self.best = self.score(&script, shown).map(|shown| (script, shown)).or(self.best.take());
        }
    }

    /// Finds one of each set of alternatives so that together they show the finding, and then changes one at a time
    /// while that makes it steadier. Returns whether the result is the best so far.
    pub fn choose_among(&mut self, sets: &[Alternatives]) -> bool {
        let script = |choice: &[usize]| Script(sets.iter().zip(choice).map(|(set, at)| set[*at].clone()).collect());
        let sizes = Vec::from_iter(sets.iter().map(Vec::len));
        let from_the_end = |choice: Vec<usize>| sizes.iter().zip(choice).map(|(size, at)| size - 1 - at).collect();
        let choices = by_rank(&sizes).interleave(by_rank(&sizes).map(from_the_end)).unique().take(MOST_COMBINATIONS);
        let first = choices.into_iter().find_map(|it| Some((self.score(&script(&it), 0)?, it)));
        let Some((mut shown, mut choice)) = first else { return false };
        let mut is_best = self.keep(&script(&choice), shown);
        for (set, at) in sizes.iter().enumerate().flat_map(|(set, size)| (0..*size).map(move |at| (set, at))) {
            let mut other = choice.clone();
            other[set] = at;
            if other != choice
                && !self.is_over()
                && let Some(better) = self.score(&script(&other), to_beat(shown))
            {
                (shown, choice) = (better, other);
                is_best |= self.keep(&script(&choice), shown);
            }
        }
        is_best
    }
}

/// Any change reshuffles which slow runs show a finding, so a candidate has to be better by more than chance.
fn to_beat(shown: u32) -> u32 {
    (shown + SLOW_RUNS / 6).min(SLOW_RUNS)
}

/// Every choice of one index below each size, in order of their sum.
fn by_rank(sizes: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    let mut frontier = BTreeSet::from_iter((!sizes.contains(&0)).then(|| (0, vec![0; sizes.len()])));
    std::iter::from_fn(move || {
        let (sum, choice) = frontier.pop_first()?;
        for set in (0..sizes.len()).filter(|set| choice[*set] + 1 < sizes[*set]) {
            let mut next = choice.clone();
            next[set] += 1;
            frontier.insert((sum + 1, next));
        }
        Some(choice)
    })
}
