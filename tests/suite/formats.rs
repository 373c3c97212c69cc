//! Every output format, on ordinary results and on awkward text.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    folder,
    measures::{STUCK, TWO_JOBS, two_jobs},
    reconsim_in, repo,
};

const AWKWARD: &str = "</script><img src=x onerror=alert(1)> | *b* ]]> \u{1b}[31m\n# c";

fn program(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconsim"));
    command.args(args).current_dir(repo("")).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    command
}

fn printed(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

#[test]
fn a_run_fits_a_screen_with_its_verdict_first() {
    let brief = printed(program(&["run", TWO_JOBS]).env("COLUMNS", "100"));
    assert!(brief.starts_with("two-jobs: holds\n") && brief.lines().count() <= 24, "{brief}");
    let narrow = printed(program(&["run", STUCK, "--full"]).env("COLUMNS", "72"));
    assert!(narrow.contains("Feedback loops") && narrow.lines().all(|line| line.chars().count() <= 72), "{narrow}");
}

#[test]
fn a_folder_of_one_scenario_reads_as_a_file_and_is_still_an_array() {
    let scratch = folder(&[("a.ron", &two_jobs("a", ""))]);
    assert!(reconsim_in(scratch.path(), &["run", "."]).exits(0).out.starts_with("a: holds\n"));
    assert_eq!(reconsim_in(scratch.path(), &["run", ".", "--format", "json"]).json()[0]["verdict"], "holds");
}

#[test]
fn colour_is_used_only_where_it_is_wanted() {
    let has_colour =
        |variables: &[(&str, &str)]| printed(program(&["run", STUCK]).envs(variables.to_vec())).contains('\u{1b}');
    assert!(has_colour(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_colour(&[]) && !has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_scenarios_name_stays_text_in_every_format() {
    let scratch = folder(&[("a.ron", &two_jobs(AWKWARD, ""))]);
    let matrix = ["matrix", "a.ron", "--vary", "kueue=0.19.2"];
    for command in [&["run", "a.ron"][..], &["run", ".", "a.ron"], &["compare", "a.ron", "a.ron"], &matrix] {
        let print = |format| {
            reconsim_in(scratch.path(), &[command, &["--format", format, "--html", "a.html"]].concat()).exits(0).out
        };
        let [table, markdown, junit] = ["table", "markdown", "junit"].map(print);
        let page = fs::read_to_string(scratch.path().join("a.html")).unwrap();
        assert!(table.contains(r"\u{1b}[31m\n# c") && !table.contains('\u{1b}'), "{table}");
        assert!(markdown.contains(r"\| \*b\* \]\]&gt;"), "{markdown}");
        for markup in [markdown, junit, page] {
            assert!(markup.contains("&lt;img src") && !markup.contains("<img") && !markup.contains('\u{1b}'));
        }
    }
}

#[test]
fn junit_tells_failures_from_errors() {
    let over = two_jobs("b", r#"budgets: [(metric: "evictions", max: 0)],"#);
    let scratch = folder(&[("a.ron", &two_jobs("a", "")), ("b.ron", &over), ("c.ron", "Scenario(")]);
    let xml = reconsim_in(scratch.path(), &["run", ".", "--format", "junit"]).exits(2).out;
    let report = quick_junit::Report::deserialize_from_str(&xml).unwrap();
    assert_eq!((report.tests, report.failures, report.errors), (3, 1, 1));
    assert!(xml.contains("evictions is 1, over the budget of 0"));
}

#[test]
fn a_search_and_its_replay_draw_the_violation() {
    let scratch = folder(&[]);
    let (stuck, flags) = (repo(STUCK).display().to_string(), ["--format", "markdown", "--html", "a.html"]);
    let search = reconsim_in(scratch.path(), &[&["explore", &stuck, "--runs", "1"], &flags[..]].concat()).out;
    let witness = search.lines().find_map(|line| line.strip_prefix("reconsim replay ")).unwrap();
    let page = fs::read_to_string(scratch.path().join("a.html")).unwrap();
    assert_eq!(page.matches("<section class=\"timeline\">").count(), page.matches("reconsim replay ").count());
    assert!(search.matches("```mermaid").count() == 1 && search.contains("Also broken on this schedule"));
    let [replayed, run] =
        ["replay", "run"].map(|command| reconsim_in(scratch.path(), &[command, witness]).exits(0).out);
    assert_eq!(replayed, run);
    for markdown in [&search, &reconsim_in(scratch.path(), &[&["replay", witness], &flags[..]].concat()).out] {
        assert!(markdown.contains("```mermaid\nsequenceDiagram\n") && markdown.contains("-xapi: "), "{markdown}");
    }
}

#[test]
fn a_trace_has_every_step_and_converts_for_perfetto() {
    let scratch = folder(&[("a.ron", &two_jobs("a", ""))]);
    let (run, read) =
        (|args: &[&str]| reconsim_in(scratch.path(), args), |name| fs::read_to_string(scratch.path().join(name)));
    let result = run(&["run", "a.ron", "--trace", "a.jsonl", "--format", "json"]).exits(0).json();
    assert_eq!(result, run(&["run", "a.ron", "--format", "json"]).json());
    let trace = read("a.jsonl").unwrap();
    let records = Vec::from_iter(trace.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(result["steps"], records.len());
    assert!(records.iter().all(|record| record["cause"].as_u64() < record["step"].as_u64()));
    let start = json!({"path": "spec.suspend", "before": true, "after": false});
    assert!(records.iter().any(|it| it["requests"][0]["diff"].as_array().is_some_and(|diff| diff.contains(&start))));

    run(&["perfetto", "a.jsonl", "a.json"]).exits(0);
    let events: Value = serde_json::from_str(&read("a.json").unwrap()).unwrap();
    let count = |phase: &str| events["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == phase).count();
    assert_eq!((count("X"), count("b"), count("s")), (records.len(), count("e"), count("f")));
    let of_phase = |phase| crate::items(&events["traceEvents"]).filter(move |it| it["ph"] == phase);
    let under = |end: &Value| {
        let covers = |it: &&Value| (0..=1).contains(&(end["ts"].as_i64().unwrap() - it["ts"].as_i64().unwrap()));
        Vec::from_iter(of_phase("X").filter(|it| it["tid"] == end["tid"]).filter(covers).map(|it| &it["args"]["step"]))
    };
    for (start, end) in of_phase("s").zip(of_phase("f")) {
        let record = &records[end["id"].as_u64().unwrap() as usize - 1];
        assert_eq!((under(start), under(end)), (vec![&record["cause"]], vec![&record["step"]]));
        assert!(start["ts"].as_u64() < end["ts"].as_u64());
    }

    for (text, complaint) in
        [(&trace.replacen(":1,", ":2,", 1)[..], "format 2"), (&trace[..trace.len() - 9], "not a line")]
    {
        fs::write(scratch.path().join("b.jsonl"), text).unwrap();
        assert!(run(&["perfetto", "b.jsonl", "b.json"]).exits(2).err.contains(complaint) && read("b.json").is_err());
    }
}

#[test]
fn an_unwritable_path_is_an_error_that_leaves_nothing_behind() {
    let scenario = two_jobs("a", "");
    let scratch = folder(&[("a.ron", &scenario)]);
    for flag in ["--html", "--trace", "--save-baseline", "--runs-csv", "--jobs-csv"] {
        for path in ["a.ron/out", ".", "a.ron"] {
            assert!(reconsim_in(scratch.path(), &["run", "a.ron", flag, path]).exits(2).err.contains("cannot write"));
        }
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(scratch.path().join("a.ron")).unwrap(), scenario);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        program(&["run", TWO_JOBS, "--format", "json"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn the_page_of_a_long_run_follows_a_few_jobs() {
    let class = r#"(name: "j", template: "job.yaml", queues: "team-*", per_queue: 100, runtime: Fixed("1s"))"#;
    let scenario = format!(
        r#"Scenario(name: "a",
        steps: [Queues(template: "queue.yaml", count: 1, cohorts: 1), Load(classes: [{class}]), Drain("1h")],
        cluster: {{"apiserver": (version: "1.34"), "controller-manager": (version: "1.34"), "kueue": (version: "0.19")}})"#
    );
    let [job, queue] = ["job", "benchmark-queue"].map(|name| repo(&format!("scenarios/load/{name}.yaml")));
    let [job, queue] = [job, queue].map(|path| fs::read_to_string(path).unwrap());
    let scratch = folder(&[("a.ron", &scenario), ("job.yaml", &job), ("queue.yaml", &queue)]);
    reconsim_in(scratch.path(), &["run", "a.ron", "--html", "a.html"]).exits(0);
    let page = fs::read_to_string(scratch.path().join("a.html")).unwrap();
    assert!(page.contains("of its 100 jobs") && page.contains("100 jobs: 100 finished"));
    assert!((4..=16).contains(&page.matches("\"title\":\"create job/").count()));
}
