//! Two results side by side, with the differences first.

mod page;
mod seeds;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::seeds::{Estimates, Sample};
use super::{
    experiment::rank,
    gate::{self, Change, Rows},
    measure::{causes::Trigger, stats::round, window::Window},
    render::{Block, Document, Report, Table, Text, Tone, junit::Case, number, plural},
    run::{Found, RunReport, Subject},
    saved::FORMAT,
    search::SearchReport,
};
use crate::{
    play::{Caveats, Verdict},
    scenario::budget::Metric,
};

/// How many rows a table of differences has on one screen.
const BRIEF_ROWS: usize = 8;
const NAMED_TRIGGERS: usize = 4;

/// What is compared of one result.
#[derive(Serialize)]
pub struct Side {
    #[serde(flatten)]
    pub subject: Subject,
    /// What tells it from the other side.
    label: String,
    verdict: Verdict,
    violations: Vec<Found>,
    #[serde(flatten)]
    caveats: Caveats,
    /// If it is of several runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seeds: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(skip)]
    samples: Vec<Sample>,
    #[serde(skip)]
    responses: BTreeMap<String, String>,
    #[serde(skip)]
    counts: Rows,
    #[serde(skip)]
    triggers: Vec<Trigger>,
    #[serde(skip)]
    figures: Vec<(String, f64)>,
    /// Those that a result of an earlier release lacks, which is no difference.
    #[serde(skip)]
    service: Vec<(String, f64)>,
}

/// Something that is named, on both sides.
#[derive(Serialize)]
struct Pair<T> {
    name: String,
    before: Option<T>,
    after: Option<T>,
    /// For means over seeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    estimates: Option<Estimates>,
}

impl<T: PartialEq> Pair<T> {
    fn differs(&self) -> bool {
        self.estimates.as_ref().map_or(self.before != self.after, Estimates::differ)
    }
}

#[derive(Serialize)]
struct Cause {
    request: String,
    trigger: String,
    metric: Metric,
    before: u64,
    after: u64,
}

#[derive(Serialize)]
pub struct Comparison {
    format: u32,
    before: Side,
    after: Side,
    /// The verdict, invariants and responses that differ.
    outcomes: Vec<Pair<String>>,
    /// The counts that differ, wasted writes first.
    differences: Vec<Change>,
    triggers: Vec<Cause>,
    /// Totals and queueing figures, those that differ first.
    figures: Vec<Pair<f64>>,
    #[serde(skip)]
    unchanged: Vec<Change>,
}

impl Side {
    fn new(subject: Subject, verdict: Verdict, violations: Vec<Found>, figures: Vec<(String, f64)>) -> Self {
        let (label, caveats, seeds, window, samples, responses, counts, triggers, service) = Default::default();
        Self {
            subject,
            label,
            verdict,
            violations,
            caveats,
            seeds,
            window,
            samples,
            responses,
            counts,
            triggers,
            figures,
            service,
        }
    }

    /// What may tell it from another: its name, each version, and each switch.
    fn traits(&self) -> Vec<String> {
        let versions = self.subject.cluster.iter().map(|(component, version)| format!("{component} {version}"));
        let switches = self
            .subject
            .switches()
            .map(|flag| flag.trim_start_matches('-').trim_start_matches("set ").trim_matches('\'').into());
        versions.chain(switches).chain([self.label.clone()]).collect()
    }

    fn outcomes(&self) -> Vec<(String, String)> {
        let broken = self
            .violations
            .iter()
            .map(|it| (it.invariant.clone(), if it.accepted { "broken (accepted)" } else { "broken" }.into()));
        let responses = self.responses.iter().map(|(label, it)| (format!("response to {label}"), it.clone()));
        [("verdict".into(), self.verdict.to_string())].into_iter().chain(broken).chain(responses).collect()
    }
}

impl From<RunReport> for Side {
    fn from(run: RunReport) -> Self {
        let (counts, figures) = (gate::rows(&run.counts()), [run.figures(), run.queueing.class_figures()].concat());
        let responses = run.responses.into_iter().map(|(label, it)| (label, format!("{} {}", it.code, it.message)));
        Self {
            label: run.seed.map(|seed| format!("seed {seed}")).unwrap_or_default(),
            responses: responses.collect(),
            counts,
            triggers: run.churn.triggers,
            service: run.queueing.service_figures(),
            window: run.queueing.window,
            caveats: run.caveats,
            ..Self::new(run.subject, run.verdict, run.violations, figures)
        }
    }
}

impl From<SearchReport> for Side {
    fn from(search: SearchReport) -> Self {
        let SearchReport { schedules, skipped, states, steps, .. } = search;
        let figures = [("schedules", schedules), ("skipped", skipped), ("states", states), ("work-steps", steps)];
        let figures = figures.map(|(name, count)| (name.into(), count as f64)).into();
        let found = search.violations.into_iter().map(|it| it.found).collect();
        Self { caveats: search.caveats, ..Self::new(search.subject, search.verdict, found, figures) }
    }
}

/// Each name once, in the order in which it first comes.
fn pairs<T: Clone>(before: &[(String, T)], after: &[(String, T)]) -> Vec<Pair<T>> {
    let sides = [before, after].map(|side| BTreeMap::from_iter(side.iter().map(|(name, value)| (name, value))));
    let mut seen = BTreeSet::new();
    let names = before.iter().chain(after).map(|(name, _)| name).filter(|name| seen.insert(*name));
    let value = |side: usize, name: &String| sides[side].get(name).copied().cloned();
    names
        .map(|name| Pair { name: name.clone(), before: value(0, name), after: value(1, name), estimates: None })
        .collect()
}

fn causes(before: &[Trigger], after: &[Trigger]) -> Vec<Cause> {
    let mut counts = BTreeMap::<_, [u64; 2]>::new();
    for (side, triggers) in [before, after].into_iter().enumerate() {
        for it in triggers {
            let waste =
                [(Metric::EmptyWrites, it.noop), (Metric::Conflicts, it.conflict), (Metric::Denials, it.denied)];
            waste.into_iter().for_each(|(metric, count)| {
                counts.entry((&it.request, metric, &it.trigger)).or_default()[side] = count
            });
        }
    }
    let cause = |((request, metric, trigger), [before, after]): ((&String, Metric, &String), [u64; 2])| Cause {
        request: request.clone(),
        metric,
        trigger: trigger.clone(),
        before,
        after,
    };
    let mut causes = Vec::from_iter(counts.into_iter().map(cause).filter(|it| it.before != it.after));
    causes.sort_by_key(|it| std::cmp::Reverse(it.before.abs_diff(it.after)));
    causes
}

/// Both values and their difference. A rise in waste is bad, and other changes are neither good nor bad.
fn cells(before: Option<f64>, after: Option<f64>, is_waste: bool) -> [Text; 3] {
    let change = before.zip(after).map_or(number(None), |(before, after)| match round(after - before) {
        0.0 => Tone::Faint.on("0"),
        change if is_waste => if change > 0.0 { Tone::Bad } else { Tone::Good }.on(format!("{change:+}")),
        change => format!("{change:+}").into(),
    });
    [number(before), number(after), change]
}

impl Comparison {
    pub fn new(mut before: Side, mut after: Side) -> Self {
        let traits = [before.traits(), after.traits()];
        let is_one_scenario = before.subject.scenario == after.subject.scenario;
        for (side, at, fallback) in [(&mut before, 0, "before"), (&mut after, 1, "after")] {
            let own = traits[at].iter().filter(|it| !it.is_empty() && !traits[1 - at].contains(it));
            side.label = match Vec::from_iter(own.cloned()).join(", ") {
                label if !label.is_empty() => label,
                _ if is_one_scenario => fallback.into(),
                _ => side.subject.scenario.clone(),
            };
        }
        let mut outcomes = pairs(&before.outcomes(), &after.outcomes());
        outcomes.retain(|it| it.before != it.after);
        let mut figures = pairs(&before.figures, &after.figures);
        figures.extend(
            pairs(&before.service, &after.service)
                .into_iter()
                .filter(|_| !before.service.is_empty() && !after.service.is_empty()),
        );
        let changes = gate::changes(&before.counts, &after.counts).into_iter();
        let (differences, unchanged) = changes.partition(|it| it.before != it.after);
        let triggers = causes(&before.triggers, &after.triggers);
        let mut comparison =
            Self { format: FORMAT, before, after, outcomes, differences, triggers, figures, unchanged };
        if !comparison.before.seeds.is_empty() {
            comparison.discount_noise();
        }
        comparison
            .figures
            .sort_by_key(|it| (!it.differs(), rank(&it.name).unwrap_or(usize::MAX), it.name.ends_with(')')));
        comparison
    }

    /// The greatest change in wasted writes, and what set those writes off.
    fn headline(&self) -> Option<String> {
        let Change { row, metric, before, after } = self.differences.first().filter(|it| it.metric.is_waste())?;
        let (way, what) = (if after > before { "rose" } else { "fell" }, metric.name().replace('-', " "));
        let causes = self
            .triggers
            .iter()
            .filter(|it| it.request == *row && it.metric == *metric && (it.after > it.before) == (after > before));
        let mut triggers =
            Vec::from_iter(causes.map(|it| format!("{} ({})", it.trigger, it.before.abs_diff(it.after))));
        if triggers.len() > NAMED_TRIGGERS {
            triggers.splice(NAMED_TRIGGERS.., [format!("and {} more", triggers.len() - NAMED_TRIGGERS)]);
        }
        let triggers = if triggers.is_empty() { String::new() } else { format!(" Triggers: {}.", triggers.join(", ")) };
        Some(format!("{row}: {what} {way} from {before} to {after}.{triggers}"))
    }

    fn counts<'a>(&self, changes: impl Iterator<Item = &'a Change>) -> Table {
        let rows = changes.map(|it| {
            let [before, after, change] = cells(Some(it.before), Some(it.after), it.metric.is_waste());
            [(&it.row).into(), it.metric.name().into(), before, after, change]
        });
        Table::new(["row", "metric", &self.before.label, &self.after.label, "change"], rows)
    }

    /// How many differences there are.
    fn count(&self) -> usize {
        let figures = self.figures.iter().filter(|it| it.differs()).count();
        self.outcomes.len() + self.differences.len() + self.triggers.len() + figures
    }

    fn title<'a>(&self) -> Block<'a> {
        let (before, after) = (&self.before, &self.after);
        let verdict = match self.count() {
            0 if !before.seeds.is_empty() => Tone::Good.on("no differences beyond noise"),
            0 => Tone::Good.on("no differences"),
            count => Tone::Warning.on(plural(count, "difference")),
        };
        let mut names = vec![before.subject.scenario.as_str(), &after.subject.scenario];
        names.dedup();
        let detail = format!("{} ({}) against {} ({})", before.label, before.verdict, after.label, after.verdict);
        Block::Title { name: names.join(" and "), verdict, detail }
    }
}

impl Report for Comparison {
    fn document(&self, is_full: bool) -> Document<'_> {
        let (left, right) = (self.before.label.as_str(), self.after.label.as_str());
        let most = if is_full { usize::MAX } else { BRIEF_ROWS };
        let mut document = vec![self.title()];
        document.extend(self.headline().map(Block::paragraph));
        document.extend(self.method().map(|method| Block::Paragraph(Tone::Faint.on(method))));
        let outcomes = self.outcomes.iter().map(|it| {
            let [before, after] = [&it.before, &it.after].map(|it| it.as_ref().map_or(number(None), Text::from));
            [(&it.name).into(), before, after]
        });
        document.extend(Table::new(["", left, right], outcomes).section("Outcome", usize::MAX));
        document.extend(Caveats::union([&self.before.caveats, &self.after.caveats]).document(is_full));
        let differences = |is_waste| self.differences.iter().filter(move |it| it.metric.is_waste() == is_waste);
        document.extend(self.counts(differences(true)).section("Wasted writes", most));
        let triggers = self.triggers.iter().map(|it| {
            let [before, after, change] = cells(Some(it.before as f64), Some(it.after as f64), true);
            [(&it.request).into(), it.metric.name().into(), (&it.trigger).into(), before, after, change]
        });
        document.extend(
            Table::new(["request", "metric", "trigger", left, right, "change"], triggers)
                .section("Their triggers", most),
        );
        document.extend(self.counts(differences(false)).section("Other counts", most));
        let figures = self
            .figures
            .iter()
            .filter(|it| is_full || it.differs() || it.estimates.is_some() && rank(&it.name).is_some())
            .map(|it| {
                let [before, after, change] =
                    it.estimates.as_ref().map_or_else(|| cells(it.before, it.after, false), Estimates::cells);
                [(&it.name).into(), before, after, change]
            });
        let figures = Table::new(["figure", left, right, "change"], figures);
        document.extend(figures.section("Totals and queueing", most.saturating_mul(3)));
        document.extend(
            self.counts(self.unchanged.iter().filter(|_| is_full))
                .section(if self.before.seeds.is_empty() { "Unchanged" } else { "Within the noise" }, most),
        );
        document
    }

    fn page(&self) -> Document<'_> {
        self.summarised()
    }

    /// A comparison informs, and gates nothing.
    fn cases(&self) -> Vec<Case> {
        vec![Case::new(&self.after.subject.scenario, self.after.verdict, None, &self.document(false))]
    }
}

/// One comparison for each scenario of two saved folders.
impl Report for Vec<Comparison> {
    fn document(&self, is_full: bool) -> Document<'_> {
        let mut ordered = Vec::from_iter(self);
        ordered.sort_by_key(|it| (it.outcomes.is_empty(), it.differences.is_empty()));
        ordered.into_iter().flat_map(|it| it.document(is_full)).collect()
    }

    fn page(&self) -> Document<'_> {
        page::of_several(self)
    }

    fn cases(&self) -> Vec<Case> {
        self.iter().flat_map(Comparison::cases).collect()
    }
}
