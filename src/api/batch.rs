//! The batch/v1 Job.

use super::{Conditions, Job, LabelSelector, List, PodTemplate, Stamp, Str};

/// Keeps a Pod until the Job controller has counted it.
pub const JOB_TRACKING_FINALIZER: &str = "batch.kubernetes.io/job-tracking";
/// The annotation, and from 1.28 the label, with a Pod's index.
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The `managedBy` value of the built-in controller.
pub const BUILT_IN_JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

record! {
    pub struct JobSpec {
        parallelism: Option<i32>,
        completions: Option<i32>,
        completion_mode: Option<Str>,
        suspend: Option<bool>,
        active_deadline_seconds: Option<i64>,
        ttl_seconds_after_finished: Option<i32>,
        backoff_limit: Option<i32>,
        backoff_limit_per_index: Option<i32>,
        max_failed_indexes: Option<i32>,
        pod_failure_policy: Option<PodFailurePolicy>,
        success_policy: Option<SuccessPolicy>,
        pod_replacement_policy: Option<Str>,
        managed_by: Option<Str>,
        selector: Option<LabelSelector>,
        manual_selector: Option<bool>,
    } always {
        template: PodTemplate,
    }

    pub struct PodFailurePolicy {
        rules: List<PodFailureRule>,
    }

    pub struct PodFailureRule {
        action: Str,
        on_exit_codes: Option<OnExitCodes>,
        on_pod_conditions: List<OnPodCondition>,
    }

    pub struct OnExitCodes {
        container_name: Option<Str>,
        operator: Str,
        values: List<i32>,
    }

    pub struct OnPodCondition {
        r#type: Str,
        status: Str,
    }

    pub struct SuccessPolicy {
        rules: List<SuccessRule>,
    }

    pub struct SuccessRule {
        succeeded_indexes: Option<Str>,
        succeeded_count: Option<i32>,
    }

    pub struct JobStatus {
        conditions: Conditions,
        start_time: Option<Stamp>,
        completion_time: Option<Stamp>,
        active: i32,
        succeeded: i32,
        failed: i32,
        ready: Option<i32>,
        terminating: Option<i32>,
        completed_indexes: Str,
        failed_indexes: Option<Str>,
        uncounted_terminated_pods: Option<UncountedPods>,
    }

    pub struct UncountedPods {
        succeeded: List<Str>,
        failed: List<Str>,
    }
}

impl JobSpec {
    pub fn is_suspended(&self) -> bool {
        self.suspend == Some(true)
    }

    pub fn is_indexed(&self) -> bool {
        self.completion_mode.is_some_and(|mode| mode == "Indexed")
    }

    /// The most Pods that run at once: `parallelism`, capped by `completions`.
    pub fn pod_count(&self) -> i32 {
        self.parallelism.unwrap_or(1).min(self.completions.unwrap_or(i32::MAX))
    }

    /// Whether `managedBy` names another controller than the built-in one.
    pub fn is_foreign(&self) -> bool {
        self.managed_by.is_some_and(|manager| manager != BUILT_IN_JOB_CONTROLLER)
    }
}

impl UncountedPods {
    pub fn is_empty(&self) -> bool {
        self.succeeded.is_empty() && self.failed.is_empty()
    }
}

impl Job {
    pub fn is_finished(&self) -> bool {
        self.status.conditions.is_true("Complete") || self.status.conditions.is_true("Failed")
    }
}
