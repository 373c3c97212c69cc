//! `wlGroup`: a Workload of the manager together with its copies in the workers.

use super::{
    adapter::{delete_remote_object_if_owned, fetch_if_present},
    clusters::is_connected,
    config_for_admission_check,
};
use crate::{
    api::{AdmissionCheckState, Condition, Key, RESOURCE_IN_USE, Str, Typed, Workload},
    apiserver::{DeleteOptions, Error},
    runtime::Ctx,
};

pub struct Group<'a> {
    pub cx: &'a Ctx,
    pub local: Workload,
    pub check: AdmissionCheckState,
    pub job: Key,
    /// The connected workers. Upstream goes through them in any order, and the model in that of the MultiKueueConfig.
    pub remotes: Vec<Remote>,
    pub unavailable: Vec<Str>,
}

#[derive(Clone, Hash)]
pub struct Remote {
    pub cluster: Str,
    pub workload: Option<Workload>,
}

impl<'a> Group<'a> {
    /// `readGroup`, which asks each worker in turn.
    pub async fn read(cx: &'a Ctx, local: Workload, check: AdmissionCheckState, job: Key) -> Result<Self, Error> {
        let (connected, unavailable): (Vec<Str>, Vec<Str>) = cx.read(|view| {
            let config = config_for_admission_check(view, check.name)?;
            Ok::<_, Error>(config.spec.clusters.iter().partition(|name| is_connected(view, **name)))
        })?;
        let mut remotes = Vec::new();
        for cluster in connected {
            remotes.push(Remote { cluster, workload: fetch_if_present(&cx.in_cluster(cluster), local.key()).await? });
        }
        Ok(Self { cx, local, check, job, remotes, unavailable })
    }

    /// The place among the remotes of the copy that has had this condition for longest.
    pub fn best_match_by_condition(&self, r#type: &str) -> Option<(usize, Condition)> {
        let conditions = self.remotes.iter().map(|it| it.workload.as_ref()?.status.conditions.find_true(r#type));
        let having = conditions.enumerate().filter_map(|(at, condition)| Some((at, condition?.clone())));
        having.min_by_key(|(_, condition)| condition.last_transition_time)
    }

    pub fn client(&self, at: usize) -> Ctx {
        self.cx.in_cluster(self.remotes[at].cluster)
    }

    pub async fn remove_remote_objects(&mut self, at: usize) -> Result<(), Error> {
        let remote = self.client(at);
        delete_remote_object_if_owned(&remote, self.job).await?;
        let Some(mut workload) = self.remotes[at].workload.clone() else { return Ok(()) };
        if workload.meta.remove_finalizer(RESOURCE_IN_USE) {
            remote.update(&workload).await?;
        }
        remote.delete(workload.key(), DeleteOptions::default()).await.or_else(Error::ignore_not_found)?;
        self.remotes[at].workload = None;
        Ok(())
    }

    /// The same where there is a copy of the Workload, which is taken for gone even if this fails.
    pub async fn withdraw(&mut self, at: usize) -> Result<(), Error> {
        if self.remotes[at].workload.is_none() {
            return Ok(());
        }
        let removed = self.remove_remote_objects(at).await;
        self.remotes[at].workload = None;
        removed.or_else(Error::ignore_not_found)
    }
}
