//! How long jobs waited, over the whole run or a window of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    jobs::{Job, Ledger},
    quota::QuotaUse,
    service::Service,
    stats::{Summary, round},
    window::Window,
};

/// Waits are in seconds from a job's creation, and cover the jobs that got that far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waits {
    pub jobs: usize,
    /// Jobs that asked for a queue and were never admitted.
    pub unadmitted: usize,
    pub finished: usize,
    pub evictions: u64,
    pub admission: Option<Summary>,
    pub last_admission: Option<Summary>,
    pub first_pod: Option<Summary>,
    pub completion: Option<Summary>,
    /// Not a time, but the completion time over the runtime.
    pub slowdown: Option<Summary>,
}

/// The jobs of one priority, in one ClusterQueue or in all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Class {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub priority: i32,
    #[serde(flatten)]
    pub waits: Waits,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Queueing {
    pub all: Waits,
    pub priorities: Vec<Class>,
    pub classes: Vec<Class>,
    pub quota: Vec<QuotaUse>,
    /// From the first job's creation to the last one's end. Null while any job is left.
    pub makespan: Option<f64>,
    /// All but the makespan cover only the jobs that were created in this, and the quota that was used in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    #[serde(flatten)]
    pub service: Service,
}

impl Waits {
    pub fn new(jobs: &[&Job]) -> Self {
        let waits =
            |until: fn(&Job) -> Option<f64>| Summary::of(jobs.iter().filter_map(|job| Some(until(job)? - job.created)));
        Self {
            jobs: jobs.len(),
            unadmitted: jobs.iter().filter(|job| job.is_unadmitted()).count(),
            finished: jobs.iter().filter(|job| job.finished.is_some()).count(),
            evictions: jobs.iter().map(|job| u64::from(job.evictions)).sum(),
            admission: waits(|job| job.admitted),
            last_admission: waits(|job| job.last_admitted),
            first_pod: waits(|job| job.first_pod),
            completion: waits(|job| job.finished),
            slowdown: Summary::of(jobs.iter().filter_map(|job| job.slowdown())),
        }
    }

    fn figures(&self, of: &str, figures: &mut Vec<(String, f64)>) {
        for (name, summary) in [("admission", self.admission), ("first-pod", self.first_pod)] {
            let parts = summary.iter().flat_map(|it| [("median", it.median), ("p95", it.p95), ("max", it.max)]);
            figures.extend(parts.map(|(part, seconds)| (format!("{name}-{part}{of}"), seconds)));
        }
    }
}

impl Class {
    pub fn name(&self) -> String {
        match self.queue.as_deref() {
            None => format!("priority {}", self.priority),
            Some("") => format!("no queue, priority {}", self.priority),
            Some(queue) => format!("{queue}, priority {}", self.priority),
        }
    }
}

/// Groups jobs by priority, highest first, and by queue if that is asked for.
fn classes(jobs: &[&Job], by_queue: bool) -> Vec<Class> {
    let mut groups = BTreeMap::<_, Vec<&Job>>::new();
    for &job in jobs {
        groups.entry((by_queue.then_some(job.queue), std::cmp::Reverse(job.priority))).or_default().push(job);
    }
    let class = |jobs: Vec<&Job>| Class {
        queue: by_queue.then(|| jobs[0].queue.to_string()),
        priority: jobs[0].priority,
        waits: Waits::new(&jobs),
    };
    let mut classes = Vec::from_iter(groups.into_values().map(class));
    classes.sort_by(|a, b| {
        alphanumeric_sort::compare_str(a.queue.as_deref().unwrap_or_default(), b.queue.as_deref().unwrap_or_default())
    });
    classes
}

impl Queueing {
    pub fn new(ledger: &Ledger, quota: Vec<QuotaUse>, (start, end): (f64, f64), window: Option<Window>) -> Self {
        let is_over = !ledger.jobs.is_empty() && ledger.jobs.iter().all(|job| job.ended().is_some());
        let jobs = &Vec::from_iter(ledger.jobs.iter().filter(|job| window.unwrap_or_default().contains(job.created)));
        Self {
            all: Waits::new(jobs),
            priorities: classes(jobs, false),
            classes: classes(jobs, true),
            quota,
            makespan: is_over.then(|| round(end - start)),
            window,
            service: Service::new(jobs),
        }
    }

    pub fn covers(&self, job: &Job) -> bool {
        self.window.unwrap_or_default().contains(job.created)
    }

    /// The figures of [`Service`], of which a result that an earlier release saved has none.
    pub fn service_figures(&self) -> Vec<(String, f64)> {
        self.service.figures(&self.all)
    }

    /// The figures of the whole cluster, by name.
    pub fn figures(&self) -> Vec<(String, f64)> {
        let Waits { jobs, unadmitted, finished, evictions, .. } = self.all;
        let counts = [("jobs", jobs), ("jobs-unadmitted", unadmitted), ("jobs-finished", finished)];
        let mut figures = Vec::from_iter(counts.map(|(name, count)| (name.to_owned(), count as f64)));
        figures.push(("job-evictions".into(), evictions as f64));
        figures.extend(self.makespan.map(|seconds| ("makespan".into(), seconds)));
        self.all.figures("", &mut figures);
        let whole = self.quota.iter().filter(|it| it.queue.is_empty());
        figures.extend(whole.filter_map(|it| Some((format!("quota-use {}", it.resource), it.mean_use?))));
        figures
    }

    /// The waits of each priority and of each queue's priorities, where they are not the whole cluster's.
    pub fn class_figures(&self) -> Vec<(String, f64)> {
        let mut figures = Vec::new();
        let priorities = self.priorities.iter().filter(|_| self.priorities.len() > 1);
        for class in priorities.chain(self.classes.iter().filter(|_| self.classes.len() > self.priorities.len())) {
            class.waits.figures(&format!(" ({})", class.name()), &mut figures);
        }
        figures
    }
}
