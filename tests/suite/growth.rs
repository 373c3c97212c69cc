//! What keeps a large run's cost in proportion to its work, as far as it shows in results.

use std::fs;

use serde_json::Value;

use crate::{JOB, folder, items, on_text, reconsim_in, scenario, text};

/// A scenario with the Job `a`, whose Pods succeed after a second.
fn with_job(spec: &str, steps: &str) -> String {
    let job = JOB.replacen("spec: {", &format!("spec: {{{spec}, "), 1);
    scenario(r#"pods: (runtime: "1s"),"#, &format!("Create({job:?}), {steps}"))
}

#[test]
fn a_job_that_can_never_finish_ends_the_run_and_is_named() {
    let result = on_text("run", &with_job("completions: 2147483647, parallelism: 50", "Settle"), &[]).exits(3).json();
    assert!(text(&result["limit"]).contains("job/a needs 21474"), "{}", result["limit"]);
    assert!(result["steps"].as_u64() < Some(1_000_000));
}

#[test]
fn a_counted_pod_that_stops_matching_is_still_released() {
    let steps = r#"Until("job/a", "status.succeeded", "1"),
        Patch("pod/a-fp2m4", "{metadata: {labels: {batch.kubernetes.io/controller-uid: null}}}"),
        Drain("1m"),
        Expect("pod/a-fp2m4", "status.phase", "Succeeded"),
        Expect("pod/a-fp2m4", "metadata.ownerReferences", "null"),
        Expect("job/a", "status.succeeded", "3")"#;
    on_text("run", &with_job("completions: 3", steps), &[]).exits(0);
}

#[test]
fn the_trace_and_the_page_of_a_wide_job_leave_out_what_only_repeats() {
    let home = folder(&[("s.ron", &with_job("completions: 400, parallelism: 400", r#"Drain("1h")"#))]);
    reconsim_in(home.path(), &["run", "s.ron", "--trace", "trace.jsonl", "--html", "page.html"]).exits(0);
    let [trace, page] = ["trace.jsonl", "page.html"].map(|name| fs::read_to_string(home.path().join(name)).unwrap());
    let stale = |line| {
        let record: Value = serde_json::from_str(line).unwrap();
        items(&record["requests"]).chain([&record["returned"]]).map(|it| items(&it["stale"]).count()).max()
    };
    assert!(matches!(trace.lines().filter_map(stale).max(), Some(8 | 9)));
    assert!(page.contains("It shows 12 Pods or Jobs of each job") && page.len() < 1 << 20);
}
