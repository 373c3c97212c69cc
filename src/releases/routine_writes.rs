//! The writes that releases are known to send although they change nothing. They count as churn, and do not break
//! `no-empty-writes`, where they would drown a new one. When upstream stops sending one, its range is closed here.

use super::{Component, Range, Release};
use crate::api::Kind;

/// A request that a component sends without first checking that it would change anything.
pub struct RoutineWrite {
    component: Component,
    /// The verb, and any subresource after it.
    pub request: &'static str,
    /// `None` for any kind.
    pub kind: Option<Kind>,
    pub when: Occasion,
    /// As a [`Range`].
    releases: &'static str,
}

/// When such a write is routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Always,
    Suspended,
    /// The object has ended or is being deleted.
    Over,
    /// From the scheduler, once after each write that changed the object.
    OnceByScheduler,
    /// A provisioning check of the Workload asks for a retry, rejects it, or could not make its request.
    FailedProvisioning,
    /// A worker cluster runs the job, or the Workload's job.
    Dispatched,
}

macro_rules! routine_writes {
    ($($component:ident $request:literal $($kind:ident)?, $when:ident, $releases:literal;)*) => {
        const ROWS: &[RoutineWrite] = &[$(RoutineWrite {
            component: Component::$component,
            request: $request,
            kind: routine_writes!(@kind $($kind)?),
            when: Occasion::$when,
            releases: $releases,
        },)*];
    };
    (@kind) => { None };
    (@kind $kind:ident) => { Some(Kind::$kind) };
}

routine_writes! {
    // The test for a change compares a pointer with a value.
    Kueue "update status" ClusterQueue, Always, "..";
    Kueue "update status" LocalQueue, Always, "..";
    Kueue "update status" Cohort, Always, "0.11..";
    // The scheduler compares with its own copy, which can lack its last write.
    Kueue "patch status" Workload, OnceByScheduler, "..";
    // The verdict on a failed request is written again in each reconcile, until the eviction.
    Kueue "patch status" Workload, FailedProvisioning, "..";
    // MultiKueue copies from the worker whenever it looks.
    Kueue "patch status", Dispatched, "..";
    // The last call of a stop is repeated for as long as the Workload is evicted.
    Kueue "patch" Job, Suspended, "..";
    Kueue "patch status" Pod, Always, "..";
    // A finalizer is removed, or an object deleted, a second time.
    Kueue "patch" Pod, Over, "..";
    Kueue "delete" Pod, Over, "..";
    Kueue "delete" Workload, Over, "..0.16.9, 0.17.0..0.17.4";
    JobSet "delete" Job, Over, "..0.3.2";
    MpiOperator "delete" Pod, Over, "..";
    // The controller manager patches only to remove a finalizer or an owner reference, or to adopt a Pod.
    ControllerManager "patch", Always, "..";
    ControllerManager "delete", Over, "..";
    // After a conflict the same status is written to a newer copy, which may have it already.
    ControllerManager "update status" ReplicaSet, Always, "..";
    ControllerManager "update status" StatefulSet, Always, "..";
    // The leaders' StatefulSet is applied on every reconcile.
    Lws "patch" StatefulSet, Always, "..";
    Lws "delete" Pod, Over, "..";
    // Cleaning up after the finish ends with a write of the status.
    MpiOperator "update status" MPIJob, Over, "..";
}

static RANGES: std::sync::LazyLock<Vec<Range>> =
    std::sync::LazyLock::new(|| ROWS.iter().map(|row| row.releases.parse().expect("a test parses each")).collect());

impl Release {
    pub fn routine_writes(&self) -> impl Iterator<Item = &'static RoutineWrite> {
        let rows = ROWS.iter().zip(RANGES.iter());
        rows.filter(|(row, range)| row.component == self.component && range.contains(self.version)).map(|(row, _)| row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_routine_only_in_the_releases_that_send_it() {
        let deletes_again = |version| {
            let release = Release::new(Component::Kueue, Component::Kueue.version(version).unwrap());
            release.routine_writes().any(|row| row.request == "delete" && row.kind == Some(Kind::Workload))
        };
        assert_eq!(["0.14", "0.16.9", "0.17.3", "0.19"].map(deletes_again), [true, false, true, false]);
    }
}
