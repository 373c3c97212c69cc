//! The gates on churn: a scenario's budgets, and a saved baseline.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    measure::{
        churn::{Count, total},
        stats::round,
    },
    render::{Block, Document, Table, Tone, plural},
    run::RunReport,
    saved::{self, FORMAT},
};
use crate::{
    input::InputError,
    scenario::budget::{Budget, Metric},
};

/// A budget, and how much of it a whole run used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spent {
    pub row: String,
    pub metric: Metric,
    pub per_job: bool,
    pub max: f64,
    pub actual: f64,
    pub exceeded: bool,
}

impl Spent {
    pub fn new(budget: &Budget, counts: &[Count], jobs: usize) -> Self {
        let Budget { metric, per_job, max, .. } = *budget;
        let actual = total(counts, metric, &budget.scope()) / if per_job { jobs.max(1) as f64 } else { 1.0 };
        Self { row: budget.scope().to_string(), metric, per_job, max, actual: round(actual), exceeded: actual > max }
    }

    fn measure(&self) -> String {
        format!("{}{}", self.metric.name(), if self.per_job { " per job" } else { "" })
    }

    pub fn complaint(&self) -> String {
        format!("{}: {} is {}, over the budget of {}", self.row, self.measure(), self.actual, self.max)
    }

    pub fn section<'a>(budgets: &[Self], is_full: bool) -> Document<'a> {
        let rows = budgets.iter().filter(|it| is_full || it.exceeded).map(|it| {
            let actual = (if it.exceeded { Tone::Bad } else { Tone::Good }).on(it.actual.to_string());
            [(&it.row).into(), it.measure().into(), it.max.to_string().into(), actual]
        });
        let heading = if budgets.iter().any(|it| it.exceeded) { "Over budget" } else { "Budgets" };
        Table::new(["row", "metric", "budget", "whole run"], rows).section(heading, usize::MAX)
    }
}

/// A run's counts by row and metric, with no zeros.
pub type Rows = BTreeMap<String, BTreeMap<Metric, f64>>;

pub fn rows(counts: &[Count]) -> Rows {
    let mut rows = Rows::new();
    for count in counts.iter().filter(|count| count.value != 0.0) {
        *rows.entry(count.scope.to_string()).or_default().entry(count.metric).or_default() += count.value;
    }
    rows
}

/// One count in two runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub row: String,
    pub metric: Metric,
    pub before: f64,
    pub after: f64,
}

/// Every count that either side has: wasted writes first, and then by the size of the difference.
pub fn changes(before: &Rows, after: &Rows) -> Vec<Change> {
    let keys = before.iter().chain(after).flat_map(|(row, values)| values.keys().map(move |metric| (row, *metric)));
    let change = |(row, metric): (&String, Metric)| {
        let [before, after] =
            [before, after].map(|rows| rows.get(row).and_then(|it| it.get(&metric)).map_or(0.0, |it| *it));
        Change { row: row.clone(), metric, before, after }
    };
    let mut changes = Vec::from_iter(BTreeSet::from_iter(keys).into_iter().map(change));
    // Work counts move with everything else, so they say the least about a cause.
    let rank = |it: &Change| (!it.metric.is_waste(), it.metric >= Metric::WorkSteps);
    let size = |it: &Change| (it.after - it.before).abs();
    changes.sort_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a))));
    changes
}

/// How a run stands against a baseline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    /// In percent.
    pub tolerance: f64,
    pub regressions: Vec<Change>,
    pub improvements: Vec<Change>,
}

impl Change {
    pub fn complaint(&self) -> String {
        format!("{}: {} grew from {} to {}", self.row, self.metric.name(), self.before, self.after)
    }
}

impl Checked {
    pub fn section<'a>(&self, is_full: bool) -> Document<'a> {
        let table = |changes: &[Change], tone: Tone| {
            let row = |it: &Change| {
                [(&it.row).into(), it.metric.name().into(), it.before.to_string().into(), tone.on(it.after.to_string())]
            };
            Table::new(["row", "metric", "baseline", "now"], changes.iter().map(row))
        };
        let heading = format!("Grew beyond the baseline (tolerance {}%)", self.tolerance);
        let mut document = table(&self.regressions, Tone::Bad).section(&heading, usize::MAX);
        if self.regressions.is_empty() {
            let fell = plural(self.improvements.len(), "count");
            let text = format!("No count grew beyond the baseline (tolerance {}%), and {fell} fell.", self.tolerance);
            document.extend([Block::heading("Baseline"), Block::paragraph(text)]);
        }
        let most = if is_full { usize::MAX } else { 0 };
        document.extend(table(&self.improvements, Tone::Good).section("Fell below the baseline", most));
        document
    }
}

/// The counts of some scenarios, by name.
#[derive(Default, Deserialize)]
pub struct Baseline {
    pub seed: Option<u64>,
    scenarios: BTreeMap<String, Rows>,
}

impl Baseline {
    /// A run that was cut short has too low counts, so its scenario keeps those of the earlier baseline, if any.
    pub fn new(reports: &[RunReport], earlier: Option<Self>) -> Self {
        let seed = reports.first().and_then(|report| report.seed);
        let mut earlier = earlier.filter(|it| it.seed == seed).unwrap_or_default().scenarios;
        let scenarios = reports.iter().filter_map(|report| match &report.limit {
            None => Some((report.subject.scenario.clone(), rows(&report.counts()))),
            Some(_) => earlier.remove_entry(&report.subject.scenario),
        });
        Self { seed, scenarios: scenarios.collect() }
    }

    /// Its scenarios that are not among these runs.
    pub fn not_run(&self, reports: &[RunReport]) -> Vec<&str> {
        let run = BTreeSet::from_iter(reports.iter().map(|report| &report.subject.scenario));
        self.scenarios.keys().filter(|name| !run.contains(name)).map(String::as_str).collect()
    }

    pub fn read(path: &Path) -> Result<Self, InputError> {
        let what = "a baseline, which `run --save-baseline` writes";
        let [value] = <[_; 1]>::try_from(saved::read(path)?)
            .map_err(|_| saved::error(path, None, format!("this is not {what}")))?;
        saved::decode(path, what, value)
    }

    /// JSON with one row to a line, so that a diff shows which rows changed.
    pub fn to_json(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let row = |(name, values): (&String, &BTreeMap<Metric, f64>)| {
            let values = Vec::from_iter(values.iter().map(|(metric, value)| format!("{:?}: {value}", metric.name())));
            format!("      {}: {{{}}}", quoted(name), values.join(", "))
        };
        let scenario = |(name, rows): (&String, &Rows)| {
            format!("    {}: {{\n{}\n    }}", quoted(name), Vec::from_iter(rows.iter().map(row)).join(",\n"))
        };
        let scenarios = Vec::from_iter(self.scenarios.iter().map(scenario)).join(",\n");
        let seed = serde_json::Value::from(self.seed);
        format!("{{\n  \"format\": {FORMAT},\n  \"seed\": {seed},\n  \"scenarios\": {{\n{scenarios}\n  }}\n}}\n")
    }

    /// `None` for a scenario that it lacks. A count that it lacks is zero, so no tolerance covers a new one.
    pub fn check(&self, report: &RunReport, tolerance: f64) -> Option<Checked> {
        let mut checked = Checked { tolerance, ..Checked::default() };
        for change in changes(self.scenarios.get(&report.subject.scenario)?, &rows(&report.counts())) {
            if change.after * 100.0 > change.before * (100.0 + tolerance) {
                checked.regressions.push(change);
            } else if change.after < change.before {
                checked.improvements.push(change);
            }
        }
        Some(checked)
    }
}
