//! `provisioning-agrees`: a provisioning check says what its ProvisioningRequest says, and that asks for what was
//! reserved. A check that only lags behind breaks `status-converges`.

use super::usage;
use crate::{
    api::{
        AdmissionCheck, AdmissionCheckState, CONSUMED_REQUEST, Meta, Other, PodSet, ProvisioningRequest,
        ProvisioningRequestConfig, ResourceFlavor, Str, Typed, Workload,
    },
    apiserver::{Index, Read, Store},
    events::Exchange,
    judge::{
        context::CheckContext,
        evidence,
        finding::{PROVISIONING_AGREES, STATUS_CONVERGES, TIMERS_FIRE, several},
    },
    releases::{Component, KueueCore, KueueGate},
};

/// This much of a request's name is kept, however long its Workload's and its check's are.
const KEPT_OF_NAME: usize = 230;
/// How a check begins to say that its request was refused.
const NOT_CREATED: &str = "Error creating";

fn is_judged(cx: &CheckContext) -> bool {
    let is_modelled =
        cx.cluster.installation(Component::Kueue).is_some_and(|it| it.release.has_modelled_provisioning());
    is_modelled
        && cx.has(Component::Kueue, KueueGate::ProvisioningACC)
        && cx.can_judge(&evidence::whole(PROVISIONING_AGREES))
}

fn config_of(store: &Store, check: Str) -> Option<&ProvisioningRequestConfig> {
    store.find(store.named::<AdmissionCheck>(check)?.provisioning_config()?)?.to()
}

fn requests_of<'a>(store: &'a Store, workload: &Workload) -> impl Iterator<Item = &'a ProvisioningRequest> + use<'a> {
    store.select(Index::Owner(workload.key()))
}

/// The last attempt that is stored for one check of a Workload.
pub fn newest_request<'a>(store: &'a Store, workload: &Workload, check: Str) -> Option<&'a ProvisioningRequest> {
    let stem = format!("{}-{check}", workload.meta.name);
    let is_for_check = |request: &&ProvisioningRequest| match stem.get(..KEPT_OF_NAME) {
        Some(start) => request.meta.name.starts_with(start),
        None => request.meta.name.rsplit_once('-').is_some_and(|(start, _)| start == stem),
    };
    requests_of(store, workload).filter(is_for_check).max_by_key(|request| request.attempt())
}

pub fn has_failed_check(cx: &CheckContext, workload: &Workload) -> bool {
    let has_failed = |it: &&AdmissionCheckState| {
        it.state == "Retry" || it.state == "Rejected" || it.message.starts_with(NOT_CREATED)
    };
    let mut failed = workload.status.admission_checks.iter().filter(has_failed);
    failed.any(|check| cx.store.named(check.name).is_some_and(AdmissionCheck::is_provisioning))
}

/// The pod sets that have Pods, and that use a resource which the configuration is for.
fn in_need<'a>(workload: &'a Workload, config: &ProvisioningRequestConfig) -> Vec<&'a PodSet> {
    let managed = &config.spec.managed_resources;
    let is_in_need = |set: &&PodSet| {
        let containers = set.template.spec.containers.iter().chain(&set.template.spec.init_containers);
        let mut used = containers.flat_map(|it| it.resources.requests.keys().chain(it.resources.limits.keys()));
        usage::admitted_count(workload, set).min(set.count) > 0
            && (managed.is_empty() || used.any(|resource| managed.contains(&resource)))
    };
    workload.spec.pod_sets.iter().filter(is_in_need).collect()
}

/// Judges a write by Kueue that changes the states of checks and nothing about the admission.
pub fn check_verdicts(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let (was, is, recent) = (&old.status, &new.status, &cx.past.recent);
    if was.admission_checks == is.admission_checks || was.conditions != is.conditions || !usage::holds_quota(new) {
        return;
    }
    if !is_judged(cx) || recent.rules_moved || recent.retracted.contains(&new.key()) {
        return;
    }
    let is_new =
        |it: &&AdmissionCheckState| was.admission_checks.iter().all(|old| (old.name, old.state) != (it.name, it.state));
    for check in is.admission_checks.iter().filter(is_new) {
        let Some(config) = config_of(cx.store, check.name) else { continue };
        let breach = match check.state.as_str() {
            "Ready" => unearned_pass(cx.store, new, check, config),
            "Retry" | "Rejected" => {
                unearned_failure(cx.store, new, check, config).or_else(|| uncounted_retry(old, new, check))
            }
            _ => None,
        };
        if let Some((invariant, rule, why)) = breach {
            let (sent, name, state) = (cx.sent(exchange), check.name, check.state);
            cx.flag(
                invariant,
                rule,
                new.key(),
                format!("{sent}, which made admissioncheck/{name} {state}, although {why}."),
            );
        }
    }
}

/// An invariant, its rule, and what speaks against the write.
type Breach = Option<(&'static str, &'static str, String)>;

fn unearned_pass(
    store: &Store,
    workload: &Workload,
    check: &AdmissionCheckState,
    config: &ProvisioningRequestConfig,
) -> Breach {
    let sets = in_need(workload, config);
    let needed: i64 = sets.iter().map(|set| i64::from(usage::admitted_count(workload, set))).sum();
    let named = check.pod_set_updates.iter().find_map(|update| update.annotations.get(CONSUMED_REQUEST));
    let request = named.and_then(|name| store.get::<ProvisioningRequest>(workload.meta.namespace, *name));
    let Some(request) = request.filter(|request| request.status.conditions.is_true("Provisioned")) else {
        let why = format!("no stored request is provisioned for its {}", several(needed, "Pod"));
        return (needed > 0).then_some((PROVISIONING_AGREES, "ready without a provisioned request", why));
    };
    // A request is not made again when a flavor or a configuration changes under it.
    let is_older = |meta: &Meta| meta.generation <= 1 && meta.creation_timestamp <= request.meta.creation_timestamp;
    if !is_older(&config.meta) {
        return None;
    }
    let (key, asked) = (request.key(), request.spec.pod_sets.iter().map(|pods| i64::from(pods.count)).sum::<i64>());
    if asked != needed {
        let why = format!("{key} is for {}, and it has reserved {needed}", several(asked, "Pod"));
        return Some((PROVISIONING_AGREES, "ready on a request for another number of Pods", why));
    }
    // The first pod set is the first of the request, whatever has been merged with it.
    let template = store.find(request.spec.pod_sets.first()?.template_key(key.namespace))?.to::<Other>()?;
    let (selector, first) = (&template.spec.fields.get("template")?["spec"]["nodeSelector"], sets.first()?.name);
    let assignment = workload.status.admission.as_ref()?.pod_set_assignments.iter().find(|it| it.name == first)?;
    let flavors =
        Vec::from_iter(assignment.flavors.iter().filter_map(|(_, name)| store.named::<ResourceFlavor>(*name)));
    let labels = || flavors.iter().flat_map(|flavor| flavor.spec.node_labels.iter());
    let is_selected =
        |label: Str| labels().any(|(own, value)| own == label && selector[label.as_str()] == value.as_str());
    let (label, value) = labels().find(|(label, _)| !is_selected(*label))?;
    let why = format!("the template of {key} lacks the label {label}={value} of the flavor that it has reserved");
    let is_sure = flavors.iter().all(|flavor| is_older(&flavor.meta));
    is_sure.then_some((PROVISIONING_AGREES, "ready on a request for another flavor", why))
}

fn unearned_failure(
    store: &Store,
    workload: &Workload,
    check: &AdmissionCheckState,
    config: &ProvisioningRequestConfig,
) -> Breach {
    let request = newest_request(store, workload, check.name)?;
    let (key, attempt, strategy) = (request.key(), request.attempt()?, &config.spec.retry_strategy);
    let (has, limit) = (|r#type| request.status.conditions.is_true(r#type), strategy.limit());
    if has("CapacityRevoked") {
        return None;
    }
    if !has("Failed") && !has("BookingExpired") {
        return Some((PROVISIONING_AGREES, "failed although its request has not", format!("{key} has not failed")));
    }
    let why = format!("{key} is attempt {attempt} and backoffLimitCount is {limit}");
    match (check.state == "Retry", attempt > limit) {
        (true, true) => Some((PROVISIONING_AGREES, "retried beyond the limit", why)),
        (false, false) => Some((PROVISIONING_AGREES, "rejected before the limit", why)),
        (false, true) => None,
        (true, false) => {
            let doubled = f64::from(strategy.base_seconds()) * f64::from(check.retry_count.unwrap_or(0)).exp2();
            let (due, asked) = (doubled.min(strategy.max_seconds().into()), check.requeue_after_seconds?);
            // Upstream adds a jitter of up to one part in 10,000.
            let why = format!("with a delay of {asked}s, where the configuration makes it {due}s");
            (!(due..=due * 1.0001).contains(&asked.into())).then_some((TIMERS_FIRE, "retry has another backoff", why))
        }
    }
}

/// A check that cannot ask for a delay of its own counts its retries in `requeueState`, which doubles the backoff.
fn uncounted_retry(old: &Workload, new: &Workload, check: &AdmissionCheckState) -> Breach {
    let count = |it: &Workload| it.status.requeue_state.as_ref().and_then(|it| it.count).unwrap_or(0);
    let why = format!("the count of requeues stays at {}, so the backoff does not grow", count(new));
    let is_uncounted = check.state == "Retry" && check.requeue_after_seconds.is_none() && count(new) <= count(old);
    is_uncounted.then_some((TIMERS_FIRE, "retry is not counted", why))
}

/// Judges a Workload at rest.
pub fn check_workload(cx: &CheckContext, workload: &Workload) {
    let (checks, key) = (&workload.status.admission_checks, workload.key());
    if checks.is_empty() || !is_judged(cx) {
        return;
    }
    let own = checks.iter().filter(|it| cx.store.named(it.name).is_some_and(AdmissionCheck::is_provisioning));
    let own: Option<Vec<_>> = own.map(|check| Some((check, config_of(cx.store, check.name)?))).collect();
    // A check without its configuration holds up the others.
    let Some(own) = own.filter(|own| !own.is_empty()) else { return };
    if let Some((check, _)) = own.iter().find(|(check, _)| is_stranded(workload, check)) {
        let (now, name) = (cx.now(), check.name);
        let message =
            format!("At {now} admissioncheck/{name} of {key} is Retry, and its eviction and backoff are over.");
        cx.owed(Component::Kueue, STATUS_CONVERGES, "check is not reset", key, message);
    }
    if workload.is_finished() || workload.is_evicted() {
        return check_clean_up(cx, workload);
    }
    for (check, config) in own.into_iter().filter(|_| usage::holds_quota(workload) && workload.is_active()) {
        if let Some((rule, why)) = lag(cx.store, workload, check, config) {
            let message = format!("At {} admissioncheck/{} of {key} is {}, {why}.", cx.now(), check.name, check.state);
            cx.owed(Component::Kueue, STATUS_CONVERGES, rule, key, message);
        }
    }
}

/// Whether a check keeps out of its queue a Workload that has nothing more to wait for.
fn is_stranded(workload: &Workload, check: &AdmissionCheckState) -> bool {
    let is_backing_off = workload.status.requeue_state.as_ref().is_some_and(|it| it.requeue_at.is_some());
    let is_waiting = workload.is_active() && !workload.is_finished() && !workload.is_reserved() && !is_backing_off;
    is_waiting && check.state == "Retry" && check.requeue_after_seconds.is_none()
}

fn check_clean_up(cx: &CheckContext, workload: &Workload) {
    let is_promised = workload.is_finished() && cx.has(Component::Kueue, KueueCore::FinishedRequestsDeleted)
        || workload.is_evicted() && cx.has(Component::Kueue, KueueGate::CleanupProvisioningRequestsOnEviction);
    if let Some(request) = requests_of(cx.store, workload).find(|it| is_promised && !it.meta.is_deleting()) {
        let message = format!(
            "At {} {} still asks for Nodes for {}, which has no use for them.",
            cx.now(),
            request.key(),
            workload.key()
        );
        cx.owed(Component::Kueue, PROVISIONING_AGREES, "request left behind", workload.key(), message);
    }
}

/// The rule by which a check is behind its request, and how.
fn lag(
    store: &Store,
    workload: &Workload,
    check: &AdmissionCheckState,
    config: &ProvisioningRequestConfig,
) -> Option<(&'static str, String)> {
    let is_pending = check.state == "Pending";
    if in_need(workload, config).is_empty() {
        return is_pending.then(|| ("provisioning is not needed", "although it needs nothing provisioned".to_owned()));
    }
    let Some(request) = newest_request(store, workload, check.name) else {
        return is_pending.then(|| ("has no ProvisioningRequest", "and has no ProvisioningRequest".to_owned()));
    };
    let conditions = &request.status.conditions;
    let answer =
        ["Failed", "CapacityRevoked", "BookingExpired", "Provisioned"].into_iter().find(|it| conditions.is_true(it));
    let is_owed = |answer: &&str| match *answer {
        "CapacityRevoked" => check.state != "Rejected",
        "BookingExpired" => is_pending && !workload.is_admitted(),
        _ => is_pending,
    };
    if let Some(answer) = answer.filter(is_owed) {
        return Some(("check is behind its request", format!("although {} is {answer}", request.key())));
    }
    let is_outdated = is_pending && conditions.is_empty() && check.message.starts_with(NOT_CREATED);
    is_outdated
        .then(|| ("check reports a past error", format!("and says {:?}, although it exists", check.message.as_str())))
}

/// Judges at rest the provisioning checks whose configuration exists.
pub fn check_admission_checks(cx: &CheckContext) {
    let is_usable = |check: &&AdmissionCheck| is_judged(cx) && config_of(cx.store, check.meta.name).is_some();
    for check in cx.store.list().filter(is_usable) {
        let (key, generation) = (check.key(), check.meta.generation);
        let (rule, what) = match check.status.conditions.find_true("Active").map(|it| it.observed_generation) {
            None => ("not active", "is not Active, although its configuration exists".to_owned()),
            // A condition that another has written may name no generation.
            Some(seen) if (1..generation).contains(&seen) => {
                ("observedGeneration", format!("is Active for generation {seen}, and has generation {generation}"))
            }
            Some(_) => continue,
        };
        cx.owed(Component::Kueue, STATUS_CONVERGES, rule, key, format!("At {} {key} {what}.", cx.now()));
    }
}
