//! Which jobs are Kueue's to manage: namespaces, queue names and ancestors.

use super::{super::state::local_queue_exists, elastic, marks};
use crate::{
    api::{Kind, KueueConfig, Meta, Namespace, Object, OwnerReference, Str, Typed, Workload},
    apiserver::{Error, Index, Read},
    releases::{KueueGate, KueueJobs},
    runtime::{Cache, View},
};

/// The name of the LocalQueue and of the WorkloadPriorityClass that a job gets when it names none.
pub const DEFAULT: &str = "default";
const OWNER_CHAIN_LIMIT: usize = 10;

/// What the job reconciler is to do with a job.
#[derive(Clone, Debug, Hash)]
pub enum Management {
    Unmanaged,
    TopLevel,
    /// An ancestor holds the quota. The child may run only while that one's Workload lets it.
    Child {
        may_run: bool,
    },
    Unknown(AncestorError),
}

#[derive(Clone, Debug, Hash)]
pub enum AncestorError {
    TooDeep,
    Other(Error),
}

impl From<AncestorError> for Error {
    fn from(error: AncestorError) -> Self {
        match error {
            AncestorError::TooDeep => Self::local("managed owner chain limit reached"),
            AncestorError::Other(error) => error,
        }
    }
}

/// The text of the `JobNestingTooDeep` Event.
pub fn too_deep_message() -> String {
    format!("Terminated search for Kueue-managed Job because ancestor depth exceeded limit of {OWNER_CHAIN_LIMIT}")
}

/// The checks at the head of `ReconcileGenericJob`.
pub fn management(view: &View, kind: Kind, meta: &Meta) -> Management {
    let is_selected = || namespace_matches_selector(view, meta.namespace);
    if view.has(KueueGate::ManagedJobsNamespaceSelectorAlwaysRespected) && !is_selected() {
        return Management::Unmanaged;
    }
    let is_always_top = kind == Kind::Pod && view.has(KueueJobs::TopmostAncestor);
    let ancestor = match if is_always_top { Ok(None) } else { find_ancestor_job_managed_by_kueue(view, meta) } {
        Ok(ancestor) => ancestor,
        Err(error) => return Management::Unknown(error),
    };
    let is_managed = has_queue(view, meta)
        || match view.config::<KueueConfig>().manage_jobs_without_queue_name {
            true => is_selected(),
            false => ancestor.is_some_and(|ancestor| has_queue(view, ancestor.meta())),
        };
    match ancestor {
        _ if !is_managed => Management::Unmanaged,
        None => Management::TopLevel,
        Some(ancestor) => Management::Child { may_run: child_may_run(view, meta, ancestor) },
    }
}

pub fn workload_should_be_suspended(view: &Cache, meta: &Meta) -> Result<bool, Error> {
    let manages_all = || {
        view.config::<KueueConfig>().manage_jobs_without_queue_name && namespace_matches_selector(view, meta.namespace)
    };
    Ok(!is_child(view, meta)? && (has_queue(view, meta) || manages_all()))
}

/// Whether the webhooks leave a job or a Pod to its ancestor.
pub fn is_child(view: &Cache, meta: &Meta) -> Result<bool, Error> {
    if view.has(KueueJobs::TopmostAncestor) {
        Ok(find_ancestor_job_managed_by_kueue(view, meta)?.is_some())
    } else {
        Ok(is_owner_managed_by_kueue_for_object(view, meta))
    }
}

/// Whether the namespace is in the cache and `managedJobsNamespaceSelector` matches it.
pub fn namespace_matches_selector(view: &Cache, name: Str) -> bool {
    view.config::<KueueConfig>().managed_jobs_namespace_selector.is_none()
        || view
            .named::<Namespace>(name)
            .is_some_and(|namespace| view.config::<KueueConfig>().selects_namespace(&namespace.meta.labels))
}

pub fn has_queue(view: &Cache, meta: &Meta) -> bool {
    !marks::queue_name_for_object(meta, view.release()).is_empty()
}

pub fn default_local_queue_exist(view: &View, namespace: Str) -> bool {
    local_queue_exists(view, namespace, DEFAULT.into())
}

pub fn is_owner_managed_by_kueue_for_object(view: &Cache, meta: &Meta) -> bool {
    meta.controller().is_some_and(|owner| is_integrated(view, owner))
}

fn is_integrated(view: &Cache, owner: &OwnerReference) -> bool {
    match Kind::of(&owner.api_version, owner.kind) {
        Kind::Other(name) => view.config::<KueueConfig>().integrations.other_owners.contains(&name),
        Kind::Pod if !view.has(KueueJobs::TopmostAncestor) => false,
        kind => view.config::<KueueConfig>().integrates(kind),
    }
}

/// A kind that Kueue could manage, enabled or not, or the ReplicaSet between a Deployment and its Pods.
fn is_known_owner(view: &Cache, owner: &OwnerReference) -> bool {
    is_integrated(view, owner)
        || matches!(Kind::of(&owner.api_version, owner.kind), kind if kind.is_job() || kind == Kind::Pod)
}

/// Older releases take any owner of an integrated kind.
fn find_ancestor_job_managed_by_kueue<'a>(
    view: &'a Cache,
    meta: &'a Meta,
) -> Result<Option<&'a Object>, AncestorError> {
    let fetch = |owner: &OwnerReference| {
        let key = owner.key(meta.namespace);
        let missing = || Error::local(format!("workload owner not found\n{}", Error::not_found(key)));
        view.find(key).ok_or_else(|| AncestorError::Other(missing()))
    };
    if !view.has(KueueJobs::TopmostAncestor) {
        return meta.controller().filter(|owner| is_integrated(view, owner)).map(fetch).transpose();
    }
    let (mut topmost, mut current) = (None, meta);
    for _ in 0..=OWNER_CHAIN_LIMIT {
        let Some(owner) = current.controller().filter(|owner| is_known_owner(view, owner)) else { return Ok(topmost) };
        let parent = fetch(owner)?;
        current = parent.meta();
        if view.has(KueueJobs::AncestorUidChecked) && current.uid != owner.uid {
            return Ok(topmost);
        }
        if is_integrated(view, owner)
            && (view.config::<KueueConfig>().manage_jobs_without_queue_name || has_queue(view, current))
        {
            topmost = Some(parent);
        }
    }
    Err(AncestorError::TooDeep)
}

/// The reverse of `shouldSuspendChildJob`.
fn child_may_run(view: &View, child: &Meta, ancestor: &Object) -> bool {
    if !view.has(KueueJobs::ChildFollowsLatestWorkload) {
        let is_owned = |it: &&Workload| it.meta.owner_references.iter().any(|owner| owner.uid == ancestor.meta().uid);
        return view.select(Index::Owner(ancestor.key())).find(is_owned).is_some_and(Workload::is_admitted);
    }
    let is_elastic = [child, ancestor.meta()].into_iter().any(|meta| marks::is_elastic(meta, view.release()));
    let workloads = view.select(Index::Owner(ancestor.key())).cloned().collect();
    let latest = elastic::find_not_finished_workloads(workloads, view.release()).pop();
    latest.is_some_and(|workload| if is_elastic { !workload.is_evicted() } else { workload.is_admitted() })
}
