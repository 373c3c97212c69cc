//! Files of each released format keep opening, whole. The samples in `tests/formats` are never edited.

use serde_json::json;

use crate::{broken, items, reconsim};

const SCENARIO: &str = "tests/formats/1/scenario.ron";

#[test]
fn a_format_1_scenario_has_every_field_and_step_take_effect() {
    let report = reconsim(&["run", SCENARIO, "--format", "json"]).exits(0).json();
    assert_eq!(broken(&report), ["no-failed-pods"]);
    assert!(items(&report["violations"]).any(|it| it["invariant"] == "unlabelled" && it["accepted"] == true));
    assert_eq!(report["responses"]["resize"]["code"], 422);
    let count = |snapshot, kind| items(&report["snapshots"][snapshot]).filter(|it| it["kind"] == kind).count();
    assert_eq!([count("upgraded", "Job"), count("upgraded", "ConfigMap")], [2, 1]);
    assert_eq!([count("drained", "Job"), count("drained", "ConfigMap"), count("drained", "ClusterQueue")], [7, 0, 2]);
}

#[test]
fn a_format_1_witness_replays_with_every_decision_applied() {
    let report = reconsim(&["replay", "tests/formats/1/witness.ron", "--format", "json"]).exits(1).json();
    assert!(broken(&report).contains(&"pods-counted-once"), "{}", report["violations"]);
    assert_eq!(json!(Vec::from_iter(items(&report["unapplied"]))), json!([]));
}

#[test]
fn a_format_1_witness_keeps_its_settings_its_setup_and_each_sort_of_decision() {
    let report = reconsim(&["replay", "tests/formats/1/witness-fields.ron", "--format", "json"]).exits(3).json();
    assert_eq!((&report["cluster"]["apiserver"], items(&report["settings"]).count()), (&json!("1.33.0"), 4));
    let created = items(&report["snapshots"]["last"]).find(|it| it["metadata"]["name"] == "a").unwrap();
    assert_eq!(created["metadata"]["creationTimestamp"], "2026-01-01T00:00:02Z");
    assert_eq!(items(&report["unapplied"]).count(), 7);
}

#[test]
fn a_format_1_baseline_still_gates() {
    let gate = |more: &[&str]| {
        let baseline = ["--baseline", "tests/formats/1/baseline.json", "--tolerance", "50%"];
        reconsim(
            &[&["run", "tests/recordings/fixes/pod-priority-churn-0.14.2/scenario.ron"][..], &baseline, more].concat(),
        )
    };
    gate(&[]).exits(0);
    assert!(gate(&["--with", "empty-update-churn"]).exits(1).out.contains("baseline"));
}
