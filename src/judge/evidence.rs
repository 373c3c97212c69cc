//! The checks that need more than requests and objects. Without its evidence, a check neither passes nor fails.

use serde::{Deserialize, Serialize};

use super::finding::*;
use crate::events::Evidence::{self, *};

/// A part of an invariant, and the evidence that it needs.
pub struct Check {
    invariant: &'static str,
    /// Empty for the whole invariant.
    part: &'static str,
    needs: &'static [Evidence],
}

macro_rules! checks {
    ($($name:ident $invariant:ident $part:literal $needs:tt,)*) => {
        $(pub const $name: Check = Check { invariant: $invariant, part: $part, needs: &$needs };)*

        const CHECKS: &[Check] = &[$($name,)*];
    };
}

checks! {
    MEMORY_AGREES LEDGER_AGREES "Kueue's memory" [Rest, Memory],
    STRICT_ORDER QUEUE_ORDER "the order of admission under StrictFIFO" [Decisions],
    NOMINAL_VICTIMS QUEUE_ORDER "that a victim's queue was borrowing" [Rest, Decisions],
    LOST_UPDATES NO_LOST_UPDATE "" [Sending],
    FIRST_REFUSAL OWN_WRITES_ACCEPTED "a refusal that does not recur" [Reads],
    EMPTY_WRITES NO_EMPTY_WRITES "" [Sending],
    MISSING_TIMER TIMERS_FIRE "a limit that is still ahead when the run ends" [Rest, Agenda],
    LOOPS SETTLES "" [Rest, Agenda],
    BESIDE_RETRIES SETTLES "the rest of a cluster in which a reconcile keeps failing" [Rest, Agenda],
}

/// The invariants that are judged, wholly or in part, on a cluster at rest.
const AT_REST: &[&str] = &[
    RUNS_ONLY_WHEN_ADMITTED,
    TEMPLATE_FOLLOWS_ADMISSION,
    WORKLOAD_FOLLOWS_JOB,
    LEDGER_AGREES,
    POLICIES_ARE_OBEYED,
    FITTING_WORK_IS_ADMITTED,
    ADMITTED_WORK_RUNS,
    EVICTION_COMPLETES,
    UNUSED_QUOTA_IS_RELEASED,
    FINALIZERS_DRAIN,
    STATUS_CONVERGES,
    TIMERS_FIRE,
    PODS_FOLLOW_ASSIGNMENT,
    FAILED_NODES_ARE_REPLACED,
];

/// What the checks that need [`Sending`] find only if they also know what the sender had read.
const FROM_READS: &[Check] = &[
    Check { invariant: NO_LOST_UPDATE, part: "an update that is lost through a stale cache", needs: &[Reads] },
    Check { invariant: NO_EMPTY_WRITES, part: "a write that names no resource version", needs: &[Reads] },
];

/// A check that was left out for lack of evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unjudged {
    pub invariant: String,
    /// Empty for the whole invariant.
    pub part: String,
    pub lacks: Vec<Evidence>,
}

impl Check {
    pub fn is_possible(&self, evidence: &[Evidence]) -> bool {
        self.needs.iter().all(|need| evidence.contains(need))
    }
}

pub fn unjudged(evidence: &[Evidence]) -> Vec<Unjudged> {
    let at_rest = AT_REST.iter().map(|invariant| Check { invariant, part: "what must hold at rest", needs: &[Rest] });
    let at_rest = Vec::from_iter(at_rest);
    let from_reads = FROM_READS.iter().filter(|_| evidence.contains(&Sending));
    let left_out = CHECKS.iter().chain(from_reads).chain(&at_rest).filter(|check| !check.is_possible(evidence));
    let listed = left_out.map(|Check { invariant, part, needs }| Unjudged {
        invariant: (*invariant).into(),
        part: (*part).into(),
        lacks: needs.iter().copied().filter(|need| !evidence.contains(need)).collect(),
    });
    listed.collect()
}

impl std::fmt::Display for Unjudged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let part = if self.part.is_empty() { String::new() } else { format!(" ({})", self.part) };
        let lacks = Vec::from_iter(self.lacks.iter().map(|evidence| evidence.describe()));
        write!(f, "{}{part} needs to know {}", self.invariant, lacks.join(" and "))
    }
}
