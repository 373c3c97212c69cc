//! The scheduler: one cycle takes a head from each ClusterQueue, and admits, preempts for, or requeues it.

mod act;
mod assigner;
mod assignment;
mod decide;
mod grade;
mod order;
mod pace;
mod placement;
mod preemption;
mod snapshot;

use std::sync::LazyLock;

pub use self::pace::Pace;
use self::{
    decide::{Decider, Entry, Verdict},
    pace::Activity,
    snapshot::Snapshot,
};
use super::state::{self, State};
use crate::{
    api::{Key, Kind, KueueConfig, Note, digest},
    apiserver::Error,
    runtime::{Ctx, Local, Next, Program},
};

const NAME: &str = "scheduler";

/// The scheduler is a controller with this one key, and a reconcile is a cycle.
static CYCLE: LazyLock<Key> = LazyLock::new(|| Key::cluster(Kind::Other("Scheduling".into()), "cycle".into()));

pub fn install(program: &mut Program) {
    super::controller(program, NAME, CYCLE.kind, cycle);
}

/// Starts a cycle if what has just happened to the queues or the cache calls for one.
pub fn rouse(state: &mut State, local: &mut Local) {
    let State { quota, queues, pace, .. } = state;
    match pace.activity {
        Activity::Idle if std::mem::take(&mut queues.is_signalled) && queues.has_heads(|it| quota.is_active(it)) => {}
        Activity::Parked if quota.is_stirred || queues.is_stirred => pace.catch_up(local.now(), local.release()),
        Activity::Blocked(..) if quota.all_pods_ready() => return local.queue(NAME).add(*CYCLE),
        _ => return,
    }
    pace.activity = Activity::Busy;
    let wait = pace.wait(local.now());
    local.queue(NAME).add_soon(*CYCLE, wait);
}

/// `schedule`.
async fn cycle(cx: Ctx, _: Key) -> Result<Next, Error> {
    let Some((mut entries, resumed)) = state::effect(&cx, begin) else { return Ok(Next::Done) };
    cx.yield_now().await;
    let mut is_quiet = resumed.is_none();
    for at in resumed.unwrap_or(0)..entries.len() {
        if resumed != Some(at) && must_wait(&cx, &entries[at]) {
            act::report_waiting(&cx, &entries[at].head).await;
            state::effect(&cx, |state, _| state.pace.activity = Activity::Blocked(entries.clone(), at));
            return Ok(Next::Done);
        }
        if let Some((verdict, has_written)) = act::carry_out(&cx, &entries[at]).await {
            (entries[at].verdict, is_quiet) = (verdict, is_quiet && !has_written);
        }
    }
    for entry in &entries {
        if let Verdict::Requeue(reason, message) = entry.verdict {
            is_quiet &= act::requeue(&cx, &entry.head, reason, message).await;
        }
    }
    state::effect(&cx, |state, local| end(state, local, &entries, is_quiet));
    Ok(Next::Done)
}

/// `waitForPodsReadyIfNeeded`.
fn must_wait(cx: &Ctx, entry: &Entry) -> bool {
    matches!(entry.verdict, Verdict::Admit { .. })
        && cx.config::<KueueConfig>().wait_for_pods_ready.is_some_and(|config| config.block_admission)
        && state::read(cx, |state, _| !state.quota.all_pods_ready())
}

/// Takes the heads and decides on them, or takes up the cycle that was blocked at an entry.
fn begin(state: &mut State, local: &mut Local) -> Option<(Vec<Entry>, Option<usize>)> {
    let State { quota, queues, pace, .. } = state;
    if matches!(pace.activity, Activity::Blocked(..)) && !quota.all_pods_ready() {
        return None;
    }
    if let Activity::Blocked(entries, at) = std::mem::replace(&mut pace.activity, Activity::Busy) {
        return Some((entries, Some(at)));
    }
    let heads = queues.pop_heads(|name| quota.is_active(name));
    if heads.is_empty() {
        (pace.activity, queues.is_signalled) = (Activity::Idle, false);
        return None;
    }
    local.note(Note::Heads);
    heads.iter().for_each(|(queue, head)| local.note(Note::Head { workload: head.key(), queue: *queue }));
    (quota.is_stirred, queues.is_stirred) = (false, false);
    pace.cycle.0 += 1;
    let (cache, ledger) = (local.cache, quota.ledger(local.release()).clone());
    let snapshot = Snapshot { quota, ledger, release: cache.release(), config: cache.config() };
    let entries = Decider::new(snapshot, &cache, pace.cycle.0).decide(&heads);
    // A dropped head gives its place to the next.
    queues.is_stirred = entries.len() < heads.len();
    Some((entries, None))
}

/// Parks, goes idle, or has [`rouse`] start the next cycle.
fn end(state: &mut State, local: &mut Local, entries: &[Entry], is_quiet: bool) {
    let State { quota, queues, pace, .. } = state;
    pace.tick(local.now(), entries.iter().any(|entry| matches!(entry.verdict, Verdict::Assumed)), local.release());
    let searches = entries.iter().filter_map(|entry| Some(digest(&(entry.head.key(), entry.head.progress.as_ref()?))));
    let is_fruitless = is_quiet && !quota.is_stirred && !queues.is_stirred;
    if pace.is_repeating(is_fruitless.then(|| searches.fold(0, u128::wrapping_add))) {
        pace.activity = Activity::Parked;
        return;
    }
    (pace.activity, queues.is_signalled) = (Activity::Idle, true);
    if !queues.has_heads(|name| quota.is_active(name)) {
        // Upstream's next call of `Heads` finds nothing, and forgets the heads that were in flight.
        queues.pop_heads(|name| quota.is_active(name));
    }
}
