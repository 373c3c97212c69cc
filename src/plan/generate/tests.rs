//! Tests of generated load.

use std::{cell::Cell, collections::BTreeMap, sync::Arc, time::Duration};

use proptest::{
    prop_assert,
    sample::select,
    strategy::{Just, Strategy},
};

use super::class::Arrival;
use crate::{
    api::{Job, Kind, QUEUE_NAME, Typed},
    input::InputError,
    plan::{
        Scenario,
        script::{Ask, Op},
    },
    property,
    scenario::source::{Files, Source},
};

const JOB: &str = include_str!("../../../scenarios/load/job.yaml");
const WORKLOAD: &str = include_str!("../../../scenarios/load/workload.yaml");
const QUEUE: &str = include_str!("../../../scenarios/load/benchmark-queue.yaml");
const SWF_ROW: &str = "1 10 5 60 4 -1 -1 4 100 -1 1 1 1 1 2 1 -1 -1\n";

/// A scenario with three queues, whose second step is on line 3. The trace is both `t.csv` and `t.swf`.
fn scenario(step: &str, trace: &str) -> Result<Arc<Scenario>, InputError> {
    let text = format!(
        "Scenario(name: \"t\", cluster: {{}}, steps: [\nQueues(template: \"q.yaml\", count: 3, cohorts: 2),\n{step}])"
    );
    let files = [("job.yaml", JOB), ("w.yaml", WORKLOAD), ("q.yaml", QUEUE), ("t.csv", trace), ("t.swf", trace)];
    let files = BTreeMap::from(files.map(|(name, text)| (name.to_owned(), text.to_owned())));
    Scenario::read(Source::new("s.ron", &text), &Files::Held(files))
}

fn varied(fields: &str, trace: &str, variation: u64) -> Result<Arc<[Arrival]>, String> {
    let scenario = scenario(&format!("Load(seed: 7, classes: [(template: \"job.yaml\", {fields})])"), trace);
    let Op::Load(load) = &scenario.map_err(|error| error.to_string())?.lines[1].op else { panic!("not a Load") };
    Ok(load.arrivals(variation))
}

fn jobs(fields: &str) -> Vec<(Duration, Job)> {
    varied(fields, "", 0).unwrap().iter().filter_map(|(at, object)| Some((*at, object.to::<Job>()?.clone()))).collect()
}

fn runtime(job: &Job) -> f64 {
    let text = job.spec.template.meta.annotations.value("reconsim/runtime");
    humantime::parse_duration(&text).unwrap_or_default().as_secs_f64()
}

/// Each job of a trace as `seconds queue pods runtime requests`, joined by `|`.
fn replayed(options: &str, text: &str) -> Result<String, String> {
    let arrivals = varied(&format!("queues: \"team-*\", trace: ({options})"), text, 0)?;
    let rows = arrivals.iter().filter_map(|(at, object)| {
        let job: &Job = object.to()?;
        let requests = job.spec.template.spec.containers[0].resources.requests.iter().map(|(_, it)| it.to_string());
        let (queue, pods) = (job.meta.labels.value(QUEUE_NAME), job.spec.pod_count());
        Some(format!("{} {queue} {pods} {} {}", at.as_secs_f64(), runtime(job), Vec::from_iter(requests).join("+")))
    });
    Ok(Vec::from_iter(rows).join("|"))
}

fn csv(text: &str) -> Result<String, String> {
    replayed("file: \"t.csv\"", text)
}

#[test]
fn copies_of_a_queue_refer_to_their_own_objects_and_share_the_flavor() {
    let scenario = scenario("", "").unwrap();
    let Op::Ask(Ask::Create(documents), _) = &scenario.lines[0].op else { panic!("not a Create") };
    let described = documents.iter().map(|it| match &it.object {
        crate::api::Object::ClusterQueue(queue) => format!("{} in {}", queue.meta.name, queue.spec.cohort_name),
        crate::api::Object::LocalQueue(queue) => format!("{} to {}", queue.key().path(), queue.spec.cluster_queue),
        other => other.key().to_string(),
    });
    let described = Vec::from_iter(described);
    assert_eq!(described.len(), 10);
    assert_eq!(described[..2], ["resourceflavor/default", "team-1 in cohort-1"]);
    assert_eq!(described[7..], ["team-3 in cohort-2", "namespace/team-3", "team-3/team-3 to team-3"]);
}

#[test]
fn a_count_takes_the_queues_in_turn_and_per_queue_runs_them_side_by_side() {
    let seen = |fields| Vec::from_iter(jobs(fields).iter().map(|(at, it)| format!("{at:?} {}", it.key().path())));
    assert_eq!(
        seen("queues: \"team-*\", count: 4, arrivals: Every(\"2s\")"),
        ["2s team-1/job-1", "4s team-2/job-2", "6s team-3/job-3", "8s team-1/job-4"]
    );
    assert_eq!(
        seen("queues: \"team-*\", per_queue: 2, arrivals: Every(2)")[2..4],
        ["2s team-3/job-3", "4s team-1/job-4"]
    );
}

#[test]
fn streams_take_turns_at_a_limited_client_and_pause_after_each() {
    let class = |name, pause| format!("(name: {name:?}, template: \"job.yaml\", count: 3, arrivals: Every({pause}))");
    let step = format!("Load(client: (qps: 1), classes: [{}, {}])", class("quick", 0.1), class("slow", 3.0));
    let Op::Load(load) = &scenario(&step, "").unwrap().lines[1].op.clone() else { panic!("not a Load") };
    let arrivals = Vec::from_iter(load.arrivals(0).iter().map(|(at, job)| format!("{at:?} {}", job.meta().name)));
    assert_eq!(
        arrivals,
        ["100ms quick-1", "1.1s quick-2", "2.1s quick-3", "3.1s slow-1", "6.1s slow-2", "9.1s slow-3"]
    );
}

#[test]
fn draws_have_the_mean_or_median_that_was_asked_for() {
    let drawn = jobs("count: 4000, arrivals: Poisson(\"2s\"), runtime: LogNormal(\"100s\", 1), pods: Uniform(1, 3)");
    assert!((7600.0..8400.0).contains(&drawn[3999].0.as_secs_f64()));
    assert!((1880..2120).contains(&drawn.iter().filter(|(_, job)| runtime(job) < 100.0).count()));
    assert!((3300..3430).contains(&drawn.iter().filter(|(_, job)| runtime(job) < 271.8).count()));
    for pods in 1..=3 {
        assert!((1230..1440).contains(&drawn.iter().filter(|(_, job)| job.spec.pod_count() == pods).count()));
    }
    let drawn = jobs("count: 4000, pods: LogUniform(1, 15), runtime: OneOf([(1, 3), (\"1m\", 1), (7, 0)])");
    assert!((1880..2120).contains(&drawn.iter().filter(|(_, job)| job.spec.pod_count() < 4).count()));
    let lasting = |seconds| drawn.iter().filter(|(_, job)| runtime(job) == seconds).count();
    assert!((900..1100).contains(&lasting(60.0)) && lasting(60.0) + lasting(1.0) == 4000);
}

#[test]
fn only_a_seed_changes_the_draws_and_one_field_leaves_the_others_alone() {
    const FIELDS: &str = "count: 20, arrivals: Poisson(1), pods: Uniform(1, 9)";
    assert_eq!(varied(FIELDS, "", 1), varied(FIELDS, "", 1));
    assert_ne!(varied(FIELDS, "", 0), varied(FIELDS, "", 1));
    let sizes = |fields: &str| Vec::from_iter(jobs(fields).iter().map(|(at, job)| (*at, job.spec.pod_count())));
    assert_eq!(sizes(FIELDS), sizes(&format!("{FIELDS}, runtime: Exponential(5)")));
}

#[test]
fn equal_jobs_share_one_spec_and_the_rest_share_a_pod_spec() {
    let equal = jobs("count: 2, pods: Fixed(2), requests: {\"cpu\": Fixed(\"500m\")}");
    assert!(equal[0].1.spec.same(&equal[1].1.spec));
    let unequal = jobs("count: 2, runtime: Exponential(60), requests: {\"cpu\": Fixed(2)}");
    assert!(unequal[0].1.spec != unequal[1].1.spec);
    assert!(unequal[0].1.spec.template.spec.same(&unequal[1].1.spec.template.spec));
}

#[test]
fn a_job_gets_its_priority_from_a_class_that_is_created_first() {
    let arrivals = varied("count: 9, priority: OneOf([(-5, 1), (\"high\", 1)])", "", 0).unwrap();
    assert_eq!((arrivals.len(), arrivals[0].1.kind()), (10, Kind::WorkloadPriorityClass));
    let class = |(_, job): &Arrival| job.meta().labels.value("kueue.x-k8s.io/priority-class").as_str();
    assert_eq!(
        std::collections::BTreeSet::from_iter(arrivals[1..].iter().map(class)),
        ["high", "priority-minus-5"].into()
    );
}

#[test]
fn a_mistaken_or_excessive_class_is_refused_at_its_line() {
    let cases = [
        ("count: 18446744073709551615", "over the limit on generated jobs"),
        ("queues: \"team-*\", per_queue: 9223372036854775807", "over the limit on generated jobs"),
        ("count: 1, pods: Uniform(1, 2000000000)", "pods: 2000000000 is over the limit on Pods"),
        ("count: 1, runtime: Fixed(\"999years\")", "over the limit on simulated time"),
        ("count: 0", "has no jobs"),
        ("per_queue: 1", "needs `queues`"),
        ("count: 1, queues: \"taem-1\"", "did you mean"),
        ("count: 1, pods: Uniform(3, 2)", "lower bound"),
        ("count: 1, pods: Fixed(0)", "less than 1"),
        ("count: 1, pods: OneOf([(1, 0)])", "weights"),
        ("count: 1, pods: OneOf([(1, inf)])", "weights"),
        ("count: 1, arrivals: Poisson(0)", "arrivals: the parameters"),
        ("count: 1, runtime: LogNormal(1, NaN)", "sigma"),
        ("count: 1, priority: Uniform(\"low\", 5)", "is a name"),
        ("count: 1, name: \"Big\"", "lower-case"),
        ("trace: (file: \"t.csv\", columns: {\"runtim\": \"x\"})", "did you mean"),
    ];
    for (fields, cause) in cases {
        let error = scenario(&format!("Load(classes: [\n(template: \"job.yaml\", {fields})])"), "").unwrap_err();
        assert!(error.line == Some(4) && error.message.contains(cause), "{fields}: {error}");
    }
    let error = scenario("Queues(template: \"q.yaml\", count: 18446744073709551615)", "").unwrap_err();
    assert!(error.message.contains("over the limit on generated queues"), "{error}");
}

#[test]
fn a_trace_reads_the_same_however_a_spreadsheet_saved_it() {
    let files = [
        "submit,queue,pods,runtime,cpu\n100,team-2,2,90,1.5\n130.5,,1,3600,2\n",
        "Jobs of May\r\n\r\nCPUs;Run time (min);Queue;Submit Time;Pods;\r\n1,5;1,5;team-2;0;2;\r\n;;;;\r\n2;60;;30,5;1\r\n",
        "arrival\tqueue\tpods\telapsed\tcpu_milli\r2026-05-01 09:00\t2\t2.0\t0:01:30\t1500\r2026-05-01T09:00:30.5\t-\t1\t1h\t2 000",
        "sep=,\n\"submit_ms\",queue,pods,duration,cpu\n# note\n\"1,000,000\", team-2 ,2,1m 30s,1500m\n1030500,NA,1,\"3,600.0\",2e0",
    ];
    for file in files {
        assert_eq!(csv(file).as_deref(), Ok("0 team-2 2 90 1500m|30.5 team-2 1 3600 2"), "{file}");
    }
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let options = "file: \"t.csv\", decimal: \",\", dates: \"%d/%m/%Y\", speedup: 24, columns: {\"submit\": \"day\"}";
    let rows = replayed(options, "Day;runtime\n01/02/2026;1.234\n02/02/2026;1,234\n");
    assert_eq!(rows.as_deref(), Ok("0 team-1 1 1234 1|3600 team-2 1 1.234 1"));
    let rows = replayed("file: \"t.csv\", dates: \"days\"", "submit\n46083.375\n46083.5\n");
    assert_eq!(rows.as_deref(), Ok("0 team-1 1 0 1|10800 team-2 1 0 1"));
    for (form, file) in [
        ("%Y%m%d%H", "submit\n2026022823\n2026030100\n"),
        ("milliseconds", "submit\n1772442000000\n1772445600000\n"),
        ("nanoseconds", "submit\n1772442000000000000\n1772445600000000000\n"),
        ("%d/%m/%Y %H:%M %z", "submit\n01/02/2026 10:00 +0100\n01/02/2026 10:00 +0000\n"),
    ] {
        let rows = replayed(&format!("file: \"t.csv\", dates: {form:?}"), file);
        assert_eq!(rows.as_deref(), Ok("0 team-1 1 0 1|3600 team-2 1 0 1"), "{form}");
    }
}

#[test]
fn a_runtime_can_come_from_an_end_time() {
    let file = "submit,began,over,num_gpu,gpu_milli\n100,160,900,8,1000\n200,,300,1,500\n";
    let rows =
        |columns| replayed(&format!("file: \"t.csv\", columns: {{\"nvidia.com/gpu\": \"num_gpu\", {columns}}}"), file);
    assert_eq!(rows(r#""end": "over""#).as_deref(), Ok("0 team-1 1 800 1+8|100 team-2 1 100 1+1"));
    assert_eq!(rows(r#""end": "over", "start": "began""#).as_deref(), Ok("0 team-1 1 740 1+8|100 team-2 1 0 1+1"));
    assert_eq!(rows(r#""end": "began", "start": "over""#).unwrap_err(), "t.csv:2: this job ends before it begins");
}

#[test]
fn no_row_is_dropped_without_a_word() {
    let file = "May\nid,submit\n#1,0\n#2,1\n# 3,2\nid,submit\n#pause,\n4,3\n";
    assert_eq!(csv(file).as_deref(), Ok("0 team-1 1 0 1|1 team-2 1 0 1|3 team-3 1 0 1"));
    let read = scenario("Load(classes: [(template: \"job.yaml\", trace: (file: \"t.csv\"))])", file).unwrap();
    let notes = Vec::from_iter(read.lines.iter().flat_map(|line| &line.warnings).map(|it| it.to_string()));
    for note in [
        "t.csv:1: rows like this one, 1 in all, are left out, since they are above the header",
        "t.csv:3: rows like this one, 2 in all, are read as jobs",
        "t.csv:5: rows like this one, 2 in all, are left out, since they begin with #",
        "t.csv:6: rows like this one, 1 in all, are left out, since they repeat the header",
    ] {
        assert!(notes.iter().any(|it| it.starts_with(note)), "{notes:?}");
    }
}

#[test]
fn a_bad_or_ambiguous_row_is_named_by_line() {
    let cases = [
        ("submit,pods\r\n\r\n0,1\r\n\r\n1,two\r\n", "t.csv:5: column \"pods\": \"two\" is not a whole number"),
        ("submit,pods\r0,1\r1,0\r", "t.csv:3: column \"pods\": 0 is less than 1"),
        ("submit,note\n0,\"a\nb\"\n,c\n", "t.csv:4: column \"submit\": every job needs"),
        ("submit,note\n0,\"a\n1,b\n2,c\n", "t.csv:2: a quote"),
        ("submit,runtime\n0,1,5\n", "t.csv:2: this row has 3 cells"),
        ("submit,runtime\n0,\"1,234\"\n", "t.csv:2: column \"runtime\": the ',' in 1,234 may group"),
        ("submit;runtime\n0;1.234\n", "t.csv:2: column \"runtime\": the '.' in 1.234 may group"),
        ("submit,runtime\n0,1:30\n", "t.csv:2: column \"runtime\": \"1:30\" may be hours or minutes"),
        ("submit\n01/02/2026\n", "t.csv:2: column \"submit\": \"01/02/2026\" leaves the order"),
        ("submit,queue\n0,team-9\n", "t.csv:2: column \"queue\": this class has no LocalQueue"),
        ("title\nwhen,pods\n0,1\n", "t.csv:2: none of the columns when, pods is \"submit\""),
        ("submit,cpu,CPUs\n0,1,1\n", "t.csv:1: columns \"cpu\" and \"CPUs\""),
        ("submit\n46083.375\n46083.5\n", "t.csv:2: these times may be a spreadsheet's"),
        ("submit\n20260228\n20260301\n", "t.csv:2: these times may be dates; give `dates: \"%Y%m%d\"`"),
        (
            "submit\n20260228093000\n",
            "t.csv:2: column \"submit\": 20260228093000 is too large for seconds; give `dates: \"%Y",
        ),
        (
            "submit\n1772442000000\n",
            "t.csv:2: column \"submit\": 1772442000000 is too large for seconds; give `dates: \"milli",
        ),
        ("submit\n2026-03-02\n60\n", "t.csv:3: column \"submit\": \"60\" is a number, but the first"),
        (
            "submit\n2026-03-02 09:00\n2026-03-02T09:00:00Z\n",
            "t.csv:3: column \"submit\": \"2026-03-02T09:00:00Z\" is a date with a",
        ),
        ("submit\n0\n#REF!\n", "t.csv:3: column \"submit\""),
        ("submit,note\n0,\"a\n1,b\n", "t.csv:2: a quote"),
        ("submit,runtime\n0,1M\n", "t.csv:2: column \"runtime\": the M in \"1M\" may be"),
        ("submit,runtime\n0,1 30\n", "t.csv:2: column \"runtime\": \"1 30\" is not one number"),
        ("submit,runtime\n0,1:75:00\n", "t.csv:2: column \"runtime\": \"1:75:00\" is not a time"),
        ("submit,gpu\n0,0.5\n", "t.csv:2: column \"gpu\": 0.5 is not a whole number"),
        ("submit,mem\n0,512m\n", "t.csv:2: column \"mem\": 512m counts fractions of a byte"),
        ("submit,mem\n0,512\n", "t.csv:2: column \"mem\": 512 has no unit"),
        ("submit,cpu\n0,500M\n", "t.csv:2: column \"cpu\": 500M is no amount of CPU"),
        ("submit,num_gpu,gpu_milli\n0,8,1000\n", "t.csv:1: columns \"num_gpu\" and \"gpu_milli\""),
        ("submit\n", "t.csv: the trace has no jobs"),
    ];
    for (file, start) in cases {
        let error = csv(file).unwrap_err();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn the_standard_workload_format_gives_the_jobs_that_ran() {
    let cancelled = "2 20 5 -1 -1 -1 -1 4 100 -1 5 1 1 1 2 1 -1 -1\n";
    let file = format!("; Computer: test\n{SWF_ROW}{cancelled}\n 3  40 0 5 -1 1.5 -1 8 9 -1 0 1 1 1 4 1 -1 -1\n");
    assert_eq!(replayed("file: \"t.swf\"", &file).as_deref(), Ok("0 team-2 4 60 1|30 team-1 8 5 1"));
    let as_cpus = replayed("file: \"t.swf\", columns: {\"cpu\": \"processors\", \"queue\": \"group\"}", &file);
    assert_eq!(as_cpus.as_deref(), Ok("0 team-1 1 60 4|30 team-1 1 5 8"));
    let memory = |columns| {
        let options = format!("file: \"t.swf\", columns: {{\"memory\": \"requested memory kib\", {columns}}}");
        replayed(&options, &SWF_ROW.replace("100 -1", "100 1024"))
    };
    assert_eq!(memory("").as_deref(), Ok("0 team-2 4 60 1+1Mi"));
    assert_eq!(memory(r#""cpu": "Processors""#).as_deref(), Ok("0 team-2 1 60 4+4Mi"));
    let error = replayed("file: \"t.swf\"", &format!(";\n{SWF_ROW}1 2 3\n")).unwrap_err();
    assert!(error.starts_with("t.swf:3: a job has 18 fields"), "{error}");
}

#[test]
fn a_damaged_trace_is_read_or_refused_at_a_line_that_it_has() {
    const PIECES: [&str; 20] = [
        ",",
        ";",
        "\"",
        "\n",
        "\r",
        " ",
        ".",
        ":",
        "-",
        "0",
        "-1",
        "1e999",
        "NaN",
        "99999999999999999999",
        "é",
        "Gi",
        "/",
        "2026-01-01",
        "\u{feff}",
        "#",
    ];
    let table = "submit (s),queue,pods,runtime,memory,priority\n0,team-1,2,1:00:00,1Gi,5\n9.5,2,1,30s,64Mi,low\n";
    let files = select(vec![("t.csv", table.to_owned()), ("t.swf", SWF_ROW.repeat(2))]);
    let damaged = files.prop_flat_map(|(name, text)| (Just(name), property::damaged(text, &PIECES)));
    let refused = Cell::new(0);
    property::check(600, damaged, |(name, text)| {
        let step = format!("Load(classes: [(template: \"job.yaml\", queues: \"*\", trace: (file: \"{name}\"))])");
        if let Err(error) = scenario(&step, &text) {
            prop_assert!(&*error.file == name && error.line.unwrap_or(1) <= text.split(['\r', '\n']).count());
            refused.set(refused.get() + 1);
        }
        Ok(())
    });
    assert!(refused.get() > 60);
}

#[test]
fn any_cell_is_read_within_its_range_or_refused() {
    const PIECES: [&str; 22] = [
        "0",
        "1",
        "59",
        "000",
        "2026",
        "0301",
        "99999999999",
        ",",
        ".",
        " ",
        "'",
        ":",
        "-",
        "/",
        "e",
        "T",
        "Z",
        "m",
        "M",
        "Gi",
        "B",
        "\u{2212}",
    ];
    let titles = ["submit", "submit_ns", "runtime (days)", "runtime", "pods", "cpu_milli", "mem", "gpu", "priority"];
    property::check(600, (select(titles.to_vec()), property::text_of(&PIECES, 7)), |(title, cell)| {
        let (head, row) = if title.starts_with("submit") { ("", "") } else { ("submit\t", "0\t") };
        match csv(&format!("{head}{title}\tnote\n{row}{cell}\tx\n")) {
            Ok(job) => prop_assert!(job.starts_with("0 team-1 ") && !job.contains(" -"), "{job}"),
            Err(error) => prop_assert!(error.starts_with("t.csv:2: "), "{error}"),
        }
        Ok(())
    });
}
