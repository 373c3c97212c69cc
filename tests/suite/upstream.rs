//! The model against single facts about upstream, and the commands that account for upstream's changes.

use crate::{broken, folder, items, reconsim, repo, text};

/// A case is played once for each `// run: FLAGS` line. Many show an upstream fault, so only its own steps judge it.
#[test]
fn every_case_meets_its_expectations_under_each_of_its_settings() {
    let mut failures = Vec::new();
    for case in std::fs::read_dir(repo("tests/upstream")).unwrap() {
        let path = case.unwrap().path().join("scenario.ron");
        let (text, path) = (std::fs::read_to_string(&path).unwrap(), path.to_str().unwrap());
        let runs = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("// run: ")));
        for flags in if runs.is_empty() { &[""][..] } else { &runs } {
            let args = Vec::from_iter(["run", path, "--format", "json"].into_iter().chain(flags.split_whitespace()));
            let report = reconsim(&args).json();
            let failed = items(&report["violations"]).filter(|it| it["invariant"] == "expectation");
            failures.extend(failed.map(|it| format!("{path} {flags}: {}", it["message"])));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn names(list: &serde_json::Value) -> Vec<&str> {
    items(list).map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn a_pull_request_is_found_by_any_of_its_cherry_picks() {
    for pr in ["14874", "kueue#14879"] {
        let answer = reconsim(&["behaviours", "--pr", pr, "--format", "json"]).exits(0).json();
        assert_eq!(names(&answer["behaviours"]), ["reactivation-ignored-after-cause"]);
        assert_eq!(answer["fixes"][0]["account"], "modelled");
    }
    let elsewhere = reconsim(&["behaviours", "--pr", "jobset#14874", "--format", "json"]).exits(0).json();
    assert_eq!(items(&elsewhere["behaviours"]).count() + items(&elsewhere["fixes"]).count(), 0);
    reconsim(&["behaviours", "--pr", "latest"]).exits(2);
}

#[test]
fn a_scenario_narrows_an_upgrade_to_what_changes_its_run() {
    let between = |more: &[&str]| {
        reconsim(&[&["behaviours", "--format", "json", "--between", "0.19.2", "0.19.3"], more].concat()).exits(0).json()
    };
    assert!(names(&between(&[])["behaviours"]).len() > 5);
    let narrowed = between(&["tests/upstream/limit-or-limit-range/scenario.ron"]);
    assert_eq!(names(&narrowed["behaviours"]), ["limit-range-default-beats-limit"]);
    reconsim(&["behaviours", "--between", "kueue=0.19.2", "jobset=0.12"]).exits(2);
}

fn upgrade(from: &str, to: &str, scenario: &str) -> serde_json::Value {
    reconsim(&["behaviours", "--format", "json", "--between", from, to, scenario]).exits(0).json()
}

#[test]
fn an_upgrade_names_the_change_for_which_a_release_refuses_the_scenario() {
    let refused = upgrade("0.8.4", "0.9.0", "tests/upstream/cohort-cycle/scenario.ron");
    assert!(names(&refused["behaviours"]).contains(&"cohort-objects"), "{refused}");
    assert!(text(&refused["refusal"]).starts_with("kueue 0.8.4 refuses"), "{refused}");
    let converted = upgrade("0.19.7", "0.20", "builtin:partial-admission/at-minimum");
    assert_eq!(names(&converted["behaviours"]), ["v1beta1-dropped"]);
}

#[test]
fn an_upgrade_does_not_change_a_gate_that_the_scenario_sets() {
    let (gate, path) = ("UnadmittedWorkloadsObservability", "tests/upstream/limit-range-deleted/scenario.ron");
    assert!(names(&upgrade("0.19.7", "0.20", path)["gates"]).contains(&gate));
    let pinned = format!(r#"(version: "0.20.0", config: "featureGates: {{{gate}: true}}")"#);
    let pinned = std::fs::read_to_string(repo(path)).unwrap().replace(r#"(version: "0.20.0")"#, &pinned);
    let place = folder(&[("s.ron", &pinned)]);
    assert!(!names(&upgrade("0.19.7", "0.20", place.path().join("s.ron").to_str().unwrap())["gates"]).contains(&gate));
}

#[test]
fn a_panic_of_a_controller_breaks_no_crashes() {
    for case in ["fair-sharing-without-cohort", "queue-below-cycle"] {
        let result = reconsim(&["run", "--format", "json", &format!("tests/upstream/{case}/scenario.ron")]).json();
        assert_eq!(broken(&result), ["no-crashes"], "{case}");
    }
}

#[test]
fn a_gate_cannot_be_turned_on_without_one_that_it_needs() {
    let (case, gate) = ("tests/upstream/toleration-gt/scenario.ron", "kueue:UnadmittedWorkloadsExplicitStatus=true");
    reconsim(&["run", case, "--gate", gate]).exits(2);
    reconsim(&["run", case, "--gate", gate, "--gate", "kueue:UnadmittedWorkloadsObservability=true"]).exits(0);
}
