//! A test that tests nothing is no pass.

use super::*;
use crate::{folder, reconsim_in};

fn expect(object: &str, path: &str, value: &str) -> String {
    format!("Expect({object:?}, {path:?}, {value:?}),")
}

#[test]
fn a_misspelt_path_or_object_of_a_check_is_refused() {
    let cases = [
        (expect("job/a", "status.faild", "0"), "did you mean failed?"),
        (expect("job/a", "spec.suspended", "false").replace("Expect", "Until"), "did you mean suspend?"),
        (expect("job/a", "status.nonsense", "0"), "no Job has status.nonsense"),
        (expect("job/a", "conditions[Completed].status", ""), "did you mean Complete?"),
        (expect("workload-of:job/a", "spec.podSets.minCount", "0"), "podSets is a list"),
        (expect("workload-of:job/a", "status.admission.clusterQeue", ""), "did you mean clusterQueue?"),
        (expect("job/a", "metadata.labels[kueue.x-k8s.io/queue-nmae]", ""), "queue-name?"),
        (expect("job/a", "metadata.labels.example.com/team", ""), "goes in brackets"),
        (expect("job/b", "metadata.name", "null"), "nothing in the scenario creates job/b"),
        (r#"ExpectPods("jbo/a", 0),"#.into(), "nothing in the scenario creates jbo/a"),
    ];
    cases.iter().for_each(|(step, words)| assert_refused(&running("", step), words));
}

#[test]
fn a_field_that_only_some_releases_know_is_no_mistake() {
    let steps = [
        patch("Patch", "clusterqueue/main", r#"{"spec": {"cohort": "all", "cohortName": "all"}}"#),
        expect("localqueue/main", "status.flavorUsage", "null").replace("flavorUsage", "flavorUsage[other]"),
        expect("job/a", "status.failedIndexes", ""),
        expect("job/a", "conditions[example.com/Own].status", ""),
        expect("pod/a-none", "metadata.name", "null"),
    ];
    on_text("matrix", &running("", &steps.concat()), &["--vary", "kueue=0.14,0.19"]).exits(0);
}

#[test]
fn a_near_miss_is_refused_in_a_manifest_and_in_each_sort_of_patch() {
    let cases = [
        (job("b", 1).replace("template:", "paralelism: 2, template:"), "did you mean parallelism?"),
        (job("b", 1).replace("restartPolicy", "backoffLimit: 2, restartPolicy"), "further out, in the JobSpec"),
        (job("b", 1).replace("kueue.x-k8s.io", "kueue.sh"), "did you mean kueue.x-k8s.io/queue-name?"),
        (patch("Patch", "job/a", r#"{"spec": {"paralelism": 5}}"#), "did you mean parallelism?"),
        (patch("PatchStatus", "workload-of:job/a", r#"{"status": {"admisionChecks": []}}"#), "admissionChecks?"),
        (
            patch("JsonPatch", "job/a", r#"[{"op": "remove", "path": "/spec/template/spec/containers/0/imgae"}]"#),
            "image?",
        ),
        (patch("JsonPatchStatus", "job/a", r#"[{"op": "add", "path": "/status/activ", "value": 1}]"#), "active?"),
        (patch("Patch", "job/a", r#"{"status": {"active": 5}}"#), "use PatchStatus"),
    ];
    cases.iter().for_each(|(step, words)| assert_refused(&running("", step), words));
}

#[test]
fn a_mistake_that_is_meant_can_be_waived_and_its_witness_opens_regardless() {
    let steps = patch("Patch", "job/a", r#"{"spec": {"paralelism": 5}}"#) + r#"Settle, ExpectPods("job/a", 5),"#;
    let place = folder(&[("s.ron", &running(r#"waive: ["paralelism"],"#, &steps))]);
    let found = reconsim_in(place.path(), &["explore", "s.ron", "--runs", "1", "--format", "json"]).exits(1).json();
    let witness = place.path().join(text(&found["violations"][0]["witness"]));
    std::fs::write(&witness, std::fs::read_to_string(&witness).unwrap().replace(r#"waive: ["paralelism"],"#, ""))
        .unwrap();
    let replayed = reconsim_in(place.path(), &["replay", witness.to_str().unwrap(), "--format", "json"]).exits(1);
    assert_eq!(gaps(&replayed.json()), ["paralelism"]);
}

#[test]
fn a_trap_that_cannot_match_is_refused_and_one_that_does_not_is_a_gap() {
    for (action, words) in [
        ("kueue/schedular", "did you mean scheduler?"),
        ("jobset watch job", "the cluster has no jobset"),
        ("kueue watch workloads", r#"did you mean "workload"?"#),
        ("kueue/job patch job/nobody", "nothing in the scenario creates job/nobody"),
    ] {
        assert_refused(&running("", &format!("Hold({action:?}),")), words);
    }
    assert_gap(&running("", r#"Hold("kueue delete job"),"#), "kueue delete job");
    let idle = running("", r#"Fail("kueue delete job", Refuse),"#);
    for search in [&["--runs", "3"][..], &["--exhaustive", "--delays", "0"]] {
        assert_eq!(gaps(&on_text("explore", &idle, search).exits(3).json()), ["kueue delete job"]);
    }
}

#[test]
fn a_search_has_tested_what_any_of_its_schedules_has() {
    let steps =
        format!(r#"{} AnyOrder([Wait("1s"), Fail("controller-manager/job create pod", Refuse)]),"#, job("b", 1));
    let scenario = running("", &steps);
    run(&scenario).exits(3);
    assert_eq!(gaps(&on_text("explore", &scenario, &["--runs", "20"]).json()), [""; 0]);
}

fn policy(resource: &str, further: &str, bound: &str) -> String {
    let head = "apiVersion: admissionregistration.k8s.io/v1, metadata: {name: p}, kind: ValidatingAdmissionPolicy";
    let rule = format!("{{apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [{resource}]}}");
    let spec =
        format!("matchConstraints: {{resourceRules: [{rule}]}}, validations: [{{expression: 'true'}}], {further}");
    let binding = format!("\n---\n{{{head}Binding, spec: {{policyName: {bound}, validationActions: [Deny]}}}}");
    let manifest = format!("{{{head}, spec: {{{spec}}}}}{}", if bound.is_empty() { "" } else { &binding });
    queued("", &[create(&manifest), queues(""), job("a", 1)].concat())
}

#[test]
fn a_policy_that_could_deny_nothing_is_no_pass() {
    run(&policy("jobs", "", "p")).exits(0);
    assert_refused(&policy("jobs", "", ""), "has no binding");
    assert_refused(&policy("jobs", "", "q"), r#"the policy "q", which does not exist"#);
    assert_refused(&policy("job", "", "p"), "did you mean jobs?");
    assert_refused(&policy("jobs", "matchConditons: []", "p"), "did you mean matchConditions?");
    assert_gap(&policy("cronjobs", "", "p"), "p");
    assert_gap(&policy("jobs", "matchConditions: [{name: never, expression: 'false'}]", "p"), "p");
}

#[test]
fn a_rule_that_was_never_judged_is_a_gap() {
    let rule = |test: &str| running(&format!(r#"invariants: [(name: "r", {test})],"#), "");
    assert_gap(&rule(r#"each: "cohort", always: "false""#), "r");
    assert_gap(&rule(r#"settled: "cohorts.all(it, false)""#), "r");
    run(&rule(r#"always: "cohorts.size() == 0""#)).exits(0);
    run(&rule(r#"each: "job", settled: "!object.spec.suspend""#)).exits(0);
}

#[test]
fn a_slip_that_would_make_a_rule_always_true_is_refused() {
    let rule = |test: &str| running(&format!(r#"invariants: [(name: "r", {test})],"#), "");
    assert_refused(&rule(r#"each: "job", always: "!has(object.status.faild)""#), "did you mean failed?");
    assert_refused(&rule(r#"each: "job", always: "object.spec.?suspended.orValue(true)""#), "did you mean suspend?");
    assert_refused(&rule(r#"always: "workloads.all(it, !it.hasCondition('Evictd'))""#), "did you mean Evicted?");
    run(&rule(r#"each: "job", always: "!has(object.metadata.labels.team) && object.status.conditions.size() < 9""#))
        .exits(0);
}

#[test]
fn a_scenario_that_does_nothing_is_no_pass() {
    assert_gap(&queued("", ""), "steps");
}
