//! The labels and annotations with which a job of any kind instructs Kueue.

pub use crate::api::{POD_SET, WORKLOAD};
use crate::{
    api::{Labels, Meta, Pod, QUEUE_NAME, Str},
    releases::{KueueApi, KueueGate, KueueJobs, Release},
};

pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
pub const MAX_EXEC_TIME: &str = "kueue.x-k8s.io/max-exec-time-seconds";
pub const PREBUILT_WORKLOAD: &str = "kueue.x-k8s.io/prebuilt-workload-name";
pub const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";
/// On a slice and its Pods: the name of the job's first slice.
pub const SLICE_NAME: &str = "kueue.x-k8s.io/workload-slice-name";

/// Empty for none.
pub fn queue_name_for_object(meta: &Meta, release: &Release) -> Str {
    match meta.labels.value(QUEUE_NAME) {
        label if label.is_empty() && !release.has(KueueJobs::QueueLabelOnly) => meta.annotations.value(QUEUE_NAME),
        label => label,
    }
}

/// Empty for none.
pub fn workload_priority_class_name(meta: &Meta) -> Str {
    meta.labels.value(PRIORITY_CLASS)
}

pub fn maximum_execution_time_seconds_for_object(meta: &Meta, release: &Release) -> Option<i32> {
    let seconds = meta.labels.get(MAX_EXEC_TIME)?.parse().ok()?;
    (seconds > 0 && release.has(KueueApi::MaximumExecutionTime)).then_some(seconds)
}

/// `workloadslicing.Enabled`, for a job or a slice.
pub fn is_elastic(meta: &Meta, release: &Release) -> bool {
    release.has(KueueGate::ElasticJobsViaWorkloadSlices) && is_true(&meta.annotations, ELASTIC_JOB)
}

pub fn slice_name(slice: &Meta) -> Str {
    slice.annotations.get(SLICE_NAME).copied().unwrap_or(slice.name)
}

/// The Workload, or the first slice, for which a Pod was started.
pub fn pod_slice_name(pod: &Pod) -> Option<Str> {
    pod.meta.annotations.get(SLICE_NAME).or(pod.meta.annotations.get(WORKLOAD)).copied()
}

pub fn is_true(entries: &Labels, key: &str) -> bool {
    entries.value(key) == "true"
}

/// A name that is a label, unless newer releases find it in an annotation of the same key.
pub struct Identifier<'a> {
    /// `labels` or `annotations`.
    pub field: &'static str,
    pub entries: &'a Labels,
}

impl<'a> Identifier<'a> {
    pub fn locate(meta: &'a Meta, key: &str, release: &Release) -> Self {
        if release.has(KueueGate::WorkloadIdentifierAnnotations) && !meta.annotations.value(key).is_empty() {
            Self { field: "annotations", entries: &meta.annotations }
        } else {
            Self { field: "labels", entries: &meta.labels }
        }
    }
}

/// The value of an [`Identifier`], unless it is absent or empty.
pub fn identifier(meta: &Meta, key: &str, release: &Release) -> Option<Str> {
    Some(Identifier::locate(meta, key, release).entries.value(key)).filter(|name| !name.is_empty())
}

pub fn prebuilt_workload_name_for(meta: &Meta, release: &Release) -> Option<Str> {
    identifier(meta, PREBUILT_WORKLOAD, release)
}

/// `strconv.Atoi`, with its error text.
pub fn atoi(text: &str) -> Result<i64, String> {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    text.parse().map_err(|error: std::num::ParseIntError| {
        let why =
            if matches!(error.kind(), PosOverflow | NegOverflow) { "value out of range" } else { "invalid syntax" };
        format!("strconv.Atoi: parsing {text:?}: {why}")
    })
}

/// `strconv.ParseBool`, with its error text.
pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err(format!("strconv.ParseBool: parsing {text:?}: invalid syntax")),
    }
}
