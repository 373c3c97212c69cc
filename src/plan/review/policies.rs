//! Admission policies that could never deny a request.

use crate::{api::Typed, controllers::policy, input::Warning, manifest::Document, plan::Plan};

/// Those in `state` are the cluster's own, and not under test.
pub fn review(plan: &Plan) -> Vec<Warning> {
    let all = plan.submitted().chain(&plan.scenario.state).map(|it| &it.object);
    let all = Vec::from_iter(all.filter(|object| policy::concerns(object)));
    let flaw = |Document { object, file, line, .. }: &Document| {
        let (weight, why) = policy::flaw(object, &all)?;
        let message = format!("{} {:?} {why}", object.kind().name(), object.meta().name.as_str());
        Some(Warning::new(file, Some(*line), message).weighing(weight))
    };
    plan.submitted().filter_map(flaw).collect()
}
