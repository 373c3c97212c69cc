//! A half-done reconcile, as a value: what it runs, and what it has been told so far.

use std::{
    any::Any,
    collections::VecDeque,
    hash::{Hash, Hasher},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use super::{Ctx, Next, Site};
use crate::{
    api::{Key, Lookup, Object, Time, Typed, Unhashed, digest},
    apiserver::{Error, Read, Request, Store},
    events::{Stale, What},
};

/// A live reconcile or background task.
pub type Work = Pin<Box<dyn Future<Output = Result<Next, Error>>>>;

/// What ends a call. A sleep ends with no object.
pub type Reply = Result<Option<Object>, Error>;

/// A value that a task was given, of any type.
pub trait Value: Any + Send + Sync {
    fn digest(&self) -> u128;
}

impl<T: Any + Hash + Send + Sync> Value for T {
    fn digest(&self) -> u128 {
        digest(self)
    }
}

impl Hash for dyn Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(Value::digest(self));
    }
}

/// One thing that a task learnt. Giving a new future the same answers brings it to the same point.
#[derive(Clone, Hash)]
pub enum Answer {
    Found(Key, Option<Object>),
    Listed(Vec<Object>),
    Now(Time),
    Value(Arc<dyn Value>),
    /// The task was woken, because the call with this number ended.
    Woken(u32, Reply),
}

#[derive(Clone)]
pub enum Body {
    Reconcile,
    Background { argument: Arc<dyn Value>, start: Arc<dyn Fn(Ctx) -> Work + Send + Sync> },
}

/// A call that has begun and not ended.
#[derive(Clone)]
pub enum Call {
    /// `stalled` once it has waited for a webhook of a paused process.
    Sent {
        request: Request,
        throttled: Duration,
        stalled: bool,
    },
    Answered {
        what: What,
        key: Key,
        reply: Reply,
    },
    Asleep(What),
}

#[derive(Clone, Hash)]
pub struct Task {
    pub key: Key,
    pub body: Body,
    pub log: Vec<Answer>,
    /// In order of number, from 1. Call 0 starts a background task.
    pub calls: VecDeque<(u32, Call)>,
    /// The numbers of the calls that went to another cluster.
    pub remote_calls: Vec<(u32, Site)>,
    /// How many writes it has sent.
    pub writes: u32,
    /// The step that made it, which tells its future from that of an earlier task with the same name.
    pub born: Unhashed<u32>,
}

/// A sync of a large Job has hundreds of stale Pods at each of its hundreds of requests.
const MOST_STALE: usize = 8;

/// Few tasks ask more, so few logs have to grow.
const USUAL_ANSWERS: usize = 16;

impl Task {
    pub fn new(key: Key, body: Body, step: u32) -> Self {
        Self {
            key,
            body,
            log: Vec::with_capacity(USUAL_ANSWERS),
            calls: VecDeque::new(),
            remote_calls: Vec::new(),
            writes: 0,
            born: Unhashed(step),
        }
    }

    #[inline]
    pub fn position(&self, call: u32) -> Option<usize> {
        self.calls.binary_search_by_key(&call, |(number, _)| *number).ok()
    }

    #[inline]
    pub fn call(&self, call: u32) -> Option<&Call> {
        self.position(call).map(|at| &self.calls[at].1)
    }

    /// The cluster that a call went to, unless that is the process's own.
    pub fn remote(&self, call: u32) -> Option<Site> {
        self.remote_calls.iter().find(|(number, _)| *number == call).map(|(_, site)| *site)
    }

    /// Each object that it read or was sent back, newest first, from its own cluster or from another.
    fn copies(&self, remote: Option<Site>) -> impl Iterator<Item = (Key, Option<&Object>)> {
        self.log.iter().rev().flat_map(move |answer| {
            let source = if let Answer::Woken(call, _) = answer { self.remote(*call) } else { None };
            let (one, many) = match answer {
                _ if source != remote => (None, &[][..]),
                Answer::Found(key, object) => (Some((*key, object.as_ref())), &[][..]),
                Answer::Woken(_, Ok(Some(object))) => (Some((object.key(), Some(object))), &[][..]),
                Answer::Listed(objects) => (None, &objects[..]),
                _ => (None, &[][..]),
            };
            one.into_iter().chain(many.iter().map(|object| (object.key(), Some(object))))
        })
    }

    /// The objects whose newest copy in this task is not what is stored: the last few that it read, and the `subject`.
    pub fn stale(&self, store: &Store, subject: Key) -> Vec<Stale> {
        let mut seen = Lookup::default();
        let is_stale = |(key, copy): &(Key, Option<&Object>)| !store.is_current(*key, *copy);
        let newest = self.copies(None).filter(|(key, _)| seen.insert(*key, ()).is_none());
        let mut stale = Vec::from_iter(newest.filter(is_stale).take(MOST_STALE));
        if stale.len() == MOST_STALE && !seen.contains(&subject) {
            stale.extend(self.copies(None).find(|(key, _)| *key == subject).filter(is_stale));
        }
        stale
            .into_iter()
            .map(|(key, copy)| Stale { key, seen: copy.cloned(), stored: store.find(key).cloned() })
            .collect()
    }

    /// Resource versions are not hashed, so this stands for them: which copies would pass a version check.
    pub fn freshness(&self, remote: Option<Site>, store: &Store) -> u64 {
        self.copies(remote)
            .fold(1, |bits: u64, (key, copy)| bits.rotate_left(1) ^ u64::from(store.is_current(key, copy)))
    }
}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Self::Background { argument, .. } = self {
            argument.hash(state);
        }
    }
}

/// A request follows from the log, so only its progress is hashed.
impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Sent { stalled, .. } => stalled.hash(state),
            Self::Answered { reply, .. } => (2, reply).hash(state),
            Self::Asleep(_) => 3.hash(state),
        }
    }
}
