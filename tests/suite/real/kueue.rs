//! These also need a Kueue 0.19: its program in `$RECONSIM_KUEUE`, and its source tree in `$RECONSIM_KUEUE_CHECKOUT`.

use super::kubernetes::assert_confined_and_kill;
use crate::{Ran, broken, folder, items, reconsim, scenario, text};

fn flags() -> [String; 2] {
    let given = |name| std::path::absolute(std::env::var(name).unwrap_or_else(|_| panic!("set {name}"))).unwrap();
    let [binary, checkout] = ["RECONSIM_KUEUE", "RECONSIM_KUEUE_CHECKOUT"].map(given);
    [format!("--binary=kueue={}", binary.display()), format!("--checkout=kueue={}", checkout.display())]
}

fn with_kueue(args: &[&str]) -> Ran {
    let [binary, checkout] = flags();
    reconsim(&[args, &[&binary, &checkout, "--format", "json"]].concat())
}

#[test]
#[ignore = "needs Kueue"]
fn the_model_and_kueue_agree_on_a_partial_admission() {
    with_kueue(&["conform", "tests/recordings/fixes/partial-admission-restored-0.19.2"]).exits(0);
}

#[test]
#[ignore = "needs Kueue"]
fn a_witness_that_names_the_inside_of_a_controller_is_forced_from_outside() {
    let result = with_kueue(&["replay", "scenarios/findings/late-write-restores-admission.witness.ron", "--real"])
        .exits(1)
        .json();
    assert!(broken(&result).contains(&"quota-respected"), "{}", result["violations"]);
    assert!(items(&result["violations"][0]["story"]).any(|line| line["actor"] == "kueue/scheduler"));
}

#[test]
#[ignore = "needs Kueue"]
fn a_webhook_can_be_down_for_one_request() {
    let result = with_kueue(&["replay", "scenarios/findings/failed-admission-misses-flavor.witness.ron", "--real"])
        .exits(1)
        .json();
    assert!(result["violations"].to_string().contains("failed calling webhook"), "{}", result["violations"]);
}

#[test]
#[ignore = "needs Kueue"]
fn kueue_listens_only_on_loopback_and_its_death_is_no_pass() {
    let (folder, [binary, checkout]) = (folder(&[("s.ron", &scenario("", r#"JOB, Wait("2m")"#))]), flags());
    let result = assert_confined_and_kill(folder.path(), &["--set", "kueue=0.19", &binary, &checkout], "kueue");
    assert!(text(&result["limit"]).contains("kueue died"), "{}", result["limit"]);
}
