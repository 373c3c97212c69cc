//! What the events so far add up to.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Action, Event, Fact, State};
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
    /// A worker's name. It is empty for the scenario's own cluster, which alone has workers.
    pub name: Str,
    pub workers: Vec<Cluster>,
    is_cut_off: bool,
    processes: [Option<(State, Arc<Installation>)>; Component::COUNT],
    began: Time,
    now: Time,
    steps: u32,
    is_settled: bool,
    is_holding: bool,
}

impl Cluster {
    pub fn new(began: Time) -> Self {
        let (store, name, workers, is_cut_off, processes, steps, is_settled, is_holding) = Default::default();
        Self { store, name, workers, is_cut_off, processes, began, now: began, steps, is_settled, is_holding }
    }

    /// Takes in the next event. Taking one in again, after facts were added to it, is harmless.
    #[inline]
    pub fn apply(&mut self, event: &Event) {
        event.facts.iter().for_each(|fact| self.enter(fact));
        self.keep_time(event);
        self.workers.iter_mut().for_each(|worker| worker.keep_time(event));
    }

    fn keep_time(&mut self, event: &Event) {
        (self.now, self.steps) = (event.step.at, event.step.id);
        (self.is_settled, self.is_holding) = (event.is_settled, event.is_holding);
    }

    /// The worker of this name, or else the cluster itself.
    pub fn or_worker(&self, name: Str) -> &Self {
        self.workers.iter().find(|worker| worker.name == name).unwrap_or(self)
    }

    /// The store that has an action's object.
    pub fn store_of(&self, action: &Action) -> &Store {
        &self.or_worker(action.place.cluster).store
    }

    /// Whether the manager's requests to this worker get an answer.
    pub fn is_reachable(&self) -> bool {
        !self.is_cut_off && self.is_running(Component::ApiServer)
    }

    fn enter(&mut self, fact: &Fact) {
        match fact {
            Fact::Existing(object) => self.store.mirror(object.key(), Some(object)),
            Fact::Exchange(it) if it.changed_store() => self.store.mirror(it.key, it.after.as_ref()),
            Fact::Installed(it) => self.processes[it.release.component as usize] = Some((State::Stopped, it.clone())),
            Fact::Process(component, state) => {
                self.processes[*component as usize].iter_mut().for_each(|process| process.0 = *state);
            }
            Fact::Remote(name, fact) => {
                let at = self.workers.iter().position(|worker| worker.name == *name).unwrap_or_else(|| {
                    self.workers.push(Self { name: *name, ..Self::new(self.began) });
                    self.workers.len() - 1
                });
                self.workers[at].enter(fact);
            }
            Fact::Reachable(is_reachable) => self.is_cut_off = !is_reachable,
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
