//! What an admission means for a job's templates, and whether a Workload still describes its job.

use super::{
    build::LONGEST_LABEL_VALUE,
    known_fields::known_part,
    marks::{self, POD_SET, SLICE_NAME, WORKLOAD},
    podset::{BadPodSets, PodSetInfo},
    unscheduled,
};
use crate::{
    api::{
        Key, Kind, MULTIKUEUE_ORIGIN, Meta, PodSet, PodSetAssignment, PodSpec, ResourceFlavor, Shared, Str,
        TopologyRequest, UNCONSTRAINED_TOPOLOGY, Workload,
    },
    apiserver::{Error, Read},
    releases::{KueueGate, KueueJobs, KueueTas, Release},
    runtime::{Ctx, View},
};

const LOCAL_QUEUE_NAME: &str = "kueue.x-k8s.io/local-queue-name";
const CLUSTER_QUEUE_NAME: &str = "kueue.x-k8s.io/cluster-queue-name";

/// Why a job was not started.
#[derive(Clone, Debug, Hash)]
pub enum StartError {
    Permanent(BadPodSets),
    Retry(Error),
}

impl From<BadPodSets> for StartError {
    fn from(error: BadPodSets) -> Self {
        Self::Permanent(error)
    }
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        Self::Retry(error)
    }
}

pub fn get_pod_sets_info_from_status(view: &View, workload: &Workload) -> Result<Vec<PodSetInfo>, StartError> {
    let assignments = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    let info = |(assignment, pod_set): (&PodSetAssignment, &PodSet)| {
        let mut info = from_assignment(view, assignment, pod_set)?;
        identify(view, workload, &mut info);
        for check in &workload.status.admission_checks {
            if let Some(update) = check.pod_set_updates.iter().find(|update| update.name == info.name) {
                info.add_update(update)
                    .map_err(|why| BadPodSets(format!("in admission check {:?}: {why}", check.name)))?;
            }
        }
        Ok(info)
    };
    assignments.zip(&workload.spec.pod_sets).map(info).collect()
}

pub fn from_assignment(view: &View, assignment: &PodSetAssignment, pod_set: &PodSet) -> Result<PodSetInfo, Error> {
    let mut info = PodSetInfo {
        name: assignment.name,
        count: assignment.count.unwrap_or(pod_set.count),
        tolerations_by_pointer: !view.has(KueueJobs::TolerationsComparedByValue),
        ..PodSetInfo::default()
    };
    if assignment.topology_assignment.is_some() && view.has(KueueGate::TopologyAwareScheduling) {
        info.has_topology_gate = true;
        // Without one of the three annotations, its Pods would be counted a second time as having no assignment.
        if !pod_set.topology_request.as_deref().is_some_and(names_mode) {
            info.annotations.insert(UNCONSTRAINED_TOPOLOGY, "true");
        }
    }
    let mut names: Vec<Str> = assignment.flavors.iter().map(|(_, flavor)| *flavor).collect();
    names.sort_unstable();
    names.dedup();
    for name in names {
        let missing = || Error::not_found(Key::cluster(Kind::ResourceFlavor, name));
        let flavor = view.named::<ResourceFlavor>(name).ok_or_else(missing)?;
        info.node_selector.merge(&flavor.spec.node_labels);
        for toleration in &flavor.spec.tolerations {
            info.tolerations.push(toleration.clone());
        }
    }
    Ok(info)
}

fn names_mode(request: &TopologyRequest) -> bool {
    request.required.or(request.preferred).is_some() || request.unconstrained.is_some()
}

/// Adds the labels and annotations by which a Pod is traced to its Workload and queues.
fn identify(view: &View, workload: &Workload, info: &mut PodSetInfo) {
    let has_topology = view.has(KueueGate::TopologyAwareScheduling);
    if has_topology || unscheduled::is_tracked(view.config()) {
        info.annotations.insert(WORKLOAD, workload.meta.name);
    }
    if has_topology || view.has(KueueJobs::PodSetLabelAlways) {
        info.labels.insert(POD_SET, info.name);
    }
    if workload.meta.labels.contains(MULTIKUEUE_ORIGIN) && view.release().has_modelled_multikueue() {
        info.labels.insert("kueue.x-k8s.io/multikueue-worker-workload-pod", "true");
    }
    let names_slice = marks::is_elastic(&workload.meta, view.release())
        || (!view.has(KueueJobs::SliceNameOnlyIfElastic) && view.has(KueueGate::ElasticJobsViaWorkloadSlices));
    if names_slice && view.has(KueueJobs::SliceChainNamed) {
        info.annotations.insert(SLICE_NAME, marks::slice_name(&workload.meta));
        if view.has(KueueJobs::StaleSliceAnnotationsOverwritten) {
            info.overriding = &[SLICE_NAME, WORKLOAD];
        }
    }
    if let Some(admission) =
        workload.status.admission.as_ref().filter(|_| view.has(KueueGate::AssignQueueLabelsForPods))
    {
        info.labels.insert(LOCAL_QUEUE_NAME, workload.spec.queue_name);
        // A ClusterQueue's name is a DNS subdomain, so only these two things keep it from being a DNS label.
        if admission.cluster_queue.len() <= LONGEST_LABEL_VALUE && !admission.cluster_queue.contains('.') {
            info.labels.insert(CLUSTER_QUEUE_NAME, admission.cluster_queue);
        }
    }
}

/// `EquivalentToWorkload`, for a job with these pod sets.
pub fn equivalent_to_workload(cx: &Ctx, job: &Meta, suspended: bool, pod_sets: &[PodSet], workload: &Workload) -> bool {
    let checks_uid = cx.has(KueueJobs::JobFinishesOrphans) && cx.has(KueueGate::FinishOrphanedWorkloads);
    let owner = workload.meta.controller();
    if !owner.is_some_and(|owner| owner.name == job.name && (!checks_uid || owner.uid == job.uid))
        || workload.spec.maximum_execution_time_seconds
            != marks::maximum_execution_time_seconds_for_object(job, cx.release())
    {
        return false;
    }
    let is_admitted = workload.is_admitted();
    let ignores_count = is_admitted && !suspended && !cx.has(KueueJobs::ResizeRestartsJob);
    let compares_topology = cx.has(KueueTas::TopologyRequestsCompared) && cx.has(KueueGate::TopologyAwareScheduling);
    let equals = |others: &[PodSet]| {
        let same = |(a, b): (&PodSet, &PodSet)| {
            let (x, y) = (&a.template.spec, &b.template.spec);
            (ignores_count || a.count == b.count)
                && a.min_count == b.min_count
                && (!compares_topology || same_topology(a, b))
                && same_containers(x, y, cx.release())
                && (is_admitted || x.tolerations == y.tolerations)
        };
        pod_sets.len() == others.len() && pod_sets.iter().zip(others).all(same)
    };
    let plain = &workload.spec.pod_sets;
    // An admission changes only tolerations and reducible counts, so most reconciles need not work it out.
    if !workload.is_reserved() || (is_admitted && plain.iter().all(|pod_set| pod_set.min_count.is_none())) {
        return equals(plain);
    }
    match cx.read(|view| expected_running_pod_sets(view, workload)) {
        Some(running) => equals(&running) || (suspended && equals(plain)),
        None => equals(plain),
    }
}

/// The annotation that a start adds to a job is no difference.
fn same_topology(of_job: &PodSet, of_workload: &PodSet) -> bool {
    let [job, workload] = [of_job, of_workload].map(|it| it.topology_request.as_deref().filter(|it| it.is_explicit()));
    let heeds_unconstrained = workload.is_some_and(names_mode);
    let essence = |request: Option<&TopologyRequest>| {
        request.map_or_else(Default::default, |it| {
            (
                it.required,
                it.preferred,
                it.unconstrained.filter(|_| heeds_unconstrained),
                it.pod_set_group_name,
                it.slices(),
            )
        })
    };
    essence(job) == essence(workload)
}

/// A difference in a field that Kueue does not know is no difference to it.
fn same_containers(a: &Shared<PodSpec>, b: &Shared<PodSpec>, release: &Release) -> bool {
    let same_resources = |a: &PodSpec, b: &PodSpec| {
        a.resources == b.resources && a.rest.get("resourceClaims") == b.rest.get("resourceClaims")
    };
    let same = |a: &PodSpec, b: &PodSpec| {
        a.containers == b.containers
            && a.init_containers == b.init_containers
            && (!release.has(KueueJobs::EquivalenceCoversPodResources) || same_resources(a, b))
    };
    same(a, b) || same(&known_part(a, release), &known_part(b, release))
}

fn expected_running_pod_sets(view: &View, workload: &Workload) -> Option<Vec<PodSet>> {
    let infos = get_pod_sets_info_from_status(view, workload).ok()?;
    let is_reducible = workload.spec.pod_sets.iter().any(|it| it.min_count.is_some_and(|minimum| minimum < it.count));
    let running = |pod_set: &PodSet| {
        let (mut pod_set, info) = (pod_set.clone(), infos.iter().find(|info| info.name == pod_set.name)?);
        info.merge_into(&mut pod_set.template).ok()?;
        if is_reducible && pod_set.min_count.is_some() {
            pod_set.count = info.count;
        }
        Some(pod_set)
    };
    workload.spec.pod_sets.iter().map(running).collect()
}
