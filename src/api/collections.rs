//! Copy-on-write lists and maps for objects, and a hash map without an iteration order for memory.

use std::{
    collections::{BTreeMap, hash_map::Entry},
    fmt,
    hash::{Hash, Hasher},
    ops::{Deref, DerefMut},
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Shared, Str, digest};

/// Labels, annotations or a node selector.
pub type Labels = Map<Str>;

/// The fields of a struct that the model does not read.
pub type Rest = Map<serde_json::Value>;

/// A shared `Vec` that allocates nothing while it is empty.
#[derive(Clone)]
pub struct List<T>(Option<Shared<Vec<T>>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Deref for List<T> {
    type Target = Vec<T>;
    fn deref(&self) -> &Vec<T> {
        self.0.as_deref().unwrap_or(const { &Vec::new() })
    }
}

impl<T: Clone> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        self.0.get_or_insert_default()
    }
}

impl<T: PartialEq> PartialEq for List<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq::<Vec<T>>(&**self, &**other) || **self == **other
    }
}

impl<T: Eq> Eq for List<T> {}

impl<T: Hash> Hash for List<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Some(items) if !items.is_empty() => items.hash(state),
            _ => state.write_u8(0),
        }
    }
}

impl<T> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self((!items.is_empty()).then(|| Shared::new(items)))
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut items = Vec::deserialize(deserializer)?;
        items.shrink_to_fit();
        Ok(items.into())
    }
}

/// A small shared map with string keys, kept in key order. A change that changes nothing copies nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Map<V>(List<(Str, V)>);

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self(List::default())
    }
}

impl<V> Map<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().find(|(k, _)| *k == key).map(|(_, value)| value)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Str, &V)> {
        self.0.iter().map(|(key, value)| (*key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = Str> {
        self.0.iter().map(|(key, _)| *key)
    }
}

impl<V: Clone + PartialEq> Map<V> {
    pub fn insert(&mut self, key: impl Into<Str>, value: impl Into<V>) {
        let (key, value) = (key.into(), value.into());
        match self.0.binary_search_by_key(&key, |(k, _)| *k) {
            Ok(at) if self.0[at].1 == value => {}
            Ok(at) => self.0[at].1 = value,
            Err(at) => self.0.insert(at, (key, value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        let at = self.0.iter().position(|(k, _)| *k == key)?;
        Some(self.0.remove(at).1)
    }

    /// Adds the other map's entries, which win over this one's.
    pub fn merge(&mut self, other: &Self) {
        if self.is_empty() {
            *self = other.clone();
        } else {
            other.iter().for_each(|(key, value)| self.insert(key, value.clone()));
        }
    }
}

impl Labels {
    /// The value, or the empty string as in Go.
    pub fn value(&self, key: &str) -> Str {
        self.get(key).copied().unwrap_or_default()
    }
}

impl<V: Clone + PartialEq> FromIterator<(Str, V)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (Str, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| map.insert(key, value));
        map
    }
}

impl<V: Serialize> Serialize for Map<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(BTreeMap::deserialize(deserializer)?.into_iter().collect()))
    }
}

/// A hash map that cannot be iterated in hash order, for controllers' and invariants' memory.
#[derive(Clone, Debug)]
pub struct Lookup<K, V>(FxHashMap<K, V>);

impl<K, V> Default for Lookup<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq, V> Lookup<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    pub fn contains(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        self.0.entry(key)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.0.insert(key, value)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.remove(key)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds up a hash of each entry, which does not depend on their order.
    pub fn sum(&self, hash: impl Fn(&K, &V) -> u128) -> u128 {
        self.0.iter().fold(0, |sum, (key, value)| sum.wrapping_add(hash(key, value)))
    }

    /// Every entry in key order. This sorts, so keep it out of the step loop.
    pub fn sorted(&self) -> Vec<(&K, &V)>
    where
        K: Ord,
    {
        let mut entries = Vec::from_iter(&self.0);
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries
    }
}

impl<K: Hash + Eq, V: PartialEq> PartialEq for Lookup<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K: Hash + Eq, V: Hash> Hash for Lookup<K, V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.sum(|key, value| digest(&(key, value))));
    }
}
