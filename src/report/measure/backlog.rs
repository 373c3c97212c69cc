//! Each ClusterQueue's waiting Workloads and use of quota, over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{series::Gauge, stats::round};
use crate::api::{Key, Kind, Object, Str, Typed, Workload};

/// A result has the series of this many queues, those with the most waiting.
const MOST_QUEUES: usize = 32;

/// Means over the intervals of a [`Series`](super::series::Series).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QueueSeries {
    pub name: String,
    pub pending: Vec<f64>,
    pub reserved: BTreeMap<String, Vec<f64>>,
    pub nominal: BTreeMap<String, Vec<f64>>,
}

#[derive(Default)]
pub struct Backlogs {
    /// By LocalQueue, since a Workload may be stored before the LocalQueue that leads to its ClusterQueue.
    pending: BTreeMap<Key, Gauge>,
    cluster_queues: BTreeMap<Key, Str>,
}

/// The LocalQueue in which a Workload waits for quota.
fn waits_in(object: Option<&Object>) -> Option<Key> {
    let workload = object?.to::<Workload>()?;
    let waits = workload.status.admission.is_none() && workload.is_active() && !workload.is_finished();
    waits.then(|| Key::new(Kind::LocalQueue, workload.meta.namespace, workload.spec.queue_name))
}

impl Backlogs {
    /// Returns the change in the number of waiting Workloads.
    pub fn changed(&mut self, before: Option<&Object>, after: Option<&Object>, at: f64) -> f64 {
        if let (None, Some(object @ Object::LocalQueue(queue))) = (before, after) {
            self.cluster_queues.insert(object.key(), queue.spec.cluster_queue);
        }
        let (left, joined) = (waits_in(before), waits_in(after));
        for (queue, change) in [(left, -1.0), (joined, 1.0)].into_iter().filter(|_| left != joined) {
            queue.into_iter().for_each(|queue| self.pending.entry(queue).or_default().add(at, change));
        }
        f64::from(joined.is_some()) - f64::from(left.is_some())
    }

    /// `gauges` has what is reserved and what is offered, by ClusterQueue and resource.
    pub fn series(self, gauges: BTreeMap<(Str, Str), [Gauge; 2]>, end: f64) -> Vec<QueueSeries> {
        let idle = Gauge::default().means(end);
        let mut pending = BTreeMap::from_iter(gauges.keys().map(|(queue, _)| (*queue, idle.clone())));
        for (local, gauge) in self.pending {
            let Some(sums) = self.cluster_queues.get(&local).and_then(|queue| pending.get_mut(queue)) else { continue };
            sums.iter_mut().zip(gauge.means(end)).for_each(|(sum, mean)| *sum = round(*sum + mean));
        }
        let series =
            |(name, pending): (Str, _)| QueueSeries { name: name.to_string(), pending, ..QueueSeries::default() };
        let by_name = |a: &QueueSeries, b: &QueueSeries| alphanumeric_sort::compare_str(&a.name, &b.name);
        let waiting = |queue: &QueueSeries| queue.pending.iter().sum::<f64>();
        let mut queues = Vec::from_iter(pending.into_iter().map(series));
        queues.sort_by(|a, b| waiting(b).total_cmp(&waiting(a)).then_with(|| by_name(a, b)));
        queues.truncate(MOST_QUEUES);
        queues.sort_by(by_name);
        for ((name, resource), [reserved, nominal]) in gauges {
            let Some(queue) = queues.iter_mut().find(|queue| queue.name == name.as_str()) else { continue };
            queue.reserved.insert(resource.to_string(), reserved.means(end));
            queue.nominal.insert(resource.to_string(), nominal.means(end));
        }
        queues
    }
}
