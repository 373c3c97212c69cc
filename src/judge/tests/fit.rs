//! What counts as a fit: flavors, preemptions, defaults and Kueue's rules for resources.

use serde_json::{Value, json};

use super::stage::*;
use crate::{
    api::{KueueConfig, PreemptionStrategy, REPLACEMENT_FOR, ResourceRules, Transformation},
    judge::finding::FITTING_WORK_IS_ADMITTED,
};

fn is_owed(stage: &mut TestStage) -> bool {
    !stage.settle().messages(FITTING_WORK_IS_ADMITTED).is_empty()
}

/// Whether a Workload of one such Pod is owed an admission in the two CPUs of `main`.
fn fits(stage: &mut TestStage, pod: Value) -> bool {
    let sets = json!([{"name": "main", "count": 1, "template": {"spec": pod}}]);
    is_owed(stage.create(KUEUE, "workload/a", json!({"spec": {"queueName": "main", "podSets": sets}})))
}

fn asking(resources: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": resources}]})
}

fn cpus(amount: i32) -> Value {
    json!({"requests": {"cpu": amount}})
}

fn limited(limit: Value) -> TestStage {
    TestStage::new().create(USER, "limitrange/cap", json!({"spec": {"limits": [limit]}})).clone()
}

#[test]
fn a_limit_range_bounds_what_is_owed_an_admission() {
    let under = |r#type, bound: &str, amount: i32| {
        fits(&mut limited(json!({"type": r#type, bound: {"cpu": amount}})), asking(cpus(2)))
    };
    for r#type in ["Container", "Pod"] {
        assert!(under(r#type, "max", 2) && under(r#type, "min", 2));
        assert!(!under(r#type, "max", 1) && !under(r#type, "min", 3));
    }
}

#[test]
fn a_default_is_charged_under_its_dearest_reading() {
    let with = |default: i32, resources| {
        fits(&mut limited(json!({"type": "Container", "defaultRequest": {"cpu": default}})), asking(resources))
    };
    assert!(with(2, json!({})) && !with(3, json!({})));
    assert!(with(1, json!({"limits": {"cpu": 2}})) && !with(1, json!({"limits": {"cpu": 3}})));
}

#[test]
fn overhead_and_a_pods_own_requests_are_charged() {
    let with = |fields: Value| {
        let (mut stage, mut pod) = (TestStage::new(), asking(cpus(1)));
        for (name, overhead) in [("light", 1), ("heavy", 2)] {
            stage.create(USER, &format!("runtimeclass/{name}"), json!({"overhead": {"podFixed": {"cpu": overhead}}}));
        }
        json_patch::merge(&mut pod, &fields);
        fits(&mut stage, pod)
    };
    assert!(with(json!({"runtimeClassName": "light"})) && !with(json!({"runtimeClassName": "heavy"})));
    assert!(with(json!({"resources": cpus(2)})) && !with(json!({"resources": cpus(3)})));
}

#[test]
fn a_transformed_resource_is_charged_as_its_outputs() {
    let with = |replace, gpus: i32| {
        let outputs = serde_json::from_value(json!({"cpu": "500m"})).unwrap();
        let rule = Transformation { input: name("example.com/gpu"), replace, outputs, ..Transformation::default() };
        let resources = ResourceRules { transformations: vec![rule], ..ResourceRules::default() };
        let pod = asking(json!({"requests": {"cpu": 1, "example.com/gpu": gpus}}));
        fits(TestStage::new().kueue_with(KueueConfig { resources, ..KueueConfig::default() }, None), pod)
    };
    assert!(with(true, 2) && !with(true, 3));
    assert!(!with(false, 2), "the queue does not cover what is retained");
}

#[test]
fn a_workload_may_preempt_in_any_flavor() {
    let waiting = |priority| {
        let flavor = |name| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": 1}]});
        let groups = json!([{"coveredResources": ["cpu"], "flavors": [flavor("spot"), flavor("default")]}]);
        let spec = json!({"resourceGroups": groups, "preemption": {"withinClusterQueue": "LowerPriority"}});
        let mut stage = TestStage::new();
        stage.create(
            USER,
            "resourceflavor/spot",
            json!({"spec": {"nodeTaints": [{"key": "a", "effect": "NoSchedule"}]}}),
        );
        stage.patch(USER, "clusterqueue/main", json!({"spec": spec})).workload("low", "main", 1, 5).admit("low");
        is_owed(stage.workload("a", "main", 1, priority))
    };
    assert!(waiting(6) && !waiting(5));
}

#[test]
fn an_older_workload_may_preempt_a_newer_one_of_its_priority() {
    let waiting = |gap| {
        let mut stage = TestStage::new();
        let preemption = json!({"withinClusterQueue": "LowerOrNewerEqualPriority"});
        stage.patch(USER, "clusterqueue/main", json!({"spec": {"preemption": preemption}}));
        is_owed(stage.workload("old", "main", 2, 0).pass(gap).workload("new", "main", 2, 0).admit("new"))
    };
    assert!(waiting(2.0) && !waiting(0.1));
}

#[test]
fn nominal_quota_is_reclaimed_from_the_borrowers_that_the_policy_permits() {
    let waiting = |preemption_strategies, priority| {
        let mut stage = TestStage::new();
        let spec = json!({"cohortName": "all", "preemption": {"reclaimWithinCohort": "LowerPriority"}});
        stage.kueue_with(KueueConfig { preemption_strategies, ..KueueConfig::default() }, None);
        stage.patch(USER, "clusterqueue/main", json!({"spec": spec})).queue("other", json!({"cohortName": "all"}));
        stage.workload("high", "other", 2, 9).admit("high").workload("low", "other", 2, 1).admit("low");
        is_owed(stage.workload("a", "main", 2, priority))
    };
    assert!(waiting(vec![], 2) && !waiting(vec![], 1));
    assert!(waiting(vec![PreemptionStrategy::LessThanInitialShare], 2));
}

#[test]
fn a_slice_needs_room_only_for_what_it_adds() {
    let growing = |count| {
        let mut stage = TestStage::new();
        stage.workload("old", "main", 1, 0).admit("old").workload("new", "main", count, 0);
        is_owed(stage.patch(
            KUEUE,
            "workload/new",
            json!({"metadata": {"annotations": {REPLACEMENT_FOR: "default/old"}}}),
        ))
    };
    assert!(growing(2) && !growing(3));
}

#[test]
fn a_workload_at_the_back_of_a_long_queue_is_tried() {
    let mut stage = TestStage::new();
    stage.workload("holder", "main", 2, 0).admit("holder");
    (0..200).for_each(|number| _ = stage.workload(&format!("large-{number}"), "main", 3, 9));
    stage.workload("small", "main", 1, 0).settle().keeps(FITTING_WORK_IS_ADMITTED);
    stage.set(USER, "workload/holder", "Finished").settle().breaks(FITTING_WORK_IS_ADMITTED, "workload/small");
}

#[test]
fn a_boost_counts_once_its_gate_is_on() {
    let mut stage = TestStage::new();
    stage.patch(USER, "clusterqueue/main", json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}));
    stage.workload("holder", "main", 2, 5).admit("holder").workload("a", "main", 2, 0);
    stage.patch(USER, "workload/a", json!({"metadata": {"annotations": {"kueue.x-k8s.io/priority-boost": "6"}}}));
    assert!(!is_owed(&mut stage));
    stage.gates.push("PriorityBoost");
    assert!(is_owed(stage.kueue(None, None)));
}
