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

/// The page shows this many groups' waits at once, and lists the rest among the other figures.
const MOST_GROUPS: usize = 12;

/// A figure's name in words, such as `Time to admission, p95 (class train)`.
fn title(figure: &str) -> String {
    let (name, of) = figure.split_once(' ').unwrap_or((figure, ""));
    let split = name.rsplit_once('-').filter(|(_, last)| ["mean", "median", "p95", "max"].contains(last));
    let (subject, statistic) = split.unwrap_or((name, ""));
    let mut title = match subject {
        "admission" => "Time to admission".into(),
        "first-pod" => "Time to the first running Pod".into(),
        "completion" => "Completion time".into(),
        "slowdown" => "Bounded slowdown".into(),
        "fairness" => "Fairness between queues".into(),
        "work-lost" => "Share of work lost to preemption".into(),
        "work-lost-seconds" => "Work lost to preemption".into(),
        _ => subject
            .chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(subject.chars().skip(1))
            .collect::<String>()
            .replace('-', " "),
    };
    for part in [statistic, of].into_iter().filter(|part| !part.is_empty()) {
        title += &format!("{} {part}", if part.starts_with('(') { "" } else { "," });
    }
    title
}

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
            (format!("{}: change from {}", title(figure), self.label(&self.cells[0])), "paired difference")
        } else {
            (title(figure), "mean")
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
        let is_group_wait = |name: &&str| name.starts_with("admission-mean (") && !name.contains("(queue ");
        let groups = Vec::from_iter(all.iter().copied().filter(is_group_wait).take(MOST_GROUPS));
        let others = Vec::from_iter(all.into_iter().filter(|name| !main.contains(name)));
        let choices = [false, true].map(|is_difference| Plot::Choice { plots: each(&others, is_difference) });
        let sections = [
            ("Means", each(&main, false)),
            ("Differences from the first cell", each(&main, true)),
            ("Waits by class and size", each(&groups, false)),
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
