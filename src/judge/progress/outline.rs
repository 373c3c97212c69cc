//! A coarse hash of an object, for noticing that a run is going round in circles.

use std::hash::{Hash, Hasher};

use crate::{
    api::{Digester, Key, Kind, Object, Typed},
    apiserver::{is_name_hash, stems},
};

/// Whether it is a Pod, or what Kueue makes for one: its Workload, and that one's ProvisioningRequests and PodTemplates.
fn is_named_after_pod(key: Key) -> bool {
    match key.kind {
        Kind::Pod => true,
        Kind::Workload | Kind::ProvisioningRequest => key.name.starts_with("pod-"),
        kind => kind.name() == "PodTemplate" && key.name.starts_with("ppt-pod-"),
    }
}

/// Hashes a key without the parts that are new for each Pod that replaces another.
pub fn role(key: Key) -> u64 {
    let state = &mut Digester::default();
    if is_named_after_pod(key) {
        (key.kind, key.namespace).hash(state);
        key.name
            .split('-')
            .filter(|part| !is_name_hash(part))
            .flat_map(stems)
            .filter(|it| !it.is_empty())
            .for_each(|stem| stem.hash(state));
    } else {
        key.hash(state);
    }
    state.finish()
}

/// Hashes what makes for progress, and leaves out versions, timestamps, messages, retry counts, UIDs and generated
/// names.
pub fn outline(object: &Object) -> u64 {
    // A LeaderWorkerSet makes one more at each failed try to create its StatefulSet.
    if object.kind() == Kind::ControllerRevision {
        return 0;
    }
    let (meta, state) = (object.meta(), &mut Digester::default());
    match object.key() {
        key if !meta.generate_name.is_empty() => Key { name: meta.generate_name, ..key }.hash(state),
        key if key.kind == Kind::Pod => key.hash(state),
        key => role(key).hash(state),
    }
    (meta.is_deleting(), &meta.finalizers).hash(state);
    for condition in object.conditions().into_iter().flatten() {
        (condition.r#type, condition.status, condition.reason).hash(state);
    }
    match object {
        Object::Pod(pod) => (pod.status.phase, pod.spec.node_name, &pod.spec.scheduling_gates).hash(state),
        Object::Workload(workload) => {
            let status = &workload.status;
            (workload.spec.active, &status.admission, &status.reclaimable_pods, &status.unhealthy_nodes).hash(state);
            status.admission_checks.iter().for_each(|check| check.state.hash(state));
        }
        Object::Other(other) if !is_named_after_pod(object.key()) => (&other.spec, &other.status).hash(state),
        // A queue's counts are left out. They are sampled on a timer of their own, whose phase would hide a cycle.
        _ => object.as_job().into_iter().for_each(|job| job.hash_progress(state)),
    }
    state.finish()
}
