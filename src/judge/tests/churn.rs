//! The invariants about refused, empty and endless writes, and how findings are listed.

use std::time::Duration;

use serde_json::json;

use super::stage::*;
use crate::{
    api::digest,
    apiserver::{Body, Error, Part, Reason},
    events::{Effect, Exchange, Fact, Stale},
    judge::finding::*,
    releases::Component,
    runtime::Next,
    runtime::Site,
};

fn denial() -> Error {
    Error::new(Reason::Forbidden, "admission webhook \"vjob.kb.io\" denied the request: 9 is too many")
}

fn admitted() -> TestStage {
    TestStage::new().queued().admit("a").clone()
}

fn from_a_stale_view(exchange: &mut Exchange) {
    let stale = Stale { key: exchange.key, seen: None, stored: exchange.before.clone() };
    exchange.workings.as_mut().unwrap().stale = Some(vec![stale]);
}

/// Repeats a step every ten seconds until the judge sees a loop.
fn looped(stage: &mut TestStage, step: impl Fn(&mut TestStage) -> &mut TestStage) -> TestStage {
    assert!((0..200).any(|_| step(stage.pass(10.0)).judge.is_looping()), "no loop was seen");
    stage.clone()
}

/// `low` is admitted and `high` may preempt it.
fn rivals() -> TestStage {
    let mut stage = TestStage::new();
    stage.patch(USER, "clusterqueue/main", json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}));
    stage.workload("low", "main", 2, 0).admit("low").workload("high", "main", 2, 9).clone()
}

fn wasted_preemption(stage: &mut TestStage) -> &mut TestStage {
    stage.preempt("low", "high").release("low").admit("low")
}

#[test]
fn a_refusal_of_an_informed_write_is_quoted() {
    admitted().refuse(KUEUE, "job/a", denial()).breaks(OWN_WRITES_ACCEPTED, "\"patch job/a\" by kueue/job was refused");
    admitted().refuse(KUEUE, "job/a", denial()).breaks(OWN_WRITES_ACCEPTED, "9 is too many");
}

#[test]
fn races_faults_and_refused_users_are_not_refusals_of_a_controller() {
    for reason in [Reason::Conflict, Reason::NotFound, Reason::AlreadyExists, Reason::Injected, Reason::WebhookDown] {
        admitted().refuse(KUEUE, "job/a", Error::new(reason, "no")).keeps(OWN_WRITES_ACCEPTED);
    }
    admitted().refuse(USER, "job/a", denial()).keeps(OWN_WRITES_ACCEPTED);
}

#[test]
fn a_refusal_from_a_stale_view_or_of_a_template_counts_only_if_it_recurs() {
    let excuses: [fn(&mut Exchange); 2] =
        [from_a_stale_view, |exchange| exchange.request.body = Body::Create(exchange.before.clone().unwrap())];
    for excuse in excuses {
        let refuse = |exchange: &mut Exchange| {
            exchange.outcome = Effect::Refused(denial());
            excuse(exchange);
        };
        let mut stage = admitted();
        stage.repeat(KUEUE, "job/a", refuse).keeps(OWN_WRITES_ACCEPTED);
        stage.pass(6.0).repeat(KUEUE, "job/a", refuse).breaks(OWN_WRITES_ACCEPTED, "refused 2 times");
    }
}

#[test]
fn an_empty_write_counts_unless_its_view_was_stale_or_it_retries_an_unclear_result() {
    admitted().repeat(KUEUE, "workload/a", |_| {}).breaks(NO_EMPTY_WRITES, "which changed nothing");
    admitted().repeat(KUEUE, "workload/a", from_a_stale_view).keeps(NO_EMPTY_WRITES);
    let mut stage = admitted();
    stage.refuse(KUEUE, "workload/a", Error::new(Reason::Injected, "timed out")).repeat(KUEUE, "workload/a", |_| {});
    stage.keeps(NO_EMPTY_WRITES);
}

#[test]
fn the_empty_writes_that_a_release_is_known_for_are_only_churn() {
    let status = |exchange: &mut Exchange| exchange.request.part = Part::Status;
    let update = |exchange: &mut Exchange| {
        let sent = exchange.before.clone().unwrap();
        (exchange.request.part, exchange.request.body) = (Part::Status, Body::Update { sent, meant: None });
    };
    let delete = |exchange: &mut Exchange| exchange.request.body = Body::Delete(Default::default());
    let mut stage = admitted();
    stage.repeat(KUEUE, "clusterqueue/main", update).repeat(KUEUE, "localqueue/main", update);
    stage.create(USER, "cohort/all", json!({})).repeat(KUEUE, "cohort/all", update);
    stage.repeat(KUEUE, "job/a", |_| {}).pod("a-0").repeat(KUEUE, "pod/a-0", status).repeat(MANAGER, "pod/a-0", |_| {});
    stage.delete("pod/a-0").repeat(KUEUE, "pod/a-0", delete);
    stage.repeat(SCHEDULER, "workload/a", status).keeps(NO_EMPTY_WRITES);
    stage.clone().repeat(SCHEDULER, "workload/a", status).breaks(NO_EMPTY_WRITES, "kueue/scheduler");
    stage.delete("workload/a").repeat(KUEUE, "workload/a", delete).breaks(NO_EMPTY_WRITES, "delete workload/a");
}

#[test]
fn a_write_refused_for_ever_is_a_loop_that_blocks_what_waits_for_it() {
    let stage = looped(&mut admitted(), |stage| stage.refuse(KUEUE, "job/a", denial()));
    stage.breaks(SETTLES, "keeps sending \"patch job/a\", which is refused");
    stage.breaks(ADMITTED_WORK_RUNS, "9 is too many");
}

#[test]
fn a_demand_that_is_met_for_part_of_a_loop_is_not_violated_but_the_loop_is() {
    let suspend = json!({"spec": {"suspend": true}});
    let stage = looped(admitted().patch(USER, "job/a", json!({"spec": {"managedBy": "example.com/other"}})), |stage| {
        stage.start().patch(KUEUE, "job/a", suspend.clone())
    });
    stage.breaks(SETTLES, "brings the run no further");
    stage.keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_loop_is_blamed_on_the_write_that_drives_it_and_not_on_a_queues_status() {
    let names = ["localqueue/main", "workload/a", "clusterqueue/main"];
    for first in 0..names.len() {
        let stage = looped(TestStage::new().workload("a", "main", 3, 0), |stage| {
            names.iter().cycle().skip(first).take(3).fold(stage, |stage, name| stage.repeat(KUEUE, name, |_| {}))
        });
        stage.breaks(SETTLES, "patch workload/a");
    }
}

#[test]
fn a_requeue_loop_is_a_violation_only_without_a_delay() {
    let requeue = |next| {
        let ended = Fact::Ended { actor: KUEUE, key: key("job/a"), result: Ok(next), writes: 0, stale: None };
        looped(&mut TestStage::new(), |stage| stage.fact(ended.clone()))
    };
    requeue(Next::Soon(Duration::from_nanos(1))).breaks(SETTLES, "with no delay");
    requeue(Next::Requeue).keeps(SETTLES);
}

#[test]
fn a_scheduler_may_examine_a_blocked_head_for_ever_without_writing() {
    let head = crate::events::Note::Head { workload: key("workload/a"), queue: name("main") };
    looped(TestStage::new().workload("a", "main", 3, 0), |stage| stage.note(head)).keeps(SETTLES);
}

#[test]
fn a_loop_on_the_webhook_of_a_stopped_component_is_nobodys_fault() {
    let mut stage = admitted();
    stage.world(|world| world.stop(Site::HOME, Component::JobSet));
    let stage = looped(&mut stage, |stage| stage.refuse(KUEUE, "job/a", Error::new(Reason::WebhookDown, "down")));
    stage.keeps(SETTLES);
    stage.keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_cycle_of_configured_timeouts_ends_the_run_and_breaks_nothing() {
    let stage = looped(&mut rivals(), |stage| {
        stage.preempt("low", "high").release("low").admit("high").settle();
        stage.set(KUEUE, "workload/high", "Evicted:PodsReadyTimeout").release("high").admit("low")
    });
    stage.keeps(SETTLES);
    stage.keeps(BOUNDED_EVICTIONS);
}

#[test]
fn a_user_action_ends_a_loop() {
    let mut stage = looped(&mut admitted(), |stage| stage.refuse(KUEUE, "job/a", denial()));
    assert!(!stage.remove("job/a").judge.is_looping());
}

#[test]
fn a_preemption_cycle_is_reported_with_one_turn() {
    let stage = looped(&mut rivals(), wasted_preemption);
    stage.breaks(BOUNDED_EVICTIONS, "workload/high preempts workload/low in main");
    stage.breaks(BOUNDED_EVICTIONS, "workload/low is admitted in main");
}

#[test]
fn another_cohort_is_judged_beside_a_preemption_cycle() {
    let mut stage = rivals();
    stage.queue("apart", json!({})).workload("forgotten", "apart", 1, 0);
    let stage = looped(&mut stage, wasted_preemption);
    assert_eq!(stage.messages(FITTING_WORK_IS_ADMITTED).len(), 1);
    stage.breaks(FITTING_WORK_IS_ADMITTED, "workload/forgotten");
}

#[test]
fn a_few_wasted_preemptions_and_several_victims_are_allowed() {
    let mut stage = rivals();
    for _ in 0..3 {
        wasted_preemption(wasted_preemption(&mut stage)).queue("new", json!({})).remove("clusterqueue/new");
    }
    for victim in ["a", "b", "c", "d", "e"] {
        stage.workload(victim, "main", 0, 0).admit(victim).preempt(victim, "high");
    }
    stage.keeps(BOUNDED_EVICTIONS);
}

#[test]
fn a_victim_may_be_lost_to_each_of_many_preemptors_that_are_deleted() {
    let mut stage = rivals();
    for _ in 0..6 {
        wasted_preemption(&mut stage).remove("workload/high").workload("high", "main", 2, 9);
    }
    stage.keeps(BOUNDED_EVICTIONS);
}

#[test]
fn one_victim_is_not_preempted_for_one_preemptor_without_bound_while_others_progress() {
    let mut stage = rivals();
    for other in ["a", "b", "c", "d"] {
        wasted_preemption(&mut stage).workload(other, "main", 0, 0).admit(other);
    }
    stage.breaks(BOUNDED_EVICTIONS, "has been preempted 4 times for workload/high");
}

#[test]
fn a_preemptor_may_be_overtaken_for_as_long_as_work_finishes_in_its_cohort() {
    let backlog = |queue| {
        let mut stage = rivals();
        stage.queue("apart", json!({}));
        for other in ["a", "b", "c", "d"] {
            wasted_preemption(&mut stage).workload(other, queue, 0, 0).admit(other);
            stage.set(KUBELET, &format!("workload/{other}"), "Finished");
        }
        stage
    };
    backlog("main").keeps(BOUNDED_EVICTIONS);
    backlog("apart").breaks(BOUNDED_EVICTIONS, "has been preempted 4 times");
}

#[test]
fn one_fault_on_many_objects_is_listed_a_few_times_under_one_signature() {
    let mut stage = TestStage::new();
    for number in 0..20 {
        let error = Error::new(Reason::Invalid, format!("Workload \"w{number}\" is invalid: {number} is too many"));
        stage.workload(&format!("w{number}"), "main", 9, 0).refuse(KUEUE, &format!("workload/w{number}"), error);
    }
    let signatures: Vec<_> = stage.judge.violations().iter().map(|violation| &violation.signature).collect();
    assert_eq!(signatures, ["own-writes-accepted: Workload: kueue/job patch: Workload is invalid: is too many"; 3]);
}

#[test]
fn history_is_hashed_only_while_it_can_change_a_verdict() {
    let mut untouched = TestStage::new();
    let mut readmitted = untouched.workload("a", "main", 1, 0).clone();
    readmitted.admit("a").release("a");
    assert_ne!(digest(&readmitted.judge), digest(&untouched.judge));
    assert_eq!(digest(&readmitted.settle().judge), digest(&untouched.settle().judge));
}
