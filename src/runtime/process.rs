//! A running program's state, and its life: start, stop, pause and resume.

use std::{
    collections::VecDeque,
    hash::{Hash, Hasher},
    sync::Arc,
};

use super::{
    Lane, Pending, Program, World,
    agenda::TaskId,
    informer::Delivery,
    limiter::Bucket,
    memory::Memory,
    queue::Queue,
    task::{Call, Task},
};
use crate::{
    api::{Lookup, Shared, Time, Unhashed},
    events::Fact,
    events::State,
    releases::Component,
};

#[derive(Clone)]
pub struct Process {
    pub program: Unhashed<Arc<Program>>,
    pub state: State,
    /// For each watch, how many of its kind's changes the cache has taken in.
    pub cursors: Vec<u64>,
    pub inner: Shared<Inner>,
    /// What came due and must wait until it runs again.
    pub parked: Vec<Pending>,
    /// When its next resync is due, unless that is on the agenda already.
    pub resync_at: Option<Time>,
}

/// What a process loses when it is killed.
#[derive(Clone, Default, Hash)]
pub struct Inner {
    /// For each handler, the events that it has yet to see.
    pub inboxes: Vec<VecDeque<Delivery>>,
    pub queues: Vec<Shared<Queue>>,
    pub tasks: Lookup<TaskId, Shared<Task>>,
    pub memory: Memory,
    /// By client, and by the client's own division.
    pub buckets: Lookup<(u8, u8), Bucket>,
    /// It dies at the end of this step.
    pub has_crashed: bool,
}

/// Cursors are left out: the world hashes the changes that lie beyond them.
impl Hash for Process {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.program.0.release.version, self.state, &self.inner).hash(state);
        self.parked.iter().for_each(|pending| pending.lane.hash(state));
    }
}

impl Process {
    fn stopped(program: Arc<Program>) -> Self {
        let (cursors, parked) = Default::default();
        Self {
            program: Unhashed(program),
            state: State::Stopped,
            cursors,
            inner: Shared::default(),
            parked,
            resync_at: None,
        }
    }
}

impl World {
    /// Starts a process, killing the component's earlier one.
    pub fn start(&mut self, program: Arc<Program>) {
        let component = program.release.component;
        self.stop(component);
        let parked = self.process(component).map(|old| old.parked.clone()).unwrap_or_default();
        if component == Component::ApiServer {
            self.api_release = Arc::new(program.release.clone());
        }
        let mut process = Process::stopped(program.clone());
        (process.state, process.parked) = (State::Running, parked);
        process.cursors = program.watches.iter().map(|watch| self.store.table(watch.kind).head()).collect();
        process.inner.inboxes.resize(program.handlers.len(), VecDeque::new());
        process.inner.queues.resize(program.controllers.len(), Shared::default());
        self.processes[component as usize] = Some(process.into());
        self.facts.extend([Fact::Installed(program.installation()), Fact::Process(component, State::Running)]);
        (0..program.watches.len()).for_each(|watch| self.list(component, watch as u8));
        self.plan_resync(component);
        self.thaw(component);
    }

    /// Kills a process. Its requests in flight are lost with it, and its CRDs stay.
    pub fn stop(&mut self, component: Component) {
        if self.state(component).is_some_and(|state| state != State::Stopped) {
            let process = self.process_mut(component);
            let parked = std::mem::take(&mut process.parked);
            *process = Process { parked, ..Process::stopped(process.program.0.clone()) };
            for process in self.processes.iter_mut().flatten().filter(|process| !process.parked.is_empty()) {
                process.parked.retain(|pending| pending.lane.component() != component);
            }
            self.agenda.drop_component(component);
            self.facts.push(Fact::Process(component, State::Stopped));
        }
    }

    /// Kills a process if it is up, and starts the same program.
    pub fn restart(&mut self, component: Component) {
        if let Some(program) = self.program(component).cloned() {
            self.start(program);
        }
    }

    pub fn pause(&mut self, component: Component) {
        if self.state(component) == Some(State::Running) {
            self.process_mut(component).state = State::Paused;
            self.facts.push(Fact::Process(component, State::Paused));
        }
    }

    pub fn resume(&mut self, component: Component) {
        if self.state(component) == Some(State::Paused) {
            self.process_mut(component).state = State::Running;
            self.facts.push(Fact::Process(component, State::Running));
            self.thaw(component);
        }
    }

    /// Puts back what waited for a process: its own actions, and the requests that were calling its webhooks.
    fn thaw(&mut self, component: Component) {
        for pending in std::mem::take(&mut self.process_mut(component).parked) {
            self.agenda.restore(pending);
        }
        let is_stalled = |pending: &&Pending| matches!(self.call(pending.lane), Some(Call::Sent { stalled: true, .. }));
        let stalled: Vec<_> = self.agenda.iter().filter(is_stalled).filter(|it| !it.was_held).copied().collect();
        for pending in stalled {
            self.agenda.cancel(pending.at, pending.lane);
            self.agenda.restore(pending);
        }
    }

    /// The process, if any, that an action must wait for: its own while paused, or an API server that is not running.
    /// One that has stopped refuses connections, so a controller's request fails instead. The stand-in for kubelets
    /// has no retries of its own to model, and waits.
    pub(super) fn blocker(&self, lane: Lane) -> Option<Component> {
        if self.state(lane.component()) == Some(State::Paused) && lane != Lane::User {
            return Some(lane.component());
        }
        let is_patient =
            || self.state(Component::ApiServer) == Some(State::Paused) || lane.component() == Component::Kubelet;
        let needs_server =
            || matches!(lane, Lane::Watch(..)) || is_patient() && matches!(self.call(lane), Some(Call::Sent { .. }));
        (!self.is_running(Component::ApiServer) && needs_server()).then_some(Component::ApiServer)
    }
}
