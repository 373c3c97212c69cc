//! What a process can see without asking the API server.

use std::{any::Any, ops::Deref};

use super::{
    Program,
    footprint::Resource,
    memory::{Memory, Remembered},
};
use crate::{
    api::{Key, Kind, Object, Time},
    apiserver::{Read, Store, Table},
    releases::{Release, Switch},
};

/// A process's informer caches, through [`Read`], with its clock, release and configuration.
#[derive(Clone, Copy)]
pub struct Cache<'a> {
    pub(super) store: &'a Store,
    pub(super) program: &'a Program,
    /// One for each watch. A stopped process has none.
    pub(super) cursors: &'a [u64],
    pub(super) now: Time,
}

impl<'a> Cache<'a> {
    pub fn now(&self) -> Time {
        self.now
    }

    pub fn release(&self) -> &'a Release {
        &self.program.release
    }

    /// Whether this release has a behaviour or a feature gate.
    pub fn has(&self, switch: impl Switch) -> bool {
        self.program.release.has(switch)
    }

    pub fn config<C: Any>(&self) -> &'a C {
        self.program.config()
    }

    /// A read of the metadata-only cache.
    pub(super) fn find_metadata(&self, key: Key) -> Option<&'a Object> {
        self.store.table(key.kind).get(&key, self.position(key.kind, true))
    }

    fn position(&self, kind: Kind, metadata: bool) -> u64 {
        let watch = self.program.watch_of[kind.slot()][usize::from(metadata)];
        let cursor = watch.and_then(|watch| self.cursors.get(usize::from(watch)));
        cursor.map_or(Resource::Store, |_| Resource::Cache(self.program.release.component, kind)).read();
        cursor.copied().unwrap_or(u64::MAX)
    }
}

impl Read for Cache<'_> {
    fn cursor(&self, kind: Kind) -> (&Table, u64) {
        (self.store.table(kind), self.position(kind, false))
    }
}

/// The caches and the memory of a process, read-only.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cache: Cache<'a>,
    pub(super) memory: &'a Memory,
}

impl<'a> View<'a> {
    /// `None` until something has written to it.
    pub fn memory<M: Remembered>(&self) -> Option<&'a M> {
        self.memory.get()
    }
}

impl<'a> Deref for View<'a> {
    type Target = Cache<'a>;
    fn deref(&self) -> &Cache<'a> {
        &self.cache
    }
}
