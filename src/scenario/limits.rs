//! The limits on a run, set well above real use. A run that meets one is inconclusive.

use std::{fmt, time::Duration};

use crate::api::Key;

/// Steps in any run, and more for each object that the scenario creates. `limits: (steps: N)` replaces both.
pub const STEPS: u32 = 20_000_000;
pub const STEPS_PER_OBJECT: u32 = 2_000;
pub const OBJECTS: usize = 5_000_000;
/// Upstream's limit for an Indexed Job.
pub const PODS_PER_JOB: i32 = 100_000;
/// After the last step, how many completions show that a Job will go on until it has them all.
pub const STEADY_COMPLETIONS: i32 = 10_000;
pub const SIMULATED_TIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Steps(u32),
    Objects,
    /// This Job still needs this many Pods, which the cluster could not store.
    Completions(Key, i32),
    Pods,
    Time,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("over the limit on ")?;
        match self {
            Self::Steps(steps) => {
                write!(f, "steps: the run had not ended after {steps}; raise it with `limits: (steps: N)`")
            }
            Self::Objects => write!(f, "objects: a cluster may store {OBJECTS}"),
            Self::Completions(job, left) => {
                write!(f, "objects: {job} needs {left} more Pods to finish, and a cluster may store {OBJECTS}")
            }
            Self::Pods => write!(f, "Pods: one job may run {PODS_PER_JOB} at once"),
            Self::Time => write!(f, "simulated time: a run may last 100 years"),
        }
    }
}
