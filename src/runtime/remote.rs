//! Worker clusters, and the connections over which a manager's process sends them requests and watches them.

use std::{sync::Arc, time::Duration};

use super::{
    Arrival, Client, Ctx, Lane, Local, Program, Site, World, footprint::Resource, informer::CLOSED, pid::Pid,
    process::Process,
};
use crate::{
    api::{Kind, OfKind, Str},
    apiserver::{Error, Read, Reason, Store},
    events::{Fact, Fault, State},
};

/// How a program deals with worker clusters.
#[derive(Clone, Copy)]
pub struct Connections {
    /// Each worker has one such client.
    pub client: Client,
    /// How long [`Fault::LoseWorker`] lasts.
    pub outage: Duration,
    /// Told of the worker whose watches have ended, other than by [`Ctx::close_watches`].
    pub on_watch_end: fn(&mut Local, Str),
}

#[derive(Clone, Hash)]
pub struct Worker {
    pub name: Str,
    pub store: Store,
    /// A step has cut it off from the manager.
    is_cut_off: bool,
    /// A fault has.
    is_lost: bool,
}

pub(super) fn unreachable() -> Error {
    Error::new(Reason::Injected, "connect: connection refused")
}

/// [`World::store_at`], for a caller that has borrowed other parts of the world.
pub(super) fn store_of<'a>(site: Site, home: &'a Store, workers: &'a [Worker]) -> &'a Store {
    if site == Site::HOME { home } else { &workers[usize::from(site.0) - 1].store }
}

impl Process {
    /// Its watches of one worker, open or not.
    pub(super) fn remote_watches(&self, cluster: Str) -> impl Iterator<Item = (usize, Kind)> {
        let watches = self.program.0.watches.iter().enumerate().take(self.cursors.len());
        watches.filter(move |(_, watch)| watch.cluster == cluster).map(|(at, watch)| (at, watch.kind))
    }
}

impl World {
    /// Adds a worker cluster with an API server and nothing in it.
    pub fn add_worker(&mut self, name: Str, api_server: Arc<Program>, ties: u32) -> Site {
        let mut store = Store::default();
        store.break_ties(ties);
        self.workers.push(Worker { name, store, is_cut_off: false, is_lost: false });
        let site = Site(self.workers.len() as u8);
        self.start_at(site, api_server);
        site
    }

    /// The worker of this name, or else the scenario's own cluster.
    pub fn site(&self, name: Str) -> Site {
        self.workers.iter().position(|worker| worker.name == name).map_or(Site::HOME, |at| Site(at as u8 + 1))
    }

    pub(super) fn name_of(&self, site: Site) -> Str {
        if site == Site::HOME { Str::EMPTY } else { self.worker(site).name }
    }

    pub fn store_at(&self, site: Site) -> &Store {
        store_of(site, &self.store, &self.workers)
    }

    pub(super) fn store_at_mut(&mut self, site: Site) -> &mut Store {
        if site == Site::HOME { &mut self.store } else { &mut self.worker_mut(site).store }
    }

    fn worker(&self, site: Site) -> &Worker {
        &self.workers[usize::from(site.0) - 1]
    }

    fn worker_mut(&mut self, site: Site) -> &mut Worker {
        &mut self.workers[usize::from(site.0) - 1]
    }

    /// The cluster whose store the head of a lane concerns.
    pub(super) fn site_reached(&self, lane: Lane) -> Site {
        let remote = || match lane {
            _ if self.workers.is_empty() => None,
            Lane::Call(pid, id, number) => self.process(pid)?.inner.tasks.get(&id)?.remote(number),
            Lane::Watch(pid, watch) => {
                let cluster = self.process(pid)?.program.0.watches[usize::from(watch)].cluster;
                (!cluster.is_empty()).then(|| self.site(cluster))
            }
            _ => None,
        };
        remote().unwrap_or(lane.pid().site)
    }

    pub(super) fn is_reachable(&self, site: Site) -> bool {
        let Worker { is_cut_off, is_lost, .. } = self.worker(site);
        !is_cut_off && !is_lost && self.api_server(site).is_some_and(|server| server.state != State::Stopped)
    }

    /// Cuts a worker off from the manager, or ends that. Its own processes and its users notice nothing.
    pub fn set_connected(&mut self, site: Site, is_connected: bool) {
        self.worker_mut(site).is_cut_off = !is_connected;
        self.follow_link(site);
    }

    /// Breaks the connection that a lane is about to use.
    pub(super) fn break_link(&mut self, lane: Lane, fault: Fault) {
        let site = self.site_reached(lane);
        let was_lost = std::mem::replace(&mut self.worker_mut(site).is_lost, true);
        self.follow_link(site);
        let connections = self.process(lane.pid()).and_then(|process| process.program.0.connections);
        match connections {
            _ if was_lost => {}
            Some(connections) if fault == Fault::LoseWorker => {
                self.agenda.withhold(connections.outage, Lane::Outage(site))
            }
            _ => self.end_outage(site),
        }
    }

    pub(super) fn end_outage(&mut self, site: Site) {
        self.worker_mut(site).is_lost = false;
        self.follow_link(site);
    }

    fn follow_link(&mut self, site: Site) {
        let is_up = !self.worker(site).is_cut_off && !self.worker(site).is_lost;
        self.report(site, Fact::Reachable(is_up));
        if is_up { self.wake_managers() } else { self.end_watches_of(site) }
    }

    fn managers(&self) -> Vec<(Pid, Connections)> {
        let leaders = self.processes().filter(|process| process.rank == 0 && process.state != State::Stopped);
        leaders.filter_map(|process| Some((process.pid, process.program.0.connections?))).collect()
    }

    pub(super) fn wake_managers(&mut self) {
        self.managers().into_iter().for_each(|(pid, _)| self.local(pid, 0).wake_dormant());
    }

    pub(super) fn end_watches_of(&mut self, site: Site) {
        let cluster = self.name_of(site);
        for (pid, connections) in self.managers() {
            if site != Site::HOME && self.close_watches(pid, cluster) {
                (connections.on_watch_end)(&mut self.local(pid, 0), cluster);
            }
        }
    }

    /// Returns whether any was open.
    fn close_watches(&mut self, pid: Pid, cluster: Str) -> bool {
        Resource::Everything.write();
        let process = self.process_mut(pid);
        let open = process.remote_watches(cluster).map(|(at, _)| at).filter(|at| process.cursors[*at] != CLOSED);
        let open = Vec::from_iter(open);
        open.iter().for_each(|at| process.cursors[*at] = CLOSED);
        self.drop_lanes(|lane| open.iter().any(|at| lane == Lane::Watch(pid, *at as u8)));
        !open.is_empty()
    }

    fn open_watches(&mut self, pid: Pid, site: Site) -> Result<(), Error> {
        let cluster = self.name_of(site);
        self.close_watches(pid, cluster);
        if !self.is_reachable(site) {
            return Err(unreachable());
        }
        let watches = Vec::from_iter(self.process_mut(pid).remote_watches(cluster));
        let is_served = |kind: Kind| kind.served_by().is_none_or(|operator| self.leader(site, operator).is_some());
        if let Some((_, kind)) = watches.iter().find(|(_, kind)| !is_served(*kind)) {
            let message = format!("no matches for kind {:?} in version {:?}", kind.name(), kind.newest_version());
            return Err(Error::new(Reason::NotFound, message));
        }
        for (watch, kind) in watches {
            self.process_mut(pid).cursors[watch] = self.store_at(site).table(kind).head();
            self.list(pid, watch as u8, Arrival::Watched);
        }
        Ok(())
    }
}

impl Ctx {
    /// The same task with its requests going to a worker cluster. Its cached reads are still of its own cluster.
    pub fn in_cluster(&self, worker: Str) -> Self {
        Self(self.0.clone(), self.0.world.borrow().site(worker))
    }

    /// Begins the process's watches of that worker, each with everything that exists, and runs `then` in the same step.
    pub async fn open_watches(&self, then: impl Fn(&mut Local)) -> Result<(), Error> {
        self.round_trip().await;
        self.value(|world| {
            world.open_watches(self.0.pid, self.1).map(|()| then(&mut world.local(self.0.pid, self.0.id.controller)))
        })
    }

    pub fn close_watches(&self) {
        self.value(|world| _ = world.close_watches(self.0.pid, world.name_of(self.1)));
    }

    /// A list from that worker's API server. This scans.
    pub async fn fetch_all<T: OfKind>(&self, is_selected: impl Fn(&T) -> bool) -> Result<Vec<T>, Error> {
        self.round_trip().await;
        self.value(|world| {
            Resource::Store.read();
            let selected = world.store_at(self.1).list().filter(|object| is_selected(object));
            if world.is_reachable(self.1) { Ok(selected.cloned().collect()) } else { Err(unreachable()) }
        })
    }

    async fn round_trip(&self) {
        let timing = self.0.world.borrow().timing();
        self.sleep(timing.request + timing.reply).await;
    }
}
