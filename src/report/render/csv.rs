//! Tidy CSV: one row for each run, or for each job of each run.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use itertools::Itertools;

use super::printable;
use crate::{
    play::Verdict,
    report::{
        matrix::MatrixReport,
        measure::{jobs::Job, stats::round},
        run::{RunReport, Subject},
    },
};

/// One run, by itself or in a cell of a matrix.
pub struct Row<'a> {
    subject: &'a Subject,
    seed: Option<u64>,
    /// The value of each axis.
    values: Vec<&'a str>,
    verdict: Verdict,
    passed: bool,
    figures: Vec<(String, f64)>,
    warnings: &'a [String],
    jobs: Vec<&'a Job>,
}

/// A group's figures follow from the file of jobs, and would differ in their columns from run to run.
fn of_cluster(figures: impl Iterator<Item = (String, f64)>) -> Vec<(String, f64)> {
    figures.filter(|(name, _)| !name.ends_with(')')).collect()
}

impl<'a> Row<'a> {
    pub fn of_run(report: &'a RunReport) -> Self {
        Self {
            subject: &report.subject,
            seed: report.seed,
            values: Vec::new(),
            verdict: report.verdict,
            passed: report.problem().is_none(),
            figures: of_cluster(report.figures().into_iter().chain(report.queueing.service_figures())),
            warnings: &report.caveats.warnings,
            jobs: report.jobs.iter().filter(|job| report.queueing.covers(job)).collect(),
        }
    }

    pub fn of_matrix(matrix: &'a MatrixReport) -> Vec<Self> {
        let cells = matrix.cells.iter().filter_map(|cell| Some((cell, cell.subject.as_ref()?)));
        let rows = cells.flat_map(|(cell, subject)| {
            cell.runs.iter().map(move |run| Self {
                subject,
                seed: run.seed,
                values: matrix.values(cell).collect(),
                verdict: run.verdict,
                passed: run.as_expected,
                figures: of_cluster(run.figures.clone().into_iter()),
                warnings: &run.warnings,
                jobs: run.jobs.iter().collect(),
            })
        });
        rows.collect()
    }

    /// The cells under [`titles`].
    fn lead(&self) -> Vec<String> {
        let Self { subject, seed, values, .. } = self;
        let switches = subject.switches().map(|flag| flag.trim_start_matches('-')).join(", ");
        let own = [text(&subject.scenario), subject.versions(), text(&switches), seed.iter().join("")];
        // A negative number is no formula.
        let values =
            values.iter().map(|value| if value.parse::<f64>().is_ok() { (*value).into() } else { text(value) });
        own.into_iter().chain(values).collect()
    }
}

/// The columns that say which run a row is of.
fn titles(axes: &[&str]) -> impl Iterator<Item = String> {
    ["scenario", "cluster", "settings", "seed"].into_iter().chain(axes.iter().copied()).map(text)
}

/// A spreadsheet takes a cell that begins with one of these for a formula, unless an apostrophe comes first.
fn text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

fn number(value: Option<f64>) -> String {
    value.map(|value| round(value).to_string()).unwrap_or_default()
}

pub fn runs(axes: &[&str], rows: &[Row], to: impl Write) -> io::Result<()> {
    let names = Vec::from_iter(rows.iter().flat_map(|row| &row.figures).map(|(name, _)| name).unique());
    let mut writer = csv::Writer::from_writer(to);
    let columns = names.iter().map(|name| text(&name.replace(['-', ' '], "_"))).chain(["warnings".into()]);
    writer.write_record(titles(axes).chain(["verdict", "passed"].map(String::from)).chain(columns))?;
    for row in rows {
        let values = names.iter().map(|name| number(row.figures.iter().find(|it| it.0 == **name).map(|it| it.1)));
        let outcome = [row.verdict.to_string(), row.passed.to_string()];
        writer.write_record(
            row.lead().into_iter().chain(outcome).chain(values).chain([text(&row.warnings.join("; "))]),
        )?;
    }
    writer.flush()
}

type Column = (&'static str, fn(&Job) -> String);

const JOB: [Column; 26] = [
    ("kind", |job| job.key.kind.name().into()),
    ("namespace", |job| text(&job.key.namespace)),
    ("name", |job| text(&job.key.name)),
    ("queue", |job| text(&job.queue)),
    ("priority", |job| job.priority.to_string()),
    ("created", |job| number(Some(job.created))),
    ("admitted", |job| number(job.admitted)),
    ("last_admitted", |job| number(job.last_admitted)),
    ("first_pod", |job| number(job.first_pod)),
    ("finished", |job| number(job.finished)),
    ("deleted", |job| number(job.deleted)),
    ("time_to_admission", |job| number(job.admitted.map(|at| at - job.created))),
    ("time_to_first_pod", |job| number(job.first_pod.map(|at| at - job.created))),
    ("evictions", |job| job.evictions.to_string()),
    ("pods_killed", |job| job.pods_killed.to_string()),
    ("pod_seconds_lost", |job| number(Some(job.pod_seconds_lost))),
    ("requests", |job| job.churn.requests.to_string()),
    ("empty_writes", |job| job.churn.noop.to_string()),
    ("conflicts", |job| job.churn.conflict.to_string()),
    ("denials", |job| job.churn.denied.to_string()),
    ("reconciles", |job| job.churn.reconciles.to_string()),
    ("class", |job| text(&job.demand.class)),
    ("pods", |job| job.demand.pods.to_string()),
    ("runtime", |job| number(job.runtime())),
    ("slowdown", |job| number(job.slowdown())),
    ("preemptions", |job| job.preemptions.to_string()),
];

pub fn jobs(axes: &[&str], rows: &[Row], to: impl Write) -> io::Result<()> {
    let requests = rows.iter().flat_map(|row| &row.jobs).flat_map(|job| &job.demand.requests);
    let resources = BTreeSet::from_iter(requests.map(|(name, _)| name.as_str()));
    let mut writer = csv::Writer::from_writer(to);
    writer
        .write_record(titles(axes).chain(JOB.iter().map(|(name, _)| name).chain(&resources).map(|name| text(name))))?;
    for row in rows {
        let lead = row.lead();
        for job in &row.jobs {
            let amounts = resources.iter().map(|resource| number(Some(job.demand.of(resource))));
            writer.write_record(lead.iter().cloned().chain(JOB.map(|(_, value)| value(job))).chain(amounts))?;
        }
    }
    writer.flush()
}
