//! The copy-on-write pointer that makes objects and worlds cheap to clone and to hash.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::{Deref, DerefMut},
    sync::OnceLock,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use triomphe::Arc;

use super::digest::{digest, is_timeless};

/// A value that its clones share until one of them changes it. It remembers its hash.
pub struct Shared<T>(Arc<Allocation<T>>);

/// In this order the hash shares a cache line with the count, and the value starts at one offset for every type.
#[repr(C)]
struct Allocation<T> {
    digest: OnceLock<[u64; 2]>,
    value: T,
}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Allocation { value, digest: OnceLock::new() }))
    }

    /// Whether both are the same allocation, which implies equality.
    pub fn same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Shared<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        if !self.0.is_unique() {
            self.detach();
        }
        let slot = Arc::get_mut(&mut self.0).expect("no clone is left to share it");
        slot.digest.take();
        &mut slot.value
    }
}

impl<T: Clone> Shared<T> {
    /// Out of line, so that the check before every change stays small enough to inline.
    #[inline(never)]
    fn detach(&mut self) {
        *self = Self::new(self.0.value.clone());
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.same(other) || **self == **other
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T: Hash> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if is_timeless() {
            return state.write_u128(digest(&self.0.value));
        }
        let [low, high] = *self.0.digest.get_or_init(|| {
            let digest = digest(&self.0.value);
            [digest as u64, (digest >> 64) as u64]
        });
        state.write_u64(low);
        state.write_u64(high);
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::new)
    }
}

/// Bookkeeping inside a hashed value that must not tell two states apart, such as a counter or a cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unhashed<T>(pub T);

impl<T> Hash for Unhashed<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
