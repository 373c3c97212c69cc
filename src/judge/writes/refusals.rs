//! The requests that have failed and not succeeded since, by the job that they were about.

use std::{
    hash::{Hash, Hasher},
    time::Duration,
};

use crate::{
    api::{Key, Lookup, Shared, Time, Typed},
    apiserver::{Body, Error, Part, Read, Reason},
    events::Cluster,
    events::{Actor, Effect, Exchange},
    judge::{finding::abridge, jobs::family, quota::namespace},
};

#[derive(Clone, Default, Hash)]
pub struct Refusals(Lookup<Key, Vec<Refusal>>);

#[derive(Clone)]
pub struct Refusal {
    pub error: Error,
    /// How often the same request has had the same answer.
    pub times: u32,
    /// Since when it has had that answer with nothing held back.
    fair_since: Option<Time>,
    first: Time,
    sender: (Actor, Key, Part),
    request: String,
}

/// Only whether a request has been refused before can change a verdict. The rest is for messages.
impl Hash for Refusal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.sender, &self.error).hash(state);
    }
}

impl Refusals {
    /// Takes in any write of a controller.
    pub fn enter(this: &mut Shared<Self>, cluster: &Cluster, exchange: &Exchange) {
        let error = exchange.error();
        let is_routine =
            |error: &Error| matches!(error.reason, Reason::Conflict | Reason::NotFound | Reason::AlreadyExists);
        if error.map_or(this.0.is_empty(), is_routine) {
            return;
        }
        let (subject, sender) = (subject(cluster, exchange), sender(exchange));
        let earlier = this.find(cluster, exchange).cloned();
        // One reconcile can repeat an empty write before the refused one, and that is no success.
        let is_beside_the_point = |it: &Refusal| it.is_denial() && exchange.outcome == Effect::Empty;
        if error.is_none() && earlier.as_ref().is_none_or(is_beside_the_point) {
            return;
        }
        let mut refusals = this.0.remove(&subject).unwrap_or_default();
        refusals.retain(|refusal| refusal.sender != sender);
        refusals.extend(error.map(|error| Refusal::after(earlier, cluster, exchange, error)));
        if !refusals.is_empty() {
            this.0.insert(subject, refusals);
        }
    }

    /// The standing refusal of the same sender's requests for the same object.
    pub fn find(&self, cluster: &Cluster, exchange: &Exchange) -> Option<&Refusal> {
        let sender = sender(exchange);
        self.0.get(&subject(cluster, exchange))?.iter().find(|refusal| refusal.sender == sender)
    }

    /// The last denial, or else the last failure of any kind.
    pub fn latest(&self, root: Key) -> Option<&Refusal> {
        self.0.get(&root)?.iter().max_by_key(|refusal| refusal.is_denial())
    }

    /// Whether something that a job needs is being refused for lack of room in a ResourceQuota.
    pub fn awaits_quota(&self, root: Key) -> bool {
        self.0.get(&root).into_iter().flatten().any(|refusal| namespace::is_lack_of_room(&refusal.error))
    }

    /// Whether a write of this very object is being denied.
    pub fn denies(&self, cluster: &Cluster, key: Key) -> bool {
        let mut refusals = self.0.get(&family::root(&cluster.store, key)).into_iter().flatten();
        refusals.any(|refusal| refusal.is_denial() && refusal.sender.1 == key)
    }

    /// An object that takes the name later starts afresh.
    pub fn forget(this: &mut Shared<Self>, removed: Key) {
        if this.0.contains(&removed) {
            this.0.remove(&removed);
        }
    }
}

/// An observer does not know what was being reconciled, but sees for which owner something is created.
fn subject(cluster: &Cluster, exchange: &Exchange) -> Key {
    let owner = || match &exchange.request.body {
        // A client may give the namespace only in the path.
        Body::Create(sent) => sent.meta().controller().map(|owner| owner.key(exchange.request.key.namespace)),
        _ => None,
    };
    let about = exchange.task().or_else(owner).filter(|key| cluster.store.find(*key).is_some());
    family::root(&cluster.store, about.unwrap_or(exchange.key))
}

fn sender(exchange: &Exchange) -> (Actor, Key, Part) {
    (exchange.actor, exchange.request.key, exchange.request.part)
}

impl Refusal {
    fn after(earlier: Option<Self>, cluster: &Cluster, exchange: &Exchange, error: &Error) -> Self {
        let now = cluster.now();
        // The text can hold the time of the attempt, so only its kind has to be the same.
        let (times, first, fair_since) = match earlier.filter(|earlier| earlier.error.reason == error.reason) {
            Some(earlier) => (earlier.times + 1, earlier.first, earlier.fair_since),
            None => (1, now, None),
        };
        let fair_since = fair_since.or(Some(now)).filter(|_| !cluster.is_holding());
        let (sender, request) = (sender(exchange), exchange.request.to_string());
        Self { error: error.clone(), times, fair_since, first, sender, request }
    }

    /// Whether validation or a webhook refused the content, or crashed on it.
    pub fn is_denial(&self) -> bool {
        self.error.is_denial() && !namespace::is_lack_of_room(&self.error) || self.error.reason == Reason::Internal
    }

    /// For how long it has recurred with nothing held back.
    pub fn age(&self, cluster: &Cluster) -> Duration {
        self.fair_since.map_or(Duration::ZERO, |since| cluster.now() - since)
    }

    pub fn describe(&self, cluster: &Cluster) -> String {
        let Self { sender: (actor, ..), request, times, .. } = self;
        let (first, text) = (cluster.clock(self.first), abridge(&self.error.message));
        match (times, cluster.is_settled()) {
            (1, true) => format!("At {first} \"{request}\" by {actor} failed and was never sent again: {text}"),
            (1, false) => format!("At {first} \"{request}\" by {actor} was refused: {text}"),
            _ => format!("Since {first} \"{request}\" by {actor} has been refused {times} times: {text}"),
        }
    }
}
