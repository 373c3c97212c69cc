//! What all of Kueue's controllers do with a Workload: `pkg/workload`.

mod checks;
mod conditions;
mod info;
mod limits;
mod requests;
mod topology;
mod unadmitted;
mod writes;

pub use self::{
    checks::{CheckRules, matching_checks, rejection_messages, retry_message},
    conditions::{LifecycleStatus, StatusWriter, deactivated},
    info::{Amount, FlavorResource, Info, PodSetResources, Usage, clamp, quantity},
    limits::{adjust_resources, use_limits_as_missing_requests_in_pod, validate_resources},
    requests::{accumulate, per_pod_requests, pod_requests, to_int64},
    topology::NODE_FAILURES,
    unadmitted::UnadmittedReason,
    writes::{
        BLOCKED_ON_GATES, Eviction, delete, evict, finalize_orphaned_workload, finish, patch_admission_status,
        remove_finalizer, update_status,
    },
};
