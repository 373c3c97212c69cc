//! `reconsim run`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Failure, Status,
    experiment::{self, CsvFiles},
    files,
    gates::Gates,
    inputs,
    observe::{Observed, Observer},
    options::{Overrides, cores},
    output::{self, Presentation},
    real::{Bench, Real, RunTime},
    replay,
};
use crate::{
    explore::{self, Control, Schedule, Stop, Witness},
    input::Warning,
    plan::{Plan, Scenario},
    report::{render::csv::Row, run::RunReport, story::Played, suite::Suite},
    scenario::Settings,
};

/// Replay scenarios on the ordinary schedule, or on seeded perturbations of it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim run scenarios/partial-admission/at-minimum.ron --set kueue=0.8.2
  reconsim run my.ron --html report.html
  reconsim run scenarios --baseline baseline.json --tolerance 10% --format junit
  reconsim run load.ron --seeds 20 --runs-csv runs.csv --jobs-csv jobs.csv")]
pub struct Args {
    /// Scenario files or folders of them, or one witness
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Shuffle ties and make some actions a little late
    #[arg(long, value_name = "N", conflicts_with = "real")]
    seed: Option<u64>,
    /// Run with N seeds, counting from --seed or from 1, and give the spread of each figure
    #[arg(long, value_name = "N", conflicts_with = "real", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    #[arg(conflicts_with_all = ["baseline", "save_baseline"])]
    seeds: Option<u32>,
    /// Threads to use for several runs [default: one for each core, or one cluster with --real]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    real: Real,
    #[command(flatten)]
    time: RunTime,
    /// Have the API server write an audit log of the run, which `reconsim audit` reads
    #[arg(long, value_name = "FILE", requires = "real", help_heading = "Real binaries")]
    audit_log: Option<PathBuf>,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    observer: Observer,
    #[command(flatten)]
    csv: CsvFiles,
}

pub fn status(report: &RunReport) -> Status {
    if report.overruns().is_empty() { Status::of(report.verdict, report.as_expected) } else { Status::Unexpected }
}

impl Args {
    /// Fails before any run if an output cannot be written or would replace an input.
    fn check_outputs(&self) -> Result<(), Failure> {
        let outputs = [&self.presentation.html, &self.observer.trace, &self.audit_log];
        files::check(outputs.into_iter().flatten().chain(self.csv.paths()).chain(self.gates.output()))
    }

    fn control(&self) -> Control<'static> {
        // The lines of two logs would be mixed.
        Control::threads(if self.observer.log > 0 { 1 } else { self.threads.map_or_else(cores, usize::from) })
    }

    /// Gives its warnings back, so that those of parallel runs can be printed in order.
    fn one(&self, plan: &Arc<Plan>, seed: Option<u64>, is_alone: bool) -> Result<(RunReport, Vec<Warning>), Failure> {
        let wants_timeline = is_alone && self.presentation.html.is_some();
        let Observed { mut report, outcome, .. } = self.observer.observe(plan, Played::Seed(seed), wants_timeline)?;
        if is_alone && seed.is_none() {
            self.presentation.add_leading_bug_report(&mut report, plan, &outcome, &Schedule::default());
        }
        if self.csv.jobs_csv.is_none() {
            report.jobs = Vec::new();
        }
        Ok((report, [outcome.warnings, outcome.unused].concat()))
    }

    /// One scenario or witness.
    fn file(&self, path: &Path, settings: &Settings) -> Result<RunReport, Failure> {
        let source = inputs::source(path)?;
        if !Witness::is_in(&source) {
            let plan = Plan::new(&inputs::opened(path, source)?, settings)?;
            self.check_outputs()?;
            output::warn(&plan.warnings);
            let (report, warnings) = self.one(&plan, self.seed, true)?;
            output::warn(&warnings);
            return Ok(report);
        }
        if self.seed.is_some() {
            return Err("--seed needs a scenario: a witness is one schedule".to_owned().into());
        }
        self.check_outputs()?;
        replay::repeat(&source, settings, &self.observer, &self.presentation)
    }

    /// Opens every scenario before any is run, since an output may be a file that only the last one names.
    fn open_all(&self, files: &[PathBuf]) -> Result<Vec<Result<Arc<Scenario>, Failure>>, Failure> {
        let scenarios = explore::map_in_order(self.control().threads, files, |file| inputs::scenario(file));
        self.check_outputs().map(|()| scenarios)
    }

    fn several(&self, files: &[PathBuf], settings: &Settings, is_alone: bool) -> Result<Suite, Failure> {
        let scenarios = self.open_all(files)?;
        let seeds = u64::from(self.seeds.unwrap_or(1));
        let file = |turn: u64| &files[(turn / seeds) as usize];
        let seed = |turn: u64| self.seeds.map(|_| experiment::nth_seed(self.seed, turn % seeds)).or(self.seed);
        // A thread keeps the plan that it last opened, for the file's other seeds.
        let work = |opened: &mut Option<(u64, Arc<Plan>)>, turn: u64| {
            let plan = match opened.take().filter(|(number, _)| *number == turn / seeds) {
                Some((_, plan)) => plan,
                None => Plan::new(&scenarios[(turn / seeds) as usize].clone()?, settings)?,
            };
            let (_, plan) = opened.insert((turn / seeds, plan));
            let (report, idle) = self.one(plan, seed(turn), is_alone)?;
            Ok((report, if turn.is_multiple_of(seeds) { [plan.warnings.clone(), idle].concat() } else { Vec::new() }))
        };
        let mut suite = Suite { has_seeds: self.seeds.is_some(), ..Suite::default() };
        let fold = |turn: u64, result: Result<(RunReport, Vec<Warning>), Failure>| {
            let path = file(turn).display().to_string();
            match result {
                Ok((report, warnings)) => {
                    output::warn(&warnings);
                    suite.runs.push(RunReport { path: Some(path), ..report });
                }
                Err(Failure(message)) if turn.is_multiple_of(seeds) => {
                    output::complain("error", &message);
                    suite.errors.push((path, message));
                }
                Err(_) => {}
            }
            true
        };
        explore::in_order(&self.control(), files.len() as u64 * seeds, || None, work, fold);
        Ok(suite)
    }

    /// Checks every scenario before the first cluster starts.
    fn really(&self, bench: &Bench, files: &[PathBuf], settings: &Settings, is_file: bool) -> Result<Suite, Failure> {
        // A file that is named twice is played twice, but forcing a witness takes time.
        let errands = BTreeSet::from_iter(files).into_iter().map(|file| (file, bench.errand(file, settings)));
        let errands = BTreeMap::from_iter(errands);
        self.check_outputs()?;
        // The API server appends.
        self.audit_log.iter().try_for_each(|path| files::save(path, ""))?;
        errands.values().flatten().for_each(|errand| output::warn(&errand.plan().warnings));
        let is_drawn = files.len() == 1 && self.presentation.html.is_some();
        let work = |lab: &mut _, turn: u64| {
            let errand = errands[&files[turn as usize]].as_ref().map_err(Failure::clone)?;
            bench.run(lab, errand, &self.observer, is_drawn, Stop::NEVER)
        };
        if is_file {
            return Ok(Suite { runs: vec![work(&mut bench.lab(), 0)?], ..Suite::default() });
        }
        let mut suite = Suite::default();
        let fold = |turn: u64, result: Result<RunReport, Failure>| {
            let path = files[turn as usize].display().to_string();
            match result {
                Ok(report) => {
                    output::say(format_args!("{path}: {}", report.verdict));
                    suite.runs.push(RunReport { path: Some(path), ..report });
                }
                Err(Failure(message)) => {
                    output::complain("error", &message);
                    suite.errors.push((path, message));
                }
            }
            true
        };
        explore::in_order(
            &Control::threads(self.threads.filter(|_| self.observer.log == 0).map_or(1, usize::from)),
            files.len() as u64,
            || bench.lab(),
            work,
            fold,
        );
        Ok(suite)
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (settings, files) = (args.overrides.settings()?, inputs::expand(&args.paths)?);
    let is_alone = files.len() == 1 && args.seeds.is_none();
    if args.observer.trace.is_some() && !is_alone {
        return Err("--trace takes one run: name one file, with no --seeds".to_owned().into());
    }
    if args.audit_log.is_some() && !is_alone {
        return Err("--audit-log takes one run: name one file".to_owned().into());
    }
    let baseline = args.gates.open()?;
    // A folder's JSON is an array, however many scenarios are in it.
    let is_file = is_alone && !inputs::is_folder(&args.paths[0]);
    let mut suite = match (args.real.open(&args.time)?, is_file) {
        (Some(bench), _) => args.really(&bench.auditing(args.audit_log.as_deref()), &files, &settings, is_file)?,
        (None, true) => Suite { runs: vec![args.file(&files[0], &settings)?], ..Suite::default() },
        (None, false) => args.several(&files, &settings, is_alone)?,
    };
    args.gates.apply(baseline.as_ref(), &mut suite.runs, suite.errors.is_empty())?;
    args.csv.save(&[], &Vec::from_iter(suite.runs.iter().map(Row::of_run)));
    if is_file { args.presentation.present(&suite.runs[0]) } else { args.presentation.present(&suite) }?;
    let statuses = suite.runs.iter().map(status).chain(suite.errors.iter().map(|_| Status::BadInput));
    Ok(statuses.max().unwrap_or(Status::Expected))
}
