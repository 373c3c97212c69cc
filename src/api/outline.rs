//! A coarse hash of an object, for noticing that a run is going round in circles.

use std::hash::{Hash, Hasher};

use super::{Digester, Object, Typed};

impl Object {
    /// Hashes what makes for progress, and leaves out versions, timestamps, messages, retry counts, UIDs and
    /// generated names.
    pub fn outline(&self) -> u64 {
        let (meta, state) = (self.meta(), &mut Digester::default());
        let name = if meta.generate_name.is_empty() { meta.name } else { meta.generate_name };
        (self.kind(), meta.namespace, name, meta.is_deleting(), &meta.finalizers).hash(state);
        for condition in self.conditions().into_iter().flatten() {
            (condition.r#type, condition.status, condition.reason).hash(state);
        }
        match self {
            Self::Pod(pod) => (pod.status.phase, pod.spec.node_name, &pod.spec.scheduling_gates).hash(state),
            Self::Job(job) => {
                let status = &job.status;
                (job.spec.suspend, job.spec.parallelism, &meta.annotations).hash(state);
                (status.active, status.ready, status.terminating, status.succeeded, status.failed).hash(state);
            }
            Self::Workload(workload) => {
                let status = &workload.status;
                (workload.spec.active, &status.admission, &status.reclaimable_pods).hash(state);
                status.admission_checks.iter().for_each(|check| check.state.hash(state));
            }
            Self::JobSet(set) => {
                (set.spec.suspend, set.status.restarts, &set.status.replicated_jobs_status).hash(state)
            }
            Self::MPIJob(job) => (job.spec.run_policy.suspend, &job.status.replica_statuses).hash(state),
            Self::Other(other) => (&other.spec, &other.status).hash(state),
            // A queue's counts are sampled on a timer of their own, whose phase would hide a cycle.
            _ => {}
        }
        state.finish()
    }
}
