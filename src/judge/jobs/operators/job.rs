//! The Job controller's promises.

use std::collections::BTreeSet;

use super::{OperatorChecks, flag_policy, owe_policy};
use crate::{
    api::{COMPLETION_INDEX, Condition, Job, Object, Pod, Typed},
    events::Exchange,
    judge::{
        context::CheckContext,
        jobs::{
            convergence::{self, Lag},
            counting,
            family::{self, Family},
            finality, indexes, pod_failure, running,
            tally::JobTally,
        },
    },
    releases::{Component, K8sGate},
};

impl OperatorChecks for Job {
    fn check_children(&self, cx: &CheckContext, family: &Family) {
        if !running::has_outcome(self) {
            running::check_pod_count(cx, family, self);
            check_indexes(cx, family, self);
            check_failed_pods(cx, family, self);
            check_replacements(cx, family, self);
        }
    }

    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag {
        convergence::due_outcome(cx, family, self).or_else(|| convergence::stale_job_status(family, self))
    }

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &JobTally) {
        counting::check_job_counts(cx, exchange, self, tally);
        if self.is_finished() && exchange.old::<Job>().is_some_and(|old| !old.is_finished()) {
            counting::check_final_counts(cx, exchange, self);
        }
    }

    fn contradiction(&self, cx: &CheckContext, old: &Object, outcome: &Condition, tally: &JobTally) -> Option<String> {
        if outcome.r#type.starts_with("Fail") {
            return finality::of_failed_job(cx, old.to()?, self, outcome, tally);
        }
        let needed = if outcome.reason == "SuccessPolicy" { 1 } else { self.spec.completions.unwrap_or(1) };
        (tally.succeeded < needed.into()).then(|| format!("only {} of {needed} Pods had succeeded", tally.succeeded))
    }

    fn check_child(&self, cx: &CheckContext, exchange: &Exchange, child: &Object, _: &JobTally) {
        if self.spec.is_indexed() && child.to().is_some_and(|pod| index_of(pod).is_none()) {
            flag_policy(cx, exchange, self.key(), "completionMode", "the Pod has no completion index");
        }
    }

    /// A surplus Pod can outlive its Job's finish, and `finished-is-true-and-final` reports its creation.
    fn check_clean_up(&self, _: &CheckContext) {}

    fn pods_left(&self, _: usize) -> Option<i64> {
        let done = i64::from(self.status.succeeded) + indexes::count(&self.status.failed_indexes.unwrap_or_default());
        let left = i64::from(self.spec.completions.or(self.spec.parallelism)?) - done;
        (done > 0 && left > 0 && !running::has_outcome(self)).then_some(left)
    }

    fn obeys_managed_by(&self, cx: &CheckContext) -> bool {
        cx.has(Component::ControllerManager, K8sGate::JobManagedBy)
    }
}

fn index_of(pod: &Pod) -> Option<i64> {
    pod.meta.annotations.get(COMPLETION_INDEX)?.parse().ok()
}

/// An index that has succeeded may have a surplus Pod, as Kubernetes documents.
fn check_indexes(cx: &CheckContext, family: &Family, job: &Job) {
    let (mut taken, failed) = (BTreeSet::new(), job.status.failed_indexes.unwrap_or_default());
    for index in family.pods().filter(|pod| job.spec.is_indexed() && pod.is_active()).filter_map(index_of) {
        let (field, which) = if !taken.insert(index) {
            ("completionMode", "has another")
        } else if job.spec.completions.is_some_and(|completions| index >= completions.into()) {
            ("completions", "is beyond its completions")
        } else if indexes::contains(&failed, index) {
            ("backoffLimitPerIndex", "has failed for good")
        } else {
            continue;
        };
        owe_policy(cx, job.key(), field, &format!("has an active Pod for index {index}, which {which}"));
    }
}

fn check_failed_pods(cx: &CheckContext, family: &Family, job: &Job) {
    let is_open = |index: &i64| {
        let lists = [job.status.completed_indexes, job.status.failed_indexes.unwrap_or_default()];
        job.spec.completions.is_some_and(|all| *index < all.into())
            && !lists.iter().any(|it| indexes::contains(it, *index))
    };
    for pod in family.pods().filter(|pod| !pod.meta.is_deleting() && job.spec.pod_failure_policy.is_some()) {
        let what = match pod_failure::action(cx.cluster, job, pod).unwrap_or_default().as_str() {
            "FailJob" => "has not failed",
            "FailIndex" if job.meta.generation == 1 && index_of(pod).as_ref().is_some_and(is_open) => {
                "has not failed that index"
            }
            _ => continue,
        };
        // The status that the controller cannot store may be this very verdict.
        if !cx.past.refusals.denies(cx.cluster, job.key()) {
            owe_policy(cx, job.key(), "podFailurePolicy", &format!("{what}, although a rule matches {}", pod.key()));
        }
    }
}

fn check_replacements(cx: &CheckContext, family: &Family, job: &Job) {
    let waits = job.spec.pod_replacement_policy.is_some_and(|policy| policy == "Failed")
        && cx.has(Component::ControllerManager, K8sGate::JobPodReplacementPolicy);
    let Some(widest) = cx.past.tallies.of(&job.meta).filter(|_| waits).map(|tally| tally.widest) else { return };
    let unended = family.pods().filter(|pod| !pod.is_terminal()).count();
    if unended as i64 > widest.into() && family.pods().any(family::is_terminating) {
        let what = format!("has {unended} active or terminating Pods for a parallelism of {widest}");
        owe_policy(cx, job.key(), "podReplacementPolicy", &what);
    }
}
