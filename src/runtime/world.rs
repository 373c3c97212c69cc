//! The whole state of a cluster, as a value.

use std::{hash::Hash, sync::Arc, time::Duration};

use super::{
    Arrival, Cache, Lane, Local, Pending, Program, Timing, View,
    agenda::{Agenda, TaskId},
    process::Process,
    task::{Call, Task},
};
use crate::{
    api::{Digester, Object, Shared, Time, Typed, Unhashed, digest},
    apiserver::{Request, Store},
    events::{Action, Actor, Fact, State, What},
    releases::{Component, Release},
};

/// The store, every process, and what is due to happen. It can be cloned and fingerprinted between any two steps.
#[derive(Clone)]
pub struct World {
    pub store: Store,
    /// Whether facts carry what only a trace needs: Event messages and stale reads.
    pub tracing: bool,
    /// What has happened since the driver last took them.
    pub facts: Vec<Fact>,
    pub(super) api_release: Arc<Release>,
    pub(super) processes: [Option<Shared<Process>>; Component::COUNT],
    pub(super) agenda: Agenda,
    /// No process has a resync to put on the agenda before this.
    pub(super) earliest_resync: Option<Time>,
    began: Time,
}

impl World {
    /// A cluster with an API server and nothing in it.
    pub fn new(api_server: Arc<Program>, began: Time, timing: Timing) -> Self {
        let mut world = Self {
            store: Store::default(),
            tracing: false,
            facts: Vec::new(),
            api_release: Arc::new(api_server.release.clone()),
            processes: Default::default(),
            agenda: Agenda::new(began, timing),
            earliest_resync: None,
            began,
        };
        world.start(api_server);
        world
    }

    pub fn now(&self) -> Time {
        self.agenda.now()
    }

    /// When the run began. Messages give times as seconds since then.
    pub fn began(&self) -> Time {
        self.began
    }

    /// How many steps there have been.
    pub fn steps(&self) -> u32 {
        self.agenda.step
    }

    pub fn timing(&self) -> Timing {
        self.agenda.timing
    }

    /// No event is undelivered, no request in flight, no key ready and no retry pending, paused processes aside.
    /// Timers for later, and the user's next step, may be pending.
    pub fn is_settled(&self) -> bool {
        self.agenda.is_settled()
    }

    /// `None` for a component that the cluster lacks.
    pub fn state(&self, component: Component) -> Option<State> {
        self.process(component).map(|process| process.state)
    }

    pub fn is_running(&self, component: Component) -> bool {
        self.state(component) == Some(State::Running)
    }

    /// What a component runs or last ran, with its release and configuration.
    pub fn program(&self, component: Component) -> Option<&Arc<Program>> {
        self.process(component).map(|process| &process.program.0)
    }

    /// A process's informer caches.
    #[cfg(test)]
    pub fn cache(&self, component: Component) -> Option<Cache<'_>> {
        self.process(component).map(|_| self.view_of(component).cache)
    }

    /// Tells of the objects that were stored without a request, owners first.
    pub fn announce_objects(&mut self) {
        let mut objects = Vec::from_iter(self.store.objects().cloned());
        objects.sort_by_key(Object::key);
        self.facts.extend(objects.into_iter().map(Fact::Existing));
    }

    /// Everything that is due to happen, soonest first.
    pub fn agenda(&self) -> impl Iterator<Item = &Pending> {
        self.agenda.iter()
    }

    /// Holds back the next action, and its lane, for at most this long.
    pub fn hold(&mut self, limit: Duration) {
        self.agenda.hold(limit);
    }

    pub fn held(&self) -> impl Iterator<Item = Lane> {
        self.agenda.held()
    }

    /// Makes a held action the next to happen. Returns whether it was held.
    pub fn release(&mut self, lane: Lane) -> bool {
        self.agenda.release(lane)
    }

    /// Schedules the user's next step for a time from now.
    pub fn call_user(&mut self, after: Duration) -> Time {
        self.agenda.at(self.agenda.clock() + after, Lane::User, false, None)
    }

    /// Takes back what [`World::call_user`] scheduled. Returns whether it was still waiting for that time.
    pub fn cancel_user(&mut self, at: Time) -> bool {
        self.agenda.cancel(at, Lane::User).is_some()
    }

    /// What the head of a lane will do.
    pub fn action(&self, pending: &Pending) -> Action {
        let component = pending.lane.component();
        let Some(Process { program: Unhashed(program), inner, .. }) = self.process(component) else {
            return Action { actor: Actor::USER, what: What::Step, key: None };
        };
        let (actor, what, key) = match pending.lane {
            Lane::User => (Actor::USER, What::Step, None),
            Lane::Watch(_, watch) => {
                let is_metadata = program.watch_of[program.watches[usize::from(watch)].kind.slot()][1] == Some(watch);
                let controller = if is_metadata { "metadata" } else { "" };
                (Actor { component, controller }, What::Deliver, self.undelivered(component, watch))
            }
            Lane::Handler(_, index) => {
                let key = inner.inboxes[usize::from(index)].front().and_then(|delivery| delivery.key());
                (program.actor(program.handlers[usize::from(index)].controller), What::Handle, key)
            }
            Lane::Worker(_, index) => (program.actor(index), What::Take, inner.queues[usize::from(index)].next()),
            Lane::Timer(..) if pending.key.is_none() => (Actor { component, controller: "" }, What::Timer, None),
            Lane::Timer(_, index, _) => (program.actor(index), What::Timer, pending.key),
            Lane::Call(_, id, number) => {
                let task = inner.tasks.get(&id);
                let (what, key) = match task.and_then(|task| task.call(number)) {
                    Some(Call::Sent { request, .. }) => (What::send(request), Some(request.target())),
                    Some(Call::Answered { what, key, .. }) => (*what, Some(*key)),
                    Some(Call::Asleep(what)) => (*what, task.map(|task| task.key)),
                    None => (What::Wake, task.map(|task| task.key)),
                };
                (program.actor(id.controller), what, key)
            }
        };
        Action { actor, what, key }
    }

    /// The request that a lane is about to land.
    pub fn request(&self, lane: Lane) -> Option<&Request> {
        if let Some(Call::Sent { request, .. }) = self.call(lane) { Some(request) } else { None }
    }

    /// Equal for worlds with the same futures. History, counters and resource versions are left out.
    pub fn fingerprint(&self) -> u128 {
        let state = &mut Digester::default();
        (&self.store, &self.processes, &self.agenda).hash(state);
        for (_, process) in self.processes() {
            for (watch, cursor) in process.program.0.watches.iter().zip(&process.cursors) {
                let unseen = self.store.table(watch.kind).after(*cursor);
                unseen.len().hash(state);
                unseen.for_each(|change| (&change.old, &change.new).hash(state));
            }
            process.inner.tasks.sum(|id, task| digest(&(id, task.freshness(&self.store)))).hash(state);
        }
        state.digest()
    }

    pub(super) fn process(&self, component: Component) -> Option<&Process> {
        self.processes[component as usize].as_deref()
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = (Component, &Process)> {
        self.processes.iter().flatten().map(|process| (process.program.0.release.component, &**process))
    }

    pub(super) fn process_mut(&mut self, component: Component) -> &mut Process {
        self.processes[component as usize].as_deref_mut().expect("the component was started")
    }

    pub(super) fn task_mut(&mut self, component: Component, id: TaskId) -> &mut Task {
        self.process_mut(component).inner.tasks.get_mut(&id).expect("a lane's task is in its process")
    }

    pub(super) fn call(&self, lane: Lane) -> Option<&Call> {
        let Lane::Call(component, id, number) = lane else { return None };
        self.process(component)?.inner.tasks.get(&id)?.call(number)
    }

    pub(super) fn view_of(&self, component: Component) -> View<'_> {
        let Process { program, cursors, inner, .. } = self.process(component).expect("the component was started");
        let cache = Cache { store: &self.store, program: &program.0, cursors, now: self.now() };
        View { cache, memory: &inner.memory }
    }

    pub(super) fn local(&mut self, component: Component, controller: u8) -> Local<'_> {
        let process = self.processes[component as usize].as_deref_mut().expect("the component was started");
        let Process { program, cursors, inner, .. } = process;
        let cache = Cache { store: &self.store, program: &program.0, cursors, now: self.agenda.now() };
        Local {
            cache,
            arrival: Arrival::Watched,
            controller,
            inner,
            agenda: &mut self.agenda,
            facts: &mut self.facts,
            tracing: self.tracing,
        }
    }
}
