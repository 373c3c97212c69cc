//! A run's queueing figures, as paragraphs, tables and charts.

use std::collections::BTreeMap;

use super::{
    measure::{
        queueing::{Queueing, Waits},
        series::Series,
        service::leading_resource,
        stats::{Summary, round},
    },
    render::{
        Block, Document, Table, Text, Tone, number,
        plot::{Chart, Plot},
        plural,
    },
    tables::{FULL_ROWS, count},
};

fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// Bytes are given as a manifest would give them.
fn amount(resource: &str, value: f64) -> Text {
    let units = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)].map(|(unit, bits)| (unit, value / 2_f64.powi(bits)));
    let unit = units.into_iter().find(|(_, count)| is_bytes(resource) && *count >= 1.0);
    unit.map_or(number(Some(value)), |(unit, count)| format!("{}{unit}", round(count)).into())
}

fn percent(share: f64) -> String {
    format!("{}%", round(share * 100.0))
}

fn overview(queueing: &Queueing) -> String {
    let Waits { jobs, unadmitted, finished, evictions, admission, .. } = queueing.all;
    let (jobs, evictions) = (plural(jobs, "job"), plural(evictions, "eviction"));
    let mut text = format!("{jobs}: {finished} finished, {unadmitted} never admitted, {evictions}.");
    if let Some(Summary { median, p95, max, .. }) = admission {
        text += &format!(" Time to admission: median {median} s, p95 {p95} s, max {max} s.");
    }
    text.extend(queueing.makespan.map(|seconds| format!(" Makespan {seconds} s.")));
    let whole = queueing.quota.iter().filter(|it| it.queue.is_empty());
    let uses = Vec::from_iter(whole.filter_map(|it| Some(format!("{} {}", it.resource, percent(it.mean_use?)))));
    text.extend((!uses.is_empty()).then(|| format!(" Quota use: {}.", uses.join(", "))));
    text
}

fn service(Queueing { all, service, .. }: &Queueing) -> Option<String> {
    let (completion, slowdown) = all.completion.zip(all.slowdown)?;
    let mut text = format!("Mean completion time {} s, mean slowdown {}.", completion.mean, slowdown.mean);
    text.extend(service.fairness.map(|index| format!(" Fairness between queues {index}.")));
    let resource = leading_resource(service.work_lost.keys().map(String::as_str)).filter(|_| service.preemptions > 0);
    text.extend(resource.map(|resource| {
        let (preemptions, share) = (plural(service.preemptions, "preemption"), service.work_lost[resource].share);
        format!(" {preemptions} cost {} of the work on {resource}.", percent(share))
    }));
    Some(text)
}

/// A table's heading, and what it has of each group.
type Measure = (&'static str, fn(&Waits) -> Option<Summary>);

fn waits<'a>(queueing: &Queueing) -> Document<'a> {
    let has_queues = queueing.classes.len() > queueing.priorities.len();
    let priorities = queueing.priorities.iter().filter(|_| has_queues).chain(&queueing.classes);
    let groups = queueing.service.groups(queueing.all.jobs).filter(|(name, _)| !name.starts_with("queue "));
    let groups = Vec::from_iter(groups.chain(priorities.map(|class| (class.name(), &class.waits))));
    let measures: [Measure; 5] = [
        ("Seconds to admission", |it| it.admission),
        ("Seconds to the last admission", |it| it.last_admission),
        ("Seconds to the first running Pod", |it| it.first_pod),
        ("Seconds to completion", |it| it.completion),
        ("Bounded slowdown", |it| it.slowdown),
    ];
    let tables = measures.into_iter().filter(|(heading, _)| !heading.contains("last") || queueing.all.evictions > 0);
    let section = |(heading, of): Measure| {
        let rows = groups.iter().filter_map(|(name, waits)| {
            let it = of(waits)?;
            let [mean, median, p95, max] = [it.mean, it.median, it.p95, it.max].map(|value| number(Some(value)));
            Some([
                name.into(),
                format!("{} of {}", it.count, waits.jobs).into(),
                mean,
                median,
                p95,
                max,
                count(waits.evictions),
            ])
        });
        Table::new(["group", "jobs", "mean", "median", "p95", "max", "evictions"], rows).section(heading, FULL_ROWS)
    };
    tables.flat_map(section).collect()
}

type Levels = BTreeMap<String, Vec<f64>>;

/// The quota of each resource and the waiting Workloads, of the whole cluster or of one queue.
fn charts(place: &str, interval: f64, reserved: &Levels, nominal: &Levels, pending: &[f64]) -> Vec<Plot> {
    let chart = |title: String, is_bytes, series| {
        Plot::Time(Chart { title: title + place, interval, is_stacked: false, is_bytes, series })
    };
    let quota = reserved.iter().zip(nominal.values()).map(|((resource, reserved), nominal)| {
        let levels = vec![("reserved", Tone::Plain, reserved.clone()), ("nominal", Tone::Faint, nominal.clone())];
        chart(format!("Quota of {resource}"), is_bytes(resource), levels)
    });
    quota
        .chain([chart("Waiting Workloads".into(), false, vec![("waiting", Tone::Warning, pending.to_vec())])])
        .collect()
}

/// The charts of each queue, where there are several.
pub fn queues<'a>(Series { interval, queues, .. }: &Series) -> Document<'a> {
    let each = queues
        .iter()
        .flat_map(|it| charts(&format!(" in {}", it.name), *interval, &it.reserved, &it.nominal, &it.pending));
    if queues.len() > 1 {
        vec![Block::heading("Each queue over time"), Block::Plots(each.collect())]
    } else {
        Vec::new()
    }
}

/// `period` follows the heading, unless there is a window.
pub fn document<'a>(queueing: &Queueing, series: &Series, period: &str, is_full: bool) -> Document<'a> {
    if queueing.all.jobs == 0 {
        let remark = |window| Block::Paragraph(Tone::Warning.on(format!("No job was created in the window {window}.")));
        return Vec::from_iter(queueing.window.map(remark));
    }
    let period = queueing.window.map_or(period.into(), |window| format!(" in the window {window}"));
    let mut document = vec![Block::heading(format!("Queueing{period}")), Block::paragraph(overview(queueing))];
    // Means over a few jobs that were written out by hand are not worth a line of one screen.
    let is_load = !queueing.service.load_classes.is_empty();
    document.extend(service(queueing).filter(|_| is_full || is_load).map(Block::paragraph));
    if !is_full {
        return document;
    }
    let Series { interval, reserved, nominal, pending, .. } = series;
    document.extend((!reserved.is_empty()).then(|| Block::Plots(charts("", *interval, reserved, nominal, pending))));
    document.extend(waits(queueing));
    let quota = queueing.quota.iter().map(|it| {
        let [nominal, reserved, peak] = [it.nominal, it.reserved, it.peak].map(|value| amount(&it.resource, value));
        let queue = if it.queue.is_empty() { "(all)" } else { &it.queue };
        let [share, reported] =
            [it.mean_use, it.reported_use].map(|it| it.map_or(number(None), |it| percent(it).into()));
        [queue.into(), (&it.resource).into(), nominal, reserved, peak, share, reported]
    });
    let quota = Table::new(["queue", "resource", "nominal", "mean reserved", "peak", "use", "reported use"], quota);
    document.extend(quota.section("Quota", FULL_ROWS));
    document
}
