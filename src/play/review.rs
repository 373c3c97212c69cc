//! Judges what an audit log shows, as a run judges its own events.

use std::sync::Arc;

use super::{End, Observation, Outcome, Waiting, Watcher};
use crate::{
    audit::{self, AuditLog, Tracker},
    events::{Cluster, Event, Evidence, Installation},
    explain::{self, Cause},
    input::InputError,
    judge::{self, Judge, Violation, rules::RuleChecker},
    plan::Plan,
    redact::Redactor,
    releases::Component,
};

/// An audit log, with what is known of its cluster.
pub struct Review<'a> {
    pub log: &'a AuditLog,
    /// It gives the releases, and any rules. Its steps are not played.
    pub plan: &'a Arc<Plan>,
    /// Whether the plan has the cluster's own configuration, and not the default one.
    pub is_configured: bool,
    pub is_anonymous: bool,
}

pub struct Reviewed {
    pub outcome: Outcome,
    /// All that the judge found, in order, of which the outcome has what the evidence supports.
    pub found: Vec<Violation>,
    /// The first sign that writes are missing.
    pub hole: Option<String>,
    pub redactor: Redactor,
}

impl Review<'_> {
    fn tracker(&self) -> Tracker {
        let installed = self.plan.programs.iter().map(|program| {
            let installation = Installation::clone(&program.installation());
            Arc::new(Installation { config: installation.config.filter(|_| self.is_configured), ..installation })
        });
        let tracker = Tracker::new(self.log, &Vec::from_iter(installed), Redactor::new(self.is_anonymous));
        if self.plan.rules.is_empty() { tracker } else { tracker.thorough() }
    }

    fn evidence(&self, has_hole: bool) -> &'static [Evidence] {
        let mut evidence = self.log.census.evidence();
        evidence.retain(|it| !has_hole || *it != Evidence::Objects);
        let has_kueue = self.plan.versions().any(|(component, _)| component == Component::Kueue);
        evidence.extend((self.is_configured || !has_kueue).then_some(Evidence::Configuration));
        evidence.leak()
    }

    /// Shows a watcher every event, and judges none.
    pub fn show(&self, watcher: &mut impl Watcher) -> Result<(), InputError> {
        let show =
            |event: &_, cluster: &_| watcher.stepped(&Observation { event, cluster, violations: &[], was_held: false });
        self.tracker().follow(self.log, show)
    }

    pub fn judge(&self, watcher: &mut impl Watcher) -> Result<Reviewed, InputError> {
        let (plan, mut tracker, mut rules, mut failure) =
            (self.plan.clone(), self.tracker(), RuleChecker::default(), Ok(()));
        let mut judge = Judge::new(self.evidence(false)).accepting(move |it| plan.acceptance(it).is_some());
        tracker.follow(self.log, |event, cluster| {
            if is_judged(event) && failure.is_ok() {
                judge.observe(event, cluster, None);
                failure = rules.observe(&self.plan.rules, event, cluster, &judge);
            }
            watcher.stepped(&Observation { event, cluster, violations: judge.violations(), was_held: false });
        })?;
        failure?;
        let Tracker { cluster, redactor, hole, existing, .. } = tracker;
        rules.finish(&self.plan.rules, &cluster);
        let evidence = self.evidence(hole.is_some());
        let found = judge.violations().to_vec();
        let violations = found.iter().chain(&rules.violations).filter(|it| judge::supports(evidence, it));
        let has_objects = evidence.contains(&Evidence::Objects);
        let outcome = Outcome {
            end: End::Judged,
            violations: violations.cloned().collect(),
            evidence,
            note: judge.note().filter(|_| has_objects && evidence.contains(&Evidence::Pods)).map(str::to_owned),
            unused: Vec::from_iter(rules.unjudged(&self.plan.rules, &self.plan.scenario.source.path)),
            waiting: if has_objects && existing.is_empty() { self.waiting(&cluster) } else { Vec::new() },
            steps: cluster.steps(),
            duration: cluster.elapsed(),
            ..Outcome::unplayed(String::new())
        };
        Ok(Reviewed { outcome, found, hole, redactor })
    }

    /// The jobs that wait when the log ends. Only a log that has every object from its creation can tell why.
    fn waiting(&self, cluster: &Cluster) -> Vec<Waiting> {
        let mut cluster = cluster.clone();
        let installed = Vec::from_iter(self.plan.programs.iter().map(|program| program.installation()));
        cluster.install(&installed);
        let stuck = explain::waiting(&cluster, |_| false).into_iter();
        let describe = |cause| match cause {
            // Nothing writes to a flavor or a class, so one from before the log is never seen.
            Cause::Missing { object, .. } if !object.kind.is_queue() => {
                format!("it needs {object}, which is not in the log")
            }
            cause => cause.to_string(),
        };
        stuck.map(|(job, cause)| Waiting { object: job.to_string(), message: describe(cause) }).collect()
    }
}

/// Whether a ReplicaSet's Pods are refused, say, is no matter for these invariants.
fn is_judged(event: &Event) -> bool {
    event.exchanges().all(|exchange| exchange.error().is_none() || audit::is_modelled(exchange.actor))
}
