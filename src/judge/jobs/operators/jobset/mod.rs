//! The JobSet controller's promises.

mod restarts;
mod startup;

use super::{OperatorChecks, flag_policy, owe_policy};
use crate::{
    api::{
        Condition, JOBSET_CONTROLLER, Job, JobSet, JobSetNetwork, Key, Kind, Object, REPLICATED_JOB_NAME,
        RESTART_ATTEMPT, Str, Typed,
    },
    apiserver::{Index, Read},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::STATUS_IS_TRUTHFUL,
        jobs::{
            convergence::{Lag, miscount, stale_suspension, unfinished},
            counting::check_bound,
            family::{self, Family},
            finality,
            running::{check_suspension, report_children},
            tally::JobTally,
        },
    },
    releases::{Component, JobSetBehaviour},
};

const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";

impl OperatorChecks for JobSet {
    fn check_children(&self, cx: &CheckContext, family: &Family) {
        // A Job that is being deleted, of this JobSet or of an earlier one, still holds its name.
        let is_restarting = cx.store.select::<Job>(Index::Owner(self.key())).any(|job| job.meta.is_deleting());
        if is_restarting || !cx.runs(Component::ControllerManager) {
            return;
        }
        if self.is_suspended() {
            return check_suspension(cx, family, &family.children);
        }
        let due = startup::due(self, &family.children);
        let is_due = |job: &&Job| due.iter().any(|it| it.name == replicated(job));
        let children = Vec::from_iter(family.children.iter().copied().filter(is_due));
        check_suspension(cx, family, &children);
        let wanted = due.iter().map(|replicated| i64::from(replicated.count())).sum();
        if (children.len() as i64) < wanted {
            report_children(cx, family, children.len(), wanted, "Job");
        }
        check_service(cx, self);
    }

    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag {
        let is_restarting =
            |job: &&Job| job.meta.is_deleting() || attempt(job).is_none_or(|it| it < self.status.restarts);
        if family.children.iter().any(is_restarting) {
            return None;
        }
        let complete = || family.children.iter().filter(|job| job.status.conditions.is_true("Complete"));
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
            let unfinished =
                || family.children.iter().filter(|job| replicated(job) == status.name && !job.is_finished());
            let count = |test: fn(&Job) -> bool| unfinished().filter(|job| test(job)).count();
            let counts_suspended = cx.has(Component::JobSet, JobSetBehaviour::StartupPolicy);
            miscount("replicatedJobsStatus.succeeded", status.succeeded, succeeded)
                .or_else(|| miscount("replicatedJobsStatus.active", status.active, count(|job| job.status.active > 0)))
                .or_else(|| miscount("replicatedJobsStatus.ready", status.ready, count(startup::is_ready)))
                .or_else(|| {
                    miscount("replicatedJobsStatus.suspended", status.suspended, count(|job| job.spec.is_suspended()))
                        .filter(|_| counts_suspended)
                })
        });
        counts.or_else(|| stale_suspension(family.job).filter(|_| !self.starts_in_order()))
    }

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &JobTally) {
        let statuses = || self.status.replicated_jobs_status.iter().chain(&self.status.capitalised_status);
        let succeeded = statuses().map(|status| i64::from(status.succeeded)).sum();
        let failed = statuses().map(|status| i64::from(status.failed)).sum();
        check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("succeeded Job", succeeded), (tally.complete_jobs, "succeeded"));
        check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("failed Job", failed), (tally.failed_jobs, "failed"));
        let Some(old) = exchange.old::<JobSet>().filter(|old| !old.is_finished()) else { return };
        restarts::check(cx, exchange, old, self);
        let outcome =
            exchange.after.as_ref().and_then(Object::outcome).map(|outcome| outcome.r#type).unwrap_or_default();
        if self.status.terminal_state != outcome && cx.has(Component::JobSet, JobSetBehaviour::FailureRules) {
            let state = self.status.terminal_state;
            let message =
                format!("{}, with the terminalState {state:?} beside the outcome {outcome:?}.", cx.sent(exchange));
            cx.flag(STATUS_IS_TRUTHFUL, "terminalState", self.key(), message);
        }
    }

    fn contradiction(&self, _: &CheckContext, _: &Object, outcome: &Condition, tally: &JobTally) -> Option<String> {
        finality::of_parent(outcome, tally, needed_successes(self))
    }

    fn check_child(&self, cx: &CheckContext, exchange: &Exchange, child: &Object, tally: &JobTally) {
        // The Jobs of a replicated job are made together, so the first speaks for all.
        let Some(job) = child.to::<Job>().filter(|job| job.meta.labels.value(JOB_INDEX) == "0") else { return };
        startup::check(cx, exchange, self, job, tally);
        if exchange.before.is_some() {
            return;
        }
        restarts::check_recreation(cx, exchange, self, job);
        let is_known = cx.has(Component::JobSet, JobSetBehaviour::Coordinator);
        if let Some(at) = self.spec.coordinator.as_ref().filter(|_| is_known) {
            let host = format!("{}-{}-{}-{}.", self.meta.name, at.replicated_job, at.job_index, at.pod_index);
            if !job.spec.template.meta.annotations.value("jobset.sigs.k8s.io/coordinator").starts_with(&host) {
                flag_policy(cx, exchange, self.key(), "coordinator", "its Pods are not told the coordinator's address");
            }
        }
    }

    fn check_clean_up(&self, cx: &CheckContext) {
        let is_running = |job: &&Job| !job.is_finished() && !job.meta.is_deleting() && job.status.active > 0;
        if let Some(job) = family::dependents::<Job>(cx.store, self).find(is_running) {
            owe_policy(
                cx,
                self.key(),
                "Jobs outlive the JobSet",
                &format!("is finished, and its {} runs on", job.key()),
            );
        }
    }

    fn pods_left(&self, pod_set: usize) -> Option<i64> {
        let jobs = self.spec.replicated_jobs.get(pod_set)?;
        let done = self.status.replicated_jobs_status.iter().find(|status| status.name == jobs.name)?.succeeded;
        let left = i64::from(jobs.count()) - i64::from(done);
        (done > 0 && left >= 0).then(|| left * i64::from(jobs.template.spec.pod_count()))
    }

    fn obeys_managed_by(&self, cx: &CheckContext) -> bool {
        match self.spec.managed_by.is_some_and(|manager| manager != JOBSET_CONTROLLER) {
            true => cx.has(Component::JobSet, JobSetBehaviour::ManagedBy),
            false => !cx.has(Component::JobSet, JobSetBehaviour::NoManagedByLabel),
        }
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

fn replicated(job: &Job) -> Str {
    job.meta.labels.value(REPLICATED_JOB_NAME)
}

fn attempt(job: &Job) -> Option<i32> {
    job.meta.labels.value(RESTART_ATTEMPT).parse().ok()
}

/// A Service of another name may be shared, and go with the JobSet that made it.
fn check_service(cx: &CheckContext, set: &JobSet) {
    let is_own = |it: &JobSetNetwork| {
        it.enable_dns_hostnames == Some(true) && (it.subdomain.is_empty() || it.subdomain == set.meta.name)
    };
    let service = || Key::new(Kind::Other("Service".into()), set.meta.namespace, set.meta.name);
    if set.spec.network.as_ref().is_some_and(is_own) && cx.store.find(service()).is_none() {
        owe_policy(cx, set.key(), "enableDNSHostnames", "has no Service to give its Pods their host names");
    }
}
