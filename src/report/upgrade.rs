//! What differs between two releases of a component, and which of that changes a scenario's run.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::Serialize;

use super::{catalog::BehaviourRow, run::FORMAT};
use crate::{
    api::Digester,
    events::Fact,
    explore,
    input::InputError,
    plan::{Plan, Scenario},
    play::{End, Observation, Watcher},
    releases::{self, Component, Release, Version},
    scenario::Settings,
};

#[derive(Serialize)]
pub struct Upgrade {
    format: u32,
    component: &'static str,
    from: String,
    to: String,
    /// The scenario by which the lists were narrowed.
    scenario: Option<String>,
    behaviours: Vec<BehaviourChange>,
    gates: Vec<GateChange>,
}

#[derive(Serialize)]
struct BehaviourChange {
    #[serde(skip)]
    name: &'static str,
    /// Whether the second release has it.
    gained: bool,
    #[serde(flatten)]
    row: BehaviourRow,
}

#[derive(Serialize)]
struct GateChange {
    name: &'static str,
    /// Whether it is on by default in the second release.
    on: bool,
    modelled: bool,
}

impl Upgrade {
    pub fn new(component: Component, from: Version, to: Version) -> Self {
        let (old, new) = (Release::new(component, from), Release::new(component, to));
        let behaviours = releases::behaviours()
            .filter(|it| it.component == component && old.has_behaviour(it) != new.has_behaviour(it));
        let gates = releases::gates(component).filter(|it| old.has_gate(it) != new.has_gate(it));
        Self {
            format: FORMAT,
            component: component.name(),
            from: from.to_string(),
            to: to.to_string(),
            scenario: None,
            behaviours: behaviours
                .map(|it| BehaviourChange { name: it.name, gained: new.has_behaviour(it), row: BehaviourRow::of(it) })
                .collect(),
            gates: gates.map(|it| GateChange { name: it.name, on: new.has_gate(it), modelled: it.modelled }).collect(),
        }
    }

    /// Keeps each change that alters the ordinary schedule's requests or violations when it alone is made to the first
    /// release, or it alone is taken back from the second.
    pub fn narrow_to(&mut self, scenario: &Arc<Scenario>) -> Result<(), InputError> {
        let mut sides = Vec::new();
        for (version, is_second) in [(&self.from, false), (&self.to, true)] {
            let mut settings = Settings::default();
            settings.assign(&format!("{}={version}", self.component)).expect("the release is a known one");
            sides.push((digest_of_run(scenario, &settings)?, settings, is_second));
        }
        // A release may refuse a gate that it lacks or has locked, and the other release then decides.
        let matters = |switch: &dyn Fn(&mut Settings, bool)| {
            sides.iter().any(|(digest, settings, is_second)| {
                let mut settings = settings.clone();
                switch(&mut settings, *is_second);
                digest_of_run(scenario, &settings).is_ok_and(|switched| switched != *digest)
            })
        };
        let component = self.component;
        self.behaviours.retain(|it| {
            matters(&|settings, undoes| _ = settings.behaviours.insert(it.name.into(), it.gained != undoes))
        });
        self.gates.retain(|it| {
            it.modelled
                && matters(&|settings, undoes| {
                    _ = settings.gates.insert(format!("{component}:{}", it.name), it.on != undoes)
                })
        });
        self.scenario = Some(scenario.source.path.clone());
        Ok(())
    }

    pub fn text(&self) -> String {
        let behaviours = self.behaviours.iter().map(|it| it.row.text(if it.gained { "+ " } else { "- " }));
        let gates = self.gates.iter().map(|it| {
            let (sign, state) = if it.on { ('+', "on") } else { ('-', "off") };
            format!("{sign} feature gate {} is {state}{}\n", it.name, if it.modelled { "" } else { " (not modelled)" })
        });
        let Self { component, from, to, .. } = self;
        let effect = self.scenario.as_ref().map(|path| format!(" the run of {path}")).unwrap_or_default();
        let (changed, switched) = (self.behaviours.len(), self.gates.len());
        let summary = format!(
            "\nFrom {component} {from} to {to}, {changed} behaviours and {switched} feature gates change{effect}.\n"
        );
        behaviours.chain(gates).chain([summary]).collect()
    }
}

#[derive(Default)]
struct RequestDigest(Digester);

impl Watcher for RequestDigest {
    fn stepped(&mut self, observation: &Observation) {
        for fact in &observation.event.facts {
            if let Fact::Exchange(exchange) = fact {
                (exchange.actor, exchange.request.verb(), exchange.key, &exchange.after).hash(&mut self.0);
            }
        }
    }
}

fn digest_of_run(scenario: &Arc<Scenario>, settings: &Settings) -> Result<u64, InputError> {
    let (plan, mut requests) = (Plan::new(scenario, settings)?, RequestDigest::default());
    let outcome = explore::play(&plan, None, &mut requests);
    matches!(outcome.end, End::Judged).hash(&mut requests.0);
    outcome.violations.iter().for_each(|violation| violation.invariant.hash(&mut requests.0));
    Ok(requests.0.finish())
}
