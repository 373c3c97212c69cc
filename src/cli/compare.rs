//! `reconsim compare`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;
use serde_json::Value;

use super::{
    Failure, Status,
    experiment::{self, Measurement},
    inputs,
    observe::Observer,
    options::{Overrides, cores},
    output::{self, Presentation},
};
use crate::{
    explore::{self, Stop, Witness},
    input::InputError,
    plan::Plan,
    report::{
        compare::{Comparison, Side},
        measure::window::Window,
        run::RunReport,
        saved,
        search::SearchReport,
        story::Played,
    },
    scenario::{Settings, edit},
};

/// Show what differs between one scenario under two settings, or between two results
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim compare my.ron --vary kueue=0.14.1,0.14.2
  reconsim compare my.ron --vary empty-update-churn=on,off
  reconsim compare load.ron --vary 'clusterqueue/*:spec.queueingStrategy=StrictFIFO,BestEffortFIFO' --seeds 20
  reconsim compare before.json after.json

The exit status is 0 whether or not they differ. To fail on growth, use `run --baseline`.")]
pub struct Args {
    /// A scenario, or what `run`, `replay` or `explore` printed with --format json
    before: PathBuf,
    /// The same, for the other side [default: the first again]
    #[arg(required_unless_present = "vary")]
    after: Option<PathBuf>,
    /// A release, behaviour, COMPONENT:GATE or field, with its value on each side
    #[arg(long, value_name = "NAME=A,B")]
    vary: Vec<String>,
    /// Run both sides on this perturbation of the ordinary schedule
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run each side with N seeds, counting from --seed or from 1, and tell differences from noise
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=100_000))]
    seeds: Option<u32>,
    /// Measure queueing only in this part of each run, such as 2h..10h
    #[arg(long, value_name = "FROM..TO")]
    window: Option<Window>,
    /// Threads to use for --seeds [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    presentation: Presentation,
}

/// One side, or one for each scenario of `run --seeds`.
fn saved_sides(path: &Path, mut value: Value) -> Result<Vec<Side>, InputError> {
    let what = "a result of `run`, `replay` or `explore`";
    if value.get("spread").is_some() {
        let runs: Vec<RunReport> = saved::decode(path, what, value["runs"].take())?;
        let files = runs.into_iter().chunk_by(|run| run.path.clone());
        return Ok(files.into_iter().filter_map(|(_, runs)| Side::of_seeds(runs.collect())).collect());
    }
    if value.get("search").is_some() {
        return Ok(vec![saved::decode::<SearchReport>(path, what, value)?.into()]);
    }
    Ok(vec![saved::decode::<RunReport>(path, what, value)?.into()])
}

/// What one side's file holds.
enum Compared {
    /// One result, or those of a folder.
    Saved(Vec<Side>),
    Planned(Arc<Plan>),
}

impl Compared {
    fn results(self, args: &Args) -> Result<Vec<Side>, Failure> {
        let (plan, seeds) = match (self, args.seeds) {
            (Self::Saved(sides), _) => return Ok(sides),
            (Self::Planned(plan), Some(seeds)) => (plan, 0..u64::from(seeds)),
            (Self::Planned(plan), None) => {
                let observer = Observer { window: args.window, ..Observer::default() };
                return Ok(vec![observer.observe(&plan, Played::Seed(args.seed), false)?.report.into()]);
            }
        };
        let measure = |turn: &u64| {
            let played = Played::Seed(Some(experiment::nth_seed(args.seed, *turn)));
            let Measurement { report, skipped } = Measurement::take(&plan, played, args.window, Stop::NEVER)?;
            Some((RunReport { jobs: Vec::new(), ..report }, skipped))
        };
        let measured =
            explore::map_in_order(args.threads.map_or_else(cores, usize::from), &Vec::from_iter(seeds), measure);
        let (runs, skipped): (Vec<_>, Vec<_>) = measured.into_iter().flatten().unzip();
        match skipped.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next()) {
            Some(error) => Err(error.into()),
            None => Ok(Vec::from_iter(Side::of_seeds(runs))),
        }
    }
}

/// Means cannot be compared with one run, nor one part of a run with another.
fn check_alike(before: &[Side], after: &[Side]) -> Result<(), String> {
    let all = || before.iter().chain(after);
    if !all().map(|side| side.seeds.is_empty()).all_equal() {
        return Err("only one side was run with --seeds; give that flag to both".into());
    }
    if !all().map(|side| side.window).all_equal() {
        return Err("the sides were measured in different windows; give both the same --window".into());
    }
    Ok(())
}

impl Args {
    fn settings(&self, side: usize) -> Result<Settings, Failure> {
        let mut settings = self.overrides.settings()?;
        for vary in &self.vary {
            let (name, values) = vary.split_once('=').unwrap_or((vary, "off,on"));
            let Ok(values) = <[_; 2]>::try_from(edit::values(values)) else {
                return Err(format!("--vary {vary}: give two values, as in kueue=0.14.1,0.14.2").into());
            };
            settings.assign(&format!("{name}={}", values[side])).map_err(|why| format!("--vary {vary}: {why}"))?;
        }
        Ok(settings)
    }

    fn open(&self, path: &Path, side: usize) -> Result<Compared, Failure> {
        let scenario = match (!inputs::is_folder(path)).then(|| inputs::source(path)).transpose()? {
            Some(source) if source.body().starts_with(['{', '[']) || path.extension() == Some("json".as_ref()) => {
                let sides = saved::parse(path, &source.text)?.into_iter().map(|value| saved_sides(path, value));
                return Ok(Compared::Saved(sides.flatten_ok().collect::<Result<_, _>>()?));
            }
            Some(source) if !Witness::is_in(&source) => inputs::opened(path, source)?,
            _ => inputs::scenario(path)?,
        };
        let plan = Plan::new(&scenario, &self.settings(side)?)?;
        output::warn(&plan.warnings);
        Ok(Compared::Planned(plan))
    }
}

/// Pairs results by scenario name, and warns of those that only one side has.
fn paired(before: Vec<Side>, mut after: Vec<Side>) -> Vec<Comparison> {
    let (mut comparisons, mut lone) = (Vec::new(), Vec::new());
    for side in before {
        match after.iter().position(|other| other.subject.scenario == side.subject.scenario) {
            Some(at) => comparisons.push(Comparison::new(side, after.remove(at))),
            None => lone.push(side),
        }
    }
    for side in lone.iter().chain(&after) {
        output::complain("warning", format_args!("only one side has the scenario {:?}", side.subject.scenario));
    }
    comparisons
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (before, after) = (args.open(&args.before, 0)?, args.open(args.after.as_ref().unwrap_or(&args.before), 1)?);
    args.presentation.check()?;
    let [is_saved, is_also_saved] = [&before, &after].map(|side| matches!(side, Compared::Saved(_)));
    let is_changed = args.seed.is_some()
        || args.seeds.is_some()
        || args.window.is_some()
        || args.overrides.settings()? != Settings::default();
    if (is_saved || is_also_saved) && !args.vary.is_empty() || is_saved && is_also_saved && is_changed {
        return Err("a saved result cannot be given other settings; name its scenario instead".to_owned().into());
    }
    let (mut before, mut after) = (before.results(args)?, after.results(args)?);
    check_alike(&before, &after)?;
    if before.len() == 1 && after.len() == 1 {
        args.presentation.present(&Comparison::new(before.remove(0), after.remove(0)))?;
        return Ok(Status::Expected);
    }
    let comparisons = paired(before, after);
    if comparisons.is_empty() {
        return Err("the two sides have no scenario in common".to_owned().into());
    }
    args.presentation.present(&comparisons)?;
    Ok(Status::Expected)
}
