//! Why a ClusterQueue cannot admit Workloads.

use super::{CachedQueue, QuotaCache, dependencies, is_stopped};
use crate::{
    api::{Kind, Str, text},
    releases::{KueueCore, Release},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InactiveReason {
    Stopped,
    FlavorNotFound,
    CheckNotFound,
    CheckInactive,
    CohortCycle,
    TopologyNotFound,
}

impl InactiveReason {
    fn reason(self, is_detailed: bool) -> &'static str {
        match self {
            Self::Stopped => "Stopped",
            Self::FlavorNotFound => "FlavorNotFound",
            Self::TopologyNotFound => "TopologyNotFound",
            _ if !is_detailed => "CheckNotFoundOrInactive",
            Self::CheckNotFound => "AdmissionCheckNotFound",
            Self::CheckInactive => "AdmissionCheckInactive",
            Self::CohortCycle => "CohortCycleDetected",
        }
    }

    fn describe(self, names: &str) -> String {
        match self {
            Self::Stopped => "is stopped".to_owned(),
            Self::TopologyNotFound => {
                Vec::from_iter(names.split(',').map(|it| format!("there is no Topology {it}"))).join(", ")
            }
            Self::CohortCycle => format!("Cohort {names:?} has a cycle in hierarchy"),
            Self::FlavorNotFound => format!("references missing ResourceFlavor(s): {names}"),
            Self::CheckNotFound => format!("references missing AdmissionCheck(s): {names}"),
            Self::CheckInactive => format!("references inactive AdmissionCheck(s): {names}"),
        }
    }
}

impl QuotaCache {
    /// Each with the name of the object concerned, in the order in which the condition lists them.
    pub(super) fn impediments(&self, queue: &CachedQueue) -> Vec<(InactiveReason, Str)> {
        let spec = &queue.spec;
        let mut found = Vec::from_iter(is_stopped(spec.stop_policy).then_some((InactiveReason::Stopped, Str::EMPTY)));
        found.extend(queue.is_below_cycle.then_some((InactiveReason::CohortCycle, spec.cohort_name)));
        for used in dependencies(spec) {
            let impediment = match (used.kind, self.checks.get(&used.name)) {
                (Kind::ResourceFlavor, _) => self.flavor(used.name).is_none().then_some(InactiveReason::FlavorNotFound),
                (_, None) => Some(InactiveReason::CheckNotFound),
                (_, Some(is_active)) => (!is_active).then_some(InactiveReason::CheckInactive),
            };
            found.extend(impediment.map(|impediment| (impediment, used.name)));
            if let Some(topology) = self.tas.missing_topology(used.name).filter(|_| used.kind == Kind::ResourceFlavor) {
                found.push((InactiveReason::TopologyNotFound, text!("{topology:?} for TAS flavor {:?}", used.name)));
            }
        }
        found.sort_by_key(|&(impediment, name)| {
            (impediment, (impediment > InactiveReason::FlavorNotFound).then_some(name))
        });
        found
    }

    /// The reason and message of the condition `Active`.
    pub fn cluster_queue_readiness(&self, queue: &CachedQueue, release: &Release) -> (&'static str, Str) {
        if queue.is_active {
            return ("Ready", "Can admit new workloads".into());
        }
        let found = self.impediments(queue);
        let Some((first, _)) = found.first().filter(|_| !queue.is_terminating) else {
            return ("Terminating", "Can't admit new workloads; clusterQueue is terminating".into());
        };
        let is_detailed = release.has(KueueCore::InactiveReasonsDetailed);
        let part = |alike: &[(InactiveReason, Str)]| {
            let names = Vec::from_iter(alike.iter().map(|(_, name)| name.as_str())).join(",");
            if is_detailed { alike[0].0.describe(&names) } else { alike[0].0.reason(false).to_owned() }
        };
        let mut parts = Vec::from_iter(found.chunk_by(|a, b| a.0 == b.0).map(part));
        parts.dedup();
        let stop = if is_detailed { "." } else { "" };
        (first.reason(is_detailed), text!("Can't admit new workloads: {}{stop}", parts.join(", ")))
    }
}
