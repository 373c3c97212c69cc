//! The result of one schedule.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{churn::Churn, story, table::table};
use crate::{
    api::wire,
    invariants::Violation,
    scenario::{End, Outcome, Plan, Response, Verdict, format::is_default},
};

/// The version of every JSON result. Fields may be added without changing it.
pub const FORMAT: u32 = 1;

/// What a result is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub format: u32,
    pub scenario: String,
    /// The version of each component at the start.
    pub cluster: BTreeMap<String, String>,
    /// The flags that changed the scenario.
    pub settings: Vec<String>,
    /// The invariants that the scenario expects to break.
    pub expected: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub invariant: String,
    pub message: String,
    pub object: String,
    /// Simulated seconds from the start.
    pub at: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub story: Vec<story::Line>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunReport {
    #[serde(flatten)]
    pub subject: Subject,
    pub verdict: Verdict,
    pub as_expected: bool,
    /// Why the run ended before it could be judged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    pub violations: Vec<Found>,
    /// For a replay, the decisions that no longer apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unapplied: Vec<String>,
    pub responses: BTreeMap<String, Response>,
    pub snapshots: BTreeMap<String, Vec<Value>>,
    pub churn: Churn,
    /// Simulated seconds to the end of the last step.
    pub seconds: f64,
    pub steps: u32,
}

impl Subject {
    pub fn new(plan: &Plan) -> Self {
        Self {
            format: FORMAT,
            scenario: plan.scenario.name().into(),
            cluster: plan.versions().map(|(component, version)| (component.to_string(), version)).collect(),
            settings: plan.settings.flags(),
            expected: plan.expected.iter().cloned().collect(),
        }
    }

    /// The name, the versions and the verdict, on two lines.
    pub fn headline(&self, verdict: Verdict, as_expected: bool) -> String {
        let versions = self.cluster.iter().map(|(component, version)| format!("{component} {version}"));
        let switches = self.settings.iter().filter(|flag| !flag.starts_with("--set")).cloned();
        let remark = match (as_expected, self.expected.is_empty()) {
            (_, true) => String::new(),
            (true, false) => ", as the scenario expects".into(),
            (false, false) => format!(", but the scenario expects just {} to break", self.expected.join(" and ")),
        };
        format!("{}: {verdict}{remark}\n{}\n", self.scenario, Vec::from_iter(versions.chain(switches)).join(", "))
    }
}

impl Found {
    pub fn new(plan: &Plan, violation: &Violation) -> Self {
        Self {
            invariant: violation.invariant.into(),
            message: violation.message.clone(),
            object: violation.object.to_string(),
            at: violation.at.as_secs_f64(),
            accepted: plan.acceptance(violation).is_some(),
            story: Vec::new(),
        }
    }

    pub fn text(&self) -> String {
        let accepted = if self.accepted { " (accepted)" } else { "" };
        format!("\n{}{accepted}: {}\n{}", self.invariant, self.message, story::text(&self.story))
    }
}

impl RunReport {
    pub fn new(plan: &Plan, outcome: &Outcome, churn: Churn) -> Self {
        let (verdict, as_expected) = plan.verdict(&outcome.violations, outcome.end == End::Judged);
        let snapshots = outcome.snapshots.iter().map(|(name, objects)| {
            (name.clone(), objects.iter().map(|(object, version)| wire::encode(object, version)).collect())
        });
        Self {
            subject: Subject::new(plan),
            verdict,
            as_expected,
            limit: match &outcome.end {
                End::Judged => None,
                End::Skipped(error) => Some(format!("a step was skipped: {error}")),
                End::Limit(limit) => Some(limit.to_string()),
            },
            violations: outcome.violations.iter().map(|violation| Found::new(plan, violation)).collect(),
            unapplied: Vec::new(),
            responses: outcome.responses.iter().cloned().collect(),
            snapshots: snapshots.collect(),
            churn,
            seconds: outcome.duration.as_secs_f64(),
            steps: outcome.steps,
        }
    }

    pub fn text(&self) -> String {
        let mut text = self.subject.headline(self.verdict, self.as_expected);
        text.extend(self.limit.iter().chain(&self.unapplied).map(|remark| format!("{remark}\n")));
        text.extend(self.violations.iter().map(Found::text));
        text.extend(self.responses.iter().map(|(label, it)| format!("\n{label}: {} {}", it.code, it.message)));
        let rows = self.churn.requests.iter().filter(|row| !matches!(&*row.component, "user" | "kubelet")).map(|row| {
            let (counts, request) = (row.counts, format!("{} {} {}", row.verb, row.resource, row.subresource));
            let [count, noop, conflict, denied] =
                [counts.count, counts.noop, counts.conflict, counts.denied].map(|it| it.to_string());
            [format!("{}/{}", row.component, row.controller), request, count, noop, conflict, denied]
        });
        text + "\n" + &table(["controller", "request", "count", "empty", "conflict", "denied"], rows)
    }
}
