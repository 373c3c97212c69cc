//! A matrix as a document: its grid, and one example of each invariant that breaks in it.

use std::collections::BTreeSet;

use super::{
    matrix::{Cell, MatrixReport},
    render::{Block, Document, Report, Table, Text, Tone, junit::Case, plural},
    run::{Found, tone},
};

fn setting(cell: &Cell) -> String {
    Vec::from_iter(cell.set.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

impl MatrixReport {
    fn title<'a>(&self) -> Block<'a> {
        let (cells, failed) = (self.cells.len(), self.cells.iter().filter(|cell| !cell.as_expected).count());
        let verdict = match failed {
            0 if self.limit.is_some() => Tone::Warning.on(format!("cut short after {}", plural(cells, "cell"))),
            0 => Tone::Good.on(format!("{}, as the scenario expects", plural(cells, "cell"))),
            _ => Tone::Bad.on(format!("{failed} of {} not as the scenario expects", plural(cells, "cell"))),
        };
        let accepted = self.cells.iter().flat_map(|cell| &cell.violations).filter(|it| it.accepted).count();
        let verdict = verdict.tone.on(verdict.text + &self.caveats.summary(accepted));
        let method = &self.method;
        let sample = (method.runs > 1).then(|| format!(", seed {}, {}", method.seed, plural(method.faults, "fault")));
        let mut schedules = match method.seeds {
            Some(seeds) => format!("{} in each cell, from seed {}", plural(seeds, "seed"), method.seed),
            None => format!("{} in each cell{}", plural(method.runs, "schedule"), sample.unwrap_or_default()),
        };
        schedules.extend(method.window.map(|window| format!(", --window {window}")));
        let detail = method.settings.iter().fold(schedules, |text, flag| format!("{text}, {flag}"));
        Block::Title { name: self.scenario.clone(), verdict, detail }
    }

    fn verdicts<'a>(&self) -> Document<'a> {
        let toned = |label: String| {
            let range = self.ranges.iter().find(|range| range.label() == label);
            range.map_or(Tone::Plain, |range| tone(range.verdict, range.as_expected)).on(label)
        };
        let (header, rows) = self.grid();
        let rows = rows.into_iter().map(|row| row.into_iter().map(toned).collect::<Vec<Text>>()).collect();
        vec![Block::Table(Table { header, rows })]
    }

    fn described<'a>(&self, is_full: bool, plots: Document<'a>) -> Document<'a> {
        let mut document = vec![self.title()];
        document.extend(self.method.seeds.map_or_else(|| self.verdicts(), |seeds| self.experiment(seeds)));
        document.extend(self.remarks().into_iter().map(|remark| Block::Paragraph(Tone::Warning.on(remark))));
        document.extend(self.caveats.document(is_full));
        let mut seen = BTreeSet::new();
        let found = self.cells.iter().flat_map(|cell| cell.violations.iter().map(move |found| (cell, found)));
        let examples = found.filter(|(_, found)| is_full && seen.insert(&found.invariant));
        let rows = examples.map(|(cell, it)| [(&it.invariant).into(), setting(cell).into(), (&it.message).into()]);
        document.extend(Table::new(["invariant", "first in", "message"], rows).section("Findings", usize::MAX));
        document.extend(plots);
        document.extend(self.method.seeds.filter(|_| is_full).into_iter().flat_map(|_| self.experiment_details()));
        document
    }
}

impl Report for MatrixReport {
    fn document(&self, is_full: bool) -> Document<'_> {
        self.described(is_full, Vec::new())
    }

    fn page(&self) -> Document<'_> {
        self.described(true, self.method.seeds.map(|_| self.plots()).unwrap_or_default())
    }

    fn cases(&self) -> Vec<Case> {
        let case = |cell: &Cell| {
            let name = format!("{} ({})", self.scenario, setting(cell));
            if let Some(error) = &cell.error {
                return Case::broken(&name, error);
            }
            let found = cell.violations.iter().find(|found| !found.accepted);
            let problem = match (found, cell.caveats.reason()) {
                (Some(found), _) => format!("{}: {}", found.invariant, found.message),
                (None, Some(reason)) => format!("{}: {reason}", cell.verdict),
                (None, None) => format!("{}, which is not expected", cell.verdict),
            };
            let findings = cell.violations.iter().flat_map(Found::document);
            let detail = Vec::from_iter(findings.chain(cell.caveats.document(true)));
            Case::new(&name, cell.verdict, (!cell.as_expected).then_some(problem), &detail)
        };
        let cut_short = self.limit.iter().map(|limit| Case::broken(&self.scenario, &format!("cut short: {limit}")));
        self.cells.iter().map(case).chain(cut_short).collect()
    }
}
