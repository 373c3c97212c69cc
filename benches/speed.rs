//! Criterion benches of replay, search, the scheduler and scale. Parsing is left out, and the invariants are on.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use reconsim::{Report, Scenario, Search, Verdict};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SEARCHED: &str = "tests/recordings/fixes/partial-admission-restored-0.19.2/scenario.ron";

/// Times some work that has this many elements. It must hold, or it would be a measure of something else.
fn bench(criterion: &mut Criterion, name: &str, elements: u64, work: impl Fn() -> Result<Report, reconsim::Error>) {
    let (group, case) = name.split_once('/').expect("a name has a group");
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(elements));
    group.bench_function(case, |bencher| bencher.iter(|| assert_eq!(work().unwrap().verdict(), Verdict::Holds)));
}

/// Queues of 10 CPUs, five to a cohort, with these classes of jobs.
fn load(queues: u64, classes: &str) -> Scenario {
    let cohorts = queues / 5;
    Scenario::builder("load")
        .component("apiserver", "1.34.3")
        .component("controller-manager", "1.34.3")
        .component("kueue", "0.19.2")
        .step(&format!(r#"Queues(template: "scenarios/load/queue.yaml", count: {queues}, cohorts: {cohorts})"#))
        .step(&format!("Load(classes: [{classes}])"))
        .step(r#"Drain("100h")"#)
        .build()
        .unwrap()
}

fn searches(criterion: &mut Criterion) {
    let scenario = Scenario::open(SEARCHED).unwrap();
    bench(criterion, "replay/ordinary", 1, || scenario.run());
    for threads in [1, 2] {
        let search = Search::sample(500).threads(threads);
        bench(criterion, &format!("sampling/threads-{threads}"), 500, || scenario.explore(&search));
    }
    let search = Search::exhaustive(1);
    bench(criterion, "exhaustive/steps", scenario.explore(&search).unwrap().steps(), || scenario.explore(&search));
}

/// Bare Workloads need no Jobs or Pods, which leaves the scheduler's cycles: they admit, borrow and preempt.
fn scheduler(criterion: &mut Criterion) {
    let class = r#"(template: "scenarios/load/workload.yaml", queues: "team-*", count: 2000, arrivals: Poisson("50ms"),
        requests: {"cpu": Fixed(2)}, runtime: Exponential("1m"), priority: Uniform(0, 3))"#;
    for queues in [10, 100] {
        let scenario = load(queues, class);
        bench(criterion, &format!("scheduler/queues-{queues}"), 2000, || scenario.run());
    }
}

/// The rate should not fall as the number of Jobs grows.
fn scale(criterion: &mut Criterion) {
    for jobs in [200, 2000] {
        let fields = format!(r#"queues: "team-*", count: {jobs}, pods: Fixed(2), runtime: Fixed("20s")"#);
        let scenario = load(20, &format!(r#"(template: "scenarios/load/job.yaml", {fields})"#));
        bench(criterion, &format!("scale/jobs-{jobs}"), jobs, || scenario.run());
    }
}

fn main() {
    let criterion = Criterion::default().sample_size(10).warm_up_time(Duration::from_secs(1));
    let mut criterion = criterion.configure_from_args();
    [searches, scheduler, scale].into_iter().for_each(|group: fn(&mut Criterion)| group(&mut criterion));
    criterion.final_summary();
}
