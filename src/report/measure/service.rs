//! How well jobs were served: by class, size and queue, how evenly, and what preemption cost them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{jobs::Job, queueing::Waits, stats::round};

/// Some jobs under a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobGroup {
    pub name: String,
    #[serde(flatten)]
    pub waits: Waits,
}

/// The use of one resource by Pods that a preemption ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WorkLost {
    /// Cores, bytes or devices, times seconds.
    pub seconds: f64,
    /// Of the use by all Pods that have ended.
    pub share: f64,
}

/// Results that earlier releases saved have none of these fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub load_classes: Vec<JobGroup>,
    /// By what a job asks for of the [`leading_resource`], in steps that double.
    pub sizes: Vec<JobGroup>,
    pub queues: Vec<JobGroup>,
    /// Null with fewer than two queues, or if no job finished.
    pub fairness: Option<f64>,
    pub preemptions: u64,
    pub work_lost: BTreeMap<String, WorkLost>,
}

/// The resource that a cluster is most likely short of: a device, or else CPU.
pub fn leading_resource<'a>(resources: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    resources.min_by_key(|name| (!name.contains('/'), !name.contains("gpu"), *name != "cpu", *name))
}

fn grouped<'a, K: Ord>(jobs: &[&'a Job], key: impl Fn(&Job) -> Option<K>) -> BTreeMap<K, Vec<&'a Job>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &job in jobs {
        key(job).into_iter().for_each(|key| groups.entry(key).or_default().push(job));
    }
    groups
}

fn named<K: ToString>(groups: &BTreeMap<K, Vec<&Job>>) -> Vec<JobGroup> {
    let group = |(name, jobs): (&K, &Vec<&Job>)| JobGroup { name: name.to_string(), waits: Waits::new(jobs) };
    let mut groups = Vec::from_iter(groups.iter().map(group));
    groups.sort_by(|a, b| alphanumeric_sort::compare_str(&a.name, &b.name));
    groups
}

fn sizes(jobs: &[&Job], resource: Option<&str>) -> Vec<JobGroup> {
    let size = |job: &Job| match resource.map_or(job.demand.pods as f64, |it| job.demand.of(it)).ceil() as u64 {
        0 => Some(0),
        amount => amount.checked_next_power_of_two(),
    };
    let name = |most: u64| format!("{}{most} {}", if most == 0 { "" } else { "up to " }, resource.unwrap_or("Pods"));
    grouped(jobs, size).iter().map(|(most, jobs)| JobGroup { name: name(*most), waits: Waits::new(jobs) }).collect()
}

/// Jain's index over the queues' mean speeds. A job's speed is the reciprocal of its slowdown, and 0 if it never
/// finished, so a queue that starves lowers the index, where its missing waits would have raised it.
fn fairness<'a>(queues: impl Iterator<Item = &'a Vec<&'a Job>>) -> Option<f64> {
    let speed = |jobs: &Vec<&Job>| {
        jobs.iter().filter_map(|job| job.slowdown()).map(f64::recip).sum::<f64>() / jobs.len() as f64
    };
    let speeds = Vec::from_iter(queues.map(speed));
    let (sum, squares) = (speeds.iter().sum::<f64>(), speeds.iter().map(|speed| speed * speed).sum::<f64>());
    (speeds.len() > 1 && sum > 0.0).then(|| round(sum * sum / (speeds.len() as f64 * squares)))
}

fn work_lost(jobs: &[&Job], resource: &str) -> WorkLost {
    let work = |pod_seconds: fn(&Job) -> f64| -> f64 {
        jobs.iter().map(|job| pod_seconds(job) * job.demand.of(resource) / job.demand.pods.max(1) as f64).sum()
    };
    let (lost, all) = (work(|job| job.pod_seconds_preempted), work(|job| job.pod_seconds));
    WorkLost { seconds: round(lost), share: if all > 0.0 { round(lost / all) } else { 0.0 } }
}

impl Service {
    pub fn new(jobs: &[&Job]) -> Self {
        let asked = jobs.iter().flat_map(|job| &job.demand.requests).filter(|(_, amount)| *amount > 0.0);
        let resources = BTreeSet::from_iter(asked.map(|(name, _)| name.as_str()));
        let queues = grouped(jobs, |job| Some(job.queue).filter(|queue| !queue.is_empty()));
        Self {
            load_classes: named(&grouped(jobs, |job| Some(job.demand.class).filter(|class| !class.is_empty()))),
            sizes: sizes(jobs, leading_resource(resources.iter().copied())),
            queues: named(&queues),
            fairness: fairness(queues.values()),
            preemptions: jobs.iter().map(|job| u64::from(job.preemptions)).sum(),
            work_lost: resources.iter().map(|name| ((*name).to_owned(), work_lost(jobs, name))).collect(),
        }
    }

    /// Each group with the words that name it in a figure or a table. One that has every job says nothing new.
    pub fn groups(&self, jobs: usize) -> impl Iterator<Item = (String, &Waits)> {
        let kinds = [("class ", &self.load_classes), ("", &self.sizes), ("queue ", &self.queues)];
        let all = kinds
            .into_iter()
            .flat_map(|(kind, groups)| groups.iter().map(move |it| (format!("{kind}{}", it.name), &it.waits)));
        all.filter(move |(_, waits)| waits.jobs < jobs)
    }

    /// The figures of the whole cluster, whose jobs are `all`, and then those of each group.
    pub fn figures(&self, all: &Waits) -> Vec<(String, f64)> {
        if self.sizes.is_empty() {
            return Vec::new();
        }
        let mut figures = vec![("jobs-unfinished".to_owned(), all.jobs.saturating_sub(all.finished) as f64)];
        figures.extend(all.admission.map(|it| ("admission-mean".into(), it.mean)));
        for (name, summary) in [("completion", all.completion), ("slowdown", all.slowdown)] {
            let parts = summary.iter().flat_map(|it| [("mean", it.mean), ("median", it.median), ("p95", it.p95)]);
            figures.extend(parts.map(|(part, value)| (format!("{name}-{part}"), value)));
        }
        figures.extend(self.fairness.map(|index| ("fairness".into(), index)));
        figures.push(("preemptions".into(), self.preemptions as f64));
        for (resource, lost) in &self.work_lost {
            figures.extend([
                (format!("work-lost {resource}"), lost.share),
                (format!("work-lost-seconds {resource}"), lost.seconds),
            ]);
        }
        for (group, waits) in self.groups(all.jobs) {
            let own = [
                ("admission-mean", waits.admission.map(|it| it.mean)),
                ("admission-p95", waits.admission.map(|it| it.p95)),
                ("completion-mean", waits.completion.map(|it| it.mean)),
                ("slowdown-mean", waits.slowdown.map(|it| it.mean)),
            ];
            figures.extend(own.into_iter().filter_map(|(name, value)| Some((format!("{name} ({group})"), value?))));
        }
        figures
    }
}
