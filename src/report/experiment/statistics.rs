//! Means over seeds with Student's intervals, their differences, and which of those are more than noise.

use serde::{Deserialize, Serialize};
use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

/// The chance that an interval misses, and that any of the differences between two equal settings is called real.
pub const RISK: f64 = 0.05;

/// A mean with its 95% interval, which takes two runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub runs: usize,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

/// One mean less another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeanDifference {
    #[serde(flatten)]
    pub estimate: Estimate,
    /// It is taken seed by seed.
    pub paired: bool,
    /// It stands out from the noise, even among all the figures that were compared.
    pub significant: bool,
    /// The chance of one this large if there were none.
    #[serde(skip)]
    p: f64,
}

/// A mean, the variance of that mean, and the degrees of freedom of the variance.
struct Mean {
    runs: usize,
    value: f64,
    variance: f64,
    freedom: f64,
}

/// Rounds to millionths, which keeps results free of the last bits of a platform's mathematics.
fn round(value: f64) -> f64 {
    (value * 1e6).round() / 1e6 + 0.0
}

impl Mean {
    fn of(values: &[f64]) -> Option<Self> {
        let runs = Some(values.len()).filter(|runs| *runs > 0)?;
        let variance = if runs > 1 { values.variance().max(0.0) / runs as f64 } else { 0.0 };
        Some(Self { runs, value: values.mean(), variance, freedom: runs as f64 - 1.0 })
    }

    /// By Welch's method, for runs that have nothing in common.
    fn less(&self, other: &Self) -> Self {
        let (variance, least) = (self.variance + other.variance, self.freedom.min(other.freedom));
        let spread = self.variance.powi(2) / self.freedom + other.variance.powi(2) / other.freedom;
        let freedom = if least > 0.0 && spread > 0.0 { variance.powi(2) / spread } else { least };
        Self { runs: self.runs.min(other.runs), value: self.value - other.value, variance, freedom }
    }

    fn student(&self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.freedom).ok()
    }

    fn estimate(&self) -> Estimate {
        let margin = self.student().map(|it| it.inverse_cdf(1.0 - RISK / 2.0) * self.variance.sqrt());
        let [low, high] = [-1.0, 1.0].map(|side| margin.map(|margin| round(self.value + side * margin)));
        Estimate { runs: self.runs, mean: round(self.value), low, high }
    }

    /// A few counts may well differ by the same amount by chance. So the variance is taken to be no less than that of
    /// rounding to the `grain` in which the figure comes.
    fn p(&self, grain: f64) -> f64 {
        let error = self.variance.max(grain * grain / 6.0 / self.runs as f64).sqrt();
        self.student().map_or(1.0, |it| 2.0 * it.sf((self.value / error).abs()))
    }
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        Mean::of(&Vec::from_iter(values)).map(|mean| mean.estimate())
    }

    /// Half the width of the interval.
    pub fn margin(&self) -> Option<f64> {
        Some((self.high? - self.low?) / 2.0)
    }
}

impl MeanDifference {
    /// Each side has a value for each of its runs that has the figure. With `paired`, runs in one position have one seed.
    pub fn of(before: &[Option<f64>], after: &[Option<f64>], paired: bool) -> Option<Self> {
        let mean = if paired {
            Mean::of(&Vec::from_iter(
                before.iter().zip(after).filter_map(|(before, after)| Some((*after)? - (*before)?)),
            ))?
        } else {
            let [before, after] = [before, after].map(|side| Mean::of(&Vec::from_iter(side.iter().flatten().copied())));
            after?.less(&before?)
        };
        let is_count = before.iter().chain(after).flatten().all(|value| value.fract() == 0.0);
        Some(Self {
            estimate: mean.estimate(),
            paired,
            significant: false,
            p: mean.p(if is_count { 1.0 } else { 0.001 }),
        })
    }
}

/// Marks the significant ones of all the differences between two settings, each with whether it is a main figure's.
/// The few main figures and the many others each get half of the risk, and share it by Holm's method.
pub fn mark<'a>(differences: impl Iterator<Item = (bool, &'a mut MeanDifference)>) {
    let varying =
        differences.filter(|(_, it)| it.estimate.mean != 0.0 || it.estimate.margin().is_some_and(|it| it > 0.0));
    let families: (Vec<_>, Vec<_>) = varying.partition(|(is_main, _)| *is_main);
    for mut family in <[_; 2]>::from(families) {
        family.sort_by(|(_, a), (_, b)| a.p.total_cmp(&b.p));
        let left = (1..=family.len()).rev();
        let passing = family.into_iter().zip(left).take_while(|((_, it), left)| it.p * *left as f64 <= RISK / 2.0);
        passing.for_each(|((_, difference), _)| difference.significant = true);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rand_distr::{Exp1, StandardNormal};

    use super::*;

    const TRIALS: usize = 2000;

    fn normal(rng: &mut ChaCha8Rng, runs: usize, mean: f64, deviation: f64) -> Vec<Option<f64>> {
        (0..runs).map(|_| Some(mean + deviation * rng.sample::<f64, _>(StandardNormal))).collect()
    }

    /// The share of trials whose interval has the true value in it.
    fn coverage(truth: f64, mut trial: impl FnMut(&mut ChaCha8Rng) -> Estimate) -> f64 {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        (0..TRIALS).map(|_| trial(rng)).filter(|it| it.low <= Some(truth) && Some(truth) <= it.high).count() as f64
            / TRIALS as f64
    }

    #[test]
    fn an_interval_is_students() {
        // The tables give 2.776445 for four degrees of freedom, and the standard error is the root of a half.
        let estimate = Estimate::of([1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        assert_eq!(estimate, Estimate { runs: 5, mean: 3.0, low: Some(1.036757), high: Some(4.963243) });
        assert_eq!(Estimate::of([7.0]), Some(Estimate { runs: 1, mean: 7.0, low: None, high: None }));
    }

    #[test]
    fn intervals_cover_the_truth_nineteen_times_in_twenty() {
        for runs in [2, 5, 20] {
            let mean = coverage(3.0, |rng| Estimate::of(normal(rng, runs, 3.0, 2.0).into_iter().flatten()).unwrap());
            let paired = coverage(1.0, |rng| {
                let before = normal(rng, runs, 0.0, 50.0);
                let after =
                    Vec::from_iter(normal(rng, runs, 1.0, 1.0).iter().zip(&before).map(|(a, b)| Some((*a)? + (*b)?)));
                MeanDifference::of(&before, &after, true).unwrap().estimate
            });
            assert!([mean, paired].iter().all(|share| (0.935..0.965).contains(share)), "{runs}: {mean} {paired}");
        }
        let unpaired = coverage(1.0, |rng| {
            MeanDifference::of(&normal(rng, 8, 0.0, 5.0), &normal(rng, 20, 1.0, 1.0), false).unwrap().estimate
        });
        assert!((0.935..0.965).contains(&unpaired), "{unpaired}");
    }

    #[test]
    fn a_skewed_figure_is_covered_nine_times_in_ten_with_twenty_seeds() {
        let share = coverage(1.0, |rng| Estimate::of((0..20).map(|_| rng.sample::<f64, _>(Exp1))).unwrap());
        assert!((0.9..0.95).contains(&share), "{share}");
    }

    #[test]
    fn of_many_figures_the_one_that_differs_is_marked_and_noise_seldom_is() {
        let (rng, mut found, mut alarms) = (&mut ChaCha8Rng::seed_from_u64(2), 0, 0);
        for _ in 0..200 {
            let mut figure =
                |shift| MeanDifference::of(&normal(rng, 10, 0.0, 1.0), &normal(rng, 10, shift, 1.0), true).unwrap();
            let mut all = Vec::from_iter((0..40).map(|at| figure(if at == 0 { 4.0 } else { 0.0 })));
            mark(all.iter_mut().enumerate().map(|(at, it)| (at < 8, it)));
            found += usize::from(all[0].significant);
            alarms += usize::from(all[1..].iter().any(|it| it.significant));
        }
        assert!(found >= 198 && alarms <= 16, "{found} found, {alarms} false alarms");
    }

    #[test]
    fn counts_that_differ_alike_in_two_seeds_prove_nothing_and_in_ten_they_do() {
        let is_marked = |runs| {
            let mut difference = MeanDifference::of(&vec![Some(4.0); runs], &vec![Some(5.0); runs], true).unwrap();
            mark([(true, &mut difference)].into_iter());
            difference.significant
        };
        assert_eq!([1, 2, 10].map(is_marked), [false, false, true]);
    }
}
