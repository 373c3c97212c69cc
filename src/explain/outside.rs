//! The causes that lie outside the model, and that a real cluster has recorded in its objects.

use serde_json::Value;

use super::Cause;
use crate::{
    api::{Kind, Object, Other, Pod, Quantity, ResourceQuota, Str, Typed},
    apiserver::{Read, Store},
    judge::arithmetic,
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

/// A ResourceQuota that has no room for one Pod of the job.
pub fn namespace_quota(store: &Store, members: &[&Object]) -> Option<Cause> {
    let templates = Vec::from_iter(members.iter().filter_map(|it| it.as_job()).flat_map(|job| job.templates()));
    let namespace = members.first()?.meta().namespace;
    store.list::<ResourceQuota>().filter(|quota| quota.meta.namespace == namespace).find_map(|quota| {
        let pods = || templates.iter().map(|it| &*it.spec).filter(|pod| arithmetic::is_in_scope(quota, pod));
        let used = |resource: &str| quota.status.used.get(resource).copied().unwrap_or_default();
        let lacks = |(resource, hard): &(Str, &Quantity)| {
            pods().any(|pod| arithmetic::pod_charge(pod, resource) > (hard.nanos() - used(resource).nanos()).max(0))
        };
        let (resource, &hard) = quota.status.hard.iter().find(lacks)?;
        Some(Cause::NamespaceQuota { quota: quota.key(), resource, hard, used: used(&resource) })
    })
}
