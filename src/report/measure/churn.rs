//! Counts of what controllers did, from the first step to the end of the last.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    causes::{Loop, Trigger},
    jobs::{Ledger, Losses, Tally},
    stats::{Summary, round},
};
use crate::{
    api::{Kind, Lookup},
    apiserver::Part,
    events::{Actor, Effect, Exchange, Fact, Next, Step, What},
    releases::Component,
    scenario::budget::{Metric, Scope},
};

/// How many objects a result lists.
const BUSIEST: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Churn {
    pub requests: Vec<Requests>,
    /// By reason.
    pub events: BTreeMap<String, u64>,
    /// By controller.
    pub reconciles: BTreeMap<String, u64>,
    pub controllers: BTreeMap<String, Work>,
    /// Watch events, by component and resource.
    pub deliveries: BTreeMap<String, BTreeMap<String, u64>>,
    #[serde(flatten)]
    pub losses: Losses,
    pub objects: Vec<Busy>,
    pub per_job: Option<PerJob>,
    pub triggers: Vec<Trigger>,
    pub loops: Vec<Loop>,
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
    /// Writes that changed or removed the object.
    pub effective: u64,
    pub webhook_calls: u64,
    pub throttled_seconds: f64,
}

/// What one controller did besides sending requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    pub reconciles: u64,
    /// Reconciles that sent no write.
    pub idle: u64,
    /// Reconciles that failed or asked to be run again.
    pub requeues: u64,
    /// By reason.
    pub events: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Busy {
    pub object: String,
    #[serde(flatten)]
    pub tally: Tally,
}

/// The churn on each job together with its Workloads, child Jobs and Pods.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PerJob {
    pub requests: Summary,
    pub wasted: Summary,
    pub reconciles: Summary,
}

/// One number of a result that a budget or a baseline can gate.
#[derive(Clone, Debug)]
pub struct Count {
    pub scope: Scope,
    pub metric: Metric,
    pub value: f64,
}

/// Who sends which request for what kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target(Actor, Kind, Part, &'static str);

impl Target {
    pub fn of(exchange: &Exchange) -> Self {
        Self(exchange.actor, exchange.key.kind, exchange.request.part, exchange.request.verb())
    }

    fn row(self, counts: Counts) -> Requests {
        let Self(actor, kind, part, verb) = self;
        Requests {
            component: actor.component.name().into(),
            controller: actor.controller.into(),
            verb: verb.into(),
            resource: kind.plural().into(),
            subresource: part.name().into(),
            counts: Counts { throttled_seconds: round(counts.throttled_seconds), ..counts },
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.row(Counts::default()).scope().fmt(f)
    }
}

impl Counts {
    pub fn count(&mut self, exchange: &Exchange) {
        self.count += 1;
        self.noop += u64::from(exchange.outcome == Effect::Empty);
        self.conflict += u64::from(exchange.error().is_some_and(|error| error.code() == 409));
        self.denied += u64::from(exchange.error().is_some_and(|error| error.is_denial()));
        self.effective += u64::from(exchange.changed_store());
        if let Some(workings) = &exchange.workings {
            self.webhook_calls += u64::from(workings.webhook_calls);
            self.throttled_seconds += workings.throttled.as_secs_f64();
        }
    }

    pub fn wasted(&self) -> u64 {
        self.noop + self.conflict + self.denied
    }
}

impl Requests {
    pub fn scope(&self) -> Scope {
        let path = |first, second| format!("{first}/{second}").trim_end_matches('/').to_owned();
        Scope {
            by: path(&self.component, &self.controller),
            verb: self.verb.clone(),
            resource: path(&self.resource, &self.subresource),
            reason: String::new(),
        }
    }
}

#[derive(Default)]
pub struct Counter {
    requests: Lookup<Target, Counts>,
    work: Lookup<Actor, Work>,
    events: Lookup<(Actor, &'static str), u64>,
    deliveries: Lookup<(Component, Kind), u64>,
}

impl Counter {
    pub fn count(&mut self, step: &Step, facts: &[Fact]) {
        if let (What::Deliver, Some(key), None) = (step.action.what, step.action.key, step.fault) {
            *self.deliveries.entry((step.action.actor.component, key.kind)).or_default() += 1;
        }
        for fact in facts {
            match fact {
                Fact::Exchange(it) => self.requests.entry(Target::of(it)).or_default().count(it),
                Fact::Event { actor, reason, .. } => *self.events.entry((*actor, reason)).or_default() += 1,
                // As upstream's metrics do, this counts a reconcile when it returns.
                Fact::Ended { actor, result, writes, .. } if *result != Ok(Next::Skipped) => {
                    let work = self.work.entry(*actor).or_default();
                    work.reconciles += 1;
                    work.idle += u64::from(*writes == 0);
                    work.requeues += u64::from(!matches!(result, Ok(Next::Done | Next::Keep)));
                }
                _ => {}
            }
        }
    }

    pub fn churn(&self, ledger: &Ledger) -> Churn {
        let per_job = |count: fn(&Tally) -> u32| Summary::of(ledger.jobs.iter().map(|job| count(&job.churn).into()));
        let summaries = per_job(|it| it.requests).zip(per_job(Tally::wasted)).zip(per_job(|it| it.reconciles));
        let busy = ledger.busiest(BUSIEST).into_iter();
        Churn {
            objects: busy.map(|(key, tally)| Busy { object: key.to_string(), tally }).collect(),
            per_job: summaries.map(|((requests, wasted), reconciles)| PerJob { requests, wasted, reconciles }),
            ..self.totals(ledger.losses)
        }
    }

    /// The counts alone, with nothing on single jobs or objects.
    pub fn totals(&self, losses: Losses) -> Churn {
        let mut churn = Churn {
            requests: self.requests.sorted().into_iter().map(|(target, counts)| target.row(*counts)).collect(),
            losses: Losses { pod_seconds_lost: round(losses.pod_seconds_lost), ..losses },
            ..Churn::default()
        };
        for (actor, work) in self.work.sorted() {
            churn.reconciles.insert(actor.to_string(), work.reconciles);
            churn.controllers.insert(actor.to_string(), work.clone());
        }
        for (&(actor, reason), &count) in self.events.sorted() {
            *churn.events.entry(reason.into()).or_default() += count;
            churn.controllers.entry(actor.to_string()).or_default().events.insert(reason.into(), count);
        }
        for (&(component, kind), &count) in self.deliveries.sorted() {
            churn.deliveries.entry(component.to_string()).or_default().insert(kind.plural().into(), count);
        }
        churn
    }
}

impl Churn {
    /// Every count, at its finest scope.
    pub fn counts(&self) -> Vec<Count> {
        let mut counts = Vec::new();
        let mut add = |scope: Scope, values: &[(Metric, f64)]| {
            counts.extend(values.iter().map(|&(metric, value)| Count { scope: scope.clone(), metric, value }));
        };
        for row @ Requests { counts: it, .. } in &self.requests {
            let values = [
                (Metric::Requests, it.count as f64),
                (Metric::Writes, it.effective as f64),
                (Metric::EmptyWrites, it.noop as f64),
                (Metric::Conflicts, it.conflict as f64),
                (Metric::Denials, it.denied as f64),
                (Metric::WebhookCalls, it.webhook_calls as f64),
                (Metric::ThrottledSeconds, it.throttled_seconds),
            ];
            add(row.scope(), &values);
        }
        let by = |actor: &String| Scope { by: actor.clone(), ..Scope::default() };
        for (actor, work) in &self.controllers {
            let metrics = [Metric::Reconciles, Metric::IdleReconciles, Metric::Requeues];
            let values = [work.reconciles, work.idle, work.requeues].map(|count| count as f64);
            add(by(actor), &Vec::from_iter(metrics.into_iter().zip(values)));
            for (reason, count) in &work.events {
                add(Scope { reason: reason.clone(), ..by(actor) }, &[(Metric::Events, *count as f64)]);
            }
        }
        for (component, resources) in &self.deliveries {
            for (resource, count) in resources {
                add(Scope { resource: resource.clone(), ..by(component) }, &[(Metric::Deliveries, *count as f64)]);
            }
        }
        let Losses { evictions, pods_killed, pod_seconds_lost } = self.losses;
        add(Scope::default(), &[(Metric::Evictions, evictions as f64), (Metric::PodsKilled, pods_killed as f64)]);
        add(Scope::default(), &[(Metric::PodSecondsLost, pod_seconds_lost)]);
        counts
    }
}

/// The sum of one metric over a scope.
pub fn total(counts: &[Count], metric: Metric, scope: &Scope) -> f64 {
    round(counts.iter().filter(|it| it.metric == metric && scope.covers(&it.scope)).map(|it| it.value).sum())
}
