//! When the scheduler's loop runs: `UntilWithBackoff`, and the waits inside `Heads` and `WaitForPodsReady`.
//!
//! Upstream examines a blocked head over and over. Such a cycle changes nothing, so here the loop parks instead,
//! and goes on at the tick that follows the next change to its inputs.

use std::{sync::LazyLock, time::Duration};

use super::{cache::QuotaCache, manager::SCHEDULER, queue::QueueManager};
use crate::{
    api::{Key, Kind, Time, Unhashed},
    releases::{KueueCore, Release},
    runtime::Local,
};

/// The scheduler is a controller with this one key, and a reconcile is a cycle.
pub static CYCLE: LazyLock<Key> = LazyLock::new(|| Key::cluster(Kind::Other("Scheduling".into()), "cycle".into()));

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
const OLDER_LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default, Hash)]
pub enum LoopState {
    /// No queue has a head, and it waits to be signalled.
    #[default]
    Idle,
    /// A cycle is due or under way.
    Busy,
    /// It would repeat its last cycle.
    Parked,
    /// It is in the middle of a cycle, until every admitted Workload is ready.
    Blocked,
}

/// The timer starts before an iteration does, so the pause that a cycle earns follows the next one's start.
#[derive(Clone, Copy, Debug, Default)]
struct Timer {
    iteration_start: Time,
    pause: Duration,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct SchedulerLoop {
    pub activity: LoopState,
    pub cycle: Unhashed<u64>,
    timer: Unhashed<Timer>,
    /// The states of flavor search that the heads have been through since anything last changed.
    searches: Vec<u128>,
}

fn longest_pause(release: &Release) -> Duration {
    if release.has(KueueCore::ShortSchedulerBackoff) { LONGEST_PAUSE } else { OLDER_LONGEST_PAUSE }
}

impl SchedulerLoop {
    /// Starts a cycle if what has just happened to the queues or the cache calls for one.
    pub fn rouse(&mut self, quota: &QuotaCache, queues: &mut QueueManager, local: &mut Local) {
        match self.activity {
            LoopState::Idle
                if std::mem::take(&mut queues.is_signalled)
                    && queues.has_heads(|it| quota.cluster_queue_active(it)) => {}
            LoopState::Parked if quota.is_stirred || queues.is_stirred => self.catch_up(local.now(), local.release()),
            LoopState::Blocked if quota.pods_ready_for_all_admitted_workloads() => {
                return local.queue(SCHEDULER).add(*CYCLE);
            }
            _ => return,
        }
        self.activity = LoopState::Busy;
        let wait = self.timer.0.iteration_start - local.now();
        local.queue(SCHEDULER).add_soon(*CYCLE, wait);
    }

    /// Ends an iteration.
    pub fn tick(&mut self, now: Time, has_admitted: bool, release: &Release) {
        let Timer { iteration_start, pause } = self.timer.0;
        let next = if has_admitted { Duration::ZERO } else { (pause * 2).clamp(FIRST_PAUSE, longest_pause(release)) };
        self.timer.0 = Timer { iteration_start: now.max(iteration_start + pause), pause: next };
    }

    /// Accounts for the iterations that a parked loop has left out.
    fn catch_up(&mut self, now: Time, release: &Release) {
        let longest = longest_pause(release);
        while self.timer.0.iteration_start < now && self.timer.0.pause < longest {
            self.tick(self.timer.0.iteration_start, false, release);
        }
        let behind = (now - self.timer.0.iteration_start).as_nanos().next_multiple_of(longest.as_nanos());
        self.timer.0.iteration_start = self.timer.0.iteration_start + Duration::from_nanos(behind as u64);
    }

    /// Whether the next cycle would only repeat an earlier one. `search` is `None` after a cycle that had an effect.
    pub fn is_repeating(&mut self, search: Option<u128>) -> bool {
        let is_repeating = search.is_some_and(|search| search == 0 || self.searches.contains(&search));
        match search.filter(|_| !is_repeating) {
            Some(search) => self.searches.push(search),
            None => self.searches.clear(),
        }
        is_repeating
    }
}
