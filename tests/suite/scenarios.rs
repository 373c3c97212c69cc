//! Every scenario in the repository ends as it says it does.

use crate::{broken, items, on_text, reconsim, repo};

/// The loads are left to CI, which has a release build.
#[test]
fn every_shipped_scenario_ends_as_it_expects() {
    let folders = std::fs::read_dir(repo("scenarios")).unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir() && !path.ends_with("load")).collect();
    let args: Vec<_> = ["run"].into_iter().chain(folders.iter().map(|path| path.to_str().unwrap())).collect();
    reconsim(&args).exits(0);
}

#[test]
fn every_test_scenario_ends_as_it_expects() {
    reconsim(&["run", "tests/scenarios"]).exits(0);
}

/// On this release, the state that first recurs in the loop is one that ends with the client's burst.
#[test]
fn a_loop_is_found_when_its_lead_in_never_comes_again() {
    let scenario = std::fs::read_to_string(repo("scenarios/findings/pending-message-flaps.ron")).unwrap();
    let scenario = scenario.replacen("steps: [", "limits: (steps: 100000), steps: [", 1);
    assert_eq!(broken(&on_text("run", &scenario, &["--set", "kueue=0.18.9"]).json()), ["settles"]);
}

#[test]
fn every_witness_of_a_finding_shows_what_its_scenario_expects() {
    let paths = std::fs::read_dir(repo("scenarios/findings")).unwrap().map(|entry| entry.unwrap().path());
    let paths = Vec::from_iter(paths.filter(|path| path.to_string_lossy().ends_with(".witness.ron")));
    assert!(paths.len() > 10);
    for witness in paths.iter().map(|path| path.to_str().unwrap()) {
        let replayed = reconsim(&["replay", witness, "--format", "json"]).exits(1).json();
        assert!(replayed["unapplied"].is_null(), "{witness}: {}", replayed["unapplied"]);
        let scripted = reconsim(&["run", &witness.replace(".witness", ""), "--format", "json"]).json();
        let is_expected = |invariant: &&str| items(&scripted["expected"]).any(|it| it == invariant);
        assert!(broken(&replayed).iter().any(is_expected), "{witness}");
    }
}

#[test]
fn a_findings_page_claims_what_the_report_of_real_runs_shows() {
    let report = std::fs::read_to_string(repo("reports/real.md")).unwrap();
    let paths = std::fs::read_dir(repo("scenarios/findings")).unwrap().map(|entry| entry.unwrap().path());
    for page in paths.filter(|path| path.extension().is_some_and(|it| it == "md") && !path.ends_with("README.md")) {
        let name = page.file_name().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(&page).unwrap();
        let showed = report.contains(&format!("/{name}) | showed |"));
        assert!(text.contains(if showed { "It [showed on real binaries]" } else { "It is unconfirmed" }), "{name}");
    }
}

#[test]
fn a_serving_pod_may_take_the_name_of_one_that_its_groups_workload_still_lists() {
    let replayed = reconsim(&["replay", "tests/witnesses/pod-of-a-deleted-statefulset.ron", "--format", "json"]);
    assert!(replayed.exits(0).json()["unapplied"].is_null());
}
