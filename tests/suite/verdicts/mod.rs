//! A pass means that the scenario tested what it meant to, and that the model understood all of it.

mod gates;
mod unmodelled;
mod untested;
mod waiting;

use serde_json::Value;

use crate::{Ran, items, on_text, text};

const KUEUE: &str = "apiVersion: kueue.x-k8s.io/v1beta2";

/// A flavor, a ClusterQueue of 4 CPUs with these further fields, and a LocalQueue, all named `main`.
fn queues(fields: &str) -> String {
    let group = "{coveredResources: [cpu], flavors: [{name: main, resources: [{name: cpu, nominalQuota: 4}]}]}";
    create(&format!(
        "{{{KUEUE}, kind: ResourceFlavor, metadata: {{name: main}}}}\n---\n\
         {{{KUEUE}, kind: ClusterQueue, metadata: {{name: main}}, \
           spec: {{namespaceSelector: {{}}, resourceGroups: [{group}], {fields}}}}}\n---\n\
         {{{KUEUE}, kind: LocalQueue, metadata: {{name: main}}, spec: {{clusterQueue: main}}}}"
    ))
}

/// A step that creates a Job of one Pod in the queue `main`.
fn job(name: &str, cpus: u32) -> String {
    create(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, labels: {{kueue.x-k8s.io/queue-name: main}}}}, \
         spec: {{template: {{spec: {{restartPolicy: Never, \
         containers: [{{name: c, image: i, resources: {{requests: {{cpu: {cpus}}}}}}}]}}}}}}}}"
    ))
}

fn create(manifest: &str) -> String {
    format!("Create({manifest:?}),")
}

fn patch(step: &str, object: &str, patch: &str) -> String {
    format!("{step}({object:?}, {patch:?}),")
}

/// A scenario under Kueue that settles after these steps.
fn queued(fields: &str, steps: &str) -> String {
    let cluster =
        r#""apiserver": (version: "1.34"), "controller-manager": (version: "1.34"), "kueue": (version: "0.19")"#;
    format!("Scenario(name: \"test\", cluster: {{{cluster}}}, {fields}\nsteps: [{steps} Settle])")
}

/// The same, with `job/a` running before them.
fn running(fields: &str, steps: &str) -> String {
    queued(fields, &format!("{} {} Settle,\n{steps}", queues(""), job("a", 1)))
}

fn run(scenario: &str) -> Ran {
    on_text("run", scenario, &[])
}

/// The names of a result's gaps that are not waived.
fn gaps(result: &Value) -> Vec<&str> {
    items(&result["gaps"]).filter(|gap| gap["waived"] != true).map(|gap| text(&gap["name"])).collect()
}

/// The scenario is inconclusive for just this reason, and holds once that is waived.
#[track_caller]
fn assert_gap(scenario: &str, name: &str) {
    let result = run(scenario).exits(3).json();
    assert_eq!(gaps(&result), [name], "{scenario}");
    assert!(items(&result["warnings"]).any(|it| *it == result["gaps"][0]["message"]));
    let waived = run(&scenario.replacen("cluster:", &format!("waive: [{name:?}], cluster:"), 1)).exits(0).json();
    assert_eq!((&waived["verdict"], &waived["gaps"][0]["waived"]), (&"holds".into(), &true.into()));
}

#[track_caller]
fn assert_refused(scenario: &str, words: &str) {
    let error = run(scenario).exits(2).err;
    assert!(error.contains(words), "{error}");
}
