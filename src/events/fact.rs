//! What a step did. An observer of requests sees only objects, exchanges, Events and processes.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Actor, Installation, Note};
use crate::{
    api::{Key, Object, Str, Typed, Word},
    apiserver::{Body, Error, Part, Request},
    releases::Component,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fact {
    /// An object was there before the first step.
    Existing(Object),
    /// What a component runs when it next starts.
    Installed(Arc<Installation>),
    /// The API server answered a request.
    Exchange(Box<Exchange>),
    /// An Event was emitted. The message is empty unless the world is tracing.
    Event {
        actor: Actor,
        object: Key,
        #[serde(deserialize_with = "crate::api::interned")]
        reason: Word,
        message: String,
    },
    /// A worker took a key.
    Began {
        actor: Actor,
        key: Key,
    },
    /// A reconcile returned. `stale` is worked out only if the world is tracing.
    Ended {
        actor: Actor,
        key: Key,
        result: Result<Next, Error>,
        writes: u32,
        stale: Option<Vec<Stale>>,
    },
    Note(Note),
    /// A component's leader started, stopped, paused or resumed.
    Process(Component, State),
    /// One of the other facts, about the worker cluster of this name.
    Remote(Str, Box<Fact>),
    /// Whether the manager can reach a worker from now on. It is a fact about that worker.
    Reachable(bool),
}

/// A request and its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub actor: Actor,
    pub request: Request,
    /// The object's key, with any generated name.
    pub key: Key,
    /// What was stored before, and what is stored after.
    pub before: Option<Object>,
    pub after: Option<Object>,
    pub outcome: Effect,
    /// It was carried out, but the client got an error.
    pub reply_lost: bool,
    pub workings: Option<Workings>,
}

impl Exchange {
    /// The write with which the API server itself charges a ResourceQuota for another request.
    pub fn charging(before: Option<Object>, after: Object) -> Self {
        let (key, body) = (after.key(), Body::Update { sent: after.clone(), meant: None });
        Self {
            actor: Actor { component: Component::ApiServer, controller: "resourcequota" },
            request: Request { key, part: Part::Status, body },
            key,
            before,
            after: Some(after),
            outcome: Effect::Stored,
            reply_lost: false,
            workings: None,
        }
    }
}

/// What went on inside the sender and the API server, which only the model knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Workings {
    /// The key of the reconcile or background task that sent it. A user has none.
    pub task: Option<Key>,
    /// The object before and after each mutating webhook that changed it.
    pub rewrites: Vec<(Str, Object, Object)>,
    pub webhook_calls: u32,
    /// How long the client's rate limit held it.
    pub throttled: Duration,
    /// What the sender had read that was out of date when the request landed. To save time this is worked out only
    /// for an empty write or a denial, unless the world is tracing.
    pub stale: Option<Vec<Stale>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    Read,
    Stored,
    Removed,
    /// An accepted write that changed nothing.
    Empty,
    /// An accepted write of which a log does not tell whether it changed anything.
    Unknown,
    Refused(Error),
}

/// A task's copy of an object, against the stored one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stale {
    pub key: Key,
    pub seen: Option<Object>,
    pub stored: Option<Object>,
}

/// What a reconcile that did not fail wants next. An error is a rate-limited retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Next {
    /// Forget the key's failures.
    Done,
    /// Retry with backoff, as for an error.
    Requeue,
    /// Forget, and come back at a deadline. The world can be settled meanwhile.
    After(Duration),
    /// Forget, and come back after a short wait that is part of the work. The world is not settled meanwhile.
    Soon(Duration),
    /// Leave the failure count as it is.
    Keep,
    /// As `Done`, from an early return that upstream's own metric does not count as a reconcile.
    Skipped,
}

/// What has become of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    Running,
    Paused,
    Stopped,
}

impl Exchange {
    pub fn task(&self) -> Option<Key> {
        self.workings.as_ref()?.task
    }

    /// `None` where it is not known what the sender had read.
    pub fn stale(&self) -> Option<&[Stale]> {
        self.workings.as_ref()?.stale.as_deref()
    }

    pub fn error(&self) -> Option<&Error> {
        if let Effect::Refused(error) = &self.outcome { Some(error) } else { None }
    }

    pub fn changed_store(&self) -> bool {
        matches!(self.outcome, Effect::Stored | Effect::Removed)
    }
}

impl Fact {
    /// Makes it a fact about this cluster. The empty name is that of the scenario's own.
    pub fn about(self, cluster: Str) -> Self {
        if cluster.is_empty() { self } else { Self::Remote(cluster, Box::new(self)) }
    }

    /// Undoes [`Fact::about`].
    pub fn located(&self) -> (Str, &Self) {
        if let Self::Remote(cluster, fact) = self { (*cluster, fact) } else { (Str::EMPTY, self) }
    }

    pub fn exchange(&self) -> Option<&Exchange> {
        if let Self::Exchange(exchange) = self { Some(exchange) } else { None }
    }
}
