//! `workload-follows-job`: a job's Workload has the queue, priority, time limit and labels that the job asks for.

use super::family::{self, Family};
use crate::{
    api::{Kind, Object, PriorityClass, QUEUE_NAME, Str, Typed, Workload, WorkloadPriorityClass},
    apiserver::Read,
    events::Exchange,
    judge::{context::CheckContext, finding::WORKLOAD_FOLLOWS_JOB},
    releases::{Component, KueueCore, KueueJobs},
};

const MAX_EXEC_TIME: &str = "kueue.x-k8s.io/max-exec-time-seconds";

/// A field of a Workload, what it should be, and what it is.
type Mismatch = Option<(&'static str, String, String)>;

fn compare(field: &'static str, asked: impl ToString, own: impl ToString) -> Mismatch {
    let [asked, own] = [asked.to_string(), own.to_string()].map(|it| if it.is_empty() { "none".into() } else { it });
    (asked != own).then_some((field, asked, own))
}

fn class_name(workload: &Workload) -> Str {
    workload.spec.priority_class_ref.as_ref().map_or(Str::EMPTY, |class| class.name)
}

/// Judges a Workload that Kueue has just created.
pub fn check_creation(cx: &CheckContext, exchange: &Exchange, workload: &Workload) {
    let recent = &cx.past.recent;
    let job = family::owner(cx.store, &workload.meta).filter(|job| !recent.respecified.contains(&job.key()));
    let Some(job) = job.filter(|_| !recent.rules_edited) else { return };
    let copied = || {
        let mut keys = cx.kueue()?.integrations.label_keys_to_copy.iter();
        keys.find_map(|key| compare("a copied label", job.meta().labels.get(key)?, workload.meta.labels.value(key)))
    };
    for (field, asked, own) in
        [wrong_class(job, workload), wrong_priority(cx, workload), copied()].into_iter().flatten()
    {
        let message = format!("{}, with {own} as {field}, where {} asks for {asked}.", cx.sent(exchange), job.key());
        cx.flag(WORKLOAD_FOLLOWS_JOB, &format!("created with another value of {field}"), job.key(), message);
    }
}

/// The label outranks the Pods' classes, among which each kind has its own order.
fn wrong_class(job: &Object, workload: &Workload) -> Mismatch {
    let mut named = family::priority_classes(job).peekable();
    let first = *named.peek()?;
    (!named.any(|class| class.name == class_name(workload)))
        .then(|| compare("priority class", first.name, class_name(workload)))?
}

fn wrong_priority(cx: &CheckContext, workload: &Workload) -> Mismatch {
    let value = match &workload.spec.priority_class_ref {
        None => 0,
        Some(class) if class.kind == Kind::PriorityClass.name() => {
            cx.store.named::<PriorityClass>(class.name)?.spec.value
        }
        Some(class) => cx.store.named::<WorkloadPriorityClass>(class.name)?.spec.value,
    };
    compare("priority", value, workload.priority())
}

/// Judges at rest a managed job that waits. Its user may edit these labels for as long as it does.
pub fn check_job(cx: &CheckContext, family: &Family) {
    let (meta, mut workloads) = (family.job.meta(), family.unfinished_workloads());
    let (Some(workload), None) = (workloads.next(), workloads.next()) else { return };
    let is_waiting = family::is_suspended(family.job) && !workload.is_reserved() && workload.is_active();
    if !is_waiting || workload.meta.is_deleting() || family::is_prebuilt(meta) || family::is_elastic(meta) {
        return;
    }
    let follows_class = cx.has(Component::Kueue, KueueJobs::PriorityLabelMutable)
        && workload.spec.priority_class_ref.as_ref().is_none_or(|class| class.kind != Kind::PriorityClass.name());
    let class = meta
        .labels
        .get(family::PRIORITY_CLASS)
        .filter(|_| follows_class && !family::lacks_priority_class(cx, family.job));
    let limit =
        meta.labels.get(MAX_EXEC_TIME).filter(|_| cx.has(Component::Kueue, KueueCore::ExecutionTimeAccumulated));
    let own_limit = workload.spec.maximum_execution_time_seconds.unwrap_or(0);
    let mismatches = [
        meta.labels.get(QUEUE_NAME).and_then(|queue| compare("queueName", queue, workload.spec.queue_name)),
        class.and_then(|class| compare("priority class", class, class_name(workload))),
        limit.and_then(|limit| compare("maximumExecutionTimeSeconds", limit.parse::<i32>().ok()?, own_limit)),
    ];
    for (field, asked, own) in mismatches.into_iter().flatten() {
        let (key, now) = (family.key(), cx.now());
        let message =
            format!("At {now} {key} asks for {asked} as {field}, and its {} waits with {own}.", workload.key());
        cx.owed(Component::Kueue, WORKLOAD_FOLLOWS_JOB, &format!("waits with another {field}"), key, message);
    }
}
