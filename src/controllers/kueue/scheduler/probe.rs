//! The flavor of a pod set with no Pods. It fits anywhere, so the assigner first looks for one that could hold a Pod.

use super::{
    assignment::{Assignment, Obstacle},
    snapshot::{Applicant, CacheSnapshot},
};
use crate::{
    api::{ResourceGroup, Str},
    controllers::kueue::{
        cache::NodeId,
        workload::{Amount, FlavorResource, Usage, per_pod_requests},
    },
    releases::KueueCore,
};

/// `probeRequests`: what one Pod would ask for, on top of the whole requests of the earlier pod sets.
pub struct CapacityProbe {
    requests: Vec<(Str, Amount)>,
    earlier: Usage,
}

impl CapacityProbe {
    /// For the pod set that comes next in an assignment, if it is to have no Pods.
    pub fn new(snapshot: &CacheSnapshot, applicant: Applicant, assignment: &Assignment, count: i32) -> Option<Self> {
        let pod_set = applicant.info.workload.spec.pod_sets.get(assignment.pod_sets.len());
        let pod_set = pod_set.filter(|_| count == 0 && snapshot.has(KueueCore::EmptyPodSetProbesFlavor))?;
        let mut requests = per_pod_requests(&pod_set.template.spec, &snapshot.config.resources, snapshot.release);
        requests.push(("pods".into(), 1));
        let mut earlier = Usage::default();
        for plan in &assignment.pod_sets {
            plan.choices.iter().for_each(|choice| earlier.add(choice.fr, plan.resources.request(choice.fr.resource)));
        }
        Some(Self { requests, earlier })
    }

    /// `fitsMaxCapacity`, for each resource of the group. Present usage does not count.
    pub fn obstacles(
        &self,
        snapshot: &CacheSnapshot,
        queue: NodeId,
        group: &ResourceGroup,
        flavor: Str,
    ) -> Vec<Obstacle<'static>> {
        let exceeds = |&(resource, amount): &(Str, Amount)| {
            let fr = FlavorResource { flavor, resource };
            let (earlier, most) = (self.earlier.get(fr), snapshot.ledger.quota_for(queue, fr).potential);
            (earlier + amount > most).then_some(Obstacle::AboveCapacity(fr, Some(earlier), amount, most))
        };
        self.requests.iter().filter(|(name, _)| group.covered_resources.contains(name)).filter_map(exceeds).collect()
    }
}

/// The warning for a pod set that got this flavor although none passed the probe.
pub fn zero_count_fallback_message(pod_set: Str, queue: Str, given: &[FlavorResource], why: &[Obstacle]) -> String {
    let flavor = given.first().map(|fr| fr.flavor).unwrap_or_default();
    let mut resources = Vec::from_iter(given.iter().map(|fr| fr.resource.as_str()));
    let mut reasons = Vec::from_iter(why.iter().map(ToString::to_string));
    resources.sort_unstable();
    reasons.sort_unstable();
    format!(
        "Assigned flavor {flavor} to zero-count PodSets [{pod_set}] for resources [{}] in ClusterQueue {queue}. No \
         considered flavor could satisfy one pod per PodSet: {}. Review capacity and flavor constraints before scaling up.",
        resources.join(" "),
        reasons.join(", ")
    )
}
