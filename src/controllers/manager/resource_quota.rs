//! The ResourceQuota controller, from `pkg/controller/resourcequota`. The API server adds to what is used, and only
//! this controller takes anything away.

use std::time::Duration;

use crate::{
    api::{Key, Kind, Object, Pod, Quantity, ResourceList, ResourceQuota, Time, Typed},
    apiserver::{Error, Read, quota},
    releases::Kcm,
    runtime::{Builder, Cache, Ctx, Local, Next, WatchEvent},
};

/// How often every quota is counted afresh.
const RESYNC_PERIOD: Duration = Duration::from_secs(5 * 60);

/// `kinds` are those whose objects it counts.
pub fn watch(builder: Builder, kinds: impl Iterator<Item = Kind>) {
    let builder = builder.watch(on_quota);
    kinds.filter(|kind| kind.is_namespaced()).fold(builder, |it, kind| it.watch_kind(kind, may_change_use, on_object));
}

/// Upstream's resync is periodic. One that follows no change would find nothing, so it is planned only after a change,
/// and a run can end.
fn plan_resync(local: &mut Local, key: Key) {
    let since_last = (local.now() - Time::START).as_nanos() % RESYNC_PERIOD.as_nanos();
    local.own_queue().add_later(key, RESYNC_PERIOD - Duration::from_nanos(since_last as u64));
}

/// A write of the status brings no sync, since the API server makes one for each object that it admits.
fn on_quota(local: &mut Local, event: WatchEvent<ResourceQuota>) {
    match (event.before(), event.after()) {
        (Some(old), Some(new)) if old.spec.hard == new.spec.hard => plan_resync(local, new.key()),
        (_, Some(new)) => local.own_queue().add(new.key()),
        (_, None) => {}
    }
}

fn may_change_use(_: &Cache, event: WatchEvent<Object>) -> bool {
    let state = |pod: &Pod| (pod.meta.uid, pod.is_terminal(), pod.meta.is_deleting(), quota::has_deadline(pod));
    match (event.before(), event.after()) {
        (Some(Object::Pod(old)), Some(Object::Pod(new))) => state(old) != state(new),
        (old, new) => old.is_none() || new.is_none(),
    }
}

/// `DefaultUpdateFilter` and `replenishQuota`.
fn on_object(local: &mut Local, event: WatchEvent<Object>) {
    let (cache, object) = (local.cache, event.object());
    let is_freed = match (event.before(), event.after()) {
        (Some(Object::Pod(old)), Some(Object::Pod(new))) => {
            is_running(&cache, old) && !is_running(&cache, new)
                || quota::has_deadline(old) != quota::has_deadline(new) && cache.has(Kcm::QuotaRecountsOnScopeChange)
        }
        (_, new) => new.is_none(),
    };
    for quota in cache.list::<ResourceQuota>().filter(|quota| quota.meta.namespace == object.meta().namespace) {
        if quota::matching_resources(object, &quota.status.hard).is_empty() {
            continue;
        }
        if is_freed { local.own_queue().add(quota.key()) } else { plan_resync(local, quota.key()) }
    }
}

/// `QuotaV1Pod`.
fn is_running(cache: &Cache, pod: &Pod) -> bool {
    let is_written_off = quota::written_off_at(pod).is_some_and(|at| at < cache.now());
    !(pod.is_terminal() || is_written_off && cache.has(Kcm::QuotaWritesOffStuckPods))
}

/// `CalculateUsage`, and whether time alone will lower it.
fn calculate_usage(cache: &Cache, quota: &ResourceQuota) -> (ResourceList, bool) {
    let evaluated = quota.spec.hard.keys().filter(|name| quota::is_evaluated(name));
    let (mut used, mut will_fall) = (ResourceList::from_iter(evaluated.map(|name| (name, Quantity::default()))), false);
    for objects in Kind::MODELLED.iter().chain([&Kind::Other(Default::default())]).map(|kind| cache.all(*kind)) {
        for object in objects.into_iter().filter(|it| it.meta().namespace == quota.meta.namespace) {
            let names = quota::matching_resources(object, &quota.spec.hard);
            if names.is_empty() || !quota::is_in_scope(&quota.spec, object) {
                continue;
            }
            let usage = quota::usage(object, |pod| is_running(cache, pod));
            for (name, amount) in names.into_iter().filter_map(|name| Some((name, *usage.get(&name)?))) {
                used.insert(name, used.get(&name).copied().unwrap_or_default() + amount);
            }
            will_fall |= object.to().and_then(quota::written_off_at).is_some_and(|at| at >= cache.now());
        }
    }
    (used, will_fall)
}

pub async fn sync_resource_quota(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(cached) = cx.load::<ResourceQuota>(key) else { return Ok(Next::Done) };
    let (used, will_fall) = cx.read(|view| calculate_usage(view, &cached));
    if will_fall {
        cx.effect(|local| plan_resync(local, key));
    }
    let mut quota = cached.clone();
    (quota.status.hard, quota.status.used) = (cached.spec.hard.clone(), used);
    if quota != cached {
        cx.update_status(&quota).await?;
    }
    Ok(Next::Done)
}
