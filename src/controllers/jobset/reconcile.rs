//! `JobSetReconciler`: the order of work in one reconcile.

use super::{
    build,
    children::{ChildJobs, new_size, parent},
    draft::StatusDraft,
    labels::OWN_MANAGER,
    schema::served,
};
use crate::{
    api::{JOBSET_CONTROLLER, JOBSET_MANAGED_BY_LABEL, Job, JobSet, Key, ReplicatedJobStatus, Typed, seconds},
    apiserver::{DeleteOptions, Error, Lock, Part, Propagation},
    releases::{JobSetBehaviour as B, JobSetGate},
    runtime::{Ctx, Next},
};

/// How many Jobs are created or deleted at once.
pub const MAX_PARALLELISM: usize = 50;

/// One reconcile of one JobSet.
pub struct JobSetReconciler<'a> {
    pub cx: &'a Ctx,
    pub draft: StatusDraft<'a>,
    pub children: ChildJobs,
    /// In the order of the spec.
    pub counts: Vec<ReplicatedJobStatus>,
}

pub async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let release = cx.release();
    let Some(set) = cx.load::<JobSet>(key).map(|set| served(&set, release)) else { return Ok(Next::Done) };
    if set.meta.is_deleting() && cx.has(B::SkipsDeleted) {
        return Ok(Next::Done);
    }
    if managed_by_external_controller(&cx, &set) {
        return if cx.has(B::ForeignTtl) { execute_ttl_after_finished_policy(&cx, &set).await } else { Ok(Next::Done) };
    }
    let children = ChildJobs::get_child_jobs(&cx, &set)?;
    let counts = children.calculate_replicated_job_statuses(&set, release)?;
    let mut pass =
        JobSetReconciler { cx: &cx, draft: StatusDraft::new(set, release, cx.now().stamp()), children, counts };
    let next = pass.run().await?;
    match pass.update_job_set_status().await {
        Err(error) if !cx.has(B::StatusErrorRetried) && !error.is_conflict() => Ok(next),
        result => result.map(|()| next),
    }
}

fn managed_by_external_controller(cx: &Ctx, set: &JobSet) -> bool {
    let label = set.meta.labels.get(JOBSET_MANAGED_BY_LABEL).filter(|_| !cx.has(B::NoManagedByLabel));
    label.is_some_and(|manager| *manager != OWN_MANAGER)
        || set.spec.managed_by.is_some_and(|manager| manager != JOBSET_CONTROLLER)
}

async fn execute_ttl_after_finished_policy(cx: &Ctx, set: &JobSet) -> Result<Next, Error> {
    let end = ["Completed", "Failed"].into_iter().find_map(|outcome| set.status.conditions.find_true(outcome));
    let Some((ttl, end)) = set.spec.ttl_seconds_after_finished.zip(end) else { return Ok(Next::Done) };
    let left = end.last_transition_time.time() + seconds(ttl) - cx.now();
    if !left.is_zero() {
        return Ok(Next::After(left));
    }
    if !set.meta.is_deleting() {
        cx.delete(set.key(), DeleteOptions::propagating(Propagation::Foreground)).await?;
    }
    Ok(Next::Done)
}

impl JobSetReconciler<'_> {
    async fn run(&mut self) -> Result<Next, Error> {
        let counts_last = !self.cx.has(B::V1Alpha2);
        if !counts_last {
            self.draft.update_replicated_jobs_statuses(&self.counts);
            self.checkpoint().await?;
        }
        if self.draft.set.is_finished() {
            return self.clean_up().await;
        }
        self.delete_jobs(&self.children.previous).await?;
        if !self.draft.set.is_suspended() && self.all_jobs_ready() {
            self.draft.set_restarting(false, "JobsReady", "all jobs are ready");
        }
        if !self.children.failed.is_empty() {
            self.draft.execute_failure_policy(&self.children.failed)?;
        } else if self.children.execute_success_policy(&self.draft.set) {
            self.draft.complete();
        } else {
            self.keep_running().await?;
            if counts_last {
                self.draft.update_replicated_jobs_statuses(&self.counts);
            }
        }
        Ok(Next::Done)
    }

    async fn keep_running(&mut self) -> Result<(), Error> {
        self.create_headless_svc_if_necessary(None).await?;
        self.reconcile_volume_claim_policies().await?;
        if self.cx.has(JobSetGate::ElasticJobSet) {
            self.sync_job_scaling().await?;
        }
        self.reconcile_replicated_jobs().await?;
        self.checkpoint().await?;
        if self.draft.set.is_suspended() {
            self.suspend_jobs().await?;
        } else {
            self.resume_jobs_if_necessary().await?;
        }
        self.checkpoint().await
    }

    /// Where releases without a single status write send what has changed so far.
    async fn checkpoint(&mut self) -> Result<(), Error> {
        if self.cx.has(B::SingleStatusWrite) { Ok(()) } else { self.update_job_set_status().await }
    }

    async fn update_job_set_status(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.draft.is_changed) {
            self.draft.set = served(&self.cx.update_status(&self.draft.set).await?, self.cx.release());
            for (reason, message) in self.draft.events.drain(..) {
                self.cx.event(self.draft.set.key(), reason.as_str(), message);
            }
        }
        Ok(())
    }

    fn all_jobs_ready(&self) -> bool {
        let wanted: i64 = self.draft.set.spec.replicated_jobs.iter().map(|it| i64::from(it.count())).sum();
        wanted == self.counts.iter().map(|counts| i64::from(counts.ready + counts.succeeded)).sum::<i64>()
    }

    async fn clean_up(&self) -> Result<Next, Error> {
        if self.cx.has(B::FinishDeletesActiveJobs) {
            self.delete_jobs(&self.children.unfinished).await?;
            return execute_ttl_after_finished_policy(self.cx, &self.draft.set).await;
        }
        let next = execute_ttl_after_finished_policy(self.cx, &self.draft.set).await?;
        if matches!(next, Next::Done) {
            self.delete_jobs(&self.children.unfinished).await?;
        }
        Ok(next)
    }

    /// A deletion goes by name alone, so one from a stale cache can hit the next attempt's Job.
    async fn delete_jobs(&self, jobs: &[Job]) -> Result<(), Error> {
        let waits = self.cx.has(B::ForegroundDeletion);
        let options = DeleteOptions::propagating(if waits { Propagation::Foreground } else { Propagation::Background });
        let mut result = Ok(());
        for batch in jobs.chunks(MAX_PARALLELISM) {
            let due = batch.iter().filter(|job| !(waits && job.meta.is_deleting()));
            for reply in self.cx.all(due.map(|job| self.cx.delete(job.key(), options))).await {
                result = result.and(reply.or_else(Error::ignore_not_found));
            }
        }
        result
    }

    async fn sync_job_scaling(&mut self) -> Result<(), Error> {
        let mut result = Ok(());
        for job in &mut self.children.unfinished {
            let Some(size) = new_size(&self.draft.set, job) else { continue };
            let resize = move |job: &mut Job| (job.spec.parallelism, job.spec.completions) = (size, size);
            let reply = self.cx.edit(Part::Main, job, Lock::None, resize).await;
            result = result.and(reply.map(|patched| *job = patched));
        }
        result
    }

    async fn suspend_jobs(&mut self) -> Result<(), Error> {
        for job in self.children.unfinished.iter_mut().filter(|job| !job.spec.is_suspended()) {
            job.spec.suspend = Some(true);
            self.cx.update(job).await?;
        }
        self.draft.set_suspended();
        Ok(())
    }

    async fn resume_jobs_if_necessary(&mut self) -> Result<(), Error> {
        let set = self.draft.set.clone();
        for replicated in self.due(&set) {
            let jobs = self.children.unfinished.iter().filter(|job| job.spec.is_suspended());
            for mut job in jobs.filter(|job| parent(job) == replicated.name).cloned() {
                if job.status.start_time.is_some() && self.cx.has(B::ResumeClearsStartTime) {
                    job.status.start_time = None;
                    job = self.cx.update_status(&job).await?;
                }
                build::refresh_template(&mut job.spec.template, &replicated.template.spec.template, self.cx.release());
                job.spec.suspend = Some(false);
                self.cx.update(&job).await?;
            }
            if set.starts_in_order() {
                self.draft.set_started(false);
                return Ok(());
            }
        }
        // Before the single status write, the end of an in-order start returns without reporting the resumption.
        if !set.starts_in_order() || self.cx.has(B::SingleStatusWrite) {
            self.draft.set_resumed();
        }
        Ok(())
    }
}
