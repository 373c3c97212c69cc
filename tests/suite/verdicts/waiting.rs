//! Each job that never started is listed with its root cause.

use super::*;
use crate::{folder, reconsim_in};

fn waiting(result: &Value) -> Vec<String> {
    items(&result["waiting"]).map(|it| format!("{}: {}", text(&it["object"]), text(&it["message"]))).collect()
}

/// The scenario holds, and its last waiting job is `job/z`, with these words.
#[track_caller]
fn assert_waits(scenario: &str, words: &str) {
    let listed = waiting(&run(scenario).exits(0).json());
    assert!(listed.last().is_some_and(|it| it.starts_with("job/z: ") && it.contains(words)), "{listed:?}");
}

fn check() -> String {
    create(&format!("{{{KUEUE}, kind: AdmissionCheck, metadata: {{name: c}}, spec: {{controllerName: a.io/c}}}}"))
}

const CHECKED: &str = "admissionChecksStrategy: {admissionChecks: [{name: c}]}";

#[test]
fn a_job_that_waits_because_of_the_set_up_is_a_gap_unless_a_step_expects_it() {
    let (plain, z) = (queues(""), job("z", 1));
    let in_pod = |field: &str| z.replace("restartPolicy", &format!("{field}, restartPolicy"));
    let tainted = plain.replacen("}}", "}, spec: {nodeTaints: [{key: k, effect: NoSchedule}]}}", 1);
    let cases = [
        (plain.clone(), z.replace("name: main", "name: mian"), "localqueue/mian", r#"did you mean "main"?"#),
        (
            plain.replace("clusterQueue: main", "clusterQueue: big"),
            z.clone(),
            "clusterqueue/big",
            "localqueue/main names",
        ),
        (plain.replace("[{name: main", "[{name: spot"), z.clone(), "resourceflavor/spot", "clusterqueue/main names"),
        (queues(CHECKED), z.clone(), "admissioncheck/c", "does not exist"),
        (check() + &queues(CHECKED), z.clone(), "admissioncheck/c", "Active"),
        (plain.replace("namespaceSelector: {}, ", ""), z.clone(), "namespace/default", "namespaceSelector"),
        (tainted, z.clone(), "clusterqueue/main", "rule out each flavor"),
        (plain.clone(), z.replace("{cpu: 1}", "{memory: 1Gi}"), "memory", "does not cover"),
        (
            plain.clone(),
            z.replace("labels: {", "labels: {kueue.x-k8s.io/priority-class: gold, "),
            "workloadpriorityclass/gold",
            "gold",
        ),
        (plain.clone(), in_pod("priorityClassName: gold"), "priorityclass/gold", "gold"),
    ];
    for (set_up, job, name, words) in cases {
        assert_gap(&queued("", &format!("{set_up} {job}")), name);
        assert_waits(&queued("", &format!(r#"{set_up} {job} Settle, ExpectPods("job/z", 0),"#)), words);
    }
}

#[test]
fn an_assertion_about_another_job_excuses_nothing() {
    let lost = job("z", 1).replace("name: main", "name: mian");
    let rule = |text: &str| format!(r#"invariants: [(name: "r", each: "job", always: "{text}")],"#);
    let scenario = running(&rule("object.status.failed == 0"), &format!(r#"{lost} ExpectPods("job/a", 1),"#));
    assert_eq!(gaps(&run(&scenario).exits(3).json()), ["localqueue/mian"]);
    assert_eq!(gaps(&on_text("explore", &scenario, &["--runs", "3"]).exits(3).json()), ["localqueue/mian"]);
    run(&running(&rule("object.metadata.name != 'z' || object.spec.suspend"), &lost)).exits(0);
}

#[test]
fn deleting_a_job_does_not_hide_the_slip_that_kept_it_waiting() {
    let clean_up = r#"Settle, Delete("job/z"),"#;
    assert_gap(&running("", &(job("z", 1).replace("name: main", "name: mian") + clean_up)), "localqueue/mian");
    run(&running("", &(job("z", 4) + clean_up))).exits(0);
    run(&queued("", &(job("z", 1) + clean_up + &queues("")))).exits(0);
}

#[test]
fn a_job_with_no_workload_counts_as_never_admitted() {
    let ranked = job("z", 1).replace("labels: {", "labels: {kueue.x-k8s.io/priority-class: gold, ");
    assert_eq!(run(&running("", &ranked)).exits(3).json()["queueing"]["all"]["unadmitted"], 1);
}

#[test]
fn merged_shards_keep_a_gap_although_one_of_them_had_no_schedule() {
    let place = folder(&[("s.ron", &running("", &job("z", 1).replace("name: main", "name: mian")))]);
    for shard in ["0", "1"] {
        let args = ["explore", "s.ron", "--runs", "1", "--shard", &format!("{shard}/2"), "--format", "json"];
        std::fs::write(place.path().join(format!("{shard}.json")), reconsim_in(place.path(), &args).out).unwrap();
    }
    let merged = reconsim_in(place.path(), &["merge", "0.json", "1.json", "--format", "json"]).exits(3).json();
    assert_eq!((gaps(&merged), waiting(&merged).len()), (vec!["localqueue/mian"], 1));
}

#[test]
fn a_request_of_zero_is_uncovered_only_where_the_release_says_so() {
    let scenario = running("", &job("z", 1).replace("{cpu: 1}", "{cpu: 1, memory: 0}"));
    assert_eq!(gaps(&on_text("run", &scenario, &["--set", "kueue=0.9"]).exits(3).json()), ["memory"]);
    run(&scenario).exits(0);
}

#[test]
fn an_incomplete_pod_group_is_one_waiting_job() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {kueue.x-k8s.io/pod-group-total-count: '2'}, \
        labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/pod-group-name: team}}, spec: {containers: [{name: c, image: i}]}}";
    let result = run(&running("", &create(pod))).exits(3).json();
    assert_eq!(waiting(&result), ["workload/team: the Pod group team has 1 of its 2 Pods"]);
}

#[test]
fn ordinary_waiting_passes_and_is_explained() {
    let settled = |steps: &[String]| queued("", &steps.join(" Settle, "));
    let active = r#"{"status": {"conditions": [{"type": "Active", "status": "True", "reason": "Up", "message": "up",
        "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}"#;
    let lender =
        queues("cohortName: all").replace("main", "other").replace("name: other, resources", "name: main, resources");
    let cases = [
        (
            settled(&[queues(""), job("a", 3), job("z", 2)]),
            "needs 2 cpu of flavor main, of which 1 is free while job/a holds 3",
        ),
        (
            settled(&[queues(""), job("z", 5)]),
            "can never fit in clusterqueue/main: it needs 5 cpu of flavor main, of which it can have 4",
        ),
        (
            settled(&[
                queues("cohortName: all"),
                lender,
                job("a", 7).replace("name: main", "name: other"),
                job("z", 2),
            ]),
            "job/a holds 7",
        ),
        (settled(&[queues("queueingStrategy: StrictFIFO"), job("a", 3), job("b", 2), job("z", 1)]), "behind job/b"),
        (settled(&[queues("stopPolicy: Hold"), job("z", 1)]), "clusterqueue/main is stopped"),
        (
            settled(&[check(), patch("PatchStatus", "admissioncheck/c", active), queues(CHECKED), job("z", 1)]),
            "admissioncheck/c is Pending",
        ),
        (
            settled(&[job("z", 1)
                .replace("kueue.x-k8s.io/queue-name", "team")
                .replace("template:", "suspend: true, template:")]),
            "names no queue",
        ),
    ];
    cases.iter().for_each(|(scenario, words)| assert_waits(scenario, words));
}

#[test]
fn a_job_that_ran_and_was_stopped_did_start() {
    let drain = patch("Patch", "clusterqueue/main", r#"{"spec": {"stopPolicy": "HoldAndDrain"}}"#);
    let result = run(&running("", &format!(r#"{drain} Settle, ExpectPods("job/a", 0),"#))).exits(0).json();
    assert_eq!(result["waiting"], serde_json::json!([]));
}

#[test]
fn the_verdict_line_counts_waiting_jobs_and_each_format_lists_them() {
    let place = folder(&[("s.ron", &running("", &(job("b", 4) + &job("z", 4))))]);
    for command in
        [&["run"][..], &["run", "--seeds", "2"], &["explore", "--runs", "2"], &["matrix", "--vary", "kueue=0.18,0.19"]]
    {
        let out = |format| reconsim_in(place.path(), &[command, &["s.ron", "--format", format]].concat()).exits(0).out;
        assert!(out("table").lines().next().unwrap().contains("2 jobs never started"), "{command:?}");
        for format in ["table", "json", "markdown", "junit"] {
            assert!(out(format).contains("job/a holds 1"), "{command:?} {format}");
        }
    }
}
