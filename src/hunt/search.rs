//! Runs generated cases, groups what they show by cause, and keeps track of what they reached.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{
    Fixed, Quarry,
    case::HuntCase,
    ending::Ending,
    generate::Generator,
    shrink::{TYPICAL_CASES, shrink},
    trial::Sighting,
};
use crate::{
    api::Kind,
    explore::{self, Control, FindingCause, Schedule, Shard, Stop},
    input::InputError,
    judge::Violation,
    kinds,
    plan::Plan,
    play::End,
    releases,
    scenario::Settings,
};

/// How many steps that cannot be carried out are taken out of a case before it is given up.
const REPAIRS: usize = 8;

/// Of the differences in churn, the largest this many are reported.
const CHURN_ROWS: usize = 3;

/// Of the cases that meet a limit, the first this many are kept.
const LIMITED_KEPT: usize = 5;

pub struct Hunt {
    pub runs: u64,
    pub seed: u64,
    /// Perturbed schedules for each case, and the most faults in one.
    pub schedules: u32,
    pub faults: u32,
    pub shard: Shard,
    pub settings: Settings,
    pub quarry: Quarry,
    pub fixed: Option<Fixed>,
}

/// What the cases reached, each with the number of cases that did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// One behaviour is switched the other way for each of half the cases. These are the times that a run changed.
    pub behaviours: BTreeMap<String, u64>,
    /// Those that were switched and never changed anything.
    pub behaviours_not_reached: BTreeSet<String>,
    pub refusals: BTreeMap<String, u64>,
    pub eviction_reasons: BTreeMap<String, u64>,
}

/// One cause, with the smallest scenario that shows it.
pub struct Catch {
    pub invariant: &'static str,
    /// Equal for the catches of different shards that are one finding.
    pub signature: String,
    /// It is absent if there was no time to trace it.
    pub cause: Option<FindingCause>,
    pub message: String,
    pub also: Vec<&'static str>,
    pub count: u64,
    /// Orders the cases that showed it, before shrinking.
    pub rank: (u64, usize, usize, u64),
    pub queues: usize,
    pub jobs: usize,
    pub plan: Arc<Plan>,
    pub violation: Option<Violation>,
    pub schedule: Schedule,
}

#[derive(Default)]
pub struct Hunted {
    pub catches: Vec<Catch>,
    pub coverage: Coverage,
    /// The name and message of whatever the model left out of a case.
    pub gaps: BTreeSet<(String, String)>,
    pub scenarios: u64,
    /// Cases that could not be repaired, and those that met a limit.
    pub discarded: u64,
    pub limited: u64,
    /// The names and texts of the first few of the latter.
    pub unfinished: Vec<(String, String)>,
    pub schedules: u64,
    pub steps: u64,
    pub cut_short: Option<String>,
}

/// What came of one case.
struct Tried {
    case: HuntCase,
    sightings: Vec<Sighting>,
    ending: Ending,
    gaps: Vec<(String, String)>,
    /// The behaviour that was switched, and whether that changed the run.
    switched: Option<(&'static str, bool)>,
    schedules: u64,
    steps: u64,
}

struct Best {
    case: HuntCase,
    sighting: Sighting,
    rank: (u64, usize, usize, u64),
    count: u64,
}

/// Sorts findings for a report by their rank and count. Only a whole hunt can keep just the largest differences in
/// churn, and not one in which they may be known.
pub fn order<T>(findings: &mut Vec<T>, standing: impl Fn(&T) -> ((u64, usize, usize, u64), u64), keeps_largest: bool) {
    let is_churn = |it: &T| standing(it).0.0 < u32::MAX.into();
    findings.sort_by_key(|it| {
        let ((lightness, upset, ..), count) = standing(it);
        (is_churn(it), lightness, upset > 0, u64::MAX - count)
    });
    if keeps_largest {
        findings.truncate(findings.iter().filter(|it| !is_churn(it)).count() + CHURN_ROWS);
    }
}

impl Hunt {
    /// The findings come shrunk. A hunt in which no case can run at all is an error.
    pub fn run(&self, control: &Control) -> Result<Hunted, String> {
        let generator = Generator::new(&self.settings, &self.quarry, self.fixed.as_ref())?;
        let (mut hunted, mut best, mut error) = (Hunted::default(), BTreeMap::new(), None);
        let (stop, began, total) = (control.stop, Instant::now(), self.shard.count_of(self.runs));
        let mut was_stopped = false;
        // A case that was stopped on the way would seem to end differently.
        let work = |(): &mut (), turn| {
            Some(self.try_case(&generator, self.shard.number(turn), control)).filter(|_| !stop.is_due())
        };
        let take_in = |turn, tried| {
            match tried {
                Some(Ok(tried)) => hunted.add(self, self.shard.number(turn), tried, &mut best),
                Some(Err(failure)) => (hunted.discarded, error) = (hunted.discarded + 1, Some(failure)),
                None => was_stopped = true,
            }
            control.report(turn + 1, best.len());
            let must_shrink = stop.is_time_to_shrink(began, turn + 1, total, best.len() as u64 * TYPICAL_CASES);
            was_stopped |= must_shrink;
            !must_shrink && (hunted.scenarios > 0 || hunted.discarded < 50)
        };
        let is_complete = explore::in_order(control, total, || (), work, take_in);
        if let Some(error) = error.filter(|_| hunted.scenarios == 0 && !stop.is_due()) {
            return Err(format!("no generated scenario can run: {}", error.message));
        }
        hunted.cut_short = (was_stopped || !is_complete).then(|| stop.reason());
        let Coverage { behaviours, behaviours_not_reached, .. } = &mut hunted.coverage;
        behaviours_not_reached.retain(|name| !behaviours.contains_key(name));
        let mut best = Vec::from_iter(best.into_values());
        order(&mut best, |it| (it.rank, it.count), self.shard == Shard::WHOLE && control.known.is_none());
        let catches = explore::map_in_order(control.threads, &best, |best| self.catch(best, stop.extended()));
        hunted.catches = catches.into_iter().flatten().collect();
        Ok(hunted)
    }

    /// Takes out the steps that cannot be carried out, such as finishing the Pods of a job that never started.
    fn repair(&self, case: &mut HuntCase, stop: Stop) -> Result<(Arc<Plan>, Ending), InputError> {
        let mut refusals = BTreeSet::new();
        for repairs in 0.. {
            let written = case.write(&self.settings, None);
            let plan = written.plan(&self.settings)?;
            let mut ending = self.quarry.ending(&plan, stop);
            refusals.append(&mut ending.refusals);
            let End::Skipped(error) = ending.end else { return Ok((plan, Ending { refusals, ..ending })) };
            match written.step_at(&error).filter(|step| *step > 0 && repairs < REPAIRS) {
                Some(step) => drop(case.steps.remove(step)),
                None => return Err(error),
            }
        }
        unreachable!("repairs are bounded")
    }

    fn try_case(&self, generator: &Generator, number: u64, control: &Control) -> Result<Tried, InputError> {
        let (mut rng, stop) = (ChaCha8Rng::seed_from_u64(self.seed), control.stop);
        rng.set_stream(number);
        let mut case = generator.case(number, &mut rng);
        let (plan, ending) = self.repair(&mut case, stop)?;
        let mut sightings = self.quarry.sightings(&plan, &ending, stop);
        let (mut schedules, mut steps) = (1, u64::from(ending.steps));
        while matches!(self.quarry, Quarry::Violations)
            && !sightings.iter().any(Sighting::is_lasting)
            && schedules <= self.schedules.into()
            && !stop.is_due()
        {
            let (outcome, schedule) = explore::perturbed(&plan, rng.random(), ending.steps, self.faults, stop);
            if !matches!(outcome.end, End::Skipped(_)) {
                let mut new = Sighting::of(&outcome.violations, &schedule);
                new.retain(|it| sightings.iter().all(|known| known.symptom != it.symptom));
                sightings.append(&mut new);
            }
            (schedules, steps) = (schedules + 1, steps + u64::from(outcome.steps));
        }
        if control.known.is_some() {
            sightings.iter_mut().for_each(|sighting| sighting.diagnose(&plan, stop));
        }
        let switched = rng
            .random_bool(0.5)
            .then(|| switch(&self.quarry, &plan, &ending, rng.random::<u32>() as usize, stop))
            .flatten();
        let gaps = plan.warnings.iter().filter_map(|it| Some((it.weight.name()?.into(), it.message.clone()))).collect();
        Ok(Tried { case, sightings, ending, gaps, switched, schedules, steps })
    }

    fn catch(&self, best: &Best, stop: Stop) -> Option<Catch> {
        let (case, sighting) = shrink(&self.quarry, &self.settings, &best.case, &best.sighting, stop);
        let signature = sighting.signature();
        let Sighting { invariant, cause, message, violation, also, schedule, .. } = sighting.clone();
        let name = format!("hunt-{invariant}-{:06x}", crate::api::digest(&signature) as u32 >> 8);
        let plan = case.write(&self.settings, Some((&name, &message))).plan(&self.settings).ok()?;
        let groups = case.count(&["Pod"]).min(1);
        let (queues, jobs) =
            (case.count(&["ClusterQueue"]), case.count(&Vec::from_iter(kinds::job_kinds().map(Kind::name))) + groups);
        Some(Catch {
            invariant,
            signature,
            cause: cause.or_else(|| Some(sighting.trace(&plan, stop)).filter(|_| !stop.is_due())),
            message,
            also,
            count: best.count,
            rank: best.rank,
            queues,
            jobs,
            plan,
            violation,
            schedule,
        })
    }
}

/// Runs a plan again with one of its components' behaviours the other way.
fn switch(
    quarry: &Quarry,
    plan: &Arc<Plan>,
    ending: &Ending,
    choice: usize,
    stop: Stop,
) -> Option<(&'static str, bool)> {
    let own = plan.programs.iter().map(|program| &program.release);
    let own = own.flat_map(|release| {
        releases::behaviours()
            .filter(|it| it.component == release.component)
            .map(|it| (it.name, release.has_behaviour(it)))
    });
    let own = Vec::from_iter(own);
    let (name, is_on) = *own.get(choice % own.len().max(1))?;
    let mut settings = plan.settings.clone();
    settings.behaviours.insert(name.into(), !is_on);
    Some((name, !quarry.ending(&Plan::new(&plan.scenario, &settings).ok()?, stop).is_like(ending)))
}

impl Hunted {
    fn add(&mut self, hunt: &Hunt, number: u64, tried: Tried, best: &mut BTreeMap<(&'static str, String), Best>) {
        let Tried { case, sightings, ending, gaps, switched, schedules, steps } = tried;
        self.gaps.extend(gaps);
        self.scenarios += 1;
        self.schedules += schedules;
        self.steps += steps;
        if matches!(ending.end, End::Limit(_)) {
            self.limited += 1;
            let name = format!("hunt-unfinished-{}-{number}", hunt.seed);
            let text =
                || case.write(&hunt.settings, Some((&name, "It had not ended when the hunt cut it short."))).text;
            self.unfinished.extend((self.unfinished.len() < LIMITED_KEPT).then(|| (name.clone(), text())));
        }
        let coverage = &mut self.coverage;
        ending.refusals.into_iter().for_each(|it| *coverage.refusals.entry(it).or_default() += 1);
        ending.evictions.into_iter().for_each(|it| *coverage.eviction_reasons.entry(it).or_default() += 1);
        match switched {
            Some((name, true)) => *coverage.behaviours.entry(name.into()).or_default() += 1,
            Some((name, false)) => drop(coverage.behaviours_not_reached.insert(name.into())),
            None => {}
        }
        for sighting in sightings {
            let (faults, decisions, is_reshuffled) = sighting.schedule.size();
            let upset = 2 * faults + usize::from(decisions > 0 || is_reshuffled);
            let rank = (u64::from(u32::MAX) - sighting.weight, upset, case.size() + 10 * decisions, number);
            let key = (sighting.invariant, sighting.signature());
            let known = best.remove(&key);
            let count = known.as_ref().map_or(0, |known| known.count) + 1;
            let kept = known.filter(|known| known.rank < rank).unwrap_or_else(|| Best {
                case: case.clone(),
                sighting,
                rank,
                count,
            });
            best.insert(key, Best { count, ..kept });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        plan::Scenario,
        scenario::{
            limits::Limit,
            source::{Files, Source},
        },
    };

    #[test]
    fn the_first_cases_that_meet_a_limit_are_kept_as_scenarios() {
        let (settings, quarry, shard) = (Settings::default(), Quarry::Violations, Shard::WHOLE);
        let hunt = Hunt { runs: 7, seed: 3, schedules: 0, faults: 0, shard, settings, quarry, fixed: None };
        let (generator, mut hunted) = (Generator::new(&hunt.settings, &hunt.quarry, None).unwrap(), Hunted::default());
        for number in 0..hunt.runs {
            let mut tried = hunt.try_case(&generator, number, &Control::threads(1)).unwrap();
            tried.ending.end = if number == 0 { End::Judged } else { End::Limit(Limit::Steps(1)) };
            hunted.add(&hunt, number, tried, &mut BTreeMap::new());
        }
        assert_eq!((hunted.limited, hunted.unfinished.len()), (6, LIMITED_KEPT));
        let scenario = Scenario::read(Source::new("kept", &hunted.unfinished[0].1), &Files::Held(BTreeMap::new()));
        assert_eq!(scenario.unwrap().name(), "hunt-unfinished-3-1");
    }
}
