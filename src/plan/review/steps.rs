//! Patches, assertions and traps that name what does not exist.

use crate::{
    api::{Key, Kind, Typed, wire::nearest},
    events::Role,
    input::{Warning, Weight, suggestion},
    manifest::{self, Document, Remark},
    plan::{
        Plan,
        script::{self, Ask, Line, Op},
        target::{Pattern, Target},
    },
};

/// The kinds that are not modelled and that the operators create.
const CREATED: [&str; 4] = ["service", "configmap", "secret", "persistentvolumeclaim"];

pub fn review(plan: &Plan) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(plan.lines.iter().flat_map(|line| of_step(plan, line)));
    let acts = |line: &Line| matches!(line.op, Op::Ask(..) | Op::Load(_));
    if plan.scenario.state.is_empty() && !plan.lines.iter().any(acts) {
        let message = "no step sends a request and there is no `state`, so nothing is tested";
        let line = plan.scenario.source.error_at("steps", message).line;
        warnings.push(Warning::new(&plan.scenario.source.path, line, message).leaving_gap("steps"));
    }
    warnings
}

fn of_step(plan: &Plan, line: &Line) -> Vec<Warning> {
    let about = |target: Target, it: Remark| (it.weight, format!("{target}: {}", it.message));
    let remarks = match &line.op {
        Op::Ask(Ask::Change(target, part, body), handling) if handling.refusal.is_none() => {
            let remarks = manifest::check_patch(target.kind(), *part, body, handling.label.is_some());
            remarks.into_iter().map(|it| about(*target, it)).collect()
        }
        Op::Expect(test) | Op::Until(test) => {
            let absent = test.allows_absence().then(|| never_exists(plan, test.target)).flatten();
            test.check_path()
                .filter(|it| !is_written(plan, it))
                .map(|it| about(test.target, it))
                .into_iter()
                .chain(absent)
                .collect()
        }
        Op::ExpectPods(owner, 0) => Vec::from_iter(never_exists(plan, *owner)),
        Op::Hold(pattern, _) | Op::Fail(pattern, _) => {
            let mistake =
                |why| (Weight::Mistake(pattern.text.clone()), format!("{:?} can match no action: {why}", pattern.text));
            Vec::from_iter(never_matches(plan, pattern).map(mistake))
        }
        _ => Vec::new(),
    };
    remarks.into_iter().map(|(weight, message)| plan.warning(line.number, message).weighing(weight)).collect()
}

/// Whether a manifest or a patch has the same unknown field, so that the path is there to see what became of it.
fn is_written(plan: &Plan, remark: &Remark) -> bool {
    let patches = plan.lines.iter().flat_map(|line| match &line.op {
        Op::Ask(Ask::Change(target, part, body), _) => manifest::check_patch(target.kind(), *part, body, true),
        _ => Vec::new(),
    });
    let mut weights = plan.warnings.iter().map(|it| it.weight.clone()).chain(patches.map(|it| it.weight));
    weights.any(|weight| weight.name() == remark.weight.name())
}

/// The modelled kind that another was surely meant to be.
fn misspelt(kind: Kind) -> Option<&'static str> {
    nearest(kind.name(), Kind::MODELLED.iter().map(|kind| kind.name())).filter(|_| matches!(kind, Kind::Other(_)))
}

/// Every object that the file names, under any settings.
fn documents(plan: &Plan) -> impl Iterator<Item = &Document> {
    let steps = script::nested(&plan.scenario.lines).into_iter().flat_map(|line| line.op.documents());
    plan.scenario.state.iter().chain(&plan.policies).chain(steps)
}

/// Says that no step and no controller creates an object, unless one might.
fn never_exists(plan: &Plan, target: Target) -> Option<(Weight, String)> {
    let target = target.named();
    let kind = target.kind();
    let may_create = |Document { object, .. }: &Document| {
        let (key, meta) = (object.key(), object.meta());
        let start = Key { name: if meta.name.is_empty() { meta.generate_name } else { meta.name }, ..key };
        match (key.kind, kind) {
            // A Workload's name has its job's kind in front, and a Pod group's is in a label.
            (_, Kind::Workload) => true,
            (Kind::AdmissionCheck, Kind::ProvisioningRequest) => plan.scenario.has_provisioning,
            (Kind::AdmissionCheck, Kind::Other(name)) => plan.scenario.has_provisioning && name == "podtemplate",
            (own, _)
                if own.is_job() && own != kind && (own.with_descendants().contains(&kind) || kind == Kind::Job) =>
            {
                target.may_name(Key { kind, ..start })
            }
            (own, Kind::Other(name)) if own.is_job() && own.is_custom() => CREATED.contains(&name.as_str()),
            _ if meta.name.is_empty() => target.may_name(start),
            _ => target.names(key),
        }
    };
    let has_load = plan.lines.iter().any(|line| matches!(line.op, Op::Load(_)));
    let is_built_in = crate::plan::dump::built_in().any(|object| target.names(object.key()));
    if plan.is_extended || has_load || is_built_in || documents(plan).any(may_create) {
        return None;
    }
    let name = target.to_string();
    let hint = suggestion(&name, documents(plan).take(10_000).map(|it| it.object.key().to_string()));
    // On a real cluster, a controller that is not modelled may create it.
    let is_foreign = matches!(kind, Kind::Other(_)) && misspelt(kind).is_none()
        || documents(plan).any(|it| it.object.to().is_some_and(manifest::runs_pods));
    let weight = if is_foreign { Weight::Gap } else { Weight::Mistake };
    Some((weight(name.clone()), format!("nothing in the scenario creates {name}{hint}")))
}

/// A controller that the release lacks is left to the run, since the same file may serve a release that has it.
fn never_matches(plan: &Plan, pattern: &Pattern) -> Option<String> {
    let programs = plan.programs_in(pattern.place.cluster).iter().chain(plan.upgrades.values());
    let programs = Vec::from_iter(programs.filter(|it| it.release.component == pattern.component));
    if programs.is_empty() {
        return Some(format!("the cluster has no {}", pattern.component));
    }
    if matches!(pattern.place.role, Role::Standby(rank) if programs.iter().all(|it| it.election.replicas <= rank)) {
        return Some(format!("{} has too few `replicas` for that standby", pattern.component));
    }
    let controllers = || programs.iter().flat_map(|it| it.controller_names()).chain(["metadata", "election"]);
    if let Some(name) = pattern.controller.as_ref().filter(|name| controllers().all(|it| it != *name))
        && let Some(meant) = nearest(name, controllers())
    {
        return Some(format!("{} has no controller {name}; did you mean {meant}?", pattern.component));
    }
    if let Some((kind, meant)) = pattern.kind().and_then(|kind| Some((kind.name(), misspelt(kind)?)))
        && !documents(plan).any(|it| it.object.kind().name().eq_ignore_ascii_case(kind))
    {
        return Some(format!("there is no kind {kind}; did you mean {:?}?", meant.to_lowercase()));
    }
    never_exists(plan, pattern.target()?).filter(|(weight, _)| matches!(weight, Weight::Mistake(_))).map(|(_, why)| why)
}
