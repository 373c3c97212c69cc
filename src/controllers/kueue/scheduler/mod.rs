//! The scheduler: one cycle takes a head from each ClusterQueue, and admits, preempts for, or requeues it.

mod act;
mod assigner;
mod assignment;
mod cohort_claims;
mod decide;
mod entry;
mod granular_mode;
mod order;

mod placement;
mod preemption;
mod probe;
mod refill;
mod snapshot;
mod topology;

use std::cell::Cell;

use self::{
    decide::SchedulingCycle,
    entry::{EntryAction, ProcessedEntry},
    refill::Successors,
    snapshot::CacheSnapshot,
};
use super::{
    manager::{SCHEDULER, controller},
    pace::{CYCLE, LoopState},
    queue::Head,
    state::{self, SharedState},
};
use crate::{
    api::{Key, KueueConfig, digest},
    apiserver::Error,
    events::Note,
    releases::KueueTas,
    runtime::{Ctx, Local, Next, Program},
};

/// The entries of a cycle that waits for Pods to be ready, and the position of the one that waits.
#[derive(Clone, Default, Hash)]
struct BlockedCycle(Vec<ProcessedEntry>, usize);

#[derive(Clone, Hash)]
enum CycleStart {
    Heads(Vec<Head>),
    Resumed(BlockedCycle),
}

pub fn install(program: &mut Program) {
    controller(program, SCHEDULER, CYCLE.kind, schedule);
}

async fn schedule(cx: Ctx, _: Key) -> Result<Next, Error> {
    let (mut entries, resumed) = match state::effect(&cx, begin) {
        None => return Ok(Next::Done),
        Some(CycleStart::Resumed(BlockedCycle(entries, at))) => (entries, Some(at)),
        Some(CycleStart::Heads(heads)) => {
            // The queues and the cache have a lock each, so anything can happen between the two.
            cx.yield_before_snapshot().await;
            (state::effect(&cx, |state, local| decide(state, local, &heads)), None)
        }
    };
    cx.yield_now().await;
    let mut is_quiet = resumed.is_none();
    for at in resumed.unwrap_or(0)..entries.len() {
        if resumed != Some(at) && must_wait(&cx, &entries[at]) {
            act::report_waiting(&cx, &entries[at].head).await;
            state::effect(&cx, |state, local| {
                (state.pace.activity, *local.memory()) = (LoopState::Blocked, BlockedCycle(entries.clone(), at));
            });
            return Ok(Next::Done);
        }
        if let Some((action, has_written)) = act::carry_out(&cx, &entries[at]).await {
            (entries[at].action, is_quiet) = (action, is_quiet && !has_written);
        }
    }
    for entry in &entries {
        if let EntryAction::Requeue(reason, shown) = entry.action {
            is_quiet &= act::requeue_and_update(&cx, &entry.head, reason, shown).await;
        }
    }
    state::effect(&cx, |state, local| end(state, local, &entries, is_quiet));
    Ok(Next::Done)
}

/// `waitForPodsReadyIfNeeded`.
fn must_wait(cx: &Ctx, entry: &ProcessedEntry) -> bool {
    matches!(entry.action, EntryAction::Admit { .. })
        && (entry.head.second_pass == 0 || !cx.has(KueueTas::SecondPassNotBlocked))
        && cx.config::<KueueConfig>().wait_for_pods_ready.is_some_and(|config| config.block_admission)
        && state::read(cx, |state, _| !state.quota.pods_ready_for_all_admitted_workloads())
}

/// Takes the heads, or takes up the cycle that was blocked at an entry.
fn begin(state: &mut SharedState, local: &mut Local) -> Option<CycleStart> {
    let SharedState { quota, queues, pace, .. } = state;
    if matches!(pace.activity, LoopState::Blocked) && !quota.pods_ready_for_all_admitted_workloads() {
        return None;
    }
    if let LoopState::Blocked = std::mem::replace(&mut pace.activity, LoopState::Busy) {
        return Some(CycleStart::Resumed(std::mem::take(local.memory())));
    }
    let heads = queues.heads(|name| quota.cluster_queue_active(name));
    if heads.is_empty() {
        (pace.activity, queues.is_signalled) = (LoopState::Idle, false);
        return None;
    }
    local.note(Note::Heads);
    for head in heads.iter().filter(|head| head.second_pass == 0) {
        local.note(Note::Head { workload: head.pending.key(), queue: head.queue });
    }
    queues.is_stirred = false;
    Some(CycleStart::Heads(heads))
}

/// Takes the snapshot, and decides on the heads.
fn decide(state: &mut SharedState, local: &mut Local, heads: &[Head]) -> Vec<ProcessedEntry> {
    let SharedState { quota, queues, pace, usages, evictions, .. } = state;
    quota.is_stirred = false;
    pace.cycle.0 += 1;
    if snapshot::misses_local_queue(quota, local) {
        queues.is_stirred = true;
        return Vec::new();
    }
    let (cache, ledger) = (local.cache, quota.ledger(local.release()).clone());
    let (release, config, panic) = (cache.release(), cache.config(), &Cell::default());
    let tas = quota.tas_snapshot(release);
    let (removed, simulated) = Default::default();
    let snapshot = CacheSnapshot { quota, ledger, tas, release, config, usages, cache, removed, simulated, panic };
    let successors = Successors::new(&cache);
    let entries = SchedulingCycle::new(snapshot, &cache, evictions, pace.cycle.0)
        .decide(heads, |admitted| successors.take(queues, admitted));
    if let Some((head, function)) = panic.get() {
        local.crash(head, function);
    }
    for (after, head) in successors.taken() {
        local.note(Note::Refill { after: *after });
        local.note(Note::Head { workload: head.pending.key(), queue: head.queue });
    }
    // A dropped head gives its place to the next.
    queues.is_stirred |= entries.len() < heads.len() + successors.taken().count();
    entries
}

/// Parks, goes idle, or has the loop start the next cycle.
fn end(state: &mut SharedState, local: &mut Local, entries: &[ProcessedEntry], is_quiet: bool) {
    let SharedState { quota, queues, pace, .. } = state;
    pace.tick(local.now(), entries.iter().any(|entry| matches!(entry.action, EntryAction::Assumed)), local.release());
    let searches = entries
        .iter()
        .filter_map(|entry| Some(digest(&(entry.head.pending.key(), entry.head.pending.progress.as_ref()?))));
    let is_fruitless = is_quiet && !quota.is_stirred && !queues.is_stirred;
    if pace.is_repeating(is_fruitless.then(|| searches.fold(0, u128::wrapping_add))) {
        pace.activity = LoopState::Parked;
        return;
    }
    (pace.activity, queues.is_signalled) = (LoopState::Idle, true);
    if !queues.has_heads(|name| quota.cluster_queue_active(name)) {
        // Upstream's next call of `Heads` finds nothing, and forgets the heads that were in flight.
        queues.heads(|name| quota.cluster_queue_active(name));
    }
}
