//! Counts of what controllers did, from the first step to the end of the last.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    api::{Kind, Lookup},
    apiserver::Part,
    explore::Watcher,
    runtime::{Actor, Fact, Outcome, Step},
    scenario::Run,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Churn {
    pub requests: Vec<Requests>,
    pub events: BTreeMap<String, u64>,
    pub reconciles: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Requests {
    pub component: String,
    pub controller: String,
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub count: u64,
    pub noop: u64,
    pub conflict: u64,
    pub denied: u64,
}

#[derive(Default)]
pub struct Counter {
    requests: Lookup<(Actor, Kind, Part, &'static str), Counts>,
    events: Lookup<&'static str, u64>,
    reconciles: Lookup<Actor, u64>,
}

impl Watcher for Counter {
    fn stepped(&mut self, run: &Run, _: &Step, _: bool) {
        for fact in run.facts().iter().filter(|_| !run.is_in_tail()) {
            match fact {
                Fact::Exchange(it) => {
                    let counts =
                        self.requests.entry((it.actor, it.key.kind, it.request.part, it.request.verb())).or_default();
                    counts.count += 1;
                    counts.noop += u64::from(it.outcome == Outcome::Empty);
                    counts.conflict += u64::from(it.error().is_some_and(|error| error.code() == 409));
                    counts.denied += u64::from(it.error().is_some_and(|error| error.is_denial()));
                }
                Fact::Event { reason, .. } => *self.events.entry(reason).or_default() += 1,
                Fact::Began { actor, .. } => *self.reconciles.entry(*actor).or_default() += 1,
                _ => {}
            }
        }
    }
}

impl Counter {
    pub fn churn(&self) -> Churn {
        let row = |(&(actor, kind, part, verb), counts): (&(Actor, Kind, Part, &str), &Counts)| Requests {
            component: actor.component.name().into(),
            controller: actor.controller.into(),
            verb: verb.into(),
            resource: kind.plural().into(),
            subresource: part.name().into(),
            counts: *counts,
        };
        Churn {
            requests: self.requests.sorted().into_iter().map(row).collect(),
            events: self.events.sorted().into_iter().map(|(reason, count)| (reason.to_string(), *count)).collect(),
            reconciles: self
                .reconciles
                .sorted()
                .into_iter()
                .map(|(actor, count)| (actor.to_string(), *count))
                .collect(),
        }
    }
}
