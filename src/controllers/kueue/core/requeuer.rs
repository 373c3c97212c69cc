//! Retrying the parked Workloads of a cohort tree: `inadmissible_workloads.go`.

use std::time::Duration;

use crate::{
    api::{Key, Kind, Str},
    apiserver::Error,
    controllers::kueue::{
        controller,
        state::{self, State},
    },
    releases::{KueueCore, KueueGate},
    runtime::{Ctx, Local, Next, Program},
};

const NAME: &str = "requeuer";

pub fn install(program: &mut Program) {
    controller(program, NAME, Kind::Namespace, reconcile).merges_timers(false);
}

/// `NotifyRetryInadmissible`, for one ClusterQueue.
pub fn wake_queue(state: &mut State, local: &mut Local, name: Str) {
    match state.quota.queue(name).map(|queue| queue.spec.cohort_name) {
        Some(cohort) if cohort.is_empty() => notify(state, local, Key::cluster(Kind::ClusterQueue, name)),
        Some(cohort) => wake_cohort(state, local, cohort),
        None => {}
    }
}

/// Nothing is retried in a tree that has a cycle.
pub fn wake_cohort(state: &mut State, local: &mut Local, name: Str) {
    if let Some(root) = state.quota.lineage(name).and_then(|mut lineage| lineage.pop()) {
        notify(state, local, Key::cluster(Kind::Cohort, root));
    }
}

fn notify(state: &mut State, local: &mut Local, root: Key) {
    if local.has(KueueCore::BatchedRequeue) {
        let period = Duration::from_secs(if local.has(KueueGate::SchedulerLongRequeueInterval) { 10 } else { 1 });
        local.queue(NAME).add_soon(root, period);
    } else {
        requeue(state, local, root);
    }
}

async fn reconcile(cx: Ctx, root: Key) -> Result<Next, Error> {
    state::effect(&cx, |state, local| requeue(state, local, root));
    Ok(Next::Done)
}

/// `requeueWorkloadsCQ` and `requeueWorkloadsCohort`.
fn requeue(state: &mut State, local: &Local, root: Key) {
    if root.kind == Kind::ClusterQueue {
        return state.queues.wake(local, root.name);
    }
    let tree = &state.quota.ledger(local.release()).tree;
    for name in tree.cohorts.get(&root.name).into_iter().flat_map(|node| &tree.nodes[*node].members) {
        state.queues.wake(local, *name);
    }
}
