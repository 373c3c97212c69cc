//! How a change to a Workload reaches the controllers of its queues.

use std::time::Duration;

use super::{
    manager::{CLUSTER_QUEUE_CONTROLLER, LOCAL_QUEUE_CONTROLLER},
    queue::local_queue_of,
    state::SharedState,
};
use crate::{
    api::{Key, Kind, Workload},
    runtime::Local,
};

/// How long a queue's status waits for more changes.
pub const UPDATES_BATCH_PERIOD: Duration = Duration::from_secs(1);

/// Has the statuses of a Workload's queues brought up to date.
pub fn notify_workload_update(state: &SharedState, local: &mut Local, workload: &Workload) {
    local.queue(LOCAL_QUEUE_CONTROLLER).add_soon(local_queue_of(workload), UPDATES_BATCH_PERIOD);
    let reserved_in = workload.admitted_to().filter(|_| workload.is_reserved());
    if let Some(name) = reserved_in.or_else(|| state.queues.cluster_queue_for_workload(workload)) {
        local.queue(CLUSTER_QUEUE_CONTROLLER).add_soon(Key::cluster(Kind::ClusterQueue, name), UPDATES_BATCH_PERIOD);
    }
}
