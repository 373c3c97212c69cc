//! The public API, from outside the crate. `examples/reporter.rs` tests a controller with a race.

use std::time::Duration;

use reconsim::{ApiError, Builder, Context, Controller, Invariant, Name, Report, Scenario, Search, Verdict, Webhook};
use serde_json::{Value, json};

use crate::{JOB, folder, reconsim_in, repo};

fn one_job() -> Builder {
    Scenario::builder("one-job").component("apiserver", "1.34").component("controller-manager", "1.34").create(JOB)
}

fn job_at_end(report: &Report) -> Value {
    report.snapshot("end").unwrap().into_iter().find(|it| it["kind"] == "Job").unwrap()
}

/// Counts in an annotation by reading and then writing, with no lock.
async fn count(cx: Context, name: Name) -> Result<(), ApiError> {
    if !cx.memory(|is_done: &mut bool| *is_done) {
        let seen = cx.fetch(name).await?["metadata"]["annotations"]["visits"].as_str().map_or(0, str::len);
        cx.patch(name, json!({"metadata": {"annotations": {"visits": "x".repeat(seen + 1)}}})).await?;
        cx.memory(|is_done: &mut bool| *is_done = true);
    }
    Ok(())
}

fn counted_once() -> Scenario {
    let once = Invariant::always("counted-once", |objects| {
        let is_twice = objects.list("Job").iter().any(|job| job["metadata"]["annotations"]["visits"] == "xx");
        if is_twice { Err("it was counted twice".into()) } else { Ok(()) }
    });
    one_job().settle().build().unwrap().controller(Controller::new("counter", "Job", count)).invariant(once)
}

#[test]
fn a_fault_in_a_users_controller_is_found_told_and_replayed() {
    let scenario = counted_once();
    assert_eq!(scenario.explore(&Search::sample(30)).unwrap().verdict(), Verdict::Holds);
    let found = scenario.explore(&Search::exhaustive(0).faults(1).first()).unwrap();
    let finding = &found.findings()[0];
    assert_eq!(finding.invariant(), "counted-once");
    assert!(finding.to_string().contains("custom/counter"), "{finding}");
    assert_eq!(scenario.replay(&finding.witness()).unwrap().findings()[0].message(), finding.message());

    let folder = folder(&[("w.ron", &finding.witness())]);
    assert!(reconsim_in(folder.path(), &["replay", "w.ron"]).exits(2).err.contains("through the library"));
}

#[test]
fn a_controller_can_come_back_later_and_delete() {
    let reaper = |cx: Context, name| async move {
        let now = cx.now();
        if now < cx.memory(|first: &mut Option<Duration>| *first.get_or_insert(now)) + Duration::from_secs(10) {
            cx.requeue_after(Duration::from_secs(10));
        } else if cx.get(name).is_some() {
            cx.delete(name).await?;
        }
        Ok(())
    };
    let builder = one_job().settle().step(r#"ExpectPods("job/a", 1)"#).wait(Duration::from_secs(10));
    let scenario = builder.step(r#"Expect("job/a", "spec", "null")"#).build().unwrap();
    assert_eq!(scenario.run().unwrap().verdict(), Verdict::Violated);
    let report = scenario.controller(Controller::new("reaper", "Job", reaper)).run().unwrap();
    assert_eq!(report.verdict(), Verdict::Holds, "{report}");
}

#[test]
fn a_users_webhooks_mutate_and_deny() {
    let stamp = Webhook::mutating("stamp", "Job", |_, job| {
        job["metadata"]["labels"]["team"] = "blue".into();
        Ok(())
    });
    let fixed_size = Webhook::validating("fixed-size", "Job", |old, new| match old {
        Some(old) if old["spec"]["parallelism"] != new["spec"]["parallelism"] => Err("it cannot be resized".into()),
        _ => Ok(()),
    });
    let resized = one_job().patch("job/a", &json!({"spec": {"parallelism": 2}})).step(r#"Snapshot("end")"#);
    let stamped = resized.build().unwrap().webhook(stamp);
    assert_eq!(job_at_end(&stamped.run().unwrap())["metadata"]["labels"]["team"], "blue");
    let error = stamped.webhook(fixed_size).run().unwrap_err().to_string();
    assert!(error.contains("\"fixed-size\" denied the request: it cannot be resized"), "{error}");
}

#[test]
fn reached_fails_when_its_window_never_comes() {
    let has = |kind: &'static str| {
        let reached = Invariant::reached("made", move |objects| !objects.list(kind).is_empty());
        one_job().settle().delete("job/a").build().unwrap().invariant(reached).run().unwrap().verdict()
    };
    assert_eq!([has("Pod"), has("Workload")], [Verdict::Holds, Verdict::Violated]);
}

#[test]
fn a_file_runs_under_settings_and_bad_input_is_an_error() {
    let scenario = Scenario::open(repo("scenarios/partial-admission/at-minimum.ron")).unwrap();
    let (faulty, fixed) = (scenario.run().unwrap(), scenario.clone().set("kueue=0.8.2").unwrap().run().unwrap());
    assert_eq!([faulty.verdict(), fixed.verdict()], [Verdict::Violated, Verdict::Holds]);
    assert!(faulty.is_as_expected() && fixed.is_as_expected());
    assert_eq!(
        scenario.explore(&Search::sample(9).time(Duration::ZERO)).unwrap().remarks(),
        ["the time budget ran out"]
    );
    assert!(scenario.replay("Witness(").is_err() && scenario.set("kueue=7").is_err());
    assert!(Scenario::parse("Scenario(\nname: 1)").unwrap_err().to_string().starts_with("scenario:2: "));
}
