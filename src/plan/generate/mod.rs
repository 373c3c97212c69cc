//! Makes many queues and jobs from templates, seeded distributions and traces. `docs/load.md` is the reference.
//!
//! A template is decoded once. Its copies are made by assigning to typed fields, and share whatever is equal.

mod class;
mod compile;
mod nodes;
mod queues;
mod sketch;
mod spread;
#[cfg(test)]
mod tests;
mod throttle;
mod trace;
mod units;

pub use self::{
    class::{Arrival, Load},
    compile::Made,
};
pub use crate::controllers::kubelet::RUNTIME;

/// The label that gives a generated job's class.
pub const CLASS_LABEL: &str = "reconsim/class";

/// How many jobs the `Load` steps of one scenario may make, and how many objects its `Queues` steps.
const MOST_JOBS: u64 = 1_000_000;
const MOST_QUEUE_OBJECTS: u64 = 300_000;

fn too_many_jobs() -> String {
    format!("over the limit on generated jobs: a scenario may make {MOST_JOBS}")
}
