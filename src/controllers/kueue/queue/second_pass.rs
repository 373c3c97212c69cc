//! The Workloads that hold quota and wait for another look by the scheduler, because a Node of theirs has failed.

use std::{collections::BTreeMap, time::Duration};

use super::{Head, PendingWorkload, QueueManager};
use crate::{
    api::{Key, Typed, Workload},
    apiserver::Read,
    controllers::kueue::workload::{Info, adjust_resources},
    releases::KueueTas,
    runtime::{Cache, Local},
};

/// The controller whose timers stand for upstream's `AfterFunc`.
pub const SECOND_PASS_TIMERS: &str = "second-pass";

const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// From this iteration on the wait is the longest. Counting no further lets a search see that it repeats.
const LAST_ITERATION: u32 = 6;

/// While it waits, a Workload is kept as it was when the wait began.
#[derive(Clone, Debug, Default, Hash)]
pub struct SecondPassQueue {
    prequeued: BTreeMap<Key, Head>,
    queued: BTreeMap<Key, Head>,
}

impl SecondPassQueue {
    pub fn has_heads(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn take_all_ready(&mut self) -> Vec<Head> {
        std::mem::take(&mut self.queued).into_values().collect()
    }

    pub fn delete(&mut self, key: Key) {
        self.prequeued.remove(&key);
        self.queued.remove(&key);
    }
}

impl QueueManager {
    /// `iteration` counts the passes that have failed. Returns whether the scheduler may leave the Workload at that.
    pub fn queue_second_pass_if_needed(&mut self, local: &mut Local, workload: &Workload, iteration: u32) -> bool {
        let Some(head) = head(local, workload, (iteration + 1).min(LAST_ITERATION)) else { return false };
        let key = workload.key();
        if self.second_pass.prequeued.contains_key(&key) {
            return !local.has(KueueTas::SecondPassQueuedOnce);
        }
        self.second_pass.prequeued.insert(key, head);
        let mut timers = local.queue(SECOND_PASS_TIMERS);
        match iteration {
            0 => timers.add_soon(key, INITIAL_BACKOFF),
            _ => timers.add_later(key, MAX_BACKOFF.min(INITIAL_BACKOFF * (1 << iteration))),
        }
        true
    }

    /// Ends a Workload's wait.
    pub fn queue_second_pass(&mut self, cache: &Cache, key: Key) {
        let afresh = |old: Head| head(cache, cache.find(key)?.to()?, old.second_pass);
        let waited = self.second_pass.prequeued.remove(&key);
        if let Some(head) = if cache.has(KueueTas::SecondPassReadsAgain) { waited.and_then(afresh) } else { waited } {
            self.second_pass.queued.insert(key, head);
            (self.is_signalled, self.is_stirred) = (true, true);
        }
    }
}

/// `None` for a Workload that needs no second pass.
fn head(cache: &Cache, workload: &Workload, second_pass: u32) -> Option<Head> {
    let queue = workload.admitted_to().filter(|_| workload.needs_second_pass())?;
    let pending = PendingWorkload::new(cache, Info::new(cache, adjust_resources(cache, workload))).into();
    Some(Head { queue, pending, is_preemptor: false, second_pass })
}
