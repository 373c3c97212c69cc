//! What Kueue's core controllers and its scheduler share in memory.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{cache::QuotaCache, fair_admission::AfsUsageLedger, pace::SchedulerLoop, queue::QueueManager};
use crate::{
    api::{Key, Kind, Str, Typed, Workload},
    runtime::{Ctx, Local, Logged, View},
};

#[derive(Clone, Debug, Default, Hash)]
pub struct SharedState {
    pub quota: QuotaCache,
    pub queues: QueueManager,
    pub pace: SchedulerLoop,
    pub usages: AfsUsageLedger,
    /// `preemptionExpectations`: the UID of each Workload whose eviction the scheduler has sent.
    pub evictions: BTreeMap<Key, Str>,
    /// The Workloads that are gone, and that a standby has kept in its cache and queues.
    pub deleted: BTreeMap<Key, Workload>,
}

impl SharedState {
    pub fn of<'a>(view: &View<'a>) -> &'a Self {
        static EMPTY: LazyLock<SharedState> = LazyLock::new(SharedState::default);
        view.memory().unwrap_or(&EMPTY)
    }

    /// Records an eviction about to be sent. Returns false if one is on record already.
    pub fn expect_eviction(&mut self, victim: &Workload) -> bool {
        !self.evictions.contains_key(&victim.key()) && self.evictions.insert(victim.key(), victim.meta.uid).is_none()
    }

    /// Returns whether there was a record.
    pub fn forget_eviction(&mut self, victim: &Workload) -> bool {
        self.evictions.get(&victim.key()) == Some(&victim.meta.uid) && self.evictions.remove(&victim.key()).is_some()
    }
}

/// Changes the state, and then lets the scheduler react. Every change goes through here.
pub fn change<R>(local: &mut Local, action: impl FnOnce(&mut SharedState, &mut Local) -> R) -> R {
    local.with(|state, local| {
        let result = action(state, local);
        state.pace.rouse(&state.quota, &mut state.queues, local);
        result
    })
}

/// [`change`] from within a task.
pub fn effect<R: Logged>(cx: &Ctx, action: impl Fn(&mut SharedState, &mut Local) -> R) -> R {
    cx.effect(|local| change(local, &action))
}

pub fn read<R: Logged>(cx: &Ctx, read: impl Fn(&SharedState, &View) -> R) -> R {
    cx.read(|view| read(SharedState::of(view), view))
}

/// Whether the queue manager knows this LocalQueue, which it does not while that is stopped.
pub fn local_queue_exists(view: &View, namespace: Str, name: Str) -> bool {
    SharedState::of(view).queues.cluster_queue_from_local_queue(Key::new(Kind::LocalQueue, namespace, name)).is_some()
}
