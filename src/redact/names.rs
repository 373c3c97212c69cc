//! Which texts of an object are names. Any text counts as one, unless it is known to belong to the API.

use serde_json::{Map, Value};

use super::{
    aliases::Aliases,
    secrets::{HOST_LISTS, KUEUE_CONFIGURATION},
};
use crate::manifest;

/// The fields whose values the API defines, or that hold resources and their amounts.
const KEPT: &str = "apiVersion apiVersions apiGroup apiGroups group kind type status reason uid resourceVersion op \
    resources coveredResources requests resourceUsage overhead capacity allocatable hard used default defaultRequest max \
    min maxLimitRequestRatio nominalQuota weight schedulerName terminationMessagePath fieldPath resource binaryData \
    kueue.x-k8s.io/job-owner-gvk kubeletVersion";
/// The mappings whose keys are chosen by users too.
const LABELS: [&str; 5] = ["labels", "annotations", "matchLabels", "nodeSelector", "nodeLabels"];
/// Elsewhere a text that begins with a capital is a constant of the API.
const ANY_CASE: [&str; 6] = ["name", "key", "value", "values", "path", "topologyKey"];
/// Where Kueue's Configuration has names.
const IN_CONFIGURATION: [&str; 4] =
    ["/namespace", "/managedJobsNamespaceSelector", "/integrations/podOptions", "/integrations/labelKeysToCopy"];

/// An object, or a patch of one.
pub fn rename(aliases: &mut Aliases, object: &mut Value) {
    if object["apiVersion"].as_str().is_some_and(|it| it.starts_with("config.kueue.x-k8s.io/")) {
        return configuration(aliases, object);
    }
    // An object's own name comes first, since its messages may repeat it.
    for name in ["namespace", "name"].iter().filter_map(|field| object["metadata"][field].as_str()) {
        aliases.words(name);
    }
    walk(aliases, "", object);
}

pub fn configuration(aliases: &mut Aliases, configuration: &mut Value) {
    for pointer in IN_CONFIGURATION {
        configuration.pointer_mut(pointer).into_iter().for_each(|part| walk(aliases, "name", part));
    }
}

fn is_kept(key: &str) -> bool {
    KEPT.split_whitespace().any(|kept| kept == key) || key.starts_with("pod-security.kubernetes.io/")
}

fn walk(aliases: &mut Aliases, key: &str, value: &mut Value) {
    match value {
        Value::Object(fields) if key == "status" => fields.iter_mut().for_each(|(key, it)| walk(aliases, key, it)),
        _ if is_kept(key) => {}
        Value::Object(fields) if key == "data" => fields.iter_mut().for_each(|(key, it)| entry(aliases, key, it)),
        Value::Object(fields) if LABELS.contains(&key) => labels(aliases, fields),
        Value::Object(fields) if fields.contains_key("op") => operation(aliases, fields),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| walk(aliases, key, field)),
        Value::Array(items) => items.iter_mut().for_each(|item| walk(aliases, key, item)),
        Value::String(text) if !text.is_empty() => {
            *text = match key {
                "image" | "imageID" | "names" => aliases.numbered("image", text),
                "message" | "note" => aliases.prose(text),
                "expression" | "messageExpression" => aliases.quotations(text),
                "ip" | "podIP" | "hostIP" | "clusterIP" | "address" => "192.0.2.1".into(),
                "finalizers" if !text.contains('/') => return,
                _ if text.starts_with(char::is_uppercase) && !ANY_CASE.contains(&key) => return,
                _ => aliases.words(text),
            }
        }
        _ => {}
    }
}

fn labels(aliases: &mut Aliases, labels: &mut Map<String, Value>) {
    for (key, mut value) in std::mem::take(labels) {
        walk(aliases, if is_kept(&key) && key.contains('/') { &key } else { "value" }, &mut value);
        labels.insert(aliases.words(&key), value);
    }
}

/// An entry of a ConfigMap or a Secret. All but these few are placeholders by now.
fn entry(aliases: &mut Aliases, key: &str, value: &mut Value) {
    let Value::String(text) = value else { return };
    if HOST_LISTS.contains(&key) {
        *text = aliases.prose(text);
    } else if key == KUEUE_CONFIGURATION {
        let mut read = manifest::read_value(text, key, 1).unwrap_or_default();
        configuration(aliases, &mut read);
        *text = read.to_string();
    }
}

/// An operation of a JSON patch.
fn operation(aliases: &mut Aliases, fields: &mut Map<String, Value>) {
    let path = fields.get("path").and_then(Value::as_str).unwrap_or_default().to_owned();
    let (above, mut last) = path.rsplit_once('/').unwrap_or_default();
    if LABELS.iter().any(|labels| above.ends_with(labels)) {
        let key = aliases.words(&last.replace("~1", "/")).replace('/', "~1");
        fields.insert("path".into(), format!("{above}/{key}").into());
        last = "value";
    }
    let is_amount = above.split('/').any(|part| part == "resources");
    fields.get_mut("value").filter(|_| !is_amount).into_iter().for_each(|value| walk(aliases, last, value));
}
