//! Which slice describes an elastic Job now: Kueue's `pkg/workloadslicing`.

use super::super::{
    super::workload::finish,
    composable::ComposableJob,
    marks::{self, ELASTIC_JOB, SLICE_NAME},
    priority,
};
use crate::{
    api::{Key, PodSet, REPLACEMENT_FOR, Typed, Workload},
    apiserver::{Error, Index},
    releases::{KueueJobs, Release},
    runtime::Ctx,
};

const OUT_OF_SYNC: (&str, &str) = ("OutOfSync", "The workload slice is out of sync with its parent job");
const REPLACED: (&str, &str) = ("WorkloadSliceReplaced", "Replaced to accommodate a new workload slice");

pub enum Slice {
    /// The slice with the job's counts. `None` when a new one is needed.
    Fitting(Option<Workload>),
    /// The job's pod sets are not the slice's, so it is handled like any job.
    Incompatible,
}

/// The name of the slice that this one replaces.
pub fn replacement_for_key(slice: &Workload) -> Option<&'static str> {
    slice.meta.annotations.get(REPLACEMENT_FOR)?.as_str().rsplit('/').next()
}

fn replaces(new: &Workload, old: &Workload) -> bool {
    replacement_for_key(new) == Some(old.meta.name.as_str())
}

/// The unfinished ones among a job's Workloads, oldest first.
pub fn find_not_finished_workloads(mut slices: Vec<Workload>, release: &Release) -> Vec<Workload> {
    let all = slices.clone();
    let is_replaced = |old: &Workload| all.iter().any(|new| replaces(new, old));
    slices.retain(|it| !(it.is_finished() || (!release.has(KueueJobs::ReplacedSliceListed) && is_replaced(it))));
    let by_chain = !release.has(KueueJobs::SlicesOrderedByUid);

    slices.sort_by_key(|it| (it.meta.creation_timestamp, by_chain && !is_replaced(it), it.meta.uid));
    slices
}

fn slices_of(cx: &Ctx, job: Key) -> Vec<Workload> {
    find_not_finished_workloads(cx.select(Index::Owner(job)), cx.release())
}

/// `FindLatestActiveWorkload`, among a job's Workloads.
pub fn find_latest_active_workload(workloads: Vec<Workload>, release: &Release) -> Option<Workload> {
    let skips_evicted = release.has(KueueJobs::EvictedSliceNotActive);
    find_not_finished_workloads(workloads, release)
        .into_iter()
        .rfind(|it| it.is_reserved() && !(skips_evicted && it.is_evicted()))
}

pub async fn ensure_workload_slices(cx: &Ctx, job: &impl ComposableJob) -> Result<Slice, Error> {
    let mut fitting = match find_stopping_slice(cx, job.key()) {
        Some(evicted) => Some(evicted),
        None => match resize_or_replace(cx, job).await? {
            Slice::Fitting(slice) => slice,
            Slice::Incompatible => return Ok(Slice::Incompatible),
        },
    };
    if cx.has(KueueJobs::PriorityReachesSlices) {
        sync_workload_slice_priority(cx, job, &mut fitting).await?;
    }
    Ok(Slice::Fitting(fitting))
}

/// An evicted slice answers for the job's Pods until it gives up its quota, or an admitted replacement takes them over.
fn find_stopping_slice(cx: &Ctx, job: Key) -> Option<Workload> {
    let slices = if cx.has(KueueJobs::EvictedSliceKeepsQuota) { slices_of(cx, job) } else { Vec::new() };
    let is_taken_over = |old| slices.iter().any(|new| replaces(new, old) && new.is_admitted() && !new.is_evicted());
    slices.iter().find(|slice| slice.is_evicted() && slice.is_reserved() && !is_taken_over(slice)).cloned()
}

/// A scale-down, or any resize of a slice with no quota, changes the slice in place.
async fn resize_or_replace(cx: &Ctx, job: &impl ComposableJob) -> Result<Slice, Error> {
    let mut slices = slices_of(cx, job.key());
    let is_pair = slices.len() > 1 && !cx.has(KueueJobs::SlicesNormalised);
    let selected = match slices.len() {
        0 | 1 => slices.pop(),
        _ if is_pair => Some(newer_of_two(cx, slices).await?),
        _ => normalize_active_slices(cx, slices).await?,
    };
    let mut fitting = None;
    if let Some(mut slice) = selected {
        let Some(counts) = wanted_counts(&job.pod_sets(cx)?, &slice) else { return Ok(Slice::Incompatible) };
        let changes = || counts.iter().zip(&slice.spec.pod_sets).map(|(count, pod_set)| count.cmp(&pod_set.count));
        if changes().all(|change| change.is_eq()) {
            fitting = Some(slice);
        } else if is_pair || !slice.is_reserved() || changes().all(|change| change.is_le()) {
            slice.spec.pod_sets.iter_mut().zip(counts).for_each(|(pod_set, count)| pod_set.count = count);
            let updated = cx.update(&slice).await;
            fitting = Some(updated.map_err(|error| error.context("failed to update workload's pod sets counts"))?);
        }
    }
    Ok(Slice::Fitting(fitting))
}

/// The job's count for each of the slice's pod sets, if they have the same names.
fn wanted_counts(pod_sets: &[PodSet], slice: &Workload) -> Option<Vec<i32>> {
    let count = |own: &PodSet| pod_sets.iter().find(|pod_set| pod_set.name == own.name).map(|pod_set| pod_set.count);
    slice.spec.pod_sets.iter().map(count).collect::<Option<Vec<_>>>().filter(|counts| counts.len() == pod_sets.len())
}

/// `syncWorkloadSlicePriority`, for the fitting slice and the one with quota that it waits behind.
async fn sync_workload_slice_priority(
    cx: &Ctx,
    job: &impl ComposableJob,
    fitting: &mut Option<Workload>,
) -> Result<(), Error> {
    let retained = find_latest_active_workload(cx.select(Index::Owner(job.key())), cx.release());
    let retained = retained.filter(|it| fitting.as_ref().is_none_or(|fitting| fitting.meta.name != it.meta.name));
    let mut live: Vec<_> = fitting.iter().cloned().chain(retained).collect();
    priority::update_workload_priorities(cx, job, &mut live).await?;
    if let Some(fitting) = fitting {
        *fitting = live.swap_remove(0);
    }
    Ok(())
}

/// What releases before [`normalize_active_slices`] did. They expect no more than a slice and its replacement.
async fn newer_of_two(cx: &Ctx, slices: Vec<Workload>) -> Result<Workload, Error> {
    let too_many = |all: Vec<_>| Error::local(format!("unexpected number of matching workload slices: {}", all.len()));
    let [old, new] = <[Workload; 2]>::try_from(slices).map_err(too_many)?;
    let follows_admission = cx.has(KueueJobs::AdmittedSliceFinishesOld);
    let has_taken_over = follows_admission && new.is_reserved() && replaces(&new, &old);
    let is_evicted = (follows_admission && old.is_evicted())
        || (!cx.has(KueueJobs::PastEvictionIgnored) && old.status.conditions.find("Evicted").is_some());
    if !old.is_reserved() || is_evicted || has_taken_over {
        finish(cx, &old, OUT_OF_SYNC.0, OUT_OF_SYNC.1).await?;
    }
    if new.is_reserved() && !has_taken_over {
        return Err(Error::local("unexpected combination of old and new workload slices with reserved quota"));
    }
    Ok(new)
}

/// Keeps the latest slice with quota and its pending replacement, and finishes the rest.
async fn normalize_active_slices(cx: &Ctx, slices: Vec<Workload>) -> Result<Option<Workload>, Error> {
    let live = || slices.iter().filter(|slice| !slice.is_evicted());
    let follows_chain = cx.has(KueueJobs::SlicesOrderedByUid);
    let is_superseded = |old: &Workload| follows_chain && live().any(|new| new.is_reserved() && replaces(new, old));
    let reserving = live().rfind(|slice| slice.is_reserved() && !is_superseded(slice));
    let mut pending = live().filter(|new| !new.is_reserved() && reserving.is_some_and(|old| replaces(new, old)));
    let replacement = if follows_chain { pending.next() } else { pending.next_back() };
    let selected = replacement.or(reserving).or(live().next_back());
    for slice in slices.iter().filter(|slice| ![selected, reserving].contains(&Some(slice))) {
        let is_replaced = cx.has(KueueJobs::ReplacedSliceReason) && live().any(|new| replaces(new, slice));
        let (reason, message) = if is_replaced { REPLACED } else { OUT_OF_SYNC };
        finish(cx, slice, reason, message).await?;
    }
    Ok(selected.cloned())
}

/// Marks a new Workload as a slice, and as the replacement of the job's present one.
pub fn prepare_workload_slice(cx: &Ctx, job: Key, slice: &mut Workload) -> Result<(), Error> {
    if cx.has(KueueJobs::SlicesMarkedElastic) {
        slice.meta.annotations.insert(ELASTIC_JOB, "true");
    }
    let chain = match &slices_of(cx, job)[..] {
        [] => slice.meta.name,
        [old] => {
            slice.meta.annotations.insert(REPLACEMENT_FOR, old.key().path());
            marks::slice_name(&old.meta)
        }
        several => return Err(Error::local(format!("unexpected workload-slices count: {}", several.len()))),
    };
    if cx.has(KueueJobs::SliceChainNamed) {
        slice.meta.annotations.insert(SLICE_NAME, chain);
    }
    Ok(())
}
