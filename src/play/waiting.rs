//! The jobs that never started, and whether the scenario meant that.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Key, Object, Typed},
    events::{Actor, Cluster, Event},
    explain::{self, Cause},
    input::Warning,
    plan::{Plan, script::Op},
};

/// A job that never started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Waiting {
    pub object: String,
    pub message: String,
}

/// A run has at most this many gaps for flaws in its set-up.
const MOST_FLAWS: usize = 100;

/// What the store forgets.
#[derive(Clone, Default)]
pub struct Starts {
    /// The jobs that have started at some time, and may have been suspended again.
    started: Arc<FxHashSet<Key>>,
    /// The jobs that the user deleted while a flaw in the set-up kept them from starting.
    abandoned: Arc<Vec<(Key, Cause)>>,
}

impl Starts {
    pub fn notice(&mut self, plan: &Plan, event: &Event, cluster: &Cluster) {
        for exchange in event.exchanges().filter(|it| it.changed_store() && it.key.kind.is_work()) {
            // A job from a dump shows its start only in what a write replaces.
            let [before, after] = [&exchange.before, &exchange.after]
                .map(|it| it.as_ref().filter(|object| explain::shows_start(cluster, object)));
            if let Some(object) = before.xor(after) {
                let job = explain::job_of(&cluster.store, object);
                if !self.started.contains(&job) {
                    Arc::make_mut(&mut self.started).insert(job);
                }
            }
            if exchange.actor == Actor::USER && exchange.request.verb() == "delete" && before.is_none() {
                exchange.before.iter().for_each(|object| self.abandon(plan, cluster, object));
            }
            if exchange.after.is_none() && self.started.contains(&exchange.key) {
                Arc::make_mut(&mut self.started).remove(&exchange.key);
            }
        }
    }

    /// An object that the scenario creates at some time is not missing by a slip: the steps only came in this order.
    fn abandon(&mut self, plan: &Plan, cluster: &Cluster, object: &Object) {
        let key = object.key();
        if self.started.contains(&key) || !key.kind.is_job() || explain::job_of(&cluster.store, object) != key {
            return;
        }
        let cause = explain::deleted(cluster, object);
        let is_created = |missing| plan.submitted().chain(&plan.scenario.state).any(|it| it.object.key() == missing);
        if cause.flaw_in_setup().is_some() && !matches!(cause, Cause::Missing { object, .. } if is_created(object)) {
            Arc::make_mut(&mut self.abandoned).push((key, cause));
        }
    }

    /// The jobs that never started, and a gap for each flaw in the set-up that stopped one unnoticed.
    pub fn conclude(&self, plan: &Plan, cluster: &Cluster) -> (Vec<Waiting>, Vec<Warning>) {
        let mut waiting = explain::waiting(cluster, |job| self.started.contains(&job));
        waiting.extend_from_slice(&self.abandoned);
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
        stored.or(target.named().plain_key())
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
    by_flaw.into_iter().take(MOST_FLAWS).map(warning).collect()
}
