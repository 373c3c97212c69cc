//! An experiment's figures and waits, as plots for its page.

use super::{CellFigure, statistics::Estimate};
use crate::report::{
    matrix::{Cell, MatrixReport},
    render::{
        Block, Document, Tone,
        plot::{Curve, Interval, Plot},
    },
};

/// More cells than this could not be told apart in one plot.
const MOST_CELLS: usize = 48;

/// What a figure is counted in, for the axis.
fn unit(figure: &str) -> &'static str {
    match figure.split(['-', ' ']).next().unwrap_or_default() {
        "admission" | "completion" | "first" | "makespan" | "throttled" => "seconds",
        "slowdown" => "completion time over runtime",
        "fairness" => "Jain's index",
        "quota" => "share of nominal quota",
        "work" if figure.starts_with("work-lost ") => "share of all work",
        _ if figure.contains("seconds") => "units times seconds",
        _ => "count",
    }
}

impl MatrixReport {
    fn plotted(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().take(MOST_CELLS)
    }

    fn intervals(&self, figure: &str, is_difference: bool) -> Option<Plot> {
        let of = |it: &CellFigure| if is_difference { it.difference.map(|it| it.estimate) } else { Some(it.estimate) };
        let rows = self.plotted().enumerate().filter_map(|(series, cell)| {
            let Estimate { mean, low, high, .. } = of(cell.figures.get(figure)?)?;
            Some(Interval { label: self.label(cell), series, mean, low, high })
        });
        let rows = Some(Vec::from_iter(rows)).filter(|rows| !rows.is_empty())?;
        let (title, axis) = if is_difference {
            (format!("{figure}, less that of {}", self.label(&self.cells[0])), "paired difference")
        } else {
            (figure.to_owned(), "mean")
        };
        Some(Plot::Intervals { title, axis: format!("{} ({axis}, 95% interval)", unit(figure)), is_difference, rows })
    }

    fn waits(&self) -> Option<Plot> {
        let curves = self.plotted().enumerate().filter_map(|(series, cell)| {
            let waits = cell.waits.as_ref()?;
            let reach = waits.admitted as f64 / (waits.admitted as f64 + waits.unadmitted as f64).max(1.0);
            Some(Curve { label: self.label(cell), series, percentiles: waits.percentiles.clone(), reach })
        });
        let curves = Some(Vec::from_iter(curves)).filter(|curves| !curves.is_empty())?;
        Some(Plot::Distribution { title: "Share of jobs admitted within a time, over all seeds".into(), curves })
    }

    pub fn plots<'a>(&self) -> Document<'a> {
        let (main, all) = (self.main_figures(), self.figure_names());
        let each = |names: &[&str], is_difference| {
            Vec::from_iter(names.iter().filter_map(|it| self.intervals(it, is_difference)))
        };
        let others = Vec::from_iter(all.into_iter().filter(|name| !main.contains(name)));
        let choices = [false, true].map(|is_difference| Plot::Choice { plots: each(&others, is_difference) });
        let sections = [
            ("Means", each(&main, false)),
            ("Differences from the first cell", each(&main, true)),
            ("Distribution of waits", Vec::from_iter(self.waits())),
            (
                "Other figures",
                choices.into_iter().filter(|it| !matches!(it, Plot::Choice { plots } if plots.is_empty())).collect(),
            ),
        ];
        let cut = (self.cells.len() > MOST_CELLS).then(|| format!("The plots show the first {MOST_CELLS} cells."));
        let sections = sections.into_iter().filter(|(_, plots)| !plots.is_empty());
        let blocks = sections.flat_map(|(heading, plots)| [Block::heading(heading), Block::Plots(plots)]);
        cut.map(|cut| Block::Paragraph(Tone::Faint.on(cut))).into_iter().chain(blocks).collect()
    }
}
