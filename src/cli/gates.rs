//! The baseline flags of `reconsim run` and `reconsim audit`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{Failure, files, output};
use crate::report::{gate::Baseline, render::plural, run::RunReport};

#[derive(clap::Args)]
#[command(next_help_heading = "Baselines")]
pub struct Gates {
    /// Fail if any churn or work count is above this baseline's
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How far a count may grow beyond the baseline, such as 10% [default: 0%]
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = percent)]
    tolerance: Option<f64>,
    /// Write the counts of these scenarios as a baseline
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<PathBuf>,
}

/// A bare number between 0 and 1 could as well be a fraction, so it needs its sign.
fn percent(text: &str) -> Result<f64, String> {
    match text.trim_end_matches('%').trim().parse::<f64>() {
        Ok(value) if value > 0.0 && value < 1.0 && !text.ends_with('%') => {
            Err(format!("write {value}% or {}%", value * 100.0))
        }
        Ok(value) if value >= 0.0 && value.is_finite() => Ok(value),
        _ => Err("give a percentage from 0 up, such as 10%".into()),
    }
}

impl Gates {
    /// The file to save, unless it is the baseline itself, which is then brought up to date.
    pub fn output(&self) -> Option<&PathBuf> {
        files::unless_updating(self.save_baseline.as_ref(), self.baseline.as_ref())
    }

    /// Reads the baseline before any run, so that a bad one fails at once.
    pub fn open(&self) -> Result<Option<Baseline>, Failure> {
        let Some(path) = &self.baseline else { return Ok(None) };
        files::protect(path);
        Ok(Some(Baseline::read(path)?))
    }

    /// Checks the runs against the baseline, and saves a new one unless some scenario could not be run.
    pub fn apply(&self, baseline: Option<&Baseline>, runs: &mut [RunReport], is_whole: bool) -> Result<(), Failure> {
        if self.baseline.is_some() || self.save_baseline.is_some() {
            distinct(runs)?;
        }
        if let Some((baseline, path)) = baseline.zip(self.baseline.as_ref()) {
            self.check(baseline, path, runs)?;
        }
        match &self.save_baseline {
            Some(path) if is_whole => save(path, runs),
            Some(path) => {
                output::complain("error", format_args!("{} is not saved: a scenario could not be run", path.display()))
            }
            None => {}
        }
        Ok(())
    }

    /// What concerns all the runs is a warning of the first.
    fn check(&self, baseline: &Baseline, path: &Path, runs: &mut [RunReport]) -> Result<(), Failure> {
        let path = path.display();
        runs.iter_mut().for_each(|run| run.baseline = baseline.check(run, self.tolerance.unwrap_or(0.0)));
        let is_useless = runs.iter().all(|run| run.baseline.is_none());
        for run in runs.iter_mut().filter(|run| run.baseline.is_none()) {
            let name = &run.subject.scenario;
            let message = format!("{path} has no scenario named {name:?}; --save-baseline writes a new baseline");
            if is_useless {
                return Err(message.into());
            }
            warn(run, message);
        }
        let not_run = baseline.not_run(runs);
        let Some(first) = runs.first_mut() else { return Ok(()) };
        if baseline.seed != first.seed {
            let how = baseline.seed.map_or("with no --seed".into(), |seed| format!("with --seed {seed}"));
            warn(first, format!("{path} was saved {how}, so counts will differ"));
        }
        if !not_run.is_empty() {
            warn(first, format!("{path} has {} that did not run: {not_run:?}", plural(not_run.len(), "scenario")));
        }
        Ok(())
    }
}

fn warn(run: &mut RunReport, message: String) {
    output::complain("warning", &message);
    run.caveats.warnings.push(message);
}

fn save(path: &Path, runs: &mut [RunReport]) {
    let cut_short = runs.iter().filter(|run| run.limit.is_some()).count();
    for run in runs.iter_mut().filter(|run| run.limit.is_some()) {
        warn(
            run,
            format!("{:?} was cut short, so its counts are not saved in {}", run.subject.scenario, path.display()),
        );
    }
    if cut_short < runs.len() {
        let earlier = (cut_short > 0 && path.is_file()).then(|| Baseline::read(path).ok()).flatten();
        files::carry_on(files::update(path, &Baseline::new(runs, earlier).to_json()));
    }
}

fn distinct(runs: &[RunReport]) -> Result<(), Failure> {
    let mut paths = BTreeMap::new();
    for RunReport { subject, path, .. } in runs {
        let (name, path) = (&subject.scenario, path.as_deref().unwrap_or_default());
        if let Some(earlier) = paths.insert(name, path).filter(|earlier| *earlier != path) {
            return Err(format!("{earlier} and {path} are both named {name:?}, and a baseline is keyed by name").into());
        }
    }
    Ok(())
}
