//! Topology-aware scheduling: the room on each flavor's Nodes, the search for a place, and the controllers that keep
//! Pods and assignments in step with Nodes.

mod cache;
mod flavor_controller;
mod node_controller;
mod non_tas_usage;
mod placement;
mod replacement;
mod request;
mod site;
mod snapshot;
mod topology_controller;
mod tree;
mod ungater;
mod usage;

pub use self::{
    cache::TasCache,
    request::PodSetRequest,
    snapshot::{Occupancy, TasSnapshot},
    usage::TopologyUsage,
};
use crate::runtime::Program;

/// What `pkg/controller/tas` sets up.
pub fn install(program: &mut Program) {
    topology_controller::install(program);
    flavor_controller::install(program);
    ungater::install(program);
    node_controller::install(program);
    non_tas_usage::install(program);
}
