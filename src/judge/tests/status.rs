//! The invariants about what a status says, and about what a write may undo.

use std::sync::Arc;

use serde_json::{Value, json};

use super::stage::*;
use crate::{
    apiserver::{Body, Edit, Error, Lock, Reason},
    events::Actor,
    judge::finding::*,
};

/// A Job whose first Pod is in this phase and whose second runs.
fn job_with(phase: &str, spec: Value) -> TestStage {
    TestStage::new().job(spec).pod("a-0").pod("a-1").phase("a-0", phase).clone()
}

fn reporting(phase: &str, status: Value) -> TestStage {
    job_with(phase, json!({})).status(MANAGER, "job/a", status).clone()
}

fn completed() -> TestStage {
    let mut stage = job_with("Succeeded", json!({}));
    stage.phase("a-1", "Succeeded").status(MANAGER, "job/a", json!({"succeeded": 2}));
    stage.set(MANAGER, "job/a", "SuccessCriteriaMet").set(MANAGER, "job/a", "Complete").clone()
}

/// Kueue reads an object, `rival` patches it, and Kueue's unlocked patch lands.
fn raced(stage: &mut TestStage, object: &str, (rival, first): (Actor, Value), second: Value) -> TestStage {
    let edit = Edit { basis: stage.get(object), lock: Lock::None, apply: Arc::new(|_| {}) };
    let written = stage.patch(rival, object, first).patched(object, second);
    stage.write(KUEUE, key(object), Some(written), |exchange| exchange.request.body = Body::Edit(edit)).clone()
}

#[test]
fn a_pod_is_counted_at_most_once() {
    reporting("Succeeded", json!({"succeeded": 1})).keeps(PODS_COUNTED_ONCE);
    reporting("Succeeded", json!({"uncountedTerminatedPods": {"succeeded": ["uid"]}})).keeps(PODS_COUNTED_ONCE);
    let twice = json!({"succeeded": 1, "uncountedTerminatedPods": {"succeeded": ["uid"]}});
    reporting("Succeeded", twice).breaks(PODS_COUNTED_ONCE, "counts 2 succeeded Pods, although only 1");
    reporting("Failed", json!({"failed": 2})).breaks(PODS_COUNTED_ONCE, "counts 2 failed Pods");
}

#[test]
fn a_pod_counts_as_failed_once_it_is_deleted_or_its_job_fails_whatever_its_exit() {
    let mut stage = job_with("Running", json!({}));
    stage.delete("pod/a-0").phase("a-0", "Succeeded").status(MANAGER, "job/a", json!({"failed": 1}));
    stage.keeps(PODS_COUNTED_ONCE);
    let mut stage = job_with("Failed", json!({"backoffLimit": 0}));
    stage
        .set(MANAGER, "job/a", "FailureTarget")
        .status(MANAGER, "job/a", json!({"failed": 2}))
        .keeps(PODS_COUNTED_ONCE);
}

#[test]
fn a_finished_job_has_counted_each_pod_that_is_not_exempt() {
    let finish = |stage: &mut TestStage| {
        stage.phase("a-1", "Succeeded").status(MANAGER, "job/a", json!({"succeeded": 1}));
        stage.set(MANAGER, "job/a", "Complete").clone()
    };
    finish(&mut job_with("Failed", json!({"completions": 1}))).breaks(PODS_COUNTED_ONCE, "with 1 counted");
    finish(job_with("Failed", json!({"completions": 1})).delete("pod/a-0")).keeps(PODS_COUNTED_ONCE);
    finish(&mut job_with("Failed", json!({"completions": 1, "podFailurePolicy": {}}))).keeps(PODS_COUNTED_ONCE);
}

#[test]
fn a_pod_may_stay_in_the_uncounted_list_after_its_finalizer_is_gone() {
    let mut stage = job_with("Succeeded", json!({}));
    stage.remove("pod/a-0").status(MANAGER, "job/a", json!({"uncountedTerminatedPods": {"succeeded": ["uid"]}}));
    stage.keeps(PODS_COUNTED_ONCE);
    stage.settle().keeps(PODS_COUNTED_ONCE);
}

#[test]
fn an_index_is_counted_once_and_is_forgotten_when_the_job_shrinks() {
    let finish = |indexes: [&str; 2], completions| {
        let mut stage = job_with("Succeeded", json!({"completionMode": "Indexed"}));
        for (pod, index) in ["pod/a-0", "pod/a-1"].into_iter().zip(indexes) {
            stage.patch(MANAGER, pod, json!({"metadata": {"annotations": {crate::api::COMPLETION_INDEX: index}}}));
        }
        stage.phase("a-1", "Succeeded").patch(USER, "job/a", json!({"spec": {"completions": completions}}));
        stage.status(MANAGER, "job/a", json!({"succeeded": 1})).set(MANAGER, "job/a", "Complete").clone()
    };
    finish(["0", "1"], 2).breaks(PODS_COUNTED_ONCE, "with 1 counted");
    finish(["0", "0"], 2).keeps(PODS_COUNTED_ONCE);
    finish(["0", "1"], 1).keeps(PODS_COUNTED_ONCE);
}

#[test]
fn counts_that_a_user_has_edited_are_not_the_controllers() {
    let mut stage = job_with("Running", json!({}));
    stage.status(USER, "job/a", json!({"succeeded": 1})).status(MANAGER, "job/a", json!({"active": 2}));
    stage.keeps(PODS_COUNTED_ONCE);
}

#[test]
fn an_outcome_needs_its_stated_cause() {
    completed().keeps(FINISHED_IS_TRUE_AND_FINAL);
    let after = |phase, spec, outcome| job_with(phase, spec).set(MANAGER, "job/a", outcome).clone();
    after("Succeeded", json!({}), "Complete").breaks(FINISHED_IS_TRUE_AND_FINAL, "only 1 of 2 Pods had succeeded");
    after("Failed", json!({}), "Failed:BackoffLimitExceeded").breaks(FINISHED_IS_TRUE_AND_FINAL, "only 1 of the 7");
    after("Failed", json!({"backoffLimit": 0}), "Failed:BackoffLimitExceeded").keeps(FINISHED_IS_TRUE_AND_FINAL);
    after("Running", json!({}), "Failed:DeadlineExceeded").breaks(FINISHED_IS_TRUE_AND_FINAL, "had not passed");
}

#[test]
fn a_job_may_fail_beside_a_terminating_pod_or_although_it_has_enough_successes() {
    let mut stage = job_with("Failed", json!({"backoffLimit": 0, "completions": 1}));
    let fail = |stage: &mut TestStage| stage.set(MANAGER, "job/a", "Failed:BackoffLimitExceeded").finish().clone();
    fail(stage.clone().delete("pod/a-1")).keeps(FINISHED_IS_TRUE_AND_FINAL);
    fail(stage.phase("a-1", "Succeeded")).keeps(FINISHED_IS_TRUE_AND_FINAL);
}

#[test]
fn a_finished_mpijob_may_keep_its_workers_but_gets_no_new_one() {
    let mut stage = TestStage::new();
    stage.create(USER, "mpijob/a", json!({}));
    let owned = json!({"metadata": {"ownerReferences": stage.owned_by("mpijob/a")}});
    stage.create(MPI, "job/launcher", owned.clone()).create(MPI, "pod/a-0", owned.clone()).phase("a-0", "Running");
    let launcher = json!({"metadata": {"ownerReferences": stage.owned_by("job/launcher")}});
    stage.create(MANAGER, "pod/launcher", launcher).phase("launcher", "Succeeded");
    stage.set(MANAGER, "job/launcher", "Complete").set(MPI, "mpijob/a", "Succeeded").settle();
    stage.keeps(FINISHED_IS_TRUE_AND_FINAL);
    stage.create(MPI, "pod/a-1", owned).breaks(FINISHED_IS_TRUE_AND_FINAL, "had itself stored Succeeded=True");
}

#[test]
fn a_workload_finishes_after_its_job_has_finished_or_gone() {
    let finish = |stage: &mut TestStage, reason| stage.set(KUEUE, "workload/a", reason).clone();
    finish(TestStage::new().queued(), "Finished:OwnerNotFound").breaks(FINISHED_IS_TRUE_AND_FINAL, "job/a has existed");
    finish(TestStage::new().queued().remove("job/a"), "Finished:OwnerNotFound").keeps(FINISHED_IS_TRUE_AND_FINAL);
    finish(TestStage::new().running(), "Finished:Succeeded")
        .breaks(FINISHED_IS_TRUE_AND_FINAL, "job/a is not finished");
    finish(TestStage::new().running().set(USER, "job/a", "Complete"), "Finished:Succeeded")
        .keeps(FINISHED_IS_TRUE_AND_FINAL);
}

#[test]
fn an_outcome_is_never_removed_or_contradicted() {
    completed().set(MANAGER, "job/a", "Complete=False").breaks(FINISHED_IS_TRUE_AND_FINAL, "took back Complete=True");
    completed().set(MANAGER, "job/a", "Failed").breaks(FINISHED_IS_TRUE_AND_FINAL, "beside Failed=True");
    let mut stage = TestStage::new();
    stage.create(USER, "mpijob/a", json!({})).set(USER, "mpijob/a", "Succeeded").set(MPI, "mpijob/a", "Running");
    stage.breaks(FINISHED_IS_TRUE_AND_FINAL, "Succeeded=True beside Running=True");
}

#[test]
fn a_finished_job_gets_no_further_pod_but_an_unfinished_one_may_get_a_surplus() {
    completed().pod("a-2").breaks(FINISHED_IS_TRUE_AND_FINAL, "had itself stored Complete=True");
    job_with("Running", json!({})).pod("a-2").keeps(FINISHED_IS_TRUE_AND_FINAL);
}

#[test]
fn a_surplus_pod_is_noted_and_a_replacement_is_not() {
    let note = |stage: &mut TestStage| stage.pod("a-2").judge.note().map(str::to_owned);
    assert!(note(&mut job_with("Running", json!({}))).unwrap().contains("3 active Pods where it needed 2"));
    assert!(note(&mut job_with("Succeeded", json!({}))).unwrap().contains("2 active Pods where it needed 1"));
    assert_eq!(note(&mut job_with("Succeeded", json!({"completions": 3}))), None);
    assert_eq!(note(&mut job_with("Failed", json!({}))), None);
    assert_eq!(note(job_with("Running", json!({})).delete("pod/a-0")), None);
    let orphaned = json!({"metadata": {"ownerReferences": null}});
    assert_eq!(note(job_with("Running", json!({})).patch(MANAGER, "pod/a-0", orphaned)), None);
}

#[test]
fn a_patch_keeps_the_finalizers_that_its_author_had_not_seen() {
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    let race = |seen, stored, written| {
        let mut stage = TestStage::new();
        raced(stage.create(USER, "pod/a", finalizers(seen)), "pod/a", (USER, finalizers(stored)), finalizers(written))
    };
    race(&["own"], &["own", "other"], &["other"]).keeps(NO_LOST_UPDATE);
    race(&["own"], &["own", "other"], &[]).breaks(NO_LOST_UPDATE, "removed the finalizer other");
    race(&["own", "other"], &["own"], &["other"]).breaks(NO_LOST_UPDATE, "put back the finalizer other");
}

#[test]
fn kueue_may_overtake_its_own_writes_but_not_those_of_others() {
    let finished = json!({"status": {"conditions": [{"type": "Finished", "status": "True"}]}});
    let race = |rival| {
        let erased = json!({"status": {"conditions": null}});
        raced(TestStage::new().workload("a", "main", 1, 0), "workload/a", (rival, finished.clone()), erased)
    };
    race(SCHEDULER).keeps(NO_LOST_UPDATE);
    race(USER).breaks(NO_LOST_UPDATE, "reverted the condition Finished");
}

#[test]
fn kueue_may_stop_a_job_and_clear_its_start_time_over_writes_that_it_has_not_seen() {
    let mut stage = TestStage::new();
    let started = json!({"status": {"startTime": stage.stamp(0)}});
    let stop = json!({"spec": {"suspend": true, "parallelism": 1}, "status": {"startTime": null}});
    raced(stage.running(), "job/a", (MANAGER, started), stop).keeps(NO_LOST_UPDATE);
}

#[test]
fn a_new_admission_may_reset_an_eviction_that_it_has_seen() {
    let mut stage = TestStage::new();
    stage.workload("a", "main", 1, 0).set(USER, "workload/a", "Evicted");
    let admission = json!({"status": {"conditions": stage.conditions("workload/a", "QuotaReserved Evicted=False")}});
    raced(&mut stage, "workload/a", (USER, json!({"spec": {"priority": 1}})), admission).keeps(NO_LOST_UPDATE);
}

#[test]
fn the_api_server_may_drop_a_field_that_a_client_has_sent() {
    let mut stage = TestStage::new();
    let sent = stage.job(json!({"novel": true})).get("job/a");
    let (meant, stored) = (Some(sent.clone()), stage.patched("job/a", json!({"spec": {"novel": null}})));
    stage.write(KUEUE, key("job/a"), Some(stored), |it| it.request.body = Body::Update { sent, meant });
    stage.keeps(NO_LOST_UPDATE);
}

#[test]
fn a_conflict_loses_nothing() {
    let conflict = Error::new(Reason::Conflict, "stale");
    TestStage::new().running().refuse(KUEUE, "pod/a-0", conflict).keeps(NO_LOST_UPDATE);
}

#[test]
fn a_webhook_may_add_and_change_fields_but_not_drop_them() {
    let rewritten = |answer| {
        let mut stage = TestStage::new();
        let asked = stage.job(json!({"novel": true})).get("job/a");
        let answered = stage.patched("job/a", json!({"spec": answer}));
        let rewrite = ("mjob.kb.io".into(), asked, answered.clone());
        stage
            .write(USER, key("job/a"), Some(answered), |exchange| {
                exchange.workings.get_or_insert_default().rewrites.push(rewrite)
            })
            .clone()
    };
    rewritten(json!({"suspend": true, "managedBy": "example.com/other"})).keeps(NO_LOST_UPDATE);
    rewritten(json!({"suspend": true, "novel": null})).breaks(NO_LOST_UPDATE, "mjob.kb.io removed spec.novel");
}

#[test]
fn an_old_client_may_not_erase_a_field_that_it_does_not_know() {
    let mut stage = TestStage::new();
    let meant = Some(stage.job(json!({"novel": true})).get("job/a"));
    let sent = stage.patched("job/a", json!({"spec": {"novel": null}}));
    stage.clone().write(KUEUE, key("job/a"), Some(sent.clone()), |_| {}).keeps(NO_LOST_UPDATE);
    stage.write(KUEUE, key("job/a"), Some(sent.clone()), |it| it.request.body = Body::Update { sent, meant });
    stage.breaks(NO_LOST_UPDATE, "erased spec.novel");
}

#[test]
fn counts_may_be_old_but_not_invented() {
    reporting("Failed", json!({"active": 2, "ready": 2})).keeps(STATUS_IS_TRUTHFUL);
    reporting("Running", json!({"active": 3})).breaks(STATUS_IS_TRUTHFUL, "counts 3 active Pods");
}

#[test]
fn a_suspension_may_show_late_or_be_over_before_it_shows() {
    let suspend = |is_suspended: bool| json!({"spec": {"suspend": is_suspended}});
    let mut stage = job_with("Running", json!({}));
    stage.patch(USER, "job/a", suspend(true)).status(MANAGER, "job/a", json!({"active": 2})).deliver();
    stage.clone().settle().breaks(STATUS_CONVERGES, "does not show Suspended=True");
    stage.patch(USER, "job/a", suspend(false)).settle().keeps(STATUS_CONVERGES);
    stage.keeps(STATUS_IS_TRUTHFUL);
}

#[test]
fn active_may_count_a_pod_just_created_and_leave_out_one_just_deleted() {
    reporting("Pending", json!({"active": 2})).keeps(STATUS_IS_TRUTHFUL);
    let mut stage = job_with("Running", json!({}));
    stage.delete("pod/a-0").status(MANAGER, "job/a", json!({"active": 1, "ready": 1})).keeps(STATUS_IS_TRUTHFUL);
}

#[test]
fn ready_exceeds_active_only_by_pods_just_deleted() {
    let status = json!({"active": 0, "ready": 2});
    reporting("Running", status.clone()).breaks(STATUS_IS_TRUTHFUL, "0 active Pods and 2 ready");
    let mut stage = job_with("Running", json!({}));
    stage.delete("pod/a-0").delete("pod/a-1").status(MANAGER, "job/a", status).keeps(STATUS_IS_TRUTHFUL);
}

#[test]
fn pods_ready_needs_the_whole_admitted_count_to_have_been_ready() {
    let mut stage = TestStage::new();
    stage.member("a").workload("team", "main", 2, 0).admit("team").phase("a", "Running");
    stage.clone().set(KUEUE, "workload/team", "PodsReady").breaks(STATUS_IS_TRUTHFUL, "only 1 of the 2 Pods");
    stage.member("b").phase("b", "Running").phase("b", "Failed").set(KUEUE, "workload/team", "PodsReady");
    stage.settle().keeps(STATUS_IS_TRUTHFUL);
}

#[test]
fn a_jobs_status_catches_up_by_the_time_the_world_is_settled() {
    reporting("Running", json!({"active": 2, "ready": 2})).settle().keeps(STATUS_CONVERGES);
    let mut stage = reporting("Running", json!({"active": 2, "ready": 1}));
    stage.deliver().keeps(STATUS_CONVERGES);
    stage.settle().breaks(STATUS_CONVERGES, "shows 1 in status.ready, where there are 2");
    TestStage::new().job(json!({"suspend": true})).settle().breaks(STATUS_CONVERGES, "does not show Suspended=True");
}

#[test]
fn a_conditions_time_and_message_need_not_converge() {
    let mut stage = TestStage::new();
    let later = stage.stamp(99);
    let odd = json!([{"type": "Suspended", "status": "True", "message": "?", "lastTransitionTime": later}]);
    stage.job(json!({"suspend": true})).status(MANAGER, "job/a", json!({"conditions": odd})).settle();
    stage.keeps(STATUS_CONVERGES);
}

#[test]
fn a_job_that_meets_its_criteria_is_finished_once_its_pods_have_stopped() {
    let mut stage = job_with("Failed", json!({"backoffLimit": 0}));
    stage.delete("pod/a-1").status(MANAGER, "job/a", json!({"failed": 1})).settle().keeps(STATUS_CONVERGES);
    stage.phase("a-1", "Failed").settle().breaks(STATUS_CONVERGES, "its backoff limit is exceeded");
    let mut stage = TestStage::new();
    stage.jobset().child().set(MANAGER, "job/a", "Complete").settle().breaks(STATUS_CONVERGES, "jobset/set is not");
}

#[test]
fn counts_are_frozen_at_the_finish_and_the_workload_follows_it() {
    let mut stage = TestStage::new();
    stage.running().remove("pod/a-0").set(USER, "job/a", "Complete");
    stage.clone().set(KUEUE, "workload/a", "Finished").settle().keeps(STATUS_CONVERGES);
    stage.settle().breaks(STATUS_CONVERGES, "workload/a is not finished, although job/a is");
}

#[test]
fn a_deactivated_or_drained_holder_is_evicted() {
    let after = |object, spec| TestStage::new().running().patch(USER, object, json!({"spec": spec})).settle().clone();
    after("workload/a", json!({"active": false})).breaks(STATUS_CONVERGES, "it is deactivated");
    after("localqueue/main", json!({"stopPolicy": "HoldAndDrain"})).breaks(STATUS_CONVERGES, "being drained");
    let mut held = TestStage::new();
    held.running().patch(USER, "localqueue/main", json!({"spec": {"stopPolicy": "Hold"}}));
    held.set(KUEUE, "localqueue/main", "Active=False").settle().keeps(STATUS_CONVERGES);
}

#[test]
fn a_stuck_state_names_the_failed_write_that_was_never_retried() {
    let mut stage = job_with("Running", json!({}));
    stage.refuse(MANAGER, "job/a", Error::new(Reason::Injected, "timed out")).settle();
    stage.breaks(STATUS_CONVERGES, "\"patch job/a\" by controller-manager/job failed and was never sent again");
}
