//! MultiKueue's Workload controller, which follows the worker that has admitted a Workload.

use std::{collections::BTreeMap, time::Duration};

use super::{
    adapter::{self, sync_job},
    check_of,
    clusters::client_of,
    group::Group,
    options,
    watches::DeletedWorkloads,
};
use crate::{
    api::{AdmissionCheckState, Condition, Key, Kind, KueueConfig, Str, Time, Typed, Workload, digest, text},
    apiserver::{Error, Lock, Part},
    controllers::kueue::workload::{StatusWriter, finish, patch_admission_status},
    kinds,
    releases::{KueueClusters, KueueGate},
    runtime::{Ctx, Next},
};

/// How soon the status of a job is copied that still had to be resumed in the manager.
const SYNC_DEFERRED: Duration = Duration::from_secs(2);

/// For each Workload that is polled, what the last reconcile saw and when. It is the model's, and not upstream's.
#[derive(Clone, Default, Hash)]
struct Polls(BTreeMap<Key, (u128, Time)>);

pub async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let stored = cx.load::<Workload>(key);
    let is_deleted = stored.as_ref().is_none_or(|workload| workload.meta.is_deleting());
    let last_seen = || cx.read(|view| view.memory::<DeletedWorkloads>()?.0.get(&key).cloned());
    let Some(local) = stored.or_else(last_seen) else { return Ok(Next::Done) };
    if let Some(check) = cx.read(|view| check_of(view, &local)).filter(|check| check.state != "Rejected") {
        let job = match owner_with_adapter(&cx, &local) {
            Ok(job) => job,
            Err(why) => return update_acs(&cx, &local, &check, "Rejected", &why).await.map(|_| Next::Done),
        };
        if !is_deleted && let Some(why) = adapter::unmanaged_reason(&cx, job)? {
            let why = format!("The owner is not managed by Kueue: {why}");
            return update_acs(&cx, &local, &check, "Rejected", &why).await.map(|_| Next::Done);
        }
        let mut group = Group::read(&cx, local, check, job).await?;
        if !is_deleted {
            return group.reconcile().await;
        }
        for at in 0..group.remotes.len() {
            group.remove_remote_objects(at).await?;
        }
    }
    if is_deleted {
        cx.effect(|local| {
            local.memory::<DeletedWorkloads>().0.remove(&key);
            local.memory::<Polls>().0.remove(&key);
        });
    }
    Ok(Next::Done)
}

fn owner_with_adapter(cx: &Ctx, workload: &Workload) -> Result<Key, String> {
    let owner = workload.meta.controller().or(workload.meta.owner_references.first());
    let owner = owner.ok_or("No multikueue adapter found")?;
    let key = owner.key(workload.meta.namespace);
    if kinds::is_dispatchable(key.kind) && cx.config::<KueueConfig>().integrates(key.kind) {
        return Ok(key);
    }
    let slash = if owner.api_version.contains('/') { "" } else { "/" };
    Err(format!("No multikueue adapter found for owner kind \"{slash}{}, Kind={}\"", owner.api_version, owner.kind))
}

/// `SetAdmissionCheckState`.
fn set_check(cx: &Ctx, workload: &mut Workload, name: Str, state: &str, message: Str) {
    let now = cx.now().stamp();
    for check in workload.status.admission_checks.iter_mut().filter(|check| check.name == name) {
        if check.state != state {
            (check.state, check.last_transition_time) = (state.into(), now);
        }
        check.message = message;
    }
}

/// Writes the check alone, under a field manager of its own. Returns its message.
async fn update_acs(
    cx: &Ctx,
    workload: &Workload,
    check: &AdmissionCheckState,
    state: &str,
    why: &str,
) -> Result<Str, Error> {
    let (message, mut updated) = (text!("{why}, Previously: {:?}", check.state), workload.clone());
    set_check(cx, &mut updated, check.name, state, message);
    cx.patch(Part::Status, &updated).await.map(|_| message)
}

impl Group<'_> {
    /// `reconcileGroup`.
    async fn reconcile(mut self) -> Result<Next, Error> {
        if self.local.is_finished() || !self.local.is_reserved() {
            let mut result = Ok(());
            for at in 0..self.remotes.len() {
                result = result.and(self.remove_remote_objects(at).await);
            }
            return result.map(|()| if self.unavailable.is_empty() { Next::Done } else { self.poll() });
        }
        if let Some((at, finished)) = self.best_match_by_condition("Finished") {
            return self.follow_finish(at, &finished).await.map(|()| Next::Done);
        }
        if let Some((at, _)) = self.best_match_by_condition("Evicted") {
            if self.local.is_evicted() {
                let is_deferred = self.sync_job(at).await?;
                return Ok(if is_deferred { Next::Soon(SYNC_DEFERRED) } else { Next::Done });
            }
            if self.check.state == "Ready" {
                return self.follow_eviction().await.map(|()| Next::Done);
            }
        }
        for at in 0..self.remotes.len() {
            self.sync_spec(at).await?;
        }
        match self.best_match_by_condition("Admitted") {
            Some((at, _)) => self.follow_admission(at).await,
            None if self.check.state == "Ready" => self.miss_admitting_worker().await,
            None => self.dispatch().await,
        }
    }

    async fn sync_job(&self, at: usize) -> Result<bool, Error> {
        sync_job(self.cx, &self.client(at), self.job, self.local.meta.name).await
    }

    async fn retry(&self, why: &str) -> Result<Str, Error> {
        update_acs(self.cx, &self.local, &self.check, "Retry", why).await
    }

    /// Comes back after `workerLostTimeout`. Once a whole period has shown nothing new, no later one can.
    fn poll(&self) -> Next {
        let (key, period) = (self.local.key(), options(self.cx.config()).worker_lost_timeout);
        let seen = digest(&(&self.local, &self.remotes, &self.unavailable));
        self.cx.effect(|local| {
            let now = local.now();
            let last = local.memory::<Polls>().0.insert(key, (seen, now));
            if period.is_zero() {
                return Next::Done;
            }
            if last.is_some_and(|(last, at)| last == seen && now - at >= period) {
                local.own_queue().add_dormant(key, period);
                return Next::Done;
            }
            Next::After(period)
        })
    }

    async fn follow_finish(&self, at: usize, finished: &Condition) -> Result<(), Error> {
        let is_failure_to_sync = match finished.reason.as_str() {
            "OutOfSync" => self.cx.has(KueueClusters::OutOfSyncIsRetried),
            "OwnerNotFound" => self.cx.has(KueueClusters::LostOwnerIsRetried),
            _ => false,
        };
        if !is_failure_to_sync {
            self.sync_job(at).await?;
            finish(self.cx, &self.local, &finished.reason, &finished.message).await?;
        } else if self.check.state == "Ready" {
            let worker = self.remotes[at].cluster;
            let why = format!(
                "Remote workload on worker cluster {worker:?} is out of sync with its user job, resetting for re-dispatch"
            );
            self.cx.event(self.local.key(), "MultiKueue", self.retry(&why).await?);
        }
        Ok(())
    }

    async fn follow_eviction(mut self) -> Result<(), Error> {
        let worker = self.local.status.cluster_name.unwrap_or_default();
        let message =
            text!("Workload evicted on worker cluster: {worker:?}, resetting for re-admission. Previously: \"Ready\"");
        set_check(self.cx, &mut self.local, self.check.name, "Retry", message);
        patch_admission_status(self.cx, &self.local, Lock::Version).await?;
        self.cx.event(self.local.key(), "MultiKueue", message);
        Ok(())
    }

    /// A copy takes a new priority. Any other difference costs it its place.
    async fn sync_spec(&mut self, at: usize) -> Result<(), Error> {
        let (Some(mut copy), local) = (self.remotes[at].workload.clone(), &self.local) else { return Ok(()) };
        let mut wanted = local.spec.clone();
        wanted.preemption_gates = copy.spec.preemption_gates.clone();
        if wanted == copy.spec {
            return Ok(());
        }
        let class_is =
            |it: &Workload, kind: Kind| it.spec.priority_class_ref.as_ref().is_some_and(|it| it.kind == kind.name());
        let priority = |it: &Workload| it.effective_priority(self.cx.has(KueueGate::PriorityBoost));
        let differs =
            (priority(local), &local.spec.priority_class_ref) != (priority(&copy), &copy.spec.priority_class_ref);
        if !differs || class_is(local, Kind::PriorityClass) || !class_is(&copy, Kind::WorkloadPriorityClass) {
            return self.withdraw(at).await;
        }
        (copy.spec.priority_class_ref, copy.spec.priority) =
            (local.spec.priority_class_ref.clone(), local.spec.priority);
        self.remotes[at].workload = Some(self.client(at).update(&copy).await?);
        Ok(())
    }

    async fn miss_admitting_worker(&self) -> Result<Next, Error> {
        let timeout = options(self.cx.config()).worker_lost_timeout;
        let why = match self.local.status.cluster_name {
            _ if !self.cx.has(KueueClusters::LossCountsFromDisconnection) => {
                let left = self.check.last_transition_time.time() + timeout - self.cx.now();
                if !left.is_zero() {
                    return Ok(Next::After(left));
                }
                "Reserving remote lost"
            }
            None => {
                "Admission check is Ready but no admitting cluster is recorded; this is unexpected, please report it"
            }
            Some(worker) if self.unavailable.contains(&worker) => {
                let (now, lost_since) = (self.cx.now(), self.cx.read(|view| client_of(view, worker)?.lost_since));
                // With no client for the worker, upstream counts from now, and so waits for ever.
                let Some(lost_since) = lost_since else { return Ok(self.poll()) };
                let left = lost_since + timeout - now;
                if !left.is_zero() {
                    return Ok(Next::After(left));
                }
                "Admitting remote lost"
            }
            Some(_) => "Admitting remote no longer exists",
        };
        self.retry(why).await.map(|_| Next::Done)
    }

    async fn follow_admission(mut self, admitting: usize) -> Result<Next, Error> {
        for at in (0..self.remotes.len()).filter(|at| *at != admitting) {
            self.withdraw(at).await?;
        }
        if let Some(evicted) = self.local.status.conditions.find_true("Evicted") {
            let mut copy = self.remotes[admitting].workload.clone().expect("it has been admitted");
            let message = text!("Evicted on manager: {}", evicted.message);
            if StatusWriter::of(self.cx).set(&mut copy, "DeactivationTarget", true, "EvictedOnManagerCluster", message)
            {
                patch_admission_status(&self.client(admitting), &copy, Lock::Version).await?;
            }
            return Ok(Next::Done);
        }
        let is_deferred = self.sync_job(admitting).await?;
        if self.check.state != "Retry" {
            self.sync_admitting_remote_state(self.remotes[admitting].cluster).await?;
        }
        Ok(if is_deferred { Next::Soon(SYNC_DEFERRED) } else { self.poll() })
    }

    async fn sync_admitting_remote_state(&mut self, worker: Str) -> Result<(), Error> {
        let message = text!("The workload was admitted on {worker:?}");
        set_check(self.cx, &mut self.local, self.check.name, "Ready", message);
        let known = *self.local.status.cluster_name.get_or_insert(worker);
        if known != worker {
            return Err(Error::local(format!(
                "attempting to change immutable ClusterName from {known:?} to {worker:?}"
            )));
        }
        self.local.status.nominated_cluster_names = Default::default();
        self.local = patch_admission_status(self.cx, &self.local, Lock::Version).await?;
        self.cx.event(self.local.key(), "MultiKueue", message);
        Ok(())
    }
}
