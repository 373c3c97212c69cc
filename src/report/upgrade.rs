//! What differs between two releases of a component, and which of that changes a scenario's run.

use std::{
    collections::BTreeSet,
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::Serialize;

use super::{catalog::BehaviourRow, render::plural, run::FORMAT};
use crate::{
    api::Digester,
    events::Fact,
    explore,
    input::InputError,
    plan::{Plan, Scenario},
    play::{Caveats, End, Observation, Watcher},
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
    /// Why one of the two releases cannot play it.
    refusal: Option<String>,
    /// What its runs left out.
    gaps: BTreeSet<String>,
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
        Self::between(&Release::new(component, from), &Release::new(component, to))
    }

    fn between(old: &Release, new: &Release) -> Self {
        let component = old.component;
        let behaviours = releases::behaviours()
            .filter(|it| it.component == component && old.has_behaviour(it) != new.has_behaviour(it));
        let gates = releases::gates(component).filter(|it| old.has_gate(it) != new.has_gate(it));
        Self {
            format: FORMAT,
            component: component.name(),
            from: old.version.to_string(),
            to: new.version.to_string(),
            scenario: None,
            refusal: None,
            gaps: BTreeSet::new(),
            behaviours: behaviours
                .map(|it| BehaviourChange { name: it.name, gained: new.has_behaviour(it), row: BehaviourRow::of(it) })
                .collect(),
            gates: gates.map(|it| GateChange { name: it.name, on: new.has_gate(it), modelled: it.modelled }).collect(),
        }
    }

    /// Keeps each change that alters the ordinary schedule's requests, warnings or violations when it alone is made to
    /// the first release, or it alone is taken back from the second. It is an error only if both releases refuse the
    /// scenario.
    pub fn narrow_to(&mut self, scenario: &Arc<Scenario>) -> Result<(), InputError> {
        let component = self.component;
        let sides = [&self.from, &self.to].map(|version| {
            let mut settings = Settings::default();
            settings.assign(&format!("{component}={version}")).expect("the release is a known one");
            (Played::new(scenario, &settings), settings)
        });
        match &sides {
            [(Err(error), _), (Err(_), _)] => return Err(error.clone()),
            [(Ok(old), _), (Ok(new), _)] => self.drop_pinned(&old.plan, &new.plan),
            _ => {}
        }
        for ((played, _), version) in sides.iter().zip([&self.from, &self.to]) {
            match played {
                Ok(played) => self.gaps.extend(played.gaps.iter().cloned()),
                Err(error) => self.refusal = Some(format!("{component} {version} refuses the scenario: {error}")),
            }
        }
        // For each side, its digest and that of the run with one switch thrown. A refusal has none.
        let trials = |switch: &dyn Fn(&mut Settings, bool)| {
            [false, true].map(|undoes| {
                let (played, settings) = &sides[usize::from(undoes)];
                let mut settings = settings.clone();
                switch(&mut settings, undoes);
                (played.as_ref().ok().map(|it| it.digest), Played::new(scenario, &settings).ok().map(|it| it.digest))
            })
        };
        self.behaviours.retain(|it| {
            let digests =
                trials(&|settings, undoes| _ = settings.behaviours.insert(it.name.into(), it.gained != undoes));
            digests.iter().any(|(own, switched)| own != switched)
        });
        self.gates.retain(|it| {
            let name = format!("{component}:{}", it.name);
            let digests = || trials(&|settings, undoes| _ = settings.gates.insert(name.clone(), it.on != undoes));
            // A release may refuse a gate that it lacks or has locked, and the other release then decides.
            it.modelled && digests().iter().any(|(own, switched)| switched.is_some() && own != switched)
        });
        self.scenario = Some(scenario.source.path.clone());
        Ok(())
    }

    /// What the scenario sets for itself is the same on both releases.
    fn drop_pinned(&mut self, old: &Plan, new: &Plan) {
        let [old, new] = [old, new].map(|plan| {
            plan.programs.iter().map(|program| &program.release).find(|it| it.component.name() == self.component)
        });
        if let Some((old, new)) = old.zip(new) {
            let left = Self::between(old, new);
            self.behaviours.retain(|it| left.behaviours.iter().any(|other| other.name == it.name));
            self.gates.retain(|it| left.gates.iter().any(|other| other.name == it.name));
        }
    }

    /// Whether the scenario has something that the lists cannot speak for.
    pub fn is_inconclusive(&self) -> bool {
        !self.gaps.is_empty()
    }

    pub fn text(&self) -> String {
        let behaviours = self.behaviours.iter().map(|it| it.row.text(if it.gained { "+ " } else { "- " }));
        let gates = self.gates.iter().map(|it| {
            let (sign, state) = if it.on { ('+', "on") } else { ('-', "off") };
            format!("{sign} feature gate {} is {state}{}\n", it.name, if it.modelled { "" } else { " (not modelled)" })
        });
        let Self { component, from, to, .. } = self;
        let effect = self.scenario.as_ref().map(|path| format!(" the run of {path}")).unwrap_or_default();
        let (changed, switched) =
            (plural(self.behaviours.len(), "behaviour"), plural(self.gates.len(), "feature gate"));
        let summary = format!("\nFrom {component} {from} to {to}, {changed} and {switched} change{effect}.\n");
        let refusal = self.refusal.iter().map(|why| format!("{why}\n"));
        let gaps = self.gaps.iter().map(|gap| format!("That is inconclusive: {gap}\n"));
        behaviours.chain(gates).chain([summary]).chain(refusal).chain(gaps).collect()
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

/// The ordinary schedule under some settings.
struct Played {
    plan: Arc<Plan>,
    digest: u64,
    gaps: Vec<String>,
}

impl Played {
    fn new(scenario: &Arc<Scenario>, settings: &Settings) -> Result<Self, InputError> {
        let (plan, mut requests) = (Plan::new(scenario, settings)?, RequestDigest::default());
        let outcome = explore::play(&plan, None, &mut requests);
        let mut gaps = Vec::from_iter(Caveats::of_run(&plan, &outcome).open_gaps().map(|gap| gap.message.clone()));
        match outcome.end {
            End::Judged => {}
            End::Skipped(error) => return Err(error),
            End::Limit(_) | End::Broken(_) => gaps.push("the run was cut short".into()),
        }
        // A manifest that a release would refuse is converted, and then shows only in a warning.
        plan.warnings.iter().for_each(|warning| warning.to_string().hash(&mut requests.0));
        outcome.violations.iter().for_each(|violation| violation.invariant.hash(&mut requests.0));
        Ok(Self { plan, digest: requests.0.finish(), gaps })
    }
}
