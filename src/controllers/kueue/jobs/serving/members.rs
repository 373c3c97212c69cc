//! The writes with which a StatefulSet's or a LeaderWorkerSet's Pods are put into their group, or let out of it.

use super::super::{
    gates,
    marks::PREBUILT_WORKLOAD,
    pod::{ADMISSION_GATE, GROUP_TOTAL_COUNT, MANAGED, ROLE_HASH},
};
use crate::{
    api::{CONTROLLER_REVISION_HASH, POD_GROUP_NAME, Pod, StatefulSet, Str, TOPOLOGY_GATE, text},
    apiserver::{Error, Part},
    releases::{KueueGate, KueueJobs, Release},
    runtime::Ctx,
};

/// `clientutil.Patch`, which sends nothing if nothing changes. A Pod that is gone needs no patch.
pub async fn patch(cx: &Ctx, cached: &Pod, change: impl FnOnce(&mut Pod)) -> Result<(), Error> {
    let mut pod = cached.clone();
    change(&mut pod);
    if pod == *cached { Ok(()) } else { cx.patch(Part::Main, &pod).await.map(drop).or_else(Error::ignore_not_found) }
}

/// Makes a Pod a member of the group of a prebuilt Workload.
pub fn join(pod: &mut Pod, workload: Str, total: i32, role: &str, release: &Release) {
    let meta = &mut pod.meta;
    meta.labels.insert(MANAGED, "true");
    meta.annotations.insert(GROUP_TOTAL_COUNT, text!("{total}"));
    meta.annotations.insert(ROLE_HASH, role);
    let names =
        if release.has(KueueGate::WorkloadIdentifierAnnotations) { &mut meta.annotations } else { &mut meta.labels };
    names.insert(POD_GROUP_NAME, workload);
    names.insert(PREBUILT_WORKLOAD, workload);
}

/// `ShouldUngatePod`, for a Pod whose StatefulSet exists. Older releases let a rollout's old Pods go without admission.
pub fn is_released_by_rollout(set: &StatefulSet, pod: &Pod, release: &Release) -> bool {
    let status = &set.status;
    !release.has(KueueJobs::RolloutAwaitsAdmission)
        && status.current_revision != status.update_revision
        && status.current_revision == pod.meta.labels.value(CONTROLLER_REVISION_HASH)
}

/// `UngatePod`. Older releases remove one gate at a time.
pub fn ungate(pod: &mut Pod, release: &Release) {
    if !gates::remove(&mut pod.spec, ADMISSION_GATE) || release.has(KueueJobs::ParentRemovesBothGates) {
        gates::remove(&mut pod.spec, TOPOLOGY_GATE);
    }
}
