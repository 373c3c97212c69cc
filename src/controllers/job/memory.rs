//! What the controller remembers about each Job. It is keyed by name, as upstream's stores are, and a restart loses it.

use std::{collections::BTreeSet, time::Duration};

use super::backoff::BackoffRecord;
use crate::{
    api::{Key, Kind, Lookup, ResourceVersion, Str, Time, Typed, Unhashed},
    apiserver::Read,
    runtime::{Cache, Ctx, Local},
};

const EXPECTATIONS_EXPIRE: Duration = Duration::from_secs(300);

#[derive(Clone, Default, Hash)]
struct Records(Lookup<Key, JobMemory>);

#[derive(Clone, Default, Hash)]
pub struct JobMemory {
    pub expected: Option<ControllerExpectations>,
    /// The UIDs of Pods whose finalizer removal is sent but not yet seen.
    pub releasing: BTreeSet<Str>,
    pub failures: BackoffRecord,
    /// The UID of a Job that this process has finished, until the cache shows that.
    pub finished: Option<Str>,
    /// The last writes, which the caches must show before the next sync.
    pub wrote: Option<ConsistencyRecord>,
    /// How many Events the spam filter has let through.
    pub events: Unhashed<u8>,
}

/// Pod creations and deletions that were sent, and not yet seen.
#[derive(Clone, Copy, Hash)]
pub struct ControllerExpectations {
    creations: usize,
    deletions: usize,
    since: Time,
}

/// The `ConsistencyStore` entry of one Job.
#[derive(Clone, Copy, Default, Hash)]
pub struct ConsistencyRecord {
    pub uid: Str,
    pub job: ResourceVersion,
    pub pod: ResourceVersion,
}

impl JobMemory {
    /// Overwrites both counts.
    pub fn expect(&mut self, creations: usize, deletions: usize, now: Time) {
        self.expected =
            (creations + deletions > 0).then_some(ControllerExpectations { creations, deletions, since: now });
    }

    pub fn observe(&mut self, creations: usize, deletions: usize) {
        if let Some(left) = self.expected {
            self.expect(left.creations.saturating_sub(creations), left.deletions.saturating_sub(deletions), left.since);
        }
    }

    pub fn satisfied_expectations(&self, now: Time) -> bool {
        self.expected.is_none_or(|expected| now - expected.since > EXPECTATIONS_EXPIRE)
    }

    /// The writes for the Job with this UID. Those for an earlier Job of its name are dropped.
    pub fn wrote_for(&mut self, uid: Str) -> &mut ConsistencyRecord {
        self.wrote.take_if(|wrote| wrote.uid != uid);
        self.wrote.get_or_insert(ConsistencyRecord { uid, ..ConsistencyRecord::default() })
    }

    fn is_empty(&self) -> bool {
        self.expected.is_none()
            && self.releasing.is_empty()
            && self.failures == BackoffRecord::default()
            && self.finished.is_none()
            && self.wrote.is_none()
            && self.events.0 == 0
    }
}

impl ConsistencyRecord {
    /// `EnsureReady`.
    pub fn is_cached(self, cache: &Cache) -> bool {
        [(Kind::Job, self.job), (Kind::Pod, self.pod)].into_iter().all(|(kind, written)| {
            let (table, cursor) = cache.cursor(kind);
            let next = table.after(cursor).find_map(|change| change.new.as_ref());
            next.is_none_or(|object| object.meta().resource_version > written)
        })
    }
}

/// Reads or changes one Job's record. An empty record takes no room.
pub fn with<R>(local: &mut Local, job: Key, action: impl FnOnce(&mut JobMemory) -> R) -> R {
    let records = &mut local.memory::<Records>().0;
    let record = records.entry(job).or_default();
    let result = action(record);
    if record.is_empty() {
        records.remove(&job);
    }
    result
}

/// [`with`], from a reconcile.
pub fn update(cx: &Ctx, job: Key, action: impl Fn(&mut JobMemory)) {
    cx.effect(|local| with(local, job, &action));
}
