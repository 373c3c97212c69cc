//! How well a request fits one flavor, and which of two flavors is better.

use super::{
    assignment::{FlavorAssignmentMode, Obstacle},
    snapshot::{Applicant, CacheSnapshot},
};
use crate::{
    api::FlavorFungibility,
    controllers::kueue::workload::{Amount, FlavorResource, Usage, to_int64},
    releases::{KueueCore, KueueGate, Release},
};

/// `preemptionMode`, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PreemptionMode {
    NoFit,
    NoCandidates,
    Preempt,
    /// Every victim is in another ClusterQueue.
    Reclaim,
    Fit,
}

#[derive(Clone, Copy, Debug)]
pub struct GranularMode {
    pub preemption_mode: PreemptionMode,
    pub borrow_level: u32,
}

impl GranularMode {
    pub const BEST: Self = Self { preemption_mode: PreemptionMode::Fit, borrow_level: 0 };
    pub const WORST: Self = Self { preemption_mode: PreemptionMode::NoFit, borrow_level: 0 };

    pub fn flavor_assignment_mode(self) -> FlavorAssignmentMode {
        match self.preemption_mode {
            PreemptionMode::NoFit => FlavorAssignmentMode::NoFit,
            PreemptionMode::Fit => FlavorAssignmentMode::Fit,
            _ => FlavorAssignmentMode::Preempt,
        }
    }
}

/// A ClusterQueue's `flavorFungibility`, as one release reads it.
pub struct FungibilityPolicy<'a>(pub &'a FlavorFungibility, pub &'a Release);

impl FungibilityPolicy<'_> {
    pub fn is_preferred(&self, a: GranularMode, b: GranularMode) -> bool {
        let release = self.1;
        let has_no_victims = |granular: GranularMode| granular.preemption_mode == PreemptionMode::NoCandidates;
        if a.preemption_mode == PreemptionMode::NoFit
            || b.preemption_mode == PreemptionMode::NoFit
            || !release.has(KueueCore::FlavorsRankedByBorrowing)
            || release.has(KueueCore::VictimlessFlavorLast) && has_no_victims(a) != has_no_victims(b)
        {
            return a.preemption_mode > b.preemption_mode;
        }
        let most = if release.has(KueueCore::FlavorsRankedByDistance) { u32::MAX } else { 1 };
        let (preemption_mode, thrift) =
            (a.preemption_mode.cmp(&b.preemption_mode), b.borrow_level.min(most).cmp(&a.borrow_level.min(most)));
        if self.shuns_borrowing() { thrift.then(preemption_mode).is_gt() } else { preemption_mode.then(thrift).is_gt() }
    }

    fn shuns_borrowing(&self) -> bool {
        let Self(fungibility, release) = self;
        if fungibility.preference.is_empty() {
            release.has(KueueGate::FlavorFungibilityImplicitPreferenceDefault)
                && fungibility.when_can_borrow == "TryNextFlavor"
        } else {
            (fungibility.preference == "PreemptionOverBorrowing") == release.has(KueueCore::PreferenceAsNamed)
        }
    }

    /// A flavor is as good as its worst resource.
    pub fn worse(&self, a: GranularMode, b: GranularMode) -> GranularMode {
        if !self.1.has(KueueCore::FlavorsRankedByBorrowing) {
            return GranularMode {
                preemption_mode: a.preemption_mode.min(b.preemption_mode),
                borrow_level: a.borrow_level.max(b.borrow_level),
            };
        }
        if self.is_preferred(a, b) { b } else { a }
    }

    /// The opposite of `shouldTryNextFlavor`.
    pub fn settles_for(&self, granular: GranularMode) -> bool {
        let accepts_borrowing = granular.borrow_level == 0 || self.0.when_can_borrow != "TryNextFlavor";
        match granular.preemption_mode {
            preemption_mode if !self.1.has(KueueGate::FlavorFungibility) => preemption_mode == PreemptionMode::Fit,
            PreemptionMode::NoFit | PreemptionMode::NoCandidates => false,
            PreemptionMode::Preempt | PreemptionMode::Reclaim => {
                self.0.when_can_preempt == "MayStopSearch" && accepts_borrowing
            }
            PreemptionMode::Fit => accepts_borrowing,
        }
    }
}

type ModeAndObstacle<'a> = (GranularMode, Option<Obstacle<'a>>);

impl<'a> CacheSnapshot<'a> {
    /// `fitsResourceQuota`, for a request on top of what the Workload's earlier pod sets use.
    pub fn fits_resource_quota(
        &mut self,
        applicant: Applicant,
        fr: FlavorResource,
        earlier: Amount,
        request: Amount,
    ) -> ModeAndObstacle<'a> {
        let (node, mut amount) = (applicant.node, earlier + request);
        if !self.has(KueueCore::PodSetSumsSaturate) {
            amount = to_int64(amount, false);
        }
        if !self.has(KueueCore::CapacityCheckedFirst) {
            return self.fits_resource_quota_by_limits(applicant, fr, amount);
        }
        let standing = self.ledger.quota_for(node, fr);
        if amount > standing.potential {
            let earlier = self.has(KueueCore::PodSetRequestsExplained).then_some(earlier);
            let obstacle = Obstacle::AboveCapacity(fr, earlier, amount - earlier.unwrap_or(0), standing.potential);
            return (GranularMode::WORST, Some(obstacle));
        }
        let (borrow_level, may_reclaim) = if self.has(KueueCore::HierarchicalPreemption) {
            self.ledger.find_height_of_lowest_subtree_that_fits(node, fr, amount)
        } else {
            (u32::from(standing.borrowing_with(amount) && self.parent(node).is_some()), false)
        };
        let lack = amount - self.ledger.available(node, fr);
        if lack <= 0 {
            return (GranularMode { preemption_mode: PreemptionMode::Fit, borrow_level }, None);
        }
        let is_entitled = amount <= standing.subtree || may_reclaim;
        let granular = if !is_entitled && !self.can_preempt_while_borrowing(applicant) {
            GranularMode::WORST
        } else if self.has(KueueCore::PreemptionSimulated) {
            self.simulate_preemption(applicant, fr, amount, borrow_level)
        } else {
            GranularMode { preemption_mode: self.presumed_preemption_mode(applicant, fr, amount), borrow_level }
        };
        (granular, Some(Obstacle::Shortage(fr, lack)))
    }

    /// The older `fitsResourceQuota`, which looks at the queue's limits before the cohort's free quota.
    fn fits_resource_quota_by_limits(
        &mut self,
        applicant: Applicant,
        fr: FlavorResource,
        amount: Amount,
    ) -> ModeAndObstacle<'a> {
        let standing = self.ledger.quota_for(applicant.node, fr);
        let is_within_reach =
            amount <= standing.subtree || amount <= standing.potential && self.can_preempt_while_borrowing(applicant);
        let mut granular = GranularMode::WORST;
        if is_within_reach {
            granular = GranularMode {
                preemption_mode: PreemptionMode::Preempt,
                borrow_level: u32::from(amount > standing.subtree),
            };
        }
        if standing.borrowing_limit.is_some_and(|limit| standing.borrowing_with(amount - limit)) {
            return (granular, Some(Obstacle::BorrowingLimit(fr)));
        }
        let lack = amount - self.ledger.balance(applicant.node, fr);
        if lack <= 0 {
            return (
                GranularMode {
                    preemption_mode: PreemptionMode::Fit,
                    borrow_level: u32::from(standing.borrowing_with(amount)),
                },
                None,
            );
        }
        if is_within_reach {
            granular.preemption_mode = self.presumed_preemption_mode(applicant, fr, amount);
        }
        let obstacle = match self.parent(applicant.node) {
            Some(_) => Obstacle::ShortageInCohort(fr, lack),
            None if is_within_reach => Obstacle::Shortage(fr, lack),
            None => Obstacle::AboveNominal(fr),
        };
        (granular, Some(obstacle))
    }

    fn can_preempt_while_borrowing(&self, applicant: Applicant) -> bool {
        applicant.borrowing_threshold().is_some() || self.config.fair_sharing() && applicant.reclaims()
    }

    /// `IsReclaimPossible`, which is content with having no victims at all.
    fn presumed_preemption_mode(&mut self, applicant: Applicant, fr: FlavorResource, amount: Amount) -> PreemptionMode {
        let may_reclaim = self.has(KueueCore::ReclaimPreferred)
            && !self.ledger.quota_for(applicant.node, fr).borrowing_with(amount)
            && self
                .get_targets(applicant, &[fr], &Usage::of(fr, amount), &[])
                .iter()
                .all(|it| it.node != applicant.node);
        if may_reclaim { PreemptionMode::Reclaim } else { PreemptionMode::Preempt }
    }

    /// `SimulatePreemption`, for this one flavor and resource.
    fn simulate_preemption(
        &mut self,
        applicant: Applicant,
        fr: FlavorResource,
        amount: Amount,
        mut borrow_level: u32,
    ) -> GranularMode {
        let (node, request) = (applicant.node, Usage::of(fr, amount));
        let targets = self.get_targets(applicant, &[fr], &request, &[]);
        if !targets.is_empty() && self.has(KueueCore::FlavorsRankedByBorrowing) {
            borrow_level = self.simulate_workload_usage_removal(node, &targets, |ledger| {
                ledger.find_height_of_lowest_subtree_that_fits(node, fr, amount).0
            });
        }
        let preemption_mode = if targets.is_empty() {
            PreemptionMode::NoCandidates
        } else if targets.iter().any(|target| target.node == node) {
            PreemptionMode::Preempt
        } else {
            PreemptionMode::Reclaim
        };
        self.simulated.push((request, targets));
        GranularMode { preemption_mode, borrow_level }
    }
}
