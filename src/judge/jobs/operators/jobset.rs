//! The JobSet controller's promises.

use super::OperatorChecks;
use crate::{
    api::{Condition, Job, JobSet, Object, REPLICATED_JOB_NAME, RESTART_ATTEMPT, Typed},
    apiserver::{Index, Read},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::STATUS_IS_TRUTHFUL,
        jobs::{
            convergence::{Lag, miscount, stale_suspension, unfinished},
            counting::check_bound,
            family::Family,
            finality,
            running::{check_suspension, report_children},
            tally::Tally,
        },
    },
    releases::Component,
};

impl OperatorChecks for JobSet {
    fn check_children(&self, cx: &CheckContext, family: &Family) {
        let is_ordered = self.starts_in_order() || self.spec.replicated_jobs.iter().any(|it| !it.depends_on.is_empty());
        // A Job that is being deleted, of this JobSet or of an earlier one, still holds its name.
        let is_restarting = cx.store.select::<Job>(Index::Owner(self.key())).any(|job| job.meta.is_deleting());
        if is_restarting || is_ordered && !self.is_suspended() || !cx.runs(Component::ControllerManager) {
            return;
        }
        check_suspension(cx, family);
        let wanted: i64 = self.spec.replicated_jobs.iter().map(|replicated| i64::from(replicated.count())).sum();
        if !self.is_suspended() && (family.children.len() as i64) < wanted {
            report_children(cx, family, family.children.len(), wanted, "Job");
        }
    }

    fn stale_status(&self, _: &CheckContext, family: &Family) -> Lag {
        let attempt = |job: &Job| job.meta.labels.value(RESTART_ATTEMPT).parse::<i32>().ok();
        let is_restarting =
            |job: &&Job| job.meta.is_deleting() || attempt(job).is_none_or(|it| it < self.status.restarts);
        if family.children.iter().any(is_restarting) {
            return None;
        }
        let complete = || family.children.iter().filter(|job| job.status.conditions.is_true("Complete"));
        let replicated = |job: &Job| job.meta.labels.value(REPLICATED_JOB_NAME);
        let targets = self.spec.success_policy.as_ref().map_or(&[][..], |policy| &policy.target_replicated_jobs);
        let successes =
            complete().filter(|job| targets.is_empty() || targets.contains(&replicated(job))).count() as i64;
        if let Some(failed) = family.children.iter().find(|job| job.status.conditions.is_true("Failed")) {
            let since = format!("has neither failed nor restarted, although {} has failed", failed.key());
            return Some(("ignores a failed Job", since));
        }
        if successes > 0 && successes >= needed_successes(self) {
            return unfinished("the Jobs that its success policy asks for are complete");
        }
        let mut statuses = self.status.replicated_jobs_status.iter();
        let counts = statuses.find_map(|status| {
            let succeeded = complete().filter(|job| replicated(job) == status.name).count();
            let is_active = |job: &&&Job| replicated(job) == status.name && !job.is_finished() && job.status.active > 0;
            miscount("replicatedJobsStatus.succeeded", status.succeeded, succeeded).or_else(|| {
                miscount("replicatedJobsStatus.active", status.active, family.children.iter().filter(is_active).count())
            })
        });
        counts.or_else(|| stale_suspension(family.job).filter(|_| !self.starts_in_order()))
    }

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &Tally) {
        let statuses = || self.status.replicated_jobs_status.iter().chain(&self.status.capitalised_status);
        let succeeded = statuses().map(|status| i64::from(status.succeeded)).sum();
        let failed = statuses().map(|status| i64::from(status.failed)).sum();
        check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("succeeded Job", succeeded), (tally.complete_jobs, "succeeded"));
        check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("failed Job", failed), (tally.failed_jobs, "failed"));
    }

    fn contradiction(&self, _: &CheckContext, _: &Object, outcome: &Condition, tally: &Tally) -> Option<String> {
        finality::of_parent(outcome, tally, needed_successes(self))
    }

    fn rewrites_status(&self) -> bool {
        false
    }
}

/// How many Jobs must complete for a JobSet to.
fn needed_successes(set: &JobSet) -> i64 {
    let policy = set.spec.success_policy.as_ref();
    let targets = policy.map_or(&[][..], |policy| &policy.target_replicated_jobs);
    let targeted = set.spec.replicated_jobs.iter().filter(|it| targets.is_empty() || targets.contains(&it.name));
    if policy.is_some_and(|policy| policy.operator == "Any") {
        1
    } else {
        targeted.map(|it| i64::from(it.count())).sum()
    }
}
