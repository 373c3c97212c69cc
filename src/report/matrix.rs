//! A grid of verdicts, with equal neighbouring releases folded into ranges.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    experiment::{self, CellFigure, CellRun, WaitDistribution},
    measure::window::Window,
    merge::Share,
    run::{FORMAT, Found, Subject},
};
use crate::{
    explore::{Axis, Grid},
    play::{Caveats, Verdict},
    scenario::format::is_default,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    /// Its place in the whole grid, with the last axis changing fastest.
    pub number: u64,
    pub set: BTreeMap<String, String>,
    pub verdict: Verdict,
    pub as_expected: bool,
    pub violations: Vec<Found>,
    #[serde(flatten)]
    pub caveats: Caveats,
    /// Why the scenario cannot run under these settings.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// What was run, if it was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, CellFigure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits: Option<WaitDistribution>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<CellRun>,
}

/// Neighbouring cells with one outcome. A value is a release, or `first..=last`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folded {
    pub set: BTreeMap<String, String>,
    pub verdict: Verdict,
    pub as_expected: bool,
    pub invariants: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// How each cell was judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Method {
    /// The flags that changed the scenario in every cell.
    pub settings: Vec<String>,
    /// Schedules for each cell. One is the ordinary schedule, or the witness's.
    pub runs: u64,
    pub seed: u64,
    pub faults: u32,
    /// How many seeds each cell was measured with, counting from `seed`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seeds: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MatrixReport {
    pub format: u32,
    pub scenario: String,
    pub method: Method,
    pub axes: Vec<Axis>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: Option<Share>,
    /// Why some cells were not run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    /// Those of all cells.
    #[serde(flatten)]
    pub caveats: Caveats,
    pub ranges: Vec<Folded>,
    pub cells: Vec<Cell>,
}

impl Cell {
    /// One of which nothing is known yet.
    pub fn new(axes: &[Axis], number: u64) -> Self {
        let (violations, caveats, error, subject, figures, waits, runs) = Default::default();
        let (set, verdict) = (Grid(axes).assignments(number).collect(), Verdict::Inconclusive);
        Self { number, set, verdict, as_expected: false, violations, caveats, error, subject, figures, waits, runs }
    }

    fn invariants(&self) -> BTreeSet<String> {
        self.violations.iter().filter(|found| !found.accepted).map(|found| found.invariant.clone()).collect()
    }

    fn outcome(&self) -> impl PartialEq + use<> {
        (self.verdict, self.as_expected, self.invariants(), self.error.is_some())
    }
}

impl Folded {
    /// The verdict in a few words.
    pub fn label(&self) -> String {
        let label = match self.verdict {
            _ if self.error.is_some() => return "cannot run".into(),
            Verdict::Violated => Vec::from_iter(self.invariants.iter().cloned()).join(", "),
            verdict => verdict.to_string(),
        };
        if self.as_expected || self.verdict == Verdict::Inconclusive { label } else { label + " (unexpected)" }
    }
}

/// For each value of an axis, the first and last of the run of values that it folds with.
fn spans(axes: &[Axis], axis: usize, cells: &BTreeMap<Vec<usize>, &Cell>) -> Vec<(usize, usize)> {
    let mut joins_previous = vec![axes[axis].folds; axes[axis].values.len()];
    let mut is_present = vec![false; joins_previous.len()];
    for (position, cell) in cells {
        let mut before = position.clone();
        before[axis] = before[axis].wrapping_sub(1);
        joins_previous[position[axis]] &= cells.get(&before).is_some_and(|other| other.outcome() == cell.outcome());
        is_present[position[axis]] = true;
    }
    let values = Vec::from_iter(0..joins_previous.len());
    let runs = values.chunk_by(|_, next| joins_previous[*next] && is_present[*next]);
    runs.flat_map(|run| std::iter::repeat_n((run[0], run[run.len() - 1]), run.len())).collect()
}

fn fold(axes: &[Axis], cells: &[Cell]) -> Vec<Folded> {
    let cells: BTreeMap<_, _> = cells.iter().map(|cell| (Grid(axes).position(cell.number), cell)).collect();
    let spans: Vec<_> = (0..axes.len()).map(|axis| spans(axes, axis, &cells)).collect();
    let leads = |position: &[usize]| position.iter().zip(&spans).all(|(at, spans)| spans[*at].0 == *at);
    let folded = cells.iter().filter(|(position, _)| leads(position)).map(|(position, cell)| {
        let set = axes.iter().zip(position).zip(&spans).map(|((axis, at), spans)| {
            let (first, last) = (&axis.values[*at], &axis.values[spans[*at].1]);
            (axis.name.clone(), if first == last { first.clone() } else { format!("{first}..={last}") })
        });
        let Cell { verdict, as_expected, .. } = **cell;
        Folded { set: set.collect(), verdict, as_expected, invariants: cell.invariants(), error: cell.error.clone() }
    });
    folded.collect()
}

impl MatrixReport {
    pub fn new(scenario: &str, method: Method, axes: Vec<Axis>, mut cells: Vec<Cell>) -> Self {
        experiment::estimate(&mut cells);
        let (ranges, caveats) =
            (fold(&axes, &cells), Caveats::union_with_waiting(cells.iter().map(|cell| &cell.caveats)));
        Self {
            format: FORMAT,
            scenario: scenario.into(),
            method,
            axes,
            shard: None,
            limit: None,
            caveats,
            ranges,
            cells,
        }
    }

    /// The header and the rows. With several axes, the last runs across.
    pub fn grid(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let (down, across) = self.axes.split_at(self.axes.len().saturating_sub(1).max(1).min(self.axes.len()));
        let value = |range: &Folded, axis: &Axis| range.set.get(&axis.name).cloned().unwrap_or_default();
        let (mut columns, mut rows) = (Vec::new(), Vec::<(Vec<String>, BTreeMap<String, String>)>::new());
        for range in &self.ranges {
            let column =
                across.first().map_or("verdict".into(), |axis| format!("{} {}", axis.name, value(range, axis)));
            let row: Vec<_> = down.iter().map(|axis| value(range, axis)).collect();
            if rows.last().is_none_or(|(last, _)| *last != row) {
                rows.push((row, BTreeMap::new()));
            }
            rows.last_mut().into_iter().for_each(|(_, labels)| drop(labels.insert(column.clone(), range.label())));
            columns.extend((!columns.contains(&column)).then_some(column));
        }
        let rows = rows.into_iter().map(|(mut row, mut labels)| {
            row.extend(columns.iter().map(|column| labels.remove(column).unwrap_or_default()));
            row
        });
        let rows = rows.collect();
        (down.iter().map(|axis| axis.name.clone()).chain(columns).collect(), rows)
    }

    /// Why cells could not run, and why some were not run.
    pub fn remarks(&self) -> Vec<String> {
        let errors: BTreeSet<_> = self.ranges.iter().filter_map(|range| range.error.as_ref()).collect();
        let errors = errors.into_iter().map(|error| format!("cannot run: {error}"));
        errors.chain(self.limit.iter().map(|limit| format!("Cut short: {limit}."))).collect()
    }
}
