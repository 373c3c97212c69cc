//! What the garbage collector does with one object: `attemptToDeleteItem` and `attemptToOrphanWorker`.

use std::time::Duration;

use super::graph::{AbsentOwnerCache, FOREGROUND, ORPHAN, awaits, cached_owner, dependents};
use crate::{
    api::{Key, Kind, Object, OwnerReference, Str, Typed},
    apiserver::{DeleteOptions, Error, Lock, Part, Propagation, Reason},
    releases::Kcm,
    runtime::{Ctx, Next},
};

/// The waits of `retry.DefaultBackoff`, in milliseconds.
const CONFLICT_WAITS: [u64; 3] = [10, 50, 250];

/// What the stored state of an owner means for its dependent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OwnerState {
    Solid,
    Dangling,
    /// It is being deleted in the foreground.
    Waiting,
}

pub async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let absent = cx.memory(|absent: &mut AbsentOwnerCache| absent.0.remove(&key)).unwrap_or_default();
    let Some(cached) = cx.find(key) else { return Ok(Next::Done) };
    if awaits(cached.meta(), ORPHAN) {
        return orphan_dependents(&cx, &cached).await.map(|()| Next::Done);
    }
    let is_waiting = awaits(cached.meta(), FOREGROUND);
    if cached.meta().is_deleting() && !is_waiting {
        return Ok(Next::Done);
    }
    let result = match fetch(&cx, key, cached.meta().uid).await {
        Ok(Some(_)) if is_waiting => process_deleting_dependents_item(&cx, &cached).await.map(|()| Next::Done),
        Ok(Some(latest)) => collect(&cx, &latest, &absent).await,
        other => other.map(|_| Next::Done),
    };
    if result.is_err() && !absent.is_empty() {
        cx.memory(|known: &mut AbsentOwnerCache| known.0.entry(key).or_default().extend(&absent));
    }
    result
}

/// The stored object, unless it is gone or another has taken its name.
async fn fetch(cx: &Ctx, key: Key, uid: Str) -> Result<Option<Object>, Error> {
    match cx.fetch::<Object>(key).await {
        Ok(object) => Ok(Some(object).filter(|object| object.meta().uid == uid)),
        Err(error) => error.ignore_not_found().map(|()| None),
    }
}

fn dependents_of(cx: &Ctx, owner: &Object) -> Vec<Object> {
    cx.read(|view| dependents(view, owner).cloned().collect())
}

/// Deletes an object that has no owner left, or drops its references to those that are gone.
async fn collect(cx: &Ctx, item: &Object, absent: &[Str]) -> Result<Next, Error> {
    let meta = item.meta();
    let mut owners = Vec::new();
    for reference in &meta.owner_references {
        owners.push((reference, classify_references(cx, item, reference, absent).await?));
    }
    let has = |wanted| owners.iter().any(|(_, owner)| *owner == wanted);
    if owners.is_empty() || has(OwnerState::Solid) {
        let lost = Vec::from_iter(owners.iter().filter(|(_, owner)| *owner != OwnerState::Solid).map(|(it, _)| it.uid));
        if !lost.is_empty() {
            edit_owners(cx, item, move |owners| owners.retain(|owner| !lost.contains(&owner.uid))).await?;
        }
        // An owner that the cache has yet to show could come and go within one relist, so it is checked again.
        let solid =
            owners.iter().filter(|(it, owner)| *owner == OwnerState::Solid && is_resolvable(it, meta.namespace));
        let is_unseen = cx.read(|view| solid.clone().any(|(it, _)| cached_owner(view, meta, it).is_none()));
        return Ok(if is_unseen { Next::Requeue } else { Next::Done });
    }
    let below = if has(OwnerState::Waiting) { dependents_of(cx, item) } else { Vec::new() };
    if below.iter().any(|dependent| awaits(dependent.meta(), FOREGROUND)) {
        // The owners may form a cycle, in which each would wait for the next.
        edit_owners(cx, item, |owners| owners.iter_mut().for_each(|owner| owner.block_owner_deletion = false)).await?;
    }
    let propagation = if meta.has_finalizer(ORPHAN) && below.is_empty() {
        Propagation::Orphan
    } else if meta.has_finalizer(FOREGROUND) || !below.is_empty() {
        Propagation::Foreground
    } else {
        Propagation::Background
    };
    delete_object(cx, item, propagation).await.map(|()| Next::Done)
}

/// Whether not finding an owner proves that it is gone. Scenarios and dumps often leave out one of a kind that is not
/// modelled, such as a CronJob, and upstream never resolves a namespaced owner of a cluster-scoped object.
fn is_resolvable(reference: &OwnerReference, namespace: Str) -> bool {
    let kind = reference.key(namespace).kind;
    !(matches!(kind, Kind::Other(_)) || kind.is_namespaced() && namespace.is_empty())
}

/// `isDangling` and `classifyReferences`.
async fn classify_references(
    cx: &Ctx,
    item: &Object,
    reference: &OwnerReference,
    absent: &[Str],
) -> Result<OwnerState, Error> {
    if absent.contains(&reference.uid) {
        return Ok(OwnerState::Dangling);
    }
    let namespace = item.meta().namespace;
    Ok(match fetch(cx, reference.key(namespace), reference.uid).await? {
        Some(owner) if awaits(owner.meta(), FOREGROUND) => OwnerState::Waiting,
        None if is_resolvable(reference, namespace) => OwnerState::Dangling,
        _ => OwnerState::Solid,
    })
}

/// A change that left the owners alone does not stop the deletion.
async fn delete_object(cx: &Ctx, item: &Object, propagation: Propagation) -> Result<(), Error> {
    let (key, meta) = (item.key(), item.meta());
    let by_uid = DeleteOptions { uid: Some(meta.uid), ..DeleteOptions::propagating(propagation) };
    let version = (cx.has(Kcm::CollectorChecksVersion)).then_some(meta.resource_version);
    match cx.delete(key, DeleteOptions { version, ..by_uid }).await {
        Err(error) if error.is_conflict() && version.is_some() => match fetch(cx, key, meta.uid).await? {
            Some(live) if live.meta().owner_references == meta.owner_references => cx.delete(key, by_uid).await,
            Some(_) => Err(error),
            None => Ok(()),
        },
        result => result,
    }
}

/// A strategic merge patch. A custom kind refuses that, and gets a merge patch from a fresh read instead.
async fn edit_owners(
    cx: &Ctx,
    item: &Object,
    change: impl Fn(&mut Vec<OwnerReference>) + Clone + Send + Sync + 'static,
) -> Result<(), Error> {
    let change = move |object: &mut Object| change(&mut object.meta_mut().owner_references);
    match cx.edit(Part::Main, item, Lock::StrategicUid, change.clone()).await {
        Err(error) if error.reason == Reason::UnsupportedMediaType => {
            let Some(mut fresh) = fetch(cx, item.key(), item.meta().uid).await? else { return Ok(()) };
            change(&mut fresh);
            cx.patch(Part::Main, &fresh).await.map(drop)
        }
        result => result.map(drop),
    }
}

async fn process_deleting_dependents_item(cx: &Ctx, owner: &Object) -> Result<(), Error> {
    let uid = owner.meta().uid;
    let is_blocked = cx.effect(|local| {
        let cache = local.cache;
        let blocks = |it: &OwnerReference| it.uid == uid && it.block_owner_deletion;
        let mut blocking =
            dependents(&cache, owner).filter(|it| it.meta().owner_references.iter().any(blocks)).peekable();
        let is_blocked = blocking.peek().is_some();
        // One that is being deleted already would be taken from the queue and dropped.
        blocking.filter(|it| !it.meta().is_deleting()).for_each(|it| local.own_queue().add(it.key()));
        is_blocked
    });
    if is_blocked { Ok(()) } else { remove_finalizer(cx, owner, FOREGROUND).await }
}

async fn orphan_dependents(cx: &Ctx, owner: &Object) -> Result<(), Error> {
    let (uid, dependents) = (owner.meta().uid, dependents_of(cx, owner));
    let patches =
        dependents.iter().map(|it| edit_owners(cx, it, move |owners| owners.retain(|owner| owner.uid != uid)));
    cx.all(patches).await.into_iter().try_for_each(|result| result.or_else(Error::ignore_not_found))?;
    remove_finalizer(cx, owner, ORPHAN).await
}

async fn remove_finalizer(cx: &Ctx, owner: &Object, finalizer: &str) -> Result<(), Error> {
    let mut waits = CONFLICT_WAITS.into_iter();
    loop {
        let Some(mut fresh) = fetch(cx, owner.key(), owner.meta().uid).await? else { return Ok(()) };
        if !fresh.meta_mut().remove_finalizer(finalizer) {
            return Ok(());
        }
        match (cx.patch(Part::Main, &fresh).await, waits.next()) {
            (Err(error), Some(wait)) if error.is_conflict() => cx.sleep(Duration::from_millis(wait)).await,
            (result, _) => return result.map(drop),
        }
    }
}
