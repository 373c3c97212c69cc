//! `queue-order`: StrictFIFO and fair admission admit nothing out of turn, and every victim is one that the policy permits.

use std::cmp::Reverse;

use super::{fair_usage, fit, usage};
use crate::{
    api::{BorrowWithinCohort, ClusterQueue, Key, LocalQueue, Lookup, Shared, Stamp, Str, Typed, Workload},
    apiserver::{Index, Read},
    events::{Evidence, Exchange, Handled, Note},
    judge::{context::CheckContext, evidence, finding::QUEUE_ORDER},
    releases::Component,
};

#[derive(Clone, Default, Hash)]
pub struct Order {
    /// Workloads that the scheduler has admitted in memory, and that still look pending in the store.
    assumed: Shared<Lookup<Key, ()>>,
    /// This cycle's heads that were taken out of turn, each with a Workload ahead of it.
    out_of_turn: Vec<(Key, Key)>,
    /// The same for those that were taken before a Workload of a LocalQueue that has used less.
    out_of_share: Vec<(Key, Key)>,
}

impl Order {
    pub fn check_note(&mut self, cx: &CheckContext, note: Note) {
        match note {
            Note::Heads => {
                self.out_of_turn.clear();
                self.out_of_share.clear();
            }
            Note::Head { workload, queue } => {
                self.out_of_turn.extend(self.overtaken(cx, workload, queue).map(|ahead| (workload, ahead)));
                self.out_of_share.extend(fair_usage::overtaken(cx, workload, queue).map(|ahead| (workload, ahead)));
            }
            Note::Refill { after } => drop(self.assumed.insert(after, ())),
            Note::Assumed { workload } => {
                self.assumed.insert(workload, ());
                if let Some((_, ahead)) = self.out_of_turn.iter().find(|(head, _)| *head == workload) {
                    let message = format!(
                        "At {} the scheduler admitted {workload} from a StrictFIFO queue, although {ahead} sorts \
                         before it and Kueue had handled that it is eligible.",
                        cx.now()
                    );
                    cx.flag(QUEUE_ORDER, "admitted out of turn", workload, message);
                }
                if let Some((_, ahead)) = self.out_of_share.iter().find(|(head, _)| *head == workload) {
                    let message = format!(
                        "At {} the scheduler admitted {workload}, although {ahead} was in the same heap and its \
                         LocalQueue has the lower usage for its weight.",
                        cx.now()
                    );
                    cx.flag(QUEUE_ORDER, "admitted before a LocalQueue with less usage", workload, message);
                }
            }
            _ => {}
        }
    }

    /// Takes in a write by Kueue.
    pub fn enter(&mut self, workload: &Workload) {
        if self.assumed.contains(&workload.key()) && workload.is_reserved() {
            self.assumed.remove(&workload.key());
        }
    }

    pub fn settle(&mut self) {
        if !self.assumed.is_empty() {
            self.assumed = Shared::default();
        }
    }

    fn overtaken(&self, cx: &CheckContext, head: Key, queue: Str) -> Option<Key> {
        let queue = cx.store.named::<ClusterQueue>(queue).filter(|it| it.spec.queueing_strategy == "StrictFIFO")?;
        let insight = cx.insight.filter(|_| cx.can_judge(&evidence::STRICT_ORDER) && !cx.past.recent.rules_moved)?;
        // Where the stored and the handled versions differ, Kueue may be acting on either.
        let known = |namespace, name| {
            let stored = cx.store.get::<Workload>(namespace, name)?;
            matches!(insight.handled(Component::Kueue, stored.key()), Handled::Stored).then_some(stored)
        };
        let head = known(head.namespace, head.name)?;
        let place = (Reverse(cx.totals.priority(head)), queue_times(cx, head).0);
        let is_overtaken = |other: &&Workload| {
            is_ahead(cx, other, head)
                && fit::wants_quota(other, cx.cluster.now())
                && fit::is_requeued(other)
                && !self.assumed.contains(&other.key())
        };
        let locals = cx.store.select::<LocalQueue>(Index::ClusterQueue(queue.meta.name));
        let is_rival =
            |local: &LocalQueue| !fair_usage::applies(cx, queue) || local.key() == usage::local_queue_of(head);
        locals.filter(|local| is_rival(local) && fit::feeds(cx.store, local, queue)).find_map(|local| {
            let front = cx.totals.backlog(local.key()).active.iter().take_while(|it| (it.0, it.1) < place);
            front.filter_map(|it| known(local.meta.namespace, it.2)).find(is_overtaken).map(Typed::key)
        })
    }
}

/// The earliest and the latest time that any release would sort a Workload by.
pub fn queue_times(cx: &CheckContext, workload: &Workload) -> (Stamp, Stamp) {
    let created = workload.meta.creation_timestamp;
    let by_eviction = || cx.kueue().and_then(|it| it.wait_for_pods_ready).is_some_and(|it| it.requeue_by_eviction);
    match workload.status.conditions.find_true("Evicted").map(|it| (it.reason.as_str(), it.last_transition_time)) {
        Some(("PodsReadyTimeout", evicted)) if by_eviction() => (evicted, evicted),
        Some(("AdmissionCheck", evicted)) => (created, evicted),
        _ => (created, created),
    }
}

/// Whether one Workload surely sorts before another. A tie of timestamps can go either way.
pub fn is_ahead(cx: &CheckContext, one: &Workload, other: &Workload) -> bool {
    match cx.totals.priority(one).cmp(&cx.totals.priority(other)) {
        std::cmp::Ordering::Equal => queue_times(cx, one).1 < queue_times(cx, other).0,
        order => order.is_gt(),
    }
}

impl Order {
    /// Judges the write that evicts a victim.
    pub fn check_victim(&self, cx: &CheckContext, exchange: &Exchange, victim: &Workload, preemptor: Key) {
        let recent = &cx.past.recent;
        let is_in_flux = |key: Key| recent.respecified.contains(&key);
        if recent.rules_moved || is_in_flux(victim.key()) || is_in_flux(preemptor) || !usage::holds_quota(victim) {
            return;
        }
        let Some(preemptor) = cx.store.get::<Workload>(preemptor.namespace, preemptor.name) else { return };
        let local = cx.store.get::<LocalQueue>(preemptor.meta.namespace, preemptor.spec.queue_name);
        let Some(queue) = local.and_then(|local| cx.store.named::<ClusterQueue>(local.spec.cluster_queue)) else {
            return;
        };
        let theirs = usage::queue_of(victim);
        let within_quota = || {
            let why = format!("{theirs} is within its nominal quota");
            (theirs != queue.meta.name && self.is_within_quota(cx, theirs)).then_some(("nominalQuota", why))
        };
        if let Some((field, why)) = forbidden(cx, queue, preemptor, victim).or_else(within_quota) {
            let message = format!(
                "{}, which preempted it (priority {}, in {theirs}) for {} (priority {}, in {}), although {why}.",
                cx.sent(exchange),
                cx.totals.priority(victim),
                preemptor.key(),
                cx.totals.priority(preemptor),
                queue.meta.name,
            );
            cx.flag(QUEUE_ORDER, &format!("victim not permitted by {field}"), victim.key(), message);
        }
    }

    /// Whether a queue borrows nothing, and cannot have seemed to when the scheduler decided.
    fn is_within_quota(&self, cx: &CheckContext, queue: Str) -> bool {
        let mut used = cx.totals.holdings(queue).reserving.amounts.iter();
        cx.can_judge(&evidence::NOMINAL_VICTIMS)
            && self.assumed.is_empty()
            && !cx.past.recent.relieved.contains(&queue)
            && used.all(|(slot, amount)| *amount <= cx.tree().nominal(queue, *slot))
    }
}

/// The field of the preemptor's queue that rules a victim out, and why.
fn forbidden(
    cx: &CheckContext,
    queue: &ClusterQueue,
    preemptor: &Workload,
    victim: &Workload,
) -> Option<(&'static str, String)> {
    let (policies, theirs) = (&queue.spec.preemption, usage::queue_of(victim));
    let reason = victim.status.conditions.find("Preempted").map(|condition| condition.reason);
    let (field, policy, threshold) = match policies.borrow_within_cohort {
        _ if theirs == queue.meta.name => ("withinClusterQueue", policies.within_cluster_queue, None),
        BorrowWithinCohort { policy, max_priority_threshold, .. }
            if reason.is_some_and(|reason| reason == "InCohortReclaimWhileBorrowing") =>
        {
            ("borrowWithinCohort", policy, max_priority_threshold)
        }
        _ => ("reclaimWithinCohort", policies.reclaim_within_cohort, None),
    };
    let is_permitted = match policy.as_str() {
        "Any" => true,
        "LowerPriority" => cx.totals.priority(victim) < cx.totals.priority(preemptor),
        "LowerOrNewerEqualPriority" => !is_ahead(cx, victim, preemptor),
        _ => false,
    };
    let why = match threshold.filter(|threshold| cx.totals.priority(victim) > i64::from(*threshold)) {
        _ if cx.knows(Evidence::Past) && cx.tree().root(theirs) != cx.tree().root(queue.meta.name) => {
            "they share no cohort".to_owned()
        }
        _ if !is_permitted => format!("{field} is {policy}"),
        threshold => format!("maxPriorityThreshold is {}", threshold?),
    };
    Some((field, why))
}
