//! An experiment as a table of cells by figures.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    CellFigure, rank,
    statistics::{Estimate, MeanDifference},
};
use crate::{
    explore::Axis,
    manifest::path_parts,
    report::{
        matrix::{Cell, MatrixReport},
        measure::service::leading_resource,
        render::{Block, Document, Table, Text, Tone, number},
        run::tone,
    },
    scenario::edit,
};

/// What a scenario with no queues is told by.
const CHURN_FIGURES: [&str; 4] = ["requests", "empty-writes", "conflicts", "reconciles"];

/// Such as `1520 ± 110`, with as many decimals as the margin can bear.
pub fn with_margin(estimate: &Estimate, is_signed: bool) -> String {
    let decimals = match estimate.margin().filter(|margin| *margin > 0.0) {
        Some(margin) => (1.0 - margin.log10().floor()).clamp(0.0, 4.0) as usize,
        None if estimate.mean.fract() == 0.0 => 0,
        None => (3.0 - estimate.mean.abs().log10().floor()).clamp(0.0, 3.0) as usize,
    };
    // A mean that rounds to zero has no sign.
    let mean = Some(estimate.mean).filter(|mean| mean.abs() * 10_f64.powi(decimals as i32) > 0.5).unwrap_or(0.0);
    let sign = if is_signed && mean > 0.0 { "+" } else { "" };
    let margin = estimate.margin().map(|margin| format!(" ± {margin:.decimals$}")).unwrap_or_default();
    format!("{sign}{mean:.decimals$}{margin}")
}

impl MeanDifference {
    /// A star says without colour that it is more than noise.
    pub fn text(&self) -> Text {
        let text = with_margin(&self.estimate, true);
        if self.significant { Tone::Warning.on(text + "*") } else { Tone::Faint.on(text) }
    }

    pub const STAR: &str =
        "A * marks a difference that is more than noise, even among all the figures that were compared.";
}

/// A mean over fewer runs than the cell has says so.
fn mean(cell: &Cell, figure: Option<&CellFigure>) -> Text {
    figure.map_or(number(None), |CellFigure { estimate, .. }| match with_margin(estimate, false) {
        text if estimate.runs < cell.runs.len() => Tone::Warning.on(format!("{text} (n={})", estimate.runs)),
        text => text.into(),
    })
}

fn difference(figure: Option<&CellFigure>) -> Text {
    figure.and_then(|figure| figure.difference).map_or(number(None), |difference| difference.text())
}

fn verdict(cell: &Cell) -> Text {
    let alike = cell.runs.iter().filter(|run| run.verdict == cell.verdict).count();
    tone(cell.verdict, cell.as_expected).on(match cell.error {
        Some(_) => "cannot run".into(),
        None if alike < cell.runs.len() => format!("{} in {alike}", cell.verdict),
        None => cell.verdict.to_string(),
    })
}

impl MatrixReport {
    /// The last part of each axis's name, unless another ends alike.
    fn short_names(&self) -> Vec<&str> {
        let ends = Vec::from_iter(self.axes.iter().map(|axis| {
            path_parts(&axis.name)
                .last()
                .and_then(|end| end.rsplit(':').next())
                .filter(|end| end.starts_with(char::is_alphabetic))
        }));
        let is_unique = |end: &&str| ends.iter().flatten().filter(|other| *other == end).count() == 1;
        ends.iter().zip(&self.axes).map(|(end, axis)| end.filter(is_unique).unwrap_or(&axis.name)).collect()
    }

    /// A cell's value on each axis, by its name if it has one.
    pub fn values<'a>(&'a self, cell: &'a Cell) -> impl Iterator<Item = &'a str> {
        self.axes.iter().map(|axis| cell.set.get(&axis.name).map_or("", |value| edit::named(value).0.unwrap_or(value)))
    }

    /// A mapping and a word such as `StrictFIFO` speak for themselves, unless another axis has words too.
    pub(super) fn label(&self, cell: &Cell) -> String {
        let is_word = |value: &str| value.starts_with(char::is_uppercase);
        let worded = self.axes.iter().filter(|axis| axis.values.iter().any(|value| is_word(value))).count();
        let part = |((name, value), axis): ((&str, &str), &Axis)| {
            let is_mapping = axis.values.iter().any(|value| value.ends_with('}'));
            let is_plain = is_mapping || worded == 1 && is_word(value);
            if is_plain { value.to_owned() } else { format!("{name}={value}") }
        };
        self.short_names().into_iter().zip(self.values(cell)).zip(&self.axes).map(part).join(", ")
    }

    /// The figures that some cell has: the main ones, the whole cluster's, and then each group's.
    pub(super) fn figure_names(&self) -> Vec<&str> {
        let names = BTreeSet::from_iter(self.cells.iter().flat_map(|cell| cell.figures.keys().map(String::as_str)));
        let order = |name: &str| (rank(name).is_none(), rank(name), name.ends_with(')'));
        names.into_iter().sorted_by(|a, b| order(a).cmp(&order(b)).then(alphanumeric_sort::compare_str(a, b))).collect()
    }

    /// Those for the table: of one resource, and with unfinished jobs only if there are any.
    pub(super) fn main_figures(&self) -> Vec<&str> {
        let mut names = self.figure_names();
        let has_queues = names.contains(&"admission-mean");
        let resource = leading_resource(names.iter().filter_map(|name| name.strip_prefix("quota-use ")));
        let is_zero =
            |name: &str| self.cells.iter().filter_map(|cell| cell.figures.get(name)).all(|it| it.estimate.mean == 0.0);
        names.retain(|name| match name.split_once(' ') {
            _ if rank(name).is_none() => !has_queues && CHURN_FIGURES.contains(name),
            Some((_, own)) => Some(own) == resource,
            None => *name != "jobs-unfinished" || !is_zero(name),
        });
        names
    }

    /// Each cell has a row of means and, under it, a row of differences from the first cell.
    fn cells_by_figures(&self) -> Table {
        let (axes, figures) = (self.short_names(), self.main_figures());
        let titles = figures.iter().map(|name| name.replacen('-', " ", 1));
        let header = axes.iter().copied().chain(["verdict"]).map(String::from).chain(titles).collect();
        let mut rows = Vec::new();
        for cell in &self.cells {
            let own = || figures.iter().map(|name| cell.figures.get(*name));
            rows.push(
                self.values(cell)
                    .map(Text::from)
                    .chain([verdict(cell)])
                    .chain(own().map(|it| mean(cell, it)))
                    .collect(),
            );
            if own().flatten().any(|figure| figure.difference.is_some()) {
                let lead = axes.iter().map(|_| Text::default()).chain([Tone::Faint.on("difference")]);
                rows.push(lead.chain(own().map(difference)).collect());
            }
        }
        Table { header, rows }
    }

    fn every_figure(&self) -> Table {
        let labels = Vec::from_iter(self.cells.iter().map(|cell| self.label(cell)));
        let rows = self.figure_names().into_iter().flat_map(|name| {
            let cells = self.cells.iter().zip(&labels).enumerate();
            cells.map(move |(at, (cell, label))| {
                let figure = cell.figures.get(name);
                [if at == 0 { name } else { "" }.into(), label.into(), mean(cell, figure), difference(figure)]
            })
        });
        Table::new(["figure", "cell", "mean", "difference"], rows)
    }

    /// The runs that failed or ended early, and a window that no job fell in.
    fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        for cell in &self.cells {
            let reasons = cell.runs.iter().filter_map(|run| match &run.limit {
                Some(limit) => Some((format!("left out of the means, since {limit}"), run.seed?)),
                None if run.as_expected || run.invariants.is_empty() => None,
                None => Some((format!("breaks {}", run.invariants.iter().join(", ")), run.seed?)),
            });
            for (reason, seeds) in reasons.into_group_map().into_iter().sorted() {
                doubts.push(format!("{}, seed {}: {reason}", self.label(cell), seeds.iter().join(", ")));
            }
        }
        let is_empty = |cell: &Cell| cell.figures.get("jobs").is_some_and(|jobs| jobs.estimate.mean == 0.0);
        let window = self.method.window.filter(|_| self.cells.iter().any(is_empty));
        doubts.extend(window.map(|window| format!("no job was created in the window {window}")));
        doubts
    }

    /// What stands in place of the grid of verdicts.
    pub fn experiment<'a>(&self, seeds: u32) -> Document<'a> {
        let note = match seeds {
            1 => "Times are in seconds. Differences are from the first cell. One seed cannot tell them from noise."
                .into(),
            _ => format!(
                "Means over {seeds} seeds, ± their 95% intervals. Times are in seconds. Differences are from the first \
                 cell, seed by seed. {}",
                MeanDifference::STAR
            ),
        };
        let mut document = vec![Block::Table(self.cells_by_figures()), Block::Paragraph(Tone::Faint.on(note))];
        document.extend(Some(self.doubts()).filter(|doubts| !doubts.is_empty()).map(Block::List));
        document
    }

    pub fn experiment_details<'a>(&self) -> Document<'a> {
        self.every_figure().section("Every figure", usize::MAX)
    }
}
