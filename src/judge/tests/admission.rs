//! The rules about provisioning checks and about admission by usage.

use std::time::Duration;

use serde_json::{Value, json};

use super::stage::*;
use crate::{
    api::{AdmissionFairSharing, CONSUMED_REQUEST, KueueConfig, PROVISIONING_CONTROLLER, Quantity},
    events::{Note, ReportedMemory},
    judge::finding::*,
};

const REQUEST: &str = "provisioningrequest/a-nodes-1";

fn say(stage: &mut TestStage, state: &str, more: Value) -> TestStage {
    let mut check = json!({"name": "nodes", "state": state});
    json_patch::merge(&mut check, &more);
    stage.status(KUEUE, "workload/a", json!({"admissionChecks": [check]})).clone()
}

/// The Workload `a` holds quota for two Pods, and has asked for this many.
fn asking(count: i32, retries: i32) -> TestStage {
    let mut stage = TestStage::new();
    let strategy = json!({"backoffLimitCount": retries, "backoffBaseSeconds": 60, "backoffMaxSeconds": 600});
    stage.create(USER, "provisioningrequestconfig/nodes", json!({"spec": {"retryStrategy": strategy}}));
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "nodes"});
    let spec = json!({"controllerName": PROVISIONING_CONTROLLER, "parameters": parameters});
    stage.create(USER, "admissioncheck/nodes", json!({"spec": spec})).set(KUEUE, "admissioncheck/nodes", "Active");
    stage.workload("a", "main", 2, 0).admit("a").set(KUEUE, "workload/a", "Admitted=False");
    say(&mut stage, "Pending", json!({}));
    let spec = json!({"podSets": [{"podTemplateRef": {"name": "main"}, "count": count}]});
    let request = json!({"metadata": {"ownerReferences": stage.owned_by("workload/a")}, "spec": spec});
    stage.create(KUEUE, REQUEST, request).settle();
    stage
}

fn answered(count: i32, retries: i32, answer: &str) -> TestStage {
    asking(count, retries).set(USER, REQUEST, answer).clone()
}

#[test]
fn a_check_passes_only_on_a_provisioned_request_for_all_its_pods() {
    let consumes = || json!({"podSetUpdates": [{"name": "main", "annotations": {CONSUMED_REQUEST: "a-nodes-1"}}]});
    say(&mut answered(2, 1, "Provisioned"), "Ready", consumes()).keeps(PROVISIONING_AGREES);
    say(&mut answered(2, 1, "Accepted"), "Ready", consumes()).breaks(PROVISIONING_AGREES, "no stored request");
    say(&mut answered(1, 1, "Provisioned"), "Ready", consumes()).breaks(PROVISIONING_AGREES, REQUEST);
}

#[test]
fn a_failure_is_retried_up_to_the_limit_and_after_its_backoff() {
    let after = |seconds: i32| json!({"requeueAfterSeconds": seconds});
    let retried = say(&mut answered(2, 1, "Failed"), "Retry", after(60));
    retried.keeps(PROVISIONING_AGREES);
    retried.keeps(TIMERS_FIRE);
    say(&mut answered(2, 1, "BookingExpired"), "Retry", after(120)).breaks(TIMERS_FIRE, "makes it 60s");
    say(&mut answered(2, 0, "Failed"), "Retry", after(60)).breaks(PROVISIONING_AGREES, "backoffLimitCount is 0");
    say(&mut answered(2, 0, "Failed"), "Rejected", json!({})).keeps(PROVISIONING_AGREES);
    say(&mut answered(2, 1, "Failed"), "Rejected", json!({})).breaks(PROVISIONING_AGREES, "backoffLimitCount is 1");
    say(&mut answered(2, 1, "CapacityRevoked"), "Rejected", json!({})).keeps(PROVISIONING_AGREES);
    say(&mut asking(2, 1), "Retry", after(60)).breaks(PROVISIONING_AGREES, "has not failed");
}

#[test]
fn at_rest_a_check_has_followed_its_request_and_a_finished_workload_has_none() {
    let is_behind = |stage: &TestStage| stage.messages(STATUS_CONVERGES).iter().any(|it| it.contains("/nodes of"));
    assert!(!is_behind(answered(2, 1, "Accepted").finish()));
    assert!(is_behind(answered(2, 1, "Provisioned").finish()));
    assert!(is_behind(asking(2, 1).remove(REQUEST).finish()));
    asking(2, 1).set(KUEUE, "workload/a", "Finished").finish().breaks(PROVISIONING_AGREES, "still asks for Nodes");
}

/// `main` admits by usage, with a half-life of a minute.
fn by_usage(memory: Vec<ReportedMemory>) -> TestStage {
    let minute = Duration::from_secs(60);
    let sharing =
        AdmissionFairSharing { half_life: minute, sampling_interval: minute, resource_weights: Default::default() };
    let mut stage = TestStage::new();
    stage.kueue_with(KueueConfig { admission_fair_sharing: Some(sharing), ..KueueConfig::default() }, Some(memory));
    let scope = json!({"admissionMode": "UsageBasedAdmissionFairSharing"});
    stage.patch(USER, "clusterqueue/main", json!({"spec": {"admissionScope": scope}}));
    stage
}

fn one_cpu(is_penalty: bool) -> ReportedMemory {
    let amount: Quantity = serde_json::from_value(json!("1")).unwrap();
    ReportedMemory::LocalUsage { resource: name("cpu"), amount, is_penalty }
}

#[test]
fn a_penalty_needs_a_workload_that_can_settle_it() {
    let is_stuck = |stage: &TestStage| stage.messages(LEDGER_AGREES).iter().any(|it| it.contains("entry penalty"));
    assert!(is_stuck(by_usage(vec![one_cpu(true)]).finish()));
    assert!(!is_stuck(by_usage(vec![one_cpu(false)]).finish()));
    let mut waiting = by_usage(Vec::new());
    waiting.workload("a", "main", 1, 0).believe(vec![one_cpu(true)]);
    assert!(!is_stuck(waiting.finish()));
}

#[test]
fn an_idle_queues_usage_halves_in_a_half_life() {
    let ends_at = |last: &str| {
        let mut stage = by_usage(Vec::new());
        for cpu in ["8", "4", "2", last] {
            let sample = json!({"consumedResources": {"cpu": cpu}, "lastUpdate": stage.stamp(0)});
            let status = json!({"fairSharing": {"admissionFairSharingStatus": sample}});
            stage.settle().status(KUEUE, "localqueue/main", status).pass(60.0);
        }
        stage
    };
    ends_at("1").keeps(LEDGER_AGREES);
    ends_at("1500m").breaks(LEDGER_AGREES, "which makes 1.000000");
}

#[test]
fn a_head_may_not_pass_the_workload_of_a_lighter_queue() {
    let taken = |weight: i32| {
        let (queue, workload) = (name("main"), key("workload/b"));
        let mut stage = by_usage(vec![one_cpu(false), ReportedMemory::Pending { queue, workload, is_parked: false }]);
        let spec = json!({"clusterQueue": "main", "fairSharing": {"weight": weight}});
        stage.create(USER, "localqueue/other", json!({"spec": spec}));
        stage.workload("a", "main", 1, 0).workload("b", "other", 1, 0).settle();
        stage.note(Note::Heads).note(Note::Head { workload: key("workload/a"), queue });
        stage.note(Note::Assumed { workload: key("workload/a") }).clone()
    };
    taken(1).keeps(QUEUE_ORDER);
    taken(2).breaks(QUEUE_ORDER, "workload/b");
}
