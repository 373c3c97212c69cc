//! `settles`: notices that a fair run has stopped reaching new states, and judges one turn of its loop.

use std::{collections::BTreeMap, hash::Hash, mem::discriminant, time::Duration};

use super::{
    changes::SurveyScope,
    outline::{self, role},
    survey,
};
use crate::{
    api::{Key, Kind, Lookup, Object, Shared, Time, Workload, digest},
    apiserver::{Error, Read, Reason},
    events::{Actor, Effect, Exchange, Insight, Next, What},
    judge::{
        context::CheckContext,
        evidence,
        finding::{PendingViolation, SETTLES, abridge, gist},
        jobs::family,
        quota::namespace,
        writes::waste,
    },
};

/// Most runs make progress within this many visits, and so pay nothing for the watch.
const WARM_UP: u32 = 24;
/// Enough retries for an exponential backoff to have outlasted every Pod backoff and default timeout.
const RETRIES: u32 = 20;
/// A cycle that passes through settled states is harmless, and is cut short sooner.
const TIMER_TURNS: u32 = 3;
/// A loop that takes no time never outlasts what is pending.
const SPINS: u32 = 2_000;
/// Longer than any chain of batching delays that has no write in it.
const BATCHING: Duration = Duration::from_secs(3);
/// How long a run whose only loop is a retry goes on for the sake of other timers. Such a retry comes every 1,000 s.
const PATIENCE: Duration = Duration::from_secs(7 * 24 * 3_600);
/// Offences from this rank up can drive a loop. The others may only follow from one.
const DRIVES_A_LOOP: u8 = 3;
const IS_REFUSED: u8 = DRIVES_A_LOOP + 1;
/// More timers, writes and requeues than one sample of a LocalQueue's usage brings.
const VISITS_OF_A_SAMPLE: u8 = 16;
/// Bounds the memory of a long run. No loop has anywhere near this many states.
const MOST_STATES: usize = 1 << 16;

/// A loop is found whenever the watch for it begins, so none of this is hashed.
#[derive(Clone, Default)]
pub struct LoopDetector {
    visits: u32,
    watch: Option<Shared<LoopWatch>>,
    /// The visits that each LocalQueue has been spared since the cluster was last at rest.
    sampled: Lookup<Key, u8>,
}

#[derive(Clone, Default)]
struct LoopWatch {
    /// The sum of the outlines of all objects, relative to when the watch began.
    outline: u64,
    /// For each state, the era in which it was last visited and how often in that era.
    seen: Lookup<u64, (u32, u32)>,
    /// Each new state begins an era.
    era: u32,
    era_began: Time,
    has_settled: bool,
    /// There has been a moment at which only retries were pending.
    has_waited: bool,
    /// A ResourceQuota has refused a controller.
    has_lacked_room: bool,
    turn: Option<Turn>,
    /// Once the loop is judged, the time of the last timer that can still lead out of it.
    judged_until: Option<Time>,
    is_over: bool,
}

/// A stretch of the run that begins and ends in one state, and outlasts whatever was pending when it began.
#[derive(Clone)]
struct Turn {
    anchor: u64,
    ends: Time,
    /// The demands that have been unmet throughout.
    unmet: Vec<PendingViolation>,
    /// For each job, the gravest thing in it that no loop may contain, with its rank.
    offences: BTreeMap<Key, (u8, PendingViolation)>,
}

impl LoopDetector {
    pub fn is_looping(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.is_over)
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }

    pub fn settle(&mut self) {
        self.end_samples();
        if let Some(watch) = self.watch.as_mut().filter(|watch| !watch.has_settled) {
            watch.has_settled = true;
        }
    }

    /// Takes in a moment at which only retries are pending.
    pub fn wait(&mut self) {
        self.end_samples();
        if let Some(watch) = self.watch.as_mut().filter(|watch| !watch.has_waited) {
            watch.has_waited = true;
        }
    }

    fn end_samples(&mut self) {
        if !self.sampled.is_empty() {
            self.sampled = Lookup::default();
        }
    }

    /// Usage is sampled for ever, beside whatever else goes on. That is a loop only if it leaves no rest.
    fn is_sampling(&mut self, cx: &CheckContext, key: Key) -> bool {
        if key.kind != Kind::LocalQueue || cx.kueue().is_none_or(|config| config.admission_fair_sharing.is_none()) {
            return false;
        }
        let visits = self.sampled.entry(key).or_default();
        *visits = visits.saturating_add(1);
        *visits <= VISITS_OF_A_SAMPLE
    }

    pub fn timer(&mut self, cx: &CheckContext, actor: Actor, key: Key) {
        if !self.is_sampling(cx, key) {
            self.recur(cx, (actor, role(key), What::Timer));
        }
    }

    pub fn write(&mut self, cx: &CheckContext, exchange: &Exchange) {
        if exchange.updated().is_some_and(|(old, new)| is_irreversible(cx, old, new)) {
            return self.reset();
        }
        let keeps_outline = |(old, new)| outline::outline(old) == outline::outline(new);
        if exchange.key.kind == Kind::LocalQueue
            && exchange.error().is_none()
            && self.is_sampling(cx, exchange.key)
            && exchange.before.as_ref().zip(exchange.after.as_ref()).is_some_and(keeps_outline)
        {
            return;
        }
        let Some(watch) = self.watching(cx) else { return };
        if exchange.changed_store() {
            let outline = |object: &Option<Object>| object.as_ref().map_or(0, outline::outline);
            watch.outline =
                watch.outline.wrapping_add(outline(&exchange.after)).wrapping_sub(outline(&exchange.before));
            watch.turn.iter_mut().for_each(|turn| survey::retain_unmet(cx, &mut turn.unmet));
        }
        // Two writers can beat each other for ever only because simulated latencies never vary.
        if let Some(turn) = watch.turn.as_mut().filter(|_| exchange.error().is_some_and(|error| error.is_conflict())) {
            turn.unmet.retain(|finding| finding.is_refused);
        }
        watch.has_lacked_room |= exchange.error().is_some_and(namespace::is_lack_of_room);
        // Nothing is demanded of a controller that waits for the webhook of a stopped component, or for a ResourceQuota.
        let is_waiting = |error: &_| namespace::is_lack_of_room(error) || error.reason == Reason::WebhookDown;
        // The garbage collector tries a strategic patch before the one that a custom kind takes.
        let is_excused = |error: &Error| is_waiting(error) || error.reason == Reason::UnsupportedMediaType;
        if exchange.is_by_controller() && !exchange.error().is_some_and(is_excused) {
            let rank = match exchange.error() {
                Some(error) if !error.is_conflict() => IS_REFUSED,
                // The status of a queue or a ResourceQuota follows other writes, so it is never what drives a loop.
                None if !exchange.key.kind.is_queue() && exchange.key.kind != Kind::ResourceQuota => DRIVES_A_LOOP,
                _ => 2,
            };
            let about = exchange.task().filter(|task| cx.store.find(*task).is_some()).unwrap_or(exchange.key);
            watch.accuse(family::root(cx.store, about), rank, |since| repeated_write(cx, exchange, since));
        }
        let object = exchange.before.as_ref().or(exchange.after.as_ref());
        let target = object.map_or_else(|| role(exchange.key), outline::outline);
        watch.visit(cx, (exchange.actor, target, exchange.request.part, discriminant(&exchange.outcome)));
    }

    /// Takes in a reconcile that asked to be run again. A loop may have no request in it at all.
    pub fn requeue(&mut self, cx: &CheckContext, actor: Actor, key: Key, next: Option<Next>) {
        if next.is_some() && self.is_sampling(cx, key) {
            return;
        }
        let Some(watch) = self.watching(cx) else { return };
        if matches!(next, Some(Next::Soon(delay) | Next::After(delay)) if delay < Duration::from_micros(1)) {
            watch.accuse(family::root(cx.store, key), 1, |since| {
                let since = cx.cluster.clock(since);
                let message =
                    format!("Since {since} {actor} has been reconciling {key} again and again, with no delay.");
                PendingViolation::new(SETTLES, &format!("{actor} requeues at once"), key, message)
            });
        }
        watch.visit(cx, (actor, role(key)));
    }

    /// Takes in a scheduler's look at a head.
    pub fn head(&mut self, cx: &CheckContext, workload: Key) {
        self.recur(cx, role(workload));
    }

    /// Takes in something that may recur for ever and do no harm.
    fn recur(&mut self, cx: &CheckContext, what: impl Hash) {
        if let Some(watch) = self.watching(cx) {
            watch.visit(cx, what);
        }
    }

    fn watching(&mut self, cx: &CheckContext) -> Option<&mut LoopWatch> {
        self.visits = self.visits.saturating_add(1);
        (self.visits > WARM_UP && cx.can_judge(&evidence::LOOPS)).then(|| &mut **self.watch.get_or_insert_default())
    }
}

impl LoopWatch {
    fn accuse(&mut self, job: Key, rank: u8, finding: impl FnOnce(Time) -> PendingViolation) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.offences.get(&job).is_none_or(|it| it.0 < rank)) {
            turn.offences.insert(job, (rank, finding(self.era_began)));
        }
    }

    fn visit(&mut self, cx: &CheckContext, what: impl Hash) {
        let (state, now) = (digest(&(self.outline, what)) as u64, cx.cluster.now());
        let Some((era, count)) = self.seen.get_mut(&state) else {
            let seen = if self.seen.len() < MOST_STATES { std::mem::take(&mut self.seen) } else { Lookup::default() };
            *self = Self { outline: self.outline, seen, era: self.era + 1, era_began: now, ..Self::default() };
            self.seen.insert(state, (self.era, 1));
            return;
        };
        (*era, *count) = (self.era, if *era == self.era { *count + 1 } else { 1 });
        let count = *count;
        match &self.turn {
            None if self.judged_until.is_none() && count >= if self.has_settled { TIMER_TURNS } else { RETRIES } => {
                let pending = cx.insight.into_iter().flat_map(Insight::agenda);
                let last = pending.filter(|it| self.has_settled || !it.is_later).map(|it| it.at).max();
                let unmet = if self.has_settled { Vec::new() } else { survey::unmet(cx, &SurveyScope::everything()) };
                let ends = last.unwrap_or(now) + BATCHING;
                self.turn = Some(Turn { anchor: state, ends, unmet, offences: BTreeMap::new() });
            }
            // The anchor may have belonged to the loop's lead-in, such as a client's burst, and never come again.
            Some(turn) if turn.anchor == state || (count >= SPINS && now >= turn.ends) => {
                let is_whole = now >= turn.ends;
                if is_whole || count >= if self.has_settled { RETRIES } else { SPINS } {
                    self.conclude(cx, is_whole);
                }
            }
            _ => {}
        }
        self.is_over = self.judged_until.is_some_and(|until| until <= now);
    }

    fn conclude(&mut self, cx: &CheckContext, is_whole: bool) {
        let Some(Turn { unmet, offences, .. }) = self.turn.take() else { return };
        let (now, timers) = (cx.cluster.now(), cx.insight.into_iter().flat_map(Insight::agenda));
        let awaited = timers.take_while(|it| self.has_waited && it.at < now + PATIENCE).filter(|it| it.is_later);
        self.judged_until = Some(awaited.last().map_or(now, |timer| timer.at + BATCHING));
        // A run that passes through settled states does settle, and has been judged in them.
        if !self.has_settled {
            let gravest = offences.values().map(|(rank, _)| *rank).max().unwrap_or(0).min(DRIVES_A_LOOP);
            // A cycle of timeouts is no worse for never settling while a create waits for room.
            let gravest = if self.has_waited && self.has_lacked_room { IS_REFUSED } else { gravest };
            let offences = offences.into_values().filter(|(rank, _)| *rank >= gravest).map(|(_, finding)| finding);
            cx.findings.borrow_mut().extend(unmet.into_iter().filter(|_| is_whole).chain(offences));
        }
    }
}

/// Whether no earlier state can come again.
fn is_irreversible(cx: &CheckContext, old: &Object, new: &Object) -> bool {
    let requeues = |workload: &Workload| workload.status.requeue_state.as_ref().and_then(|state| state.count);
    let is_limited = || cx.kueue().and_then(|it| it.wait_for_pods_ready?.backoff_limit_count).is_some_and(|n| n < 100);
    match (old, new) {
        (Object::Pod(old), Object::Pod(new)) => {
            old.status.phase != new.status.phase && new.status.phase == crate::api::Phase::Succeeded
        }
        (Object::Workload(old), Object::Workload(new)) if requeues(new) > requeues(old) => is_limited(),
        // A Pod's Workload ends when the Pod is replaced, and the next Pod gets another.
        (_, Object::Workload(new)) if new.meta.controller().is_some_and(|owner| owner.kind == "Pod") => false,
        _ => new.has_ended() && !old.has_ended(),
    }
}

fn repeated_write(cx: &CheckContext, exchange: &Exchange, since: Time) -> PendingViolation {
    let (shape, result) = match &exchange.outcome {
        Effect::Refused(error) => (gist(&error.message), format!("is refused: {}", abridge(&error.message))),
        Effect::Empty => ("changes nothing".to_owned(), "changes nothing.".to_owned()),
        _ => ("is undone".to_owned(), "brings the run no further.".to_owned()),
    };
    let message = format!(
        "The run never settles. It has reached no new state since {}, and {} keeps sending \"{}\", which {result}",
        cx.cluster.clock(since.min(cx.totals.last_change)),
        exchange.actor,
        exchange.request,
    );
    PendingViolation::new(SETTLES, &format!("{}: {shape}", waste::action(exchange)), exchange.key, message)
}
