//! The CRD's defaults and rules, and the operator's webhooks.

use super::{
    groups::is_leader,
    objects::{GROUP_KEY, SUBDOMAIN_POLICY, UNIQUE_PER_REPLICA},
};
use crate::{
    api::{
        IntOrPercent, LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX, LeaderWorkerSet, LeaderWorkerSetSpec, Pod, Str,
        Typed, text,
    },
    apiserver::{Error, FieldErrors, Review, Stage, formats, syntax, validate_int_or_percent},
    runtime::{Program, View, Webhook},
};

const CRD: &str = "leaderworkersets.leaderworkerset.x-k8s.io";

pub fn install(program: &mut Program) {
    let defaulting = |name, stage, default: fn(&mut LeaderWorkerSetSpec)| {
        Webhook::new(name, stage, move |_, review: &mut Review<LeaderWorkerSet>| {
            default(&mut review.new.spec);
            Ok(())
        })
    };
    program.webhook(defaulting(CRD, Stage::Default, default_by_schema));
    program.webhook(Webhook::new(CRD, Stage::Schema, check_schema));
    program.webhook(defaulting("mleaderworkerset.kb.io", Stage::Mutate, default));
    program.webhook(Webhook::new("vleaderworkerset.kb.io", Stage::Validate, validate));
    let pods = Webhook::new("mpod.kb.io", Stage::Mutate, default_pod);
    program.webhook(pods.create_only().selecting(|_, pod| pod.meta().labels.contains(LWS_NAME)));
}

fn or(field: &mut Str, default: &str) {
    if field.is_empty() {
        *field = default.into();
    }
}

fn default_by_schema(spec: &mut LeaderWorkerSetSpec) {
    spec.replicas.get_or_insert(1);
    spec.leader_worker_template.size.get_or_insert(1);
    or(&mut spec.startup_policy, "LeaderCreated");
    or(&mut spec.leader_worker_template.restart_policy, "RecreateGroupOnPodRestart");
    if let Some(limits) = &mut spec.rollout_strategy.rolling_update_configuration {
        limits.max_unavailable.get_or_insert(IntOrPercent::Int(1));
        limits.max_surge.get_or_insert(IntOrPercent::Int(0));
        limits.partition.get_or_insert(0);
        or(&mut spec.rollout_strategy.r#type, "RollingUpdate");
    }
}

fn default(spec: &mut LeaderWorkerSetSpec) {
    spec.rollout_strategy.rolling_update_configuration.get_or_insert_default();
    default_by_schema(spec);
    or(&mut spec.network_config.get_or_insert_default().subdomain_policy, "Shared");
    if spec.leader_worker_template.restart_policy == "Default" {
        spec.leader_worker_template.restart_policy = "None".into();
    }
}

fn check_schema(_: &View, review: &mut Review<LeaderWorkerSet>) -> Result<(), Error> {
    let (spec, mut errors) = (&review.new.spec, FieldErrors::default());
    let restart_policies = ["Default", "RecreateGroupOnPodRestart", "RecreateGroupAfterStart", "None"];
    let subdomain_policy = spec.network_config.as_ref().map(|it| it.subdomain_policy).unwrap_or_default();
    let choices: [(_, _, &[_]); 4] = [
        ("leaderWorkerTemplate.restartPolicy", spec.leader_worker_template.restart_policy, &restart_policies),
        ("networkConfig.subdomainPolicy", subdomain_policy, &["Shared", UNIQUE_PER_REPLICA]),
        ("rolloutStrategy.type", spec.rollout_strategy.r#type, &["RollingUpdate"]),
        ("startupPolicy", spec.startup_policy, &["LeaderCreated", "LeaderReady"]),
    ];
    for (path, value, supported) in choices.into_iter().filter(|it| !it.1.is_empty() && !it.2.contains(&it.1.as_str()))
    {
        errors.unsupported(format_args!("spec.{path}"), value, supported);
    }
    errors.into_invalid(review.new.key())
}

/// `generalValidate`.
fn validate(_: &View, review: &mut Review<LeaderWorkerSet>) -> Result<(), Error> {
    let (spec, mut errors) = (&review.new.spec, FieldErrors::default());
    let (replicas, size, limits) = (spec.count(), spec.size(), spec.rolling_update());
    syntax::check("metadata.name", &review.new.meta.name, formats::dns_1035_label, &mut errors);
    if replicas < 0 {
        errors.invalid("spec.replicas", replicas, "replicas must be equal or greater than 0");
    }
    if size < 1 {
        errors.invalid("spec.leaderWorkerTemplate.size", size, "size must be equal or greater than 1");
    }
    if replicas.checked_mul(size).is_none() {
        let why = format_args!("the product of replicas and worker replicas must not exceed {}", i32::MAX);
        errors.invalid("spec.replicas", replicas, why);
    }
    let path = |field| format!("spec.rolloutStrategy.rollingUpdateConfiguration.{field}");
    validate_int_or_percent(&path("maxUnavailable"), limits.max_unavailable, true, &mut errors);
    validate_int_or_percent(&path("maxSurge"), limits.max_surge, true, &mut errors);
    if let Some(partition @ ..0) = limits.partition {
        errors.invalid(path("partition"), partition, "must be greater than or equal to 0");
    }
    if let Some(unavailable) = limits.max_unavailable.filter(|_| limits.limits(replicas) == (0, 0) && replicas != 0) {
        errors.invalid(path("maxUnavailable"), unavailable, "must not be 0 when `maxSurge` is 0");
    }
    errors.into_denial()
}

/// Gives a Pod its place, from its name. The variables that upstream adds to its containers are left out.
fn default_pod(_: &View, review: &mut Review<Pod>) -> Result<(), Error> {
    let pod = &mut *review.new;
    let unnumbered = || Error::local(format!("parsing pod ordinal for pod {}", pod.meta.name));
    let ordinal = text!("{}", pod.parent_and_ordinal().ok_or_else(unnumbered)?.1);
    if !is_leader(pod) {
        pod.meta.labels.insert(LWS_WORKER_INDEX, ordinal);
        return Ok(());
    }
    let group_key = text!("{}", sha1_smol::Sha1::from(pod.key().path()).digest());
    pod.meta.labels.insert(LWS_GROUP_INDEX, ordinal);
    pod.meta.labels.insert(GROUP_KEY, group_key);
    if pod.meta.annotations.value(SUBDOMAIN_POLICY) == UNIQUE_PER_REPLICA {
        pod.spec.subdomain = pod.meta.name;
    }
    Ok(())
}
