//! The Workload controller's reconcile.

use super::{timeouts, workload_events};
use crate::{
    api::{AdmissionCheckState, ClusterQueue, Key, Kind, LocalQueue, Meta, Stamp, Str, Typed, Workload, seconds, text},
    apiserver::{Error, Lock, Part},
    controllers::kueue::{
        cache::is_stopped,
        controller,
        queue::local_queue_of,
        state,
        workload::{
            CheckRules, Eviction, Stage, Stamper, apply_admission, checks_in, deactivated, evict, finalize_orphan,
        },
    },
    releases::{KueueCore, KueueGate, Release},
    runtime::{Ctx, Next, Program},
};

/// `Some` ends the reconcile.
type Step = Result<Option<Next>, Error>;

const DONE: Step = Ok(Some(Next::Done));

pub fn install(program: &mut Program) {
    let checks_owners = checks_owners(&program.release);
    let builder = workload_events::watch(controller(program, "workload", Kind::Workload, reconcile));
    let owners = [Kind::Job, Kind::JobSet, Kind::MPIJob, Kind::Pod].into_iter().filter(|_| checks_owners);
    owners.fold(builder, |builder, kind| builder.reads_metadata(kind));
    controller(program, workload_events::BACKOFF_TIMERS, Kind::Workload, workload_events::end_backoff);
}

fn checks_owners(release: &Release) -> bool {
    release.has(KueueCore::WorkloadFinishedOwnerUnseen)
        || release.has(KueueCore::OwnerCheckBehindGate) && release.has(KueueGate::FinishOrphanedWorkloads)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(workload) = cx.load::<Workload>(key) else { return Ok(Next::Done) };
    let result = Reconcile { cx: &cx, workload }.run().await;
    result.or_else(|error| error.ignore_not_found().map(|()| Next::Done))
}

struct Reconcile<'a> {
    cx: &'a Ctx,
    workload: Workload,
}

/// The queues of a Workload, as the informers and memory have them.
struct Queues {
    local: Option<LocalQueue>,
    /// Empty unless the queue manager knows the LocalQueue.
    name: Str,
    /// The ClusterQueue, unless the queue manager does not know it.
    cluster: Option<ClusterQueue>,
    is_active: bool,
}

impl Reconcile<'_> {
    async fn run(mut self) -> Result<Next, Error> {
        if self.finalize_if_orphaned().await? {
            return Ok(Next::Done);
        }
        if let Some(finished) = self.workload.status.conditions.find_true("Finished") {
            return timeouts::retain(self.cx, &self.workload, finished.last_transition_time).await;
        }
        if let Some(next) = self.sync_activity().await? {
            return Ok(next);
        }
        let Some(queues) = self.queues() else { return Ok(Next::Done) };
        if let Some(next) = self.follow_queues(&queues).await? {
            return Ok(next);
        }
        if self.sync_admitted(&queues).await? || !self.workload.is_reserved() {
            return Ok(Next::Done);
        }
        if self.evict_for_checks().await? || self.obey_stop_policies(&queues).await? {
            return Ok(Next::Done);
        }
        timeouts::enforce(self.cx, self.workload).await
    }

    /// Changes the admission fields, and writes them if that made a difference, which it returns.
    async fn patch(&mut self, change: impl FnOnce(Stamper, &mut Workload) -> bool) -> Result<bool, Error> {
        let is_changed = change(Stamper::of(self.cx), &mut self.workload);
        if is_changed {
            self.workload = apply_admission(self.cx, &self.workload, Lock::Version).await?;
        }
        Ok(is_changed)
    }

    async fn requeue(&mut self, reason: &str, message: &str) -> Step {
        self.patch(|stamper, workload| stamper.set(workload, "Requeued", true, reason, message)).await?;
        DONE
    }

    async fn evict(&self, reason: &'static str, cause: Str, message: Str) -> Result<(), Error> {
        evict(self.cx, self.workload.clone(), Eviction { reason, cause, message }, Lock::Version).await.map(drop)
    }

    async fn set_inactive(&mut self) -> Result<(), Error> {
        self.workload.spec.active = Some(false);
        self.cx.update(&self.workload).await.map(drop)
    }

    /// `isOrphanedWorkload` and `isControllerOwnerGone`.
    async fn finalize_if_orphaned(&self) -> Result<bool, Error> {
        let (cx, meta) = (self.cx, &self.workload.meta);
        let is_orphan = match meta.controller() {
            _ if meta.is_deleting() => meta.owner_references.is_empty(),
            Some(owner) if checks_owners(cx.release()) => {
                let key = owner.key(meta.namespace);
                !matches!(key.kind, Kind::Other(_)) && cx.find_metadata(key).is_none_or(|it| it.meta().uid != owner.uid)
            }
            _ => {
                meta.owner_references.is_empty()
                    && self.workload.job_uid().is_some()
                    && !self.workload.is_finished()
                    && cx.has(KueueCore::OwnerlessWorkloadFinished)
                    && cx.has(KueueGate::FinishOrphanedWorkloads)
            }
        };
        if is_orphan {
            finalize_orphan(cx, &self.workload, true).await?;
        }
        Ok(is_orphan)
    }

    /// Deactivation, reactivation, and the end of a requeue backoff.
    async fn sync_activity(&mut self) -> Step {
        if let Some(at) = self.requested_retry() {
            self.workload.status.requeue_state.get_or_insert_default().requeue_at = Some(at);
            return self.patch(|_, _| true).await.and(DONE);
        }
        if !self.workload.is_active() {
            return self.deactivate().await;
        }
        if self.workload.status.conditions.is_true("DeactivationTarget") {
            return self.set_inactive().await.and(DONE);
        }
        let reason = self.workload.held_back_by().unwrap_or_default();
        let is_backing_off =
            reason == "PodsReadyTimeout" || reason == "AdmissionCheck" && self.cx.has(KueueCore::CheckEvictionBacksOff);
        let queues_when_due = self.cx.has(KueueCore::DelayedCheckRetries);
        if let Some(at) = self.workload.requeue_at().filter(|_| is_backing_off || queues_when_due) {
            let left = at.time() - self.cx.now();
            if !left.is_zero() {
                return Ok(Some(Next::After(left)));
            }
            let is_due = queues_when_due && self.workload.stage() == Stage::Pending;
            if is_due || is_backing_off {
                self.workload.status.requeue_state.get_or_insert_default().requeue_at = None;
            }
            if is_due {
                self.patch(|_, _| true).await?;
                state::effect(self.cx, |state, local| {
                    workload_events::enqueue_as_is(state, local, self.workload.clone())
                });
                return DONE;
            }
        }
        if is_backing_off {
            self.requeue("BackoffFinished", "The workload backoff was finished").await
        } else if reason == deactivated(self.cx.release())
            || reason == "InactiveWorkload" && self.cx.has(KueueCore::OldDeactivationReasonRead)
        {
            self.requeue("Reactivated", "The workload was reactivated").await
        } else {
            Ok(None)
        }
    }

    /// `NeedsRequeueAtUpdate`: the latest time that a check in `Retry` asks for, if `requeueAt` is earlier.
    fn requested_retry(&self) -> Option<Stamp> {
        let due = |check: &AdmissionCheckState| {
            Some(check.last_transition_time.time() + seconds(check.requeue_after_seconds?))
        };
        let latest = checks_in(&self.workload, "Retry").filter_map(due).max()?;
        let is_new = self.cx.has(KueueCore::DelayedCheckRetries) && Some(latest.stamp()) > self.workload.requeue_at();
        (is_new && latest > self.cx.now()).then(|| latest.stamp())
    }

    /// Evicts an inactive Workload, and clears what would outlive its reactivation.
    async fn deactivate(&mut self) -> Step {
        let (cx, status) = (self.cx, &self.workload.status);
        let is_evicted = self.workload.is_evicted();
        if is_evicted && status.requeue_state.is_none() {
            return Ok(None);
        }
        let target = status.conditions.find("DeactivationTarget").map(|target| (target.reason, target.message));
        self.workload.status.conditions.unset("DeactivationTarget");
        self.workload.status.requeue_state = None;
        if is_evicted {
            return cx.patch(Part::Status, &self.workload).await.and(DONE);
        }
        let (cause, message) = match target {
            Some((cause, why)) => (cause, text!("The workload is deactivated due to {why}")),
            None => (Str::EMPTY, "The workload is deactivated".into()),
        };
        self.evict(deactivated(cx.release()), cause, message).await.and(DONE)
    }

    /// `None` if the queue manager knows a ClusterQueue that the informer no longer has.
    fn queues(&self) -> Option<Queues> {
        let key = local_queue_of(&self.workload);
        let (name, is_known, is_active) = state::read(self.cx, |state, _| {
            let name = state.queues.target(key).unwrap_or_default();
            (name, state.queues.cluster_queue_for(&self.workload).is_some(), state.quota.is_active(name))
        });
        let cluster = if is_known { Some(self.cx.named::<ClusterQueue>(name)?) } else { None };
        Some(Queues { local: self.cx.load(key), name, cluster, is_active })
    }

    /// Restarted queues, admission gates, and the ClusterQueue's list of checks.
    async fn follow_queues(&mut self, queues: &Queues) -> Step {
        let reason = self.workload.held_back_by().unwrap_or_default();
        if reason == "LocalQueueStopped"
            && queues.local.as_ref().is_some_and(|queue| !is_stopped(queue.spec.stop_policy))
        {
            return self.requeue("LocalQueueRestarted", "The LocalQueue was restarted after being stopped").await;
        }
        if self.sync_admission_gates().await? {
            return DONE;
        }
        let Some(queue) = &queues.cluster else { return Ok(None) };
        if reason == "ClusterQueueStopped" && !is_stopped(queue.spec.stop_policy) {
            return self.requeue("ClusterQueueRestarted", "The ClusterQueue was restarted after being stopped").await;
        }
        let required = CheckRules(&queue.spec).required(&self.workload, self.cx.release());
        let present = self.workload.status.admission_checks.clone();
        if present.len() == required.len() && present.iter().all(|check| required.contains(&check.name)) {
            return Ok(None);
        }
        let last_transition_time = self.cx.now().stamp();
        let pending =
            |name| AdmissionCheckState { name, state: "Pending".into(), last_transition_time, ..Default::default() };
        let state = |name| present.iter().find(|check| check.name == name).cloned().unwrap_or_else(|| pending(name));
        self.workload.status.admission_checks = required.into_iter().map(state).collect();
        self.cx.update_status(&self.workload).await.and(DONE)
    }

    /// `mayUpdateConditionForAdmissionGatedBy`.
    async fn sync_admission_gates(&mut self) -> Result<bool, Error> {
        let is_shown =
            self.workload.status.conditions.find("QuotaReserved").is_some_and(|it| it.reason == "AdmissionGated");
        match self.workload.admission_gates(self.cx.release()) {
            Some(gates) if !is_shown => {
                self.patch(|it, workload| {
                    it.unreserve(workload, "AdmissionGated", text!("Admission is gated by: {gates}"))
                })
                .await?;
                self.cx.event(
                    self.workload.key(),
                    "AdmissionGated",
                    format_args!("Workload admission is gated by: {gates}"),
                );
            }
            None if is_shown && self.cx.has(KueueGate::AdmissionGatedBy) => {
                let message = "AdmissionGatedBy cleared, waiting for quota reservation";
                self.patch(|stamper, workload| stamper.unreserve(workload, "Pending", message)).await?;
                self.cx.event(
                    self.workload.key(),
                    "AdmissionGateCleared",
                    "Admission gate cleared, workload is now admissible",
                );
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Says which queue keeps a pending Workload out, and admits a reserved one whose checks are ready.
    /// Returns whether that ends the reconcile.
    async fn sync_admitted(&mut self, queues: &Queues) -> Result<bool, Error> {
        if self.workload.is_admitted() {
            return Ok(false);
        }
        if !self.workload.is_reserved() {
            let Some(message) = queues.blocker(self.workload.spec.queue_name) else { return Ok(true) };
            return self.patch(|stamper, workload| stamper.unreserve(workload, "Inadmissible", message)).await;
        }
        if !self.patch(|stamper, workload| stamper.sync_admitted(workload)).await? {
            return Ok(false);
        }
        let reserved_at = self.workload.status.conditions.find("QuotaReserved").map(|it| it.last_transition_time);
        let wait = (self.cx.now() - reserved_at.unwrap_or_default().time()).as_secs_f64();
        let queue = self.workload.admitted_to().unwrap_or_default();
        let message = format_args!("Admitted by ClusterQueue {queue}, wait time since reservation was {wait:.0}s");
        self.cx.event(self.workload.key(), "Admitted", message);
        Ok(!self.cx.has(KueueCore::AdmittedSyncContinues))
    }

    /// `reconcileCheckBasedEviction`.
    async fn evict_for_checks(&mut self) -> Result<bool, Error> {
        let (cx, workload) = (self.cx, self.workload.clone());
        let names_checks = cx.has(KueueCore::CheckMessagesNamed);
        if workload.is_evicted() {
            return Ok(false);
        }
        if let Some(first) = checks_in(&workload, "Rejected").next() {
            let names = Vec::from_iter(checks_in(&workload, "Rejected").map(|check| check.name.as_str())).join(",");
            let why = if names_checks {
                list_checks(&workload, "Rejected")
            } else {
                format!("Admission check(s): {names}, were rejected")
            };
            if cx.has(KueueCore::RejectionTargetsDeactivation) {
                self.patch(|it, workload| it.set(workload, "DeactivationTarget", true, "AdmissionCheck", why.as_str()))
                    .await?;
            } else {
                self.set_inactive().await?;
            }
            let message = if names_checks {
                format!("Deactivated due to {why}")
            } else {
                format!(
                    "Deactivating workload because AdmissionCheck for {} was Rejected: {}",
                    first.name, first.message
                )
            };
            cx.event(workload.key(), "AdmissionCheckRejected", message);
            return Ok(true);
        }
        if checks_in(&workload, "Retry").next().is_none() {
            return Ok(false);
        }
        let message = if names_checks {
            text!("Evicted due to {}", list_checks(&workload, "Retry"))
        } else {
            "At least one admission check is false".into()
        };
        self.evict("AdmissionCheck", Str::EMPTY, message).await.map(|()| true)
    }

    /// `reconcileOnLocalQueueActiveState` and then `reconcileOnClusterQueueActiveState`.
    async fn obey_stop_policies(&mut self, queues: &Queues) -> Result<bool, Error> {
        let local = queues.local.as_ref().map(|queue| (&queue.meta, queue.spec.stop_policy));
        let cluster = queues.cluster.as_ref().map(|queue| (&queue.meta, queue.spec.stop_policy));
        Ok(self.obey(("LocalQueue", "LocalQueueStopped"), self.workload.spec.queue_name, local).await?
            || self.obey(("ClusterQueue", "ClusterQueueStopped"), queues.name, cluster).await?)
    }

    /// An admitted Workload is evicted only by a drain. One that is only reserved gives way to any stop.
    async fn obey(
        &mut self,
        (kind, reason): (&str, &'static str),
        name: Str,
        queue: Option<(&Meta, Str)>,
    ) -> Result<bool, Error> {
        if self.workload.is_admitted() {
            let is_drained = queue.is_some_and(|(_, policy)| policy == "HoldAndDrain") && !self.workload.is_evicted();
            if is_drained {
                self.evict(reason, Str::EMPTY, text!("The {kind} is stopped")).await?;
            }
            return Ok(is_drained);
        }
        let state = match queue.filter(|(meta, _)| !meta.is_deleting()) {
            None => "terminating or missing",
            Some((_, policy)) if is_stopped(policy) => "stopped",
            Some(_) => return Ok(false),
        };
        self.patch(|stamper, workload| stamper.unreserve(workload, "Inadmissible", text!("{kind} {name} is {state}")))
            .await
    }
}

impl Queues {
    /// `getQueueBlocker`.
    fn blocker(&self, local_name: Str) -> Option<Str> {
        match &self.local {
            None => Some(text!("LocalQueue {local_name} doesn't exist")),
            Some(queue) if is_stopped(queue.spec.stop_policy) => Some(text!("LocalQueue {local_name} is inactive")),
            _ if self.cluster.is_none() => Some(text!("ClusterQueue {} doesn't exist", self.name)),
            _ => (!self.is_active).then(|| text!("ClusterQueue {} is inactive", self.name)),
        }
    }
}

/// `buildAdmissionChecksMessage`.
fn list_checks(workload: &Workload, state: &str) -> String {
    let describe = |AdmissionCheckState { name, message, .. }: &AdmissionCheckState| {
        if message.is_empty() { format!("{name:?}") } else { format!("{name:?} ({message})") }
    };
    let mut checks = Vec::from_iter(checks_in(workload, state).map(describe));
    checks.sort_unstable();
    format!("AdmissionCheck{} in {state} state: {}", if checks.len() > 1 { "s" } else { "" }, checks.join("; "))
}
