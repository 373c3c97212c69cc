//! The invariants. They read events and the cluster that those add up to, and do their own arithmetic.
//!
//! Safety is checked write by write. Liveness is checked by a survey of what has changed, whenever the cluster is at
//! rest, and on loops.
//! Where a checker cannot be sure, it stays silent.

pub mod arithmetic;
mod context;
mod evidence;
mod finding;
mod history;
mod jobs;
mod multikueue;
mod progress;
mod promise;
mod quota;
pub mod rules;
#[cfg(test)]
mod tests;
mod topology;
mod workers;
mod writes;

use std::{sync::Arc, time::Duration};

use self::{
    context::{CheckContext, Knowledge},
    finding::{NO_CRASHES, PendingViolation, ViolationList},
    history::History,
    jobs::{counting, description, family, finality, identity, operators, surplus, unmanaged},
    multikueue::Dispatches,
    progress::{
        changes::{Changes, SurveyScope},
        limits::PendingLimits,
        looping::LoopDetector,
        retries::Retries,
        survey, timers,
    },
    quota::{
        admission, eviction, fair_usage::Samples, namespace, order::Order, preemption::Preemptions, provisioning,
        reservation, usage::QuotaTotals, validity,
    },
    topology::{assignment, capacity, fit::VACANCY_LAG, occupancy},
    workers::WorkerJudge,
    writes::{
        lost_update,
        refusals::Refusals,
        waste::{self, EmptyWrites},
    },
};
pub use self::{
    evidence::{Unjudged, supports, unjudged},
    finding::{NAMES, Violation, gist},
    promise::promise,
};
use crate::{
    api::{Key, Object, Time, Typed, Unhashed, Workload},
    events::{Action, Actor, Cluster, Effect, Event, Evidence, Exchange, Fact, Insight, Next, Note, State, What},
    releases::Component,
};

/// A request that has been refused for this long, with nothing else changing, is not waited for any further.
const STALL: Duration = Duration::from_secs(60);

/// No cache stays behind for this long unless it is held back.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// Watches one run.
#[derive(Clone, Default, Hash)]
pub struct Judge {
    past: History,
    order: Order,
    samples: Samples,
    empty_writes: EmptyWrites,
    preemptions: Preemptions,
    /// One for each worker cluster, in their order.
    workers: Vec<WorkerJudge>,
    dispatches: Dispatches,
    rest: Unhashed<Bookkeeping>,
}

/// What follows from the state, or decides only when a verdict is reached.
#[derive(Clone, Default)]
struct Bookkeeping {
    violations: ViolationList,
    surplus: Option<String>,
    totals: QuotaTotals,
    loops: LoopDetector,
    evidence: &'static [Evidence],
    changes: Changes,
    limits: PendingLimits,
    retries: Retries,
    repose: Repose,
    /// When the queues, flavors or classes last changed.
    rules_changed: Time,
    /// The cluster is at rest, and no timer will fire in time for the earliest limit.
    will_oversleep: bool,
}

impl Bookkeeping {
    /// Takes in what a write does to the room on Nodes.
    fn enter_room(&mut self, cluster: &Cluster, exchange: &Exchange) {
        let Some(books) = &mut self.totals.occupancy else { return };
        let held = books.claims(exchange.key).len();
        books.enter(&cluster.store, exchange.before.as_ref(), exchange.after.as_ref());
        if held > 0 && !occupancy::holds_same_room(exchange.old(), exchange.new_version()) {
            self.changes.free_room(cluster.now());
        }
        if let [Some(_), None] =
            [exchange.old(), exchange.new_version()].map(|it| it.and_then(occupancy::node_taken_by))
        {
            self.totals.last_vacancy = Some(cluster.now());
            self.changes.free_room(cluster.now() + VACANCY_LAG);
        }
    }
}

/// How far the cluster is at rest after an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Repose {
    #[default]
    Busy,
    /// Only reconciles that keep failing are pending. What they may owe is excused, and the rest is at rest.
    BesideRetries,
    /// It is settled, or each of those reconciles has failed again since the last change.
    Whole,
}

impl Judge {
    /// A judge of events that have this evidence.
    pub fn new(evidence: &'static [Evidence]) -> Self {
        Self { rest: Unhashed(Bookkeeping { evidence, ..Bookkeeping::default() }), ..Self::default() }
    }

    /// Tells the judge which findings the user accepts, so that they cannot crowd out others.
    pub fn accepting(mut self, accepts: impl Fn(&Violation) -> bool + Send + Sync + 'static) -> Self {
        self.rest.0.violations.acceptance = Some(Arc::new(accepts));
        self
    }

    /// Called for every event, once the cluster has taken it in.
    pub fn observe(&mut self, event: &Event, cluster: &Cluster, insight: Option<&dyn Insight>) {
        let known = Knowledge { cluster, insight, evidence: self.rest.0.evidence };
        if std::mem::take(&mut self.rest.0.will_oversleep) {
            self.check_limits(cluster);
        }
        if event.step.fault.is_some() || event.is_holding {
            self.disturb();
            self.rest.0.retries.disturb();
        }
        if let Action { actor, what: What::Timer, key: Some(key), place } = event.step.action
            && place.is_home()
            && actor.component != Component::Kubelet
        {
            self.with_context(known, |cx, parts| parts.loops.timer(cx, actor, key));
        }
        if !cluster.workers.is_empty() {
            self.observe_workers(event, known);
        }
        event.facts.iter().for_each(|fact| self.take_in(known, fact));
        // Totals that are made afresh come from the store, which already has all that this event wrote.
        if event.facts.iter().any(|fact| matches!(fact, Fact::Process(..))) {
            self.rest.0.totals.enter_process(cluster);
        }
        if self.rest.0.totals.occupancy.is_none() && !event.facts.is_empty() {
            self.rest.0.totals.occupancy = occupancy::Occupancy::of(&cluster.store);
        }
        self.rest.0.repose = self.find_repose(known);
        if self.rest.0.repose != Repose::Busy {
            self.settle(known);
            self.check_limits(cluster);
            if self.rest.0.repose == Repose::Whole && !cluster.workers.is_empty() {
                self.across_clusters(known, |cx, dispatches| dispatches.survey(cx, false));
            }
            let limit = self.rest.0.limits.earliest().zip(known.agenda());
            self.rest.0.will_oversleep = limit.is_some_and(|(limit, insight)| limit.has_no_alarm(insight));
        }
    }

    /// Called once, when nothing more will happen or the run is looping.
    pub fn finish(&mut self, cluster: &Cluster, insight: Option<&dyn Insight>) {
        let known = Knowledge { cluster, insight, evidence: self.rest.0.evidence };
        if cluster.is_settled() {
            self.survey(known);
        }
        self.finish_workers(known);
        let is_idle = known.agenda().is_some_and(|insight| insight.agenda().next().is_none());
        if cluster.is_settled() && !cluster.workers.is_empty() {
            self.across_clusters(known, |cx, dispatches| dispatches.survey(cx, is_idle));
        }
        while let Some(limit) = self.rest.0.limits.take_earliest(|_| is_idle) {
            self.record(cluster, vec![limit.never_comes(cluster)]);
        }
    }

    /// Whether the run has gone round a loop and been judged on it, so that going on would show nothing new.
    pub fn is_looping(&self) -> bool {
        self.rest.0.loops.is_looping()
            || self.preemptions.is_looping()
            || self.workers.iter().any(WorkerJudge::is_looping)
    }

    /// The findings so far, in the order in which they were made. The list only grows.
    pub fn violations(&self) -> &[Violation] {
        &self.rest.0.violations.all
    }

    /// The first thing worth knowing that broke no invariant.
    pub fn note(&self) -> Option<&str> {
        self.rest.0.surplus.as_deref()
    }

    fn accepts(&self, violation: &Violation) -> bool {
        self.rest.0.violations.accepts(violation)
    }

    /// Whether a reconcile that is being retried may still owe something to this object.
    fn excuses(&self, cluster: &Cluster, key: Key) -> bool {
        !cluster.is_settled() && self.rest.0.retries.excuse(&cluster.store, key)
    }

    /// The run is not fair for now, so what it has been through says nothing of where it is going.
    fn disturb(&mut self) {
        self.rest.0.loops.reset();
        self.preemptions.reset();
        self.samples.disturb();
    }

    fn take_in(&mut self, known: Knowledge, fact: &Fact) {
        match fact {
            Fact::Existing(object) => {
                self.rest.0.totals.enter(None, Some(object));
                self.rest.0.changes.expect_backoff(object);
                self.rest.0.changes.mark_everything();
                if !known.evidence.contains(&Evidence::Past) {
                    self.meet(known.cluster, object);
                }
            }
            Fact::Exchange(exchange) if exchange.request.is_write() => self.take_write(known, exchange),
            Fact::Ended { actor, key, result, .. } => {
                self.take_result(known, *actor, *key, result.as_ref().ok().copied())
            }
            Fact::Note(note) => self.take_note(known, *note),
            Fact::Process(component, state) => {
                self.disturb();
                let rest = &mut self.rest.0;
                rest.changes.mark_everything();
                rest.retries.disturb();
                if *state == State::Stopped {
                    rest.retries.forget(*component);
                }
            }
            _ => {}
        }
    }

    /// Takes in an object that is older than the events, and may have been edited just before them.
    fn meet(&mut self, cluster: &Cluster, object: &Object) {
        self.past.meet(object);
        self.preemptions.meet(object);
        if !object.kind().is_work() && cluster.elapsed() < LONGEST_LAG {
            self.past.doubt_rules();
            self.rest.0.rules_changed = cluster.began();
        }
    }

    /// Stands in for moments of rest, in a cluster that has none and whose users never pause.
    fn keep_up(&mut self, known: Knowledge, exchange: &Exchange) {
        let now = known.cluster.now();
        if now - self.rest.0.rules_changed >= LONGEST_LAG {
            self.past.trust_rules();
        }
        let is_written = exchange.changed_store() || exchange.outcome == Effect::Unknown;
        if is_written && history::is_rule(exchange) {
            self.rest.0.rules_changed = now;
        }
        if is_written {
            self.with_context(known, |cx, parts| parts.preemptions.disturb(cx, exchange));
        }
    }

    /// Takes in the end of a reconcile. `next` is `None` after an error.
    fn take_result(&mut self, known: Knowledge, actor: Actor, key: Key, next: Option<Next>) {
        let (rest, store) = (&mut self.rest.0, &known.cluster.store);
        if matches!(next, None | Some(Next::Requeue)) {
            rest.retries.fail(store, actor, key);
        } else if let Some(excused) = rest.retries.succeed(actor, key) {
            rest.changes.revisit(store, excused, true);
        }
        if next != Some(Next::Done) {
            self.with_context(known, |cx, parts| parts.loops.requeue(cx, actor, key, next));
        }
    }

    fn take_note(&mut self, known: Knowledge, note: Note) {
        self.past.enter_note(known, note);
        // The scheduler can lose a head from memory without writing anything.
        if let Note::Head { workload, .. } = note {
            self.rest.0.changes.revisit(&known.cluster.store, workload, false);
        }
        self.with_context(known, |cx, parts| {
            parts.order.check_note(cx, note);
            match note {
                Note::Assumed { .. } => parts.samples.disturb(),
                Note::Head { workload, .. } => parts.loops.head(cx, workload),
                Note::Victim { victim, preemptor } => parts.preemptions.choose(victim, preemptor),
                Note::Crash { component, about, function } => {
                    let message = format!("{component} dies of a panic in {function} while it deals with {about}.");
                    cx.flag(NO_CRASHES, &function, about, message);
                }
                _ => {}
            }
        });
    }

    fn take_write(&mut self, known: Knowledge, exchange: &Exchange) {
        let cluster = known.cluster;
        if !known.evidence.contains(&Evidence::Rest) {
            self.keep_up(known, exchange);
        } else if exchange.is_by(Component::User) {
            self.disturb();
        }
        if !known.evidence.contains(&Evidence::Decisions) {
            self.preemptions.follow(exchange);
        }
        if exchange.changed_store() {
            let rest = &mut self.rest.0;
            rest.totals.enter(exchange.before.as_ref(), exchange.after.as_ref());
            rest.enter_room(cluster, exchange);
            rest.totals.last_change = cluster.now();
            rest.changes.enter(&cluster.store, exchange);
            rest.retries.disturb();
        }
        let is_refused = exchange.error().is_some();
        let is_quiet = cluster.now() - self.rest.0.totals.last_change >= STALL || self.rest.0.retries.is_quiet();
        if is_refused && exchange.is_by_controller() {
            Refusals::enter(&mut self.past.refusals, cluster, exchange);
            if let Some(error) =
                exchange.error().filter(|it| self.rest.0.surplus.is_none() && namespace::is_lack_of_room(it))
            {
                let (now, actor) = (cluster.clock(cluster.now()), exchange.actor);
                self.rest.0.surplus = Some(format!("At {now} {actor} had to wait for a ResourceQuota: {error}."));
            }
        }
        self.with_context(known, |cx, mut parts| {
            match is_refused {
                true if exchange.is_by_controller() => check_refusal(cx, exchange, is_quiet),
                true => {}
                false => parts.check_write(cx, exchange),
            }
            // A cycle of preemptions is reported as that, and not again for each write in it.
            if !parts.preemptions.has_cycle() {
                return parts.loops.write(cx, exchange);
            }
            parts.loops.reset();
            if exchange.changed_store() {
                parts.preemptions.enter(cx, exchange.key);
            }
        });
        if !is_refused && exchange.is_by_controller() {
            Refusals::enter(&mut self.past.refusals, cluster, exchange);
        }
        if exchange.changed_store() {
            if self.rest.0.surplus.is_none() {
                self.rest.0.surplus =
                    surplus::note(&CheckContext::new(known, &self.past, &self.rest.0.totals), exchange);
            }
            self.past.enter(cluster, exchange);
        }
    }

    fn find_repose(&mut self, known: Knowledge) -> Repose {
        let rest = &mut self.rest.0;
        if known.cluster.is_settled() {
            rest.loops.settle();
            return Repose::Whole;
        }
        let is_alone = self.workers.is_empty() && known.cluster.name.is_empty();
        let insight = known.insight.filter(|_| !rest.retries.is_empty() || !is_alone);
        if !insight.is_some_and(Insight::is_only_retrying) || !evidence::BESIDE_RETRIES.is_possible(rest.evidence) {
            return Repose::Busy;
        }
        // A worker owes its work whatever the manager retries, but the manager's may depend on a worker's.
        if !self.workers.iter().all(WorkerJudge::is_at_rest) {
            return Repose::Busy;
        } else if rest.retries.is_empty() {
            return Repose::Whole;
        }
        rest.loops.wait();
        match rest.retries.wait() {
            true if rest.retries.are_futile() => Repose::Whole,
            true => Repose::BesideRetries,
            false => Repose::Busy,
        }
    }

    /// Reports the limits that have passed while the cluster was at rest.
    fn check_limits(&mut self, cluster: &Cluster) {
        while let Some(limit) = self.rest.0.limits.take_earliest(|limit| timers::is_overdue(cluster, limit.at)) {
            self.rest.0.changes.revisit(&cluster.store, limit.object, false);
            if !self.rest.0.retries.excuse(&cluster.store, limit.object) {
                self.record(cluster, vec![limit.slept_through(cluster)]);
            }
        }
    }

    fn settle(&mut self, known: Knowledge) {
        let is_frozen = |component| known.cluster.state(component) == Some(State::Paused);
        if known.cluster.is_running(Component::ApiServer) && !Component::VERSIONED.into_iter().any(is_frozen) {
            self.past.settle();
            self.order.settle();
            self.samples.settle(known.cluster);
        }
        self.survey(known);
    }

    fn survey(&mut self, known: Knowledge) {
        let (cluster, rest) = (known.cluster, &mut self.rest.0);
        // A limit that has passed beside other changes is judged afresh, with its object.
        while let Some(limit) =
            rest.limits.take_earliest(|limit| rest.changes.has_news() && timers::is_overdue(cluster, limit.at))
        {
            rest.changes.revisit(&cluster.store, limit.object, true);
        }
        let Some(scope) = rest.changes.take(&cluster.store, cluster.now()) else { return };
        let cx = CheckContext::new(known, &self.past, &rest.totals);
        survey::check(&cx, &scope);
        let (mut findings, limits) = (cx.findings.into_inner(), cx.limits.into_inner());
        rest.limits.replace(&scope, limits);
        findings.retain(|finding| !self.excuses(cluster, finding.object));
        self.record(cluster, findings);
    }

    fn with_context<R>(&mut self, known: Knowledge, check: impl FnOnce(&CheckContext, Checkers) -> R) -> R {
        let Self { past, order, samples, empty_writes, preemptions, rest: Unhashed(rest), .. } = self;
        let cx = CheckContext::new(known, past, &rest.totals);
        let result = check(&cx, Checkers { order, samples, empty_writes, preemptions, loops: &mut rest.loops });
        let findings = cx.findings.into_inner();
        self.record(known.cluster, findings);
        result
    }

    fn record(&mut self, cluster: &Cluster, findings: Vec<PendingViolation>) {
        findings.into_iter().for_each(|finding| self.rest.0.violations.record(cluster, finding));
    }
}

/// The checkers that have a memory of their own.
struct Checkers<'a> {
    order: &'a mut Order,
    samples: &'a mut Samples,
    empty_writes: &'a mut EmptyWrites,
    preemptions: &'a mut Preemptions,
    loops: &'a mut LoopDetector,
}

impl Checkers<'_> {
    /// The safety checks of an accepted write. The history has yet to take it in.
    fn check_write(&mut self, cx: &CheckContext, exchange: &Exchange) {
        lost_update::check(cx, exchange);
        namespace::check_write(cx, exchange);
        self.samples.check(cx, exchange);
        if let Some((old, new)) = exchange.updated::<Workload>()
            && new.is_finished()
            && !old.is_finished()
        {
            self.preemptions.finish(cx, old);
        }
        if !exchange.is_by_controller() {
            let created = exchange.after.iter().filter(|new| exchange.before.is_none() && new.kind().is_work());
            return created.for_each(|new| unmanaged::check_creation(cx, exchange, new));
        }
        self.empty_writes.check(cx, exchange);
        match (&exchange.before, &exchange.after) {
            _ if !exchange.changed_store() => {}
            (None, Some(Object::Workload(new))) if exchange.is_by(Component::Kueue) => {
                description::check_creation(cx, exchange, new);
            }
            (None, Some(new)) => {
                finality::check_child(cx, exchange, new);
                unmanaged::check_write(cx, exchange, new);
                operators::check_child(cx, exchange, new);
            }
            (Some(old), new) => {
                timers::check_early(cx, exchange, old);
                new.iter().for_each(|new| self.check_update(cx, exchange, old, new));
            }
            (None, None) => {}
        }
    }

    fn check_update(&mut self, cx: &CheckContext, exchange: &Exchange, old: &Object, new: &Object) {
        finality::check_update(cx, exchange, old, new);
        counting::check(cx, exchange, old, new);
        unmanaged::check_write(cx, exchange, new);
        if family::is_suspended(old) && !family::is_suspended(new) {
            operators::check_child(cx, exchange, new);
        }
        match (old, new) {
            _ if !exchange.is_by(Component::Kueue) => {}
            (Object::Workload(old), Object::Workload(new)) => {
                reservation::check_reservation(cx, exchange, old, new);
                validity::check(cx, exchange, old, new);
                capacity::check(cx, exchange, old, new);
                assignment::check(cx, exchange, old, new);
                admission::check_release(cx, exchange, old, new);
                eviction::check_cause(cx, exchange, old, new);
                timers::check_backoff(cx, exchange, old, new);
                provisioning::check_verdicts(cx, exchange, old, new);
                self.order.enter(new);
                if let Some(preemptor) = self.preemptions.check(cx, old, new) {
                    self.order.check_victim(cx, exchange, new, preemptor);
                }
            }
            _ => {
                admission::check_start(cx, exchange, old, new);
                identity::check_start(cx, exchange, old, new);
            }
        }
    }
}

/// A timeout can break a long series of refusals before it counts as a loop, so what they block is judged early.
fn check_refusal(cx: &CheckContext, exchange: &Exchange, is_quiet: bool) {
    waste::check_refusal(cx, exchange);
    let age = cx.past.refusals.find(cx.cluster, exchange).map(|refusal| refusal.age(cx.cluster));
    if is_quiet && cx.knows(Evidence::Rest) && age.is_some_and(|age| (STALL..STALL * 3).contains(&age)) {
        let scope = SurveyScope::around(cx.store, [exchange.key].into_iter().chain(exchange.task()));
        let blocked = survey::unmet(cx, &scope).into_iter().filter(|finding| finding.is_refused);
        cx.findings.borrow_mut().extend(blocked);
    }
}
