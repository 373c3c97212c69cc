//! What MultiKueue promises across a manager and its workers.
//!
//! Nothing is demanded of a worker that the manager cannot reach: a job goes on there while it is started elsewhere.

mod agreement;
mod copies;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use self::copies::{Copies, workload_of};
use super::{
    context::CheckContext,
    finding::{NOTHING_REMOTE_IS_LEFT, RUNS_IN_ONE_CLUSTER, TIMERS_FIRE},
};
use crate::{
    api::{Key, Kind, MULTIKUEUE_ORIGIN, Object, Shared, Str, Time, Typed, Unhashed, Workload},
    apiserver::Read,
    events::{Event, Exchange, Fact, State},
    releases::Component,
};

/// A real proxy reports a break a moment after making it.
const LOSS_SLACK: Duration = Duration::from_secs(1);
/// What a look of the garbage collector may take.
const COLLECTION: Duration = Duration::from_secs(5);

#[derive(Clone, Default, Hash)]
pub struct Dispatches {
    /// When a connection, a process or the list of workers last changed, after which a worker may count as lost.
    last_upset: Time,
    /// For each worker, the earliest that the manager can have lost its connection, since it last made one.
    first_losses: BTreeMap<Str, Time>,
    /// The manager's jobs, by UID, whose copy ended in a worker and was cleaned up there.
    cleaned_up: Shared<BTreeMap<Str, Str>>,
    /// The Workloads that have changed in some cluster since the last survey, or whose jobs have.
    touched: Unhashed<Shared<BTreeSet<Key>>>,
    /// Those that the manager lacks and a worker has, with when a survey first saw that.
    orphans: Unhashed<Shared<BTreeMap<Key, Time>>>,
}

impl Dispatches {
    pub fn observe(&mut self, cx: &CheckContext, event: &Event) {
        for (cluster, fact) in event.facts.iter().map(Fact::located) {
            match fact {
                Fact::Exchange(exchange) if exchange.changed_store() => self.take_write(cx, cluster, exchange),
                Fact::Reachable(false) | Fact::Process(Component::ApiServer, State::Stopped) if !cluster.is_empty() => {
                    self.first_losses.entry(cluster).or_insert(cx.cluster.now());
                    self.upset(cx);
                }
                Fact::Process(..) | Fact::Reachable(_) => self.upset(cx),
                _ => {}
            }
        }
    }

    /// Such changes are rare, so it scans.
    fn upset(&mut self, cx: &CheckContext) {
        self.last_upset = cx.cluster.now();
        self.orphans.0.clear();
        let stores = cx.cluster.workers.iter().map(|worker| &worker.store).chain([cx.store]);
        let work = stores.flat_map(|store| store.objects().filter(|object| object.kind().is_work()));
        self.touched.0.extend(work.filter_map(|object| workload_of(cx, object)));
    }

    fn take_write(&mut self, cx: &CheckContext, cluster: Str, exchange: &Exchange) {
        let Some(object) = exchange.after.as_ref().or(exchange.before.as_ref()) else { return };
        if matches!(object.kind(), Kind::MultiKueueCluster | Kind::MultiKueueConfig | Kind::AdmissionCheck) {
            let is_active =
                |it: &Option<Object>| it.as_ref().and_then(Object::conditions).is_some_and(|all| all.is_true("Active"));
            let name = object.meta().name;
            let is_back =
                !is_active(&exchange.before) && is_active(&exchange.after) && cx.cluster.or_worker(name).is_reachable();
            if object.kind() == Kind::MultiKueueCluster && (is_back || exchange.after.is_none()) {
                self.first_losses.remove(&name);
            }
            return self.upset(cx);
        }
        if let Some((old, new)) = exchange.updated().filter(|_| cluster.is_empty() && exchange.is_by(Component::Kueue))
        {
            self.check_loss(cx, exchange, old, new);
        }
        let Some(workload) = workload_of(cx, object) else { return };
        self.touched.0.insert(workload);
        let is_copy = !cluster.is_empty() && object.kind().is_job() && object.meta().labels.contains(MULTIKUEUE_ORIGIN);
        let Some(job) = cx.store.find(object.key()).filter(|_| is_copy) else { return };
        if exchange.before.is_none() {
            self.check_dispatch(cx, cluster, exchange, job, workload);
        } else if object.has_ended() && !job.has_ended() && exchange.actor.controller == "ttl" {
            self.cleaned_up.insert(job.meta().uid, cluster);
        }
    }

    /// Judges a write that takes a Workload from a worker for being out of reach.
    fn check_loss(&self, cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
        let mut checks = old.status.admission_checks.iter().zip(&new.status.admission_checks);
        if checks.any(|(was, is)| was.state == "Ready" && is.state == "Retry" && is.message.contains("remote lost"))
            && let Some((worker, since)) = old.status.cluster_name.and_then(|it| self.first_losses.get_key_value(&it))
            && let Some(timeout) = cx.kueue().map(|config| config.multi_kueue.worker_lost_timeout)
            && cx.cluster.now() + LOSS_SLACK < *since + timeout
        {
            let (sent, since) = (cx.sent(exchange), cx.cluster.clock(*since));
            let message = format!(
                "{sent}, giving up {worker} for lost. It was in reach until {since}, and workerLostTimeout is {timeout:?}."
            );
            cx.flag(TIMERS_FIRE, "worker lost early", new.key(), message);
        }
    }

    /// Judges the creation of a job in a worker.
    fn check_dispatch(&self, cx: &CheckContext, cluster: Str, exchange: &Exchange, job: &Object, workload: Key) {
        let sent = || format!("{} in {cluster}", cx.sent(exchange));
        if let Some(earlier) = self.cleaned_up.get(&job.meta().uid) {
            let message = format!(
                "{}, although the job had run to its end in {earlier}, whose TTL controller then deleted it.",
                sent()
            );
            cx.flag(RUNS_IN_ONE_CLUSTER, "runs again", job.key(), message);
        }
        for other in Copies::of(cx, workload).in_workers.iter().filter(|it| it.cluster != cluster && it.is_running()) {
            if other.job.is_some_and(|copy| copy.meta().creation_timestamp.time() > self.last_upset) {
                let message =
                    format!("{}, while the job still runs in {}, which was never out of reach.", sent(), other.cluster);
                cx.flag(RUNS_IN_ONE_CLUSTER, "dispatched twice", job.key(), message);
            }
        }
    }

    /// Judges a moment of rest. `is_final` if no timer is left either.
    pub fn survey(&mut self, cx: &CheckContext, is_final: bool) {
        let Some(options) = cx.kueue().filter(|_| cx.runs(Component::ApiServer)).map(|config| config.multi_kueue)
        else {
            return;
        };
        if self.touched.0.is_empty() && self.orphans.0.is_empty() {
            return;
        }
        let (now, orphans) = (cx.cluster.now(), std::mem::take(&mut *self.orphans.0));
        for key in std::mem::take(&mut *self.touched.0).into_iter().chain(orphans.keys().copied()) {
            let copies = Copies::of(cx, key);
            if let Some(local) = copies.local {
                agreement::check(cx, local, &copies);
            } else if let Some((worker, left)) =
                copies.in_workers.iter().find_map(|it| Some((it.cluster, it.anything()?)))
            {
                let since = *self.orphans.0.entry(key).or_insert(orphans.get(&key).copied().unwrap_or(now));
                if !options.gc_interval.is_zero() && (is_final || now - since > options.gc_interval + COLLECTION) {
                    let message = format!(
                        "{worker} still has {left}, although the manager has had no {key} since {}.",
                        cx.cluster.clock(since)
                    );
                    cx.owed(Component::Kueue, NOTHING_REMOTE_IS_LEFT, "never collected", left, message);
                }
            }
        }
    }
}
