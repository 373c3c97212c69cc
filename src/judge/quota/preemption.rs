//! `bounded-evictions`: preemption makes progress, and does not go round in circles.

use std::collections::{BTreeMap, BTreeSet};

use super::usage;
use crate::{
    api::{Key, LocalQueue, Lookup, Object, Shared, Str, Time, Typed, Unhashed, Workload, digest},
    apiserver::Read,
    events::{Evidence, Exchange},
    judge::{
        context::CheckContext, finding::BOUNDED_EVICTIONS, history, jobs::family, progress::bystanders::Bystanders,
    },
    releases::Component,
};

/// How often one Workload may be preempted again for a preemptor that stays pending.
const REPEATS: u8 = 2;
/// How many whole turns make a cycle. Fewer could be an accident of timing.
const TURNS: u32 = 3;
const MOVES_SHOWN: usize = 16;

#[derive(Clone, Default, Hash)]
pub struct Preemptions {
    /// The preemptor for each victim whose eviction is on its way.
    chosen: Shared<Lookup<Key, Key>>,
    /// By preemptor, victim and the victim's ClusterQueue.
    counts: Shared<BTreeMap<(Key, Key, Str), u8>>,
    /// A cycle is found whenever the watch for it begins, so this cannot change a verdict.
    watch: Unhashed<Option<Shared<CycleWatch>>>,
    /// The stored Workloads, by the UID that an eviction's message gives, where the scheduler's choice is not seen.
    by_uid: Unhashed<Shared<Lookup<Str, Key>>>,
}

#[derive(Clone, Default)]
struct CycleWatch {
    /// By the number of each cohort's root.
    trails: BTreeMap<usize, Trail>,
    /// There from the first cycle on.
    bystanders: Option<Bystanders>,
}

/// The admissions and preemptions since the first preemption that followed the last sign of progress.
#[derive(Clone, Default)]
struct Trail {
    /// Stands for who holds which quota.
    holders: u64,
    moves: Vec<QuotaMove>,
    /// How often each victim was chosen with these holders, and the last such move.
    seen: Lookup<(u64, Key), (u32, usize)>,
    is_cycle: bool,
}

#[derive(Clone, Copy)]
struct QuotaMove {
    at: Time,
    /// The job, or the Workload if it has none.
    job: Key,
    queue: Str,
    /// The preemptor's job and the reason. `None` for an admission.
    preempted: Option<(Key, Str)>,
    /// The Pods that were admitted and those that were asked for.
    pods: (i64, i64),
    /// The preemptor may be admitted in part.
    is_for_partial: bool,
}

impl Preemptions {
    pub fn has_cycle(&self) -> bool {
        self.watch.0.as_ref().is_some_and(|watch| watch.bystanders.is_some())
    }

    /// Whether there is a cycle, and the rest of the cluster has been judged beside it.
    pub fn is_looping(&self) -> bool {
        self.watch.0.as_ref().is_some_and(|watch| watch.bystanders.as_ref().is_some_and(Bystanders::is_over))
    }

    /// Takes in a write that changed the store during a cycle.
    pub fn enter(&mut self, cx: &CheckContext, key: Key) {
        self.watch.0.iter_mut().flat_map(|watch| &mut watch.bystanders).for_each(|rest| rest.enter(cx, key));
    }

    /// A user, a fault or a delay has given the scheduler reason to decide afresh.
    pub fn reset(&mut self) {
        self.watch.0 = None;
        if !self.counts.is_empty() {
            self.counts = Shared::default();
        }
    }

    /// Stands in for [`Preemptions::reset`] in a cluster that is never left alone, where only what concerns a cohort
    /// gives its scheduling reason to go another way.
    pub fn disturb(&mut self, cx: &CheckContext, exchange: &Exchange) {
        let (old, new) = (exchange.old::<Workload>(), exchange.new_version::<Workload>());
        let is_same = old.zip(new).is_some_and(|(old, new)| old.spec == new.spec);
        match new.or(old) {
            Some(workload) if !is_same || !exchange.is_by(Component::Kueue) => self.reset_around(cx, workload),
            None if history::is_rule(exchange) && exchange.key.kind.is_custom() => self.reset(),
            _ => {}
        }
    }

    /// Forgets what has gone on in a Workload's cohort.
    fn reset_around(&mut self, cx: &CheckContext, workload: &Workload) {
        let local = cx.store.get::<LocalQueue>(workload.meta.namespace, workload.spec.queue_name);
        let queues = [local.map_or(Str::EMPTY, |it| it.spec.cluster_queue), usage::queue_of(workload)];
        let root = |queue| cx.tree().root(queue).unwrap_or(usize::MAX);
        let cohort = queues.map(root).into_iter().min().unwrap_or(usize::MAX);
        self.watch.0.iter_mut().for_each(|watch| _ = watch.trails.remove(&cohort));
        self.counts.retain(|(.., queue), _| root(*queue) != cohort);
    }

    pub fn meet(&mut self, object: &Object) {
        if let Object::Workload(workload) = object {
            self.by_uid.0.insert(workload.meta.uid, workload.key());
        }
    }

    pub fn follow(&mut self, exchange: &Exchange) {
        match (exchange.old::<Workload>(), &exchange.after) {
            (Some(old), None) => _ = self.by_uid.0.remove(&old.meta.uid),
            (_, new) => new.iter().for_each(|new| self.meet(new)),
        }
    }

    pub fn choose(&mut self, victim: Key, preemptor: Key) {
        self.chosen.insert(victim, preemptor);
    }

    /// Work that finishes is progress. It frees quota for whoever is first in its cohort, so a preemptor can be
    /// overtaken any number of times under a backlog, and that ends when the backlog does.
    pub fn finish(&mut self, cx: &CheckContext, holder: &Workload) {
        if !cx.knows(Evidence::Rest) {
            return self.reset_around(cx, holder);
        }
        self.watch.0 = None;
        let is_related = |queue: Str| cx.tree().root(queue) == cx.tree().root(usage::queue_of(holder));
        if self.counts.keys().any(|(.., queue)| is_related(*queue)) {
            self.counts.retain(|(.., queue), _| !is_related(*queue));
        }
    }

    /// Takes in a write by Kueue. For a preemption it returns the preemptor.
    pub fn check(&mut self, cx: &CheckContext, old: &Workload, new: &Workload) -> Option<Key> {
        let (held, holds) = (usage::holds_quota(old), usage::holds_quota(new));
        if held != holds {
            self.shift(cx, if holds { new } else { old }, holds);
        }
        let evicted = new.status.conditions.find_true("Evicted").filter(|_| !old.is_evicted())?;
        if evicted.reason != "Preempted" {
            // The user configured this eviction, and with it any cycle that it drives.
            if cx.knows(Evidence::Rest) {
                self.reset()
            } else {
                self.reset_around(cx, new)
            }
            return None;
        }
        let preemptor = match cx.knows(Evidence::Decisions) {
            true => self.chosen.remove(&new.key())?,
            false => {
                // A preemptor that waits in silence is in no log that began after it.
                let uid = uid_in(&evicted.message)?;
                let unseen = (!cx.knows(Evidence::Past)).then_some(Key { name: uid, ..new.key() });
                self.by_uid.0.get(&uid).copied().or(unseen)?
            }
        };
        self.preempt(cx, new, preemptor);
        Some(preemptor)
    }

    fn shift(&mut self, cx: &CheckContext, workload: &Workload, is_admission: bool) {
        let key = workload.key();
        if is_admission && self.counts.keys().any(|(preemptor, ..)| *preemptor == key) {
            self.counts.retain(|(preemptor, ..), _| *preemptor != key);
        }
        if let Some(trail) = self.watch.0.as_mut().and_then(|watch| watch.trails.get_mut(&cohort_of(cx, workload))) {
            trail.holders ^= digest(&(key, &workload.status.admission)) as u64;
            if is_admission {
                trail.moves.push(QuotaMove::of(cx, workload, None));
            }
        }
    }

    fn preempt(&mut self, cx: &CheckContext, victim: &Workload, preemptor: Key) {
        let (watch, cohort) = (&mut **self.watch.0.get_or_insert_default(), cohort_of(cx, victim));
        let trail = watch.trails.entry(cohort).or_default();
        if trail.is_cycle {
            trail.moves.clear();
            return watch.bystanders.iter_mut().for_each(|rest| rest.look(cx));
        }
        let reason = victim.status.conditions.find("Preempted").map(|it| it.reason).unwrap_or_default();
        let stored = cx.store.get::<Workload>(preemptor.namespace, preemptor.name);
        let is_for_partial = stored.is_some_and(|it| it.spec.pod_sets.iter().any(|set| set.min_count.is_some()));
        let this = QuotaMove { is_for_partial, ..QuotaMove::of(cx, victim, Some((job_of(cx, preemptor), reason))) };
        let position = trail.moves.len();
        trail.moves.push(this);
        let seen = trail.seen.entry((trail.holders, victim.key())).or_insert((0, position));
        let (turns, previous) = std::mem::replace(seen, (seen.0 + 1, position));
        let count = self.counts.entry((preemptor, victim.key(), this.queue)).or_default();
        *count = count.saturating_add(1);
        trail.is_cycle = turns >= TURNS;
        if trail.is_cycle {
            let (since, turn) = (cx.cluster.clock(trail.moves[0].at), &trail.moves[previous..position]);
            let message = format!(
                "Workloads have been preempting each other since {since} with no new user action, and the same quota \
                 holders have come round {TURNS} times. One turn: {}.",
                describe(cx, turn)
            );
            cx.flag(BOUNDED_EVICTIONS, &format!("preempted without end, {}", cause(turn)), victim.key(), message);
            if cx.knows(Evidence::Rest) {
                watch.enter_cycle(cx, cohort);
            }
        } else if *count > REPEATS + 1 {
            let last = trail.moves[..position].iter().rposition(|it| it.job == this.job && it.preempted.is_some());
            let message = format!(
                "{} has been preempted {count} times for {preemptor}, which has stayed pending. One turn: {}.",
                victim.key(),
                describe(cx, &trail.moves[last.unwrap_or(position)..])
            );
            cx.flag(BOUNDED_EVICTIONS, "preempted again for one preemptor", victim.key(), message);
        }
    }
}

impl CycleWatch {
    fn enter_cycle(&mut self, cx: &CheckContext, cohort: usize) {
        match &mut self.bystanders {
            Some(rest) => rest.add_cycle(cx, cohort),
            None => self.bystanders = Some(Bystanders::watch(cx, cohort, self.trails.len() > 1)),
        }
    }
}

fn cohort_of(cx: &CheckContext, holder: &Workload) -> usize {
    cx.tree().root(usage::queue_of(holder)).unwrap_or(usize::MAX)
}

impl QuotaMove {
    fn of(cx: &CheckContext, workload: &Workload, preempted: Option<(Key, Str)>) -> Self {
        let job = workload.meta.controller_key().unwrap_or(workload.key());
        let needed = workload.spec.pod_sets.iter().map(|set| i64::from(usage::needed_count(workload, set)));
        let pods = (usage::admitted_pods(workload), needed.sum());
        Self { at: cx.cluster.now(), job, queue: usage::queue_of(workload), preempted, pods, is_for_partial: false }
    }
}

/// Tells apart the cycles that come from different parts of the scheduler.
fn cause(turn: &[QuotaMove]) -> String {
    if turn.iter().any(|it| it.is_for_partial) {
        return "with partial admission".into();
    }
    let reasons = BTreeSet::from_iter(turn.iter().filter_map(|it| Some(it.preempted?.1.as_str())));
    format!("by {}", Vec::from_iter(reasons).join(" and "))
}

/// The UID by which an eviction's message names the preemptor.
fn uid_in(message: &str) -> Option<Str> {
    message.split_once("(UID: ")?.1.split([',', ')']).next().map(Str::from)
}

fn job_of(cx: &CheckContext, workload: Key) -> Key {
    family::root(cx.store, workload)
}

fn describe(cx: &CheckContext, moves: &[QuotaMove]) -> String {
    let tell = |QuotaMove { at, job, queue, preempted, pods, .. }: &QuotaMove| {
        let at = cx.cluster.clock(*at);
        match preempted {
            Some((preemptor, reason)) => format!("at {at} {preemptor} preempts {job} in {queue} ({reason})"),
            None if pods.0 < pods.1 => {
                format!("at {at} {job} is admitted in {queue} with {} of {} Pods", pods.0, pods.1)
            }
            None => format!("at {at} {job} is admitted in {queue}"),
        }
    };
    let mut told: Vec<_> = moves.iter().take(MOVES_SHOWN).map(tell).collect();
    if moves.len() > MOVES_SHOWN {
        told.push(format!("and {} more", moves.len() - MOVES_SHOWN));
    }
    told.join("; ")
}
