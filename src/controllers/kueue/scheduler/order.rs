//! The order in which a cycle handles its nominated heads.

use std::cmp::Ordering;

use super::{entry::NominatedEntry, snapshot::CacheSnapshot};
use crate::{
    controllers::kueue::cache::{DominantResourceShare, NodeId},
    releases::{KueueCore, KueueGate},
};

/// A head's standing in one cohort's round of the tournament.
#[derive(Clone, Copy)]
struct Contender {
    /// Its position among the nominees.
    at: usize,
    borrows_what_it_asks: bool,
    share: DominantResourceShare,
}

impl<'a> CacheSnapshot<'a> {
    /// Priority and then age. Upstream leaves a tie to map order, so the UID, which a search varies, decides.
    fn by_seniority(&self, a: &NominatedEntry, b: &NominatedEntry) -> Ordering {
        let (a, b) = (a.applicant.info, b.applicant.info);
        let by_priority = b.priority.cmp(&a.priority);
        let first = if self.has(KueueGate::PrioritySortingWithinCohort) { by_priority } else { Ordering::Equal };
        first.then(a.queued_at.cmp(&b.queued_at)).then_with(|| a.workload.meta.uid.cmp(&b.workload.meta.uid))
    }

    /// The share of a node on a head's way to the root, were the head admitted.
    fn contender(&mut self, at: usize, entry: &NominatedEntry, node: NodeId) -> Contender {
        let (release, usage) = (self.release, &entry.assignment.usage);
        self.ledger.simulate_usage_addition(entry.applicant.node, usage, |ledger| Contender {
            at,
            borrows_what_it_asks: release.has(KueueGate::FairSharingPrioritizeNonBorrowing)
                && match release.has(KueueCore::BorrowingRankedAtEachLevel) {
                    true => ledger.borrowed(node).any(|(fr, _)| usage.get(fr) > 0),
                    false => entry.assignment.borrows() > 0,
                },
            share: ledger.dominant_resource_share(node, release),
        })
    }

    pub fn is_prioritized_preemptor(&self, entry: &NominatedEntry) -> bool {
        entry.head.is_preemptor && self.has(KueueGate::PrioritizePreemptorWorkloads)
    }

    fn preemptors_first(&self, a: &NominatedEntry, b: &NominatedEntry) -> Ordering {
        self.is_prioritized_preemptor(b).cmp(&self.is_prioritized_preemptor(a))
    }

    pub fn holds_tournament(&self) -> bool {
        self.config.fair_sharing() && self.has(KueueCore::HierarchicalFairSharing)
    }

    /// `makeClassicalIterator`, which in older releases served fair sharing too.
    pub fn make_classical_iterator(&mut self, nominated: Vec<NominatedEntry<'a>>) -> Vec<NominatedEntry<'a>> {
        let by_share = self.config.fair_sharing() && !self.holds_tournament();
        let mut share = |it: &NominatedEntry| {
            if by_share { self.contender(0, it, it.applicant.node).share } else { DominantResourceShare::default() }
        };
        let mut keyed = Vec::from_iter(nominated.into_iter().map(|it| (it.assignment.borrows(), share(&it), it)));
        keyed.sort_by(|a, b| {
            let holds_quota = |entry: &NominatedEntry| entry.head.second_pass > 0;
            holds_quota(&b.2)
                .cmp(&holds_quota(&a.2))
                .then(self.preemptors_first(&a.2, &b.2))
                .then(a.0.cmp(&b.0))
                .then(a.1.compare_drs(b.1))
                .then_with(|| self.by_seniority(&a.2, &b.2))
        });
        keyed.into_iter().map(|(.., entry)| entry).collect()
    }

    /// `runTournament`, played to the end: the order in which the heads under a node would win while usage stays as
    /// it is. `position` finds a ClusterQueue's head among the nominees.
    pub fn run_tournament(
        &mut self,
        node: NodeId,
        nominated: &[NominatedEntry],
        position: &impl Fn(NodeId) -> Option<usize>,
    ) -> Vec<usize> {
        let tree = self.ledger.tree.clone();
        if tree.nodes[node].is_queue {
            return Vec::from_iter(position(node));
        }
        // Each child offers its heads in its own order, which these stacks have in reverse.
        let mut offers = Vec::new();
        for &child in &tree.nodes[node].children {
            let heads = self.run_tournament(child, nominated, position).into_iter().rev();
            let offer = Vec::from_iter(heads.map(|at| self.contender(at, &nominated[at], child)));
            offers.extend((!offer.is_empty()).then_some(offer));
        }
        let compare = |a: &Contender, b: &Contender| {
            let by_share = a.borrows_what_it_asks.cmp(&b.borrows_what_it_asks).then(a.share.compare_drs(b.share));
            let (a, b) = (&nominated[a.at], &nominated[b.at]);
            self.preemptors_first(a, b).then(by_share).then_with(|| self.by_seniority(a, b))
        };
        let mut order = Vec::new();
        while let Some((_, offer)) =
            offers.iter_mut().filter_map(|it| Some((*it.last()?, it))).min_by(|a, b| compare(&a.0, &b.0))
        {
            order.extend(offer.pop().map(|winner| winner.at));
        }
        order
    }
}
