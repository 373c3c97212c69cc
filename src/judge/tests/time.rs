//! The invariant about time limits.

use serde_json::json;

use super::stage::*;
use crate::{judge::finding::TIMERS_FIRE, releases::Component, runtime::Site};

/// A running Job with a deadline of a minute.
fn limited() -> TestStage {
    let mut stage = TestStage::new();
    let started = json!({"startTime": stage.stamp(0)});
    stage.job(json!({"activeDeadlineSeconds": 60})).status(MANAGER, "job/a", started).clone()
}

fn unready() -> TestStage {
    TestStage::new().kueue(Some(waits_for_pods()), None).running().clone()
}

#[test]
fn a_deadline_with_no_timer_never_takes_effect() {
    limited().settle().keeps(TIMERS_FIRE);
    limited().finish().breaks(TIMERS_FIRE, "active deadline of job/a is due at 60s and never takes effect");
}

#[test]
fn a_deadline_does_not_wait_for_an_unrelated_event() {
    let fails_after =
        |seconds| limited().settle().pass(seconds).set(MANAGER, "job/a", "FailureTarget").finish().clone();
    fails_after(61.0).keeps(TIMERS_FIRE);
    fails_after(600.0).breaks(TIMERS_FIRE, "had not taken effect by 600");
}

#[test]
fn a_limit_may_be_late_by_as_long_as_the_run_was_unsettled_or_its_controller_down() {
    limited().pass(90.0).set(MANAGER, "job/a", "FailureTarget").finish().keeps(TIMERS_FIRE);
    limited().pass(90.0).settle().breaks(TIMERS_FIRE, "was due at 60s");
    limited()
        .world(|world| world.stop(Site::HOME, Component::ControllerManager))
        .pass(90.0)
        .finish()
        .keeps(TIMERS_FIRE);
}

#[test]
fn a_deadline_rests_while_the_job_is_suspended_and_restarts_on_resume() {
    let mut stage = limited();
    stage.patch(USER, "job/a", json!({"spec": {"suspend": true}})).settle().pass(90.0).settle();
    let resumed = json!({"spec": {"suspend": false}, "status": {"startTime": stage.stamp(0)}});
    stage.patch(MANAGER, "job/a", resumed).settle().pass(30.0).settle().keeps(TIMERS_FIRE);
}

#[test]
fn a_pods_ready_timeout_is_neither_early_nor_late() {
    let evicted_after = |seconds| unready().pass(seconds).set(KUEUE, "workload/a", "Evicted:PodsReadyTimeout").clone();
    evicted_after(60.0).finish().keeps(TIMERS_FIRE);
    evicted_after(30.0).breaks(TIMERS_FIRE, "although it runs until 60s");
    unready().finish().breaks(TIMERS_FIRE, "PodsReady timeout of workload/a");
    unready().set(KUEUE, "workload/a", "PodsReady").finish().keeps(TIMERS_FIRE);
}

#[test]
fn a_limit_runs_from_a_time_that_is_rounded_to_the_second() {
    let evicted_after = |seconds| {
        let mut stage = TestStage::new();
        stage.pass(0.9).kueue(Some(waits_for_pods()), None).running().pass(seconds);
        stage.set(KUEUE, "workload/a", "Evicted:PodsReadyTimeout").clone()
    };
    evicted_after(59.2).keeps(TIMERS_FIRE);
    evicted_after(57.0).breaks(TIMERS_FIRE, "although it runs until 60s");
}

#[test]
fn a_requeue_backoff_has_the_jitter_that_its_stored_time_has() {
    let mut stage = TestStage::new();
    let backoff = json!({"requeueState": {"count": 1, "requeueAt": stage.stamp(70)}});
    stage.kueue(Some(waits_for_pods()), None).workload("a", "main", 3, 0).status(KUEUE, "workload/a", backoff);
    stage.set(KUEUE, "workload/a", "Requeued=False:PodsReadyTimeout").pass(69.0).settle().keeps(TIMERS_FIRE);
    stage.pass(9.0).settle().breaks(TIMERS_FIRE, "requeue backoff");
}

#[test]
fn a_requeue_backoff_ends() {
    let mut stage = TestStage::new();
    let backoff = json!({"requeueState": {"requeueAt": stage.stamp(60)}});
    stage.workload("a", "main", 3, 0).status(KUEUE, "workload/a", backoff);
    stage.set(KUEUE, "workload/a", "Requeued=False:PodsReadyTimeout");
    stage.clone().finish().breaks(TIMERS_FIRE, "requeue backoff");
    stage.clone().set(KUEUE, "workload/a", "Requeued:BackoffFinished").breaks(TIMERS_FIRE, "runs until 60s");
    stage.clone().admit("a").breaks(TIMERS_FIRE, "runs until 60s");
    stage.pass(60.0).set(KUEUE, "workload/a", "Requeued:BackoffFinished").finish().keeps(TIMERS_FIRE);
}

#[test]
fn a_finished_job_is_deleted_when_its_time_to_live_is_over() {
    let mut stage = TestStage::new();
    stage.job(json!({"ttlSecondsAfterFinished": 60})).set(USER, "job/a", "Complete");
    stage.clone().finish().breaks(TIMERS_FIRE, "time to live");
    stage.clone().write(MANAGER, key("job/a"), None, |_| {}).breaks(TIMERS_FIRE, "runs until 60s");
    stage.pass(60.0).write(MANAGER, key("job/a"), None, |_| {}).finish().keeps(TIMERS_FIRE);
}
