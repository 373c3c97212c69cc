//! What a source of events can tell beyond the requests themselves.

use serde::{Deserialize, Serialize};

use super::{ReportedMemory, Topic};
use crate::{
    api::{Key, Object, Str, Time},
    releases::Component,
};

/// Something that one source of events has and another lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// What was written to each Workload.
    Workloads,
    /// Each job, Workload and queue, as each write left it.
    Objects,
    /// The same for Pods, with what their kubelets wrote.
    Pods,
    /// What was stored before the first event. Without it, an object that has not been seen may still exist.
    Past,
    /// Kueue's Configuration.
    Configuration,
    /// When the cluster is at rest.
    Rest,
    /// What was stored when each request was sent, which version it names, and how webhooks rewrote it.
    Sending,
    /// What a controller had read when it wrote.
    Reads,
    /// What the scheduler decided in memory, and which changes it had handled by then.
    Decisions,
    /// What a process's memory holds.
    Memory,
    /// The timers and retries that are pending.
    Agenda,
}

impl Evidence {
    /// What the model has.
    pub const ALL: &[Self] = &[
        Self::Workloads,
        Self::Objects,
        Self::Pods,
        Self::Past,
        Self::Configuration,
        Self::Rest,
        Self::Sending,
        Self::Reads,
        Self::Decisions,
        Self::Memory,
        Self::Agenda,
    ];
    /// What a proxy has, which sees each request on its way.
    pub const FROM_PROXY: &[Self] =
        &[Self::Workloads, Self::Objects, Self::Pods, Self::Past, Self::Configuration, Self::Rest, Self::Sending];

    pub fn describe(self) -> &'static str {
        match self {
            Self::Workloads => "what was written to Workloads",
            Self::Objects => "what each write stored",
            Self::Pods => "all that became of each Pod",
            Self::Past => "what was stored before the log began",
            Self::Configuration => "Kueue's Configuration",
            Self::Rest => "when the cluster is at rest",
            Self::Sending => "what was stored when a request was sent",
            Self::Reads => "what a controller had read",
            Self::Decisions => "the scheduler's decisions",
            Self::Memory => "a process's memory",
            Self::Agenda => "the pending timers",
        }
    }
}

/// A look inside the processes, as they are after an event. It is asked and not copied, since most events need none.
pub trait Insight {
    /// Everything that the processes are due to do, soonest first.
    fn agenda(&self) -> Box<dyn Iterator<Item = Scheduled> + '_>;

    /// Whether the cluster would be settled but for the timers of reconciles that failed.
    fn is_only_retrying(&self) -> bool;

    /// `None` for a process that does not report its memory.
    fn memory(&self, component: Component, topic: Topic) -> Option<Vec<ReportedMemory>>;

    fn handled(&self, component: Component, key: Key) -> Handled<'_>;

    /// The same look inside the processes of a worker cluster.
    fn in_worker(&self, _name: Str) -> Option<Box<dyn Insight + '_>> {
        None
    }
}

/// An action that is due.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scheduled {
    pub at: Time,
    pub component: Component,
    pub key: Option<Key>,
    /// It is a timer for later, such as a deadline, so the cluster can be at rest while it waits.
    pub is_later: bool,
}

/// The version of an object that every handler of a process has seen.
#[derive(Clone, Copy, Debug)]
pub enum Handled<'a> {
    /// The process is not running, or is still going through the lists that it made when it started.
    Unknown,
    Stored,
    Older(Option<&'a Object>),
}
