//! Which programs a plan needs, with their gates and configuration, and what in a plan cannot be played on them.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use itertools::Itertools;
use serde_json::Value;

use super::{checkout::Checkout, kubeconfigs, programs::Programs};
use crate::{
    api::{Kind, KueueConfig, Str, Typed},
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
const OUTWARD_KINDS: [&str; 5] = [
    "APIService",
    "ClusterProfile",
    "CustomResourceDefinition",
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
    /// The length of its leader's lease, if it has a standby.
    pub standby_lease: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Layout {
    /// A worker's name, or empty.
    pub cluster: Str,
    pub etcd: PathBuf,
    pub audit_log: Option<PathBuf>,
    pub members: BTreeMap<Component, Member>,
    /// What each `Upgrade` step starts, by component and version.
    pub upgrades: BTreeMap<(Component, String), Member>,
}

/// Whether the model's Kueue manages plain Pods, which it does unasked if the scenario has any for it.
fn queues_pods(programs: &[Arc<Program>]) -> bool {
    let mut kueues = programs.iter().filter(|program| program.release.component == Component::Kueue);
    kueues.any(|program| program.config::<KueueConfig>().integrates(Kind::Pod))
}

impl Member {
    /// `upgrade` is the version as an `Upgrade` step writes it.
    fn new(
        plan: &Plan,
        cluster: Str,
        program: &Program,
        upgrade: Option<&String>,
        programs: &Programs,
    ) -> Result<Self, String> {
        let (release, component, file) = (&program.release, program.release.component, &plan.scenario.file);
        let managers = file.cluster.get(component.name());
        let own = file.workers.get(cluster.as_str()).and_then(|members| members.get(component.name()));
        // A worker has the manager's programs, unless it asks for another release.
        let other = own.map(|it| &it.version).filter(|version| managers.is_some_and(|it| it.version != **version));
        let build = (component, upgrade.or(other).cloned());
        if program.election.replicas > 2 {
            return Err(format!(
                "which of several standbys of {component} is elected is up to chance, so it may have only one"
            ));
        }
        let standby_lease = (program.election.replicas > 1).then_some(program.election.lease);
        let binary = programs.binary(&build)?;
        let is_operator = matches!(component, Component::Kueue | Component::JobSet | Component::Lws);
        let checkout = is_operator.then(|| Checkout::open(component, &programs.checkout(&build)?)).transpose()?;
        let written = own.or(managers).cloned().unwrap_or_default();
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
        if component == Component::Kueue
            && config["integrations"]["frameworks"].is_null()
            && queues_pods(plan.programs_in(cluster))
        {
            let components = plan.programs_in(cluster).iter().map(|program| program.release.component);
            let is_queued =
                |it: &&Description| it.kind.is_serving() && program.config::<KueueConfig>().integrates(it.kind);
            let serving = kinds::ALL.iter().filter(is_queued).filter_map(|it| it.framework);
            config["integrations"]["frameworks"] =
                kinds::frameworks(components).into_iter().chain(serving).unique().collect();
        }
        Ok(Self {
            component,
            binary,
            checkout,
            gates,
            config,
            controllers: program.controller_names().collect(),
            standby_lease,
        })
    }
}

impl Layout {
    /// That of the scenario's own cluster, and then that of each worker.
    pub fn all(plan: &Plan, programs: &Programs) -> Result<Vec<Self>, InputError> {
        check(plan)?;
        kubeconfigs::check(plan)?;
        let clusters = [Str::EMPTY].into_iter().chain(plan.workers.iter().map(|worker| worker.name));
        clusters.map(|cluster| Self::new(plan, cluster, programs)).collect()
    }

    fn new(plan: &Plan, cluster: Str, programs: &Programs) -> Result<Self, InputError> {
        let failure = |message| InputError::new(&plan.scenario.source.path, None, message);
        let mut layout = Self {
            etcd: programs.etcd().map_err(failure)?,
            cluster,
            audit_log: programs.audit_log.clone().filter(|_| cluster.is_empty()),
            members: BTreeMap::new(),
            upgrades: BTreeMap::new(),
        };
        for program in
            plan.programs_in(cluster).iter().filter(|it| Component::VERSIONED.contains(&it.release.component))
        {
            let member = Member::new(plan, cluster, program, None, programs).map_err(failure)?;
            layout.members.insert(member.component, member);
        }
        // The manager's watches name no resource version. With this gate, an older etcd makes each of them fail.
        if !cluster.is_empty() && !programs.etcd_reports_progress() {
            let server = layout.members.get_mut(&Component::ApiServer).expect("a cluster has an API server");
            server.gates.entry("WatchList".into()).or_insert(false);
        }
        for (index, program) in plan.upgrades.iter().filter(|(index, _)| plan.lines[**index].cluster == cluster) {
            let (line, release) = (&plan.lines[*index], &program.release);
            let Op::Upgrade(component, version) = &line.op else { continue };
            let member = Member::new(plan, cluster, program, Some(version), programs)
                .map_err(|why| plan.error(line.number, why))?;
            layout.upgrades.insert((*component, release.version.to_string()), member);
        }
        Ok(layout)
    }

    /// Whether an emptied cluster of this layout will do for another, once the controllers have been started afresh.
    pub fn serves(&self, other: &Self) -> bool {
        let checkouts = |layout: &Self| Vec::from_iter(layout.members.values().filter_map(|it| it.checkout.clone()));
        let server = |layout: &Self| layout.members.get(&Component::ApiServer).cloned();
        self.cluster == other.cluster
            && self.upgrades.is_empty()
            && server(self) == server(other)
            && checkouts(self) == checkouts(other)
    }
}

/// Real binaries cannot skip time, so a plan that waits for longer than it may run is refused before anything starts.
pub fn check_time(plan: &Plan, time: Duration) -> Result<(), InputError> {
    let mut total = Duration::ZERO;
    for line in &plan.lines {
        total += play::least_time(&line.op);
        if let Op::Failover(component) = line.op {
            total += plan.election(line.cluster, component).lease;
        }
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
