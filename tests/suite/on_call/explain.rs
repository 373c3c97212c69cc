//! `reconsim explain`.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{dumps::*, logs::gzipped};
use crate::{folder, items, reconsim_in, text};

/// `job/running` holds three of four CPUs, and `job/next` needs two.
static BUSY: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let class = kueue("WorkloadPriorityClass", "high", json!({"value": 10}));
    dump(&created(queues("main", preemption).into_iter().chain([
        class,
        job("running", "main", 3),
        job("next", "main", 2),
    ])))
});

fn waiting(objects: &[Value]) -> Vec<Value> {
    let ran = explain(objects, &Value::Null, &[]);
    assert!([0, 3].contains(&ran.code), "{}", ran.err);
    items(&ran.json()["waiting"]).cloned().collect()
}

/// Each waiting job with its cause and its remedies.
fn summary(objects: &[Value]) -> Vec<String> {
    let line = |it: &Value| {
        let remedies = String::from_iter(items(&it["remedies"]).map(|remedy| format!("; {}", text(remedy))));
        format!("{} {}{remedies}", text(&it["object"]), text(&it["cause"]))
    };
    waiting(objects).iter().map(line).collect()
}

fn without(objects: &[Value], kinds: &[&str]) -> Vec<Value> {
    objects.iter().filter(|it| !kinds.contains(&text(&it["kind"]))).cloned().collect()
}

const NEXT: &str = "job/next no-quota; starts if job/running ends; starts if the cpu quota of clusterqueue/main is 5";

#[test]
fn each_flaw_in_the_setup_has_its_cause_and_a_remedy() {
    let mut objects = queues("main", json!({}));
    objects.extend(queues("held", json!({"stopPolicy": "Hold"})));
    objects.extend(queues("picky", json!({"namespaceSelector": {"matchLabels": {"team": "a"}}})));
    objects.extend(queues("bare", json!({})).split_off(1));
    objects.push(kueue("LocalQueue", "astray", json!({"spec": {"clusterQueue": "mainn"}})));
    let gpu = json!([{"name": "main", "image": "worker", "resources": {"limits": {"example.com/gpu": "2"}}}]);
    objects.extend([job("typo", "mian", 1), job("huge", "main", 9), labelled(job("ranked", "main", 1), CLASS, "gold")]);
    objects.extend(["held", "picky", "bare", "astray"].map(|queue| job(queue, queue, 1)));
    objects.push(with(job("gpu", "main", 1), json!({"spec": {"template": {"spec": {"containers": gpu}}}})));
    assert_eq!(
        summary(&dump(&created(objects))),
        [
            "job/astray missing-object; starts if localqueue/astray is created anew for clusterqueue/main",
            "job/bare missing-object; starts if resourceflavor/bare-nodes is created",
            "job/gpu uncovered-resource; starts if clusterqueue/main covers example.com/gpu, and the example.com/gpu quota of clusterqueue/main is 2",
            "job/held queue-stopped; starts if the stopPolicy of clusterqueue/held is None",
            "job/huge too-large; starts if the cpu quota of clusterqueue/main is 9",
            "job/picky namespace-not-selected; starts if the namespace default is labelled team=a",
            "job/ranked missing-object; starts if workloadpriorityclass/gold is created",
            "job/typo missing-object; starts if it names the LocalQueue \"main\"",
        ]
    );
}

#[test]
fn a_blocked_head_an_open_check_and_a_deactivation_are_named() {
    let mut objects = queues("strict", json!({"queueingStrategy": "StrictFIFO"}));
    objects.push(kueue("AdmissionCheck", "budget", json!({"spec": {"controllerName": "example.com/budget"}})));
    objects.extend(queues("checked", json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}})));
    objects.extend(queues("main", json!({})));
    let active = r#"{status: {conditions: [{type: Active, status: 'True', reason: Ready, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}]}}"#;
    let jobs =
        [job("head", "strict", 5), job("small", "strict", 1), job("unpaid", "checked", 1), job("off", "main", 2)];
    let steps = format!(
        r#"{} PatchStatus("admissioncheck/budget", {active:?}), {} FinishPods("job/off", 1, Failed), Settle,
        Patch("workload-of:job/off", "{{spec: {{active: false}}}}"), Wait("1m"),"#,
        created(objects),
        created(jobs)
    );
    assert_eq!(
        summary(&dump(&steps)),
        [
            "job/head too-large; starts if the cpu quota of clusterqueue/strict is 5",
            "job/off deactivated; starts if its Workload is activated",
            "job/small behind-head; starts if job/head is deleted; starts if clusterqueue/strict is BestEffortFIFO",
            "job/unpaid open-checks; starts if admissioncheck/budget becomes Ready",
        ]
    );
}

#[test]
fn a_job_waits_for_the_autoscaler_or_for_the_configuration_of_its_check() {
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "nodes"});
    let spec = json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters});
    let mut objects = vec![kueue("AdmissionCheck", "nodes", json!({"spec": spec}))];
    objects.extend(queues("main", json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "nodes"}]}})));
    objects.push(job("a", "main", 2));
    let unconfigured = summary(&dump(&created(objects.clone())));
    assert!(unconfigured[0].starts_with("job/a missing-object"), "{unconfigured:?}");
    objects.insert(0, kueue("ProvisioningRequestConfig", "nodes", json!({"spec": {"provisioningClassName": "a.io"}})));
    let asking = summary(&dump(&created(objects)));
    let expected = "job/a awaits-provisioning; starts if the autoscaler provisions provisioningrequest/job-a-";
    assert!(asking[0].starts_with(expected), "{asking:?}");
}

#[test]
fn a_remedy_goes_on_to_the_cause_behind_the_first() {
    let objects = queues("main", json!({})).into_iter().chain([job("running", "main", 4), job("typo", "mian", 1)]);
    assert_eq!(
        summary(&dump(&created(objects))),
        ["job/typo missing-object; starts if it names the LocalQueue \"main\", and job/running ends"]
    );
}

#[test]
fn a_dump_gives_the_same_answer_however_it_is_saved() {
    let documents = String::from_iter(BUSY.iter().rev().map(|it| format!("---\r\n{it}\r\n")));
    let lines = String::from_iter(BUSY.iter().map(|it| format!("{it:#}\n")));
    let (one, other) = (list(&BUSY[..9]), list(&BUSY[4..]));
    let files = folder(&[("a.yaml", &documents), ("b.json", &lines), ("parts/1.json", &one), ("parts/2.json", &other)]);
    std::fs::write(files.path().join("c.json.gz"), gzipped(&list(&BUSY))).unwrap();
    let answers = ["a.yaml", "b.json", "c.json.gz", "parts"]
        .map(|name| reconsim_in(files.path(), &["explain", name]).exits(0).out);
    assert!(answers[0].contains("job/running holds 3") && answers.iter().all(|it| *it == answers[0]), "{answers:#?}");
}

#[test]
fn what_a_dump_leaves_out_is_not_blamed() {
    assert_eq!(summary(&without(&BUSY, &["Pod", "Namespace", "ResourceFlavor"])), [NEXT]);
    for kind in ["LocalQueue", "ClusterQueue", "Workload"] {
        let result = explain(&without(&BUSY, &[kind]), &Value::Null, &[]).exits(3).json();
        assert_eq!(Vec::from_iter(items(&result["waiting"]).map(|it| &it["cause"])), ["not-in-dump"], "{kind}");
    }
    let [workload] = &waiting(&without(&BUSY, &["Pod", "Job"]))[..] else { panic!() };
    assert_eq!((text(&workload["owner"]), items(&workload["remedies"]).count()), ("job/next", 2));
}

#[test]
fn a_namespace_that_is_not_dumped_has_the_labels_that_kueue_saw() {
    let label = r#"Patch("namespace/default", "{metadata: {labels: {team: a}}}"),"#;
    let picky = queues("main", json!({"namespaceSelector": {"matchLabels": {"team": "a"}}}));
    let steps = created(picky.into_iter().chain([job("running", "main", 3), job("next", "main", 2)]));
    assert_eq!(summary(&without(&dump(&format!("{label} {steps}")), &["Namespace"])), [NEXT]);
    assert_eq!(waiting(&without(&dump(&steps), &["Namespace"]))[0]["cause"], "namespace-not-selected");
}

#[test]
fn quota_that_another_namespace_holds_is_not_offered() {
    let elsewhere = |object| with(object, json!({"metadata": {"namespace": "other"}}));
    let mut objects = queues("main", json!({}));
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}}));
    objects.extend([elsewhere(objects[2].clone()), elsewhere(job("running", "main", 3)), job("next", "main", 2)]);
    let mut objects = dump(&created(objects));
    objects.retain(|it| it["metadata"]["namespace"] != "other");
    let [next] = &waiting(&objects)[..] else { panic!() };
    assert!(
        text(&next["message"]).contains("not-in-the-dump-main-main-nodes holds 3") && next["starts_in_model"] == false
    );
}

#[test]
fn a_job_that_the_model_admits_is_said_to_be_so_with_the_findings_that_fit() {
    let mut objects = BUSY.clone();
    find(&mut objects, "ClusterQueue", "main")["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] =
        "8".into();
    let names = |objects: &[Value]| {
        let [next] = &waiting(objects)[..] else { panic!() };
        assert!(next["starts_in_model"] == true && text(&next["message"]).contains("would admit"), "{next}");
        Vec::from_iter(items(&next["findings"]).map(|it| text(&it["scenario"]).to_owned())).join(" ")
    };
    assert!(!names(&objects).contains("relaxed-limit") && !names(&objects).contains("elastic"));
    let limits = json!({"limits": [{"type": "Container", "min": {"cpu": "1m"}}]});
    objects
        .push(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l", "uid": "l"}, "spec": limits}));
    assert!(names(&objects).contains("builtin:findings/relaxed-limit-wakes-nobody"));
}

#[test]
fn what_only_a_real_cluster_knows_is_read_from_its_objects() {
    let mut objects = BUSY.clone();
    let unplaced =
        json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"}]);
    find(&mut objects, "Pod", "running")["status"] = json!({"phase": "Pending", "conditions": unplaced});
    assert!(text(&waiting(&objects)[1]["message"]).starts_with("1 of its 3 Pods cannot run"));

    let mut objects = without(&BUSY, &["Pod"]);
    let running = find(&mut objects, "Job", "running");
    running["status"] = json!({});
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "type": "Warning", "reason": "FailedCreate",
        "involvedObject": {"uid": running["metadata"]["uid"]}, "message": "admission webhook \"no.example.com\" denied the request",
    });
    let status = json!({"hard": {"requests.cpu": "2"}, "used": {"requests.cpu": "1500m"}});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "status": status});
    for (object, words) in [(event, "no.example.com"), (quota, "resourcequota/team has no room")] {
        let running = &waiting(&[objects.clone(), vec![object]].concat())[1];
        assert!(text(&running["message"]).contains(words) && running["starts_in_model"] == false, "{running}");
    }
}

#[test]
fn a_policy_that_refuses_the_pods_is_named() {
    let head =
        |kind| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "no-pods"}});
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
    let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false"}]});
    let binding = json!({"spec": {"policyName": "no-pods", "validationActions": ["Deny"]}});
    let policy = [
        with(head("ValidatingAdmissionPolicy"), json!({"spec": spec})),
        with(head("ValidatingAdmissionPolicyBinding"), binding),
    ];
    let steps = created(queues("main", json!({})).into_iter().chain(policy).chain([job("a", "main", 1)]));
    let [job] = &waiting(&dump(&steps))[..] else { panic!() };
    assert!(job["cause"] == "refused" && text(&job["message"]).contains("no-pods"), "{job}");
}

#[test]
fn finished_and_idle_jobs_and_other_pods_are_not_listed() {
    let pod = job("x", "", 1)["spec"]["template"]["spec"].take();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": pod});
    let steps =
        created(queues("main", json!({})).into_iter().chain([pod, job("idle", "main", 0), job("done", "main", 1)]));
    let result =
        explain(&dump(&format!(r#"{steps} FinishPods("job/done", 1, Succeeded),"#)), &Value::Null, &[]).exits(0).json();
    assert_eq!((&result["waiting"], &result["over"]), (&json!([]), &json!(2)));
}

#[test]
fn one_job_can_be_named_in_any_usual_way() {
    for name in ["job/next", "next", "jobs.batch/next", "job/default/next"] {
        assert_eq!(explain(&BUSY, &Value::Null, &[name]).exits(0).json()["waiting"][0]["object"], "job/next");
    }
    let running = explain(&BUSY, &Value::Null, &["job/running"]).exits(0).json();
    assert_eq!((&running["waiting"], &running["running"]), (&json!([]), &json!(1)));
    assert!(explain(&BUSY, &Value::Null, &["job/nxet"]).exits(2).err.contains("did you mean \"job/next\""));
}

#[test]
fn a_submitted_job_starts_preempts_waits_or_is_refused() {
    let answer = |new: Value| explain(&BUSY, &new, &["--submit", "new.json"]).exits(0).json()["submitted"][0].take();
    let small = answer(job("new", "main", 1));
    assert_eq!((&small["flavors"], &small["preempts"]), (&json!({"main": {"cpu": "main-nodes"}}), &json!([])));
    let urgent = answer(labelled(job("new", "main", 4), CLASS, "high"));
    assert_eq!((text(&urgent["cluster_queue"]), &urgent["preempts"]), ("main", &json!(["job/running"])));
    let large = answer(job("new", "main", 2));
    assert_eq!((text(&large["outcome"]), text(&large["remedies"][0])), ("waits", "starts if job/running ends"));
    assert_eq!(answer(job("next", "main", 1))["outcome"], "refused");
}
