//! The version table: which feature gates and named behaviours each release of each component has.
//!
//! Model code asks a [`Release`] whether it has a switch, and never compares versions.

#[macro_use]
mod table;

mod component;
mod fields;
mod fixes;
mod gate_rules;
mod jobset;
mod kubernetes;
mod kueue_api;
mod kueue_clusters;
mod kueue_core;
mod kueue_gates;
mod kueue_jobs;
mod kueue_tas;
mod mpi;
#[cfg(test)]
mod properties;
mod release;
mod routine_writes;
mod version;

pub use self::{
    component::Component,
    fixes::{FixAccount, UpstreamFix, kueue_fixes},
    jobset::{JobSetBehaviour, JobSetGate},
    kubernetes::{Api, K8sGate, Kcm},
    kueue_api::KueueApi,
    kueue_clusters::KueueClusters,
    kueue_core::KueueCore,
    kueue_gates::KueueGate,
    kueue_jobs::KueueJobs,
    kueue_tas::KueueTas,
    mpi::MpiBehaviour,
    release::Release,
    routine_writes::Occasion,
    table::{Behaviour, Gate, Switch},
    version::{Range, Version},
};

const BEHAVIOURS: [&[Behaviour]; 9] = [
    Api::ROWS,
    Kcm::ROWS,
    KueueApi::ROWS,
    KueueCore::ROWS,
    KueueJobs::ROWS,
    KueueTas::ROWS,
    KueueClusters::ROWS,
    JobSetBehaviour::ROWS,
    MpiBehaviour::ROWS,
];
const GATES: [&[Gate]; 3] = [K8sGate::ROWS, KueueGate::ROWS, JobSetGate::ROWS];

/// Every named behaviour, by component.
pub fn behaviours() -> impl Iterator<Item = &'static Behaviour> {
    BEHAVIOURS.into_iter().flatten()
}

/// The feature gates that a component has had in any release.
pub fn gates(component: Component) -> impl Iterator<Item = &'static Gate> {
    GATES.into_iter().flatten().filter(move |gate| gate.components.contains(&component))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_behaviour_has_a_unique_name_and_a_range_that_parses() {
        let mut names = BTreeSet::new();
        for behaviour in behaviours() {
            assert!(names.insert(behaviour.name), "{} is listed twice", behaviour.name);
            assert!(behaviour.releases.parse::<Range>().is_ok(), "{}", behaviour.name);
        }
    }

    #[test]
    fn a_switch_names_what_the_newest_release_does_unless_it_is_a_variant() {
        for behaviour in behaviours() {
            let newest = Release::new(behaviour.component, behaviour.component.newest());
            let is_switched_on = newest.has_behaviour(behaviour) != behaviour.is_opposite;
            assert_eq!(is_switched_on, !behaviour.releases.is_empty(), "{}", behaviour.name);
        }
    }

    #[test]
    fn a_backport_applies_to_its_branch_only() {
        let churns = |version| {
            let version = Component::Kueue.version(version).unwrap();
            !Release::new(Component::Kueue, version).has(KueueJobs::PodPriorityLeftAlone)
        };
        assert_eq!(
            ["0.11.9", "0.12", "0.13.6", "0.13.7", "0.14.1", "0.14"].map(churns),
            [false, true, true, false, true, false]
        );
    }
}
