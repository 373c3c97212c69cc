//! One step from the old ReplicaSets to the new one. Each strategy returns whether it is still under way.

use super::DeploymentSync;
use crate::{
    api::{Pod, ReplicaSet, Typed},
    apiserver::{Error, Index},
};

impl DeploymentSync<'_> {
    /// `NewRSNewReplicas`, for a new ReplicaSet that has this many.
    pub(super) fn new_replicas(&self, present: i32) -> i32 {
        if self.deployment.spec.strategy.rolling_update.is_none() {
            return self.replicas();
        }
        let room = self.most_replicas() - self.sum(|set| set.spec.count());
        present.saturating_add(room.max(0)).min(self.replicas())
    }

    async fn ensure_new_replica_set(&mut self) -> Result<ReplicaSet, Error> {
        match self.new.clone() {
            Some(set) => Ok(set),
            None => self.create_new_replica_set().await,
        }
    }

    pub(super) async fn rollout_rolling(&mut self) -> Result<bool, Error> {
        let new = self.ensure_new_replica_set().await?;
        let wanted = self.new_replicas(new.spec.count());
        if wanted != new.spec.count() {
            return self.scale_replica_set(&new, wanted).await.map(|_| true);
        }
        self.reconcile_old_replica_sets(&new).await
    }

    /// Pods that are not available go first, as far as those of the new ReplicaSet that are not available leave room.
    async fn reconcile_old_replica_sets(&self, new: &ReplicaSet) -> Result<bool, Error> {
        let mut old = Vec::from_iter(self.old.iter().filter(|set| set.spec.count() > 0).cloned());
        let new_unavailable = new.spec.count() - new.status.available_replicas;
        let room = self.sum(|set| set.spec.count()) - self.min_available() - new_unavailable;
        if room <= 0 {
            return Ok(false);
        }
        let unhealthy = |set: &ReplicaSet| set.spec.count() - set.status.available_replicas;
        if let Some(set) = old.iter().find(|set| unhealthy(set) < 0) {
            let path = set.key().path();
            return Err(Error::local(format!(
                "when cleaning up unhealthy replicas, got invalid request to scale down {path}"
            )));
        }
        let cleaned = self.scale_down(&mut old, room, unhealthy).await?;
        let available = old.iter().chain([new]).map(|set| set.status.available_replicas).fold(0, i32::saturating_add);
        let removed = self.scale_down(&mut old, available - self.min_available(), |set| set.spec.count()).await?;
        Ok(cleaned + removed > 0)
    }

    /// Takes up to `most` replicas from the oldest sets, and from each no more than its `share`. Returns how many.
    async fn scale_down(
        &self,
        sets: &mut [ReplicaSet],
        most: i32,
        share: fn(&ReplicaSet) -> i32,
    ) -> Result<i32, Error> {
        let mut taken = 0;
        for set in sets {
            let count = share(set).min(most - taken);
            if count > 0 {
                *set = self.scale_replica_set(set, set.spec.count() - count).await?;
                taken += count;
            }
        }
        Ok(taken)
    }

    pub(super) async fn rollout_recreate(&mut self) -> Result<bool, Error> {
        let removed = self.scale_down(&mut self.old.clone(), i32::MAX, |set| set.spec.count()).await?;
        if removed > 0 || self.old_pods_running() {
            return Ok(true);
        }
        let new = self.ensure_new_replica_set().await?;
        if new.spec.count() != self.replicas() {
            self.scale_replica_set(&new, self.replicas()).await?;
        }
        Ok(false)
    }

    fn old_pods_running(&self) -> bool {
        let is_running =
            |set: &ReplicaSet| self.cx.select::<Pod>(Index::Owner(set.key())).iter().any(|it| !it.is_terminal());
        self.old.iter().any(|set| set.status.replicas > 0 || is_running(set))
    }
}
