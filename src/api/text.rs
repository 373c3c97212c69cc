//! Interned strings.

use std::{
    cell::RefCell,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::{LazyLock, Mutex, PoisonError},
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::digest;

/// An immutable string that is `Copy`, and compares and hashes in constant time. It orders by content.
///
/// Each distinct text is allocated once and never freed, so keep what differs from run to run, such as a time,
/// out of it.
#[derive(Clone, Copy)]
pub struct Str(&'static Interned);

struct Interned {
    text: &'static str,
    hash: u64,
}

type Pool = FxHashMap<&'static str, Str>;

static EMPTY: Interned = Interned { text: "", hash: 0 };
static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);

/// A large run has millions of names that are each interned once.
const MOST_RECENT: usize = 1 << 14;

thread_local! {
    // Search threads intern the same few texts constantly, and must not meet at the lock.
    static RECENT: RefCell<Pool> = RefCell::default();
}

/// Like `format!`, giving a [`Str`].
macro_rules! text {
    ($($arg:tt)*) => { $crate::api::Str::from(format!($($arg)*)) };
}
pub(crate) use text;

impl Str {
    pub const EMPTY: Self = Self(&EMPTY);

    pub fn as_str(self) -> &'static str {
        self.0.text
    }

    fn intern(text: &str) -> Self {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        pool.get(text).copied().unwrap_or_else(|| {
            let entry = Interned { text: String::leak(text.to_owned()), hash: digest(&text) as u64 };
            let interned = Self(Box::leak(Box::new(entry)));
            pool.insert(interned.as_str(), interned);
            interned
        })
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        if text.is_empty() {
            return Self::EMPTY;
        }
        RECENT.with_borrow_mut(|recent| {
            recent.get(text).copied().unwrap_or_else(|| {
                let interned = Self::intern(text);
                if recent.len() == MOST_RECENT {
                    recent.clear();
                }
                recent.insert(interned.as_str(), interned);
                interned
            })
        })
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Deref for Str {
    type Target = str;
    fn deref(&self) -> &str {
        self.0.text
    }
}

impl AsRef<str> for Str {
    fn as_ref(&self) -> &str {
        self.0.text
    }
}

impl Eq for Str {}

impl PartialEq for Str {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl PartialEq<str> for Str {
    fn eq(&self, other: &str) -> bool {
        self.0.text == other
    }
}

impl PartialEq<&str> for Str {
    fn eq(&self, other: &&str) -> bool {
        self.0.text == *other
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.text.cmp(other.0.text) }
    }
}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0.text)
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.0.text, f)
    }
}

/// Text that is a literal in the model. Under this name serde does not try to borrow it, and reads it with [`interned`].
pub type Word = &'static str;

pub fn interned<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Word, D::Error> {
    Str::deserialize(deserializer).map(Str::as_str)
}

impl Serialize for Str {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Str {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}
