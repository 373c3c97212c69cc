//! `resource-quota-respected`: a namespace's objects stay within its ResourceQuotas, whose statuses come to show them.

use std::time::Duration;

use crate::{
    api::{
        Key, Kind, Object, Pod, PodSpec, Quantity, Requirements, ResourceQuota, ScopeRequirement, Str, Time, Typed,
        seconds,
    },
    apiserver::{Error, Read, Reason, Store},
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{RESOURCE_QUOTA_RESPECTED, STATUS_CONVERGES},
        progress::timers,
    },
    releases::Component,
};

/// A status may be wrong for this long, since only then is every quota counted afresh.
const RECOUNT: Duration = Duration::from_secs(5 * 60);
const ONE: i128 = 1_000_000_000;

/// Whether a request was refused for lack of room. Its sender is then meant to wait and to try again.
pub fn is_lack_of_room(error: &Error) -> bool {
    error.reason == Reason::Forbidden && error.message.contains("is forbidden: exceeded quota: ")
}

/// What a Pod needs at its peak, in billionths.
fn peak(spec: &PodSpec, amount: impl Fn(&Requirements) -> Option<i128>) -> i128 {
    let (mut sidecars, mut starting) = (0, 0);
    for container in &spec.init_containers {
        let own = amount(&container.resources).unwrap_or(0);
        starting = starting.max(sidecars + own);
        sidecars += if container.is_sidecar() { own } else { 0 };
    }
    let running: i128 = spec.containers.iter().filter_map(|container| amount(&container.resources)).sum();
    spec.resources.as_ref().and_then(&amount).unwrap_or(starting.max(sidecars + running))
}

/// What a Pod that has not ended counts for under a name such as `requests.cpu`, in billionths.
pub fn pod_charge(spec: &PodSpec, name: &str) -> i128 {
    let (resource, is_limit) = match name.split_once('.') {
        _ if name == "pods" || name == "count/pods" => return ONE,
        Some(("limits", resource)) if !resource.contains('/') => (resource, true),
        Some(("requests", resource)) => (resource, false),
        _ if name.contains('/') => return 0,
        _ => (name, false),
    };
    let own = peak(spec, |own| {
        let request = own.requests.get(resource).filter(|_| !is_limit);
        request.or(own.limits.get(resource)).map(|amount| amount.nanos())
    });
    own + spec.overhead.get(resource).filter(|_| own > 0 || !is_limit).map_or(0, |overhead| overhead.nanos())
}

pub fn is_in_scope(quota: &ResourceQuota, pod: &PodSpec) -> bool {
    let has_needs = || {
        ["cpu", "memory"].iter().any(|name| pod_charge(pod, name) > pod.overhead.get(name).map_or(0, |it| it.nanos()))
    };
    let (has_deadline, class) = (pod.rest.contains("activeDeadlineSeconds"), pod.priority_class_name);
    quota.spec.requirements().all(|ScopeRequirement { scope_name, operator, values, .. }| {
        match (scope_name.as_str(), operator.as_str()) {
            ("Terminating" | "NotTerminating", _) => has_deadline == (scope_name == "Terminating"),
            ("BestEffort" | "NotBestEffort", _) => has_needs() == (scope_name == "NotBestEffort"),
            ("PriorityClass", "In" | "NotIn") => values.contains(&class) == (operator == "In"),
            ("PriorityClass", _) => class.is_empty() == (operator == "DoesNotExist"),
            _ => false,
        }
    })
}

/// When a Pod that is being deleted has had its grace period twice, and so ceases to count.
fn given_up_at(pod: &Pod) -> Option<Time> {
    Some(pod.meta.deletion_timestamp?.time() + seconds(pod.meta.deletion_grace_period_seconds.unwrap_or(0)))
}

/// What an object counts for at a time. Objects of kinds that are not modelled are left to the controller.
fn charge(quota: &ResourceQuota, object: &Object, name: &str, at: Time) -> i128 {
    match object {
        _ if object.meta().namespace != quota.meta.namespace => 0,
        Object::Pod(pod) if !is_in_scope(quota, &pod.spec) => 0,
        Object::Pod(_) if name == "count/pods" => ONE,
        Object::Pod(pod) if pod.is_terminal() || given_up_at(pod).is_some_and(|end| end < at) => 0,
        Object::Pod(pod) => pod_charge(&pod.spec, name),
        _ if quota.spec.requirements().next().is_some() => 0,
        _ => ONE,
    }
}

/// The modelled kind whose objects count under a name, if any do.
fn counted_kind(name: &str) -> Option<Kind> {
    match name.strip_prefix("count/") {
        Some(resource) => Kind::MODELLED.iter().copied().find(|kind| kind.qualify(kind.plural()) == resource),
        None => (name == "pods"
            || name.contains('.') && !name.starts_with("services.")
            || ["cpu", "memory"].contains(&name))
        .then_some(Kind::Pod),
    }
}

fn total(cx: &CheckContext, quota: &ResourceQuota, name: &str, at: Time) -> Option<i128> {
    let kind = counted_kind(name).filter(|_| !name.ends_with("storage") || name.ends_with("ephemeral-storage"))?;
    Some(cx.store.all(kind).into_iter().map(|object| charge(quota, object, name, at)).sum())
}

fn shown(name: Str, nanos: i128) -> Quantity {
    let unit = if name.ends_with("cpu") { ONE / 1000 } else { ONE };
    Quantity::of(name.rsplit('.').next().unwrap_or_default(), (nanos / unit).try_into().unwrap_or(i64::MAX))
}

/// Judges an accepted write. A quota that has only just been made or changed is not yet in force.
pub fn check_write(cx: &CheckContext, exchange: &Exchange) {
    let is_new = exchange.before.is_none() || exchange.key.kind == Kind::Pod && exchange.is_by(Component::User);
    let Some(new) = exchange.after.as_ref().filter(|_| is_new && !cx.store.table(Kind::ResourceQuota).is_empty())
    else {
        return;
    };
    let now = cx.cluster.now();
    for quota in
        cx.store.list::<ResourceQuota>().filter(|it| it.status.hard == it.spec.hard && !cx.past.recent.rules_moved)
    {
        for (name, hard) in quota.spec.hard.iter().filter(|(name, _)| counted_kind(name) == Some(new.kind())) {
            let before = exchange.before.as_ref().map_or(0, |old| charge(quota, old, &name, now));
            let used = (charge(quota, new, &name, now) > before).then(|| total(cx, quota, &name, now)).flatten();
            if let Some(used) = used.filter(|used| *used > hard.nanos()) {
                let (sent, key, used) = (cx.sent(exchange), quota.key(), shown(name, used));
                let message =
                    format!("{sent}, which was accepted and brought {name} to {used}, although {key} allows {hard}.");
                let rule = if exchange.before.is_none() { "exceeded by a create" } else { "exceeded by an update" };
                cx.flag(RESOURCE_QUOTA_RESPECTED, rule, key, message);
            }
        }
    }
}

/// The quotas whose scope a write has taken a Pod out of.
pub fn left_by<'a>(store: &'a Store, exchange: &'a Exchange) -> impl Iterator<Item = Key> {
    let changes = exchange.updated::<Pod>().filter(|(old, new)| old.spec != new.spec).into_iter();
    changes.flat_map(|(old, new)| {
        let neighbours = store.list::<ResourceQuota>().filter(|quota| quota.meta.namespace == new.meta.namespace);
        neighbours.filter(|quota| is_in_scope(quota, &old.spec) && !is_in_scope(quota, &new.spec)).map(Typed::key)
    })
}

/// Judges a quota at rest. A create that fails after its admission leaves a charge that only the next recount removes.
pub fn check_status(cx: &CheckContext, quota: &ResourceQuota) {
    let used = |name: Str| quota.status.used.get(&name).map_or(0, |used| used.nanos());
    let is_right = |name: Str| total(cx, quota, &name, Time(i64::MAX)).is_none_or(|due| due == used(name));
    let is_over = |name: &Str| total(cx, quota, name, Time(0)).is_some_and(|due| due < used(*name));
    if cx.past.left_quotas.contains(&quota.key())
        && let Some(name) = quota.spec.hard.keys().find(is_over)
    {
        let (now, key) = (cx.now(), quota.key());
        let message = format!("At {now} {key} still counts the {name} of a Pod that has left its scope.");
        cx.owed(Component::ControllerManager, STATUS_CONVERGES, "counts a Pod out of its scope", key, message);
    } else if quota.status.hard != quota.spec.hard || !quota.spec.hard.keys().all(is_right) {
        let leaving =
            cx.store.list::<Pod>().filter(|pod| pod.meta.namespace == quota.meta.namespace).filter_map(given_up_at);
        let due = leaving.fold(cx.totals.last_change, Time::max) + RECOUNT;
        timers::expect(cx, Component::ControllerManager, quota.key(), "recount", due);
    }
}
