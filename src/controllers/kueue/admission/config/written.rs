//! Kueue's `Configuration` as users write it, in either API version.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de, de::IgnoredAny};

use crate::api::{LabelSelector, Map, PreemptionStrategy, ResourceList, Str};

/// Declares structs that refuse unknown fields, as Kueue's strict decoding does.
macro_rules! strict {
    ($(struct $name:ident { $($(#[$attr:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default, deny_unknown_fields, expecting = "a mapping")]
        pub struct $name { $($(#[$attr])* pub $field: $type,)* }
    )*};
}

/// Top-level fields that concern the process and not its decisions.
pub const OPERATIONAL: [&str; 10] = [
    "kind",
    "health",
    "internalCertManagement",
    "leaderElection",
    "metrics",
    "pprofBindAddress",
    "queueVisibility",
    "tls",
    "visibilityServer",
    "webhook",
];

strict! {
    struct Configuration {
        api_version: Option<String>,
        namespace: Option<Str>,
        manage_jobs_without_queue_name: bool,
        managed_jobs_namespace_selector: Option<LabelSelector>,
        wait_for_pods_ready: Option<PodsReady>,
        client_connection: Option<ClientConnection>,
        controller: ControllerConfigurationSpec,
        integrations: Integrations,
        fair_sharing: Option<FairSharing>,
        resources: Resources,
        object_retention_policies: RetentionPolicies,
        feature_gates: Map<bool>,
        multi_kueue: MultiKueue,
        admission_fair_sharing: Option<AdmissionFairSharing>,
    }

    struct AdmissionFairSharing {
        usage_half_life_time: Option<GoDuration>,
        usage_sampling_interval: Option<GoDuration>,
        resource_weights: Map<f64>,
    }

    struct PodsReady {
        enable: Option<bool>,
        timeout: Option<GoDuration>,
        block_admission: Option<bool>,
        recovery_timeout: Option<GoDuration>,
        unscheduled_timeout: Option<GoDuration>,
        max_timeout_on_workload: Option<GoDuration>,
        requeuing_strategy: RequeuingStrategy,
    }

    struct RequeuingStrategy {
        timestamp: Timestamp,
        backoff_limit_count: Option<u32>,
        backoff_base_seconds: Option<u32>,
        backoff_max_seconds: Option<u32>,
    }

    struct ClientConnection {
        qps: Option<f64>,
        burst: Option<u32>,
    }

    struct ControllerConfigurationSpec {
        group_kind_concurrency: Option<Map<u32>>,
        #[serde(rename = "cacheSyncTimeout")]
        _cache_sync_timeout: IgnoredAny,
    }

    struct Integrations {
        frameworks: Vec<String>,
        external_frameworks: Vec<String>,
        label_keys_to_copy: Vec<Str>,
        pod_options: Option<PodOptions>,
    }

    struct PodOptions {
        namespace_selector: Option<LabelSelector>,
        pod_selector: LabelSelector,
    }

    struct FairSharing {
        enable: Option<bool>,
        preemption_strategies: Vec<PreemptionStrategy>,
    }

    struct Resources {
        exclude_resource_prefixes: Vec<Str>,
        transformations: Vec<ResourceTransformation>,
        quota_check_strategy: QuotaCheck,
        device_class_mappings: Vec<IgnoredAny>,
    }

    struct ResourceTransformation {
        input: Str,
        strategy: ResourceTransformationStrategy,
        multiply_by: Str,
        outputs: ResourceList,
    }

    struct MultiKueue {
        gc_interval: Option<GoDuration>,
        origin: Option<Str>,
        worker_lost_timeout: Option<GoDuration>,
        dispatcher_name: Option<Str>,
        incremental_dispatcher_config: Option<IncrementalDispatcher>,
        external_frameworks: Vec<IgnoredAny>,
        cluster_profile: Option<IgnoredAny>,
    }

    struct IncrementalDispatcher {
        step_size: Option<i32>,
    }

    struct RetentionPolicies {
        workloads: WorkloadRetention,
    }

    struct WorkloadRetention {
        after_finished: Option<GoDuration>,
        after_deactivated_by_kueue: Option<GoDuration>,
    }
}

#[derive(Default, Deserialize, PartialEq)]
pub enum Timestamp {
    #[default]
    Eviction,
    Creation,
}

#[derive(Default, Deserialize, PartialEq)]
pub enum QuotaCheck {
    #[default]
    BlockUndeclared,
    IgnoreUndeclared,
}

#[derive(Default, Deserialize, PartialEq)]
pub enum ResourceTransformationStrategy {
    #[default]
    Retain,
    Replace,
}

/// A `metav1.Duration` that is not negative.
#[derive(Clone, Copy)]
pub struct GoDuration(pub Duration);

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let nanos = value.as_str().and_then(crate::api::go_duration).and_then(|nanos| nanos.try_into().ok());
        let refusal =
            || format!("{value} is not a duration such as \"90s\" or \"1h30m\"; the units are h, m, s, ms, us and ns");
        nanos.map(|nanos| Self(Duration::from_nanos(nanos))).ok_or_else(|| de::Error::custom(refusal()))
    }
}
