//! `reconsim matrix`.

use std::{path::PathBuf, sync::Arc};

use super::{
    Failure, Status, inputs,
    options::{Overrides, Work},
    output::{self, Presentation},
};
use crate::{
    explore::{self, Axis, Control, Grid, Sampling, Schedule, Shard, Stop, Witness},
    input::{InputError, Warning},
    judge::Violation,
    plan::{Plan, Scenario},
    play::{Caveats, End, Verdict},
    report::{
        matrix::{Cell, MatrixReport, Method},
        merge::Share,
        run::Found,
    },
    scenario::Settings,
};

/// Run a scenario or a witness under each combination of releases, gates and behaviours
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim matrix scenarios/partial-admission/at-minimum.ron --vary kueue=all
  reconsim matrix my.ron --vary apiserver=1.33,1.34 --vary apiserver:JobManagedBy
  reconsim matrix race.ron --vary kueue=0.16..0.19 --runs 2000")]
pub struct Args {
    /// A scenario or a witness
    file: PathBuf,
    /// kueue=0.8.1,0.8.2 or kueue=0.12..0.15 or kueue=all; a behaviour or COMPONENT:GATE, for off and on
    #[arg(long, required = true, value_name = "AXIS")]
    vary: Vec<Axis>,
    /// Sample this many schedules in each cell, to see races too
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Chooses the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The most faults in one sampled schedule
    #[arg(long, value_name = "F", default_value_t = 0, requires = "runs")]
    faults: u8,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    presentation: Presentation,
}

/// What every cell shares.
struct CellInputs {
    scenario: Arc<Scenario>,
    settings: Settings,
    /// A witness's schedule, which each cell follows.
    schedule: Option<Schedule>,
}

impl CellInputs {
    fn open(args: &Args) -> Result<Self, Failure> {
        let settings = args.overrides.settings()?;
        let Some(source) = inputs::source(&args.file).ok().filter(Witness::is_in) else {
            return Ok(Self { scenario: inputs::scenario(&args.file)?, settings, schedule: None });
        };
        if args.runs > 1 {
            return Err("--runs needs a scenario: a witness is one schedule".to_owned().into());
        }
        let witness = Witness::read(&source)?;
        let plan = witness.plan(&source.path, &settings)?;
        Ok(Self {
            scenario: plan.scenario.clone(),
            settings: plan.settings.clone(),
            schedule: Some(witness.schedule()),
        })
    }

    /// The violations, whether the cell was judged in full, and its caveats.
    fn judge(&self, args: &Args, plan: &Arc<Plan>, stop: Stop) -> Result<(Vec<Violation>, bool, Caveats), InputError> {
        if args.runs > 1 {
            let (faults, shard) = (args.faults.into(), Shard::WHOLE);
            let sampling = Sampling { runs: args.runs, seed: args.seed, faults, shard, first: false };
            let exploration = explore::sample(plan, &sampling, &Control { stop, ..Control::threads(1) })?;
            let is_complete = exploration.is_complete();
            let violations = exploration.findings.into_iter().map(|it| it.violation).collect();
            return Ok((violations, is_complete, exploration.caveats));
        }
        let outcome = match &self.schedule {
            Some(schedule) => explore::follow(plan, schedule, &mut stop.watcher()).outcome,
            None => explore::play(plan, None, &mut stop.watcher()),
        };
        let caveats = Caveats::of_run(plan, &outcome);
        match outcome.end {
            End::Skipped(error) => Err(error),
            end => Ok((outcome.violations, end == End::Judged, caveats)),
        }
    }

    fn cell(&self, args: &Args, number: u64, stop: Stop) -> (Cell, Vec<Warning>) {
        let (grid, mut warnings) = (Grid(&args.vary), Vec::new());
        let judged = grid.settings(number, &self.settings).and_then(|settings| {
            let plan = Plan::new(&self.scenario, &settings).map_err(|error| error.to_string())?;
            warnings.clone_from(&plan.warnings);
            let (violations, is_complete, caveats) =
                self.judge(args, &plan, stop).map_err(|error| error.to_string())?;
            let found = violations.iter().map(|it| Found::new(&plan, it)).collect();
            Ok((plan.verdict(&violations, is_complete, &caveats), found, caveats))
        });
        let error = judged.as_ref().err().cloned();
        let ((verdict, as_expected), violations, caveats) =
            judged.unwrap_or(((Verdict::Inconclusive, false), Vec::new(), Caveats::default()));
        let set = grid.assignments(number).collect();
        (Cell { number, set, verdict, as_expected, violations, caveats, error }, warnings)
    }
}

/// A matrix over many releases would repeat each warning for every one.
const MOST_WARNINGS: usize = 2;

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (shared, shard) = (CellInputs::open(args)?, args.work.shard.unwrap_or(Shard::WHOLE));
    let total = shard.count_of(Grid(&args.vary).cells()?);
    args.presentation.check()?;
    let stop = args.work.begin();
    let (mut cells, mut warnings) = (Vec::<Cell>::new(), Vec::<Warning>::new());
    let limit = args.work.supervise(stop, Some(total), "cells", |control| {
        let work = |(): &mut (), turn| shared.cell(args, shard.number(turn), stop);
        let is_complete = explore::in_order(
            control,
            total,
            || (),
            work,
            |turn, (cell, own)| {
                cells.push(cell);
                for warning in own {
                    let alike =
                        warnings.iter().filter(|it| (&it.file, it.line) == (&warning.file, warning.line)).count();
                    let is_new = alike < MOST_WARNINGS && !warnings.contains(&warning);
                    warnings.extend(is_new.then_some(warning));
                }
                control.report(turn + 1, cells.iter().filter(|cell| !cell.violations.is_empty()).count());
                true
            },
        );
        (!is_complete || stop.is_due()).then(|| stop.reason())
    });
    output::warn(&warnings);
    let method =
        Method { settings: shared.settings.flags(), runs: args.runs, seed: args.seed, faults: args.faults.into() };
    let mut report = MatrixReport::new(shared.scenario.name(), method, args.vary.clone(), cells);
    let share = |shard| Share::new(shard, &(shared.scenario.texts(), format!("{:?}", shared.schedule)));
    (report.shard, report.limit) = (args.work.shard.map(share), limit);
    conclude(&report, &args.presentation)
}

/// Prints a matrix, unless it is whole and none of its cells can run.
pub fn conclude(report: &MatrixReport, presentation: &Presentation) -> Result<Status, Failure> {
    if let Some(error) = report.cells.iter().map(|cell| cell.error.clone()).reduce(|all, own| own.and(all)).flatten()
        && report.shard.is_none()
    {
        return Err(error.into());
    }
    presentation.present(report)?;
    let statuses = report.cells.iter().map(|cell| Status::of(cell.verdict, cell.as_expected));
    Ok(statuses.chain(report.limit.as_ref().map(|_| Status::Inconclusive)).max().unwrap_or(Status::Expected))
}
