//! The objects of one kind, with enough history to show them as any informer's cache has them.

use std::{
    collections::VecDeque,
    hash::{Hash, Hasher},
};

use rustc_hash::FxHashMap;

use super::{Index, members::Members};
use crate::api::{Key, Object, Time, digest};

/// A watch event. A create has no `old` and a delete no `new`.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    pub old: Option<Object>,
    pub new: Option<Object>,
    pub at: Time,
    /// The step that made the write.
    pub cause: u32,
    /// The position of the same key's previous change.
    previous: u64,
    /// Whether the two versions are in different sets of an index.
    moves: bool,
}

#[derive(Clone, Debug)]
struct Row {
    /// `None` once it is removed, while some cache may still show it.
    object: Option<Object>,
    position: u64,
    /// The position of its last change between sets, after its first change of all.
    moved: u64,
}

/// Changes are numbered from 1. A cursor is the number of changes that a cache has taken in, so a cache costs one
/// integer: reading through it walks back from the stored object over the changes it has not seen.
#[derive(Clone, Debug, Default)]
pub struct Table {
    entries: FxHashMap<Key, Row>,
    /// Holds a key while any retained version of it is in the set, so reads filter it.
    indexes: FxHashMap<Index, Members>,
    log: VecDeque<Change>,
    trimmed: u64,
    /// How many were ever created.
    pub(super) created: u32,
}

impl Table {
    /// The cursor of a cache that has seen everything.
    pub fn head(&self) -> u64 {
        self.trimmed + self.log.len() as u64
    }

    /// The changes that a cache has not seen, oldest first.
    pub fn after(&self, cursor: u64) -> impl ExactSizeIterator<Item = &Change> {
        self.log.range((cursor - self.trimmed) as usize..)
    }

    /// Whether no object is stored, whatever caches still show.
    pub fn is_empty(&self) -> bool {
        self.entries.values().all(|row| row.object.is_none())
    }

    pub fn retained(&self) -> usize {
        self.log.len()
    }

    #[inline]
    pub fn get(&self, key: &Key, cursor: u64) -> Option<&Object> {
        self.entries.get(key).and_then(|entry| self.rewind(entry, cursor))
    }

    fn change(&self, position: u64) -> &Change {
        &self.log[(position - self.trimmed - 1) as usize]
    }

    #[inline]
    fn rewind<'a>(&'a self, entry: &'a Row, cursor: u64) -> Option<&'a Object> {
        let (mut object, mut position) = (&entry.object, entry.position);
        while position > cursor {
            let change = self.change(position);
            (object, position) = (&change.old, change.previous);
        }
        object.as_ref()
    }

    /// In key order.
    pub fn list(&self, cursor: u64) -> Vec<&Object> {
        let mut entries = Vec::from_iter(&self.entries);
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter().filter_map(|(_, entry)| self.rewind(entry, cursor)).collect()
    }

    /// In key order.
    pub(super) fn select(&self, index: Index, cursor: u64) -> impl Iterator<Item = &Object> {
        let keys = self.indexes.get(&index).unwrap_or(const { &Members::Few(Vec::new()) }).iter();
        keys.filter_map(move |key| {
            let row = self.entries.get(key)?;
            self.rewind(row, cursor).filter(|object| row.moved <= self.trimmed || index.contains(object))
        })
    }

    pub(super) fn put(&mut self, key: Key, new: Option<Object>, at: Time, cause: u32) {
        let position = self.head() + 1;
        let row = self.entries.entry(key).or_insert(Row { object: None, position: 0, moved: 0 });
        let (old, previous) = (std::mem::replace(&mut row.object, new.clone()), row.position);
        let moves = !Index::same(old.as_ref(), new.as_ref());
        row.position = position;
        if moves && previous > 0 {
            row.moved = position;
        }
        new.iter().filter(|_| moves).for_each(|new| self.index(key, new, old.as_ref()));
        self.log.push_back(Change { key, old, new, at, cause, previous, moves });
    }

    /// Stores or removes an object and logs nothing. Returns whether there was one.
    pub(super) fn overwrite(&mut self, key: Key, new: Option<&Object>) -> bool {
        let old = match new.cloned() {
            None => self.entries.remove(&key),
            object => self.entries.insert(key, Row { object, position: 0, moved: 0 }),
        };
        let old = old.and_then(|entry| entry.object);
        if !Index::same(old.as_ref(), new) {
            old.iter().flat_map(|old| Index::beyond(old, new)).for_each(|index| self.remove_from(index, key));
            new.into_iter().for_each(|new| self.index(key, new, old.as_ref()));
        }
        old.is_some()
    }

    fn index(&mut self, key: Key, new: &Object, old: Option<&Object>) {
        for index in Index::beyond(new, old) {
            self.indexes.entry(index).or_default().insert(key);
        }
    }

    /// Forgets the changes that every cache has seen.
    pub(super) fn trim(&mut self, cursor: u64) {
        while self.trimmed < cursor {
            let Change { key, old, new, moves, .. } = self.log.pop_front().expect("no cursor is past the head");
            self.trimmed += 1;
            if moves {
                old.iter().flat_map(|old| Index::beyond(old, new.as_ref())).for_each(|index| self.unindex(index, key));
            }
            if new.is_none() && self.entries[&key].position == self.trimmed {
                self.entries.remove(&key);
            }
        }
    }

    fn unindex(&mut self, index: Index, key: Key) {
        let entry = &self.entries[&key];
        let mut position = entry.position;
        let earlier = std::iter::from_fn(|| {
            let change = (position > self.trimmed).then(|| self.change(position))?;
            position = change.previous;
            Some(&change.old)
        });
        if !std::iter::once(&entry.object).chain(earlier).flatten().any(|version| index.contains(version)) {
            self.remove_from(index, key);
        }
    }

    fn remove_from(&mut self, index: Index, key: Key) {
        if self.indexes.get_mut(&index).is_some_and(|keys| keys.remove(&key)) {
            self.indexes.remove(&index);
        }
    }
}

/// History is left out. Whoever has yet to see a change hashes it.
impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let objects = self.entries.values().filter_map(|entry| entry.object.as_ref());
        state.write_u128(objects.fold(0, |sum: u128, object| sum.wrapping_add(digest(object))));
        state.write_u32(self.created);
    }
}
