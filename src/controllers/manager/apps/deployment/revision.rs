//! Finding or creating the ReplicaSet that has a Deployment's template, and numbering the revisions.

use super::{
    super::{API_VERSION, delete},
    DeploymentSync,
    status::PROGRESSING,
};
use crate::{
    api::{Deployment, POD_TEMPLATE_HASH, PodTemplate, ReplicaSet, Typed, template_hash, text},
    apiserver::{Error, Reason},
    runtime::Ctx,
};

const PREFIX: &str = "deployment.kubernetes.io/";
const REVISION: &str = "deployment.kubernetes.io/revision";
const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn revision(set: &ReplicaSet) -> i64 {
    set.meta.annotations.value(REVISION).parse().unwrap_or(0)
}

/// `EqualIgnoreHash`.
fn has_template(set: &ReplicaSet, template: &PodTemplate) -> bool {
    let [own, wanted] = [&set.spec.template, template].map(|template| {
        let mut template = template.clone();
        template.meta.labels.remove(POD_TEMPLATE_HASH);
        template
    });
    own == wanted
}

impl<'a> DeploymentSync<'a> {
    pub(super) fn new(cx: &'a Ctx, deployment: Deployment, mut old: Vec<ReplicaSet>) -> Self {
        old.sort_by_key(|set| (set.meta.creation_timestamp, set.meta.name));
        let new = old.iter().position(|set| has_template(set, &deployment.spec.template)).map(|at| old.remove(at));
        Self { cx, deployment, new, old }
    }

    /// `SetNewReplicaSetAnnotations`: the Deployment's own, and a revision above every other.
    fn annotate(&self, set: &mut ReplicaSet) {
        let own = self.deployment.meta.annotations.iter();
        let copied = own.filter(|(key, _)| !key.starts_with(PREFIX) && *key != LAST_APPLIED);
        copied.for_each(|(key, value)| set.meta.annotations.insert(key, *value));
        let (before, next) = (revision(set), self.old.iter().map(revision).max().unwrap_or(0).saturating_add(1));
        if before >= next {
            return;
        }
        set.meta.annotations.insert(REVISION, text!("{next}"));
        if before > 0 {
            let earlier = set.meta.annotations.get(REVISION_HISTORY).map(|it| format!("{it},")).unwrap_or_default();
            set.meta.annotations.insert(REVISION_HISTORY, text!("{earlier}{before}"));
        }
    }

    /// `getNewReplicaSet`, for one that exists.
    pub(super) async fn sync_revision(&mut self) -> Result<(), Error> {
        let Some(cached) = self.new.clone() else { return Ok(()) };
        let mut set = cached.clone();
        self.annotate(&mut set);
        set.spec.min_ready_seconds = self.deployment.spec.min_ready_seconds;
        if set != cached {
            self.new = Some(self.cx.update(&set).await?);
            return Ok(());
        }
        let before = self.deployment.clone();
        self.deployment.meta.annotations.insert(REVISION, set.meta.annotations.value(REVISION));
        if self.deployment.status.conditions.find(PROGRESSING).is_none() {
            self.set_progress(true.into(), "FoundNewReplicaSet", text!("Found new replica set {:?}", set.meta.name));
        }
        self.write_if_changed(&before).await
    }

    /// `getNewReplicaSet`, for one that does not.
    pub(super) async fn create_new_replica_set(&mut self) -> Result<ReplicaSet, Error> {
        let (wanted, before) = (self.new_replica_set(), self.deployment.clone());
        let (key, name, replicas) = (before.key(), wanted.meta.name, wanted.spec.count());
        let set = match self.cx.create(&wanted).await {
            Ok(created) => {
                if replicas > 0 {
                    self.cx.event(
                        key,
                        "ScalingReplicaSet",
                        format_args!("Scaled up replica set {name} from 0 to {replicas}"),
                    );
                }
                self.set_progress(true.into(), "NewReplicaSetCreated", text!("Created new replica set {name:?}"));
                created
            }
            Err(error) if error.reason == Reason::AlreadyExists => self.resolve_collision(&wanted, error).await?,
            Err(error) => {
                let message = text!("Failed to create new replica set {name:?}: {error}");
                self.set_progress(false.into(), "ReplicaSetCreateError", message);
                drop(self.cx.update_status(&self.deployment).await);
                self.cx.event(key, "ReplicaSetCreateError", message);
                return Err(error);
            }
        };
        self.deployment.meta.annotations.insert(REVISION, wanted.meta.annotations.value(REVISION));
        self.write_if_changed(&before).await?;
        Ok(self.new.insert(set).clone())
    }

    fn new_replica_set(&self) -> ReplicaSet {
        let Self { deployment, .. } = self;
        let hash = template_hash(&(&deployment.spec.template, deployment.status.collision_count));
        let mut set = ReplicaSet::default();
        let spec = &mut *set.spec;
        (spec.template, spec.selector) = (deployment.spec.template.clone(), deployment.spec.selector.clone());
        spec.template.meta.labels.insert(POD_TEMPLATE_HASH, hash);
        spec.selector.get_or_insert_default().match_labels.insert(POD_TEMPLATE_HASH, hash);
        (spec.replicas, spec.min_ready_seconds) = (Some(self.new_replicas(0)), deployment.spec.min_ready_seconds);
        (set.meta.name, set.meta.namespace) =
            (text!("{:.242}-{hash}", deployment.meta.name.as_str()), deployment.meta.namespace);
        set.meta.labels = set.spec.template.meta.labels.clone();
        set.meta.owner_references.push(deployment.controller_reference(API_VERSION));
        self.annotate(&mut set);
        self.set_replicas_annotations(&mut set);
        set
    }

    /// The name is taken by this Deployment's own earlier create, or else the next attempt gets another hash.
    async fn resolve_collision(&mut self, wanted: &ReplicaSet, error: Error) -> Result<ReplicaSet, Error> {
        let holder: ReplicaSet = self.cx.load(wanted.key()).ok_or_else(|| Error::not_found(wanted.key()))?;
        let is_own = holder.meta.controller().is_some_and(|owner| owner.uid == self.deployment.meta.uid);
        if is_own && has_template(&holder, &self.deployment.spec.template) {
            return Ok(holder);
        }
        *self.deployment.status.collision_count.get_or_insert(0) += 1;
        drop(self.cx.update_status(&self.deployment).await);
        Err(error)
    }

    /// Deletes the empty ReplicaSets that are beyond `revisionHistoryLimit`.
    pub(super) async fn cleanup_deployment(&self) -> Result<(), Error> {
        let limit = self.deployment.spec.revision_history_limit.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX);
        let mut alive = Vec::from_iter(self.old.iter().filter(|set| !set.meta.is_deleting()));
        alive.sort_by_key(|set| revision(set));
        for set in &alive[..alive.len().saturating_sub(limit)] {
            if set.status.replicas == 0
                && set.spec.count() == 0
                && set.meta.generation <= set.status.observed_generation
            {
                delete(self.cx, *set).await.or_else(Error::ignore_not_found)?;
            }
        }
        Ok(())
    }
}
