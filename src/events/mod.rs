//! What happened in a cluster, in one form whoever saw it: the model, a proxy before a real API server, or
//! that server in its audit log.
//!
//! The judge, the measures and the stories read nothing else. What only the model can know is optional, so that
//! unknown differs from empty, and each source says which [`Evidence`] it has.

mod action;
pub mod attribution;
mod cluster;
mod evidence;
mod fact;
mod owned;
mod place;
mod testimony;

use serde::{Deserialize, Serialize};

pub use self::{
    action::{Action, Actor, Fault, Step, What},
    cluster::{Cluster, Installation},
    evidence::{Evidence, Handled, Insight, Scheduled},
    fact::{Effect, Exchange, Fact, Next, Stale, State, Workings},
    owned::pods_below,
    place::{Place, Qualified, Role},
    testimony::{Note, ReportedMemory, Topic},
};

use crate::api::Str;

/// One action, what it did, and how it left the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub step: Step,
    pub facts: Vec<Fact>,
    /// The cluster is at rest: no event is undelivered, no request in flight, no key ready and no retry pending,
    /// paused processes aside. Timers for later, and the user's next step, may be pending.
    pub is_settled: bool,
    /// A delay is holding something back, so that the run is not fair for now.
    pub is_holding: bool,
    /// The scenario's last step is over.
    pub is_in_tail: bool,
}

impl Event {
    /// An event in which nothing has happened yet.
    pub fn new(step: Step) -> Self {
        Self { step, facts: Vec::new(), is_settled: false, is_holding: false, is_in_tail: false }
    }

    /// The requests that the scenario's own cluster answered.
    pub fn exchanges(&self) -> impl DoubleEndedIterator<Item = &Exchange> {
        self.facts.iter().filter_map(Fact::exchange)
    }

    pub fn changed_store(&self) -> bool {
        self.exchanges().any(Exchange::changed_store)
    }

    /// The same for the store of any cluster.
    pub fn changed_any_store(&self) -> bool {
        self.facts.iter().any(|fact| fact.located().1.exchange().is_some_and(Exchange::changed_store))
    }

    /// The event as one worker cluster saw it. To a worker, the manager is one more user.
    pub fn seen_in(&self, worker: Str) -> Self {
        let own = self.facts.iter().map(Fact::located).filter(|(cluster, _)| *cluster == worker);
        let mut facts = Vec::from_iter(own.map(|(_, fact)| fact.clone()));
        for fact in &mut facts {
            if let Fact::Exchange(exchange) = fact
                && exchange.actor.is_multikueue()
            {
                exchange.actor = Actor::USER;
            }
        }
        let is_own = self.step.action.place == Place { cluster: worker, role: Role::Leader };
        let action = if is_own { self.step.action } else { Step::idle(0, self.step.at).action };
        Self { step: Step { action: Action { place: Place::HOME, ..action }, ..self.step }, facts, ..*self }
    }
}
