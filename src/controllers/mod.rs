//! The modelled programs. No process knows another's code: they meet only in the API server.

pub mod autoscaler;
mod job;
mod jobset;
pub mod kubelet;
mod kueue;
mod lws;
mod manager;
mod mpi;
pub mod placement;
pub mod policy;
pub mod runner;

pub use kueue::multikueue::install as install_multikueue;
use serde_json::Value;

use crate::{
    api::{Kind, Str},
    input::Weight,
    releases::{Component, Release},
    runtime::Program,
};

/// What deserves a warning in a component's `config`.
pub type ConfigWarnings = Vec<(Weight, String)>;

/// The reasons of the Events that the programs record.
pub fn event_reasons() -> impl Iterator<Item = &'static str> {
    [
        include_str!("event_reasons.txt"),
        include_str!("lws/event_reasons.txt"),
        include_str!("jobset/event_reasons.txt"),
        include_str!("mpi/event_reasons.txt"),
    ]
    .into_iter()
    .flat_map(str::lines)
}

/// The feature gates that a component's `config` sets.
pub fn configured_gates(component: Component, config: Option<&Value>) -> Result<Vec<(Str, bool)>, String> {
    if component == Component::Kueue { kueue::configured_gates(config) } else { Ok(Vec::new()) }
}

/// Builds what a release of a component runs, from its `config`. `kinds` are the optional kinds that the cluster has:
/// kinds of job besides Job, Topology, ProvisioningRequest, and those that are [on demand](Kind::is_on_demand).
pub fn program(
    release: Release,
    config: Option<&Value>,
    kinds: &[Kind],
    warnings: &mut ConfigWarnings,
) -> Result<Program, String> {
    match release.component {
        Component::ControllerManager => manager::program(release, config, kinds, warnings),
        Component::Kueue => kueue::program(release, config, kinds, warnings),
        Component::JobSet => jobset::program(release, config, warnings),
        Component::MpiOperator => mpi::program(release, config, warnings),
        Component::Lws => Ok(lws::program(release, config, warnings)),
        component => {
            warnings.extend(
                config.map(|_| (Weight::Gap("config".into()), format!("the config of {component} is not modelled"))),
            );
            Ok(Program::new(release, ()))
        }
    }
}
