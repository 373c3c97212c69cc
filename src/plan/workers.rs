//! A scenario's worker clusters.

use std::sync::Arc;

use super::Plan;
use crate::{
    api::Str,
    input::InputError,
    releases::Component,
    runtime::{Election, Program},
    scenario::{format::File, source::Source},
};

/// As many as a MultiKueueConfig can list.
const MOST_WORKERS: usize = 20;
const LONGEST_NAME: usize = 63;

#[derive(Clone)]
pub struct Worker {
    pub name: Str,
    /// What runs there at the start, the API server first.
    pub programs: Vec<Arc<Program>>,
}

/// A name stands in front of objects and actors, and is that of a MultiKueueCluster.
pub(super) fn names(file: &File, source: &Source) -> Result<Vec<Str>, InputError> {
    if file.workers.len() > MOST_WORKERS {
        return Err(source.error_at("workers", format!("a scenario has at most {MOST_WORKERS} workers")));
    }
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-.".contains(letter);
    let is_name = |name: &str| (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_allowed);
    match file.workers.keys().find(|name| !is_name(name) || *name == "workload-of") {
        Some(name) => Err(source.error_at_string(
            name,
            format!("{name:?} cannot name a worker; use up to {LONGEST_NAME} lower-case letters, digits, - and ."),
        )),
        None => Ok(file.workers.keys().map(|name| name.as_str().into()).collect()),
    }
}

impl Plan {
    /// What runs at the start in the worker of this name, or else in the scenario's own cluster.
    pub fn programs_in(&self, cluster: Str) -> &[Arc<Program>] {
        self.workers.iter().find(|worker| worker.name == cluster).map_or(&self.programs, |worker| &worker.programs)
    }

    /// What runs at any time, in any cluster.
    pub fn all_programs(&self) -> impl Iterator<Item = &Arc<Program>> + Clone {
        self.programs.iter().chain(self.workers.iter().flat_map(|it| &it.programs)).chain(self.upgrades.values())
    }

    pub fn election(&self, cluster: Str, component: Component) -> Election {
        let program = self.programs_in(cluster).iter().find(|program| program.release.component == component);
        program.map(|program| program.election).unwrap_or_default()
    }
}
