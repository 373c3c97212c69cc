//! Summaries of a set of numbers.

use serde::{Deserialize, Serialize};

/// Rounds to thousandths, which keeps results short and free of the last bits of a sum.
pub fn round(value: f64) -> f64 {
    // Adding zero turns the negative zero of an empty sum into zero.
    (value * 1000.0).round() / 1000.0 + 0.0
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub count: usize,
    pub min: f64,
    pub median: f64,
    pub p95: f64,
    pub max: f64,
    pub mean: f64,
    /// The sample standard deviation.
    pub deviation: f64,
}

impl Summary {
    /// Quantiles are by nearest rank, so each is a value that occurred.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values = Vec::from_iter(values);
        values.sort_unstable_by(f64::total_cmp);
        let (count, min, max) = (values.len(), *values.first()?, *values.last()?);
        let quantile = |percent: usize| round(values[(count * percent).div_ceil(100) - 1]);
        let mean = values.iter().sum::<f64>() / count as f64;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count.max(2) - 1) as f64;
        let [min, max, mean, deviation] = [min, max, mean, variance.sqrt()].map(round);
        Some(Self { count, min, median: quantile(50), p95: quantile(95), max, mean, deviation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let summary = Summary::of((1..=20).rev().map(f64::from)).unwrap();
        let expected =
            Summary { count: 20, min: 1.0, median: 10.0, p95: 19.0, max: 20.0, mean: 10.5, deviation: 5.916 };
        assert_eq!(summary, expected);
        assert_eq!(Summary::of([7.0]).map(|it| (it.median, it.p95, it.deviation)), Some((7.0, 7.0, 0.0)));
        assert_eq!(Summary::of([]), None);
    }
}
