//! Figures over time, in a fixed number of intervals that widen as a run goes on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{backlog::QueueSeries, quota::Quota, stats::round};
use crate::events::{Effect, Fact};

const INTERVALS: usize = 96;

/// Sums over equal intervals from the start of the run.
#[derive(Clone)]
pub struct Histogram {
    width: f64,
    sums: Vec<f64>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { width: 0.0625, sums: vec![0.0; INTERVALS] }
    }
}

impl Histogram {
    /// The interval of a time, after widening the intervals until there is one.
    fn reach(&mut self, at: f64) -> usize {
        while at >= self.width * INTERVALS as f64 {
            self.sums = self.sums.chunks(2).map(|pair| pair[0] + pair[1]).collect();
            self.sums.resize(INTERVALS, 0.0);
            self.width *= 2.0;
        }
        (at / self.width) as usize
    }

    fn count(&mut self, at: f64) {
        let interval = self.reach(at);
        self.sums[interval] += 1.0;
    }

    fn until(mut self, end: f64) -> Vec<f64> {
        let last = self.reach(end);
        self.sums.truncate(last + 1);
        self.sums
    }
}

/// A level that is integrated over time.
#[derive(Clone, Default)]
pub struct Gauge {
    level: f64,
    since: f64,
    areas: Histogram,
}

impl Gauge {
    pub fn add(&mut self, at: f64, change: f64) {
        let last = self.areas.reach(at);
        let width = self.areas.width;
        for interval in (self.since / width) as usize..=last {
            let start = interval as f64 * width;
            self.areas.sums[interval] += self.level * (at.min(start + width) - self.since.max(start));
        }
        (self.level, self.since) = (self.level + change, at);
    }

    /// The mean level in each interval.
    pub(super) fn means(mut self, end: f64) -> Vec<f64> {
        self.add(end, 0.0);
        let width = self.areas.width;
        let mean = |(area, interval): (f64, u32)| {
            let covered = width.min(end - f64::from(interval) * width);
            round(if covered > 0.0 { area / covered } else { self.level })
        };
        self.areas.until(end).into_iter().zip(0..).map(mean).collect()
    }
}

/// What is counted over time, by its place in [`Activity::counts`].
#[derive(Clone, Copy)]
enum Counted {
    Write,
    Empty,
    Refused,
    Reconcile,
}

#[derive(Default)]
pub struct Activity {
    counts: [Histogram; 4],
    /// What has happened since the last step and the last change of an object. A loop that changes nothing can go on
    /// for hours before it is judged, and would squeeze the rest of the run into one interval.
    unconfirmed: Vec<(Counted, f64)>,
    /// The time of the last thing that was counted.
    pub(super) end: f64,
}

impl Activity {
    pub fn count(&mut self, fact: &Fact, at: f64, is_in_tail: bool) {
        let counted = match fact {
            Fact::Began { .. } => Counted::Reconcile,
            Fact::Exchange(it) => match it.outcome {
                Effect::Stored | Effect::Removed | Effect::Unknown => Counted::Write,
                Effect::Empty => Counted::Empty,
                Effect::Refused(_) if it.request.is_write() => Counted::Refused,
                Effect::Refused(_) | Effect::Read => return,
            },
            _ => return,
        };
        self.unconfirmed.push((counted, at));
        if !is_in_tail || matches!(counted, Counted::Write) {
            self.unconfirmed.drain(..).for_each(|(counted, at)| self.counts[counted as usize].count(at));
            self.end = at;
        }
    }
}

/// One entry for each interval, up to the end of the last step or the last change of an object, if that is later.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Series {
    /// The length of an interval, in seconds.
    pub interval: f64,
    pub writes: Vec<u64>,
    pub empty: Vec<u64>,
    pub refused: Vec<u64>,
    pub reconciles: Vec<u64>,
    /// The mean number of Workloads that wait for quota.
    pub pending: Vec<f64>,
    /// By resource, the mean quota reserved and the mean nominal quota.
    pub reserved: BTreeMap<String, Vec<f64>>,
    pub nominal: BTreeMap<String, Vec<f64>>,
    #[serde(default)]
    pub queues: Vec<QueueSeries>,
}

impl Series {
    pub fn new(activity: Activity, quota: Quota, end: f64) -> Self {
        let mut whole = Histogram::default();
        whole.reach(end);
        let counts = |histogram: Histogram| histogram.until(end).into_iter().map(|sum| sum as u64).collect();
        let [writes, empty, refused, reconciles] = activity.counts.map(counts);
        let (mut reserved, mut nominal) = (BTreeMap::new(), BTreeMap::new());
        let (cluster, queues): (BTreeMap<_, _>, _) =
            quota.gauges.into_iter().partition(|((queue, _), _)| queue.is_empty());
        for ((_, resource), [used, total]) in cluster {
            reserved.insert(resource.to_string(), used.means(end));
            nominal.insert(resource.to_string(), total.means(end));
        }
        let (pending, queues) = (quota.pending.means(end), quota.backlogs.series(queues, end));
        Self { interval: whole.width, writes, empty, refused, reconciles, pending, reserved, nominal, queues }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widening_keeps_every_count_in_its_interval() {
        let mut histogram = Histogram::default();
        (0..1000).for_each(|second| histogram.count(f64::from(second)));
        assert_eq!(histogram.width, 16.0);
        assert_eq!(histogram.until(999.0), [vec![16.0; 62], vec![8.0]].concat());
    }

    #[test]
    fn a_gauge_gives_the_mean_level_of_each_interval() {
        let mut gauge = Gauge::default();
        gauge.add(0.5, 4.0);
        gauge.add(90.25, -2.0);
        let means = gauge.means(91.5);
        assert_eq!((means.len(), means[0], means[1], means[90], means[91]), (92, 2.0, 4.0, 2.5, 2.0));
    }
}
