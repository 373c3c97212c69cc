//! Pods and Pod templates.

use serde::{Deserialize, Serialize};

use super::{Conditions, Labels, List, Pod, Requirement, ResourceList, Rest, Shared, Stamp, Str, TemplateMeta};

record! {
    pub struct PodTemplate {
        #[serde(rename = "metadata")]
        meta: TemplateMeta,
    } always {
        spec: Shared<PodSpec>,
    }

    pub struct PodSpec {
        containers: List<Container>,
        init_containers: List<Container>,
        restart_policy: Str,
        node_name: Str,
        node_selector: Labels,
        affinity: Option<Shared<Affinity>>,
        tolerations: List<Toleration>,
        scheduling_gates: List<SchedulingGate>,
        priority_class_name: Str,
        priority: Option<i32>,
        runtime_class_name: Str,
        overhead: ResourceList,
        resources: Option<Requirements>,
        termination_grace_period_seconds: Option<i64>,
        hostname: Str,
        subdomain: Str,
        dns_policy: Str,
        scheduler_name: Str,
        preemption_policy: Str,
        security_context: Option<Rest>,
    }

    pub struct Container {
        name: Str,
        image: Str,
        image_pull_policy: Str,
        termination_message_path: Str,
        termination_message_policy: Str,
        restart_policy: Str,
    } always {
        resources: Requirements,
    }

    pub struct Requirements {
        requests: ResourceList,
        limits: ResourceList,
    }

    pub struct Affinity {
        node_affinity: Option<NodeAffinity>,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
    }

    pub struct NodeSelector {
        node_selector_terms: List<NodeSelectorTerm>,
    }

    pub struct NodeSelectorTerm {
        match_expressions: List<Requirement>,
        match_fields: List<Requirement>,
    }

    pub struct Toleration {
        key: Str,
        operator: Str,
        value: Str,
        effect: Str,
        toleration_seconds: Option<i64>,
    }

    pub struct Taint {
        key: Str,
        value: Str,
        effect: Str,
    }

    pub struct SchedulingGate {
        name: Str,
    }

    pub struct PodStatus {
        reason: Str,
        conditions: Conditions,
        container_statuses: List<ContainerStatus>,
        init_container_statuses: List<ContainerStatus>,
    } always {
        phase: Phase,
    }

    pub struct ContainerStatus {
        name: Str,
        state: ContainerState,
    } always {
        ready: bool,
        restart_count: i32,
    }

    pub struct ContainerState {
        running: Option<Running>,
        terminated: Option<Terminated>,
    }

    pub struct Running {
        started_at: Stamp,
    }

    pub struct Terminated {
        finished_at: Option<Stamp>,
    } always {
        exit_code: i32,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl Pod {
    /// In phase `Succeeded` or `Failed`.
    pub fn is_terminal(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Neither terminal nor being deleted.
    pub fn is_active(&self) -> bool {
        !self.is_terminal() && !self.meta.is_deleting()
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.is_true("Ready")
    }

    /// The reason and the message with which a real scheduler or kubelet could not place it or start its containers.
    pub fn obstacle(&self) -> Option<(Str, Str)> {
        const OBSTACLES: [&str; 5] =
            ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "CrashLoopBackOff"];
        let status = &self.status;
        let unplaced = status.conditions.iter().find(|it| it.r#type == "PodScheduled" && it.reason == "Unschedulable");
        unplaced.map(|it| (it.reason, it.message)).or_else(|| {
            let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
            let mut waits = containers.filter_map(|container| container.state.rest.get("waiting"));
            let wait = waits.find(|wait| OBSTACLES.iter().any(|reason| wait["reason"] == *reason))?;
            Some(["reason", "message"].map(|field| Str::from(wait[field].as_str().unwrap_or_default())).into())
        })
    }
}

impl PodSpec {
    pub fn has_gate(&self, name: &str) -> bool {
        self.scheduling_gates.iter().any(|gate| gate.name == name)
    }

    /// Containers, then init containers.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    pub fn node_affinity(&self) -> Option<&NodeAffinity> {
        self.affinity.as_ref()?.node_affinity.as_ref()
    }
}

impl Container {
    /// Whether an init container keeps running beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl SchedulingGate {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Toleration {
    /// `Toleration.ToleratesTaint`. Only newer callers let `Gt` and `Lt` compare numbers.
    pub fn tolerates(&self, taint: &Taint, compares: bool) -> bool {
        let number = |text: &str| text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        let numbers = || number(&taint.value).zip(number(&self.value)).filter(|_| compares);
        let value_matches = match self.operator.as_str() {
            "" | "Equal" => self.value == taint.value,
            "Gt" => numbers().is_some_and(|(tainted, bound)| tainted > bound),
            "Lt" => numbers().is_some_and(|(tainted, bound)| tainted < bound),
            operator => operator == "Exists",
        };
        value_matches
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
    }
}
