//! Reconciles that fail again and again. A cluster that waits for nothing else is at rest, apart from what they owe.

use std::collections::BTreeMap;

use crate::{
    api::{Key, Kind, Lookup, Shared, Str, Typed},
    apiserver::{Index, Read, Store},
    events::Actor,
    judge::jobs::family,
    releases::Component,
};

/// It decides only when a verdict is reached, so none of it is hashed.
#[derive(Clone, Default)]
pub struct Retries {
    failing: Shared<BTreeMap<(Actor, Key), FailingReconcile>>,
    /// How many of them may owe something to each job, queue or namespace.
    debts: Shared<Lookup<Key, usize>>,
    /// How many of them have ever been futile, and how many since the last change.
    persistent: usize,
    futile: usize,
    /// Counts the changes.
    epoch: u64,
    /// Since the last change there has been a moment at which only retries were pending.
    is_quiet: bool,
}

#[derive(Clone, Copy)]
struct FailingReconcile {
    creditor: Key,
    /// The last epoch in which an attempt was futile: it began with every cache up to date, and changed nothing.
    futile_in: Option<u64>,
}

impl Retries {
    pub fn is_empty(&self) -> bool {
        self.failing.is_empty()
    }

    /// The store or a process has changed, or a fault or a delay has struck, so the next attempt may end otherwise.
    pub fn disturb(&mut self) {
        (self.epoch, self.futile, self.is_quiet) = (self.epoch + 1, 0, false);
    }

    /// Takes in a moment at which only retries are pending. Returns whether each of them has been futile before, which
    /// tells them from those that follow a conflict or a stale read.
    pub fn wait(&mut self) -> bool {
        self.is_quiet = true;
        self.persistent == self.failing.len()
    }

    pub fn is_quiet(&self) -> bool {
        self.is_quiet
    }

    /// Whether each retry has been futile since the last change, so that only time or a user can change anything.
    pub fn are_futile(&self) -> bool {
        self.futile == self.failing.len()
    }

    pub fn fail(&mut self, store: &Store, actor: Actor, key: Key) {
        let earlier = self.remove(actor, key).and_then(|it| it.futile_in);
        let futile_in = if self.is_quiet { Some(self.epoch) } else { earlier };
        let creditor = creditor(store, key);
        self.failing.insert((actor, key), FailingReconcile { creditor, futile_in });
        *self.debts.entry(creditor).or_default() += 1;
        self.persistent += usize::from(futile_in.is_some());
        self.futile += usize::from(futile_in == Some(self.epoch));
    }

    /// Returns what was excused for this reconcile, if anything was.
    pub fn succeed(&mut self, actor: Actor, key: Key) -> Option<Key> {
        let known = self.failing.contains_key(&(actor, key)).then(|| self.remove(actor, key))??;
        known.futile_in.map(|_| known.creditor)
    }

    /// A process that stops loses its retries.
    pub fn forget(&mut self, component: Component) {
        let lost = Vec::from_iter(self.failing.keys().copied().filter(|(actor, _)| actor.component == component));
        lost.into_iter().for_each(|(actor, key)| _ = self.remove(actor, key));
    }

    /// Whether a reconcile that is being retried may owe something to this object.
    pub fn excuse(&self, store: &Store, key: Key) -> bool {
        // The Job controller reaches a Pod that has lost its owner through a key that nothing stored shows.
        let is_stray = || key.kind == Kind::Pod && store.find(key).is_some_and(|pod| pod.meta().controller().is_none());
        let is_collecting = |(actor, other): &(Actor, Key)| {
            actor.component == Component::ControllerManager && other.namespace == key.namespace
        };
        !self.is_empty()
            && ([top(store, key), namespace(key.namespace)].iter().any(|it| self.debts.contains(it))
                || is_stray() && self.failing.keys().any(is_collecting))
    }

    fn remove(&mut self, actor: Actor, key: Key) -> Option<FailingReconcile> {
        let known = self.failing.remove(&(actor, key))?;
        self.persistent -= usize::from(known.futile_in.is_some());
        self.futile -= usize::from(known.futile_in == Some(self.epoch));
        if let Some(debts @ 2..) = self.debts.remove(&known.creditor) {
            self.debts.insert(known.creditor, debts - 1);
        }
        Some(known)
    }
}

/// What the reconcile of a key works for. A key that names nothing stored may stand for anything in its namespace.
fn creditor(store: &Store, key: Key) -> Key {
    let has_members = || store.indexed(Kind::Pod, Index::PodGroup(key.namespace, key.name)).next().is_some();
    if store.find(key).is_some() || key.kind == Kind::Workload && has_members() {
        top(store, key)
    } else {
        namespace(key.namespace)
    }
}

/// The topmost owner or the Pod group. It goes by name, as a controller's keys do.
fn top(store: &Store, key: Key) -> Key {
    let owners = std::iter::successors(Some(key), |key| {
        let meta = store.find(*key)?.meta();
        family::group_key(meta).filter(|_| key.kind == Kind::Pod).or(meta.controller_key())
    });
    owners.take(family::MAX_DEPTH).last().unwrap_or(key)
}

fn namespace(name: Str) -> Key {
    Key::cluster(Kind::Namespace, name)
}
