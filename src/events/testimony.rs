//! What controllers say about their own decisions and memory, so that invariants can judge what no request shows.

use serde::{Deserialize, Serialize};

use crate::{
    api::{Key, Quantity, Str, Word},
    releases::Component,
};

/// A decision, reported in the step in which it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Note {
    /// A scheduler cycle took its heads from the queues. One `Head` follows for each.
    Heads,
    /// The scheduler took this Workload from this ClusterQueue.
    Head { workload: Key, queue: Str },
    /// The scheduler will admit this Workload, and so takes the next of its queue too. That one's `Head` follows.
    Refill { after: Key },
    /// The scheduler counted this Workload as admitted in memory. Its write follows.
    Assumed { workload: Key },
    /// The scheduler chose a victim. Its write follows.
    Victim { victim: Key, preemptor: Key },
    /// A panic that nothing recovers from ends the process in this step. `function` is upstream's.
    Crash { component: Component, about: Key, function: Str },
}

/// One entry of a process's memory. Amounts are in thousandths for `cpu` and in units otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ReportedMemory {
    /// The quota reserved in a ClusterQueue.
    Usage { queue: Str, flavor: Str, resource: Str, amount: i64 },
    /// The nominal quota of a cohort, its members and its descendants together, before lending limits.
    Capacity { cohort: Str, flavor: Str, resource: Str, amount: i64 },
    /// A Workload waits in a ClusterQueue, in its heap or parked.
    Pending { queue: Str, workload: Key, is_parked: bool },
    /// A part of the usage of the LocalQueue that was asked about: its history, or its entry penalties.
    LocalUsage { resource: Str, amount: Quantity, is_penalty: bool },
    /// The process waits for something to happen to an object before it acts on it again.
    Awaiting {
        object: Key,
        #[serde(deserialize_with = "crate::api::interned")]
        what: Word,
    },
}

/// A part of a process's memory. Asking for one costs no more than it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Topic {
    All,
    /// The quota reserved in this ClusterQueue.
    Usage(Str),
    /// Whether this Workload waits in this ClusterQueue.
    Waiting {
        queue: Str,
        workload: Key,
    },
    Awaited,
    /// What admission fair sharing holds against this LocalQueue. `All` leaves it out.
    LocalUsage(Key),
}
