//! Samples schedules. Run number `n` follows from the seed and `n` alone, so threads and shards change nothing.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use itertools::Itertools;
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;

use super::{
    Control, Diagnoser, Exploration, Schedule, ScheduleDecision, Shard, Stop,
    course::{Course, Spot},
    diagnosis::Shown,
    driver::{Choice, Driver},
    in_order,
    shrink::TYPICAL_REPLAYS,
    strategy::{self, Background, DelayEnd, HORIZONS, Strategy},
};
use crate::{
    api::Str,
    events::Fault,
    input::InputError,
    plan::Plan,
    play::{Caveats, End, Outcome, Setup, Watcher},
};

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    pub runs: u64,
    pub seed: u64,
    /// The most faults in one schedule.
    pub faults: u32,
    pub shard: Shard,
    /// Stop at the first finding that the scenario does not accept.
    pub first: bool,
}

#[cfg(test)]
thread_local! {
    pub static REJOINED: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

/// One departure, and the horizon of its delay.
type Single = (usize, Option<Fault>, usize);

/// Plays sampled schedules on one thread. It has been through the ordinary one, and branches off copies of that.
pub struct Sampler<'a> {
    stop: Stop<'a>,
    plan: Arc<Plan>,
    seed: u64,
    faults: u32,
    course: Course,
    /// The spots by class, so that a rare kind of action is a target as often as a common one.
    classes: Vec<Vec<usize>>,
    /// Every single delay and fault, in a seeded order.
    sweep: Vec<Single>,
}

impl<'a> Sampler<'a> {
    pub fn new(plan: &Arc<Plan>, seed: u64, faults: u32, stop: Stop<'a>) -> Self {
        let course = Course::new(plan, faults > 0, stop);
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for (at, spot) in course.spots.iter().enumerate() {
            classes.entry(strategy::class(&spot.action)).or_default().push(at);
        }
        let classes: Vec<_> = classes.into_values().collect();
        let sweep = sweep(&course.spots, &classes, &mut ChaCha8Rng::seed_from_u64(seed));
        Self { stop, plan: plan.clone(), seed, faults, course, classes, sweep }
    }

    /// Plays run number `number`. Run 0 is the ordinary schedule.
    pub fn play(&self, number: u64) -> (Outcome, Schedule) {
        let ordinary = &self.course.outcome;
        if number == 0 || self.course.spots.is_empty() || self.stop.has_cut(ordinary) {
            return (ordinary.clone(), Schedule::default());
        }
        let (driver, strategy) = self.begin(number);
        self.finish(driver, strategy)
    }

    pub(super) fn begin(&self, number: u64) -> (Driver, Strategy) {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(number);
        match self.sweep.get((number / 3) as usize).filter(|_| number % 3 == 1) {
            Some(single) => self.single(*single, rng),
            None => self.mixed(rng),
        }
    }

    /// Takes up the ordinary schedule shortly before the first thing that a strategy does from this spot on.
    fn branch_off(&self, origin: usize, mut strategy: Strategy) -> (Driver, Strategy) {
        let spots = &self.course.spots;
        let first = strategy.clone().pass(&spots[origin..]).map_or(spots.len(), |later| origin + later);
        let (mut driver, mut spot) = self.course.copy_before(first);
        while spot < origin
            && let Some(offer) = driver.run.offer()
        {
            let point = driver.identify(&offer);
            driver.apply(&offer, point, Choice::Go);
            spot += usize::from(offer.can_wait);
        }
        strategy.pass(&spots[origin..spot.max(origin)]);
        (driver, strategy)
    }

    /// Plays to the end, or until the schedule has rejoined the ordinary one for good.
    fn finish(&self, mut driver: Driver, mut strategy: Strategy) -> (Outcome, Schedule) {
        let (course, mut watcher) = (&self.course, self.stop.watcher());
        if driver.schedule.setup != Setup::default() {
            return finish(driver, strategy, course.outcome.steps, self.stop);
        }
        bound(&mut driver, course.outcome.steps);
        let mut passed = None;
        while !watcher.has_seen_enough() && driver.advance(&mut strategy, &mut watcher) {
            if let Some(rest) = course.rest_of(&driver.run)
                && passed.replace(rest.spot) != Some(rest.spot)
                && strategy.is_spent(&course.spots[rest.spot..])
                && rest.is_rejoined_by(&driver.run)
            {
                #[cfg(test)]
                REJOINED.set(REJOINED.get() + 1);
                return (course.conclude(driver.run, rest), driver.schedule);
            }
        }
        (driver.run.outcome(), driver.schedule)
    }

    /// Plays a schedule in which this fault strikes an action of the same class as the named one.
    fn play_with(&self, number: u64, (name, fault): (Str, Fault)) -> (Outcome, Schedule) {
        let (Course { spots, origins, .. }, mut rng) = (&self.course, ChaCha8Rng::seed_from_u64(self.seed));
        rng.set_stream(number);
        let class = self.classes.iter().find(|class| class.iter().any(|at| spots[*at].point.0 == name));
        let Some(&at) = class.and_then(|class| class.choose(&mut rng)) else { return self.play(number) };
        let first = origins[rng.random_range(0..origins.partition_point(|origin| *origin <= at))];
        let background = match rng.random() {
            true => Background::random(&mut rng, (spots.len() - first) as f64),
            false => Background::Nothing,
        };
        // Delays bring retries, so the action may come up more often than on the ordinary schedule.
        let mut spot = spots[at];
        spot.point.1 += u32::from(rng.random_ratio(1, 4));
        let mut strategy = Strategy::new(rng, background);
        target(&mut strategy, &spot, Some(fault), DelayEnd::Idle);
        let (driver, strategy) = self.branch_off(first, strategy);
        self.finish(driver, strategy)
    }

    fn single(&self, (spot, fault, horizon): Single, rng: ChaCha8Rng) -> (Driver, Strategy) {
        let mut strategy = Strategy::new(rng, Background::Nothing);
        (strategy.horizon, strategy.late_aftermath) = (HORIZONS[horizon], 0.0);
        target(&mut strategy, &self.course.spots[spot], fault, DelayEnd::Idle);
        self.branch_off(spot, strategy)
    }

    fn mixed(&self, mut rng: ChaCha8Rng) -> (Driver, Strategy) {
        let has_blocks = self.plan.block_sizes().next().is_some();
        let is_reshuffled = rng.random_ratio(if has_blocks { 3 } else { 1 }, 6);
        let origin = *self.course.origins.choose(&mut rng).expect("the start is an origin");
        let setup = is_reshuffled.then(|| strategy::setup(&self.plan, &mut rng));
        let first = if is_reshuffled { 0 } else { origin };
        let ahead = (self.course.spots.len() - first) as f64;
        let (background, targets) = match rng.random_range(0..10) {
            0..7 => (Background::random(&mut rng, ahead), 0),
            7 => (Background::Random(2.0 / ahead), 1),
            _ => (Background::Nothing, rng.random_range(1..4)),
        };
        let mut strategy = Strategy::new(rng, background);
        for _ in 0..targets {
            if let Some(spot) = self.pick(&mut strategy.rng, first, |_| true) {
                let end = DelayEnd::random(&mut strategy.rng);
                target(&mut strategy, spot, None, end);
            }
        }
        for _ in 0..self.faults.min(64) {
            match (strategy.rng.random_range(0..4), self.pick(&mut strategy.rng, first, |spot| !spot.faults.is_empty()))
            {
                (0, _) => {}
                (1, _) | (_, None) => strategy.random_faults = (strategy.random_faults.0 + 1, 4.0 / ahead),
                (_, Some(spot)) => {
                    let fault = spot.faults.choose(&mut strategy.rng).copied();
                    target(&mut strategy, spot, fault, DelayEnd::Idle);
                }
            }
        }
        match setup {
            Some(setup) => (Driver::new(&self.plan, &setup), strategy),
            None => self.branch_off(first, strategy),
        }
    }

    /// A spot from `first` on, of a class chosen by weight.
    fn pick(&self, rng: &mut ChaCha8Rng, first: usize, suits: impl Fn(&Spot) -> bool) -> Option<&Spot> {
        (0..16).find_map(|_| {
            let class = self
                .classes
                .choose_weighted(rng, |class| strategy::weight(&self.course.spots[class[0]].action))
                .ok()?;
            let later = &class[class.partition_point(|at| *at < first)..];
            later.choose(rng).map(|at| &self.course.spots[*at]).filter(|spot| suits(spot))
        })
    }
}

/// A schedule that is far longer than the ordinary one is stuck in something that the judge cannot see.
fn bound(driver: &mut Driver, ordinary_steps: u32) {
    driver.run.step_limit = driver.run.step_limit.min(ordinary_steps.saturating_mul(50).saturating_add(2_000_000));
}

pub(super) fn finish(
    mut driver: Driver,
    mut strategy: Strategy,
    ordinary_steps: u32,
    stop: Stop,
) -> (Outcome, Schedule) {
    bound(&mut driver, ordinary_steps);
    driver.finish(&mut strategy, &mut stop.watcher());
    (driver.run.outcome(), driver.schedule)
}

/// Plays one random schedule, for a plan that will get too few to be worth a [`Sampler`].
pub fn perturbed(plan: &Arc<Plan>, seed: u64, ordinary_steps: u32, faults: u32, stop: Stop) -> (Outcome, Schedule) {
    let (mut rng, length) = (ChaCha8Rng::seed_from_u64(seed), f64::from(ordinary_steps.max(1)));
    let setup = if rng.random_ratio(1, 6) { strategy::setup(plan, &mut rng) } else { Setup::default() };
    let (calm, background) = (rng.random_range(0..=ordinary_steps), Background::random(&mut rng, length / 2.0));
    let mut driver = Driver::new(plan, &setup);
    // The delays would be used up early on, so they begin somewhere along the way.
    let (mut ordinary, mut watcher) = (Strategy::new(rng.clone(), Background::Nothing), stop.watcher());
    while driver.run.world().steps() < calm / 4 * 3
        && !watcher.has_seen_enough()
        && driver.advance(&mut ordinary, &mut watcher)
    {}
    let mut strategy = Strategy::new(rng, background);
    strategy.random_faults = (faults, 8.0 / length);
    finish(driver, strategy, ordinary_steps, stop)
}

/// A relist merges only what has piled up, so it comes after a delay.
fn target(strategy: &mut Strategy, spot: &Spot, fault: Option<Fault>, end: DelayEnd) {
    strategy.fail_at.extend(fault.map(|fault| (spot.point, fault)));
    if fault.is_none_or(|fault| fault == Fault::Relist) {
        strategy.delay_at.push((spot.point, end));
    }
}

/// Takes one from each class in turn, so that a short search still touches every kind of action.
fn sweep(spots: &[Spot], classes: &[Vec<usize>], rng: &mut ChaCha8Rng) -> Vec<Single> {
    let mut ranked = Vec::new();
    for class in classes {
        let weight = strategy::weight(&spots[class[0]].action);
        let faults = class.iter().flat_map(|at| spots[*at].faults.iter().map(|fault| (*at, Some(*fault), 2)));
        let delays = class.iter().flat_map(|at| [(*at, None, 0), (*at, None, 2)]);
        for (mut singles, weight) in [(Vec::from_iter(faults), 3.0), (Vec::from_iter(delays), weight)] {
            singles.shuffle(rng);
            ranked.extend(
                singles
                    .into_iter()
                    .zip(0..)
                    .map(|(single, turn)| ((f64::from(turn) + rng.random::<f64>()) / weight, single)),
            );
        }
    }
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|(_, single)| single).collect()
}

/// Samples a shard's runs. The findings are not shrunk yet, unless they are told apart by their causes.
pub fn sample(plan: &Arc<Plan>, sampling: &Sampling, control: &Control) -> Result<Exploration, InputError> {
    let mut exploration = Exploration { caveats: Caveats::of_plan(plan), ..Exploration::default() };
    let play = |sampler: &Sampler, turn| (sampling.shard.number(turn), sampler.play(sampling.shard.number(turn)));
    take_samples(plan, sampling, control, sampling.shard.count_of(sampling.runs), play, &mut exploration)?;
    Ok(exploration)
}

/// Adds a quarter as many schedules again, each with a fault that a finding needs. One fault has many symptoms, some of
/// them rare, and a list of known causes should have them all before another seed meets them.
pub fn sample_around(
    plan: &Arc<Plan>,
    sampling: &Sampling,
    control: &Control,
    exploration: &mut Exploration,
) -> Result<(), InputError> {
    let decisions = exploration.findings.iter().flat_map(|finding| &finding.schedule.decisions);
    let faults = decisions
        .filter_map(|it| if let ScheduleDecision::Fault(at, fault) = *it { Some((at.0, fault)) } else { None });
    let (faults, done) = (Vec::from_iter(faults.unique()), exploration.schedules);
    let play =
        |sampler: &Sampler, turn| (done + turn, sampler.play_with(done + turn, faults[turn as usize % faults.len()]));
    take_samples(plan, sampling, control, if faults.is_empty() { 0 } else { done / 4 }, play, exploration)
}

/// What one thread hands over of one schedule.
struct Sample {
    number: u64,
    outcome: Outcome,
    /// `None` if there was no time to trace their causes.
    shown: Option<Vec<Shown>>,
    /// Those of the ordinary schedule, with a search's first sample.
    caveats: Option<Caveats>,
}

fn take_samples(
    plan: &Arc<Plan>,
    sampling: &Sampling,
    control: &Control,
    total: u64,
    play: impl Fn(&Sampler, u64) -> (u64, (Outcome, Schedule)) + Sync,
    exploration: &mut Exploration,
) -> Result<(), InputError> {
    let (stop, began, is_fresh, mut error) = (control.stop, Instant::now(), exploration.schedules == 0, None);
    let tools = || (Sampler::new(plan, sampling.seed, sampling.faults, stop), Diagnoser::new(plan, stop));
    let work = |(sampler, diagnoser): &mut (Sampler, Diagnoser), turn| {
        if let End::Skipped(error) = &sampler.course.outcome.end {
            return Err(error.clone());
        }
        let (number, (outcome, schedule)) = play(sampler, turn);
        let shown = diagnoser.examine(&outcome.violations, &schedule, control.known.is_some());
        let caveats = (is_fresh && turn == 0).then(|| Caveats::of_run(plan, &sampler.course.outcome));
        Ok(Sample { number, outcome, shown, caveats })
    };
    let take_in = |turn, sample: Result<Sample, InputError>| {
        match sample {
            Ok(Sample { number, outcome, shown: Some(shown), caveats }) => {
                caveats.into_iter().for_each(|caveats| exploration.caveats = caveats);
                exploration.add_shown(plan, number, &outcome, shown, stop);
            }
            Ok(_) => exploration.cut_short = Some(stop.reason()),
            Err(failure) => error = Some(failure),
        }
        control.report(exploration.schedules, exploration.findings.len());
        let unshrunk = exploration.findings.iter().filter(|finding| finding.cause.is_none()).count() as u64;
        if stop.is_time_to_shrink(began, turn + 1, total, unshrunk * TYPICAL_REPLAYS) {
            exploration.cut_short = Some(stop.reason());
            return false;
        }
        error.is_none() && !(sampling.first && exploration.has_new(plan, control.known))
    };
    if !in_order(control, total, tools, work, take_in) {
        exploration.cut_short = Some(stop.reason());
    }
    exploration.conclude(plan);
    error.map_or(Ok(()), Err)
}
