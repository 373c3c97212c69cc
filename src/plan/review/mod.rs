//! Finds, before a run, the parts of a plan that would test nothing or that the model would leave out.

mod fair_admission;
mod integrations;
mod nodes;
mod pod_security;
mod policies;
mod provisioning;
mod replicas;
mod rules;
mod serving;
mod steps;
mod topology;

pub use self::{provisioning::unconfigured_check, topology::close_topology_gaps};
use super::Plan;
use crate::input::Warning;

pub fn all(plan: &Plan) -> Vec<Warning> {
    [
        steps::review(plan),
        policies::review(plan),
        rules::review(plan),
        integrations::review(plan),
        pod_security::review(plan),
        nodes::review(plan),
        topology::review(plan),
        replicas::review(plan),
        serving::review(plan),
        provisioning::review(plan),
        fair_admission::review(plan),
    ]
    .concat()
}
