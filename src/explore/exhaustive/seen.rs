//! The states that a search has been in, each with the budgets that it had left there.

use std::sync::{
    PoisonError, RwLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rustc_hash::FxHashMap;

use super::{Bounds, state::Budget};
use crate::api::digest;

/// A state with its budget. The hash is split in two words, which need no padding.
#[derive(Clone, Copy)]
pub struct Place {
    hash: [u64; 2],
    left: Budget,
}

impl Place {
    pub fn new(fingerprint: u128, left: Budget, bounds: &Bounds) -> Self {
        let hash = if bounds.reductions.dominance { fingerprint } else { digest(&(fingerprint, left)) };
        Self { hash: [hash as u64, (hash >> 64) as u64], left }
    }

    fn key(&self, faults: u8) -> [u64; 2] {
        [self.hash[0], self.hash[1].wrapping_add(faults.into())]
    }
}

/// For each state and number of faults, the most delays. More faults and more delays do not make up for each other.
#[derive(Default)]
pub struct Places(FxHashMap<[u64; 2], u8>);

impl Places {
    /// Whether it has the state with at least as much left of both.
    pub fn cover(&self, place: &Place, bounds: &Bounds) -> bool {
        let (delays, faults) = place.left;
        (faults..=bounds.faults).any(|faults| self.0.get(&place.key(faults)).is_some_and(|known| *known >= delays))
    }

    pub fn insert(&mut self, place: &Place) {
        self.0.insert(place.key(place.left.1), place.left.0);
    }
}

/// Threads seldom meet at one of this many locks, and only a small part of the table ever moves as it grows.
const PARTS: usize = 64;

/// [`Places`] that many threads read while one adds to them.
pub struct Seen {
    parts: [RwLock<Places>; PARTS],
    len: AtomicU64,
}

impl Seen {
    pub fn new() -> Self {
        Self { parts: std::array::from_fn(|_| RwLock::default()), len: AtomicU64::new(0) }
    }

    /// A state counts again when it is met with more left.
    pub fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub fn covers(&self, place: &Place, bounds: &Bounds) -> bool {
        self.part(place).read().unwrap_or_else(PoisonError::into_inner).cover(place, bounds)
    }

    pub fn insert(&self, place: &Place) {
        self.part(place).write().unwrap_or_else(PoisonError::into_inner).insert(place);
        self.len.fetch_add(1, Relaxed);
    }

    fn part(&self, place: &Place) -> &RwLock<Places> {
        &self.parts[place.hash[0] as usize % PARTS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_that_cannot_be_compared_are_both_kept() {
        let (bounds, mut places) = (Bounds::new(2, 2), Places::default());
        let place = |left| Place::new(7, left, &bounds);
        [(2, 0), (0, 2)].into_iter().for_each(|left| places.insert(&place(left)));
        let covered = [(2, 0), (1, 0), (0, 2), (0, 1), (1, 1), (2, 2)].map(|left| places.cover(&place(left), &bounds));
        assert_eq!(covered, [true, true, true, true, false, false]);
    }
}
