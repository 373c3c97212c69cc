//! Finds, before a run, the parts of a plan that would test nothing or that the model would leave out.

mod integrations;
mod policies;
mod steps;

use super::Plan;
use crate::input::Warning;

pub fn all(plan: &Plan) -> Vec<Warning> {
    [steps::review(plan), policies::review(plan), integrations::review(plan)].concat()
}
