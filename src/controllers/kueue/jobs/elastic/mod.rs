//! Elastic Jobs, which grow by replacing one Workload, a slice, with a larger one while their Pods keep running.

mod slices;
mod ungater;

pub use self::{
    slices::{Slice, ensure_slices, link_slice, predecessor, unfinished_slices},
    ungater::{ELASTIC_GATE, install, is_ungated_by_job_reconciler, ungate_all},
};
