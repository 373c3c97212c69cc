//! What admission fair sharing promises: the order of LocalQueues, penalties that end, and usage that decays.

use super::{fit, usage};
use crate::{
    api::{
        AdmissionFairSharing, ClusterQueue, Key, Kind, LocalQueue, Lookup, Quantity, Shared, Str, Typed, UsageSample,
        Workload,
    },
    apiserver::{Index, Read},
    events::{Cluster, Exchange, ReportedMemory, Topic},
    judge::{context::CheckContext, evidence, finding::LEDGER_AGREES},
    releases::{Component, KueueGate},
};

/// Usages that are closer than this share count as equal, since the order of a sum decides between them.
const TIE: f64 = 1e-9;
/// How many of a LocalQueue's first Workloads are looked for in the heap. The rest would cost a pass over the backlog.
const WORKLOADS_TRIED: usize = 8;
/// The share by which a sample may be off, beside the second to which its times are rounded.
const SAMPLE_TOLERANCE: f64 = 0.01;
/// Rounding down is how a history reaches zero, and the coarsest release drops a thousandth each time.
const FADED: f64 = 0.001;

/// There is none on a release that is not modelled, where a breach could be the model's.
fn config<'a>(cx: &CheckContext<'a>) -> Option<&'a AdmissionFairSharing> {
    let is_modelled = cx.cluster.installation(Component::Kueue)?.release.has_modelled_fair_admission();
    cx.kueue()?.admission_fair_sharing.as_ref().filter(|_| is_modelled)
}

pub fn applies(cx: &CheckContext, queue: &ClusterQueue) -> bool {
    queue.spec.admits_by_usage() && cx.kueue().is_some_and(|config| config.admission_fair_sharing.is_some())
}

/// The number by which LocalQueues are ordered. One with no weight comes after all others.
pub fn weighted_usage(
    config: &AdmissionFairSharing,
    local: &LocalQueue,
    amounts: impl Iterator<Item = (Str, Quantity)>,
) -> f64 {
    let worth = |resource: Str| config.resource_weights.get(&resource).copied().unwrap_or(1.0);
    let used: f64 = amounts.map(|(resource, amount)| amount.as_double() * worth(resource)).sum();
    if local.spec.weight() > 0.0 { used / local.spec.weight() } else { f64::INFINITY }
}

/// What Kueue holds against a LocalQueue, and whether each amount is a penalty.
fn remembered(cx: &CheckContext, local: &LocalQueue) -> impl Iterator<Item = (Str, Quantity, bool)> + use<> {
    let memory = cx.insight.and_then(|insight| insight.memory(Component::Kueue, Topic::LocalUsage(local.key())));
    memory.into_iter().flatten().filter_map(|belief| match belief {
        ReportedMemory::LocalUsage { resource, amount, is_penalty } => Some((resource, amount, is_penalty)),
        _ => None,
    })
}

/// A Workload that is still in the heap from which this head was just taken, and whose LocalQueue has used less.
pub fn overtaken(cx: &CheckContext, head: Key, queue: Str) -> Option<Key> {
    let config = config(cx).filter(|_| cx.can_judge(&evidence::USAGE_ORDER) && !cx.past.recent.rules_moved)?;
    let stored = cx.store.named::<ClusterQueue>(queue).filter(|it| it.spec.admits_by_usage())?;
    // A Workload that has moved to another LocalQueue may still be queued under the old one.
    let is_steady = |key: &Key| !cx.past.recent.respecified.contains(key);
    let own = cx.store.get::<Workload>(head.namespace, head.name).filter(|_| is_steady(&head))?;
    let usage_of = |local| weighted_usage(config, local, remembered(cx, local).map(|it| (it.0, it.1)));
    let own = usage_of(cx.store.get(head.namespace, own.spec.queue_name)?);
    let is_in_heap = |workload: &Key| {
        let memory =
            cx.insight.and_then(|it| it.memory(Component::Kueue, Topic::Waiting { queue, workload: *workload }));
        memory.into_iter().flatten().any(|belief| matches!(belief, ReportedMemory::Pending { is_parked: false, .. }))
    };
    let waiting = |local: &LocalQueue| &cx.totals.backlog(local.key()).active;
    let rivals = fit::local_queues(cx.store, stored).filter(|local| !waiting(local).is_empty());
    rivals.filter(|local| usage_of(local) < own * (1.0 - TIE)).find_map(|local| {
        let first = waiting(local).iter().take(WORKLOADS_TRIED);
        first.map(|place| Key::new(Kind::Workload, local.meta.namespace, place.2)).filter(is_steady).find(is_in_heap)
    })
}

/// Judges a ClusterQueue at rest. A penalty stands for a Workload that has yet to be admitted.
pub fn check_penalties(cx: &CheckContext, queue: &ClusterQueue) {
    if config(cx).is_none() || !cx.can_judge(&evidence::MEMORY_AGREES) {
        return;
    }
    for local in fit::local_queues(cx.store, queue) {
        let mut penalties = remembered(cx, local).filter(|(_, amount, is_penalty)| *is_penalty && amount.nanos() != 0);
        let Some((resource, amount, _)) = penalties.next() else { continue };
        let may_settle = |it: &Workload| !it.is_finished() && (!it.is_admitted() || !it.is_active());
        if !cx.store.select(Index::LocalQueue(local.meta.namespace, local.meta.name)).any(may_settle) {
            let message = format!(
                "At {} Kueue holds an entry penalty of {:.4} {resource} against {}, which will never decay: no \
                 Workload is left whose admission would settle it.",
                cx.now(),
                amount.as_double(),
                local.key(),
            );
            cx.owed(Component::Kueue, LEDGER_AGREES, "entry penalty is never settled", local.key(), message);
        }
    }
}

/// Checks a sample against the one before it, if nothing else has happened since before that one.
#[derive(Clone, Default, Hash)]
pub struct Samples {
    /// The cluster has been at rest since any Workload, rule or process last changed.
    is_calm: bool,
    /// The LocalQueues that have been sampled in this calm.
    sampled: Shared<Lookup<Key, ()>>,
}

impl Samples {
    pub fn settle(&mut self, cluster: &Cluster) {
        let config = cluster.installation(Component::Kueue).and_then(|kueue| kueue.config.as_deref());
        self.is_calm = config.is_some_and(|config| config.admission_fair_sharing.is_some());
    }

    pub fn disturb(&mut self) {
        if self.is_calm {
            *self = Self::default();
        }
    }

    /// Takes in any accepted write.
    pub fn check(&mut self, cx: &CheckContext, exchange: &Exchange) {
        if !self.is_calm || exchange.key.kind == Kind::Workload {
            return self.disturb();
        }
        let Some((old, new)) = exchange.updated::<LocalQueue>() else { return };
        let Some((was, is)) = old.status.usage_sample().zip(new.status.usage_sample()) else { return };
        if was != is && self.sampled.insert(new.key(), ()).is_some() && cx.can_judge(&evidence::USAGE_SAMPLES) {
            check_decay(cx, exchange, new, was, is);
        }
    }
}

/// In each half-life, a history goes half of the way to what the LocalQueue holds.
fn check_decay(cx: &CheckContext, exchange: &Exchange, local: &LocalQueue, was: &UsageSample, is: &UsageSample) {
    let Some(half_life) = config(cx).map(|it| it.half_life.as_secs_f64()).filter(|it| *it > 0.0) else { return };
    let Some(queue) = cx.store.named::<ClusterQueue>(local.spec.cluster_queue) else { return };
    if cx.totals.holdings(queue.meta.name).inactive > 0 {
        return;
    }
    let holdings = cx.totals.local_holdings(queue.meta.name, local.key());
    let counts_reserved = queue.spec.admits_by_usage()
        && cx.has(Component::Kueue, KueueGate::AdmissionFairSharingAnchorAtQuotaReservation);
    let charges = &if counts_reserved { &holdings.reserving } else { &holdings.admitted }.amounts;
    let elapsed = (is.last_update.0 - was.last_update.0) as f64;
    let shown =
        |sample: &UsageSample, resource: Str| sample.consumed_resources.get(&resource).map_or(0.0, |it| it.as_double());
    for resource in charges.iter().map(|(slot, _)| slot.resource).chain(was.consumed_resources.keys()) {
        let own = charges.iter().filter(|(slot, _)| slot.resource == resource);
        let held = usage::quantity(resource, own.map(|(_, amount)| amount).sum()).as_double();
        let after = |seconds: f64| held + (shown(was, resource) - held) * (-seconds.max(0.0) / half_life).exp2();
        let (early, late, sampled) = (after(elapsed - 1.0), after(elapsed + 1.0), shown(is, resource));
        let slack = SAMPLE_TOLERANCE * after(elapsed).abs() + if held == 0.0 { FADED } else { 1e-8 };
        if sampled < early.min(late) - slack || sampled > early.max(late) + slack {
            let message = format!(
                "{}, which shows {sampled:.6} {resource} as consumed. It has held {held} for the {elapsed}s since it \
                 showed {:.6}, which makes {:.6}.",
                cx.sent(exchange),
                shown(was, resource),
                after(elapsed),
            );
            return cx.flag(LEDGER_AGREES, "consumed usage does not follow the half-life", local.key(), message);
        }
    }
}
