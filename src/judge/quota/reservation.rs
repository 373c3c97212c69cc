//! `quota-respected`: a new reservation fits beside all the others.

use std::cmp::Reverse;

use super::usage::{self, QuotaAmount, QuotaSlot};
use crate::{
    api::{ClusterQueue, REPLACEMENT_FOR, ResourceFlavor, Str, Typed, Workload},
    apiserver::Read,
    events::Exchange,
    judge::{context::CheckContext, evidence, finding::QUOTA_RESPECTED},
};

const RIVALS_NAMED: usize = 2;

/// Judges a write by Kueue, which the books have already taken in.
pub fn check_reservation(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    if usage::holds_quota(old) || !usage::is_charged(new) || !cx.past.recent.knew_quota(new.key()) {
        return;
    }
    let queue = usage::queue_of(new);
    for (slot, _) in usage::charges(new).filter(|(slot, _)| knows_lenders(cx, queue, *slot)) {
        let charge = usage::charge(new, slot);
        let room = |replaced: &dyn Fn(Str) -> QuotaAmount| {
            let others = |name| cx.totals.usage(name, slot) - replaced(name) - if name == queue { charge } else { 0 };
            cx.tree().headroom(queue, slot, &others).map(|room| room.max(0)).filter(|room| *room < charge)
        };
        if let Some(room) = room(&|_| 0).and_then(|_| room(&|name| replaced_slices(cx, name, slot))) {
            let message = format!(
                "{}, which reserved {} in clusterqueue/{queue} when only {} was left to it, borrowing included. The \
                 queue now uses {} against a nominal quota of {}.{}",
                cx.sent(exchange),
                slot.describe(charge),
                slot.quantity(room),
                slot.quantity(cx.totals.usage(queue, slot)),
                slot.quantity(cx.tree().nominal(queue, slot)),
                rivals(cx, new, slot),
            );
            return cx.flag(QUOTA_RESPECTED, "reserved more than was free", new.key(), message);
        }
    }
}

/// A queue that nothing writes to is not in a log, and may lend. One that has a new flavor was written to when that came.
fn knows_lenders(cx: &CheckContext, queue: Str, slot: QuotaSlot) -> bool {
    let is_new = |flavor: &ResourceFlavor| flavor.meta.creation_timestamp >= cx.cluster.began().stamp();
    cx.can_judge(&evidence::BORROWED_QUOTA)
        || cx.store.named::<ClusterQueue>(queue).is_some_and(|it| it.spec.cohort_name.is_empty())
        || cx.store.named(slot.flavor).is_some_and(is_new)
}

/// Names the others that hold the same quota, the latest first.
fn rivals(cx: &CheckContext, workload: &Workload, slot: QuotaSlot) -> String {
    let queues = cx.tree().relatives(usage::queue_of(workload));
    let holders = queues.into_iter().flat_map(|queue| cx.totals.holders(cx.store, queue));
    let is_rival = |it: &&Workload| it.key() != workload.key() && usage::is_charged(it) && usage::charge(it, slot) > 0;
    let mut rivals = Vec::from_iter(holders.filter(is_rival));
    rivals.sort_by_key(|it| {
        (Reverse(it.status.conditions.find("QuotaReserved").map(|it| it.last_transition_time)), it.key())
    });
    let mut names = Vec::from_iter(rivals.iter().take(RIVALS_NAMED).map(|it| it.key().to_string()));
    names.extend((rivals.len() > RIVALS_NAMED).then(|| format!("{} more", rivals.len() - RIVALS_NAMED)));
    if names.is_empty() { String::new() } else { format!(" The rest is held by {}.", names.join(" and ")) }
}

/// An old slice is finished only after its successor is admitted, and their Pods are the same.
fn replaced_slices(cx: &CheckContext, queue: Str, slot: QuotaSlot) -> QuotaAmount {
    let holders = || cx.totals.holders(cx.store, queue);
    let replaced: Vec<Str> = holders().filter_map(|it| it.meta.annotations.get(REPLACEMENT_FOR).copied()).collect();
    let is_replaced = |holder: &&Workload| replaced.iter().any(|path| *path == *holder.key().path());
    holders().filter(|it| usage::is_charged(it)).filter(is_replaced).map(|it| usage::charge(it, slot)).sum()
}
