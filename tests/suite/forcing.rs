//! A witness becomes a scenario whose steps a proxy could carry out.

use std::fs;

use crate::{JOB, broken, folder, items, on_text, reconsim, reconsim_in, scenario, text};

fn as_scenario(finding: &str, flags: &[&str]) -> crate::Ran {
    reconsim(&[&["replay", &format!("scenarios/findings/{finding}.witness.ron"), "--as-scenario"], flags].concat())
}

fn added(scenario: &str) -> Vec<&str> {
    scenario.lines().filter_map(|line| line.trim().strip_suffix(", // forces the order")).collect()
}

#[test]
fn a_witness_becomes_one_file_that_fails_on_any_seed_and_holds_only_what_a_proxy_sees() {
    for (finding, invariant) in [
        ("late-write-restores-admission", "quota-respected"),
        ("lost-reply-runs-uncharged", "quota-respected"),
        ("skipped-workload-misses-flavor", "fitting-work-is-admitted"),
        ("removed-pod-counted-again", "pods-counted-once"),
    ] {
        let ran = as_scenario(finding, &[]).exits(0);
        let steps = added(&ran.out);
        assert!(steps.iter().any(|step| step.starts_with("Hold(")) && ran.err.is_empty(), "{ran:?}");
        let is_hidden = |step: &&str| ["wake", "handle", "reconcile", "timer"].iter().any(|verb| step.contains(verb));
        assert!(!steps.iter().any(is_hidden), "{steps:?}");
        for flags in [&[][..], &["--seed", "5"]] {
            let result = on_text("run", &ran.out, flags).exits(1).json();
            assert!(broken(&result).contains(&invariant), "{finding} {flags:?}: {}", ran.out);
        }
    }
}

#[test]
fn a_delay_that_nothing_outside_a_process_stands_for_is_named() {
    let ran = as_scenario("restart-zeroes-pending-count", &[]).exits(3);
    assert!(ran.out.is_empty() && ran.err.contains("`kueue/localqueue handle localqueue/main`"), "{ran:?}");
}

#[test]
fn the_scenario_has_the_witnesss_settings_and_passes_once_the_bug_is_gone() {
    let (scratch, bug) = (folder(&[]), "job-pod-counted-twice");
    let search =
        ["explore", "builtin:bugs/job-pod-counted-twice", "--first", "--set", "apiserver=1.34.1", "--format=json"];
    let found = reconsim_in(scratch.path(), &search).exits(1).json();
    let witness = text(&found["violations"][0]["witness"]);
    let forced = reconsim_in(scratch.path(), &["replay", witness, "--as-scenario"]).exits(0).out;
    assert_eq!(on_text("run", &forced, &[]).exits(1).json()["cluster"]["apiserver"], "1.34.1");
    on_text("run", &forced, &["--without", bug]).exits(0);
    let fixed = reconsim_in(scratch.path(), &["replay", witness, "--as-scenario", "--without", bug]).exits(3);
    assert!(fixed.err.contains("does not show its finding"), "{fixed:?}");
}

#[test]
fn a_hold_with_a_count_lets_later_actions_pass() {
    let job = JOB.replace("spec: {template", "spec: {parallelism: 3, template");
    for (count, pods) in [("", 1), (", 1", 2)] {
        let hold = format!(r#"Hold("controller-manager create pod/a-*"{count})"#);
        let first = format!("Create({job:?}), Until(\"pod/a-*\", \"metadata.namespace\", \"default\")");
        on_text("run", &scenario("", &format!(r#"{first}, {hold}, Settle, ExpectPods("job/a", {pods})"#)), &[])
            .exits(0);
    }
    assert!(on_text("run", &scenario("", r#"Hold("kubelet", 0)"#), &[]).exits(2).err.contains("at least one"));
}

#[test]
fn a_scenario_with_its_files_in_it_reads_none_from_disk() {
    let fields = format!(r#"files: {{"job.yaml": {JOB:?}}},"#);
    let scratch = folder(&[("job.yaml", "not: a manifest"), ("other.yaml", JOB)]);
    for (name, status) in [("job.yaml", 0), ("other.yaml", 2)] {
        let steps = format!(r#"Apply({name:?}), Settle, ExpectPods("job/a", 1)"#);
        fs::write(scratch.path().join("s.ron"), scenario(&fields, &steps)).unwrap();
        reconsim_in(scratch.path(), &["run", "s.ron"]).exits(status);
    }
}

#[test]
fn an_accepted_finding_does_not_stand_for_another_of_its_kind_in_a_search() {
    let fields = r#"invariants: [(name: "idle", each: "Job", settled: "!has(object.status.startTime)")],
        accept: [(invariant: "idle", containing: "job/a")],"#;
    let other = format!("Create({:?})", JOB.replace("name: a", "name: b"));
    let text = scenario(fields, &format!("JOB, Settle, {other}, Settle"));
    for flags in [&["--runs", "3"][..], &["--exhaustive", "--delays", "0"]] {
        let result = on_text("explore", &text, flags).exits(1).json();
        let found =
            Vec::from_iter(items(&result["violations"]).map(|it| (crate::text(&it["object"]), it["accepted"] == true)));
        assert_eq!(found, [("job/a", true), ("job/b", false)]);
    }
}

#[test]
fn a_search_that_skips_most_of_its_schedules_is_inconclusive() {
    // Few orders can be carried out, since each Job must be deleted before the next of its name is made.
    let steps = r#"AnyOrder([JOB, Delete("job/a"), JOB, Delete("job/a")]), Settle"#;
    let result = on_text("explore", &scenario("", steps), &["--exhaustive", "--delays", "0"]).exits(3).json();
    assert_eq!(result["gaps"][0]["name"], "skipped-schedules");
    assert!(text(&result["skip"]["message"]).contains("s.ron:"), "{result}");
    on_text("explore", &scenario(r#"waive: ["skipped-schedules"],"#, steps), &["--exhaustive", "--delays", "0"])
        .exits(0);
}
