//! `explore` and `replay`: the known bugs, determinism, shards, limits and witnesses.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use serde_json::Value;

use crate::{Ran, broken, folder, items, on_text, reconsim_in, repo, scenario, text};

const RACE: &str = "job-pod-counted-twice";

/// A folder for witnesses.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(folder(&[]))
    }

    fn run(&self, args: &[&str]) -> Ran {
        reconsim_in(self.0.path(), &[args, &["--format", "json"]].concat())
    }

    fn explore(&self, bug: &str, flags: &[&str]) -> Ran {
        self.run(&[&["explore", repo(&format!("scenarios/bugs/{bug}.ron")).to_str().unwrap()], flags].concat())
    }
}

/// What is wrong with how a bug is found, replayed and closed, if anything is.
fn check(bug: &str, faults: &str, invariants: &[&str]) -> Result<(), String> {
    let desk = Desk::new();
    let sign = |result: &Value| {
        let mut violations = items(&result["violations"]);
        violations.find(|it| it["accepted"] != true && invariants.contains(&text(&it["invariant"]))).cloned()
    };
    let search = |runs, more: &[&str]| {
        desk.explore(bug, &[&["--runs", runs, "--faults", faults, "--seed", "4", "--threads", "1"], more].concat())
            .json()
    };
    let found = sign(&search("10000", &["--first"])).or_else(|| sign(&search("400", &[]))).ok_or("it is not found")?;
    let replay = |more: &[&str]| desk.run(&[&["replay", text(&found["witness"])], more].concat()).json();
    if !items(&replay(&[])["violations"]).any(|it| it["message"] == found["message"]) {
        return Err("its witness does not replay".into());
    }
    let left = sign(&replay(&["--without", bug])).or_else(|| sign(&search("10", &["--without", bug])));
    left.map_or(Ok(()), |left| Err(format!("--without leaves {}", left["message"])))
}

#[test]
fn each_known_bug_is_found_replays_and_is_closed_by_its_fix() {
    let table = std::fs::read_to_string(repo("scenarios/bugs/invariants.txt")).unwrap();
    let rows = Vec::from_iter(table.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(rows.len(), 56);
    let failure = |row: &Vec<_>| check(row[0], row[1], &row[2..]).err().map(|why| format!("{}: {why}", row[0]));
    let failures = Vec::from_iter(rows.iter().filter_map(failure));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_seed_decides_the_bytes_and_threads_do_not() {
    let explore = |seed, threads| {
        Desk::new().explore(RACE, &["--runs", "80", "--faults", "1", "--seed", seed, "--threads", threads]).exits(1)
    };
    let first = explore("3", "1");
    assert_eq!(first.out, explore("3", "4").out);
    assert_ne!(first.json()["steps"], explore("4", "1").json()["steps"]);

    let run = |seed| Desk::new().run(&["run", "builtin:kueue/preempt-and-resume", "--seed", seed]);
    assert_eq!(run("1").out, run("1").out);
    assert_ne!(run("1").json()["churn"], run("2").json()["churn"]);
}

#[test]
fn shards_partition_the_runs() {
    let tally = |shard| {
        let result = Desk::new().explore(RACE, &["--runs", "80", "--shard", shard]).json();
        let shown = items(&result["violations"]).filter_map(|it| it["count"].as_u64()).sum();
        [result["schedules"].as_u64().unwrap(), result["steps"].as_u64().unwrap(), shown]
    };
    let (whole, parts) = (tally("0/1"), ["0/3", "1/3", "2/3"].map(tally));
    assert_eq!(whole, [0, 1, 2].map(|figure| parts.iter().map(|part| part[figure]).sum::<u64>()));
    assert!(whole[0] == 80 && whole[2] > 0);
}

#[test]
fn a_search_is_exhausted_only_if_nothing_cut_it_short() {
    let search = |fields, flags: &[&str], code| {
        let ran = on_text("explore", &scenario(fields, "JOB, Settle"), &[&["--exhaustive"], flags].concat());
        ran.exits(code).json()
    };
    let whole = search("", &[], 0);
    assert!(whole["exhausted"] == true && whole["states"].as_u64() > Some(20));
    for (fields, flags, limit) in [
        ("", &["--max-states", "20"][..], "limit on states"),
        ("", &["--delays", "9", "--time", "1ms"], "time budget"),
        ("limits: (steps: 10),", &[], "limit on steps"),
    ] {
        let cut = search(fields, flags, 3);
        assert!(cut["exhausted"] == false && text(&cut["limit"]).contains(limit), "{cut}");
    }
    assert_eq!(on_text("explore", &scenario("", "JOB"), &["--runs", "5"]).exits(0).json()["exhausted"], false);
}

/// How much processor time a process has had, in hundredths of a second.
#[cfg(target_os = "linux")]
fn ticks(process: u32) -> u64 {
    std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap().split(' ').nth(13).unwrap().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupted_search_keeps_its_findings() {
    let (folder, args) = (folder(&[]), ["explore", "builtin:bugs/job-deadline-timer-lost", "--runs", "999999999"]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconsim"));
    let mut child =
        command.args(args).args(["--format", "json"]).current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
    while ticks(child.id()) < 60 {
        assert!(child.try_wait().unwrap().is_none(), "the search ended by itself");
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let result: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!((text(&result["limit"]), broken(&result)), ("interrupted", vec!["timers-fire"]));
    assert!(folder.path().join(text(&result["violations"][0]["witness"])).is_file());
}

#[test]
fn a_witness_that_no_longer_applies_names_the_decision() {
    let witness = std::fs::read_to_string(repo("tests/formats/1/witness.ron")).unwrap();
    let result = on_text("replay", &witness.replace("watch pod/", "watch pod/gone-"), &[]).exits(3).json();
    assert!(
        text(&result["unapplied"][0]).starts_with("decision 1 no longer applies: delay"),
        "{}",
        result["unapplied"]
    );
    assert!(
        on_text("replay", &witness.replace("format: 1", "format: 9"), &[]).exits(2).err.contains("upgrade reconsim")
    );
}

/// Played to its end, its ordinary schedule would take hours.
fn endless() -> String {
    let job = crate::JOB.replace("spec: {template", "spec: {completions: 1000000, template");
    scenario(r#"pods: (runtime: "1s"), limits: (steps: 4000000000),"#, &format!("Create({job:?}), Drain(\"9000h\")"))
}

#[test]
fn the_time_budget_ends_a_schedule_in_the_middle_and_nothing_holds_on_none() {
    let matrix = ["--vary", "apiserver=1.33,1.34"];
    let sampled_matrix = [&matrix[..], &["--runs", "1000000"]].concat();
    for (command, flags) in
        [("explore", &[][..]), ("explore", &["--exhaustive"]), ("matrix", &matrix), ("matrix", &sampled_matrix)]
    {
        let result = on_text(command, &endless(), &[flags, &["--time", "100ms"]].concat()).exits(3).json();
        assert_eq!(result["limit"], "the time budget ran out", "{command} {flags:?}");
    }
}
