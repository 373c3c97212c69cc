//! Damaged scenarios and witnesses are refused or run, and never panic.

use std::{panic::AssertUnwindSafe, sync::Arc};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use super::open;
use crate::{
    explore::{Schedule, Witness, driver::Driver, follow},
    input::InputError,
    plan::{Plan, Scenario},
    scenario::{
        Settings,
        source::{Files, Source},
    },
};

const SCRAPS: [&str; 32] = [
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "#",
    ",",
    ":",
    "/",
    "*",
    ".",
    "-",
    " ",
    "\n",
    "\\",
    "\0",
    "é",
    "\u{feff}",
    "0",
    "9",
    "-1",
    "1e999",
    "4294967295",
    "18446744073709551615",
    "99999y",
    "null",
    "workload-of:",
    "status",
    "..",
    "//",
];

/// The text with a few characters inserted, replaced, dropped or copied from elsewhere.
fn damaged(text: &str, rng: &mut ChaCha8Rng) -> String {
    let mut characters: Vec<_> = text.chars().collect();
    for _ in 0..rng.random_range(1..3) {
        let mut span = || {
            let start = rng.random_range(0..=characters.len());
            start..characters.len().min(start + rng.random_range(0..4))
        };
        let (place, other) = (span(), span());
        let scrap = SCRAPS.choose(rng).unwrap().chars().collect();
        let patch = [scrap, characters[other].to_vec(), Vec::new()].choose(rng).cloned().unwrap();
        characters.splice(place, patch);
    }
    characters.into_iter().collect()
}

/// Some of the damaged copies must be usable and some refused, or the test has missed one of the two paths.
/// `RECONSIM_FUZZ` multiplies their number.
fn fuzz(count: u64, originals: &[&str], attempt: impl Fn(&str) -> Result<(), InputError>) {
    let count = count * std::env::var("RECONSIM_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    let is_usable = |seed: &u64| {
        let rng = &mut ChaCha8Rng::seed_from_u64(*seed);
        let text = damaged(originals.choose(rng).unwrap(), rng);
        std::panic::catch_unwind(AssertUnwindSafe(|| attempt(&text))).unwrap_or_else(|_| panic!("on:\n{text}")).is_ok()
    };
    let usable = (0..count).filter(is_usable).count() as u64;
    assert!(0 < usable && usable < count, "{usable} of {count} were usable");
}

fn play(plan: &Arc<Plan>, schedule: &Schedule) {
    let mut driver = Driver::new(plan, &schedule.setup);
    driver.run.step_limit = 1500;
    follow::finish(driver, schedule, &mut ());
}

fn attempt_scenario(text: &str, files: &Files) -> Result<(), InputError> {
    let scenario = Scenario::read(Source::new("damaged", text), files)?;
    Plan::new(&scenario, &Settings::default()).map(|plan| play(&plan, &Schedule::default()))
}

#[test]
fn a_damaged_scenario_never_panics() {
    let plan = open("tests/formats/1/scenario.ron");
    let files = Files::Held(plan.scenario.files.clone());
    fuzz(150, &[&plan.scenario.source.text], |text| attempt_scenario(text, &files));
}

#[test]
fn a_damaged_witness_never_panics() {
    fuzz(150, &[include_str!("../../../tests/formats/1/witness.ron")], |text| {
        let witness = Witness::read(&Source::new("damaged", text))?;
        witness.plan("damaged", &Settings::default()).map(|plan| play(&plan, &witness.schedule()))
    });
}

#[test]
fn a_damaged_target_pattern_field_path_or_time_never_panics() {
    let cases = [
        (r#"Expect(@, "spec", "1")"#, &["job/team/a", "workload-of:job/a-*", "configmap/a"][..]),
        (r#"Delete(@)"#, &["namespace/parent", "namespace/p*"]),
        (r#"Hold(@), Delete("namespace/parent")"#, &["controller-manager/job patch-reply workload-of:job/a status"]),
        (r#"Expect("namespace/parent", @, "1")"#, &["metadata.labels[a.b/c]", "conditions[0].status"]),
        (r#"Wait(@)"#, &["1h 30m", "1.5s", "99y"]),
        (r#"When({"apiserver": @}, [Settle])"#, &["1.30..1.34.2", "..1.31, 1.33.."]),
    ];
    for (step, originals) in cases {
        fuzz(150, originals, |text| {
            let cluster = r#"{"apiserver": (version: "1.34"), "controller-manager": (version: "1.34")}"#;
            let steps = format!("{}, {}", super::CREATE_PARENT, step.replace('@', &format!("{text:?}")));
            let scenario = format!("Scenario(name: \"damaged\", cluster: {cluster}, steps: [{steps}])");
            attempt_scenario(&scenario, &Files::Held(Default::default()))
        });
    }
}
