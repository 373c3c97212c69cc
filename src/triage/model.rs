//! The model of a dumped cluster, to which things can be done.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;

use crate::{
    api::{Key, Object, Str, Typed, Workload},
    apiserver::{Error, Read, Request},
    backend::simulator::Run,
    events::{Actor, Cluster, Event, Exchange, Step},
    explain::{self, Cause, JobState, Jobs},
    plan::Plan,
    play::{Backend, Setup},
    runtime::Sim,
};

/// The controllers are at rest once nothing has changed for this long.
const QUIET: Duration = Duration::from_secs(5);
/// If they are not at rest after this long, or after this many steps and so many more for each object, they loop.
const PATIENCE: Duration = Duration::from_secs(120);
const STEPS: usize = 50_000;
const STEPS_PER_OBJECT: usize = 500;

#[derive(Clone)]
pub struct Model {
    sim: Sim,
    pub cluster: Cluster,
    pub is_at_rest: bool,
    /// By job, the last request for it that a controller was denied.
    refusals: BTreeMap<Key, Cause>,
    /// Each job that was evicted, with Kueue's message.
    evictions: Vec<(Key, Str)>,
}

impl Model {
    /// The plan's state is stored, and no controller has acted yet.
    pub fn new(plan: &Arc<Plan>) -> Self {
        let sim = Run::new(plan, &Setup::default()).backend;
        let (cluster, (refusals, evictions)) = (Cluster::new(sim.began()), Default::default());
        let mut model = Self { sim, cluster, is_at_rest: false, refusals, evictions };
        model.gather(Step::idle(0, model.sim.now()));
        model
    }

    /// A copy in which nothing has been evicted yet.
    pub fn branch(&self) -> Self {
        Self { evictions: Vec::new(), ..self.clone() }
    }

    /// A user's request, which goes through validation and the webhooks.
    pub fn send(&mut self, request: Request) -> Result<Object, Error> {
        let reply = self.sim.send(Str::EMPTY, Actor::USER, request, None, true);
        self.gather(Step::idle(self.cluster.steps(), self.sim.now()));
        reply.unwrap_or_else(|_| Err(Error::local("a webhook does not answer")))
    }

    pub fn settle(&mut self) {
        self.wait(Duration::ZERO);
    }

    /// Lets this much time pass, and then lets the controllers come to rest.
    pub fn wait(&mut self, time: Duration) {
        let began = self.sim.now() + time;
        let mut changed = began;
        for _ in 0..STEPS + STEPS_PER_OBJECT * self.cluster.store.len() {
            let next = self.sim.next().filter(|offer| offer.at <= changed + QUIET);
            self.is_at_rest = next.is_none();
            let Some(offer) = next.filter(|offer| offer.at <= began + PATIENCE) else { return };
            let step = self.sim.take(offer.action, None);
            if self.gather(step) {
                changed = changed.max(step.at);
            }
        }
    }

    /// `jobs` are those of this model's cluster.
    pub fn state(&self, jobs: &mut Jobs, job: Key) -> JobState {
        match (jobs.state(job), self.refusals.get(&job)) {
            (JobState::Waiting(cause), Some(refusal)) if cause.is_vague() => JobState::Waiting(refusal.clone()),
            (state, _) => state,
        }
    }

    /// The jobs that were evicted with a message that passes a test.
    pub fn victims(&self, test: impl Fn(&str) -> bool) -> impl Iterator<Item = Key> {
        self.evictions.iter().filter(move |(_, message)| test(message)).map(|(job, _)| *job).sorted().dedup()
    }

    /// Returns whether the store has changed.
    fn gather(&mut self, step: Step) -> bool {
        let mut event = Event::new(step);
        self.sim.drain_facts(&mut event.facts);
        self.cluster.apply(&event);
        event.exchanges().for_each(|exchange| self.notice(exchange));
        event.changed_store()
    }

    fn notice(&mut self, exchange: &Exchange) {
        let store = &self.cluster.store;
        let job_at = |key| store.find(key).filter(|it| it.kind().is_work()).map(|it| explain::job_of(store, it));
        if let Some(error) = exchange.error().filter(|it| it.is_denial() && exchange.actor != Actor::USER) {
            let (request, message) = (exchange.request.to_string().into(), (&*error.message).into());
            let cause = Cause::Refused { component: exchange.actor.component, request, message };
            self.refusals.extend(job_at(exchange.key).or(exchange.task().and_then(job_at)).map(|job| (job, cause)));
        }
        let [old, new] = [&exchange.before, &exchange.after].map(|it| it.as_ref().and_then(Object::to::<Workload>));
        let new = new.filter(|_| old.is_some_and(|old| old.is_reserved() && !old.is_evicted()));
        if let Some(evicted) = new.and_then(|new| new.status.conditions.find_true("Evicted")) {
            self.evictions.extend(job_at(exchange.key).map(|job| (job, evicted.message)));
        }
    }
}
