//! One run on either back end, reduced to what can be compared with another.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::facts::{self, Facts};
use crate::{
    api::{Typed, wire},
    events::Qualified,
    explore,
    plan::{
        Plan,
        script::{Handling, Op},
    },
    play::{History, Observation, Watcher},
    report::{measure::Meter, run::RunReport},
};

/// The name of the snapshot that no step takes.
const END: &str = "at the end";

/// Watches for the state in which a run ends: at its first rest after the last step, or else right after that step.
#[derive(Default)]
struct Ending {
    /// A snapshot of each cluster.
    objects: Option<Value>,
    has_rested: bool,
}

impl Watcher for Ending {
    fn stepped(&mut self, &Observation { event, cluster, .. }: &Observation) {
        if event.is_in_tail && !self.has_rested && (event.is_settled || self.objects.is_none()) {
            let snapshots = [cluster].into_iter().chain(&cluster.workers).map(|cluster| {
                let objects = cluster.store.objects().map(|it| wire::encode(it, cluster.api_version(it.kind())));
                (Qualified(cluster.name, END).to_string(), Value::from_iter(objects))
            });
            (self.objects, self.has_rested) = (Some(snapshots.collect()), event.is_settled);
        }
    }
}

pub struct Sighting {
    /// Of each `Try` and `Snapshot`, as a recording has them.
    pub state: Facts,
    /// Of the last state. `None` if the steps were not played to their end.
    pub end: Option<Facts>,
    pub has_rested: bool,
    pub churn: BTreeMap<String, u64>,
    pub report: RunReport,
}

impl Sighting {
    /// On the ordinary schedule, or with requests made slow by a seed.
    pub fn of_model(plan: &Arc<Plan>, slow: Option<u32>) -> Self {
        let mut watchers = (Meter::default(), Ending::default());
        let outcome = match slow {
            Some(seed) => explore::play_slowly(plan, seed, &mut watchers),
            None => explore::play(plan, None, &mut watchers),
        };
        Self::new(RunReport::new(plan, &outcome, watchers.0.finish(&outcome)), watchers.1)
    }

    pub fn of_history(report: RunReport, history: &History) -> Self {
        let mut ending = Ending::default();
        history.replay(&mut ending);
        Self::new(report, ending)
    }

    fn new(report: RunReport, ending: Ending) -> Self {
        let result = json!(report);
        let end = ending.objects.map(|objects| facts::state(&json!({"snapshots": objects})));
        Self { state: facts::state(&result), end, has_rested: ending.has_rested, churn: facts::churn(&result), report }
    }

    pub fn fact(&self, name: &str) -> Value {
        json!(self.state.get(name).or_else(|| self.end.as_ref()?.get(name)))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.state.keys().chain(self.end.iter().flat_map(Facts::keys))
    }

    /// The message with which an invariant broke. An accepted finding counts too.
    pub fn breach(&self, invariant: &str) -> Option<&str> {
        self.report.violations.iter().find(|it| it.invariant == invariant).map(|it| it.message.as_str())
    }
}

/// Where in the scenario a fact is taken, so that the first difference can come first.
pub fn place(plan: &Plan, fact: &str) -> usize {
    let takes = |op: &Op| match op {
        Op::Snapshot(name) => [fact, Qualified::read(fact).1].iter().any(|fact| fact.starts_with(&format!("{name}: "))),
        Op::Ask(_, Handling { label: Some(label), .. }) => fact.starts_with(&format!("response {label}: ")),
        _ => false,
    };
    plan.lines.iter().position(|line| takes(&line.op)).unwrap_or(plan.lines.len())
}
