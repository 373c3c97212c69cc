//! The measured runs of `matrix` and `compare`, and the CSV files of those and of `run`.

use std::{path::PathBuf, sync::Arc};

use itertools::Itertools;

use super::{files, observe};
use crate::{
    explore::Stop,
    plan::Plan,
    play::{Caveats, End, Verdict},
    report::{
        experiment::{CellRun, WaitDistribution},
        matrix::Cell,
        measure::{Meter, window::Window},
        render::csv::{self, Row},
        run::RunReport,
        story::Played,
    },
};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct CsvFiles {
    /// Write one row for each run
    #[arg(long, value_name = "FILE")]
    pub runs_csv: Option<PathBuf>,
    /// Write one row for each job of each run
    #[arg(long, value_name = "FILE")]
    pub jobs_csv: Option<PathBuf>,
}

impl CsvFiles {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.runs_csv.iter().chain(&self.jobs_csv)
    }

    pub fn save(&self, axes: &[&str], rows: &[Row]) {
        if let Some(path) = &self.runs_csv {
            files::carry_on(files::save_with(path, |file| csv::runs(axes, rows, file)));
        }
        if let Some(path) = &self.jobs_csv {
            files::carry_on(files::save_with(path, |file| csv::jobs(axes, rows, file)));
        }
    }
}

/// The seeds that `--seeds` asks for, which begin at `--seed` or at 1.
pub fn nth_seed(first: Option<u64>, turn: u64) -> u64 {
    first.unwrap_or(1).wrapping_add(turn)
}

/// One measured run with no stories, which would take a second one.
pub struct Measurement {
    pub report: RunReport,
    /// The step that could not be carried out, if one ended it.
    pub skipped: Option<String>,
}

impl Measurement {
    /// `None` if the stop came first.
    pub fn take(plan: &Arc<Plan>, played: Played, window: Option<Window>, stop: Stop) -> Option<Self> {
        let mut watchers = (Meter::within(window), stop.watcher());
        let (outcome, _) = observe::play(plan, played, &mut watchers);
        let mut report = RunReport::new(plan, &outcome, watchers.0.finish(&outcome));
        if let Played::Seed(seed) = played {
            report.seed = seed;
        }
        let skipped = if let End::Skipped(error) = &outcome.end { Some(error.to_string()) } else { None };
        (!stop.has_cut(&outcome)).then_some(Self { report, skipped })
    }
}

/// Fills in a cell from its runs. It is violated if any of them is, and cannot run if none of them could.
pub fn fill(cell: Cell, mut measured: Vec<Measurement>, keeps_jobs: bool) -> Cell {
    if measured.iter().all(|it| it.skipped.is_some()) {
        return Cell { error: measured.into_iter().find_map(|it| it.skipped), ..cell };
    }
    let mut runs = Vec::from_iter(measured.iter_mut().map(|it| CellRun::new(&mut it.report)));
    let waits = WaitDistribution::of(&runs);
    runs.iter_mut().filter(|_| !keeps_jobs).for_each(|run| run.jobs = Vec::new());
    let reports = || measured.iter().map(|it| &it.report);
    // A run that is as expected must not speak for one that is not.
    let worst =
        reports().max_by_key(|it| (super::Status::of(it.verdict, it.as_expected), it.verdict == Verdict::Violated));
    let (verdict, as_expected) = worst.map_or((Verdict::Inconclusive, false), |it| (it.verdict, it.as_expected));
    // Each seed has other jobs under the same names, so the waiting jobs are those of one.
    let waiting = reports().map(|it| &it.caveats.waiting).find(|it| !it.is_empty()).cloned().unwrap_or_default();
    let found = reports().flat_map(|it| &it.violations).unique_by(|it| (&it.invariant, it.accepted));
    Cell {
        verdict,
        as_expected,
        violations: found.cloned().collect(),
        caveats: Caveats { waiting, ..Caveats::union(reports().map(|it| &it.caveats)) },
        subject: reports().next().map(|it| it.subject.clone()),
        runs,
        waits,
        ..cell
    }
}
