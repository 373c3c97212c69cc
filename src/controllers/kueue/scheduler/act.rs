//! The acting half of a cycle: assuming and writing admissions, evicting victims, and requeueing the rest.

use super::entry::{EntryAction, ProcessedEntry, Victim};
use crate::{
    api::{Admission, ClusterQueueSpec, Key, ResourceList, Str, Typed, Workload, text},
    apiserver::{Error, Lock},
    controllers::kueue::{
        fair_admission,
        manager::max_parallelism,
        queue::{Head, RequeueReason},
        state::{self, SharedState},
        watchers::notify_workload_update,
        workload::{
            BLOCKED_ON_GATES, CheckRules, Eviction, Info, NODE_FAILURES, StatusWriter, UnadmittedReason, evict, finish,
            patch_admission_status,
        },
    },
    events::Note,
    releases::{KueueCore, KueueGate},
    runtime::{Ctx, Local},
};

/// An admission that is assumed and not yet written.
#[derive(Clone, Hash)]
struct Assumption {
    head: Head,
    reserved: Workload,
    replaces: Option<Workload>,
    warning: Str,
    entry_penalty: Option<ResourceList>,
}

/// Carries out an entry's action. Returns what is left to do with it when the cycle ends, and whether it wrote.
pub async fn carry_out(cx: &Ctx, entry: &ProcessedEntry) -> Option<(EntryAction, bool)> {
    match &entry.action {
        EntryAction::Admit { admission, queue, replaces, warning } => {
            let (first, later) =
                if cx.has(KueueCore::SliceReplacedAfterAdmission) { (&None, replaces) } else { (replaces, &None) };
            if let Some(old) = first
                && replace_workload_slice(cx, entry.head.pending.workload(), old).await.is_err()
            {
                return Some((
                    EntryAction::Requeue(
                        RequeueReason::Invalid,
                        Some((UnadmittedReason::PendingEvaluation, Str::EMPTY)),
                    ),
                    true,
                ));
            }
            let is_assumed = state::effect(cx, |state, local| {
                assume_workload(state, local, &entry.head, admission, queue, later, *warning)
            });
            Some((
                if is_assumed { EntryAction::Assumed } else { EntryAction::Requeue(RequeueReason::Retry, None) },
                true,
            ))
        }
        EntryAction::Preempt { victims, count, message } => {
            Some(issue_preemptions(cx, entry.head.pending.key(), victims, *count, *message).await)
        }
        EntryAction::Evict(message) => Some((evict_after_failed_replacement(cx, &entry.head, *message).await, true)),
        EntryAction::Requeue(..) | EntryAction::Assumed => None,
    }
}

/// `handleFailedTASReplacement`.
async fn evict_after_failed_replacement(cx: &Ctx, head: &Head, why: Str) -> EntryAction {
    let workload = head.pending.workload();
    let nodes = workload.unhealthy_node_names().join(",");
    let message = text!("Workload was evicted as there was no replacement for unhealthy node(s): {nodes}");
    let eviction = Eviction { reason: NODE_FAILURES, cause: Str::EMPTY, message };
    match evict(cx, workload.clone(), eviction, Lock::Uid).await.map(drop).or_else(Error::ignore_not_found) {
        Ok(()) => EntryAction::Assumed,
        Err(_) => EntryAction::Requeue(RequeueReason::Invalid, Some((UnadmittedReason::PendingEvaluation, why))),
    }
}

/// `admit`: the Workload holds quota in memory at once, and the write goes on in the background.
fn assume_workload(
    state: &mut SharedState,
    local: &mut Local,
    head: &Head,
    admission: &Admission,
    queue: &ClusterQueueSpec,
    replaces: &Option<Workload>,
    warning: Str,
) -> bool {
    let (writer, mut reserved) =
        (StatusWriter { release: local.release(), now: local.now().stamp() }, head.pending.workload().clone());
    writer.set_quota_reservation(&mut reserved, admission.clone());
    reserved.status.unhealthy_nodes = Default::default();
    let is_listed = |name: &Str| reserved.status.admission_checks.iter().any(|check| check.name == *name);
    if CheckRules(queue).admission_checks_for_workload(&reserved, local.release()).iter().all(is_listed) {
        writer.sync_admitted_condition(&mut reserved);
    }
    let is_assumed = state.quota.add_or_update_workload(local, reserved.clone());
    if is_assumed {
        if head.second_pass == 0 {
            local.note(Note::Assumed { workload: head.pending.key() });
        }
        let entry_penalty = fair_admission::push_entry_penalty(state, local, head, queue);
        local.spawn(
            head.pending.key(),
            Assumption { head: head.clone(), reserved, replaces: replaces.clone(), warning, entry_penalty },
            write_admission,
        );
    }
    is_assumed
}

async fn write_admission(cx: Ctx, Assumption { head, reserved, replaces, warning, entry_penalty }: Assumption) {
    let key = reserved.key();
    if let Err(error) = patch_admission_status(&cx, &reserved, Lock::Uid).await {
        state::effect(&cx, |state, local| {
            let is_assumed = |held: &Workload| held.meta.resource_version == reserved.meta.resource_version;
            let is_confirmed =
                state.quota.reserving_workload(key).is_some_and(|reserving| !is_assumed(reserving.workload()));
            if !is_confirmed || local.has(KueueCore::RollbackUnconditional) {
                state.quota.delete_workload(key);
            }
            if local.has(KueueCore::RollbackNotifiesQueues) {
                notify_workload_update(state, local, &reserved);
            }
            if let Some(penalty) = &entry_penalty {
                fair_admission::roll_back_entry_penalty(state, local, &reserved, penalty);
            }
        });
        if !error.is_not_found() {
            requeue_and_update(&cx, &head, RequeueReason::Retry, None).await;
        }
        return;
    }
    let forgets =
        cx.has(KueueCore::AdmissionEndsEvictionExpectation) && cx.has(KueueCore::EvictionExpectationOutlivesEvent);
    let now = state::effect(&cx, |state, local| {
        state.quota.is_stirred |= forgets && state.forget_eviction(&reserved);
        local.now()
    });
    if head.second_pass > 0 {
        return;
    }
    let queue = reserved.admitted_to().unwrap_or_default();
    let requeued_at = reserved.status.conditions.find("Requeued").map(|it| it.last_transition_time);
    let wait = (now - requeued_at.unwrap_or(reserved.meta.creation_timestamp).time()).as_secs_f64();
    cx.event(
        key,
        "QuotaReserved",
        format_args!("Quota reserved in ClusterQueue {queue}, wait time since queued was {wait:.0}s"),
    );
    if reserved.is_admitted() {
        cx.event(key, "Admitted", format_args!("Admitted by ClusterQueue {queue}, wait time since reservation was 0s"));
    }
    if !warning.is_empty() {
        cx.event(key, "ZeroCountFlavorFallback", warning);
    }
    if let Some(old) = replaces {
        // The job reconciler finishes the old slice if this fails.
        _ = replace_workload_slice(&cx, &reserved, &old).await;
    }
}

async fn replace_workload_slice(cx: &Ctx, new: &Workload, old: &Workload) -> Result<(), Error> {
    let (uid, job) = (new.meta.uid, new.job_uid().unwrap_or_default());
    let message =
        format!("Replaced to accommodate a workload (UID: {uid}, JobUID: {job}) due to workload slice aggregation");
    finish(cx, old, "WorkloadSliceReplaced", &message).await?;
    cx.event(old.key(), "WorkloadSliceReplaced", message);
    Ok(())
}

/// `IssuePreemptions` and `markPreemptionOutcome`. The preemptor reserves nothing, and must win a later cycle.
async fn issue_preemptions(
    cx: &Ctx,
    preemptor: Key,
    victims: &[Victim],
    mut count: usize,
    message: Str,
) -> (EntryAction, bool) {
    let (mut outcomes, width) = (Vec::new(), max_parallelism(cx.release()));
    for batch in victims.chunk_by(|a, b| a.position / width == b.position / width) {
        outcomes.extend(cx.all(batch.iter().map(|victim| preempt_one(cx, preemptor, victim))).await);
        if outcomes.iter().rev().take(batch.len()).any(Result::is_err) {
            count = count.min((batch[0].position + 1).next_multiple_of(width));
            break;
        }
    }
    let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    let (reason, message) = match count - failed {
        0 if failed > 0 && cx.has(KueueCore::FailedPreemptionRetried) => {
            (RequeueReason::PreemptionFailed, text!("{message}. Preempting {failed} workload(s) failed, will retry."))
        }
        0 => (RequeueReason::Invalid, message),
        count => (RequeueReason::PendingPreemption, text!("{message}. Pending the preemption of {count} workload(s)")),
    };
    (
        EntryAction::Requeue(reason, Some((UnadmittedReason::WaitingForPreemptedWorkloads, message))),
        outcomes.iter().any(|outcome| *outcome != Ok(false)),
    )
}

/// Returns whether it had to send the eviction.
async fn preempt_one(
    cx: &Ctx,
    preemptor: Key,
    Victim { workload, reason, message, .. }: &Victim,
) -> Result<bool, Error> {
    let key = workload.key();
    let is_due = state::effect(cx, |state, local| {
        if workload.is_evicted() {
            state.forget_eviction(workload);
            return false;
        }
        !local.has(KueueCore::EvictionsExpected) || state.expect_eviction(workload)
    });
    if !is_due {
        return Ok(false);
    }
    cx.note(Note::Victim { victim: key, preemptor });
    let mut victim = workload.clone();
    StatusWriter::of(cx).set(&mut victim, "Preempted", true, *reason, *message);
    let lock = if cx.has(KueueCore::LooseEvictionWrite) { Lock::Uid } else { Lock::Version };
    let evicted = evict(cx, victim, Eviction { reason: "Preempted", cause: Str::EMPTY, message: *message }, lock).await;
    evicted.inspect_err(|_| state::effect(cx, |state, _| _ = state.forget_eviction(workload)))?;
    cx.event(key, "Preempted", message);
    if cx.has(KueueCore::PreemptorEvent) {
        let (uid, queue) = (workload.meta.uid, workload.admitted_to().unwrap_or_default());
        let message =
            format_args!("Preempted workload {}/{} (UID: {uid}) in ClusterQueue {queue}", key.namespace, key.name);
        cx.event(preemptor, "PreemptedWorkload", message);
    }
    Ok(true)
}

/// Returns whether the head is back where it was with nothing written.
pub async fn requeue_and_update(
    cx: &Ctx,
    head: &Head,
    reason: RequeueReason,
    shown: Option<(UnadmittedReason, Str)>,
) -> bool {
    let is_queued_again = |state: &mut SharedState, local: &mut Local| {
        state.queues.queue_second_pass_if_needed(local, head.pending.workload(), head.second_pass)
    };
    if head.second_pass > 0 && state::effect(cx, is_queued_again) {
        cx.event(head.pending.key(), "SecondPassFailed", shown.map_or(Str::EMPTY, |(_, message)| message));
        return false;
    }
    let shown = shown.map(|(why, message)| (why.with_fallback("Pending", cx.release()), message));
    let (update, is_as_before) = state::effect(cx, |state, local| {
        let returned = state.queues.requeue_workload(local, head, reason);
        (shown.and_then(|shown| pending_status(local, &returned.info, reason, shown)), returned.is_as_before)
    });
    if let Some(pending) = &update {
        let lock = if cx.has(KueueCore::LoosePendingWrite) { Lock::Uid } else { Lock::Version };
        // Upstream only logs a failure.
        _ = patch_admission_status(cx, pending, lock).await;
    }
    if let Some((why, message)) = shown {
        cx.event(head.pending.key(), why, message);
    }
    is_as_before && update.is_none()
}

/// The Workload with the reason why it waits, if its status has to be written.
fn pending_status(local: &Local, info: &Info, reason: RequeueReason, (why, message): (&str, Str)) -> Option<Workload> {
    let (writer, mut pending) =
        (StatusWriter { release: local.release(), now: local.now().stamp() }, info.workload.clone());
    let mut is_changed = writer.unset_quota_reservation_with_condition(&mut pending, why, message);
    if local.has(KueueGate::WorkloadResourceRequestsSummary) {
        if !info.shows_requests() {
            (pending.status.resource_requests, is_changed) = (info.resource_requests(), true);
        }
        let has_quantities = info.pod_sets.iter().any(|pod_set| !pod_set.requests.is_empty());
        is_changed |= has_quantities && !local.has(KueueCore::RequestsComparedByValue);
    }
    // Upstream forgets here whether anything else has changed.
    if reason == RequeueReason::PreemptionGated {
        is_changed = writer.set(&mut pending, BLOCKED_ON_GATES, true, "PreemptionGated", message);
    }
    is_changed.then_some(pending)
}

/// The write before the scheduler blocks until every admitted Workload is ready.
pub async fn report_waiting(cx: &Ctx, head: &Head) {
    let mut waiting = head.pending.workload().clone();
    if StatusWriter::of(cx).unset_quota_reservation_with_condition(
        &mut waiting,
        UnadmittedReason::WaitingForPodsReady.with_fallback("Waiting", cx.release()),
        "waiting for all admitted workloads to be in PodsReady condition",
    ) {
        // Upstream only logs a failure.
        _ = patch_admission_status(cx, &waiting, Lock::Uid).await;
    }
}
