//! The launcher Job, whose `suspend` follows the MPIJob's.

use super::{build, sync::MpiJobSync};
use crate::{
    api::{Job, Key, Lookup, MPI_LAUNCHER, PodTemplate, Typed},
    apiserver::Error,
    releases::MpiBehaviour as B,
};

/// Launchers that the operator has edited inside its own informer cache: each as delivered, and as it reads now.
/// The next version that the watch delivers replaces both.
#[derive(Clone, Default, Hash)]
pub struct EditedInCache(pub Lookup<Key, (Job, Job)>);

impl MpiJobSync<'_> {
    pub fn get_launcher_job(&self) -> Result<Option<Job>, Error> {
        let Some(delivered) = self.cx.get::<Job>(self.job.meta.namespace, build::launcher_name(&self.job)) else {
            return Ok(None);
        };
        self.require_own(&delivered)?;
        let edited = self.cx.read(|view| {
            let entry = view.memory::<EditedInCache>()?.0.get(&delivered.key());
            entry.filter(|(basis, _)| *basis == delivered).map(|(_, edited)| edited.clone())
        });
        Ok(edited.or(Some(delivered)))
    }

    pub fn launcher_template(&self) -> PodTemplate {
        let spec = self.job.spec.mpi_replica_specs.get(MPI_LAUNCHER);
        if spec.is_some_and(|spec| !spec.template.spec.restart_policy.is_empty()) {
            let message = "Restart policy in pod template overridden by restart policy in replica spec";
            self.event("SetPodTemplateRestartPolicy", message);
        }
        build::new_launcher_pod_template(&self.job, self.cx.release())
    }

    /// Suspends or resumes the launcher.
    pub async fn align_launcher(&self, launcher: &Job) -> Result<(), Error> {
        let suspend = self.job.is_suspended();
        if launcher.spec.is_suspended() == suspend {
            return Ok(());
        }
        let mut launcher = launcher.clone();
        let mut is_cached = true;
        if !suspend && self.cx.has(B::LauncherFollowsAdmission) {
            if launcher.status.start_time.take().is_some() {
                self.spoil_cache(&launcher);
                launcher = self.cx.update_status(&launcher).await?;
                is_cached = false;
            }
            sync_launcher_scheduling_directives(&mut launcher.spec.template, &self.launcher_template());
        }
        launcher.spec.suspend = Some(suspend);
        if is_cached {
            self.spoil_cache(&launcher);
        }
        self.cx.update(&launcher).await.map(drop)
    }

    /// Makes an edit show in the cache, unless the watch has meanwhile delivered another version.
    fn spoil_cache(&self, edited: &Job) {
        if self.cx.has(B::LauncherCopiedBeforeEdit) {
            return;
        }
        let cached = self.cx.load::<Job>(edited.key());
        if let Some(basis) = cached.filter(|cached| cached.meta.resource_version == edited.meta.resource_version) {
            let entry = (basis, edited.clone());
            self.cx.memory(|cache: &mut EditedInCache| _ = cache.0.insert(edited.key(), entry.clone()));
        }
    }
}

fn sync_launcher_scheduling_directives(launcher: &mut PodTemplate, wanted: &PodTemplate) {
    launcher.meta.labels.merge(&wanted.meta.labels);
    launcher.meta.annotations.merge(&wanted.meta.annotations);
    let spec = &mut *launcher.spec;
    spec.node_selector = wanted.spec.node_selector.clone();
    spec.tolerations = wanted.spec.tolerations.clone();
    spec.scheduling_gates = wanted.spec.scheduling_gates.clone();
}
