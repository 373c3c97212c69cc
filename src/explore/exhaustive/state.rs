//! One state of an exhaustive search, and the ways to go on from it.

use std::sync::Arc;

use super::{Bounds, Reductions};
use crate::{
    api::{Time, digest},
    backend::simulator::{Offer, Run},
    events::{Actor, Fact, Next, What},
    explore::{
        Point,
        course::MOST_LAG,
        driver::{Choice, Driver},
        schedule::LONGEST_DELAY,
    },
    plan::Plan,
    play::Setup,
    releases::Component,
    runtime::{Footprint, Lane},
};

/// The delays and faults that are left.
pub type Budget = (u8, u8);

/// One way to go on from a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchMove {
    Choose(Choice),
    Release(Point),
}

impl SearchMove {
    pub const ORDINARY: Self = Self::Choose(Choice::Go);
}

/// A state of the search.
#[derive(Clone)]
pub struct SearchState<R = Run> {
    pub driver: Driver<R>,
    pub left: Budget,
    /// The action that has just happened, after which a delay may end.
    last: Option<Taken>,
    /// What each delayed action would touch, unless that has to be tried afresh.
    footprints: Vec<(Lane, Footprint)>,
    /// Whether that action ended one of the user's steps.
    has_moved_on: bool,
    /// How often in a row a `Settle` has looked at the cluster, and gone on waiting.
    looks: u8,
    /// How many of the run's violations have been passed on.
    pub reported: usize,
}

#[derive(Clone, Copy)]
struct Taken {
    at: Time,
    /// `None` if it bears on everything: it moved the clock, was the user's, or was no ordinary one.
    footprint: Option<Footprint>,
    /// Whether it shared its instant with the action before it, after which delays could end too.
    is_simultaneous: bool,
}

#[cfg(test)]
impl<R> SearchState<R> {
    /// The same state with its run in another form, for a checker whose states cross threads.
    pub fn map<T>(&self, convert: impl FnOnce(&R) -> T) -> SearchState<T> {
        let Self { left, last, has_moved_on, looks, reported, .. } = *self;
        SearchState {
            driver: self.driver.map(convert),
            left,
            last,
            footprints: self.footprints.clone(),
            has_moved_on,
            looks,
            reported,
        }
    }
}

impl SearchState {
    pub fn new(plan: &Arc<Plan>, setup: &Setup, bounds: &Bounds) -> Self {
        let (driver, left) = (Driver::new(plan, setup), (bounds.delays, bounds.faults));
        Self { driver, left, last: None, footprints: Vec::new(), has_moved_on: false, looks: 0, reported: 0 }
    }

    /// The ends of delays that can come now. Ask before [`SearchState::departures`], which may move the clock.
    pub fn releases(&mut self, reductions: Reductions) -> Vec<SearchMove> {
        let Some(last) = self.last.filter(|_| self.can_release(reductions)) else { return Vec::new() };
        let mut held = Vec::from_iter(self.driver.held().copied());
        // At a later instant all that the delayed action sets off comes later too, which can be another race.
        let may_commute = reductions.commutation && last.is_simultaneous && !self.driver.run.event().changed_store();
        if let Some(own) = last.footprint.filter(|_| may_commute) {
            held.retain(|held| own.conflicts_with(self.footprint_of(held.lane)));
        }
        // An action that has read something else may go another way.
        self.footprints.retain(|(_, delayed)| last.footprint.is_some_and(|own| !own.conflicts_with(*delayed)));
        held.into_iter().map(|held| SearchMove::Release(held.point)).collect()
    }

    fn can_release(&self, reductions: Reductions) -> bool {
        self.last.is_some() && self.driver.held().next().is_some() && !(reductions.idling && self.looks > 1)
    }

    /// Tries a delayed action on a copy.
    fn footprint_of(&mut self, lane: Lane) -> Footprint {
        if let Some((_, known)) = self.footprints.iter().find(|(own, _)| *own == lane) {
            return *known;
        }
        let mut copy = self.driver.run.clone();
        copy.release(lane);
        let own = copy.offer().filter(|offer| offer.lane == lane && offer.action.actor != Actor::USER);
        let footprint =
            own.map_or(Footprint::EVERYTHING, |offer| Footprint::of(|| copy.backend.step(offer.action, None)).1);
        self.footprints.push((lane, footprint));
        footprint
    }

    /// What can be done with the next action besides letting it happen. `None` once the run has ended.
    pub fn departures(&mut self, reductions: Reductions) -> Option<Vec<SearchMove>> {
        let offer = self.driver.run.offer()?;
        let can_wait = offer.can_wait && self.left.0 > 0 && !(reductions.stand_ins && is_inside_stand_in(&offer));
        let faults = if self.left.1 > 0 { self.driver.run.possible_faults(&offer) } else { &[] };
        let delay = can_wait.then_some(Choice::Hold(LONGEST_DELAY));
        Some(delay.into_iter().chain(faults.iter().copied().map(Choice::Fail)).map(SearchMove::Choose).collect())
    }

    /// Whether it is worth looking up. Schedules that have met stay together, so with no move to choose they can as well
    /// be caught at their next request, retry or rest.
    pub fn is_junction(&self, releases: &[SearchMove]) -> bool {
        let run = &self.driver.run;
        let is_milestone = |fact: &Fact| {
            matches!(
                fact,
                Fact::Exchange(_)
                    | Fact::Ended { result: Err(_) | Ok(Next::Requeue | Next::Soon(_) | Next::After(_)), .. }
            )
        };
        let has_advanced = self.last.is_some() && run.event().facts.iter().any(is_milestone);
        self.left != (0, 0) || !releases.is_empty() || has_advanced || self.is_at_rest()
    }

    /// A run is so only once for each step, and so cannot be taken for its own earlier self.
    fn is_at_rest(&self) -> bool {
        self.has_moved_on && self.driver.run.is_between_steps()
    }

    /// Returns whether an action happened.
    pub fn make(&mut self, chosen: SearchMove) -> bool {
        let before = self.last.take().filter(|_| self.looks < 2);
        self.has_moved_on = false;
        let choice = match chosen {
            SearchMove::Choose(choice) => choice,
            SearchMove::Release(point) => {
                self.driver.release(point);
                return false;
            }
        };
        let (was_now, position) = (self.driver.run.cluster().now(), self.driver.run.position());
        let offer = self.driver.run.offer().expect("a choice is made only while something is on offer");
        let (point, was_settling) = (self.driver.identify(&offer), self.driver.run.is_settling());
        self.left.0 -= u8::from(matches!(choice, Choice::Hold(_)));
        self.left.1 -= u8::from(matches!(choice, Choice::Fail(_)));
        let (is_holding, is_users) = (self.driver.held().next().is_some(), offer.action.actor == Actor::USER);
        let mut apply = || self.driver.apply(&offer, point, choice);
        let (step, footprint) = if is_holding { Footprint::of(apply) } else { (apply(), Footprint::EVERYTHING) };
        self.last = step.map(|step| {
            let is_plain = step.at == was_now && step.fault.is_none() && !offer.was_held && !is_users;
            let is_simultaneous = before.is_some_and(|before| before.at == offer.at);
            Taken { at: offer.at, footprint: is_plain.then_some(footprint), is_simultaneous }
        });
        self.footprints.retain(|(lane, _)| *lane != offer.lane);
        self.has_moved_on = self.driver.run.position() != position;
        let is_look = is_users && was_settling && self.driver.run.is_settling();
        self.looks = if is_look { self.looks.saturating_add(1) } else { 0 };
        self.last.is_some()
    }

    /// The state, without what is left of the budget.
    pub fn fingerprint(&self, reductions: Reductions) -> u128 {
        let run = &self.driver.run;
        if reductions.likeness && self.is_at_rest() {
            return digest(&(run.likeness(), run.cluster().elapsed().as_secs() / MOST_LAG.as_secs()));
        }
        digest(&(run.fingerprint(), self.can_release(reductions)))
    }
}

/// Real kubelets are separate programs, and show only in their requests.
fn is_inside_stand_in(offer: &Offer) -> bool {
    offer.action.actor.component == Component::Kubelet && !matches!(offer.action.what, What::Send(..))
}
