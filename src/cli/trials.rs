//! `reconsim explore --real`: the model chooses the orders, and real binaries play them.

use std::{path::Path, sync::Arc};

use super::{
    Failure, Status, files, inputs,
    observe::Observer,
    options::{Work, cores},
    output::{self, Presentation},
    real::{Bench, Errand, Sought},
};
use crate::{
    api::digest,
    explore::{self, Control, Sampling, Shard, Stop, Trial},
    plan::Plan,
    play::Verdict,
    report::{
        run::{RunNote, RunReport},
        suite::Suite,
    },
    scenario::Settings,
};

/// How many schedules the model samples.
const SAMPLED: u64 = 2_000;
const DEFAULT_RUNS: u64 = 10;
/// The part of `--time` that the model may use.
const MODEL_SHARE: u32 = 4;

pub struct RealSearch<'a> {
    pub bench: Bench,
    pub runs: Option<u64>,
    pub seed: u64,
    pub faults: u8,
    pub first: bool,
    pub out: &'a Path,
    pub work: &'a Work,
    pub presentation: &'a Presentation,
}

/// One order to play, and what it is for.
struct Choice {
    errand: Errand,
    why: String,
    /// It is a finding of the model or the ordinary schedule, so a search that cannot play it is not complete.
    is_needed: bool,
}

impl RealSearch<'_> {
    fn choose(&self, plan: &Arc<Plan>, stop: Stop) -> Result<Vec<Choice>, Failure> {
        let sampling =
            Sampling { runs: SAMPLED, seed: self.seed, faults: self.faults.into(), shard: Shard::WHOLE, first: false };
        let share = || stop.sooner(self.work.time.map(|time| time / MODEL_SHARE / 2));
        let control = |stop| Control { stop, ..Control::threads(cores()) };
        let sampled = share();
        let mut exploration = explore::sample(plan, &sampling, &control(sampled))?;
        exploration.shrink(plan, cores(), sampled.extended());
        let count = self.runs.unwrap_or(DEFAULT_RUNS).try_into().unwrap_or(usize::MAX);
        let trials = explore::trials(plan, &exploration, &sampling, count, &control(share()));
        let forced = trials.chosen.into_iter().map(|Trial { forced, why, predicted, aim }| {
            let is_needed = predicted.is_some() || forced.added.is_empty();
            let sought = predicted.map(|violation| Sought::Finding(violation.invariant.to_owned()));
            let sought = sought.or(aim.map(Sought::NearMiss)).unwrap_or(Sought::Nothing);
            // The forced scenario has the settings in it.
            Ok(Choice { errand: self.bench.forced(forced, sought, &Settings::default())?, why, is_needed })
        });
        let unforced = trials.unforced.into_iter().map(|(violation, unforced)| {
            let why = format!("the model breaks {}", violation.invariant);
            Ok(Choice { errand: Errand::Unforced(plan.clone(), unforced.to_string()), why, is_needed: true })
        });
        forced.chain(unforced).collect()
    }

    /// Saves the scenario of a run in which something broke. Its name follows from its content.
    fn conclude(&self, choice: &Choice, number: u64, mut report: RunReport) -> RunReport {
        if let Some(found) = report.violations.iter().find(|it| !it.accepted) {
            let text = choice.errand.plan().scenario.source.text.as_str();
            let [scenario, invariant] = [&report.subject.scenario, &found.invariant].map(|it| files::slug(it));
            let path = self.out.join(format!("{scenario}-{invariant}-real-{:08x}.ron", digest(&text) as u32));
            report.path = files::carry_on(files::save(&path, text)).then(|| path.display().to_string());
        }
        report.subject.scenario += &format!(" #{}", number + 1);
        report.notes.push(RunNote { message: format!("why this order: {}", choice.why) });
        output::say(format_args!("{} ({}): {}", report.subject.scenario, choice.why, report.verdict));
        report
    }

    pub fn main(&self, file: &Path, settings: &Settings) -> Result<Status, Failure> {
        if self.work.shard.is_some() {
            return Err("--shard cannot be used with --real; give each machine a --seed of its own".to_owned().into());
        }
        let plan = self.bench.plan(&inputs::scenario(file)?, settings)?;
        output::warn(&plan.warnings);
        self.presentation.check()?;
        files::check_folder(self.out)?;
        let stop = self.work.begin();
        let choices = self.choose(&plan, stop)?;
        let (mut suite, mut status, mut failure) = (Suite::default(), Status::Expected, None);
        let work = |lab: &mut _, turn: u64| {
            self.bench.run(lab, &choices[turn as usize].errand, &Observer::default(), false, stop)
        };
        let fold = |turn: u64, result: Result<RunReport, Failure>| {
            let Ok(report) = result.map_err(|error| failure = Some(error)) else { return false };
            let choice = &choices[turn as usize];
            // A near miss that did not come about is one order fewer, and no reason to doubt the others.
            if choice.is_needed || report.verdict != Verdict::Inconclusive || report.unapplied.is_empty() {
                status = status.max(Status::of(report.verdict, report.as_expected));
            }
            suite.runs.push(self.conclude(choice, turn, report));
            !(self.first && status == Status::Unexpected)
        };
        let control = Control { stop, ..Control::threads(self.work.threads.map_or(1, usize::from)) };
        explore::in_order(&control, choices.len() as u64, || self.bench.lab(), work, fold);
        if let Some(Failure(message)) = failure {
            output::complain("error", &message);
            suite.errors.push((file.display().to_string(), message));
            status = Status::BadInput;
        } else if stop.is_due() {
            output::complain(
                "warning",
                format!("{} after {} of {} orders", stop.reason(), suite.runs.len(), choices.len()),
            );
            status = status.max(Status::Inconclusive);
        }
        self.presentation.present(&suite)?;
        Ok(status)
    }
}
