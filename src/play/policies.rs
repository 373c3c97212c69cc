//! Notices which admission policies had requests to judge.

use crate::{
    api::{List, Str, Typed},
    controllers::policy,
    events::{Cluster, Event},
    input::Warning,
    manifest::Document,
    plan::Plan,
};

/// The names of policies. They do not steer a run, so they are not part of its fingerprint.
#[derive(Clone, Default)]
pub struct PolicyUse {
    /// Those that are under test and have matched no request.
    unmatched: List<Str>,
}

fn policies<'a>(documents: impl Iterator<Item = &'a Document>) -> impl Iterator<Item = &'a Document> {
    documents.filter(|it| policy::is_policy(&it.object))
}

fn warning(Document { object, file, line, .. }: &Document, what: &str) -> Warning {
    let name = object.meta().name.as_str();
    Warning::new(file, Some(*line), format!("{} {name:?} {what}", object.kind().name())).leaving_gap(name)
}

impl PolicyUse {
    pub fn new(plan: &Plan) -> Self {
        if !plan.scenario.has_policies && plan.policies.is_empty() {
            return Self::default();
        }
        Self { unmatched: policies(plan.submitted()).map(|it| it.object.meta().name).collect() }
    }

    pub fn notice(&mut self, event: &Event, cluster: &Cluster) {
        if self.unmatched.is_empty() {
            return;
        }
        for exchange in event.exchanges() {
            let applies = |name: &Str| policy::applies(*name, exchange, cluster);
            if self.unmatched.iter().any(applies) {
                self.unmatched.retain(|name| !applies(name));
            }
        }
    }

    pub fn unused(&self, plan: &Plan) -> Vec<Warning> {
        if self.unmatched.is_empty() {
            return Vec::new();
        }
        let unused = policies(plan.submitted()).filter(|it| self.unmatched.contains(&it.object.meta().name));
        unused.map(|it| warning(it, "matched no request through a binding that denies")).collect()
    }
}
