//! Resolves a scenario's components to programs: release, gates, behaviours and configuration.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;

use super::{Scenario, queued::has_queued_pods};
use crate::{
    api::{Kind, Str},
    controllers,
    input::{InputError, Warning, Weight},
    kinds, manifest,
    releases::{Behaviour, Component, Range, Release, Version},
    runtime::{Election, MOST_REPLICAS, Program},
    scenario::{
        Settings,
        format::{Member, When},
        settings,
    },
};

/// Gates that concern only a process's metrics and endpoints.
const OPERATIONAL_GATES: [&str; 6] = [
    "CustomMetricLabels",
    "LocalQueueMetrics",
    "MetricForWorkloadCreationLatency",
    "MetricsForCohorts",
    "TLSOptions",
    "VisibilityOnDemand",
];

const LONGEST_LEASE: Duration = Duration::from_secs(3600);

/// The components at some point of a scenario.
pub struct Cluster<'a> {
    scenario: &'a Scenario,
    settings: &'a Settings,
    /// A worker's name, or empty.
    pub name: Str,
    members: BTreeMap<Component, Member>,
    behaviours: Vec<(&'static Behaviour, bool)>,
    pub programs: BTreeMap<Component, Arc<Program>>,
    pub warnings: Vec<Warning>,
    /// It has a controller from the library, which may create objects of any kind.
    is_extended: bool,
}

impl<'a> Cluster<'a> {
    pub fn new(
        scenario: &'a Scenario,
        settings: &'a Settings,
        name: Str,
        is_extended: bool,
    ) -> Result<Self, InputError> {
        let (members, behaviours, programs, warnings) = Default::default();
        let mut cluster = Self { scenario, settings, name, members, behaviours, programs, warnings, is_extended };
        cluster.list_members()?;
        cluster.list_behaviours()?;
        for (component, member) in cluster.members.clone() {
            let is_overridden = settings.set.contains_key(component.name()) && cluster.own_members().is_none();
            cluster.build(component, &member.version, is_overridden)?;
        }
        cluster.check_skew();
        Ok(cluster)
    }

    /// The program of a component at another version, which it has from here on.
    pub fn upgrade(&mut self, component: Component, version: &str) -> Result<Arc<Program>, InputError> {
        let program = self.build(component, version, true)?;
        self.check_skew();
        Ok(program)
    }

    pub fn matches(&self, when: &When) -> Result<bool, InputError> {
        let mut all = true;
        for (key, value) in when {
            all &= self.matches_one(key, value).map_err(|message| self.error(value, message))?;
        }
        Ok(all)
    }

    fn matches_one(&self, key: &str, value: &str) -> Result<bool, String> {
        let release = |component| self.programs.get(&component).map(|program| &program.release);
        if let "with" | "without" = key {
            let behaviours = value.split(',').map(|name| settings::behaviour(name.trim()));
            let has = |it: &Behaviour| release(it.component).is_some_and(|release| release.has_behaviour(it));
            return Ok(behaviours.collect::<Result<Vec<_>, _>>()?.into_iter().all(|it| has(it) == (key == "with")));
        }
        if let Some((component, name)) = key.split_once(':') {
            let component = component.parse()?;
            let (gate, on) = (
                settings::gate(component, name)?,
                value.parse::<bool>().map_err(|_| "a gate is \"true\" or \"false\"")?,
            );
            return Ok(release(component).is_some_and(|release| release.has_gate(gate) == on));
        }
        let range: Range = value.parse()?;
        Ok(release(key.parse()?).is_some_and(|release| range.contains(release.version)))
    }

    fn error(&self, string: &str, message: String) -> InputError {
        self.scenario.source.error_at_string(string, message)
    }

    fn warn(&mut self, string: &str, message: String) {
        self.remark(string, Weight::Plain, message);
    }

    fn remark(&mut self, string: &str, weight: Weight, message: String) {
        let InputError { file, line, message } = self.error(string, message);
        let warning = Warning::new(&file, line, message).weighing(weight);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The components of a worker that lists its own.
    fn own_members(&self) -> Option<&'a BTreeMap<String, Member>> {
        self.scenario.file.workers.get(self.name.as_str()).filter(|members| !members.is_empty())
    }

    /// `--set` may add a component that the file does not list. It leaves alone a worker that lists its own.
    fn list_members(&mut self) -> Result<(), InputError> {
        let (own, is_worker) = (self.own_members(), !self.name.is_empty());
        for (name, member) in own.unwrap_or(&self.scenario.file.cluster) {
            let component: Component = name.parse().map_err(|message| self.error(name, message))?;
            component.version(&member.version).map_err(|message| self.error(&member.version, message))?;
            let replicas = member.replicas.filter(|_| own.is_some() || !is_worker);
            self.members.insert(component, Member { replicas, ..member.clone() });
        }
        for (name, version) in self.settings.set.iter().filter(|_| own.is_none()) {
            let component = name.parse().map_err(|message| self.error(name, message))?;
            self.members.entry(component).or_default().version = version.clone();
        }
        if is_worker {
            let lacking =
                [Component::ApiServer, Component::Kueue].into_iter().find(|it| !self.members.contains_key(it));
            let lack = |it| self.error(&self.name, format!("the worker {} needs \"{it}\"", self.name));
            return lacking.map_or(Ok(()), |it| Err(lack(it)));
        }
        if !self.members.contains_key(&Component::ApiServer) {
            return Err(self.scenario.source.error_at("cluster", "the cluster needs an \"apiserver\""));
        }
        let is_listed =
            |name: &str| self.members.keys().any(|component| name.split(':').next() == Some(component.name()));
        match self.settings.gates.keys().find(|name| !is_listed(name)) {
            Some(name) => {
                Err(self.scenario.source.error_at("cluster", format!("the cluster lacks the component of gate {name}")))
            }
            None => Ok(()),
        }
    }

    fn list_behaviours(&mut self) -> Result<(), InputError> {
        let file = &self.scenario.file;
        if let Some(name) = file.with.iter().find(|name| file.without.contains(name)) {
            return Err(self.error(name, format!("{name} is in both `with` and `without`")));
        }
        let own = file.with.iter().map(|name| (name, true)).chain(file.without.iter().map(|name| (name, false)));
        for (name, on) in own.chain(self.settings.behaviours.iter().map(|(name, on)| (name, *on))) {
            let behaviour = settings::behaviour(name).map_err(|message| self.error(name, message))?;
            if !self.members.contains_key(&behaviour.component) && self.name.is_empty() {
                let message = format!("{name} has no effect, since the cluster has no {}", behaviour.component);
                self.remark(name, Weight::Gap(name.clone()), message);
            }
            self.behaviours.push((behaviour, on));
        }
        Ok(())
    }

    /// A gate that the file sets is passed over, with a warning, at a version that the file did not choose for it.
    fn release(
        &mut self,
        component: Component,
        version: Version,
        configured: Vec<(Str, bool)>,
        is_overridden: bool,
    ) -> Result<Release, InputError> {
        let mut release = Release::new(component, version);
        let prefix = format!("{component}:");
        let own = configured
            .into_iter()
            .map(|(name, on)| (name.to_string(), on))
            .chain(self.members[&component].gates.clone());
        let outside =
            self.settings.gates.iter().filter_map(|(name, on)| Some((name.strip_prefix(&prefix)?.to_owned(), *on)));
        let is_upgraded = self.programs.contains_key(&component);
        let gates = own.map(|gate| (gate, is_overridden)).chain(outside.map(|gate| (gate, is_upgraded)));
        for ((name, on), is_lenient) in gates.collect::<Vec<_>>() {
            let gate = settings::gate(component, &name).map_err(|message| self.error(&name, message))?;
            let changes = release.has_gate(gate) != on;
            match release.set_gate(gate, on) {
                Err(message) if is_lenient => self.warn(&name, format!("{message}; the setting is passed over")),
                Err(message) => return Err(self.error(&name, message)),
                Ok(()) if changes && !gate.modelled && !OPERATIONAL_GATES.contains(&gate.name) => {
                    self.remark(&name, Weight::Gap(name.clone()), format!("feature gate {name} is not modelled"));
                }
                Ok(()) => {}
            }
        }
        self.behaviours.iter().for_each(|(behaviour, on)| release.set_behaviour(behaviour, *on));
        Ok(release)
    }

    fn build(&mut self, component: Component, version: &str, is_overridden: bool) -> Result<Arc<Program>, InputError> {
        let version = component.version(version).map_err(|message| self.error(version, message))?;
        let source = &self.scenario.source;
        let text = self.members[&component].config.as_deref();
        let line = text.and_then(|text| source.line_within(&source.text, text));
        let config = text.map(|text| manifest::read_value(text, &source.path, line.unwrap_or(1))).transpose()?;
        let config = config.filter(|it| !it.is_null());
        let refusal = |message| InputError::new(&source.path, line, format!("the config of {component}: {message}"));
        let configured = controllers::configured_gates(component, config.as_ref()).map_err(refusal)?;
        let release = self.release(component, version, configured, is_overridden)?;
        let served = kinds::optional().filter(|it| self.members.contains_key(&it.operator));
        let mut in_use = Vec::from_iter(served.map(|it| it.kind));
        let is_needed = |kind: &&Kind| {
            !kind.is_custom() && (self.scenario.kinds.contains(kind) || self.is_extended && kind.is_on_demand())
        };
        in_use.extend(Kind::MODELLED.iter().filter(is_needed));
        in_use.extend(
            (component == Component::Kueue && has_queued_pods(self.scenario, config.as_ref())).then_some(Kind::Pod),
        );
        in_use.extend((component == Component::Kueue && self.scenario.has_topologies).then_some(Kind::Topology));
        let has_provisioning = component == Component::Kueue && self.scenario.has_provisioning;
        in_use.extend(has_provisioning.then_some(Kind::ProvisioningRequest));
        let mut warnings = Vec::new();
        let mut program = controllers::program(release, config.as_ref(), &in_use, &mut warnings).map_err(refusal)?;
        warnings.into_iter().for_each(|(weight, message)| self.remark(component.name(), weight, message));
        if component == Component::ApiServer && (self.scenario.has_policies || !self.settings.policies.is_empty()) {
            controllers::policy::install(&mut program);
        }
        let is_manager = component == Component::Kueue && self.name.is_empty();
        let has_workers = !self.scenario.file.workers.is_empty();
        if is_manager && (has_workers || program.release.has_modelled_multikueue()) && self.scenario.runs_multikueue() {
            let workers = Vec::from_iter(self.scenario.file.workers.keys().map(|name| Str::from(name.as_str())));
            controllers::install_multikueue(&mut program, &workers);
        }
        program.election = self.election(component, config.as_ref())?;
        let program = Arc::new(program);
        self.programs.insert(component, program.clone());
        Ok(program)
    }

    fn election(&self, component: Component, config: Option<&Value>) -> Result<Election, InputError> {
        let refusal = |message| Err(self.scenario.source.error_at("replicas", message));
        let section = config.map_or(&Value::Null, |it| &it.get("generic").unwrap_or(it)["leaderElection"]);
        let replicas = match self.members[&component].replicas {
            None | Some(1) => return Ok(Election::default()),
            _ if component == Component::ApiServer => return refusal("the model has only one apiserver".into()),
            _ if section["leaderElect"] == false => {
                return refusal(format!("replicas of {component} need leaderElection.leaderElect"));
            }
            Some(count) if (1..=MOST_REPLICAS.into()).contains(&count) => count as u8,
            Some(count) => return refusal(format!("{component} can have 1 to {MOST_REPLICAS} replicas, not {count}")),
        };
        match section["leaseDuration"].as_str().map(|text| (text, humantime::parse_duration(text))) {
            None => Ok(Election { replicas, ..Election::default() }),
            Some((_, Ok(lease))) if !lease.is_zero() && lease <= LONGEST_LEASE => Ok(Election { replicas, lease }),
            Some((text, _)) => {
                refusal(format!("the leaseDuration of {component} is {text:?}, and not a time up to 1h"))
            }
        }
    }

    fn check_skew(&mut self) {
        let version = |component| self.programs.get(&component).map(|program| program.release.version);
        let Some((server, manager)) = version(Component::ApiServer).zip(version(Component::ControllerManager)) else {
            return;
        };
        if manager.minor > server.minor || manager.minor + 1 < server.minor {
            let message = format!(
                "controller-manager {manager} with apiserver {server} is outside Kubernetes' version skew policy: \
                 it may be one minor version older, and never newer"
            );
            self.warn(Component::ControllerManager.name(), message);
        }
    }
}
