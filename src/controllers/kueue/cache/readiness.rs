//! Why a ClusterQueue cannot admit Workloads.

use super::{CachedQueue, QuotaCache, dependencies, is_stopped};
use crate::{
    api::{ClusterQueueSpec, Kind, MULTIKUEUE, PROVISIONING_CONTROLLER, Str, text},
    controllers::kueue::workload::CheckRules,
    releases::{KueueCore, Release},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InactiveReason {
    Stopped,
    FlavorNotFound,
    CheckNotFound,
    CheckInactive,
    SeveralMultiKueueChecks,
    MultiKueuePerFlavor,
    MultiKueueWithProvisioning,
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
            Self::SeveralMultiKueueChecks => "MultipleMultiKueueAdmissionChecks",
            Self::MultiKueuePerFlavor => "MultiKueueAdmissionCheckAppliedPerFlavor",
            Self::MultiKueueWithProvisioning => "MultiKueueWithProvisioningRequest",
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
            Self::SeveralMultiKueueChecks => {
                format!("Cannot use multiple MultiKueue AdmissionChecks on the same ClusterQueue, found: {names}")
            }
            Self::MultiKueuePerFlavor => format!("Cannot specify MultiKueue AdmissionCheck per flavor, found: {names}"),
            Self::MultiKueueWithProvisioning => {
                format!("Cannot use both MultiKueue and ProvisioningRequest AdmissionChecks together, found: {names}")
            }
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
                (_, Some(check)) => (!check.is_active).then_some(InactiveReason::CheckInactive),
            };
            found.extend(impediment.map(|impediment| (impediment, used.name)));
            if let Some(topology) = self.tas.missing_topology(used.name).filter(|_| used.kind == Kind::ResourceFlavor) {
                found.push((InactiveReason::TopologyNotFound, text!("{topology:?} for TAS flavor {:?}", used.name)));
            }
        }
        found.extend(self.multikueue_impediments(spec));
        found.sort_by_key(|&(impediment, name)| {
            (impediment, (impediment > InactiveReason::FlavorNotFound).then_some(name))
        });
        found
    }

    /// The checks of a ClusterQueue that have this controller, sorted.
    pub fn checks_of(&self, spec: &ClusterQueueSpec, controller: &str) -> Vec<Str> {
        let is_own = |name: &Str| self.checks.get(name).is_some_and(|check| check.controller == controller);
        let mut names = Vec::from_iter(CheckRules(spec).names().filter(is_own));
        names.sort_unstable();
        names
    }

    fn multikueue_impediments(&self, spec: &ClusterQueueSpec) -> Vec<(InactiveReason, Str)> {
        let own = self.checks_of(spec, MULTIKUEUE);
        let several = own.iter().filter(|_| own.len() > 1).map(|name| (InactiveReason::SeveralMultiKueueChecks, *name));
        let flavors = || spec.resource_groups.iter().flat_map(|group| &group.flavors);
        let rules = spec.admission_checks_strategy.admission_checks.iter().filter(|rule| own.contains(&rule.name));
        let limited = rules
            .filter(|it| !it.on_flavors.is_empty() && !flavors().all(|flavor| it.on_flavors.contains(&flavor.name)));
        let mut found = Vec::from_iter(several.chain(limited.map(|it| (InactiveReason::MultiKueuePerFlavor, it.name))));
        let provisioning = self.checks_of(spec, PROVISIONING_CONTROLLER);
        if !own.is_empty() && !provisioning.is_empty() {
            let [own, others] =
                [own, provisioning].map(|names| Vec::from_iter(names.iter().map(|it| it.as_str())).join(","));
            found.push((InactiveReason::MultiKueueWithProvisioning, text!("{own}, {others}")));
        }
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
