//! `hunt`: what it finds, how small it makes it, and that its files reproduce it.

use serde_json::Value;

use crate::{folder, reconsim_in, repo};

/// The entries of a hunt, each checked by running its file. A shard keeps it quick, so after a change to the
/// generator, hunt without one and take the last number of the entry's `rank`.
fn hunt(arguments: &[&str]) -> Vec<Value> {
    let place = folder(&[]);
    let arguments = [&["hunt", "--runs", "64", "--schedules", "0", "--format", "json"], arguments].concat();
    let report = reconsim_in(place.path(), &arguments).exits(1).json();
    let entries = report["violations"].as_array().unwrap().clone();
    for entry in entries.iter().filter(|_| report["hunt"]["against"] == serde_json::json!([])) {
        let run = reconsim_in(place.path(), &["run", entry["scenario"].as_str().unwrap(), "--format", "json"]);
        let broken = run.exits(1).json()["violations"].as_array().unwrap().clone();
        assert!(broken.iter().any(|it| it["invariant"] == entry["invariant"]), "{entry}");
    }
    entries
}

fn says(entry: &Value, text: &str) -> bool {
    entry["message"].as_str().unwrap().contains(text)
}

#[test]
fn a_hunt_of_given_queues_finds_their_loop_and_shrinks_the_jobs_alone() {
    let queues = repo("tests/scenarios/hunt/gpu-teams.yaml");
    let entries = hunt(&["--shard", "21/64", "--set", "apiserver=1.34", "--config", queues.to_str().unwrap()]);
    let cycle = entries.iter().find(|entry| entry["invariant"] == "bounded-evictions").expect("a loop");
    assert_eq!(cycle["queues"], 2);
    assert!(cycle["jobs"].as_u64().unwrap() <= 3, "{cycle}");
}

#[test]
fn a_hunt_of_an_old_release_finds_a_fault_of_partial_admission() {
    let entries = hunt(&["--shard", "44/64", "--set", "apiserver=1.30", "--set", "kueue=0.8.1"]);
    assert!(entries.iter().any(|entry| says(entry, "should be between 0 and") && entry["jobs"] == 1), "{entries:?}");
}

#[test]
fn a_hunt_against_a_fix_points_at_the_writes_that_it_saves() {
    let releases = ["--set", "apiserver=1.34", "--set", "kueue=0.14.1", "--against", "kueue=0.14.2"];
    let entries = hunt(&[&["--shard", "11/64"], &releases[..]].concat());
    assert!(entries.iter().any(|entry| says(entry, "empty writes of kueue/job to workloads")), "{entries:?}");
}

#[test]
fn files_with_no_cluster_queue_are_refused() {
    let place = folder(&[("a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}")]);
    assert!(reconsim_in(place.path(), &["hunt", "--config", "a.yaml"]).exits(2).err.contains("no ClusterQueue"));
}

#[test]
fn a_hunt_that_has_no_time_for_one_scenario_is_inconclusive() {
    let arguments = ["hunt", "--time", "1us", "--schedules", "1000000000", "--format", "json"];
    let report = reconsim_in(folder(&[]).path(), &arguments).exits(3).json();
    assert!(report["scenarios"] == 0 && report["limit"] == "the time budget ran out", "{report}");
}

#[test]
fn a_hunt_on_queues_that_are_not_fully_modelled_passes_only_with_a_waiver() {
    let queues = std::fs::read_to_string(crate::repo("scenarios/findings/one-cpu.yaml")).unwrap();
    let queues = queues.replace(
        "namespaceSelector: {}",
        "namespaceSelector: {}\n  concurrentAdmissionPolicy: {migration: {mode: TryPreferredFlavors}}",
    );
    let (place, hunt) =
        (folder(&[("q.yaml", &queues)]), ["hunt", "--config", "q.yaml", "--runs", "1", "--schedules", "0"]);
    let report = reconsim_in(place.path(), &[&hunt[..], &["--format", "json"]].concat()).exits(3).json();
    reconsim_in(place.path(), &[&hunt[..], &["--waive", crate::text(&report["gaps"][0]["name"])]].concat()).exits(0);
}
