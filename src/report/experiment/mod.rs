//! A matrix whose cells each run with several seeds: what is kept of each run, and what follows from them all.

mod plots;
pub mod statistics;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::statistics::{Estimate, MeanDifference};
pub use self::table::with_margin;
use super::{
    matrix::Cell,
    measure::{jobs::Job, stats::round},
    run::RunReport,
};
use crate::{play::Verdict, scenario::format::is_default};

/// The figures that a table leads with, in its order. Two of them are followed by a resource.
const MAIN_FIGURES: [&str; 9] = [
    "admission-mean",
    "admission-p95",
    "completion-mean",
    "slowdown-mean",
    "fairness",
    "work-lost",
    "quota-use",
    "makespan",
    "jobs-unfinished",
];

/// What is kept of one run of a cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellRun {
    pub seed: Option<u64>,
    pub verdict: Verdict,
    pub as_expected: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub invariants: BTreeSet<String>,
    /// Why it ended early, which keeps it out of the means.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    pub figures: BTreeMap<String, f64>,
    /// Those in the window.
    #[serde(skip)]
    pub jobs: Vec<Job>,
}

/// One figure of one cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellFigure {
    #[serde(flatten)]
    pub estimate: Estimate,
    /// From the first cell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<MeanDifference>,
}

/// The times to admission of a cell's jobs, over all its seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaitDistribution {
    pub admitted: usize,
    pub unadmitted: usize,
    /// Of the admitted jobs, from the least wait to the greatest in steps of 1%.
    pub percentiles: Vec<f64>,
}

/// The place of a figure among the main ones, if it is one.
pub fn rank(figure: &str) -> Option<usize> {
    MAIN_FIGURES.iter().position(|name| !figure.ends_with(')') && figure.split(' ').next() == Some(name))
}

impl CellRun {
    pub fn new(report: &mut RunReport) -> Self {
        let figures = report.figures().into_iter().chain(report.queueing.service_figures());
        let mut jobs = std::mem::take(&mut report.jobs);
        jobs.retain(|job| report.queueing.covers(job));
        Self {
            seed: report.seed,
            verdict: report.verdict,
            as_expected: report.as_expected,
            invariants: report.violations.iter().filter(|it| !it.accepted).map(|it| it.invariant.clone()).collect(),
            limit: report.limit.clone(),
            warnings: report.caveats.warnings.clone(),
            figures: figures.map(|(name, value)| (name, round(value))).collect(),
            jobs,
        }
    }
}

impl WaitDistribution {
    pub fn of(runs: &[CellRun]) -> Option<Self> {
        let jobs = || runs.iter().filter(|run| run.limit.is_none()).flat_map(|run| &run.jobs);
        let mut waits = Vec::from_iter(jobs().filter_map(|job| Some(job.admitted? - job.created)));
        waits.sort_unstable_by(f64::total_cmp);
        let percentile =
            |percent: usize| waits.get((waits.len() * percent).div_ceil(100).max(1) - 1).copied().map(round);
        let (percentiles, unadmitted) =
            ((0..=100).map(percentile).collect::<Option<_>>()?, jobs().filter(|job| job.is_unadmitted()).count());
        Some(Self { admitted: waits.len(), unadmitted, percentiles })
    }
}

fn values(runs: &[CellRun], figure: &str) -> Vec<Option<f64>> {
    runs.iter().map(|run| run.figures.get(figure).copied().filter(|_| run.limit.is_none())).collect()
}

/// Gives each cell its means and, if the matrix's first cell is among them, its differences from that.
pub fn estimate(cells: &mut [Cell]) {
    let first = cells.iter().find(|cell| cell.number == 0).map(|cell| cell.runs.clone()).unwrap_or_default();
    for cell in cells {
        let figure = |name: &String| {
            let own = values(&cell.runs, name);
            let difference = MeanDifference::of(&values(&first, name), &own, true).filter(|_| cell.number > 0);
            Some((name.clone(), CellFigure { estimate: Estimate::of(own.into_iter().flatten())?, difference }))
        };
        let names = BTreeSet::from_iter(cell.runs.iter().flat_map(|run| run.figures.keys()));
        cell.figures = names.into_iter().filter_map(figure).collect();
        let differences =
            cell.figures.iter_mut().filter_map(|(name, it)| Some((rank(name).is_some(), it.difference.as_mut()?)));
        statistics::mark(differences);
    }
}
