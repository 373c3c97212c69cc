//! How well a request fits one flavor, and which of two flavors is better.

use super::{
    assignment::{Mode, Obstacle},
    snapshot::{Applicant, Snapshot},
};
use crate::{
    api::FlavorFungibility,
    controllers::kueue::workload::{Amount, Fr, Usage},
    releases::{KueueCore, KueueGate, Release},
};

/// `preemptionMode`, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    NoFit,
    NoCandidates,
    Preempt,
    /// Every victim is in another ClusterQueue.
    Reclaim,
    Fit,
}

/// `granularMode`.
#[derive(Clone, Copy, Debug)]
pub struct Grade {
    pub reach: Reach,
    pub borrow_level: u32,
}

impl Grade {
    pub const BEST: Self = Self { reach: Reach::Fit, borrow_level: 0 };
    pub const WORST: Self = Self { reach: Reach::NoFit, borrow_level: 0 };

    pub fn mode(self) -> Mode {
        match self.reach {
            Reach::NoFit => Mode::NoFit,
            Reach::Fit => Mode::Fit,
            _ => Mode::Preempt,
        }
    }
}

/// A ClusterQueue's `flavorFungibility`, as one release reads it.
pub struct Taste<'a>(pub &'a FlavorFungibility, pub &'a Release);

impl Taste<'_> {
    /// `isPreferred`.
    pub fn prefers(&self, a: Grade, b: Grade) -> bool {
        let release = self.1;
        let has_no_victims = |grade: Grade| grade.reach == Reach::NoCandidates;
        if a.reach == Reach::NoFit
            || b.reach == Reach::NoFit
            || !release.has(KueueCore::FlavorsRankedByBorrowing)
            || release.has(KueueCore::VictimlessFlavorLast) && has_no_victims(a) != has_no_victims(b)
        {
            return a.reach > b.reach;
        }
        let most = if release.has(KueueCore::FlavorsRankedByDistance) { u32::MAX } else { 1 };
        let (reach, thrift) = (a.reach.cmp(&b.reach), b.borrow_level.min(most).cmp(&a.borrow_level.min(most)));
        if self.shuns_borrowing() { thrift.then(reach).is_gt() } else { reach.then(thrift).is_gt() }
    }

    fn shuns_borrowing(&self) -> bool {
        let Self(fungibility, release) = self;
        if fungibility.preference.is_empty() {
            release.has(KueueGate::FlavorFungibilityImplicitPreferenceDefault)
                && fungibility.when_can_borrow == "TryNextFlavor"
        } else {
            (fungibility.preference == "PreemptionOverBorrowing") != release.has(KueueCore::PreferenceSwapped)
        }
    }

    /// A flavor is as good as its worst resource.
    pub fn worse(&self, a: Grade, b: Grade) -> Grade {
        if !self.1.has(KueueCore::FlavorsRankedByBorrowing) {
            return Grade { reach: a.reach.min(b.reach), borrow_level: a.borrow_level.max(b.borrow_level) };
        }
        if self.prefers(a, b) { b } else { a }
    }

    /// The opposite of `shouldTryNextFlavor`.
    pub fn settles_for(&self, grade: Grade) -> bool {
        let accepts_borrowing = grade.borrow_level == 0 || self.0.when_can_borrow != "TryNextFlavor";
        match grade.reach {
            reach if !self.1.has(KueueGate::FlavorFungibility) => reach == Reach::Fit,
            Reach::NoFit | Reach::NoCandidates => false,
            Reach::Preempt | Reach::Reclaim => self.0.when_can_preempt == "MayStopSearch" && accepts_borrowing,
            Reach::Fit => accepts_borrowing,
        }
    }
}

type Graded<'a> = (Grade, Option<Obstacle<'a>>);

impl<'a> Snapshot<'a> {
    /// `fitsResourceQuota`, for a request on top of what the Workload's earlier pod sets use.
    pub fn grade(&mut self, applicant: Applicant, fr: Fr, earlier: Amount, request: Amount) -> Graded<'a> {
        let (node, amount) = (applicant.node, earlier + request);
        if !self.has(KueueCore::CapacityCheckedFirst) {
            return self.grade_by_limits(applicant, fr, amount);
        }
        let standing = self.ledger.standing(node, fr);
        if amount > standing.potential {
            let earlier = self.has(KueueCore::PodSetRequestsExplained).then_some(earlier);
            let obstacle = Obstacle::AboveCapacity(fr, earlier, amount - earlier.unwrap_or(0), standing.potential);
            return (Grade::WORST, Some(obstacle));
        }
        let (borrow_level, may_reclaim) = if self.has(KueueCore::HierarchicalPreemption) {
            self.ledger.borrow_level(node, fr, amount)
        } else {
            (u32::from(standing.borrows_with(amount) && self.parent(node).is_some()), false)
        };
        let lack = amount - self.ledger.available(node, fr);
        if lack <= 0 {
            return (Grade { reach: Reach::Fit, borrow_level }, None);
        }
        let is_entitled = amount <= standing.subtree || may_reclaim;
        let grade = if !is_entitled && !self.preempts_while_borrowing(applicant) {
            Grade::WORST
        } else if self.has(KueueCore::PreemptionSimulated) {
            self.simulate_preemption(applicant, fr, amount, borrow_level)
        } else {
            Grade { reach: self.presumed_reach(applicant, fr, amount), borrow_level }
        };
        (grade, Some(Obstacle::Shortage(fr, lack)))
    }

    /// The older `fitsResourceQuota`, which looks at the queue's limits before the cohort's free quota.
    fn grade_by_limits(&mut self, applicant: Applicant, fr: Fr, amount: Amount) -> Graded<'a> {
        let standing = self.ledger.standing(applicant.node, fr);
        let is_within_reach =
            amount <= standing.subtree || amount <= standing.potential && self.preempts_while_borrowing(applicant);
        let mut grade = Grade::WORST;
        if is_within_reach {
            grade = Grade { reach: Reach::Preempt, borrow_level: u32::from(amount > standing.subtree) };
        }
        if standing.borrowing_limit.is_some_and(|limit| standing.borrows_with(amount - limit)) {
            return (grade, Some(Obstacle::BorrowingLimit(fr)));
        }
        let lack = amount - self.ledger.balance(applicant.node, fr);
        if lack <= 0 {
            return (Grade { reach: Reach::Fit, borrow_level: u32::from(standing.borrows_with(amount)) }, None);
        }
        if is_within_reach {
            grade.reach = self.presumed_reach(applicant, fr, amount);
        }
        let obstacle = match self.parent(applicant.node) {
            Some(_) => Obstacle::ShortageInCohort(fr, lack),
            None if is_within_reach => Obstacle::Shortage(fr, lack),
            None => Obstacle::AboveNominal(fr),
        };
        (grade, Some(obstacle))
    }

    /// `canPreemptWhileBorrowing`.
    fn preempts_while_borrowing(&self, applicant: Applicant) -> bool {
        applicant.borrowing_threshold().is_some() || self.config.fair_sharing() && applicant.reclaims()
    }

    /// `IsReclaimPossible`, which is content with having no victims at all.
    fn presumed_reach(&mut self, applicant: Applicant, fr: Fr, amount: Amount) -> Reach {
        let may_reclaim = self.has(KueueCore::ReclaimPreferred)
            && !self.ledger.standing(applicant.node, fr).borrows_with(amount)
            && self.targets(applicant, &[fr], &Usage::of(fr, amount)).iter().all(|it| it.node != applicant.node);
        if may_reclaim { Reach::Reclaim } else { Reach::Preempt }
    }

    /// `SimulatePreemption`, for this one flavor and resource.
    fn simulate_preemption(&mut self, applicant: Applicant, fr: Fr, amount: Amount, mut borrow_level: u32) -> Grade {
        let (node, targets) = (applicant.node, self.targets(applicant, &[fr], &Usage::of(fr, amount)));
        if targets.is_empty() {
            return Grade { reach: Reach::NoCandidates, borrow_level };
        }
        if self.has(KueueCore::FlavorsRankedByBorrowing) {
            borrow_level = self.after_removing(node, &targets, |ledger| ledger.borrow_level(node, fr, amount).0);
        }
        let reach = if targets.iter().any(|target| target.node == node) { Reach::Preempt } else { Reach::Reclaim };
        Grade { reach, borrow_level }
    }
}
