//! The 128-bit hash behind state fingerprints.

use std::{
    cell::Cell,
    hash::{Hash, Hasher},
};

/// Two independent multiply-and-fold lanes. Its input is almost all single words, for which the set-up cost of a
/// streaming hash such as XXH3 would dominate.
#[derive(Clone, Copy, Debug)]
pub struct Digester(u64, u64);

/// The 128-bit hash of a value.
pub fn digest(value: &impl Hash) -> u128 {
    let mut digester = Digester::default();
    value.hash(&mut digester);
    digester.digest()
}

thread_local! {
    // Maps and shared values hash their parts with hashers of their own, so no hasher could carry this down to them.
    static IS_TIMELESS: Cell<bool> = const { Cell::new(false) };
}

/// The hash of a value with all its instants and timestamps left out. It reads the whole value, since the hashes that
/// its parts remember are of no use.
pub fn timeless_digest(value: &impl Hash) -> u128 {
    let was_timeless = IS_TIMELESS.replace(true);
    let digest = digest(value);
    IS_TIMELESS.set(was_timeless);
    digest
}

pub(super) fn is_timeless() -> bool {
    IS_TIMELESS.get()
}

fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

impl Default for Digester {
    fn default() -> Self {
        Self(0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344)
    }
}

impl Digester {
    pub fn digest(mut self) -> u128 {
        self.write_u64(0xa409_3822_299f_31d0);
        u128::from(self.0) << 64 | u128::from(self.1)
    }
}

impl Hasher for Digester {
    fn finish(&self) -> u64 {
        self.digest() as u64
    }

    fn write(&mut self, bytes: &[u8]) {
        self.write_usize(bytes.len());
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.write_u64(u64::from_le_bytes(word));
        }
    }

    fn write_u64(&mut self, word: u64) {
        let Self(a, b) = *self;
        self.0 = fold(a ^ word, 0x9e37_79b9_7f4a_7c15).wrapping_add(b);
        self.1 = fold(b.wrapping_add(word), 0xd6e8_feb8_6659_fd93) ^ a.rotate_left(29);
    }

    fn write_u8(&mut self, word: u8) {
        self.write_u64(word.into());
    }

    fn write_u16(&mut self, word: u16) {
        self.write_u64(word.into());
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write_u128(&mut self, words: u128) {
        self.write_u64(words as u64);
        self.write_u64((words >> 64) as u64);
    }
}
