//! Which events give the garbage collector work: `GraphBuilder`. The caches' owner index stands for the graph.

use crate::{
    api::{Key, Kind, Lookup, Meta, Object, OwnerReference, Str, Typed},
    apiserver::{Index, Read},
    runtime::{Builder, Cache, Local, WatchEvent},
};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

/// `absentOwnerCache`: for each queued dependent, the UIDs of the owners that were seen to go.
#[derive(Clone, Default, Hash)]
pub struct AbsentOwnerCache(pub Lookup<Key, Vec<Str>>);

fn kinds() -> impl Iterator<Item = Kind> {
    Kind::MODELLED.iter().copied().chain([Kind::Other(Str::EMPTY)])
}

/// The kinds that a cluster can come to have, given the optional ones that are in use.
pub fn kinds_with(in_use: &[Kind]) -> impl Iterator<Item = Kind> {
    kinds().filter(|kind| !kind.is_on_demand() || in_use.contains(kind))
}

pub fn watch(builder: Builder, in_use: &[Kind]) {
    kinds_with(in_use).fold(builder, |builder, kind| builder.watch_kind(kind, matters, process_graph_changes));
}

/// Whether an object is being deleted, and waits for the collector under this finalizer.
pub fn awaits(meta: &Meta, finalizer: &str) -> bool {
    meta.is_deleting() && meta.has_finalizer(finalizer)
}

pub fn dependents<'a>(cache: &'a Cache, owner: &'a Object) -> impl Iterator<Item = &'a Object> {
    let (index, uid) = (Index::Owner(owner.key()), owner.meta().uid);
    let named = kinds().flat_map(move |kind| cache.indexed(kind, index));
    named.filter(move |object| object.meta().owner_references.iter().any(|reference| reference.uid == uid))
}

pub fn cached_owner<'a>(cache: &'a Cache, dependent: &Meta, reference: &OwnerReference) -> Option<&'a Object> {
    cache.find(reference.key(dependent.namespace)).filter(|owner| owner.meta().uid == reference.uid)
}

fn starts_waiting(old: Option<&Meta>, new: &Meta) -> bool {
    [ORPHAN, FOREGROUND].iter().any(|name| awaits(new, name) && old.is_none_or(|old| !awaits(old, name)))
}

/// After a relist, one update can stand for a delete and a create.
fn split(event: WatchEvent<'_, Object>) -> (Option<&Object>, Option<&Meta>) {
    match (event.before(), event.after()) {
        (Some(old), Some(new)) if old.meta().uid == new.meta().uid => (None, Some(old.meta())),
        (gone, _) => (gone, None),
    }
}

fn lacks_owner(cache: &Cache, meta: &Meta) -> bool {
    meta.owner_references.iter().any(|reference| cached_owner(cache, meta, reference).is_none())
}

fn waiting_owners<'a>(cache: &'a Cache, meta: &'a Meta) -> impl Iterator<Item = Key> {
    let owners = meta.owner_references.iter().filter_map(|reference| cached_owner(cache, meta, reference));
    owners.filter(|owner| awaits(owner.meta(), FOREGROUND)).map(Typed::key)
}

/// This may look at the cache: if the owner or a dependent changes later, that event finds this one's result there.
fn matters(cache: &Cache, event: WatchEvent<Object>) -> bool {
    let (gone, old) = split(event);
    let frees =
        |gone: &Object| waiting_owners(cache, gone.meta()).next().is_some() || dependents(cache, gone).next().is_some();
    gone.is_some_and(frees)
        || event.after().map(Typed::meta).is_some_and(|new| {
            starts_waiting(old, new)
                || old.map_or_else(|| lacks_owner(cache, new), |old| old.owner_references != new.owner_references)
        })
}

fn process_graph_changes(local: &mut Local, event: WatchEvent<Object>) {
    let (cache, (gone, old)) = (local.cache, split(event));
    let mut work = Vec::new();
    if let Some(gone) = gone {
        for dependent in dependents(&cache, gone).map(Typed::key) {
            local.memory::<AbsentOwnerCache>().0.entry(dependent).or_default().push(gone.meta().uid);
            work.push(dependent);
        }
        work.extend(waiting_owners(&cache, gone.meta()));
    }
    if let Some(new) = event.after() {
        let meta = new.meta();
        if old.is_none_or(|old| old.owner_references != meta.owner_references) {
            work.extend(old.into_iter().flat_map(|old| waiting_owners(&cache, old)));
            work.extend(lacks_owner(&cache, meta).then(|| new.key()));
        }
        if starts_waiting(old, meta) {
            work.extend(dependents(&cache, new).filter(|_| awaits(meta, FOREGROUND)).map(Typed::key));
            work.push(new.key());
        }
    }
    work.into_iter().for_each(|key| local.own_queue().add(key));
}
