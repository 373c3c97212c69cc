//! The invariants about what runs, under which admission, and with which template.

use serde_json::json;

use super::stage::*;
use crate::{
    apiserver::{Error, Reason},
    judge::finding::*,
    releases::Component,
    runtime::Site,
};

fn running() -> TestStage {
    TestStage::new().running().clone()
}

/// The Job of [`running`], evicted, stopped and released, with its template as `restored` leaves it.
fn stopped(restored: serde_json::Value) -> TestStage {
    let mut stage = running();
    stage.set(KUEUE, "workload/a", "Evicted").patch(KUEUE, "job/a", json!({"spec": {"suspend": true}}));
    stage.remove("pod/a-0").remove("pod/a-1").status(MANAGER, "job/a", json!({"active": 0})).release("a");
    stage.patch(KUEUE, "job/a", json!({"spec": restored})).clone()
}

#[test]
fn kueue_starts_only_what_was_admitted() {
    running().keeps(RUNS_ONLY_WHEN_ADMITTED);
    TestStage::new().queued().start().breaks(RUNS_ONLY_WHEN_ADMITTED, "no Workload of it has been admitted");
    TestStage::new().member("a").workload("team", "main", 2, 0).ungate("a").breaks(RUNS_ONLY_WHEN_ADMITTED, "pod/a");
    TestStage::new()
        .member("a")
        .workload("team", "main", 2, 0)
        .admit("team")
        .ungate("a")
        .keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn a_start_may_come_from_a_view_just_older_than_an_eviction() {
    let mut stage = TestStage::new();
    stage.queued().admit("a").release("a").clone().start().keeps(RUNS_ONLY_WHEN_ADMITTED);
    stage.settle().start().breaks(RUNS_ONLY_WHEN_ADMITTED, "started it");
}

#[test]
fn pods_may_outlive_their_admission_only_until_the_world_is_settled() {
    let mut stage = running();
    stage.remove("workload/a").deliver().keeps(RUNS_ONLY_WHEN_ADMITTED);
    stage.clone().settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "has 2 live Pods");
    stage.delete("pod/a-0").delete("pod/a-1").settle().keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn a_pod_may_come_from_a_view_just_older_than_the_suspend() {
    let mut stage = stopped(json!({}));
    stage.pod("a-2").deliver().keeps(RUNS_ONLY_WHEN_ADMITTED);
    stage.clone().settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "has 1 live Pod");
    stage.delete("pod/a-2").settle().keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn a_job_may_have_two_workloads_while_one_replaces_the_other() {
    let mut stage = running();
    let owned = json!({"metadata": {"ownerReferences": stage.owned_by("job/a")}});
    stage.workload("b", "main", 2, 0).patch(KUEUE, "workload/b", owned).admit("b");
    stage.clone().settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "without exactly one admitted Workload");
    stage.deliver().remove("workload/a").settle().keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn a_user_may_unsuspend_or_resize_a_job_until_kueue_reacts() {
    let mut stage = TestStage::new();
    stage.queued().patch(USER, "job/a", json!({"spec": {"suspend": false}})).pod("a-0").keeps(RUNS_ONLY_WHEN_ADMITTED);
    let mut stage = running();
    stage.patch(USER, "job/a", json!({"spec": {"parallelism": 3}})).pod("a-2").keeps(RUNS_ONLY_WHEN_ADMITTED);
    stage.settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "has 3 live Pods where workload/a was admitted");
}

#[test]
fn quota_is_reclaimed_only_from_pods_that_have_ended() {
    let mut stage = running();
    stage.status(KUEUE, "workload/a", json!({"reclaimablePods": [{"name": "main", "count": 1}]}));
    stage.clone().settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "has 2 live Pods, but workload/a keeps quota for 1");
    stage.phase("a-0", "Succeeded").settle().keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn an_elastic_slice_with_quota_covers_running_pods_while_its_checks_are_open() {
    let mut stage = running();
    stage.set(KUEUE, "workload/a", "Admitted=False");
    stage.clone().settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "without exactly one admitted Workload");
    let annotations = json!({crate::api::REPLACEMENT_FOR: "default/earlier"});
    stage.patch(KUEUE, "workload/a", json!({"metadata": {"annotations": annotations}}));
    stage.settle().keeps(RUNS_ONLY_WHEN_ADMITTED);
    stage.release("a").settle().breaks(RUNS_ONLY_WHEN_ADMITTED, "without exactly one admitted Workload");
}

#[test]
fn a_pod_stays_gated_beyond_the_count_to_which_an_elastic_job_has_shrunk() {
    let mut stage = running();
    let gates = json!([{"name": "kueue.x-k8s.io/elastic-job"}]);
    stage.patch(MANAGER, "pod/a-1", json!({"spec": {"schedulingGates": gates}}));
    stage.clone().settle().breaks(ADMITTED_WORK_RUNS, "pod/a-1 is still gated");
    let sets = json!([{"name": "main", "count": 1, "template": template()}]);
    stage.patch(KUEUE, "workload/a", json!({"spec": {"podSets": sets}})).settle().keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_child_job_needs_no_workload_of_its_own() {
    let mut stage = TestStage::new();
    stage.jobset().child().patch(JOBSET, "job/a", json!({"metadata": {"labels": {crate::api::QUEUE_NAME: "main"}}}));
    stage.pod("a-0").settle().keeps(RUNS_ONLY_WHEN_ADMITTED);
    stage.keeps(FITTING_WORK_IS_ADMITTED);
}

#[test]
fn quota_is_given_up_only_after_the_job_has_reported_no_active_pods() {
    running().release("a").breaks(RUNS_ONLY_WHEN_ADMITTED, "gave up the quota of job/a");
    stopped(json!({})).keeps(RUNS_ONLY_WHEN_ADMITTED);
    let mut stage = TestStage::new();
    stage.queued().admit("a").start().pod("a-0").status(MANAGER, "job/a", json!({"active": 1}));
    stage.release("a").keeps(RUNS_ONLY_WHEN_ADMITTED);
}

#[test]
fn a_waiting_job_has_the_users_template_and_counts_once_its_stop_is_over() {
    let restored = json!({"template": {"spec": {"nodeSelector": null}}});
    stopped(restored.clone()).settle().keeps(TEMPLATE_FOLLOWS_ADMISSION);
    stopped(json!({})).deliver().keeps(TEMPLATE_FOLLOWS_ADMISSION);
    stopped(json!({})).settle().breaks(TEMPLATE_FOLLOWS_ADMISSION, r#"has nodeSelector {"pool":"default"}"#);
    let mut shrunk = stopped(restored);
    shrunk.patch(KUEUE, "job/a", json!({"spec": {"parallelism": 1}})).settle();
    shrunk.breaks(TEMPLATE_FOLLOWS_ADMISSION, "has parallelism 1 where the user set 2");
}

#[test]
fn a_suspended_child_job_may_keep_what_an_earlier_admission_added() {
    let pinned = json!({"spec": {"nodeSelector": {"pool": "default"}}});
    let replicated = |template| json!([{"name": "main", "template": {"spec": {"template": template}}}]);
    let meta = json!({"labels": {crate::api::QUEUE_NAME: "main"}});
    let set = json!({"metadata": meta, "spec": {"suspend": true, "replicatedJobs": replicated(json!({}))}});
    let mut stage = TestStage::new();
    stage.create(USER, "jobset/set", set).child().workload("a", "main", 1, 0);
    stage.patch(KUEUE, "workload/a", json!({"metadata": {"ownerReferences": stage.owned_by("jobset/set")}}));
    stage.patch(JOBSET, "job/a", json!({"spec": {"suspend": true, "template": pinned}}));
    stage.settle().keeps(TEMPLATE_FOLLOWS_ADMISSION);
    stage.patch(KUEUE, "jobset/set", json!({"spec": {"replicatedJobs": replicated(pinned)}}));
    stage.settle().breaks(TEMPLATE_FOLLOWS_ADMISSION, "jobset/set has nodeSelector");
}

#[test]
fn a_waiting_workload_describes_the_users_template() {
    let mut stage = TestStage::new();
    stage.queued().patch(USER, "job/a", json!({"spec": {"parallelism": 1}})).settle();
    stage.breaks(TEMPLATE_FOLLOWS_ADMISSION, "workload/a has count 2 where the user set 1");
}

#[test]
fn a_pod_has_what_this_admission_adds_and_nothing_of_another_flavor() {
    let with = |patch| {
        let mut stage = running();
        stage.create(USER, "resourceflavor/spot", json!({"spec": {"nodeLabels": {"spot": "yes"}}}));
        stage.patch(MANAGER, "pod/a-0", patch).settle().clone()
    };
    with(json!({"metadata": {"labels": {"job-name": "a"}}})).keeps(TEMPLATE_FOLLOWS_ADMISSION);
    with(json!({"spec": {"nodeSelector": null}})).breaks(TEMPLATE_FOLLOWS_ADMISSION, "lacks the nodeSelector pool");
    with(json!({"spec": {"nodeSelector": {"spot": "yes"}}})).breaks(TEMPLATE_FOLLOWS_ADMISSION, "another flavor's");
}

#[test]
fn a_flavor_edited_after_the_admission_says_nothing_of_its_pods() {
    let edit = json!({"metadata": {"generation": 2}, "spec": {"nodeLabels": {"pool": "other"}}});
    running().patch(USER, "resourceflavor/default", edit).settle().keeps(TEMPLATE_FOLLOWS_ADMISSION);
}

#[test]
fn an_admitted_job_is_unsuspended_and_its_pods_ungated() {
    running().keeps(ADMITTED_WORK_RUNS);
    TestStage::new().queued().admit("a").settle().breaks(ADMITTED_WORK_RUNS, "job/a is still suspended");
    let mut stage = TestStage::new();
    stage.member("a").workload("team", "main", 2, 0).admit("team").settle().breaks(ADMITTED_WORK_RUNS, "still gated");
}

#[test]
fn a_job_waits_while_its_admission_checks_are_open_or_it_is_evicted() {
    for conditions in ["Admitted=False", "Evicted"] {
        TestStage::new().queued().admit("a").set(KUEUE, "workload/a", conditions).settle().keeps(ADMITTED_WORK_RUNS);
    }
}

#[test]
fn a_job_has_as_many_active_pods_as_it_has_work_for() {
    let with = |spec| TestStage::new().job(spec).pod("a-0").settle().clone();
    with(json!({})).breaks(ADMITTED_WORK_RUNS, "has 1 active Pod and should have 2");
    with(json!({"suspend": true})).breaks(ADMITTED_WORK_RUNS, "should have 0");
    with(json!({"completions": 1})).keeps(ADMITTED_WORK_RUNS);
    with(json!({"managedBy": "example.com/other"})).keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_pod_that_cannot_be_scheduled_is_active_all_the_same() {
    TestStage::new().job(json!({})).pod("a-0").pod("a-1").phase("a-1", "Pending").finish().keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_job_waits_out_the_backoff_of_its_own_failures_and_no_longer() {
    let mut stage = TestStage::new();
    stage.job(json!({})).pod("a-0").pod("a-1").phase("a-1", "Failed").pass(9.0).settle().keeps(ADMITTED_WORK_RUNS);
    stage.pass(5.0).phase("a-0", "Failed").pass(19.0).settle().keeps(ADMITTED_WORK_RUNS);
    stage.pass(9.0).remove("pod/a-0").settle().breaks(ADMITTED_WORK_RUNS, "has 0 active Pods");
}

#[test]
fn a_restart_may_cut_a_backoff_short() {
    let mut stage = TestStage::new();
    stage.job(json!({})).pod("a-0").pod("a-1").phase("a-1", "Failed").pass(1.0).pod("a-2");
    stage.status(MANAGER, "job/a", json!({"active": 2, "failed": 1})).finish().keeps(TIMERS_FIRE);
    stage.keeps(STATUS_CONVERGES);
}

#[test]
fn a_job_may_wait_for_a_terminating_pod_and_a_work_queue_for_nothing() {
    let after = |spec| TestStage::new().job(spec).pod("a-0").pod("a-1").delete("pod/a-1").pass(99.0).settle().clone();
    after(json!({"podReplacementPolicy": "Failed"})).keeps(ADMITTED_WORK_RUNS);
    after(json!({})).breaks(ADMITTED_WORK_RUNS, "should have 2");
    let mut stage = TestStage::new();
    stage.job(json!({"completions": null})).pod("a-0").pod("a-1").phase("a-1", "Succeeded").settle();
    stage.keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_jobset_has_its_first_jobs_whatever_its_start_order() {
    TestStage::new().jobset().settle().breaks(ADMITTED_WORK_RUNS, "jobset/set has 0 Jobs");
    let in_order = json!({"spec": {"startupPolicy": {"startupPolicyOrder": "InOrder"}}});
    TestStage::new().jobset().patch(USER, "jobset/set", in_order).settle().breaks(ADMITTED_WORK_RUNS, "has 0 Jobs");
    let suspend = json!({"spec": {"suspend": true}});
    TestStage::new()
        .jobset()
        .child()
        .patch(USER, "jobset/set", suspend)
        .settle()
        .breaks(ADMITTED_WORK_RUNS, "job/a is not");
}

#[test]
fn no_pods_are_demanded_of_a_stopped_controller_manager() {
    let mut stage = TestStage::new();
    stage
        .job(json!({}))
        .world(|world| world.stop(Site::HOME, Component::ControllerManager))
        .finish()
        .keeps(ADMITTED_WORK_RUNS);
}

#[test]
fn a_job_does_not_wait_out_its_predecessors_backoff() {
    let mut stage = TestStage::new();
    stage.job(json!({})).pod("a-0").phase("a-0", "Failed").remove("job/a").job(json!({}));
    stage.clone().pod("b-0").pod("b-1").settle().keeps(IDENTITY_ISOLATION);
    stage.settle().breaks(IDENTITY_ISOLATION, "took the name of another Job");
    TestStage::new().job(json!({})).settle().keeps(IDENTITY_ISOLATION);
}

#[test]
fn a_jobset_does_not_finish_on_its_predecessors_jobs() {
    let mut stage = TestStage::new();
    stage.jobset().child().set(MANAGER, "job/a", "Complete").remove("jobset/set").jobset();
    stage.clone().set(JOBSET, "jobset/set", "Completed").breaks(IDENTITY_ISOLATION, "another JobSet");
    let taken = Error::new(Reason::AlreadyExists, "exists");
    stage.refuse(JOBSET, "job/a", taken).remove("job/a").child().set(MANAGER, "job/a", "Complete");
    stage.set(JOBSET, "jobset/set", "Completed").keeps(IDENTITY_ISOLATION);
}

#[test]
fn a_job_does_not_start_under_its_predecessors_workload() {
    let mut stage = running();
    stage.remove("job/a").job(json!({"suspend": true})).start().breaks(IDENTITY_ISOLATION, "an earlier Job");
}

#[test]
fn a_write_that_was_aimed_at_the_predecessor_may_fail() {
    let mut stage = TestStage::new();
    stage.job(json!({})).pod("a-0").phase("a-0", "Succeeded").remove("job/a").job(json!({}));
    let late = Some(stage.patched("job/a", json!({"status": {"succeeded": 1}})));
    stage.clone().write(MANAGER, key("job/a"), late, |_| {}).breaks(IDENTITY_ISOLATION, "1 succeeded Pod");
    let conflict = Error::new(Reason::Conflict, "Precondition failed: UID in precondition");
    stage.refuse(MANAGER, "job/a", conflict).pod("b-0").pod("b-1").status(MANAGER, "job/a", json!({"active": 2}));
    stage.settle().keeps(IDENTITY_ISOLATION);
}

#[test]
fn an_adopted_pod_counts_for_its_new_job() {
    let mut stage = TestStage::new();
    stage.job(json!({})).pod("a-0").phase("a-0", "Succeeded").remove("job/a").job(json!({}));
    stage.clone().status(MANAGER, "job/a", json!({"succeeded": 1})).breaks(IDENTITY_ISOLATION, "1 succeeded Pod");
    let adopted = json!({"metadata": {"ownerReferences": stage.owned_by("job/a")}});
    stage.patch(MANAGER, "pod/a-0", adopted).status(MANAGER, "job/a", json!({"succeeded": 1}));
    stage.keeps(IDENTITY_ISOLATION);
}

#[test]
fn a_pod_loses_its_tracking_finalizer_once_it_has_ended_or_its_job_is_gone() {
    let with = |spec| TestStage::new().job(spec).pod("a-0").clone();
    with(json!({})).settle().keeps(FINALIZERS_DRAIN);
    with(json!({})).remove("job/a").settle().breaks(FINALIZERS_DRAIN, "its Job is gone");
    with(json!({})).phase("a-0", "Failed").settle().breaks(FINALIZERS_DRAIN, "can be counted");
    with(json!({"backoffLimitPerIndex": 1})).phase("a-0", "Failed").settle().keeps(FINALIZERS_DRAIN);
    let foreign = json!({"metadata": {"finalizers": ["example.com/keep"]}});
    with(json!({})).patch(USER, "pod/a-0", foreign).remove("job/a").settle().keeps(FINALIZERS_DRAIN);
}

#[test]
fn a_group_member_keeps_its_finalizer_until_the_group_is_finished() {
    for phase in ["Succeeded", "Failed"] {
        let mut stage = TestStage::new();
        stage.member("a").workload("team", "main", 2, 0).phase("a", phase).settle().keeps(FINALIZERS_DRAIN);
        stage.set(KUEUE, "workload/team", "Finished").settle().breaks(FINALIZERS_DRAIN, "its Workload is finished");
    }
}

#[test]
fn a_workload_loses_its_finalizer_once_it_is_finished() {
    let mut stage = running();
    stage.patch(KUEUE, "workload/a", json!({"metadata": {"finalizers": [crate::api::RESOURCE_IN_USE]}})).settle();
    stage.keeps(FINALIZERS_DRAIN);
    stage.set(USER, "workload/a", "Finished").settle().breaks(FINALIZERS_DRAIN, "it is finished");
}

#[test]
fn a_job_deleted_in_the_foreground_goes_with_its_last_pod() {
    let mut stage = TestStage::new();
    stage.job(json!({})).pod("a-0").patch(USER, "job/a", json!({"metadata": {"finalizers": ["foregroundDeletion"]}}));
    stage.delete("job/a").settle().keeps(FINALIZERS_DRAIN);
    stage.remove("pod/a-0").settle().breaks(FINALIZERS_DRAIN, "no dependents left");
}
