//! The uses of topology-aware scheduling that are not modelled.

use crate::{
    api::{Kind, Object, POD_SET_GROUP, PodSet, Str, Typed},
    input::{Warning, Weight},
    manifest::{self, Document},
    plan::Plan,
    releases::Component,
};

/// Drops the gaps that reading a manifest has left for topology-aware scheduling, if every Kueue of the plan has it
/// modelled.
pub fn close_topology_gaps(plan: &mut Plan) {
    if plan.all_programs().all(|it| it.release.component != Component::Kueue || it.release.has_modelled_topology()) {
        plan.warnings.retain(|warning| !manifest::concerns_topology(warning));
    }
}

pub fn review(plan: &Plan) -> Vec<Warning> {
    let documents = || plan.scenario.state.iter().chain(plan.submitted());
    let has = |kind| documents().any(|it| it.object.kind() == kind);
    let gap = |Document { object, file, line, .. }: &Document, name: &str, what: &str| Warning {
        weight: Weight::Gap(name.into()),
        ..Warning::new(file, Some(*line), format!("{} {what}", object.key()))
    };
    let mut warnings = Vec::new();
    if let Some(flavor) = plan.scenario.state.iter().find(|it| names_topology(&it.object)) {
        for kind in [Kind::Topology, Kind::Node].into_iter().filter(|kind| !has(*kind)) {
            warnings.push(gap(flavor, kind.name(), &format!("names a Topology, but the state has no {}", kind.name())));
        }
    }
    if plan.scenario.has_topologies {
        let elastic = documents().find(|it| it.object.meta().annotations.value(ELASTIC_JOB) == "true");
        warnings.extend(
            elastic.map(|it| gap(it, ELASTIC_JOB, "is elastic, which is not modelled together with a Topology")),
        );
        let parted = documents().find(|it| has_parted_group(&it.object));
        warnings.extend(
            parted.map(|it| {
                gap(it, "parted-group", "has another pod set between those of a group, which is not modelled")
            }),
        );
    }
    warnings
}

pub(super) const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";

fn names_topology(object: &Object) -> bool {
    matches!(object, Object::ResourceFlavor(flavor) if flavor.spec.topology_name.is_some())
}

fn has_parted_group(object: &Object) -> bool {
    let mut groups: Vec<Option<Str>> = match object {
        Object::Workload(workload) => workload.spec.pod_sets.iter().map(PodSet::group_name).collect(),
        _ => {
            let templates = object.as_job().into_iter().flat_map(|job| job.templates());
            templates.map(|template| template.meta.annotations.get(POD_SET_GROUP).copied()).collect()
        }
    };
    groups.dedup();
    groups.iter().enumerate().any(|(at, group)| group.is_some() && groups[..at].contains(group))
}
