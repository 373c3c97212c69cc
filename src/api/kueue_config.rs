//! Kueue's `Configuration` after one release's defaults and feature gates have been applied.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Kind, LabelSelector, Labels, Map, ResourceList, Str};

/// What Kueue's controllers run with. A feature that is off, by its field or by its gate, is absent or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KueueConfig {
    pub manage_jobs_without_queue_name: bool,
    /// Absent where the release has no such field, or its gate is off.
    pub managed_jobs_namespace_selector: Option<LabelSelector>,
    pub wait_for_pods_ready: Option<WaitForPodsReady>,
    /// `fairSharing.preemptionStrategies`, in order. Empty exactly when fair sharing is off.
    pub preemption_strategies: Vec<PreemptionStrategy>,
    #[serde(default)]
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    pub integrations: Integrations,
    pub resources: ResourceRules,
    pub retention: Retention,
    #[serde(default)]
    pub multi_kueue: MultiKueueOptions,
    /// `controller.groupKindConcurrency`. Read it through [`KueueConfig::workers`].
    pub concurrency: Vec<(Kind, usize)>,
    /// `clientConnection.qps`. Negative for no limit.
    pub qps: f64,
    pub burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitForPodsReady {
    pub timeout: Duration,
    pub block_admission: bool,
    /// Absent when a Workload may wait for recovery without end.
    pub recovery_timeout: Option<Duration>,
    /// Present exactly when Kueue tracks whether a Workload's Pods have Nodes.
    pub unscheduled_timeout: Option<Duration>,
    /// Present exactly when a Workload may have timeouts of its own.
    pub max_timeout_on_workload: Option<Duration>,
    /// Whether a Pod group may name a number of members that need not be ready.
    #[serde(default)]
    pub has_max_not_ready: bool,
    /// `requeuingStrategy.timestamp` is `Eviction` rather than `Creation`.
    pub requeue_by_eviction: bool,
    pub backoff_limit_count: Option<i32>,
    pub backoff_base: Duration,
    pub backoff_max: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdmissionFairSharing {
    /// Zero keeps no history.
    pub half_life: Duration,
    pub sampling_interval: Duration,
    /// A resource that is not listed weighs 1.
    pub resource_weights: Map<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreemptionStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Integrations {
    /// The modelled kinds among `frameworks`.
    pub frameworks: Vec<Kind>,
    /// The kind names of the other `frameworks` and of `externalFrameworks`. Kueue leaves their children to them.
    pub other_owners: Vec<Str>,
    /// `pod` is on only because another integration needs it, so a Pod with no such parent is never started.
    #[serde(default)]
    pub pods_need_parent: bool,
    pub label_keys_to_copy: Vec<Str>,
    /// `podOptions.namespaceSelector`, which applies to Pods as well as `managedJobsNamespaceSelector`.
    pub pod_namespace_selector: Option<LabelSelector>,
    /// `podOptions.podSelector`. The empty selector matches every Pod.
    pub pod_selector: LabelSelector,
}

/// How a Pod's requests become the requests that quota is charged for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceRules {
    pub exclude_prefixes: Vec<Str>,
    pub transformations: Vec<Transformation>,
    /// `quotaCheckStrategy: IgnoreUndeclared`: a resource that the ClusterQueue does not cover is free.
    pub ignore_undeclared: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transformation {
    pub input: Str,
    /// The strategy is `Replace` rather than `Retain`.
    pub replace: bool,
    /// A resource whose request multiplies the input's. Empty for none.
    pub multiply_by: Str,
    /// What one unit of the input is charged as.
    pub outputs: ResourceList,
}

/// `objectRetentionPolicies.workloads`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub after_finished: Option<Duration>,
    pub after_deactivated_by_kueue: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MultiKueueOptions {
    /// Zero for no garbage collection.
    pub gc_interval: Duration,
    pub origin: Str,
    pub worker_lost_timeout: Duration,
    pub dispatcher: Dispatcher,
}

/// Who nominates the workers that a Workload is offered to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dispatcher {
    #[default]
    AllAtOnce,
    Incremental {
        step_size: usize,
    },
    External,
}

impl KueueConfig {
    pub fn fair_sharing(&self) -> bool {
        !self.preemption_strategies.is_empty()
    }

    /// Whether the integration for this kind of job is enabled.
    pub fn integrates(&self, kind: Kind) -> bool {
        self.integrations.frameworks.contains(&kind)
    }

    /// Whether `managedJobsNamespaceSelector`, if there is one, matches a namespace with these labels.
    pub fn selects_namespace(&self, labels: &Labels) -> bool {
        self.managed_jobs_namespace_selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }

    /// How many reconciles of this kind run at once.
    pub fn workers(&self, kind: Kind) -> usize {
        self.concurrency.iter().find(|(listed, _)| *listed == kind).map_or(1, |(_, workers)| *workers)
    }
}
