//! `reconsim run`.

use std::path::{Path, PathBuf};

use super::{
    Failure, Status, inputs,
    options::Overrides,
    output::{self, Format},
};
use crate::{
    explore,
    report::{churn::Counter, log::Log, run::RunReport},
    scenario::{End, Settings},
};

/// Replay scenarios on the ordinary schedule, or on a seeded perturbation of it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim run scenarios/partial-admission/at-minimum.ron --set kueue=0.8.2
  reconsim run scenarios --format json")]
pub struct Args {
    /// Scenario files, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Shuffle ties and make some actions a little late
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print every write to standard error; given twice, every action
    #[arg(long, action = clap::ArgAction::Count)]
    log: u8,
    #[command(flatten)]
    overrides: Overrides,
}

fn one(args: &Args, path: &Path, settings: &Settings) -> Result<RunReport, Failure> {
    let plan = inputs::plan(path, settings)?;
    let log = (args.log > 0).then_some(Log { is_full: args.log > 1, print: |line: &str| output::say(line) });
    let mut watchers = (Counter::default(), log);
    let outcome = explore::play(&plan, args.seed, &mut watchers);
    if let (End::Skipped(error), None) = (&outcome.end, args.seed) {
        return Err(error.clone().into());
    }
    for (line, action) in &outcome.idle_holds {
        output::complain("warning", format_args!("{}:{line}: Hold({action:?}) matched no action", path.display()));
    }
    Ok(RunReport::new(&plan, &outcome, watchers.0.churn()))
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (settings, files) = (args.overrides.settings()?, inputs::expand(&args.paths)?);
    if let ([file], false) = (&files[..], args.paths[0].is_dir()) {
        let report = one(args, file, &settings)?;
        output::print(&if args.format == Format::Json { output::json(&report) } else { report.text() })?;
        return Ok(Status::of(report.verdict, report.as_expected));
    }
    let (mut status, mut reports) = (Status::Expected, Vec::new());
    for file in &files {
        match one(args, file, &settings) {
            Ok(report) => {
                status = status.max(Status::of(report.verdict, report.as_expected));
                if args.format == Format::Table {
                    let mark = if report.as_expected { "ok  " } else { "FAIL" };
                    output::print(&format!("{mark} {} {}\n", file.display(), report.verdict))?;
                    let shown = report.violations.iter().filter(|_| !report.as_expected);
                    output::print(
                        &shown.map(|it| format!("       {}: {}\n", it.invariant, it.message)).collect::<String>(),
                    )?;
                }
                reports.push(report);
            }
            Err(Failure(message)) => {
                output::complain("error", message);
                status = Status::BadInput;
            }
        }
    }
    if args.format == Format::Json {
        output::print(&output::json(&reports))?;
    }
    Ok(status)
}
