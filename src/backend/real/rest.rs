//! Tells from outside that the controllers have nothing left to do.
//!
//! Silence alone does not show it, since a process may be starved of CPU, or backing off. So the cluster must have been
//! quiet for longer than any batching delay, every retry must be overdue, and each process must then say twice that
//! its work queues are empty. A busy machine makes rest come later, and never too soon.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    api::{Key, Time},
    apiserver::{Part, Reason},
    events::{Actor, Exchange},
    releases::Component,
};

/// Upstream batches for one second at a time, and at most twice in a row with no request in between.
const QUIET: Duration = Duration::from_millis(2_300);
const PROBES: u8 = 2;
/// A request that has failed for this long will fail again until something changes, so its retry is not awaited.
const STANDING: Duration = Duration::from_secs(5);
/// controller-runtime's first retry.
const OPERATOR_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1_000);
/// A process that still reports work this long after the last request is spinning, and not slow.
const LONGEST_LAG: Duration = Duration::from_secs(15);

/// The failures of one request since it last succeeded.
struct Streak {
    first: Time,
    count: u32,
    retried_by: Time,
    is_standing: bool,
}

pub struct Rest {
    /// The first retry of the controller manager.
    manager_backoff: Duration,
    last_traffic: Time,
    /// How many probes in a row have found no work since then.
    idle_probes: u8,
    streaks: BTreeMap<(Actor, Key, Part), Streak>,
}

impl Rest {
    pub fn new(now: Time, manager_backoff: Duration) -> Self {
        Self { manager_backoff, last_traffic: now, idle_probes: 0, streaks: BTreeMap::new() }
    }

    /// Something has happened that a controller may react to.
    pub fn stir(&mut self, now: Time) {
        (self.last_traffic, self.idle_probes) = (now, 0);
    }

    /// Any failure may end differently now.
    pub fn change(&mut self, now: Time) {
        self.stir(now);
        self.streaks.retain(|_, streak| now < streak.retried_by);
        self.streaks.values_mut().for_each(|streak| streak.is_standing = false);
    }

    /// A process that is killed forgets its retries.
    pub fn forget(&mut self, component: Component) {
        self.streaks.retain(|(actor, ..), _| actor.component != component);
    }

    pub fn enter(&mut self, exchange: &Exchange, now: Time) {
        if exchange.changed_store() {
            self.change(now)
        } else {
            self.stir(now)
        }
        let sender = (exchange.actor, exchange.request.target(), exchange.request.part);
        // These three come from a stale cache, and the event that refreshes it brings the retry.
        let is_stale = |reason| matches!(reason, Reason::Conflict | Reason::NotFound | Reason::AlreadyExists);
        let has_failed = exchange.reply_lost || exchange.error().is_some_and(|error| !is_stale(error.reason));
        if !has_failed || exchange.actor == Actor::USER {
            self.streaks.remove(&sender);
            return;
        }
        let streak = self.streaks.remove(&sender).filter(|streak| now < streak.retried_by);
        let (first, count) = streak.map_or((now, 0), |streak| (streak.first, streak.count));
        let is_manager = exchange.actor.component == Component::ControllerManager
            && !["deployment", "replicaset", "statefulset"].contains(&exchange.actor.controller);
        let base = if is_manager { self.manager_backoff } else { OPERATOR_BACKOFF };
        let backoff = base.saturating_mul(2u32.saturating_pow(count)).min(LONGEST_BACKOFF).max(now - first);
        let (retried_by, is_standing) = (now + backoff + QUIET, now - first >= STANDING);
        self.streaks.insert(sender, Streak { first, count: count + 1, retried_by, is_standing });
    }

    pub fn wants_probe(&self, now: Time) -> bool {
        self.idle_probes < PROBES && now - self.last_traffic >= QUIET
    }

    pub fn probed(&mut self, is_idle: bool) {
        self.idle_probes = if is_idle { self.idle_probes + 1 } else { 0 };
    }

    pub fn is_lagging(&self, now: Time) -> bool {
        self.idle_probes < PROBES && now - self.last_traffic < LONGEST_LAG
    }

    pub fn is_reached(&self, now: Time) -> bool {
        self.idle_probes >= PROBES && self.streaks.values().all(|it| it.is_standing || it.retried_by <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        api::Kind,
        apiserver::{Body, Error, Request},
        events::Effect,
    };

    fn at(seconds: f64) -> Time {
        Time::START + Duration::from_secs_f64(seconds)
    }

    fn failure(reason: Reason) -> Exchange {
        let key = Key::new(Kind::Job, "default".into(), "a".into());
        Exchange {
            actor: Actor { component: Component::ControllerManager, controller: "job" },
            request: Request { key, part: Part::Status, body: Body::Get },
            key,
            before: None,
            after: None,
            outcome: Effect::Refused(Error::new(reason, "no")),
            reply_lost: false,
            workings: None,
        }
    }

    /// When rest is first seen after `from`, with idle processes.
    fn rests_at(rest: &mut Rest, from: u32) -> u32 {
        let mut is_reached = |second: &u32| {
            let now = at((*second).into());
            while rest.wants_probe(now) {
                rest.probed(true);
            }
            rest.is_reached(now)
        };
        (from..).find(&mut is_reached).unwrap()
    }

    #[test]
    fn silence_is_not_rest_while_a_process_has_work_or_does_not_answer() {
        let mut rest = Rest::new(at(0.0), Duration::from_secs(1));
        [true, false, true].into_iter().for_each(|is_idle| rest.probed(is_idle));
        assert!(!rest.is_reached(at(100.0)));
        rest.probed(true);
        assert!(rest.is_reached(at(100.0)));
        rest.stir(at(100.0));
        assert_eq!(rests_at(&mut rest, 100), 103);
    }

    #[test]
    fn rest_awaits_the_retry_of_a_failure_but_not_of_a_conflict() {
        for (reason, second) in [(Reason::Injected, 13), (Reason::Conflict, 3)] {
            let mut rest = Rest::new(at(0.0), Duration::from_secs(10));
            rest.enter(&failure(reason), at(0.0));
            assert_eq!(rests_at(&mut rest, 0), second);
        }
    }

    #[test]
    fn a_refusal_that_stands_is_awaited_again_only_after_a_change() {
        let mut rest = Rest::new(at(0.0), Duration::from_secs(1));
        [0.0, 1.0, 3.0, 7.0].into_iter().for_each(|time| rest.enter(&failure(Reason::Invalid), at(time)));
        assert_eq!(rests_at(&mut rest, 7), 10);
        rest.change(at(11.0));
        assert_eq!(rests_at(&mut rest, 11), 18);
    }
}
