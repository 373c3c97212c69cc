//! The TTL-after-finished controller, from `pkg/controller/ttlafterfinished`.

use crate::{
    api::{Job, Key, Time, Typed, seconds},
    apiserver::{DeleteOptions, Error, Propagation},
    runtime::{Ctx, Local, Next, WatchEvent},
};

/// When a finished Job is to be deleted. It does not matter who manages the Job.
pub fn expiry(job: &Job) -> Option<Time> {
    let ttl = job.spec.ttl_seconds_after_finished.filter(|_| !job.meta.is_deleting())?;
    let conditions = &job.status.conditions;
    let finished = conditions.find_true("Complete").or(conditions.find_true("Failed"))?.last_transition_time;
    (finished != Default::default()).then(|| finished.time() + seconds(ttl))
}

pub fn on_job(local: &mut Local, event: WatchEvent<Job>) {
    local.own_queue().add(event.object().key());
}

/// The TTL may have been changed, so the stored Job has the last word.
pub async fn process_job(cx: Ctx, key: Key) -> Result<Next, Error> {
    let reprieve = |job: &Job| match expiry(job).map(|at| at - cx.now()) {
        None => Some(Next::Done),
        Some(left) => (!left.is_zero()).then_some(Next::After(left)),
    };
    if let Some(next) = cx.load(key).map_or(Some(Next::Done), |job| reprieve(&job)) {
        return Ok(next);
    }
    let fresh: Job = match cx.fetch(key).await {
        Ok(job) => job,
        Err(error) => return error.ignore_not_found().map(|()| Next::Done),
    };
    if let Some(next) = reprieve(&fresh) {
        return Ok(next);
    }
    let options = DeleteOptions { uid: Some(fresh.meta.uid), ..DeleteOptions::propagating(Propagation::Foreground) };
    cx.delete(key, options).await.map(|()| Next::Done)
}
