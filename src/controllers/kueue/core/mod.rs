//! The controllers of Kueue's own kinds: `pkg/controller/core`.

mod cluster_queue;
mod cohort;
mod dependencies;
mod local_queue;
mod priority_class;
mod queue_status;
mod requeuer;
mod timeouts;
mod unadmitted;
mod workload;
mod workload_events;

pub use self::{dependencies::notify_users, requeuer::notify_retry_inadmissible};
use crate::runtime::Program;

pub fn install(program: &mut Program) {
    dependencies::install(program);
    priority_class::install(program);
    local_queue::install(program);
    cohort::install(program);
    cluster_queue::install(program);
    workload::install(program);
    requeuer::install(program);
}
