//! What sets the result of a run on real binaries apart from one of the model.

use std::collections::BTreeMap;

use super::{
    measure::{Meter, churn::Count},
    run::RunReport,
};
use crate::{
    backend::real::Binary,
    events::Evidence,
    judge::Unjudged,
    plan::Plan,
    play::{Outcome, Verdict},
    scenario::budget::{Budget, Metric, Scope},
};

/// Whether a proxy and a process's metrics can count it.
fn is_countable(budget: &Budget) -> bool {
    let scope = budget.scope();
    let is_shared = ["workloads", "pods", ""].contains(&scope.resource.split('/').next().unwrap_or_default());
    match budget.metric {
        Metric::ThrottledSeconds | Metric::IdleReconciles | Metric::Requeues | Metric::WorkSteps => false,
        Metric::Reconciles => !scope.by.ends_with("/scheduler"),
        // Kueue's controllers share one client, so of its requests for these kinds only the scheduler's are known.
        _ => !(is_shared && scope.by.starts_with("kueue/") && scope.by != "kueue/scheduler"),
    }
}

impl RunReport {
    /// The result of a plan that could not be played at all.
    pub fn unplayed(plan: &Plan, why: String) -> Self {
        let outcome = Outcome::unplayed(why);
        Self::new(plan, &outcome, Meter::default().finish(&outcome))
    }

    /// Names what ran, takes in its own count of reconciles, and asks nothing of it that could not be seen.
    pub fn set_real(
        &mut self,
        plan: &Plan,
        binaries: BTreeMap<String, Binary>,
        [reconciles, late]: [BTreeMap<String, u64>; 2],
    ) {
        self.subject.real = binaries;
        for (controller, count) in &reconciles {
            self.churn.controllers.entry(controller.clone()).or_default().reconciles = *count;
        }
        self.churn.reconciles = reconciles;
        let count = |(by, count)| Count {
            scope: Scope { by, ..Scope::default() },
            metric: Metric::Reconciles,
            value: count as f64,
        };
        self.late.extend(late.into_iter().map(count));
        self.excuse_unjudged(plan);
        self.spend(plan);
        let mut countable = plan.budgets.iter().map(is_countable);
        for spent in self.budgets.extract_if(.., |_| countable.next() == Some(false)) {
            let part = format!("{}: {}", spent.row, spent.metric.name());
            self.not_judged.push(Unjudged { invariant: "budget".into(), part, lacks: vec![Evidence::Memory] });
        }
    }

    /// A run in which the order did not come about has shown nothing, unless something broke all the same.
    pub fn set_unforced(&mut self, why: String) {
        if self.verdict != Verdict::Violated {
            (self.verdict, self.as_expected) = (Verdict::Inconclusive, false);
        }
        self.unapplied.push(why);
    }

    /// A run that could not have seen a fault has not shown that it is absent.
    pub fn set_blind(&mut self, why: String) {
        (self.verdict, self.as_expected, self.limit) = (Verdict::Inconclusive, false, Some(why));
    }

    /// An invariant that was not judged has neither broken nor held, whatever the scenario expects of it.
    fn excuse_unjudged(&mut self, plan: &Plan) {
        let is_unjudged =
            |name: &&String| self.not_judged.iter().any(|it| it.invariant == **name && it.part.is_empty());
        let Some(unjudged) = plan.expected.iter().find(is_unjudged) else { return };
        let judged = plan.expected.iter().filter(|name| !is_unjudged(name)).cloned().collect();
        let broken = self.violations.iter().filter(|it| !it.accepted).map(|it| it.invariant.as_str());
        (self.verdict, self.as_expected) = Verdict::of(broken, &judged, false);
        if self.verdict == Verdict::Inconclusive {
            self.limit.get_or_insert(format!("the scenario expects {unjudged} to break, which cannot be judged here"));
        }
    }
}
