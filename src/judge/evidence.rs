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
    USAGE_ORDER QUEUE_ORDER "the order of LocalQueues by usage" [Decisions, Memory],
    USAGE_SAMPLES LEDGER_AGREES "the decay of a LocalQueue's usage" [Rest, Decisions],
    LOST_UPDATES NO_LOST_UPDATE "" [Sending],
    FIRST_REFUSAL OWN_WRITES_ACCEPTED "a refusal that does not recur" [Reads],
    EMPTY_WRITES NO_EMPTY_WRITES "" [Sending],
    MISSING_TIMER TIMERS_FIRE "a limit that is still ahead when the run ends" [Rest, Agenda],
    LOOPS SETTLES "" [Rest, Agenda],
    BESIDE_RETRIES SETTLES "the rest of a cluster in which a reconcile keeps failing" [Rest, Agenda],
    BORROWED_QUOTA QUOTA_RESPECTED "borrowing of a flavor that is older than the log" [Past],
    CHARGES ADMISSION_IS_VALID "the amounts charged" [Past, Configuration],
    EARLY_RELEASE RUNS_ONLY_WHEN_ADMITTED "quota that is given up under active Pods" [Rest],
}

/// What an invariant needs for any of its checks. One that is not listed needs [`Objects`].
const WHOLLY: &[(&str, &[Evidence])] = &[
    (PROVISIONING_AGREES, &[Rest, Past]),
    (BOUNDED_EVICTIONS, &[Workloads]),
    (OWN_WRITES_ACCEPTED, &[]),
    (UNMANAGED_WORK_IS_UNTOUCHED, &[Objects, Configuration]),
    (RESOURCE_QUOTA_RESPECTED, &[Objects, Pods, Past]),
    (PODS_COUNTED_ONCE, &[Objects, Pods]),
    (FINISHED_IS_TRUE_AND_FINAL, &[Objects, Pods]),
    (POLICIES_ARE_OBEYED, &[Objects, Pods]),
    (IDENTITY_ISOLATION, &[Objects, Pods]),
    (STATUS_IS_TRUTHFUL, &[Objects, Pods]),
    (LEDGER_AGREES, &[Rest]),
    (FITTING_WORK_IS_ADMITTED, &[Rest]),
    (ADMITTED_WORK_RUNS, &[Rest]),
    (EVICTION_COMPLETES, &[Rest]),
    (UNUSED_QUOTA_IS_RELEASED, &[Rest]),
    (FINALIZERS_DRAIN, &[Rest]),
    (STATUS_CONVERGES, &[Rest]),
    (TEMPLATE_FOLLOWS_ADMISSION, &[Rest]),
    (RUNS_IN_ONE_CLUSTER, &[Rest]),
    (QUOTA_AGREES_ACROSS_CLUSTERS, &[Rest]),
    (NOTHING_REMOTE_IS_LEFT, &[Rest]),
];

pub fn whole(invariant: &'static str) -> Check {
    let needs = WHOLLY.iter().find(|(own, _)| *own == invariant).map_or(&[Objects][..], |(_, needs)| needs);
    Check { invariant, part: "", needs }
}

/// Whether a finding can be believed. A source may learn only at its end that some of its events are missing.
pub fn supports(evidence: &[Evidence], violation: &Violation) -> bool {
    whole(violation.invariant).is_possible(evidence)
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
    let wholes = Vec::from_iter(NAMES.iter().map(|name| whole(name)));
    let parts = CHECKS.iter().chain(from_reads).chain(&at_rest).filter(|it| whole(it.invariant).is_possible(evidence));
    let left_out = wholes.iter().chain(parts).filter(|check| !check.is_possible(evidence));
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
