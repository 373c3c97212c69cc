//! How a run ended, in terms that two releases can be compared on.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    sync::Arc,
};

use crate::{
    api::{Digester, Key, Kind, Lookup, Object, Typed, digest},
    apiserver::{Part, Store},
    events::{Actor, Effect, Exchange, Fact},
    explore::{self, Stop},
    judge::{Violation, gist},
    kinds,
    plan::Plan,
    play::Observation,
    play::{End, Watcher},
    releases::Component,
};

/// The ordinary schedule of a plan.
pub struct Ending {
    pub end: End,
    pub violations: Vec<Violation>,
    pub steps: u32,
    /// For each object and aspect, how it stood after the last step.
    pub facts: BTreeMap<(String, &'static str), String>,
    /// Controllers' writes, and their empty and refused ones, up to the last step.
    pub writes: BTreeMap<String, u64>,
    pub refusals: BTreeSet<String>,
    pub evictions: BTreeSet<String>,
    /// Stands for every Event and for the objects after the last step, down to their messages.
    pub detail: u128,
}

#[derive(Default)]
struct Clerk {
    store: Option<Store>,
    writes: Lookup<(Actor, Kind, Part), [u64; 3]>,
    refusals: BTreeSet<String>,
    evictions: BTreeSet<String>,
    events: Digester,
    stops_at_cycle: bool,
    has_stopped: bool,
}

fn eviction(object: Option<&Object>) -> Option<&'static str> {
    Some(object?.conditions()?.find_true("Evicted")?.reason.as_str())
}

/// The field and the kind of error, such as `Job spec.template: Invalid value`.
fn refusal(exchange: &Exchange) -> Option<String> {
    let message = &exchange.error().filter(|error| error.is_denial())?.message;
    let parts = message.split(": ").skip(1).take(2).map(|part| part.trim_start_matches('['));
    Some(format!("{} {}", exchange.key.kind.name(), gist(&Vec::from_iter(parts).join(": "))))
}

/// Whether preemption goes round without end.
pub fn is_cycle(violation: &Violation) -> bool {
    violation.invariant == "bounded-evictions" && violation.signature.contains("without end")
}

impl Watcher for Clerk {
    fn has_seen_enough(&self) -> bool {
        self.has_stopped
    }

    fn stepped(&mut self, Observation { event, cluster, violations, .. }: &Observation) {
        self.has_stopped = self.stops_at_cycle && violations.iter().any(is_cycle);
        if event.is_in_tail {
            self.store.get_or_insert_with(|| cluster.store.clone());
        }
        for fact in &event.facts {
            if let Fact::Event { object, reason, .. } = fact {
                (object, reason).hash(&mut self.events);
            }
        }
        for exchange in event.exchanges().filter(|it| it.request.is_write()) {
            self.refusals.extend(refusal(exchange));
            let reason = eviction(exchange.after.as_ref()).filter(|_| eviction(exchange.before.as_ref()).is_none());
            self.evictions.extend(reason.map(str::to_owned));
            if self.store.is_none() && !matches!(exchange.actor.component, Component::User | Component::Kubelet) {
                let [all, empty, denied] =
                    self.writes.entry((exchange.actor, exchange.key.kind, exchange.request.part)).or_default();
                *all += 1;
                *empty += u64::from(exchange.outcome == Effect::Empty);
                *denied += u64::from(exchange.error().is_some_and(|error| error.is_denial()));
            }
        }
    }
}

fn aspects(object: &Object) -> Vec<(&'static str, String)> {
    let has = |condition| object.conditions().is_some_and(|conditions| conditions.is_true(condition)).to_string();
    match object {
        Object::Workload(workload) => {
            let assigned = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
            let assigned = assigned.map(|it| {
                format!(
                    "{} of {:?}",
                    it.count.unwrap_or(0),
                    Vec::from_iter(it.flavors.iter().map(|(_, flavor)| flavor))
                )
            });
            let assigned = Vec::from_iter(assigned).join(", ");
            vec![
                ("active", workload.is_active().to_string()),
                ("finished", has("Finished")),
                ("admitted", has("Admitted")),
                ("quota", assigned),
            ]
        }
        Object::Job(job) => vec![
            ("complete", has("Complete")),
            ("failed", has("Failed")),
            ("suspended", job.spec.is_suspended().to_string()),
            ("parallelism", job.spec.parallelism.unwrap_or(1).to_string()),
            ("active Pods", job.status.active.to_string()),
        ],
        Object::Pod(pod) if pod.meta.generate_name.is_empty() => {
            vec![
                ("phase", format!("{:?}", pod.status.phase)),
                ("gated", (!pod.spec.scheduling_gates.is_empty()).to_string()),
            ]
        }
        _ => match kinds::describe(object.kind()).and_then(|description| description.outcomes) {
            Some(outcomes) => vec![("complete", has(outcomes.succeeded)), ("failed", has(outcomes.failed))],
            None => Vec::new(),
        },
    }
}

/// A Workload goes by its owner's name, since its own has a hash in it.
fn name(object: &Object) -> String {
    let owner: Option<Key> = object.meta().controller_key().filter(|_| object.kind() == Kind::Workload);
    owner.map_or_else(|| object.key().to_string(), |owner| format!("workload-of:{owner}"))
}

impl Ending {
    pub fn of(plan: &Arc<Plan>, stop: Stop) -> Self {
        Self::play(plan, Clerk::default(), stop)
    }

    /// Ends at a preemption cycle, whose further turns cost as much as a hundred other runs and show nothing more.
    pub fn up_to_cycle(plan: &Arc<Plan>, stop: Stop) -> Self {
        Self::play(plan, Clerk { stops_at_cycle: true, ..Clerk::default() }, stop)
    }

    fn play(plan: &Arc<Plan>, clerk: Clerk, stop: Stop) -> Self {
        let mut watchers = (clerk, stop.watcher());
        let outcome = explore::play(plan, None, &mut watchers);
        let (clerk, _) = watchers;
        let objects = || clerk.store.iter().flat_map(Store::objects);
        let detail = objects().map(digest).fold(clerk.events.digest(), u128::wrapping_add);
        let facts = objects()
            .flat_map(|object| aspects(object).into_iter().map(|(aspect, value)| ((name(object), aspect), value)));
        let writes = clerk.writes.sorted().into_iter().flat_map(|((actor, kind, part), counts)| {
            let resource = format!("{} {}", kind.plural(), part.name());
            let row = move |(which, count): (_, &u64)| {
                (format!("{which}writes of {actor} to {}", resource.trim_end()), *count)
            };
            ["", "empty ", "refused "].into_iter().zip(counts).map(row)
        });
        Self {
            facts: facts.collect(),
            writes: writes.collect(),
            end: if clerk.has_stopped { End::Judged } else { outcome.end },
            violations: outcome.violations,
            steps: outcome.steps,
            refusals: clerk.refusals,
            evictions: clerk.evictions,
            detail,
        }
    }

    pub fn broken(&self) -> BTreeSet<&'static str> {
        self.violations.iter().map(|violation| violation.invariant).collect()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.detail, &self.writes, self.broken()) == (other.detail, &other.writes, other.broken())
    }
}
