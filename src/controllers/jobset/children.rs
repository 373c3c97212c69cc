//! A JobSet's child Jobs, sorted by attempt and outcome, and the counts that follow from them.

use super::labels::{JOB_INDEX, JOB_RESTART_ATTEMPT, job_restarts};
use crate::{
    api::{Job, JobSet, Kind, REPLICATED_JOB_NAME, RESTART_ATTEMPT, ReplicatedJob, ReplicatedJobStatus, Str},
    apiserver::Error,
    releases::{JobSetBehaviour as B, JobSetGate, Release},
};

/// `childJobs`.
#[derive(Default)]
pub struct ChildJobs {
    pub unfinished: Vec<Job>,
    pub succeeded: Vec<Job>,
    pub failed: Vec<Job>,
    /// Those of an attempt before the current one.
    pub previous: Vec<Job>,
}

pub fn parent(job: &Job) -> Str {
    job.meta.labels.value(REPLICATED_JOB_NAME)
}

/// A label that the controller needs as a number.
pub fn number<T: std::str::FromStr>(job: &Job, label: &str) -> Result<T, Error> {
    let value = job.meta.labels.value(label);
    value.parse().map_err(|_| Error::local(format!("strconv.Atoi: parsing {value:?}: invalid syntax")))
}

impl ChildJobs {
    /// `getChildJobs`, given the Jobs that have an owner of the JobSet's name.
    pub fn get_child_jobs(set: &JobSet, jobs: impl IntoIterator<Item = Job>, release: &Release) -> Result<Self, Error> {
        let is_child = |job: &Job| {
            job.meta.controller().is_some_and(|owner| {
                let has_name = owner.kind == Kind::JobSet.name() && owner.name == set.meta.name;
                has_name && (owner.uid == set.meta.uid || !release.has(B::ChildrenFoundByUid))
            })
        };
        let mut children = Self::default();
        for job in jobs.into_iter().filter(is_child) {
            let group = if is_previous(set, &job, release)? {
                &mut children.previous
            } else if job.status.conditions.is_true("Failed") {
                &mut children.failed
            } else if job.is_finished() {
                &mut children.succeeded
            } else {
                &mut children.unfinished
            };
            group.push(job);
        }
        Ok(children)
    }

    pub fn all(&self) -> impl Iterator<Item = &Job> {
        [&self.unfinished, &self.succeeded, &self.failed, &self.previous].into_iter().flatten()
    }

    /// `calculateReplicatedJobStatuses`, in the order of the spec.
    pub fn calculate_replicated_job_statuses(
        &self,
        set: &JobSet,
        release: &Release,
    ) -> Result<Vec<ReplicatedJobStatus>, Error> {
        let mut counts = Vec::from_iter(set.spec.replicated_jobs.iter().map(|it| blank_counts(set, it, release)));
        let mut add = |job: &Job, applies: bool, field: fn(&mut ReplicatedJobStatus) -> &mut i32| {
            let name = parent(job);
            match counts.iter_mut().find(|counts| counts.name == name) {
                Some(counts) => *field(counts) += i32::from(applies),
                // Only a predecessor's Job can belong to a replicated job that this JobSet does not have.
                None if applies && !release.has(B::ChildrenFoundByUid) => {
                    return Err(Error::local("panic: assignment to entry in nil map"));
                }
                None => {}
            }
            Ok(())
        };
        for job in &self.unfinished {
            let started = job.status.succeeded.saturating_add(job.status.ready.unwrap_or(0));
            add(job, started >= job.spec.pod_count(), |counts| &mut counts.ready)?;
            add(job, job.status.active > 0 && release.has(B::V1Alpha2), |counts| &mut counts.active)?;
            add(job, job.spec.is_suspended() && release.has(B::StartupPolicy), |counts| &mut counts.suspended)?;
        }
        self.succeeded.iter().try_for_each(|job| add(job, true, |counts| &mut counts.succeeded))?;
        self.failed.iter().try_for_each(|job| add(job, release.has(B::V1Alpha2), |counts| &mut counts.failed))?;
        Ok(counts)
    }

    pub fn execute_success_policy(&self, set: &JobSet) -> bool {
        let policy = set.spec.success_policy.clone().unwrap_or_default();
        let is_target =
            |name| policy.target_replicated_jobs.is_empty() || policy.target_replicated_jobs.contains(&name);
        let targets = set.spec.replicated_jobs.iter().filter(|replicated| is_target(replicated.name));
        let needed = if policy.operator == "Any" { 1 } else { targets.map(|it| i64::from(it.count())).sum() };
        !self.succeeded.is_empty()
            && self.succeeded.iter().filter(|job| is_target(parent(job))).count() as i64 >= needed
    }
}

fn is_previous(set: &JobSet, job: &Job, release: &Release) -> Result<bool, Error> {
    if number::<i32>(job, RESTART_ATTEMPT)? < set.status.restarts {
        return Ok(true);
    }
    if !release.has(JobSetGate::RestartJob) || !job.meta.labels.contains(JOB_RESTART_ATTEMPT) {
        return Ok(false);
    }
    Ok(number::<i32>(job, JOB_RESTART_ATTEMPT)? < job_restarts(set, parent(job), number(job, JOB_INDEX)?))
}

/// Counts of zero, with the restarts of single Jobs carried over.
fn blank_counts(set: &JobSet, replicated: &ReplicatedJob, release: &Release) -> ReplicatedJobStatus {
    let mut blank = ReplicatedJobStatus { name: replicated.name, ..Default::default() };
    let stored = set.status.replicated_jobs_status.iter().find(|counts| counts.name == replicated.name);
    if let Some(stored) = stored.filter(|_| release.has(JobSetGate::RestartJob)) {
        blank.job_restarts = stored.job_restarts.clone();
        blank.job_restarts_count_towards_max = stored.job_restarts_count_towards_max.clone();
    }
    blank
}

pub fn all_replicas_started(replicated: &ReplicatedJob, counts: &ReplicatedJobStatus) -> bool {
    counts.ready + counts.succeeded + counts.failed == replicated.count()
}

/// `dependencyReachedStatus`, given the counts in the order of the spec.
pub fn dependency_reached_status(set: &JobSet, replicated: &ReplicatedJob, counts: &[ReplicatedJobStatus]) -> bool {
    replicated.depends_on.iter().all(|dependency| {
        let awaited = set.spec.replicated_jobs.iter().zip(counts).find(|(other, _)| other.name == dependency.name);
        awaited.is_some_and(|(other, counts)| {
            if dependency.status == "Complete" {
                counts.succeeded == other.count()
            } else {
                all_replicas_started(other, counts)
            }
        })
    })
}
