//! Which objects belong to a set, and which sets an object wakes: `ControllerRefManager`.

use super::API_VERSION;
use crate::{
    api::{LabelSelector, Meta, OfKind, Typed},
    apiserver::{Error, Index, Lock, Part, Read},
    runtime::{Cache, Ctx, Local, WatchEvent},
};

/// An object that finds its children by their labels.
pub trait Selecting: OfKind {
    fn selector(&self) -> Option<&LabelSelector>;

    fn selects(&self, child: &Meta) -> bool {
        self.selector().is_some_and(|selector| selector.matches(&child.labels))
    }
}

/// The children of an owner, after adopting the strays and releasing those that no longer match. Objects that do not
/// pass `is_candidate` are left as they are.
pub async fn claim<T: OfKind>(
    cx: &Ctx,
    owner: &impl Selecting,
    is_candidate: impl Fn(&T) -> bool,
) -> Result<Vec<T>, Error> {
    let (uid, namespace) = (owner.meta().uid, owner.meta().namespace);
    let mut owned = cx.select::<T>(Index::Owner(owner.key()));
    owned.retain(|child| child.meta().controller().is_some_and(|it| it.uid == uid) && is_candidate(child));
    let estranged = Vec::from_iter(owned.extract_if(.., |child| !owner.selects(child.meta())));
    if owner.meta().is_deleting() {
        return Ok(owned);
    }
    for child in &estranged {
        let release = move |child: &mut T| child.meta_mut().owner_references.retain(|it| it.uid != uid);
        cx.edit(Part::Main, child, Lock::Uid, release).await.map(drop).or_else(Error::ignore_not_found)?;
    }
    let is_wanted = |stray: &&T| !stray.meta().is_deleting() && owner.selects(stray.meta()) && is_candidate(stray);
    let strays: Vec<T> = cx.read(|view| view.select(Index::Ownerless(namespace)).filter(is_wanted).cloned().collect());
    if !strays.is_empty() {
        recheck_deletion_timestamp(cx, owner).await?;
    }
    for stray in strays {
        let reference = owner.controller_reference(API_VERSION);
        let adopt = move |child: &mut T| {
            let owners = &mut child.meta_mut().owner_references;
            owners.retain(|it| it.uid != uid);
            owners.push(reference.clone());
        };
        match cx.edit(Part::Main, &stray, Lock::Uid, adopt).await {
            Ok(_) => owned.push(stray),
            Err(error) => error.ignore_not_found()?,
        }
    }
    Ok(owned)
}

/// An owner that only the cache still shows must not adopt.
async fn recheck_deletion_timestamp<O: Selecting>(cx: &Ctx, owner: &O) -> Result<(), Error> {
    let fresh: O = cx.fetch(owner.key()).await?;
    if fresh.meta().uid != owner.meta().uid || fresh.meta().is_deleting() {
        return Err(Error::local(format!("original {} {} is gone", O::KIND.name(), owner.key().path())));
    }
    Ok(())
}

/// `resolveControllerRef`.
pub fn controller_of<'a, O: OfKind>(cache: &'a Cache, child: &Meta) -> Option<&'a O> {
    let reference = child.controller().filter(|it| it.key(child.namespace).kind == O::KIND)?;
    cache.get::<O>(child.namespace, reference.name).filter(|owner| owner.meta().uid == reference.uid)
}

/// Whether an event can wake an owner of this kind: the child is one's, or is a stray that one might want now.
pub fn may_wake<O: OfKind, T: Typed>(_: &Cache, event: WatchEvent<T>) -> bool {
    let mut versions = event.before().into_iter().chain(event.after());
    let is_owned = versions.any(|it| it.meta().controller().is_some_and(|owner| owner.kind == O::KIND.name()));
    !event.is_repeat() && (is_owned || new_stray(event).is_some())
}

fn new_stray<'a, T: Typed>(event: WatchEvent<'a, T>) -> Option<&'a Meta> {
    let meta = event.after()?.meta();
    let is_news = |old: &T| old.meta().controller().is_some() || old.meta().labels != meta.labels;
    (meta.controller().is_none() && !meta.is_deleting() && event.before().is_none_or(is_news)).then_some(meta)
}

/// Queues the owners that a child has had, and those that could adopt it.
pub fn wake_owners<O: Selecting, T: Typed>(local: &mut Local, event: WatchEvent<T>) {
    let cache = local.cache;
    let versions = event.before().into_iter().chain(event.after());
    let mut owners = Vec::from_iter(versions.filter_map(|it| controller_of::<O>(&cache, it.meta())));
    if let Some(stray) = new_stray(event) {
        owners.extend(cache.list::<O>().filter(|it| it.meta().namespace == stray.namespace && it.selects(stray)));
    }
    owners.into_iter().for_each(|owner| local.own_queue().add(owner.key()));
}
