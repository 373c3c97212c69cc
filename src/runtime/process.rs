//! A running program's state, and its life: start, stop, pause and resume.

use std::{
    collections::VecDeque,
    hash::{Hash, Hasher},
    sync::Arc,
};

use super::{
    Arrival, Lane, Pending, Program, Site, World,
    agenda::TaskId,
    election::Audience,
    footprint::Resource,
    informer::{CLOSED, Delivery},
    limiter::Bucket,
    memory::Memory,
    pid::Pid,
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
    pub pid: Pid,
    /// Its place in the line of succession. The leader has 0, and keeps that after its death until the election.
    pub rank: u8,
    /// Whose handlers its watch events go to.
    pub audience: Audience,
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
        (self.program.0.release.version, self.state, self.rank, &self.inner).hash(state);
        self.parked.iter().for_each(|pending| pending.lane.hash(state));
    }
}

impl Process {
    fn stopped(pid: Pid, rank: u8, program: Arc<Program>) -> Self {
        let (cursors, parked, inner, resync_at) = Default::default();
        let audience = if rank == 0 { Audience::All } else { Audience::Standby };
        Self {
            pid,
            rank,
            audience,
            program: Unhashed(program),
            state: State::Stopped,
            cursors,
            inner,
            parked,
            resync_at,
        }
    }
}

impl World {
    /// Starts a component in the scenario's own cluster.
    pub fn start(&mut self, program: Arc<Program>) {
        self.start_at(Site::HOME, program);
    }

    /// Starts every replica of a component, killing its earlier ones.
    pub fn start_at(&mut self, site: Site, program: Arc<Program>) {
        let first = site.first(program.release.component);
        self.stop(site, first.component);
        for replica in 0..program.election.replicas {
            self.launch(Pid { replica, ..first }, replica, program.clone());
        }
    }

    /// Starts a process that is not running.
    pub(super) fn launch(&mut self, pid: Pid, rank: u8, program: Arc<Program>) {
        let mut process = Process::stopped(pid, rank, program.clone());
        process.state = State::Running;
        process.parked = self.process(pid).map(|old| old.parked.clone()).unwrap_or_default();
        let (store, has_caches) = (self.store_at(pid.site), rank == 0 || program.works_on_standby());
        let cursor = |kind, is_open| if is_open { store.table(kind).head() } else { CLOSED };
        process.cursors =
            program.watches.iter().map(|it| cursor(it.kind, has_caches && it.cluster.is_empty())).collect();
        process.inner.inboxes.resize(program.handlers.len(), VecDeque::new());
        process.inner.queues.resize(program.controllers.len(), Shared::default());
        if rank == 0 {
            self.report(pid.site, Fact::Installed(program.installation()));
            self.report(pid.site, Fact::Process(pid.component, State::Running));
            if program.election.replicas > 1 && self.steps() > 0 {
                self.announce_leader(pid);
            }
        } else {
            process.stand_by();
        }
        let informers = process.informers();
        self.processes.resize(self.processes.len().max(pid.slot() + 1), None);
        self.processes[pid.slot()] = Some(process.into());
        informers.into_iter().for_each(|watch| self.list(pid, watch, Arrival::FirstList));
        self.plan_resync(pid);
        self.thaw(pid);
    }

    /// Kills every replica of a component. Its CRDs stay.
    pub fn stop(&mut self, site: Site, component: Component) {
        self.replicas(site, component).into_iter().for_each(|pid| self.kill(pid));
    }

    /// Its requests in flight are lost with it.
    pub(super) fn kill(&mut self, pid: Pid) {
        Resource::Everything.write();
        let is_own = |lane: Lane| lane.pid() == pid && !matches!(lane, Lane::Outage(_));
        self.drop_lanes(is_own);
        let process = self.process_mut(pid);
        if process.state != State::Stopped {
            let (rank, parked) = (process.rank, std::mem::take(&mut process.parked));
            *process =
                Process { parked, state: process.state, ..Process::stopped(pid, rank, process.program.0.clone()) };
            self.enter_state(pid, State::Stopped);
            if pid.component == Component::ApiServer {
                self.end_watches_of(pid.site);
            }
        }
    }

    pub(super) fn drop_lanes(&mut self, is_dropped: impl Fn(Lane) -> bool) {
        for process in self.processes.iter_mut().flatten().filter(|process| !process.parked.is_empty()) {
            process.parked.retain(|pending| !is_dropped(pending.lane));
        }
        self.agenda.drop_lanes(is_dropped);
    }

    /// Kills a component if it is up, and starts the same program.
    pub fn restart(&mut self, site: Site, component: Component) {
        if let Some(program) = self.leader(site, component).map(|leader| leader.program.0.clone()) {
            self.start_at(site, program);
        }
    }

    /// The same for one process, which keeps its rank.
    pub(super) fn relaunch(&mut self, pid: Pid) {
        self.kill(pid);
        let process = self.process_mut(pid);
        let (rank, program) = (process.rank, process.program.0.clone());
        self.launch(pid, rank, program);
    }

    pub fn pause(&mut self, site: Site, component: Component) {
        for pid in self.replicas(site, component) {
            if self.process_mut(pid).state == State::Running {
                self.enter_state(pid, State::Paused);
            }
        }
    }

    pub fn resume(&mut self, site: Site, component: Component) {
        for pid in self.replicas(site, component) {
            if self.process_mut(pid).state == State::Paused {
                self.enter_state(pid, State::Running);
                self.thaw(pid);
            }
        }
    }

    /// Events tell only of leaders.
    pub(super) fn enter_state(&mut self, pid: Pid, state: State) {
        let process = self.process_mut(pid);
        process.state = state;
        if process.rank == 0 {
            self.report(pid.site, Fact::Process(pid.component, state));
        }
    }

    /// Puts back what waited for a process: its own actions, and the requests that were calling its webhooks.
    fn thaw(&mut self, pid: Pid) {
        for pending in std::mem::take(&mut self.process_mut(pid).parked) {
            self.agenda.restore(pending);
        }
        let is_stalled = |pending: &&Pending| {
            matches!(self.call(pending.lane), Some(Call::Sent { stalled: true, .. }))
                && self.site_reached(pending.lane) == pid.site
        };
        let stalled: Vec<_> = self.agenda.iter().filter(is_stalled).filter(|it| !it.was_held).copied().collect();
        for pending in stalled {
            self.agenda.cancel(pending.at, pending.lane);
            self.agenda.restore(pending);
        }
        if pid.component == Component::ApiServer && pid.site != Site::HOME {
            self.wake_managers();
        }
    }

    /// The process, if any, that an action must wait for: its own while paused, or an API server that is not running.
    /// One that has stopped refuses connections, so a controller's request fails instead. The stand-in for kubelets
    /// has no retries of its own to model, and waits.
    #[inline]
    pub(super) fn blocker(&self, lane: Lane) -> Option<Pid> {
        let pid = lane.pid();
        if self.process(pid)?.state == State::Paused {
            return Some(pid);
        }
        let site = if self.workers.is_empty() { pid.site } else { self.site_reached(lane) };
        let server = self.api_server(site).filter(|server| server.state != State::Running)?;
        let is_patient = server.state == State::Paused || pid.component == Component::Kubelet;
        let needs_server = matches!(lane, Lane::Watch(..) | Lane::Election(_))
            || is_patient && matches!(self.call(lane), Some(Call::Sent { .. }));
        needs_server.then_some(server.pid)
    }
}
