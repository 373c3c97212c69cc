//! Which of a process's controllers sent a request.
//!
//! The controller manager gives each controller a client with a name of its own. Kueue's share one, so there the
//! answer comes from what is written. Where several could have written it, the controller is left empty.

use serde_json::Value;

use super::{Actor, Fact};
use crate::{
    api::{Key, Kind, Object, Str, Workload},
    kinds,
    releases::Component,
};

/// The request is given by its verb, its resource and its subresource.
pub fn of_request(
    component: Component,
    agent: &str,
    [verb, plural, subresource]: [&str; 3],
    sent: &Value,
    stored: Option<&Object>,
) -> Actor {
    let controller = match component {
        Component::ControllerManager => match agent.rsplit(['/', ':']).next().unwrap_or_default() {
            "job-controller" => "job",
            "ttl-after-finished-controller" => "ttl",
            "" if plural == "pods" || plural == "jobs" => "job",
            name => name.strip_suffix("-controller").map_or("garbage-collector", |name| Str::from(name).as_str()),
        },
        Component::JobSet => "jobset",
        Component::MpiOperator => "mpijob",
        Component::Lws if plural == "pods" || plural == "statefulsets" && verb == "create" => "pod",
        Component::Lws => "leaderworkerset",
        _ => match plural {
            "workloads" => of_workload_request([verb, subresource], sent, stored.and_then(Object::to)),
            "clusterqueues" => "clusterqueue",
            "localqueues" => "localqueue",
            "cohorts" => "cohort",
            "resourceflavors" => "resourceflavor",
            "admissionchecks" if subresource == "status" => "",
            "admissionchecks" => "admissioncheck",
            "multikueueclusters" => "multikueue-cluster",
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

fn of_workload_request([verb, subresource]: [&str; 2], sent: &Value, stored: Option<&Workload>) -> &'static str {
    match (verb, sent["metadata"]["ownerReferences"][0]["kind"].as_str()) {
        _ if subresource == "status" && is_from_scheduler(sent, stored) => "scheduler",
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

/// What a Kubernetes Event says, in the core group or in events.k8s.io, which have different names for its fields.
pub fn emitted(component: Component, event: &Value) -> Option<Fact> {
    let either = |names: [&str; 2]| names.map(|name| &event[name]).into_iter().find(|it| !it.is_null());
    let about = either(["involvedObject", "regarding"])?;
    let text = |value: &Value| Str::from(value.as_str().unwrap_or_default());
    let kind = Kind::of(&text(&about["apiVersion"]), text(&about["kind"]));
    Some(Fact::Event {
        actor: of_event(component, event),
        object: Key::new(kind, text(&about["namespace"]), text(&about["name"])),
        reason: text(&event["reason"]).as_str(),
        message: either(["message", "note"]).and_then(Value::as_str).unwrap_or_default().into(),
    })
}

fn of_event(component: Component, event: &Value) -> Actor {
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
