//! Which of a process's controllers sent a request.
//!
//! The controller manager gives each controller a client with a name of its own. Kueue's share one, so there the
//! answer comes from what is written. Where several could have written it, the controller is left empty.

use serde_json::Value;

use super::route::Route;
use crate::{
    api::{Kind, Object, Str, Workload},
    events::Actor,
    kinds,
    releases::Component,
};

pub fn of_request(component: Component, agent: &str, route: &Route, sent: &Value, stored: Option<&Object>) -> Actor {
    let controller = match component {
        Component::ControllerManager => match agent.rsplit('/').next().unwrap_or_default() {
            "job-controller" => "job",
            "ttl-after-finished-controller" => "ttl",
            _ => "garbage-collector",
        },
        Component::JobSet => "jobset",
        _ => match route.plural.as_str() {
            "workloads" => of_workload_request(route, sent, stored.and_then(Object::to)),
            "clusterqueues" => "clusterqueue",
            "localqueues" => "localqueue",
            "cohorts" => "cohort",
            "resourceflavors" => "resourceflavor",
            "admissionchecks" => "admissioncheck",
            plural => reconciler(|kind| kind.is_job() && kind.plural() == plural),
        },
    };
    Actor { component, controller }
}

/// Kueue's reconciler of a kind of job, or of Pods, goes by the kind's name.
fn reconciler(is_meant: impl Fn(Kind) -> bool) -> &'static str {
    let kind = kinds::job_kinds().chain([Kind::Pod]).find(|kind| is_meant(*kind));
    kind.map_or("", |kind| Str::from(kind.name().to_lowercase()).as_str())
}

fn of_workload_request(route: &Route, sent: &Value, stored: Option<&Workload>) -> &'static str {
    match (route.verb, sent["metadata"]["ownerReferences"][0]["kind"].as_str()) {
        _ if route.subresource == "status" && is_from_scheduler(sent, stored) => "scheduler",
        ("create", Some(owner)) => reconciler(|kind| kind.name() == owner),
        _ => "",
    }
}

/// Only the scheduler applies a whole status with no resource version. Where it sends one too, it is still the only
/// one to reserve quota, to preempt, and to say why a Workload that holds no quota must wait.
fn is_from_scheduler(sent: &Value, stored: Option<&Workload>) -> bool {
    let conditions = sent["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let sent_condition = |name: &str| conditions.iter().find(|condition| condition["type"] == name);
    let Some(reserved) = sent_condition("QuotaReserved") else { return false };
    let version = sent["metadata"]["resourceVersion"].as_str();
    let Some((version, stored)) = version.zip(stored) else { return version.is_none() };
    let is_preempted = sent_condition("Preempted").is_some_and(|condition| condition["status"] == "True");
    let has_news = stored.status.conditions.find("QuotaReserved").is_none_or(|it| reserved["message"] != *it.message);
    version == stored.meta.resource_version.0.to_string()
        && match stored.status.admission {
            Some(_) => is_preempted && !stored.is_evicted(),
            None => reserved["status"] == "True" || reserved["reason"] == "Pending" && has_news,
        }
}

pub fn of_event(component: Component, event: &Value) -> Actor {
    let sources = [&event["source"]["component"], &event["reportingController"]];
    let controller = match sources.into_iter().find_map(Value::as_str).unwrap_or_default() {
        "kueue-admission" => "scheduler",
        "kueue-workload-controller" => "workload",
        "job-controller" | "batch/job-kueue-controller" => "job",
        "pod-kueue-controller" => "pod",
        _ => "",
    };
    Actor { component, controller }
}
