//! The admission check that asks the cluster autoscaler for Nodes: `pkg/controller/admissionchecks/provisioning`.

mod admission_check;
mod check_state;
mod names;
mod pod_sets;
mod requests;

use self::names::RequestNames;
use super::manager::controller;
use crate::{
    api::{
        AdmissionCheck, Key, Kind, ProvisioningRequest, ProvisioningRequestConfig, ProvisioningRequestConfigSpec, Str,
        Typed, Workload,
    },
    apiserver::{DeleteOptions, Error, Index, Read},
    releases::{KueueCore, KueueGate},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    // The controller is registered for Workloads, and so has as many workers as they are given.
    controller(program, "provisioning", Kind::Workload, reconcile)
        .watch_if(may_have_requests, |local, event| local.enqueue_request(event.object().key()))
        .watch(|local, event: WatchEvent<ProvisioningRequest>| {
            let owners =
                [event.before(), event.after()].into_iter().flatten().filter_map(|it| it.meta.controller_key());
            owners.filter(|owner| owner.kind == Kind::Workload).for_each(|owner| local.enqueue_request(owner));
        })
        .watch_if(
            |_, event: WatchEvent<AdmissionCheck>| event.object().is_provisioning(),
            |local, event| reconcile_workloads_using(local, event.object().meta.name),
        )
        .watch_if(changes_requests, |local, event| {
            checks_using(local.cache, event.object()).for_each(|check| reconcile_workloads_using(local, check.name));
        })
        .reads(Kind::Other("PodTemplate".into()));
    admission_check::install(program);
}

/// Whether a reconcile could find anything to do. A Workload that has lost its checks may have requests left.
fn may_have_requests(_: &Cache, event: WatchEvent<Workload>) -> bool {
    [event.before(), event.after()].into_iter().flatten().any(|it| !it.status.admission_checks.is_empty())
}

/// `prcHandler`, which takes no notice of a change to the retry strategy or to the pod sets' updates.
fn changes_requests(_: &Cache, event: WatchEvent<ProvisioningRequestConfig>) -> bool {
    let WatchEvent::Updated { old, new } = event else { return true };
    let (old, new) = (&old.spec, &new.spec);
    old.provisioning_class_name != new.provisioning_class_name
        || old.parameters != new.parameters
        || old.managed_resources.len() != new.managed_resources.len()
        || old.managed_resources.iter().any(|resource| !new.managed_resources.contains(resource))
}

fn checks_using(cache: Cache, config: &ProvisioningRequestConfig) -> impl Iterator<Item = Key> + use<> {
    let users = cache.list::<AdmissionCheck>().filter(|check| check.provisioning_config() == Some(config.key()));
    Vec::from_iter(users.map(Typed::key)).into_iter()
}

/// Checks seldom change, so this scan does not earn an index that every write would pay for.
fn reconcile_workloads_using(local: &mut Local, check: Str) {
    let cache = local.cache;
    for workload in cache.list::<Workload>().filter(|it| it.status.admission_checks.iter().any(|it| it.name == check)) {
        local.own_queue().add(workload.key());
    }
}

/// One of a Workload's provisioning checks.
struct ProvisioningCheck {
    name: Str,
    names: RequestNames,
    /// `None` while it does not exist.
    config: Option<ProvisioningRequestConfig>,
    is_request_needed: bool,
    /// `activeOrLastPRForChecks`.
    request: Option<ProvisioningRequest>,
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(workload) = cx.load::<Workload>(key) else { return Ok(Next::Done) };
    let is_over = workload.is_finished() && cx.has(KueueCore::FinishedRequestsDeleted)
        || workload.is_evicted() && cx.has(KueueGate::CleanupProvisioningRequestsOnEviction);
    if !is_over && (!workload.is_reserved() || workload.is_finished() || workload.is_evicted()) {
        return Ok(Next::Done);
    }
    let owned = cx.select::<ProvisioningRequest>(Index::Owner(key));
    if is_over {
        return delete_unused_provisioning_requests(&cx, &owned, &[]).await.map(|()| Next::Done);
    }
    let checks = provisioning_checks(&cx, &workload, &owned)?;
    let workload = check_state::sync_check_states(&cx, workload, &checks).await?;
    delete_unused_provisioning_requests(&cx, &owned, &checks).await?;
    for check in &checks {
        requests::sync_owned_provision_request(&cx, &workload, check).await?;
    }
    Ok(Next::Done)
}

fn provisioning_checks(
    cx: &Ctx,
    workload: &Workload,
    owned: &[ProvisioningRequest],
) -> Result<Vec<ProvisioningCheck>, Error> {
    let stored = workload.status.admission_checks.iter().filter_map(|state| cx.named::<AdmissionCheck>(state.name));
    let describe = |check: AdmissionCheck| {
        let config = cx.load::<ProvisioningRequestConfig>(admission_check::config_key(&check).map_err(Error::local)?);
        let names = RequestNames::new(workload.meta.name, check.meta.name, cx.release());
        let needing = config.as_ref().filter(|it| !pod_sets::required(workload, &it.spec, cx.release()).is_empty());
        let current = owned.iter().filter(|request| needing.is_some_and(|it| is_synced_with_config(request, &it.spec)));
        let request = current.filter_map(|it| Some((names.attempt_of(it)?, it))).max_by_key(|(attempt, _)| *attempt);
        let (is_request_needed, request) = (needing.is_some(), request.map(|(_, request)| request.clone()));
        Ok(ProvisioningCheck { name: check.meta.name, names, config, is_request_needed, request })
    };
    stored.filter(AdmissionCheck::is_provisioning).map(describe).collect()
}

/// `provReqSyncedWithConfig`.
fn is_synced_with_config(request: &ProvisioningRequest, config: &ProvisioningRequestConfigSpec) -> bool {
    request.spec.provisioning_class_name == config.provisioning_class_name
        && config.parameters.iter().all(|(name, value)| request.spec.parameters.get(&name) == Some(value))
}

async fn delete_unused_provisioning_requests(
    cx: &Ctx,
    owned: &[ProvisioningRequest],
    checks: &[ProvisioningCheck],
) -> Result<(), Error> {
    for request in owned.iter().filter(|it| checks.iter().all(|check| check.request.as_ref() != Some(*it))) {
        cx.delete(request.key(), DeleteOptions::default()).await.or_else(Error::ignore_not_found)?;
    }
    Ok(())
}
