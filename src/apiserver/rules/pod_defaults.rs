//! The defaults of a PodSpec, down to its volumes and probes, so that a manifest equals the dump of its object.

use serde_json::Value;

use super::pod_spec::containers_mut;
use crate::api::{Container, PodSpec, Requirements, ResourceList, Rest, Str};

/// A field that the model does not read, the places in it where a default goes, and that default as JSON. A star
/// stands for each item or field.
type Defaults = [(&'static [&'static str], &'static [(&'static str, &'static str)])];

const OF_POD: &Defaults = &[(
    &["volumes"],
    &[
        ("*.configMap.defaultMode", "420"),
        ("*.secret.defaultMode", "420"),
        ("*.downwardAPI.defaultMode", "420"),
        ("*.downwardAPI.items.*.fieldRef.apiVersion", r#""v1""#),
        ("*.downwardAPI.items.*.resourceFieldRef.divisor", r#""0""#),
        ("*.projected.defaultMode", "420"),
        ("*.projected.sources.*.serviceAccountToken.expirationSeconds", "3600"),
        ("*.projected.sources.*.downwardAPI.items.*.fieldRef.apiVersion", r#""v1""#),
        ("*.hostPath.type", r#""""#),
        ("*.ephemeral.volumeClaimTemplate.metadata", "{}"),
        ("*.ephemeral.volumeClaimTemplate.spec.volumeMode", r#""Filesystem""#),
    ],
)];

const OF_CONTAINER: &Defaults = &[
    (&["ports"], &[("*.protocol", r#""TCP""#)]),
    (&["env"], &[("*.valueFrom.fieldRef.apiVersion", r#""v1""#), ("*.valueFrom.resourceFieldRef.divisor", r#""0""#)]),
    (&["lifecycle"], &[("*.httpGet.path", r#""/""#), ("*.httpGet.scheme", r#""HTTP""#)]),
    (
        &["livenessProbe", "readinessProbe", "startupProbe"],
        &[
            ("timeoutSeconds", "1"),
            ("periodSeconds", "10"),
            ("successThreshold", "1"),
            ("failureThreshold", "3"),
            ("httpGet.path", r#""/""#),
            ("httpGet.scheme", r#""HTTP""#),
            ("grpc.service", r#""""#),
        ],
    ),
];

/// Whether [`fill`] would change nothing. Every write asks, so this copies nothing.
pub fn are_filled(spec: &PodSpec) -> bool {
    let container_has = |container: &Container| {
        let texts =
            [container.image_pull_policy, container.termination_message_path, container.termination_message_policy];
        !texts.contains(&Str::EMPTY) && is_round(&container.resources) && gaps(&container.rest, OF_CONTAINER).is_empty()
    };
    ![spec.restart_policy, spec.dns_policy, spec.scheduler_name].contains(&Str::EMPTY)
        && spec.security_context.is_some()
        && spec.termination_grace_period_seconds.is_some()
        && spec.resources.iter().all(is_round)
        && gaps(&spec.rest, OF_POD).is_empty()
        && !volumes(spec).iter().any(lacks_source)
        && spec.all_containers().all(container_has)
}

/// `SetObjectDefaults_Pod`, but for what only a Pod gets and a template does not.
pub fn fill(spec: &mut PodSpec) {
    fill_text(&mut spec.restart_policy, "Always");
    fill_text(&mut spec.dns_policy, "ClusterFirst");
    fill_text(&mut spec.scheduler_name, "default-scheduler");
    spec.security_context.get_or_insert_default();
    spec.termination_grace_period_seconds.get_or_insert(30);
    spec.resources.iter_mut().for_each(round);
    fill_rest(&mut spec.rest, OF_POD);
    if volumes(spec).iter().any(lacks_source) {
        let mut volumes = volumes(spec).to_vec();
        volumes.iter_mut().filter(|it| lacks_source(it)).for_each(|volume| put(volume, "emptyDir", "{}"));
        spec.rest.insert("volumes", volumes);
    }
    for container in containers_mut(spec) {
        let name = container.image.as_str().rsplit('/').next().unwrap_or_default();
        let is_latest = !name.contains([':', '@']) || name.ends_with(":latest");
        fill_text(&mut container.image_pull_policy, if is_latest { "Always" } else { "IfNotPresent" });
        fill_text(&mut container.termination_message_path, "/dev/termination-log");
        fill_text(&mut container.termination_message_policy, "File");
        round(&mut container.resources);
        fill_rest(&mut container.rest, OF_CONTAINER);
    }
}

fn fill_text(field: &mut Str, default: &str) {
    if field.is_empty() {
        *field = default.into();
    }
}

fn volumes(spec: &PodSpec) -> &[Value] {
    spec.rest.get("volumes").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn lacks_source(volume: &Value) -> bool {
    volume.as_object().is_some_and(|fields| fields.keys().all(|name| name == "name"))
}

fn is_round(requirements: &Requirements) -> bool {
    requirements.requests.iter().chain(requirements.limits.iter()).all(|(_, amount)| amount.rounded() == *amount)
}

/// `SetDefaults_ResourceList`.
fn round(requirements: &mut Requirements) {
    let rounded = |list: &ResourceList| list.iter().map(|(name, amount)| (name, amount.rounded())).collect();
    if !is_round(requirements) {
        (requirements.requests, requirements.limits) = (rounded(&requirements.requests), rounded(&requirements.limits));
    }
}

/// The defaults that are missing somewhere, each with its field.
fn gaps(rest: &Rest, defaults: &Defaults) -> Vec<(Str, &'static str, &'static str)> {
    let fields = rest.iter().filter_map(|(name, value)| {
        Some((name, value, defaults.iter().find(|(names, _)| names.contains(&name.as_str()))?.1))
    });
    Vec::from_iter(fields.flat_map(|(name, value, places)| {
        places.iter().filter(move |(path, _)| lacks(value, path)).map(move |&(path, default)| (name, path, default))
    }))
}

fn fill_rest(rest: &mut Rest, defaults: &Defaults) {
    for (name, path, default) in gaps(rest, defaults) {
        let mut value = rest.remove(&name).unwrap_or_default();
        put(&mut value, path, default);
        rest.insert(name, value);
    }
}

fn lacks(value: &Value, path: &str) -> bool {
    match (path.split_once('.'), value) {
        (None, Value::Object(fields)) => !fields.contains_key(path),
        (Some(("*", rest)), Value::Array(items)) => items.iter().any(|item| lacks(item, rest)),
        (Some(("*", rest)), Value::Object(fields)) => fields.values().any(|field| lacks(field, rest)),
        (Some((name, rest)), Value::Object(fields)) => fields.get(name).is_some_and(|field| lacks(field, rest)),
        _ => false,
    }
}

fn put(value: &mut Value, path: &str, default: &str) {
    match (path.split_once('.'), value) {
        (None, Value::Object(fields)) => {
            fields.entry(path).or_insert_with(|| serde_json::from_str(default).expect("a default is JSON"));
        }
        (Some(("*", rest)), Value::Array(items)) => items.iter_mut().for_each(|item| put(item, rest, default)),
        (Some(("*", rest)), Value::Object(fields)) => fields.values_mut().for_each(|field| put(field, rest, default)),
        (Some((name, rest)), Value::Object(fields)) => {
            fields.get_mut(name).into_iter().for_each(|field| put(field, rest, default));
        }
        _ => {}
    }
}
