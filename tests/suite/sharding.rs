//! Shards, merged, give what one machine gives.

use std::{fs, path::Path};

use crate::{broken, folder, on_text, reconsim_in, repo, scenario, text};

/// Runs the shards of a command in a folder of their own, and saves their results under `home/shards`.
fn shard(home: &Path, command: &[&str], count: usize) {
    let elsewhere = folder(&[]);
    fs::create_dir_all(home.join("shards")).unwrap();
    for index in 0..count {
        let share = format!("{index}/{count}");
        let ran = reconsim_in(elsewhere.path(), &[command, &["--shard", &share, "--format", "json"]].concat());
        fs::write(home.join(format!("shards/{index}.json")), ran.out).unwrap();
    }
}

/// Returns the merged result.
fn assert_merges(home: &Path, command: &[&str], count: usize) -> serde_json::Value {
    shard(home, command, count);
    let merged = reconsim_in(home, &["merge", "shards", "--format", "json"]);
    let whole = reconsim_in(folder(&[]).path(), &[command, &["--format", "json"]].concat());
    assert_eq!((merged.code, &merged.out), (whole.code, &whole.out), "{}", merged.err);
    merged.json()
}

#[test]
fn a_merged_search_is_the_whole_search_with_its_witnesses() {
    let (home, file) = (folder(&[]), repo("scenarios/bugs/job-stop-not-resumable.ron"));
    let merged = assert_merges(home.path(), &["explore", file.to_str().unwrap(), "--runs", "100", "--faults", "1"], 3);
    let finding = &merged["violations"][0];
    let replayed = reconsim_in(home.path(), &["replay", finding["witness"].as_str().unwrap(), "--format", "json"]);
    assert!(
        replayed.exits(1).json()["violations"].as_array().unwrap().iter().any(|it| it["message"] == finding["message"])
    );
}

#[test]
fn the_shards_of_an_exhaustive_search_are_exhausted_together_and_find_what_it_finds() {
    let (home, file) = (folder(&[]), repo("scenarios/bugs/job-pod-counted-twice.ron"));
    let command = ["explore", file.to_str().unwrap(), "--exhaustive"];
    shard(home.path(), &command, 3);
    let merged = reconsim_in(home.path(), &["merge", "shards", "--format", "json"]).json();
    let whole = reconsim_in(home.path(), &[&command[..], &["--format", "json"]].concat()).json();
    assert!(merged["exhausted"] == true && merged["states"].as_u64() >= whole["states"].as_u64());
    assert!(broken(&merged) == broken(&whole) && !broken(&whole).is_empty());
}

#[test]
fn a_surplus_pod_is_a_note_in_a_run_and_in_a_merged_search() {
    let steps = r#"Hold("controller-manager watch pod"), Fail("controller-manager/job create pod", LoseReply),
        JOB, Wait("5s")"#;
    let surplus = scenario("", steps);
    let run = on_text("run", &surplus, &[]).exits(0).json();
    assert!(text(&run["notes"][0]["message"]).contains("2 active Pods where it needed 1"), "{run}");
    assert!(on_text("run", &scenario("", "JOB"), &[]).json()["notes"].is_null());

    let home = folder(&[("s.ron", &surplus)]);
    let file = home.path().join("s.ron");
    let merged = assert_merges(home.path(), &["explore", file.to_str().unwrap(), "--runs", "30"], 3);
    let note = &merged["notes"][0];
    assert!(note["message"] == run["notes"][0]["message"] && note["count"].as_u64() > Some(10), "{note}");
}

#[test]
fn a_merged_matrix_is_the_whole_matrix_even_with_an_empty_shard() {
    let (home, file) = (folder(&[]), repo("scenarios/partial-admission/at-minimum.ron"));
    let merged = assert_merges(home.path(), &["matrix", file.to_str().unwrap(), "--vary", "kueue=0.8.0..0.8.4"], 5);
    assert_eq!(merged["ranges"].as_array().unwrap().len(), 2);
}

#[test]
fn a_merged_hunt_is_the_whole_hunt_with_its_scenarios() {
    let home = folder(&[]);
    let merged =
        assert_merges(home.path(), &["hunt", "--runs", "6", "--set", "kueue=0.14.1", "--against", "kueue=0.19.2"], 2);
    assert!(home.path().join(merged["violations"][0]["scenario"].as_str().unwrap()).is_file());
}

#[test]
fn a_shard_of_an_edited_scenario_or_a_missing_one_is_refused() {
    let text = r#"Scenario(name: "a", cluster: {"apiserver": (version: "1.34")}, steps: [Wait("1s")])"#;
    let (home, other) = (folder(&[("a.ron", text)]), folder(&[("a.ron", &text.replace("1s", "2s"))]));
    for folder in [&home, &other] {
        shard(folder.path(), &["explore", folder.path().join("a.ron").to_str().unwrap(), "--runs", "4"], 2);
    }
    let refusal =
        |second: &Path| reconsim_in(home.path(), &["merge", "shards/0.json", second.to_str().unwrap()]).exits(2).err;
    assert!(refusal(&other.path().join("shards/1.json")).contains("in its text of the scenario"));
    assert!(refusal(Path::new("shards/0.json")).contains("shard 0/2 is repeated"));
    assert!(reconsim_in(home.path(), &["merge", "shards/1.json"]).exits(2).err.contains("shard 0/2 is missing"));
}
