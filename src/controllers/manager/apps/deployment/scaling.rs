//! Following a change of `replicas`, which in the middle of a rollout is shared out among the ReplicaSets.

use std::cmp::Reverse;

use super::DeploymentSync;
use crate::{
    api::{ReplicaSet, Typed, text},
    apiserver::Error,
};

/// What the Deployment asked for, without and with its surge, when it last scaled this ReplicaSet.
const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

fn annotated(set: &ReplicaSet, key: &str) -> Option<i32> {
    set.meta.annotations.get(key)?.parse().ok()
}

impl DeploymentSync<'_> {
    fn active(&self) -> Vec<&ReplicaSet> {
        self.all().filter(|set| set.spec.count() > 0).collect()
    }

    pub(super) fn is_scaling_event(&self) -> bool {
        self.active().into_iter().any(|set| annotated(set, DESIRED_REPLICAS).is_some_and(|it| it != self.replicas()))
    }

    pub(super) fn set_replicas_annotations(&self, set: &mut ReplicaSet) {
        set.meta.annotations.insert(DESIRED_REPLICAS, text!("{}", self.replicas()));
        set.meta.annotations.insert(MAX_REPLICAS, text!("{}", self.most_replicas()));
    }

    pub(super) async fn scale_replica_set(&self, cached: &ReplicaSet, replicas: i32) -> Result<ReplicaSet, Error> {
        let (mut set, before) = (cached.clone(), cached.spec.count());
        set.spec.replicas = Some(replicas);
        self.set_replicas_annotations(&mut set);
        if set != *cached {
            set = self.cx.update(&set).await?;
        }
        if replicas != before {
            let (way, name) = (if replicas > before { "up" } else { "down" }, set.meta.name);
            let message = format_args!("Scaled {way} replica set {name} from {before} to {replicas}");
            self.cx.event(self.deployment.key(), "ScalingReplicaSet", message);
        }
        Ok(set)
    }

    pub(super) async fn scale(&self) -> Result<(), Error> {
        let (active, replicas) = (self.active(), self.replicas());
        let is_saturated = |new: &ReplicaSet| {
            [Some(new.spec.count()), annotated(new, DESIRED_REPLICAS), Some(new.status.available_replicas)]
                == [Some(replicas); 3]
        };
        let sizes = if active.len() <= 1 {
            let only = active.first().copied().or(self.all().last());
            Vec::from_iter(only.filter(|set| set.spec.count() != replicas).map(|set| (set, replicas)))
        } else if self.new.as_ref().is_some_and(is_saturated) {
            self.old.iter().filter(|set| set.spec.count() > 0).map(|set| (set, 0)).collect()
        } else if self.deployment.spec.strategy.rolling_update.is_some() {
            self.proportional_sizes(active)
        } else {
            Vec::new()
        };
        for (set, size) in sizes {
            self.scale_replica_set(set, size).await?;
        }
        Ok(())
    }

    /// Each set changes in proportion to its size, and the largest takes what rounding leaves over.
    fn proportional_sizes<'s>(&self, mut sets: Vec<&'s ReplicaSet>) -> Vec<(&'s ReplicaSet, i32)> {
        let allowed = if self.replicas() > 0 { self.most_replicas() } else { 0 };
        let change = allowed - self.sum(|set| set.spec.count());
        // Of two sets of one size, the newer grows first and the older shrinks first.
        sets.sort_by_key(|set| {
            (Reverse(set.spec.count()), set.meta.creation_timestamp.0 * -i64::from(change.signum()))
        });
        let mut left = change;
        let resized = |set: &'s ReplicaSet| {
            let before = annotated(set, MAX_REPLICAS).unwrap_or(self.deployment.status.replicas).max(1);
            let share = (f64::from(set.spec.count()) * f64::from(allowed) / f64::from(before)).round() as i32
                - set.spec.count();
            let share = match change.signum() {
                _ if left == 0 => 0,
                1 => share.min(left),
                _ => share.max(left),
            };
            left -= share;
            (set, set.spec.count() + share)
        };
        let mut sizes = Vec::from_iter(sets.into_iter().map(resized));
        sizes[0].1 = (sizes[0].1 + left).max(0);
        sizes
    }
}
