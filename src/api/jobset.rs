//! The JobSet. One shape holds the fields of v1alpha1 and v1alpha2.

use super::{Conditions, JobSet, JobSpec, List, Meta, Opaque, Shared, Str, TemplateMeta};

/// The label and annotation on a child Job and its Pods that names their replicated job.
pub const REPLICATED_JOB_NAME: &str = "jobset.sigs.k8s.io/replicatedjob-name";
/// The label and annotation with the value that `status.restarts` had when a child Job was created.
pub const RESTART_ATTEMPT: &str = "jobset.sigs.k8s.io/restart-attempt";
/// Names the managing controller in JobSet 0.4, which has no `managedBy`.
pub const JOBSET_MANAGED_BY_LABEL: &str = "alpha.jobset.sigs.k8s.io/managed-by";
/// The `managedBy` value of JobSet's own controller.
pub const JOBSET_CONTROLLER: &str = "jobset.sigs.k8s.io/jobset-controller";

record! {
    pub struct JobSetSpec {
        replicated_jobs: List<ReplicatedJob>,
        suspend: Option<bool>,
        network: Option<JobSetNetwork>,
        success_policy: Option<JobSetSuccessPolicy>,
        failure_policy: Option<JobSetFailurePolicy>,
        startup_policy: Option<StartupPolicy>,
        coordinator: Option<Coordinator>,
        managed_by: Option<Str>,
        ttl_seconds_after_finished: Option<i32>,
        volume_claim_policies: List<VolumeClaimPolicy>,
    }

    pub struct ReplicatedJob {
        name: Str,
        group_name: Str,
        replicas: Option<i32>,
        depends_on: List<DependsOn>,
        /// Only in v1alpha1.
        network: Option<JobSetNetwork>,
    } always {
        template: JobTemplate,
    }

    pub struct JobTemplate {
        #[serde(rename = "metadata")]
        meta: TemplateMeta,
    } always {
        spec: Shared<JobSpec>,
    }

    pub struct DependsOn {
        name: Str,
        status: Str,
    }

    pub struct JobSetNetwork {
        #[serde(rename = "enableDNSHostnames")]
        enable_dns_hostnames: Option<bool>,
        subdomain: Str,
        publish_not_ready_addresses: Option<bool>,
    }

    pub struct JobSetSuccessPolicy {
        operator: Str,
        target_replicated_jobs: List<Str>,
    }

    pub struct JobSetFailurePolicy {
        max_restarts: i32,
        restart_strategy: Str,
        rules: List<JobSetFailureRule>,
    }

    pub struct JobSetFailureRule {
        name: Str,
        action: Str,
        on_job_failure_reasons: List<Str>,
        on_job_failure_message_patterns: List<Str>,
        target_replicated_jobs: List<Str>,
    }

    pub struct StartupPolicy {
        startup_policy_order: Str,
    }

    pub struct Coordinator {
        replicated_job: Str,
        job_index: i32,
        pod_index: i32,
    }

    pub struct VolumeClaimPolicy {
        templates: List<VolumeClaimTemplate>,
        retention_policy: Option<VolumeRetention>,
    }

    pub struct VolumeClaimTemplate {
        #[serde(rename = "metadata")]
        meta: Meta,
        spec: Opaque,
    }

    pub struct VolumeRetention {
        when_deleted: Str,
    }

    pub struct JobSetStatus {
        conditions: Conditions,
        restarts: i32,
        restarts_count_towards_max: i32,
        terminal_state: Str,
        replicated_jobs_status: List<ReplicatedJobStatus>,
        /// Where releases before 0.3 keep the same counts.
        #[serde(rename = "ReplicatedJobsStatus")]
        capitalised_status: List<ReplicatedJobStatus>,
    }

    pub struct ReplicatedJobStatus {
        name: Str,
        /// By Job index.
        job_restarts: List<i32>,
        job_restarts_count_towards_max: List<i32>,
    } always {
        ready: i32,
        succeeded: i32,
        failed: i32,
        active: i32,
        suspended: i32,
    }
}

impl JobSet {
    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    pub fn is_finished(&self) -> bool {
        self.status.conditions.is_true("Completed") || self.status.conditions.is_true("Failed")
    }

    pub fn starts_in_order(&self) -> bool {
        self.spec.startup_policy.as_ref().is_some_and(|policy| policy.startup_policy_order == "InOrder")
    }

    pub fn replicated_job(&self, name: Str) -> Option<&ReplicatedJob> {
        self.spec.replicated_jobs.iter().find(|replicated| replicated.name == name)
    }
}

impl ReplicatedJob {
    /// How many Jobs it stands for.
    pub fn count(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }
}
