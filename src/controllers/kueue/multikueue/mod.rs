//! MultiKueue's controllers, which run in the manager: `pkg/controller/admissionchecks/multikueue`.
//!
//! A MultiKueueCluster stands for the scenario's worker of the same name, whatever its kubeconfig says. The controllers'
//! names begin with `multikueue`, by which a worker's events tell them from its own.

mod adapter;
mod admission_check;
mod clusters;
mod collector;
mod dispatch;
mod group;
mod incremental;
mod watches;
mod workload;

pub use self::adapter::apply_default_for_managed_by;
use crate::{
    api::{
        AdmissionCheck, AdmissionCheckState, Key, Kind, KueueConfig, MultiKueueConfig, MultiKueueOptions, Str, Workload,
    },
    apiserver::{Error, Read},
    releases::KueueGate,
    runtime::{Cache, Program},
};

pub fn install(program: &mut Program, workers: &[Str]) {
    if program.release.has(KueueGate::MultiKueue) {
        clusters::install(program, workers);
        collector::install(program);
        admission_check::install(program);
        watches::install(program, workers);
        incremental::install(program);
    }
}

fn options(config: &KueueConfig) -> MultiKueueOptions {
    config.multi_kueue
}

/// `GetMultiKueueAdmissionCheck`.
fn check_of(cache: &Cache, workload: &Workload) -> Option<AdmissionCheckState> {
    let mut checks = workload.status.admission_checks.iter();
    checks.find(|state| cache.named(state.name).is_some_and(AdmissionCheck::is_multikueue)).cloned()
}

/// A miss in controller-runtime's cache.
fn not_cached(key: Key) -> Error {
    let message = format!("{} {:?} not found", key.kind.qualify(key.kind.name()), key.name.as_str());
    Error { message: message.into(), ..Error::not_found(key) }
}

/// `ConfigForAdmissionCheck`.
fn config_for_admission_check(cache: &Cache, name: Str) -> Result<MultiKueueConfig, Error> {
    let check: &AdmissionCheck =
        cache.named(name).ok_or_else(|| not_cached(Key::cluster(Kind::AdmissionCheck, name)))?;
    let reference = check.spec.parameters.as_ref().ok_or_else(|| Error::local("missing parameters reference"))?;
    let kind = Kind::MultiKueueConfig;
    for (field, given, wanted) in [("group", reference.api_group, kind.group()), ("kind", reference.kind, kind.name())]
    {
        if given != wanted {
            return Err(Error::local(format!(
                "wrong {field} {given:?}, expecting {wanted:?}: bad parameters reference"
            )));
        }
    }
    cache.named(reference.name).cloned().ok_or_else(|| not_cached(Key::cluster(kind, reference.name)))
}

/// The AdmissionChecks that name a MultiKueueConfig.
fn config_users(cache: &Cache, config: Str) -> Vec<Str> {
    let names_it = |check: &&AdmissionCheck| check.spec.parameters.as_ref().is_some_and(|it| it.name == config);
    cache.list().filter(names_it).filter(|check| check.is_multikueue()).map(|check| check.meta.name).collect()
}

/// `ShouldSkipClusterNomination`: an eviction must have cleared the last worker first.
fn should_skip_cluster_nomination(check: &AdmissionCheckState, workload: &Workload) -> bool {
    check.state != "Pending" || workload.status.cluster_name.is_some()
}
