//! `syncHandler`: the order of work in one sync of an MPIJob.

use std::fmt::Display;

use serde_json::Value;

use super::{build, schema};
use crate::{
    api::{Job, Key, Kind, MPI_LAUNCHER, MPI_WORKER, MPIJob, Other, Pod, Typed},
    apiserver::Error,
    releases::MpiBehaviour as B,
    runtime::{Ctx, Next},
};

/// The parts of a child that the operator keeps up to date, each with the top-level field that holds it.
type Maintained = &'static [(&'static str, &'static str)];

const SERVICE_FIELDS: Maintained = &[("spec", "selector"), ("spec", "publishNotReadyAddresses")];
const CONFIG_MAP_FIELDS: Maintained = &[("data", "hostfile"), ("data", "discover_hosts.sh")];

/// One sync of one MPIJob.
pub struct MpiJobSync<'a> {
    pub cx: &'a Ctx,
    /// The operator's copy, whose status it edits.
    pub job: MPIJob,
}

pub async fn sync_handler(cx: Ctx, key: Key) -> Result<Next, Error> {
    let job = cx.load::<MPIJob>(key).map(|job| schema::served(&job, cx.release()));
    if let Some(job) = job.filter(|job| !schema::managed_by_external_controller(job) && !job.meta.is_deleting()) {
        MpiJobSync { cx: &cx, job }.run().await?;
    }
    Ok(Next::Done)
}

impl MpiJobSync<'_> {
    async fn run(&mut self) -> Result<(), Error> {
        let errors = schema::validate_mpi_job(&self.job);
        if !errors.is_empty() {
            self.event("ValidationError", format_args!("Found validation errors: {errors}"));
            return Ok(());
        }
        if self.job.status.conditions.is_empty() {
            self.announce("Created", "MPIJobCreated", "is created.");
        }
        if self.job.is_finished() && self.job.status.completion_time.is_some() {
            if self.job.spec.run_policy.clean_pod_policy.is_some_and(|policy| policy != "None") {
                self.clean_up_worker_pods().await?;
                self.cx.update_status(&self.job).await?;
            }
            return Ok(());
        }
        if self.job.status.start_time.is_none() && !self.job.is_suspended() {
            self.job.status.start_time = Some(self.cx.now().stamp());
        }
        let (launcher, workers) = match self.get_launcher_job()? {
            Some(launcher) if launcher.is_finished() => (Some(launcher), Vec::new()),
            launcher => self.create_missing(launcher).await?,
        };
        if let Some(launcher) = &launcher {
            self.align_launcher(launcher).await?;
        }
        if self.job.is_suspended() {
            self.clean_up_worker_pods().await?;
        }
        self.update_mpi_job_status(launcher.as_ref(), &workers).await
    }

    async fn create_missing(&self, launcher: Option<Job>) -> Result<(Option<Job>, Vec<Pod>), Error> {
        let (job, release) = (&self.job, self.cx.release());
        let is_per_role = !self.cx.has(B::SingleService);
        self.ensure(build::new_job_service(job, is_per_role.then_some(MPI_WORKER), release), SERVICE_FIELDS).await?;
        self.ensure(build::new_config_map(job, &self.listed_workers(), release), CONFIG_MAP_FIELDS).await?;
        self.ensure(build::new_ssh_auth_secret(job), &[]).await?;
        let workers = if job.is_suspended() { Vec::new() } else { self.get_or_create_worker().await? };
        if is_per_role && job.spec.mpi_implementation == "Intel" {
            self.ensure(build::new_job_service(job, Some(MPI_LAUNCHER), release), SERVICE_FIELDS).await?;
        }
        let waits = self.cx.has(B::LauncherCreationPolicy) && job.spec.launcher_creation_policy != "AtStartup";
        if launcher.is_some() || waits && !workers.iter().all(Pod::is_ready) {
            return Ok((launcher, workers));
        }
        let reply = self.cx.create(&build::new_launcher_job(job, self.launcher_template(), release)).await;
        Ok((Some(reply.map_err(|error| self.creation_failed("launcher", error))?), workers))
    }

    /// Creates a Service, ConfigMap or Secret, or brings the parts that the operator maintains up to date.
    async fn ensure(&self, wanted: Other, maintained: Maintained) -> Result<(), Error> {
        let Some(mut cached) = self.cx.find(wanted.key()).as_ref().and_then(Other::cast).cloned() else {
            return self.cx.create(&wanted).await.map(drop);
        };
        self.require_own(&cached)?;
        let before = cached.clone();
        for &(field, part) in maintained {
            let mut parts = cached.spec.fields.get(field).and_then(Value::as_object).cloned().unwrap_or_default();
            let replaced = match wanted.spec.fields.get(field).and_then(|it| it.get(part)) {
                Some(value) => parts.insert(part.into(), value.clone()).as_ref() != Some(value),
                None => parts.remove(part).is_some_and(|old| old != false),
            };
            if replaced {
                cached.spec.fields.insert(field, Value::Object(parts));
            }
        }
        if cached != before {
            self.cx.update(&cached).await?;
        }
        Ok(())
    }

    /// Fails on an object that has the name of a child and is not one.
    pub fn require_own(&self, object: &impl Typed) -> Result<(), Error> {
        if object.meta().controller().is_some_and(|owner| owner.uid == self.job.meta.uid) {
            return Ok(());
        }
        let (name, kind) = (object.meta().name, object.kind().name());
        let message = format!("Resource {name:?} of Kind {kind:?} already exists and is not managed by MPIJob");
        self.event("ErrResourceExists", &message);
        Err(Error::local(message))
    }

    pub fn creation_failed(&self, role: &str, error: Error) -> Error {
        self.event("MPIJobFailed", format_args!("{role} pod created failed: {error}"));
        error
    }

    /// Events go out through the same slow client as Pods do, and use up its tokens.
    pub fn event(&self, reason: &'static str, message: impl Display) {
        self.cx.event(self.job.key(), reason, message);
        self.cx.effect(|local| _ = local.take_token(Kind::Pod));
    }
}
