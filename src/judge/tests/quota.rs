//! The invariants about quota, queues and Kueue's ledger.

use serde_json::json;

use super::stage::*;
use crate::{
    api::{REPLACEMENT_FOR, WaitForPodsReady},
    events::{Note, ReportedMemory},
    judge::finding::*,
    releases::Component,
    runtime::Site,
};

/// `main` is full with `a`, and `b` waits.
fn full() -> TestStage {
    let mut stage = TestStage::new();
    stage.workload("a", "main", 2, 0).admit("a").workload("b", "main", 1, 0).settle();
    stage
}

fn with_queue(spec: serde_json::Value) -> TestStage {
    let mut stage = TestStage::new();
    stage.patch(USER, "clusterqueue/main", json!({"spec": spec})).settle();
    stage
}

/// `main` shares a cohort with `other`, whose quota has these fields.
fn cohort(other: serde_json::Value) -> TestStage {
    let mut stage = with_queue(json!({"cohortName": "all"}));
    stage.queue("other", json!({"cohortName": "all", "resourceGroups": quota(other)})).settle();
    stage
}

fn strict() -> TestStage {
    with_queue(json!({"queueingStrategy": "StrictFIFO"}))
}

fn take(stage: &mut TestStage, workload: &str) -> TestStage {
    let workload = key(&format!("workload/{workload}"));
    stage.note(Note::Heads).note(Note::Head { workload, queue: name("main") }).note(Note::Assumed { workload }).clone()
}

#[test]
fn a_reservation_beyond_the_quota_is_flagged() {
    full().admit("b").breaks(QUOTA_RESPECTED, "reserved 1 cpu of flavor default in clusterqueue/main when only 0");
    full().admit("b").breaks(QUOTA_RESPECTED, "The rest is held by workload/a.");
}

#[test]
fn an_evicted_workload_is_charged_until_it_is_released() {
    full().preempt("a", "b").admit("b").breaks(QUOTA_RESPECTED, "workload/b");
    full().preempt("a", "b").release("a").admit("b").keeps(QUOTA_RESPECTED);
}

#[test]
fn finished_deactivated_and_reclaimed_quota_is_free() {
    full().set(USER, "workload/a", "Finished").admit("b").keeps(QUOTA_RESPECTED);
    full().patch(USER, "workload/a", json!({"spec": {"active": false}})).admit("b").keeps(QUOTA_RESPECTED);
    let reclaimed = json!({"reclaimablePods": [{"name": "main", "count": 1}]});
    full().status(KUEUE, "workload/a", reclaimed).admit("b").keeps(QUOTA_RESPECTED);
}

#[test]
fn a_slice_takes_over_the_quota_of_the_one_it_replaces() {
    let annotated = json!({"metadata": {"annotations": {REPLACEMENT_FOR: "default/a"}}});
    full().patch(KUEUE, "workload/b", annotated).admit("b").keeps(QUOTA_RESPECTED);
}

#[test]
fn borrowing_is_allowed_up_to_what_is_lent() {
    let borrow = |lender| cohort(lender).workload("a", "main", 4, 0).admit("a").clone();
    borrow(json!({"nominalQuota": 2})).keeps(QUOTA_RESPECTED);
    borrow(json!({"nominalQuota": 2, "lendingLimit": 1})).breaks(QUOTA_RESPECTED, "only 3 was left");
}

#[test]
fn a_borrowing_limit_binds_although_the_cohort_has_more() {
    let mut stage = cohort(json!({"nominalQuota": 1, "borrowingLimit": 1}));
    stage.workload("a", "other", 3, 0).admit("a").breaks(QUOTA_RESPECTED, "only 2 was left");
}

#[test]
fn lowered_quota_binds_only_admissions_that_kueue_decides_after_handling_it() {
    let lower = json!({"spec": {"resourceGroups": quota(json!({"nominalQuota": 1}))}});
    let mut stage = TestStage::new();
    stage.workload("a", "main", 2, 0).patch(USER, "clusterqueue/main", lower);
    stage.clone().admit("a").settle().keeps(QUOTA_RESPECTED);
    take(&mut stage.clone(), "a").deliver().admit("a").keeps(QUOTA_RESPECTED);
    take(stage.clone().deliver(), "a").admit("a").breaks(QUOTA_RESPECTED, "only 1 was left");
    stage.settle().admit("a").breaks(QUOTA_RESPECTED, "only 1 was left");
}

#[test]
fn a_borrower_keeps_its_quota_when_the_lender_goes() {
    let mut stage = cohort(json!({"nominalQuota": 2}));
    stage.workload("a", "main", 4, 0).admit("a").remove("clusterqueue/other").settle().keeps(QUOTA_RESPECTED);
    stage.workload("b", "main", 1, 0).admit("b").breaks(QUOTA_RESPECTED, "workload/b");
}

#[test]
fn terminating_pods_of_a_former_holder_are_not_charged() {
    let mut stage = TestStage::new();
    stage.running().workload("b", "main", 2, 0).patch(KUEUE, "job/a", json!({"spec": {"suspend": true}}));
    stage.delete("pod/a-0").delete("pod/a-1").status(MANAGER, "job/a", json!({"active": 0}));
    stage.clone().admit("b").breaks(QUOTA_RESPECTED, "workload/b");
    stage.release("a").admit("b").settle().keeps(QUOTA_RESPECTED);
    stage.keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn usage_in_memory_must_be_the_sum_of_the_charges() {
    let believing = |amount| {
        let usage =
            ReportedMemory::Usage { queue: name("main"), flavor: name("default"), resource: name("cpu"), amount };
        let mut stage = TestStage::new();
        let shown = json!({"reservingWorkloads": 1, "admittedWorkloads": 1});
        stage.workload("a", "main", 2, 0).admit("a").workload("done", "main", 1, 0).admit("done");
        stage.set(USER, "workload/done", "Finished").status(KUEUE, "clusterqueue/main", shown.clone());
        stage.status(KUEUE, "localqueue/main", shown).kueue(None, Some(vec![usage])).settle().clone()
    };
    believing(2000).keeps(LEDGER_AGREES);
    believing(3000).breaks(LEDGER_AGREES, "counts 3 cpu of flavor default as used");
}

#[test]
fn an_eligible_workload_is_in_memory_exactly_once_unless_it_is_in_backoff() {
    let believing = |times, conditions| {
        let pending = ReportedMemory::Pending { queue: name("main"), workload: key("workload/a"), is_parked: true };
        let mut stage = TestStage::new();
        stage.workload("a", "main", 3, 0).set(KUEUE, "workload/a", conditions);
        stage.status(KUEUE, "clusterqueue/main", json!({"pendingWorkloads": 1}));
        stage.kueue(None, Some(vec![pending; times])).settle().clone()
    };
    believing(1, "Requeued").keeps(LEDGER_AGREES);
    believing(0, "Requeued=False").keeps(LEDGER_AGREES);
    believing(0, "Requeued").breaks(LEDGER_AGREES, "has it in []");
    believing(2, "Requeued").breaks(LEDGER_AGREES, "should wait once");
}

#[test]
fn memory_may_lack_the_head_or_charge_it_early_until_the_world_is_settled() {
    let assumed =
        ReportedMemory::Usage { queue: name("main"), flavor: name("default"), resource: name("cpu"), amount: 1000 };
    for (beliefs, complaint) in [(vec![], "has it in []"), (vec![assumed], "counts 1 cpu")] {
        let mut stage = TestStage::new();
        stage.kueue(None, Some(Vec::new())).settle().workload("a", "main", 1, 0).believe(beliefs);
        take(stage.deliver(), "a").keeps(LEDGER_AGREES);
        stage.settle().breaks(LEDGER_AGREES, complaint);
    }
}

#[test]
fn memory_keeps_nothing_of_what_is_gone() {
    let believing = |belief| TestStage::new().kueue(None, Some(vec![belief])).settle().clone();
    let (workload, flavor, resource) = (key("workload/a"), name("default"), name("cpu"));
    believing(ReportedMemory::Pending { queue: name("main"), workload, is_parked: false })
        .breaks(LEDGER_AGREES, "it is gone");
    believing(ReportedMemory::Awaiting { object: workload, what: "eviction" }).breaks(LEDGER_AGREES, "(eviction)");
    believing(ReportedMemory::Capacity { cohort: name("all"), flavor, resource, amount: 1000 })
        .breaks(LEDGER_AGREES, "up to 0");
}

#[test]
fn queue_status_may_lag_only_until_the_world_is_settled() {
    let mut stage = TestStage::new();
    stage.workload("a", "main", 2, 0).admit("a").deliver().keeps(LEDGER_AGREES);
    stage.settle().breaks(LEDGER_AGREES, "status.reservingWorkloads of clusterqueue/main shows 0");
}

#[test]
fn strict_fifo_admits_by_priority_and_then_by_age() {
    let mut stage = strict();
    stage.workload("old", "main", 1, 0).pass(2.0).workload("new", "main", 1, 0).deliver();
    take(&mut stage.clone(), "old").keeps(QUEUE_ORDER);
    take(&mut stage.clone(), "new").breaks(QUEUE_ORDER, "workload/old sorts before it");
    take(stage.workload("urgent", "main", 1, 9).deliver(), "old").breaks(QUEUE_ORDER, "workload/urgent");
}

#[test]
fn a_workload_may_be_overtaken_while_unhandled_assumed_in_backoff_or_evicted() {
    let behind = |prepare: fn(&mut TestStage) -> &mut TestStage| {
        take(prepare(strict().workload("low", "main", 1, 0).deliver().workload("high", "main", 1, 9)), "low")
    };
    behind(TestStage::deliver).breaks(QUEUE_ORDER, "workload/high");
    behind(|stage| stage).keeps(QUEUE_ORDER);
    behind(|stage| stage.deliver().note(Note::Assumed { workload: key("workload/high") })).keeps(QUEUE_ORDER);
    behind(|stage| stage.set(KUEUE, "workload/high", "Requeued=False").deliver()).keeps(QUEUE_ORDER);
    behind(|stage| stage.admit("high").set(KUEUE, "workload/high", "Evicted").deliver()).keeps(QUEUE_ORDER);
}

#[test]
fn order_is_free_in_a_tie_in_best_effort_fifo_and_between_queues() {
    take(strict().workload("a", "main", 1, 0).workload("b", "main", 1, 0).deliver(), "b").keeps(QUEUE_ORDER);
    take(TestStage::new().workload("a", "main", 3, 9).workload("b", "main", 1, 0).deliver(), "b").keeps(QUEUE_ORDER);
    let mut stage = strict();
    stage.queue("other", json!({})).settle().workload("a", "other", 1, 9).workload("b", "main", 1, 0);
    take(stage.deliver(), "b").keeps(QUEUE_ORDER);
}

#[test]
fn best_effort_fifo_may_keep_a_waiting_preemptor_at_its_head() {
    let overtaking = |strategy| {
        let spec = json!({"queueingStrategy": strategy, "preemption": {"withinClusterQueue": "LowerPriority"}});
        let mut stage = with_queue(spec);
        stage.workload("a", "main", 2, 0).admit("a").workload("b", "main", 2, 5).preempt("a", "b").release("a");
        take(stage.workload("urgent", "main", 2, 9).deliver(), "b")
    };
    overtaking("BestEffortFIFO").keeps(QUEUE_ORDER);
    overtaking("StrictFIFO").breaks(QUEUE_ORDER, "workload/urgent");
}

#[test]
fn a_victim_must_be_one_that_the_policy_permits() {
    let preempting = |policy, priority| {
        let mut stage = with_queue(json!({"preemption": {"withinClusterQueue": policy}}));
        stage.workload("a", "main", 2, 5).admit("a").workload("b", "main", 2, priority).preempt("a", "b").clone()
    };
    preempting("LowerPriority", 6).keeps(QUEUE_ORDER);
    preempting("LowerOrNewerEqualPriority", 5).keeps(QUEUE_ORDER);
    preempting("LowerPriority", 5).breaks(QUEUE_ORDER, "withinClusterQueue is LowerPriority");
    preempting("Never", 6).breaks(QUEUE_ORDER, "withinClusterQueue is Never");
}

#[test]
fn a_workload_that_fits_does_not_stay_pending() {
    full().keeps(FITTING_WORK_IS_ADMITTED);
    let mut stage = full();
    stage.set(USER, "workload/a", "Finished").deliver().keeps(FITTING_WORK_IS_ADMITTED);
    stage.settle().breaks(FITTING_WORK_IS_ADMITTED, "asks clusterqueue/main for 1 cpu of flavor default and fits");
}

#[test]
fn a_workload_that_is_not_eligible_may_wait() {
    let after =
        |object, patch| TestStage::new().workload("a", "main", 1, 0).patch(USER, object, patch).settle().clone();
    let later = TestStage::new().stamp(60);
    let changes = [
        ("workload/a", json!({"spec": {"active": false}})),
        ("workload/a", json!({"status": {"requeueState": {"requeueAt": later}}})),
        ("workload/a", json!({"status": {"admissionChecks": [{"name": "check", "state": "Retry"}]}})),
        ("localqueue/main", json!({"spec": {"stopPolicy": "Hold"}})),
        ("clusterqueue/main", json!({"spec": {"stopPolicy": "Hold"}})),
        ("clusterqueue/main", json!({"spec": {"namespaceSelector": null}})),
        ("resourceflavor/default", json!({"spec": {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}})),
    ];
    for (object, patch) in changes {
        after(object, patch).keeps(FITTING_WORK_IS_ADMITTED);
    }
}

#[test]
fn a_workload_may_wait_behind_a_strict_head_of_its_queue_or_its_cohort() {
    strict().workload("head", "main", 3, 9).workload("a", "main", 1, 0).settle().keeps(FITTING_WORK_IS_ADMITTED);
    strict().workload("head", "main", 2, 9).settle().breaks(FITTING_WORK_IS_ADMITTED, "workload/head");
    let mut stage = cohort(json!({"nominalQuota": 2}));
    stage.patch(USER, "clusterqueue/other", json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
    stage.workload("head", "other", 5, 9).workload("a", "main", 3, 0).settle().keeps(FITTING_WORK_IS_ADMITTED);
}

#[test]
fn a_fit_that_needs_another_order_of_flavors_is_not_demanded() {
    let waiting = |counts: [i32; 2]| {
        let flavor = |name, amount| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": amount}]});
        let group = json!({"coveredResources": ["cpu"], "flavors": [flavor("default", 2), flavor("spot", 1)]});
        let sets = counts.map(|count| json!({"name": format!("of-{count}"), "count": count, "template": template()}));
        let mut stage = with_queue(json!({"resourceGroups": [group]}));
        stage.create(USER, "resourceflavor/spot", json!({})).workload("a", "main", 1, 0);
        stage.patch(KUEUE, "workload/a", json!({"spec": {"podSets": sets}})).settle().clone()
    };
    waiting([1, 2]).keeps(FITTING_WORK_IS_ADMITTED);
    waiting([0, 2]).breaks(FITTING_WORK_IS_ADMITTED, "fits");
}

#[test]
fn block_admission_excuses_waiting_until_the_admitted_are_ready() {
    let mut stage = TestStage::new();
    stage.kueue(Some(WaitForPodsReady { block_admission: true, ..waits_for_pods() }), None);
    stage.workload("a", "main", 1, 0).admit("a").workload("b", "main", 1, 0).settle().keeps(FITTING_WORK_IS_ADMITTED);
    stage.set(USER, "workload/a", "PodsReady").settle().breaks(FITTING_WORK_IS_ADMITTED, "workload/b");
}

#[test]
fn a_workload_that_may_preempt_its_way_in_does_not_stay_pending() {
    let waiting = |priority| {
        let mut stage = with_queue(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
        stage.workload("a", "main", 2, 5).admit("a").workload("b", "main", 2, priority).settle().clone()
    };
    waiting(5).keeps(FITTING_WORK_IS_ADMITTED);
    waiting(6).breaks(FITTING_WORK_IS_ADMITTED, "would fit after preemptions");
    let mut stage = cohort(json!({"nominalQuota": 2}));
    stage.workload("borrower", "other", 4, 9).admit("borrower").workload("a", "main", 2, 0).settle();
    stage.keeps(FITTING_WORK_IS_ADMITTED);
    stage.patch(USER, "clusterqueue/main", json!({"spec": {"preemption": {"reclaimWithinCohort": "Any"}}})).settle();
    stage.breaks(FITTING_WORK_IS_ADMITTED, "would fit after preemptions");
}

#[test]
fn a_managed_job_has_an_unfinished_workload_unless_its_priority_class_is_missing() {
    let mut stage = TestStage::new();
    stage.queued().remove("workload/a").clone().settle().breaks(FITTING_WORK_IS_ADMITTED, "it has no Workload");
    stage.patch(USER, "job/a", json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "none"}}}));
    stage.settle().keeps(FITTING_WORK_IS_ADMITTED);
}

#[test]
fn a_pod_group_needs_a_workload_once_it_is_complete() {
    let mut stage = TestStage::new();
    stage.member("a").settle().keeps(FITTING_WORK_IS_ADMITTED);
    stage.member("b").settle().breaks(FITTING_WORK_IS_ADMITTED, "pod/a");
}

#[test]
fn nothing_is_demanded_of_kueue_while_it_is_stopped_or_paused() {
    let pending = || TestStage::new().workload("a", "main", 1, 0).clone();
    pending().world(|world| world.stop(Site::HOME, Component::Kueue)).finish().keeps(FITTING_WORK_IS_ADMITTED);
    pending().world(|world| world.pause(Site::HOME, Component::Kueue)).finish().keeps(FITTING_WORK_IS_ADMITTED);
}

#[test]
fn an_evicted_workload_gives_up_its_quota_once_its_job_can_stop() {
    let mut stage = TestStage::new();
    stage.running().set(KUEUE, "workload/a", "Evicted:Preempted").keeps(EVICTION_COMPLETES);
    stage.clone().settle().breaks(EVICTION_COMPLETES, "(Preempted) and still holds its quota");
    stage
        .clone()
        .world(|world| world.pause(Site::HOME, Component::ControllerManager))
        .settle()
        .keeps(EVICTION_COMPLETES);
    stage.release("a").settle().keeps(EVICTION_COMPLETES);
}

#[test]
fn a_preemptor_waits_only_for_a_victim_whose_eviction_is_stored() {
    let mut stage = with_queue(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    let pending = json!([{"type": "QuotaReserved", "status": "False", "message": "Pending the preemption of 1"}]);
    stage.workload("a", "main", 2, 0).admit("a").workload("b", "main", 2, 9);
    stage.status(SCHEDULER, "workload/b", json!({"conditions": pending}));
    stage.clone().preempt("a", "b").settle().keeps(EVICTION_COMPLETES);
    stage.settle().breaks(EVICTION_COMPLETES, "no victim's eviction is stored");
}

#[test]
fn a_deleted_queue_or_flavor_goes_once_nothing_uses_it() {
    let deleting = |stage: &mut TestStage, object| {
        let held = json!({"metadata": {"finalizers": [crate::api::RESOURCE_IN_USE]}});
        stage.patch(KUEUE, object, held).delete(object).settle().clone()
    };
    deleting(&mut full(), "clusterqueue/main").keeps(FINALIZERS_DRAIN);
    deleting(&mut TestStage::new(), "clusterqueue/main").breaks(FINALIZERS_DRAIN, "no Workload holds quota in it");
    deleting(&mut TestStage::new(), "resourceflavor/default").keeps(FINALIZERS_DRAIN);
    deleting(TestStage::new().remove("clusterqueue/main"), "resourceflavor/default")
        .breaks(FINALIZERS_DRAIN, "uses it");
}
