//! Validation of a write to a Job's status: `getStatusValidationOptions` and `ValidateJobStatusUpdate`.

use std::collections::BTreeSet;

use super::{
    indexes,
    value::{Json, non_negative},
};
use crate::{
    api::{Job, JobSpec, JobStatus},
    apiserver::FieldErrors,
    releases::{Api, K8sGate, Release},
};

const COMPLETE: &str = "Complete";
const FAILED: &str = "Failed";
const FAILURE_TARGET: &str = "FailureTarget";
const CRITERIA_MET: &str = "SuccessCriteriaMet";

/// One write. Most rules are checked only when it changes a field that they concern.
struct Write<'a> {
    release: &'a Release,
    spec: &'a JobSpec,
    old: &'a JobStatus,
    new: &'a JobStatus,
}

pub fn validate(release: &Release, old: &Job, new: &Job, errors: &mut FieldErrors) {
    let write = Write { release, spec: &new.spec, old: &old.status, new: &new.status };
    write.check_counts(errors);
    if release.has(K8sGate::JobManagedBy) {
        write.check_conditions(errors);
        write.check_completion_time(errors);
        if new.is_finished() {
            write.check_finished(!old.is_finished(), errors);
        }
        write.check_indexes(errors);
        write.check_progress(errors);
        write.check_start_time(errors);
    }
    if release.has(Api::SuccessCriteriaChecked) {
        write.check_success_criteria(errors);
    }
}

fn refuse_conditions(detail: impl std::fmt::Display, errors: &mut FieldErrors) {
    errors.push("status.conditions", "Invalid value", detail);
}

impl Write<'_> {
    fn is(&self, condition: &str) -> bool {
        self.new.conditions.is_true(condition)
    }

    fn was(&self, condition: &str) -> bool {
        self.old.conditions.is_true(condition)
    }

    fn changes(&self, condition: &str) -> bool {
        self.was(condition) != self.is(condition)
    }

    fn wording(&self, first: &'static str, later: &'static str) -> &'static str {
        if self.release.has(Api::StatusRefusalsReworded) { later } else { first }
    }

    fn check_counts(&self, errors: &mut FieldErrors) {
        let new = self.new;
        non_negative("status.active", Some(new.active), errors);
        non_negative("status.succeeded", Some(new.succeeded), errors);
        non_negative("status.failed", Some(new.failed), errors);
        non_negative("status.ready", new.ready, errors);
        non_negative("status.terminating", new.terminating, errors);
        let Some(uncounted) = &new.uncounted_terminated_pods else { return };
        let mut seen = BTreeSet::new();
        for (field, list) in [("succeeded", &uncounted.succeeded), ("failed", &uncounted.failed)] {
            for (at, uid) in list.iter().enumerate() {
                let path = format_args!("status.uncountedTerminatedPods.{field}[{at}]");
                if uid.is_empty() {
                    errors.invalid(path, uid, "must not be empty");
                } else if !seen.insert(uid) {
                    errors.duplicate(path, uid);
                }
            }
        }
    }

    fn check_conditions(&self, errors: &mut FieldErrors) {
        for other in [FAILED, FAILURE_TARGET] {
            if self.is(COMPLETE) && self.is(other) && (self.changes(COMPLETE) || self.changes(other)) {
                refuse_conditions(format_args!("cannot set Complete=True and {other}=true conditions"), errors);
            }
        }
        let interims = [
            (FAILED, FAILURE_TARGET, self.old.failed_indexes != self.new.failed_indexes),
            (COMPLETE, CRITERIA_MET, self.changes(CRITERIA_MET)),
        ];
        for (last, interim, concerned) in interims.into_iter().filter(|_| self.release.has(Api::StrictFinish)) {
            if self.is(last) && !self.is(interim) && (concerned || self.changes(last)) {
                let detail = format_args!("cannot set {last}=True condition without the {interim}=true condition");
                refuse_conditions(detail, errors);
            }
        }
        for terminal in [FAILED, COMPLETE, FAILURE_TARGET] {
            if self.was(terminal) && !self.is(terminal) {
                refuse_conditions(format_args!("cannot disable the terminal {terminal}=True condition"), errors);
            }
        }
    }

    fn check_completion_time(&self, errors: &mut FieldErrors) {
        let (path, old, new) = ("status.completionTime", self.old.completion_time, self.new.completion_time);
        if (old != new || self.changes(COMPLETE)) && new.is_some() != self.is(COMPLETE) {
            match new {
                Some(at) => {
                    errors.invalid(path, Json(at), "cannot set completionTime when there is no Complete=True condition")
                }
                None => errors.required(path, "completionTime is required for Complete jobs"),
            }
        }
        if new.is_some() && new < self.new.start_time && (old != new || self.old.start_time != self.new.start_time) {
            let detail =
                self.wording("completionTime cannot be set before startTime", "must be equal to or after `startTime`");
            errors.invalid(path, Json(new), detail);
        }
        if old.is_some() && new.is_some() && old != new {
            errors.invalid(path, Json(new), self.wording("completionTime cannot be mutated", "field is immutable"));
        }
    }

    fn check_finished(&self, finishes: bool, errors: &mut FieldErrors) {
        let (old, new) = (self.old, self.new);
        if new.active > 0 && (finishes || old.active != new.active) {
            errors.invalid("status.active", new.active, "active>0 is invalid for finished job");
        }
        let has_nothing_to_start = self.spec.is_suspended() && self.spec.completions == Some(0);
        let exempt = has_nothing_to_start && self.release.has(Api::ZeroCompletionsNeedNoStart);
        if new.start_time.is_none() && (finishes || old.start_time.is_some()) && !exempt {
            errors.required("status.startTime", "startTime is required for finished job");
        }
        let uncounted = &new.uncounted_terminated_pods;
        if uncounted.as_ref().is_some_and(|pods| !pods.is_empty())
            && (finishes || old.uncounted_terminated_pods != *uncounted)
        {
            let detail = self.wording(
                "uncountedTerminatedPods needs to be empty for finished job",
                "must be empty for finished job",
            );
            errors.invalid("status.uncountedTerminatedPods", Json(uncounted), detail);
        }
        if new.terminating > Some(0)
            && (finishes || old.terminating != new.terminating)
            && self.release.has(Api::StrictFinish)
        {
            errors.invalid("status.terminating", Json(new.terminating), "terminating>0 is invalid for finished job");
        }
    }

    fn check_indexes(&self, errors: &mut FieldErrors) {
        let (completed, failed) = (self.new.completed_indexes, self.new.failed_indexes);
        let (completed_changes, failed_changes) =
            (completed != self.old.completed_indexes, failed != self.old.failed_indexes);
        let check_syntax = |field: &str, list: &str, errors: &mut FieldErrors| {
            if let Some(Err(why)) = self.spec.completions.map(|completions| indexes::parse(list, completions)) {
                errors.invalid(format_args!("status.{field}"), list, format_args!("error parsing {field}: {why}"));
            }
        };
        if completed_changes {
            check_syntax("completedIndexes", &completed, errors);
            if !completed.is_empty() && !self.spec.is_indexed() {
                let detail = "cannot set non-empty completedIndexes when non-indexed completion mode";
                errors.invalid("status.completedIndexes", completed, detail);
            }
        }
        let (path, Some(failed)) = ("status.failedIndexes", failed) else { return };
        match self.spec.backoff_limit_per_index {
            _ if !failed_changes => {}
            Some(_) => check_syntax("failedIndexes", &failed, errors),
            None => errors.invalid(path, failed, "cannot set non-null failedIndexes when backoffLimitPerIndex is null"),
        }
        let completions = self.spec.completions.filter(|_| completed_changes || failed_changes);
        if let Some(index) = completions.and_then(|completions| indexes::overlap(&completed, &failed, completions)) {
            errors.invalid(path, failed, format_args!("failedIndexes and completedIndexes overlap at index: {index}"));
        }
    }

    fn check_progress(&self, errors: &mut FieldErrors) {
        let (old, new) = (self.old, self.new);
        let recounted = (old.ready, old.active) != (new.ready, new.active);
        if new.ready > Some(new.active) && recounted && self.release.has(Api::StrictFinish) {
            errors.invalid("status.ready", Json(new.ready), "cannot set more ready pods than active");
        }
        if new.failed < old.failed {
            errors.invalid("status.failed", new.failed, "cannot decrease the failed counter");
        }
        let is_elastic = self.spec.is_indexed() && self.spec.completions == self.spec.parallelism;
        if new.succeeded < old.succeeded && !is_elastic {
            errors.invalid("status.succeeded", new.succeeded, "cannot decrease the succeeded counter");
        }
    }

    fn check_start_time(&self, errors: &mut FieldErrors) {
        let (path, old, new) = ("status.startTime", self.old.start_time, self.new.start_time);
        if old.is_none() || old == new || self.spec.is_suspended() {
            return;
        }
        let resumes = self.was("Suspended") && self.new.conditions.is_false("Suspended");
        if resumes && self.release.has(Api::ResumeStartTimeAccepted) {
            return;
        }
        if !self.release.has(Api::StartTimeImmutableWording) {
            errors.required(path, "startTime cannot be removed for unsuspended job");
        } else {
            errors.invalid(path, Json(new), "field is immutable for unsuspended job once set");
        }
    }

    fn check_success_criteria(&self, errors: &mut FieldErrors) {
        let (met, has_policy) = (self.is(CRITERIA_MET), self.spec.success_policy.is_some());
        let delays_finish =
            self.release.has(K8sGate::JobManagedBy) || self.release.has(K8sGate::JobPodReplacementPolicy);
        let needs_policy = !self.release.has(Api::StrictFinish) || !delays_finish && !self.was(CRITERIA_MET);
        let rules = [
            (met && needs_policy && !self.spec.is_indexed(), "cannot set SuccessCriteriaMet to NonIndexed Job"),
            (met && self.is(FAILED), "cannot set SuccessCriteriaMet=True and Failed=true conditions"),
            (met && self.is(FAILURE_TARGET), "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions"),
            (met && needs_policy && !has_policy, "cannot set SuccessCriteriaMet=True for Job without SuccessPolicy"),
            (
                !met && has_policy && self.is(COMPLETE),
                "cannot set Complete=True for Job with SuccessPolicy unless SuccessCriteriaMet=True",
            ),
            (!met && self.was(CRITERIA_MET), "cannot disable the SuccessCriteriaMet=True condition"),
            (
                met && self.was(COMPLETE) && !self.was(CRITERIA_MET),
                "cannot set SuccessCriteriaMet=True for Job already has Complete=true conditions",
            ),
        ];
        for (_, detail) in rules.into_iter().filter(|(broken, _)| *broken) {
            refuse_conditions(detail, errors);
        }
    }
}
