//! The JobSet CustomResourceDefinition: the fields that each release has, their defaults and their rules.

use crate::{
    api::{JobSet, JobSetFailurePolicy, JobSetSpec, List, ReplicatedJob, Str, Typed},
    apiserver::{Error, FieldErrors},
    releases::{JobSetBehaviour as B, Release},
};

const ACTIONS: [&str; 5] = [
    "FailJobSet",
    "RestartJobSet",
    "RestartJobSetAndIgnoreMaxRestarts",
    "RestartJob",
    "RestartJobAndIgnoreMaxRestarts",
];
const MOST_CLAIM_POLICIES: usize = 50;
const STRATEGIES: [&str; 3] = ["Recreate", "BlockingRecreate", "InPlaceRestart"];

/// The object as this release's CRD reads it, from a request or from storage: pruned, then defaulted.
pub fn served(set: &JobSet, release: &Release) -> JobSet {
    let mut spec = JobSetSpec::clone(&set.spec);
    prune(&mut spec, release);
    default(&mut spec, release);
    let mut served = set.clone();
    // An unchanged spec stays shared, which makes later comparisons free.
    if spec != *set.spec {
        served.spec = spec.into();
    }
    served
}

/// Drops a field unless the schema has it.
fn keep<T: Default>(known: bool, field: &mut T) {
    if !known {
        *field = T::default();
    }
}

fn prune(spec: &mut JobSetSpec, release: &Release) {
    keep(release.has(B::V1Alpha2), &mut spec.network);
    keep(release.has(B::StartupPolicy), &mut spec.startup_policy);
    keep(release.has(B::ManagedBy), &mut spec.managed_by);
    keep(release.has(B::Ttl), &mut spec.ttl_seconds_after_finished);
    keep(release.has(B::Coordinator), &mut spec.coordinator);
    keep(release.has(B::VolumeClaims), &mut spec.volume_claim_policies);
    if let Some(network) = &mut spec.network {
        keep(release.has(B::PublishNotReady), &mut network.publish_not_ready_addresses);
    }
    if let Some(policy) = &mut spec.failure_policy {
        keep(release.has(B::FailureRules), &mut policy.rules);
        keep(release.has(B::RestartStrategy), &mut policy.restart_strategy);
        for rule in policy.rules.iter_mut() {
            keep(release.has(B::MessagePatterns), &mut rule.on_job_failure_message_patterns);
        }
    }
    for replicated in spec.replicated_jobs.iter_mut() {
        keep(!release.has(B::V1Alpha2), &mut replicated.network);
        keep(release.has(B::DependsOn), &mut replicated.depends_on);
        keep(release.has(B::Groups), &mut replicated.group_name);
        if !release.unknown_fields.is_empty() {
            replicated.template.spec.forget_fields(release.unknown_fields);
        }
    }
}

/// Gives empty text a value.
pub fn fill(field: &mut Str, value: &str) {
    if field.is_empty() {
        *field = value.into();
    }
}

fn default(spec: &mut JobSetSpec, release: &Release) {
    for replicated in spec.replicated_jobs.iter_mut() {
        replicated.replicas.get_or_insert(1);
        if release.has(B::Groups) {
            fill(&mut replicated.group_name, "default");
        }
    }
    if let Some(policy) = spec.failure_policy.as_mut().filter(|_| release.has(B::RestartStrategy)) {
        fill(&mut policy.restart_strategy, STRATEGIES[0]);
    }
    for retention in spec.volume_claim_policies.iter_mut().flat_map(|policy| &mut policy.retention_policy) {
        fill(&mut retention.when_deleted, "Delete");
    }
}

/// The OpenAPI schema, then its CEL rules, which run only on an object that has the right shape.
pub fn validate(old: Option<&JobSet>, new: &JobSet, release: &Release) -> Result<(), Error> {
    let mut errors = FieldErrors::default();
    check_shape(&new.spec, release, &mut errors);
    if errors.is_empty() {
        check_order(new, release, &mut errors);
        check_claim_namespaces(&new.spec, &mut errors);
        if let Some(old) = old {
            check_frozen(&served(old, release), new, &mut errors);
        }
    }
    errors.into_invalid(new.key())
}

fn one_of(errors: &mut FieldErrors, path: impl std::fmt::Display, value: Str, allowed: &[&str]) {
    if !allowed.contains(&value.as_str()) {
        errors.unsupported(path, value, allowed);
    }
}

fn check_shape(spec: &JobSetSpec, release: &Release, errors: &mut FieldErrors) {
    for (at, replicated) in spec.replicated_jobs.iter().enumerate() {
        if spec.replicated_jobs[..at].iter().any(|earlier| earlier.name == replicated.name) {
            errors.duplicate(
                format_args!("spec.replicatedJobs[{at}]"),
                format_args!("{{\"name\":{:?}}}", replicated.name),
            );
        }
        if replicated.count() < 0 && release.has(B::NegativeReplicasRefused) {
            let path = format!("spec.replicatedJobs[{at}].replicas");
            errors.invalid(
                &path,
                replicated.count(),
                format_args!("{path} in body should be greater than or equal to 0"),
            );
        }
        check_dependencies(at, replicated, release, errors);
    }
    if let Some(policy) = &spec.success_policy {
        one_of(errors, "spec.successPolicy.operator", policy.operator, &["All", "Any"]);
    }
    if let Some(policy) = &spec.startup_policy {
        one_of(errors, "spec.startupPolicy.startupPolicyOrder", policy.startup_policy_order, &["AnyOrder", "InOrder"]);
    }
    if let Some(policy) = &spec.failure_policy {
        check_failure_policy(policy, release, errors);
    }
    if let Some(ttl) = spec.ttl_seconds_after_finished.filter(|ttl| *ttl < 0) {
        let path = "spec.ttlSecondsAfterFinished";
        errors.invalid(path, ttl, format_args!("{path} in body should be greater than or equal to 0"));
    }
    if spec.volume_claim_policies.len() > MOST_CLAIM_POLICIES {
        errors.too_many("spec.volumeClaimPolicies", spec.volume_claim_policies.len(), MOST_CLAIM_POLICIES);
    }
    for (at, policy) in spec.volume_claim_policies.iter().enumerate() {
        if let Some(retention) = &policy.retention_policy {
            let path = format_args!("spec.volumeClaimPolicies[{at}].retentionPolicy.whenDeleted");
            one_of(errors, path, retention.when_deleted, &["Delete", "Retain"]);
        }
    }
}

fn check_dependencies(at: usize, replicated: &ReplicatedJob, release: &Release, errors: &mut FieldErrors) {
    let limit = if release.has(B::SeveralDependencies) { 5 } else { 1 };
    if replicated.depends_on.len() > limit {
        errors.too_many(format_args!("spec.replicatedJobs[{at}].dependsOn"), replicated.depends_on.len(), limit);
    }
    for (item, dependency) in replicated.depends_on.iter().enumerate() {
        let path = format_args!("spec.replicatedJobs[{at}].dependsOn[{item}].status");
        one_of(errors, path, dependency.status, &["Ready", "Complete"]);
        if replicated.depends_on[..item].iter().any(|earlier| earlier.name == dependency.name) {
            errors.duplicate(
                format_args!("spec.replicatedJobs[{at}].dependsOn[{item}]"),
                format_args!("{{\"name\":{:?}}}", dependency.name),
            );
        }
    }
}

fn check_failure_policy(policy: &JobSetFailurePolicy, release: &Release, errors: &mut FieldErrors) {
    let actions = &ACTIONS[..if release.has(B::JobRestartValues) { 5 } else { 3 }];
    for (at, rule) in policy.rules.iter().enumerate() {
        one_of(errors, format_args!("spec.failurePolicy.rules[{at}].action"), rule.action, actions);
    }
    if release.has(B::RestartStrategy) {
        let strategies = &STRATEGIES[..if release.has(B::InPlaceRestartValue) { 3 } else { 2 }];
        one_of(errors, "spec.failurePolicy.restartStrategy", policy.restart_strategy, strategies);
    }
}

fn check_order(set: &JobSet, release: &Release, errors: &mut FieldErrors) {
    let waits = |replicated: &ReplicatedJob| !replicated.depends_on.is_empty();
    if set.starts_in_order() && set.spec.replicated_jobs.iter().any(waits) {
        errors.invalid("spec", "object", "StartupPolicy and DependsOn APIs are mutually exclusive");
    }
    if !release.has(B::FirstDependencyInWebhook) && set.spec.replicated_jobs.first().is_some_and(waits) {
        errors.invalid("spec", "object", "DependsOn can't be set for the first ReplicatedJob");
    }
}

fn check_claim_namespaces(spec: &JobSetSpec, errors: &mut FieldErrors) {
    for (at, policy) in spec.volume_claim_policies.iter().enumerate() {
        if policy.templates.iter().any(|template| !template.meta.namespace.is_empty()) {
            let why = "namespace cannot be set for VolumeClaimPolicies templates";
            errors.invalid(format_args!("spec.volumeClaimPolicies[{at}]"), "object", why);
        }
    }
}

/// The rules `self == oldSelf`. Such a rule needs both values, so it lets a field be added or removed.
fn check_frozen(old: &JobSet, new: &JobSet, errors: &mut FieldErrors) {
    fn differ<T: PartialEq>(old: &Option<T>, new: &Option<T>) -> bool {
        old.is_some() && new.is_some() && old != new
    }
    fn lists_differ<T: PartialEq>(old: &List<T>, new: &List<T>) -> bool {
        !old.is_empty() && !new.is_empty() && old != new
    }
    let (was, is) = (&old.spec, &new.spec);
    let fields = [
        ("spec.failurePolicy", "object", differ(&was.failure_policy, &is.failure_policy)),
        ("spec.network", "object", differ(&was.network, &is.network)),
        ("spec.startupPolicy", "object", differ(&was.startup_policy, &is.startup_policy)),
        ("spec.successPolicy", "object", differ(&was.success_policy, &is.success_policy)),
        ("spec.volumeClaimPolicies", "array", lists_differ(&was.volume_claim_policies, &is.volume_claim_policies)),
    ];
    for (path, shape, _) in fields.into_iter().filter(|(.., changed)| *changed) {
        errors.invalid(path, shape, "Value is immutable");
    }
    for (at, replicated) in is.replicated_jobs.iter().enumerate() {
        if old.replicated_job(replicated.name).is_some_and(|was| lists_differ(&was.depends_on, &replicated.depends_on))
        {
            errors.invalid(format_args!("spec.replicatedJobs[{at}].dependsOn"), "array", "Value is immutable");
        }
    }
}
