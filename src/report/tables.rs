//! A run's churn, as paragraphs, tables and charts.

use std::collections::BTreeMap;

use super::{
    measure::{
        causes::Trigger,
        churn::{Churn, Requests, total},
        series::Series,
    },
    render::{
        Block, Document, Table, Text, Tone, number,
        plot::{Chart, Plot},
        plural,
    },
};
use crate::scenario::budget::{Metric, Scope};

/// How many rows a table has on one screen, and in full. The JSON result has them all.
const BRIEF_ROWS: usize = 5;
pub const FULL_ROWS: usize = 200;
const LOOPS: usize = 12;

pub fn count(value: impl Into<u64>) -> Text {
    Tone::Plain.count(value.into() as f64)
}

fn waste<T: Into<u64>>(noop: T, conflict: T, denied: T) -> [Text; 3] {
    [(Tone::Warning, noop), (Tone::Warning, conflict), (Tone::Bad, denied)]
        .map(|(tone, it)| tone.count(it.into() as f64))
}

fn totals(churn: &Churn) -> String {
    let counts = churn.counts();
    let sum = |metric, noun| plural(total(&counts, metric, &Scope::default()), noun);
    let mut text = format!(
        "{}{}: {}, {}, {} and {}.",
        if churn.reconciles.is_empty() { String::new() } else { sum(Metric::Reconciles, "reconcile") + " and " },
        sum(Metric::Requests, "request"),
        sum(Metric::Writes, "effective write"),
        sum(Metric::EmptyWrites, "empty write"),
        sum(Metric::Conflicts, "conflict"),
        sum(Metric::Denials, "denial"),
    );
    if churn.losses.pods_killed > 0 {
        let (killed, lost) = (sum(Metric::PodsKilled, "Pod"), sum(Metric::PodSecondsLost, "Pod-second"));
        text += &format!(" {killed} killed, {lost} lost.");
    }
    text
}

fn trigger(it: &Trigger) -> Text {
    if it.trigger == it.request { "its own write" } else { &it.trigger }.into()
}

/// The controllers' requests with the most wasted writes, each with what set off most of them.
fn wasteful(churn: &Churn) -> Table {
    let mut rows =
        Vec::from_iter(churn.requests.iter().filter(|row| row.counts.wasted() > 0 && row.component != "user"));
    rows.sort_by_key(|row| std::cmp::Reverse(row.counts.wasted()));
    let row = |row: &Requests| {
        let request = row.scope().to_string();
        let trigger = churn.triggers.iter().find(|it| it.request == request).map(trigger);
        let [noop, conflict, denied] = waste(row.counts.noop, row.counts.conflict, row.counts.denied);
        [request.into(), count(row.counts.count), noop, conflict, denied, trigger.unwrap_or_default()]
    };
    Table::new(
        ["request", "sent", "empty", "conflict", "denied", "main trigger"],
        rows.into_iter().take(BRIEF_ROWS).map(row),
    )
}

/// Worst first.
fn waste_by_controller(churn: &Churn) -> Table {
    let mut totals = BTreeMap::<_, [u64; 4]>::new();
    for row @ Requests { counts, .. } in &churn.requests {
        let controller = row.scope().to_string().split(' ').next().unwrap_or_default().to_owned();
        let own = [counts.count, counts.noop, counts.conflict, counts.denied];
        totals.entry(controller).or_default().iter_mut().zip(own).for_each(|(total, own)| *total += own);
    }
    let wasted = |[_, noop, conflict, denied]: [u64; 4]| noop + conflict + denied;
    let mut totals = Vec::from_iter(totals.into_iter().filter(|(_, it)| wasted(*it) > 0));
    totals.sort_by_key(|(_, it)| std::cmp::Reverse(wasted(*it)));
    let rows = totals.into_iter().map(|(controller, it @ [sent, noop, conflict, denied])| {
        let [noop, conflict, denied] = waste(noop, conflict, denied);
        [controller.into(), count(wasted(it)), noop, conflict, denied, count(sent)]
    });
    Table::new(["controller", "wasted", "empty", "conflict", "denied", "sent"], rows)
}

fn requests(churn: &Churn) -> Table {
    let header = ["request", "sent", "effective", "empty", "conflict", "denied", "webhooks", "throttled s"];
    let rows = churn.requests.iter().map(|row @ Requests { counts: it, .. }| {
        let [noop, conflict, denied] = waste(it.noop, it.conflict, it.denied);
        let (name, throttled) = (row.scope().to_string().into(), Tone::Plain.count(it.throttled_seconds));
        [name, count(it.count), count(it.effective), noop, conflict, denied, count(it.webhook_calls), throttled]
    });
    Table::new(header, rows)
}

fn listed<'a>(counts: impl IntoIterator<Item = (&'a String, &'a u64)>) -> Text {
    Vec::from_iter(counts.into_iter().map(|(name, count)| format!("{name} {count}"))).join(", ").into()
}

fn causes<'a>(churn: &Churn) -> Document<'a> {
    let triggers = churn.triggers.iter().map(|it| {
        let [noop, conflict, denied] = waste(it.noop, it.conflict, it.denied);
        [(&it.request).into(), trigger(it), noop, conflict, denied]
    });
    let triggers = Table::new(["request", "trigger", "empty", "conflict", "denied"], triggers);
    let loops = churn.loops.iter().map(|it| {
        [format!("{} ↺", it.through.join(" → ")).into(), count(it.turns), Tone::Warning.count(it.wasted as f64)]
    });
    let loops = Table::new(["loop", "turns", "wasted"], loops).section("Feedback loops", LOOPS);
    triggers.section("Wasted writes by trigger", FULL_ROWS).into_iter().chain(loops).collect()
}

fn objects<'a>(churn: &Churn) -> Document<'a> {
    let objects = churn.objects.iter().map(|busy| {
        let [noop, conflict, denied] = waste(busy.tally.noop, busy.tally.conflict, busy.tally.denied);
        [(&busy.object).into(), count(busy.tally.requests), noop, conflict, denied, count(busy.tally.reconciles)]
    });
    let objects = Table::new(["object", "requests", "empty", "conflict", "denied", "reconciles"], objects);
    let per_job = churn.per_job.iter().flat_map(|it| {
        [("requests", it.requests), ("wasted writes", it.wasted), ("reconciles", it.reconciles)].map(|(name, it)| {
            let [mean, median, p95, max] = [it.mean, it.median, it.p95, it.max].map(|value| number(Some(value)));
            [name.into(), mean, median, p95, max]
        })
    });
    let per_job = Table::new(["count", "mean", "median", "p95", "max"], per_job).section("Churn per job", FULL_ROWS);
    objects.section("Busiest objects", FULL_ROWS).into_iter().chain(per_job).collect()
}

/// `period` follows the heading.
pub fn churn<'a>(churn: &Churn, series: &Series, period: &str, is_full: bool) -> Document<'a> {
    let mut document = vec![Block::heading(format!("Churn{period}")), Block::paragraph(totals(churn))];
    if !is_full {
        document.extend(Some(wasteful(churn)).filter(|table| !table.rows.is_empty()).map(Block::Table));
        return document;
    }
    let floats = |counts: &[u64]| Vec::from_iter(counts.iter().map(|count| *count as f64));
    let interval = series.interval;
    let chart = |title, series| {
        Plot::Time(Chart {
            title: format!("{title} in each {interval} s"),
            interval,
            is_stacked: true,
            is_bytes: false,
            series,
        })
    };
    let writes = vec![
        ("effective", Tone::Plain, floats(&series.writes)),
        ("empty", Tone::Warning, floats(&series.empty)),
        ("refused", Tone::Bad, floats(&series.refused)),
    ];
    let reconciles = vec![("reconciles", Tone::Faint, floats(&series.reconciles))];
    document.push(Block::Plots(vec![chart("Writes", writes), chart("Reconciles", reconciles)]));
    document.extend(waste_by_controller(churn).section("Wasted writes by controller", FULL_ROWS));
    document.extend(requests(churn).section("Requests", FULL_ROWS));
    document.extend(causes(churn));
    let work = churn
        .controllers
        .iter()
        .map(|(name, it)| [name.into(), count(it.reconciles), count(it.idle), count(it.requeues), listed(&it.events)]);
    let work = Table::new(["controller", "reconciles", "idle", "requeues", "Events"], work);
    document.extend(work.section("Controllers", FULL_ROWS));
    let deliveries =
        churn.deliveries.iter().map(|(name, it)| [name.into(), count(it.values().sum::<u64>()), listed(it)]);
    document.extend(Table::new(["component", "events", "by resource"], deliveries).section("Watches", FULL_ROWS));
    document.extend(objects(churn));
    document
}
