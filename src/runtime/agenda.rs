//! The clock, and everything that is due to happen.

use std::{
    hash::{Hash, Hasher},
    time::Duration,
};

use super::{
    pid::{Pid, Site},
    timetable::Timetable,
};
use crate::{
    api::{Key, Time},
    releases::Component,
};

/// Names a task in its process. A reconcile's tag is the hash of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub(super) controller: u8,
    pub(super) tag: u64,
}

/// A sequence of actions that keeps its order. Holding one back holds the rest of its lane, and nothing else, so
/// every schedule is one that could really happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    User,
    Watch(Pid, u8),
    Handler(Pid, u8),
    /// A controller's timer for the key with this hash.
    Timer(Pid, u8, u64),
    /// One numbered call of a task: its request and then its reply, or its sleep.
    Call(Pid, TaskId, u32),
    Worker(Pid, u8),
    /// The end of the lease of a leader that has died.
    Election(Pid),
    /// The end of the time for which a fault has put a worker cluster out of reach.
    Outage(Site),
}

impl Lane {
    /// A process's timer for its next resync, which is the one timer that has no key.
    pub(super) fn resync(pid: Pid) -> Self {
        Self::Timer(pid, 0, 0)
    }

    pub(super) fn pid(self) -> Pid {
        match self {
            Self::User => Site::HOME.first(Component::User),
            Self::Watch(it, _) | Self::Handler(it, _) | Self::Worker(it, _) => it,
            Self::Timer(it, ..) | Self::Call(it, ..) | Self::Election(it) => it,
            Self::Outage(site) => site.first(Component::ApiServer),
        }
    }

    pub fn component(self) -> Component {
        self.pid().component
    }
}

/// How long each hop takes on the ordinary schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// From sending a request until it is stored.
    pub request: Duration,
    /// What each webhook call adds to that.
    pub webhook: Duration,
    /// What checking Pod templates against a CRD's schema adds, to a write of an operator's job but not of its status.
    pub templates: Duration,
    pub reply: Duration,
    pub watch: Duration,
    /// From one goroutine to another.
    pub handoff: Duration,
    /// Controllers see the clock rounded down to this many nanoseconds.
    grain: i64,
}

impl Timing {
    /// Latencies fitted to the recordings.
    pub const REAL: Self = Self {
        request: Duration::from_micros(3_500),
        webhook: Duration::from_micros(2_500),
        templates: Duration::from_micros(5_000),
        reply: Duration::from_micros(1_000),
        watch: Duration::from_micros(900),
        handoff: Duration::from_micros(50),
        grain: 1,
    };

    /// Every hop takes one tick that controllers cannot see, so different orders can meet in the same state.
    pub const INSTANT: Self = Self {
        request: Duration::from_nanos(1),
        webhook: Duration::ZERO,
        templates: Duration::ZERO,
        reply: Duration::from_nanos(1),
        watch: Duration::from_nanos(1),
        handoff: Duration::from_nanos(1),
        grain: 100_000,
    };
}

/// The head of a lane.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    pub at: Time,
    pub lane: Lane,
    /// It is a timer for later, such as a deadline, so the world can be settled while it waits.
    pub is_later: bool,
    /// It is the timer of a reconcile that failed, and stands for nothing else that is due soon.
    is_retry: bool,
    /// It has been held back once, and may not be again.
    pub was_held: bool,
    pub(super) cause: u32,
    /// The key of a timer.
    pub(super) key: Option<Key>,
}

/// Sorts the agenda. At one instant a released action, which is `false` here, goes first.
type Slot = (Time, bool, Lane);

#[derive(Clone, Debug)]
pub struct Agenda {
    pub timing: Timing,
    /// The step under way, which is the cause of whatever it schedules.
    pub step: u32,
    clock: Time,
    entries: Timetable<Slot, Pending>,
    /// How many entries keep the world from being settled.
    busy: usize,
    /// How many of those are retries.
    retries: usize,
    held: Vec<Slot>,
}

impl Pending {
    fn is_busy(&self) -> bool {
        (!self.is_later || self.was_held) && self.lane != Lane::User
    }

    fn is_retry(&self) -> bool {
        self.is_retry && !self.was_held
    }
}

impl Agenda {
    pub fn new(clock: Time, timing: Timing) -> Self {
        Self { timing, step: 0, clock, entries: Timetable::new(), busy: 0, retries: 0, held: Vec::new() }
    }

    /// The time as controllers see it.
    pub fn now(&self) -> Time {
        if self.timing.grain == 1 { self.clock } else { Time(self.clock.0 - self.clock.0 % self.timing.grain) }
    }

    pub fn clock(&self) -> Time {
        self.clock
    }

    pub fn is_settled(&self) -> bool {
        self.busy == 0
    }

    pub fn is_only_retrying(&self) -> bool {
        self.busy == self.retries
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pending> {
        self.entries.iter().map(|(_, pending)| pending)
    }

    pub fn peek(&self) -> Option<&Pending> {
        self.entries.first()
    }

    /// Schedules the head of a lane one hop from now.
    #[inline]
    pub fn after(&mut self, hop: Duration, lane: Lane) {
        self.at(self.clock + hop, lane, false, None);
    }

    /// Returns when it will happen, which is never in the past.
    #[inline]
    pub fn at(&mut self, at: Time, lane: Lane, is_later: bool, key: Option<Key>) -> Time {
        let at = at.max(self.clock);
        self.insert(true, Pending { at, lane, is_later, is_retry: false, was_held: false, cause: self.step, key });
        at
    }

    /// [`Agenda::at`] for the timer of a reconcile that failed.
    pub fn retry_at(&mut self, at: Time, lane: Lane, key: Key) -> Time {
        let (at, cause, key) = (at.max(self.clock), self.step, Some(key));
        self.insert(true, Pending { at, lane, is_later: false, is_retry: true, was_held: false, cause, key });
        at
    }

    /// Puts back an entry that waited outside the agenda.
    pub fn restore(&mut self, pending: Pending) {
        self.insert(true, Pending { at: self.clock, ..pending });
    }

    pub fn cancel(&mut self, at: Time, lane: Lane) -> Option<Pending> {
        self.remove((at, true, lane))
    }

    /// Takes the next entry, and moves the clock to it.
    #[inline]
    pub fn pop(&mut self) -> Option<Pending> {
        let (slot, pending) = self.entries.pop_first()?;
        self.forget(slot, &pending);
        self.clock = pending.at;
        Some(pending)
    }

    /// Moves the next entry to `limit` after it was due.
    pub fn hold(&mut self, limit: Duration) {
        if let Some(pending) = self.pop() {
            let at = pending.at + limit;
            self.insert(true, Pending { at, was_held: true, ..pending });
            self.held.push((at, true, pending.lane));
        }
    }

    /// Makes a held lane the next to go. Returns whether it was held.
    pub fn release(&mut self, lane: Lane) -> bool {
        let slot = self.held.iter().copied().find(|slot| slot.2 == lane);
        let pending = slot.and_then(|slot| self.remove(slot));
        pending.inspect(|&pending| self.insert(false, Pending { at: self.clock, ..pending })).is_some()
    }

    pub fn held(&self) -> impl Iterator<Item = Lane> {
        self.held.iter().map(|slot| slot.2)
    }

    /// Schedules a lane as if it had been held back for this long, so that the run is not fair until then.
    pub fn withhold(&mut self, time: Duration, lane: Lane) {
        let (at, cause) = (self.clock + time, self.step);
        self.insert(true, Pending { at, lane, is_later: false, is_retry: false, was_held: true, cause, key: None });
        self.held.push((at, true, lane));
    }

    pub fn drop_lanes(&mut self, is_dropped: impl Fn(Lane) -> bool) {
        self.entries.retain(|slot| !is_dropped(slot.2));
        self.held.retain(|slot| !is_dropped(slot.2));
        self.busy = self.iter().filter(|pending| pending.is_busy()).count();
        self.retries = self.iter().filter(|pending| pending.is_retry()).count();
    }

    /// A key's timer can be set for the very instant at which its held predecessor is due. The two are then one.
    #[inline]
    fn insert(&mut self, in_turn: bool, pending: Pending) {
        let slot = (pending.at, in_turn, pending.lane);
        self.busy += usize::from(pending.is_busy());
        self.retries += usize::from(pending.is_retry());
        if let Some(replaced) = self.entries.insert(slot, pending) {
            self.forget(slot, &replaced);
        }
    }

    fn remove(&mut self, slot: Slot) -> Option<Pending> {
        self.entries.remove(&slot).inspect(|pending| self.forget(slot, pending))
    }

    #[inline]
    fn forget(&mut self, slot: Slot, pending: &Pending) {
        self.busy -= usize::from(pending.is_busy());
        self.retries -= usize::from(pending.is_retry());
        if pending.was_held {
            self.held.retain(|held| *held != slot);
        }
    }
}

/// Ticks within the clock's grain count from now, so that it does not matter how many have passed.
impl Hash for Agenda {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let grain = self.timing.grain;
        self.now().hash(state);
        for (&(at, in_turn, lane), pending) in self.entries.iter() {
            let ahead = at.0 - self.clock.0;
            let due = if ahead < grain / 2 || grain == 1 { ahead } else { at.0 / grain };
            (due, in_turn, lane, pending.is_later, pending.was_held).hash(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_that_replaces_a_held_one_ends_the_delay() {
        let (mut agenda, lane) =
            (Agenda::new(Time::START, Timing::REAL), Lane::resync(Site::HOME.first(Component::Kueue)));
        agenda.after(Duration::ZERO, lane);
        agenda.hold(Duration::from_secs(30));
        agenda.after(Duration::from_secs(30), lane);
        assert!(agenda.pop().is_some() && agenda.peek().is_none());
        assert!(agenda.held().next().is_none() && agenda.is_settled());
    }
}
