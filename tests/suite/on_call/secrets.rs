//! Nothing that is made from a dump or a log has its secrets, or with `--anonymise` its names.

use std::path::Path;

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{
    dumps::*,
    logs::{audit, entries, lacking, lines},
};
use crate::{broken, folder, items, reconsim_in};

/// Every secret has this in it, the second being its base64.
const MARKS: [&str; 2] = ["hunter", "aHVudGVy"];

/// Puts secrets in every Pod spec and on every object.
fn plant(value: &mut Value) {
    if let Some(container) = value.pointer_mut("/containers/0") {
        container["env"] = json!([{"name": "LOGIN", "value": "hunter-env"}]);
        container["args"] = json!(["--login=hunter-arg"]);
    }
    if value["kind"] == "Job" && value["metadata"].is_object() {
        value["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            "{\"a\":\"hunter-applied\"}".into();
        value["metadata"]["annotations"]["example.com/api-token"] = "hunter-token".into();
    }
    if value["type"] == "QuotaReserved" && value["status"] == "False" {
        value["message"] = "a check has said that hunter-env is weak".into();
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(plant),
        Value::Array(items) => items.iter_mut().for_each(plant),
        _ => {}
    }
}

fn secret() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "default"}, "data": {"a": "aHVudGVyMg=="}})
}

/// Runs some commands, and returns all that they print or write under `out`.
fn outputs(folder: &Path, commands: &[&str]) -> String {
    std::fs::create_dir_all(folder.join("out")).unwrap();
    let mut all = String::new();
    for command in commands {
        let ran = reconsim_in(folder, &Vec::from_iter(command.split(' ')));
        assert_ne!(ran.code, 2, "{command}: {}", ran.err);
        all += &(ran.out + &ran.err);
    }
    let files = WalkDir::new(folder.join("out")).into_iter().flatten().filter(|it| it.path().is_file());
    files.fold(all, |all, file| all + &std::fs::read_to_string(file.path()).unwrap())
}

#[track_caller]
fn assert_lacks(text: &str, words: &[&str]) {
    if let Some(at) = words.iter().find_map(|word| text.find(word)) {
        panic!("it has {}", String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(200)..text.len().min(at + 50)]));
    }
}

fn busy() -> Vec<Value> {
    let jobs = [job("resnet", "vision", 3), job("llama", "vision", 2), job("whisper", "audio", 1)];
    dump(&created(queues("vision", json!({})).into_iter().chain(jobs)))
}

#[test]
fn no_output_witness_or_scenario_has_a_secret_of_a_dump() {
    let mut objects = busy();
    objects.iter_mut().for_each(plant);
    objects.push(secret());
    let scenario = r#"Scenario(name: "s", state: ["dump.json"], steps: [Delete("job/resnet"), Settle, Snapshot("end")],
        cluster: {"apiserver": (version: "1.34"), "controller-manager": (version: "1.34"), "kueue": (version: "0.19.2")},
        invariants: [(name: "all-stay", always: "jobs.size() == 3")])"#;
    let files = folder(&[("dump.json", &list(&objects)), ("s.ron", scenario)]);
    let all = outputs(
        files.path(),
        &[
            "explain dump.json --full --html out/explain.html",
            "init out/init --from dump.json",
            "run s.ron --format json --log --log --trace out/trace.jsonl --html out/run.html",
            "explore s.ron --runs 2 --out out/witnesses",
        ],
    );
    assert_lacks(&all, &MARKS);
    assert!(all.contains("LOGIN") && all.contains("starts if job/resnet ends") && all.contains("Witness("));
}

#[test]
fn no_output_or_scenario_has_a_secret_of_a_log() {
    let mut entries = entries("loop");
    entries.iter_mut().for_each(plant);
    let creation =
        entries.iter().rfind(|it| it["verb"] == "create" && it["objectRef"]["resource"] == "jobs").unwrap().clone();
    let refusal = |id: &str, message: &str| {
        let status = json!({"code": 422, "message": message});
        with(creation.clone(), json!({"auditID": id, "responseStatus": status, "responseObject": null}))
    };
    let of_secret = json!({"objectRef": {"resource": "secrets", "apiGroup": null}, "requestObject": secret()});
    entries.extend([
        refusal("1", "admission webhook \"a.example.com\" denied the request: hunter-env is not allowed"),
        refusal(
            "2",
            "spec: Forbidden: pod updates may not change fields\n@@ -1,2 +1,2 @@\n-  \"Value\": \"hunter-old\"",
        ),
        refusal("3", "spec.containers[0].env[1].value: Invalid value: \"hunter-other\": too long"),
        with(refusal("4", "admission webhook \"b.example.com\" denied the request: hunter2 is weak"), of_secret),
    ]);
    let bare = lacking(entries.clone(), &["requestObject", "responseObject"]);
    let files = folder(&[("audit.log", &lines(&entries)), ("bare.log", &lines(&bare))]);
    let commands = [
        "audit audit.log --full --log --html out/audit.html",
        "audit bare.log --log",
        "init out/init --from audit.log",
    ];
    let all = outputs(files.path(), &commands);
    assert_lacks(&all, &MARKS);
    assert!(all.contains("LOGIN") && all.contains("bounded-evictions") && all.contains("a.example.com"));
}

#[test]
fn an_anonymous_dump_has_the_same_causes_and_none_of_its_names() {
    let mut objects = busy();
    objects.retain(|it| it["metadata"]["uid"].is_string());
    let causes = |flags: &[&str]| {
        let result = explain(&objects, &Value::Null, flags).exits(0).json();
        let mut causes = Vec::from_iter(
            items(&result["waiting"]).map(|it| format!("{} {}", it["cause"], items(&it["remedies"]).count())),
        );
        causes.sort();
        causes
    };
    assert_eq!(causes(&["--anonymise"]), causes(&[]));
    assert_eq!(causes(&["job/llama", "--anonymise"]), ["\"no-quota\" 2"]);
    let files = folder(&[("vision.json", &list(&objects))]);
    let commands = [
        "explain vision.json --anonymise",
        "init out/init --from vision.json --anonymise",
        "run out/init --format json",
    ];
    let all = outputs(files.path(), &commands);
    assert_lacks(&all, &["resnet", "llama", "whisper", "vision", "audio"]);
    assert!(all.contains("it waits for quota") && all.contains("\"verdict\": \"holds\""));
}

#[test]
fn an_anonymous_log_has_the_same_verdict_and_none_of_its_names() {
    let log = lines(&entries("loop")).replace("\"username\":\"user\"", "\"username\":\"ada@example.com\"");
    let log = log.replace("\"namespace\":\"default\"", "\"namespace\":\"research\"");
    let [plain, anonymous] = [&[][..], &["--anonymise"]].map(|flags| audit(&log, flags).exits(1).json());
    assert_eq!((broken(&anonymous), &anonymous["churn"]["requests"]), (broken(&plain), &plain["churn"]["requests"]));
    assert!(plain.to_string().contains("ada@"));
    let files = folder(&[("audit.log", &log)]);
    let commands = [
        "audit audit.log --anonymise --full --log --html out/audit.html",
        "init out/init --from audit.log --anonymise",
    ];
    assert_lacks(
        &outputs(files.path(), &commands),
        &["ada@", "research", "job/flexible", "-flexible", "job/borrower", "-borrower", "guest"],
    );
    assert_eq!(
        broken(&reconsim_in(files.path(), &["run", "out/init/scenario.ron", "--format", "json"]).json()),
        broken(&plain)
    );
}
