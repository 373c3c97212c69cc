//! Informers: a change reaches a process's cache in one step, and each of its handlers in another.

use std::{collections::BTreeMap, time::Duration};

use super::{Cache, Lane, Site, Timing, World, footprint::Resource, pid::Pid, process::Process};
use crate::{
    api::{Key, Kind, Object, Time, Typed, Unhashed},
    apiserver::Table,
    events::State,
};

/// What a handler is told.
#[derive(Debug)]
pub enum WatchEvent<'a, T> {
    Added(&'a T),
    /// After a relist the two may have different UIDs.
    Updated {
        old: &'a T,
        new: &'a T,
    },
    Deleted(&'a T),
}

impl<T> Copy for WatchEvent<'_, T> {}

impl<T> Clone for WatchEvent<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T> WatchEvent<'a, T> {
    /// The newest state that the event shows.
    pub fn object(self) -> &'a T {
        match self {
            Self::Added(object) | Self::Updated { new: object, .. } | Self::Deleted(object) => object,
        }
    }

    pub fn before(self) -> Option<&'a T> {
        match self {
            Self::Added(_) => None,
            Self::Updated { old, .. } | Self::Deleted(old) => Some(old),
        }
    }

    pub fn after(self) -> Option<&'a T> {
        match self {
            Self::Added(new) | Self::Updated { new, .. } => Some(new),
            Self::Deleted(_) => None,
        }
    }

    fn between(old: Option<&'a T>, new: Option<&'a T>) -> Option<Self> {
        match (old, new) {
            (Some(old), Some(new)) => Some(Self::Updated { old, new }),
            (old, new) => old.map(Self::Deleted).or(new.map(Self::Added)),
        }
    }
}

impl<'a> WatchEvent<'a, Object> {
    pub fn cast<T: Typed>(self) -> Option<WatchEvent<'a, T>> {
        WatchEvent::between(self.before().and_then(T::cast), self.after().and_then(T::cast))
    }
}

impl<T: Typed> WatchEvent<'_, T> {
    /// Whether it only repeats what the cache had, as a resync does, and a relist for an object that has not changed.
    pub fn is_repeat(self) -> bool {
        matches!(self, Self::Updated { old, new } if old.meta().resource_version == new.meta().resource_version)
    }
}

/// How an event came to the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrival {
    Watched,
    /// From the list that the process made when it started.
    FirstList,
    /// From a later list. A deletion then shows the last copy that the cache had: its final state is unknown.
    Relisted,
    /// It repeats what the cache had.
    Repeated,
}

/// What differs between the informers of one release of client-go or controller-runtime and another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Informers {
    pub relist_reports_deletions_first: bool,
    /// How often the handlers are told again of everything in the caches.
    pub resync_period: Option<Duration>,
}

impl Informers {
    /// controller-runtime's `SyncPeriod`, without its jitter.
    pub const SYNC_PERIOD: Duration = Duration::from_secs(10 * 60 * 60);
}

/// An event on its way from the cache to a handler.
#[derive(Clone, Debug, Hash)]
pub struct Delivery {
    old: Option<Object>,
    new: Option<Object>,
    arrival: Arrival,
    /// The watch's cursor before this event.
    cursor: Unhashed<u64>,
    cause: Unhashed<u32>,
}

impl Delivery {
    fn event(&self) -> Option<WatchEvent<'_, Object>> {
        WatchEvent::between(self.old.as_ref(), self.new.as_ref())
    }

    /// A real process is through its first lists before its workers get going, unless something delays a handler.
    /// With no time between them, handlers go through their lists in the order in which they were added.
    fn hop(&self, timing: Timing) -> Duration {
        if self.arrival == Arrival::FirstList { Duration::ZERO } else { timing.handoff }
    }

    pub fn key(&self) -> Option<Key> {
        self.event().map(|event| event.object().key())
    }
}

impl Process {
    /// How many changes of a watch all its handlers have started on.
    pub(super) fn handled(&self, watch: usize) -> u64 {
        let inboxes = self.program.0.watches[watch].handlers.iter().map(|at| &self.inner.inboxes[usize::from(*at)]);
        inboxes.filter_map(|inbox| inbox.front()).map(|next| next.cursor.0).fold(self.cursors[watch], u64::min)
    }

    /// Its open watches of its own cluster.
    pub(super) fn informers(&self) -> Vec<u8> {
        let watches = (0..).zip(self.program.0.watches.iter().zip(&self.cursors));
        watches
            .filter(|(_, (watch, cursor))| watch.cluster.is_empty() && **cursor != CLOSED)
            .map(|(at, _)| at)
            .collect()
    }

    pub(super) fn watches_of(&self, kind: Kind) -> impl Iterator<Item = usize> + use<> {
        let watches = if self.state == State::Stopped { [None; 2] } else { self.program.0.watch_of[kind.slot()] };
        watches.into_iter().flatten().map(usize::from)
    }
}

/// Each object of a cache, as both sides of an update.
fn repeats(table: &Table, cursor: u64) -> impl Iterator<Item = (Object, Object)> {
    table.list(cursor).into_iter().map(|object| (object.clone(), object.clone()))
}

/// The cursor of a watch that is not open. A read through it sees the store itself.
pub(super) const CLOSED: u64 = u64::MAX;

/// A table keeps this many changes before the world looks for some to forget.
const RETAINED: usize = 8;

impl World {
    /// Stores or removes an object with no checks, and sends the change down every watch of its kind.
    pub fn put(&mut self, key: Key, object: Option<Object>) -> Option<Object> {
        self.put_at(Site::HOME, key, object)
    }

    pub fn put_at(&mut self, site: Site, key: Key, object: Option<Object>) -> Option<Object> {
        Resource::Store.write();
        let table = self.store_at(site).table(key.kind);
        let (head, should_trim) = (table.head(), table.retained() >= RETAINED);
        let mut slowest = head;
        let cluster = self.name_of(site);
        let mut notify = |process: &Process, watch: usize| {
            if process.cursors[watch] == head {
                self.agenda.after(self.agenda.timing.watch, Lane::Watch(process.pid, watch as u8));
            }
            if should_trim {
                slowest = slowest.min(process.handled(watch));
            }
        };
        for process in self.processes.iter().flatten() {
            if process.pid.site == site {
                process.watches_of(key.kind).for_each(|watch| notify(process, watch));
            } else if site != Site::HOME {
                let watches = process.remote_watches(cluster);
                watches.filter(|(_, kind)| *kind == key.kind).for_each(|(watch, _)| notify(process, watch));
            }
        }
        let (at, step) = (self.agenda.clock(), self.agenda.step);
        let store = self.store_at_mut(site);
        if should_trim {
            store.trim(key.kind, slowest);
        }
        store.put(key, object, at, step)
    }

    pub(super) fn watched(&self, pid: Pid, watch: u8) -> (&Table, u64) {
        let process = self.process(pid).expect("a watch has a process");
        let (own, cursor) = (&process.program.0.watches[usize::from(watch)], process.cursors[usize::from(watch)]);
        let site = if own.cluster.is_empty() { pid.site } else { self.site(own.cluster) };
        (self.store_at(site).table(own.kind), cursor)
    }

    /// The object of a watch's next change.
    pub(super) fn undelivered(&self, pid: Pid, watch: u8) -> Option<Key> {
        let (table, cursor) = self.watched(pid, watch);
        table.after(cursor).next().map(|change| change.key)
    }

    /// Brings one change into the cache. Returns the step that made the change.
    pub(super) fn deliver(&mut self, pid: Pid, watch: u8) -> u32 {
        let (table, cursor) = self.watched(pid, watch);
        let change = table.after(cursor).next().expect("a watch is on the agenda only while it is behind");
        let (old, new, cause) = (change.old.clone(), change.new.clone(), change.cause);
        let following = table.after(cursor + 1).next().map(|next| next.at);
        if let Some(written) = following {
            let timing = self.agenda.timing;
            let at = (written + timing.watch).max(self.agenda.clock() + timing.handoff);
            self.agenda.at(at, Lane::Watch(pid, watch), false, None);
        }
        self.process_mut(pid).cursors[usize::from(watch)] += 1;
        self.distribute(pid, watch, cursor, Arrival::Watched, [(old, new)]);
        cause
    }

    /// Brings the cache up to date at once. Handlers get one event for each object that exists or is newly gone.
    pub(super) fn relist(&mut self, pid: Pid, watch: u8) {
        let (table, cursor) = self.watched(pid, watch);
        let mut merged =
            BTreeMap::from_iter(repeats(table, cursor).map(|(old, new)| (old.key(), (Some(old), Some(new)))));
        for change in table.after(cursor) {
            merged.entry(change.key).or_default().1 = change.new.clone();
        }
        let (head, mut events) = (table.head(), Vec::from_iter(merged.into_values()));
        let process = self.process_mut(pid);
        let deletions_first = process.program.0.informers.relist_reports_deletions_first;
        events.sort_by_key(|(_, new)| new.is_none() != deletions_first);
        process.cursors[usize::from(watch)] = head;
        self.distribute(pid, watch, cursor, Arrival::Relisted, events);
    }

    /// Puts a resync on the agenda if it is due before something else that is. So resyncs alone keep no run going.
    pub(super) fn schedule_resync_before(&mut self, next: Time) -> bool {
        let due = self.processes().filter_map(|process| Some((process.resync_at?, process.pid))).min();
        self.earliest_resync = due.map(|(at, _)| at);
        let Some((at, pid)) = due.filter(|(at, _)| *at < next) else { return false };
        self.process_mut(pid).resync_at = None;
        self.agenda.at(at, Lane::resync(pid), true, None);
        true
    }

    /// Sets the time of a process's next resync.
    pub(super) fn plan_resync(&mut self, pid: Pid) {
        let now = self.now();
        let process = self.process_mut(pid);
        process.resync_at = process.program.0.informers.resync_period.map(|period| now + period);
        let planned = process.resync_at;
        self.earliest_resync = self.earliest_resync.into_iter().chain(planned).min();
    }

    /// Tells a process's handlers again of everything in its caches.
    pub(super) fn resync(&mut self, pid: Pid) {
        for watch in self.process_mut(pid).informers() {
            let (table, cursor) = self.watched(pid, watch);
            let events = Vec::from_iter(repeats(table, cursor).map(|(old, new)| (Some(old), Some(new))));
            self.distribute(pid, watch, cursor, Arrival::Repeated, events);
        }
        self.plan_resync(pid);
    }

    /// Tells the handlers of a watch that has just begun of everything that exists.
    pub(super) fn list(&mut self, pid: Pid, watch: u8, arrival: Arrival) {
        let (table, cursor) = self.watched(pid, watch);
        let events: Vec<_> = table.list(cursor).into_iter().map(|object| (None, Some(object.clone()))).collect();
        self.distribute(pid, watch, cursor, arrival, events);
    }

    fn distribute(
        &mut self,
        pid: Pid,
        watch: u8,
        cursor: u64,
        arrival: Arrival,
        events: impl IntoIterator<Item = (Option<Object>, Option<Object>)>,
    ) {
        let process = self.processes[pid.slot()].as_deref_mut().expect("a watch has a process");
        let Process { program: Unhashed(program), cursors, inner, audience, .. } = process;
        let cache = Cache {
            store: super::remote::store_of(pid.site, &self.store, &self.workers),
            program,
            cursors,
            now: self.agenda.now(),
        };
        Resource::Cache(pid.component, program.watches[usize::from(watch)].kind).write();
        for (old, new) in events {
            let (cursor, cause) = (Unhashed(cursor), Unhashed(self.agenda.step));
            let is_repeat = WatchEvent::between(old.as_ref(), new.as_ref()).is_some_and(WatchEvent::is_repeat);
            let delivery =
                Delivery { old, new, arrival: if is_repeat { Arrival::Repeated } else { arrival }, cursor, cause };
            let Some(event) = delivery.event() else { continue };
            let watch = &program.watches[usize::from(watch)];
            watch.tallies.iter().for_each(|tally| tally(&mut inner.memory, event));
            for &index in &watch.handlers {
                let handler = &program.handlers[usize::from(index)];
                if !audience.includes(program, handler.controller) || !(handler.filter)(&cache, event) {
                    continue;
                }
                if arrival == Arrival::FirstList {
                    inner.queues[usize::from(handler.controller)].syncing += 1;
                }
                let inbox = &mut inner.inboxes[usize::from(index)];
                if inbox.is_empty() {
                    self.agenda.after(delivery.hop(self.agenda.timing), Lane::Handler(pid, index));
                }
                inbox.push_back(delivery.clone());
            }
        }
    }

    /// Runs a handler on its next event. Returns the step that delivered the event.
    pub(super) fn handle(&mut self, pid: Pid, index: u8) -> u32 {
        let mut local = self.local(pid, 0);
        let handler = &local.cache.program.handlers[usize::from(index)];
        local.controller = handler.controller;
        let inbox = &mut local.inner.inboxes[usize::from(index)];
        let delivery = inbox.pop_front().expect("a handler is on the agenda only while it has an event");
        if let Some(next) = inbox.front() {
            local.agenda.after(next.hop(local.agenda.timing), Lane::Handler(pid, index));
        }
        local.arrival = delivery.arrival;
        if let Some(event) = delivery.event() {
            (handler.run)(&mut local, event);
        }
        if delivery.arrival == Arrival::FirstList {
            let mut queue = local.own_queue();
            queue.queue.syncing -= 1;
            queue.wake();
        }
        delivery.cause.0
    }
}
