//! Stands in for the job of a bare Workload, as the runner of Kueue's scheduler benchmark does: finishes it once it
//! has been admitted for its runtime, and gives back its quota when it is evicted.

use std::time::Duration;

use super::kubelet::{RUNTIME, conclude, due, set_due, span};
use crate::{
    api::{Condition, Key, Object, Stamp, Str, Typed, Workload},
    apiserver::{Error, Lock, Part},
    runtime::{Ctx, Local, Next, Program, WatchEvent},
};

/// Whether it is a Workload with a runtime and no owner. Any other is left alone.
pub fn runs(object: &Object) -> bool {
    object.to().is_some_and(is_own)
}

fn is_own(workload: &Workload) -> bool {
    workload.meta.owner_references.is_empty() && workload.meta.annotations.contains(RUNTIME)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkloadWait {
    Finish,
    Release,
}

fn wait(workload: &Workload) -> Option<WorkloadWait> {
    if workload.status.admission.is_none() || workload.is_finished() || !is_own(workload) {
        None
    } else if workload.is_evicted() {
        Some(WorkloadWait::Release)
    } else {
        workload.is_admitted().then_some(WorkloadWait::Finish)
    }
}

fn stage(workload: Option<&Workload>) -> Option<(Str, WorkloadWait)> {
    workload.and_then(|workload| Some((workload.meta.uid, wait(workload)?)))
}

/// Adds the runner to the kubelet's process. Its watch costs steps, so only a scenario that needs it has it.
pub fn add(program: &mut Program) {
    program
        .controller("workloads", reconcile)
        .workers(usize::MAX)
        .watch_if(|_, event: WatchEvent<Workload>| stage(event.before()) != stage(event.after()), schedule);
}

fn schedule(local: &mut Local, event: WatchEvent<Workload>) {
    let key = event.object().key();
    let delay = event.after().and_then(wait).and_then(|wait| match wait {
        WorkloadWait::Finish => span(&event.object().meta.annotations.value(RUNTIME)).ok().flatten(),
        WorkloadWait::Release => Some(Duration::ZERO),
    });
    set_due(local, key, delay, false);
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let (Some(now), Some(workload)) = (due(&cx, key), cx.load::<Workload>(key)) else { return Ok(Next::Done) };
    let Some(awaited) = wait(&workload) else { return Ok(Next::Done) };
    // Work that ends just as it is evicted counts as evicted, and the event of that eviction is on its way here.
    let uid = workload.meta.uid;
    let change = move |stored: &mut Workload| {
        if stored.meta.uid == uid && wait(stored) == Some(awaited) {
            end(stored, awaited, now);
        }
    };
    conclude(cx.edit(Part::Status, &workload, Lock::None, change).await.map(drop))
}

fn end(workload: &mut Workload, wait: WorkloadWait, now: Stamp) {
    let (observed_generation, was_admitted) = (workload.meta.generation, workload.is_admitted());
    let status = &mut workload.status;
    let mut set = |r#type, is_true, reason: &str, message: &str| {
        status
            .conditions
            .set(Condition { observed_generation, ..Condition::new(r#type, is_true, reason, message, now) })
    };
    if wait == WorkloadWait::Finish {
        set("Finished", true, "Succeeded", "Its runtime has passed");
        return;
    }
    set("QuotaReserved", false, "Pending", "Its work has stopped after an eviction");
    if was_admitted {
        set("Admitted", false, "NoReservation", "The workload has no reservation");
    }
    status.admission = None;
}
