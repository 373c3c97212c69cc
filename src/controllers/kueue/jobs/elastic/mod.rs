//! Elastic Jobs, which grow by replacing one Workload, a slice, with a larger one while their Pods keep running.

mod slices;
mod ungater;

pub use self::{
    slices::{Slice, ensure_workload_slices, find_not_finished_workloads, prepare_workload_slice, replacement_for_key},
    ungater::{ELASTIC_GATE, install, is_ungated_by_job_reconciler, start_workload_slice_pods},
};
