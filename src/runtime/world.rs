//! The whole state of a cluster and its workers, as a value.

use std::{hash::Hash, sync::Arc, time::Duration};

use super::{
    Arrival, Cache, Lane, Local, Pending, Program, Site, Timing, View,
    agenda::{Agenda, TaskId},
    informer::CLOSED,
    pid::Pid,
    process::Process,
    remote::{Worker, store_of},
    task::{Call, Task},
};
use crate::{
    api::{Digester, Object, Shared, Time, Typed, Unhashed, digest, timeless_digest},
    apiserver::{Request, Store},
    events::{Action, Actor, Fact, Place, Role, What},
    releases::Component,
};

/// The store, every process, and what is due to happen. It can be cloned and fingerprinted between any two steps.
#[derive(Clone)]
pub struct World {
    /// That of the scenario's own cluster.
    pub store: Store,
    /// Whether facts carry what only a trace needs: Event messages and stale reads.
    pub tracing: bool,
    /// What has happened since the driver last took them.
    pub facts: Vec<Fact>,
    /// Whether calls of webhooks go to a standby even while the leader runs.
    pub standbys_serve: bool,
    pub(super) workers: Vec<Worker>,
    /// By [`Pid::slot`].
    pub(super) processes: Vec<Option<Shared<Process>>>,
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
            standbys_serve: false,
            workers: Vec::new(),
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

    /// A process's informer caches.
    #[cfg(test)]
    pub fn cache(&self, component: Component) -> Option<Cache<'_>> {
        self.leader(Site::HOME, component).map(|leader| self.view_of(leader.pid).cache)
    }

    /// Tells of the objects that were stored without a request, owners first.
    pub fn announce_objects(&mut self, site: Site) {
        let mut objects = Vec::from_iter(self.store_at(site).objects().cloned());
        objects.sort_by_key(Object::key);
        objects.into_iter().for_each(|object| self.report(site, Fact::Existing(object)));
    }

    pub(super) fn report(&mut self, site: Site, fact: Fact) {
        self.facts.push(fact.about(self.name_of(site)));
    }

    /// Everything that is due to happen, soonest first.
    pub fn agenda(&self) -> impl Iterator<Item = &Pending> {
        self.agenda.iter()
    }

    /// Whether it is one of the timers that come round for ever.
    pub fn is_routine(&self, pending: &Pending) -> bool {
        let Lane::Timer(pid, controller, _) = pending.lane else { return false };
        let has_such = |process: &Process| process.program.0.controllers[usize::from(controller)].has_routine_timers;
        pending.is_later && !pending.was_held && self.process(pid).is_some_and(has_such)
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
    #[inline]
    pub fn action(&self, pending: &Pending) -> Action {
        let pid @ Pid { component, .. } = pending.lane.pid();
        let Some(Process { program: Unhashed(program), inner, rank, .. }) = self.process(pid) else {
            return Action::new(Actor::USER, What::Step, None);
        };
        let (actor, what, key) = match pending.lane {
            Lane::User => (Actor::USER, What::Step, None),
            Lane::Watch(_, watch) => {
                let is_metadata = program.watch_of[program.watches[usize::from(watch)].kind.slot()][1] == Some(watch);
                let controller = if is_metadata { "metadata" } else { "" };
                (Actor { component, controller }, What::Deliver, self.undelivered(pid, watch))
            }
            Lane::Handler(_, index) => {
                let key = inner.inboxes[usize::from(index)].front().and_then(|delivery| delivery.key());
                (program.actor(program.handlers[usize::from(index)].controller), What::Handle, key)
            }
            Lane::Worker(_, index) => (program.actor(index), What::Take, inner.queues[usize::from(index)].next()),
            Lane::Timer(..) if pending.key.is_none() => (Actor { component, controller: "" }, What::Timer, None),
            Lane::Timer(_, index, _) => (program.actor(index), What::Timer, pending.key),
            Lane::Election(_) => (Actor { component, controller: "election" }, What::Timer, None),
            Lane::Outage(_) => (Actor { component, controller: "connection" }, What::Timer, None),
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
        let site = self.site_reached(pending.lane);
        let role = if site == pid.site { Role::of_rank(*rank) } else { Role::Visitor };
        Action { actor, what, key, place: Place { cluster: self.name_of(site), role } }
    }

    /// The request that a lane is about to land.
    pub fn request(&self, lane: Lane) -> Option<&Request> {
        if let Some(Call::Sent { request, .. }) = self.call(lane) { Some(request) } else { None }
    }

    /// Equal for worlds with the same futures. History, counters and resource versions are left out.
    pub fn fingerprint(&self) -> u128 {
        let state = &mut Digester::default();
        (&self.store, &self.workers, &self.processes, &self.agenda).hash(state);
        for process in self.processes() {
            for watch in 0..process.cursors.len() as u8 {
                let (table, cursor) = self.watched(process.pid, watch);
                let unseen = (cursor != CLOSED).then(|| table.after(cursor));
                unseen.as_ref().map_or(usize::MAX, ExactSizeIterator::len).hash(state);
                unseen.into_iter().flatten().for_each(|change| (&change.old, &change.new).hash(state));
            }
            let freshness = |task: &Task| {
                let remote =
                    task.remote_calls.iter().map(|(_, site)| task.freshness(Some(*site), self.store_at(*site)));
                remote.fold(task.freshness(None, self.store_at(process.pid.site)), |all, one| all.rotate_left(7) ^ one)
            };
            process.inner.tasks.sum(|id, task| digest(&(id, freshness(task)))).hash(state);
        }
        state.digest()
    }

    /// Equal for settled worlds that differ only in when things happened, and by less than a second in when their timers
    /// are due.
    pub fn likeness(&self) -> u128 {
        let timers = Vec::from_iter(self.agenda().map(|due| (due.lane, (due.at - self.agenda.clock()).as_secs())));
        timeless_digest(&(&self.store, &self.workers, &self.processes, timers))
    }

    pub(super) fn process(&self, pid: Pid) -> Option<&Process> {
        self.processes.get(pid.slot())?.as_deref()
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().flatten().map(|process| &**process)
    }

    /// The first replica of each component of a cluster.
    pub(super) fn components(&self, site: Site) -> impl Iterator<Item = &Process> {
        let own = self.processes.iter().skip(site.first(Component::User).slot()).take(Component::COUNT);
        own.flatten().map(|process| &**process)
    }

    pub(super) fn api_server(&self, site: Site) -> Option<&Process> {
        self.process(site.first(Component::ApiServer))
    }

    #[inline]
    pub(super) fn process_mut(&mut self, pid: Pid) -> &mut Process {
        self.processes[pid.slot()].as_deref_mut().expect("the process was started")
    }

    #[inline]
    pub(super) fn task_mut(&mut self, pid: Pid, id: TaskId) -> &mut Task {
        self.process_mut(pid).inner.tasks.get_mut(&id).expect("a lane's task is in its process")
    }

    #[inline]
    pub(super) fn call(&self, lane: Lane) -> Option<&Call> {
        let Lane::Call(pid, id, number) = lane else { return None };
        self.process(pid)?.inner.tasks.get(&id)?.call(number)
    }

    #[inline]
    pub(super) fn view_of(&self, pid: Pid) -> View<'_> {
        let Process { program, cursors, inner, .. } = self.process(pid).expect("the process was started");
        let cache = Cache { store: self.store_at(pid.site), program: &program.0, cursors, now: self.now() };
        View { cache, memory: &inner.memory }
    }

    #[inline]
    pub(super) fn local(&mut self, pid: Pid, controller: u8) -> Local<'_> {
        let (cluster, store) = (self.name_of(pid.site), store_of(pid.site, &self.store, &self.workers));
        let process = self.processes[pid.slot()].as_deref_mut().expect("the process was started");
        let Process { program, cursors, inner, rank, .. } = process;
        Local {
            rank: *rank,
            cache: Cache { store, program: &program.0, cursors, now: self.agenda.now() },
            arrival: Arrival::Watched,
            pid,
            cluster,
            controller,
            inner,
            agenda: &mut self.agenda,
            facts: &mut self.facts,
            tracing: self.tracing,
        }
    }
}
