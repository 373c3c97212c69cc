//! Whether a Pod could run on a flavor's nodes: `checkFlavorForPodSets`.

use super::{assignment::Obstacle, snapshot::CacheSnapshot};
use crate::{
    api::{Labels, NodeSelectorTerm, PodSpec, ResourceGroup, Str, Taint},
    releases::KueueCore,
};

/// The Pod's selector and required affinity, on the keys that the flavors can speak for.
fn flavor_selector(pod: &PodSpec, labels: &Labels, is_known: impl Fn(&str) -> bool) -> bool {
    let required = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref()?.required.as_ref());
    let terms = required.map_or(&[][..], |selector| &selector.node_selector_terms);
    let satisfies =
        |term: &NodeSelectorTerm| term.match_expressions.iter().all(|it| !is_known(&it.key) || it.matches(labels));
    pod.node_selector.iter().all(|(key, value)| !is_known(&key) || labels.get(&key) == Some(value))
        && (terms.is_empty() || terms.iter().any(satisfies))
}

impl<'a> CacheSnapshot<'a> {
    pub fn check_flavor_for_pod_sets(
        &self,
        pod: &PodSpec,
        name: Str,
        group: &ResourceGroup,
    ) -> Result<(), Obstacle<'a>> {
        let flavor = self.quota.flavor(name).ok_or(Obstacle::FlavorMissing(name))?;
        let own = if self.has(KueueCore::FlavorTolerationsCount) { &flavor.tolerations[..] } else { &[] };
        let repels = |taint: &&Taint| {
            matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute")
                && !pod
                    .tolerations
                    .iter()
                    .chain(own)
                    .any(|toleration| toleration.tolerates(taint, self.has(KueueCore::ComparisonTolerations)))
        };
        if let Some(taint) = flavor.node_taints.iter().find(repels) {
            return Err(Obstacle::Taint(name, taint));
        }
        let is_known = |key: &str| {
            let mut siblings = group.flavors.iter().filter_map(|sibling| self.quota.flavor(sibling.name));
            flavor.node_labels.contains(key)
                || !self.has(KueueCore::AffinityByFlavorKeys) && siblings.any(|it| it.node_labels.contains(key))
        };
        if flavor_selector(pod, &flavor.node_labels, is_known) { Ok(()) } else { Err(Obstacle::Affinity(name)) }
    }
}
