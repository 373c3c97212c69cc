//! The commands around a run: `init`, `check`, `list`, `show`, `matrix`, `hunt` and the catalogues.

use serde_json::Value;

use crate::{JOB, folder, items, reconsim, reconsim_in, repo, scenario, text};

fn json(args: &[&str]) -> Value {
    reconsim(&[args, &["--format", "json"]].concat()).json()
}

#[test]
fn init_writes_a_scenario_that_passes_and_overwrites_nothing() {
    let folder = folder(&[("mine/job.yaml", "precious")]);
    let run = |args: &[&str]| reconsim_in(folder.path(), args);
    run(&["init", "demo"]).exits(0);
    assert_eq!(run(&["run", "demo"]).exits(0).err, "");
    run(&["explore", "demo", "--runs", "10"]).exits(0);
    assert!(run(&["init", "mine"]).exits(2).err.contains("job.yaml exists already"));
    assert!(!folder.path().join("mine/scenario.ron").exists());
}

#[test]
fn init_chooses_components_and_order_from_the_manifests() {
    for (manifests, component, pods) in [
        (&["kueue/job.yaml", "kueue/queues.yaml"][..], "kueue", 3),
        (&["kueue/pod-group.yaml", "kueue/queues.yaml"], "kueue", 2),
        (&["mpijob/pi.yaml"], "mpi-operator", 3),
        (&["rules/cluster.yaml"], "controller-manager", 1),
    ] {
        let (folder, paths) =
            (folder(&[]), manifests.iter().map(|it| repo("scenarios").join(it).display().to_string()));
        let paths = Vec::from_iter(paths);
        let args = Vec::from_iter(["init", "mine", "--from"].into_iter().chain(paths.iter().map(String::as_str)));
        reconsim_in(folder.path(), &args).exits(0);
        assert!(std::fs::read_to_string(folder.path().join("mine/scenario.ron")).unwrap().contains(component));
        let report = reconsim_in(folder.path(), &["run", "mine/scenario.ron", "--format", "json"]).exits(0).json();
        let running = items(&report["snapshots"]["started"]).filter(|it| it["status"]["phase"] == "Running");
        assert_eq!(running.count(), pods, "{manifests:?}");
    }
}

#[test]
fn init_takes_the_configuration_of_kueue_into_the_scenario() {
    let configuration =
        "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nmanageJobsWithoutQueueName: true\n";
    let map = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: kueue-manager-config}}, data: {{controller_manager_config.yaml: {configuration:?}}}}}\n"
    );
    for form in [configuration, &map] {
        let folder = folder(&[("all.yaml", &format!("{form}---\n{JOB}"))]);
        assert_eq!(reconsim_in(folder.path(), &["init", "mine", "--from", "all.yaml"]).exits(0).err, "");
        let report = reconsim_in(folder.path(), &["run", "mine/scenario.ron", "--format", "json"]).json();
        let job = items(&report["snapshots"]["started"]).find(|it| it["kind"] == "Job");
        assert_eq!(job.unwrap()["spec"]["suspend"], true);
    }
}

#[test]
fn init_writes_nothing_that_would_not_run() {
    let folder = folder(&[("job.yaml", &format!("# one\n{}", JOB.replace("Never", "Always")))]);
    let error = reconsim_in(folder.path(), &["init", "mine", "--from", "job.yaml"]).exits(2).err;
    assert!(error.contains("job.yaml:2: the request was refused with 422"), "{error}");
    assert!(!folder.path().join("mine").exists());
}

#[test]
fn the_pods_of_a_dump_stay_as_they_are() {
    let pod = |name: &str, node: &str, status: &str| {
        let spec = format!("{{nodeName: '{node}', containers: [{{name: a, image: b}}]}}");
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}, uid: {name}}}, spec: {spec}, status: {{{status}}}}}\n---\n"
        )
    };
    let dump = [
        pod("a", "one", "phase: Running"),
        pod("b", "", "phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]"),
        pod("c", "one", "phase: Pending, containerStatuses: [{name: a, state: {waiting: {reason: ImagePullBackOff}}}]"),
        pod("d", "", "phase: Pending"),
    ];
    let folder = folder(&[("dump.yaml", &dump.concat())]);
    reconsim_in(folder.path(), &["init", "mine", "--from", "dump.yaml"]).exits(0);
    let path = folder.path().join("mine/scenario.ron");
    let later = std::fs::read_to_string(&path).unwrap().replace("Snapshot(", "Wait(\"1h\"), Snapshot(");
    std::fs::write(path, later).unwrap();
    let report = reconsim_in(folder.path(), &["run", "mine/scenario.ron", "--format", "json"]).json();
    let pods = items(&report["snapshots"]["started"]).filter(|it| it["kind"] == "Pod");
    assert_eq!(Vec::from_iter(pods.map(|it| &it["status"]["phase"])), ["Running", "Pending", "Pending", "Running"]);
}

#[test]
fn check_reads_every_file_and_runs_none() {
    let (refused, misspelt) =
        (scenario("", "JOB, JOB"), JOB.replace("spec: {template", "spec: {paralelism: 2, template"));
    let folder = folder(&[
        ("all/bad.ron", "Scenario("),
        ("all/refused.ron", &refused),
        ("job.yaml", &misspelt),
        ("odd.yaml", &JOB.replace("spec: {template", "spec: {colour: red, template")),
    ]);
    let check = |args: &[&str]| reconsim_in(folder.path(), &[&["check"], args].concat());
    let report = check(&["all", "--format", "json"]).exits(2).json();
    assert_eq!(Vec::from_iter(items(&report["files"]).map(|it| it["valid"] == true)), [false, true]);
    assert!(check(&["job.yaml"]).exits(2).err.contains("parallelism"));
    assert!(check(&["odd.yaml"]).exits(0).err.contains("colour"));
    check(&["odd.yaml", "--strict"]).exits(2);
}

#[test]
fn the_built_in_scenarios_work_outside_the_repository() {
    let folder = folder(&[]);
    let run = |args: &[&str]| reconsim_in(folder.path(), args);
    assert_eq!(items(&json(&["list", "bugs/"])["scenarios"]).count(), 56);
    run(&["check", "builtin:"]).exits(0);
    run(&["run", "builtin:rules"]).exits(0);
    assert!(run(&["show", "rules/policy"]).exits(0).out.contains("kind: ValidatingAdmissionPolicy"));
    run(&["show", "rules/policy", "--out", "copy"]).exits(0);
    run(&["run", "copy/rules/policy.ron"]).exits(0);
    assert!(run(&["run", "builtin:rules/polcy"]).exits(2).err.contains("did you mean \"rules/policy\""));
}

#[test]
fn the_catalogues_filter_by_release_and_completions_know_the_commands() {
    let has_churn =
        |release| items(&json(&["behaviours", "empty-update-churn", "--at", release])["behaviours"]).count();
    assert_eq!(["kueue=0.14.1", "kueue=0.14.2"].map(has_churn), [1, 0]);
    let kueue = reconsim(&["releases", "kueue"]).exits(0).out;
    assert!(kueue.contains("0.19") && kueue.contains("PartialAdmission"), "{kueue}");
    for shell in ["bash", "zsh", "fish"] {
        assert!(reconsim(&["completions", shell]).exits(0).out.contains("exhaustive"));
    }
}

/// The folded ranges of Kueue releases on which an invariant breaks.
fn affected(file: &str, releases: &str, invariant: &str) -> Vec<String> {
    let report = json(&["matrix", file, "--vary", &format!("kueue={releases}")]);
    assert!(items(&report["cells"]).all(|cell| cell["as_expected"] == true), "{}", report["ranges"]);
    let ranges = items(&report["ranges"]).filter(|range| items(&range["invariants"]).any(|it| it == invariant));
    ranges.map(|range| text(&range["set"]["kueue"]).into()).collect()
}

#[test]
fn matrix_folds_its_cells_into_the_ranges_that_upstream_had() {
    let stuck = affected("scenarios/partial-admission/at-minimum.ron", "all", "admitted-work-runs");
    let unstopped = affected("scenarios/partial-admission/restored.ron", "0.8..0.10", "eviction-completes");
    let churning = affected("scenarios/empty-updates/job.ron", "all", "no-empty-writes");
    assert_eq!([stuck, unstopped], [["0.8.0..=0.8.1"]; 2]);
    assert_eq!(churning, ["0.12.0..=0.13.6", "0.14.0..=0.14.1"]);
}

#[test]
fn the_shards_of_a_matrix_have_each_cell_once() {
    let cells = |shard| {
        let axes = ["--vary", "kueue=0.8.1,0.8.2,0.9.0", "--vary", "min-parallelism-rechecked", "--shard", shard];
        let report = json(&[&["matrix", "scenarios/partial-admission/at-minimum.ron"][..], &axes].concat());
        Vec::from_iter(items(&report["cells"]).cloned())
    };
    let mut parts = ["0/4", "1/4", "2/4", "3/4"].map(cells).concat();
    parts.sort_by_key(|cell| cell["number"].as_u64());
    assert_eq!((parts.len(), parts), (6, cells("0/1")));
}

#[test]
fn generated_scenarios_give_the_same_bytes_for_the_same_seed() {
    let hunt = |seed, threads| {
        let args = ["hunt", "--runs", "6", "--faults", "1", "--seed", seed, "--threads", threads, "--format", "json"];
        let ran = reconsim_in(folder(&[]).path(), &args);
        assert!(ran.code < 2, "{ran:?}");
        ran.out
    };
    let first = hunt("1", "1");
    assert_eq!(first, hunt("1", "3"));
    assert_ne!(first, hunt("2", "1"));
}
