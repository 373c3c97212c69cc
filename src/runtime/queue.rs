//! client-go's rate-limited work queue, and controller-runtime's priority queue.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{Lane, agenda::Agenda, limiter::Bucket, pid::Pid, program::Controller};
use crate::{
    api::{Key, Lookup, Time, Unhashed, digest},
    apiserver::Error,
    events::Next,
};

/// No real controller loses this many races in a row, since real latencies vary.
const MOST_CONFLICTS: u8 = 32;

#[derive(Clone, Debug, Default, Hash)]
pub struct Queue {
    ready: VecDeque<Key>,
    /// The keys of low priority that are ready, which are taken only when no other is.
    backlog: VecDeque<Key>,
    /// The keys that have the low priority, whether they are dirty or wait for a timer.
    low: Lookup<Key, ()>,
    /// With the step that added each.
    dirty: Lookup<Key, Unhashed<u32>>,
    /// With whether each had the low priority, which its retry keeps.
    processing: Lookup<Key, bool>,
    failures: Lookup<Key, u32>,
    /// How many of its last reconciles in a row have ended in a conflict.
    conflicts: Lookup<Key, u8>,
    /// When each is due, and why.
    timers: Lookup<Key, (Time, TimerPurpose)>,
    /// The keys that come back again and again to no effect: when each last did, and its period.
    dormant: BTreeMap<Key, (Time, Duration)>,
    /// Its process is a standby, in which this controller has no workers.
    pub awaits_election: bool,
    bucket: Bucket,
    /// Events of the initial lists that its handlers have yet to see.
    pub syncing: usize,
    /// Whether a worker's lane is on the agenda.
    awake: bool,
}

/// A timer that stands for several purposes has the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum TimerPurpose {
    Soon,
    /// The key's last reconcile failed.
    Retry,
    Later,
}

impl Queue {
    pub fn next(&self) -> Option<Key> {
        self.ready.front().or(self.backlog.front()).copied()
    }

    /// Whether a key has lost so many races that a fair run lets it win the next.
    pub(super) fn is_starved(&self, key: impl FnOnce() -> Key) -> bool {
        !self.conflicts.is_empty() && self.conflicts.get(&key()) == Some(&MOST_CONFLICTS)
    }

    /// Takes away a key's low priority. Returns whether it had that.
    fn raise(&mut self, key: Key) -> bool {
        !self.low.is_empty() && self.low.remove(&key).is_some()
    }

    fn make_ready(&mut self, key: Key) {
        let is_low = !self.low.is_empty() && self.low.contains(&key);
        if is_low { &mut self.backlog } else { &mut self.ready }.push_back(key);
    }
}

/// A controller's work queue.
pub struct QueueHandle<'a> {
    pub(super) queue: &'a mut Queue,
    pub(super) agenda: &'a mut Agenda,
    pub(super) controller: &'a Controller,
    pub(super) pid: Pid,
    pub(super) index: u8,
}

impl QueueHandle<'_> {
    /// Any number of adds give one more reconcile.
    pub fn add(&mut self, key: Key) {
        if self.queue.raise(key)
            && let Some(at) = self.queue.backlog.iter().position(|waiting| *waiting == key)
        {
            self.queue.backlog.remove(at);
            self.queue.ready.push_back(key);
        }
        self.mark_dirty(key);
    }

    /// Adds a key with the low priority, unless it is waiting with a higher one.
    pub fn add_to_backlog(&mut self, key: Key) {
        if self.controller.has_priority_queue && !self.is_waiting(key) {
            self.queue.low.insert(key, ());
        }
        self.mark_dirty(key);
    }

    fn is_waiting(&self, key: Key) -> bool {
        self.queue.dirty.contains(&key) || self.queue.timers.contains(&key)
    }

    fn mark_dirty(&mut self, key: Key) {
        if self.controller.has_priority_queue {
            self.cancel_timer(key);
        }
        if self.queue.dirty.contains(&key) {
            return;
        }
        self.queue.dirty.insert(key, Unhashed(self.agenda.step));
        if !self.queue.processing.contains(&key) {
            self.queue.make_ready(key);
            self.wake();
        }
    }

    /// `AddAfter`, for a batching delay or a retry. The world is not settled while it waits.
    pub fn add_soon(&mut self, key: Key, delay: Duration) {
        self.add_after(key, delay, TimerPurpose::Soon);
    }

    /// `AddAfter`, for a deadline or an earned backoff. The world can be settled while it waits.
    pub fn add_later(&mut self, key: Key, delay: Duration) {
        self.add_after(key, delay, TimerPurpose::Later);
    }

    /// `AddAfter` for a key that will do nothing but come back after each period, until something outside the store
    /// changes. It has no timer until then, so that polling alone keeps no run going.
    pub fn add_dormant(&mut self, key: Key, period: Duration) {
        self.queue.dormant.insert(key, (self.agenda.now(), period));
    }

    /// Sets each dormant key's timer for when it would have come back next.
    pub(super) fn wake_dormant(&mut self, is_work: bool) {
        for (key, (since, period)) in std::mem::take(&mut self.queue.dormant) {
            let spent = (self.agenda.now() - since).as_nanos().checked_rem(period.as_nanos()).unwrap_or(0);
            let purpose = if is_work { TimerPurpose::Soon } else { TimerPurpose::Later };
            self.add_after(key, period - Duration::from_nanos(spent as u64), purpose);
        }
    }

    pub fn add_rate_limited(&mut self, key: Key) {
        self.back_off(key, TimerPurpose::Soon);
    }

    fn back_off(&mut self, key: Key, purpose: TimerPurpose) {
        let backoff = self.controller.backoff;
        let failures = self.queue.failures.entry(key).or_default();
        let own = backoff.delay(*failures);
        // Counting stops at the cap, where it no longer matters, so that endless retries revisit a state.
        *failures += u32::from(own < backoff.max);
        let shared = backoff.bucket.map(|(qps, burst)| self.queue.bucket.reserve(self.agenda.now(), qps, burst));
        self.add_after(key, own.max(shared.unwrap_or_default()), purpose);
    }

    pub fn forget(&mut self, key: Key) {
        if !self.queue.failures.is_empty() {
            self.queue.failures.remove(&key);
        }
    }

    /// `NumRequeues`.
    pub fn failures(&self, key: Key) -> u32 {
        self.queue.failures.get(&key).copied().unwrap_or(0)
    }

    pub fn cancel_timer(&mut self, key: Key) {
        if let Some((at, _)) = self.queue.timers.remove(&key) {
            self.agenda.cancel(at, self.timer_lane(key));
        }
    }

    /// A key has one timer, and the earliest wins.
    fn add_after(&mut self, key: Key, delay: Duration, purpose: TimerPurpose) {
        if delay.is_zero() {
            return self.add(key);
        }
        let (at, known) = (self.agenda.now() + delay, self.queue.timers.get(&key).copied());
        // A timer that stands for a retry as well as for a deadline keeps the world from being settled.
        let (at, purpose) = known.map_or((at, purpose), |(set, earlier)| (at.min(set), purpose.min(earlier)));
        if known == Some((at, purpose)) || self.controller.has_priority_queue && self.queue.dirty.contains(&key) {
            return;
        }
        self.cancel_timer(key);
        let lane = self.timer_lane(key);
        let at = match purpose {
            TimerPurpose::Retry => self.agenda.retry_at(at, lane, key),
            _ => self.agenda.at(at, lane, purpose == TimerPurpose::Later, Some(key)),
        };
        self.queue.timers.insert(key, (at, purpose));
    }

    fn timer_lane(&self, key: Key) -> Lane {
        Lane::Timer(self.pid, self.index, digest(&key) as u64)
    }

    /// A timer that was cancelled while it was held back does nothing.
    pub(super) fn fire(&mut self, key: Key) {
        if self.queue.timers.get(&key).is_some_and(|(at, _)| *at <= self.agenda.clock()) {
            self.queue.timers.remove(&key);
            self.mark_dirty(key);
        }
    }

    pub(super) fn wake(&mut self) {
        let queue = &mut *self.queue;
        let has_work = queue.next().is_some() && queue.processing.len() < self.controller.workers;
        let has_started = (queue.syncing == 0 || !self.controller.awaits_handlers) && !queue.awaits_election;
        if has_work && has_started && !std::mem::replace(&mut queue.awake, true) {
            self.agenda.after(self.agenda.timing.handoff, Lane::Worker(self.pid, self.index));
        }
    }

    /// Returns the next key, and the step that added it.
    pub(super) fn take(&mut self) -> (Key, u32) {
        let key = self
            .queue
            .ready
            .pop_front()
            .or_else(|| self.queue.backlog.pop_front())
            .expect("a worker wakes only for a ready key");
        let cause = self.queue.dirty.remove(&key).unwrap_or_default().0;
        self.queue.dormant.remove(&key);
        let was_low = self.queue.raise(key);
        self.queue.processing.insert(key, was_low);
        self.queue.awake = false;
        self.wake();
        (key, cause)
    }

    pub(super) fn done(&mut self, key: Key, result: &Result<Next, Error>) {
        let retries_low = self.queue.processing.get(&key) == Some(&true) && !self.is_waiting(key);
        if result.as_ref().is_err_and(Error::is_conflict) {
            let conflicts = self.queue.conflicts.entry(key).or_default();
            *conflicts = MOST_CONFLICTS.min(*conflicts + 1);
        } else if !self.queue.conflicts.is_empty() {
            self.queue.conflicts.remove(&key);
        }
        match *result {
            Err(_) | Ok(Next::Requeue) => self.back_off(key, TimerPurpose::Retry),
            Ok(Next::Done | Next::Skipped) => self.forget(key),
            Ok(next @ (Next::After(delay) | Next::Soon(delay))) => {
                self.forget(key);
                self.add_after(
                    key,
                    delay,
                    if matches!(next, Next::After(_)) { TimerPurpose::Later } else { TimerPurpose::Soon },
                );
            }
            Ok(Next::Keep) => {}
        }
        if retries_low && self.is_waiting(key) {
            self.queue.low.insert(key, ());
        }
        self.queue.processing.remove(&key);
        if self.queue.dirty.contains(&key) {
            self.queue.make_ready(key);
        }
        self.wake();
    }
}
