//! Turns objects exported from a cluster back into what their users submitted.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Document;
use crate::{
    api::{Kind, Labels, Object, PodSet, PodTemplate, Stamp, Str, Typed, Workload},
    input::{Warning, Weight},
};

/// What the API server and Kueue add to a job that names its UID or its admission.
const GENERATED: [&str; 8] = [
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "job-name",
    "batch.kubernetes.io/job-name",
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/cluster-queue-name",
];

/// Makes each object that has a UID and a creation time fit to be created again, and leaves out those that its controllers will create.
pub fn resubmit(mut documents: Vec<Document>, warnings: &mut Vec<Warning>) -> Vec<Document> {
    let is_exported = |Document { object, .. }: &Document| {
        !object.meta().uid.is_empty() && object.meta().creation_timestamp != Stamp(0)
    };
    let runs = |it: &&Document| it.object.kind().is_job() || it.object.kind() == Kind::Pod;
    let jobs = documents.iter().filter(|it| is_exported(it)).filter(runs);
    if let Some(Document { file, line, .. }) = jobs.clone().next() {
        let message = "these jobs come from a cluster, and are submitted anew without their status, Workloads and Pods; \
                       to start from them as they were, list the file under `state`";
        warnings.push(Warning::new(file, Some(*line), message).weighing(Weight::Note));
    }
    let jobs: FxHashSet<Str> = jobs.map(|job| job.object.meta().uid).collect();
    let workloads = documents.iter().filter_map(|document| document.object.to::<Workload>());
    let workloads: FxHashMap<Str, Workload> =
        workloads.filter_map(|workload| Some((workload.meta.controller()?.uid, workload.clone()))).collect();
    documents.retain(|it| !it.object.meta().owner_references.iter().any(|owner| jobs.contains(&owner.uid)));
    for Document { object, .. } in documents.iter_mut().filter(|it| is_exported(it)) {
        let workload = workloads.get(&object.meta().uid);
        reset(object, workload.map_or(&[], |workload| &workload.spec.pod_sets));
    }
    documents
}

/// `pod_sets` are those of the job's Workload, which remembers each template as it was before admission.
fn reset(object: &mut Object, pod_sets: &[PodSet]) {
    // Each owner gets a new UID, so the garbage collector would take the object for an orphan.
    object.meta_mut().owner_references.clear();
    let named = |name: &str| pod_sets.iter().find(|pod_set| pod_set.name.eq_ignore_ascii_case(name));
    match object {
        Object::Job(job) => {
            let is_manual = job.spec.manual_selector == Some(true);
            let own_labels = job.spec.template.meta.labels.clone();
            restore(&mut job.spec.template, named("main"));
            if is_manual {
                job.spec.template.meta.labels = own_labels;
                return;
            }
            job.spec.selector = None;
            strip(&mut job.meta.labels);
            if let Some(partial) = named("main").filter(|pod_set| pod_set.min_count.is_some()) {
                job.spec.parallelism = Some(partial.count);
            }
        }
        Object::Pod(pod) => pod.spec.node_name = Str::EMPTY,
        _ => {
            let mut restore = |name: Str, template: &mut PodTemplate| restore(template, named(&name));
            object.as_job_mut().into_iter().for_each(|job| job.edit_templates(&mut restore));
        }
    }
}

fn restore(template: &mut PodTemplate, pod_set: Option<&PodSet>) {
    if let Some(PodSet { template: original, .. }) = pod_set {
        template.spec.node_selector = original.spec.node_selector.clone();
        template.spec.tolerations = original.spec.tolerations.clone();
    }
    strip(&mut template.meta.labels);
    strip(&mut template.meta.annotations);
}

fn strip(entries: &mut Labels) {
    for key in GENERATED {
        entries.remove(key);
    }
}
