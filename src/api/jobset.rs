//! The JobSet. One shape holds the fields of v1alpha1 and v1alpha2.

use super::{Conditions, JobSet, JobSpec, List, Shared, Str, TemplateMeta};

record! {
    pub struct JobSetSpec {
        replicated_jobs: List<ReplicatedJob>,
        suspend: Option<bool>,
        network: Option<JobSetNetwork>,
        success_policy: Option<JobSetSuccessPolicy>,
        failure_policy: Option<JobSetFailurePolicy>,
        startup_policy: Option<StartupPolicy>,
        managed_by: Option<Str>,
        ttl_seconds_after_finished: Option<i32>,
    }

    pub struct ReplicatedJob {
        name: Str,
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

    pub struct JobSetStatus {
        conditions: Conditions,
        restarts: i32,
        restarts_count_towards_max: i32,
        terminal_state: Str,
        replicated_jobs_status: List<ReplicatedJobStatus>,
    }

    pub struct ReplicatedJobStatus {
        name: Str,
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
}
