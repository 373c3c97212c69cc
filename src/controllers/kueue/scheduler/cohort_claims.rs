//! How releases without the gate MultiplePreemptions keep the heads of one cycle from sharing quota.

use super::{
    assignment::FlavorAssignmentMode,
    entry::{NO_LONGER_FITS, NominatedEntry},
    snapshot::CacheSnapshot,
};
use crate::{
    api::Lookup,
    controllers::kueue::{cache::NodeId, workload::Usage},
    releases::{KueueCore, KueueGate, Release},
};

const INVALIDATED: &str = "Workload skipped because its preemption calculations were invalidated by another workload";

#[derive(Default)]
struct CohortUsage {
    usage: Usage,
    has_acted: bool,
}

/// `cohortsUsage`: what the heads so far have claimed in each cohort.
#[derive(Default)]
pub struct CohortClaims(Lookup<NodeId, CohortUsage>);

impl CohortClaims {
    /// `None` for a release that charges the snapshot instead.
    pub fn of(release: &Release) -> Option<Self> {
        let charges_snapshot =
            release.has(KueueGate::MultiplePreemptions) && release.has(KueueCore::CohortUsageTrackedInCycle);
        (!charges_snapshot).then(Self::default)
    }

    /// Claims quota for a head, or says why it is skipped. A cohort has at most one preemption in a cycle.
    pub fn claim(&mut self, snapshot: &CacheSnapshot, entry: &NominatedEntry) -> Result<(), &'static str> {
        if !snapshot.has(KueueCore::CohortUsageTrackedInCycle) {
            return self.claim_unless_borrowing(snapshot, entry);
        }
        let Some(cohort) = snapshot.parent(entry.applicant.node) else { return Ok(()) };
        let fits = entry.mode() == FlavorAssignmentMode::Fit;
        let (claimed, ledger) = (self.0.entry(cohort).or_default(), &snapshot.ledger);
        let mut shared =
            entry.assignment.usage.iter().filter_map(|(fr, ours)| Some((fr, ours + claimed.usage.find(fr)?)));
        let room = |fr| ledger.balance(cohort, fr) + ledger.quota_for(entry.applicant.node, fr).spare;
        if fits && shared.any(|(fr, sum)| sum > room(fr)) {
            return Err(NO_LONGER_FITS);
        }
        if !fits && claimed.has_acted && shared.next().is_some() {
            return Err(INVALIDATED);
        }
        drop(shared);
        claimed.usage.add_all(&entry.resources_to_reserve(snapshot), 1);
        claimed.has_acted |= fits || !entry.targets.is_empty();
        Ok(())
    }

    /// The oldest rule: a head that does not borrow is taken to be safe, whatever the cohort has had in this cycle.
    fn claim_unless_borrowing(&mut self, snapshot: &CacheSnapshot, entry: &NominatedEntry) -> Result<(), &'static str> {
        let claimed = self.0.entry(snapshot.ledger.tree.root(entry.applicant.node)).or_default();
        let is_later = std::mem::replace(&mut claimed.has_acted, true);
        if is_later && entry.assignment.borrows() > 0 { Err(NO_LONGER_FITS) } else { Ok(()) }
    }
}
