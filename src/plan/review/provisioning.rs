//! The uses of the provisioning check that are not modelled.

use super::topology::ELASTIC_JOB;
use crate::{
    api::{AdmissionCheck, ClusterQueue, Kind, Object, ResourceFlavor, Str, Typed},
    input::Warning,
    judge::arithmetic,
    manifest::Document,
    plan::Plan,
    releases::Component,
};

fn is_provisioning(document: &&Document) -> bool {
    document.object.to().is_some_and(AdmissionCheck::is_provisioning)
}

/// An active provisioning check of a dump in which no configuration was listed.
pub fn unconfigured_check(state: &[Document]) -> Option<&Document> {
    let is_active = |it: &&Document| it.object.conditions().is_some_and(|all| all.is_true("Active"));
    let has_configs = state.iter().any(|it| it.object.kind() == Kind::ProvisioningRequestConfig);
    state.iter().filter(is_provisioning).find(is_active).filter(|_| !has_configs)
}

pub fn review(plan: &Plan) -> Vec<Warning> {
    let documents = || plan.scenario.state.iter().chain(plan.submitted());
    let gap = |Document { object, file, line, .. }: &Document, name: &str, what: &str| {
        Warning::new(file, Some(*line), format!("{} {what}", object.key())).leaving_gap(name)
    };
    if let Some(check) = unconfigured_check(&plan.scenario.state) {
        let what = "asks for provisioning requests, and none is made, since the state has no ProvisioningRequestConfig";
        return vec![gap(check, "controllerName", what)];
    }
    if !plan.scenario.has_provisioning {
        return Vec::from_iter(idle_autoscaler(plan));
    }
    let checks = Vec::from_iter(documents().filter(is_provisioning));
    let mut releases = plan.programs.iter().chain(plan.upgrades.values()).map(|program| &program.release);
    let is_older = releases.any(|it| it.component == Component::Kueue && !it.has_modelled_provisioning());
    let older = checks.first().filter(|_| is_older).map(|check| {
        gap(check, "controllerName", "asks for provisioning requests, which are not modelled for this release of Kueue")
    });
    let elastic = documents().find(|it| it.object.meta().annotations.value(ELASTIC_JOB) == "true");
    let elastic =
        elastic.map(|it| gap(it, ELASTIC_JOB, "is elastic, which is not modelled together with provisioning"));

    let names = Vec::from_iter(checks.iter().map(|it| it.object.meta().name));
    let flavors = documents().filter_map(|it| it.object.to::<ResourceFlavor>());
    let placed = Vec::from_iter(flavors.filter(|it| it.spec.topology_name.is_some()).map(|it| it.meta.name));
    let delayed = documents().find(|it| matches!(&it.object, Object::ClusterQueue(it) if delays(it, &names, &placed)));
    let what = "has a provisioning check on a flavor with a Topology, and the delayed assignment is not modelled";
    [older, elastic, delayed.map(|it| gap(it, "delayedTopologyRequest", what))].into_iter().flatten().collect()
}

/// Whether one of these checks applies to one of these flavors.
fn delays(queue: &ClusterQueue, checks: &[Str], flavors: &[Str]) -> bool {
    let rules = &queue.spec.admission_checks_strategy.admission_checks;
    let spares = |check: Str, flavor: Str| {
        rules.iter().any(|it| it.name == check && !it.on_flavors.is_empty() && !it.on_flavors.contains(&flavor))
    };
    let mut own = arithmetic::flavor_names(queue).filter(|flavor| flavors.contains(flavor));
    own.any(|flavor| arithmetic::check_names(queue).any(|check| checks.contains(&check) && !spares(check, flavor)))
}

fn idle_autoscaler(plan: &Plan) -> Option<Warning> {
    let (source, message) = (&plan.scenario.source, "the autoscaler has nothing to answer: no AdmissionCheck asks it");
    let has_own = || plan.submitted().any(|it| it.object.kind() == Kind::ProvisioningRequest);
    (plan.scenario.autoscaler.is_some() && !has_own())
        .then(|| Warning::new(&source.path, source.error_at("autoscaler", message).line, message))
}
