//! Kueue's quota objects, in the shape of v1beta2.

use super::{Conditions, LabelSelector, Labels, List, Quantity, ResourceList, Stamp, Str, Taint, Toleration};

/// The label that names a job's LocalQueue.
pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
/// The label that makes Pods one group.
pub const POD_GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
/// The annotation that keeps a job and its Workload out of the queues.
pub const ADMISSION_GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
pub const PRIORITY_BOOST: &str = "kueue.x-k8s.io/priority-boost";
/// The label that ties a Workload to one incarnation of its job.
pub const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
/// The label of a started template that has the pod set's name.
pub const POD_SET: &str = "kueue.x-k8s.io/podset";
/// The annotation of a started template that has the Workload's name.
pub const WORKLOAD: &str = "kueue.x-k8s.io/workload";
/// The annotation by which a Workload slice names the one that it replaces.
pub const REPLACEMENT_FOR: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
/// The finalizer of Workloads, ClusterQueues, ResourceFlavors and AdmissionChecks.
pub const RESOURCE_IN_USE: &str = "kueue.x-k8s.io/resource-in-use";

record! {
    pub struct ResourceFlavorSpec {
        node_labels: Labels,
        node_taints: List<Taint>,
        tolerations: List<Toleration>,
        topology_name: Option<Str>,
    }

    pub struct ClusterQueueSpec {
        cohort_name: Str,
        resource_groups: List<ResourceGroup>,
        queueing_strategy: Str,
        namespace_selector: Option<LabelSelector>,
        flavor_fungibility: FlavorFungibility,
        preemption: Preemption,
        /// Only in v1beta1.
        admission_checks: List<Str>,
        admission_checks_strategy: AdmissionChecksStrategy,
        stop_policy: Str,
        fair_sharing: Option<FairSharing>,
        admission_scope: Option<AdmissionScope>,
    }

    pub struct AdmissionScope {
        admission_mode: Str,
    }

    pub struct ResourceGroup {
        covered_resources: List<Str>,
        flavors: List<FlavorQuotas>,
    }

    pub struct FlavorQuotas {
        name: Str,
        resources: List<KueueResourceQuota>,
    }

    pub struct KueueResourceQuota {
        name: Str,
        borrowing_limit: Option<Quantity>,
        lending_limit: Option<Quantity>,
    } always {
        nominal_quota: Quantity,
    }

    pub struct FlavorFungibility {
        when_can_borrow: Str,
        when_can_preempt: Str,
        preference: Str,
    }

    pub struct Preemption {
        within_cluster_queue: Str,
        reclaim_within_cohort: Str,
        borrow_within_cohort: BorrowWithinCohort,
    }

    pub struct BorrowWithinCohort {
        policy: Str,
        max_priority_threshold: Option<i32>,
    }

    pub struct AdmissionChecksStrategy {
        admission_checks: List<AdmissionCheckRule>,
    }

    pub struct AdmissionCheckRule {
        name: Str,
        on_flavors: List<Str>,
    }

    pub struct FairSharing {
        weight: Option<Quantity>,
    }

    /// The status of a ClusterQueue or a LocalQueue.
    pub struct QueueStatus {
        conditions: Conditions,
        flavors_reservation: List<FlavorUsage>,
        flavors_usage: List<FlavorUsage>,
        fair_sharing: Option<FairSharingStatus>,
        pending_workloads: Option<i32>,
        reserving_workloads: Option<i32>,
        admitted_workloads: Option<i32>,
        /// Only of a LocalQueue, in v1beta1.
        flavors: List<LocalQueueFlavorStatus>,
    }

    pub struct LocalQueueFlavorStatus {
        name: Str,
        resources: List<Str>,
        node_labels: Labels,
        node_taints: List<Taint>,
    }

    pub struct FlavorUsage {
        name: Str,
        resources: List<ResourceUsage>,
    }

    pub struct ResourceUsage {
        name: Str,
        /// Only in a ClusterQueue.
        borrowed: Option<Quantity>,
    } always {
        total: Quantity,
    }

    pub struct FairSharingStatus {
        /// Only of a LocalQueue.
        admission_fair_sharing_status: Option<UsageSample>,
    } always {
        weighted_share: i64,
    }

    pub struct UsageSample {} always {
        consumed_resources: ResourceList,
        last_update: Stamp,
    }

    pub struct LocalQueueSpec {
        cluster_queue: Str,
        stop_policy: Str,
        fair_sharing: Option<FairSharing>,
    }

    pub struct CohortSpec {
        parent_name: Str,
        resource_groups: List<ResourceGroup>,
        fair_sharing: Option<FairSharing>,
    }

    pub struct CohortStatus {
        fair_sharing: Option<FairSharingStatus>,
    }

    pub struct AdmissionCheckSpec {
        controller_name: Str,
        parameters: Option<CheckParameters>,
    }

    pub struct CheckParameters {
        api_group: Str,
        kind: Str,
        name: Str,
    }

    pub struct AdmissionCheckStatus {
        conditions: Conditions,
    }
}

impl ClusterQueueSpec {
    /// Whether it asks for admission fair sharing, which takes effect only where Kueue is configured for it.
    pub fn admits_by_usage(&self) -> bool {
        self.admission_scope.as_ref().is_some_and(|scope| scope.admission_mode == "UsageBasedAdmissionFairSharing")
    }
}

impl LocalQueueSpec {
    pub fn weight(&self) -> f64 {
        self.fair_sharing.as_ref().and_then(|sharing| sharing.weight).map_or(1.0, Quantity::as_double)
    }
}

impl QueueStatus {
    pub fn usage_sample(&self) -> Option<&UsageSample> {
        self.fair_sharing.as_ref()?.admission_fair_sharing_status.as_ref()
    }
}
