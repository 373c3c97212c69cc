//! Where the model and real binaries differ on the same scenarios.

mod compare;
mod facts;
pub mod recording;
mod sighting;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::compare::Difference;
pub use self::sighting::Sighting;
use super::{
    render::{Block, Document, Report, Table, Text, Tone, junit::Case, plural},
    run::Subject,
    saved::FORMAT,
};
use crate::{plan::Plan, play::Verdict};

/// How many differences of one scenario are shown without `--full`.
const SHOWN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Agreement {
    Agree,
    Differ,
    /// Neither side could play the steps to their end.
    Inconclusive,
}

/// One scenario on both back ends.
#[derive(Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    subject: Subject,
    path: String,
    pub agreement: Agreement,
    /// Why a comparison is inconclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<String>,
    real_runs: usize,
    /// How many facts and counts were compared.
    compared: usize,
    differences: Vec<Difference>,
    /// The facts in which the real runs differ from one another.
    noise: Vec<String>,
    /// The invariants that broke in any real run.
    broken: Vec<String>,
}

#[derive(Serialize)]
pub struct Conformance {
    format: u32,
    pub scenarios: Vec<Comparison>,
    pub errors: Vec<Unplayed>,
}

#[derive(Serialize)]
pub struct Unplayed {
    pub path: String,
    pub message: String,
}

impl Comparison {
    /// Each side has at least one run.
    pub fn new(plan: &Plan, model: &[Sighting], real: &[Sighting]) -> Self {
        let (differences, first) = (compare::differences(plan, model, real), &real[0]);
        let agreement = match differences.is_empty() {
            false => Agreement::Differ,
            true if real.iter().any(|run| run.end.is_some()) => Agreement::Agree,
            true => Agreement::Inconclusive,
        };
        let found = real.iter().flat_map(|run| &run.report.violations).filter(|it| !it.accepted);
        let broken = std::collections::BTreeSet::from_iter(found.map(|it| it.invariant.clone()));
        Self {
            subject: first.report.subject.clone(),
            path: plan.scenario.source.path.to_string(),
            agreement,
            limit: first.report.limit.clone().filter(|_| agreement == Agreement::Inconclusive),
            real_runs: real.len(),
            compared: first.names().count() + first.churn.len(),
            differences,
            noise: compare::noise(real),
            broken: broken.into_iter().collect(),
        }
    }

    fn result(&self) -> Text {
        match self.agreement {
            Agreement::Agree => Tone::Good.on("agree"),
            Agreement::Differ => Tone::Bad.on(format!("differ in {}", plural(self.differences.len(), "place"))),
            Agreement::Inconclusive => Tone::Warning.on("inconclusive"),
        }
    }

    pub fn summary(&self) -> String {
        format!("{}: {}", self.path, self.result().text)
    }

    fn problem(&self) -> Option<String> {
        let first = self.differences.first();
        first.map(|it| format!("{}: model {}, real {}", it.name, it.model, it.real)).or(self.limit.clone())
    }

    fn document<'a>(&self, is_full: bool) -> Document<'a> {
        let detail = format!("{} ({})", self.subject.setting(), self.path);
        let mut document = vec![Block::Title { name: self.subject.scenario.clone(), verdict: self.result(), detail }];
        document.extend(self.limit.iter().map(|limit| Block::Paragraph(Tone::Warning.on(limit))));
        let rows = self.differences.iter().map(|it| [&it.name, &it.model, &it.real].map(Text::from));
        let heading = format!("In each of {}, first difference first", plural(self.real_runs, "real run"));
        document.extend(
            Table::new(["", "model", "real"], rows).section(&heading, if is_full { usize::MAX } else { SHOWN }),
        );
        if is_full && !self.noise.is_empty() {
            document.extend([Block::heading("Varies between the real runs"), Block::List(self.noise.clone())]);
        }
        document.push(Block::Footnote(format!("{} facts and counts were compared.", self.compared)));
        document
    }
}

impl Conformance {
    pub fn new() -> Self {
        Self { format: FORMAT, scenarios: Vec::new(), errors: Vec::new() }
    }

    pub fn count(&self, agreement: Agreement) -> usize {
        self.scenarios.iter().filter(|it| it.agreement == agreement).count()
    }

    fn tally(&self) -> Text {
        let others = [
            (self.count(Agreement::Differ), "differ"),
            (self.count(Agreement::Inconclusive), "inconclusive"),
            (self.errors.len(), "could not be run"),
        ];
        let others =
            String::from_iter(others.iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}")));
        if others.is_empty() { Tone::Good } else { Tone::Bad }
            .on(format!("{} agree{others}", self.count(Agreement::Agree)))
    }
}

impl Report for Conformance {
    fn document(&self, is_full: bool) -> Document<'_> {
        if let ([one], []) = (&self.scenarios[..], &self.errors[..]) {
            return one.document(is_full);
        }
        let name = plural(self.scenarios.len() + self.errors.len(), "scenario");
        let rows = self.scenarios.iter().map(|it| {
            let [runs, compared] = [it.real_runs, it.compared].map(|count| Tone::Plain.count(count as f64));
            [(&it.subject.scenario).into(), it.result(), runs, compared]
        });
        let table = Table::new(["scenario", "model and real", "real runs", "compared"], rows);
        let mut document =
            vec![Block::Title { name, verdict: self.tally(), detail: String::new() }, Block::Table(table)];
        document.extend(self.scenarios.iter().filter(|it| it.problem().is_some()).flat_map(|it| it.document(is_full)));
        let errors = self.errors.iter().map(|it| [(&it.message).into()]);
        document.extend(Table::new(["error"], errors).section("Could not be run", usize::MAX));
        document.push(Block::Heading(self.tally()));
        document
    }

    fn cases(&self) -> Vec<Case> {
        let case = |it: &Comparison| {
            let verdict =
                if it.agreement == Agreement::Inconclusive { Verdict::Inconclusive } else { Verdict::Violated };
            Case::new(&it.subject.scenario, verdict, it.problem(), &it.document(true))
        };
        self.scenarios
            .iter()
            .map(case)
            .chain(self.errors.iter().map(|it| Case::broken(&it.path, &it.message)))
            .collect()
    }
}
