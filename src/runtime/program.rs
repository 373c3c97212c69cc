//! What a process runs: its controllers, their watches and handlers, and its webhooks.

use std::{any::Any, sync::Arc};

use super::{
    Backoff, Cache, Client, Connections, Ctx, Election, Informers, Local, Next, Standby, View, WatchEvent, Webhook,
    memory::{Memory, Remembered},
    task::Work,
};
use crate::{
    api::{Key, Kind, Object, OfKind, Str},
    apiserver::Error,
    events::{Actor, Installation, ReportedMemory, Topic},
    releases::Release,
};

/// One release of one component, as code. It holds no state, so every world of a search shares it.
pub struct Program {
    pub release: Release,
    pub informers: Informers,
    pub election: Election,
    /// A manager of worker clusters has these.
    pub connections: Option<Connections>,
    /// Drops the fields that this release's client does not know, from every object that it creates or updates.
    pub forget: Option<fn(&Release, &mut Object)>,
    /// Reports what the process's memory holds, for the invariants to check.
    pub beliefs: Option<fn(&View, Topic) -> Vec<ReportedMemory>>,
    pub policies: Option<super::webhook::PolicyPlugin>,
    pub(super) config: Arc<dyn Any + Send + Sync>,
    pub(super) controllers: Vec<Controller>,
    pub(super) clients: Vec<Client>,
    pub(super) watches: Vec<Watch>,
    pub(super) handlers: Vec<Handler>,
    /// For each kind's slot, the webhooks that may concern it.
    pub(super) webhooks: [Vec<Arc<Webhook>>; Kind::SLOTS],
    pub(super) api_versions: Vec<(Kind, &'static str)>,
    /// For each kind's slot, its full watch and its metadata watch.
    pub(super) watch_of: [[Option<u8>; 2]; Kind::SLOTS],
}

pub struct Controller {
    pub name: &'static str,
    pub workers: usize,
    pub backoff: Backoff,
    pub client: usize,
    pub has_priority_queue: bool,
    pub awaits_handlers: bool,
    pub standby: Standby,
    pub has_routine_timers: bool,
    pub reconcile: Box<dyn Fn(Ctx, Key) -> Work + Send + Sync>,
}

pub struct Watch {
    /// The worker cluster that it watches. It is empty for the process's own.
    pub cluster: Str,
    pub kind: Kind,
    pub handlers: Vec<u8>,
    pub tallies: Vec<Tally>,
}

type Tally = Box<dyn Fn(&mut Memory, WatchEvent<Object>) + Send + Sync>;

type Filter = Box<dyn Fn(&Cache, WatchEvent<Object>) -> bool + Send + Sync>;
type Reaction = Box<dyn Fn(&mut Local, WatchEvent<Object>) + Send + Sync>;

pub struct Handler {
    pub controller: u8,
    pub filter: Filter,
    pub run: Reaction,
}

impl Program {
    /// `config` is whatever the controllers later ask for with `config::<C>()`.
    pub fn new(release: Release, config: impl Any + Send + Sync) -> Self {
        Self {
            release,
            informers: Informers::default(),
            election: Election::default(),
            connections: None,
            forget: None,
            beliefs: None,
            policies: None,
            config: Arc::new(config),
            controllers: Vec::new(),
            clients: vec![Client::UNLIMITED],
            watches: Vec::new(),
            handlers: Vec::new(),
            webhooks: Default::default(),
            api_versions: Vec::new(),
            watch_of: [[None; 2]; Kind::SLOTS],
        }
    }

    /// What events say that it runs.
    pub fn installation(&self) -> Arc<Installation> {
        let (release, api_versions) =
            (self.release.clone(), self.api_versions.iter().map(|(kind, it)| (*kind, (*it).into())).collect());
        Arc::new(Installation { release, config: self.config.clone().downcast().ok(), api_versions })
    }

    pub fn config<C: Any>(&self) -> &C {
        self.config.downcast_ref().expect("a program's controllers ask for the configuration it was built with")
    }

    /// Adds a controller with one worker, the default backoff and no client limit.
    pub fn controller<F>(
        &mut self,
        name: &'static str,
        reconcile: impl Fn(Ctx, Key) -> F + Send + Sync + 'static,
    ) -> Builder<'_>
    where
        F: Future<Output = Result<Next, Error>> + 'static,
    {
        self.controllers.push(Controller {
            name,
            workers: 1,
            backoff: Backoff::CONTROLLER,
            client: 0,
            has_priority_queue: false,
            awaits_handlers: true,
            standby: Standby::Idles,
            has_routine_timers: false,
            reconcile: Box::new(move |cx, key| Box::pin(reconcile(cx, key))),
        });
        Builder { index: self.controllers.len() - 1, program: self }
    }

    /// Webhooks of one stage run in the order in which they were added.
    pub fn webhook(&mut self, webhook: Webhook) {
        self.webhooks[webhook.kind.slot()].push(Arc::new(webhook));
    }

    /// Declares the API version in which this program's CRD stores a kind.
    pub fn stores(&mut self, kind: Kind, api_version: &'static str) {
        self.api_versions.push((kind, api_version));
    }

    pub fn controller_names(&self) -> impl Iterator<Item = &'static str> {
        self.controllers.iter().map(|controller| controller.name)
    }

    pub(super) fn actor(&self, controller: u8) -> Actor {
        Actor { component: self.release.component, controller: self.controllers[usize::from(controller)].name }
    }

    fn watch(&mut self, kind: Kind, metadata: bool) -> &mut Watch {
        let index = *self.watch_of[kind.slot()][usize::from(metadata)].get_or_insert_with(|| {
            self.watches.push(Watch { cluster: Str::EMPTY, kind, handlers: Vec::new(), tallies: Vec::new() });
            self.watches.len() as u8 - 1
        });
        &mut self.watches[usize::from(index)]
    }
}

/// Configures the controller that was just added.
pub struct Builder<'p> {
    program: &'p mut Program,
    index: usize,
}

impl Builder<'_> {
    pub fn workers(self, workers: usize) -> Self {
        self.program.controllers[self.index].workers = workers.max(1);
        self
    }

    pub fn backoff(self, backoff: Backoff) -> Self {
        self.program.controllers[self.index].backoff = backoff;
        self
    }

    /// In controller-runtime's priority queue, adding a key cancels its timer, and some keys wait behind all others.
    pub fn priority_queue(self, is_used: bool) -> Self {
        self.program.controllers[self.index].has_priority_queue = is_used;
        self
    }

    /// Whether its workers start only when its handlers have been through their first lists, or once the caches are full.
    pub fn awaits_handlers(self, awaits: bool) -> Self {
        self.program.controllers[self.index].awaits_handlers = awaits;
        self
    }

    pub fn on_standby(self, standby: Standby) -> Self {
        self.program.controllers[self.index].standby = standby;
        self
    }

    /// Its timers for later come round for ever, so they alone keep no run going.
    pub fn has_routine_timers(self) -> Self {
        self.program.controllers[self.index].has_routine_timers = true;
        self
    }

    pub fn client(self, client: Client) -> Self {
        let clients = &mut self.program.clients;
        let index = clients.iter().position(|known| known.name == client.name).unwrap_or_else(|| {
            clients.push(client);
            clients.len() - 1
        });
        self.program.controllers[self.index].client = index;
        self
    }

    /// Keeps a cache of a kind. A read of a kind that the process does not cache sees the store itself.
    pub fn reads(self, kind: Kind) -> Self {
        self.program.watch(kind, false);
        self
    }

    /// Keeps a second cache of a kind, with a watch of its own, for [`Ctx::find_metadata`].
    pub fn reads_metadata(self, kind: Kind) -> Self {
        self.program.watch(kind, true);
        self
    }

    /// Keeps a running total over the cached objects of a kind, in memory. Like an informer's index, it changes in the
    /// same step as the cache.
    pub fn tally<T: OfKind, M: Remembered>(self, change: fn(&mut M, WatchEvent<T>)) -> Self {
        let tally = move |memory: &mut Memory, event: WatchEvent<Object>| {
            event.cast().into_iter().for_each(|event| change(memory.get_mut(), event));
        };
        self.program.watch(T::KIND, false).tallies.push(Box::new(tally));
        self
    }

    /// Reconciles each object of a kind whenever it changes.
    pub fn reconciles<T: OfKind>(self) -> Self {
        self.watch(|local, event: WatchEvent<T>| local.enqueue_request(event.object().key()))
    }

    /// Adds an event handler. It runs as a step of its own, after the change has reached the cache.
    pub fn watch<T: OfKind>(self, handler: impl Fn(&mut Local, WatchEvent<T>) + Send + Sync + 'static) -> Self {
        self.watch_if(|_, _| true, handler)
    }

    /// Adds an event handler that is spared the events for which it would do nothing, which saves their steps.
    /// The filter runs earlier than the handler would, so it must judge by the event and the release alone.
    pub fn watch_if<T: OfKind>(
        self,
        filter: impl Fn(&Cache, WatchEvent<T>) -> bool + Send + Sync + 'static,
        handler: impl Fn(&mut Local, WatchEvent<T>) + Send + Sync + 'static,
    ) -> Self {
        self.watch_kind(
            T::KIND,
            move |cache, event| event.cast().is_some_and(|event| filter(cache, event)),
            move |local, event| event.cast().into_iter().for_each(|event| handler(local, event)),
        )
    }

    /// [`Builder::watch_if`] for a kind known only at run time. All `Other` kinds share one watch.
    pub fn watch_kind(
        mut self,
        kind: Kind,
        filter: impl Fn(&Cache, WatchEvent<Object>) -> bool + Send + Sync + 'static,
        handler: impl Fn(&mut Local, WatchEvent<Object>) + Send + Sync + 'static,
    ) -> Self {
        let index = self.add_handler(Box::new(filter), Box::new(handler));
        self.program.watch(kind, false).handlers.push(index);
        self
    }

    /// [`Builder::watch_kind`] in a worker cluster. The watch has no cache, and begins with [`Ctx::open_watches`].
    pub fn watch_remote(
        mut self,
        cluster: Str,
        kind: Kind,
        filter: impl Fn(&Cache, WatchEvent<Object>) -> bool + Send + Sync + 'static,
        handler: impl Fn(&mut Local, WatchEvent<Object>) + Send + Sync + 'static,
    ) -> Self {
        let handlers = vec![self.add_handler(Box::new(filter), Box::new(handler))];
        self.program.watches.push(Watch { cluster, kind, handlers, tallies: Vec::new() });
        self
    }

    fn add_handler(&mut self, filter: Filter, run: Reaction) -> u8 {
        self.program.handlers.push(Handler { controller: self.index as u8, filter, run });
        u8::try_from(self.program.handlers.len() - 1).expect("a program has at most 255 handlers")
    }
}
