//! A controller of your own, with a race that `explore` finds, and its fix.
//!
//! The controller makes one report, a ConfigMap, for each Job. Run it with `cargo run --release --example reporter`.

use reconsim::{ApiError, Context, Controller, Error, Invariant, Name, Objects, Scenario, Search, Verdict};
use serde_json::{Value, json};

fn report(job: &Value, naming: &str, name: String) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job["metadata"]["name"], "uid": job["metadata"]["uid"]});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {naming: name, "ownerReferences": [owner]}})
}

fn is_about(report: &Value, job: &Value) -> bool {
    report["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
}

/// Trusts its cache. If the Job changes before the new report has reached the cache, it makes a second one.
async fn racy(cx: Context, name: Name) -> Result<(), ApiError> {
    let Some(job) = cx.get(name) else { return Ok(()) };
    if !cx.list("ConfigMap").iter().any(|report| is_about(report, &job)) {
        cx.create(report(&job, "generateName", format!("{}-report-", name.name()))).await?;
    }
    Ok(())
}

/// Gives the report a fixed name, so that the API server refuses a second one.
async fn fixed(cx: Context, name: Name) -> Result<(), ApiError> {
    let Some(job) = cx.get(name) else { return Ok(()) };
    if cx.list("ConfigMap").iter().any(|report| is_about(report, &job)) {
        return Ok(());
    }
    match cx.create(report(&job, "name", format!("{}-report", name.name()))).await {
        Err(error) if error.code() != 409 => Err(error),
        _ => Ok(()),
    }
}

fn one_report_each(objects: &Objects) -> Result<(), String> {
    for job in objects.list("Job") {
        let reports = objects.list("ConfigMap").iter().filter(|report| is_about(report, &job)).count();
        if reports != 1 {
            return Err(format!("{} has {reports} reports", Name::of(&job)));
        }
    }
    Ok(())
}

fn scenario(controller: Controller) -> Result<Scenario, Error> {
    let job = "
        apiVersion: batch/v1
        kind: Job
        metadata: {name: train}
        spec:
          template:
            spec:
              restartPolicy: Never
              containers: [{name: main, image: busybox}]";
    let builder = Scenario::builder("reporter").component("apiserver", "1.34").component("controller-manager", "1.34");
    let scenario = builder.create(job).settle().build()?;
    Ok(scenario
        .controller(controller.owns("ConfigMap"))
        .invariant(Invariant::settled("one-report-each", one_report_each)))
}

fn main() -> Result<(), Error> {
    let racy = scenario(Controller::new("reporter", "Job", racy))?;
    assert_eq!(racy.run()?.verdict(), Verdict::Holds, "the ordinary schedule hides the race");

    let found = racy.explore(&Search::sample(200))?;
    println!("racy: {found}");
    let witness = found.findings()[0].witness();
    assert_eq!(racy.replay(&witness)?.verdict(), Verdict::Violated);

    let fixed = scenario(Controller::new("reporter", "Job", fixed))?;
    assert_eq!(fixed.replay(&witness)?.verdict(), Verdict::Holds);
    let searched = fixed.explore(&Search::exhaustive(1))?;
    assert!(searched.is_exhausted() && searched.verdict() == Verdict::Holds, "{searched}");
    println!("fixed: {searched}");
    Ok(())
}

#[test]
fn the_race_is_found_and_the_fix_closes_it() {
    main().unwrap();
}
