//! A scenario under some settings: everything that a run needs, resolved once and shared by all schedules.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use super::{
    Scenario, Worker,
    cluster::Cluster,
    script::{self, Ask, Line, Op},
};
use crate::{
    api::{Str, Typed},
    controllers::{autoscaler, kubelet, runner},
    input::{InputError, Warning, refuse_mistakes, suggestion},
    judge::{self, Violation, rules::UserInvariant},
    manifest::{self, Document},
    releases::Component,
    runtime::Program,
    scenario::{Settings, budget::Budget, format::Accepted, limits},
};

/// The name under which a failed `Expect`, `ExpectPods` or `Refused` is reported.
pub const EXPECTATION: &str = "expectation";

#[derive(Clone)]
pub struct Plan {
    pub scenario: Arc<Scenario>,
    pub settings: Settings,
    /// What runs at the start, the API server first.
    pub programs: Vec<Arc<Program>>,
    pub workers: Vec<Worker>,
    /// The invariants that the scenario expects to break.
    pub expected: BTreeSet<String>,
    /// What loading the scenario and resolving its settings gave.
    pub warnings: Vec<Warning>,
    pub step_limit: u32,
    pub budgets: Vec<Budget>,
    /// It has controllers, webhooks or invariants that exist only in the program that made it.
    pub is_extended: bool,
    /// The steps, with no `When` or `AnyOrder` left.
    pub lines: Vec<Line>,
    /// The program that each `Upgrade` starts, by its place in `lines`.
    pub upgrades: BTreeMap<usize, Arc<Program>>,
    /// For each `AnyOrder`, the lines of each of its steps.
    pub blocks: Vec<Vec<Range<usize>>>,
    /// What `--policy` stores before the first step.
    pub policies: Vec<Document>,
    pub rules: Vec<UserInvariant>,
    accepted: Vec<Accepted>,
    /// The clusters that are given bare Workloads.
    need_runners: BTreeSet<Str>,
}

/// What a program adds to a scenario through the library.
#[derive(Clone, Default)]
pub struct Extensions {
    pub program: Option<Arc<Program>>,
    pub rules: Vec<UserInvariant>,
}

impl Plan {
    pub fn new(scenario: &Arc<Scenario>, settings: &Settings) -> Result<Arc<Self>, InputError> {
        Self::extended(scenario, settings, &Extensions::default())
    }

    pub fn extended(
        scenario: &Arc<Scenario>,
        settings: &Settings,
        extensions: &Extensions,
    ) -> Result<Arc<Self>, InputError> {
        let scenario = &scenario.edited(settings)?;
        let names = [""].into_iter().chain(scenario.file.workers.keys().map(String::as_str));
        let mut clusters: Vec<_> = names
            .map(|it| Cluster::new(scenario, settings, it.into(), extensions.program.is_some()))
            .collect::<Result<_, _>>()?;
        let (cluster, programs) = (&clusters[0], |it: &Cluster| it.programs.values().cloned().collect());
        let mut plan = Self {
            scenario: scenario.clone(),
            settings: settings.clone(),
            programs: programs(cluster),
            workers: clusters[1..].iter().map(|it| Worker { name: it.name, programs: programs(it) }).collect(),
            expected: BTreeSet::new(),
            warnings: scenario.warnings.clone(),
            step_limit: limits::STEPS,
            budgets: super::budgets::resolve(scenario, cluster)?,
            lines: Vec::new(),
            upgrades: BTreeMap::new(),
            blocks: Vec::new(),
            is_extended: extensions.program.is_some() || !extensions.rules.is_empty(),
            policies: Vec::new(),
            rules: [&scenario.rules[..], &extensions.rules].concat(),
            accepted: Vec::new(),
            need_runners: BTreeSet::new(),
        };
        UserInvariant::check_all(&plan.rules, &scenario.source)?;
        plan.read_policies()?;
        plan.choose_verdict(cluster)?;
        plan.admit(&scenario.state, cluster)?;
        plan.flatten(&scenario.lines, &mut clusters, false)?;
        plan.check_names()?;
        plan.programs.extend([plan.stand_in(Str::EMPTY)].into_iter().chain(extensions.program.clone()));
        for at in 0..plan.workers.len() {
            let stand_in = plan.stand_in(plan.workers[at].name);
            plan.workers[at].programs.push(stand_in);
        }
        plan.step_limit = scenario.file.limits.steps.unwrap_or(plan.step_limit);
        let mut remarks = Vec::new();
        for warning in clusters.into_iter().flat_map(|cluster| cluster.warnings) {
            remarks.extend((!remarks.contains(&warning)).then_some(warning));
        }
        plan.warnings.append(&mut remarks);
        plan.warnings.extend(super::review::all(&plan));
        super::review::close_topology_gaps(&mut plan);
        super::multikueue::review(&mut plan);
        if !scenario.is_in_witness {
            refuse_mistakes(&plan.warnings, &scenario.file.waive)?;
        }
        Ok(Arc::new(plan))
    }

    fn stand_in(&self, cluster: Str) -> Arc<Program> {
        let mut stand_in = kubelet::program(self.scenario.lifecycle);
        self.need_runners.contains(&cluster).then(|| runner::add(&mut stand_in, self.runner()));
        self.scenario.autoscaler.iter().for_each(|it| autoscaler::add(&mut stand_in, it));
        Arc::new(stand_in)
    }

    /// What stands in for the jobs of bare Workloads.
    pub fn runner(&self) -> runner::Runner {
        runner::Runner::beside(self.programs.iter().chain(self.upgrades.values()).map(Arc::as_ref))
    }

    /// Why the scenario accepts a finding, if it does.
    pub fn acceptance(&self, violation: &Violation) -> Option<&str> {
        let covers = |it: &&Accepted| it.covers(violation.invariant, &violation.message);
        self.accepted.iter().find(covers).map(|accepted| accepted.why.as_str())
    }

    /// How many steps each `AnyOrder` has.
    pub fn block_sizes(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().map(Vec::len)
    }

    /// Each listed component with its version at the start.
    pub fn versions(&self) -> impl Iterator<Item = (Component, String)> {
        let releases = self.programs.iter().map(|program| &program.release);
        releases
            .filter(|it| Component::VERSIONED.contains(&it.component))
            .map(|it| (it.component, it.version.to_string()))
    }

    /// What `--policy` and the steps submit, as opposed to what `state` holds.
    pub fn submitted(&self) -> impl Iterator<Item = &Document> {
        let is_refused = |line: &&Line| matches!(&line.op, Op::Ask(_, handling) if handling.refusal.is_some());
        let lines = self.lines.iter().filter(move |line| !is_refused(line));
        self.policies.iter().chain(lines.flat_map(|line| line.op.documents()))
    }

    pub fn warning(&self, line: usize, message: impl Into<String>) -> Warning {
        Warning::new(&self.scenario.source.path, Some(line), message)
    }

    pub fn error(&self, line: usize, message: impl Into<String>) -> InputError {
        InputError::new(&self.scenario.source.path, Some(line), message)
    }

    fn read_policies(&mut self) -> Result<(), InputError> {
        for (file, text) in &self.settings.policies {
            let (documents, mut has_policy) = (manifest::read(text, file, 1, &mut self.warnings)?, false);
            for document in &documents {
                has_policy |= script::check(document)?;
            }
            if !has_policy {
                return Err(InputError::new(file, None, "there is no ValidatingAdmissionPolicy or binding in it"));
            }
            self.policies.extend(documents);
        }
        Ok(())
    }

    fn choose_verdict(&mut self, cluster: &Cluster) -> Result<(), InputError> {
        let Scenario { file, source, .. } = &*self.scenario;
        let known = || {
            judge::NAMES.iter().copied().chain([EXPECTATION]).chain(self.rules.iter().map(|rule| rule.name.as_str()))
        };
        let named = file.expect.iter().flat_map(|it| &it.violates).chain(file.accept.iter().map(|it| &it.invariant));
        for name in named {
            if !known().any(|it| it == name) {
                return Err(
                    source.error_at_string(name, format!("unknown invariant {name:?}{}", suggestion(name, known())))
                );
            }
        }
        for expected in file.expect.iter().rev() {
            if cluster.matches(&expected.when)? {
                self.expected = expected.violates.iter().cloned().collect();
            }
        }
        for accepted in &file.accept {
            self.accepted.extend(cluster.matches(&accepted.when)?.then(|| accepted.clone()));
        }
        Ok(())
    }

    fn flatten(&mut self, lines: &[Line], clusters: &mut [Cluster], in_block: bool) -> Result<(), InputError> {
        for line in lines {
            let cluster = clusters.iter_mut().find(|it| it.name == line.cluster).expect("the name was checked");
            match &line.op {
                Op::When(when, inner) if cluster.matches(when)? => self.flatten(inner, clusters, in_block)?,
                Op::When(..) => {}
                Op::AnyOrder(_) if in_block => return Err(self.error(line.number, "an AnyOrder cannot hold another")),
                Op::AnyOrder(inner) => {
                    let mut groups = Vec::new();
                    for step in inner {
                        let start = self.lines.len();
                        self.flatten(std::slice::from_ref(step), clusters, true)?;
                        groups.push(start..self.lines.len());
                    }
                    self.blocks.push(groups);
                }
                _ => self.push(line, cluster)?,
            }
        }
        Ok(())
    }

    fn push(&mut self, line: &Line, cluster: &mut Cluster) -> Result<(), InputError> {
        match &line.op {
            Op::Stop(it) | Op::Start(it) | Op::Pause(it) | Op::Resume(it) | Op::Upgrade(it, _) | Op::Failover(it)
                if !cluster.programs.contains_key(it) =>
            {
                return Err(self.error(line.number, format!("the cluster has no {it}")));
            }
            Op::Failover(it) if cluster.programs[it].election.replicas == 1 => {
                return Err(self.error(line.number, format!("{it} has no standby to take over; give it `replicas: 2`")));
            }
            Op::Upgrade(component, version) => {
                self.upgrades.insert(self.lines.len(), cluster.upgrade(*component, version)?);
            }
            Op::Ask(Ask::Create(documents) | Ask::Apply(documents, _), _) => self.admit(documents, cluster)?,
            Op::Load(load) => {
                self.admit(&load.samples, cluster)?;
                let steps = load.weight.saturating_mul(limits::STEPS_PER_OBJECT.into());
                self.step_limit = self.step_limit.saturating_add(steps.try_into().unwrap_or(u32::MAX));
            }
            _ => {}
        }
        self.warnings.extend_from_slice(&line.warnings);
        self.lines.push(line.clone());
        Ok(())
    }

    /// Checks that the cluster serves each object's kind, and allows steps for it.
    fn admit(&mut self, documents: &[Document], cluster: &Cluster) -> Result<(), InputError> {
        if let Some(kueue) = cluster.programs.get(&Component::Kueue) {
            manifest::unserved(documents, &kueue.release, &mut self.warnings);
        }
        for Document { object, file, line, .. } in documents {
            if let Some(operator) = object.kind().served_by().filter(|it| !cluster.programs.contains_key(it)) {
                let message = format!("a {} needs \"{operator}\" in the scenario's cluster", object.kind().name());
                return Err(InputError::new(file, Some(*line), message));
            }
            self.step_limit = self.step_limit.saturating_add(limits::STEPS_PER_OBJECT);
            self.need_runners.extend(runner::runs(object).then_some(cluster.name));
        }
        Ok(())
    }

    /// A second response or snapshot under one name would hide the first.
    fn check_names(&self) -> Result<(), InputError> {
        let mut seen = BTreeSet::new();
        for line in &self.lines {
            let name = match &line.op {
                Op::Ask(_, handling) => handling.label.as_ref().map(|label| ("Try", label)),
                Op::Snapshot(name) => Some(("Snapshot", name)),
                _ => None,
            };
            if let Some((step, name)) = name.filter(|name| !seen.insert(*name)) {
                return Err(self.error(line.number, format!("an earlier {step} is also named {name:?}")));
            }
        }
        Ok(())
    }
}
