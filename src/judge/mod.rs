//! The invariants. They read events and the cluster that those add up to, and do their own arithmetic.
//!
//! Safety is checked write by write. Liveness is checked by a survey of the store, in settled states and on loops.
//! Where a checker cannot be sure, it stays silent.

mod context;
mod evidence;
mod finding;
mod history;
mod jobs;
mod progress;
mod quota;
pub mod rules;
#[cfg(test)]
mod tests;
mod writes;

use std::time::Duration;

use self::{
    context::{CheckContext, Knowledge},
    finding::Breach,
    history::History,
    jobs::{counting, finality, identity, surplus},
    progress::{
        looping::LoopDetector,
        survey,
        timers::{self, Due},
    },
    quota::{
        admission,
        order::{self, Order},
        preemption::Preemptions,
        reservation,
        usage::UsageTotals,
    },
    writes::{
        lost_update,
        refusals::Refusals,
        waste::{self, EmptyWrites},
    },
};
pub use self::{
    evidence::{Unjudged, unjudged},
    finding::{NAMES, Violation, gist},
};
use crate::{
    api::{Note, Object, Shared, Unhashed, Workload},
    events::{Action, Cluster, Event, Evidence, Exchange, Fact, Insight, Next, State, What},
    releases::Component,
};

/// A store of up to this many objects is surveyed in every settled state.
const SMALL_STORE: usize = 128;
/// A larger one is surveyed until this many objects have been visited, and from then on as often as its writes pay
/// for, so that the cost of a run stays linear.
const FREE_VISITS: usize = 8_192;
const WRITES_PER_VISIT: usize = 2;
/// A request that has been refused for this long, with nothing else changing, is not waited for any further.
const STALL: Duration = Duration::from_secs(60);

/// Watches one run.
#[derive(Clone, Default, Hash)]
pub struct Judge {
    past: History,
    order: Order,
    empty_writes: EmptyWrites,
    preemptions: Preemptions,
    rest: Unhashed<Bookkeeping>,
}

/// What follows from the state, or decides only when a verdict is reached.
#[derive(Clone, Default)]
struct Bookkeeping {
    violations: Shared<Vec<Violation>>,
    surplus: Option<String>,
    totals: UsageTotals,
    loops: LoopDetector,
    evidence: &'static [Evidence],
    /// Neither the store nor any process's state has changed since the last survey.
    is_surveyed: bool,
    /// The earliest time limit at the last survey, until the store changes.
    next_due: Option<Due>,
    /// The cluster is settled, and no timer will fire in time for that limit.
    will_oversleep: bool,

    writes: usize,
    visits: usize,
}

impl Judge {
    /// A judge of events that have this evidence.
    pub fn new(evidence: &'static [Evidence]) -> Self {
        Self { rest: Unhashed(Bookkeeping { evidence, ..Bookkeeping::default() }), ..Self::default() }
    }

    /// Called for every event, once the cluster has taken it in.
    pub fn observe(&mut self, event: &Event, cluster: &Cluster, insight: Option<&dyn Insight>) {
        let known = Knowledge { cluster, insight, evidence: self.rest.0.evidence };
        if std::mem::take(&mut self.rest.0.will_oversleep) {
            self.check_due(cluster);
        }
        if event.step.fault.is_some() || event.is_holding {
            self.disturb();
        }
        if let Action { actor, what: What::Timer, key: Some(key) } = event.step.action
            && actor.component != Component::Kubelet
        {
            self.with_context(known, |cx, parts| parts.loops.recur(cx, (actor, key, What::Timer)));
        }
        event.facts.iter().for_each(|fact| self.take_in(known, fact));
        if event.is_settled {
            self.settle(known);
            self.check_due(cluster);
            let due = self.rest.0.next_due.zip(known.agenda());
            self.rest.0.will_oversleep = due.is_some_and(|(due, insight)| due.has_no_alarm(insight));
        }
    }

    /// Called once, when nothing more will happen or the run is looping.
    pub fn finish(&mut self, cluster: &Cluster, insight: Option<&dyn Insight>) {
        let known = Knowledge { cluster, insight, evidence: self.rest.0.evidence };
        if cluster.is_settled() {
            self.survey(known);
        }
        let is_idle = known.agenda().is_some_and(|insight| insight.agenda().next().is_none());
        if let Some(due) = self.rest.0.next_due.take().filter(|_| is_idle) {
            self.record(cluster, vec![due.never_comes(cluster)]);
        }
    }

    /// Whether the run has gone round a loop and been judged on it, so that going on would show nothing new.
    pub fn is_looping(&self) -> bool {
        self.rest.0.loops.is_looping() || self.preemptions.is_looping()
    }

    /// The findings so far, in the order in which they were made. The list only grows.
    pub fn violations(&self) -> &[Violation] {
        &self.rest.0.violations
    }

    /// The first thing worth knowing that broke no invariant.
    pub fn note(&self) -> Option<&str> {
        self.rest.0.surplus.as_deref()
    }

    /// The run is not fair for now, so what it has been through says nothing of where it is going.
    fn disturb(&mut self) {
        self.rest.0.loops.reset();
        self.preemptions.reset();
    }

    fn take_in(&mut self, known: Knowledge, fact: &Fact) {
        match fact {
            Fact::Existing(object) => self.rest.0.totals.enter(None, Some(object)),
            Fact::Exchange(exchange) if exchange.request.is_write() => self.take_write(known, exchange),
            Fact::Ended { actor, key, result, .. } if !matches!(result, Ok(Next::Done)) => {
                let next = result.as_ref().ok().copied();
                self.with_context(known, |cx, parts| parts.loops.requeue(cx, *actor, *key, next));
            }
            Fact::Note(note) => self.take_note(known, *note),
            Fact::Process(..) => {
                self.disturb();
                self.rest.0.totals.forget_tree();
                (self.rest.0.is_surveyed, self.rest.0.next_due) = (false, None);
            }
            _ => {}
        }
    }

    fn take_note(&mut self, known: Knowledge, note: Note) {
        self.past.enter_note(known, note);
        self.with_context(known, |cx, parts| {
            parts.order.check_note(cx, note);
            match note {
                Note::Head { workload, .. } => parts.loops.recur(cx, workload),
                Note::Victim { victim, preemptor } => parts.preemptions.choose(victim, preemptor),
                _ => {}
            }
        });
    }

    fn take_write(&mut self, known: Knowledge, exchange: &Exchange) {
        let cluster = known.cluster;
        if exchange.is_by(Component::User) {
            self.disturb();
        }
        if exchange.changed_store() {
            let rest = &mut self.rest.0;
            rest.totals.enter(exchange.before.as_ref(), exchange.after.as_ref());
            (rest.is_surveyed, rest.next_due, rest.totals.last_change) = (false, None, cluster.now());
            rest.writes += 1;
        }
        let (is_refused, is_quiet) =
            (exchange.error().is_some(), cluster.now() - self.rest.0.totals.last_change >= STALL);
        if is_refused && exchange.is_by_controller() {
            Refusals::enter(&mut self.past.refusals, cluster, exchange);
        }
        self.with_context(known, |cx, mut parts| {
            match is_refused {
                true if exchange.is_by_controller() => check_refusal(cx, exchange, is_quiet),
                true => {}
                false => parts.check_write(cx, exchange),
            }
            // A cycle of preemptions is reported as that, and not again for each write in it.
            match parts.preemptions.is_looping() {
                true => parts.loops.reset(),
                false => parts.loops.write(cx, exchange),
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

    fn check_due(&mut self, cluster: &Cluster) {
        if let Some(due) = self.rest.0.next_due.take_if(|due| timers::is_overdue(cluster, due.at)) {
            self.record(cluster, vec![due.slept_through(cluster)]);
        }
    }

    fn settle(&mut self, known: Knowledge) {
        let cluster = known.cluster;
        self.rest.0.loops.settle();
        let is_frozen = |component| cluster.state(component) == Some(State::Paused);
        if cluster.is_running(Component::ApiServer) && !Component::VERSIONED.into_iter().any(is_frozen) {
            self.past.settle();
            self.order.settle();
        }
        let (rest, size) = (&mut self.rest.0, cluster.store.len());
        if size > SMALL_STORE && !rest.is_surveyed {
            if rest.visits + size > FREE_VISITS + rest.writes / WRITES_PER_VISIT {
                return;
            }
            rest.visits += size;
        }
        self.survey(known);
    }

    fn survey(&mut self, known: Knowledge) {
        if !std::mem::replace(&mut self.rest.0.is_surveyed, true) {
            self.rest.0.next_due = self.with_context(known, |cx, _| {
                survey::check(cx);
                cx.next_due.get()
            });
        }
    }

    fn with_context<R>(&mut self, known: Knowledge, check: impl FnOnce(&CheckContext, Checkers) -> R) -> R {
        let Self { past, order, empty_writes, preemptions, rest: Unhashed(rest) } = self;
        let cx = CheckContext::new(known, past, &rest.totals);
        let result = check(&cx, Checkers { order, empty_writes, preemptions, loops: &mut rest.loops });
        let findings = cx.findings.into_inner();
        self.record(known.cluster, findings);
        result
    }

    fn record(&mut self, cluster: &Cluster, findings: Vec<Breach>) {
        findings.into_iter().for_each(|finding| finding.record(cluster, &mut self.rest.0.violations));
    }
}

/// The checkers that have a memory of their own.
struct Checkers<'a> {
    order: &'a mut Order,
    empty_writes: &'a mut EmptyWrites,
    preemptions: &'a mut Preemptions,
    loops: &'a mut LoopDetector,
}

impl Checkers<'_> {
    /// The safety checks of an accepted write. The history has yet to take it in.
    fn check_write(&mut self, cx: &CheckContext, exchange: &Exchange) {
        lost_update::check(cx, exchange);
        if let Some((old, new)) = exchange.updated::<Workload>()
            && new.is_finished()
            && !old.is_finished()
        {
            self.preemptions.finish(cx, old);
        }
        if !exchange.is_by_controller() {
            return;
        }
        self.empty_writes.check(cx, exchange);
        match (&exchange.before, &exchange.after) {
            _ if !exchange.changed_store() => {}
            (None, Some(new)) => finality::check_child(cx, exchange, new),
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
        match (old, new) {
            _ if !exchange.is_by(Component::Kueue) => {}
            (Object::Workload(old), Object::Workload(new)) => {
                reservation::check_reservation(cx, exchange, old, new);
                admission::check_release(cx, exchange, old, new);
                self.order.enter(new);
                if let Some(preemptor) = self.preemptions.check(cx, old, new) {
                    order::check_victim(cx, exchange, new, preemptor);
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
    if is_quiet && age.is_some_and(|age| (STALL..STALL * 3).contains(&age)) && cx.store.len() <= SMALL_STORE {
        let blocked = survey::unmet(cx).into_iter().filter(|finding| finding.is_refused);
        cx.findings.borrow_mut().extend(blocked);
    }
}
