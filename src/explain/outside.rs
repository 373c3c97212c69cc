//! The causes that lie outside the model, and that a real cluster has recorded in its objects.

use serde_json::Value;

use super::Cause;
use crate::{
    api::{Kind, Object, Other, Pod, PodSpec, Quantity, ResourceList, Str, Typed},
    apiserver::{Read, Store},
};

/// Pods that cannot be placed or started. A job that does not wait for all its Pods runs with any one of them.
pub fn blocked_pods(members: &[&Object]) -> Option<Cause> {
    let pods = Vec::from_iter(members.iter().filter_map(|it| it.to::<Pod>()).filter(|pod| pod.is_active()));
    let blocked = Vec::from_iter(pods.iter().filter_map(|pod| Some((pod.key(), pod.obstacle()?))));
    let is_gang = members.iter().any(|it| it.kind() == Kind::Workload);
    let &(pod, (reason, message)) = blocked.first().filter(|_| is_gang || !pods.iter().any(|pod| pod.is_ready()))?;
    Some(Cause::PodBlocked { pod, reason, message, blocked: blocked.len(), pods: pods.len() })
}

fn others<'a>(store: &'a Store, kind: &'static str, namespace: Str) -> impl Iterator<Item = &'a Other> {
    let all = store.all(Kind::Other(kind.into())).into_iter().filter_map(Object::to::<Other>);
    all.filter(move |it| it.spec.kind == kind && it.meta.namespace == namespace)
}

/// The last failure that a controller has reported in an Event, such as a webhook's refusal of a Pod.
pub fn reported(store: &Store, members: &[&Object]) -> Option<Cause> {
    let failure = |event: &Other| {
        let field = |names: &[&str]| names.iter().find_map(|name| event.spec.fields.get(name));
        let text = |names: &[&str]| Str::from(field(names).and_then(Value::as_str).unwrap_or_default());
        let about = field(&["involvedObject", "regarding"])?;
        let object = members.iter().find(|it| it.kind() != Kind::Pod && about["uid"] == *it.meta().uid)?.key();
        let (reason, message) = (text(&["reason"]), text(&["message", "note"]));
        let is_failure = text(&["type"]) == "Warning" && (reason.contains("Failed") || reason.starts_with("Err"));
        let order = (text(&["lastTimestamp", "deprecatedLastTimestamp", "eventTime"]), event.meta.creation_timestamp);
        is_failure.then_some((order, Cause::Reported { object, reason, message }))
    };
    let failures = others(store, "Event", members.first()?.meta().namespace).filter_map(failure);
    failures.max_by_key(|(order, _)| *order).map(|(_, cause)| cause)
}

/// A ResourceQuota that has no room for one Pod of the job. One with scopes may not apply, and is passed over.
pub fn namespace_quota(store: &Store, members: &[&Object]) -> Option<Cause> {
    let templates = Vec::from_iter(members.iter().filter_map(|it| it.as_job()).flat_map(|job| job.templates()));
    let is_scoped = |spec: &Value| spec["scopes"][0].is_string() || spec["scopeSelector"].is_object();
    let quotas = others(store, "ResourceQuota", members.first()?.meta().namespace);
    quotas.filter(|quota| !quota.spec.fields.get("spec").is_some_and(is_scoped)).find_map(|quota| {
        let list = |name| serde_json::from_value::<ResourceList>(quota.status.rest.get(name)?.clone()).ok();
        let (hard, used) = (list("hard")?, list("used")?);
        let lacks = |(resource, hard): &(Str, &Quantity)| {
            let left = hard.nanos() - used.get(resource).map_or(0, |it| it.nanos());
            templates.iter().map(|it| charge(&it.spec, resource)).any(|asked| asked > left.max(0))
        };
        let (resource, &hard) = hard.iter().find(lacks)?;
        let used = used.get(&resource).copied().unwrap_or_default();
        Some(Cause::NamespaceQuota { quota: quota.key(), resource, hard, used })
    })
}

/// The least that a Pod counts for under a name such as `requests.cpu`, in billionths.
fn charge(pod: &PodSpec, name: &str) -> i128 {
    if ["pods", "count/pods"].contains(&name) {
        return Quantity::of("pods", 1).nanos();
    }
    let amounts = pod.containers.iter().map(|it| &it.resources).filter_map(|own| match name.strip_prefix("limits.") {
        Some(resource) => own.limits.get(resource),
        None => [&own.requests, &own.limits].into_iter().find_map(|it| it.get(name.trim_start_matches("requests."))),
    });
    amounts.fold(0, |sum, amount| sum.saturating_add(amount.nanos()))
}
