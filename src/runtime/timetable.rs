//! An ordered map for the agenda, where nearly every entry is put in at the front and soon taken out again.

use std::{cmp::Ordering, collections::BTreeMap};

/// The first entries are kept in a short vector, where that costs no search and no rebalancing.
const NEAR: usize = 24;

#[derive(Clone, Debug)]
pub struct Timetable<K, V> {
    /// In falling order, and all before those in `far`.
    near: Vec<(K, V)>,
    far: BTreeMap<K, V>,
}

impl<K: Ord + Copy, V> Timetable<K, V> {
    pub fn new() -> Self {
        Self { near: Vec::new(), far: BTreeMap::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.near.iter().rev().map(|(key, value)| (key, value)).chain(&self.far)
    }

    #[inline]
    pub fn first(&self) -> Option<&V> {
        self.near.last().map(|(_, value)| value).or_else(|| self.far.values().next())
    }

    #[inline]
    pub fn pop_first(&mut self) -> Option<(K, V)> {
        if self.near.is_empty() {
            self.refill();
        }
        self.near.pop()
    }

    /// Takes several at once, so that what is put in just behind the first of them need not go to `far`.
    fn refill(&mut self) {
        self.near.extend(std::iter::from_fn(|| self.far.pop_first()).take(NEAR / 3));
        self.near.reverse();
    }

    /// Returns the value that the key had.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let place = match self.locate(&key) {
            Ok(at) => return Some(std::mem::replace(&mut self.near[at].1, value)),
            Err(0) if self.far.keys().next().is_some_and(|first| *first <= key) => return self.far.insert(key, value),
            Err(place) => place,
        };
        self.near.insert(place, (key, value));
        if self.near.len() > NEAR {
            self.far.extend(self.near.drain(..NEAR / 3));
        }
        None
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.locate(key).map_or_else(|_| self.far.remove(key), |at| Some(self.near.remove(at).1))
    }

    pub fn retain(&mut self, keeps: impl Fn(&K) -> bool) {
        self.near.retain(|(key, _)| keeps(key));
        self.far.retain(|key, _| keeps(key));
    }

    /// Where in `near` a key is, or else would go.
    #[inline]
    fn locate(&self, key: &K) -> Result<usize, usize> {
        for (at, (known, _)) in self.near.iter().enumerate().rev() {
            match known.cmp(key) {
                Ordering::Less => {}
                Ordering::Equal => return Ok(at),
                Ordering::Greater => return Err(at + 1),
            }
        }
        Err(0)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn it_behaves_as_an_ordered_map() {
        let (rng, mut table, mut map) = (&mut ChaCha8Rng::seed_from_u64(1), Timetable::new(), BTreeMap::new());
        for turn in 0..10_000 {
            let key = rng.random_range(0..80);
            // It fills and empties by turns, so that entries cross between its two parts.
            match rng.random_range(0..4) + turn / 500 % 2 * 3 {
                0..3 | 6 => assert_eq!(table.insert(key, turn), map.insert(key, turn)),
                3 => assert_eq!(table.remove(&key), map.remove(&key)),
                _ => assert_eq!(table.pop_first(), map.pop_first()),
            }
            assert!(table.iter().eq(&map) && table.first() == map.values().next());
        }
    }
}
