//! The small built-in kinds that bear on priority and on a Pod's requests.

use super::{Labels, List, ResourceList, Str, Toleration};

record! {
    /// The top-level fields of a PriorityClass.
    pub struct PrioritySpec {
        global_default: bool,
        preemption_policy: Str,
    } always {
        value: i32,
    }

    /// The top-level fields of a WorkloadPriorityClass.
    pub struct WorkloadPrioritySpec {} always {
        value: i32,
    }

    /// The top-level fields of a RuntimeClass.
    pub struct RuntimeClassSpec {
        overhead: Overhead,
        scheduling: RuntimeScheduling,
    }

    pub struct RuntimeScheduling {
        node_selector: Labels,
        tolerations: List<Toleration>,
    }

    pub struct Overhead {
        pod_fixed: ResourceList,
    }

    pub struct LimitRangeSpec {
        limits: List<LimitRangeItem>,
    }

    pub struct LimitRangeItem {
        r#type: Str,
        max: ResourceList,
        min: ResourceList,
        default: ResourceList,
        default_request: ResourceList,
        max_limit_request_ratio: ResourceList,
    }

    /// A spec or status of which the model reads nothing.
    pub struct Opaque {}
}
