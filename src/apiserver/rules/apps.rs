//! The defaults and the validation of Deployments, ReplicaSets and StatefulSets.

use serde_json::json;

use super::{
    pod_defaults, pod_spec, syntax,
    value::{Json, non_negative, one_of, unchanged},
};
use crate::{
    api::{
        DeploymentSpec, IntOrPercent, LabelSelector, PodTemplate, ReplicaSetSpec, RollingUpdate, Shared,
        StatefulSetSpec, UpdateStrategy,
    },
    apiserver::FieldErrors,
};

const ROLLING_UPDATE: &str = "RollingUpdate";
const HISTORY_LIMIT: i32 = 10;
const CLAIM_RETENTION: &str = "persistentVolumeClaimRetentionPolicy";

/// Fills in a spec's defaults, and keeps it shared if it has them all.
pub fn default<T: Clone + PartialEq>(spec: &mut Shared<T>, fill: fn(&mut T)) {
    let mut filled = T::clone(spec);
    fill(&mut filled);
    if filled != **spec {
        *spec = filled.into();
    }
}

fn default_replicas(replicas: &mut Option<i32>, template: &mut PodTemplate) {
    replicas.get_or_insert(1);
    if !pod_defaults::are_filled(&template.spec) {
        pod_defaults::fill(&mut template.spec);
    }
}

/// `SetDefaults_Deployment`.
pub fn default_deployment(spec: &mut DeploymentSpec) {
    default_replicas(&mut spec.replicas, &mut spec.template);
    if spec.strategy.r#type.is_empty() {
        spec.strategy.r#type = ROLLING_UPDATE.into();
    }
    if spec.strategy.r#type == ROLLING_UPDATE {
        let RollingUpdate { max_surge, max_unavailable, .. } = spec.strategy.rolling_update.get_or_insert_default();
        for limit in [max_surge, max_unavailable] {
            limit.get_or_insert(IntOrPercent::Percent("25%".into()));
        }
    }
    spec.revision_history_limit.get_or_insert(HISTORY_LIMIT);
    spec.progress_deadline_seconds.get_or_insert(600);
}

/// `SetDefaults_ReplicaSet`.
pub fn default_replica_set(spec: &mut ReplicaSetSpec) {
    default_replicas(&mut spec.replicas, &mut spec.template);
}

/// `SetDefaults_StatefulSet`. A strategy that is named gets no `rollingUpdate`, which changes how Pods are replaced.
pub fn default_stateful_set(spec: &mut StatefulSetSpec) {
    default_replicas(&mut spec.replicas, &mut spec.template);
    if spec.pod_management_policy.is_empty() {
        spec.pod_management_policy = "OrderedReady".into();
    }
    let strategy = &mut spec.update_strategy;
    if strategy.r#type.is_empty() {
        strategy.r#type = ROLLING_UPDATE.into();
        strategy.rolling_update.get_or_insert_default();
    }
    if let Some(limits) = strategy.rolling_update.as_mut().filter(|_| strategy.r#type == ROLLING_UPDATE) {
        limits.partition.get_or_insert(0);
    }
    let mut retention = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    spec.rest.get(CLAIM_RETENTION).into_iter().for_each(|own| json_patch::merge(&mut retention, own));
    spec.rest.insert(CLAIM_RETENTION, retention);
    spec.revision_history_limit.get_or_insert(HISTORY_LIMIT);
}

/// What the three kinds have in common. `noun` is the kind as messages spell it.
fn validate_replicas(
    noun: &str,
    (replicas, min_ready_seconds): (Option<i32>, i32),
    selector: Option<&LabelSelector>,
    template: &PodTemplate,
    errors: &mut FieldErrors,
) {
    non_negative("spec.replicas", replicas, errors);
    non_negative("spec.minReadySeconds", Some(min_ready_seconds), errors);
    match selector {
        None => errors.required("spec.selector", ""),
        Some(selector) if *selector == LabelSelector::default() => {
            let kind = if noun == "StatefulSet" { "statefulset" } else { "deployment" };
            errors.invalid("spec.selector", Json(selector), format_args!("empty selector is invalid for {kind}"));
        }
        Some(selector) => syntax::check_selector("spec.selector", selector, errors),
    }
    let labels = &template.meta.labels;
    if !selector.is_some_and(|selector| selector.matches(labels)) {
        errors.invalid("spec.template.metadata.labels", Json(labels), "`selector` does not match template `labels`");
    }
    syntax::check_labels("spec.template.labels", labels, errors);
    syntax::check_annotations("spec.template.annotations", &template.meta.annotations, errors);
    pod_spec::validate("spec.template.spec", &template.spec, errors);
    one_of("spec.template.spec.restartPolicy", &template.spec.restart_policy, &["Always"], errors);
    if template.spec.rest.contains("activeDeadlineSeconds") {
        let why = format_args!("activeDeadlineSeconds in {noun} is not Supported");
        errors.forbidden("spec.template.spec.activeDeadlineSeconds", why);
    }
}

pub fn validate_replica_set(old: Option<&ReplicaSetSpec>, spec: &ReplicaSetSpec, errors: &mut FieldErrors) {
    let counts = (spec.replicas, spec.min_ready_seconds);
    validate_replicas("ReplicaSet", counts, spec.selector.as_ref(), &spec.template, errors);
    old.into_iter().for_each(|old| unchanged("spec.selector", &old.selector, &spec.selector, errors));
}

pub fn validate_deployment(old: Option<&DeploymentSpec>, spec: &DeploymentSpec, errors: &mut FieldErrors) {
    let counts = (spec.replicas, spec.min_ready_seconds);
    validate_replicas("ReplicaSet", counts, spec.selector.as_ref(), &spec.template, errors);
    validate_deployment_strategy(&spec.strategy, errors);
    non_negative("spec.revisionHistoryLimit", spec.revision_history_limit, errors);
    if let Some(deadline) = spec.progress_deadline_seconds.filter(|deadline| *deadline <= spec.min_ready_seconds) {
        errors.invalid("spec.progressDeadlineSeconds", deadline, "must be greater than minReadySeconds");
    }
    old.into_iter().for_each(|old| unchanged("spec.selector", &old.selector, &spec.selector, errors));
}

fn validate_deployment_strategy(strategy: &UpdateStrategy, errors: &mut FieldErrors) {
    let path = "spec.strategy.rollingUpdate";
    match (strategy.r#type.as_str(), &strategy.rolling_update) {
        ("Recreate", None) => {}
        ("Recreate", Some(_)) => errors.forbidden(path, "may not be specified when strategy `type` is 'Recreate'"),
        (ROLLING_UPDATE, Some(limits)) => {
            let unavailable = format!("{path}.maxUnavailable");
            validate_int_or_percent(&unavailable, limits.max_unavailable, true, errors);
            validate_int_or_percent(&format!("{path}.maxSurge"), limits.max_surge, false, errors);
            if limits.limits(100) == (0, 0) {
                errors.invalid(unavailable, Json(limits.max_unavailable), "may not be 0 when `maxSurge` is 0");
            }
        }
        _ => errors.unsupported("spec.strategy", Json(strategy), &["Recreate", ROLLING_UPDATE]),
    }
}

/// `ValidatePositiveIntOrPercent`, and `IsNotMoreThan100Percent` where it `is_capped`.
pub fn validate_int_or_percent(path: &str, limit: Option<IntOrPercent>, is_capped: bool, errors: &mut FieldErrors) {
    match limit.map(|limit| (limit, limit.percent())) {
        Some((IntOrPercent::Int(count), _)) => non_negative(path, Some(count), errors),
        Some((text, None)) => {
            let why = "a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%',  or '93%', \
                       regex used for validation is '[0-9]+%')";
            errors.invalid(path, text, why);
        }
        Some((share, Some(101..))) if is_capped => errors.invalid(path, share, "must not be greater than 100%"),
        _ => {}
    }
}

pub fn validate_stateful_set(old: Option<&StatefulSetSpec>, spec: &StatefulSetSpec, errors: &mut FieldErrors) {
    if !matches!(spec.pod_management_policy.as_str(), "OrderedReady" | "Parallel") {
        errors.invalid("spec.podManagementPolicy", spec.pod_management_policy, "must be 'OrderedReady' or 'Parallel'");
    }
    let (strategy, path) = (&spec.update_strategy, "spec.updateStrategy");
    match (strategy.r#type.as_str(), &strategy.rolling_update) {
        ("OnDelete", None) => {}
        ("OnDelete", Some(limits)) => {
            let why = "only allowed for updateStrategy 'RollingUpdate'";
            errors.invalid(format_args!("{path}.rollingUpdate"), Json(limits), why);
        }
        (ROLLING_UPDATE, _) => {
            non_negative(format_args!("{path}.rollingUpdate.partition"), Some(spec.partition()), errors)
        }
        _ => errors.invalid(path, Json(strategy), "must be 'RollingUpdate' or 'OnDelete'"),
    }
    non_negative("spec.ordinals.start", Some(spec.ordinals().start), errors);
    let counts = (spec.replicas, spec.min_ready_seconds);
    validate_replicas("StatefulSet", counts, spec.selector.as_ref(), &spec.template, errors);
    let fixed = |it: &StatefulSetSpec| {
        (it.selector.clone(), it.service_name, it.pod_management_policy, it.rest.get("volumeClaimTemplates").cloned())
    };
    if old.is_some_and(|old| fixed(old) != fixed(spec)) {
        let why = "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', \
                   'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden";
        errors.forbidden("spec", why);
    }
}
