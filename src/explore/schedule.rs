//! A schedule: the ordinary one, and the named decisions by which it departs from that.

use std::{
    cell::RefCell,
    fmt,
    hash::{Hash, Hasher},
    time::Duration,
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    api::{Key, Kind, Str, text},
    apiserver::{Part, is_name_hash, stems},
    events::{Action, Fault, Place},
    play::Setup,
    releases::Component,
};

/// How long one delay lasts at most.
pub const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// The n-th time, from 1, that an action comes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Point(pub Str, pub u32);

/// What ends a delay, if [`LONGEST_DELAY`] does not first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Until {
    /// This has happened.
    After(Point),
    /// This has come up, whether it happened or was itself delayed.
    Reached(Point),
    Micros(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScheduleDecision {
    Delay(Point, Until),
    Fault(Point, Fault),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub setup: Setup,
    pub decisions: Vec<ScheduleDecision>,
}

/// An action with the address and length of each word, which compare faster than the words do.
#[derive(PartialEq, Eq)]
struct Spelling(Component, [(*const u8, usize); 3], Part, Option<Key>, Place);

/// A few of its parts tell nearly all actions apart.
impl Hash for Spelling {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self(component, [(controller, _), (verb, _), (_, suffix)], _, key, _) = *self;
        state.write_usize((controller.addr() << 16) ^ verb.addr() ^ (suffix << 56) ^ ((component as usize) << 60));
        key.inspect(|key| key.name.hash(state));
    }
}

thread_local! {
    static NAMES: RefCell<FxHashMap<Spelling, Str>> = RefCell::default();
}

/// An action's text. Every schedule of a search meets the same few, so each is formatted once.
pub fn name(action: &Action) -> Str {
    let (verb, suffix, part) = action.what.words();
    let words = [action.actor.controller, verb, suffix].map(|word| (word.as_ptr(), word.len()));
    let spelling = Spelling(action.actor.component, words, part, action.key, action.place);
    NAMES.with_borrow_mut(|names| {
        names.get(&spelling).copied().unwrap_or_else(|| {
            let name = text!("{}", Action { key: action.key.map(unhashed), ..*action });
            names.insert(spelling, name);
            name
        })
    })
}

/// A job's Workload has a hash of the job's UID in its name, which any change to a scenario would disturb.
pub fn unhashed(key: Key) -> Key {
    match key.name.rsplit_once('-') {
        Some((stem, suffix)) if key.kind == Kind::Workload && is_name_hash(suffix) => {
            Key { name: text!("{stem}-*"), ..key }
        }
        _ => key,
    }
}

/// Whether two schedules mean one object by these keys, apart from the parts of a name that follow from UIDs.
pub fn is_same_object(a: Key, b: Key) -> bool {
    let stem = |key: Key| (key.kind, key.namespace, Vec::from_iter(stems(unhashed(key).name.as_str())));
    a == b || stem(a) == stem(b)
}

impl Until {
    pub const LONGEST: Self = Self::Micros(LONGEST_DELAY.as_micros() as u64);

    pub fn limit(self) -> Duration {
        if let Self::Micros(micros) = self { Duration::from_micros(micros).min(LONGEST_DELAY) } else { LONGEST_DELAY }
    }
}

impl ScheduleDecision {
    pub fn mentions(&self, point: Point) -> bool {
        match *self {
            Self::Delay(at, Until::After(end) | Until::Reached(end)) => at == point || end == point,
            Self::Delay(at, _) | Self::Fault(at, _) => at == point,
        }
    }
}

impl Schedule {
    pub fn faults(&self) -> usize {
        self.decisions.iter().filter(|decision| matches!(decision, ScheduleDecision::Fault(..))).count()
    }

    #[cfg(test)]
    pub fn delays(&self) -> usize {
        self.decisions.len() - self.faults()
    }

    /// Smaller is simpler. One that needs no fault comes before any that does.
    pub fn size(&self) -> (usize, usize, bool) {
        (self.faults(), self.decisions.len(), self.setup != Setup::default())
    }

    /// How it differs from the ordinary schedule, in words.
    pub fn departures(&self) -> Vec<String> {
        let Setup { instant, ties, phase, orders } = &self.setup;
        let is_shuffled = orders.iter().any(|order| !order.is_sorted());
        let setup = [
            instant.then(|| "let requests and events take no time".to_owned()),
            (*ties != 0).then(|| "shuffle UIDs, which break ties".to_owned()),
            (*phase != 0).then(|| format!("begin {phase} ms into a second")),
            is_shuffled.then(|| format!("play AnyOrder steps in the order {orders:?}")),
        ];
        setup.into_iter().flatten().chain(self.decisions.iter().map(ScheduleDecision::to_string)).collect()
    }

    /// What a finding on this schedule needs: `nothing`, `delays` or `fault`.
    pub fn needs(&self) -> &'static str {
        match self.size() {
            (0, 0, false) => "nothing",
            (0, ..) => "delays",
            _ => "fault",
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.1 == 1 { write!(f, "`{}`", self.0) } else { write!(f, "`{}` (#{})", self.0, self.1) }
    }
}

impl fmt::Display for ScheduleDecision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Delay(point, Until::After(other)) => write!(f, "delay {point} until after {other}"),
            Self::Delay(point, Until::Reached(other)) => write!(f, "delay {point} until {other} comes up"),
            Self::Delay(point, until) => write!(f, "delay {point} by {:?}", until.limit()),
            Self::Fault(point, Fault::Refuse) => write!(f, "refuse {point} with a server error"),
            Self::Fault(point, Fault::LoseReply) => write!(f, "apply {point}, but lose its reply"),
            Self::Fault(point, Fault::WebhookDown) => write!(f, "let no webhook answer for {point}"),
            Self::Fault(point, Fault::Relist) => write!(f, "break the watch at {point}, so that it lists again"),
            Self::Fault(point, Fault::Restart) => write!(f, "restart the process just before {point}"),
            Self::Fault(point, Fault::Failover) => {
                write!(f, "kill the leader just before {point}, so that a standby takes over")
            }
            Self::Fault(point, Fault::Disconnect) => write!(f, "break the connection to the worker at {point}"),
            Self::Fault(point, Fault::LoseWorker) => {
                write!(f, "put the worker out of reach at {point}, until it counts as lost")
            }
        }
    }
}
