//! The causes that lie with a job itself, before it reaches a queue or after it has left one.

use super::{Cause, outside, queue::Queues};
use crate::{
    api::{Key, Kind, Namespace, Object, Pod, PodSpec, QUEUE_NAME, Str, Typed, Workload},
    apiserver::{Read, Store},
    events::Cluster,
    judge::arithmetic,
    releases::Component,
};

pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
const PREBUILT_WORKLOAD: &str = "kueue.x-k8s.io/prebuilt-workload-name";
const GROUP_TOTAL_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";

/// `members` are the stored objects of the job, of which there is at least one.
pub fn cause(cluster: &Cluster, queues: &mut Queues, key: Key, members: &[&Object]) -> Cause {
    // A Pod group has no object of its own, so one of its Pods speaks for it.
    let own = members.iter().find(|it| it.key() == key && key.kind != Kind::Workload);
    let job = *own.or(members.iter().find(|it| it.kind() == Kind::Pod)).unwrap_or(&members[0]);
    match workload(members) {
        Some(workload) if !workload.is_admitted() => queues.cause(workload),
        None if is_held(job) => without_workload(cluster, key, job, members),
        _ => without_pods(cluster, job, members),
    }
}

/// The Workload that stands for a job now.
pub fn workload<'a>(members: &[&'a Object]) -> Option<&'a Workload> {
    let workloads = members.iter().filter_map(|it| it.to::<Workload>()).filter(|it| !it.is_finished());
    workloads.max_by_key(|it| (it.is_admitted(), it.meta.creation_timestamp))
}

/// Whether it is in the state from which Kueue would start it.
fn is_held(job: &Object) -> bool {
    job.to::<Pod>().is_some_and(|pod| pod.spec.has_gate(ADMISSION_GATE))
        || job.as_job().is_some_and(|job| job.suspension() == Some(true))
}

fn pod_specs(job: &Object) -> Vec<&PodSpec> {
    let templates = job.as_job().map(|job| job.templates()).unwrap_or_default();
    templates.into_iter().map(|it| &*it.spec).chain(job.to::<Pod>().map(|pod| &*pod.spec)).collect()
}

fn missing(store: &Store, key: Key) -> Option<Cause> {
    store.find(key).is_none().then(|| Cause::missing(store, key, None))
}

fn missing_class(store: &Store, kind: Kind, names: impl IntoIterator<Item = Str>) -> Option<Cause> {
    let mut names = names.into_iter().filter(|name| !name.is_empty());
    names.find_map(|name| missing(store, Key::cluster(kind, name)))
}

fn without_workload(cluster: &Cluster, key: Key, job: &Object, members: &[&Object]) -> Cause {
    let (store, meta) = (&cluster.store, job.meta());
    let marked = |name| meta.labels.get(name).or(meta.annotations.get(name)).copied();
    let config = cluster.installation(Component::Kueue).and_then(|it| it.config.as_deref());
    if marked(QUEUE_NAME).is_none() && !config.is_some_and(|it| it.manage_jobs_without_queue_name) {
        return Cause::Suspended;
    }
    let Some(config) = config.filter(|it| it.integrates(job.kind())) else { return Cause::NotIntegrated(job.kind()) };
    let prebuilt = marked(PREBUILT_WORKLOAD).map(|name| Key::new(Kind::Workload, meta.namespace, name));
    let class = match meta.labels.get(PRIORITY_CLASS) {
        Some(name) => missing_class(store, Kind::WorkloadPriorityClass, [*name]),
        None => {
            let of_pods = pod_specs(job).into_iter().map(|pod| pod.priority_class_name);
            missing_class(
                store,
                Kind::PriorityClass,
                job.as_job().and_then(|it| it.priority_class()).into_iter().chain(of_pods),
            )
        }
    };
    let (has, needs) = (members.len(), meta.annotations.value(GROUP_TOTAL_COUNT).parse().unwrap_or(0));
    if let Some(cause) = prebuilt.and_then(|workload| missing(store, workload)).or(class) {
        cause
    } else if key.kind == Kind::Workload && has < needs {
        Cause::IncompleteGroup { name: key.name, has, needs }
    } else if store.named::<Namespace>(meta.namespace).is_some_and(|it| !config.selects_namespace(&it.meta.labels)) {
        Cause::NamespaceNotSelected { queue: None, namespace: meta.namespace }
    } else if !cluster.is_running(Component::Kueue) {
        Cause::NotRunning(Component::Kueue)
    } else if let Some(end) = members.iter().find_map(|it| it.to::<Workload>()?.status.conditions.find_true("Finished"))
    {
        Cause::WorkloadFinished(end.message)
    } else {
        Cause::NoWorkload
    }
}

/// It is admitted, or needs no admission.
fn without_pods(cluster: &Cluster, job: &Object, members: &[&Object]) -> Cause {
    let (store, specs, namespace) = (&cluster.store, pod_specs(job), job.meta().namespace);
    let operator = crate::kinds::describe(job.kind()).map(|it| [it.operator, Component::ControllerManager]);
    let mut needed = is_held(job).then_some(Component::Kueue).into_iter().chain(operator.into_iter().flatten());
    let gate = members.iter().filter_map(|it| it.to::<Pod>()).find_map(|pod| pod.spec.scheduling_gates.first());
    let missing = || {
        missing_class(store, Kind::PriorityClass, specs.iter().map(|pod| pod.priority_class_name))
            .or_else(|| missing_class(store, Kind::RuntimeClass, specs.iter().map(|pod| pod.runtime_class_name)))
    };
    let is_refused = |pod: &&PodSpec| {
        arithmetic::readings(cluster, namespace, pod).is_some_and(|all| all.iter().all(|reading| !reading.is_allowed))
    };
    if job.as_job().is_some_and(|job| job.is_foreign()) {
        Cause::Foreign
    } else if let Some(component) = needed.find(|it| !cluster.is_running(*it)) {
        Cause::NotRunning(component)
    } else if is_held(job) {
        Cause::NotResumed
    } else if let Some(gate) = gate {
        Cause::Gated(gate.name)
    } else if let Some(missing) = missing() {
        missing
    } else if specs.iter().any(is_refused) {
        Cause::RequestsNotAllowed { namespace }
    } else {
        outside::reported(store, members).or_else(|| outside::namespace_quota(store, members)).unwrap_or(Cause::NoPods)
    }
}
