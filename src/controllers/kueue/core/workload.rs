//! The Workload controller's reconcile.

use super::{timeouts, unadmitted::WorkloadQueues, workload_events};
use crate::{
    api::{
        AdmissionCheckState, ClusterQueue, Key, Kind, Meta, PreemptionGateState, Stamp, Str, Typed, Workload, seconds,
        text,
    },
    apiserver::{Error, Lock, Part},
    controllers::kueue::{
        cache::is_stopped,
        manager::{controller, leader_aware},
        queue::{SECOND_PASS_TIMERS, local_queue_of},
        state,
        workload::{
            CheckRules, Eviction, LifecycleStatus, StatusWriter, UnadmittedReason, adjust_resources, deactivated,
            evict, finalize_orphaned_workload, matching_checks, patch_admission_status, rejection_messages,
            retry_message, update_status,
        },
    },
    kinds,
    releases::{KueueCore, KueueGate, Release},
    runtime::{Ctx, Next, Program, Standby},
};

/// `Some` ends the reconcile.
type MaybeDone = Result<Option<Next>, Error>;

const DONE: MaybeDone = Ok(Some(Next::Done));

pub fn install(program: &mut Program) {
    let checks_owners = checks_owners(&program.release);
    let builder = workload_events::watch(leader_aware(program, "workload", Kind::Workload, reconcile));
    let owners = kinds::job_kinds().filter(|kind| kind.is_batch_job()).chain([Kind::Pod]).filter(|_| checks_owners);
    owners.fold(builder, |builder, kind| builder.reads_metadata(kind));
    controller(program, workload_events::BACKOFF_TIMERS, Kind::Workload, workload_events::end_backoff)
        .on_standby(Standby::Works);
    controller(program, SECOND_PASS_TIMERS, Kind::Workload, workload_events::begin_second_pass)
        .on_standby(Standby::Works);
}

fn checks_owners(release: &Release) -> bool {
    !release.has(KueueCore::NoUngatedOwnerCheck)
        || !release.has(KueueCore::NoGatedOwnerCheck) && release.has(KueueGate::FinishOrphanedWorkloads)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(workload) = cx.load::<Workload>(key) else {
        if !cx.has(KueueCore::StandbyForgetsDeletedWorkloads) {
            state::effect(&cx, |state, local| workload_events::delete_workload_from_caches(state, local, key));
        }
        return Ok(Next::Done);
    };
    let result = WorkloadReconciler { cx: &cx, workload }.run().await;
    result.or_else(|error| error.ignore_not_found().map(|()| Next::Done))
}

struct WorkloadReconciler<'a> {
    cx: &'a Ctx,
    workload: Workload,
}

impl WorkloadReconciler<'_> {
    async fn run(mut self) -> Result<Next, Error> {
        if self.finalize_if_orphaned().await? {
            return Ok(Next::Done);
        }
        if self.cx.has(KueueGate::MultiKueueOrchestratedPreemption) {
            self.sync_preemption_gate_states().await?;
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
        if self.reconcile_check_based_eviction().await? || self.obey_stop_policies(&queues).await? {
            return Ok(Next::Done);
        }
        timeouts::enforce(self.cx, self.workload).await
    }

    async fn sync_preemption_gate_states(&mut self) -> Result<(), Error> {
        let (gates, states) = (&self.workload.spec.preemption_gates, &self.workload.status.preemption_gates);
        let kept = states.iter().filter(|state| gates.iter().any(|gate| gate.name == state.name)).cloned();
        let added = gates.iter().filter(|gate| states.iter().all(|state| state.name != gate.name)).map(|gate| {
            let (name, position, last_transition_time) = (gate.name, "Closed".into(), self.cx.now().stamp());
            PreemptionGateState { name, position, last_transition_time, ..Default::default() }
        });
        let synced = Vec::from_iter(kept.chain(added));
        if synced[..] != states[..] {
            self.workload.status.preemption_gates = synced.into_iter().collect();
            self.workload = patch_admission_status(self.cx, &self.workload, Lock::Version).await?;
        }
        Ok(())
    }

    /// Changes the admission fields, and writes them if that made a difference, which it returns.
    async fn patch(&mut self, change: impl FnOnce(StatusWriter, &mut Workload) -> bool) -> Result<bool, Error> {
        let is_changed = change(StatusWriter::of(self.cx), &mut self.workload);
        if is_changed {
            self.workload = patch_admission_status(self.cx, &self.workload, Lock::Version).await?;
        }
        Ok(is_changed)
    }

    async fn requeue(&mut self, reason: &str, message: &str) -> MaybeDone {
        self.patch(|writer, workload| writer.set(workload, "Requeued", true, reason, message)).await?;
        DONE
    }

    async fn evict(&self, reason: &'static str, cause: Str, message: Str) -> Result<(), Error> {
        evict(self.cx, self.workload.clone(), Eviction { reason, cause, message }, Lock::Version).await.map(drop)
    }

    async fn set_inactive(&mut self) -> Result<(), Error> {
        self.workload.spec.active = Some(false);
        if self.cx.has(KueueCore::DeactivationByPatch) {
            return self.cx.patch(Part::Main, &self.workload).await.map(drop);
        }
        self.cx.update(&self.workload).await.map(drop)
    }

    /// `isOrphanedWorkload` and `isControllerOwnerGone`. Returns whether that ends the reconcile.
    async fn finalize_if_orphaned(&mut self) -> Result<bool, Error> {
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
                    && cx.has(KueueCore::OwnerlessWorkloadFinished)
                    && cx.has(KueueGate::FinishOrphanedWorkloads)
            }
        };
        if !is_orphan {
            return Ok(false);
        }
        // A Workload that has only lost its owner references goes on to its retention.
        let goes_on = meta.owner_references.is_empty() && !meta.is_deleting();
        let finalized = finalize_orphaned_workload(cx, &self.workload, true).await?;
        Ok(finalized.filter(|_| goes_on).map(|workload| self.workload = workload).is_none())
    }

    /// Deactivation, reactivation, and the end of a requeue backoff.
    async fn sync_activity(&mut self) -> MaybeDone {
        if let Some(at) = self.needs_requeue_at_update() {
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
            let is_due = queues_when_due && self.workload.lifecycle_status() == LifecycleStatus::Pending;
            if is_due || is_backing_off {
                self.workload.status.requeue_state.get_or_insert_default().requeue_at = None;
            }
            if is_due {
                self.patch(|_, _| true).await?;
                state::effect(self.cx, |state, local| {
                    let adjusts = local.has(KueueCore::BackoffRequeueAdjusted);
                    let workload =
                        if adjusts { adjust_resources(local, &self.workload) } else { self.workload.clone() };
                    workload_events::add_or_update_workload(state, local, workload)
                });
                return DONE;
            }
        }
        if is_backing_off {
            self.requeue("BackoffFinished", "The workload backoff was finished").await
        } else if reason == deactivated(self.cx.release())
            || reason.starts_with("DeactivatedDueTo") && self.cx.has(KueueCore::ReactivatedAfterAnyCause)
            || reason == "InactiveWorkload" && !self.cx.has(KueueCore::OldDeactivationReasonIgnored)
        {
            self.requeue("Reactivated", "The workload was reactivated").await
        } else {
            Ok(None)
        }
    }

    /// The latest time that a check in `Retry` asks for, if `requeueAt` is earlier.
    fn needs_requeue_at_update(&self) -> Option<Stamp> {
        let due = |check: &AdmissionCheckState| {
            Some(check.last_transition_time.time() + seconds(check.requeue_after_seconds?))
        };
        let latest = matching_checks(&self.workload, "Retry").filter_map(due).max()?;
        let is_new = self.cx.has(KueueCore::DelayedCheckRetries) && Some(latest.stamp()) > self.workload.requeue_at();
        (is_new && latest > self.cx.now()).then(|| latest.stamp())
    }

    /// Evicts an inactive Workload, and clears what would outlive its reactivation.
    async fn deactivate(&mut self) -> MaybeDone {
        let (cx, status) = (self.cx, &self.workload.status);
        let is_evicted = self.workload.is_evicted();
        let target = status.conditions.find("DeactivationTarget").map(|target| (target.reason, target.message));
        let restates = target.is_some() && cx.has(KueueCore::RejectionReachesEvicted);
        if is_evicted && status.requeue_state.is_none() && !restates {
            return Ok(None);
        }
        self.workload.status.conditions.unset("DeactivationTarget");
        self.workload.status.requeue_state = None;
        let (cause, message) = match target {
            Some((cause, why)) => (cause, text!("The workload is deactivated due to {why}")),
            None => (Str::EMPTY, "The workload is deactivated".into()),
        };
        let reason = deactivated(cx.release());
        if !is_evicted {
            return self.evict(reason, cause, message).await.and(DONE);
        }
        if restates {
            Eviction { reason, cause, message }.mark(StatusWriter::of(cx), &mut self.workload);
        }
        cx.patch(Part::Status, &self.workload).await.and(DONE)
    }

    /// `None` if the queue manager knows a ClusterQueue that the informer no longer has.
    fn queues(&self) -> Option<WorkloadQueues> {
        let key = local_queue_of(&self.workload);
        let (name, is_known, is_active) = state::read(self.cx, |state, _| {
            let name = state.queues.cluster_queue_from_local_queue(key).unwrap_or_default();
            (
                name,
                state.queues.cluster_queue_for_workload(&self.workload).is_some(),
                state.quota.cluster_queue_active(name),
            )
        });
        let cluster = if is_known { Some(self.cx.named::<ClusterQueue>(name)?) } else { None };
        Some(WorkloadQueues { local: self.cx.load(key), name, cluster, is_active })
    }

    /// Restarted queues, admission gates, and the ClusterQueue's list of checks.
    async fn follow_queues(&mut self, queues: &WorkloadQueues) -> MaybeDone {
        let reason = self.workload.held_back_by().unwrap_or_default();
        if reason == "LocalQueueStopped"
            && queues.local.as_ref().is_some_and(|queue| !is_stopped(queue.spec.stop_policy))
        {
            return self.requeue("LocalQueueRestarted", "The LocalQueue was restarted after being stopped").await;
        }
        if self.may_update_condition_for_admission_gated_by().await? {
            return DONE;
        }
        let Some(queue) = &queues.cluster else { return Ok(None) };
        if reason == "ClusterQueueStopped" && !is_stopped(queue.spec.stop_policy) {
            return self.requeue("ClusterQueueRestarted", "The ClusterQueue was restarted after being stopped").await;
        }
        let required = CheckRules(&queue.spec).admission_checks_for_workload(&self.workload, self.cx.release());
        let present = self.workload.status.admission_checks.clone();
        if present.len() == required.len() && present.iter().all(|check| required.contains(&check.name)) {
            return Ok(None);
        }
        let last_transition_time = self.cx.now().stamp();
        let pending =
            |name| AdmissionCheckState { name, state: "Pending".into(), last_transition_time, ..Default::default() };
        let state = |name| present.iter().find(|check| check.name == name).cloned().unwrap_or_else(|| pending(name));
        self.workload.status.admission_checks = required.into_iter().map(state).collect();
        update_status(self.cx, self.workload.clone()).await.and(DONE)
    }

    async fn may_update_condition_for_admission_gated_by(&mut self) -> Result<bool, Error> {
        let is_shown =
            self.workload.status.conditions.find("QuotaReserved").is_some_and(|it| it.reason == "AdmissionGated");
        match self.workload.admission_gates(self.cx.release()) {
            Some(gates) if !is_shown => {
                self.patch(|it, workload| {
                    it.unset_quota_reservation_with_condition(
                        workload,
                        "AdmissionGated",
                        text!("Admission is gated by: {gates}"),
                    )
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
                let reason = UnadmittedReason::PendingEvaluation.with_fallback("Pending", self.cx.release());
                self.patch(|writer, workload| writer.unset_quota_reservation_with_condition(workload, reason, message))
                    .await?;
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
    async fn sync_admitted(&mut self, queues: &WorkloadQueues) -> Result<bool, Error> {
        if self.workload.is_admitted() {
            return Ok(false);
        }
        if !self.workload.is_reserved() {
            return self.sync_quota_reserved_false_condition(queues).await.map(|()| true);
        }
        if !self.patch(|writer, workload| writer.sync_admitted_condition(workload)).await?
            || !self.workload.is_admitted()
        {
            return Ok(false);
        }
        let reserved_at = self.workload.status.conditions.find("QuotaReserved").map(|it| it.last_transition_time);
        let wait = (self.cx.now() - reserved_at.unwrap_or_default().time()).as_secs_f64();
        let queue = self.workload.admitted_to().unwrap_or_default();
        let message = format_args!("Admitted by ClusterQueue {queue}, wait time since reservation was {wait:.0}s");
        self.cx.event(self.workload.key(), "Admitted", message);
        Ok(!self.cx.has(KueueCore::AdmittedSyncContinues))
    }

    async fn sync_quota_reserved_false_condition(&mut self, queues: &WorkloadQueues) -> Result<(), Error> {
        let condition = if self.cx.has(KueueGate::UnadmittedWorkloadsObservability) {
            self.cx.read(|view| queues.resolve_granular_condition(view, &self.workload))
        } else {
            queues.get_queue_blocker(self.workload.spec.queue_name).map(|(_, message)| ("Inadmissible", message))
        };
        let Some((reason, message)) = condition else { return Ok(()) };
        self.patch(|writer, workload| writer.unset_quota_reservation_with_condition(workload, reason, message))
            .await
            .map(drop)
    }

    async fn reconcile_check_based_eviction(&mut self) -> Result<bool, Error> {
        let (cx, key) = (self.cx, self.workload.key());
        let is_evicted = self.workload.is_evicted();
        let heeds_rejection =
            if cx.has(KueueCore::RejectionReachesEvicted) { self.workload.is_active() } else { !is_evicted };
        if let Some((why, event)) = rejection_messages(&self.workload, cx.release()).filter(|_| heeds_rejection) {
            if cx.has(KueueCore::RejectionTargetsDeactivation) {
                self.patch(|it, workload| it.set(workload, "DeactivationTarget", true, "AdmissionCheck", why.as_str()))
                    .await?;
            } else {
                self.set_inactive().await?;
            }
            cx.event(key, "AdmissionCheckRejected", event);
            return Ok(true);
        }
        let Some(message) = retry_message(&self.workload, cx.release()).filter(|_| !is_evicted) else {
            return Ok(false);
        };
        self.evict("AdmissionCheck", Str::EMPTY, message).await.map(|()| true)
    }

    /// `reconcileOnLocalQueueActiveState` and then `reconcileOnClusterQueueActiveState`.
    async fn obey_stop_policies(&mut self, queues: &WorkloadQueues) -> Result<bool, Error> {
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
        let (reason, state) = match queue.filter(|(meta, _)| !meta.is_deleting()) {
            None => (UnadmittedReason::Misconfigured, "terminating or missing"),
            Some((_, policy)) if is_stopped(policy) => (UnadmittedReason::Suspended, "stopped"),
            Some(_) => return Ok(false),
        };
        let reason = reason.with_fallback("Inadmissible", self.cx.release());
        self.patch(|writer, workload| {
            writer.unset_quota_reservation_with_condition(workload, reason, text!("{kind} {name} is {state}"))
        })
        .await
    }
}
