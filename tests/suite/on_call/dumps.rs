//! Dumps for tests: the objects that a run of the model leaves.

use serde_json::{Value, json};

use crate::{Ran, folder, items, on_text, reconsim_in};

pub const CLASS: &str = "kueue.x-k8s.io/priority-class";
const QUEUE: &str = "kueue.x-k8s.io/queue-name";

pub fn kueue(kind: &str, name: &str, fields: Value) -> Value {
    with(json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}}), fields)
}

pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A flavor, and a ClusterQueue of four CPUs with a LocalQueue of the same name.
pub fn queues(name: &str, spec: Value) -> Vec<Value> {
    let flavors = json!([{"name": format!("{name}-nodes"), "resources": [{"name": "cpu", "nominalQuota": 4}]}]);
    let own = json!({"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]});
    vec![
        kueue("ResourceFlavor", &format!("{name}-nodes"), json!({})),
        kueue("ClusterQueue", name, json!({"spec": with(own, spec)})),
        kueue("LocalQueue", name, json!({"spec": {"clusterQueue": name}})),
    ]
}

/// Each of its Pods asks for one CPU.
pub fn job(name: &str, queue: &str, pods: u32) -> Value {
    let container = json!({"name": "main", "image": "worker", "resources": {"requests": {"cpu": "1"}}});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": {QUEUE: queue}},
        "spec": {"parallelism": pods, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    })
}

pub fn labelled(job: Value, label: &str, value: &str) -> Value {
    with(job, json!({"metadata": {"labels": {label: value}}}))
}

/// Steps that create these objects, each once the cluster has settled.
pub fn created(objects: impl IntoIterator<Item = Value>) -> String {
    objects.into_iter().map(|object| format!("Create({:?}), Settle,\n", object.to_string())).collect()
}

/// What is stored after some steps on Kueue 0.19.2.
pub fn dump(steps: &str) -> Vec<Value> {
    let cluster =
        r#""apiserver": (version: "1.34"), "controller-manager": (version: "1.34"), "kueue": (version: "0.19.2")"#;
    let scenario = format!("Scenario(name: \"d\", cluster: {{{cluster}}}, steps: [{steps} Settle, Snapshot(\"end\")])");
    let ran = on_text("run", &scenario, &[]);
    assert_ne!(ran.code, 2, "{}", ran.err);
    items(&ran.json()["snapshots"]["end"]).cloned().collect()
}

pub fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

/// Runs `explain` on Kueue 0.19.2, with `new.json` holding a job that a flag may submit.
pub fn explain(objects: &[Value], new: &Value, flags: &[&str]) -> Ran {
    let files = folder(&[("dump.json", &list(objects)), ("new.json", &new.to_string())]);
    reconsim_in(
        files.path(),
        &[&["explain", "dump.json"], flags, &["--set", "kueue=0.19.2", "--format", "json"]].concat(),
    )
}

/// The one object of a kind whose name has this in it.
pub fn find<'a>(objects: &'a mut [Value], kind: &str, name: &str) -> &'a mut Value {
    let is_it = |it: &&mut Value| it["kind"] == kind && it["metadata"]["name"].as_str().unwrap().contains(name);
    objects.iter_mut().find(is_it).unwrap()
}
