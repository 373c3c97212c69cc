//! What is refused before anything starts, and what is cleaned up. Shell scripts stand in for the programs.

use std::os::unix::fs::PermissionsExt;

use super::{confined, eventually, is_clean, processes_in};
use crate::{folder, on_text, reconsim, scenario, text};

const SLEEPER: &str = "exec sleep 600";

/// A folder with `s.ron`, and with programs in `bin` of which the API server is this script.
fn stand_ins(api_server: &str) -> tempfile::TempDir {
    let script = |body: &str| format!("#!/bin/sh\n[ \"$1\" = --version ] && exit\n{body}\n");
    let programs =
        [("bin/etcd", SLEEPER), ("bin/kube-controller-manager", SLEEPER), ("bin/kube-apiserver", api_server)];
    let folder = folder(&[("s.ron", &scenario("", "JOB, Settle")), ("bin/README", "")]);
    for (name, body) in programs {
        std::fs::write(folder.path().join(name), script(body)).unwrap();
        std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    folder
}

const RUN: [&str; 5] = ["run", "s.ron", "--real", "--assets", "bin"];

fn refusal(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_missing_program_is_named_with_where_it_is_published() {
    for (program, place) in
        [("etcd", "github.com/etcd-io/etcd"), ("kube-controller-manager", "kubernetes-server in conda-forge")]
    {
        let folder = stand_ins(SLEEPER);
        std::fs::remove_file(folder.path().join("bin").join(program)).unwrap();
        let error = refusal(confined(folder.path(), &RUN).env("PATH", "nowhere"));
        assert!(
            error.contains(&format!("{program} is neither in bin nor on PATH")) && error.contains(place),
            "{error}"
        );
    }
}

#[test]
fn what_real_binaries_cannot_play_is_refused_before_they_start() {
    let hook =
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}}";
    for (steps, flags, message) in [
        (
            "Wait(\"9m\"),\nWait(\"2m\")",
            &[][..],
            "s.ron:6: the steps up to here wait for 11m of real time, and --time allows 10m",
        ),
        ("Settle, Settle", &["--time", "5s"], "wait for 6s of real time"),
        (
            "Hold(\"controller-manager/job reconcile job/a\"), JOB",
            &[],
            "s.ron:5: \"controller-manager/job reconcile job/a\" happens inside",
        ),
        (&format!("Create({hook:?})"), &[], "could lead a real program to another server"),
        ("JOB", &["--set", "kueue=0.19.2"], "needs --binary kueue=PATH"),
        ("JOB", &["--set", "kueue=0.19.2", "--binary", "kueue=bin/etcd"], "needs --checkout kueue=DIR"),
        ("JOB", &["--set", "kueue=0.19.2", "--binary", "kueue=bin/README"], "is not a program that can be run"),
        (
            "JOB",
            &["--set", "kueue=0.19.2", "--binary", "kueue=bin/etcd", "--checkout", "kueue=bin"],
            "is not a checkout of kueue",
        ),
        ("JOB", &["--set", "mpi-operator=0.8", "--binary", "mpi-operator=bin/etcd"], "no flag keeps it on loopback"),
        ("JOB", &["--binary", "keueu=bin/etcd"], "unknown component"),
        ("Upgrade(\"controller-manager\", \"1.33\")", &[], "needs --binary controller-manager@1.33=PATH"),
    ] {
        let folder = stand_ins("touch ../../started");
        std::fs::write(folder.path().join("s.ron"), scenario("", steps)).unwrap();
        let error = refusal(confined(folder.path(), &RUN).args(flags));
        assert!(error.contains(message), "{error}");
        assert!(is_clean(folder.path()) && !folder.path().join("started").exists());
    }
}

#[test]
fn a_binary_without_real_is_an_error_and_not_a_run_of_the_model() {
    for command in ["run", "explore", "replay"] {
        let file = if command == "replay" { "Witness()".into() } else { scenario("", "JOB") };
        let ran = on_text(command, &file, &["--binary", "kueue=bin/manager"]).exits(2);
        assert!(ran.err.contains("--binary needs --real"), "{}", ran.err);
    }
}

#[test]
fn a_witness_that_no_proxy_can_force_is_inconclusive_and_names_its_decision() {
    let witness = "scenarios/findings/restart-zeroes-local-queue.witness.ron";
    let result = reconsim(&["replay", witness, "--real", "--format", "json"]).exits(3).json();
    assert!(text(&result["limit"]).contains("kueue/clusterqueue handle clusterqueue/main"), "{}", result["limit"]);
}

#[test]
fn a_program_that_dies_is_reported_with_its_log_and_saw_nothing_of_the_user() {
    let folder = stand_ins("ls -ld .; echo \"home=${HOME##*/} config=$KUBECONFIG.\"; echo 'no such flag' >&2; exit 7");
    let error = refusal(confined(folder.path(), &RUN).env("KUBECONFIG", "mine"));
    for part in ["apiserver died (exit status: 7)", "no such flag", "drwx------", "home=reconsim-", "config=."] {
        assert!(error.contains(part), "{part}: {error}");
    }
    assert!(is_clean(folder.path()));
}

#[test]
fn nothing_outlives_an_interruption_or_a_kill() {
    for signal in ["INT", "TERM", "KILL"] {
        let folder = stand_ins("sleep 600 & wait");
        let mut child = confined(folder.path(), &RUN).spawn().unwrap();
        eventually("etcd, the API server and its child run", || processes_in(folder.path()).len() == 3);
        let script = format!("kill -s {signal} {}", child.id());
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
        assert!(!child.wait().unwrap().success());
        eventually("all is cleaned up", || is_clean(folder.path()));
    }
}
