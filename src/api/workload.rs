//! Kueue's Workload, in the shape of v1beta2.

use super::{
    Conditions, Labels, List, PRIORITY_BOOST, PodTemplate, PreemptionGate, PreemptionGateState, ResourceList, Shared,
    Stamp, Str, Toleration, TopologyAssignment, TopologyRequest, UnhealthyNode, Workload,
};

record! {
    pub struct WorkloadSpec {
        pod_sets: List<PodSet>,
        queue_name: Str,
        priority_class_ref: Option<PriorityClassRef>,
        priority: Option<i32>,
        active: Option<bool>,
        maximum_execution_time_seconds: Option<i32>,
        preemption_gates: List<PreemptionGate>,
    }

    pub struct PodSet {
        name: Str,
        min_count: Option<i32>,
        topology_request: Option<Shared<TopologyRequest>>,
    } always {
        template: PodTemplate,
        #[serde(default = "one")]
        count: i32,
    }

    pub struct PriorityClassRef {
        group: Str,
        kind: Str,
        name: Str,
    }

    pub struct WorkloadStatus {
        conditions: Conditions,
        admission: Option<Admission>,
        requeue_state: Option<RequeueState>,
        reclaimable_pods: List<ReclaimablePods>,
        admission_checks: List<AdmissionCheckState>,
        resource_requests: List<PodSetRequest>,
        accumulated_past_execution_time_seconds: Option<i32>,
        scheduling_stats: SchedulingStats,
        unhealthy_nodes: List<UnhealthyNode>,
        nominated_cluster_names: List<Str>,
        cluster_name: Option<Str>,
        preemption_gates: List<PreemptionGateState>,
    }

    pub struct Admission {
        cluster_queue: Str,
        pod_set_assignments: List<PodSetAssignment>,
    }

    pub struct PodSetAssignment {
        name: Str,
        /// The flavor of each resource.
        flavors: Labels,
        resource_usage: ResourceList,
        topology_assignment: Option<TopologyAssignment>,
        delayed_topology_request: Option<Str>,
        count: Option<i32>,
    }

    pub struct RequeueState {
        count: Option<i32>,
        requeue_at: Option<Stamp>,
    }

    pub struct ReclaimablePods {
        name: Str,
    } always {
        count: i32,
    }

    pub struct AdmissionCheckState {
        name: Str,
        state: Str,
        last_transition_time: Stamp,
        pod_set_updates: List<PodSetUpdate>,
        requeue_after_seconds: Option<i32>,
        retry_count: Option<i32>,
    } always {
        message: Str,
    }

    pub struct PodSetUpdate {
        name: Str,
        labels: Labels,
        annotations: Labels,
        node_selector: Labels,
        tolerations: List<Toleration>,
    }

    pub struct PodSetRequest {
        name: Str,
        resources: ResourceList,
    }

    pub struct SchedulingStats {
        evictions: List<EvictionCount>,
    }

    pub struct EvictionCount {
        reason: Str,
    } always {
        underlying_cause: Str,
        count: i32,
    }
}

fn one() -> i32 {
    1
}

impl Workload {
    /// `spec.active`, which defaults to true.
    pub fn is_active(&self) -> bool {
        self.spec.active != Some(false)
    }

    pub fn is_reserved(&self) -> bool {
        self.status.conditions.is_true("QuotaReserved")
    }

    pub fn is_admitted(&self) -> bool {
        self.status.conditions.is_true("Admitted")
    }

    pub fn is_evicted(&self) -> bool {
        self.status.conditions.is_true("Evicted")
    }

    pub fn is_finished(&self) -> bool {
        self.status.conditions.is_true("Finished")
    }

    /// The priority together with the annotation that the gate PriorityBoost lets raise or lower it.
    pub fn effective_priority(&self, is_boosted: bool) -> i64 {
        let boost = is_boosted.then(|| self.meta.annotations.get(PRIORITY_BOOST)?.parse::<i32>().ok()).flatten();
        i64::from(self.priority()) + i64::from(boost.unwrap_or(0))
    }

    pub fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }
}
