//! Resolves a fragment of Kueue's `Configuration`: `SetDefaults_Configuration` and `config.Validate`, by release.

mod multikueue;
#[cfg(test)]
mod tests;
mod written;

use std::time::Duration;

use serde_json::Value;

use self::written::{Configuration, QuotaCheck, ResourceTransformationStrategy, Timestamp};
use crate::{
    api::{
        AdmissionFairSharing, Integrations, Kind, KueueConfig, LabelSelector, Labels, PreemptionStrategy, Requirement,
        ResourceRules, Retention, Str, Transformation, WaitForPodsReady, seconds, wire,
    },
    apiserver::{FieldErrors, syntax},
    controllers::ConfigWarnings,
    input::Weight,
    kinds,
    releases::{KueueApi, KueueCore, KueueGate, KueueJobs, Release},
};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const USAGE_SAMPLING_INTERVAL: Duration = Duration::from_secs(5 * 60);

/// Each built-in integration, and the name of its kind.
fn frameworks() -> impl Iterator<Item = (&'static str, &'static str)> {
    let described = kinds::ALL.iter().filter_map(|it| Some((it.framework?, it.kind.name())));
    described.chain(OTHER_FRAMEWORKS)
}

const OTHER_FRAMEWORKS: [(&str, &str); 13] = [
    ("pod", "Pod"),
    ("kubeflow.org/jaxjob", "JAXJob"),
    ("kubeflow.org/mxjob", "MXJob"),
    ("kubeflow.org/paddlejob", "PaddleJob"),
    ("kubeflow.org/pytorchjob", "PyTorchJob"),
    ("kubeflow.org/tfjob", "TFJob"),
    ("kubeflow.org/xgboostjob", "XGBoostJob"),
    ("ray.io/raycluster", "RayCluster"),
    ("ray.io/rayjob", "RayJob"),
    ("ray.io/rayservice", "RayService"),
    ("sparkoperator.k8s.io/sparkapplication", "SparkApplication"),
    ("trainer.kubeflow.org/trainjob", "TrainJob"),
    ("workload.codeflare.dev/appwrapper", "AppWrapper"),
];

/// The `featureGates` of a fragment. They belong in the release that is given to [`configure`].
pub fn configured_gates(fragment: Option<&Value>) -> Result<Vec<(Str, bool)>, String> {
    Ok(decode(fragment)?.feature_gates.iter().map(|(name, on)| (name, *on)).collect())
}

/// The configuration that this release would run with, and warnings. `jobs` are the kinds of job, besides
/// Job, that the cluster has.
pub fn configure(
    release: &Release,
    fragment: Option<&Value>,
    jobs: &[Kind],
) -> Result<(KueueConfig, ConfigWarnings), String> {
    let written = &decode(fragment)?;
    let mut resolver = Resolver { release, written, errors: FieldErrors::default(), warnings: Vec::new() };
    let managed_jobs_namespace_selector = resolver.managed_namespaces();
    let (qps, burst) = resolver.rate_limit();
    let config = KueueConfig {
        manage_jobs_without_queue_name: written.manage_jobs_without_queue_name,
        wait_for_pods_ready: resolver.pods_ready(),
        preemption_strategies: resolver.fair_sharing(),
        admission_fair_sharing: resolver.admission_fair_sharing(),
        integrations: resolver.integrations(jobs, managed_jobs_namespace_selector.is_some()),
        managed_jobs_namespace_selector,
        resources: resolver.resources(),
        retention: resolver.retention(),
        multi_kueue: resolver.multi_kueue(),
        concurrency: resolver.concurrency(),
        qps,
        burst,
    };
    resolver.check_gate_dependencies();
    resolver.check_gate_conflicts();
    resolver.note_unmodelled();
    if resolver.errors.is_empty() { Ok((config, resolver.warnings)) } else { Err(resolver.errors.to_string()) }
}

fn decode(fragment: Option<&Value>) -> Result<Configuration, String> {
    let Some(mut value) = fragment.filter(|value| !value.is_null()).cloned() else { return Ok(Default::default()) };
    wire::tidy(&mut value);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !written::OPERATIONAL.contains(&name.as_str()));
    }
    wire::decode_at("", value).map_err(|error| {
        // Serde quotes the unknown name and then each known one.
        let mut quoted = error.message.split('`').skip(1).step_by(2);
        let spelling = quoted.next().and_then(|name| wire::nearest(name, quoted.chain(written::OPERATIONAL)));
        match spelling.filter(|_| error.message.starts_with("unknown")) {
            Some(spelling) => format!("{}: unknown; did you mean {spelling}?", error.path),
            None => error.to_string(),
        }
    })
}

struct Resolver<'a> {
    release: &'a Release,
    written: &'a Configuration,
    errors: FieldErrors,
    warnings: ConfigWarnings,
}

impl Resolver<'_> {
    /// Whether the release reads a field. One that it lacks is passed over, so that a scenario can change release.
    fn reads(&mut self, is_read: bool, field: &str, is_set: bool) -> bool {
        if is_set && !is_read {
            let version = self.release.version;
            self.warnings.push((
                Weight::Plain,
                format!("{field} is ignored: Kueue {version} lacks it, or its feature gate is off"),
            ));
        }
        is_read
    }

    /// Newer releases still read v1beta1, which a fragment asks for by name or by a field that only it has.
    fn is_v1beta1(&self) -> bool {
        let Configuration { api_version, wait_for_pods_ready, fair_sharing, .. } = self.written;
        let has_switch = wait_for_pods_ready.as_ref().is_some_and(|wait| wait.enable.is_some())
            || fair_sharing.as_ref().is_some_and(|sharing| sharing.enable.is_some());
        !self.release.has(KueueApi::V1Beta2Served)
            || api_version.as_ref().map_or(has_switch, |version| version.ends_with("v1beta1"))
    }

    /// Whether a block that is present is on.
    fn is_enabled(&mut self, block: &str, enable: Option<bool>) -> bool {
        if enable.is_none() && self.is_v1beta1() {
            self.warnings
                .push((Weight::Plain, format!("{block} is off: in a v1beta1 Configuration it needs `enable: true`")));
        }
        enable.unwrap_or(!self.is_v1beta1())
    }

    fn pods_ready(&mut self) -> Option<WaitForPodsReady> {
        let (is_v1beta1, by_default) = (self.is_v1beta1(), self.release.has(KueueApi::PodsReadyByDefault));
        let absent = written::PodsReady::default();
        let wait = match &self.written.wait_for_pods_ready {
            Some(wait) => self.is_enabled("waitForPodsReady", wait.enable).then_some(wait),
            None => (by_default && !is_v1beta1).then_some(&absent),
        };
        let wait = wait.filter(|_| !self.release.has(KueueGate::DisableWaitForPodsReady))?;
        let timeout = match wait.timeout.map(|timeout| timeout.0) {
            Some(timeout) if is_v1beta1 || !timeout.is_zero() => timeout,
            _ if is_v1beta1 => seconds(5 * 60),
            _ if by_default => seconds(30 * 60),
            _ => {
                self.errors.required("waitForPodsReady.timeout", "must be specified");
                Duration::ZERO
            }
        };
        let mut recovery_timeout = wait.recovery_timeout.map(|timeout| timeout.0);
        let has_recovery = self.release.has(KueueApi::RecoveryTimeout);
        if !self.reads(has_recovery, "waitForPodsReady.recoveryTimeout", recovery_timeout.is_some()) {
            recovery_timeout = None;
        } else if self.release.has(KueueApi::RecoveryTimeoutByDefault) {
            recovery_timeout = recovery_timeout.or(Some(timeout)).filter(|timeout| !timeout.is_zero());
        }
        let strategy = &wait.requeuing_strategy;
        Some(WaitForPodsReady {
            timeout,
            block_admission: wait.block_admission.unwrap_or(is_v1beta1),
            recovery_timeout,
            unscheduled_timeout: self.unscheduled_timeout(wait, timeout),
            max_timeout_on_workload: self.max_timeout_on_workload(wait),
            has_max_not_ready: self.release.has(KueueGate::WaitForPodsReadyMaxNotReady),
            requeue_by_eviction: strategy.timestamp == Timestamp::Eviction,
            backoff_limit_count: strategy.backoff_limit_count.map(|count| count.try_into().unwrap_or(i32::MAX)),
            backoff_base: seconds(strategy.backoff_base_seconds.unwrap_or(60)),
            backoff_max: seconds(strategy.backoff_max_seconds.unwrap_or(3600)),
        })
    }

    fn unscheduled_timeout(&mut self, wait: &written::PodsReady, timeout: Duration) -> Option<Duration> {
        let (path, written) = ("waitForPodsReady.unscheduledTimeout", wait.unscheduled_timeout.map(|it| it.0));
        let is_read =
            self.reads(self.release.has(KueueGate::WaitForPodsReadyUnscheduledTimeout), path, written.is_some());
        let unscheduled = written.filter(|it| is_read && !it.is_zero())?;
        if unscheduled > timeout {
            self.errors.invalid(path, unscheduled, "must not be greater than waitForPodsReady.timeout");
        }
        Some(unscheduled)
    }

    fn max_timeout_on_workload(&mut self, wait: &written::PodsReady) -> Option<Duration> {
        let (path, written) = ("waitForPodsReady.maxTimeoutOnWorkload", wait.max_timeout_on_workload.map(|it| it.0));
        let is_read = self.reads(self.release.has(KueueGate::WorkloadLevelWaitForPodsReady), path, written.is_some());
        is_read.then(|| written.unwrap_or(seconds(2 * 60 * 60)))
    }

    fn fair_sharing(&mut self) -> Vec<PreemptionStrategy> {
        const BOTH: [PreemptionStrategy; 2] =
            [PreemptionStrategy::LessThanOrEqualToFinalShare, PreemptionStrategy::LessThanInitialShare];
        let written = self.written.fair_sharing.as_ref();
        let Some(sharing) = written.filter(|sharing| self.is_enabled("fairSharing", sharing.enable)) else {
            return Vec::new();
        };
        let (path, strategies) = ("fairSharing.preemptionStrategies", &sharing.preemption_strategies);
        match strategies.len() {
            0 if self.is_v1beta1() => return BOTH.into(),
            0 => self.errors.required(path, "must be specified"),
            2.. if *strategies != BOTH => {
                self.errors.invalid(path, strategies, format_args!("must be {BOTH:?}, or one"))
            }
            _ => {}
        }
        strategies.clone()
    }

    /// A selector of namespaces, which by default and of necessity leaves out the system's and Kueue's own.
    fn namespaces(&mut self, path: &str, written: Option<&LabelSelector>) -> LabelSelector {
        let own = ["kube-system".into(), self.written.namespace.unwrap_or("kueue-system".into())];
        let Some(selector) = written else {
            let (key, operator, values) = (NAME_LABEL.into(), "NotIn".into(), own.to_vec().into());
            let others = Requirement { key, operator, values, ..Requirement::default() };
            return LabelSelector { match_expressions: vec![others].into(), ..LabelSelector::default() };
        };
        syntax::check_selector(path, selector, &mut self.errors);
        for name in own.into_iter().filter(|name| selector.matches(&Labels::from_iter([(NAME_LABEL.into(), *name)]))) {
            self.errors.push(path, "Invalid value", format_args!("should not match the {name:?} namespace"));
        }
        selector.clone()
    }

    fn managed_namespaces(&mut self) -> Option<LabelSelector> {
        let (path, written) = ("managedJobsNamespaceSelector", self.written.managed_jobs_namespace_selector.as_ref());
        let is_read = self.reads(self.release.has(KueueGate::ManagedJobsNamespaceSelector), path, written.is_some());
        is_read.then(|| self.namespaces(path, written))
    }

    fn integrations(&mut self, jobs: &[Kind], has_managed_selector: bool) -> Integrations {
        let written = &self.written.integrations;
        let mut resolved =
            Integrations { label_keys_to_copy: written.label_keys_to_copy.clone(), ..Default::default() };
        for (at, name) in written.frameworks.iter().enumerate() {
            let path = format_args!("integrations.frameworks[{at}]");
            match frameworks().find(|(known, _)| known == name) {
                None => self.errors.unsupported(path, name, &Vec::from_iter(frameworks().map(|(known, _)| known))),
                Some(_) if written.frameworks[..at].contains(name) => self.errors.duplicate(path, name),
                Some((_, name)) => match Kind::MODELLED.iter().find(|kind| kind.name() == name) {
                    Some(kind) => resolved.frameworks.push(*kind),
                    None => resolved.other_owners.push(name.into()),
                },
            }
        }
        if written.frameworks.is_empty() {
            let queues_pods = jobs.contains(&Kind::Pod) && self.release.has(KueueApi::PodsQueuedByDefault);
            let is_shipped = |kind: &Kind| match kind.is_on_demand() || *kind == Kind::Pod {
                true => queues_pods && frameworks().any(|(_, name)| name == kind.name()),
                false => true,
            };
            resolved.frameworks = [Kind::Job].into_iter().chain(jobs.iter().copied().filter(is_shipped)).collect();
        }
        if !resolved.frameworks.contains(&Kind::Pod)
            && resolved.frameworks.iter().any(|kind| kind.is_serving())
            && self.release.has(KueueJobs::PodIntegrationImplied)
        {
            resolved.frameworks.push(Kind::Pod);
            resolved.pods_need_parent = true;
        }
        for (at, name) in written.external_frameworks.iter().enumerate() {
            match name.splitn(3, '.').collect::<Vec<_>>()[..] {
                [kind, _, _] => resolved.other_owners.push(kind.into()),
                _ => self.errors.invalid(
                    format_args!("integrations.externalFrameworks[{at}]"),
                    name,
                    "must be format, 'Kind.version.group.com'",
                ),
            }
        }
        // From v1beta2 on, conversion drops these options.
        let has_options = !self.release.has(KueueApi::V1Beta2Served);
        let has_options = self.reads(has_options, "integrations.podOptions", written.pod_options.is_some());
        let options = written.pod_options.as_ref().filter(|_| has_options);
        let namespaces = options.and_then(|options| options.namespace_selector.as_ref());
        if resolved.frameworks.contains(&Kind::Pod) && (namespaces.is_some() || !has_managed_selector) {
            let path = "integrations.podOptions.namespaceSelector";
            resolved.pod_namespace_selector = Some(self.namespaces(path, namespaces));
        }
        resolved.pod_selector = options.map(|options| options.pod_selector.clone()).unwrap_or_default();
        resolved
    }

    fn resources(&mut self) -> ResourceRules {
        let written = &self.written.resources;
        let mut rules =
            ResourceRules { exclude_prefixes: written.exclude_resource_prefixes.clone(), ..Default::default() };
        let (path, ignores) =
            ("resources.quotaCheckStrategy", written.quota_check_strategy == QuotaCheck::IgnoreUndeclared);
        rules.ignore_undeclared = self.reads(self.release.has(KueueGate::QuotaCheckStrategy), path, ignores) && ignores;
        if rules.ignore_undeclared && !rules.exclude_prefixes.is_empty() {
            let detail = "excludeResourcePrefixes is not allowed when quotaCheckStrategy is IgnoreUndeclared";
            self.errors.invalid(path, "IgnoreUndeclared", detail);
        }
        let transforms = self.release.has(KueueGate::ConfigurableResourceTransformations);
        if !self.reads(transforms, "resources.transformations", !written.transformations.is_empty()) {
            return rules;
        }
        for (at, one) in written.transformations.iter().enumerate() {
            if rules.transformations.iter().any(|earlier| earlier.input == one.input) {
                self.errors.duplicate(format_args!("resources.transformations[{at}].input"), one.input);
            }
            let named = [
                ("input", one.input == "pods"),
                ("outputs[pods]", one.outputs.contains("pods")),
                ("multiplyBy", one.multiply_by == "pods"),
            ];
            for (field, _) in
                named.into_iter().filter(|it| it.1 && self.release.has(KueueGate::ReservedResourceNameValidation))
            {
                let why = "the key is reserved for internal kueue use";
                self.errors.invalid(format_args!("resources.transformations[{at}].{field}"), "pods", why);
            }
            let path = format!("resources.transformations[{at}].multiplyBy");
            let multiplies = self.reads(self.release.has(KueueApi::MultiplyBy), &path, !one.multiply_by.is_empty());
            rules.transformations.push(Transformation {
                input: one.input,
                replace: one.strategy == ResourceTransformationStrategy::Replace,
                multiply_by: if multiplies { one.multiply_by } else { Str::EMPTY },
                outputs: one.outputs.clone(),
            });
        }
        rules
    }

    fn retention(&mut self) -> Retention {
        let written = &self.written.object_retention_policies.workloads;
        let retention = Retention {
            after_finished: written.after_finished.map(|after| after.0),
            after_deactivated_by_kueue: written.after_deactivated_by_kueue.map(|after| after.0),
        };
        let (is_read, none) = (self.release.has(KueueGate::ObjectRetentionPolicies), Retention::default());
        if self.reads(is_read, "objectRetentionPolicies", retention != none) { retention } else { none }
    }

    fn concurrency(&self) -> Vec<(Kind, usize)> {
        let Some(written) = &self.written.controller.group_kind_concurrency else {
            let (workloads, queues) = if self.release.has(KueueApi::HigherLimits) { (10, 5) } else { (5, 1) };
            let queues = [Kind::LocalQueue, Kind::ClusterQueue].map(|kind| (kind, queues));
            return [(Kind::Job, 5), (Kind::Pod, 5), (Kind::Workload, workloads)].into_iter().chain(queues).collect();
        };
        let workers = |kind: &Kind| Some((*kind, *written.get(&kind.qualify(kind.name()))? as usize));
        Kind::MODELLED.iter().filter_map(workers).filter(|(_, workers)| *workers > 0).collect()
    }

    /// The shipped manifest's limits, unless the block replaces them; what it then leaves out comes from the code.
    fn rate_limit(&self) -> (f64, u32) {
        let (shipped, coded) = if self.release.has(KueueApi::HighestLimits) {
            ((1000.0, 1000), (1000.0, 1000))
        } else if self.release.has(KueueApi::HigherLimits) {
            ((300.0, 500), (300.0, 500))
        } else {
            ((50.0, 100), (20.0, 30))
        };
        let Some(written) = &self.written.client_connection else { return shipped };
        let (qps, burst) = (written.qps.unwrap_or(coded.0), written.burst.unwrap_or(coded.1));
        if qps < 0.0 && self.release.has(KueueCore::NegativeQpsUnlimited) {
            return (qps, burst);
        }
        // Kueue makes its own token bucket, so zero is not client-go's default. A bucket that holds no token never gives one.
        (if burst == 0 { 0.0 } else { qps.max(0.0) }, burst)
    }

    /// A gate that is on by default is no choice of the user's, so the run goes on as if it were off as well.
    fn check_gate_dependencies(&mut self) {
        let (release, mut defaulted) = (self.release, Vec::new());
        let by_default = Release::new(release.component, release.version);
        for (gate, needed) in release.unmet_dependencies() {
            if by_default.has(gate) {
                defaulted.push(format!("{gate:?}"));
            } else {
                let why = format_args!("{gate:?} requires {needed:?} to be enabled");
                self.errors.invalid("featureGates", format!("{gate:?}"), why);
            }
        }
        defaulted.sort_unstable();
        defaulted.dedup();
        if !defaulted.is_empty() {
            let (version, gates) = (release.version, defaulted.join(", "));
            self.warnings.push((
                Weight::Plain,
                format!("a real Kueue {version} starts with these feature gates only if {gates} are turned off too"),
            ));
        }
    }

    fn admission_fair_sharing(&mut self) -> Option<AdmissionFairSharing> {
        const FIELD: &str = "admissionFairSharing";
        let written = self.written.admission_fair_sharing.as_ref()?;
        for (resource, weight) in written.resource_weights.iter().filter(|(_, weight)| **weight < 0.0) {
            let (path, why) =
                (format_args!("{FIELD}.resourceWeights[{resource}]"), "must be greater than or equal to 0");
            self.errors.invalid(path, weight, why);
        }
        if !self.reads(self.release.has(KueueGate::AdmissionFairSharing), FIELD, true) {
            return None;
        }
        if !self.release.has_modelled_fair_admission() {
            let why =
                format!("{FIELD} asks for admission fair sharing, which is not modelled for this release of Kueue");
            self.warnings.push((Weight::Gap(FIELD.into()), why));
        }
        if self.release.has(KueueGate::FairSharingRefill) {
            let why = format!("{FIELD} is not modelled together with the feature gate FairSharingRefill");
            self.warnings.push((Weight::Gap("FairSharingRefill".into()), why));
        }
        let interval = written.usage_sampling_interval.as_ref().map(|it| it.0).filter(|it| !it.is_zero());
        Some(AdmissionFairSharing {
            half_life: written.usage_half_life_time.as_ref().map_or(Duration::ZERO, |it| it.0),
            sampling_interval: interval.unwrap_or(USAGE_SAMPLING_INTERVAL),
            resource_weights: written.resource_weights.clone(),
        })
    }

    fn check_gate_conflicts(&mut self) {
        for gate in [KueueGate::WorkloadLevelWaitForPodsReady, KueueGate::WaitForPodsReadyUnscheduledTimeout] {
            if self.release.has(gate) && self.release.has(KueueGate::DisableWaitForPodsReady) {
                let why = "cannot be enabled together with DisableWaitForPodsReady";
                self.errors.invalid("featureGates", format!("{gate:?}"), why);
            }
        }
    }

    fn note_unmodelled(&mut self) {
        let features = [
            (
                !self.written.multi_kueue.external_frameworks.is_empty(),
                "multiKueue",
                "MultiKueue for other kinds of job",
            ),
            (self.written.multi_kueue.cluster_profile.is_some(), "multiKueue", "MultiKueue's cluster profiles"),
            (
                !self.written.resources.device_class_mappings.is_empty(),
                "resources.deviceClassMappings",
                "dynamic resource allocation",
            ),
        ];
        for (_, field, feature) in features.into_iter().filter(|(is_set, ..)| *is_set) {
            self.warnings
                .push((Weight::Gap(field.into()), format!("{field} asks for {feature}, which is not modelled")));
        }
    }
}
