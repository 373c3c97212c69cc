//! A search fails only on what is new: files of known causes, `--against`, and the findings that ship.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{JOB, Ran, folder, items, reconsim_in, repo, scenario, text};

const LOST_REPLY: &str = "builtin:findings/lost-reply-runs-uncharged";

fn search(place: &Path, line: &str) -> Ran {
    reconsim_in(place, &Vec::from_iter(line.split(' ').chain(["--format", "json"])))
}

fn saved(place: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(place.join("k.json")).unwrap()).unwrap()
}

/// A shipped finding's scenario with its manifests, as `s.ron`, after some replacements in both.
fn copy(finding: &str, changes: &[(&str, &str)]) -> tempfile::TempDir {
    let read = |name: &str| {
        let text = fs::read_to_string(repo(&format!("scenarios/findings/{name}"))).unwrap();
        changes.iter().fold(text, |text, (old, new)| text.replace(old, new))
    };
    let manifests = ["one-cpu.yaml", "low.yaml", "high.yaml"].map(|name| (name, read(name)));
    let own = [("s.ron", read(&format!("{finding}.ron")))];
    folder(&Vec::from_iter(manifests.iter().chain(&own).map(|(name, text)| (*name, text.as_str()))))
}

#[test]
fn a_known_cause_outlasts_other_names_and_does_not_hide_another_of_the_same_symptom() {
    let late = "late-write-restores-admission";
    let place = copy(late, &[]);
    search(place.path(), "explore s.ron --runs 1 --save-known k.json").exits(0);
    let (file, known) = (saved(place.path()), format!("--known {}/k.json", place.path().display()));
    assert_eq!((&file["format"], items(&file["known"]).count()), (&1.into(), 1), "{file}");
    assert_eq!(file["known"][0]["harm"], "kueue/scheduler patch Workload status, over a change that it had not seen");

    let renamed = copy(late, &[("job/low", "job/small"), ("name: low", "name: small"), ("2s", "3s")]);
    let result = search(renamed.path(), &format!("explore s.ron --runs 1 {known}")).exits(0).json();
    assert!(result["verdict"] == "holds" && text(&result["violations"][0]["known"]).contains("k.json"), "{result}");

    let result = search(place.path(), &format!("explore {LOST_REPLY} --runs 1 {known}")).exits(1).json();
    let other = items(&result["violations"]).find(|it| it["invariant"] == "quota-respected").unwrap();
    assert_eq!(other["cause"]["check"], file["known"][0]["check"]);
    assert_ne!(other["accepted"], true);
}

#[test]
fn one_search_keeps_apart_two_causes_of_one_symptom() {
    // Job a always breaks the rule. Job b does only if the Job controller is late.
    let rule = r#"invariants: [(name: "prompt", each: "Job",
        always: "!has(object.metadata.labels.checked) || has(object.status.startTime)")],"#;
    let job = |name: &str, labels: &str| JOB.replace("name: a", &format!("name: {name}, labels: {{{labels}}}"));
    let check = r#"Wait("1s"), Patch("job/b", "{metadata: {labels: {checked: x}}}"), Settle"#;
    let steps = format!("Create({:?}), {check}, Create({:?}), Settle", job("b", "c: d"), job("a", "checked: x"));
    let place = folder(&[("s.ron", &scenario(rule, &steps))]);
    search(place.path(), "explore s.ron --runs 1 --save-known k.json").exits(1);
    search(place.path(), "explore s.ron --runs 1 --known k.json").exits(0);
    for flags in ["--runs 150", "--exhaustive"] {
        let result = search(place.path(), &format!("explore s.ron {flags} --known k.json --first")).exits(1).json();
        let new = items(&result["violations"]).find(|it| it["accepted"] != true).unwrap();
        assert_eq!((&new["object"], &new["cause"]["needs"][0]), (&"job/b".into(), &"delay".into()));
    }
}

#[test]
fn a_file_is_added_to_when_it_is_also_read_and_never_replaced_by_a_cut_search() {
    let place = folder(&[]);
    search(place.path(), &format!("explore {LOST_REPLY} --runs 1 --save-known k.json")).exits(0);
    let before = saved(place.path());
    let cut = search(place.path(), &format!("explore {LOST_REPLY} --runs 9999 --time 1us --save-known k.json"));
    assert!(cut.exits(2).err.contains("is not replaced") && saved(place.path()) == before);
    let update = "explore builtin:findings/deleted-head-wakes-nobody --runs 1 --known k.json --save-known k.json";
    search(place.path(), update).exits(1);
    search(place.path(), update).exits(0);
    assert_eq!(items(&saved(place.path())["known"]).count(), items(&before["known"]).count() + 1);
}

#[test]
fn a_file_that_is_not_one_of_known_findings_is_refused() {
    for (content, complaint) in [
        (r#"{"format": 2, "known": []}"#, "upgrade reconsim"),
        (r#"{"format": 1}"#, "not a file of known findings"),
        (r#"{"format": 1, "known": [{"invariant": "a", "check": "b", "need": []}]}"#, "unknown field `need`"),
        ("{\n<<<<<<< HEAD", "k.json:2"),
        ("[]", "not a file of known findings"),
    ] {
        let ran = search(folder(&[("k.json", content)]).path(), "hunt --known k.json").exits(2);
        assert!(ran.err.contains(complaint), "{ran:?}");
    }
}

#[test]
fn against_fails_only_on_what_the_other_side_lacks() {
    let (place, explore) = (folder(&[]), "explore builtin:partial-admission/at-minimum --runs 2 --set kueue=0.8.1");
    search(place.path(), &format!("{explore} --against kueue=0.8.2")).exits(1);
    let result = search(place.path(), &format!("{explore} --against kueue=0.8.0")).exits(0).json();
    assert_eq!(result["violations"][0]["known"], "it also shows with --set kueue=0.8.0");
}

#[test]
fn a_hunt_passes_on_the_causes_that_it_saved() {
    let (place, hunt) = (folder(&[]), "hunt --runs 2 --seed 3 --schedules 0 --set kueue=0.10.0");
    let found = search(place.path(), &format!("{hunt} --save-known k.json")).exits(1).json();
    let again = search(place.path(), &format!("{hunt} --known k.json")).exits(0).json();
    assert_eq!(
        items(&again["violations"]).filter(|it| it["accepted"] == true).count(),
        items(&found["violations"]).count()
    );
}

#[test]
fn a_shipped_finding_is_named_with_its_link_and_an_old_bug_with_its_symptom_is_not() {
    let place = copy("late-write-restores-admission", &[("job/low", "job/small"), ("name: low", "name: small")]);
    let result = search(place.path(), "explore s.ron --runs 1").exits(0).json();
    let matches = Vec::from_iter(items(&result["violations"][0]["matches"]));
    assert!(
        matches.len() == 1 && matches[0]["scenario"] == "builtin:findings/late-write-restores-admission",
        "{result}"
    );
    assert_eq!(matches[0]["links"][0], "https://github.com/kubernetes-sigs/kueue/issues/11480");
    let old = search(place.path(), "explore builtin:bugs/cohort-same-cycle-overadmission --first").json();
    assert!(
        old["violations"][0]["invariant"] == "quota-respected" && old["violations"][0]["matches"].is_null(),
        "{old}"
    );
}

#[test]
fn the_markdown_of_a_finding_is_a_bug_report_whose_scenario_shows_it() {
    let witness = format!("{LOST_REPLY}.witness");
    let page = reconsim_in(folder(&[]).path(), &["replay", &witness, "--format", "markdown"]).out;
    for part in ["What happened", "What you expected", "How to reproduce", "Environment", "- kueue 0.19.2", "--real"] {
        assert!(page.contains(part), "{part}: {page}");
    }
    let listing = page.split("```ron\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert!(crate::broken(&crate::on_text("run", listing, &[]).exits(1).json()).contains(&"quota-respected"));
}
