//! The Workloads that hold quota and wait for another look by the scheduler, because a Node of theirs has failed.

use std::{collections::BTreeMap, time::Duration};

use super::{Head, PendingWorkload, QueueManager};
use crate::{
    api::{Key, Typed, Workload},
    controllers::kueue::workload::{Info, adjust_resources},
    releases::KueueTas,
    runtime::Local,
};

/// The controller whose timers stand for upstream's `AfterFunc`.
pub const SECOND_PASS_TIMERS: &str = "second-pass";

const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// From this iteration on the wait is the longest. Counting no further lets a search see that it repeats.
const LAST_ITERATION: u32 = 6;

/// Each Workload is kept as it was when its wait began.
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
        let Some(queue) = workload.admitted_to().filter(|_| workload.needs_second_pass()) else { return false };
        let key = workload.key();
        if self.second_pass.prequeued.contains_key(&key) {
            return !local.has(KueueTas::SecondPassQueuedOnce);
        }
        let pending = PendingWorkload::new(local, Info::new(local, adjust_resources(local, workload))).into();
        let second_pass = (iteration + 1).min(LAST_ITERATION);
        self.second_pass.prequeued.insert(key, Head { queue, pending, is_preemptor: false, second_pass });
        let mut timers = local.queue(SECOND_PASS_TIMERS);
        match iteration {
            0 => timers.add_soon(key, INITIAL_BACKOFF),
            _ => timers.add_later(key, MAX_BACKOFF.min(INITIAL_BACKOFF * (1 << iteration))),
        }
        true
    }

    /// Ends a Workload's wait.
    pub fn queue_second_pass(&mut self, key: Key) {
        if let Some(head) = self.second_pass.prequeued.remove(&key) {
            self.second_pass.queued.insert(key, head);
            (self.is_signalled, self.is_stirred) = (true, true);
        }
    }
}
