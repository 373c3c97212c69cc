//! The invariants about the policies of a Job, a JobSet and an MPIJob.

use serde_json::{Value, json};

use super::stage::*;
use crate::{
    api::{COMPLETION_INDEX, REPLICATED_JOB_NAME, RESTART_ATTEMPT},
    judge::finding::*,
};

#[test]
fn a_controller_leaves_a_foreign_job_alone() {
    let foreign = || TestStage::new().job(json!({"managedBy": "example.com/other"})).clone();
    foreign().status(USER, "job/a", json!({"active": 1})).keeps(UNMANAGED_WORK_IS_UNTOUCHED);
    foreign().pod("a-0").breaks(UNMANAGED_WORK_IS_UNTOUCHED, "managedBy leaves job/a to another");
    let status = |exchange: &mut crate::events::Exchange| exchange.request.part = crate::apiserver::Part::Status;
    let active = foreign().patched("job/a", json!({"status": {"active": 1}}));
    foreign().write(MANAGER, key("job/a"), Some(active), status).breaks(UNMANAGED_WORK_IS_UNTOUCHED, "managedBy");
}

#[test]
fn each_open_index_has_at_most_one_pod() {
    let running = |indexes: [&str; 2], failed| {
        let mut stage = TestStage::new();
        stage.job(json!({})).pod("a-0").pod("a-1").patch(USER, "job/a", json!({"spec": {"completionMode": "Indexed"}}));
        for (pod, index) in ["pod/a-0", "pod/a-1"].into_iter().zip(indexes) {
            stage.patch(USER, pod, json!({"metadata": {"annotations": {COMPLETION_INDEX: index}}}));
        }
        stage.status(USER, "job/a", json!({"failedIndexes": failed})).settle().clone()
    };
    running(["0", "1"], "").keeps(POLICIES_ARE_OBEYED);
    running(["0", "0"], "").breaks(POLICIES_ARE_OBEYED, "index 0, which has another");
    running(["0", "2"], "").breaks(POLICIES_ARE_OBEYED, "beyond its completions");
    running(["0", "1"], "1").breaks(POLICIES_ARE_OBEYED, "has failed for good");
    TestStage::new()
        .job(json!({"completionMode": "Indexed"}))
        .pod("a-0")
        .breaks(POLICIES_ARE_OBEYED, "no completion index");
}

#[test]
fn a_pod_failure_policy_decides_what_a_failure_means() {
    let failed = |action, code| {
        let rule = json!({"action": action, "onExitCodes": {"operator": "In", "values": [42]}});
        let ended = json!([{"name": "main", "state": {"terminated": {"exitCode": code}}}]);
        let mut stage = TestStage::new();
        stage.job(json!({"podFailurePolicy": {"rules": [rule]}})).pod("a-0");
        stage.status(KUBELET, "pod/a-0", json!({"phase": "Failed", "containerStatuses": ended})).clone()
    };
    failed("FailJob", 42).settle().breaks(POLICIES_ARE_OBEYED, "has not failed, although a rule matches pod/a-0");
    failed("FailJob", 1).settle().keeps(POLICIES_ARE_OBEYED);
    failed("Ignore", 42).status(MANAGER, "job/a", json!({"failed": 1})).breaks(PODS_COUNTED_ONCE, "1 failed Pod");
    failed("Ignore", 1).status(MANAGER, "job/a", json!({"failed": 1})).keeps(PODS_COUNTED_ONCE);
}

#[test]
fn a_terminating_pod_is_not_replaced_under_the_policy_failed() {
    let replaced = |policy| {
        TestStage::new()
            .job(json!({"podReplacementPolicy": policy}))
            .pod("a-0")
            .pod("a-1")
            .delete("pod/a-0")
            .pod("a-2")
            .clone()
    };
    replaced("Failed").settle().breaks(POLICIES_ARE_OBEYED, "3 active or terminating Pods");
    replaced("TerminatingOrFailed").settle().keeps(POLICIES_ARE_OBEYED);
}

/// The JobSet `set` with a `first` and a `second` Job of one Pod. The first exists, and is `a`.
fn pair(mut spec: Value, second: Value) -> TestStage {
    let mut jobs =
        ["first", "second"].map(|name| json!({"name": name, "template": {"spec": {"template": template()}}}));
    json_patch::merge(&mut jobs[1], &second);
    spec["replicatedJobs"] = json!(jobs);
    child(TestStage::new().create(USER, "jobset/set", json!({"spec": spec})), "a", "first", 0).clone()
}

fn child<'a>(stage: &'a mut TestStage, name: &str, replicated: &str, attempt: i32) -> &'a mut TestStage {
    let labels = json!({REPLICATED_JOB_NAME: replicated, RESTART_ATTEMPT: attempt.to_string(), "jobset.sigs.k8s.io/job-index": "0"});
    let meta = json!({"ownerReferences": stage.owned_by("jobset/set"), "labels": labels});
    stage.create(JOBSET, &format!("job/{name}"), json!({"metadata": meta, "spec": {"template": template()}}))
}

#[test]
fn a_jobsets_jobs_start_in_their_turn_and_no_sooner() {
    let in_order = pair(json!({"startupPolicy": {"startupPolicyOrder": "InOrder"}}), json!({}));
    for mut stage in [in_order, pair(json!({}), json!({"dependsOn": [{"name": "first", "status": "Ready"}]}))] {
        child(&mut stage.clone(), "b", "second", 0).breaks(POLICIES_ARE_OBEYED, "first had never all been ready");
        stage.pod("a-0").clone().settle().keeps(ADMITTED_WORK_RUNS);
        stage.status(MANAGER, "job/a", json!({"active": 1, "ready": 1}));
        stage.clone().settle().breaks(ADMITTED_WORK_RUNS, "jobset/set has 1 Job and has needed 2");
        child(&mut stage, "b", "second", 0).keeps(POLICIES_ARE_OBEYED);
    }
    let mut stage = pair(json!({}), json!({"dependsOn": [{"name": "first", "status": "Complete"}]}));
    child(stage.pod("a-0"), "b", "second", 0).breaks(POLICIES_ARE_OBEYED, "never all been complete");
}

#[test]
fn a_jobset_restarts_or_fails_as_its_failure_policy_says() {
    let failed = |policy| {
        pair(json!({"failurePolicy": policy}), json!({})).set(USER, "job/a", "Failed:DeadlineExceeded").clone()
    };
    let restarted = |policy| {
        failed(policy).status(JOBSET, "jobset/set", json!({"restarts": 1, "restartsCountTowardsMax": 1})).clone()
    };
    let rule = |reason| json!({"maxRestarts": 1, "rules": [{"action": "FailJobSet", "onJobFailureReasons": [reason]}]});
    restarted(rule("PodFailurePolicy")).keeps(POLICIES_ARE_OBEYED);
    for policy in [rule("DeadlineExceeded"), json!({"maxRestarts": 0}), Value::Null] {
        restarted(policy).breaks(POLICIES_ARE_OBEYED, "counts a restart, where its failurePolicy fails the JobSet");
    }
    failed(json!({"maxRestarts": 1}))
        .set(JOBSET, "jobset/set", "Failed")
        .breaks(POLICIES_ARE_OBEYED, "fails the JobSet");
    let mut blocking = restarted(json!({"maxRestarts": 1, "restartStrategy": "BlockingRecreate"}));
    child(&mut blocking, "b", "second", 1).breaks(POLICIES_ARE_OBEYED, "job/a of an earlier attempt");
}

#[test]
fn a_jobset_has_its_service_and_coordinator_and_stops_its_jobs_at_its_end() {
    let with = |spec| pair(spec, json!({}));
    with(json!({"network": {"enableDNSHostnames": true}})).settle().breaks(POLICIES_ARE_OBEYED, "has no Service");
    with(json!({"coordinator": {"replicatedJob": "first"}})).breaks(POLICIES_ARE_OBEYED, "coordinator's address");
    let mut stage = with(json!({}));
    stage.pod("a-0").status(MANAGER, "job/a", json!({"active": 1})).set(JOBSET, "jobset/set", "Completed");
    stage.settle().breaks(POLICIES_ARE_OBEYED, "job/a runs on");
    stage.breaks(STATUS_IS_TRUTHFUL, "terminalState");
}

/// The MPIJob `pi` with one worker, which is pending.
fn mpijob(mut spec: Value) -> TestStage {
    spec["mpiReplicaSpecs"] =
        json!({"Launcher": {"template": template()}, "Worker": {"replicas": 1, "template": template()}});
    let mut stage = TestStage::new();
    let owners =
        stage.create(USER, "mpijob/pi", json!({"spec": spec})).set(MPI, "mpijob/pi", "Created").owned_by("mpijob/pi");
    stage.create(MPI, "pod/worker", json!({"metadata": {"ownerReferences": owners}})).clone()
}

fn launch(stage: &mut TestStage) -> &mut TestStage {
    let owners = stage.owned_by("mpijob/pi");
    stage.create(MPI, "job/launcher", json!({"metadata": {"ownerReferences": owners}}))
}

#[test]
fn a_launcher_waits_for_the_workers_if_asked_to_and_gets_the_run_policy() {
    let mut stage = mpijob(json!({"launcherCreationPolicy": "WaitForWorkersReady"}));
    launch(&mut stage.clone()).breaks(POLICIES_ARE_OBEYED, "only 0 of its 1 worker");
    stage.settle().keeps(ADMITTED_WORK_RUNS);
    stage.phase("worker", "Running").clone().settle().breaks(ADMITTED_WORK_RUNS, "0 launchers");
    launch(&mut stage).keeps(POLICIES_ARE_OBEYED);
    launch(&mut mpijob(json!({"runPolicy": {"backoffLimit": 2}})))
        .breaks(POLICIES_ARE_OBEYED, "runPolicy.backoffLimit");
}

#[test]
fn a_finished_mpijob_loses_the_workers_that_its_policy_names() {
    let finished = |policy, phase| {
        let mut stage = mpijob(json!({"runPolicy": {"cleanPodPolicy": policy}}));
        let now = stage.stamp(0);
        stage.phase("worker", phase).set(MPI, "mpijob/pi", "Succeeded").status(
            MPI,
            "mpijob/pi",
            json!({"completionTime": now}),
        );
        !stage.settle().messages(POLICIES_ARE_OBEYED).is_empty()
    };
    assert!(finished("All", "Succeeded") && finished("Running", "Running"));
    assert!(!finished("Running", "Succeeded") && !finished("None", "Running"));
}
