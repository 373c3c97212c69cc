//! Churn budgets: the most that a scenario lets its controllers do. `docs/churn.md` defines each metric.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{InputError, Scenario, cluster::Cluster, format::When, target::suggestion};
use crate::{api::Kind, releases::Component};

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

const VERBS: [&str; 5] = ["get", "create", "update", "patch", "delete"];

impl Metric {
    pub fn all() -> impl Iterator<Item = Self> {
        METRICS.into_iter().map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        METRICS[self as usize].1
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

fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> String {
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
    fn fields(&self) -> [(&'static str, &str); 4] {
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
    when: When,
}

impl Budget {
    pub fn scope(&self) -> Scope {
        let Self { by, verb, resource, reason, .. } = self.clone();
        Scope { by, verb, resource, reason }
    }

    /// A budget on something that cannot occur could never fail, so a misspelt one is refused.
    fn check(&self, cluster: &Cluster) -> Result<(), String> {
        if !(self.max >= 0.0 && self.max.is_finite()) {
            return Err(format!("a budget's max is a number from 0 up, not {}", self.max));
        }
        let mut actors = vec![Component::User.to_string(), Component::Kubelet.to_string()];
        for (component, program) in &cluster.programs {
            actors.push(component.to_string());
            // Controllers share their process's watches.
            let controllers = program.controller_names().filter(|_| self.metric != Metric::Deliveries);
            actors.extend(controllers.map(|name| format!("{component}/{name}")));
        }
        let plurals = Kind::MODELLED.iter().map(|kind| kind.plural()).chain(["services", "configmaps", "secrets"]);
        let mut resources = Vec::from_iter(plurals.map(String::from));
        if self.metric != Metric::Deliveries {
            resources.extend(Kind::MODELLED.iter().map(|kind| format!("{}/status", kind.plural())));
            resources.push("pods/binding".into());
        }
        let known = [Some(actors), Some(VERBS.map(String::from).to_vec()), Some(resources), None];
        for ((field, value), known) in self.scope().fields().into_iter().zip(known).filter(|it| !it.0.1.is_empty()) {
            if !METRICS[self.metric as usize].2.contains(&field) {
                return Err(format!("a budget on {} cannot have a `{field}`", self.metric.name()));
            }
            if let Some(known) = known.filter(|known| known.iter().all(|it| it != value)) {
                return Err(unknown(if field == "by" { "component or controller" } else { field }, value, known));
            }
        }
        Ok(())
    }
}

/// The scenario's budgets that apply to this cluster.
pub(super) fn resolve(scenario: &Scenario, cluster: &Cluster) -> Result<Vec<Budget>, InputError> {
    let mut budgets = Vec::new();
    for (budget, number) in scenario.file.budgets.iter().zip(1..) {
        if cluster.matches(&budget.when)? {
            let refusal = |why| scenario.source.error_at("budgets", format!("budget {number}: {why}"));
            budget.check(cluster).map_err(refusal)?;
            budgets.push(budget.clone());
        }
    }
    Ok(budgets)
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
