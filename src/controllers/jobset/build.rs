//! The objects that a JobSet owns: child Jobs, headless Services and volume claims.

use serde_json::{Value, json};

use super::labels::{self, EXCLUSIVE_TOPOLOGY, JOBSET_NAME, NODE_SELECTOR_STRATEGY};
use crate::{
    api::{
        Job, JobSet, JobSetNetwork, Labels, Meta, Other, PodSpec, PodTemplate, REPLICATED_JOB_NAME, RESTART_ATTEMPT,
        ReplicatedJob, Resource, Shared, Str, Toleration, Typed, VolumeClaimPolicy, VolumeClaimTemplate, text,
    },
    releases::{JobSetBehaviour as B, Release},
};

pub fn api_version(release: &Release) -> &'static str {
    if release.has(B::V1Alpha2) { "jobset.x-k8s.io/v1alpha2" } else { "jobset.x-k8s.io/v1alpha1" }
}

fn owned_meta(set: &JobSet, name: Str, release: &Release) -> Meta {
    let owner_references = vec![set.controller_reference(api_version(release))].into();
    Meta { name, namespace: set.meta.namespace, owner_references, ..Meta::default() }
}

/// The name of the Service that gives Pods their host names, if they are to have any. Only v1alpha1 has one for each
/// replicated job.
pub fn service_name(set: &JobSet, replicated: Option<&ReplicatedJob>) -> Option<Str> {
    let is_on =
        |network: &Option<JobSetNetwork>| network.as_ref().is_some_and(|it| it.enable_dns_hostnames == Some(true));
    match replicated.filter(|replicated| is_on(&replicated.network)) {
        Some(replicated) => Some(text!("{}-{}", set.meta.name, replicated.name)),
        None => is_on(&set.spec.network).then(|| labels::get_subdomain(set)),
    }
}

pub fn service(set: &JobSet, name: Str, replicated: Option<&ReplicatedJob>, release: &Release) -> Other {
    let mut spec = json!({"clusterIP": "None", "selector": {JOBSET_NAME: set.meta.name}});
    if let Some(replicated) = replicated {
        spec["selector"][REPLICATED_JOB_NAME] = json!(replicated.name);
    }
    let publishes = set.spec.network.as_ref().and_then(|network| network.publish_not_ready_addresses);
    if release.has(B::PublishNotReady) && publishes != Some(false) {
        spec["publishNotReadyAddresses"] = true.into();
    }
    if let Some(ports) = headless_svc_ports(set).filter(|_| release.has(B::ServicePorts)) {
        spec["ports"] = ports;
    }
    Other::core("Service", owned_meta(set, name, release), [("spec", spec)])
}

/// Each number and protocol that some container declares, once. `None` if there is none.
pub fn headless_svc_ports(set: &JobSet) -> Option<Value> {
    let containers = set.spec.replicated_jobs.iter().flat_map(|it| &it.template.spec.template.spec.containers);
    let mut ports = Vec::new();
    for declared in containers.filter_map(|container| container.rest.get("ports")?.as_array()).flatten() {
        let number = declared["containerPort"].as_i64().unwrap_or(0);
        let protocol = declared["protocol"].as_str().filter(|it| !it.is_empty()).unwrap_or("TCP");
        let name = format!("{}-{number}", protocol.to_lowercase());
        let port = json!({"name": name, "port": number, "protocol": protocol, "targetPort": number});
        if number != 0 && !ports.contains(&port) {
            ports.push(port);
        }
    }
    (!ports.is_empty()).then(|| ports.into())
}

pub fn construct_job(set: &JobSet, replicated: &ReplicatedJob, index: i32, release: &Release) -> Job {
    let identity = labels::identity(set, replicated, index, release);
    let mut notes = identity.clone();
    notes.merge(&labels::placement(set, replicated));
    if !release.has(B::LowerCaseCounts) {
        notes.remove(RESTART_ATTEMPT);
    }
    let mark = |labels: &mut Labels, annotations: &mut Labels| {
        labels.merge(&identity);
        annotations.merge(&notes);
    };
    let mut meta = owned_meta(set, labels::gen_job_name(set, replicated, index).into(), release);
    (meta.labels, meta.annotations) =
        (replicated.template.meta.labels.clone(), replicated.template.meta.annotations.clone());
    mark(&mut meta.labels, &mut meta.annotations);
    let mut spec = replicated.template.spec.clone();
    spec.suspend = Some(set.is_suspended());
    let template = &mut spec.template;
    mark(&mut template.meta.labels, &mut template.meta.annotations);
    if let Some(subdomain) = service_name(set, Some(replicated)) {
        template.spec.subdomain = subdomain;
    }
    if meta.annotations.contains(EXCLUSIVE_TOPOLOGY) && meta.annotations.contains(NODE_SELECTOR_STRATEGY) {
        pin_to_own_nodes(&meta, &mut template.spec);
    }
    add_volumes(set, &mut template.spec);
    Resource { meta, spec, status: Default::default() }.into()
}

/// `addNamespacedJobNodeSelector` and `addTaintToleration`.
fn pin_to_own_nodes(job: &Meta, spec: &mut PodSpec) {
    spec.node_selector.insert("alpha.jobset.sigs.k8s.io/namespaced-job", text!("{}_{}", job.namespace, job.name));
    spec.tolerations.push(Toleration {
        key: "alpha.jobset.sigs.k8s.io/no-schedule".into(),
        operator: "Exists".into(),
        effect: "NoSchedule".into(),
        ..Toleration::default()
    });
}

/// What `resumeJob` carries from the JobSet's Pod template into a suspended child's.
pub fn refresh_template(child: &mut PodTemplate, from: &PodTemplate, release: &Release) {
    fn add_missing<T: Clone + PartialEq>(to: &mut Vec<T>, from: &[T]) {
        let missing = Vec::from_iter(from.iter().filter(|item| !to.contains(item)).cloned());
        to.extend(missing);
    }
    if !release.has(B::ResumeMergesDirectives) {
        child.spec.node_selector = from.spec.node_selector.clone();
        return;
    }
    child.meta.labels.merge(&from.meta.labels);
    child.meta.annotations.merge(&from.meta.annotations);
    let spec = &mut *child.spec;
    if release.has(B::VariantResumeReplacesDirectives) {
        (spec.node_selector, spec.tolerations) = Default::default();
    }
    spec.node_selector.merge(&from.spec.node_selector);
    // Upstream compares `tolerationSeconds` by pointer, so a toleration that has them is added again on every resume.
    for toleration in &from.spec.tolerations {
        if toleration.toleration_seconds.is_some() || !spec.tolerations.contains(toleration) {
            spec.tolerations.push(toleration.clone());
        }
    }
    if release.has(B::GatesMutable) && release.has(B::ResumeCopiesGates) {
        add_missing(&mut spec.scheduling_gates, &from.spec.scheduling_gates);
    }
}

/// Each claim template with its policy.
pub fn claim_templates(set: &JobSet) -> impl Iterator<Item = (&VolumeClaimPolicy, &VolumeClaimTemplate)> {
    let policies = set.spec.volume_claim_policies.iter();
    policies.flat_map(|policy| policy.templates.iter().map(move |template| (policy, template)))
}

pub fn generate_pvc_name(set: &JobSet, template: &VolumeClaimTemplate) -> Str {
    text!("{}-{}", template.meta.name, set.meta.name)
}

pub fn claim(set: &JobSet, policy: &VolumeClaimPolicy, template: &VolumeClaimTemplate, release: &Release) -> Other {
    let mut meta = owned_meta(set, generate_pvc_name(set, template), release);
    (meta.labels, meta.annotations) = (template.meta.labels.clone(), template.meta.annotations.clone());
    meta.labels.insert(JOBSET_NAME, set.meta.name);
    if policy.retention_policy.as_ref().is_none_or(|retention| retention.when_deleted != "Delete") {
        meta.owner_references.clear();
    }
    Other::core("PersistentVolumeClaim", meta, [("spec", json!(template.spec))])
}

/// The position of the entry with this name in a list that the model does not otherwise read.
pub fn position_by_name(list: Option<&Value>, name: Str) -> Option<usize> {
    list?.as_array()?.iter().position(|entry| entry["name"] == name.as_str())
}

pub fn has_volume_mount(spec: &PodSpec, volume: Str) -> bool {
    let mut containers = spec.containers.iter().chain(&spec.init_containers);
    containers.any(|container| position_by_name(container.rest.get("volumeMounts"), volume).is_some())
}

fn add_volumes(set: &JobSet, spec: &mut Shared<PodSpec>) {
    for (_, template) in claim_templates(set) {
        if has_volume_mount(spec, template.meta.name) {
            let mut volumes = spec.rest.get("volumes").and_then(Value::as_array).cloned().unwrap_or_default();
            let source = json!({"claimName": generate_pvc_name(set, template)});
            volumes.push(json!({"name": template.meta.name, "persistentVolumeClaim": source}));
            spec.rest.insert("volumes", volumes);
        }
    }
}
