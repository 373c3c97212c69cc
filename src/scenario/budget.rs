//! Churn budgets: the most that a scenario lets its controllers do. `docs/churn.md` defines each metric.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::format::When;
use crate::input::suggestion;

/// Something that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Metric {
    Requests,
    Writes,
    EmptyWrites,
    Conflicts,
    Denials,
    WebhookCalls,
    ThrottledSeconds,
    Reconciles,
    IdleReconciles,
    Requeues,
    Deliveries,
    Events,
    Evictions,
    PodsKilled,
    PodSecondsLost,
    WorkSteps,
    WorkRequests,
}

const OF_REQUESTS: &[&str] = &["by", "verb", "resource"];

/// Each metric's name, and the fields of a budget that can narrow it.
const METRICS: [(Metric, &str, &[&str]); 17] = [
    (Metric::Requests, "requests", OF_REQUESTS),
    (Metric::Writes, "writes", OF_REQUESTS),
    (Metric::EmptyWrites, "empty-writes", OF_REQUESTS),
    (Metric::Conflicts, "conflicts", OF_REQUESTS),
    (Metric::Denials, "denials", OF_REQUESTS),
    (Metric::WebhookCalls, "webhook-calls", OF_REQUESTS),
    (Metric::ThrottledSeconds, "throttled-seconds", OF_REQUESTS),
    (Metric::Reconciles, "reconciles", &["by"]),
    (Metric::IdleReconciles, "idle-reconciles", &["by"]),
    (Metric::Requeues, "requeues", &["by"]),
    (Metric::Deliveries, "deliveries", &["by", "resource"]),
    (Metric::Events, "events", &["by", "reason"]),
    (Metric::Evictions, "evictions", &[]),
    (Metric::PodsKilled, "pods-killed", &[]),
    (Metric::PodSecondsLost, "pod-seconds-lost", &[]),
    (Metric::WorkSteps, "work-steps", &[]),
    (Metric::WorkRequests, "work-requests", &[]),
];

impl Metric {
    pub fn all() -> impl Iterator<Item = Self> {
        METRICS.into_iter().map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        METRICS[self as usize].1
    }

    /// Whether this field of a budget can narrow it.
    pub fn can_be_narrowed_by(self, field: &str) -> bool {
        METRICS[self as usize].2.contains(&field)
    }

    /// Whether it counts requests that achieved nothing.
    pub fn is_waste(self) -> bool {
        matches!(self, Self::EmptyWrites | Self::Conflicts | Self::Denials)
    }
}

impl From<Metric> for &str {
    fn from(metric: Metric) -> Self {
        metric.name()
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::all().find(|it| it.name() == name).ok_or_else(|| unknown("metric", &name, Self::all().map(Self::name)))
    }
}

pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known = Vec::from_iter(known.into_iter().map(|it| it.as_ref().to_owned()));
    format!("unknown {what} {name:?} (there are {}){}", known.join(", "), suggestion(name, &known))
}

/// What a count is of. An empty field does not apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// Such as `kueue/job`.
    pub by: String,
    pub verb: String,
    /// Such as `workloads/status`.
    pub resource: String,
    /// An Event's reason.
    pub reason: String,
}

impl Scope {
    pub fn fields(&self) -> [(&'static str, &str); 4] {
        [("by", &self.by), ("verb", &self.verb), ("resource", &self.resource), ("reason", &self.reason)]
    }

    /// A component covers its controllers, and a resource its subresources.
    pub fn covers(&self, other: &Self) -> bool {
        self.fields().into_iter().zip(other.fields()).all(|((_, wanted), (_, own))| {
            wanted.is_empty() || own.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }
}

/// Such as `kueue/job update workloads`.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = Vec::from_iter(self.fields().into_iter().map(|it| it.1).filter(|word| !word.is_empty()));
        f.write_str(&if words.is_empty() { "all".into() } else { words.join(" ") })
    }
}

/// One entry of a scenario's `budgets`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub metric: Metric,
    pub max: f64,
    /// The limit is on the count divided by the number of jobs.
    #[serde(default)]
    pub per_job: bool,
    #[serde(default)]
    by: String,
    #[serde(default)]
    verb: String,
    #[serde(default)]
    resource: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    pub when: When,
}

impl Budget {
    pub fn scope(&self) -> Scope {
        let Self { by, verb, resource, reason, .. } = self.clone();
        Scope { by, verb, resource, reason }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_metric_is_read_back_from_its_name() {
        assert!(Metric::all().all(|metric| Metric::try_from(metric.name().to_owned()) == Ok(metric)));
    }

    #[test]
    fn a_scope_covers_whole_path_segments_only() {
        let by = |by: &str| Scope { by: by.into(), ..Scope::default() };
        assert!(by("kueue").covers(&by("kueue/job")) && by("").covers(&by("user")));
        assert!(!by("kueue/job").covers(&by("kueue/jobset")) && !by("kueue/job").covers(&by("kueue")));
    }
}
