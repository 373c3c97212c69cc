//! The indexes that let a step find related objects without scanning.

use super::rules::has_generated_labels;
use crate::api::{
    HOSTNAME, JOB_TRACKING_FINALIZER, Key, NO_NODE, Object, POD_GROUP_NAME, Phase, Pod, Str, Typed, WORKLOAD,
};

/// A set of objects of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// Objects with an owner reference to this kind and name, whatever its UID.
    Owner(Key),
    /// Pods, ReplicaSets and ControllerRevisions of this namespace with no controller.
    Ownerless(Str),
    /// Pods whose controller is the Job of this namespace and name, less those that are spent: see [`is_spent`].
    Unspent(Str, Str),
    /// The spent Pods of such a Job that have failed.
    SpentFailure(Str, Str),
    /// Pods of a namespace and group name.
    PodGroup(Str, Str),
    /// Workloads of a namespace and LocalQueue name.
    LocalQueue(Str, Str),
    /// LocalQueues that point to this ClusterQueue, and Workloads with an admission in it.
    ClusterQueue(Str),
    /// Nodes with this hostname, Workloads that are assigned to it, and topology-aware Pods that select it.
    Host(Str),
    /// Pods that are bound to this Node.
    Node(Str),
    /// Topology-aware Pods of a namespace and a Workload's name.
    Workload(Str, Str),
}

impl Index {
    /// The sets that an object is in, less those of its owners if another version has just the same.
    pub(super) fn beyond<'a>(object: &'a Object, other: Option<&Object>) -> impl Iterator<Item = Self> + use<'a> {
        let meta = object.meta();
        let has_same_owners = other.is_some_and(|other| other.meta().owner_references == meta.owner_references);
        let owners = if has_same_owners { &[] } else { &meta.owner_references[..] };
        let owners = owners.iter().map(|owner| Self::Owner(owner.key(meta.namespace)));
        owners.chain(Self::by_content(object).into_iter().flatten()).chain(Self::by_place(object))
    }

    /// This allocates nothing in a cluster without Nodes.
    fn by_place(object: &Object) -> Vec<Self> {
        match object {
            Object::Node(node) => vec![Self::Host(node.hostname())],
            Object::Workload(workload) => workload.assigned_hosts().map(Self::Host).collect(),
            Object::Pod(pod) => {
                let bound = Some(pod.spec.node_name).filter(|node| !node.is_empty() && *node != NO_NODE);
                let mut sets = Vec::from_iter(bound.map(Self::Node));
                if pod.is_topology_aware() {
                    sets.extend(pod.spec.node_selector.get(HOSTNAME).map(|host| Self::Host(*host)));
                    sets.extend(
                        pod.meta.annotations.get(WORKLOAD).map(|name| Self::Workload(pod.meta.namespace, *name)),
                    );
                }
                sets
            }
            _ => Vec::new(),
        }
    }

    fn by_content(object: &Object) -> [Option<Self>; 2] {
        let namespace = object.meta().namespace;
        match object {
            Object::Pod(pod) => [
                Self::by_controller(pod),
                pod.meta
                    .annotations
                    .get(POD_GROUP_NAME)
                    .or(pod.meta.labels.get(POD_GROUP_NAME))
                    .map(|group| Self::PodGroup(namespace, *group)),
            ],
            Object::Workload(workload) => [
                Some(Self::LocalQueue(namespace, workload.spec.queue_name)),
                workload.status.admission.as_ref().map(|admission| Self::ClusterQueue(admission.cluster_queue)),
            ],
            Object::LocalQueue(queue) => [Some(Self::ClusterQueue(queue.spec.cluster_queue)), None],
            Object::ReplicaSet(_) | Object::ControllerRevision(_) => {
                [object.meta().controller().is_none().then_some(Self::Ownerless(namespace)), None]
            }
            _ => [None, None],
        }
    }

    fn by_controller(pod: &Pod) -> Option<Self> {
        let namespace = pod.meta.namespace;
        match pod.meta.controller() {
            None => Some(Self::Ownerless(namespace)),
            Some(owner) if owner.kind != "Job" => None,
            Some(job) if !is_spent(pod, job.uid) => Some(Self::Unspent(namespace, job.name)),
            Some(job) => (pod.status.phase == Phase::Failed).then_some(Self::SpentFailure(namespace, job.name)),
        }
    }

    pub(super) fn contains(self, object: &Object) -> bool {
        match self {
            Self::Owner(key) => object
                .meta()
                .owner_references
                .iter()
                .any(|owner| owner.name == key.name && owner.kind == key.kind.name()),
            Self::Host(_) | Self::Node(_) | Self::Workload(..) => Self::by_place(object).contains(&self),
            _ => Self::by_content(object).contains(&Some(self)),
        }
    }

    /// Whether two versions are in the same sets, which is true of most writes.
    pub(super) fn same(old: Option<&Object>, new: Option<&Object>) -> bool {
        old.zip(new).is_some_and(|(old, new)| {
            old.meta().owner_references == new.meta().owner_references
                && Self::by_content(old) == Self::by_content(new)
                && Self::by_place(old) == Self::by_place(new)
        })
    }
}

/// Whether a Pod has ended, has been counted, and still matches the selector that was generated for its Job. A Job can
/// have any number of those, and they bear on nothing but a `podFailurePolicy`.
fn is_spent(pod: &Pod, job_uid: Str) -> bool {
    pod.is_terminal()
        && !pod.meta.has_finalizer(JOB_TRACKING_FINALIZER)
        && has_generated_labels(&pod.meta.labels, job_uid)
}
