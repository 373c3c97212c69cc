//! The uses of Deployments, StatefulSets, LeaderWorkerSets and ResourceQuotas that are not modelled.

use itertools::Itertools;

use crate::{
    api::{Kind, KueueConfig, Object, QUEUE_NAME, ResourceQuota, Typed, WAIT_FOR_PODS_READY, wire},
    input::Warning,
    manifest::{self, Document},
    plan::Plan,
    releases::Component,
    runtime::Program,
};

pub fn review(plan: &Plan) -> Vec<Warning> {
    if plan.scenario.kinds.is_empty() {
        return Vec::new();
    }
    let documents = Vec::from_iter(plan.scenario.state.iter().chain(plan.submitted()));
    let programs = Vec::from_iter(plan.programs.iter().chain(plan.upgrades.values()));
    let gap_of = |it: &Document| match &it.object {
        Object::ResourceQuota(quota) => of_quota(quota, &documents),
        set if set.kind().is_serving() => programs.iter().find_map(|program| of_set(set, program, &documents)),
        _ => None,
    };
    let gaps = documents.iter().filter_map(|it| Some((it, gap_of(it)?))).unique_by(|(it, _)| it.object.kind());
    let warning = |(Document { object, file, line, .. }, why): (&Document, String)| {
        Warning::new(file, Some(*line), format!("{} {why}", object.key())).leaving_gap(object.kind().name())
    };
    gaps.map(|(it, why)| warning((it, why))).collect()
}

fn of_set(set: &Object, program: &Program, documents: &[&Document]) -> Option<String> {
    let (release, meta) = (&program.release, set.meta());
    let (component, version) = (release.component, release.version);
    match component {
        Component::ControllerManager if set.kind() != Kind::Deployment && set.kind() != Kind::ReplicaSet => (!release
            .has_modelled_stateful_sets())
        .then(|| format!("needs StatefulSets, which are not modelled for {component} {version}")),
        Component::Kueue => {
            let config = program.config::<KueueConfig>();
            let is_default = |it: &&Document| {
                let key = it.object.key();
                key.kind == Kind::LocalQueue && key.name == "default" && key.namespace == meta.namespace
            };
            let is_queued = meta.labels.contains(QUEUE_NAME)
                || config.manage_jobs_without_queue_name
                || documents.iter().any(is_default);
            if !is_queued || !config.integrates(set.kind()) {
                None
            } else if !release.has_modelled_serving() {
                Some(format!("is queued by an integration that is not modelled for Kueue {version}"))
            } else {
                (set.kind() != Kind::StatefulSet && meta.annotations.contains(WAIT_FOR_PODS_READY))
                    .then(|| format!("has {WAIT_FOR_PODS_READY}, which is not modelled for its kind"))
            }
        }
        _ => None,
    }
}

/// The model makes no claims for volumes, and does not read the types of Services or the affinities between Pods.
fn of_quota(quota: &ResourceQuota, documents: &[&Document]) -> Option<String> {
    let limits = |words: &[&str]| quota.spec.hard.keys().any(|name| words.iter().any(|word| name.contains(word)));
    let has = |fields: &[&str]| {
        let mut neighbours =
            documents.iter().map(|it| &it.object).filter(|it| it.meta().namespace == quota.meta.namespace);
        neighbours.any(|it| {
            manifest::mentions(&wire::encode(it, ""), &|name, value| {
                fields.iter().any(|field| name == *field || value == field)
            })
        })
    };
    let unread = if limits(&["requests.storage", "persistentvolumeclaims"]) && has(&["accessModes"]) {
        "claims for volumes"
    } else if limits(&["services."]) && has(&["NodePort", "LoadBalancer"]) {
        "the types of Services"
    } else if quota.spec.requirements().any(|it| it.scope_name == "CrossNamespacePodAffinity")
        && has(&["podAffinity", "podAntiAffinity"])
    {
        "affinities between Pods"
    } else {
        return None;
    };
    Some(format!("limits {unread}, which the model does not count"))
}
