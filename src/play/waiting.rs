//! The jobs that never started, and whether the scenario meant that.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Key, Typed},
    events::{Cluster, Event},
    explain::{self, Cause},
    input::Warning,
    plan::{Plan, script::Op},
};

/// A job that is still there at the end of a run, and never started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Waiting {
    pub object: String,
    pub message: String,
}

/// The jobs that have started at some time. The store forgets that of one that is suspended again.
#[derive(Clone, Default)]
pub struct Starts(Arc<FxHashSet<Key>>);

impl Starts {
    pub fn notice(&mut self, event: &Event, cluster: &Cluster) {
        for exchange in event.exchanges().filter(|it| it.changed_store() && it.key.kind.is_work()) {
            // A job from a dump shows its start only in what a write replaces.
            let [before, after] = [&exchange.before, &exchange.after]
                .map(|it| it.as_ref().filter(|object| explain::shows_start(cluster, object)));
            if let Some(object) = before.xor(after) {
                let job = explain::job_of(&cluster.store, object);
                if !self.0.contains(&job) {
                    Arc::make_mut(&mut self.0).insert(job);
                }
            }
            if exchange.after.is_none() && self.0.contains(&exchange.key) {
                Arc::make_mut(&mut self.0).remove(&exchange.key);
            }
        }
    }

    /// The jobs that never started, and a gap for each flaw in the set-up that stopped one unnoticed.
    pub fn conclude(&self, plan: &Plan, cluster: &Cluster) -> (Vec<Waiting>, Vec<Warning>) {
        let waiting = explain::waiting(cluster, |job| self.0.contains(&job));
        let describe = |(job, cause): &(Key, Cause)| Waiting { object: job.to_string(), message: cause.to_string() };
        (waiting.iter().map(describe).collect(), gaps(plan, cluster, &waiting))
    }
}

/// The jobs that a step asserts something about, and those that came with the cluster and were not submitted.
fn accounted_for(plan: &Plan, cluster: &Cluster) -> FxHashSet<Key> {
    let store = &cluster.store;
    let targets = plan.lines.iter().filter_map(|line| match &line.op {
        Op::Expect(test) | Op::Until(test) => Some(test.target),
        Op::ExpectPods(owner, _) => Some(*owner),
        _ => None,
    });
    let asserted = targets.flat_map(|target| {
        let stored = target.named().find(store).map(|object| explain::job_of(store, object));
        stored.or(target.plain_key())
    });
    asserted.chain(plan.scenario.state.iter().map(|it| explain::job_of(store, &it.object))).collect()
}

fn gaps(plan: &Plan, cluster: &Cluster, waiting: &[(Key, Cause)]) -> Vec<Warning> {
    let mut flawed = waiting.iter().filter_map(|(job, cause)| Some((cause.flaw_in_setup()?, *job, cause))).peekable();
    if flawed.peek().is_none() {
        return Vec::new();
    }
    let (accounted, mut by_flaw) = (accounted_for(plan, cluster), BTreeMap::new());
    let rules = plan.scenario.file.invariants.iter().flat_map(|it| [&it.always, &it.settled, &it.reached]).flatten();
    let is_in_rule = |job: Key| rules.clone().any(|text| text.split(['"', '\'']).any(|part| job.name == part));
    for (flaw, job, cause) in flawed.filter(|(_, job, _)| !accounted.contains(job) && !is_in_rule(*job)) {
        by_flaw.entry(flaw).or_insert((job, cause, 0)).2 += 1;
    }
    let warning = |(flaw, (job, cause, count)): (String, (Key, &Cause, usize))| {
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        let message = format!("{job}{others} never started, and no step expects that: {cause}");
        let own = plan.submitted().find(|it| it.object.key() == job);
        let file = own.map_or(plan.scenario.source.path.as_ref(), |it| &*it.file);
        Warning::new(file, own.map(|it| it.line), message).leaving_gap(flaw)
    };
    by_flaw.into_iter().map(warning).collect()
}
