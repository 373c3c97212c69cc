//! Stands in for the job of a bare Workload, as the runner of Kueue's scheduler benchmark does: finishes it once it
//! has been admitted for its runtime, and gives back its quota when it is evicted.
//!
//! That runner never says that Pods are ready. This one does where Kueue would otherwise act on the silence.

use std::time::Duration;

use super::kubelet::{RUNTIME, conclude, due, set_due, span};
use crate::{
    api::{Condition, Key, KueueConfig, Object, Stamp, Str, Typed, WAIT_FOR_PODS_READY, Workload},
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
pub enum WorkloadWait {
    Readiness,
    Finish,
    Release,
}

#[derive(Clone, Copy)]
pub struct Runner {
    /// A Workload that runs for this long gets the condition `PodsReady`.
    ready_from: Option<Duration>,
}

/// Adds the runner to the kubelet's process. Its watch costs steps, so only a scenario that needs it has it.
pub fn add(program: &mut Program, runner: Runner) {
    program.controller("workloads", move |cx, key| runner.reconcile(cx, key)).workers(usize::MAX).watch_if(
        move |_, event: WatchEvent<Workload>| runner.stage(event.before()) != runner.stage(event.after()),
        move |local, event| runner.schedule(local, event),
    );
}

fn runtime(workload: &Workload) -> Option<Duration> {
    span(&workload.meta.annotations.value(RUNTIME)).ok().flatten()
}

impl Runner {
    /// `programs` are all that the run will have.
    pub fn beside<'a>(programs: impl Iterator<Item = &'a Program>) -> Self {
        let configs =
            programs.filter(|it| it.release.component == Component::Kueue).map(Program::config::<KueueConfig>);
        let waits = configs.filter_map(|config| config.wait_for_pods_ready.as_ref());
        // Half the timeout leaves room for a late write.
        Self { ready_from: waits.map(|it| if it.block_admission { Duration::ZERO } else { it.timeout / 2 }).min() }
    }

    fn wait(self, workload: &Workload) -> Option<WorkloadWait> {
        let has_own_timeout = || workload.meta.annotations.contains(WAIT_FOR_PODS_READY);
        let is_long = |least| runtime(workload).is_none_or(|runtime| runtime >= least) || has_own_timeout();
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

    pub fn stage(self, workload: Option<&Workload>) -> Option<(Str, WorkloadWait)> {
        workload.and_then(|workload| Some((workload.meta.uid, self.wait(workload)?)))
    }

    /// How long a Workload waits for what it waits for now.
    pub fn delay(self, workload: &Workload) -> Option<Duration> {
        match self.wait(workload)? {
            WorkloadWait::Finish => runtime(workload),
            WorkloadWait::Readiness | WorkloadWait::Release => Some(Duration::ZERO),
        }
    }

    fn schedule(self, local: &mut Local, event: WatchEvent<Workload>) {
        set_due(local, event.object().key(), event.after().and_then(|workload| self.delay(workload)), false);
    }

    /// Ends what `seen` waits for. Work that ends just as it is evicted counts as evicted, and that is acted on next.
    pub fn change(self, seen: &Workload, now: Stamp) -> impl Fn(&mut Workload) + Send + Sync + use<> {
        let awaited = self.stage(Some(seen));
        move |stored| {
            if let Some((_, wait)) = awaited.filter(|_| self.stage(Some(stored)) == awaited) {
                end(stored, wait, now);
            }
        }
    }

    async fn reconcile(self, cx: Ctx, key: Key) -> Result<Next, Error> {
        let (Some(now), Some(workload)) = (due(&cx, key), cx.load::<Workload>(key)) else { return Ok(Next::Done) };
        if self.wait(&workload).is_none() {
            return Ok(Next::Done);
        }
        conclude(cx.edit(Part::Status, &workload, Lock::None, self.change(&workload, now)).await.map(drop))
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
