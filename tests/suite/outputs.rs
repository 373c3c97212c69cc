//! Outputs never cost the user an input or a result, and are well formed for their readers.

use std::{fs, process::Command};

use crate::{JOB, folder, reconsim_in, scenario};

const RACE: &str = "builtin:bugs/job-pod-counted-twice";

#[test]
#[cfg(unix)]
fn no_output_replaces_an_input_however_its_path_is_spelt() {
    let text = scenario("", r#"Apply("jobs"), Settle"#);
    let policy = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: a}, spec: {
        matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]},
        validations: [{expression: 'true'}]}}\n---\n{apiVersion: admissionregistration.k8s.io/v1, \
        kind: ValidatingAdmissionPolicyBinding, metadata: {name: a}, spec: {policyName: a, validationActions: [Deny]}}";
    let inputs = [("a.ron", &scenario("", "Settle")[..]), ("s.ron", &text), ("jobs/a.yaml", JOB), ("p.yaml", policy)];
    let scratch = folder(&inputs);
    std::os::unix::fs::symlink("jobs", scratch.path().join("link")).unwrap();
    reconsim_in(scratch.path(), &["run", "s.ron", "--save-baseline", "b.json", "--trace", "t.jsonl"]).exits(0);
    for line in [
        "run s.ron --jobs-csv jobs/a.yaml",
        "run a.ron s.ron --runs-csv link/a.yaml",
        "run s.ron --trace missing/../jobs/./a.yaml",
        "run s.ron --baseline b.json --html b.json",
        "run s.ron --policy p.yaml --save-baseline p.yaml",
        "explore s.ron --html jobs/a.yaml",
        "explore s.ron --save-known jobs/a.yaml",
        "matrix s.ron --vary apiserver=1.33,1.34 --html s.ron",
        "compare a.ron s.ron --html jobs/a.yaml",
        "perfetto t.jsonl ./t.jsonl",
    ] {
        let ran = reconsim_in(scratch.path(), &Vec::from_iter(line.split(' '))).exits(2);
        assert!(ran.err.contains("which is an input") && ran.out.is_empty(), "{line}: {ran:?}");
    }
    for (name, text) in inputs {
        assert_eq!(fs::read_to_string(scratch.path().join(name)).unwrap(), text);
    }
    reconsim_in(scratch.path(), &["run", "s.ron", "--baseline", "b.json", "--save-baseline", "b.json"]).exits(0);
    let twice = reconsim_in(scratch.path(), &["run", "s.ron", "--html", "x", "--trace", "./x"]).exits(2);
    assert!(twice.err.contains("another output"));
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_search_and_none_is_made_in_vain() {
    let scratch = folder(&[("s.ron", &scenario("", "JOB, Settle"))]);
    for command in [&["explore", RACE][..], &["hunt"]] {
        let ran = reconsim_in(scratch.path(), &[command, &["--runs", "999999999", "--out", "s.ron/w"]].concat());
        assert!(ran.exits(2).err.contains("cannot write s.ron/w"));
    }
    reconsim_in(scratch.path(), &["explore", "s.ron", "--runs", "2"]).exits(0);
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn the_result_is_printed_although_the_disk_is_full() {
    let scratch = folder(&[("s.ron", &scenario("", "JOB, Settle"))]);
    for flag in ["--html", "--trace", "--save-baseline", "--jobs-csv"] {
        let ran = reconsim_in(scratch.path(), &["run", "s.ron", "--format", "json", flag, "/dev/full"]).exits(2);
        assert!(ran.err.contains("cannot write /dev/full") && ran.json()["verdict"] == "holds", "{ran:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_redirected_descriptor_is_written_to_and_not_replaced() {
    let scratch = folder(&[("s.ron", &scenario("", "JOB, Settle"))]);
    let script = r#"{ echo first; "$0" run s.ron --jobs-csv /dev/stdout; } > out
        echo first > other; "$0" run s.ron --jobs-csv /dev/fd/3 3>> other"#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, env!("CARGO_BIN_EXE_reconsim")]).current_dir(&scratch);
    assert!(shell.output().unwrap().status.success());
    let [out, other] = ["out", "other"].map(|name| fs::read_to_string(scratch.path().join(name)).unwrap());
    assert!(out.starts_with("first\nscenario,") && out.contains("holds"), "{out}");
    assert!(other.starts_with("first\nscenario,"), "{other}");
}

#[test]
#[cfg(unix)]
fn an_interrupted_run_leaves_no_file() {
    let scratch = folder(&[]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconsim"));
    command.args(["run", "builtin:load/kueue-baseline", "--trace", "t.jsonl"]).current_dir(&scratch);
    let mut child = command.spawn().unwrap();
    while !fs::read_dir(&scratch).unwrap().flatten().any(|file| file.metadata().is_ok_and(|it| it.len() > 0)) {
        assert!(child.try_wait().unwrap().is_none(), "the run ended by itself");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert!(!child.wait().unwrap().success());
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

#[test]
fn characters_that_xml_forbids_are_spelt_out_in_junit() {
    let scratch = folder(&[("s.ron", &scenario("", "JOB, Settle").replace("test", r"a\u{ffff}\u{fffe}\u{1}"))]);
    let xml = reconsim_in(scratch.path(), &["run", "s.ron", "--format", "junit"]).exits(0).out;
    assert!(xml.contains(r"a\u{ffff}\u{fffe}\u{1}") && !xml.contains(['\u{ffff}', '\u{fffe}', '\u{1}']), "{xml}");
}

#[test]
fn a_line_break_in_a_users_text_starts_no_line_of_a_message() {
    let scratch = folder(&[("j.yaml", &JOB.replace("spec: {template", r#"spec: {"a\nerror: b": 1, template"#))]);
    let said = reconsim_in(scratch.path(), &["check", "j.yaml"]).err;
    assert!(said.lines().count() == 1 && said.contains(r"a\nerror: b"), "{said}");
}

#[test]
fn a_story_does_not_follow_an_object_whose_name_only_begins_the_same() {
    let create = |name: &str| format!("Create({:?}), ", JOB.replace("name: a", &format!("name: {name}")));
    let rule = r#"invariants: [(name: "quiet", each: "Job",
        settled: "object.metadata.name != 'train-21' || !has(object.status.startTime)")],"#;
    let steps = create("train-2") + &create("train-21") + "Settle";
    let result = crate::on_text("run", &scenario(rule, &steps), &[]).exits(1).json();
    let story = Vec::from_iter(crate::items(&result["violations"][0]["story"]).map(|line| crate::text(&line["text"])));
    assert!(story.iter().any(|line| line.starts_with("creates pod/train-21-")), "{story:?}");
    assert!(!story.iter().any(|line| line.contains("train-2-") || line.ends_with("train-2")), "{story:?}");
}
