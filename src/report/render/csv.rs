//! Tidy CSV: one row for each run, or for each job of each run.

use std::io::{self, Write};

use super::printable;
use crate::report::{
    measure::{jobs::Job, stats::round},
    run::RunReport,
};

/// A spreadsheet takes a cell that begins with one of these for a formula, unless an apostrophe comes first.
fn text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}

fn number(value: Option<f64>) -> String {
    value.map(|value| round(value).to_string()).unwrap_or_default()
}

/// The columns that say which run a row is of.
const RUN: [&str; 4] = ["scenario", "cluster", "settings", "seed"];

fn run(report: &RunReport) -> [String; 4] {
    let subject = &report.subject;
    let seed = report.seed.map(|seed| seed.to_string()).unwrap_or_default();
    let switches = Vec::from_iter(subject.switches().map(|flag| flag.trim_start_matches('-')));
    [text(&subject.scenario), subject.versions(), text(&switches.join(", ")), seed]
}

pub fn runs(reports: &[RunReport], to: impl Write) -> io::Result<()> {
    let figures = Vec::from_iter(reports.iter().map(RunReport::figures));
    let mut names = Vec::new();
    for (name, _) in figures.iter().flatten() {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let mut writer = csv::Writer::from_writer(to);
    let columns = names.iter().map(|name| text(&name.replace(['-', ' '], "_"))).chain(["warnings".into()]);
    writer.write_record(RUN.into_iter().chain(["verdict", "passed"]).map(String::from).chain(columns))?;
    for (report, figures) in reports.iter().zip(&figures) {
        let values = names.iter().map(|name| number(figures.iter().find(|it| it.0 == **name).map(|it| it.1)));
        let warnings = text(&report.caveats.warnings.join("; "));
        let outcome = [report.verdict.to_string(), report.problem().is_none().to_string()];
        writer.write_record(run(report).into_iter().chain(outcome).chain(values).chain([warnings]))?;
    }
    writer.flush()
}

type Column = (&'static str, fn(&Job) -> String);

const JOB: [Column; 21] = [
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
];

pub fn jobs(reports: &[RunReport], to: impl Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(to);
    writer.write_record(RUN.into_iter().chain(JOB.map(|(name, _)| name)))?;
    for report in reports {
        let run = run(report);
        for job in &report.jobs {
            writer.write_record(run.iter().chain(&JOB.map(|(_, value)| value(job))))?;
        }
    }
    writer.flush()
}
