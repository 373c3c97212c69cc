//! `reconsim replay`.

use std::path::PathBuf;

use super::{
    Failure, Status, inputs,
    options::Overrides,
    output::{self, Format},
};
use crate::{
    explore::{self, Witness},
    report::{churn::Counter, log::Log, run::RunReport},
    scenario::{Settings, Verdict},
};

/// Repeat one schedule that `explore` saved
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim replay witness.ron
  reconsim replay witness.ron --set kueue=0.18.0")]
pub struct Args {
    /// A witness file
    witness: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print every write to standard error; given twice, every action
    #[arg(long, action = clap::ArgAction::Count)]
    log: u8,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (source, settings) = (inputs::source(&args.witness)?, args.overrides.settings()?);
    if source.body().starts_with("Scenario") {
        return Err(format!("{0} is a scenario; use `reconsim run {0}`", source.path).into());
    }
    let witness = Witness::read(&source)?;
    let plan = witness.plan(&source.path, &settings)?;
    output::warn(&plan.warnings);
    let log = (args.log > 0).then_some(Log { is_full: args.log > 1, print: |line: &str| output::say(line) });
    let mut watchers = (Counter::default(), log);
    let replayed = explore::follow(&plan, &witness.schedule(), &mut watchers);
    let mut report = RunReport::new(&plan, &replayed.outcome, watchers.0.churn());
    let describe = |at: &usize| format!("decision {} no longer applies: {}", at + 1, witness.decisions[*at]);
    report.unapplied = replayed.unapplied.iter().map(describe).collect();
    // A fix may well remove the action that a decision names. With no change of settings, the model has moved on.
    if report.verdict == Verdict::Holds && !report.unapplied.is_empty() && settings == Settings::default() {
        (report.verdict, report.as_expected) = (Verdict::Inconclusive, false);
    }
    output::print(&if args.format == Format::Json { output::json(&report) } else { report.text() })?;
    Ok(Status::of(report.verdict, report.as_expected))
}
