//! `unused-quota-is-released`: a running job keeps no quota for Pods that it will never need again.

use super::usage;
use crate::{
    api::{Key, Phase, Pod, Typed, Workload},
    apiserver::{Index, Read},
    judge::{
        context::CheckContext,
        finding::{UNUSED_QUOTA_IS_RELEASED, several},
        jobs::{
            family::{self, Family},
            operators, running,
        },
    },
    releases::{Component, KueueCore, KueueGate},
};

/// Kueue counts what is reclaimable against the full size, so a partial admission is released late by design.
fn promises_release(cx: &CheckContext, workload: &Workload) -> bool {
    let is_on = !cx.has(Component::Kueue, KueueCore::ReclaimablePodsGated)
        || cx.has(Component::Kueue, KueueGate::ReclaimablePods);
    is_on && running::may_run(workload) && workload.spec.pod_sets.iter().all(|set| set.min_count.is_none())
}

/// Judges a managed job at rest.
pub fn check_job(cx: &CheckContext, family: &Family) {
    let (meta, Some(checks)) = (family.job.meta(), operators::of(family.job)) else { return };
    if family::is_suspended(family.job) || family::is_elastic(meta) || family::is_prebuilt(meta) {
        return;
    }
    for workload in family.workloads.iter().filter(|workload| promises_release(cx, workload)) {
        for (position, set) in workload.spec.pod_sets.iter().enumerate() {
            let charged = usage::needed_count(workload, set).min(usage::admitted_count(workload, set));
            if let Some(left) = checks.pods_left(position) {
                report(cx, family.key(), workload, charged.into(), left);
            }
        }
    }
}

/// Judges at rest the Workload of a Pod group. A serving group replaces even the Pods that succeed.
pub fn check_group(cx: &CheckContext, workload: &Workload) {
    let members = cx.store.select::<Pod>(Index::PodGroup(workload.meta.namespace, workload.meta.name));
    let is_done = |pod: &&Pod| {
        pod.status.phase == Phase::Succeeded
            && !pod.meta.is_deleting()
            && pod.meta.has_finalizer(family::MANAGED)
            && !pod.meta.annotations.contains("kueue.x-k8s.io/pod-group-serving")
            && !family::is_prebuilt(&pod.meta)
    };
    let done = members.filter(is_done).count() as i64;
    if done > 0 && promises_release(cx, workload) {
        let sets = || workload.spec.pod_sets.iter();
        let charged = sets().map(|set| i64::from(usage::needed_count(workload, set))).sum();
        report(cx, workload.key(), workload, charged, sets().map(|set| i64::from(set.count)).sum::<i64>() - done);
    }
}

fn report(cx: &CheckContext, job: Key, workload: &Workload, charged: i64, left: i64) {
    if charged > left.max(0) {
        let (now, key, charged) = (cx.now(), workload.key(), several(charged, "Pod"));
        let message =
            format!("At {now} {key} keeps quota for {charged}, although {job} has work left for only {left}.");
        cx.owed(Component::Kueue, UNUSED_QUOTA_IS_RELEASED, "quota kept for Pods that are done", job, message);
    }
}
