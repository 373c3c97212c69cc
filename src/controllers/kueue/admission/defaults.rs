//! What Kueue's CRDs prune and default. An object that needs neither is left shared.

use crate::{
    api::{
        AdmissionCheck, AdmissionCheckRule, ClusterQueue, Cohort, FairSharing, FlavorQuotas, List, LocalQueue,
        ProvisioningRequestConfig, Quantity, Resource, ResourceFlavor, ResourceGroup, Rest, Shared, Str, Topology,
        Workload,
    },
    releases::{KueueApi, KueueCore, Release},
};

/// Edits a copy of a spec, and keeps it only if it differs.
fn edit<S: Clone + PartialEq, T: Clone>(object: &mut Shared<Resource<S, T>>, change: impl FnOnce(&mut S)) {
    let mut spec = S::clone(&object.spec);
    change(&mut spec);
    if spec != *object.spec {
        object.spec = spec.into();
    }
}

fn fill(field: &mut Str, default: &str) {
    if field.is_empty() {
        *field = default.into();
    }
}

/// Drops the unread fields that the CRD does not declare.
fn prune(rest: &mut Rest, declared: &[&str]) {
    for key in rest.clone().keys().filter(|key| !declared.contains(&key.as_str())) {
        rest.remove(&key);
    }
}

fn prune_groups(groups: &mut List<ResourceGroup>) {
    let is_clean =
        |flavor: &FlavorQuotas| flavor.rest.is_empty() && flavor.resources.iter().all(|it| it.rest.is_empty());
    if groups.iter().all(|group| group.rest.is_empty() && group.flavors.iter().all(is_clean)) {
        return;
    }
    for group in groups.iter_mut() {
        prune(&mut group.rest, &[]);
        for flavor in group.flavors.iter_mut() {
            prune(&mut flavor.rest, &[]);
            flavor.resources.iter_mut().for_each(|quota| prune(&mut quota.rest, &[]));
        }
    }
}

fn weight(sharing: &mut Option<FairSharing>) {
    if let Some(sharing) = sharing {
        sharing.weight.get_or_insert(Quantity::of("", 1));
    }
}

pub fn workload(release: &Release, workload: &mut Workload) {
    let spec = &workload.spec;
    let lacks_time_limit = !release.has(KueueApi::MaximumExecutionTime);
    if spec.active.is_none()
        || !spec.rest.is_empty()
        || spec.pod_sets.iter().any(|pod_set| pod_set.name.is_empty())
        || lacks_time_limit && spec.maximum_execution_time_seconds.is_some()
    {
        edit(workload, |spec| {
            prune(&mut spec.rest, &["preemptionGates"]);
            spec.active.get_or_insert(true);
            spec.maximum_execution_time_seconds.take_if(|_| lacks_time_limit);
            if spec.pod_sets.iter().any(|pod_set| pod_set.name.is_empty()) {
                spec.pod_sets.iter_mut().for_each(|pod_set| fill(&mut pod_set.name, "main"));
            }
        });
    }
    let mut assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    if assignments.any(|assignment| assignment.name.is_empty()) {
        let assignments = workload.status.admission.iter_mut().flat_map(|it| it.pod_set_assignments.iter_mut());
        assignments.for_each(|assignment| fill(&mut assignment.name, "main"));
    }
    let mut checks = workload.status.admission_checks.iter();
    if !release.has(KueueApi::V1Beta2Served) && checks.any(|it| it.requeue_after_seconds.or(it.retry_count).is_some()) {
        for check in workload.status.admission_checks.iter_mut() {
            (check.requeue_after_seconds, check.retry_count) = (None, None);
        }
    }
}

pub fn cluster_queue(release: &Release, queue: &mut ClusterQueue) {
    edit(queue, |spec| {
        prune(&mut spec.rest, &["concurrentAdmissionPolicy"]);
        prune(&mut spec.preemption.rest, &[]);
        prune(&mut spec.flavor_fungibility.rest, &[]);
        prune_groups(&mut spec.resource_groups);
        fill(&mut spec.queueing_strategy, "BestEffortFIFO");
        fill(&mut spec.stop_policy, "None");
        fill(&mut spec.flavor_fungibility.when_can_borrow, "MayStopSearch");
        fill(&mut spec.flavor_fungibility.when_can_preempt, "TryNextFlavor");
        fill(&mut spec.preemption.within_cluster_queue, "Never");
        fill(&mut spec.preemption.reclaim_within_cohort, "Never");
        fill(&mut spec.preemption.borrow_within_cohort.policy, "Never");
        weight(&mut spec.fair_sharing);
        if !release.has(KueueApi::V1Beta2Served) {
            spec.flavor_fungibility.preference = Str::EMPTY;
        }
        if release.has(KueueCore::V1Beta2Storage) && !spec.admission_checks.is_empty() {
            let rule = |name: &Str| AdmissionCheckRule { name: *name, ..AdmissionCheckRule::default() };
            spec.admission_checks_strategy.admission_checks =
                std::mem::take(&mut spec.admission_checks).iter().map(rule).collect();
        }
    });
}

pub fn local_queue(_: &Release, queue: &mut LocalQueue) {
    edit(queue, |spec| {
        prune(&mut spec.rest, &[]);
        weight(&mut spec.fair_sharing);
        fill(&mut spec.stop_policy, "None");
    });
}

pub fn cohort(release: &Release, cohort: &mut Cohort) {
    edit(cohort, |spec| {
        prune(&mut spec.rest, &[]);
        prune_groups(&mut spec.resource_groups);
        spec.fair_sharing.take_if(|_| !release.has(KueueApi::CohortWeights));
        weight(&mut spec.fair_sharing);
    });
}

pub fn flavor(_: &Release, flavor: &mut ResourceFlavor) {
    edit(flavor, |spec| prune(&mut spec.rest, &[]));
}

pub fn topology(_: &Release, topology: &mut Topology) {
    edit(topology, |spec| prune(&mut spec.rest, &[]));
}

pub fn admission_check(release: &Release, check: &mut AdmissionCheck) {
    const DELAY: &str = "retryDelayMinutes";
    edit(check, |spec| {
        prune(&mut spec.rest, &[DELAY]);
        if release.has(KueueCore::V1Beta2Storage) {
            spec.rest.remove(DELAY);
        } else if !spec.rest.contains(DELAY) {
            spec.rest.insert(DELAY, 15);
        }
    });
}

pub fn provisioning_config(_: &Release, config: &mut ProvisioningRequestConfig) {
    edit(config, |spec| {
        prune(&mut spec.rest, &[]);
        let retry = &mut spec.retry_strategy;
        prune(&mut retry.rest, &[]);
        (retry.backoff_limit_count, retry.backoff_base_seconds, retry.backoff_max_seconds) =
            (Some(retry.limit()), Some(retry.base_seconds()), Some(retry.max_seconds()));
    });
}
