//! Everything that is stored, and the reads that the store and every cache of it share.

use itertools::Itertools;

use super::{Index, Table, names::Names};
use crate::api::{Key, Kind, Object, OfKind, Pod, ResourceVersion, Shared, Str, Time, Typed, Unhashed};

/// Reads of the store, or of a process's informer caches.
pub trait Read {
    /// A kind's table, and how many of its changes this reader has seen.
    fn cursor(&self, kind: Kind) -> (&Table, u64);

    fn find(&self, key: Key) -> Option<&Object> {
        let (table, cursor) = self.cursor(key.kind);
        table.get(&key, cursor)
    }

    /// The namespace is ignored for a cluster-scoped kind.
    fn get<T: OfKind>(&self, namespace: Str, name: Str) -> Option<&T> {
        self.find(Key::new(T::KIND, namespace, name)).and_then(T::cast)
    }

    /// A cluster-scoped object.
    fn named<T: OfKind>(&self, name: Str) -> Option<&T> {
        self.get(Str::EMPTY, name)
    }

    /// Every object of a kind, in key order. This scans, so prefer [`Read::select`] for jobs, Workloads and Pods.
    fn list<T: OfKind>(&self) -> impl Iterator<Item = &T> {
        self.all(T::KIND).into_iter().filter_map(T::cast)
    }

    /// The objects of a kind in one index, in key order.
    fn select<T: OfKind>(&self, index: Index) -> impl Iterator<Item = &T> {
        self.indexed(T::KIND, index).filter_map(T::cast)
    }

    /// The Pods that a Job of this name controls, in key order, less the spent ones. Those that failed come `with_failures`.
    fn unspent_pods(&self, job: Key, with_failures: bool) -> impl Iterator<Item = &Pod> {
        let failures = with_failures.then(|| self.select::<Pod>(Index::SpentFailure(job.namespace, job.name)));
        let unspent = self.select::<Pod>(Index::Unspent(job.namespace, job.name));
        unspent.merge_by(failures.into_iter().flatten(), |a, b| a.meta.name <= b.meta.name)
    }

    /// [`Read::list`] for a kind known only at run time. All `Other` kinds come together.
    fn all(&self, kind: Kind) -> Vec<&Object> {
        let (table, cursor) = self.cursor(kind);
        table.list(cursor)
    }

    /// [`Read::select`] for a kind known only at run time. All `Other` kinds come together.
    fn indexed(&self, kind: Kind, index: Index) -> impl Iterator<Item = &Object> {
        let (table, cursor) = self.cursor(kind);
        table.select(index, cursor)
    }
}

#[derive(Clone, Debug, Hash)]
pub struct Store {
    tables: [Shared<Table>; Kind::SLOTS],
    pub(super) names: Shared<Names>,
    revision: Unhashed<u64>,
    len: Unhashed<usize>,
}

impl Default for Store {
    fn default() -> Self {
        let empty = Shared::<Table>::default();
        // A real cluster's own objects have used up the low revisions, so "1" is always stale.
        Self {
            tables: std::array::from_fn(|_| empty.clone()),
            names: Shared::default(),
            revision: Unhashed(1000),
            len: Unhashed(0),
        }
    }
}

impl Read for Store {
    fn cursor(&self, kind: Kind) -> (&Table, u64) {
        (self.table(kind), u64::MAX)
    }
}

impl Store {
    pub fn table(&self, kind: Kind) -> &Table {
        &self.tables[kind.slot()]
    }

    /// How many objects are stored.
    pub fn len(&self) -> usize {
        self.len.0
    }

    /// Every object, by kind and then by key.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.tables.iter().flat_map(|table| table.list(u64::MAX))
    }

    /// Whether this copy, or absence, is what is stored under the key.
    pub fn is_current(&self, key: Key, copy: Option<&Object>) -> bool {
        let version = |object: &Object| object.meta().resource_version;
        self.find(key).map(version) == copy.map(version)
    }

    /// Chooses how UIDs sort. With 0 they rise in order of creation.
    pub fn break_ties(&mut self, salt: u32) {
        self.names.salt = salt;
    }

    /// Stores or removes an object with no checks, and returns it with its new resource version.
    pub fn put(&mut self, key: Key, mut object: Option<Object>, at: Time, cause: u32) -> Option<Object> {
        self.revision.0 += 1;
        let existed = self.find(key).is_some();
        self.len.0 = self.len.0 + usize::from(object.is_some()) - usize::from(existed);
        let table = &mut *self.tables[key.kind.slot()];
        if let Some(object) = &mut object {
            object.meta_mut().resource_version = ResourceVersion(self.revision.0);
            if !existed {
                table.created += 1;
                self.names.count(object.meta());
            }
        }
        table.put(key, object.clone(), at, cause);
        object
    }

    /// Takes over what another store holds under a key, as it is. Such a store has no change log, and so no caches.
    pub fn mirror(&mut self, key: Key, object: Option<&Object>) {
        let exists = object.is_some();
        let existed = self.tables[key.kind.slot()].overwrite(key, object);
        self.len.0 = self.len.0 + usize::from(exists) - usize::from(existed);
    }

    /// Forgets the changes of a kind up to the cursor of its slowest reader.
    pub fn trim(&mut self, kind: Kind, cursor: u64) {
        self.tables[kind.slot()].trim(cursor);
    }
}
