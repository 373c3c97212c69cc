//! Nothing keeps a finding from being made: not the size of a run, an accepted finding, or a loop elsewhere.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use serde_json::json;

use crate::{
    api::{Time, wire},
    backend::simulator::Run,
    events::{Cluster, Event, Evidence, Fact, Step},
    judge::{Judge, Violation},
    plan::{Plan, Scenario},
    play::{Observation, Setup, Watcher},
    scenario::{
        Settings,
        source::{Files, Source},
    },
};

const QUEUE: &str = r#"
    Create("{apiVersion: kueue.x-k8s.io/v1beta1, kind: ClusterQueue, metadata: {name: NAME}, spec: {namespaceSelector: {},
        resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu, nominalQuota: 9}]}]}]}}"),
    Create("{apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {name: NAME}, spec: {clusterQueue: NAME}}"),"#;

/// A step that creates a Job in the queue `main`, with these further labels and fields of its Pods.
fn job(name: &str, labels: &str, pod: &str) -> String {
    let containers = "[{name: main, image: worker, resources: {requests: {cpu: 1}}}]";
    format!(
        r#"Create("{{apiVersion: batch/v1, kind: Job,
            metadata: {{name: {name}, labels: {{kueue.x-k8s.io/queue-name: main, {labels}}}}},
            spec: {{template: {{spec: {{restartPolicy: Never, containers: {containers}, {pod}}}}}}}}}"),"#
    )
}

/// Kueue retries this Job for ever, as it is documented to.
fn classless() -> String {
    job("classless", "kueue.x-k8s.io/priority-class: missing", "")
}

fn violations(kueue: &str, fields: &str, steps: &str) -> Vec<Violation> {
    let text = format!(
        r#"Scenario(name: "s", {fields}
            cluster: {{"apiserver": (version: "1.34"), "controller-manager": (version: "1.34"), "kueue": (version: "{kueue}")}},
            steps: [Create("{{apiVersion: kueue.x-k8s.io/v1beta1, kind: ResourceFlavor, metadata: {{name: default}}}}"),
                {} Settle, {steps}])"#,
        QUEUE.replace("NAME", "main")
    );
    let scenario = Scenario::read(Source::new("s", &text), &Files::Held(Default::default())).unwrap();
    let mut run = Run::new(&Plan::new(&scenario, &Settings::default()).unwrap(), &Setup::default());
    while let Some(offer) = run.offer() {
        run.take(&offer, None);
    }
    run.outcome().violations
}

fn objects(violations: &[Violation], invariant: &str) -> Vec<String> {
    violations.iter().filter(|it| it.invariant == invariant).map(|it| it.object.to_string()).collect()
}

#[test]
fn accepted_findings_take_no_others_place() {
    let stuck = ["known-1", "known-2", "known-3", "new"].map(|name| job(name, "", "runtimeClassName: missing"));
    let accept =
        ["admitted-work-runs", "settles", "runs"].map(|it| format!(r#"(invariant: "{it}", containing: "known")"#));
    let rule = r#"(name: "runs", each: "job", settled: "object.status.active > 0")"#;
    let found = violations("0.19", &format!("accept: [{}], invariants: [{rule}],", accept.join(",")), &stuck.concat());
    assert!(objects(&found, "admitted-work-runs").contains(&"job/new".into()), "{found:#?}");
    assert!(objects(&found, "settles").iter().any(|object| object.contains("new")), "{found:#?}");
    assert_eq!(objects(&found, "runs"), ["job/known-1", "job/new"]);
}

#[test]
fn a_passing_fault_is_found_beside_many_jobs_and_beside_an_endless_retry() {
    let crowd = String::from_iter((0..60).map(|at| job(&format!("crowd-{at}"), "", "").replace("cpu: 1", "cpu: 10")));
    let hold = r#""kueue/metadata watch job""#;
    let fault = format!(r#"Hold({hold}), {} Settle, Release({hold}), Wait("1m"), Delete("job/a")"#, job("a", "", ""));
    let alone = violations("0.17.2", "", &fault);
    assert!(objects(&alone, "runs-only-when-admitted").contains(&"job/a".into()), "{alone:#?}");
    for others in [crowd, classless()] {
        let found = violations("0.17.2", "", &format!("{others} Settle, {fault}"));
        assert_eq!(objects(&found, "runs-only-when-admitted"), ["job/a"]);
    }
}

#[test]
fn a_rule_for_settled_states_is_judged_beside_an_endless_retry() {
    let rule = |test| format!(r#"invariants: [(name: "rule", each: "job", settled: "{test}")],"#);
    assert_eq!(objects(&violations("0.19", &rule("!object.spec.suspend"), &classless()), "rule"), ["job/classless"]);
    let passing = format!(r#"{} Wait("1h"), {} Settle, Delete("job/a")"#, classless(), job("a", "", ""));
    assert_eq!(objects(&violations("0.19", &rule("object.spec.suspend"), &passing), "rule"), ["job/a"]);
}

#[test]
fn a_retry_that_can_succeed_is_waited_for() {
    let class = r#"Create("{apiVersion: kueue.x-k8s.io/v1beta1, kind: WorkloadPriorityClass, metadata: {name: missing}, value: 1}")"#;
    let found = violations("0.19", "", &format!(r#"{} Wait("1m"), {class}"#, classless()));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn an_endless_retry_does_not_end_the_run_before_other_timers() {
    let rule =
        r#"pods: (runtime: "9h"), invariants: [(name: "ends", each: "job", reached: "object.status.succeeded > 0")],"#;
    let found = violations("0.19", rule, &(classless() + &job("a", "", "")));
    assert!(found.is_empty(), "{found:#?}");
}

struct LastEvent(Event);

impl Watcher for LastEvent {
    fn stepped(&mut self, seen: &Observation) {
        self.0 = seen.event.clone();
    }
}

/// A cluster with so many idle objects that no survey is whole merely because that is as cheap.
fn crowded() -> Cluster {
    let filler = |at| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("filler-{at}")}});
    let facts = (0..2_000).map(|at| Fact::Existing(wire::decode(filler(at)).unwrap())).collect();
    let mut cluster = Cluster::new(Time::START);
    cluster.apply(&Event { facts, ..Event::new(Step::idle(0, Time::START)) });
    cluster
}

fn surveys_agree(plan: &Arc<Plan>, mut cluster: Cluster) -> usize {
    let (mut run, mut last) = (Run::new(plan, &Setup::default()), LastEvent(Event::new(Step::idle(0, Time::START))));
    let [mut partial, mut whole] = [Judge::new(Evidence::ALL), Judge::new(Evidence::ALL)];
    while let Some(offer) = run.offer() {
        run.take(&offer, None);
        run.show(&mut last, false);
        cluster.apply(&last.0);
        if last.0.changed_store() {
            whole.rest.0.changes.mark_everything();
        }
        [&mut partial, &mut whole]
            .into_iter()
            .for_each(|judge| judge.observe(&last.0, &cluster, Some(&run.world().insight())));
    }
    let found =
        |judge: &Judge| BTreeSet::from_iter(judge.violations().iter().map(|it| (it.step, it.signature.clone())));
    assert_eq!(found(&partial), found(&whole), "{}", plan.scenario.name());
    whole.violations().len()
}

#[test]
fn a_survey_of_what_changed_finds_what_a_whole_one_does() {
    let (root, cluster) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios"), crowded());
    let files = ["bugs", "findings"].into_iter().flat_map(|folder| root.join(folder).read_dir().unwrap());
    let is_scenario = |name: &str| name.ends_with(".ron") && !name.ends_with(".witness.ron");
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.to_str().is_some_and(is_scenario));
    let plans = paths.map(|path| Plan::new(&Scenario::open(&path).unwrap(), &Settings::default()).unwrap());
    assert!(plans.map(|plan| surveys_agree(&plan, cluster.clone())).sum::<usize>() > 50);
}
