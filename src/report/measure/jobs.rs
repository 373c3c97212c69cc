//! What happened to each job, and the churn on each object.
//!
//! A job is whatever a user submits: a job of any kind, a Pod group, or a Workload or Pod with no owner.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::demand::Demand;
use crate::{
    api::{Key, Kind, Object, POD_GROUP_NAME, Phase, Pod, QUEUE_NAME, Str, Typed, Workload},
    apiserver::{Read, Store},
    events::{Effect, Fact, Next},
};

/// A shorter runtime counts as this many seconds in a slowdown, so that the briefest jobs do not decide its mean.
const SLOWDOWN_BOUND: f64 = 10.0;

/// The churn on one object, or on all the objects of one job.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub requests: u32,
    pub noop: u32,
    pub conflict: u32,
    pub denied: u32,
    pub reconciles: u32,
}

impl Tally {
    pub fn wasted(&self) -> u32 {
        self.noop + self.conflict + self.denied
    }

    fn count(&mut self, fact: &Fact) {
        let Fact::Exchange(it) = fact else { return self.reconciles += 1 };
        self.requests += 1;
        self.noop += u32::from(it.outcome == Effect::Empty);
        self.conflict += u32::from(it.error().is_some_and(|error| error.code() == 409));
        self.denied += u32::from(it.error().is_some_and(|error| error.is_denial()));
    }
}

/// Times are in seconds from the start of the run.
#[derive(Clone, Debug)]
pub struct Job {
    pub key: Key,
    /// Its ClusterQueue, if it has one.
    pub queue: Str,
    pub priority: i32,
    /// Whether it ever had a Workload.
    pub is_queued: bool,
    /// Whether it was created with a queue label.
    pub names_queue: bool,
    pub created: f64,
    pub admitted: Option<f64>,
    pub last_admitted: Option<f64>,
    /// When one of its Pods first ran.
    pub first_pod: Option<f64>,
    pub finished: Option<f64>,
    pub deleted: Option<f64>,
    pub evictions: u32,
    pub pods_killed: u32,
    pub pod_seconds_lost: f64,
    pub churn: Tally,
    pub demand: Demand,
    pub preemptions: u32,
    /// How long its Pods that have ended ran, and those of them that a preemption ended. A bare Workload's Pods run for
    /// as long as it is admitted.
    pub pod_seconds: f64,
    pub pod_seconds_preempted: f64,
    /// It has been preempted since it was last admitted.
    is_preempted: bool,
}

#[derive(Default)]
struct TrackedObject {
    churn: Tally,
    /// Its job's place in the ledger.
    job: Option<u32>,
    /// When a Pod began to run.
    started: Option<f64>,
}

/// What jobs lost.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Losses {
    pub evictions: u64,
    pub pods_killed: u64,
    pub pod_seconds_lost: f64,
}

#[derive(Default)]
pub struct Ledger {
    /// In order of creation.
    pub jobs: Vec<Job>,
    /// Up to the end of the last step, and after it.
    pub losses: Losses,
    pub late_losses: Losses,
    objects: FxHashMap<Key, TrackedObject>,
    /// Pod groups, by the key that their Workload has.
    groups: FxHashMap<Key, u32>,
}

impl Ledger {
    /// Counts a request or a reconcile against its object and that object's job.
    pub fn count(&mut self, fact: &Fact) {
        let key = match fact {
            Fact::Exchange(it) => it.key,
            Fact::Ended { key, result, .. } if *result != Ok(Next::Skipped) => *key,
            _ => return,
        };
        let entry = self.objects.entry(key).or_default();
        entry.churn.count(fact);
        if let Some(job) = entry.job {
            self.jobs[job as usize].churn.count(fact);
        }
    }

    pub fn changed(&mut self, store: &Store, before: Option<&Object>, after: Option<&Object>, at: f64, is_churn: bool) {
        let Some(object) = after.or(before) else { return };
        let key = object.key();
        if !key.kind.is_work() {
            return;
        }
        if before.is_none() {
            let job = Some(self.job_of(object, at));
            let entry = self.objects.entry(key).or_default();
            (entry.job, entry.started) = (job, None);
        }
        let Some(TrackedObject { job: Some(job), started, .. }) = self.objects.get_mut(&key) else { return };
        let job = &mut self.jobs[*job as usize];
        if job.key == key {
            job.deleted = after.is_none().then_some(at);
            job.finished = job.finished.or(object.has_ended().then_some(at));
        }
        let lost = match object {
            Object::Workload(workload) => job.queued(store, before.and_then(Object::to), workload, at),
            Object::Pod(_) => job.ran(before.and_then(Object::to), after.and_then(Object::to), started, at),
            _ => return,
        };
        // What a dump shows was lost before the run.
        if before.is_some() {
            let losses = if is_churn { &mut self.losses } else { &mut self.late_losses };
            losses.evictions += lost.evictions;
            losses.pods_killed += lost.pods_killed;
            losses.pod_seconds_lost += lost.pod_seconds_lost;
        }
    }

    /// The job that a new object belongs to, which is a new one if it has no owner.
    fn job_of(&mut self, object: &Object, at: f64) -> u32 {
        let meta = object.meta();
        let owners = meta.owner_references.iter().map(|owner| owner.key(meta.namespace));
        if let Some(job) = owners.filter_map(|owner| self.objects.get(&owner)?.job).next() {
            return job;
        }
        let group = meta.labels.get(POD_GROUP_NAME).map(|name| Key::new(Kind::Workload, meta.namespace, *name));
        let known = group.and_then(|group| self.groups.get(&group));
        if let Some(&job) = known.filter(|job| self.jobs[**job as usize].deleted.is_none()) {
            return job;
        }
        let job = self.jobs.len() as u32;
        self.groups.extend(group.map(|group| (group, job)));
        let (names_queue, demand) = (meta.labels.contains(QUEUE_NAME), Demand::new(object));
        self.jobs.push(Job { names_queue, demand, ..Job::new(group.unwrap_or(object.key()), at) });
        job
    }

    /// From the first job's creation to the last one's end, or to `end` while any is left.
    pub fn span(&self, end: f64) -> (f64, f64) {
        let is_over = self.jobs.iter().all(|job| job.ended().is_some());
        let last = self.jobs.iter().filter_map(Job::ended).fold(0.0, f64::max);
        (self.jobs.first().map_or(0.0, |job| job.created), if is_over { last } else { end })
    }

    /// The objects with the most wasted writes, and then the most requests.
    pub fn busiest(&self, count: usize) -> Vec<(Key, Tally)> {
        let order = |(key, tally): &(Key, Tally)| (std::cmp::Reverse((tally.wasted(), tally.requests)), *key);
        let written = self.objects.iter().filter(|(_, entry)| entry.churn.requests > 0);
        let mut objects = Vec::from_iter(written.map(|(key, entry)| (*key, entry.churn)));
        if objects.len() > count {
            objects.select_nth_unstable_by_key(count, order);
            objects.truncate(count);
        }
        objects.sort_unstable_by_key(order);
        objects
    }

    /// Each object of a job, with that job, in no order.
    pub fn members(&self) -> impl Iterator<Item = (Key, Key)> {
        self.objects.iter().filter_map(|(key, entry)| Some((*key, self.jobs[entry.job? as usize].key)))
    }
}

impl Job {
    fn new(key: Key, created: f64) -> Self {
        Self {
            key,
            queue: Str::EMPTY,
            priority: 0,
            is_queued: false,
            names_queue: false,
            created,
            admitted: None,
            last_admitted: None,
            first_pod: None,
            finished: None,
            deleted: None,
            evictions: 0,
            pods_killed: 0,
            pod_seconds_lost: 0.0,
            churn: Tally::default(),
            demand: Demand::default(),
            preemptions: 0,
            pod_seconds: 0.0,
            pod_seconds_preempted: 0.0,
            is_preempted: false,
        }
    }

    /// One that never got a Workload counts too, unless it ran without.
    pub fn is_unadmitted(&self) -> bool {
        self.admitted.is_none() && (self.is_queued || self.names_queue && self.first_pod.or(self.finished).is_none())
    }

    pub fn ended(&self) -> Option<f64> {
        self.finished.or(self.deleted)
    }

    /// What it needs if nothing holds it up, or else how long it took from its last admission.
    pub fn runtime(&self) -> Option<f64> {
        self.demand.runtime.or_else(|| Some(self.finished? - self.last_admitted.unwrap_or(self.created)))
    }

    /// Its time from creation to the end over its runtime, and at least 1.
    pub fn slowdown(&self) -> Option<f64> {
        Some(((self.finished? - self.created) / self.runtime()?.max(SLOWDOWN_BOUND)).max(1.0))
    }

    fn add_work(&mut self, pod_seconds: f64, is_cut_off: bool) {
        self.pod_seconds += pod_seconds;
        self.pod_seconds_preempted += if is_cut_off && self.is_preempted { pod_seconds } else { 0.0 };
    }

    /// Takes in a change of one of its Workloads.
    fn queued(&mut self, store: &Store, before: Option<&Workload>, after: &Workload, at: f64) -> Losses {
        if !self.is_queued {
            self.demand.take_from(after);
        }
        (self.is_queued, self.priority) = (true, after.priority());
        if let Some(admission) = &after.status.admission {
            self.queue = admission.cluster_queue;
        } else if self.admitted.is_none()
            && let Some(Object::LocalQueue(queue)) =
                store.find(Key::new(Kind::LocalQueue, after.meta.namespace, after.spec.queue_name))
        {
            self.queue = queue.spec.cluster_queue;
        }
        let became = |is: fn(&Workload) -> bool| is(after) && !before.is_some_and(is);
        if became(Workload::is_admitted) {
            (self.admitted, self.last_admitted) = (self.admitted.or(Some(at)), Some(at));
            self.is_preempted = false;
        }
        let is_evicted = became(Workload::is_evicted);
        if is_evicted && after.status.conditions.find("Evicted").is_some_and(|it| it.reason == "Preempted") {
            (self.preemptions, self.is_preempted) = (self.preemptions + 1, true);
        }
        let runs = |it: &Workload| it.is_admitted() && !it.is_evicted() && !it.is_finished();
        if self.key.kind == Kind::Workload && self.first_pod.is_none() && before.is_some_and(runs) && !runs(after) {
            self.add_work((at - self.last_admitted.unwrap_or(at)) * self.demand.pods as f64, is_evicted);
        }
        self.evictions += u32::from(is_evicted);
        Losses { evictions: is_evicted.into(), ..Losses::default() }
    }

    /// Takes in a change of one of its Pods.
    fn ran(&mut self, before: Option<&Pod>, after: Option<&Pod>, started: &mut Option<f64>, at: f64) -> Losses {
        if after.is_some_and(|pod| pod.status.phase == Phase::Running) {
            self.first_pod.get_or_insert(*started.get_or_insert(at));
        }
        if !before.is_some_and(Pod::is_active) || after.is_some_and(Pod::is_active) {
            return Losses::default();
        }
        let (seconds, is_killed) =
            (started.map_or(0.0, |started| at - started), after.is_none_or(|pod| pod.meta.is_deleting()));
        self.add_work(seconds, is_killed);
        if !is_killed {
            return Losses::default();
        }
        self.pods_killed += 1;
        self.pod_seconds_lost += seconds;
        Losses { pods_killed: 1, pod_seconds_lost: seconds, ..Losses::default() }
    }
}
