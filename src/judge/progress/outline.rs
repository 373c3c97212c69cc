//! A coarse hash of an object, for noticing that a run is going round in circles.

use std::hash::{Hash, Hasher};

use crate::api::{Digester, Object, Typed};

/// Hashes what makes for progress, and leaves out versions, timestamps, messages, retry counts, UIDs and generated
/// names.
pub fn outline(object: &Object) -> u64 {
    let (meta, state) = (object.meta(), &mut Digester::default());
    let name = if meta.generate_name.is_empty() { meta.name } else { meta.generate_name };
    (object.kind(), meta.namespace, name, meta.is_deleting(), &meta.finalizers).hash(state);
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
        Object::Other(other) => (&other.spec, &other.status).hash(state),
        // A queue's counts are left out. They are sampled on a timer of their own, whose phase would hide a cycle.
        _ => object.as_job().into_iter().for_each(|job| job.hash_progress(state)),
    }
    state.finish()
}
