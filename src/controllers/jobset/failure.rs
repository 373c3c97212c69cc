//! The failure policy: whether a failed child Job fails the JobSet, restarts it, or is restarted alone.

use super::{
    children::{number, parent},
    draft::StatusDraft,
    labels::JOB_INDEX,
};
use crate::{
    api::{Job, JobSetFailurePolicy, JobSetFailureRule, List, go_regex},
    apiserver::Error,
    releases::{JobSetBehaviour as B, JobSetGate},
};

fn find_first_failed_job<'a>(jobs: impl Iterator<Item = &'a Job>) -> Option<&'a Job> {
    jobs.min_by_key(|job| job.status.conditions.find("Failed").map(|failed| failed.last_transition_time))
}

/// An empty list matches anything, and a pattern that does not compile matches nothing.
fn rule_is_applicable(rule: &JobSetFailureRule, job: &Job) -> bool {
    fn any<T>(list: &List<T>, test: impl Fn(&T) -> bool) -> bool {
        list.is_empty() || list.iter().any(test)
    }
    job.status.conditions.find("Failed").is_some_and(|failed| {
        any(&rule.on_job_failure_reasons, |reason| *reason == failed.reason)
            && any(&rule.target_replicated_jobs, |name| *name == parent(job))
            && any(&rule.on_job_failure_message_patterns, |pattern| {
                go_regex(pattern).is_ok_and(|pattern| pattern.is_match(&failed.message))
            })
    })
}

impl StatusDraft<'_> {
    pub fn execute_failure_policy(&mut self, failed: &[Job]) -> Result<(), Error> {
        let Some(first) = find_first_failed_job(failed.iter()) else { return Ok(()) };
        let allows_restarts =
            |policy: &JobSetFailurePolicy| policy.max_restarts != 0 || self.release.has(B::SingleStatusWrite);
        let Some(policy) = self.set.spec.failure_policy.clone().filter(allows_restarts) else {
            self.fail(
                "FailedJobs",
                &self.message_with_first_failed_job("jobset failed due to one or more job failures", first),
            );
            return Ok(());
        };
        let matching = |rule| {
            find_first_failed_job(failed.iter().filter(|job| rule_is_applicable(rule, job)))
                .map(|job| (Some(rule), job))
        };
        let (rule, job) = policy.rules.iter().find_map(matching).unwrap_or((None, first));
        let action = rule.map_or("RestartJobSet", |rule| rule.action.as_str());
        let (reason, message) = (
            format!("{action}FailurePolicyAction"),
            self.message_with_first_failed_job(&format!("applying {action} failure policy action"), job),
        );
        let is_counted = !action.ends_with("AndIgnoreMaxRestarts");
        let restarts_all = action.starts_with("RestartJobSet");
        if action == "FailJobSet" {
            self.fail(&reason, &message);
        } else if !restarts_all && !self.release.has(JobSetGate::RestartJob) {
            let why = "failure policy action cannot be used when the feature gate RestartJob is disabled";
            return Err(Error::local(format!("{action} {why}")));
        } else if is_counted && self.total_restarts_count_towards_max() >= policy.max_restarts {
            self.fail(
                "ReachedMaxRestarts",
                &self.message_with_first_failed_job("jobset failed due to reaching max number of restarts", job),
            );
        } else if restarts_all {
            let cause = rule.map_or("DefaultFailurePolicy".into(), |rule| format!("FailurePolicy_{}", rule.name));
            self.set_restarting(true, &cause, &message);
            self.failure_policy_recreate_all(is_counted, &reason, &message);
        } else {
            self.failure_policy_recreate_job(job, is_counted)?;
            self.announce(&reason, &message);
        }
        Ok(())
    }

    fn message_with_first_failed_job(&self, message: &str, job: &Job) -> String {
        if self.release.has(B::SingleStatusWrite) {
            format!("{message} (first failed job: {})", job.meta.name)
        } else {
            message.to_owned()
        }
    }

    fn total_restarts_count_towards_max(&self) -> i32 {
        let status = &self.set.status;
        let whole = if self.release.has(B::FailureRules) { status.restarts_count_towards_max } else { status.restarts };
        let single = status.replicated_jobs_status.iter().flat_map(|counts| &counts.job_restarts_count_towards_max);
        single.fold(whole, |sum, restarts| sum.saturating_add(*restarts))
    }

    /// Raising the counter turns every child into one of a previous attempt.
    fn failure_policy_recreate_all(&mut self, is_counted: bool, reason: &str, message: &str) {
        let status = &mut self.set.status;
        status.restarts = status.restarts.saturating_add(1);
        let attempt = format!("restarting jobset, attempt {}", status.restarts);
        if self.release.has(B::FailureRules) {
            status.restarts_count_towards_max += i32::from(is_counted);
            self.announce(reason, message);
        } else if self.release.has(B::SingleStatusWrite) {
            // These releases pass the message where the reason belongs.
            self.announce(&attempt, "");
        } else {
            self.announce("Restarting", &attempt);
        }
    }

    fn failure_policy_recreate_job(&mut self, job: &Job, is_counted: bool) -> Result<(), Error> {
        let (name, index) = (parent(job), number::<usize>(job, JOB_INDEX)?);
        let replicas = self.set.replicated_job(name).map_or(0, |replicated| replicated.count().max(0) as usize);
        let counts = self.set.status.replicated_jobs_status.iter_mut().find(|counts| counts.name == name);
        let Some(counts) = counts.filter(|_| index < replicas) else {
            let job = job.meta.name;
            return Err(Error::local(format!(
                "failed job {job} has index {index} out of bounds for replicated job {name}"
            )));
        };
        let lists = [Some(&mut counts.job_restarts), is_counted.then_some(&mut counts.job_restarts_count_towards_max)];
        for list in lists.into_iter().flatten() {
            list.resize(replicas, 0);
            list[index] = list[index].saturating_add(1);
        }
        Ok(())
    }
}
