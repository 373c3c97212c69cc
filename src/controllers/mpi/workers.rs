//! The worker Pods, which the operator creates and deletes itself, one at a time.

use super::{build, schema, sync::MpiJobSync};
use crate::{
    api::{MPI_WORKER, Phase, Pod, ReplicaStatus, Typed},
    apiserver::{DeleteOptions, Error, Index},
};

impl MpiJobSync<'_> {
    /// The cached workers of any MPIJob of this name.
    pub fn listed_workers(&self) -> Vec<Pod> {
        let mut pods = self.cx.select::<Pod>(Index::Owner(self.job.key()));
        pods.retain(|pod| pod.meta.labels.value(build::JOB_ROLE) == "worker");
        pods
    }

    /// A worker that has failed is not replaced while its Pod exists.
    pub async fn get_or_create_worker(&self) -> Result<Vec<Pod>, Error> {
        let (cx, job) = (self.cx, &self.job);
        let (wanted, listed) = (schema::workers(job), self.listed_workers());
        if job.spec.mpi_replica_specs.contains(MPI_WORKER) && listed.len() > wanted as usize {
            let is_surplus =
                |pod: &&Pod| pod.meta.labels.value(build::REPLICA_INDEX).parse().is_ok_and(|at: i32| at >= wanted);
            for pod in listed.iter().filter(is_surplus) {
                cx.delete(pod.key(), DeleteOptions::default()).await?;
            }
        }
        let mut workers = Vec::new();
        for index in 0..wanted {
            let pod = match cx.get::<Pod>(job.meta.namespace, build::worker_name(job, index)) {
                Some(pod) => pod,
                None => {
                    let reply = cx.create(&build::new_worker(job, index, cx.release())).await;
                    reply.map_err(|error| self.creation_failed("worker", error))?
                }
            };
            self.require_own(&pod)?;
            workers.push(pod);
        }
        Ok(workers)
    }

    /// It goes by the current `replicas`, and deletes again a Pod that is already terminating.
    pub async fn clean_up_worker_pods(&mut self) -> Result<(), Error> {
        let (cx, job) = (self.cx, &self.job);
        let index = |pod: &Pod| Some((pod.meta.name.rsplit_once('-')?.1.parse::<i32>().ok()?, pod.key()));
        let mut known = Vec::from_iter(self.listed_workers().iter().filter_map(index));
        known.retain(|(index, _)| *index < schema::workers(job));
        known.sort_unstable();
        let spares_finished = job.spec.run_policy.clean_pod_policy.is_some_and(|policy| policy == "Running");
        for (_, key) in known {
            let Some(pod) = cx.load::<Pod>(key) else { continue };
            self.require_own(&pod)?;
            if !spares_finished || matches!(pod.status.phase, Phase::Pending | Phase::Running) {
                cx.delete(key, DeleteOptions::default()).await.or_else(Error::ignore_not_found)?;
            }
        }
        self.job.status.replica_statuses.insert(MPI_WORKER, ReplicaStatus::default());
        Ok(())
    }
}
