//! `reconsim compare`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Failure, Status, inputs,
    observe::Observer,
    options::Overrides,
    output::{self, Presentation},
};
use crate::{
    explore::Witness,
    input::InputError,
    plan::Plan,
    report::{
        compare::{Comparison, Side},
        run::RunReport,
        saved,
        search::SearchReport,
        story::Played,
    },
    scenario::Settings,
};

/// Show what differs between one scenario under two settings, or between two results
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim compare my.ron --vary kueue=0.14.1,0.14.2
  reconsim compare my.ron --vary empty-update-churn=on,off
  reconsim compare before.json after.json

The exit status is 0 whether or not they differ. To fail on growth, use `run --baseline`.")]
pub struct Args {
    /// A scenario, or what `run`, `replay` or `explore` printed with --format json
    before: PathBuf,
    /// The same, for the other side [default: the first again]
    #[arg(required_unless_present = "vary")]
    after: Option<PathBuf>,
    /// A release, behaviour or COMPONENT:GATE, with its value on each side
    #[arg(long, value_name = "NAME=A,B")]
    vary: Vec<String>,
    /// Run both sides on this perturbation of the ordinary schedule
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    presentation: Presentation,
}

fn saved_side(path: &Path, value: Value) -> Result<Side, InputError> {
    let what = "a result of `run`, `replay` or `explore`";
    if value.get("search").is_some() {
        return saved::decode::<SearchReport>(path, what, value).map(Side::from);
    }
    saved::decode::<RunReport>(path, what, value).map(Side::from)
}

/// What one side's file holds.
enum Compared {
    /// One result, or those of a folder.
    Saved(Vec<Side>),
    Planned(Arc<Plan>),
}

impl Compared {
    fn results(self, seed: Option<u64>) -> Result<Vec<Side>, Failure> {
        match self {
            Self::Saved(sides) => Ok(sides),
            Self::Planned(plan) => {
                Ok(vec![Observer::default().observe(&plan, Played::Seed(seed), false)?.report.into()])
            }
        }
    }
}

impl Args {
    fn settings(&self, side: usize) -> Result<Settings, Failure> {
        let mut settings = self.overrides.settings()?;
        for vary in &self.vary {
            let (name, values) = vary.split_once('=').unwrap_or((vary, "off,on"));
            let Ok(values) = <[_; 2]>::try_from(Vec::from_iter(values.split(','))) else {
                return Err(format!("--vary {vary}: give two values, as in kueue=0.14.1,0.14.2").into());
            };
            settings.assign(&format!("{name}={}", values[side])).map_err(|why| format!("--vary {vary}: {why}"))?;
        }
        Ok(settings)
    }

    fn open(&self, path: &Path, side: usize) -> Result<Compared, Failure> {
        let scenario = match (!inputs::is_folder(path)).then(|| inputs::source(path)).transpose()? {
            Some(source) if source.body().starts_with(['{', '[']) || path.extension() == Some("json".as_ref()) => {
                let sides = saved::parse(path, &source.text)?.into_iter().map(|value| saved_side(path, value));
                return Ok(Compared::Saved(sides.collect::<Result<_, _>>()?));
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
    let is_changed = args.seed.is_some() || args.overrides.settings()? != Settings::default();
    if (is_saved || is_also_saved) && !args.vary.is_empty() || is_saved && is_also_saved && is_changed {
        return Err("a saved result cannot be given other settings; name its scenario instead".to_owned().into());
    }
    let (mut before, mut after) = (before.results(args.seed)?, after.results(args.seed)?);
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
