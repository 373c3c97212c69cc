//! `reconsim audit`, and `init --from` a log.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::logs::*;
use crate::{broken, folder, items, reconsim_in, text};

/// One count of each sort of write, whichever controller sent it.
fn counts(requests: &Value, field: &str) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for row in items(requests).filter(|it| it["verb"] != "get" && it[field] != 0) {
        let name = ["component", "verb", "resource", "subresource"].map(|part| text(&row[part])).join(" ");
        *counts.entry(name).or_default() += row[field].as_u64().unwrap();
    }
    counts
}

#[track_caller]
fn assert_counts(result: &Value, fields: &[&str]) {
    let by_proxy = serde_json::from_str(include_str!("../data/audit/preemption-by-proxy.json")).unwrap();
    for field in fields {
        assert_eq!(counts(&result["churn"]["requests"], field), counts(&by_proxy, field), "{field}");
    }
}

const ALL: &[&str] = &["count", "noop", "conflict", "denied", "effective"];

/// The entry as Cloud Logging has it.
fn from_gke(entry: &Value) -> Value {
    let target = &entry["objectRef"];
    let group = target["apiGroup"].as_str().unwrap_or("core");
    let namespace = target["namespace"].as_str().map(|it| format!("namespaces/{it}"));
    let parts = [Some(group), target["apiVersion"].as_str(), namespace.as_deref()].into_iter();
    let parts = parts.chain(["resource", "name", "subresource"].map(|part| target[part].as_str()));
    let code = [(409, 10), (404, 5), (422, 3)].into_iter().find(|it| entry["responseStatus"]["code"] == it.0);
    json!({
        "protoPayload": {
            "@type": "type.googleapis.com/google.cloud.audit.AuditLog", "serviceName": "k8s.io",
            "methodName": format!("io.k8s.{group}.v1.{}.{}", text(&target["resource"]), text(&entry["verb"])),
            "resourceName": Vec::from_iter(parts.flatten()).join("/"),
            "authenticationInfo": {"principalEmail": entry["impersonatedUser"]["username"]},
            "requestMetadata": {"callerSuppliedUserAgent": text(&entry["userAgent"])},
            "status": code.map_or(json!({}), |it| json!({"code": it.1})),
            "request": entry["requestObject"], "response": entry["responseObject"],
        },
        "operation": {"id": entry["auditID"], "first": true, "last": true}, "timestamp": entry["stageTimestamp"],
    })
}

#[test]
fn a_log_gives_the_counts_that_the_proxy_did_in_any_form() {
    let entries = entries("preemption");
    let early = entries.iter().map(|it| super::dumps::with(it.clone(), json!({"stage": "RequestReceived"})));
    let wrapped = entries.iter().map(|it| json!({"logStreamName": "kube-apiserver-audit", "message": it.to_string()}));
    let forms = [
        ("plain", lines(&entries)),
        ("both stages", lines(&Vec::from_iter(early)) + &lines(&entries)),
        ("EventList", json!({"kind": "EventList", "items": entries}).to_string()),
        ("CloudWatch", format!("{:#}", json!({"events": Vec::from_iter(wrapped), "searchedLogStreams": []}))),
        ("S3 export", entries.iter().map(|it| format!("{} {it}\r\n", text(&it["stageTimestamp"]))).collect()),
        ("gcloud", format!("{:#}", Value::from_iter(entries.iter().rev().map(from_gke)))),
    ];
    for (form, log) in forms {
        println!("{form}");
        let result = audit(&log, &[]).exits(0).json();
        assert_counts(&result, ALL);
        assert_eq!(result["queueing"]["all"]["jobs"], 2);
    }
}

#[test]
fn rotated_files_may_be_gzipped_overlap_and_come_in_any_order() {
    let entries = entries("preemption");
    let files = folder(&[("logs/audit.log", &lines(&entries[50..])), ("logs/policy.yaml", "kind: Policy")]);
    std::fs::write(files.path().join("logs/z.log.gz"), gzipped(&lines(&entries[..70]))).unwrap();
    assert_counts(&reconsim_in(files.path(), &["audit", "logs", "--format", "json"]).exits(0).json(), ALL);
}

#[test]
fn at_lower_levels_requests_are_counted_and_the_policy_is_named() {
    for (level, fields) in [("Metadata", &["requestObject", "responseObject"][..]), ("Request", &["responseObject"])] {
        let result = audit(&lines(&lacking(entries("preemption"), fields)), &[]).exits(3).json();
        assert_counts(&result, &["count", "conflict", "denied"]);
        assert!(result["warnings"].to_string().contains(&format!("at the level {level}")), "{}", result["warnings"]);
        assert!(text(&result["log"]["policy_rule"]).contains("RequestResponse") && broken(&result).is_empty());
    }
}

#[test]
fn a_log_that_is_cut_anywhere_raises_no_alarm() {
    let log = lines(&entries("preemption"));
    for twelfths in 1..12 {
        let (start, end) = log.split_at(log.len() * twelfths / 12);
        for part in [start, end] {
            let result = audit(part, &[]).json();
            assert_eq!(
                (broken(&result), result["log"]["unreadable"] != 0 || part == end),
                (vec![], true),
                "{twelfths}"
            );
        }
    }
}

#[test]
fn a_log_that_lacks_some_writes_says_so_and_raises_no_alarm() {
    let entries = entries("preemption");
    for (verb, resource) in [("create", "pods"), ("patch", "workloads")] {
        let is_it = |it: &Value| {
            it["verb"] == verb
                && it["responseStatus"]["code"] != 409
                && it["objectRef"]["resource"] == resource
                && it["objectRef"]["subresource"] != "binding"
        };
        let mut log = entries.clone();
        log.remove((0..entries.len()).filter(|at| is_it(&entries[*at])).nth(2).unwrap());
        let result = audit(&lines(&log), &[]).exits(3).json();
        assert!(result["warnings"].to_string().contains("some writes are missing") && broken(&result).is_empty());
    }
}

#[test]
fn an_endless_preemption_is_noticed_also_in_mid_life_and_from_requests_alone() {
    let entries = entries("loop");
    let first = entries.iter().position(|it| it["requestObject"].to_string().contains("\"Preempted\"")).unwrap();
    for log in [entries.clone(), entries[first + 5..].into(), lacking(entries.clone(), &["responseObject"])] {
        let result = audit(&lines(&log), &[]).exits(1).json();
        assert_eq!(broken(&result), ["bounded-evictions"]);
        assert!(result["violations"][0]["story"].to_string().contains("Evicted=True"));
    }
}

#[test]
fn budgets_baselines_and_compare_take_a_log() {
    let entries = entries("preemption");
    let budget = r#"Scenario(name: "e2e", cluster: {"apiserver": (version: "1.34"), "kueue": (version: "0.19.2")},
        steps: [], budgets: [(metric: "requests", by: "kueue", max: 10)])"#;
    let files = folder(&[("half.log", &lines(&entries[..60])), ("all.log", &lines(&entries)), ("e2e.ron", budget)]);
    let run = |line: &str| reconsim_in(files.path(), &Vec::from_iter(line.split(' ')));
    assert_eq!(run("audit all.log --scenario e2e.ron --format json").exits(1).json()["budgets"][0]["exceeded"], true);
    for (name, flag, code) in [("half", "--save-baseline", 0), ("all", "--baseline", 1)] {
        let ran = run(&format!("audit {name}.log {flag} base.json --format json --html {name}.html")).exits(code);
        std::fs::write(files.path().join(format!("{name}.json")), ran.out).unwrap();
    }
    assert!(run("compare half.json all.json").out.contains("kueue/job patch jobs"));
    assert!(std::fs::read_to_string(files.path().join("all.html")).unwrap().contains("job/urgent"));
}

#[test]
fn what_is_no_log_is_refused_by_name() {
    for text in ["", "kind: List\nitems: []\n", "{\"kind\": \"List\", \"items\": [{\"kind\": \"Job\"}]}"] {
        assert!(audit(text, &[]).exits(2).err.contains("audit.log: "), "{text}");
    }
}

fn replayed(entries: &[Value], flags: &[&str]) -> Value {
    let files = folder(&[("audit.log", &lines(entries))]);
    reconsim_in(files.path(), &["init", "incident", "--from", "audit.log"]).exits(0);
    reconsim_in(files.path(), &[&["run", "incident/scenario.ron", "--format", "json"], flags].concat()).json()
}

#[test]
fn a_scenario_from_a_log_repeats_its_incident() {
    assert_eq!(broken(&replayed(&entries("loop"), &["--set", "kueue=0.19.2"])), ["bounded-evictions"]);
    let entries = entries("preemption");
    let first_job = entries.iter().position(|it| it["objectRef"]["resource"] == "jobs").unwrap();
    // The second has only the statuses of the queues, and nothing of the flavor or the class.
    for (log, release) in [(&entries[..], "kueue=0.16"), (&entries[first_job..], "kueue=0.19.2")] {
        let result = replayed(log, &["--set", release]);
        let job = |name: &str| items(&result["snapshots"]["end"]).find(|it| it["metadata"]["name"] == name).unwrap();
        assert_eq!((&job("urgent")["status"]["succeeded"], &job("train")["status"]["active"]), (&json!(4), &json!(3)));
        assert_eq!(result["verdict"], "holds");
    }
}
