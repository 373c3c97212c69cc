//! The Cohort controller. Unlike the others, it updates memory in its reconcile and not in its handler.

use super::{queue_status::weighted_share, requeuer::notify_cohort};
use crate::{
    api::{ClusterQueue, Cohort, Key, Kind, Typed},
    apiserver::Error,
    controllers::kueue::{
        manager::{conclude, controller},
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
        controller(program, NAME, Kind::Cohort, reconcile).watch_if(
            |_, event: WatchEvent<Cohort>| !matches!(event, WatchEvent::Updated { old, new } if old.spec == new.spec),
            |local, event| local.own_queue().add(event.object().key()),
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

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(mut cohort) = cx.load::<Cohort>(key) else {
        state::effect(&cx, |state, _| state.quota.set_cohort(key.name, None));
        return Ok(Next::Done);
    };
    let (is_cyclic, share) = state::effect(&cx, |state, local| {
        state.quota.set_cohort(key.name, Some(cohort.spec.clone()));
        notify_cohort(state, local, key.name);
        (state.quota.lineage(key.name).is_none(), weighted_share(state, local, Kind::Cohort, key.name))
    });
    if is_cyclic && cx.has(KueueCore::CohortCycleRetried) {
        return Err(Error::local("cohort has a cycle"));
    }
    if !cx.has(KueueCore::CohortStatusWritten) {
        return Ok(Next::Done);
    }
    cohort.status.fair_sharing = share;
    conclude(cx.update_status(&cohort).await)
}
