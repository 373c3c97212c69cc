//! Accepted findings, budgets and baselines hide nothing.

use super::*;
use crate::{folder, reconsim_in};

fn table(scenario: &str, code: i32) -> String {
    reconsim_in(folder(&[("s.ron", scenario)]).path(), &["run", "s.ron"]).exits(code).out
}

#[test]
fn the_first_line_counts_accepted_findings() {
    let out = table(&running(r#"accept: [(invariant: "expectation")],"#, r#"ExpectPods("job/a", 2),"#), 0);
    assert!(out.lines().next().unwrap().contains("holds, with 1 accepted finding"), "{out}");
}

#[test]
fn a_budget_counts_what_happens_after_the_last_step_and_the_report_names_each_period() {
    let scenario = running(r#"pods: (startup: "never"), budgets: [(metric: "evictions", max: 0)],"#, "");
    let result = run(&scenario).exits(1).json();
    let evictions = result["queueing"]["all"]["evictions"].as_f64();
    assert_eq!(
        (result["budgets"][0]["actual"].as_f64(), result["after_last_step"]["evictions"].as_f64()),
        (evictions, evictions)
    );
    assert_eq!(result["churn"]["evictions"], 0);
    let out = table(&scenario, 1);
    assert!(out.contains("Churn up to the end of the last step") && out.contains("Queueing in the whole run"), "{out}");
}

#[test]
fn a_baseline_takes_no_cut_short_run_and_names_what_did_not_run() {
    let named = |name: &str, fields| running(fields, "").replace(r#""test""#, &format!("{name:?}"));
    let place = folder(&[
        ("a.ron", &named("a", "")),
        ("b.ron", &named("b", "")),
        ("short.ron", &named("b", "limits: (steps: 50),")),
    ]);
    let command = |args: &[&str]| reconsim_in(place.path(), &[&["run", "--format", "json"], args].concat());
    let saved = || serde_json::from_slice::<Value>(&std::fs::read(place.path().join("base.json")).unwrap()).unwrap();
    command(&["short.ron", "--save-baseline", "base.json"]).exits(3);
    assert!(!place.path().join("base.json").exists());
    command(&["a.ron", "short.ron", "--save-baseline", "base.json"]).exits(3);
    assert!(saved()["scenarios"]["a"].is_object() && saved()["scenarios"]["b"].is_null());
    command(&["a.ron", "b.ron", "--save-baseline", "base.json"]).exits(0);
    let whole = saved();
    command(&["a.ron", "short.ron", "--save-baseline", "base.json"]).exits(3);
    assert_eq!(saved(), whole);
    let result = command(&["a.ron", "--baseline", "base.json"]).exits(0).json();
    assert!(text(&result["warnings"][0]).ends_with(r#"that did not run: ["b"]"#), "{}", result["warnings"]);
}
