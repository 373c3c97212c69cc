//! Whether a waiting Workload surely fits in its cohort, as things are or after the preemptions that it may make.

use std::cell::RefCell;

use super::{
    fit::{self, Demand},
    holdings::ChargeSum,
    order,
    tree::Balances,
    usage::{QuotaAmount, QuotaSlot},
};
use crate::{
    api::{ClusterQueue, REPLACEMENT_FOR, Str, Workload},
    apiserver::Read,
    judge::{context::CheckContext, topology::fit as topology},
    releases::{Component, KueueGate},
};

/// The ClusterQueues that share quota.
pub struct QuotaPool<'a> {
    cx: &'a CheckContext<'a>,
    pub queues: Vec<&'a ClusterQueue>,
    /// Those that cannot admit. Old releases leave them out of their cohort, so their quota cannot be counted on.
    closed: Vec<Str>,
    balances: RefCell<Balances>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WayIn {
    FreeQuota,
    /// It also needs room in a topology domain, and has it.
    FreeRoom,
    Preemption,
}

impl<'a> QuotaPool<'a> {
    pub fn around(cx: &'a CheckContext<'a>, queue: Str) -> Self {
        let queues: Vec<&ClusterQueue> =
            cx.tree().relatives(queue).into_iter().filter_map(|name| cx.store.named(name)).collect();
        let closed = queues.iter().filter(|queue| !fit::is_open(cx.store, queue)).map(|it| it.meta.name).collect();
        Self { cx, queues, closed, balances: RefCell::default() }
    }

    pub fn is_open(&self, queue: &ClusterQueue) -> bool {
        !self.closed.contains(&queue.meta.name)
    }

    pub fn way_in(&self, queue: &ClusterQueue, workload: &Workload) -> Option<(WayIn, Demand)> {
        let (cx, name) = (self.cx, queue.meta.name);
        let asked = fit::requests(cx, workload, queue)?;
        let needs_room = topology::needs_room(cx, queue, workload);
        let has_room = |victims: &[&Workload]| {
            !needs_room
                || topology::has_room(cx, queue, workload, &asked, victims) && !topology::is_room_kept_back(cx, queue)
        };
        if workload.meta.annotations.contains(REPLACEMENT_FOR) {
            let growth = fit::growth(cx, workload, queue, &asked).filter(|_| !needs_room)?;
            let fits = growth.iter().all(|(slot, amount)| *amount <= self.room(name, *slot, 0));
            return fits.then_some((WayIn::FreeQuota, growth));
        }
        let place =
            |has_room: &dyn Fn(QuotaSlot, QuotaAmount) -> bool| fit::placement(cx, workload, queue, &asked, has_room);
        if let Some(demand) = place(&|slot, amount| amount <= self.room(name, slot, 0)).filter(|_| has_room(&[])) {
            return Some((if needs_room { WayIn::FreeRoom } else { WayIn::FreeQuota }, demand));
        }
        let victims = self.victims(name, queue.spec.preemption.within_cluster_queue, workload);
        let own = ChargeSum::of_all(&victims);
        let within =
            || place(&|slot, amount| self.fits_without(queue, &own, slot, amount)).filter(|_| has_room(&victims));
        let reclaim =
            || place(&|slot, amount| self.fits_after_reclaim(queue, workload, slot, amount)).filter(|_| has_room(&[]));
        let demand = (own.count > 0).then(within).flatten().or_else(|| self.may_reclaim(queue).then(reclaim)?);
        demand.map(|demand| (WayIn::Preemption, demand))
    }

    /// What a queue can take once it has freed some of its own usage.
    fn room(&self, queue: Str, slot: QuotaSlot, freed: QuotaAmount) -> QuotaAmount {
        let (tree, totals) = (self.cx.tree(), self.cx.totals);
        let usage = |name| match totals.usage(name, slot) {
            usage if self.closed.contains(&name) => usage.max(tree.nominal(name, slot)),
            usage => usage,
        };
        let room = tree.headroom_in(&mut self.balances.borrow_mut(), queue, slot, &usage);
        room.map_or(-1, |room| (room + freed).max(0))
    }

    /// The Workloads of a queue that a policy surely lets this one preempt.
    fn victims(&self, queue: Str, policy: Str, preemptor: &Workload) -> Vec<&'a Workload> {
        let (cx, own) = (self.cx, self.cx.totals.priority(preemptor));
        let takes_newer = policy == "LowerOrNewerEqualPriority"
            && !cx.has(Component::Kueue, KueueGate::SchedulerTimestampPreemptionBuffer);
        let is_in_reach = |priority: i64| match policy.as_str() {
            "" | "Never" => false,
            "Any" => true,
            _ => priority < own || takes_newer && priority == own,
        };
        let in_reach = cx.totals.holders(cx.store, queue).take_while(|holder| is_in_reach(cx.totals.priority(holder)));
        in_reach.filter(|victim| policy == "Any" || order::is_ahead(cx, preemptor, victim)).collect()
    }

    /// A Workload may preempt only for a request within the nominal quota. It may go on borrowing beside its queue's
    /// other Workloads only if no victim can come from the cohort.
    fn fits_without(&self, queue: &ClusterQueue, victims: &ChargeSum, slot: QuotaSlot, amount: QuotaAmount) -> bool {
        let (name, freed) = (queue.meta.name, victims.of(slot));
        let beside = if reclaims(queue) { self.cx.totals.usage(name, slot) - freed } else { 0 };
        beside + amount <= self.cx.tree().nominal(name, slot) && amount <= self.room(name, slot, freed)
    }

    /// Under fair sharing only a queue with no share at all is sure to win against every borrower.
    fn may_reclaim(&self, queue: &ClusterQueue) -> bool {
        let (cx, name) = (self.cx, queue.meta.name);
        let has_no_share = || {
            let mut used = cx.totals.holdings(name).reserving.amounts.iter();
            let weight = queue.spec.fair_sharing.as_ref().and_then(|sharing| sharing.weight);
            used.all(|(slot, amount)| *amount <= cx.tree().nominal(name, *slot))
                && weight.is_none_or(|weight| weight.milli() > 0)
                && cx.tree().is_flat(name)
        };
        reclaims(queue) && self.closed.is_empty() && (cx.kueue().is_some_and(|it| !it.fair_sharing()) || has_no_share())
    }

    /// Another queue gives up Workloads until it no longer borrows, or has none left that the policy permits.
    fn fits_after_reclaim(
        &self,
        queue: &ClusterQueue,
        preemptor: &Workload,
        slot: QuotaSlot,
        amount: QuotaAmount,
    ) -> bool {
        let (tree, totals, name) = (self.cx.tree(), self.cx.totals, queue.meta.name);
        if totals.usage(name, slot) + amount > tree.nominal(name, slot) {
            return false;
        }
        let policy = queue.spec.preemption.reclaim_within_cohort;
        let left = |other: Str| match (totals.usage(other, slot), tree.nominal(other, slot)) {
            (usage, nominal) if other == name || usage <= nominal => usage,
            (usage, nominal) => {
                nominal.max(usage - ChargeSum::of_all(&self.victims(other, policy, preemptor)).of(slot))
            }
        };
        // In a deeper tree a borrower is out of reach while its cohort is not one, so all must be able to give way.
        let all_yield = || {
            let mut others = self.queues.iter().map(|other| other.meta.name);
            others.all(|other| left(other) <= tree.nominal(other, slot))
        };
        tree.headroom(name, slot, &left).is_some_and(|room| amount <= room.max(0))
            && (tree.is_flat(name) || all_yield())
    }
}

fn reclaims(queue: &ClusterQueue) -> bool {
    !matches!(queue.spec.preemption.reclaim_within_cohort.as_str(), "" | "Never")
}
