//! A JobSet's child Jobs, sorted by attempt and outcome, and the counts that follow from them.

use rustc_hash::FxHashSet;

use super::{
    census::{Census, Group},
    labels::{JOB_INDEX, JOB_RESTART_ATTEMPT, gen_job_name, job_restarts},
};
use crate::{
    api::{Job, JobSet, Lookup, REPLICATED_JOB_NAME, RESTART_ATTEMPT, ReplicatedJob, ReplicatedJobStatus, Str, Typed},
    apiserver::Error,
    releases::{JobSetBehaviour as B, JobSetGate, Release},
    runtime::Ctx,
};

/// `childJobs`. Where a reconcile has nothing to do to some Jobs that are alike, one of them stands for all.
#[derive(Default)]
pub struct ChildJobs {
    pub unfinished: Vec<Job>,
    pub succeeded: Vec<Job>,
    pub failed: Vec<Job>,
    /// Those of an attempt before the current one.
    pub previous: Vec<Job>,
    /// By name, for how many.
    stands_for: Lookup<Str, i32>,
    /// The replicated jobs that have a Job for each index, and the names that are taken in the others.
    complete: Vec<Str>,
    taken: FxHashSet<&'static str>,
}

fn tally(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

pub fn is_ready(job: &Job) -> bool {
    job.status.succeeded.saturating_add(job.status.ready.unwrap_or(0)) >= job.spec.pod_count()
}

/// The parallelism and completions to which an elastic JobSet has to change a Job.
pub fn new_size(set: &JobSet, job: &Job) -> Option<Option<i32>> {
    let wanted = &set.replicated_job(parent(job))?.template.spec;
    let size = wanted.parallelism;
    (size == wanted.completions && (size, size) != (job.spec.parallelism, job.spec.completions)).then_some(size)
}

/// Whether a reconcile may act on each Job that is like this one, or tell them apart by their indexes.
fn needs_each(set: &JobSet, job: &Job, release: &Release) -> Result<bool, Error> {
    let has_own_restarts = set.status.replicated_jobs_status.iter().any(|it| it.job_restarts.iter().any(|n| *n > 0));
    let is_leaving = job.meta.is_deleting() && release.has(B::ForegroundDeletion);
    Ok(if has_own_restarts {
        true
    } else if is_previous(set, job, release)? {
        !is_leaving
    } else if job.is_finished() {
        job.status.conditions.is_true("Failed")
    } else if set.is_finished() {
        !is_leaving
    } else {
        job.spec.is_suspended() != set.is_suspended()
            || release.has(JobSetGate::ElasticJobSet) && new_size(set, job).is_some()
    })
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
    /// `getChildJobs`.
    pub fn get_child_jobs(cx: &Ctx, set: &JobSet) -> Result<Self, Error> {
        let (release, mut children, mut groups) = (cx.release(), Self::default(), Vec::new());
        let load = |name| cx.get::<Job>(set.meta.namespace, name);
        let names = |group: &Group| cx.read(|view| Census::names(view, set.key(), group));
        let is_child = |job: &Job| {
            job.meta.controller().is_some_and(|owner| owner.uid == set.meta.uid || !release.has(B::ChildrenFoundByUid))
        };
        for group in cx.read(|view| Census::groups(view, set.key())) {
            let Some(example) = load(group.example).filter(is_child) else { continue };
            groups.push((parent(&example), group));
            if group.size > 1 && needs_each(set, &example, release)? {
                names(&group).into_iter().filter_map(load).try_for_each(|job| children.add(set, job, release))?;
            } else {
                children.stands_for.insert(group.example, tally(group.size));
                children.add(set, example, release)?;
            }
        }
        for jobs in [&mut children.unfinished, &mut children.failed, &mut children.previous] {
            jobs.sort_by_key(|job| job.meta.name);
        }
        for replicated in &set.spec.replicated_jobs {
            let is_own = |(parent, group): &&(Str, Group)| {
                *parent == replicated.name && group.last_index.is_some_and(|last| tally(last) < replicated.count())
            };
            if tally(groups.iter().filter(is_own).map(|(_, group)| group.size).sum()) == replicated.count() {
                children.complete.push(replicated.name);
            }
        }
        let may_be_in_the_way =
            |(parent, group): &&(Str, Group)| group.last_index.is_none() || !children.complete.contains(parent);
        children.taken =
            groups.iter().filter(may_be_in_the_way).flat_map(|(_, group)| names(group)).map(Str::as_str).collect();
        Ok(children)
    }

    fn add(&mut self, set: &JobSet, job: Job, release: &Release) -> Result<(), Error> {
        let jobs = if is_previous(set, &job, release)? {
            &mut self.previous
        } else if job.status.conditions.is_true("Failed") {
            &mut self.failed
        } else if job.is_finished() {
            &mut self.succeeded
        } else {
            &mut self.unfinished
        };
        jobs.push(job);
        Ok(())
    }

    fn weight(&self, job: &Job) -> i32 {
        self.stands_for.get(&job.meta.name).copied().unwrap_or(1)
    }

    /// The indexes whose names no child has.
    pub fn missing(&self, set: &JobSet, replicated: &ReplicatedJob) -> impl Iterator<Item = i32> {
        let wanted = if self.complete.contains(&replicated.name) { 0 } else { replicated.count() };
        (0..wanted).filter(|index| !self.taken.contains(&*gen_job_name(set, replicated, *index)))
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
                Some(counts) => *field(counts) += i32::from(applies) * self.weight(job),
                // Only a predecessor's Job can belong to a replicated job that this JobSet does not have.
                None if applies && !release.has(B::ChildrenFoundByUid) => {
                    return Err(Error::local("panic: assignment to entry in nil map"));
                }
                None => {}
            }
            Ok(())
        };
        for job in &self.unfinished {
            add(job, is_ready(job), |counts| &mut counts.ready)?;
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
            && self
                .succeeded
                .iter()
                .filter(|job| is_target(parent(job)))
                .map(|job| i64::from(self.weight(job)))
                .sum::<i64>()
                >= needed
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
