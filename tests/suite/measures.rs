//! Churn and queueing figures, and the gates on them.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::{folder, reconsim, reconsim_in, repo};

pub const TWO_JOBS: &str = "tests/suite/data/two-jobs.ron";
pub const EMPTY_UPDATES: &str = "scenarios/empty-updates/job.ron";
pub const STUCK: &str = "scenarios/partial-admission/at-minimum.ron";

/// The two-job scenario under another name, with more fields.
pub fn two_jobs(name: &str, fields: &str) -> String {
    let text = fs::read_to_string(repo(TWO_JOBS)).unwrap();
    text.replace("name: \"two-jobs\",", &format!("name: {name:?}, {fields}"))
}

fn result(args: &[&str]) -> Value {
    reconsim(&[args, &["--format", "json"]].concat()).exits(0).json()
}

#[track_caller]
fn assert_within(value: &Value, least: f64, most: f64) {
    assert!((least..=most).contains(&value.as_f64().unwrap()), "{value} is not in {least}..={most}");
}

fn sum(rows: &Value, field: &str) -> u64 {
    rows.as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum()
}

#[test]
fn a_preemption_costs_the_time_that_its_victims_pods_had_run() {
    let run = result(&["run", TWO_JOBS]);
    let (churn, queueing) = (&run["churn"], &run["queueing"]);
    assert_eq!((&churn["evictions"], &churn["pods_killed"]), (&json!(1), &json!(2)));
    assert_within(&churn["pod_seconds_lost"], 7.5, 8.2);
    let [high, low] = [0, 1].map(|at| &queueing["classes"][at]);
    assert_eq!((&high["queue"], &high["priority"], &low["evictions"]), (&json!("main"), &json!(100), &json!(1)));
    assert_within(&low["admission"]["max"], 0.0, 0.1);
    assert_within(&low["first_pod"]["max"], 0.1, 0.3);
    assert_within(&low["last_admission"]["max"], 14.0, 17.0);
    assert_within(&queueing["makespan"], 24.0, 29.0);
    // Two of the three CPUs are reserved, but for the moments between one Job and the next.
    assert_within(&queueing["quota"][0]["mean_use"], 0.6, 0.667);
    assert_within(&queueing["quota"][0]["reported_use"], 0.55, 0.667);
    assert_eq!(queueing["quota"][0]["peak"], 2.0);
}

#[test]
fn every_wasted_write_has_a_trigger_and_a_place_in_time() {
    let run = result(&["run", TWO_JOBS]);
    let churn = &run["churn"];
    for field in ["noop", "conflict", "denied"] {
        assert_eq!(sum(&churn["triggers"], field), sum(&churn["requests"], field), "{field}");
    }
    let series = |name: &str| run["series"][name].as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>();
    assert_eq!(
        (series("empty"), series("writes")),
        (sum(&churn["requests"], "noop"), sum(&churn["requests"], "effective"))
    );
    assert!(series("empty") > 0 && run["requests"] == sum(&churn["requests"], "count"));
}

#[test]
fn a_write_that_is_always_denied_is_a_feedback_loop() {
    let churn = &result(&["run", STUCK])["churn"];
    assert_eq!(churn["loops"][0]["through"], json!(["kueue/job retry"]));
    assert_eq!(churn["objects"][0]["object"], "job/train");
    assert_eq!(churn["controllers"]["kueue/job"]["requeues"], sum(&churn["triggers"], "denied"));
}

#[test]
fn a_comparison_leads_with_the_empty_updates_and_their_trigger() {
    let args = ["compare", EMPTY_UPDATES, "--vary", "kueue=0.14.1,0.14.2"];
    let headline = reconsim(&args).exits(0).out.lines().nth(2).unwrap().to_owned();
    assert!(headline.starts_with("kueue/job update workloads: empty writes fell from"), "{headline}");
    assert!(headline.contains("to 0. Triggers: ") && headline.contains("user patch jobs (1)"), "{headline}");

    let [old, new] =
        ["kueue=0.14.1", "kueue=0.14.2"].map(|set| result(&["run", EMPTY_UPDATES, "--set", set]).to_string());
    let newer = new.replace("\"format\":1", "\"format\":2");
    let saved = folder(&[("old.json", &old), ("new.json", &new), ("newer.json", &newer)]);
    assert_eq!(reconsim_in(saved.path(), &["compare", "old.json", "new.json"]).exits(0).out, reconsim(&args).out);
    assert!(reconsim_in(saved.path(), &["compare", "old.json", "old.json"]).out.contains("no differences"));
    assert!(reconsim_in(saved.path(), &["compare", "old.json", "newer.json"]).exits(2).err.contains("format 2"));
}

#[test]
fn a_baseline_names_the_rows_that_grew() {
    let scratch = folder(&[]);
    let path = scratch.path().join("baseline.json").display().to_string();
    let run = |version: &str, flags: &[&str]| reconsim(&[&["run", EMPTY_UPDATES, "--set", version], flags].concat());
    run("kueue=0.14.2", &["--save-baseline", &path]).exits(0);
    run("kueue=0.14.2", &["--baseline", &path]).exits(0);
    let grown = run("kueue=0.14.1", &["--baseline", &path, "--tolerance", "900%", "--format", "json"]).exits(1).json();
    let first = &grown["baseline"]["regressions"][0];
    assert_eq!((&first["row"], &first["metric"]), (&json!("kueue/job update workloads"), &json!("empty-writes")));
    assert!(run("kueue=0.14.1", &["--baseline", &path]).exits(1).out.contains("kueue/job update workloads"));
}

#[test]
fn a_baseline_gates_work_within_its_tolerance_wherever_the_file_is() {
    let scratch = folder(&[
        ("one/a.ron", &two_jobs("a", "")),
        ("one/b.ron", &two_jobs("b", "")),
        ("moved.ron", &two_jobs("b", "")),
    ]);
    let run = |args: &[&str]| reconsim_in(scratch.path(), &[&["run"], args].concat());
    run(&["one", "--save-baseline", "base.json"]).exits(0);
    let path = scratch.path().join("base.json");
    let mut baseline: Value = serde_json::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
    let steps = &mut baseline["scenarios"]["b"]["all"]["work-steps"];
    *steps = (steps.as_u64().unwrap() * 10 / 11).into();
    fs::write(&path, baseline.to_string()).unwrap();
    assert!(run(&["moved.ron", "--baseline", "base.json", "--tolerance", "9"]).exits(1).out.contains("work-steps"));
    run(&["moved.ron", "--baseline", "base.json", "--tolerance", "11"]).exits(0);
    assert!(run(&["one", "--baseline", "base.json"]).exits(1).out.contains("1 passed, 1 failed"));
}

#[test]
fn a_baseline_that_cannot_gate_is_refused() {
    let scratch = folder(&[
        ("twins/a.ron", &two_jobs("a", "")),
        ("twins/b.ron", &two_jobs("a", "")),
        ("broken/a.ron", &two_jobs("a", "")),
        ("broken/b.ron", "Scenario("),
        ("other.json", r#"{"format": 1, "scenarios": {"z": {}}}"#),
        ("newer.json", r#"{"format": 2, "scenarios": 7}"#),
        ("cut.json", r#"{"format": 1, "scen"#),
    ]);
    let refusal = |args: &[&str]| reconsim_in(scratch.path(), &[&["run"], args].concat()).exits(2).err;
    assert!(refusal(&["twins/a.ron", "--baseline", "other.json"]).contains("no scenario named \"a\""));
    assert!(refusal(&["twins/a.ron", "--baseline", "newer.json"]).contains("upgrade reconsim"));
    assert!(refusal(&["twins/a.ron", "--baseline", "cut.json"]).contains("cut.json:1: not valid JSON"));
    assert!(refusal(&["twins/a.ron", "--baseline", "other.json", "--tolerance", "0.1"]).contains("0.1% or 10%"));
    assert!(refusal(&["twins", "--save-baseline", "new.json"]).contains("both named"));
    assert!(refusal(&["broken", "--save-baseline", "new.json"]).contains("not saved"));
    assert!(!scratch.path().join("new.json").exists());
}

#[test]
fn a_budget_fails_a_run_only_when_it_is_exceeded() {
    let run = |budget: &str| {
        let scratch = folder(&[("a.ron", &two_jobs("a", &format!("budgets: [({budget})],")))]);
        reconsim_in(scratch.path(), &["run", "a.ron"])
    };
    let creations = r#"metric: "writes", by: "controller-manager", verb: "create", resource: "pods""#;
    run(&format!("{creations}, max: 5")).exits(0);
    assert!(run(&format!("{creations}, max: 4")).exits(1).out.contains("controller-manager create pods"));
    run(&format!("{creations}, max: 2.5, per_job: true")).exits(0);
    run(r#"metric: "events", reason: "Preempted", max: 0"#).exits(1);
    run(r#"metric: "pods-killed", max: 0, when: {"kueue": "..0.19"}"#).exits(0);
    assert!(run(r#"metric: "requests", by: "kueue/jobs", max: 0"#).exits(2).err.contains("did you mean \"kueue/job\""));
    assert!(run(r#"metric: "empty-write", max: 0"#).exits(2).err.contains("did you mean \"empty-writes\""));
    assert!(run(r#"metric: "reconciles", verb: "patch", max: 0"#).exits(2).err.contains("cannot have a `verb`"));
}

#[test]
fn seeds_give_a_spread_and_tidy_rows_whatever_the_threads() {
    let scratch = folder(&[("a.ron", &two_jobs("=SUM(1,\"2\")", ""))]);
    let run = |threads| {
        let files = ["--runs-csv", "runs.csv", "--jobs-csv", "jobs.csv", "--format", "json"];
        reconsim_in(scratch.path(), &[&["run", "a.ron", "--seeds", "3", "--threads", threads], &files[..]].concat())
    };
    let result = run("1").exits(0).json();
    assert_eq!(result, run("2").json());
    let makespan = &result["spread"][0]["figures"]["makespan"];
    assert!(makespan["count"] == 3 && makespan["min"].as_f64() < makespan["max"].as_f64());
    let rows = |name: &str| -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_path(scratch.path().join(name)).unwrap().deserialize().map(Result::unwrap).collect()
    };
    let (runs, jobs) = (rows("runs.csv"), rows("jobs.csv"));
    assert_eq!((runs.len(), jobs.len(), runs[2]["seed"].as_str()), (3, 6, "3"));
    assert_eq!(runs[1]["makespan"].parse().ok(), result["runs"][1]["queueing"]["makespan"].as_f64());
    let low = ["scenario", "name", "queue", "pods_killed"].map(|column| jobs[0][column].as_str());
    assert_eq!(low, ["'=SUM(1,\"2\")", "low", "main", "2"]);
}
