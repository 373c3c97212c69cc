//! Which admission checks a Workload must pass.

use crate::{
    api::{AdmissionCheckState, ClusterQueueSpec, Str, Workload, text},
    releases::{KueueCore, Release},
};

/// The Workload's checks that are in one state.
pub fn matching_checks<'a>(workload: &'a Workload, state: &'a str) -> impl Iterator<Item = &'a AdmissionCheckState> {
    workload.status.admission_checks.iter().filter(move |check| check.state == state)
}

/// A ClusterQueue's admission checks, in either spelling.
pub struct CheckRules<'a>(pub &'a ClusterQueueSpec);

impl<'a> CheckRules<'a> {
    /// Each check with the flavors that it is limited to, if any.
    fn rules(&self) -> impl Iterator<Item = (Str, &'a [Str])> + use<'a> {
        let limited = self.0.admission_checks_strategy.admission_checks.iter();
        let plain = self.0.admission_checks.iter().map(|name| (*name, &[][..]));
        plain.chain(limited.map(|rule| (rule.name, &rule.on_flavors[..])))
    }

    pub fn names(&self) -> impl Iterator<Item = Str> + use<'a> {
        self.rules().map(|(name, _)| name)
    }

    /// `AdmissionChecksForWorkload`, sorted.
    pub fn admission_checks_for_workload(&self, workload: &Workload, release: &Release) -> Vec<Str> {
        let applies = |flavors: &[Str]| match &workload.status.admission {
            // A check for every flavor is kept as the list of them all, so an admission with no flavor has no checks.
            Some(admission) if flavors.is_empty() && release.has(KueueCore::CommonChecksApplyEarly) => {
                admission.pod_set_assignments.iter().any(|pod_set| !pod_set.flavors.is_empty())
            }
            _ if flavors.is_empty() => true,
            Some(admission) => {
                let mut assigned = admission.pod_set_assignments.iter().flat_map(|pod_set| pod_set.flavors.iter());
                assigned.any(|(_, flavor)| flavors.contains(flavor))
            }
            None => {
                let mut all = self.0.resource_groups.iter().flat_map(|group| &group.flavors);
                release.has(KueueCore::DelayedCheckRetries) && all.all(|flavor| flavors.contains(&flavor.name))
            }
        };
        let mut names = Vec::from_iter(self.rules().filter(|(_, flavors)| applies(flavors)).map(|(name, _)| name));
        let is_undecided = workload.status.admission.is_none() && names.len() < self.rules().count();
        if is_undecided && !release.has(KueueCore::CommonChecksApplyEarly) {
            names.clear();
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// If a check has rejected the Workload, the messages of its condition and of its Event.
pub fn rejection_messages(workload: &Workload, release: &Release) -> Option<(String, String)> {
    let first = matching_checks(workload, "Rejected").next()?;
    if !release.has(KueueCore::CheckMessagesNamed) {
        return Some(older_rejection_messages(workload, first));
    }
    let why = build_admission_checks_message(workload, "Rejected");
    Some((why.clone(), format!("Deactivated due to {why}")))
}

fn older_rejection_messages(workload: &Workload, first: &AdmissionCheckState) -> (String, String) {
    let names = Vec::from_iter(matching_checks(workload, "Rejected").map(|check| check.name.as_str())).join(",");
    (
        format!("Admission check(s): {names}, were rejected"),
        format!("Deactivating workload because AdmissionCheck for {} was Rejected: {}", first.name, first.message),
    )
}

/// If a check asks for a retry, the message of the eviction.
pub fn retry_message(workload: &Workload, release: &Release) -> Option<Str> {
    matching_checks(workload, "Retry").next()?;
    if !release.has(KueueCore::CheckMessagesNamed) {
        return Some("At least one admission check is false".into());
    }
    Some(text!("Evicted due to {}", build_admission_checks_message(workload, "Retry")))
}

fn build_admission_checks_message(workload: &Workload, state: &str) -> String {
    let describe = |AdmissionCheckState { name, message, .. }: &AdmissionCheckState| {
        if message.is_empty() { format!("{name:?}") } else { format!("{name:?} ({message})") }
    };
    let mut checks = Vec::from_iter(matching_checks(workload, state).map(describe));
    checks.sort_unstable();
    format!("AdmissionCheck{} in {state} state: {}", if checks.len() > 1 { "s" } else { "" }, checks.join("; "))
}
