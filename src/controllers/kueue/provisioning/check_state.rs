//! From the conditions of a Workload's ProvisioningRequests to the states of its checks.

use super::{ProvisioningCheck, names::pod_template_name};
use crate::{
    api::{
        AdmissionCheckState, CONSUMED_REQUEST, Labels, List, PodSetUpdate, ProvisioningRequest,
        ProvisioningRequestConfigSpec, RequestedPods, RequeueState, RetryStrategy, Str, Typed, Workload, seconds, text,
    },
    apiserver::{Error, Lock, Part},
    releases::KueueCore,
    runtime::Ctx,
};

/// The states of the checks as they are to be written.
struct StatusDraft<'a> {
    cx: &'a Ctx,
    workload: &'a Workload,
    /// Releases whose checks cannot ask for a delay keep the backoff here.
    requeue_state: Option<RequeueState>,
    /// The status is written even if no state differs.
    is_restated: bool,
}

/// Returns the Workload as it is stored afterwards.
pub async fn sync_check_states(cx: &Ctx, workload: Workload, checks: &[ProvisioningCheck]) -> Result<Workload, Error> {
    // Nothing is said of any check until each has the request that it needs.
    if checks.iter().any(|check| check.is_request_needed && check.request.is_none()) {
        return Ok(workload);
    }
    let mut draft = StatusDraft { cx, workload: &workload, requeue_state: None, is_restated: false };
    let old = &workload.status.admission_checks;
    let pairs = old.iter().filter_map(|old| Some((old, checks.iter().find(|check| check.name == old.name)?)));
    let (old, new): (Vec<_>, Vec<_>) = pairs.map(|(old, check)| (old, draft.next_state(old.clone(), check))).unzip();
    if !draft.is_restated && old.iter().copied().eq(&new) {
        return Ok(workload);
    }
    let stored = apply_checks(cx, &workload, new.clone(), draft.requeue_state).await?;
    let changed = old.iter().zip(&new).filter(|(old, new)| old.state != new.state);
    for (old, AdmissionCheckState { name, state, message, .. }) in changed {
        if cx.has(KueueCore::CheckUpdatesAnnounced) {
            let (was, lead) = (old.state, if message.is_empty() { "" } else { " with message: " });
            let said = format_args!("Admission check {name} updated state from {was} to {state}{lead}{message}");
            cx.event(workload.key(), "AdmissionCheckUpdated", said);
        }
    }
    Ok(stored)
}

/// The apply of the provisioning controller's field manager.
pub async fn apply_checks(
    cx: &Ctx,
    workload: &Workload,
    checks: Vec<AdmissionCheckState>,
    requeue_state: Option<RequeueState>,
) -> Result<Workload, Error> {
    let lock = if cx.has(KueueCore::ProvisioningWriteLocked) { Lock::Version } else { Lock::Uid };
    cx.edit(Part::Status, workload, lock, move |stored| {
        for check in &checks {
            match stored.status.admission_checks.iter_mut().find(|it| it.name == check.name) {
                Some(old) => old.clone_from(check),
                None => stored.status.admission_checks.push(check.clone()),
            }
        }
        if requeue_state.is_some() {
            stored.status.requeue_state.clone_from(&requeue_state);
        }
    })
    .await
}

impl StatusDraft<'_> {
    /// A new state keeps the `lastTransitionTime` of the old one, as it does upstream. So a backoff is counted from
    /// when the check became `Pending`, and not from the failure.
    fn next_state(&mut self, mut state: AdmissionCheckState, check: &ProvisioningCheck) -> AdmissionCheckState {
        match (&check.config, &check.request) {
            (None, _) => self.set(&mut state, "Pending", "the check is not active".into()),
            (Some(_), None) if state.state == "Ready" => {}
            (Some(_), None) => {
                self.set(&mut state, "Ready", "the provisioning request is not needed".into());
                state.pod_set_updates = List::default();
            }
            (Some(config), Some(request)) => self.follow(&mut state, request, &config.spec),
        }
        state
    }

    fn set(&self, check: &mut AdmissionCheckState, state: &str, message: Str) {
        check.state = state.into();
        if !message.is_empty() || self.cx.has(KueueCore::CreateErrorCleared) {
            check.message = message;
        }
    }

    fn follow(
        &mut self,
        state: &mut AdmissionCheckState,
        request: &ProvisioningRequest,
        config: &ProvisioningRequestConfigSpec,
    ) {
        let (conditions, attempt) = (&request.status.conditions, request.attempt().unwrap_or(1));
        if let Some(failed) = conditions.find_true("Failed") {
            self.retry_or_reject(state, attempt, &config.retry_strategy, ("failure", failed.message));
        } else if let Some(revoked) = conditions.find_true("CapacityRevoked") {
            // The Nodes are gone, so replacement Pods would wait for ever.
            if self.workload.is_active() {
                self.set(state, "Rejected", revoked.message);
            }
        } else if let Some(expired) = conditions.find_true("BookingExpired") {
            if !self.workload.is_admitted() {
                self.retry_or_reject(state, attempt, &config.retry_strategy, ("booking expired", expired.message));
            }
        } else if let Some(provisioned) = conditions.find_true("Provisioned") {
            if state.state != "Ready" {
                self.set(state, "Ready", provisioned.message);
                let update = |pods| self.pod_set_update(pods, request, config);
                state.pod_set_updates = request.spec.pod_sets.iter().map(update).collect();
            }
        } else if !conditions.is_true("Accepted") {
            self.set(state, "Pending", Str::EMPTY);
        } else if let Some(estimate) = conditions.find("Provisioned") {
            self.set(state, "Pending", estimate.message);
        }
    }

    fn retry_or_reject(
        &mut self,
        state: &mut AdmissionCheckState,
        attempt: i32,
        strategy: &RetryStrategy,
        (cause, message): (&str, Str),
    ) {
        if attempt > strategy.limit() {
            (state.state, state.message, self.is_restated) = ("Rejected".into(), message, true);
            return;
        }
        state.message = text!("Retrying after {cause}: {message}");
        let (is_delayed, requeues) = (self.cx.has(KueueCore::DelayedCheckRetries), &self.workload.status.requeue_state);
        let retries =
            if is_delayed { state.retry_count } else { requeues.as_ref().and_then(|it| it.count) }.unwrap_or(0);
        // A request that has been retried already is only waiting to be replaced.
        if attempt <= retries {
            return;
        }
        (state.state, self.is_restated) = ("Retry".into(), true);
        if is_delayed {
            state.requeue_after_seconds = Some(backoff_seconds(strategy, retries));
            return;
        }
        let retries = if self.cx.has(KueueCore::ProvisioningRetriesCounted) { retries } else { 0 };
        let requeue_at = Some((self.cx.now() + seconds(backoff_seconds(strategy, retries))).stamp());
        self.requeue_state = Some(RequeueState { count: Some(retries + 1), requeue_at, ..RequeueState::default() });
    }

    /// Of pod sets that were merged only the first gets an update, since only it has a template.
    fn pod_set_update(
        &self,
        pods: &RequestedPods,
        request: &ProvisioningRequest,
        config: &ProvisioningRequestConfigSpec,
    ) -> PodSetUpdate {
        let (name, class) = (request.meta.name, request.spec.provisioning_class_name);
        let mut annotations = Labels::default();
        annotations.insert(CONSUMED_REQUEST, name);
        annotations.insert("autoscaling.x-k8s.io/provisioning-class-name", class);
        if !self.cx.has(KueueCore::OlderConsumeAnnotationsDropped) {
            annotations.insert("cluster-autoscaler.kubernetes.io/consume-provisioning-request", name);
            annotations.insert("cluster-autoscaler.kubernetes.io/provisioning-class-name", class);
        }
        let details = &request.status.provisioning_class_details;
        let selectors = config.pod_set_updates.iter().flat_map(|updates| &updates.node_selector);
        let mut pod_sets = self.workload.spec.pod_sets.iter().map(|pod_set| pod_set.name);
        PodSetUpdate {
            name: pod_sets.find(|it| pod_template_name(name, *it) == pods.pod_template_ref.name).unwrap_or_default(),
            annotations,
            node_selector: selectors
                .filter_map(|it| Some((it.key, *details.get(&it.value_from_provisioning_class_detail)?)))
                .collect(),
            ..PodSetUpdate::default()
        }
    }
}

fn backoff_seconds(strategy: &RetryStrategy, retries: i32) -> i32 {
    strategy.base_seconds().saturating_mul(1 << retries.clamp(0, 30)).min(strategy.max_seconds())
}
