//! `reconsim replay`.

use std::path::PathBuf;

use super::{
    Failure, Status, files, inputs,
    observe::{Observed, Observer},
    options::Overrides,
    output::{self, Presentation},
    real::{Real, RunTime},
};
use crate::{
    explore::{Stop, Witness},
    play::Verdict,
    report::{run::RunReport, story::Played},
    scenario::{Settings, source::Source},
};

/// Repeat one schedule that `explore` saved
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim replay witness.ron
  reconsim replay witness.ron --set kueue=0.18.0
  reconsim replay witness.ron --as-scenario > race.ron
  reconsim replay witness.ron --real --binary kueue=bin/manager --checkout kueue=.")]
pub struct Args {
    /// A witness file
    witness: PathBuf,
    /// Print a scenario whose own Hold and Fail steps force the same finding, on real binaries too
    #[arg(long, conflicts_with_all = ["format", "full", "html", "log", "trace", "real"])]
    as_scenario: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    real: Real,
    #[command(flatten)]
    time: RunTime,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    observer: Observer,
}

/// Plays a witness's schedule. Its own invariant comes first among the violations.
pub fn repeat(
    source: &Source,
    settings: &Settings,
    observer: &Observer,
    presentation: &Presentation,
) -> Result<RunReport, Failure> {
    let witness = Witness::read(source)?;
    let plan = witness.plan(&source.path, settings)?;
    output::warn(&plan.warnings);
    let Observed { mut report, unapplied, outcome } =
        observer.observe(&plan, Played::Schedule(&witness.schedule()), presentation.html.is_some())?;
    report.violations.sort_by_key(|found| found.invariant != witness.invariant);
    presentation.add_leading_bug_report(&mut report, &plan, &outcome, &witness.schedule());
    report.unapplied = unapplied.iter().map(|at| witness.lapse(*at)).collect();
    // A fix may well remove the action that a decision names. With no change of settings, the model has moved on.
    if report.verdict == Verdict::Holds && !report.unapplied.is_empty() && *settings == Settings::default() {
        (report.verdict, report.as_expected) = (Verdict::Inconclusive, false);
    }
    Ok(report)
}

fn print_scenario(source: &Source, settings: &Settings) -> Result<Status, Failure> {
    let witness = Witness::read(source)?;
    let plan = witness.plan(&source.path, settings)?;
    output::warn(&plan.warnings);
    match witness.force(&plan, Stop::NEVER) {
        Ok(forced) => {
            forced.caution().into_iter().for_each(|caution| output::complain("warning", caution));
            output::print(&forced.scenario.source.text).map(|()| Status::Expected)
        }
        Err(unforced) => {
            output::complain("inconclusive", unforced);
            Ok(Status::Inconclusive)
        }
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (source, settings) = (inputs::source(&args.witness)?, args.overrides.settings()?);
    if source.body().starts_with("Scenario") {
        return Err(format!("{0} is a scenario; use `reconsim run {0}`", source.path).into());
    }
    let bench = args.real.open(&args.time)?;
    if args.as_scenario {
        return print_scenario(&source, &settings);
    }
    files::check(args.presentation.html.iter().chain(&args.observer.trace))?;
    let is_drawn = args.presentation.html.is_some();
    let report = match bench {
        Some(bench) => {
            let errand = bench.witness(&source, &settings)?;
            output::warn(&errand.plan().warnings);
            bench.run(&mut bench.lab(), &errand, &args.observer, is_drawn, Stop::NEVER)?
        }
        None => repeat(&source, &settings, &args.observer, &args.presentation)?,
    };
    args.presentation.present(&report)?;
    Ok(Status::of(report.verdict, report.as_expected))
}
