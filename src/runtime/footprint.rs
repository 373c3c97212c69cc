//! What a step has read and written, from which a search tells that two steps are independent.

use std::{cell::Cell, hash::BuildHasher};

use rustc_hash::FxBuildHasher;

use crate::{api::Kind, releases::Component};

/// A part of the world that steps share.
#[derive(Clone, Copy, Hash)]
pub(super) enum Resource {
    /// Which processes run, and which watches they have.
    Everything,
    Store,
    Cache(Component, Kind),
    /// A type's name stands for it, since its identity differs from one build to the next.
    Memory(&'static str),
    Queue(Component, u8),
    /// A client's rate limit, which matters only once it makes a request wait.
    Client(Component),
}

/// Each resource is one bit. Two may share it, which only makes their steps seem dependent.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    reads: u128,
    writes: u128,
}

thread_local! {
    // Reads go through shared references, and a world with a cell in it could not cross threads.
    static RECORDED: Cell<Option<Footprint>> = const { Cell::new(None) };
}

impl Footprint {
    pub const EVERYTHING: Self = Self { reads: u128::MAX, writes: u128::MAX };

    /// Does something to a world, and gives what that touched.
    pub fn of<R>(action: impl FnOnce() -> R) -> (R, Self) {
        RECORDED.set(Some(Self::default()));
        let result = action();
        (result, RECORDED.take().unwrap_or_default())
    }

    pub fn conflicts_with(self, other: Self) -> bool {
        self.writes & (other.reads | other.writes) != 0 || other.writes & self.reads != 0
    }
}

impl Resource {
    #[inline]
    pub fn read(self) {
        if let Some(recorded) = RECORDED.get() {
            RECORDED.set(Some(Footprint { reads: recorded.reads | self.bit(), ..recorded }));
        }
    }

    #[inline]
    pub fn write(self) {
        if let Some(recorded) = RECORDED.get() {
            RECORDED.set(Some(Footprint { writes: recorded.writes | self.bit(), ..recorded }));
        }
    }

    /// One watch serves all the kinds that are not modelled.
    fn bit(self) -> u128 {
        let number = match self {
            Self::Cache(component, kind) => 1 + 37 * component as u64 + kind.slot() as u64,
            Self::Store => 0,
            Self::Everything => return u128::MAX,
            other => FxBuildHasher.hash_one(other) % 127,
        };
        1 << (number % 128)
    }
}
