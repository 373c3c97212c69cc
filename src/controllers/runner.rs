//! Stands in for the job of a bare Workload, as the runner of Kueue's scheduler benchmark does: finishes it once it
//! has been admitted for its runtime, and gives back its quota when it is evicted.
//!
//! That runner never says that Pods are ready. This one does where Kueue would otherwise act on the silence.

use std::time::Duration;

use super::kubelet::{RUNTIME, conclude, due, set_due, span};
use crate::{
    api::{Condition, Key, KueueConfig, Object, Stamp, Typed, Workload},
    apiserver::{Error, Lock, Part},
    releases::Component,
    runtime::{Ctx, Local, Next, Program, WatchEvent},
};

const PODS_READY: &str = "PodsReady";

/// Whether it is a Workload with a runtime and no owner. Any other is left alone.
pub fn runs(object: &Object) -> bool {
    object.to().is_some_and(is_own)
}

fn is_own(workload: &Workload) -> bool {
    workload.meta.owner_references.is_empty() && workload.meta.annotations.contains(RUNTIME)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WorkloadWait {
    Readiness,
    Finish,
    Release,
}

#[derive(Clone, Copy)]
struct Runner {
    /// A Workload that runs for this long gets the condition `PodsReady`.
    ready_from: Option<Duration>,
}

/// Adds the runner to the kubelet's process. Its watch costs steps, so only a scenario that needs it has it.
/// `others` are all the programs that the run will have.
pub fn add<'a>(program: &mut Program, others: impl Iterator<Item = &'a Program>) {
    let configs = others.filter(|it| it.release.component == Component::Kueue).map(Program::config::<KueueConfig>);
    let waits = configs.filter_map(|config| config.wait_for_pods_ready.as_ref());
    // Half the timeout leaves room for a late write.
    let runner =
        Runner { ready_from: waits.map(|it| if it.block_admission { Duration::ZERO } else { it.timeout / 2 }).min() };
    let stage = move |workload: Option<&Workload>| workload.and_then(|it| Some((it.meta.uid, runner.wait(it)?)));
    program.controller("workloads", move |cx, key| runner.reconcile(cx, key)).workers(usize::MAX).watch_if(
        move |_, event: WatchEvent<Workload>| stage(event.before()) != stage(event.after()),
        move |local, event| runner.schedule(local, event),
    );
}

fn runtime(workload: &Workload) -> Option<Duration> {
    span(&workload.meta.annotations.value(RUNTIME)).ok().flatten()
}

impl Runner {
    fn wait(self, workload: &Workload) -> Option<WorkloadWait> {
        let is_long = |least| runtime(workload).is_none_or(|runtime| runtime >= least);
        if workload.status.admission.is_none() || workload.is_finished() || !is_own(workload) {
            None
        } else if workload.is_evicted() {
            Some(WorkloadWait::Release)
        } else if !workload.is_admitted() {
            None
        } else if !workload.status.conditions.is_true(PODS_READY) && self.ready_from.is_some_and(is_long) {
            Some(WorkloadWait::Readiness)
        } else {
            Some(WorkloadWait::Finish)
        }
    }

    fn schedule(self, local: &mut Local, event: WatchEvent<Workload>) {
        let delay = event.after().and_then(|workload| match self.wait(workload)? {
            WorkloadWait::Finish => runtime(workload),
            WorkloadWait::Readiness | WorkloadWait::Release => Some(Duration::ZERO),
        });
        set_due(local, event.object().key(), delay, false);
    }

    async fn reconcile(self, cx: Ctx, key: Key) -> Result<Next, Error> {
        let (Some(now), Some(workload)) = (due(&cx, key), cx.load::<Workload>(key)) else { return Ok(Next::Done) };
        let Some(awaited) = self.wait(&workload) else { return Ok(Next::Done) };
        // Work that ends just as it is evicted counts as evicted, and the event of that eviction is on its way here.
        let uid = workload.meta.uid;
        let change = move |stored: &mut Workload| {
            if stored.meta.uid == uid && self.wait(stored) == Some(awaited) {
                end(stored, awaited, now);
            }
        };
        conclude(cx.edit(Part::Status, &workload, Lock::None, change).await.map(drop))
    }
}

fn end(workload: &mut Workload, wait: WorkloadWait, now: Stamp) {
    let (observed_generation, was_admitted) = (workload.meta.generation, workload.is_admitted());
    let (was_ready, status) = (workload.status.conditions.is_true(PODS_READY), &mut workload.status);
    let mut set = |r#type, is_true, reason: &str, message: &str| {
        status
            .conditions
            .set(Condition { observed_generation, ..Condition::new(r#type, is_true, reason, message, now) })
    };
    if wait == WorkloadWait::Readiness {
        set(PODS_READY, true, "Started", "Its work has begun");
        return;
    }
    if wait == WorkloadWait::Finish {
        set("Finished", true, "Succeeded", "Its runtime has passed");
        return;
    }
    set("QuotaReserved", false, "Pending", "Its work has stopped after an eviction");
    if was_ready {
        set(PODS_READY, false, "WaitForStart", "Its work has stopped after an eviction");
    }
    if was_admitted {
        set("Admitted", false, "NoReservation", "The workload has no reservation");
    }
    status.admission = None;
}
