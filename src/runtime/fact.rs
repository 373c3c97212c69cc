//! What a step did, for invariants, counters and traces. None of it is kept in the world.

use std::time::Duration;

use super::{Actor, Next, State};
use crate::{
    api::{Key, Note, Object},
    apiserver::{Error, Request},
    releases::Component,
};

#[derive(Clone, Debug)]
pub enum Fact {
    /// The API server answered a request.
    Exchange(Box<Exchange>),
    /// An Event was emitted. The message is empty unless the world is tracing.
    Event {
        actor: Actor,
        object: Key,
        reason: &'static str,
        message: String,
    },
    /// A worker took a key.
    Began {
        actor: Actor,
        key: Key,
    },
    /// A reconcile returned. `stale` is empty unless the world is tracing.
    Ended {
        actor: Actor,
        key: Key,
        result: Result<Next, Error>,
        writes: u32,
        stale: Vec<Stale>,
    },
    Note(Note),
    /// A process started, stopped, paused or resumed.
    Process(Component, State),
}

/// A request and its result.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub actor: Actor,
    /// The key of the reconcile or background task that sent it.
    pub task: Option<Key>,
    pub request: Request,
    /// The object's key, with any generated name.
    pub key: Key,
    /// What was stored before, and what is stored after.
    pub before: Option<Object>,
    pub after: Option<Object>,
    pub outcome: Outcome,
    /// It was carried out, but the client got an error.
    pub reply_lost: bool,
    /// The object before and after each mutating webhook that changed it.
    pub rewrites: Vec<(&'static str, Object, Object)>,
    pub webhook_calls: u32,
    /// How long the client's rate limit held it.
    pub throttled: Duration,
    /// What the sender had read that was out of date when the request landed. To save time this is worked out only
    /// for an empty write or a denial, unless the world is tracing.
    pub stale: Vec<Stale>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Read,
    Stored,
    Removed,
    /// An accepted write that changed nothing.
    Empty,
    Refused(Error),
}

/// A task's copy of an object, against the stored one.
#[derive(Clone, Debug)]
pub struct Stale {
    pub key: Key,
    pub seen: Option<Object>,
    pub stored: Option<Object>,
}

impl Exchange {
    pub fn error(&self) -> Option<&Error> {
        if let Outcome::Refused(error) = &self.outcome { Some(error) } else { None }
    }

    pub fn changed_store(&self) -> bool {
        matches!(self.outcome, Outcome::Stored | Outcome::Removed)
    }
}

impl Fact {
    pub fn exchange(&self) -> Option<&Exchange> {
        if let Self::Exchange(exchange) = self { Some(exchange) } else { None }
    }
}
