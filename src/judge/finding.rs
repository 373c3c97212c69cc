//! What a checker reports, and the list that keeps a few reports of each kind.

use std::{sync::Arc, time::Duration};

use crate::{
    api::{Key, Shared},
    events::Cluster,
};

macro_rules! invariants {
    ($($constant:ident $name:literal,)*) => {
        $(pub(super) const $constant: &str = $name;)*

        /// The name of every built-in invariant.
        pub const NAMES: &[&str] = &[$($constant,)*];
    };
}

invariants! {
    QUOTA_RESPECTED "quota-respected",
    RESOURCE_QUOTA_RESPECTED "resource-quota-respected",
    ADMISSION_IS_VALID "admission-is-valid",
    CAPACITY_RESPECTED "capacity-respected",
    TOPOLOGY_RESPECTED "topology-respected",
    PODS_FOLLOW_ASSIGNMENT "pods-follow-assignment",
    FAILED_NODES_ARE_REPLACED "failed-nodes-are-replaced",
    PROVISIONING_AGREES "provisioning-agrees",
    RUNS_ONLY_WHEN_ADMITTED "runs-only-when-admitted",
    TEMPLATE_FOLLOWS_ADMISSION "template-follows-admission",
    WORKLOAD_FOLLOWS_JOB "workload-follows-job",
    UNMANAGED_WORK_IS_UNTOUCHED "unmanaged-work-is-untouched",
    LEDGER_AGREES "ledger-agrees",
    QUEUE_ORDER "queue-order",
    PODS_COUNTED_ONCE "pods-counted-once",
    FINISHED_IS_TRUE_AND_FINAL "finished-is-true-and-final",
    POLICIES_ARE_OBEYED "policies-are-obeyed",
    NO_LOST_UPDATE "no-lost-update",
    IDENTITY_ISOLATION "identity-isolation",
    STATUS_IS_TRUTHFUL "status-is-truthful",
    FITTING_WORK_IS_ADMITTED "fitting-work-is-admitted",
    ADMITTED_WORK_RUNS "admitted-work-runs",
    EVICTION_COMPLETES "eviction-completes",
    UNUSED_QUOTA_IS_RELEASED "unused-quota-is-released",
    FINALIZERS_DRAIN "finalizers-drain",
    STATUS_CONVERGES "status-converges",
    TIMERS_FIRE "timers-fire",
    OWN_WRITES_ACCEPTED "own-writes-accepted",
    NO_EMPTY_WRITES "no-empty-writes",
    SETTLES "settles",
    NO_CRASHES "no-crashes",
    BOUNDED_EVICTIONS "bounded-evictions",
    RUNS_IN_ONE_CLUSTER "runs-in-one-cluster",
    QUOTA_AGREES_ACROSS_CLUSTERS "quota-agrees-across-clusters",
    NOTHING_REMOTE_IS_LEFT "nothing-remote-is-left",
}

/// How many objects are listed for one signature.
const EXAMPLES: usize = 3;

/// One finding.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// One of [`NAMES`].
    pub invariant: &'static str,
    /// The object that is affected.
    pub object: Key,
    /// What is wrong, since when, and what blocks it.
    pub message: String,
    /// Equal for the same finding in different schedules, and free of object names, times and UIDs.
    pub signature: String,
    /// The step at which it was seen.
    pub step: u32,
    /// The time from the start of the run.
    pub at: Duration,
}

/// A finding that is not yet a violation, because a loop may still show it to be a transient.
#[derive(Clone, Debug)]
pub(super) struct PendingViolation {
    pub invariant: &'static str,
    pub object: Key,
    pub message: String,
    pub signature: String,
    /// A request that keeps being refused stands in its way.
    pub is_refused: bool,
}

impl PendingViolation {
    /// `rule` tells apart the ways in which one invariant can break.
    pub fn new(invariant: &'static str, rule: &str, object: Key, message: String) -> Self {
        let signature = format!("{invariant}: {}: {rule}", object.kind.name());
        Self { invariant, object, message, signature, is_refused: false }
    }

    /// Equal for the same demand at different times.
    pub fn identity(&self) -> (Key, &str) {
        (self.object, &self.signature)
    }
}

/// Says whether a finding is one that the user has accepted.
pub type Acceptance = Arc<dyn Fn(&Violation) -> bool + Send + Sync>;

/// The findings of a run. Accepted ones are counted apart, so that they take no other finding's place.
#[derive(Clone, Default)]
pub(super) struct ViolationList {
    pub all: Shared<Vec<Violation>>,
    pub acceptance: Option<Acceptance>,
}

impl ViolationList {
    pub fn accepts(&self, violation: &Violation) -> bool {
        self.acceptance.as_ref().is_some_and(|accepts| accepts(violation))
    }

    /// Lists a finding, unless it is listed already or its signature has enough examples.
    pub fn record(
        &mut self,
        cluster: &Cluster,
        PendingViolation { invariant, object, message, signature, .. }: PendingViolation,
    ) {
        let new = Violation { invariant, object, message, signature, step: cluster.steps(), at: cluster.elapsed() };
        let is_accepted = self.accepts(&new);
        let mut alike = self.all.iter().filter(|it| it.signature == new.signature && self.accepts(it) == is_accepted);
        if alike.clone().count() < EXAMPLES && alike.all(|known| known.object != object) {
            self.all.push(new);
        }
    }
}

/// The shape of an error text: its first words, without the names and values that differ between objects.
pub fn gist(message: &str) -> String {
    let unquoted: String = message.split('"').step_by(2).collect();
    let before_value = unquoted.split(['{', '\n']).next().unwrap_or_default();
    let words = before_value.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.take(20).collect::<Vec<_>>().join(" ")
}

/// Cuts an error that prints a whole object down to its two ends, which name the field and the rule.
pub(super) fn abridge(message: &str) -> String {
    const HEAD: usize = 260;
    const TAIL: usize = 100;
    let letters: Vec<char> = message.chars().collect();
    if letters.len() <= HEAD + TAIL {
        return message.to_owned();
    }
    format!("{} ... {}", String::from_iter(&letters[..HEAD]), String::from_iter(&letters[letters.len() - TAIL..]))
}

/// Such as `1 Pod` and `3 Pods`.
pub(super) fn several(count: impl TryInto<i64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(i64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
