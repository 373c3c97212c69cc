//! Chooses the budgets that apply to a cluster, and refuses those that could never fail.

use super::{Scenario, cluster::Cluster};
use crate::{
    api::Kind,
    controllers::event_reasons,
    input::InputError,
    releases::Component,
    scenario::budget::{Budget, Metric, unknown},
};

const VERBS: [&str; 5] = ["get", "create", "update", "patch", "delete"];

/// Refuses a slip of a known reason. Any other may come from a real binary, or from a user's own controller.
fn check_reason(reason: &str) -> Result<(), String> {
    let distance = |it: &&str| strsim::osa_distance(&it.to_lowercase(), &reason.to_lowercase());
    match event_reasons().filter(|it| distance(it) <= 2 || it.starts_with(reason)).min_by_key(distance) {
        Some(meant) if event_reasons().all(|it| it != reason) => {
            Err(format!("no Event has the reason {reason:?}; did you mean {meant:?}?"))
        }
        _ => Ok(()),
    }
}

impl Budget {
    /// A budget on something that cannot occur could never fail, so a misspelt one is refused.
    fn check(&self, cluster: &Cluster) -> Result<(), String> {
        if !(self.max >= 0.0 && self.max.is_finite()) {
            return Err(format!("a budget's max is a number from 0 up, not {}", self.max));
        }
        let mut actors = vec![Component::User.to_string(), Component::Kubelet.to_string()];
        for (component, program) in &cluster.programs {
            actors.push(component.to_string());
            // Controllers share their process's watches.
            let controllers = program.controller_names().filter(|_| self.metric != Metric::Deliveries);
            actors.extend(controllers.map(|name| format!("{component}/{name}")));
        }
        let plurals = Kind::MODELLED.iter().map(|kind| kind.plural()).chain(["services", "configmaps", "secrets"]);
        let mut resources = Vec::from_iter(plurals.map(String::from));
        if self.metric != Metric::Deliveries {
            resources.extend(Kind::MODELLED.iter().map(|kind| format!("{}/status", kind.plural())));
            resources.push("pods/binding".into());
        }
        let known = [Some(actors), Some(VERBS.map(String::from).to_vec()), Some(resources), None];
        for ((field, value), known) in self.scope().fields().into_iter().zip(known).filter(|it| !it.0.1.is_empty()) {
            if !self.metric.can_be_narrowed_by(field) {
                return Err(format!("a budget on {} cannot have a `{field}`", self.metric.name()));
            }
            if let Some(known) = known.filter(|known| known.iter().all(|it| it != value)) {
                return Err(unknown(if field == "by" { "component or controller" } else { field }, value, known));
            }
        }
        Some(self.scope().reason).filter(|it| !it.is_empty()).map_or(Ok(()), |reason| check_reason(&reason))
    }
}

/// The scenario's budgets that apply to this cluster.
pub(super) fn resolve(scenario: &Scenario, cluster: &Cluster) -> Result<Vec<Budget>, InputError> {
    let mut budgets = Vec::new();
    for (budget, number) in scenario.file.budgets.iter().zip(1..) {
        if cluster.matches(&budget.when)? {
            let refusal = |why| scenario.source.error_at("budgets", format!("budget {number}: {why}"));
            budget.check(cluster).map_err(refusal)?;
            budgets.push(budget.clone());
        }
    }
    Ok(budgets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_of_a_known_reason_is_refused_and_a_reason_of_ones_own_is_not() {
        for (slip, meant) in [("Preemted", "Preempted"), ("admitted", "Admitted"), ("Evicted", "EvictedDueTo")] {
            assert!(check_reason(slip).unwrap_err().contains(&format!("did you mean \"{meant}")), "{slip}");
        }
        assert_eq!(["Preempted", "Suspended", "QuotaBorrowed"].map(check_reason), [Ok(()), Ok(()), Ok(())]);
    }
}
