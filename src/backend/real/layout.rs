//! Which programs a plan needs, with their gates and configuration, and what in a plan cannot be played on them.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use itertools::Itertools;
use serde_json::Value;

use super::{checkout::Checkout, programs::Programs};
use crate::{
    api::{Kind, KueueConfig, Typed},
    input::InputError,
    kinds::{self, Description},
    manifest,
    plan::{
        Plan,
        script::{Ask, Op},
    },
    play,
    releases::Component,
    runtime::Program,
    scenario::settings,
};

/// Objects of these kinds would make a program call a server that is not part of the cluster.
const OUTWARD_KINDS: [&str; 6] = [
    "APIService",
    "ClusterProfile",
    "CustomResourceDefinition",
    "MultiKueueCluster",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// Keeps a deadline within what the clock can hold.
pub const LONGEST_RUN: Duration = Duration::from_secs(365 * 24 * 3600);

/// One component, as it is to be started.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub component: Component,
    pub binary: PathBuf,
    /// An operator has one.
    pub checkout: Option<Checkout>,
    pub gates: BTreeMap<String, bool>,
    /// The scenario's `config`, or null.
    pub config: Value,
    /// The names of the controllers that the model runs in it.
    pub controllers: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub etcd: PathBuf,
    pub audit_log: Option<PathBuf>,
    pub members: BTreeMap<Component, Member>,
    /// What each `Upgrade` step starts, by component and version.
    pub upgrades: BTreeMap<(Component, String), Member>,
}

/// Whether the model's Kueue manages plain Pods, which it does unasked if the scenario has any for it.
fn queues_pods(plan: &Plan) -> bool {
    let mut kueues = plan.programs.iter().filter(|program| program.release.component == Component::Kueue);
    kueues.any(|program| program.config::<KueueConfig>().integrates(Kind::Pod))
}

impl Member {
    /// `upgrade` is the version as an `Upgrade` step writes it.
    fn new(plan: &Plan, model: &Program, upgrade: Option<&String>, programs: &Programs) -> Result<Self, String> {
        let (release, component) = (&model.release, model.release.component);
        let build = (component, upgrade.cloned());
        let binary = programs.binary(&build)?;
        let is_operator = matches!(component, Component::Kueue | Component::JobSet | Component::Lws);
        let checkout = is_operator.then(|| Checkout::open(component, &programs.checkout(&build)?)).transpose()?;
        let written = plan.scenario.file.cluster.get(component.name()).cloned().unwrap_or_default();
        let config = manifest::read_value(&written.config.unwrap_or_default(), &plan.scenario.source.path, 1);
        let mut config = config.map_err(|error| error.to_string())?;
        let configured = config.as_object_mut().and_then(|fields| fields.remove("featureGates"));
        let mut gates: BTreeMap<String, bool> =
            configured.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
        gates.extend(written.gates);
        let prefix = format!("{component}:");
        gates.extend(
            plan.settings.gates.iter().filter_map(|(name, on)| Some((name.strip_prefix(&prefix)?.into(), *on))),
        );
        // The plan has warned of the gates that it passes over.
        gates.retain(|name, on| {
            settings::gate(component, name).map_or(true, |gate| release.clone().set_gate(gate, *on).is_ok())
        });
        if component == Component::Kueue && config["integrations"]["frameworks"].is_null() && queues_pods(plan) {
            let components = plan.programs.iter().map(|program| program.release.component);
            let is_queued =
                |it: &&Description| it.kind.is_serving() && model.config::<KueueConfig>().integrates(it.kind);
            let serving = kinds::ALL.iter().filter(is_queued).filter_map(|it| it.framework);
            config["integrations"]["frameworks"] =
                kinds::frameworks(components).into_iter().chain(serving).unique().collect();
        }
        Ok(Self { component, binary, checkout, gates, config, controllers: model.controller_names().collect() })
    }
}

impl Layout {
    pub fn new(plan: &Plan, programs: &Programs) -> Result<Self, InputError> {
        check(plan)?;
        let failure = |message| InputError::new(&plan.scenario.source.path, None, message);
        let mut layout = Self {
            etcd: programs.etcd().map_err(failure)?,
            audit_log: programs.audit_log.clone(),
            members: BTreeMap::new(),
            upgrades: BTreeMap::new(),
        };
        for model in plan.programs.iter().filter(|it| Component::VERSIONED.contains(&it.release.component)) {
            layout.members.insert(model.release.component, Member::new(plan, model, None, programs).map_err(failure)?);
        }
        for (index, program) in &plan.upgrades {
            let (line, release) = (&plan.lines[*index], &program.release);
            let Op::Upgrade(component, version) = &line.op else { continue };
            let member =
                Member::new(plan, program, Some(version), programs).map_err(|why| plan.error(line.number, why))?;
            layout.upgrades.insert((*component, release.version.to_string()), member);
        }
        Ok(layout)
    }

    /// Whether an emptied cluster of this layout will do for another, once the controllers have been started afresh.
    pub fn serves(&self, other: &Self) -> bool {
        let checkouts = |layout: &Self| Vec::from_iter(layout.members.values().filter_map(|it| it.checkout.clone()));
        let server = |layout: &Self| layout.members.get(&Component::ApiServer).cloned();
        self.upgrades.is_empty() && server(self) == server(other) && checkouts(self) == checkouts(other)
    }
}

/// Real binaries cannot skip time, so a plan that waits for longer than it may run is refused before anything starts.
pub fn check_time(plan: &Plan, time: Duration) -> Result<(), InputError> {
    let mut total = Duration::ZERO;
    for line in &plan.lines {
        total += play::least_time(&line.op);
        if total > time {
            let [total, time] =
                [total, time].map(|it| humantime::format_duration(Duration::from_millis(it.as_millis() as u64)));
            let message = format!("the steps up to here wait for {total} of real time, and --time allows {time}");
            return Err(plan.error(line.number, message));
        }
    }
    Ok(())
}

fn check(plan: &Plan) -> Result<(), InputError> {
    let source = &plan.scenario.source;
    if !plan.workers.is_empty() || plan.programs.iter().any(|program| program.election.replicas > 1) {
        return Err(source.error_at("cluster", "workers and replicas cannot be played on real binaries"));
    }
    if !plan.scenario.state.is_empty() {
        let message = "a real API server gives every object a new UID and age, so it cannot start from a `state`";
        return Err(source.error_at("state", message));
    }
    for line in &plan.lines {
        if let Op::Hold(pattern, ..) | Op::Fail(pattern, _) = &line.op
            && pattern.is_internal()
        {
            let message = format!(
                "{:?} happens inside a process, where no proxy can reach it. Name a request, a reply or a watch event",
                pattern.text
            );
            return Err(plan.error(line.number, message));
        }
    }
    let documents = plan.lines.iter().flat_map(|line| match &line.op {
        Op::Ask(Ask::Create(documents) | Ask::Apply(documents, _), _) => &documents[..],
        Op::Load(load) => &load.samples[..],
        _ => &[],
    });
    for document in documents.chain(&plan.policies) {
        if let Kind::Other(kind) = document.object.kind()
            && OUTWARD_KINDS.iter().any(|outward| outward.eq_ignore_ascii_case(&kind))
        {
            let message = format!("a {kind} could lead a real program to another server, so it is not created");
            return Err(InputError::new(&document.file, Some(document.line), message));
        }
    }
    Ok(())
}
