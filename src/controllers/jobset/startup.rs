//! Creating what a JobSet lacks, in the order that `startupPolicy` and `dependsOn` allow.

use serde_json::Value;

use super::{
    build,
    children::{all_replicas_started, dependency_reached_status},
    reconcile::{JobSetReconciler, MAX_PARALLELISM},
};
use crate::{
    api::{JobSet, Key, Kind, Object, Other, ReplicatedJob, Typed},
    apiserver::{Error, Reason},
    releases::JobSetBehaviour as B,
};

impl JobSetReconciler<'_> {
    /// The replicated jobs that wait for no other, less those that an in-order start is done with.
    pub fn due<'s>(&self, set: &'s JobSet) -> Vec<&'s ReplicatedJob> {
        let is_ordered = set.starts_in_order() && !set.is_suspended();
        let pairs = set.spec.replicated_jobs.iter().zip(&self.counts);
        let open = pairs.filter(|(replicated, counts)| !(is_ordered && all_replicas_started(replicated, counts)));
        open.map(|(replicated, _)| replicated).filter(|it| dependency_reached_status(set, it, &self.counts)).collect()
    }

    pub async fn reconcile_replicated_jobs(&mut self) -> Result<(), Error> {
        let set = self.draft.set.clone();
        let is_ordered = set.starts_in_order() && !set.is_suspended();
        let mut deferred = Ok(());
        for replicated in self.due(&set) {
            if !self.cx.has(B::V1Alpha2) {
                self.create_headless_svc_if_necessary(Some(replicated)).await?;
            }
            match self.create_missing(replicated).await {
                Err(error) if self.cx.has(B::CreationErrorsImmediate) => {
                    return Err(self.report(self.cx.has(B::CreationEvent), "JobCreationFailed", error));
                }
                result => deferred = deferred.and(result),
            }
            if is_ordered {
                self.draft.set_started(false);
                return Ok(());
            }
        }
        if is_ordered {
            self.draft.set_started(true);
        }
        deferred
    }

    /// `constructJobsFromTemplate` and `createJobs`. A name that a Job of an earlier attempt holds has to wait.
    async fn create_missing(&self, replicated: &ReplicatedJob) -> Result<(), Error> {
        let (cx, set) = (self.cx, &self.draft.set);
        let blocks = set.spec.failure_policy.as_ref().is_some_and(|it| it.restart_strategy == "BlockingRecreate");
        if blocks && !self.children.previous.is_empty() {
            return Ok(());
        }
        let missing = self.children.missing(set, replicated);
        let mut jobs = missing.map(|index| build::construct_job(set, replicated, index, cx.release()));
        let is_parallel = cx.has(B::ParallelCreation);
        let mut result = Ok(());
        while is_parallel || result.is_ok() {
            let batch = Vec::from_iter(jobs.by_ref().take(if is_parallel { MAX_PARALLELISM } else { 1 }));
            if batch.is_empty() {
                break;
            }
            let replies = cx.all(batch.iter().map(|job| cx.create(job))).await;
            result = replies.into_iter().fold(result, |result, reply| result.and(reply.map(drop)));
        }
        result
    }

    /// Any Service of that name will do, whoever owns it.
    pub async fn create_headless_svc_if_necessary(&self, replicated: Option<&ReplicatedJob>) -> Result<(), Error> {
        let (cx, set) = (self.cx, &self.draft.set);
        let Some(name) = build::service_name(set, replicated) else { return Ok(()) };
        if !cx.has(B::SubdomainOptional) && set.spec.network.as_ref().is_some_and(|it| it.subdomain.is_empty()) {
            return Err(Error::local("a subdomain should be set if dns hostnames are enabled"));
        }
        if let Some(found) = cx.find(Key::new(Kind::Other("Service".into()), set.meta.namespace, name)) {
            return self.sync_ports(&found).await;
        }
        let reply = cx.create(&build::service(set, name, replicated, cx.release())).await;
        reply.map(drop).map_err(|error| self.report(cx.has(B::PublishNotReady), "HeadlessServiceCreationFailed", error))
    }

    async fn sync_ports(&self, service: &Object) -> Result<(), Error> {
        let (cx, set) = (self.cx, &self.draft.set);
        let is_own = |it: &&Other| it.meta.controller().is_some_and(|owner| owner.uid == set.meta.uid);
        let Some(service) = Other::cast(service).filter(|_| cx.has(B::ServicePorts)).filter(is_own) else {
            return Ok(());
        };
        let mut spec = service.spec.fields.get("spec").and_then(Value::as_object).cloned().unwrap_or_default();
        let wanted = build::headless_svc_ports(set);
        if spec.remove("ports") == wanted {
            return Ok(());
        }
        spec.extend(wanted.map(|ports| ("ports".to_owned(), ports)));
        let mut service = service.clone();
        service.spec.fields.insert("spec", spec);
        cx.update(&service).await.map(drop)
    }

    /// `reconcileVolumeClaimPolicies`, which has no cache and so tries to create each claim on every reconcile.
    pub async fn reconcile_volume_claim_policies(&self) -> Result<(), Error> {
        let set = &self.draft.set;
        for (policy, template) in build::claim_templates(set) {
            let reply = self.cx.create(&build::claim(set, policy, template, self.cx.release())).await;
            if let Some(error) = reply.err().filter(|error| error.reason != Reason::AlreadyExists) {
                return Err(self.report(true, "PVCCreationFailed", error));
            }
        }
        Ok(())
    }

    fn report(&self, has_event: bool, reason: &'static str, error: Error) -> Error {
        if has_event {
            self.cx.event(self.draft.set.key(), reason, &error);
        }
        error
    }
}
