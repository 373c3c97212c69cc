//! The StatefulSet.

use std::hash::Hash;

use super::{
    AnyJob, Described, Description, Groups, Queueing,
    deployment::{plain_spec, replicated, selecting},
};
use crate::{
    api::{Digester, Kind, Object, PodTemplate, Stamp, StatefulSet, Str},
    releases::Component,
};

impl Described for StatefulSet {
    const DESCRIPTION: Description = Description {
        kind: Kind::StatefulSet,
        operator: Component::ControllerManager,
        framework: Some("statefulset"),
        queueing: Queueing::InGroups(|set| {
            let size = set.to::<Self>().map_or(0, |set| set.spec.count());
            Groups { count: i32::from(size > 0), size }
        }),
        outcomes: None,
        children: &[Kind::Pod],
        unmodelled: &[("RollingUpdateStatefulSetStrategy", "maxUnavailable", "updating several Pods at once")],
        recipe: selecting(|pods, pod, chance| {
            let mut spec = plain_spec(pods, pod, chance);
            if chance(0.5) {
                spec["podManagementPolicy"] = "Parallel".into();
            }
            spec
        }),
    };
}

replicated!(StatefulSet, replicas, ready_replicas, updated_replicas, current_revision);
