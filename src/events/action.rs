//! Names for the things that can happen next, which outlive any one run.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Place, Qualified, Role};
use crate::{
    api::{Key, Str, Time, Word},
    apiserver::{Part, Request},
    releases::Component,
};

/// A controller in a process. The controller is empty for a user, and for a watch, which controllers share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Actor {
    pub component: Component,
    #[serde(deserialize_with = "crate::api::interned")]
    pub controller: Word,
}

impl Actor {
    pub const USER: Self = Self { component: Component::User, controller: "" };

    /// Whether it is one of the manager's controllers that reach into worker clusters.
    pub fn is_multikueue(self) -> bool {
        self.component == Component::Kueue && self.controller.starts_with("multikueue")
    }

    /// Such as `worker1:kueue/job` or `kueue+standby/workload`.
    pub fn at(self, place: Place) -> impl fmt::Display {
        let Place { cluster, role } = place.of_actor();
        let slash = if self.controller.is_empty() { "" } else { "/" };
        Qualified(cluster, format!("{}{role}{slash}{}", self.component, self.controller))
    }
}

/// The kinds of scheduling point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum What {
    /// The scenario's next step begins.
    Step,
    /// A watch event reaches an informer's store.
    Deliver,
    /// An event handler runs.
    Handle,
    /// A worker takes a key, and reconciles up to its first request.
    Take,
    /// The API server carries out a request with this verb.
    Send(#[serde(deserialize_with = "crate::api::interned")] Word, Part),
    /// The reply reaches the task, which goes on up to its next request.
    Reply(#[serde(deserialize_with = "crate::api::interned")] Word, Part),
    /// A work queue's timer adds its key.
    Timer,
    /// A background task starts, or a sleeping one wakes.
    Wake,
    /// A scheduler that has taken its heads looks at the quota, and decides on them.
    Snapshot,
}

/// Who does what to which object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Action {
    pub actor: Actor,
    pub what: What,
    pub key: Option<Key>,
    #[serde(default, skip_serializing_if = "Place::is_home")]
    pub place: Place,
}

impl Action {
    /// One of a leader in the scenario's own cluster.
    pub const fn new(actor: Actor, what: What, key: Option<Key>) -> Self {
        Self { actor, what, key, place: Place::HOME }
    }

    /// Whether it is the end of a dead leader's lease.
    pub fn is_election(&self) -> bool {
        self.key.is_none() && self.actor.controller == "election"
    }

    /// The object, with its cluster if that is not the actor's.
    pub fn object(&self) -> Option<Qualified<Key>> {
        let cluster = if self.place.role == Role::Visitor { self.place.cluster } else { Str::EMPTY };
        self.key.map(|key| Qualified(cluster, key))
    }
}

/// A way for an action to go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Fault {
    /// The request is not applied, and gets a server error.
    Refuse,
    /// The request is applied, and gets a server error.
    LoseReply,
    /// No webhook answers for this request.
    WebhookDown,
    /// The watch breaks, and the informer lists afresh, so that the changes it missed are merged.
    Relist,
    /// The process is killed instead, and starts again.
    Restart,
    /// The leader is killed instead, and a standby takes over when its lease has run out.
    Failover,
    /// The manager's connection to the worker breaks instead, and can be made again at once.
    Disconnect,
    /// The same, but the worker stays out of reach until the manager has given it up for lost.
    LoseWorker,
}

/// An action that has happened.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Counts from 1.
    pub id: u32,
    /// The step that made this one possible, or 0 if none did. Only the model knows it.
    pub cause: Option<u32>,
    pub at: Time,
    pub action: Action,
    pub fault: Option<Fault>,
}

impl Step {
    /// Stands for a moment at which nothing happens, such as the end of a run.
    pub fn idle(id: u32, at: Time) -> Self {
        Self { id, cause: None, at, action: Action::new(Actor::USER, What::Wake, None), fault: None }
    }
}

impl What {
    /// Its verb, what follows the verb, and its subresource.
    pub fn words(self) -> (&'static str, &'static str, Part) {
        match self {
            Self::Step => ("step", "", Part::Main),
            Self::Deliver => ("watch", "", Part::Main),
            Self::Handle => ("handle", "", Part::Main),
            Self::Take => ("reconcile", "", Part::Main),
            Self::Send(verb, part) => (verb, "", part),
            Self::Reply(verb, part) => (verb, "-reply", part),
            Self::Timer => ("timer", "", Part::Main),
            Self::Wake => ("wake", "", Part::Main),
            Self::Snapshot => ("snapshot", "", Part::Main),
        }
    }

    pub fn send(request: &Request) -> Self {
        Self::Send(request.verb(), request.part)
    }
}

/// Such as `kueue/scheduler`.
impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.controller {
            "" => write!(f, "{}", self.component),
            controller => write!(f, "{}/{controller}", self.component),
        }
    }
}

/// Such as `kueue/scheduler patch workload/a status`. Witnesses and `Hold` steps store this text, so it is a format.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verb, suffix, part) = self.what.words();
        write!(f, "{} {verb}{suffix}", self.actor.at(self.place))?;
        if let Some(key) = self.object() {
            write!(f, " {key}")?;
        }
        if part == Part::Main { Ok(()) } else { write!(f, " {}", part.name()) }
    }
}
