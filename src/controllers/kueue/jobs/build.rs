//! The Workload that a job should have: its name, metadata, pod sets and priority.

use serde_json::Value;

use super::{composable::ComposableJob, known_fields::known_part, marks};
use crate::{
    api::{
        ADMISSION_GATED_BY, Container, JOB_UID, Key, Kind, KueueConfig, Labels, List, Meta, OwnerReference,
        PROVISIONING_PARAMETER, PodSet, PriorityClass, PriorityClassRef, RESOURCE_IN_USE, Resource, Str, Typed,
        Workload, WorkloadPriorityClass, WorkloadSpec, text,
    },
    apiserver::Error,
    releases::{KueueGate, KueueJobs, Release},
    runtime::Ctx,
};

const HASH_LENGTH: usize = 5;
const LONGEST_NAME: usize = 253;
pub const LONGEST_LABEL_VALUE: usize = 63;

/// Each slice of an elastic job has a name of its own, from the job's generation.
pub fn new_workload_name(kind: Kind, job: &Meta, release: &Release) -> Str {
    workload_name(kind, &job.name, job.uid, marks::is_elastic(job, release).then_some(job.generation), release)
}

/// `GenerateWorkloadNameWithExtra`.
pub fn workload_name(kind: Kind, name: &str, uid: Str, generation: Option<i64>, release: &Release) -> Str {
    let mut seed = format!("{}\n{}\n{name}\n{uid}", kind.name(), kind.group());
    if let Some(generation) = generation {
        seed = format!("{seed}\n{generation}");
    }
    let hash = sha1_smol::Sha1::from(seed).digest().to_string();
    let longest =
        if release.has(KueueGate::ShortWorkloadNames) { LONGEST_LABEL_VALUE } else { LONGEST_NAME } - 1 - HASH_LENGTH;
    text!("{:.longest$}-{hash:.HASH_LENGTH$}", format!("{}-{name}", kind.name().to_lowercase()))
}

/// `NewWorkload`, with no owner and no priority yet.
pub fn new_workload(cx: &Ctx, name: Str, job: &Meta, mut pod_sets: Vec<PodSet>) -> Workload {
    pod_sets.iter_mut().for_each(|pod_set| pod_set.template.spec = known_part(&pod_set.template.spec, cx.release()));
    let is_provisioning = |(key, _): &(Str, &Str)| key.starts_with(PROVISIONING_PARAMETER);
    let annotations = job.annotations.iter().filter(is_provisioning).map(|(key, value)| (key, *value)).collect();
    let mut meta = Meta { name, namespace: job.namespace, annotations, ..Meta::default() };
    meta.labels = copied_labels(cx, job);
    meta.add_finalizer(RESOURCE_IN_USE);
    if cx.has(KueueGate::AdmissionGatedBy) {
        propagate_admission_gated_by_annotation(job, &mut meta);
    }
    let spec = WorkloadSpec {
        pod_sets: pod_sets.into(),
        queue_name: marks::queue_name_for_object(job, cx.release()),
        maximum_execution_time_seconds: marks::maximum_execution_time_seconds_for_object(job, cx.release()),
        ..WorkloadSpec::default()
    };
    Resource { meta, spec: spec.into(), status: Default::default() }.into()
}

/// The job's labels that `integrations.labelKeysToCopy` names.
pub fn copied_labels(cx: &Ctx, job: &Meta) -> Labels {
    let keys = cx.config::<KueueConfig>().integrations.label_keys_to_copy.iter();
    keys.filter_map(|key| Some((*key, *job.labels.get(key)?))).collect()
}

/// `SetControllerReference`, and the label with the job's UID.
pub fn set_controller_reference(workload: &mut Workload, owner: OwnerReference) {
    workload.meta.labels.insert(JOB_UID, owner.uid);
    set_owner_reference(workload, owner);
}

/// `SetOwnerReference`, which replaces a reference to an earlier object of the same name.
pub fn set_owner_reference(workload: &mut Workload, owner: OwnerReference) {
    let owners = &mut workload.meta.owner_references;
    match owners.iter().position(|other| (other.kind, other.name) == (owner.kind, owner.name)) {
        Some(at) => owners[at] = owner,
        None => owners.push(owner),
    }
}

pub fn propagate_admission_gated_by_annotation(job: &Meta, workload: &mut Meta) {
    match job.annotations.value(ADMISSION_GATED_BY) {
        gates if gates.is_empty() => drop(workload.annotations.remove(ADMISSION_GATED_BY)),
        gates => workload.annotations.insert(ADMISSION_GATED_BY, gates),
    }
}

/// The pod sets as a Workload holds them.
pub fn job_pod_sets(mut pod_sets: Vec<PodSet>, release: &Release) -> Vec<PodSet> {
    for pod_set in &mut pod_sets {
        if !release.has(KueueGate::PartialAdmission) {
            pod_set.min_count = None;
        }
        let spec = &mut pod_set.template.spec;
        if release.has(KueueGate::SanitizePodSets) {
            if let Some(containers) = sanitize_containers(&spec.containers) {
                spec.containers = containers;
            }
            if release.has(KueueJobs::InitContainersSanitized)
                && let Some(containers) = sanitize_containers(&spec.init_containers)
            {
                spec.init_containers = containers;
            }
        }
    }
    pod_sets
}

/// `sanitizeContainer`: a variable keeps its first place and its last value. `None` when nothing repeats.
fn sanitize_containers(containers: &List<Container>) -> Option<List<Container>> {
    let mut sanitized = None;
    for (at, container) in containers.iter().enumerate() {
        let Some(Value::Array(variables)) = container.rest.get("env") else { continue };
        let mut kept: Vec<&Value> = Vec::new();
        for variable in variables {
            match kept.iter_mut().find(|earlier| earlier["name"] == variable["name"]) {
                Some(earlier) => *earlier = variable,
                None => kept.push(variable),
            }
        }
        if kept.len() < variables.len() {
            let containers = sanitized.get_or_insert_with(|| containers.clone());
            containers[at].rest.insert("env", Value::from_iter(kept.into_iter().cloned()));
        }
    }
    sanitized
}

pub fn prepare_workload_priority(cx: &Ctx, job: &impl ComposableJob, spec: &mut WorkloadSpec) -> Result<(), Error> {
    prepare_priority(cx, job.key(), job.meta(), job.priority_class(), spec)
}

/// `own_class` is the PriorityClass that the job names apart from those of its templates.
pub fn prepare_priority(
    cx: &Ctx,
    job: Key,
    meta: &Meta,
    own_class: Option<Str>,
    spec: &mut WorkloadSpec,
) -> Result<(), Error> {
    let missing = |kind, name| Error::not_found(Key::cluster(kind, name));
    let label = marks::workload_priority_class_name(meta);
    let mut pod_classes = spec.pod_sets.iter().map(|pod_set| pod_set.template.spec.priority_class_name);
    let pod_class = own_class.or_else(|| pod_classes.find(|name| !name.is_empty())).unwrap_or_default();
    let class = if !label.is_empty() {
        let class = cx.named::<WorkloadPriorityClass>(label);
        if class.is_none() && cx.has(KueueJobs::MissingPriorityClassEvent) {
            let message = format_args!("WorkloadPriorityClass {label:?} not found");
            cx.event(job, "WorkloadPriorityClassNotFound", message);
        }
        class
            .map(|class| Some((class.key(), class.spec.value)))
            .ok_or_else(|| missing(Kind::WorkloadPriorityClass, label))?
    } else if !pod_class.is_empty() {
        let class = cx.named::<PriorityClass>(pod_class);
        class
            .map(|class| Some((class.key(), class.spec.value)))
            .ok_or_else(|| missing(Kind::PriorityClass, pod_class))?
    } else {
        let defaults = cx.list::<PriorityClass>().into_iter().filter(|class| class.spec.global_default);
        defaults.map(|class| (class.key(), class.spec.value)).min_by_key(|(_, value)| *value)
    };
    spec.priority = Some(class.map_or(0, |(_, value)| value));
    spec.priority_class_ref = class.map(|(key, _)| PriorityClassRef {
        group: key.kind.group().into(),
        kind: key.kind.name().into(),
        name: key.name,
        ..PriorityClassRef::default()
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::releases::{Component, Version};

    #[test]
    fn a_slice_name_equals_the_one_that_real_kueue_gives() {
        let release = Release::new(Component::Kueue, Version::new(0, 19, 2));
        let uid = "ca46b959-42e8-4128-a2e7-0f5d2ab3f927".into();
        let mut job = Meta { name: "a".into(), uid, generation: 1, ..Meta::default() };
        job.annotations.insert(marks::ELASTIC_JOB, "true");
        assert_eq!(new_workload_name(Kind::Job, &job, &release), "job-a-36832");
    }

    #[test]
    fn a_long_name_is_cut_before_the_hash() {
        let release = Release::new(Component::Kueue, Version::new(0, 19, 2));
        let job = Meta { name: "a".repeat(253).into(), ..Meta::default() };
        assert_eq!(new_workload_name(Kind::Job, &job, &release).len(), 253);
    }
}
