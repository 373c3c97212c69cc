//! The Cohort controller. Unlike the others, it updates memory in its reconcile and not in its handler.

use super::{
    queue_status::{update_status_if_changed, weighted_share},
    requeuer::notify_cohort,
};
use crate::{
    api::{ClusterQueue, Cohort, CohortSpec, Key, Kind, Shared, Str, Typed},
    apiserver::Error,
    controllers::kueue::{
        manager::{CLUSTER_QUEUE_CONTROLLER, conclude, leader_aware},
        state::{self, SharedState},
    },
    releases::{KueueCore, KueueGate, Release},
    runtime::{Ctx, Local, Next, Program, WatchEvent},
};

const NAME: &str = "cohort";

fn is_enabled(release: &Release) -> bool {
    release.has(KueueCore::CohortObjects)
        && (release.has(KueueGate::HierarchicalCohorts) || !release.has(KueueCore::CohortsGated))
}

pub fn install(program: &mut Program) {
    if is_enabled(&program.release) {
        leader_aware(program, NAME, Kind::Cohort, reconcile).watch_if(
            |_, event: WatchEvent<Cohort>| !matches!(event, WatchEvent::Updated { old, new } if old.spec == new.spec),
            |local, event| local.enqueue_request(event.object().key()),
        );
    }
}

/// `cohortCqHandler`: every cohort above a ClusterQueue but the root, whose share is always zero.
pub fn on_cluster_queue(state: &SharedState, local: &mut Local, queue: &ClusterQueue) {
    if is_enabled(local.release()) && local.has(KueueCore::CohortStatusWritten) {
        let mut ancestors = state.quota.lineage(queue.spec.cohort_name).unwrap_or_default();
        ancestors.pop();
        ancestors.into_iter().for_each(|name| local.queue(NAME).add(Key::cluster(Kind::Cohort, name)));
    }
}

/// A ClusterQueue that a cycle has stopped or let go gets its status brought up to date.
fn set_cohort(state: &mut SharedState, local: &mut Local, name: Str, spec: Option<Shared<CohortSpec>>) {
    for queue in state.quota.set_cohort(local.release(), name, spec) {
        local.queue(CLUSTER_QUEUE_CONTROLLER).add(Key::cluster(Kind::ClusterQueue, queue));
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(cohort) = cx.load::<Cohort>(key) else {
        state::effect(&cx, |state, local| set_cohort(state, local, key.name, None));
        return Ok(Next::Done);
    };
    let (is_cyclic, share) = state::effect(&cx, |state, local| {
        set_cohort(state, local, key.name, Some(cohort.spec.clone()));
        notify_cohort(state, local, key.name);
        (state.quota.root(key.name).is_none(), weighted_share(state, local, Kind::Cohort, key.name))
    });
    if is_cyclic && cx.has(KueueCore::CohortCycleRetried) {
        return Err(Error::local("cohort has a cycle"));
    }
    if !cx.has(KueueCore::CohortStatusWritten) {
        return Ok(Next::Done);
    }
    let mut updated = cohort.clone();
    updated.status.fair_sharing = share;
    conclude(update_status_if_changed(&cx, &cohort, &updated).await)
}
