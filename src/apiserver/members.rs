//! The keys in one set of an index.

use std::collections::BTreeSet;

use itertools::Either;

use crate::api::Key;

/// Most sets have a Pod or two, and a tree's first node has room for eleven.
const FEW: usize = 16;

#[derive(Clone, Debug)]
pub enum Members {
    /// In order.
    Few(Vec<Key>),
    Many(BTreeSet<Key>),
}

impl Default for Members {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Members {
    /// In key order.
    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        match self {
            Self::Few(keys) => Either::Left(keys.iter()),
            Self::Many(keys) => Either::Right(keys.iter()),
        }
    }

    pub fn insert(&mut self, key: Key) {
        match self {
            Self::Few(keys) if keys.contains(&key) => {}
            Self::Few(keys) if keys.len() == FEW => *self = Self::Many(keys.drain(..).chain([key]).collect()),
            Self::Few(keys) => {
                keys.reserve_exact(1);
                keys.insert(keys.partition_point(|known| *known < key), key);
            }
            Self::Many(keys) => _ = keys.insert(key),
        }
    }

    /// Returns whether none is left.
    pub fn remove(&mut self, key: &Key) -> bool {
        match self {
            Self::Few(keys) => keys.retain(|known| known != key),
            Self::Many(keys) => _ = keys.remove(key),
        }
        self.iter().next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::api::{Kind, text};

    #[test]
    fn it_behaves_as_an_ordered_set_on_both_sides_of_the_change_of_form() {
        let (rng, mut members, mut set) = (&mut ChaCha8Rng::seed_from_u64(1), Members::default(), BTreeSet::new());
        for _ in 0..400 {
            let key = Key::cluster(Kind::Node, text!("n{}", rng.random_range(0..3 * FEW)));
            if rng.random_ratio(2, 3) {
                members.insert(key);
                set.insert(key);
            } else {
                set.remove(&key);
                assert_eq!(members.remove(&key), set.is_empty());
            }
            assert!(members.iter().eq(&set));
        }
        assert!(matches!(members, Members::Many(_)));
    }
}
