//! The job reconciler, the job webhooks and the integrations that they serve.
//!
//! A kind of job implements [`GenericJob`], and one reconciler does the rest. A Pod group, which is many objects,
//! implements the wider `ComposableJob` instead. The kinds that cannot be suspended are in `serving`.

mod admitted;
mod awaited;
mod batch;
mod build;
mod composable;
mod elastic;
mod ensure;
pub mod gates;
mod generic;
mod jobset;
mod known_fields;
mod marks;
mod mpijob;
mod pod;
mod podset;
mod priority;
mod progress;
mod reconciler;
mod scope;
mod serving;
mod status;
mod timeouts;
mod topology_request;
mod unscheduled;
mod webhook;

use self::generic::GenericJob;
pub use self::{
    admitted::from_assignment,
    awaited::{Awaited, beliefs},
    webhook::rules::check_admission_gates,
};
pub use self::{
    batch::GENERATED_LABELS,
    marks::{PREBUILT_WORKLOAD, prebuilt_workload_name_for},
};
use crate::{
    api::{Job, Kind, KueueConfig, OfKind, Typed, Workload},
    apiserver::{Index, Read},
    kinds::with_job_kinds,
    releases::{KueueJobs, Release},
    runtime::{Cache, Local, Program, WatchEvent},
};

/// What Kueue adds for one kind of job.
trait Integration: OfKind {
    fn install(program: &mut Program);

    /// Drops the fields that the Go types in this release of Kueue lack, from a job that it writes.
    fn forget(&mut self, _release: &Release) {}
}

impl<J: GenericJob> Integration for J {
    fn install(program: &mut Program) {
        integrate::<J>(program);
    }

    fn forget(&mut self, release: &Release) {
        self.forget_unknown_fields(release);
    }
}

/// `kinds` are the optional kinds that the cluster has.
pub fn install(program: &mut Program, kinds: &[Kind]) {
    program.forget = Some(known_fields::forget);
    macro_rules! integrate_each {
        ($($kind:ident),*) => {$(
            if !Kind::$kind.is_on_demand() || kinds.contains(&Kind::$kind) && program.config::<KueueConfig>().integrates(Kind::$kind) {
                <crate::api::$kind as Integration>::install(program);
            }
        )*};
    }
    with_job_kinds!(integrate_each);
    pod::install(program);
    elastic::install(program);
    unscheduled::install(program);
}

/// Adds a kind's reconciler and webhooks, if the configuration lists its framework.
fn integrate<J: GenericJob>(program: &mut Program) {
    if !program.config::<KueueConfig>().integrates(J::KIND) {
        if J::KIND == Kind::Job && !program.release.has(KueueJobs::DisabledJobWebhookInert) {
            webhook::install::<J>(program, webhook::default_without_options);
        }
        return;
    }
    webhook::install::<J>(program, webhook::default);
    let is_relevant = |_: &Cache, event: WatchEvent<Workload>| {
        let mut owners = event.before().into_iter().chain(event.after()).filter_map(|it| it.meta.controller());
        owners.any(|owner| J::KIND == Kind::Job || owner.kind == J::KIND.name())
    };
    let ungates = elastic::is_ungated_by_job_reconciler(&program.release);
    let controller = super::manager::controller(program, J::CONTROLLER, J::KIND, reconciler::reconcile::<J>)
        .reconciles::<J>()
        .watch_if(is_relevant, on_workload::<J>)
        .reads(Kind::PriorityClass);
    if ungates {
        controller.reads(Kind::Pod);
    }
}

/// `Owns(&Workload{})`, and for batch/Job also `parentWorkloadHandler`, which queues the children of the owner.
fn on_workload<J: GenericJob>(local: &mut Local, event: WatchEvent<Workload>) {
    let [was, is] = [event.before(), event.after()].map(|it| it.and_then(|it| it.meta.controller_key()));
    for owner in is.into_iter().chain(was.filter(|_| was != is)).filter(|owner| owner.kind == J::KIND) {
        local.enqueue_request(owner);
    }
    let Some(parent) = is.filter(|_| J::KIND == Kind::Job) else { return };
    let (cache, uid) = (local.cache, event.object().meta.controller().map(|owner| owner.uid));
    for child in cache.select::<Job>(Index::Owner(parent)) {
        if child.meta.owner_references.iter().any(|owner| Some(owner.uid) == uid) {
            local.own_queue().add(child.key());
        }
    }
}
