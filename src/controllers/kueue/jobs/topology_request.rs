//! The `topologyRequest` that a template's annotations give its pod set: `NewPodSetTopologyRequest`.

use super::marks::parse_bool;
use crate::{
    api::{
        Labels, POD_SET_GROUP, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, SLICE_CONSTRAINTS, SLICE_SIZE, SLICE_TOPOLOGY,
        Shared, SliceConstraint, TopologyRequest, UNCONSTRAINED_TOPOLOGY,
    },
    releases::{KueueGate, KueueTas, Release},
};

/// A request that only says which label holds a Pod's index.
pub fn indexed_by(label: &str) -> Shared<TopologyRequest> {
    TopologyRequest { pod_index_label: Some(label.into()), ..TopologyRequest::default() }.into()
}

/// Whether any annotation could be one that bears on a topology. Most templates have none.
pub fn is_mentioned(annotations: &Labels) -> bool {
    annotations.keys().any(|key| key.starts_with("kueue.x-k8s.io/podset-") || key.ends_with("/pod-index-offset"))
}

pub fn parse_constraints(text: &str) -> Result<Vec<SliceConstraint>, String> {
    serde_json::from_str::<Option<_>>(text).map(Option::unwrap_or_default).map_err(|error| error.to_string())
}

/// Adds to what a kind says of its Pods' ranks. The webhooks have refused values that do not parse.
pub fn build(
    annotations: &Labels,
    ranks: &Shared<TopologyRequest>,
    release: &Release,
) -> Option<Shared<TopologyRequest>> {
    let mut request = release.has(KueueGate::TopologyAwareScheduling).then(|| ranks.clone())?;
    if is_mentioned(annotations) {
        let get = |key| annotations.get(key).copied();
        let own = &mut *request;
        own.required = get(REQUIRED_TOPOLOGY);
        own.preferred = get(PREFERRED_TOPOLOGY).filter(|_| own.required.is_none());
        if own.required.or(own.preferred).is_some() {
            own.pod_set_group_name = get(POD_SET_GROUP);
        } else {
            own.unconstrained = get(UNCONSTRAINED_TOPOLOGY).and_then(|text| parse_bool(&text).ok());
        }
        if let Some(text) = get(SLICE_CONSTRAINTS).filter(|_| release.has(KueueGate::TASMultiLayerTopology)) {
            own.podset_slice_required_topology_constraints = parse_constraints(&text).unwrap_or_default().into();
        } else if let Some((level, size)) = get(SLICE_TOPOLOGY).zip(get(SLICE_SIZE).and_then(|text| text.parse().ok()))
        {
            (own.pod_set_slice_required_topology, own.pod_set_slice_size) = (Some(level), Some(size));
        }
    }
    (release.has(KueueTas::RanksAlwaysRecorded) || request.is_explicit()).then_some(request)
}
