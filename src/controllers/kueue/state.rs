//! What Kueue's core controllers and its scheduler share in memory.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{
    cache::QuotaCache,
    queue::Queues,
    scheduler::{self, Pace},
    workload::{Fr, clamp},
};
use crate::{
    api::{Belief, Key, Kind, Str, Typed, Workload},
    runtime::{Ctx, Local, Logged, View},
};

#[derive(Clone, Debug, Default, Hash)]
pub struct State {
    pub quota: QuotaCache,
    pub queues: Queues,
    pub pace: Pace,
    /// `preemptionExpectations`: the UID of each Workload whose eviction the scheduler has sent.
    evictions: BTreeMap<Key, Str>,
}

impl State {
    fn of<'a>(view: &View<'a>) -> &'a Self {
        static EMPTY: LazyLock<State> = LazyLock::new(State::default);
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
pub fn change<R>(local: &mut Local, action: impl FnOnce(&mut State, &mut Local) -> R) -> R {
    local.with(|state, local| {
        let result = action(state, local);
        scheduler::rouse(state, local);
        result
    })
}

/// [`change`] from within a task.
pub fn effect<R: Logged>(cx: &Ctx, action: impl Fn(&mut State, &mut Local) -> R) -> R {
    cx.effect(|local| change(local, &action))
}

pub fn read<R: Logged>(cx: &Ctx, read: impl Fn(&State, &View) -> R) -> R {
    cx.read(|view| read(State::of(view), view))
}

/// `LocalQueueExists`: whether the queue manager knows this LocalQueue, which it does not while that is stopped.
pub fn has_local_queue(view: &View, namespace: Str, name: Str) -> bool {
    State::of(view).queues.target(Key::new(Kind::LocalQueue, namespace, name)).is_some()
}

/// What the invariants may compare with stored objects.
pub fn beliefs(view: &View) -> Vec<Belief> {
    let State { quota, queues, evictions, .. } = State::of(view);
    let mut beliefs = Vec::new();
    for (queue, cached) in quota.queues() {
        let used = cached.holders.totals().reserved.iter().filter(|(_, amount)| *amount != 0);
        beliefs.extend(used.map(|(Fr { flavor, resource }, it)| Belief::Usage {
            queue,
            flavor,
            resource,
            amount: clamp(it),
        }));
    }
    for (cohort, capacity) in quota.capacities() {
        let belief = |(Fr { flavor, resource }, it)| Belief::Capacity { cohort, flavor, resource, amount: clamp(it) };
        beliefs.extend(capacity.iter().map(belief));
    }
    let pending = queues.census().filter(|(_, workload, _)| quota.holder(*workload).is_none());
    beliefs.extend(pending.map(|(queue, workload, is_parked)| Belief::Pending { queue, workload, is_parked }));
    // A record matters only while its Workload could be chosen again.
    let awaited = evictions.keys().filter(|key| quota.holder(**key).is_some_and(|holder| holder.rank.is_unevicted));
    beliefs.extend(awaited.map(|key| Belief::Awaiting { object: *key, what: "eviction" }));
    beliefs.extend(super::jobs::beliefs(view));
    beliefs
}
