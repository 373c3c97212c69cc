//! The integrations of Deployments, StatefulSets and LeaderWorkerSets.
//!
//! None of these can be suspended. Their webhooks mark the Pod templates, so that the Pods are created with a gate, and
//! the `pod` integration does the rest: for a Deployment Pod by Pod, and for the others by groups whose Workloads are
//! built here.

mod deployment;
mod leaderworkerset;
mod members;
mod statefulset;
mod webhook;

use super::{Integration, build, marks, scope, timeouts};
use crate::{
    api::{ADMISSION_GATED_BY, JOB_UID, OwnerReference, PodSet, ReplicaSet, Str, Typed, Workload, text},
    apiserver::{Error, Index},
    releases::KueueGate,
    runtime::{Cache, Ctx, Program},
};

/// A ReplicaSet has none. Its Pods are queued if they have a queue label.
impl Integration for ReplicaSet {
    fn install(_: &mut Program) {}
}

/// The predicate of both reconcilers.
fn is_queued(cache: &Cache, set: &impl Typed) -> bool {
    scope::workload_should_be_suspended(cache, set.meta()).unwrap_or(false)
}

/// `SetOwnerReference`. A Workload outlives its group's Pods, and none of its owners controls it.
fn own(workload: &mut Workload, set: &impl Typed) {
    let reference = set.controller_reference(set.kind().newest_version());
    build::set_owner_reference(
        workload,
        OwnerReference { controller: false, block_owner_deletion: false, ..reference },
    );
    let annotations = &mut workload.meta.annotations;
    annotations
        .insert("kueue.x-k8s.io/job-owner-gvk", text!("{}, Kind={}", set.kind().newest_version(), set.kind().name()));
    annotations.insert("kueue.x-k8s.io/job-owner-name", set.meta().name);
}

fn is_owned_by(workload: &Workload, set: &impl Typed) -> bool {
    workload.meta.owner_references.iter().any(|owner| owner.uid == set.meta().uid)
}

fn owned_workloads(cx: &Ctx, set: &impl Typed) -> Vec<Workload> {
    let mut workloads = cx.select::<Workload>(Index::Owner(set.key()));
    workloads.retain(|workload| is_owned_by(workload, set));
    workloads
}

/// `NewGroupWorkload`, with its owner and its priority.
fn new_group_workload(cx: &Ctx, set: &impl Typed, name: Str, pod_sets: Vec<PodSet>) -> Result<Workload, Error> {
    let mut workload = build::new_workload(cx, name, set.meta(), build::job_pod_sets(pod_sets, cx.release()));
    workload.meta.annotations.insert(super::pod::IS_GROUP_WORKLOAD, "true");
    workload.meta.labels.insert(JOB_UID, set.meta().uid);
    own(&mut workload, set);
    if cx.has(KueueGate::WorkloadLevelWaitForPodsReady) {
        timeouts::propagate(set.meta(), &mut workload.meta)?;
    }
    build::prepare_priority(cx, set.key(), set.meta(), None, &mut workload.spec)?;
    Ok(workload)
}

async fn create_workload(cx: &Ctx, set: &impl Typed, workload: &Workload) -> Result<(), Error> {
    cx.create(workload).await?;
    cx.event(set.key(), "CreatedWorkload", format_args!("Created Workload: {}", workload.key().path()));
    Ok(())
}

fn follow_queue_name(cx: &Ctx, set: &impl Typed, workload: &mut Workload) {
    workload.spec.queue_name = marks::queue_name_for_object(set.meta(), cx.release());
}

/// Adds the annotations that follow the set's to whatever else has changed, and sends all of it in one update.
async fn update_workload(
    cx: &Ctx,
    set: &impl Typed,
    cached: &Workload,
    mut workload: Workload,
) -> Result<Workload, Error> {
    if cx.has(KueueGate::AdmissionGatedBy) {
        build::propagate_admission_gated_by_annotation(set.meta(), &mut workload.meta);
    }
    let has_new_timeouts =
        cx.has(KueueGate::WorkloadLevelWaitForPodsReady) && timeouts::propagate(set.meta(), &mut workload.meta)?;
    if workload == *cached {
        return Ok(workload);
    }
    let workload = cx.update(&workload).await?;
    let gates = workload.meta.annotations.value(ADMISSION_GATED_BY);
    if gates != cached.meta.annotations.value(ADMISSION_GATED_BY) {
        cx.event(set.key(), "UpdatedWorkload", format_args!("Updated workload AdmissionGatedBy to {gates:?}"));
    }
    if has_new_timeouts {
        cx.event(set.key(), "UpdatedWorkload", "Updated workload WaitForPodsReady annotation");
    }
    Ok(workload)
}
