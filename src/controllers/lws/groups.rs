//! `PodReconciler`: gives each leader its workers, and recreates a group that has lost a Pod.

use std::time::Duration;

use super::{
    objects::{self, revision_key},
    set_of,
};
use crate::{
    api::{Key, Kind, LWS_WORKER_INDEX, LeaderWorkerSet, Meta, OfKind, Phase, Pod, StatefulSet, Typed},
    apiserver::{DeleteOptions, Error, Index, Propagation, Reason},
    runtime::{Ctx, Next},
};

const RECREATE_AFTER_START: &str = "leaderworkerset.sigs.k8s.io/experimental-recreate-group-after-start";

pub fn is_leader(pod: &Pod) -> bool {
    pod.meta.labels.value(LWS_WORKER_INDEX) == "0"
}

pub async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(pod) = cx.load::<Pod>(key) else { return Ok(Next::Done) };
    let Some(set) = cx.load::<LeaderWorkerSet>(set_of(&pod.meta)).filter(|set| !set.meta.is_set_aside()) else {
        return Ok(Next::Done);
    };
    if handle_restart_policy(&cx, &set, &pod).await? || !is_leader(&pod) {
        return Ok(Next::Done);
    }
    if objects::has_own_subdomains(&set) {
        objects::ensure_service(&cx, &set, Some(&pod)).await?;
    }
    if pod.meta.is_deleting() || set.spec.size() == 1 || set.spec.startup_policy == "LeaderReady" && !pod.is_ready() {
        return Ok(Next::Done);
    }
    let Some(revision) = objects::get_revision(&cx, &set, revision_key(&pod.meta)) else {
        return Ok(Next::Soon(Duration::from_secs(1)));
    };
    if cx.load::<StatefulSet>(key).is_none() {
        match cx.create(&objects::worker_stateful_set(&set, &pod, &revision)).await {
            Ok(_) => cx.event(
                set.key(),
                "GroupsProgressing",
                format_args!("Created worker statefulset for leader pod {}", key.name),
            ),
            Err(error) if error.reason == Reason::AlreadyExists => {}
            Err(error) => {
                cx.event(set.key(), "FailedCreate", &error);
                return Err(error);
            }
        }
    }
    Ok(Next::Done)
}

/// The cached controller of an object, unless another has taken its name.
fn controller<T: OfKind>(cx: &Ctx, child: &Meta) -> Option<T> {
    let reference = child.controller().filter(|owner| owner.kind == T::KIND.name())?;
    cx.get::<T>(child.namespace, reference.name).filter(|owner| owner.meta().uid == reference.uid)
}

/// Returns whether the group's leader is being deleted, and with it the group.
async fn handle_restart_policy(cx: &Ctx, set: &LeaderWorkerSet, pod: &Pod) -> Result<bool, Error> {
    let policy = set.spec.leader_worker_template.restart_policy;
    let has_restarted = pod.status.container_statuses.iter().any(|container| container.restart_count > 0);
    if !policy.starts_with("RecreateGroup") || !(pod.meta.is_deleting() || has_restarted) {
        return Ok(false);
    }
    let of_worker = || controller::<Pod>(cx, &controller::<StatefulSet>(cx, &pod.meta)?.meta);
    let leader = if is_leader(pod) { Some(pod.clone()) } else { of_worker() };
    let Some(leader) = leader.filter(|leader| revision_key(&leader.meta) == revision_key(&pod.meta)) else {
        return Ok(false);
    };
    let awaits_start = policy == "RecreateGroupAfterStart" || set.meta.annotations.contains(RECREATE_AFTER_START);
    if awaits_start && has_pending_pods(cx, set, &leader) {
        return Ok(false);
    }
    if !leader.meta.is_deleting() {
        cx.delete(leader.key(), DeleteOptions::propagating(Propagation::Foreground)).await?;
        let (failed, deleted) = (pod.meta.name, leader.meta.name);
        cx.event(set.key(), "RecreateGroup", format_args!("Worker pod {failed} failed, deleted leader pod {deleted}"));
    }
    Ok(true)
}

fn has_pending_pods(cx: &Ctx, set: &LeaderWorkerSet, leader: &Pod) -> bool {
    let workers = cx.select::<Pod>(Index::Owner(Key { kind: Kind::StatefulSet, ..leader.key() }));
    workers.len() as i64 + 1 != i64::from(set.spec.size())
        || workers.iter().chain([leader]).any(|pod| pod.status.phase == Phase::Pending)
}
