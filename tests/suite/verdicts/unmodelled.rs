//! What the model leaves out is no pass, and its defaults are upstream's.

use super::*;
use crate::{folder, reconsim_in};

fn object(api_version: &str, kind: &str, rest: &str) -> String {
    create(&format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: x}}, {rest}}}"))
}

const PODS: &str = "spec: {template: {spec: {containers: [{name: c}]}}}";

#[test]
fn a_kind_that_could_change_the_answer_is_a_gap() {
    let labelled = "spec: {template: {metadata: {labels: {kueue.x-k8s.io/queue-name: main}}, spec: {containers: []}}}";
    let hook = "webhooks: [{name: h, rules: [{resources: [pods]}]}]";
    for (api_version, kind, rest) in [
        ("ray.io/v1", "RayCluster", ""),
        ("apps/v1", "DaemonSet", labelled),
        ("batch/v1", "CronJob", ""),
        ("kyverno.io/v1", "ClusterPolicy", ""),
        ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", hook),
    ] {
        assert_gap(&running("", &object(api_version, kind, rest)), kind);
    }
}

#[test]
fn what_has_no_bearing_still_passes() {
    let steps = [
        object("v1", "ConfigMap", "data: {kueue.x-k8s.io/queue-name: main}"),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "spec: {selector: {matchLabels: {kueue.x-k8s.io/queue-name: main}}}",
        ),
        object("apps/v1", "DaemonSet", PODS),
        object(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            "webhooks: [{rules: [{resources: [ingresses]}]}]",
        ),
        job("b", 1).replace("image: i", "image: i, securityContext: {fromTheFuture: true}"),
        format!("When({{\"kueue\": \"..0.9\"}}, [{}]),", object("ray.io/v1", "RayJob", "")),
        patch("Patch", "resourceflavor/main", r#"{"spec": {"topologyName": null}}"#),
    ];
    let result =
        on_text("run", &running("", &steps.concat()), &["--gate", "kueue:LocalQueueMetrics=false"]).exits(0).json();
    assert_eq!(items(&result["warnings"]).count(), 2, "{}", result["warnings"]);
}

#[test]
fn a_topology_is_a_gap_only_before_the_releases_that_have_it_modelled() {
    let flavor = object("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "spec: {nodeLabels: {a: b}, topologyName: site}");
    let scenario = running("", &flavor);
    run(&scenario).exits(0);
    assert_gap(&scenario.replace(r#""0.19""#, r#""0.18""#), "topologyName");
    assert_gap(&running("", &format!(r#"{flavor} Upgrade("kueue", "0.18"),"#)), "topologyName");
}

#[test]
fn a_daemon_set_matters_once_kueue_would_queue_its_pods_by_default() {
    let default = format!("{{{KUEUE}, kind: LocalQueue, metadata: {{name: default}}, spec: {{clusterQueue: main}}}}");
    assert_gap(&running("", &(create(&default) + &object("apps/v1", "DaemonSet", PODS))), "DaemonSet");
}

/// A scenario in which Kueue queues an object of one of the kinds of `apps/v1`, with these further fields.
fn serving(kind: &str, fields: &str) -> String {
    let manifest = format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: x, labels: {{kueue.x-k8s.io/queue-name: main}}}}, \
         spec: {{selector: {{matchLabels: {{a: b}}}}, {fields} \
         template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: c, image: i}}]}}}}}}}}"
    );
    let config = r#""0.19", config: "integrations: {frameworks: [batch/job, pod, deployment, statefulset]}""#;
    running("", &create(&manifest)).replace(r#""0.19""#, config)
}

#[test]
fn a_serving_kind_is_a_gap_only_before_the_releases_that_have_it_modelled() {
    for kind in ["Deployment", "StatefulSet"] {
        let scenario = serving(kind, "");
        run(&scenario).exits(0);
        run(&scenario.replace(r#""0.19""#, r#""0.20.0""#)).exits(0);
        assert_gap(&scenario.replace(r#""0.19""#, r#""0.19.1""#), kind);
    }
    assert_gap(&serving("StatefulSet", "").replace(r#""1.34""#, r#""1.30""#), "StatefulSet");
}

#[test]
fn a_resource_quota_is_a_gap_only_if_it_limits_what_is_not_counted() {
    let quota = object("v1", "ResourceQuota", "spec: {hard: {requests.storage: 1Gi}}");
    run(&running("", &quota)).exits(0);
    let claim = object("v1", "PersistentVolumeClaim", "spec: {accessModes: [ReadWriteOnce]}");
    assert_gap(&running("", &(quota + &claim)), "ResourceQuota");
}

#[test]
fn a_field_or_key_is_a_gap_in_a_manifest_and_in_each_sort_of_patch() {
    const CONCURRENT: &str = "concurrentAdmissionPolicy";
    let key = "kueue.x-k8s.io/workload-allowed-resource-flavors";
    let cases = [
        (job("b", 1).replace("restartPolicy", "activeDeadlineSeconds: 1, restartPolicy"), "activeDeadlineSeconds"),
        (job("b", 1).replace("template:", "quantumMode: on, template:"), "quantumMode"),
        (job("b", 1).replace("labels: {", "labels: {kueue.x-k8s.io/urgency: high, "), "kueue.x-k8s.io/urgency"),
        (
            patch(
                "Patch",
                "clusterqueue/main",
                r#"{"spec": {"concurrentAdmissionPolicy": {"migration": {"mode": "a"}}}}"#,
            ),
            CONCURRENT,
        ),
        (patch("Patch", "job/a", &format!(r#"{{"metadata": {{"annotations": {{"{key}": "spot"}}}}}}"#)), key),
        (
            patch(
                "JsonPatch",
                "clusterqueue/main",
                r#"[{"op": "add", "path": "/spec/concurrentAdmissionPolicy", "value": {"migration": {"mode": "a"}}}]"#,
            ),
            CONCURRENT,
        ),
    ];
    cases.iter().for_each(|(step, name)| assert_gap(&running("", step), name));
    let nominated = patch("PatchStatus", "workload-of:job/a", r#"{"status": {"nominatedClusterNames": ["far"]}}"#);
    assert_gap(&running("", &nominated).replace(r#""0.19""#, r#""0.18""#), "nominatedClusterNames");
}

#[test]
fn pod_security_is_a_gap_only_where_it_might_refuse_a_pod() {
    let key = "pod-security.kubernetes.io/enforce";
    let level = |level| {
        patch("Patch", "namespace/default", &format!(r#"{{"metadata": {{"labels": {{"{key}": "{level}"}}}}}}"#))
    };
    run(&running("", &level("baseline"))).exits(0);
    assert_gap(&running("", &level("restricted")), key);
    assert_gap(
        &running("", &(level("baseline") + &job("b", 1).replace("restartPolicy", "hostIPC: true, restartPolicy"))),
        key,
    );
}

#[test]
fn a_gate_or_setting_that_the_model_does_not_read_is_a_gap() {
    for (version, fields, name) in [
        (r#""0.19""#, r#"gates: {"ConcurrentAdmission": true}"#, "ConcurrentAdmission"),
        (r#""1.34""#, r#"config: "watchCache: false""#, "config"),
    ] {
        assert_gap(&running("", "").replacen(version, &format!("{version}, {fields}"), 1), name);
    }
}

#[test]
fn a_dump_with_the_workload_of_an_unmodelled_job_is_a_gap() {
    let dump = format!(
        "{{{KUEUE}, kind: Workload, metadata: {{name: w, uid: '1', ownerReferences: \
         [{{apiVersion: ray.io/v1, kind: RayJob, name: r, uid: '2', controller: true}}]}}, \
         spec: {{queueName: main, podSets: [{{name: main, template: {{spec: {{containers: [{{name: c}}]}}}}}}]}}}}"
    );
    let place = folder(&[("s.ron", &queued(r#"state: ["dump.yaml"],"#, "")), ("dump.yaml", &dump)]);
    let result = reconsim_in(place.path(), &["run", "s.ron", "--format", "json"]).exits(3).json();
    assert_eq!(gaps(&result), ["RayJob"]);
}

#[test]
fn lesser_warnings_cannot_crowd_out_a_gap() {
    let notes = (0..120).map(|n| format!("{{apiVersion: a.io/v1, kind: Thing{n}, metadata: {{name: x}}}}\n---\n"));
    let manifest = String::from_iter(notes) + "{apiVersion: ray.io/v1, kind: RayJob, metadata: {name: x}}";
    assert_eq!(gaps(&run(&queued("", &create(&manifest))).exits(3).json()), ["RayJob"]);
}

#[test]
fn every_command_and_format_names_a_gap_and_a_waiver() {
    let open = running("", &object("ray.io/v1", "RayJob", ""));
    let place =
        folder(&[("open.ron", &open), ("waived.ron", &open.replacen("cluster:", r#"waive: ["RayJob"], cluster:"#, 1))]);
    let commands: [&[&str]; 4] =
        [&["run"], &["run", "--seeds", "2"], &["explore", "--runs", "2"], &["matrix", "--vary", "kueue=0.18,0.19"]];
    for (file, code) in [("open.ron", 3), ("waived.ron", 0)] {
        for (command, format) in
            commands.iter().flat_map(|it| ["table", "json", "markdown", "junit"].map(|format| (it, format)))
        {
            let args = [command, &[file, "--format", format, "--html", "page.html"][..]].concat();
            let out = reconsim_in(place.path(), &args).exits(code).out;
            let page = std::fs::read_to_string(place.path().join("page.html")).unwrap();
            assert!(out.contains("RayJob") && page.contains("RayJob"), "{args:?}: {out}");
            assert!(code == 3 || out.to_lowercase().contains("waived"), "{args:?}: {out}");
        }
    }
    assert!(reconsim_in(place.path(), &["compare", "open.ron", "waived.ron"]).exits(0).out.contains("RayJob"));
    let report = reconsim::Scenario::parse(&open).unwrap().run().unwrap();
    assert_eq!((report.verdict(), report.warnings().len()), (reconsim::Verdict::Inconclusive, 1));
    assert_eq!(Vec::from_iter(report.gaps().map(|(name, _)| name)), ["RayJob"]);
}

#[test]
fn a_violation_outranks_a_gap() {
    let steps = object("ray.io/v1", "RayJob", "") + r#"ExpectPods("job/a", 7),"#;
    assert_eq!(gaps(&run(&running("", &steps)).exits(1).json()), ["RayJob"]);
}

#[test]
fn the_system_priority_classes_exist() {
    let critical = job("b", 1).replace("restartPolicy", "priorityClassName: system-node-critical, restartPolicy");
    let checks = r#"Settle, ExpectPods("job/b", 1), Expect("workload-of:job/b", "spec.priority", "2000001000"),"#;
    run(&running("", &(critical + checks))).exits(0);
}

#[test]
fn pods_with_a_queue_label_are_queued_where_the_shipped_configuration_has_that() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {kueue.x-k8s.io/queue-name: main}}, \
        spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 100}}}]}}";
    let scenario = |live| running("", &format!(r#"{} Settle, ExpectPods("pod/p", {live}),"#, create(pod)));
    on_text("run", &scenario(0), &["--set", "kueue=0.16"]).exits(0);
    let older = on_text("run", &scenario(1), &["--set", "kueue=0.15"]).exits(0).json();
    assert!(text(&older["warnings"][0]).contains("runs without that integration"), "{}", older["warnings"]);
}

fn by_usage() -> String {
    queued("", &(queues("admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}") + "Settle," + &job("a", 1)))
}

#[test]
fn admission_fair_sharing_is_a_gap_only_on_older_releases_and_with_refill() {
    let on = |kueue: &str| {
        let config = r#"config: "admissionFairSharing: {usageHalfLifeTime: 1h}""#;
        by_usage().replacen(r#""0.19""#, &format!("{kueue}, {config}"), 1)
    };
    run(&on(r#""0.17""#)).exits(0);
    assert_gap(&on(r#""0.16""#), "admissionFairSharing");
    assert_gap(&on(r#""0.20", gates: {"FairSharingRefill": true}"#), "FairSharingRefill");
    let unconfigured = run(&by_usage()).exits(0).json();
    assert!(items(&unconfigured["warnings"]).any(|it| text(it).contains("has no admissionFairSharing")));
}

#[test]
fn provisioning_is_a_gap_on_older_releases_and_on_a_flavor_with_a_topology() {
    let queues = std::fs::read_to_string(crate::repo("scenarios/bugs/queues/provisioned.yaml")).unwrap();
    let scenario = queued("", &(create(&queues) + &job("a", 1)));
    run(&scenario).exits(0);
    let older = run(&scenario.replacen(r#""0.19""#, r#""0.11""#, 1)).json();
    assert!(gaps(&older).contains(&"controllerName"), "{older}");
    let placed = format!(
        "{{{KUEUE}, kind: Topology, metadata: {{name: site}}, spec: {{levels: [{{nodeLabel: rack}}]}}}}\n---\n{}",
        queues.replacen("{name: default}", "{name: default}\nspec: {topologyName: site, nodeLabels: {a: b}}", 1)
    );
    assert!(gaps(&run(&queued("", &create(&placed))).exits(3).json()).contains(&"delayedTopologyRequest"));
}
