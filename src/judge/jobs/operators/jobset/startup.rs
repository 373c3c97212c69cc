//! The order in which `startupPolicy` and `dependsOn` let a JobSet's Jobs start.

use super::{flag_policy, replicated};
use crate::{
    api::{Job, JobSet, ReplicatedJob, Str, Typed},
    events::Exchange,
    judge::{
        context::CheckContext,
        jobs::{family, tally::JobTally},
    },
    releases::{Component, JobSetBehaviour},
};

pub fn is_ready(job: &Job) -> bool {
    job.status.succeeded.saturating_add(job.status.ready.unwrap_or(0)) >= job.spec.pod_count()
}

fn is_complete(job: &Job) -> bool {
    job.status.conditions.is_true("Complete")
}

/// The replicated jobs that one waits for, each with whether it must be complete rather than ready.
fn awaited(set: &JobSet, name: Str) -> impl Iterator<Item = (&ReplicatedJob, bool)> {
    let earlier = set.spec.replicated_jobs.iter().take_while(move |it| set.starts_in_order() && it.name != name);
    let dependencies = set.replicated_job(name).into_iter().flat_map(|own| &own.depends_on);
    let named = dependencies.filter_map(|it| Some((set.replicated_job(it.name)?, it.status == "Complete")));
    earlier.map(|earlier| (earlier, false)).chain(named)
}

/// The replicated jobs whose turn has come, as these Jobs are now.
pub fn due<'a>(set: &'a JobSet, children: &[&Job]) -> Vec<&'a ReplicatedJob> {
    let is_reached = |(awaited, must_complete): (&ReplicatedJob, bool)| {
        let jobs = children.iter().filter(|job| replicated(job) == awaited.name);
        let reached = jobs.filter(|job| is_complete(job) || !must_complete && !job.is_finished() && is_ready(job));
        reached.count() as i64 == i64::from(awaited.count())
    };
    // An in-order start passes over Jobs of no Pods, which are ready from the beginning.
    let is_passed_over = |it: &ReplicatedJob| set.starts_in_order() && it.template.spec.pod_count() == 0;
    set.spec.replicated_jobs.iter().filter(|it| !is_passed_over(it) && awaited(set, it.name).all(is_reached)).collect()
}

/// Judges a Job that has just been created or resumed, by what its predecessors have ever reached.
pub fn check(cx: &CheckContext, exchange: &Exchange, set: &JobSet, job: &Job, tally: &JobTally) {
    let (field, behaviour) = match set.starts_in_order() {
        true if job.spec.is_suspended() => return,
        true => ("startupPolicy", JobSetBehaviour::StartupPolicy),
        false => ("dependsOn", JobSetBehaviour::DependsOn),
    };
    let may_have_been_ready = |job: &Job| {
        let own = cx.past.tallies.of(&job.meta).filter(|_| !job.spec.is_foreign() && job.meta.generation < 3);
        job.is_finished() || own.is_none_or(|own| own.started >= job.spec.pod_count().into())
    };
    let has_run = tally.started + tally.complete_jobs + tally.failed_jobs > 0;
    for (awaited, must_complete) in awaited(set, replicated(job)).filter(|_| cx.has(Component::JobSet, behaviour)) {
        let jobs = Vec::from_iter(family::dependents::<Job>(cx.store, set).filter(|it| replicated(it) == awaited.name));
        // A Job that is missing may have been deleted after it got there.
        let is_missing = (jobs.len() as i64) < awaited.count().into() && !has_run;
        if is_missing
            || !jobs.into_iter().all(|it| if must_complete { is_complete(it) } else { may_have_been_ready(it) })
        {
            let state = if must_complete { "complete" } else { "ready" };
            flag_policy(
                cx,
                exchange,
                set.key(),
                field,
                &format!("the Jobs of {} had never all been {state}", awaited.name),
            );
        }
    }
}
