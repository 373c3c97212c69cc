//! JobSet's mutating webhooks.

use super::{labels, schema::fill};
use crate::{
    api::{
        JOBSET_CONTROLLER, JOBSET_MANAGED_BY_LABEL, JobSet, JobSetNetwork, JobSetSpec, JobSetSuccessPolicy, Pod,
        ReplicatedJob, StartupPolicy, Str, VolumeRetention, text,
    },
    releases::{JobSetBehaviour as B, Release},
};

/// `jobSetWebhook.Default`.
pub fn default(set: &mut JobSet, release: &Release) {
    if !release.has(B::NoManagedByLabel) && !set.meta.labels.contains(JOBSET_MANAGED_BY_LABEL) {
        set.meta.labels.insert(JOBSET_MANAGED_BY_LABEL, labels::OWN_MANAGER);
    }
    let name = set.meta.name;
    let spec = &mut *set.spec;
    default_policies(spec, release);
    for replicated in spec.replicated_jobs.iter_mut() {
        default_replicated(replicated, release);
    }
    if release.has(B::V1Alpha2) {
        default_network(spec.network.get_or_insert_default(), name, release);
    }
    if !release.has(B::ManagedByOptional) {
        spec.managed_by.get_or_insert_with(|| JOBSET_CONTROLLER.into());
    }
}

fn default_policies(spec: &mut JobSetSpec, release: &Release) {
    spec.success_policy.get_or_insert_with(|| JobSetSuccessPolicy { operator: "All".into(), ..Default::default() });
    if release.has(B::StartupPolicy) {
        let any_order = || StartupPolicy { startup_policy_order: "AnyOrder".into(), ..Default::default() };
        spec.startup_policy.get_or_insert_with(any_order);
    }
    let rules = spec.failure_policy.iter_mut().flat_map(|policy| policy.rules.iter_mut());
    for (at, rule) in rules.enumerate().filter(|(_, rule)| rule.name.is_empty()) {
        rule.name = text!("failurePolicyRule{at}");
    }
    for policy in spec.volume_claim_policies.iter_mut() {
        let delete = || VolumeRetention { when_deleted: "Delete".into(), ..Default::default() };
        policy.retention_policy.get_or_insert_with(delete);
    }
}

fn default_replicated(replicated: &mut ReplicatedJob, release: &Release) {
    if !release.has(B::ZeroReplicasKept) && replicated.replicas == Some(0) {
        replicated.replicas = Some(1);
    }
    if !release.has(B::V1Alpha2) {
        replicated.network.get_or_insert_default().enable_dns_hostnames.get_or_insert(true);
    }
    let job = &mut replicated.template.spec;
    if job.completion_mode.is_none() || job.template.spec.restart_policy.is_empty() {
        job.completion_mode.get_or_insert_with(|| "Indexed".into());
        fill(&mut job.template.spec.restart_policy, "OnFailure");
    }
}

fn default_network(network: &mut JobSetNetwork, name: Str, release: &Release) {
    network.enable_dns_hostnames.get_or_insert(true);
    if release.has(B::PublishNotReady) {
        network.publish_not_ready_addresses.get_or_insert(true);
    }
    if !release.has(B::SubdomainOptional) {
        fill(&mut network.subdomain, &name);
    }
}

/// `podWebhook.Default`, without exclusive placement, which needs Nodes.
pub fn default_pod(pod: &mut Pod, release: &Release) {
    let annotations = &pod.meta.annotations;
    let applies = annotations.contains(labels::JOBSET_NAME) && !annotations.contains(labels::NODE_SELECTOR_STRATEGY);
    if let Some(priority) = pod.spec.priority.filter(|_| applies && release.has(B::PriorityLabel)) {
        let is_spelt = priority < 0 && release.has(B::NegativePrioritySpelt);
        let value = if is_spelt { text!("n{}", priority.unsigned_abs()) } else { text!("{priority}") };
        pod.meta.labels.insert(labels::PRIORITY, value);
    }
}
