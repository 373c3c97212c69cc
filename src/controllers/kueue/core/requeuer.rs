//! Retrying the parked Workloads of a cohort tree: `inadmissible_workloads.go`.

use std::time::Duration;

use crate::{
    api::{Key, Kind, Str},
    apiserver::Error,
    controllers::kueue::{
        manager::controller,
        state::{self, SharedState},
    },
    releases::{KueueCore, KueueGate},
    runtime::{Ctx, Local, Next, Program},
};

const NAME: &str = "requeuer";
const BATCH_PERIOD: Duration = Duration::from_secs(1);
const LONG_BATCH_PERIOD: Duration = Duration::from_secs(10);

pub fn install(program: &mut Program) {
    controller(program, NAME, Kind::Namespace, reconcile).priority_queue(false);
}

/// `NotifyRetryInadmissible`, for one ClusterQueue.
pub fn notify_retry_inadmissible(state: &mut SharedState, local: &mut Local, name: Str) {
    match state.quota.queue(name).map(|queue| queue.spec.cohort_name) {
        Some(cohort) if cohort.is_empty() => notify(state, local, Key::cluster(Kind::ClusterQueue, name)),
        Some(cohort) => notify_cohort(state, local, cohort),
        None => {}
    }
}

/// Nothing is retried in a tree that has a cycle.
pub fn notify_cohort(state: &mut SharedState, local: &mut Local, name: Str) {
    if let Some(root) = state.quota.root(name).filter(|root| !root.is_empty()) {
        notify(state, local, Key::cluster(Kind::Cohort, root));
    }
}

fn notify(state: &mut SharedState, local: &mut Local, root: Key) {
    if local.has(KueueCore::BatchedRequeue) {
        let period = if local.has(KueueGate::SchedulerLongRequeueInterval) { LONG_BATCH_PERIOD } else { BATCH_PERIOD };
        local.queue(NAME).add_soon(root, period);
    } else {
        requeue_workloads(state, local, root);
    }
}

async fn reconcile(cx: Ctx, root: Key) -> Result<Next, Error> {
    state::effect(&cx, |state, local| requeue_workloads(state, local, root));
    Ok(Next::Done)
}

/// `requeueWorkloadsCQ` and `requeueWorkloadsCohort`.
fn requeue_workloads(state: &mut SharedState, local: &Local, root: Key) {
    if root.kind == Kind::ClusterQueue {
        return state.queues.queue_inadmissible_workloads(local, root.name);
    }
    let tree = &state.quota.ledger(local.release()).tree;
    for name in tree.cohorts.get(&root.name).into_iter().flat_map(|node| &tree.nodes[*node].members) {
        state.queues.queue_inadmissible_workloads(local, *name);
    }
}
