//! The leaderworkerset.x-k8s.io/v1 LeaderWorkerSet.

use super::{Conditions, PodTemplate, RollingUpdate, Str};

/// On its StatefulSets and Pods: the LeaderWorkerSet's name.
pub const LWS_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const LWS_GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
/// A Pod's place in its group. The leader's is 0.
pub const LWS_WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
/// The annotation that only workers have.
pub const LWS_LEADER_NAME: &str = "leaderworkerset.sigs.k8s.io/leader-name";

record! {
    pub struct LeaderWorkerSetSpec {
        replicas: Option<i32>,
        rollout_strategy: RolloutStrategy,
        startup_policy: Str,
        network_config: Option<NetworkConfig>,
    } always {
        leader_worker_template: LeaderWorkerTemplate,
    }

    pub struct LeaderWorkerTemplate {
        leader_template: Option<PodTemplate>,
        size: Option<i32>,
        restart_policy: Str,
    } always {
        worker_template: PodTemplate,
    }

    pub struct RolloutStrategy {
        r#type: Str,
        rolling_update_configuration: Option<RollingUpdate>,
    }

    pub struct NetworkConfig {
        subdomain_policy: Str,
    }

    pub struct LeaderWorkerSetStatus {
        conditions: Conditions,
        ready_replicas: i32,
        updated_replicas: i32,
        replicas: i32,
        hpa_pod_selector: Str,
        observed_generation: i64,
    }
}

impl LeaderWorkerSetSpec {
    /// The number of groups.
    pub fn count(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }

    /// The Pods of one group, with its leader.
    pub fn size(&self) -> i32 {
        self.leader_worker_template.size.unwrap_or(1)
    }

    pub fn rolling_update(&self) -> RollingUpdate {
        self.rollout_strategy.rolling_update_configuration.clone().unwrap_or_default()
    }
}
