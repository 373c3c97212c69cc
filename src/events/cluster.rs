//! What the events so far add up to.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Event, Fact, State};
use crate::{
    api::{Kind, KueueConfig, Str, Time, Typed},
    apiserver::Store,
    releases::{Component, Release},
};

/// What a component's process runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Installation {
    pub release: Release,
    /// Only Kueue has a configuration that bears on what is promised.
    pub config: Option<Arc<KueueConfig>>,
    /// The API versions in which its kinds are stored.
    pub api_versions: Vec<(Kind, Str)>,
}

/// The stored objects and the processes, as events have shown them.
#[derive(Clone)]
pub struct Cluster {
    pub store: Store,
    processes: [Option<(State, Arc<Installation>)>; Component::COUNT],
    began: Time,
    now: Time,
    steps: u32,
    is_settled: bool,
    is_holding: bool,
}

impl Cluster {
    pub fn new(began: Time) -> Self {
        let (store, processes) = Default::default();
        Self { store, processes, began, now: began, steps: 0, is_settled: false, is_holding: false }
    }

    /// Takes in the next event. Taking one in again, after facts were added to it, is harmless.
    pub fn apply(&mut self, event: &Event) {
        (self.now, self.steps) = (event.step.at, event.step.id);
        (self.is_settled, self.is_holding) = (event.is_settled, event.is_holding);
        event.facts.iter().for_each(|fact| self.enter(fact));
    }

    fn enter(&mut self, fact: &Fact) {
        match fact {
            Fact::Existing(object) => self.store.mirror(object.key(), Some(object.clone())),
            Fact::Exchange(it) if it.changed_store() => self.store.mirror(it.key, it.after.clone()),
            Fact::Installed(it) => self.processes[it.release.component as usize] = Some((State::Stopped, it.clone())),
            Fact::Process(component, state) => {
                self.processes[*component as usize].iter_mut().for_each(|process| process.0 = *state);
            }
            _ => {}
        }
    }

    /// Takes these for what the components run.
    pub fn install(&mut self, installed: &[Arc<Installation>]) {
        for it in installed {
            self.processes[it.release.component as usize] = Some((State::Running, it.clone()));
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn began(&self) -> Time {
        self.began
    }

    pub fn elapsed(&self) -> Duration {
        self.now - self.began
    }

    /// Seconds from the start of the run, to the millisecond, as messages give a time.
    pub fn clock(&self, time: Time) -> String {
        format!("{}s", (time - self.began).as_millis() as f64 / 1000.0)
    }

    /// How many steps there have been.
    pub fn steps(&self) -> u32 {
        self.steps
    }

    /// See [`Event::is_settled`].
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// See [`Event::is_holding`].
    pub fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// `None` for a component that the cluster lacks.
    pub fn state(&self, component: Component) -> Option<State> {
        self.processes[component as usize].as_ref().map(|process| process.0)
    }

    pub fn is_running(&self, component: Component) -> bool {
        self.state(component) == Some(State::Running)
    }

    /// What a component runs or last ran.
    pub fn installation(&self, component: Component) -> Option<&Installation> {
        self.processes[component as usize].as_ref().map(|process| &*process.1)
    }

    /// The API version in which a kind is stored. An object of an unmodelled kind carries its own.
    pub fn api_version(&self, kind: Kind) -> &'static str {
        let mut declared = self.processes.iter().flatten().flat_map(|(_, installed)| &installed.api_versions);
        declared.find(|(known, _)| *known == kind).map_or(kind.newest_version(), |(_, version)| version.as_str())
    }
}
