//! The invariants about what single fields of Kueue's API promise.

use std::time::Duration;

use serde_json::{Value, json};

use super::stage::*;
use crate::{
    api::{KueueConfig, LabelSelector, QUEUE_NAME, Retention, WaitForPodsReady},
    apiserver::Body,
    judge::finding::*,
};

/// The Workload `a` of two Pods waits, and the patch has reached everyone.
fn after(object: &str, patch: Value) -> TestStage {
    TestStage::new().workload("a", "main", 2, 0).patch(USER, object, patch).settle().clone()
}

/// Admits `a` with these changes to its one assignment.
fn assign(stage: &mut TestStage, changes: Value) -> &mut TestStage {
    let mut set = json!({"name": "main", "count": 2, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": 2}});
    json_patch::merge(&mut set, &changes);
    let (admission, conditions) =
        (json!({"clusterQueue": "main", "podSetAssignments": [set]}), stage.conditions("workload/a", "QuotaReserved"));
    stage.status(SCHEDULER, "workload/a", json!({"admission": admission, "conditions": conditions}))
}

#[test]
fn nothing_is_admitted_that_its_queues_or_its_flavor_rule_out() {
    let changes = [
        ("workload/a", json!({"spec": {"active": false}}), "it is deactivated"),
        ("localqueue/main", json!({"spec": {"stopPolicy": "Hold"}}), "is stopped"),
        ("localqueue/main", json!({"spec": {"clusterQueue": "other"}}), "does not lead there"),
        ("clusterqueue/main", json!({"spec": {"namespaceSelector": null}}), "does not select"),
        (
            "clusterqueue/main",
            json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "disk"}]}}}),
            "check disk is not Ready",
        ),
        ("resourceflavor/default", json!({"spec": {"nodeTaints": [{"key": "a", "effect": "NoExecute"}]}}), "taints"),
    ];
    for (object, patch, complaint) in changes {
        after(object, patch.clone()).admit("a").breaks(ADMISSION_IS_VALID, complaint);
        TestStage::new().workload("a", "main", 2, 0).patch(USER, object, patch).admit("a").keeps(ADMISSION_IS_VALID);
    }
}

#[test]
fn an_assignment_has_the_count_flavor_and_charge_that_the_pod_set_asks_for() {
    let with = |changes| assign(TestStage::new().workload("a", "main", 2, 0), changes).clone();
    with(json!({})).keeps(ADMISSION_IS_VALID);
    with(json!({"count": 1})).breaks(ADMISSION_IS_VALID, "takes 2 Pods, and got 1");
    with(json!({"flavors": {"cpu": "spot"}})).breaks(ADMISSION_IS_VALID, "offers no cpu of flavor spot");
    with(json!({"resourceUsage": {"cpu": 1}})).breaks(ADMISSION_IS_VALID, "asks for 2 cpu and is charged 1");
}

#[test]
fn nothing_is_admitted_against_a_limit_range() {
    let mut stage = TestStage::new();
    stage.create(USER, "limitrange/cap", json!({"spec": {"limits": [{"type": "Pod", "max": {"cpu": "500m"}}]}}));
    stage.workload("a", "main", 2, 0).settle().admit("a").breaks(ADMISSION_IS_VALID, "break a LimitRange");
}

#[test]
fn block_admission_admits_one_workload_at_a_time() {
    let mut stage = TestStage::new();
    stage.kueue(Some(WaitForPodsReady { block_admission: true, ..waits_for_pods() }), None);
    stage.workload("a", "main", 1, 0).admit("a").workload("b", "main", 1, 0);
    stage.clone().admit("b").breaks(ADMISSION_IS_VALID, "the Pods of workload/a are not ready");
    stage.set(KUEUE, "workload/a", "PodsReady").admit("b").keeps(ADMISSION_IS_VALID);
}

#[test]
fn a_victim_in_another_queue_is_a_borrower_below_any_threshold() {
    let preempting = |pods, reason: &str| {
        let borrowing = json!({"policy": "LowerPriority", "maxPriorityThreshold": 3});
        let preemption = json!({"reclaimWithinCohort": "Any", "borrowWithinCohort": borrowing});
        let mut stage = TestStage::new();
        stage.patch(USER, "clusterqueue/main", json!({"spec": {"cohortName": "all", "preemption": preemption}}));
        stage.queue("other", json!({"cohortName": "all"})).workload("victim", "other", pods, 5).admit("victim");
        stage.workload("a", "main", 9, 9).settle().set(SCHEDULER, "workload/victim", &format!("Preempted:{reason}"));
        stage.preempt("victim", "a").clone()
    };
    preempting(3, "InCohortReclamation").keeps(QUEUE_ORDER);
    preempting(2, "InCohortReclamation").breaks(QUEUE_ORDER, "other is within its nominal quota");
    preempting(3, "InCohortReclaimWhileBorrowing").breaks(QUEUE_ORDER, "maxPriorityThreshold is 3");
}

#[test]
fn a_queue_on_hold_cancels_reservations_and_evicts_nothing() {
    let hold = |stage: &mut TestStage| {
        stage.patch(USER, "clusterqueue/main", json!({"spec": {"stopPolicy": "Hold"}})).settle().clone()
    };
    hold(assign(TestStage::new().workload("a", "main", 2, 0), json!({})))
        .breaks(STATUS_CONVERGES, "keeps its reservation");
    let mut stage = hold(TestStage::new().workload("a", "main", 2, 0).admit("a"));
    stage.set(KUEUE, "workload/a", "Evicted:ClusterQueueStopped").breaks(STATUS_IS_TRUTHFUL, "not being drained");
}

#[test]
fn a_queues_status_shows_whether_it_is_active_and_what_it_borrows() {
    after("localqueue/main", json!({"spec": {"stopPolicy": "Hold"}})).breaks(STATUS_CONVERGES, "it is stopped");
    let usage = json!([{"name": "default", "resources": [{"name": "cpu", "total": 0, "borrowed": 1}]}]);
    after("clusterqueue/main", json!({"spec": {"cohortName": "all"}, "status": {"flavorsReservation": usage}}))
        .breaks(LEDGER_AGREES, "shows 1 cpu of flavor default as borrowed");
}

#[test]
fn quota_is_released_for_what_has_succeeded_or_failed_for_good() {
    for done in [json!({"succeeded": 1}), json!({"failedIndexes": "0"})] {
        let mut stage = TestStage::new();
        stage.running().status(MANAGER, "job/a", done);
        stage.clone().settle().breaks(UNUSED_QUOTA_IS_RELEASED, "keeps quota for 2 Pods, although job/a has work left");
        stage.status(KUEUE, "workload/a", json!({"reclaimablePods": [{"name": "main", "count": 1}]}));
        stage.settle().keeps(UNUSED_QUOTA_IS_RELEASED);
    }
    let mut stage = TestStage::new();
    stage.member("a").member("b").workload("team", "main", 2, 0).admit("team").ungate("a").ungate("b");
    stage.phase("a", "Succeeded").settle().breaks(UNUSED_QUOTA_IS_RELEASED, "only 1");
}

#[test]
fn a_waiting_workload_follows_its_jobs_labels() {
    let labelled = |label: &str, value: &str| {
        let mut stage = TestStage::new();
        stage.create(USER, "workloadpriorityclass/gold", json!({"value": 9})).queued();
        stage.patch(USER, "job/a", json!({"metadata": {"labels": {label: value}}})).settle().clone()
    };
    labelled(QUEUE_NAME, "main").keeps(WORKLOAD_FOLLOWS_JOB);
    labelled(QUEUE_NAME, "other").breaks(WORKLOAD_FOLLOWS_JOB, "asks for other as queueName");
    labelled("kueue.x-k8s.io/priority-class", "gold").breaks(WORKLOAD_FOLLOWS_JOB, "gold as priority class");
    labelled("kueue.x-k8s.io/max-exec-time-seconds", "60").breaks(WORKLOAD_FOLLOWS_JOB, "60 as maximumExecution");
}

#[test]
fn a_new_workload_has_its_jobs_priority_and_the_labels_to_copy() {
    let created = |priority, team| {
        let (mut stage, mut config) = (TestStage::new(), KueueConfig::default());
        config.integrations.label_keys_to_copy = vec![name("team")];
        stage.kueue_with(config, None).create(USER, "workloadpriorityclass/gold", json!({"value": 9}));
        stage.create(
            USER,
            "job/a",
            json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "gold", "team": "red"}}}),
        );
        let meta = json!({"ownerReferences": stage.owned_by("job/a"), "labels": {"team": team}});
        let spec = json!({"priority": priority, "priorityClassRef": {"kind": "WorkloadPriorityClass", "name": "gold"}});
        stage.create(KUEUE, "workload/a", json!({"metadata": meta, "spec": spec})).clone()
    };
    created(9, "red").keeps(WORKLOAD_FOLLOWS_JOB);
    created(0, "red").breaks(WORKLOAD_FOLLOWS_JOB, "with 0 as priority");
    created(9, "blue").breaks(WORKLOAD_FOLLOWS_JOB, "where job/a asks for red");
}

#[test]
fn kueue_holds_back_no_job_that_it_does_not_manage() {
    let created = |is_selected: bool, labels: Value| {
        let selector = json!({"matchExpressions": [{"key": "a", "operator": if is_selected { "DoesNotExist" } else { "Exists" }}]});
        let selector: LabelSelector = serde_json::from_value(selector).unwrap();
        let mut stage = TestStage::new();
        stage.kueue_with(
            KueueConfig { managed_jobs_namespace_selector: Some(selector), ..KueueConfig::default() },
            None,
        );
        let sent = stage.clone().job(json!({})).get("job/a");
        let held =
            stage.clone().job(json!({"suspend": true})).patched("job/a", json!({"metadata": {"labels": labels}}));
        let rewritten = |exchange: &mut crate::events::Exchange| {
            (exchange.request.body, exchange.workings) = (Body::Create(sent), None)
        };
        stage.write(USER, key("job/a"), Some(held), rewritten).clone()
    };
    created(true, json!({QUEUE_NAME: "default"})).keeps(UNMANAGED_WORK_IS_UNTOUCHED);
    created(false, json!({QUEUE_NAME: "default"})).breaks(UNMANAGED_WORK_IS_UNTOUCHED, "leaves its namespace out");
    created(true, json!({})).breaks(UNMANAGED_WORK_IS_UNTOUCHED, "names no queue");
}

#[test]
fn a_requeue_backoff_has_the_configured_length_and_number() {
    let timed_out = |count, seconds| {
        let mut stage = TestStage::new();
        stage.kueue(Some(WaitForPodsReady { backoff_limit_count: Some(1), ..waits_for_pods() }), None);
        stage.workload("a", "main", 1, 0).admit("a").pass(60.0);
        let state = json!({"count": count, "requeueAt": stage.stamp(seconds)});
        let conditions = stage.conditions("workload/a", "Evicted:PodsReadyTimeout");
        stage.status(KUEUE, "workload/a", json!({"requeueState": state, "conditions": conditions})).clone()
    };
    timed_out(1, 60).keeps(TIMERS_FIRE);
    timed_out(1, 10).breaks(TIMERS_FIRE, "where the configuration makes it 120s");
    timed_out(2, 60).breaks(TIMERS_FIRE, "backoffLimitCount is 1");
}

#[test]
fn what_is_finished_or_deactivated_by_kueue_goes_after_its_retention() {
    let minute = Some(Duration::from_secs(60));
    let retention = Retention { after_finished: minute, after_deactivated_by_kueue: minute };
    let mut stage = TestStage::new();
    stage.kueue_with(KueueConfig { retention, ..KueueConfig::default() }, None).queued();
    stage.clone().set(KUEUE, "workload/a", "Finished").finish().breaks(TIMERS_FIRE, "retention of workload/a");
    stage.patch(KUEUE, "workload/a", json!({"spec": {"active": false}}));
    stage.clone().set(KUEUE, "workload/a", "Evicted:Deactivated").finish().keeps(TIMERS_FIRE);
    stage.set(KUEUE, "workload/a", "Evicted:DeactivatedDueToAdmissionCheck").finish().breaks(TIMERS_FIRE, "of job/a");
}
