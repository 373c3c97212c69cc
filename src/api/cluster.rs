//! The small built-in kinds that bear on priority and on a Pod's requests.

use super::{List, ResourceList, Str};

record! {
    /// The top-level fields of a PriorityClass.
    pub struct PrioritySpec {
        global_default: bool,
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
    }

    /// A spec or status of which the model reads nothing.
    pub struct Opaque {}
}
