//! What a JobSet's `failurePolicy` makes of a failed Job.

use super::{attempt, flag_policy, replicated};
use crate::{
    api::{Job, JobSet, JobSetFailureRule, Typed, go_regex},
    events::Exchange,
    judge::{context::CheckContext, jobs::family},
    releases::{Component, JobSetBehaviour},
};

#[derive(Clone, Copy, PartialEq)]
enum FailureReaction {
    Fail,
    Restart,
    /// A restart that does not count towards `maxRestarts`.
    FreeRestart,
}

impl FailureReaction {
    fn describe(self) -> &'static str {
        match self {
            Self::Fail => "fails the JobSet",
            Self::Restart => "counts a restart",
            Self::FreeRestart => "restarts without counting",
        }
    }
}

/// All restarts, of the JobSet or of single Jobs, and those that count towards `maxRestarts`.
fn restarts(cx: &CheckContext, set: &JobSet) -> (i64, i64) {
    let (status, counts_apart) = (&set.status, cx.has(Component::JobSet, JobSetBehaviour::FailureRules));
    let whole =
        (status.restarts.into(), if counts_apart { status.restarts_count_towards_max } else { status.restarts }.into());
    let sum = |list: &[i32]| list.iter().copied().map(i64::from).sum::<i64>();
    status.replicated_jobs_status.iter().fold(whole, |(all, counted), it| {
        (all + sum(&it.job_restarts), counted + sum(&it.job_restarts_count_towards_max))
    })
}

/// Judges a status write. Of several failed Jobs the controller may have seen any.
pub fn check(cx: &CheckContext, exchange: &Exchange, old: &JobSet, new: &JobSet) {
    let (before, after) = (restarts(cx, old), restarts(cx, new));
    let reaction = match new.status.conditions.is_true("Failed") {
        true => FailureReaction::Fail,
        false if after.1 > before.1 => FailureReaction::Restart,
        false if after.0 > before.0 => FailureReaction::FreeRestart,
        false => return,
    };
    let is_failed = |job: &&Job| job.status.conditions.is_true("Failed") && attempt(job) == Some(old.status.restarts);
    let failed = Vec::from_iter(family::dependents::<Job>(cx.store, old).filter(is_failed));
    if let Some(job) = failed.first().filter(|_| failed.iter().all(|job| prescribed(old, job, before.1) != reaction)) {
        let (deed, due) = (reaction.describe(), prescribed(old, job, before.1).describe());
        let what = format!("that {deed}, where its failurePolicy {due} for {}", job.key());
        flag_policy(cx, exchange, new.key(), "failurePolicy", &what);
    }
}

fn prescribed(set: &JobSet, job: &Job, counted: i64) -> FailureReaction {
    let Some(policy) = &set.spec.failure_policy else { return FailureReaction::Fail };
    match policy.rules.iter().find(|rule| applies(rule, job)).map_or("RestartJobSet", |rule| rule.action.as_str()) {
        action if action.ends_with("AndIgnoreMaxRestarts") => FailureReaction::FreeRestart,
        action if action == "FailJobSet" || counted >= policy.max_restarts.into() => FailureReaction::Fail,
        _ => FailureReaction::Restart,
    }
}

fn applies(rule: &JobSetFailureRule, job: &Job) -> bool {
    let Some(failed) = job.status.conditions.find("Failed") else { return false };
    let (reasons, targets) = (&rule.on_job_failure_reasons, &rule.target_replicated_jobs);
    let patterns = &rule.on_job_failure_message_patterns;
    let is_matched = |pattern: &str| go_regex(pattern).is_ok_and(|it| it.is_match(&failed.message));
    (reasons.is_empty() || reasons.contains(&failed.reason))
        && (targets.is_empty() || targets.contains(&replicated(job)))
        && (patterns.is_empty() || patterns.iter().any(|pattern| is_matched(pattern)))
}

/// Judges a Job that has just been created.
pub fn check_recreation(cx: &CheckContext, exchange: &Exchange, set: &JobSet, job: &Job) {
    let blocks = set.spec.failure_policy.as_ref().is_some_and(|policy| policy.restart_strategy == "BlockingRecreate");
    let mut siblings = family::dependents::<Job>(cx.store, set).take_while(|_| blocks);
    if let Some(earlier) = siblings.find(|other| attempt(other) < attempt(job)) {
        let what = format!("{} of an earlier attempt still exists", earlier.key());
        flag_policy(cx, exchange, set.key(), "restartStrategy", &what);
    }
}
