//! A job of any kind together with its child Jobs, Pods and Workloads, as they are stored.

use crate::{
    api::{
        Job, Key, Kind, Meta, Namespace, Object, OfKind, POD_GROUP_NAME, Phase, Pod, PodTemplate, QUEUE_NAME, Typed,
        Workload,
    },
    apiserver::{Index, Read, Store},
    judge::context::CheckContext,
    kinds::{self, AnyJob},
    releases::Component,
};

/// The label and the finalizer of a Pod that Kueue queues by itself or in a group.
pub const MANAGED: &str = "kueue.x-k8s.io/managed";
/// The scheduling gates that stand in for suspension.
const QUOTA_GATES: [&str; 2] = ["kueue.x-k8s.io/admission", "kueue.x-k8s.io/elastic-job"];
pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
const PREBUILT: &str = "kueue.x-k8s.io/prebuilt-workload-name";
/// Owner references can form a cycle, and no modelled chain is longer than that from a worker to its LeaderWorkerSet.
pub const MAX_DEPTH: usize = 5;

pub struct Family<'a> {
    pub job: &'a Object,
    pub children: Vec<&'a Job>,
    /// Each with the position of its pod set. A Job's spent Pods are left out, unless they may match its failure policy.
    pub pods: Vec<(usize, &'a Pod)>,
    /// Found by the owner's name, as Kueue finds them.
    pub workloads: Vec<&'a Workload>,
    /// Kueue is running, and queues this job.
    pub is_managed: bool,
}

impl<'a> Family<'a> {
    pub fn of(cx: &CheckContext<'a>, job: &'a Object) -> Self {
        let store = cx.store;
        let described = kinds::describe(job.kind()).zip(job.as_job());
        let (mut children, mut pods) = (Vec::new(), Vec::new());
        let described = described.filter(|_| job.kind() != Kind::Job);
        pods.extend(job.to().into_iter().flat_map(|job| pods_of(store, job)).map(|pod| (0, pod)));
        for (kind, any) in described.iter().flat_map(|(it, any)| it.children.iter().map(move |kind| (kind, any))) {
            for child in store.indexed(*kind, Index::Owner(job.key())).filter(|child| is_controlled(*child, job)) {
                let position = any.pod_set_of(child);
                children.extend(child.to::<Job>());
                let Some(position) = position else { continue };
                match child {
                    Object::Pod(pod) => pods.push((position, pod)),
                    Object::Job(job) => pods.extend(pods_of(store, job).map(|pod| (position, pod))),
                    _ => pods.extend(dependents(store, child).map(|pod| (position, pod))),
                }
            }
        }
        let workloads = store.select(Index::Owner(job.key())).collect();
        Self { job, children, pods, workloads, is_managed: is_managed(cx, job) }
    }

    pub fn key(&self) -> Key {
        self.job.key()
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().map(|(_, pod)| *pod)
    }

    pub fn unfinished_workloads(&self) -> impl Iterator<Item = &'a Workload> {
        self.workloads.iter().copied().filter(|workload| !workload.is_finished())
    }

    /// Whether every controller between the job and its Pods is at work.
    pub fn is_operated(&self, cx: &CheckContext) -> bool {
        !is_foreign(self.job) && cx.runs(operator(self.job.kind())) && cx.runs(Component::ControllerManager)
    }
}

fn is_controlled(child: &impl Typed, owner: &impl Typed) -> bool {
    child.meta().controller().is_some_and(|by| by.uid == owner.meta().uid)
}

fn pods_of<'a>(store: &'a Store, job: &'a Job) -> impl Iterator<Item = &'a Pod> {
    store.unspent_pods(job.key(), job.spec.pod_failure_policy.is_some()).filter(|pod| is_controlled(*pod, job))
}

/// The objects of a kind that this very object controls.
pub fn dependents<'a, T: OfKind>(store: &'a Store, owner: &impl Typed) -> impl Iterator<Item = &'a T> {
    store.select::<T>(Index::Owner(owner.key())).filter(move |it| is_controlled(*it, owner))
}

/// The controlling owner, unless it is gone or another object has taken its name.
pub fn owner<'a>(store: &'a Store, meta: &Meta) -> Option<&'a Object> {
    let reference = meta.controller()?;
    store.find(reference.key(meta.namespace)).filter(|found| found.meta().uid == reference.uid)
}

/// The topmost controlling owner of whatever is stored under a key.
pub fn root(store: &Store, key: Key) -> Key {
    let owners = std::iter::successors(store.find(key), |object| owner(store, object.meta()));
    owners.take(MAX_DEPTH).last().map_or(key, Typed::key)
}

/// The component that runs a kind of job.
pub fn operator(kind: Kind) -> Component {
    kinds::describe(kind).map_or(Component::ControllerManager, |description| description.operator)
}

/// Whether Kueue is running and surely queues this job or Pod, rather than an owner of it or nothing.
pub fn is_managed(cx: &CheckContext, job: &Object) -> bool {
    let (meta, Some(config)) = (job.meta(), cx.kueue()) else { return false };
    let is_child = meta.controller_key().is_some_and(|owner| {
        let is_queued_alone = job.kind() == Kind::Pod && owner.kind.is_serving();
        owner.kind.is_job() && !is_queued_alone
            || config.integrations.other_owners.iter().any(|it| *it == owner.kind.name())
    });
    let is_queued = match job {
        Object::Pod(_) => meta.labels.value(MANAGED) == "true",
        _ => !meta.labels.value(QUEUE_NAME).is_empty() || config.manage_jobs_without_queue_name,
    };
    let is_selected = |namespace: &Namespace| config.selects_namespace(&namespace.meta.labels);
    is_queued && !is_child && config.integrates(job.kind()) && cx.store.named(meta.namespace).is_some_and(is_selected)
}

pub fn is_foreign(job: &Object) -> bool {
    job.as_job().is_some_and(AnyJob::is_foreign)
}

pub fn is_prebuilt(meta: &Meta) -> bool {
    meta.labels.contains(PREBUILT) || meta.annotations.contains(PREBUILT)
}

pub fn is_elastic(meta: &Meta) -> bool {
    meta.annotations.value("kueue.x-k8s.io/elastic-job") == "true"
}

/// A Pod cannot be suspended, so Kueue gates it.
pub fn is_suspended(job: &Object) -> bool {
    job.to().map_or_else(|| job.as_job().and_then(AnyJob::suspension) == Some(true), is_gated)
}

/// Whether the job's own status shows active Pods.
pub fn reports_active(job: &Object) -> bool {
    let is_running = |pod: &Pod| pod.status.phase == Phase::Running && !pod.meta.is_deleting();
    job.to().map_or_else(|| job.as_job().is_some_and(AnyJob::reports_active), is_running)
}

/// The Pod templates, in the order of a Workload's pod sets.
pub fn templates(job: &Object) -> Vec<&PodTemplate> {
    job.as_job().map(AnyJob::templates).unwrap_or_default()
}

/// The WorkloadPriorityClass that a job or a Pod names, or else each PriorityClass that it does.
pub fn priority_classes(job: &Object) -> impl Iterator<Item = Key> {
    let label = job.meta().labels.get(PRIORITY_CLASS).filter(|name| !name.is_empty());
    let own = job.to::<Pod>().map(|pod| pod.spec.priority_class_name).or_else(|| job.as_job()?.priority_class());
    let of_pods = own.into_iter().chain(templates(job).into_iter().map(|template| template.spec.priority_class_name));
    let of_pods = of_pods.filter(move |name| label.is_none() && !name.is_empty());
    let label = label.map(|name| Key::cluster(Kind::WorkloadPriorityClass, *name));
    label.into_iter().chain(of_pods.map(|name| Key::cluster(Kind::PriorityClass, name)))
}

/// Kueue waits for a class that a job names, as it is documented to.
pub fn lacks_priority_class(cx: &CheckContext, job: &Object) -> bool {
    priority_classes(job).any(|class| cx.store.find(class).is_none())
}

pub fn is_gated(pod: &Pod) -> bool {
    pod.spec.scheduling_gates.iter().any(|gate| QUOTA_GATES.contains(&gate.name.as_str()))
}

pub fn is_live(pod: &Pod) -> bool {
    pod.is_active() && pod.spec.scheduling_gates.is_empty()
}

pub fn is_terminating(pod: &Pod) -> bool {
    pod.meta.is_deleting() && !pod.is_terminal()
}

/// The key of the Workload of a Pod's group.
pub fn group_key(pod: &Meta) -> Option<Key> {
    pod.labels
        .get(POD_GROUP_NAME)
        .or(pod.annotations.get(POD_GROUP_NAME))
        .map(|name| Key::new(Kind::Workload, pod.namespace, *name))
}

/// The Workloads of a job, of a Pod, or of a Pod's group.
pub fn workloads<'a>(store: &'a Store, job: &Object) -> impl Iterator<Item = &'a Workload> {
    let group = group_key(job.meta()).and_then(|key| store.find(key)?.to());
    store.select(Index::Owner(job.key())).chain(group)
}

/// The stored jobs or Pods that a Workload stands for.
pub fn members<'a>(store: &'a Store, workload: &'a Workload) -> impl Iterator<Item = &'a Object> {
    workload.meta.owner_references.iter().filter_map(move |reference| {
        store.find(reference.key(workload.meta.namespace)).filter(|found| found.meta().uid == reference.uid)
    })
}
