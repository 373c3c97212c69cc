//! The Job controller. These need etcd, kube-apiserver and kube-controller-manager, in `$KUBEBUILDER_ASSETS` or on PATH.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::Value;

use super::{confined, eventually, is_clean, processes_in};
use crate::{broken, folder, items, on_text, reconsim, reconsim_in, scenario, text};

fn really(steps: &str) -> crate::Ran {
    on_text("run", &scenario("", steps), &["--real"])
}

fn pod_creations(result: &Value) -> (u64, u64) {
    let mut rows = items(&result["churn"]["requests"]);
    let row = rows.find(|it| it["controller"] == "job" && it["verb"] == "create" && it["resource"] == "pods").unwrap();
    (row["count"].as_u64().unwrap(), row["effective"].as_u64().unwrap())
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_job_completes_and_the_result_says_what_ran_and_what_was_not_judged() {
    let steps = r#"JOB, Settle, FinishPods("job/a", 1, Succeeded), Settle, Snapshot("end"),
        Expect("job/a", "conditions[Complete].status", "True"),
        Try("shrink", Patch("job/a", "{\"spec\": {\"completions\": 0}}"))"#;
    let result = really(steps).exits(0).json();
    assert_eq!((text(&result["verdict"]), pod_creations(&result)), ("holds", (1, 1)));
    assert_eq!(result["responses"]["shrink"]["code"], 422);
    assert!(text(&result["real"]["controller-manager"]["version"]).starts_with("1."));
    assert!(items(&result["not_judged"]).any(|it| it["invariant"] == "settles"));
    assert!(result["churn"]["reconciles"]["controller-manager/job"].as_u64() >= Some(3));
    let pod = items(&result["snapshots"]["end"]).find(|it| it["kind"] == "Pod").unwrap();
    assert_eq!(pod["spec"]["dnsPolicy"], "ClusterFirst");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_held_reply_forces_a_race_and_a_story_tells_it() {
    let result =
        reconsim(&["run", "scenarios/findings/recreated-job-inherits-backoff.ron", "--real", "--format", "json"])
            .json();
    assert!(broken(&result).contains(&"identity-isolation"), "{}", result["violations"]);
    let story = items(&result["violations"]).flat_map(|it| items(&it["story"]));
    assert!(story.map(|line| text(&line["text"])).any(|line| line.contains("only now")));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_held_watch_keeps_a_controller_from_acting_until_it_is_released() {
    really(
        r#"Hold("controller-manager watch job/a"), JOB, Settle, ExpectPods("job/a", 0),
        Release("controller-manager watch job/a"), Settle, ExpectPods("job/a", 1)"#,
    )
    .exits(0);
}

#[test]
#[ignore = "needs Kubernetes"]
fn each_fault_strikes_and_the_job_controller_recovers() {
    let strike = |action: &str, fault: &str| {
        let steps =
            format!(r#"Fail("controller-manager{action}", {fault}), JOB, Until("job/a", "status.ready", "1"), Settle"#);
        let ran = on_text("run", &scenario("", &steps), &["--real", "--log"]).exits(0);
        (pod_creations(&ran.json()), ran.err)
    };
    assert_eq!(strike("/job create pod", "Refuse").0, (2, 1));
    // The Pod exists, so whether it is created again depends on which the controller hears of first.
    let ((sent, stored), _) = strike("/job create pod", "LoseReply");
    assert!(sent == stored && stored >= 1);
    let (creations, log) = strike("/job create pod", "Restart");
    assert!(creations == (1, 1) && log.contains("controller-manager is Stopped"), "{log}");
    assert_eq!(strike(" watch job/a", "Relist").0, (1, 1));
}

#[test]
#[ignore = "needs Kubernetes"]
fn processes_can_be_paused_stopped_and_started() {
    really(
        r#"Pause("controller-manager"), JOB, Settle, ExpectPods("job/a", 0), Resume("controller-manager"), Settle,
        ExpectPods("job/a", 1), Stop("apiserver"), Start("apiserver"), Delete("job/a"), Wait("1s"),
        Until("pod/a-*", "metadata.name", "null")"#,
    )
    .exits(0);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_trap_that_catches_nothing_is_no_pass() {
    let result = really(r#"Fail("controller-manager delete pod", Refuse), JOB, Settle"#).exits(3).json();
    assert_eq!(result["verdict"], "inconclusive");
}

/// The local addresses, as `/proc` spells them, of the TCP sockets on which these processes listen.
fn listeners(processes: &[std::path::PathBuf]) -> Vec<String> {
    let links = processes.iter().flat_map(|process| fs::read_dir(process.join("fd")).into_iter().flatten().flatten());
    let own = BTreeSet::from_iter(links.filter_map(|it| Some(fs::read_link(it.path()).ok()?.display().to_string())));
    let table =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(Path::new("/proc/net").join(name)).unwrap_or_default()).concat();
    let rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    rows.filter(|row| row[3] == "0A" && own.contains(&format!("socket:[{}]", row[9])))
        .map(|row| row[1].to_owned())
        .collect()
}

/// Runs `s.ron`, which creates a Job and waits, and kills a process under it. Gives the result.
pub fn assert_confined_and_kill(folder: &Path, flags: &[&str], victim: &str) -> Value {
    let mut child =
        confined(folder, &["run", "s.ron", "--real", "--log", "--format", "json"]).args(flags).spawn().unwrap();
    let mut log = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()));
    assert!(log.any(|line| line.unwrap().contains("create job/a")));
    let processes = [processes_in(folder), vec![format!("/proc/{}", child.id()).into()]].concat();
    let addresses = listeners(&processes);
    assert!(addresses.len() >= 3 && addresses.iter().all(|it| it.starts_with("0100007F:")), "{addresses:?}");
    let is_victim = |it: &&std::path::PathBuf| {
        fs::read_to_string(it.join("cmdline")).is_ok_and(|it| it.contains(&format!("={victim}.kubeconfig")))
    };
    let script = format!("kill -s KILL {}", processes.iter().find(is_victim).unwrap().file_name().unwrap().display());
    assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    log.for_each(drop);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    eventually("all is cleaned up", || is_clean(folder));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_cluster_listens_only_on_loopback_and_a_death_in_it_is_no_pass() {
    let folder = folder(&[("s.ron", &scenario("", r#"JOB, Wait("2m")"#))]);
    let result = assert_confined_and_kill(folder.path(), &[], "controller-manager");
    assert!(text(&result["limit"]).contains("controller-manager died"), "{}", result["limit"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn conform_saves_a_recording_and_notices_a_binary_that_differs_from_the_model() {
    let steps = r#"JOB, Settle, Snapshot("running"), FinishPods("job/a", 1, Succeeded), Settle"#;
    let folder = folder(&[("s.ron", &scenario("", steps))]);
    let conform =
        |flags: &[&str]| reconsim_in(folder.path(), &[&["conform", "s.ron", "--format", "json"], flags].concat());
    assert_eq!(conform(&["--runs", "2", "--save", "saved"]).exits(0).json()["scenarios"][0]["real_runs"], 2);
    let observed: Value =
        serde_json::from_slice(&fs::read(folder.path().join("saved/test/observed.json")).unwrap()).unwrap();
    assert_eq!(observed["state"]["running: job/a ready"], 1);
    assert_eq!(fs::read_to_string(folder.path().join("saved/test/scenario.ron")).unwrap(), scenario("", steps));

    // The model is told of a controller too old to have the condition SuccessCriteriaMet.
    let result =
        conform(&["--runs", "1", "--set", "controller-manager=1.25", "--set", "apiserver=1.25"]).exits(1).json();
    let first = &result["scenarios"][0]["differences"][0];
    assert_eq!(text(&first["aspect"]), "state", "{first}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_witness_is_forced_on_the_real_job_controller() {
    let witness = "scenarios/findings/recreated-job-inherits-backoff.witness.ron";
    let result = reconsim(&["replay", witness, "--real", "--format", "json"]).exits(1).json();
    assert_eq!(result["violations"][0]["invariant"], "identity-isolation");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_search_plays_several_orders_on_one_cluster_that_it_empties_between_them() {
    let steps = r#"JOB, Settle, FinishPods("job/a", 1, Succeeded), Settle, Expect("job/a", "status.succeeded", "1")"#;
    let runs = on_text("explore", &scenario("", steps), &["--real", "--runs", "3"]).exits(0).json();
    assert_eq!(items(&runs).count(), 3);
    assert!(items(&runs).all(|run| pod_creations(run).1 >= 1 && !run["real"].is_null()));
}
