//! The Deployment controller, from `pkg/controller/deployment`.
//!
//! One sync finds the `revision` that has the template, takes one step of a `rollout` or of `scaling`, and writes the
//! `status`. Upstream drops the replies to its early writes of the Deployment, so a later one in that sync conflicts.

mod revision;
mod rollout;
mod scaling;
mod status;

use super::{
    claim::{self, Selecting},
    load,
};
use crate::{
    api::{Deployment, Key, LabelSelector, Pod, ReplicaSet, Typed},
    apiserver::{Error, Index, Read},
    releases::Kcm,
    runtime::{Builder, Cache, Ctx, Local, Next, WatchEvent},
};

/// After this many failures in a row, a key waits for its next event.
const MAX_RETRIES: u32 = 15;

impl Selecting for Deployment {
    fn selector(&self) -> Option<&LabelSelector> {
        self.spec.selector.as_ref()
    }
}

pub fn watch(builder: Builder) {
    let is_removed = |_: &Cache, event: WatchEvent<Pod>| {
        event.after().is_none() && event.object().meta.controller().is_some_and(|owner| owner.kind == "ReplicaSet")
    };
    builder
        .watch(|local, event: WatchEvent<Deployment>| local.own_queue().add(event.object().key()))
        .watch_if(claim::may_wake::<Deployment, ReplicaSet>, claim::wake_owners::<Deployment, ReplicaSet>)
        .watch_if(is_removed, delete_pod);
}

/// A Deployment that recreates its Pods goes on once the last of them has gone.
fn delete_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let cache = local.cache;
    let set = claim::controller_of::<ReplicaSet>(&cache, &event.object().meta);
    let Some(deployment) = set.and_then(|set| claim::controller_of::<Deployment>(&cache, &set.meta)) else { return };
    let mut sets = cache.select::<ReplicaSet>(Index::Owner(deployment.key()));
    let is_over = |pod: &Pod| pod.is_terminal() && cache.has(Kcm::RecreateIgnoresEndedPods);
    if deployment.spec.strategy.r#type == "Recreate"
        && sets.all(|set| cache.select::<Pod>(Index::Owner(set.key())).all(is_over))
    {
        local.own_queue().add(deployment.key());
    }
}

/// A Deployment and its ReplicaSets, as one sync sees them.
struct DeploymentSync<'a> {
    cx: &'a Ctx,
    deployment: Deployment,
    /// The ReplicaSet that has the Deployment's template.
    new: Option<ReplicaSet>,
    /// The others, oldest first.
    old: Vec<ReplicaSet>,
}

pub async fn sync_deployment(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(deployment) = load::<Deployment>(&cx, key) else { return Ok(Next::Done) };
    let sync = async {
        let sets = claim::claim(&cx, &deployment, |_: &ReplicaSet| true).await?;
        DeploymentSync::new(&cx, deployment.clone(), sets).run().await
    };
    match sync.await {
        Err(_) if cx.effect(|local| local.own_queue().failures(key)) >= MAX_RETRIES => Ok(Next::Done),
        result => result,
    }
}

impl DeploymentSync<'_> {
    async fn run(mut self) -> Result<Next, Error> {
        let spec = self.deployment.spec.clone();
        if self.deployment.meta.is_deleting() {
            self.sync_revision().await?;
            return self.sync_deployment_status().await;
        }
        self.check_paused_conditions().await?;
        self.sync_revision().await?;
        if spec.paused || self.is_scaling_event() {
            self.scale().await?;
            if spec.paused {
                self.cleanup_deployment().await?;
            }
            return self.sync_deployment_status().await;
        }
        let is_under_way = if spec.strategy.r#type == "Recreate" {
            self.rollout_recreate().await?
        } else {
            self.rollout_rolling().await?
        };
        if !is_under_way && self.is_complete(&self.deployment.status) {
            self.cleanup_deployment().await?;
        }
        self.sync_rollout_status().await
    }

    fn all(&self) -> impl Iterator<Item = &ReplicaSet> + Clone {
        self.old.iter().chain(&self.new)
    }

    fn sum(&self, count: impl Fn(&ReplicaSet) -> i32) -> i32 {
        self.all().map(count).fold(0, i32::saturating_add)
    }

    fn replicas(&self) -> i32 {
        self.deployment.spec.count()
    }

    /// `ResolveFenceposts`: `maxSurge` and `maxUnavailable`, of which one must leave room for a first step.
    fn limits(&self) -> (i32, i32) {
        match self.deployment.spec.strategy.rolling_update.as_ref().map(|it| it.limits(self.replicas())) {
            None => (0, 0),
            Some((0, 0)) => (0, self.replicas().min(1)),
            Some((surge, unavailable)) => (surge, unavailable.min(self.replicas())),
        }
    }

    fn most_replicas(&self) -> i32 {
        self.replicas().saturating_add(self.limits().0)
    }

    fn min_available(&self) -> i32 {
        self.replicas() - self.limits().1
    }
}
