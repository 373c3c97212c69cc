//! What marks a waiting job's situation, so that it can be compared with that of another in another cluster.

use std::collections::BTreeSet;

use super::{JobState, Jobs};
use crate::{
    api::{ClusterQueue, Key, LimitRange, LocalQueue, Typed},
    apiserver::Read,
    events::Cluster,
    judge::arithmetic,
    releases::Component,
};

pub type Traits = BTreeSet<&'static str>;

/// `None` unless the job waits. A known fault can be behind a job that has all the traits of the job that shows it.
pub fn traits(cluster: &Cluster, jobs: &mut Jobs, job: Key) -> Option<Traits> {
    let JobState::Waiting(cause) = jobs.state(job) else { return None };
    let (store, workload) = (&cluster.store, jobs.workload(job));
    let local = workload.and_then(|it| store.get::<LocalQueue>(it.meta.namespace, it.spec.queue_name));
    let queue = local.and_then(|it| store.named::<ClusterQueue>(it.spec.cluster_queue));
    let of_queue = |test: fn(&ClusterQueue) -> bool| queue.is_some_and(test);
    let eviction = workload.and_then(|it| it.status.conditions.find("Evicted"));
    let config = cluster.installation(Component::Kueue).and_then(|it| it.config.as_deref());
    let is_elastic = jobs.members(job).iter().any(|it| it.meta().annotations.contains("kueue.x-k8s.io/elastic-job"));
    let marks = [
        (if workload.is_none_or(|it| it.is_admitted()) { cause.name() } else { "not admitted" }, true),
        (job.kind.name(), job.kind.is_job() && job.kind.is_custom() && workload.is_none_or(|it| it.is_admitted())),
        ("elastic", is_elastic),
        ("pod sets", workload.is_some_and(|it| it.spec.pod_sets.len() > 1)),
        ("evicted", eviction.is_some()),
        ("deactivated", eviction.is_some_and(|it| it.reason.starts_with("Deactivated"))),
        ("flavors", of_queue(|it| it.spec.resource_groups.iter().any(|group| group.flavors.len() > 1))),
        ("checks", of_queue(|it| arithmetic::check_names(it).next().is_some())),
        ("strict", of_queue(arithmetic::is_strict)),
        ("quota on Pods", of_queue(|it| arithmetic::group_of(it, "pods".into()).is_some())),
        ("LimitRange", store.list::<LimitRange>().any(|it| it.meta.namespace == job.namespace)),
        ("stopped LocalQueue", store.list::<LocalQueue>().any(|it| arithmetic::is_stopped(it.spec.stop_policy))),
        ("blockAdmission", config.and_then(|it| it.wait_for_pods_ready).is_some_and(|it| it.block_admission)),
    ];
    Some(marks.into_iter().filter_map(|(mark, is_so)| is_so.then_some(mark)).collect())
}
