//! The labels and annotations that tie a child Job and its Pods to their JobSet.

use crate::{
    api::{JobSet, Labels, REPLICATED_JOB_NAME, RESTART_ATTEMPT, ReplicatedJob, Str, text},
    releases::{JobSetBehaviour as B, JobSetGate, Release},
};

pub const JOBSET_NAME: &str = "jobset.sigs.k8s.io/jobset-name";
pub const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
pub const JOB_RESTART_ATTEMPT: &str = "jobset.sigs.k8s.io/job-restart-attempt";
pub const COORDINATOR: &str = "jobset.sigs.k8s.io/coordinator";
pub const PRIORITY: &str = "jobset.sigs.k8s.io/priority";
pub const EXCLUSIVE_TOPOLOGY: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
pub const NODE_SELECTOR_STRATEGY: &str = "alpha.jobset.sigs.k8s.io/node-selector";
/// The value of the managed-by label that means JobSet's own controller.
pub const OWN_MANAGER: &str = "jobset";

pub fn gen_job_name(set: &JobSet, replicated: &ReplicatedJob, index: i32) -> String {
    format!("{}-{}-{index}", set.meta.name, replicated.name)
}

pub fn get_subdomain(set: &JobSet) -> Str {
    let named = set.spec.network.as_ref().map(|network| network.subdomain);
    named.filter(|name| !name.is_empty()).unwrap_or(set.meta.name)
}

pub fn coordinator_endpoint(set: &JobSet) -> Option<String> {
    let at = set.spec.coordinator.as_ref()?;
    Some(format!("{}-{}-{}-{}.{}", set.meta.name, at.replicated_job, at.job_index, at.pod_index, get_subdomain(set)))
}

/// How often the Job of this index has been restarted alone.
pub fn job_restarts(set: &JobSet, replicated: Str, index: usize) -> i32 {
    let counts = set.status.replicated_jobs_status.iter().find(|counts| counts.name == replicated);
    counts.and_then(|counts| counts.job_restarts.get(index)).copied().unwrap_or(0)
}

/// What `labelAndAnnotateObject` adds both as labels and as annotations.
pub fn identity(set: &JobSet, replicated: &ReplicatedJob, index: i32, release: &Release) -> Labels {
    let mut entries = Labels::default();
    entries.insert(JOBSET_NAME, set.meta.name);
    entries.insert(REPLICATED_JOB_NAME, replicated.name);
    if release.has(B::V1Alpha2) {
        let path = format!("{}/{}", set.meta.namespace, gen_job_name(set, replicated, index));
        entries.insert("jobset.sigs.k8s.io/job-key", sha1_smol::Sha1::from(path).digest().to_string());
    }
    if let Some(endpoint) = coordinator_endpoint(set) {
        entries.insert(COORDINATOR, endpoint);
    }
    if release.has(B::Groups) {
        entries.insert("jobset.sigs.k8s.io/jobset-uid", set.meta.uid);
        entries.insert("jobset.sigs.k8s.io/group-name", replicated.group_name);
    }
    let (before, all) = rank(set, replicated, |_| true);
    let (before_in_group, group) = rank(set, replicated, |other| other.group_name == replicated.group_name);
    let own_restarts = job_restarts(set, replicated.name, index as usize);
    let numbers = [
        (true, RESTART_ATTEMPT, set.status.restarts.into()),
        (true, JOB_INDEX, index.into()),
        (true, "jobset.sigs.k8s.io/replicatedjob-replicas", replicated.count().into()),
        (release.has(B::Coordinator), "jobset.sigs.k8s.io/job-global-index", before + i64::from(index)),
        (release.has(B::RestartStrategy), "jobset.sigs.k8s.io/global-replicas", all),
        (release.has(B::Groups), "jobset.sigs.k8s.io/job-group-index", before_in_group + i64::from(index)),
        (release.has(B::Groups), "jobset.sigs.k8s.io/group-replicas", group),
        (release.has(JobSetGate::RestartJob), JOB_RESTART_ATTEMPT, own_restarts.into()),
    ];
    for (_, key, number) in numbers.into_iter().filter(|(known, ..)| *known) {
        entries.insert(key, text!("{number}"));
    }
    entries
}

/// Among the selected replicated jobs, how many Jobs come before this one's, and how many there are.
fn rank(set: &JobSet, of: &ReplicatedJob, selected: impl Fn(&&ReplicatedJob) -> bool) -> (i64, i64) {
    let peers = || set.spec.replicated_jobs.iter().filter(&selected);
    let count = |replicated: &ReplicatedJob| i64::from(replicated.count());
    (peers().take_while(|peer| peer.name != of.name).map(count).sum(), peers().map(count).sum())
}

/// The annotations that ask for exclusive placement. Those of a replicated job win over the JobSet's.
pub fn placement(set: &JobSet, replicated: &ReplicatedJob) -> Labels {
    let sources = [&set.meta.annotations, &replicated.template.meta.annotations];
    let asking = sources.into_iter().filter(|source| source.contains(EXCLUSIVE_TOPOLOGY));
    let relevant = |(key, _): &(Str, &Str)| *key == EXCLUSIVE_TOPOLOGY || *key == NODE_SELECTOR_STRATEGY;
    asking.flat_map(Labels::iter).filter(relevant).map(|(key, value)| (key, *value)).collect()
}
