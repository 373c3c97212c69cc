//! The model at another release stands in for a binary that differs from it.

use std::{path::Path, sync::Arc};

use serde_json::Value;

use super::{Agreement, Comparison, Sighting, compare::Aspect, recording};
use crate::{
    plan::{Plan, Scenario},
    scenario::Settings,
};

fn plan(recording: &str) -> Arc<Plan> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/fixes/{recording}/scenario.ron"));
    Plan::new(&Scenario::open(&path).unwrap(), &Settings::default()).unwrap()
}

fn runs(recordings: &[&str]) -> Vec<Sighting> {
    recordings.iter().map(|recording| Sighting::of_model(&plan(recording), None)).collect()
}

fn compare(model: &str, real: &[&str]) -> Comparison {
    Comparison::new(&plan(model), &runs(&[model]), &runs(real))
}

const FAULTY: &str = "partial-admission-restored-0.8.1";
const FIXED: &str = "partial-admission-restored-0.8.2";

#[test]
fn a_snapshot_that_differs_comes_before_the_end_and_the_invariants() {
    let Comparison { agreement, differences, .. } = compare(FIXED, &[FAULTY]);
    assert_eq!((agreement, differences[0].aspect), (Agreement::Differ, Aspect::State));
    let place = |test: fn(&str) -> bool| differences.iter().position(|it| test(&it.name)).unwrap();
    let (end, invariant) = (place(|name| name.starts_with("at the end")), place(|name| name == "eviction-completes"));
    assert!(0 < end && end < invariant, "{differences:?}");
}

#[test]
fn what_only_some_real_runs_show_is_noise() {
    let (steady, noisy) = (compare(FIXED, &[FIXED]), compare(FIXED, &[FAULTY, FIXED]));
    assert_eq!((steady.agreement, noisy.agreement), (Agreement::Agree, Agreement::Agree));
    assert!(steady.noise.is_empty() && !noisy.noise.is_empty());
}

#[test]
fn a_new_kind_of_event_is_a_difference_though_no_state_differs() {
    let Comparison { differences, .. } = compare("pod-priority-churn-0.14.2", &["pod-priority-churn-0.14.1"]);
    assert!(differences.iter().all(|it| it.aspect != Aspect::State));
    assert!(differences.iter().any(|it| it.name == "events UpdatedWorkload"), "{differences:?}");
}

#[test]
fn a_recording_keeps_apart_what_varies_between_runs() {
    let written = |names: &[&str]| serde_json::from_str::<Value>(&recording::write(&runs(names))).unwrap();
    let size = |recording: &Value, field: &str| recording[field].as_object().unwrap().len();
    let (steady, mixed) = (written(&[FIXED, FIXED]), written(&[FIXED, FAULTY]));
    assert!(size(&steady, "varies") == 0 && size(&mixed, "varies") > 0);
    assert!(size(&steady, "state") > size(&mixed, "state"));
    assert!(mixed["churn"].as_object().unwrap().values().any(|range| range[0] != range[1]));
}
