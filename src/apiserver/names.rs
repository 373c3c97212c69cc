//! Generated names and UIDs. They look random, but follow from what was created before, so that equal histories
//! give equal worlds.

use super::{Read, Store};
use crate::api::{Key, Kind, Lookup, Meta, Shared, Str, digest, text};

const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const LONGEST_PREFIX: usize = 58;

#[derive(Clone, Debug, Default, Hash)]
pub struct Names {
    /// How many objects were created with each namespace and `generateName`.
    generated: Lookup<(Str, Str), u32>,
    pub salt: u32,
}

/// The parts of a name between its dashes, each without an ending that could have been generated.
pub fn stems(name: &str) -> impl Iterator<Item = &str> {
    name.split('-').map(|part| {
        let start = part.len().saturating_sub(5);
        let is_random = part.len() >= 5 && part.bytes().skip(start).all(|it| ALPHABET.contains(&it));
        if is_random { &part[..start] } else { part }
    })
}

/// Whether a part of a name could be the hash with which Kueue ends a Workload's.
pub fn is_name_hash(part: &str) -> bool {
    part.len() == 5 && part.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Shared<Names> {
    pub(super) fn count(&mut self, created: &Meta) {
        if !created.generate_name.is_empty() {
            *self.generated.entry((created.namespace, created.generate_name)).or_default() += 1;
        }
    }
}

impl Store {
    /// A free name that starts with the object's `generateName`.
    pub(super) fn generate_name(&self, kind: Kind, meta: &Meta) -> Str {
        let first = self.names.generated.get(&(meta.namespace, meta.generate_name)).copied().unwrap_or(0);
        let candidate = |attempt: u32| {
            let mut bits = digest(&(meta.generate_name, first, attempt, self.names.salt)) as usize;
            let suffix = std::iter::repeat_with(|| {
                let letter = ALPHABET[bits % ALPHABET.len()];
                bits /= ALPHABET.len();
                char::from(letter)
            });
            Str::from(meta.generate_name.chars().take(LONGEST_PREFIX).chain(suffix.take(5)).collect::<String>())
        };
        let is_free = |name: &Str| self.find(Key::new(kind, meta.namespace, *name)).is_none();
        (0..).map(candidate).find(is_free).expect("there are more suffixes than objects")
    }

    /// Kueue breaks ties by UID. With no salt they break in order of creation, and a salt shuffles them.
    pub(super) fn generate_uid(&self, key: Key, is_generated: bool) -> Str {
        // Nothing sorts a controller's Pods by UID, so the order in which different owners made them is left out.
        let is_anonymous = key.kind == Kind::Pod && is_generated;
        let ordinal = if is_anonymous { 0 } else { self.table(key.kind).created + 1 };
        let bits = digest(&(key, ordinal, self.names.salt));
        let head = if self.names.salt == 0 && !is_anonymous { ordinal } else { (bits >> 96) as u32 };
        let (a, b, c, tail) =
            ((bits >> 80) as u16, (bits >> 64) as u16 >> 4, (bits >> 48) as u16 >> 4, bits as u64 >> 16);
        text!("{head:08x}-{a:04x}-4{b:03x}-8{c:03x}-{tail:012x}")
    }
}
