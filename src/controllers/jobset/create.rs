//! What JobSet's validating webhook checks on creation.

use std::fmt::{Debug, Display};

use serde_json::json;

use super::{build, labels};
use crate::{
    api::{JobSet, JobSetFailurePolicy, Key, Kind, Other, ReplicatedJob, Str, Typed},
    apiserver::{Error, FieldErrors, Read, Reason, formats},
    releases::{JobSetBehaviour as B, JobSetGate, Release},
    runtime::Cache,
};

const LONGEST_NAME: usize = 63;
const MOST_REPLICAS_RESTARTED_ALONE: i32 = 1024;
const FAILURE_REASONS: [&str; 5] =
    ["BackoffLimitExceeded", "DeadlineExceeded", "FailedIndexes", "MaxFailedIndexesExceeded", "PodFailurePolicy"];

/// One validation.
struct CreateValidator<'a> {
    set: &'a JobSet,
    release: &'a Release,
    problems: Vec<Problem>,
}

/// A plain error, or one about a field, which has a path and a type too.
struct Problem {
    field: Option<(String, String)>,
    detail: String,
}

pub fn validate_create(set: &JobSet, cache: &Cache) -> Result<(), Error> {
    let mut check = CreateValidator { set, release: cache.release(), problems: Vec::new() };
    check.top_level();
    for (at, replicated) in set.spec.replicated_jobs.iter().enumerate() {
        check.replicated_job(at, replicated);
    }
    for target in set.spec.success_policy.iter().flat_map(|policy| &policy.target_replicated_jobs) {
        check.target(*target, "");
    }
    if let Some(policy) = &set.spec.failure_policy {
        check.validate_failure_policy(policy);
    }
    check.validate_coordinator();
    check.validate_volume_claim_policies(cache);
    check.verdict()
}

impl CreateValidator<'_> {
    fn plain(&mut self, text: impl Display) {
        self.problems.push(Problem { field: None, detail: text.to_string() });
    }

    fn invalid(&mut self, path: impl Display, value: impl Debug, detail: impl Display) {
        let field = Some((path.to_string(), format!("Invalid value: {value:?}")));
        self.problems.push(Problem { field, detail: detail.to_string() });
    }

    fn verdict(self) -> Result<(), Error> {
        if self.problems.is_empty() || self.release.has(B::RefusesAsInvalid) {
            let mut errors = FieldErrors::default();
            for Problem { field, detail } in self.problems {
                let (path, kind) = field.unwrap_or_else(|| ("<nil>".into(), "Internal error".into()));
                errors.push(path, kind, detail);
            }
            return errors.into_invalid(self.set.key());
        }
        let lines = self.problems.into_iter().map(|Problem { field, detail }| match field {
            Some((path, kind)) => format!("{path}: {kind}: {detail}"),
            None => detail,
        });
        Err(Error::new(Reason::Forbidden, Vec::from_iter(lines).join("\n")))
    }

    fn bad_name(&mut self, path: impl Display, value: &str, problem: impl Display) {
        if self.release.has(B::ErrorsNameFields) {
            self.invalid(path, value, problem);
        } else {
            self.plain(problem);
        }
    }

    /// Checks a DNS label, and blames `shown` at `path`.
    fn label(&mut self, label: &str, path: impl Display, shown: &str, too_long: &str) {
        for problem in formats::dns_1035_label(label) {
            let is_explained = problem.starts_with("must be no more than") && self.release.has(B::PodNameCheck);
            self.bad_name(&path, shown, if is_explained { too_long } else { &problem });
        }
    }

    fn top_level(&mut self) {
        let spec = &self.set.spec;
        if self.restarts_in_place() && !self.release.has(JobSetGate::InPlaceRestart) {
            self.plain("InPlaceRestart restart strategy cannot be set when InPlaceRestart feature gate is disabled");
        }
        if spec.replicated_jobs.first().is_some_and(|first| !first.depends_on.is_empty()) {
            self.plain("DependsOn can't be set for the first ReplicatedJob");
        }
        if let Some(subdomain) = spec.network.as_ref().map(|network| network.subdomain).filter(|it| !it.is_empty()) {
            let path = "spec.network.subdomain";
            for problem in formats::dns_subdomain(&subdomain) {
                self.bad_name(path, &subdomain, problem);
            }
            if self.release.has(B::JobNameCheck) {
                let too_long = ".spec.network.subdomain is too long, must be less than 63 characters";
                self.label(&subdomain, path, &subdomain, too_long);
            }
        }
        if let Some(manager) = spec.managed_by {
            for (part, problem) in formats::domain_prefixed_path(&manager) {
                self.invalid("spec.managedBy", part, problem);
            }
            if manager.len() > LONGEST_NAME {
                let field = Some(("spec.managedBy".into(), "Too long".into()));
                self.problems.push(Problem { field, detail: "may not be more than 63 bytes".into() });
            }
        }
    }

    fn restarts_in_place(&self) -> bool {
        self.set.spec.failure_policy.as_ref().is_some_and(|policy| policy.restart_strategy == "InPlaceRestart")
    }

    fn replicated_job(&mut self, at: usize, replicated: &ReplicatedJob) {
        let (name, job) = (replicated.name, &replicated.template.spec);
        let pods = i64::from(job.parallelism.unwrap_or(1)) * i64::from(replicated.count());
        if pods > i32::MAX.into() && self.release.has(B::V1Alpha2) {
            let limit = i32::MAX;
            self.plain(format_args!(
                "the product of replicas and parallelism must not exceed {limit} for replicatedJob '{name}'"
            ));
        }
        if self.release.has(B::Groups) {
            let (path, group) = (format!("spec.replicatedJobs[{at}].groupName"), replicated.group_name);
            self.label(
                &group,
                path,
                &group,
                ".spec.replicatedJob[].groupName is too long, must be less than 63 characters",
            );
        }
        let path = format!("spec.replicatedJobs[{at}].name");
        let too_long =
            |what| format!("JobSet name is too long, {what} names generated for this JobSet will exceed 63 characters");
        let last_job = labels::gen_job_name(self.set, replicated, replicated.count().wrapping_sub(1));
        if self.release.has(B::JobNameCheck) {
            self.label(&last_job, &path, &last_job, &too_long("job"));
        }
        if let Some(completions) = job.completions.filter(|_| job.is_indexed() && self.release.has(B::PodNameCheck)) {
            let last_pod = format!("{last_job}-{}-abcde", completions.wrapping_sub(1));
            self.label(&last_pod, &path, &last_job, &too_long("pod"));
        }
        for dependency in &replicated.depends_on {
            // Its own name passes too, and the replicated job then never starts.
            if !self.set.spec.replicated_jobs[..=at].iter().any(|earlier| earlier.name == dependency.name) {
                self.plain(format_args!("replicatedJob: {name} cannot depend on replicatedJob: {}", dependency.name));
            }
        }
    }

    fn target(&mut self, name: Str, place: &str) {
        if self.set.replicated_job(name).is_none() {
            self.plain(format_args!(
                "invalid replicatedJob name '{name}'{place} does not appear in .spec.ReplicatedJobs"
            ));
        }
    }

    fn validate_failure_policy(&mut self, policy: &JobSetFailurePolicy) {
        if policy.rules.iter().any(|rule| matches!(&*rule.action, "RestartJob" | "RestartJobAndIgnoreMaxRestarts")) {
            if !self.release.has(JobSetGate::RestartJob) {
                return self.plain(
                    "RestartJob and RestartJobAndIgnoreMaxRestarts failure policy actions are not allowed when \
                     RestartJob feature gate is disabled",
                );
            }
            if self.set.spec.replicated_jobs.iter().any(|it| it.count() > MOST_REPLICAS_RESTARTED_ALONE) {
                self.plain(
                    "JobSet cannot have a failure policy rule with RestartJob or RestartJobAndIgnoreMaxRestarts action \
                     and a replicated job with replicas > 1024",
                );
            }
        }
        for rule in &policy.rules {
            self.rule_name(rule.name);
            rule.target_replicated_jobs.iter().for_each(|target| self.target(*target, " in failure policy"));
            for reason in rule.on_job_failure_reasons.iter().filter(|it| !FAILURE_REASONS.contains(&it.as_str())) {
                self.plain(format_args!(
                    "invalid job failure reason '{reason}' in failure policy is not a recognized job failure reason"
                ));
            }
        }
        for name in policy.rules.iter().map(|rule| rule.name) {
            let twins = policy.rules.iter().enumerate().filter(|(_, rule)| rule.name == name);
            let twins = Vec::from_iter(twins.map(|(at, _)| at.to_string()));
            if twins.len() > 1 {
                let twins = twins.join(" ");
                self.plain(format_args!(
                    "rule names are not unique, rules with indices [{twins}] all have the same name '{name}'"
                ));
            }
        }
    }

    fn rule_name(&mut self, name: Str) {
        if name.len() > 128 {
            self.plain(format_args!(
                "invalid failure policy rule name of length {}, the rule name must be at least 1 characters long and \
                 at most 128 characters long",
                name.len()
            ));
        }
        let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let has_ends = name.starts_with(|letter: char| letter.is_ascii_alphabetic()) && name.ends_with(is_word);
        if !has_ends || !name.chars().all(|letter| is_word(letter) || ",:".contains(letter)) {
            self.plain(format_args!(
                "invalid failure policy rule name '{name}', a failure policy rule name must start with an alphabetic \
                 character, optionally followed by a string of alphanumeric characters or '_,:', and must end with an \
                 alphanumeric character or '_'"
            ));
        }
    }

    /// `validateCoordinator` and `validateCoordinatorLabelValue`.
    fn validate_coordinator(&mut self) {
        let Some((at, endpoint)) = self.set.spec.coordinator.as_ref().zip(labels::coordinator_endpoint(self.set))
        else {
            return;
        };
        let (name, job, pod) = (at.replicated_job, at.job_index, at.pod_index);
        match self.set.replicated_job(name).map(|it| (it.count(), &it.template.spec)) {
            None => self.plain(format_args!("coordinator replicatedJob {name} does not exist")),
            Some((jobs, _)) if !(0..jobs).contains(&job) => {
                self.plain(format_args!("coordinator job index {job} is invalid for replicatedJob {name}"));
            }
            Some((_, spec)) if !spec.is_indexed() || spec.completions.is_none() => {
                self.plain(
                    "job for coordinator pod must be indexed completion mode, and completions number must be set",
                );
            }
            Some((_, spec)) if !(0..spec.completions.unwrap_or(0)).contains(&pod) => {
                self.plain(format_args!(
                    "coordinator pod index {pod} is invalid for replicatedJob {name} job index {job}"
                ));
            }
            Some(_) => {}
        }
        let problems = formats::label_value(&endpoint);
        if !problems.is_empty() && self.release.has(B::CoordinatorLabelCheck) {
            self.plain(format_args!(
                "spec will lead to invalid label value {endpoint:?} for coordinator label {:?} (long JobSet / \
                 ReplicatedJob / SubDomain name?): {}",
                labels::COORDINATOR,
                problems.join(", ")
            ));
        }
    }

    fn validate_volume_claim_policies(&mut self, cache: &Cache) {
        let set = self.set;
        let mut names = Vec::new();
        for (at, policy) in set.spec.volume_claim_policies.iter().enumerate() {
            for (item, template) in policy.templates.iter().enumerate() {
                let path = format!("spec.volumeClaimPolicies[{at}].template[{item}]");
                let (name, claim) = (template.meta.name, build::generate_pvc_name(set, template));
                let repeated =
                    names.contains(&name).then(|| "names must be unique for VolumeClaimPolicies template".into());
                let too_long =
                    (claim.len() > LONGEST_NAME).then(|| "VolumeClaimPolicies template name is too long".into());
                for problem in repeated.into_iter().chain(formats::dns_subdomain(&name)).chain(too_long) {
                    self.invalid(format_args!("{path}.name"), name, problem);
                }
                names.push(name);
                self.validate_replicated_jobs_volume_claims(name);
                let key = Key::new(Kind::Other("PersistentVolumeClaim".into()), set.meta.namespace, claim);
                let Some(existing) = cache.find(key).and_then(Other::cast) else { continue };
                if existing.spec.fields.get("spec") != Some(&json!(template.spec)) {
                    let why = format!("spec does not match existing PVC {claim} in namespace {}", key.namespace);
                    self.invalid(format_args!("{path}.spec"), "object", why);
                }
                if let Some(retention) = policy.retention_policy.as_ref().filter(|it| it.when_deleted != "Retain") {
                    let path = format!("spec.volumeClaimPolicies[{at}].retentionPolicy.whenDeleted");
                    self.invalid(path, retention.when_deleted, "retentionPolicy must be retain when PVC exists");
                }
            }
        }
    }

    fn validate_replicated_jobs_volume_claims(&mut self, name: Str) {
        let set = self.set;
        let pods = || set.spec.replicated_jobs.iter().map(|replicated| &replicated.template.spec.template.spec);
        for (at, pod) in pods().enumerate() {
            if let Some(volume) = build::position_by_name(pod.rest.get("volumes"), name) {
                let path = format!("spec.replicatedJobs[{at}].template.spec.template.spec.volumes[{volume}].name");
                self.invalid(
                    path,
                    name,
                    format_args!("volume name conflicts with VolumeClaimPolicy template name: {name}"),
                );
            }
        }
        if !pods().any(|pod| build::has_volume_mount(pod, name)) {
            let why =
                format!("replicatedJob containers don't have a matching volumeMount: {name} from VolumeClaimPolicies");
            self.invalid("spec.replicatedJobs", "array", why);
        }
    }
}
