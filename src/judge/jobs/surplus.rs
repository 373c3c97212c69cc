//! A Pod too many for an unfinished Job. Kubernetes documents that a restart or a stale cache can cause one, so it
//! breaks no invariant, and is shown as a note.

use super::family;
use crate::{
    api::{Job, Pod, Typed},
    events::Exchange,
    judge::{context::CheckContext, finding::several},
    releases::Component,
};

/// Describes a Pod that the Job controller has just created, if its Job had no use for it.
pub fn note(cx: &CheckContext, exchange: &Exchange) -> Option<String> {
    let is_new = exchange.before.is_none() && exchange.is_by(Component::ControllerManager);
    let pod = exchange.new_version::<Pod>().filter(|_| is_new)?;
    let job = family::owner(cx.store, &pod.meta)?.to::<Job>().filter(|job| !job.is_finished())?;
    let tally = cx.past.tallies.of(&job.meta)?;
    // An Indexed Job that has been resized may have forgotten successes.
    let completions = job.spec.completions.filter(|_| !job.spec.is_indexed() || job.meta.generation == 1);
    let left = completions.map_or(i64::MAX, |completions| i64::from(completions) - tally.succeeded);
    let needed = left.min(job.spec.parallelism.unwrap_or(1).into()).max(0);
    // The tally spares nearly every creation a pass over the Pods, but it still counts those that the Job has let go.
    if tally.pods - tally.succeeded - tally.lost < needed {
        return None;
    }
    let active = family::dependents::<Pod>(cx.store, job).filter(|it| it.is_active()).count();
    (active as i64 > needed).then(|| {
        let (sent, active) = (cx.sent(exchange), several(active, "active Pod"));
        format!(
            "{sent}, which gave {} {active} where it needed {needed}. Kubernetes allows a surplus Pod after a restart \
             or a stale read.",
            job.key()
        )
    })
}
