//! What has really happened to the Pods and child Jobs of each job, to hold its status against.

use std::time::Duration;

use super::{family, pod_failure};
use crate::{
    api::{Job, Key, Kind, Lookup, Meta, Object, Phase, Pod, Shared, Stamp, Str, Time, Typed},
    events::Cluster,
    events::Exchange,
    kinds,
    releases::Component,
};

const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

/// Counts that only grow, so that no view of the past, however old, shows more.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct JobTally {
    pub pods: i64,
    /// Pods that ran, those of child Jobs included.
    pub started: i64,
    pub succeeded: i64,
    /// Pods that failed, or were deleted before they had succeeded.
    pub lost: i64,
    /// Those of them that a `podFailurePolicy` says to ignore.
    pub ignored: i64,
    /// The highest `parallelism` that a Job has had. It is unbounded once it may have a Pod that its controller does not
    /// expect, because another made it or because the reply to its creation was lost.
    pub widest: i32,
    /// Some container was restarted, which counts against the backoff limit too.
    pub has_restarts: bool,
    pub complete_jobs: i64,
    pub failed_jobs: i64,
    /// When the object that last had this name, and had run, was removed.
    pub predecessor: Option<Stamp>,
    /// Lost Pods that the Job controller tracked, since the last success, and when the last of them ended.
    streak: u32,
    last_loss: Stamp,
}

/// A job has a tally only if it was created during the run and nobody but its controller has edited its counts.
#[derive(Clone, Default, Hash)]
pub struct JobTallies {
    by_uid: Lookup<Str, JobTally>,
    /// Members that ran, by the key of the group's Workload.
    groups: Lookup<Key, i64>,
    departed: Lookup<Key, Stamp>,
}

/// How far a Pod has come.
#[derive(Clone, Copy, Default, PartialEq)]
struct Progress {
    exists: bool,
    started: bool,
    succeeded: bool,
    lost: bool,
    ended: bool,
    has_restarts: bool,
}

impl Progress {
    fn of(pod: &Pod) -> Self {
        let (phase, statuses) = (pod.status.phase, &pod.status);
        let mut containers = statuses.container_statuses.iter().chain(&statuses.init_container_statuses);
        Self {
            exists: true,
            started: matches!(phase, Phase::Running | Phase::Succeeded) || pod.is_ready(),
            succeeded: phase == Phase::Succeeded,
            lost: phase == Phase::Failed || family::is_terminating(pod),
            ended: pod.is_terminal(),
            has_restarts: containers.any(|container| container.restart_count > 0),
        }
    }
}

impl JobTally {
    /// The most Pods that can count against the backoff limit.
    pub fn failures(&self) -> i64 {
        self.lost - self.ignored
    }

    /// The latest time until which the Job's own failures can keep it from creating Pods.
    pub fn backoff_ends(&self) -> Option<Time> {
        let doublings = self.streak.checked_sub(1)?.min(16);
        Some(self.last_loss.time() + (FIRST_BACKOFF * (1 << doublings)).min(LONGEST_BACKOFF))
    }

    fn advance(&mut self, pod: &Pod, (was, is): (Progress, Progress), now: Stamp) {
        self.pods += i64::from(!was.exists);
        self.started += i64::from(is.started && !was.started);
        self.succeeded += i64::from(is.succeeded && !was.succeeded);
        self.lost += i64::from(is.lost && !was.lost);
        self.has_restarts |= is.has_restarts;
        let is_tracked = pod.meta.has_finalizer(crate::api::JOB_TRACKING_FINALIZER);
        if is.lost && is_tracked {
            self.streak += u32::from(!was.lost);
            self.last_loss = now;
        }
        // Finish times have whole seconds, and a failure is remembered for its index whatever the others do.
        let is_per_index = pod.meta.annotations.contains("batch.kubernetes.io/job-index-failure-count");
        if is.succeeded && is_tracked && !is_per_index && now.0 > self.last_loss.0 + 1 {
            (self.streak, self.last_loss) = Default::default();
        }
    }
}

impl JobTallies {
    pub fn of(&self, job: &Meta) -> Option<&JobTally> {
        self.by_uid.get(&job.uid)
    }

    /// How many members of a group have run. It is `None` if none was created during the run.
    pub fn started_in_group(&self, workload: Key) -> Option<i64> {
        self.groups.get(&workload).copied()
    }

    /// Any number of a group's members may have run unseen.
    pub fn doubt_group(&mut self, workload: Key) {
        self.groups.insert(workload, i32::MAX.into());
    }

    /// Takes the shared handle, so that a write that counts for nothing copies nothing.
    pub fn enter(this: &mut Shared<Self>, cluster: &Cluster, exchange: &Exchange) {
        let now = cluster.now().stamp();
        match (&exchange.before, &exchange.after) {
            _ if exchange.key.kind == Kind::Pod => Self::enter_pod(this, cluster, exchange),
            (None, Some(new)) => {
                let predecessor = this.departed.remove(&exchange.key);
                this.by_uid
                    .insert(new.meta().uid, JobTally { predecessor, widest: parallelism(new), ..JobTally::default() });
            }
            (Some(old), None) => {
                if this
                    .by_uid
                    .remove(&old.meta().uid)
                    .is_none_or(|tally| tally.pods + tally.started > 0 || old.kind() != Kind::Job)
                {
                    this.departed.insert(exchange.key, now);
                }
            }
            (Some(old), Some(new)) => {
                if let (Some(old), Some(new)) = (old.to(), new.to()) {
                    Self::enter_child(this, old, new);
                }
                if parallelism(new) > parallelism(old)
                    && let Some(tally) = this.by_uid.get_mut(&new.meta().uid)
                {
                    tally.widest = tally.widest.max(parallelism(new));
                }
                if !exchange.is_by(family::operator(exchange.key.kind)) && !same_counts(old, new) {
                    this.by_uid.remove(&new.meta().uid);
                }
            }
            (None, None) => {}
        }
    }

    fn enter_child(this: &mut Shared<Self>, old: &Job, new: &Job) {
        let Some(parent) = new.meta.controller() else { return };
        let turned = |name| i64::from(new.status.conditions.is_true(name) && !old.status.conditions.is_true(name));
        let (complete, failed) = (turned("Complete"), turned("Failed"));
        if complete + failed > 0
            && let Some(tally) = this.by_uid.get_mut(&parent.uid)
        {
            tally.complete_jobs += complete;
            tally.failed_jobs += failed;
        }
    }

    fn enter_pod(this: &mut Shared<Self>, cluster: &Cluster, exchange: &Exchange) {
        let (old, new) = (exchange.old::<Pod>(), exchange.new_version::<Pod>());
        let Some(pod) = new.or(old) else { return };
        let controller = |pod: &Pod| pod.meta.controller().map(|owner| owner.uid);
        let was = old.filter(|old| controller(old) == controller(pod)).map(Progress::of).unwrap_or_default();
        // A Pod that is deleted with no grace is shown to watchers as being deleted before it goes.
        let is = new.map_or(Progress { lost: !was.succeeded, ..was }, Progress::of);
        if was == is {
            return;
        }
        if let Some(tally) = controller(pod).and_then(|uid| this.by_uid.get_mut(&uid)) {
            tally.advance(pod, (was, is), cluster.now().stamp());
            if !was.exists && (old.is_some() || exchange.reply_lost || !exchange.is_by(Component::ControllerManager)) {
                tally.widest = i32::MAX;
            }
            let action = || pod_failure::action(cluster, family::owner(&cluster.store, &pod.meta)?.to()?, pod);
            tally.ignored += i64::from(is.ended && !was.ended && is.lost && action().is_some_and(|it| it == "Ignore"));
        }
        let started = i64::from(is.started && !was.started);
        if kinds::optional().any(|kind| cluster.state(kind.operator).is_some())
            && let Some(parent) = family::owner(&cluster.store, &pod.meta).and_then(|job| job.meta().controller())
            && let Some(tally) = this.by_uid.get_mut(&parent.uid)
        {
            tally.started += started;
        }
        if let Some(group) = family::group_key(&pod.meta).filter(|key| !was.exists || this.groups.contains(key)) {
            *this.groups.entry(group).or_default() += started;
        }
    }
}

fn parallelism(job: &Object) -> i32 {
    job.to::<Job>().map_or(0, |job| job.spec.parallelism.unwrap_or(1))
}

/// Others may clear a Job's start time without taking its status out of its controller's hands.
fn same_counts(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::Job(old), Object::Job(new)) if old.status.start_time != new.status.start_time => {
            crate::api::JobStatus { start_time: old.status.start_time, ..new.status.clone() } == old.status
        }
        _ => old.same_status(new),
    }
}
