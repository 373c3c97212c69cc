//! The ControllerRevisions in which a StatefulSet keeps its templates.

use super::{API_VERSION, claim, delete};
use crate::{
    api::{
        CONTROLLER_REVISION_HASH, ControllerRevision, Pod, PodTemplate, StatefulSet, Str, Typed, template_hash, text,
    },
    apiserver::{Error, Reason},
    runtime::Ctx,
};

const HASH: &str = "controller.kubernetes.io/hash";
const TEMPLATE: &str = "template";

/// A StatefulSet's revisions, oldest first, and the two that its Pods are made from.
pub struct Revisions {
    all: Vec<ControllerRevision>,
    /// What the Pods had before the rollout that is under way, if there is one.
    pub current: ControllerRevision,
    pub update: ControllerRevision,
}

impl Revisions {
    /// `getStatefulSetRevisions`. A template that the set has had before gets its old revision back, as the newest.
    pub async fn sync(cx: &Ctx, set: &StatefulSet) -> Result<Self, Error> {
        let mut all = claim::claim::<ControllerRevision>(cx, set, |_| true).await?;
        all.sort_by_key(|it| (it.spec.revision, it.meta.creation_timestamp));
        let (hash, next) = (template_hash(&set.spec.template), all.last().map_or(1, |last| last.spec.revision + 1));
        // A revision from a dump has upstream's hash.
        let is_equal = |it: &&ControllerRevision| {
            it.meta.labels.value(HASH) == hash || it.recorded(TEMPLATE).as_ref() == Some(&set.spec.template)
        };
        let update = match all.iter().rfind(is_equal).cloned() {
            Some(newest) if newest.spec.revision + 1 == next => newest,
            Some(mut earlier) => {
                earlier.spec.revision = next;
                cx.update(&earlier).await?
            }
            None => create(cx, set, hash, next).await?,
        };
        let current = all.iter().find(|it| it.meta.name == set.status.current_revision).unwrap_or(&update).clone();
        Ok(Self { all, current, update })
    }

    /// The name and the template of the current revision or else the update revision.
    pub fn template(&self, set: &StatefulSet, is_current: bool) -> (Str, PodTemplate) {
        let is_older = is_current && self.current.meta.name != self.update.meta.name;
        match is_older.then(|| self.current.recorded(TEMPLATE)).flatten() {
            Some(template) => (self.current.meta.name, template),
            None => (self.update.meta.name, set.spec.template.clone()),
        }
    }

    /// `truncateHistory`.
    pub async fn truncate(&self, cx: &Ctx, set: &StatefulSet, pods: &[Pod]) -> Result<(), Error> {
        let is_live = |name: Str| {
            [&self.current, &self.update].iter().any(|it| it.meta.name == name)
                || pods.iter().any(|pod| pod.meta.labels.value(CONTROLLER_REVISION_HASH) == name)
        };
        let history = Vec::from_iter(self.all.iter().filter(|it| !is_live(it.meta.name)));
        let limit = set.spec.revision_history_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        for revision in &history[..history.len().saturating_sub(limit)] {
            delete(cx, *revision).await?;
        }
        Ok(())
    }
}

async fn create(cx: &Ctx, set: &StatefulSet, hash: Str, number: i64) -> Result<ControllerRevision, Error> {
    let mut revision = ControllerRevision::default();
    revision.record(TEMPLATE, &set.spec.template);
    revision.spec.revision = number;
    let meta = &mut revision.meta;
    (meta.name, meta.namespace) = (text!("{}-{hash}", set.meta.name), set.meta.namespace);
    (meta.labels, meta.annotations) = (set.spec.template.meta.labels.clone(), set.meta.annotations.clone());
    meta.labels.insert(HASH, hash);
    meta.owner_references.push(set.controller_reference(API_VERSION));
    match cx.create(&revision).await {
        Err(error) if error.reason == Reason::AlreadyExists => cx.fetch(revision.key()).await,
        created => created,
    }
}
