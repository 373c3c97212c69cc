//! The results of several runs: a folder of scenarios, many seeds of one, or both.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::{
    measure::{churn::Counts, stats::Summary},
    render::{Block, Document, Report, Table, Text, Tone, junit::Case, number, plural, summary},
    run::{RunReport, tone},
    saved::FORMAT,
};
use crate::play::{Caveats, Waiting};

#[derive(Default)]
pub struct Suite {
    /// The runs of one file are neighbours.
    pub runs: Vec<RunReport>,
    /// Each file that could not be run, and why.
    pub errors: Vec<(String, String)>,
    /// Whether each file was run with several seeds.
    pub has_seeds: bool,
}

/// How one scenario's figures vary with the seed.
#[derive(Serialize)]
struct Spread<'a> {
    scenario: &'a str,
    figures: BTreeMap<String, Summary>,
}

#[derive(Serialize)]
struct Seeded<'a> {
    format: u32,
    spread: Vec<Spread<'a>>,
    runs: &'a [RunReport],
}

/// Each figure over the runs that have it, in the order in which a run gives them.
fn spread(runs: &[RunReport]) -> Vec<(String, Summary)> {
    let mut values = BTreeMap::<String, (usize, Vec<f64>)>::new();
    for (name, value) in runs.iter().flat_map(|run| {
        run.figures().into_iter().chain(run.queueing.service_figures()).chain(run.queueing.class_figures())
    }) {
        let place = values.len();
        values.entry(name).or_insert((place, Vec::new())).1.push(value);
    }
    let mut values = Vec::from_iter(values);
    values.sort_by_key(|(_, (place, _))| *place);
    values.into_iter().filter_map(|(name, (_, values))| Some((name, Summary::of(values)?))).collect()
}

fn spread_section<'a>(runs: &[RunReport], is_full: bool) -> Document<'a> {
    let rows = spread(runs).into_iter().filter(|(name, it)| is_full || it.max > 0.0 && !name.ends_with(')'));
    let rows = rows.map(|(name, it)| {
        let [runs, mean, deviation, min, median, max] =
            [it.count as f64, it.mean, it.deviation, it.min, it.median, it.max].map(|value| number(Some(value)));
        [name.into(), runs, mean, deviation, min, median, max]
    });
    let heading = format!("{} over {}", runs[0].subject.scenario, plural(runs.len(), "seed"));
    Table::new(["figure", "runs", "mean", "deviation", "min", "median", "max"], rows).section(&heading, usize::MAX)
}

/// Those of several runs together, with the scenario of each waiting job.
fn caveats<'a>(runs: impl Iterator<Item = &'a RunReport> + Clone) -> Caveats {
    let waiting = runs.clone().flat_map(|run| {
        run.caveats
            .waiting
            .iter()
            .map(|it| Waiting { object: format!("{} in {}", it.object, run.subject.scenario), ..it.clone() })
    });
    Caveats {
        waiting: BTreeSet::from_iter(waiting).into_iter().collect(),
        ..Caveats::union(runs.map(|run| &run.caveats))
    }
}

fn failure(runs: &[RunReport]) -> Option<&RunReport> {
    runs.iter().find(|run| run.problem().is_some())
}

/// A file's row has the verdict of its first failing run, or else of its first, and the mean churn of them all.
fn row(runs: &[RunReport]) -> [Text; 5] {
    let (run, failed) = (failure(runs).unwrap_or(&runs[0]), runs.iter().filter(|run| run.problem().is_some()).count());
    let result = match (failed, runs.len()) {
        (0, _) => Tone::Good.on("ok"),
        (_, 1) => Tone::Bad.on("FAIL"),
        (_, all) => Tone::Bad.on(format!("FAIL {failed}/{all}")),
    };
    let mut broken = Vec::from_iter(run.violations.iter().filter(|it| !it.accepted).map(|it| it.invariant.as_str()));
    broken.sort_unstable();
    broken.dedup();
    let verdict = if broken.is_empty() { run.verdict.to_string() } else { format!("breaks {}", broken.join(", ")) };
    let sum = |count: fn(&Counts) -> u64| {
        let rows = runs.iter().flat_map(|run| &run.churn.requests);
        (rows.map(|row| count(&row.counts)).sum::<u64>() as f64 / runs.len() as f64).round()
    };
    let (requests, wasted) = (Tone::Plain.count(sum(|it| it.count)), Tone::Plain.count(sum(|it| it.wasted())));
    [
        result,
        (&run.subject.scenario).into(),
        tone(run.verdict, run.as_expected).on(verdict + &run.summary()),
        requests,
        wasted,
    ]
}

impl Suite {
    fn files(&self) -> impl Iterator<Item = &[RunReport]> + Clone {
        self.runs.chunk_by(|a, b| self.has_seeds && a.path == b.path)
    }

    fn title<'a>(&self) -> Block<'a> {
        let name = plural(self.files().count() + self.errors.len(), "scenario");
        let settings = self.runs.first().map(|run| run.subject.settings.join(" ")).unwrap_or_default();
        Block::Title { name, verdict: self.tally(), detail: format!("{} {settings}", plural(self.runs.len(), "run")) }
    }

    /// The run, if that is all that there is.
    fn only(&self) -> Option<&RunReport> {
        if let ([run], [], false) = (&self.runs[..], &self.errors[..], self.has_seeds) { Some(run) } else { None }
    }

    fn header(&self) -> [&str; 5] {
        let [requests, wasted] = if self.has_seeds { ["mean requests", "mean wasted"] } else { ["requests", "wasted"] };
        ["", "scenario", "verdict", requests, wasted]
    }

    fn tally(&self) -> Text {
        let failed = self.runs.iter().filter(|run| run.problem().is_some()).count();
        let mut text = format!("{} passed", self.runs.len() - failed);
        let others = [(failed, "failed"), (self.errors.len(), "could not be run")];
        text.extend(others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}")));
        let accepted = self.runs.iter().flat_map(|run| &run.violations).filter(|it| it.accepted).count();
        text += &caveats(self.runs.iter()).summary(accepted);
        if failed + self.errors.len() == 0 { Tone::Good } else { Tone::Bad }.on(text)
    }
}

/// An array of results or, with seeds, an object that also has their spread.
impl Serialize for Suite {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.has_seeds {
            return self.runs.serialize(serializer);
        }
        let spread = self
            .files()
            .map(|runs| Spread { scenario: &runs[0].subject.scenario, figures: spread(runs).into_iter().collect() });
        Seeded { format: FORMAT, spread: spread.collect(), runs: &self.runs }.serialize(serializer)
    }
}

impl Report for Suite {
    fn document(&self, is_full: bool) -> Document<'_> {
        if let Some(run) = self.only() {
            return run.document(is_full);
        }
        let mut document = vec![self.title()];
        document.push(Block::Table(Table::new(self.header(), self.files().map(row))));
        document.extend(self.files().filter(|_| self.has_seeds).flat_map(|runs| spread_section(runs, is_full)));
        let length = document.len();
        let passed = self.files().filter(|runs| failure(runs).is_none()).flatten();
        document.extend(caveats(passed).document(is_full));
        document.extend(self.files().filter_map(failure).flat_map(|run| run.findings(is_full)));
        let errors = self.errors.iter().map(|(_, error)| [error.into()]);
        document.extend(Table::new(["error"], errors).section("Could not be run", usize::MAX));
        // On a terminal it is the last line that is in sight.
        document.extend((document.len() > length || self.files().count() > 1).then(|| Block::Heading(self.tally())));
        document
    }

    fn page(&self) -> Document<'_> {
        if let Some(run) = self.only() {
            return run.page();
        }
        let errors = self.errors.iter().map(|(path, error)| {
            let row =
                [Tone::Bad.on("ERROR"), path.into(), Tone::Bad.on("could not be run"), number(None), number(None)];
            (row, vec![Block::heading(path), Block::paragraph(error)])
        });
        let mut files = Vec::from_iter(self.files());
        files.sort_by_key(|runs| failure(runs).is_none());
        let entries = files.into_iter().map(|runs| {
            let mut details = failure(runs).unwrap_or(&runs[0]).findings(true);
            details.extend(if self.has_seeds { spread_section(runs, true) } else { Vec::new() });
            (row(runs), details)
        });
        [self.title()].into_iter().chain(summary(self.header(), "scenario", errors.chain(entries))).collect()
    }

    fn cases(&self) -> Vec<Case> {
        let broken = self.errors.iter().map(|(path, error)| Case::broken(path, error));
        self.runs.iter().flat_map(RunReport::cases).chain(broken).collect()
    }
}
