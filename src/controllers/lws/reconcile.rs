//! `LeaderWorkerSetReconciler`: the revision, the leaders' StatefulSet, the Service and the status, in that order.

use std::time::Duration;

use super::{
    objects::{self, revision_key},
    rollout, status,
};
use crate::{
    api::{Key, Kind, LeaderWorkerSet, StatefulSet, Str, Typed},
    apiserver::{DeleteOptions, Error, Lock, Part, Reason},
    runtime::{Ctx, Next},
};

pub async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let is_live = |set: &LeaderWorkerSet| !set.meta.is_deleting() && !set.meta.is_set_aside();
    let Some(set) = cx.load(key).filter(is_live) else { return Ok(Next::Done) };
    let leaders = cx.load::<StatefulSet>(key);
    if leaders.as_ref().is_some_and(|leaders| leaders.meta.is_deleting()) {
        return Ok(Next::After(Duration::from_secs(5)));
    }
    let (revision, is_updated) = ensure_revision(&cx, &set, leaders.as_ref()).await?;
    let (partition, replicas) = rollout::rolling_update_parameters(&cx, &set, leaders.as_ref(), revision, is_updated);
    if let Err(error) =
        apply(&cx, leaders.clone(), objects::leader_stateful_set(&set, partition, replicas, revision)).await
    {
        cx.event(key, if leaders.is_none() { "FailedCreate" } else { "FailedUpdate" }, &error);
        return Err(error);
    }
    match &leaders {
        None => cx.event(key, "GroupsProgressing", format_args!("Created leader statefulset {}", key.name)),
        Some(before) if !is_updated && before.spec.partition() != partition => {
            cx.event(key, "GroupsUpdating", format_args!("Updating replica {partition}"));
        }
        Some(_) => {}
    }
    if !objects::has_own_subdomains(&set) {
        objects::ensure_service(&cx, &set, None).await?;
    }
    let leaders = cx.load(key).ok_or_else(|| Error::not_found(Key { kind: Kind::StatefulSet, ..key }))?;
    match status::update_status(&cx, &set, &leaders, revision).await {
        Ok(true) => truncate_revisions(&cx, &set, revision).await.map(|()| Next::Done),
        Ok(false) => Ok(Next::Done),
        Err(error) if error.is_conflict() => Ok(Next::Requeue),
        Err(error) => Err(error),
    }
}

/// The key of the revision that the groups should have, and whether the templates have changed since the last sync.
async fn ensure_revision(cx: &Ctx, set: &LeaderWorkerSet, leaders: Option<&StatefulSet>) -> Result<(Str, bool), Error> {
    let create = async |key: Option<Str>| {
        let revision = cx.create(&objects::new_revision(cx, set, key)).await?;
        let key = revision_key(&revision.meta);
        cx.event(set.key(), "CreatingRevision", format_args!("Creating revision with key {key}"));
        Ok::<_, Error>(key)
    };
    let applied = leaders.map(|leaders| revision_key(&leaders.meta));
    match applied.and_then(|key| objects::get_revision(cx, set, key)) {
        None => Ok((create(applied).await?, false)),
        Some(revision) if objects::is_present(set, &revision) => Ok((revision_key(&revision.meta), false)),
        Some(_) => Ok((create(None).await?, true)),
    }
}

/// A forced server-side apply, which is sent on every sync. The model's API server creates nothing by a patch, so the
/// first one is a create.
async fn apply(cx: &Ctx, cached: Option<StatefulSet>, wanted: StatefulSet) -> Result<(), Error> {
    if cached.is_none() {
        match cx.create(&wanted).await {
            Err(error) if error.reason == Reason::AlreadyExists => {}
            created => return created.map(drop),
        }
    }
    let basis = cached.unwrap_or_else(|| wanted.clone());
    let change = move |stored: &mut StatefulSet| {
        stored.meta.labels.merge(&wanted.meta.labels);
        stored.meta.annotations.merge(&wanted.meta.annotations);
        stored.meta.owner_references = wanted.meta.owner_references.clone();
        let spec = &mut *stored.spec;
        (spec.replicas, spec.template) = (wanted.spec.replicas, wanted.spec.template.clone());
        spec.update_strategy = wanted.spec.update_strategy.clone();
    };
    cx.edit(Part::Main, &basis, Lock::None, change).await.map(drop)
}

async fn truncate_revisions(cx: &Ctx, set: &LeaderWorkerSet, kept: Str) -> Result<(), Error> {
    for revision in objects::revisions(cx, set).iter().filter(|it| revision_key(&it.meta) != kept) {
        cx.delete(revision.key(), DeleteOptions::default()).await?;
    }
    Ok(())
}
