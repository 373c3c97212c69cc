//! `reconsim matrix`.

use std::{path::PathBuf, sync::Arc};

use super::{
    Failure, Status,
    experiment::{self, CsvFiles, Measurement},
    files, inputs,
    options::{Overrides, Work},
    output::{self, Presentation},
};
use crate::{
    explore::{self, Axis, Control, Grid, Sampling, Schedule, Shard, Stop, Witness},
    input::{InputError, Warning},
    judge::Violation,
    plan::{Plan, Scenario},
    play::{Caveats, End},
    report::{
        matrix::{Cell, MatrixReport, Method},
        measure::window::Window,
        merge::Share,
        render::csv::Row,
        run::Found,
        story::Played,
    },
    scenario::{Settings, edit::Place},
};

/// Run a scenario or a witness under each combination of releases, gates, behaviours and fields
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim matrix scenarios/partial-admission/at-minimum.ron --vary kueue=all
  reconsim matrix my.ron --vary apiserver=1.33,1.34 --vary apiserver:JobManagedBy
  reconsim matrix race.ron --vary kueue=0.16..0.19 --runs 2000
  reconsim matrix load.ron --vary 'clusterqueue/*:spec.queueingStrategy=StrictFIFO,BestEffortFIFO' \\
      --vary load.intensity=1,2 --seeds 20 --runs-csv runs.csv --html page.html")]
pub struct Args {
    /// A scenario or a witness
    file: PathBuf,
    /// kueue=0.8.1,0.8.2 or kueue=0.12..0.15 or kueue=all; a behaviour or COMPONENT:GATE, for off and on; or a
    /// field, as for --set, with its values
    #[arg(long, required = true, value_name = "AXIS")]
    vary: Vec<Axis>,
    /// Sample this many schedules in each cell, to see races too
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Measure each cell with N seeds, and give means, 95% intervals and differences from the first cell
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    seeds: Option<u32>,
    /// Chooses the sample of --runs [default: 0], or the first of --seeds [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Measure queueing only in this part of each run, such as 2h..10h
    #[arg(long, value_name = "FROM..TO")]
    window: Option<Window>,
    /// The most faults in one sampled schedule
    #[arg(long, value_name = "F", default_value_t = 0, requires = "runs")]
    faults: u8,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    csv: CsvFiles,
}

impl Args {
    fn is_measured(&self) -> bool {
        self.seeds.is_some() || self.csv.paths().next().is_some()
    }

    fn check(&self) -> Result<(), String> {
        match () {
            () if self.is_measured() && self.runs > 1 => {
                Err("--runs searches for races, and measures nothing; for figures use --seeds alone".into())
            }
            () if !self.is_measured() && self.window.is_some() => Err("--window needs --seeds or a CSV file".into()),
            () => Ok(()),
        }
    }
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
        if args.runs > 1 || args.seeds.is_some() {
            let flag = if args.runs > 1 { "--runs" } else { "--seeds" };
            return Err(format!("{flag} needs a scenario: a witness is one schedule").into());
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
            let sampling = Sampling { runs: args.runs, seed: args.seed.unwrap_or(0), faults, shard, first: false };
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

    /// Refuses a field that matches nothing, which is a mistake in any cell. It may need the component that a cell adds.
    fn check_fields(&self, args: &Args) -> Result<(), Failure> {
        let first = Grid(&args.vary).settings(0, &self.settings)?;
        self.scenario.edited(&first)?;
        for axis in args.vary.iter().filter(|axis| Place::is_named(&axis.name)) {
            if args.overrides.settings()?.fields.contains_key(&axis.name) {
                return Err(format!("{} is both set and varied", axis.name).into());
            }
            for value in &axis.values[1..] {
                let mut settings = first.clone();
                settings.assign(&format!("{}={value}", axis.name))?;
                self.scenario.edited(&settings)?;
            }
        }
        Ok(())
    }

    fn plan(&self, args: &Args, number: u64) -> Planned {
        Plan::new(&self.scenario, &Grid(&args.vary).settings(number, &self.settings)?)
            .map_err(|error| error.to_string())
    }

    /// One cell, or one seed of it.
    fn turn(&self, args: &Args, plan: &Arc<Plan>, cell: Cell, turn: u64, stop: Stop) -> Turn {
        if args.is_measured() {
            let seed = Played::Seed(args.seeds.map(|_| experiment::nth_seed(args.seed, turn)));
            let played = self.schedule.as_ref().map_or(seed, Played::Schedule);
            return Measurement::take(plan, played, args.window, stop)
                .map_or(Turn::CutShort, |it| Turn::Measured(it.into()));
        }
        Turn::Judged(Box::new(match self.judge(args, plan, stop) {
            Ok((violations, is_complete, caveats)) => {
                let (verdict, as_expected) = plan.verdict(&violations, is_complete, &caveats);
                let violations = violations.iter().map(|it| Found::new(plan, it)).collect();
                Cell { verdict, as_expected, violations, caveats, ..cell }
            }
            Err(error) => Cell { error: Some(error.to_string()), ..cell },
        }))
    }

    /// The cells of this machine's share, with the plans' warnings. Threads take one seed of one cell at a time.
    fn cells(&self, args: &Args, total: u64, control: &Control) -> (Vec<Cell>, Vec<Warning>) {
        let (shard, seeds) = (args.work.share(), u64::from(args.seeds.unwrap_or(1)));
        let blank = |turn: u64| Cell::new(&args.vary, shard.number(turn / seeds));
        let work = |opened: &mut Option<(u64, Planned)>, turn: u64| {
            let cell = blank(turn);
            let known = opened.take().filter(|(number, _)| *number == cell.number);
            match &opened.insert(known.unwrap_or_else(|| (cell.number, self.plan(args, cell.number)))).1 {
                Ok(plan) => (self.turn(args, plan, cell, turn % seeds, control.stop), plan.warnings.clone()),
                Err(error) => (Turn::Judged(Cell { error: Some(error.clone()), ..cell }.into()), Vec::new()),
            }
        };
        let (mut cells, mut warnings, mut measured) = (Vec::<Cell>::new(), Vec::new(), Vec::new());
        explore::in_order(
            control,
            total * seeds,
            || None,
            work,
            |turn, (result, own)| {
                let is_last = turn % seeds == seeds - 1;
                match result {
                    Turn::CutShort => return false,
                    Turn::Judged(cell) => cells.extend(is_last.then_some(*cell)),
                    Turn::Measured(run) => measured.push(*run),
                }
                if is_last && !measured.is_empty() {
                    cells.push(experiment::fill(
                        blank(turn),
                        std::mem::take(&mut measured),
                        args.csv.jobs_csv.is_some(),
                    ));
                }
                own.into_iter().for_each(|warning| add_warning(&mut warnings, warning));
                control.report(turn + 1, cells.iter().filter(|cell| !cell.violations.is_empty()).count());
                true
            },
        );
        (cells, warnings)
    }
}

/// A cell's plan, or why it has none.
type Planned = Result<Arc<Plan>, String>;

enum Turn {
    Judged(Box<Cell>),
    Measured(Box<Measurement>),
    /// A cell with fewer seeds than the others could not be compared with them, so it is left out.
    CutShort,
}

/// A matrix over many releases would repeat each warning for every one.
const MOST_WARNINGS: usize = 2;

fn add_warning(warnings: &mut Vec<Warning>, warning: Warning) {
    let alike = warnings.iter().filter(|it| (&it.file, it.line) == (&warning.file, warning.line)).count();
    let is_new = alike < MOST_WARNINGS && !warnings.contains(&warning);
    warnings.extend(is_new.then_some(warning));
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    args.check()?;
    let shared = CellInputs::open(args)?;
    let total = args.work.share().count_of(Grid(&args.vary).cells()?);
    shared.check_fields(args)?;
    files::check(args.presentation.html.iter().chain(args.csv.paths()))?;
    let stop = args.work.begin();
    let (turns, unit) = args.seeds.map_or((total, "cells"), |seeds| (total * u64::from(seeds), "runs"));
    let (cells, warnings) = args.work.supervise(stop, Some(turns), unit, |control| shared.cells(args, total, control));
    let limit = ((cells.len() as u64) < total || stop.is_due()).then(|| stop.reason());
    output::warn(&warnings);
    let seed = if args.seeds.is_some() { experiment::nth_seed(args.seed, 0) } else { args.seed.unwrap_or(0) };
    let Args { runs, faults, seeds, window, .. } = *args;
    let method = Method { settings: shared.settings.flags(), runs, seed, faults: faults.into(), seeds, window };
    let mut report = MatrixReport::new(shared.scenario.name(), method, args.vary.clone(), cells);
    let share = |shard| Share::new(shard, &(shared.scenario.texts(), format!("{:?}", shared.schedule)));
    (report.shard, report.limit) = (args.work.shard.map(share), limit);
    conclude(&report, &args.presentation, &args.csv)
}

/// Prints a matrix, unless it is whole and none of its cells can run.
pub fn conclude(report: &MatrixReport, presentation: &Presentation, csv: &CsvFiles) -> Result<Status, Failure> {
    if let Some(error) = report.cells.iter().map(|cell| cell.error.clone()).reduce(|all, own| own.and(all)).flatten()
        && report.shard.is_none()
    {
        return Err(error.into());
    }
    csv.save(&Vec::from_iter(report.axes.iter().map(|axis| axis.name.as_str())), &Row::of_matrix(report));
    presentation.present(report)?;
    let statuses = report.cells.iter().map(|cell| Status::of(cell.verdict, cell.as_expected));
    Ok(statuses.chain(report.limit.as_ref().map(|_| Status::Inconclusive)).max().unwrap_or(Status::Expected))
}
