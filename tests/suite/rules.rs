//! Users' own rules: invariants in CEL, admission policies, and races scripted by hand.

use serde_json::Value;

use crate::{broken, folder, on_text, reconsim, reconsim_in, scenario, text};

fn with_rule(rule: &str, steps: &str) -> String {
    scenario(&format!("invariants: [(name: \"own\", {rule})],"), steps)
}

#[test]
fn always_sees_a_transient_that_settled_does_not() {
    let test = "\"object.status.active == 1\"";
    let report =
        on_text("run", &with_rule(&format!("each: \"job\", always: {test}"), "JOB, Settle"), &[]).exits(1).json();
    assert!(text(&report["violations"][0]["message"]).contains("job/a"), "{}", report["violations"]);
    let settled = format!("each: \"job\", settled: {test}");
    on_text("run", &with_rule(&settled, "JOB, Settle"), &[]).exits(0);
    on_text("run", &with_rule(&settled, r#"JOB, Settle, FinishPods("job/a", 1, Succeeded)"#), &[]).exits(1);
}

/// Only if the Job controller is late does the Job get its label before it has a Pod.
const LABEL_LATER: &str = r#"JOB, Wait("1s"), Patch("job/a", "{metadata: {labels: {late: here}}}"), Settle"#;
const WINDOW: &str = "jobs.exists(job, 'late' in job.metadata.labels) && pods.size() == 0";

#[test]
fn a_search_breaks_a_rule_that_the_ordinary_schedule_keeps() {
    let racy = with_rule(&format!("always: \"!({WINDOW})\""), LABEL_LATER);
    on_text("run", &racy, &[]).exits(0);
    assert_eq!(broken(&on_text("explore", &racy, &["--runs", "60"]).exits(1).json()), ["own"]);
}

#[test]
fn reached_needs_just_one_schedule_of_a_search() {
    let window = with_rule(&format!("reached: \"{WINDOW}\""), LABEL_LATER);
    let never = with_rule("reached: \"pods.size() == 9\"", LABEL_LATER);
    on_text("run", &window, &[]).exits(1);
    for search in [&["--runs", "60"][..], &["--exhaustive"]] {
        on_text("explore", &window, search).exits(0);
        assert_eq!(broken(&on_text("explore", &never, search).exits(1).json()), ["own"]);
    }
}

#[test]
fn a_policy_denies_in_the_words_of_a_real_api_server() {
    let report = reconsim(&["run", "scenarios/rules/policy.ron", "--format", "json"]).exits(0).json();
    let denial = "jobs.batch \"train\" is forbidden: ValidatingAdmissionPolicy 'no-scale-out' with binding 'no-scale-out' \
        denied request: a running Job cannot grow";
    assert_eq!(report["responses"]["grow"], serde_json::json!({"code": 422, "message": denial}));
}

/// The response to creating a Job under `--policy`, given more of the policy's spec and of its binding's.
fn response(policy: &str, binding: &str) -> Value {
    let head = "apiVersion: admissionregistration.k8s.io/v1, metadata: {name: p}, kind: ValidatingAdmissionPolicy";
    let rule = "{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}";
    let manifest = format!(
        "{{{head}, spec: {{matchConstraints: {{resourceRules: [{rule}]}}, {policy}}}}}\n---\n\
         {{{head}Binding, spec: {{policyName: p, validationActions: [Deny], {binding}}}}}\n---\n\
         {{apiVersion: v1, kind: ConfigMap, metadata: {{name: caps}}, data: {{most: '0'}}}}"
    );
    let folder = folder(&[("s.ron", &scenario(r#"waive: ["p"],"#, r#"Try("create", JOB)"#)), ("p.yaml", &manifest)]);
    let ran = reconsim_in(folder.path(), &["run", "s.ron", "--policy", "p.yaml", "--format", "json"]);
    ran.exits(0).json()["responses"]["create"].take()
}

#[test]
fn each_part_of_a_policy_bears_on_its_answer() {
    let deny = "validations: [{expression: 'false'}]";
    let capped = "paramKind: {apiVersion: v1, kind: ConfigMap}, \
        validations: [{expression: 'object.spec.parallelism <= int(params.data.most)'}]";
    let named = "variables: [{name: own, expression: object.metadata.name}], \
        validations: [{expression: 'false', messageExpression: \"'not ' + variables.own\"}]";
    for (policy, binding, code, words) in [
        (deny, "", 422, "failed expression: false"),
        (deny, "matchResources: {objectSelector: {matchLabels: {a: b}}}", 201, ""),
        (deny, "matchResources: {namespaceSelector: {matchLabels: {a: b}}}", 201, ""),
        (&format!("{deny}, matchConditions: [{{name: m, expression: 'oldObject != null'}}]"), "", 201, ""),
        ("validations: [{expression: 'object.spec.backoffLimit == 6'}]", "", 201, ""),
        ("validations: [{expression: 'false', reason: Forbidden}]", "", 403, "denied request"),
        ("validations: [{expression: object.spec.nope}]", "", 422, "resulted in error"),
        ("validations: [{expression: object.spec.nope}], failurePolicy: Ignore", "", 201, ""),
        (
            "validations: [{expression: object.spec.nope}, {expression: 'false'}], failurePolicy: Ignore",
            "",
            422,
            "failed",
        ),
        ("validations: [{expression: 'false', reason: RequestEntityTooLarge}]", "", 413, "denied request"),
        ("validations: [{expression: 'has(request.subResource)', message: ' none '}]", "", 422, "request: none"),
        (
            "variables: [{name: v, expression: object.x}], validations: [{expression: variables.v}]",
            "",
            422,
            "no such key: x",
        ),
        (named, "", 422, "denied request: not a"),
        (capped, "paramRef: {name: caps, parameterNotFoundAction: Deny}", 422, "failed expression"),
        (capped, "paramRef: {name: other, parameterNotFoundAction: Deny}", 422, "no params found"),
        (capped, "paramRef: {name: other, parameterNotFoundAction: Allow}", 201, ""),
    ] {
        let response = response(policy, binding);
        assert!(
            response["code"] == code && text(&response["message"]).contains(words),
            "{policy} {binding}: {response}"
        );
    }
}

/// What a policy that denies all that it matches says to each of a user's requests.
fn denied(constraints: &str) -> Vec<String> {
    let head = "apiVersion: admissionregistration.k8s.io/v1, metadata: {name: p}, kind: ValidatingAdmissionPolicy";
    let message = "request.operation + ' ' + request.kind.kind + ' ' + request.kind.version";
    let manifest = format!(
        "{{{head}, spec: {{matchConstraints: {{{constraints}}}, validations: [{{expression: 'false', messageExpression: {message:?}}}]}}}}\n\
         ---\n{{{head}Binding, spec: {{policyName: p, validationActions: [Deny]}}}}"
    );
    let steps = r#"Try("1", Create("{apiVersion: v1, kind: Namespace, metadata: {name: own, labels: {env: dev}}}")),
        Try("2", Create("{apiVersion: kueue.x-k8s.io/v1beta1, kind: ResourceFlavor, metadata: {name: f}}")),
        Try("3", JOB), Try("4", Delete("job/a"))"#;
    let text = scenario(r#"waive: ["p"],"#, steps).replace("cluster: {", r#"cluster: {"kueue": (version: "0.18"), "#);
    let folder = folder(&[("s.ron", &text), ("p.yaml", &manifest)]);
    let report = reconsim_in(folder.path(), &["run", "s.ron", "--policy", "p.yaml", "--format", "json"]).json();
    let responses = report["responses"].as_object().unwrap().values();
    responses.filter_map(|it| Some(it["message"].as_str()?.split_once("denied request: ")?.1.to_owned())).collect()
}

#[test]
fn a_policy_matches_by_operation_version_scope_and_namespace() {
    let rule = |versions: &str, operation: &str, more: &str| {
        format!(
            "resourceRules: [{{apiGroups: ['*'], resources: ['*'], apiVersions: [{versions}], operations: [{operation}], {more}}}]"
        )
    };
    for (constraints, expected) in [
        (rule("v1", "DELETE", ""), &["DELETE Job v1"][..]),
        (rule("v1", "CREATE", "scope: Cluster"), &["CREATE Namespace v1"]),
        (rule("v1beta1", "CREATE", ""), &["CREATE ResourceFlavor v1beta1"]),
        (rule("v1beta1", "CREATE", "") + ", matchPolicy: Exact", &[]),
        (
            rule("'*'", "CREATE", "") + ", namespaceSelector: {matchLabels: {env: prod}}",
            &["CREATE ResourceFlavor v1beta2"],
        ),
    ] {
        assert_eq!(denied(&constraints), expected, "{constraints}");
    }
}

#[test]
fn a_hold_lasts_until_its_release_and_until_waits_for_the_result() {
    let steps = r#"Hold("controller-manager/job create pod"), JOB, Wait("5m"), ExpectPods("job/a", 0),
        Release("controller-manager/job create pod"), Until("job/a", "status.ready", "1"), ExpectPods("job/a", 1)"#;
    on_text("run", &scenario("", steps), &[]).exits(0);
    on_text("explore", &scenario("", steps), &["--runs", "40"]).exits(0);
    let unheld = on_text("run", &scenario("", &steps.replace("create pod", "delete pod")), &[]).exits(1);
    assert_eq!(broken(&unheld.json()), ["expectation"]);
    assert!(unheld.err.contains("s.ron:5: "), "a hold that catches nothing gets a warning: {}", unheld.err);
}

#[test]
fn any_order_is_played_as_written_and_searched_in_every_order() {
    let label = |value| format!(r#"Patch("job/a", "{{metadata: {{labels: {{last: {value}}}}}}}")"#);
    let steps = format!(
        r#"JOB, AnyOrder([{}, {}]), Settle, Expect("job/a", "metadata.labels[last]", "b")"#,
        label("a"),
        label("b")
    );
    on_text("run", &scenario("", &steps), &[]).exits(0);
    for search in [&["--runs", "40"][..], &["--exhaustive", "--delays", "0"]] {
        let found = on_text("explore", &scenario("", &steps), search).exits(1).json();
        assert!(found["violations"][0]["decisions"].to_string().contains("[[1, 0]]"), "{found}");
    }
}
