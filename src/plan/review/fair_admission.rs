//! Queues that expect admission fair sharing from a Kueue that is not configured for it.

use crate::{
    api::{ClusterQueue, KueueConfig, LocalQueue, Typed},
    input::Warning,
    manifest::Document,
    plan::Plan,
    releases::Component,
};

pub fn review(plan: &Plan) -> Vec<Warning> {
    let mut programs = plan.programs.iter().chain(plan.upgrades.values());
    let kueue = |component| component == Component::Kueue;
    if programs.any(|it| kueue(it.release.component) && it.config::<KueueConfig>().admission_fair_sharing.is_some()) {
        return Vec::new();
    }
    let is_by_usage = |it: &&Document| it.object.to::<ClusterQueue>().is_some_and(|it| it.spec.admits_by_usage());
    let Some(queue) = plan.scenario.state.iter().chain(plan.submitted()).find(is_by_usage) else { return Vec::new() };
    let message = format!(
        "{} admits by usage, which has no effect, since Kueue's configuration has no admissionFairSharing",
        queue.object.key()
    );
    let warning = Warning::new(&queue.file, Some(queue.line), message);
    // Samples show that the cluster of a dump had the setting.
    let is_sampled = |it: &Document| it.object.to::<LocalQueue>().is_some_and(|it| it.status.usage_sample().is_some());
    vec![if plan.scenario.state.iter().any(is_sampled) { warning.leaving_gap("admissionFairSharing") } else { warning }]
}
