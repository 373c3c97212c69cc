//! A head on its way through a cycle: nominated with its flavors and victims, and then decided on.

use super::{
    assignment::{Assignment, FlavorAssignmentMode},
    snapshot::{Applicant, CacheSnapshot, PreemptionTarget},
};
use crate::{
    api::{Admission, ClusterQueueSpec, List, Shared, Str, Workload, text},
    controllers::kueue::{
        queue::{Head, RequeueReason},
        workload::{UnadmittedReason, Usage},
    },
};

pub const NO_LONGER_FITS: &str = "Workload no longer fits after processing another workload";
pub const OVERLAPS: &str = "Workload has overlapping preemption targets with another workload";
pub const DEFERRED: &str =
    "Workload has overlapping preemption targets with another workload, but will fit after these preemptions complete";

/// A head, and what is to be done with it.
#[derive(Clone, Debug, Hash)]
pub struct ProcessedEntry {
    pub head: Head,
    pub action: EntryAction,
}

#[derive(Clone, Debug, Hash)]
pub enum EntryAction {
    Admit {
        admission: Admission,
        queue: Shared<ClusterQueueSpec>,
        replaces: Option<Workload>,
        /// The text of the Event `ZeroCountFlavorFallback`. Empty for none.
        warning: Str,
    },
    Preempt {
        /// Those that are evicted already, with no expectation left to end, are only counted.
        victims: List<Victim>,
        count: usize,
        message: Str,
    },
    /// Its failed Node has no replacement. If the eviction fails, it is requeued with this message.
    Evict(Str),
    /// It goes back to its queue. The reason and the message, if any, go to its status.
    Requeue(RequeueReason, Option<(UnadmittedReason, Str)>),
    /// It is assumed or evicted, and needs nothing more of the cycle.
    Assumed,
}

#[derive(Clone, Debug, Hash)]
pub struct Victim {
    /// Its place among all the targets.
    pub position: usize,
    pub workload: Workload,
    pub reason: &'static str,
    pub message: Str,
}

/// A head with its flavors and victims.
pub struct NominatedEntry<'a> {
    pub head: &'a Head,
    pub applicant: Applicant<'a>,
    pub assignment: Assignment<'a>,
    pub targets: Vec<PreemptionTarget<'a>>,
    pub generation: u64,
    /// `DeferredFit`: it fits only once the victims of earlier heads are gone.
    pub is_deferred: bool,
}

impl NominatedEntry<'_> {
    pub fn mode(&self) -> FlavorAssignmentMode {
        self.assignment.representative_mode()
    }

    /// What becomes of a head that joined the cycle late and does not fit at once.
    pub fn put_off(&self) -> EntryAction {
        let detail = self.assignment.message();
        let colon = if detail.is_empty() { "" } else { ": " };
        let message =
            text!("Workload was evaluated mid-cycle and is deferred to the next scheduling cycle{colon}{detail}");
        EntryAction::Requeue(RequeueReason::Retry, Some((UnadmittedReason::WaitingForQuota, message)))
    }

    /// What a head that cannot go yet keeps from later ones.
    pub fn resources_to_reserve(&self, snapshot: &CacheSnapshot) -> Usage {
        self.assignment.usage.map(|fr, amount| {
            let quota = snapshot.ledger.quota_for(self.applicant.node, fr);
            let unused = quota.subtree - quota.usage;
            match (self.mode(), self.assignment.borrows()) {
                (FlavorAssignmentMode::Fit, _) => amount,
                (_, 0) => amount.min(unused).max(0),
                _ => quota.borrowing_limit.map_or(amount, |limit| amount.min(unused + limit)),
            }
        })
    }
}
