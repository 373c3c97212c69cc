//! The JobSet integration: Kueue's `jobs/jobset` package.

use super::{
    batch::RANKS,
    generic::{GenericJob, JobEnding},
    podset::{BadPodSets, PodSetInfo},
    topology_request::{self, is_mentioned},
    webhook::topology::validate_pod_sets,
};
use crate::{
    api::{JobSet, JobSetSpec, List, PodSet, ReclaimablePods, ReplicatedJob, Shared, Str, TopologyRequest},
    apiserver::FieldErrors,
    releases::{KueueJobs, Release},
    runtime::View,
};

impl GenericJob for JobSet {
    const CONTROLLER: &'static str = "jobset";
    const WEBHOOKS: [&'static str; 2] = ["mjobset.kb.io", "vjobset.kb.io"];
    const API_VERSION: &'static str = "jobset.x-k8s.io/v1alpha2";
    const REVALIDATES_ON_UPDATE: bool = true;

    fn takes_prebuilt_workload(_: &Release) -> bool {
        true
    }

    fn forget_unknown_fields(&mut self, release: &Release) {
        forget_in_spec(&mut self.spec, release);
    }

    fn suspended(&self) -> bool {
        self.is_suspended()
    }

    fn suspend(&mut self) {
        self.spec.suspend = Some(true);
    }

    fn is_active(&self) -> bool {
        self.status.replicated_jobs_status.iter().any(|counts| counts.active > 0)
    }

    fn finished(&self) -> Option<JobEnding> {
        let end = ["Completed", "Failed"].into_iter().find_map(|outcome| self.status.conditions.find_true(outcome))?;
        Some(JobEnding { success: end.r#type == "Completed", message: end.message })
    }

    fn pods_ready(&self, _: &Release) -> bool {
        let counts = self.status.replicated_jobs_status.iter();
        let ready: i64 = counts.map(|counts| i64::from(counts.ready) + i64::from(counts.succeeded)).sum();
        ready == self.spec.replicated_jobs.iter().map(|replicated| i64::from(replicated.count())).sum::<i64>()
    }

    fn pod_sets(&self, release: &Release) -> Vec<PodSet> {
        let pod_set = |replicated: &ReplicatedJob| PodSet {
            name: new_pod_set_reference(replicated),
            template: replicated.template.spec.template.clone(),
            count: pods_of(replicated, replicated.count()),
            topology_request: topology_request::build(
                &replicated.template.spec.template.meta.annotations,
                &ranks(replicated),
                release,
            ),
            ..PodSet::default()
        };
        self.spec.replicated_jobs.iter().map(pod_set).collect()
    }

    fn run_with_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) -> Result<(), BadPodSets> {
        BadPodSets::check_len(self.spec.replicated_jobs.len(), infos, release)?;
        let mut edited = self.spec.replicated_jobs.clone();
        for (replicated, info) in edited.iter_mut().zip(infos) {
            info.merge_into(&mut replicated.template.spec.template)?;
        }
        replace_replicated_jobs(self, edited, release);
        self.spec.suspend = Some(false);
        Ok(())
    }

    fn restore_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) {
        if infos.len() == self.spec.replicated_jobs.len() {
            let mut edited = self.spec.replicated_jobs.clone();
            for (replicated, info) in edited.iter_mut().zip(infos) {
                info.restore_pod_spec(&mut replicated.template.spec.template);
            }
            replace_replicated_jobs(self, edited, release);
        }
    }

    fn reclaimable_pods(&self, _: &Release) -> Option<Vec<ReclaimablePods>> {
        let reclaimable = |replicated: &ReplicatedJob| {
            let counts = self.status.replicated_jobs_status.iter().find(|counts| counts.name == replicated.name)?;
            let (name, count) = (new_pod_set_reference(replicated), pods_of(replicated, counts.succeeded));
            (1..=replicated.count()).contains(&counts.succeeded).then(|| ReclaimablePods {
                name,
                count,
                ..Default::default()
            })
        };
        Some(self.spec.replicated_jobs.iter().filter_map(reclaimable).collect())
    }

    fn validate(view: &View, _: Option<&Self>, new: &Self, errors: &mut FieldErrors) {
        if new.spec.replicated_jobs.iter().any(|it| is_mentioned(&it.template.spec.template.meta.annotations)) {
            let path = |at| format!("spec.replicatedJobs[{at}].template.spec.template.metadata");
            validate_pod_sets(&new.pod_sets(view.release()), path, view.release(), errors);
        }
    }
}

/// A Pod's rank follows from the index of its Job and its own.
fn ranks(replicated: &ReplicatedJob) -> Shared<TopologyRequest> {
    let mut ranks = RANKS.clone();
    (ranks.sub_group_index_label, ranks.sub_group_count) =
        (Some("jobset.sigs.k8s.io/job-index".into()), Some(replicated.count()));
    ranks
}

fn new_pod_set_reference(replicated: &ReplicatedJob) -> Str {
    if replicated.name.contains(char::is_uppercase) { replicated.name.to_lowercase().into() } else { replicated.name }
}

fn pods_of(replicated: &ReplicatedJob, jobs: i32) -> i32 {
    jobs.saturating_mul(replicated.template.spec.pod_count())
}

/// A merge patch sends a changed list whole, so its items lose the fields that Kueue's JobSet types lack.
fn replace_replicated_jobs(set: &mut JobSet, edited: List<ReplicatedJob>, release: &Release) {
    if edited == set.spec.replicated_jobs {
        return;
    }
    set.spec.replicated_jobs = edited;
    let mut known = JobSetSpec::clone(&set.spec);
    forget_in_spec(&mut known, release);
    set.spec.replicated_jobs = known.replicated_jobs;
}

fn forget_in_spec(spec: &mut JobSetSpec, release: &Release) {
    for job in spec.replicated_jobs.iter_mut() {
        job.template.spec.forget_fields(release.unknown_fields);
        if !release.has(KueueJobs::Types132) {
            job.depends_on = List::default();
        }
        if !release.has(KueueJobs::Types134) {
            reset(&mut job.group_name, "default");
        }
    }
    if !release.has(KueueJobs::Types131) {
        spec.coordinator = None;
        spec.network.iter_mut().for_each(|network| network.publish_not_ready_addresses = None);
        if let Some(policy) = &mut spec.failure_policy {
            policy.rules = List::default();
            reset(&mut policy.restart_strategy, "Recreate");
        }
    }
}

/// Loses a field to which the CRD, if it has the field at all, gives a default again.
fn reset(field: &mut Str, default: &str) {
    if !field.is_empty() {
        *field = default.into();
    }
}
