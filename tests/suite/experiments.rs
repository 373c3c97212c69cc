//! Edits of fields, matrices and comparisons over seeds, and the figures that they give.

use std::{collections::BTreeMap, fs};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{Ran, folder, items, measures::TWO_JOBS, reconsim, reconsim_in, repo, text};

const QUEUE: &str = include_str!("../../scenarios/load/queue.yaml");
const WORKLOAD: &str = include_str!("../../scenarios/load/workload.yaml");
const STRATEGY: &str = "clusterqueue/*:spec.queueingStrategy";
const STRATEGIES: &str = "clusterqueue/*:spec.queueingStrategy=StrictFIFO,BestEffortFIFO";

/// Two classes of one priority, which overload two queues.
const LOAD: &str = r#"Scenario(name: "load",
    cluster: {"apiserver": (version: "1.34"), "kueue": (version: "0.19.2")},
    steps: [Queues(template: "queue.yaml", count: 2), Load(classes: [
        (name: "big", template: "w.yaml", queues: "team-*", count: 6, arrivals: Poisson("20s"),
         pods: Fixed(3), requests: {"cpu": Fixed(2)}, runtime: Uniform("200s", "300s")),
        (name: "small", template: "w.yaml", queues: "team-*", count: 6, arrivals: Poisson("40s"),
         requests: {"cpu": Fixed(1)}, runtime: Fixed("30s")),
    ]), Drain("10h")])"#;

struct Study(tempfile::TempDir);

impl Study {
    fn new() -> Self {
        Self::of(LOAD, QUEUE, WORKLOAD)
    }

    fn of(scenario: &str, queue: &str, workload: &str) -> Self {
        Self(folder(&[("s.ron", scenario), ("queue.yaml", queue), ("w.yaml", workload)]))
    }

    fn ran(&self, line: &str) -> Ran {
        reconsim_in(self.0.path(), &Vec::from_iter(shlex::split(line).unwrap().iter().map(String::as_str)))
    }

    fn json(&self, line: &str) -> Value {
        self.ran(&format!("{line} --format json")).exits(0).json()
    }

    fn save(&self, name: &str, line: &str) {
        fs::write(self.0.path().join(name), self.json(line).to_string()).unwrap();
    }

    fn rows(&self, name: &str) -> Vec<BTreeMap<String, String>> {
        csv::Reader::from_path(self.0.path().join(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_cell_equals_the_run_of_the_same_files_edited_by_hand() {
    let study = Study::new();
    let axes = format!("--vary '{STRATEGIES}' --vary kueue.config.clientConnection.qps=0.5,50 --vary load.intensity=2");
    let fixed = "--set 'clusterqueue/team-*:spec.resourceGroups[0].flavors[default].resources[cpu].nominalQuota=8' \
        --set kueue.config.clientConnection.burst=1 --set 'workload/*:spec.maximumExecutionTimeSeconds=250'";
    study.ran(&format!("matrix s.ron {axes} {fixed} --seeds 2 --runs-csv runs.csv --jobs-csv jobs.csv")).exits(0);

    let scenario = LOAD.replace("\"0.19.2\"", "\"0.19.2\", config: \"clientConnection: {qps: 0.5, burst: 1}\"");
    let by_hand = Study::of(
        &scenario.replace("(\"20s\")", "(\"10s\")").replace("(\"40s\")", "(\"20s\")"),
        &QUEUE
            .replace("nominalQuota: 10", "nominalQuota: 8")
            .replace("  preemption", "  queueingStrategy: StrictFIFO\n  preemption"),
        &WORKLOAD.replace("  podSets", "  maximumExecutionTimeSeconds: 250\n  podSets"),
    );
    by_hand.ran("run s.ron --seeds 2 --runs-csv runs.csv --jobs-csv jobs.csv").exits(0);
    for (file, count) in [("runs.csv", 2), ("jobs.csv", 24)] {
        let (cells, edited) = (study.rows(file), by_hand.rows(file));
        assert_eq!((cells.len(), edited.len()), (4 * count, count));
        assert_eq!([&cells[0][STRATEGY], &cells[count]["kueue.config.clientConnection.qps"]], ["StrictFIFO", "50"]);
        for (cell, row) in cells.iter().zip(&edited) {
            row.iter()
                .filter(|(name, _)| *name != "settings")
                .for_each(|(name, value)| assert_eq!(&cell[name], value, "{name}"));
        }
    }
}

#[test]
fn a_path_that_matches_nothing_is_an_error() {
    let study = Study::new();
    for (edit, says) in [
        ("clusterqeue/*:spec.queueingStrategy=StrictFIFO", "did you mean \"clusterqueue/*\""),
        ("clusterqueue/team-3:spec.queueingStrategy=StrictFIFO", "has no clusterqueue/team-3"),
        ("clusterqueue/*:spec.queuingStrategy=StrictFIFO", "did you mean queueingStrategy"),
        ("clusterqueue/*:spec={queuingStrategy: StrictFIFO}", "did you mean queueingStrategy"),
        ("clusterqueue/*:spec.cohort=a", "only in v1beta1"),
        ("clusterqueue/*:spec.resourceGroups[0].flavors[spot].name=a", "leads nowhere"),
        ("clusterqueue/*:status.pendingWorkloads=1", "keeps its status"),
        ("clusterqueue/*:metadata={name: a}", "another object"),
        ("workload/*:spec.priority=high", "whole number"),
        ("kueue.config.clientConection.qps=5", "did you mean clientConnection"),
        ("apiserver.config.a=1", "not modelled"),
        ("jobset.config.clientConnection.qps=5", "has no jobset"),
        ("load.bigg.intensity=2", "did you mean \"big\""),
        ("load.intensity=0", "an intensity is"),
        ("load.speed=2", "is not like"),
    ] {
        for line in [format!("run s.ron --set '{edit}'"), format!("matrix s.ron --vary '{edit}' --seeds 2 --shard 0/2")]
        {
            let error = study.ran(&line).exits(2).err;
            assert!(error.contains(says), "{line}: {error}");
        }
    }
    let twice = study.ran("matrix s.ron --vary load.intensity=1,2 --set load.intensity=3").exits(2);
    assert!(twice.err.contains("both set and varied"));
}

#[test]
fn an_edit_of_one_object_wins_and_a_mapping_is_merged() {
    let study = Study::of(&LOAD.replace("Drain(\"10h\")", "Snapshot(\"end\")"), QUEUE, WORKLOAD);
    let run = study.json(&format!(
        "run s.ron --set 'ClusterQueue/team-2:spec={{queueingStrategy: BestEffortFIFO, preemption: {{withinClusterQueue: null}}}}' \
         --set '{STRATEGY}=StrictFIFO' --set 'workload/small-1:metadata.labels[a.io/b]=5' --seed 3"
    ));
    let find = |name: &str, kind: &str| {
        items(&run["snapshots"]["end"]).find(|it| it["metadata"]["name"] == name && it["kind"] == kind).unwrap()
    };
    let policies = ["team-1", "team-2"].map(|name| {
        let spec = &find(name, "ClusterQueue")["spec"];
        [
            &spec["queueingStrategy"],
            &spec["preemption"]["withinClusterQueue"],
            &spec["preemption"]["reclaimWithinCohort"],
        ]
        .map(text)
    });
    assert_eq!(policies, [["StrictFIFO", "LowerPriority", "Any"], ["BestEffortFIFO", "Never", "Any"]]);
    assert_eq!(
        ["small-1", "small-2"].map(|name| &find(name, "Workload")["metadata"]["labels"]["a.io/b"]),
        [&json!("5"), &Value::Null]
    );
}

#[test]
fn a_named_mapping_is_one_value_under_that_name() {
    let (study, axis) =
        (Study::new(), "clusterqueue/*:spec=as written={},strict={queueingStrategy: StrictFIFO, stopPolicy: None}");
    study.ran(&format!("matrix s.ron --vary '{axis}' --runs-csv runs.csv")).exits(0);
    let rows = study.rows("runs.csv");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["clusterqueue/*:spec"])), ["as written", "strict"]);
    assert!(rows[1]["settings"].contains("spec={queueingStrategy: StrictFIFO, stopPolicy: None}"));
}

#[test]
fn a_witness_and_the_scenario_made_from_it_keep_their_edits() {
    let study = Study::new();
    let (race, edit) = (repo("scenarios/bugs/job-pod-counted-twice.ron"), "job/*:metadata.labels.edited=yes");
    let search = study.ran(&format!("explore {} --first --set '{edit}' --format json", race.display())).json();
    let witness = text(&search["violations"][0]["witness"]);
    assert!(study.ran(&format!("replay {witness}")).out.contains(edit));
    let scenario = study.ran(&format!("replay {witness} --as-scenario")).exits(0).out;
    assert!(scenario.contains(r#""job/*:metadata.labels.edited": "yes""#), "{scenario}");
}

#[test]
fn seeds_give_each_cell_its_means_and_its_paired_difference_in_shards_too() {
    let (study, line) = (Study::new(), format!("matrix s.ron --vary '{STRATEGIES}' --seeds 5"));
    let matrix = study.json(&format!("{line} --threads 1 --runs-csv whole.csv"));
    let name = "admission-mean (class small)";
    let waits =
        |cell: usize| Vec::from_iter(items(&matrix["cells"][cell]["runs"]).map(|run| number(&run["figures"][name])));
    let differences = Vec::from_iter(waits(1).iter().zip(waits(0)).map(|(own, first)| own - first));
    let mean = differences.iter().sum::<f64>() / 5.0;
    let margin = 2.776_445 * (differences.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / 20.0).sqrt();
    let difference = &matrix["cells"][1]["figures"][name]["difference"];
    assert!(mean < 0.0 && (number(&difference["high"]) - mean - margin).abs() < 1e-3, "{difference}");
    assert!(matrix["cells"][0]["figures"][name]["difference"].is_null());
    assert_eq!(matrix["cells"][0]["waits"]["admitted"], 60);

    (0..2).for_each(|shard| study.save(&format!("{shard}.json"), &format!("{line} --shard {shard}/2 --threads 2")));
    assert_eq!(study.json("merge 0.json 1.json --runs-csv merged.csv"), matrix);
    assert_eq!(study.rows("merged.csv"), study.rows("whole.csv"));
    let table = study.ran("merge 0.json 1.json").out;
    assert!(
        ["queueingStrategy", "admission mean", "difference", " ± "].iter().all(|word| table.contains(word)),
        "{table}"
    );
}

#[test]
fn a_narrow_terminal_gets_the_table_in_bands_with_every_number_whole() {
    let study = Study::new();
    study.save("all.json", &format!("matrix s.ron --vary '{STRATEGIES}' --seeds 2 --shard 0/1"));
    let table = |columns: &str| {
        let mut merge = std::process::Command::new(env!("CARGO_BIN_EXE_reconsim"));
        let printed = merge.args(["merge", "all.json"]).current_dir(study.0.path()).env("COLUMNS", columns).output();
        String::from_utf8(printed.unwrap().stdout).unwrap()
    };
    let numbers = |table: &str| {
        let pattern = regex::Regex::new(r"\S+ ± [\d.]+").unwrap();
        Vec::from_iter(pattern.find_iter(table).map(|it| it.as_str().to_owned()).sorted())
    };
    let (narrow, wide) = (table("80"), table("400"));
    assert!(narrow.lines().all(|line| line.chars().count() <= 80), "{narrow}");
    assert!(narrow.matches("BestEffortFIFO").count() > 1 && wide.matches("BestEffortFIFO").count() == 1, "{narrow}");
    assert_eq!((numbers(&narrow), numbers(&wide).len()), (numbers(&wide), 3 * 8), "{narrow}");
}

#[test]
fn a_comparison_over_seeds_finds_a_change_and_calls_no_noise_one() {
    let study = Study::new();
    study.save("a.json", "run s.ron --seeds 8");
    study.save("b.json", "run s.ron --seeds 8 --seed 9");
    let noise = study.ran("compare a.json b.json").exits(0).out;
    assert!(noise.contains("no differences beyond noise") && noise.contains("not the same seeds"), "{noise}");

    let quota = "clusterqueue/*:spec.resourceGroups[*].flavors[*].resources[*].nominalQuota";
    let change = study.json(&format!("compare a.json s.ron --seeds 8 --set '{quota}=40'"));
    let wait = &items(&change["figures"]).find(|it| it["name"] == "admission-mean").unwrap()["estimates"]["difference"];
    assert!(wait["significant"] == true && wait["paired"] == true && number(&wait["high"]) < 0.0, "{wait}");
    assert!(study.ran("compare a.json s.ron").exits(2).err.contains("--seeds"));
    assert!(study.ran("compare a.json s.ron --seeds 2 --window 1m..").exits(2).err.contains("--window"));
}

#[test]
fn the_first_table_of_several_seeds_has_their_mean() {
    let study = Study::new();
    let mean = number(&study.json("run s.ron --seeds 3")["spread"][0]["figures"]["requests"]["mean"]).round();
    let table = study.ran("run s.ron --seeds 3").out;
    assert!(
        table.contains("mean requests")
            && table.lines().any(|line| line.contains("ok") && line.contains(&format!(" {mean} ")))
    );
}

#[test]
fn a_result_of_the_last_release_is_compared_without_the_figures_that_it_lacks() {
    let comparison =
        reconsim(&["compare", "tests/formats/1/result.json", TWO_JOBS, "--format", "json"]).exits(0).json();
    assert!(items(&comparison["figures"]).all(|figure| !figure["before"].is_null()), "{}", comparison["figures"]);
    assert!(items(&comparison["figures"]).any(|figure| figure["name"] == "admission-p95"));
}

/// Ten queues of 10 CPUs. In the tenth, `low` runs from 0 s, is preempted at 100 s, and runs again from 200 s to 500 s.
/// The second has a job of its own from 150 s to 250 s.
fn preempted() -> Study {
    let class = |name: &str, queue: u32, at: u32, runtime: u32, priority: u32| {
        format!(
            r#"(name: "{name}", template: "w.yaml", queues: "team-{queue}", count: 1, arrivals: Every({at}), pods: Fixed(2),
                requests: {{"cpu": Fixed({})}}, runtime: Fixed({runtime}), priority: Fixed({priority})),"#,
            if queue == 2 { 1 } else { 5 }
        )
    };
    let classes =
        [class("low", 10, 0, 300, 0), class("high", 10, 100, 100, 9), class("other", 2, 150, 100, 0)].concat();
    let (head, _) = LOAD.split_once("Load(").unwrap();
    Study::of(
        &format!("{}Load(classes: [{classes}]), Drain(\"1h\")])", head.replace("count: 2", "count: 10")),
        QUEUE,
        WORKLOAD,
    )
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((number(value) / expected - 1.0).abs() < 0.02, "{value} is not about {expected}");
}

#[test]
fn the_figures_of_a_preemption_are_what_arithmetic_gives() {
    let study = preempted();
    let run = study.json("run s.ron --jobs-csv jobs.csv");
    let queueing = &run["queueing"];
    assert_near(&queueing["all"]["completion"]["mean"], 700.0 / 3.0);
    assert_near(&queueing["all"]["slowdown"]["max"], 5.0 / 3.0);
    assert_near(&queueing["work_lost"]["cpu"]["seconds"], 1000.0);
    assert_near(&queueing["work_lost"]["cpu"]["share"], 1000.0 / 5200.0);
    // The queues' speeds are 0.8 and 1.
    assert!((number(&queueing["fairness"]) - 3.24 / 3.28).abs() < 0.002, "{}", queueing["fairness"]);
    let names = |list: &Value| Vec::from_iter(items(list).map(|it| text(&it["name"]).to_owned()));
    assert_eq!(names(&queueing["load_classes"]), ["high", "low", "other"]);
    assert_eq!(names(&queueing["sizes"]), ["up to 2 cpu", "up to 16 cpu"]);
    assert_eq!(names(&queueing["queues"]), ["team-2", "team-10"]);
    let (series, low) = (&run["series"], &study.rows("jobs.csv")[0]);
    let area = |levels: &Value| json!(items(levels).map(number).sum::<f64>() * number(&series["interval"]));
    assert_near(&area(&series["queues"][9]["pending"]), 100.0);
    assert_near(&area(&series["queues"][1]["reserved"]["cpu"]), 200.0);
    assert_eq!(
        ["class", "pods", "runtime", "cpu", "preemptions"].map(|name| low[name].as_str()),
        ["low", "2", "300", "10", "1"]
    );
    assert_near(&json!(low["slowdown"].parse::<f64>().unwrap()), 5.0 / 3.0);
}

#[test]
fn a_window_has_the_jobs_that_were_created_and_the_quota_that_was_used_in_it() {
    let study = preempted();
    let queueing = &study.json("run s.ron --window 2m..200s --jobs-csv jobs.csv")["queueing"];
    assert_eq!(
        (&queueing["all"]["jobs"], &queueing["preemptions"], study.rows("jobs.csv").len()),
        (&json!(1), &json!(0), 1)
    );
    assert_near(&queueing["quota"][0]["reserved"], 10.0 + 2.0 * 50.0 / 80.0);
    assert_eq!(study.json("run s.ron --window 5m..")["queueing"]["quota"][0]["peak"], 10.0);
    assert!(study.ran("run s.ron --window 5m..").out.contains("No job was created in the window 5m.."));
    assert!(study.ran("run s.ron --window 2h..1h").exits(2).err.contains("must end after"));
}

#[test]
fn a_race_names_the_write_that_does_the_harm() {
    for (finding, write) in [
        ("restart-admits-over-quota", "patches workload/job-waiting-"),
        ("late-write-restores-admission", "drops Preempted"),
        ("restart-zeroes-pending-count", "pendingWorkloads=0"),
    ] {
        let result =
            reconsim(&["replay", &format!("scenarios/findings/{finding}.witness.ron"), "--format", "json"]).json();
        let harms = Vec::from_iter(items(&result["violations"][0]["story"]).filter(|line| line["harm"] == true));
        assert!(
            matches!(harms[..], [line] if line["kind"] == "write" && text(&line["text"]).contains(write)),
            "{finding}: {harms:?}"
        );
    }
}
