//! Whether a run has passed one of its limits, or surely will.

use crate::{
    api::{Job, Object, Typed},
    apiserver::Read,
    events::{Cluster, Event, Insight},
    releases::Component,
    scenario::limits::{self, Limit},
};

#[inline]
pub fn exceeded(cluster: &Cluster, event: &Event, step_limit: u32) -> Option<Limit> {
    if cluster.steps() >= step_limit {
        return Some(Limit::Steps(step_limit));
    }
    if cluster.store.len() + cluster.workers.iter().map(|it| it.store.len()).sum::<usize>() > limits::OBJECTS {
        return Some(Limit::Objects);
    }
    // A job counts once it has a child of any kind, since an operator may fail before it makes the first Pod.
    let exchange = event.exchanges().next().filter(|exchange| exchange.before.is_none())?;
    let made = exchange.after.as_ref().filter(|it| !matches!(it, Object::Workload(_)))?;
    let owner = cluster.store.find(made.meta().controller_key()?)?;
    (owner.as_job()?.pods_wanted() > limits::PODS_PER_JOB.into()).then_some(Limit::Pods)
}

/// After the last step, a Job that has just reported steady progress towards more Pods than a cluster may store.
#[inline]
pub fn endless_job(cluster: &Cluster, event: &Event) -> Option<Limit> {
    let written = event.exchanges().next().filter(|_| event.is_in_tail)?;
    let job = cluster.store.find(written.key)?.to::<Job>()?;
    let left = job.spec.completions?.saturating_sub(job.status.succeeded);
    let is_steady = job.status.succeeded >= limits::STEADY_COMPLETIONS && job.spec.success_policy.is_none();
    (is_steady && usize::try_from(left).is_ok_and(|left| left > limits::OBJECTS))
        .then(|| Limit::Completions(job.key(), left))
}

/// Whether some controller may yet stop a Job by a timer.
pub fn has_deadline(insight: Option<&dyn Insight>) -> bool {
    insight.is_none_or(|insight| insight.agenda().any(|due| due.is_later && due.component != Component::Kubelet))
}
