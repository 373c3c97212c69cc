//! Sides that each have several seeds, whose means differ only where that is more than noise.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use super::{Comparison, Side};
use crate::{
    play::{Caveats, Verdict},
    report::{
        experiment::{
            rank,
            statistics::{self, Estimate, MeanDifference},
            with_margin,
        },
        gate::{self, Change, Rows},
        measure::stats::round,
        render::{Text, number},
        run::RunReport,
    },
};

/// The numbers of one run.
pub struct Sample {
    seed: Option<u64>,
    figures: BTreeMap<String, f64>,
    counts: Rows,
}

/// What the seeds say of one figure.
#[derive(Serialize)]
pub struct Estimates {
    before: Option<Estimate>,
    after: Option<Estimate>,
    difference: Option<MeanDifference>,
    /// Every run of one side has the figure, and none of the other.
    #[serde(skip)]
    is_one_sided: bool,
}

impl Estimates {
    pub fn differ(&self) -> bool {
        self.is_one_sided || self.difference.is_some_and(|difference| difference.significant)
    }

    pub fn cells(&self) -> [Text; 3] {
        let [before, after] =
            [self.before, self.after].map(|it| it.map_or(number(None), |it| with_margin(&it, false).into()));
        [before, after, self.difference.map_or(number(None), |difference| difference.text())]
    }
}

fn means(samples: &[Sample]) -> Rows {
    let mut means = Rows::new();
    for (row, counts) in samples.iter().flat_map(|sample| &sample.counts) {
        counts
            .iter()
            .for_each(|(metric, count)| *means.entry(row.clone()).or_default().entry(*metric).or_default() += count);
    }
    means.values_mut().flat_map(BTreeMap::values_mut).for_each(|sum| *sum = round(*sum / samples.len() as f64));
    means
}

impl Side {
    /// Of one scenario's runs. One that ended early counts for the verdict, and not for the means.
    pub fn of_seeds(runs: Vec<RunReport>) -> Option<Self> {
        let is = |verdict| runs.iter().any(|run| run.verdict == verdict).then_some(verdict);
        let verdict = is(Verdict::Violated).or(is(Verdict::Inconclusive)).unwrap_or(Verdict::Holds);
        let found = runs.iter().flat_map(|run| &run.violations).unique_by(|it| (&it.invariant, it.accepted));
        let (violations, caveats) = (found.cloned().collect(), Caveats::union(runs.iter().map(|run| &run.caveats)));
        let seeds = runs.iter().filter_map(|run| run.seed).collect();
        let sides = Vec::from_iter(runs.into_iter().map(|run| (run.seed, run.limit.is_none(), Self::from(run))));
        let ended = || sides.iter().filter(|(_, has_ended, _)| *has_ended);
        let samples = Vec::from_iter(ended().map(|(seed, _, side)| Sample {
            seed: *seed,
            figures: side.figures.iter().chain(&side.service).cloned().collect(),
            counts: side.counts.clone(),
        }));
        let mean = |name: &String| {
            let values = samples.iter().filter_map(|sample| sample.figures.get(name).copied());
            Some((name.clone(), round(Estimate::of(values)?.mean)))
        };
        let means_of = |figures: fn(&Self) -> &Vec<(String, f64)>| {
            Vec::from_iter(ended().flat_map(|(.., side)| figures(side)).map(|(name, _)| name).unique().filter_map(mean))
        };
        let (figures, service) = (means_of(|side| &side.figures), means_of(|side| &side.service));
        let mut responses = sides.first()?.2.responses.clone();
        responses.retain(|label, response| sides.iter().all(|(.., side)| side.responses.get(label) == Some(response)));
        let (counts, (.., first)) = (means(&samples), sides.into_iter().next()?);
        let (label, triggers) = Default::default();
        Some(Self {
            label,
            verdict,
            violations,
            caveats,
            seeds,
            responses,
            counts,
            triggers,
            figures,
            service,
            samples,
            ..first
        })
    }
}

impl Comparison {
    /// Keeps as differences only those that stand out from the noise. Equal seeds are compared one by one.
    pub(super) fn discount_noise(&mut self) {
        let sides = [&self.before.samples, &self.after.samples];
        let paired = self.before.seeds == self.after.seeds;
        let shared = BTreeSet::from_iter(
            sides[0].iter().map(|it| it.seed).filter(|seed| sides[1].iter().any(|it| it.seed == *seed)),
        );
        let difference = |value: &dyn Fn(&Sample) -> Option<f64>| {
            let [before, after] = sides
                .map(|side| Vec::from_iter(side.iter().filter(|it| !paired || shared.contains(&it.seed)).map(value)));
            MeanDifference::of(&before, &after, paired)
        };
        for figure in &mut self.figures {
            let value = |sample: &Sample| sample.figures.get(&figure.name).copied();
            let [before, after] = sides.map(|side| Estimate::of(side.iter().filter_map(value)));
            let runs = [before, after].map(|it| it.map_or(0, |it| it.runs));
            let is_one_sided = runs == [sides[0].len(), 0] || runs == [0, sides[1].len()];
            figure.estimates = Some(Estimates { before, after, difference: difference(&value), is_one_sided });
        }
        let changes = gate::changes(&self.before.counts, &self.after.counts).into_iter().map(|change| {
            let count = |it: &Sample| {
                Some(it.counts.get(&change.row).and_then(|row| row.get(&change.metric)).map_or(0.0, |it| *it))
            };
            (difference(&count), change)
        });
        let mut changes: Vec<(_, Change)> = changes.collect();
        let figures = self
            .figures
            .iter_mut()
            .filter_map(|it| Some((rank(&it.name).is_some(), it.estimates.as_mut()?.difference.as_mut()?)));
        statistics::mark(figures.chain(changes.iter_mut().filter_map(|(it, _)| Some((false, it.as_mut()?)))));
        (self.differences, self.unchanged) = changes.into_iter().partition_map(|(difference, change)| {
            if difference.is_some_and(|it| it.significant) {
                itertools::Either::Left(change)
            } else {
                itertools::Either::Right(change)
            }
        });
    }

    /// How the sides were compared, if they have seeds.
    pub(super) fn method(&self) -> Option<String> {
        let (before, after) = (&self.before.seeds, &self.after.seeds);
        let how = if before == after { "compared seed by seed" } else { "which are not the same seeds" };
        let text = format!(
            "Means over {} and {} seeds, {how}, ± their 95% intervals. {}",
            before.len(),
            after.len(),
            MeanDifference::STAR
        );
        (!before.is_empty()).then_some(text)
    }
}
